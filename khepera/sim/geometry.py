"""An arena's shapes, as arrays for the kernels. Lengths are in millimetres.

A *surface* is a segment with a radius: a flat face has no radius, and a post no length. An array of surfaces has a row
for each, with the ends (x0, y0, x1, y1) and then the columns that are named below.
"""

import math

import numpy as np

from khepera.errors import SettingsError
from khepera.settings.arena import Arena, Lamp, Post
from khepera.settings.shapes import polygons
from learning.jit import inner, kernel

RADIUS, HEIGHT, REFLECTANCE = 4, 5, 6
TALL = 1e9  # the height of whatever has none given: above any lamp
_ON_A_SURFACE = 1e-6  # A point this near a surface is on it, whatever the rounding.


class Polygon:
    def __init__(self, corners: np.ndarray, height: float | None = None, reflectance: float | list[float] = 1) -> None:
        ends = np.hstack([corners, np.roll(corners, -1, axis=0)])
        self.faces = np.column_stack(np.broadcast_arrays(*ends.T, 0.0, height or TALL, reflectance))
        self._ends = np.array([len(corners)])

    def holds(self, points: np.ndarray) -> np.ndarray:
        return _on_floor(_listed(points), self.faces, self._ends).reshape(points.shape[:-1])

    def depth_of(self, lamp: Lamp) -> float:
        """How far inside it is."""
        point = np.array([[lamp.x, lamp.y]], float)
        return float(_clearances(point, self.faces)[0] * (1 if self.holds(point)[0] else -1))


class Geometry:
    """The edge of a table is among the `surfaces`, but not the `standing` ones. Posts that wander are in neither."""

    def __init__(self, arena: Arena) -> None:
        floor, *solids = (Polygon(shape.corners, shape.height, shape.reflectance) for shape in polygons(arena))
        self._outlines = np.vstack([polygon.faces for polygon in (floor, *solids)])
        self._ends = np.cumsum([len(polygon.faces) for polygon in (floor, *solids)])
        self.low, self.high = floor.faces[:, :2].min(axis=0), floor.faces[:, :2].max(axis=0)
        middles, posts = [], post_surfaces([post for post in arena.posts if not post.speed])
        for lamp in arena.lamps:
            _check_lamp(lamp, floor, solids[len(arena.walls) :], posts)
            # A lamp within a wall's thickness is mounted on it, and only the wall's middle casts a shadow.
            for wall, solid in zip(arena.walls, solids, strict=False):
                if solid.depth_of(lamp) >= _ON_A_SURFACE:
                    solid.faces[:, HEIGHT] = 0
                    middles.append([*wall.start, *wall.end, 0, wall.height or TALL, wall.reflectance])
        self.surfaces = np.vstack([floor.faces, *(solid.faces for solid in solids), *middles, posts])
        self.standing = self.surfaces[0 if arena.walled else len(floor.faces) :]

    def clearances(self, points: np.ndarray) -> np.ndarray:
        """The distance from each point to the nearest surface, which is negative inside a solid or outside."""
        gaps = _clearances(points := _listed(points), self.surfaces)
        return np.where(_on_floor(points, self._outlines, self._ends), gaps, -np.abs(gaps))


def post_surfaces(posts: list[Post]) -> np.ndarray:
    rows = [[post.x, post.y, post.x, post.y, post.radius, post.height or TALL, post.reflectance] for post in posts]
    return np.array(rows, float).reshape(-1, REFLECTANCE + 1)


def _listed(points: np.ndarray) -> np.ndarray:
    return np.ascontiguousarray(points, float).reshape(-1, 2)


def _check_lamp(lamp: Lamp, floor: Polygon, blocks: list[Polygon], posts: np.ndarray) -> None:
    in_post = _clearances(np.array([[lamp.x, lamp.y]], float), posts[posts[:, HEIGHT] >= lamp.height])[0] < 0
    in_block = any(block.faces[0, HEIGHT] >= lamp.height and block.depth_of(lamp) >= _ON_A_SURFACE for block in blocks)
    if in_post or in_block or floor.depth_of(lamp) <= -_ON_A_SURFACE:
        raise SettingsError(
            f"The lamp at ({lamp.x:g}, {lamp.y:g}) is outside the arena or inside a post or block, so it lights "
            "nothing. Move it onto the open floor."
        )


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
def _clearances(points: np.ndarray, surfaces: np.ndarray) -> np.ndarray:
    gaps = np.empty(len(points))
    for index in range(len(points)):
        nearest = TALL
        for surface in range(len(surfaces)):
            squared = squared_gap(points[index, 0], points[index, 1], *ends_of(surfaces, surface))
            gap = math.sqrt(squared) - surfaces[surface, RADIUS]
            nearest = gap if gap < nearest else nearest
        gaps[index] = nearest
    return gaps


@kernel
def _on_floor(points: np.ndarray, faces: np.ndarray, ends: np.ndarray) -> np.ndarray:
    """Whether each point is inside the first polygon and outside the others. Each one's faces stop at its `ends`."""
    free = np.empty(len(points), np.bool_)
    for index in range(len(points)):
        x, y, first = points[index, 0], points[index, 1], 0
        for polygon in range(len(ends)):
            inside = False
            for face in range(first, ends[polygon]):
                x0, y0, x1, y1 = ends_of(faces, face)
                if (y0 > y) != (y1 > y) and x < x0 + (y - y0) * (x1 - x0) / (y1 - y0):
                    inside = not inside
            first, free[index] = ends[polygon], inside == (polygon == 0)
            if not free[index]:
                break
    return free
