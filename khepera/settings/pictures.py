"""An arena's floor from a picture: a ROS map, or a drawing with its scale."""

import cmath
import os
import warnings
from pathlib import Path, PureWindowsPath
from typing import Annotated, Any, Literal, NamedTuple

import msgspec
import numpy as np
import yaml
from msgspec import Meta, Struct
from PIL import Image, ImageOps
from scipy import ndimage

from khepera.errors import SettingsError
from khepera.settings.arena import MAX_CORNERS, MAX_SHAPES, Pose
from khepera.settings.values import FURTHEST, Fraction, Length, Number, Point, Positive, Table, small_file
from learning.polygons import borders, without_stairs

MAX_PIXELS = 25_000_000
_MAX_YAML_BYTES = 100_000
_MAX_STAIRS = 100_000  # corners of pixels along the floor's edge; more could never be brought within the limits
_FORMATS = ("PNG", "PPM", "JPEG", "BMP", "GIF", "TIFF")  # To Pillow, a PGM is a PPM.
_PAPER = 2 / 3  # of white. A thin line that is smoothed over two pixels is still darker.
_TOLERANCES = (1.2, 2.0, 4.0)  # pixels; the first that leaves few enough corners is taken
_ENCLOSED_SHARE = 0.25  # of all that is drawn, which an enclosed area must span to be the arena and not a hollow box


class RosMap(Struct):
    """The YAML file of ROS's map_server. Lengths are in metres."""

    image: str
    resolution: Positive
    origin: tuple[Number, Number, Number]  # x, y and yaw of the picture's lower left corner
    negate: bool = False
    occupied_thresh: Fraction = 0.65
    free_thresh: Fraction = 0.196
    mode: Literal["trinary", "scale", "raw"] = "trinary"
    lamp: tuple[Number, Number] | None = None  # our own key, which ROS ignores

    def __post_init__(self) -> None:
        if self.free_thresh > self.occupied_thresh:
            raise ValueError("`free_thresh` is above `occupied_thresh`")


class Drawing(Table):
    image: Annotated[str, Meta(min_length=1)]
    mm_per_pixel: Length | None = None
    width: Length | None = None
    origin: Point = (0.0, 0.0)

    def __post_init__(self) -> None:
        if (self.mm_per_pixel is None) == (self.width is None):
            raise ValueError("give its scale as either `mm_per_pixel` or the picture's `width` in mm")


class Pictured(Struct):
    """The keys of an arena file that bear on its picture."""

    ros_map: str | None = None
    drawing: Drawing | None = None
    start: Pose | None = None
    blocks: list[Any] = []


class _Raster(NamedTuple):
    """Pixel [i, j] has its lower left corner at `origin + (i + j * 1j) * pixel`, in mm."""

    path: Path
    free: np.ndarray
    drawn: np.ndarray
    origin: complex
    pixel: complex


def with_floor(table: dict[str, Any], given: Pictured, folder: Path, label: str) -> dict[str, Any]:
    """An arena's table, with an outline and blocks in place of its `ros_map` or `drawing`."""
    if len(table.keys() & {"ros_map", "drawing", "size", "outline"}) > 1:
        raise SettingsError(f"{label}: give only one of `ros_map`, `drawing`, `size` and `outline`.")
    table = {key: value for key, value in table.items() if key not in ("ros_map", "drawing")}
    if given.drawing:
        raster = _drawn(given.drawing, folder)
    else:
        path = folder / (given.ros_map or "")
        ros_map = _read_yaml(path)
        raster = _mapped(ros_map, path.parent)
        if ros_map.lamp and "maze" not in table:
            table.setdefault("lamp", {"x": 1000 * ros_map.lamp[0], "y": 1000 * ros_map.lamp[1]})
    outline, *holes = _polygons(raster, _floor(raster, given.start))
    return table | {"outline": outline, "blocks": [*given.blocks, *({"outline": hole} for hole in holes)]}


def _read_yaml(path: Path) -> RosMap:
    content = small_file(path, _MAX_YAML_BYTES, "100 kB")
    try:
        return msgspec.convert(yaml.safe_load(content), RosMap, strict=False)  # To PyYAML, 5e-3 is text.
    except (yaml.YAMLError, ValueError, RecursionError) as error:
        problem = " ".join(str(error).replace("$.", "").replace('in "<byte string>",', "at").split())
        raise SettingsError(
            f"{path} is not a ROS map's YAML: {problem}. It needs `image`, `resolution` and `origin: [x, y, yaw]`."
        ) from error


