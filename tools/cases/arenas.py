"""Seeded arenas with inner walls."""

import functools
import math
from collections.abc import Callable
from itertools import pairwise
from pathlib import Path
from typing import Any

import click
import numpy as np
from scipy import ndimage

from khepera.errors import SettingsError
from khepera.settings import Arena, load_arena
from khepera.settings.shapes import shapes
from khepera.sim.geometry import Geometry
from khepera.sim.world import ARRIVAL_GAP

KINDS = ("trap", "rooms", "maze", "blocks", "slanted", "curved")
COURSE = "course"  # 1.4 m² with nine tall blocks
SPARE = (50.0, 90.0)  # mm by which an arena's narrowest passage is wider than the robot
_THICKNESS = 12.0
_WIDEST_SMALL_ROBOT = 35.0  # radius. For a larger one, the arena grows in proportion.
_CELL = 5.0  # mm, of the grid on which a draft is checked
_DRAFTS = 2000

Table = dict[str, Any]


@functools.cache
def layouts(number: int, kind: str, robot_radius: float, scale: float = 1.0) -> tuple[Arena, Arena]:
    """An arena, and the same with one change. About half have low walls, whose shadows end.

    After the change the lamp can still be reached: a door is at the other end of its wall or, where there are no doors,
    a block stands elsewhere or the opening is on another side. `scale` stretches all but the doors.
    """
    scale *= max(1.0, robot_radius / _WIDEST_SMALL_ROBOT)
    for attempt in range(2 * _DRAFTS):
        seed = [number, (*KINDS, COURSE).index(kind), attempt]
        drafts = [_Draft(seed[:2], seed, robot_radius, scale, moved) for moved in (False, True)]
        if all(draft.build(kind, crowded=attempt >= _DRAFTS) for draft in drafts):
            return drafts[0].arena, drafts[1].arena
    raise ValueError(f"no {kind} arena fits a robot of radius {robot_radius}")


