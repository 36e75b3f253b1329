"""An arena's shapes, as arrays for the kernels. Lengths are in millimetres.

A *surface* is a segment with a radius: a flat face has no radius, and a post no length. An array of surfaces has a row
for each, with the ends (x0, y0, x1, y1) and then the columns that are named below.
"""

import math

import numpy as np
from numpy.typing import ArrayLike

from khepera.errors import SettingsError
from khepera.settings.arena import Arena, Lamp, Post
from khepera.settings.shapes import Shape, polygons
from learning.jit import inner, kernel

RADIUS, HEIGHT, REFLECTANCE = 4, 5, 6
TALL = 1e9  # the height of whatever has none given: above any lamp
_ON_A_SURFACE = 1e-6  # A point this near a surface is on it, whatever the rounding.


class Region:
    """What is inside the first of some polygons and outside the others. Their faces are the first `surfaces`."""

    def __init__(self, surfaces: np.ndarray, sizes: list[int]) -> None:
        self.surfaces, self._ends = surfaces, np.cumsum(sizes)

    @staticmethod
    def inside(corners: ArrayLike) -> "Region":
        faces = _faces(Shape("floor", np.array(corners, float)))
        return Region(faces, [len(faces)])

    def clearances(self, points: ArrayLike) -> np.ndarray:
        """The distance from each point to the nearest surface, which is negative outside the region."""
        return _clearances(np.ascontiguousarray(points, float).reshape(-1, 2), self.surfaces, self._ends)

    def holds(self, points: np.ndarray) -> np.ndarray:
        return self.clearances(points).reshape(points.shape[:-1]) > 0


class Geometry(Region):
    """The open floor. The edge of a table is among its `surfaces`, but not the `standing` ones."""

    def __init__(self, arena: Arena) -> None:
        outlines = [_faces(shape) for shape in polygons(arena)]
        floor, walls, blocks = outlines[0], outlines[1:][: len(arena.walls)], outlines[1:][len(arena.walls) :]
        self.low, self.high = floor[:, :2].min(axis=0), floor[:, :2].max(axis=0)
        middles, posts = [], post_surfaces([post for post in arena.posts if not post.speed])
        for lamp in arena.lamps:
            tall = [floor, *(faces for faces in blocks if faces[0, HEIGHT] >= lamp.height)]
            if _room_for(lamp, tall, posts[posts[:, HEIGHT] >= lamp.height]) <= -_ON_A_SURFACE:
                raise SettingsError(
                    f"The lamp at ({lamp.x:g}, {lamp.y:g}) is outside the arena or inside a post or block, so it "
                    "lights nothing. Move it onto the open floor."
                )
            # A lamp within a wall's thickness is mounted on it, and only the wall's middle casts a shadow.
            for wall, faces in zip(arena.walls, walls, strict=True):
                if _room_for(lamp, [faces]) >= _ON_A_SURFACE:
                    faces[:, HEIGHT] = 0
                    middles.append([*wall.start, *wall.end, 0, wall.height or TALL, wall.reflectance])
        super().__init__(np.vstack([*outlines, *middles, posts]), list(map(len, outlines)))
        self.standing = self.surfaces[0 if arena.walled else len(floor) :]


def _faces(shape: Shape) -> np.ndarray:
    ends = np.hstack([shape.corners, np.roll(shape.corners, -1, axis=0)])
    return np.column_stack(np.broadcast_arrays(*ends.T, 0.0, shape.height or TALL, shape.reflectance))


def _room_for(lamp: Lamp, outlines: list[np.ndarray], *posts: np.ndarray) -> float:
    return Region(np.vstack([*outlines, *posts]), list(map(len, outlines))).clearances([lamp.x, lamp.y])[0]


def post_surfaces(posts: list[Post]) -> np.ndarray:
    rows = [[post.x, post.y, post.x, post.y, post.radius, post.height or TALL, post.reflectance] for post in posts]
    return np.array(rows, float).reshape(-1, REFLECTANCE + 1)


@inner
def ends_of(rows: np.ndarray, row: int) -> tuple[float, float, float, float]:
    return rows[row, 0], rows[row, 1], rows[row, 2], rows[row, 3]


@inner
def from_segment(x: float, y: float, x0: float, y0: float, x1: float, y1: float) -> tuple[float, float]:
    """The vector to a point from the nearest point of a segment."""
    x, y, along_x, along_y = x - x0, y - y0, x1 - x0, y1 - y0
    share = (x * along_x + y * along_y) / (along_x * along_x + along_y * along_y + 1e-12)
    share = 0.0 if share < 0.0 else 1.0 if share > 1.0 else share
    return x - share * along_x, y - share * along_y


@inner
def squared_gap(x: float, y: float, x0: float, y0: float, x1: float, y1: float) -> float:
    """From a point to a segment."""
    x, y = from_segment(x, y, x0, y0, x1, y1)
    return x * x + y * y


@inner
def passes_near(x0: float, y0: float, x1: float, y1: float, margin: float, surfaces: np.ndarray, surface: int) -> bool:
    """Whether a segment comes within `margin` of a surface."""
    a_x, a_y, b_x, b_y = ends_of(surfaces, surface)
    along_x, along_y, limit = x1 - x0, y1 - y0, (margin + surfaces[surface, RADIUS]) ** 2
    side_a, side_b = along_x * (a_y - y0) - along_y * (a_x - x0), along_x * (b_y - y0) - along_y * (b_x - x0)
    aside = limit * (along_x * along_x + along_y * along_y)
    if side_a * side_b > 0.0 and side_a * side_a > aside and side_b * side_b > aside:
        return False
    side_0 = (b_x - a_x) * (y0 - a_y) - (b_y - a_y) * (x0 - a_x)
    side_1 = (b_x - a_x) * (y1 - a_y) - (b_y - a_y) * (x1 - a_x)
    return (
        (side_a * side_b < 0.0 and side_0 * side_1 < 0.0)
        or squared_gap(a_x, a_y, x0, y0, x1, y1) < limit
        or squared_gap(b_x, b_y, x0, y0, x1, y1) < limit
        or squared_gap(x0, y0, a_x, a_y, b_x, b_y) < limit
        or squared_gap(x1, y1, a_x, a_y, b_x, b_y) < limit
    )


@kernel
def _clearances(points: np.ndarray, surfaces: np.ndarray, ends: np.ndarray) -> np.ndarray:
    """Each polygon's faces stop at its `ends`. A point is inside one if a ray to the right crosses an odd number."""
    gaps = np.empty(len(points))
    for index in range(len(points)):
        x, y, nearest = points[index, 0], points[index, 1], TALL
        for surface in range(len(surfaces)):
            gap = math.sqrt(squared_gap(x, y, *ends_of(surfaces, surface))) - surfaces[surface, RADIUS]
            nearest = gap if gap < nearest else nearest
        for polygon in range(len(ends)):
            inside = False
            for face in range(ends[polygon - 1] if polygon else 0, ends[polygon]):
                x0, y0, x1, y1 = ends_of(surfaces, face)
                if (y0 > y) != (y1 > y) and x < x0 + (y - y0) * (x1 - x0) / (y1 - y0):
                    inside = not inside
            if inside != (polygon == 0):
                nearest = -abs(nearest)
                break
        gaps[index] = nearest
    return gaps