def _mapped(ros_map: RosMap, folder: Path) -> _Raster:
    path = folder / ros_map.image
    if not os.path.exists(path):  # ROS's map_saver may write the whole path, which is wrong once the files are moved.
        path = folder / PureWindowsPath(ros_map.image).name
    shade, opacity = _read_picture(path)
    if ros_map.mode == "raw":  # The values are percentages, and any other is unknown.
        occupancy, free_below = shade * 2.55, 0.495
    else:
        occupancy = shade if ros_map.negate else 1 - shade
        free_below = ros_map.free_thresh
        if ros_map.mode == "scale":
            free_below = (ros_map.free_thresh + ros_map.occupied_thresh) / 2
    known, (x, y, yaw) = (opacity == 255) & (occupancy <= 1.001), ros_map.origin
    free, drawn = known & (occupancy < free_below), known & (occupancy > ros_map.occupied_thresh)
    return _Raster(path, free, drawn, 1000 * complex(x, y), cmath.rect(1000 * ros_map.resolution, yaw))


def _drawn(drawing: Drawing, folder: Path) -> _Raster:
    shade, opacity = _read_picture(path := folder / drawing.image)
    free = (1 - shade) * opacity < (1 - _PAPER) * 255
    pixel = drawing.width / len(free) if drawing.width else drawing.mm_per_pixel
    return _Raster(path, free, ~free, complex(*drawing.origin), complex(pixel or 0))


def _read_picture(path: Path) -> tuple[np.ndarray, np.ndarray]:
    """Each pixel's shade from 0 to 1 and its opacity from 0 to 255, by x and then y from the lower left corner."""
    try:
        with warnings.catch_warnings(action="ignore"), Image.open(path, formats=_FORMATS) as image:
            if image.width * image.height > MAX_PIXELS:
                raise Image.DecompressionBombError
            ImageOps.exif_transpose(image, in_place=True)
            colours = np.asarray(image.convert("RGBA"))
            if image.mode.startswith("I"):  # 16 bits, which converting would clip
                shade = np.asarray(image, np.float32) / 65535
            else:
                shade = colours[..., :3].sum(axis=2, dtype=np.float32) / (3 * 255)
    except Image.DecompressionBombError as error:
        raise SettingsError(f"{path} has over {MAX_PIXELS:,} pixels. Crop it, or scale it down.") from error
    except (OSError, ValueError, SyntaxError) as error:
        problem = getattr(error, "strerror", None) or "it is damaged, or no picture"
        raise SettingsError(f"Cannot read {path}: {problem}. Give a PNG or PGM picture of the floor.") from error
    return shade[::-1].T, colours[::-1, :, 3].T


def _floor(raster: _Raster, start: Pose | None) -> np.ndarray:
    """Which pixels are the arena's. The paper round a drawing is free too, and so is the inside of a hollow box."""
    pieces, count = ndimage.label(raster.free)
    if not count:
        raise SettingsError(f"{raster.path} shows no free floor. Floor is white, unless a ROS map has `negate: 1`.")
    if start:
        at = (complex(start.x, start.y) - raster.origin) / raster.pixel
        i, j = int(at.real // 1), int(at.imag // 1)
        if not (0 <= i < pieces.shape[0] and 0 <= j < pieces.shape[1] and pieces[i, j]):
            raise SettingsError(
                f"The start at ({start.x:g}, {start.y:g}) is not on the floor of {raster.path}. Move it."
            )
        return pieces == pieces[i, j]
    areas = np.bincount(pieces[raster.free])
    enclosed = areas.copy()
    enclosed[np.r_[pieces[0], pieces[-1], pieces[:, 0], pieces[:, -1]]] = 0
    inner = pieces == enclosed.argmax()
    is_arena = enclosed.any() and _span(inner) > _ENCLOSED_SHARE * _span(raster.drawn) > 0
    return inner if is_arena else pieces == areas.argmax()


def _span(pixels: np.ndarray) -> int:
    """The area of the box round them."""
    return sum(pixels[box].size for box in ndimage.find_objects(pixels.astype(np.uint8)))


def _polygons(raster: _Raster, floor: np.ndarray) -> list[list[list[float]]]:
    (box,) = ndimage.find_objects(floor.astype(np.uint8))
    floor, first = floor[box], complex(box[0].start + 0.5, box[1].start + 0.5)
    stairs = np.count_nonzero(np.diff(np.diff(floor, axis=0), axis=1))
    rings = borders(floor) if stairs <= _MAX_STAIRS else []
    for tolerance in _TOLERANCES if 0 < len(rings) <= MAX_SHAPES else ():
        polygons = [raster.origin + (without_stairs(ring, tolerance) + first) * raster.pixel for ring in rings]
        if np.abs(polygons[0].view(float)).max() > FURTHEST:
            raise SettingsError(
                f"The floor of {raster.path} reaches over {FURTHEST // 1000} m from 0,0. Check its scale and origin: "
                "a ROS map's are in metres, and a drawing's in millimetres."
            )
        if max(map(len, polygons)) <= MAX_SHAPES and sum(map(len, polygons[1:])) <= MAX_CORNERS:
            return [polygon.view(float).reshape(-1, 2).round(2).tolist() for polygon in polygons]
    raise SettingsError(
        f"{raster.path} has too much detail. An arena may have {MAX_SHAPES:,} things on its floor, with "
        f"{MAX_SHAPES:,} corners each and {MAX_CORNERS:,} in all. Clean specks and text off the floor, or crop it."
    )
