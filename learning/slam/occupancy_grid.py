"""The map: walls, open floor and light on a grid, drawn from a recovered path."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy import ndimage
from scipy.spatial import KDTree

from learning.slam.readings import Poses, Readings, Ring, xy
from learning.slam.wall_points import WallPoints

UNKNOWN, WALL, GUESSED, FLOOR = range(4)  # Floor is guessed where seen floor or walls surround it.

# Lengths are in units.
_CELL = 0.11  # 5 mm on a small Khepera, which is as exact as its sensors
_MARGIN = 2.5  # round the path, for the walls
_WALL_DEPTH, _HALF_WIDTH = 0.2, 0.25  # of the patch that one wall point paints, so that neighbours overlap
_INTO_CORNERS = 1.3  # A round robot cannot come nearer to a corner than this, so walls are drawn on into it.
_CLOSED_GAP = 0.6  # Half the width of a gap in a wall that no robot could pass.
_SOME_LIGHT, _DAZZLING = 2.0, 40.0  # deviations of the noise
_SAME_EDGE = 0.97  # the share that a symmetric floor's edge has in common with itself, given the map's errors
_SMOOTHING = 0.45  # within which wall points are averaged
_LIGHT_BLURS = (0.3, 0.8, 2.0)  # The finest that has readings counts most.


@dataclass(frozen=True)
class OccupancyGrid:
    """Cell [i, j] has its middle at x = i * cell and y = j * cell from the origin."""

    cell: float
    ground: np.ndarray  # UNKNOWN, WALL, GUESSED or FLOOR
    light: np.ndarray  # complex: the mean reading, turned into the map's frame
    light_variance: np.ndarray
    origin: complex = 0j

    @cached_property
    def points(self) -> np.ndarray:
        """The middle of each cell."""
        return np.tensordot([1, 1j], np.indices(self.ground.shape), 1) * self.cell + self.origin

    def cells_at(self, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return cells_of(points - self.origin, self.cell, self.ground.shape)

    @cached_property
    def clearance(self) -> np.ndarray:
        """From each cell to the nearest wall; negative inside one."""
        walls = self.ground == WALL
        if not walls.any():
            return np.full(walls.shape, self.cell * sum(walls.shape), np.float32)
        inside = ndimage.distance_transform_edt(self.ground < GUESSED)
        signed = np.where(self.ground >= GUESSED, ndimage.distance_transform_edt(~walls) - 0.5, 0.5 - inside)
        return (self.cell * signed).astype(np.float32)

    @cached_property
    def dazzled(self) -> np.ndarray:
        """The cells round a lamp, where the sensors saturate, or pass beneath it and see nothing."""
        power = np.abs(self.light) ** 2 + 2 * self.light_variance
        brightest = (power > 0.7 * power[self.ground == FLOOR].max(initial=_DAZZLING**2)) & (self.ground == FLOOR)
        return _distances(power.shape, np.nonzero(brightest)) < 1 / _CELL

    @property
    def area(self) -> float:
        return float((self.ground >= GUESSED).sum() * self.cell**2)

    @property
    def guessed_share(self) -> float:
        return float((self.ground == GUESSED).sum() / max((self.ground >= GUESSED).sum(), 1))

    @cached_property
    def open_cells(self) -> np.ndarray:
        """The floor's edge where no wall was seen, so that there may be more floor beyond."""
        return self._edge & ~ndimage.binary_dilation(self.ground == WALL, iterations=round(_CLOSED_GAP / _CELL))

    @property
    def open_edge(self) -> float:
        return float(self.open_cells.sum() / max(self._edge.sum(), 1))

    @cached_property
    def _edge(self) -> np.ndarray:
        return ndimage.binary_dilation(self.ground >= GUESSED) & (self.ground < GUESSED)

    @cached_property
    def is_ambiguous(self) -> bool:
        """Whether the map is dark and symmetric, so that no pose in it is certain."""
        return bool(np.mean(np.abs(self.light[self.ground >= GUESSED]) > _SOME_LIGHT) <= 0.05) and self.is_symmetric

    @cached_property
    def is_symmetric(self) -> bool:
        """Whether the floor fits itself when turned about its middle."""
        floor = self.ground >= GUESSED
        edge = floor & ~ndimage.binary_erosion(floor)
        gaps, points, middle = (
            ndimage.distance_transform_edt(~edge),
            np.argwhere(edge) @ [1, 1j],
            np.argwhere(floor).mean(axis=0) @ [1, 1j],
        )
        turned = ((points - middle) * np.exp(2j * np.pi / parts) + middle for parts in (2, 3, 5))
        return any(np.mean(gaps[cells_of(one, 1, edge.shape)] < _CLOSED_GAP / _CELL) > _SAME_EDGE for one in turned)

    def room_for(self, radius: float) -> np.ndarray:
        """The cells where the centre of a body of this radius can be."""
        return (self.ground >= GUESSED) & (self.clearance > radius)


def cells_of(points: np.ndarray, cell: float, shape: tuple[int, ...]) -> tuple[np.ndarray, np.ndarray]:
    i, j = (
        np.rint(part / cell).astype(int).clip(0, side - 1)
        for part, side in zip((points.real, points.imag), shape, strict=True)
    )
    return i, j


def cell_and_margin(ring: Ring) -> tuple[float, float]:
    """The side of a cell for this robot, and the room that a grid needs round the floor."""
    return _CELL * ring.unit, _margin(ring)