class _Draft:
    """One try at an arena. What must not be biased by the tries that fail is drawn from `style`."""

    def __init__(self, style: list[int], seed: list[int], radius: float, scale: float, moved: bool) -> None:
        self.style, self.random = np.random.default_rng(style), np.random.default_rng(seed)
        self.radius, self.scale, self.moved = radius, scale, moved
        self.passage = 2 * radius + self.style.uniform(*SPARE)
        self.height = self.style.uniform(30, 60) if self.style.random() < 0.5 else None
        self.size = self._size(self.random.uniform(0.35, 0.6))
        self.table: Table = {"walls": [], "blocks": []}

    def build(self, kind: str, crowded: bool) -> bool:
        """Five blocks may not fit with the widest passages. A `crowded` arena gets one fewer."""
        builders: dict[str, Callable[[], np.ndarray]] = {
            "trap": self._trap,
            "rooms": self._rooms,
            "maze": self._maze,
            "blocks": lambda: self._blocks(self.style.integers(3, 6) - crowded, (60, 200)),
            "slanted": self._slanted,
            "curved": self._curved,
            COURSE: self._course,
        }
        x, y = builders[kind]()
        table = self.table | {"lamp": {"x": x, "y": y, "height": self.style.uniform(90, 160)}}
        try:
            self.arena = load_arena(table if "outline" in table else table | {"size": self.size})
            return self._is_sound(np.array([x, y]))
        except SettingsError:
            return False

    def _is_sound(self, lamp: np.ndarray) -> bool:
        """Every gap is a full passage or too narrow to enter, all is joined up, and no arrival is through a wall."""
        geometry = Geometry(self.arena)
        axes = [np.arange(low, high, _CELL * self.scale) for low, high in zip(geometry.low, geometry.high, strict=True)]
        points = np.stack(np.meshgrid(*axes), axis=-1)
        gaps = geometry.clearances(points).reshape(points.shape[:2])
        fits, roomy = gaps > self.radius, gaps > self.passage / 2 - _CELL * self.scale
        to_lamp = np.linalg.norm(points - lamp, axis=-1)
        arrived = fits & (to_lamp < ARRIVAL_GAP + self.radius + 15)
        parts = [ndimage.label(mask, np.ones((3, 3)))[1] for mask in (fits, roomy, arrived)]
        islands = [ndimage.label(~mask)[1] for mask in (fits, roomy)]
        lines = lamp + np.linspace(0, 1, 30)[:, None, None] * (points[arrived][::7] - lamp)
        in_view = (geometry.clearances(lines) > 0).all()
        return parts == [1, 1, 1] and islands[0] == islands[1] and in_view and to_lamp[fits].max() > 450

    def _size(self, square_metres: float) -> np.ndarray:
        aspect = self.random.uniform(1.05, 1.55)
        return 1000 * self.scale * np.sqrt(square_metres * np.array([aspect, 1 / aspect]))

    def _corner(self) -> np.ndarray:
        inset = self.random.uniform(35, 70, 2) * self.scale
        return np.where(self.random.random(2) < 0.5, inset, self.size - inset)

    def _door(self) -> float:
        return self.passage + self.random.uniform(0, 35)

    def _wall(self, *points: Any) -> None:
        for start, end in pairwise(np.array(points, float)):
            if np.hypot(*(end - start)) > 1:
                self.table["walls"].append({"start": start, "end": end, "height": self.height})

    def _wall_with_door(self, start: Any, end: Any, share: float, *, movable: bool = False) -> None:
        """The door is this share of the way along. One near an end is at that end, and leaves no stub."""
        start, end, door = np.array(start, float), np.array(end, float), self._door() + _THICKNESS / 2
        share = float(share < 0.5) if movable and self.moved else round(share) if abs(share - 0.5) > 0.35 else share
        length = np.hypot(*(end - start))
        before = share * (length - door)
        self._wall(start, start + (end - start) * before / length)
        self._wall(start + (end - start) * (before + door) / length, end)

    def _trap(self) -> np.ndarray:
        """A U whose back is to the lamp."""
        lamp = np.array([self.size[0] - 45 * self.scale, self.size[1] * self.random.uniform(0.25, 0.75)])
        middle = self.size * self.random.uniform([0.4, 0.42], [0.55, 0.58])
        half = self.random.uniform([70, 85], [130, 150]) * self.scale
        turn = np.arctan2(*(lamp - middle)[::-1]) + self.random.uniform(-0.2, 0.2)
        corners = np.array([[-1, 1], [1, 1], [1, -1], [-1, -1]])
        corners = np.roll(corners, int(self.moved), axis=0) * half
        self._wall(*(middle + corners @ _turned(turn)))
        return lamp

    def _rooms(self) -> np.ndarray:
        """One wall across, and up to two more that halve its sides."""
        (width, depth), count = self.size, self.style.integers(2, 5)
        x = width * self.random.uniform(0.4, 0.6)
        self._wall_with_door((x, 0), (x, depth), self.random.choice([0, 0.17, 0.22, 0.78, 0.83, 1]), movable=True)
        for side in self.random.permutation([0, width])[: count - 2]:
            y = depth * self.random.uniform(0.42, 0.58)
            self._wall_with_door((x, y), (side, y), self.random.random())
        return self._corner()

    def _maze(self) -> np.ndarray:
        """A random spanning tree of a grid of cells."""
        counts = np.minimum(self.size // (self.passage + _THICKNESS + 10), (4, 3)).astype(int)
        cells = [(column, row) for column in range(counts[0]) for row in range(counts[1])]
        sides = [(a, b) for a in cells for b in ((a[0] + 1, a[1]), (a[0], a[1] + 1)) if b in cells]
        sides = [sides[index] for index in self.random.permutation(len(sides))]
        closed = _not_in_tree(cells, sides)
        if self.moved:  # One closed side opens, and another closes in its place.
            closed = _not_in_tree(cells, [closed[0], *(side for side in sides if side != closed[0])])
        for a, b in closed:
            self._wall(b * self.size / counts, np.add(a, 1) * self.size / counts)
        return self._corner()

    def _blocks(self, count: int, sides: tuple[float, float]) -> np.ndarray:
        """Boxes, a full passage apart. Some stand against the outer wall."""
        lamp, blocks, placed = self._corner(), [], [np.empty((0, 2))]
        edge = np.linspace(-0.5, 0.5, 9)
        rim = np.array([(u, v) for u in edge for v in edge if max(abs(u), abs(v)) == 0.5])
        (low, high), (width, depth), middles = sides, self.size.tolist(), []
        for _ in range(400):  # Most tries fail, so they are drawn and sifted without arrays.
            a, b, u, v, turn, is_turned = self.random.random(6).tolist()
            size = [(low + (high - low) * share) * self.scale for share in (a, b)]
            middle, angle = [width * u, depth * v], 90 * turn * (is_turned < 0.5)
            if not angle and self.random.random() < 0.1:
                axis = self.random.integers(2)
                middle[axis] = (size[axis] / 2, self.size[axis] - size[axis] / 2)[self.random.integers(2)]
            elif min(*middle, width - middle[0], depth - middle[1]) < self.passage + min(size) / 2:
                continue
            if any(math.dist(middle, other) < self.passage + min(size) / 2 for other in middles):
                continue
            points = middle + rim * size @ _turned(np.radians(angle))
            margins = np.r_[points.min(axis=0), self.size - points.max(axis=0)]
            apart = np.linalg.norm(np.vstack(placed)[:, None] - points, axis=2).min(initial=np.inf) > self.passage
            by_lamp = np.hypot(*(points - lamp).T).min() < 170 * self.scale
            if apart and not by_lamp and ((margins > self.passage) | (np.abs(margins) < 1e-6)).all():
                placed.append(points)
                middles.append(middle)
                blocks.append({"x": middle[0], "y": middle[1], "size": size, "angle": angle, "height": self.height})
            if len(blocks) > count:  # The one to spare is where the first moves to.
                self.table["blocks"] = blocks[1:] if self.moved else blocks[:-1]
                return lamp
        return -self.size  # outside, so that the draft is dropped

    def _course(self) -> np.ndarray:
        self.size, self.height = self._size(1.4), None
        return self._blocks(9, (80, 200))

    def _slanted(self) -> np.ndarray:
        """A box with no right angle, and one or two slanting screens."""
        corners = np.array([[0, 0], [1, 0], [1, 1], [0, 1]]) * self.size
        corners += self.random.uniform(-70, 70, (4, 2)) * self.scale
        self.table["outline"] = corners = corners - corners.min(axis=0)
        count, side = self.style.integers(1, 3), self.random.integers(2)
        for index in range(count):
            middle, lean = (index + 1) / (count + 1), self.random.uniform(0.08, 0.2) * self.random.choice([-1, 1])
            start = corners[0] + (middle + lean) * (corners[1] - corners[0])
            end = corners[3] + (middle - lean) * (corners[2] - corners[3])
            self.passage *= 1.25  # A door in a slanting wall is narrower than it is long.
            self._wall_with_door(start, end, (side + index) % 2, movable=not index)
            self.passage /= 1.25
        corner = corners[self.random.integers(4)]
        return corner + 0.16 * (corners.mean(axis=0) - corner)

    def _curved(self) -> np.ndarray:
        """A rounded, uneven outline, and a curved screen with its back to the lamp."""
        turns = np.linspace(0, 2 * np.pi, 60, endpoint=False)
        waves = sum(self.random.uniform(0, 0.07) * np.cos(k * turns + self.random.uniform(0, 7)) for k in (2, 3, 4))
        outline = (1 + waves)[:, None] * _around(turns) * self.size / np.sqrt(np.pi)
        middle = -outline.min(axis=0)
        self.table["outline"] = outline + middle
        lamp = 0.87 * outline[self.random.integers(len(turns))]
        radius, half = self.random.uniform(110, 190) * self.scale, self.random.uniform(1.1, 1.9)
        arc = _around(np.arctan2(*lamp[::-1]) + self.moved * np.pi / 2 + np.linspace(-half, half, 15))
        faces = np.vstack([arc * (radius + _THICKNESS / 2), arc[::-1] * (radius - _THICKNESS / 2)])
        shift = self.random.uniform(-50, 50, 2) * self.scale
        self.table["blocks"] = [{"outline": faces + middle + shift, "height": self.height}]
        return lamp + middle


def _not_in_tree(cells: list[Any], sides: list[Any]) -> list[Any]:
    """Kruskal's algorithm: open each side in turn, unless its two cells are joined already."""
    groups, closed = {cell: cell for cell in cells}, []
    for a, b in sides:
        if groups[a] == groups[b]:
            closed.append((a, b))
        groups = {cell: groups[a] if group == groups[b] else group for cell, group in groups.items()}
    return closed


def _around(turns: np.ndarray) -> np.ndarray:
    return np.column_stack([np.cos(turns), np.sin(turns)])


def _turned(turn: float) -> np.ndarray:
    return _around(np.array([turn, turn + np.pi / 2]))


@click.command()
@click.argument("out", type=click.Path(dir_okay=False, path_type=Path))
@click.option("--first", default=0, show_default=True, help="The first arena's number.")
@click.option("--radius", default=27.5, show_default=True)
def arenas(out: Path, first: int, radius: float) -> None:
    """Draw six arenas of each kind, and the last one changed, into the picture OUT."""
    from matplotlib.figure import Figure

    figure = Figure(figsize=(16, 14), layout="constrained")
    for kind, row in zip((*KINDS, COURSE), figure.subplots(len(KINDS) + 1, 7), strict=True):
        for column, axes in enumerate(row):
            number, moved = first + min(column, 5), column == 6
            drawn = layouts(number, kind, radius)[moved]
            for shape in shapes(drawn):
                colour = "white" if shape.kind == "floor" else "silver" if shape.height else "black"
                axes.fill(*shape.corners.T, facecolor=colour, edgecolor="black", linewidth=0.5)
            axes.plot(drawn.lamps[0].x, drawn.lamps[0].y, "*", color="orange", markersize=12)
            axes.set(aspect=1, title=f"{kind} {number}{', moved' * moved}")
            axes.tick_params(labelsize=6)
    figure.savefig(out)
