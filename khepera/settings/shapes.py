"""An arena's shapes, as polygons. Lengths are in millimetres."""

import math
from collections import defaultdict
from typing import Literal, NamedTuple

import numpy as np

from khepera.settings.arena import Area, Arena, Wall

_POST_CORNERS = 48  # enough to look round


class Shape(NamedTuple):
    kind: Literal["floor", "patch", "wall", "block", "post"]
    corners: np.ndarray  # (corners, 2)
    height: float | None = None  # None is tall
    reflectance: float | list[float] = 1.0  # of all its sides, or of each


def shapes(arena: Arena) -> list[Shape]:
    """Everything that there is to draw, as closed polygons: the floor first, and then what is on it."""
    turns = np.linspace(0, 2 * np.pi, _POST_CORNERS, endpoint=False)
    circle = np.column_stack([np.cos(turns), np.sin(turns)])
    posts = [Shape("post", post.radius * circle + (post.x, post.y), post.height) for post in arena.posts]
    floor, *solids = polygons(arena)
    return [floor, *(Shape("patch", corners_of(patch)) for patch in arena.patches), *solids, *posts]


def polygons(arena: Arena) -> list[Shape]:
    """The floor, the walls and the blocks."""
    neighbours = defaultdict(list)
    for wall in arena.walls:
        neighbours[wall.start].append(wall.end)
        neighbours[wall.end].append(wall.start)
    return [
        Shape("floor", np.array(arena.corners, float), None, arena.outline_reflectance),
        *(Shape("wall", _wall_corners(wall, neighbours), wall.height, wall.reflectance) for wall in arena.walls),
        *(Shape("block", corners_of(block), block.height, block.reflectance) for block in arena.blocks),
    ]


def _wall_corners(wall: Wall, neighbours: dict[tuple[float, float], list[tuple[float, float]]]) -> np.ndarray:
    """A free end is cut square where it is given, so that a door keeps its width. Where two ends meet, each runs on
    far enough to fill the corner."""
    corners = []
    for end, other, turned in ((wall.start, wall.end, math.pi), (wall.end, wall.start, 0.0)):
        bearing = math.atan2(wall.end[1] - wall.start[1], wall.end[0] - wall.start[0]) + turned
        outwards = np.array([math.cos(bearing), math.sin(bearing)]) * wall.thickness / 2
        bends = [math.atan2(y - end[1], x - end[0]) - bearing for x, y in neighbours[end] if (x, y) != other]
        mitre = min(1.0, *(abs(math.tan(bend / 2)) for bend in bends)) if bends else float(end == other)
        left = np.array([-outwards[1], outwards[0]])
        corners += [end + mitre * outwards - left, end + mitre * outwards + left]
    return np.array(corners).round(9)


def corners_of(area: Area) -> np.ndarray:
    if area.size is None:
        return np.array(area.outline, float)
    cos, sin = math.cos(math.radians(area.angle)), math.sin(math.radians(area.angle))
    box = np.array([[-1, -1], [1, -1], [1, 1], [-1, 1]]) * area.size / 2
    return box @ [[cos, sin], [-sin, cos]] + np.array([area.x, area.y])
