"""An arena's shapes, as arrays for the kernels. Lengths are in millimetres."""

import math

import numpy as np

from khepera.errors import SettingsError
from khepera.settings.arena import Arena, Block, Lamp, Post, Wall
from khepera.settings.shapes import polygons
from learning.jit import inner, kernel

TALL = 1e9  # the height of whatever has none given: above any lamp
ON_A_SURFACE = 1e-6  # A point this near a surface is on it, whatever the rounding.


class Polygon:
    def __init__(self, corners: np.ndarray) -> None:
        self._faces, self._ends = _faces(corners, TALL), np.array([len(corners)])

    def holds(self, points: np.ndarray) -> np.ndarray:
        return on_floor(points.reshape(-1, 2), self._faces, self._ends).reshape(points.shape[:-1])


class Geometry:
    """`walls` has a row (x0, y0, x1, y1) for each flat face, and `posts` a row (x, y, radius).

    Each row goes on with the height that casts shadows, and the reflectance. The edge of a table is among the `walls`,
    but not `standing_walls`. Posts that wander are left out.
    """

    def __init__(self, arena: Arena) -> None:
        self._shapes = polygons(arena)
        solids: list[Wall | Block] = [*arena.walls, *arena.blocks]
        reflectances = [arena.outline_reflectance, *(solid.reflectance for solid in solids)]
        faces = [
            _faces(shape.corners, shape.height or TALL, reflectance)
            for shape, reflectance in zip(self._shapes, reflectances, strict=True)
        ]
        self._outlines, self._ends = np.vstack(faces), np.cumsum([len(face) for face in faces])
        self.low, self.high = self._shapes[0].corners.min(axis=0), self._shapes[0].corners.max(axis=0)
        self.posts = post_rows([post for post in arena.posts if not post.speed])
        for lamp in arena.lamps:
            self._check(lamp, faces)
            # A lamp within a wall's thickness is mounted on it, and only the wall's middle casts a shadow.
            for index, wall in enumerate(arena.walls, 1):
                if _holds(faces[index], lamp):
                    faces[index][:, 4] = 0
                    faces.append(np.array([[*wall.start, *wall.end, wall.height or TALL, wall.reflectance]]))
        self.walls = np.vstack(faces)
        self.standing_walls = self.walls[0 if arena.walled else len(faces[0]) :]

    def clearances(self, points: np.ndarray) -> np.ndarray:
        """The distance from each point to the nearest surface, which is negative inside a solid or outside."""
        points = np.ascontiguousarray(points, float).reshape(-1, 2)
        gaps = clearances(points, self.walls, self.posts)
        return np.where(on_floor(points, self._outlines, self._ends), gaps, -np.abs(gaps))

    def _check(self, lamp: Lamp, faces: list[np.ndarray]) -> None:
        point = np.array([[lamp.x, lamp.y]], float)
        on_outline = clearances(point, faces[0], self.posts[:0])[0] < ON_A_SURFACE
        buried = clearances(point, faces[0][:0], self.posts[self.posts[:, 3] >= lamp.height])[0] < 0 or any(
            shape.kind == "block" and face[0, 4] >= lamp.height and _holds(face, lamp)
            for shape, face in zip(self._shapes, faces, strict=False)
        )
        if buried or not (on_outline or _holds(faces[0], lamp)):
            raise SettingsError(
                f"The lamp at ({lamp.x:g}, {lamp.y:g}) is outside the arena or inside a post or block, so it lights "
                "nothing. Move it onto the open floor."
            )


def post_rows(posts: list[Post]) -> np.ndarray:
    rows = [[post.x, post.y, post.radius, post.height or TALL, post.reflectance] for post in posts]
    return np.array(rows, float).reshape(-1, 5)


def _faces(corners: np.ndarray, height: float, reflectance: float | list[float] = 1.0) -> np.ndarray:
    sides = np.ones(len(corners))
    return np.column_stack([corners, np.roll(corners, -1, axis=0), sides * height, sides * reflectance])


def _holds(faces: np.ndarray, lamp: Lamp) -> bool:
    """Whether the lamp is inside this polygon, and not just on it."""
    point = np.array([[lamp.x, lamp.y]], float)
    inside = Polygon(faces[:, :2]).holds(point)[0]
    return bool(inside and clearances(point, faces, np.empty((0, 4)))[0] >= ON_A_SURFACE)


@inner
def from_segment(x: float, y: float, along_x: float, along_y: float) -> tuple[float, float]:
    """The vector to a point from the nearest point of the segment that runs from the origin to `along`."""
    share = (x * along_x + y * along_y) / (along_x * along_x + along_y * along_y + 1e-12)
    share = 0.0 if share < 0.0 else 1.0 if share > 1.0 else share
    return x - share * along_x, y - share * along_y


@inner
def squared_gap(x: float, y: float, x0: float, y0: float, x1: float, y1: float) -> float:
    """From a point to a segment."""
    x, y = from_segment(x - x0, y - y0, x1 - x0, y1 - y0)
    return x * x + y * y


@inner
def passes_near(
    x0: float, y0: float, x1: float, y1: float, margin: float, walls: np.ndarray, posts: np.ndarray, surface: int
) -> bool:
    """Whether a segment comes within `margin` of a surface. Surfaces are numbered through the walls, then the posts."""
    if surface >= len(walls):
        post = surface - len(walls)
        margin += posts[post, 2]
        return squared_gap(posts[post, 0], posts[post, 1], x0, y0, x1, y1) < margin * margin
    a_x, a_y, b_x, b_y = walls[surface, 0], walls[surface, 1], walls[surface, 2], walls[surface, 3]
    along_x, along_y, limit = x1 - x0, y1 - y0, margin * margin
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
def clearances(points: np.ndarray, walls: np.ndarray, posts: np.ndarray) -> np.ndarray:
    """The distance from each point to the nearest surface."""
    gaps = np.empty(len(points))
    for index in range(len(points)):
        x, y, nearest = points[index, 0], points[index, 1], TALL * TALL
        for wall in range(len(walls)):
            squared = squared_gap(x, y, walls[wall, 0], walls[wall, 1], walls[wall, 2], walls[wall, 3])
            nearest = squared if squared < nearest else nearest
        nearest = math.sqrt(nearest)
        for post in range(len(posts)):
            dx, dy = x - posts[post, 0], y - posts[post, 1]
            gap = math.sqrt(dx * dx + dy * dy) - posts[post, 2]
            nearest = gap if gap < nearest else nearest
        gaps[index] = nearest
    return gaps


@kernel
def on_floor(points: np.ndarray, faces: np.ndarray, ends: np.ndarray) -> np.ndarray:
    """Whether each point is inside the first polygon and outside the others. Each one's faces stop at its `ends`."""
    free = np.empty(len(points), np.bool_)
    for index in range(len(points)):
        x, y, first = points[index, 0], points[index, 1], 0
        for polygon in range(len(ends)):
            inside = False
            for face in range(first, ends[polygon]):
                x0, y0, x1, y1 = faces[face, 0], faces[face, 1], faces[face, 2], faces[face, 3]
                if (y0 > y) != (y1 > y) and x < x0 + (y - y0) * (x1 - x0) / (y1 - y0):
                    inside = not inside
            first, free[index] = ends[polygon], inside == (polygon == 0)
            if not free[index]:
                break
    return free