def _margin(ring: Ring) -> float:
    return max(_MARGIN * ring.unit, ring.farthest + ring.unit)


def driven_through(points: np.ndarray, poses: Poses, ring: Ring) -> np.ndarray:
    """Which wall points lie where the robot's body has been, so that they or the path must be wrong."""
    return KDTree(xy(poses.positions)).query(xy(points), distance_upper_bound=0.7 * ring.radius)[0] < np.inf


def draw_grid(poses: Poses, readings: Readings, walls: WallPoints, ring: Ring) -> OccupancyGrid:
    """The poses must have positive coordinates, with room for the walls."""
    cell, far = _CELL * ring.unit, poses.positions + _margin(ring) * (1 + 1j)
    shape = round(far.real.max() / cell), round(far.imag.max() / cell)
    path = cells_of(poses.positions, cell, shape)
    points, normals = walls.placed(poses)
    sound = ~driven_through(points, poses, ring)
    points, normals = _smoothed(points[sound], normals[sound], ring.unit)

    def painted(half_width: float) -> np.ndarray:
        along = np.arange(-half_width, half_width + 1e-6, _CELL / 1.5)
        patch = (np.arange(_CELL / 2, _WALL_DEPTH + _CELL / 2, _CELL / 1.5)[:, None] + 1j * along).ravel() * ring.unit
        mask = np.zeros(shape, bool)
        mask[cells_of(points[:, None] + normals[:, None] * patch, cell, shape)] = True
        return mask

    # Nothing is nearer to the robot than the nearest thing that it sensed.
    sensed, swept = readings.ranges.min(axis=1), np.zeros(shape, bool)
    for reach in np.linspace(ring.nearest, ring.farthest, 5):
        swept |= _distances(shape, tuple(index[sensed >= reach] for index in path)) * cell < reach + cell / 2
    wall = painted(_HALF_WIDTH) | (painted(_INTO_CORNERS) & ~swept)
    # The floor spreads from the path, but not through gaps that are too narrow for the body.
    roomy = (_distances(shape, np.nonzero(wall)) * cell > 0.7 * ring.radius) & (
        _distances(shape, path) * cell < max(1.3 * ring.unit, 0.8 * ring.farthest)
    )
    floor = _parts_with(
        ~wall & (_distances(shape, np.nonzero(_parts_with(roomy, path))) * cell < 0.9 * ring.radius), path
    )
    unknown = ~floor & ~wall
    pockets, count = ndimage.label(unknown)
    rims = [np.bincount(pockets[ndimage.binary_dilation(part)], minlength=count + 1) for part in (floor, wall)]
    open_pockets = (rims[0] > rims[1]) & (np.arange(count + 1) != pockets[0, 0])
    ground = np.select([wall, floor & swept, floor | open_pockets[pockets]], [WALL, FLOOR, GUESSED], UNKNOWN)
    return OccupancyGrid(
        cell, ground.astype(np.uint8), *_light(readings.light * np.exp(1j * poses.headings), path, ground)
    )


def _smoothed(points: np.ndarray, normals: np.ndarray, unit: float) -> tuple[np.ndarray, np.ndarray]:
    """Each point moved onto the mean of its neighbours that face its way. One that has none is dropped."""
    features = np.column_stack([xy(points) / (_SMOOTHING * unit), xy(normals) / 0.6])
    pairs = KDTree(features).query_pairs(1.2, output_type="ndarray")
    own, other = np.concatenate([pairs, pairs[:, ::-1]]).T
    counts = np.bincount(own, minlength=len(points))

    def mean(values: np.ndarray) -> np.ndarray:
        sums = [np.bincount(own, part[other], len(points)) for part in (values.real, values.imag)]
        return (values + sums[0] + 1j * sums[1]) / (counts + 1)

    facing = mean(normals)
    facing /= np.abs(facing)
    moved = points + facing * ((mean(points) - points) / facing).real
    return moved[counts > 0], facing[counts > 0]


def _distances(shape: tuple[int, ...], cells: tuple[np.ndarray, ...]) -> np.ndarray:
    others = np.ones(shape, bool)
    others[cells] = False
    return ndimage.distance_transform_edt(others) if len(cells[0]) else np.full(shape, np.inf)


def _parts_with(mask: np.ndarray, cells: tuple[np.ndarray, np.ndarray]) -> np.ndarray:
    parts = ndimage.label(mask)[0]
    return mask & np.isin(parts, parts[cells])


def _light(light: np.ndarray, path: tuple[np.ndarray, np.ndarray], ground: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The local mean and variance. They need no model of the lamp, its shadows or its reflections."""
    sums = np.zeros((4, *ground.shape), np.float32)
    for total, values in zip(sums, (np.ones(len(light)), light.real, light.imag, np.abs(light) ** 2), strict=True):
        np.add.at(total, path, values)
    blurred: Any = sum(
        0.02**rank * ndimage.gaussian_filter(sums, (0, blur / _CELL, blur / _CELL), truncate=3)
        for rank, blur in enumerate(_LIGHT_BLURS)
    )
    x, y, square = blurred[1:] / np.maximum(blurred[0], 1e-12)
    return (x + 1j * y).astype(np.complex64), np.maximum((square - x * x - y * y) / 2, 1).astype(np.float32)
