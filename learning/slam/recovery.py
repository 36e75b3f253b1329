"""Recovers a robot's path from its own readings: simultaneous localisation and mapping.

Each unbroken stretch is made to agree with itself. The stretches are then laid over one another, and settled together.
"""

from dataclasses import replace
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from threadpoolctl import threadpool_limits

from learning.slam.loop_closing import CLEAN, SOUND, Solution, close_loops, optimise
from learning.slam.readings import Poses, Readings, Ring, Wheels
from learning.slam.submaps import Submap, overlay
from learning.slam.wall_points import WallPoints, wall_points

_FEWEST_WALL_POINTS = 30  # in a stretch that is worth solving
_FEWEST_TO_PLACE = 90  # A shorter run of wall fits in too many places.
_ENOUGH_FOR_WHEELS = 4500  # steps
_HALVINGS = 3  # of a stretch that will not agree with itself, in case the robot was carried without notice


class Recovery(NamedTuple):
    poses: Poses  # for each row of the readings; NaN where a stretch found no place among the others
    wheels: Wheels
    conflict: float  # the share of wall points that the path drives through; a sound map has under `SOUND`


class _Part(NamedTuple):
    rows: np.ndarray
    readings: Readings
    walls: WallPoints
    solution: Solution

    @property
    def submap(self) -> Submap:
        return Submap.of(self.solution.poses, self.readings, self.walls)


def recover_path(readings: Readings, ring: Ring) -> Recovery | None:
    """None if the robot met too few walls.

    Where the stretches are of different arenas, the path is in that of the longest sound one, and of equals the first.
    """
    # The solver's blocks are too small for threads, which on a busy computer make it twice as slow.
    with threadpool_limits(1, "blas"):
        return _recovered(readings, ring)


def _recovered(readings: Readings, ring: Ring) -> Recovery | None:
    edges = [0, *np.flatnonzero(readings.carried[1:]) + 1, len(readings)]
    parts: list[_Part] = []
    for start, end in sorted(pairwise(edges), key=lambda edge: edge[0] - edge[1]):
        parts += _solved(readings, np.arange(start, end), ring, parts, _HALVINGS)
    if not parts:
        return None
    parts.sort(key=lambda part: (part.solution.conflict >= SOUND, -len(part.rows), part.solution.conflict >= CLEAN))
    whole, waiting = _joined(parts[:1], ring), parts[1:]
    for _ in range(2):  # A stretch that fits nowhere yet may do so once the map has grown.
        tried, waiting = waiting, []
        for part in tried:
            larger = _with(whole, part, ring)
            whole, waiting = larger or whole, waiting + [part] * (larger is None)
        if len(waiting) == len(tried):
            break

    everywhere = Poses(np.full(len(readings), np.nan, complex), np.full(len(readings), np.nan))
    everywhere.positions[whole.rows], everywhere.headings[whole.rows] = whole.solution.poses
    return Recovery(everywhere, parts[0].solution.wheels, whole.solution.conflict)


def _solved(everything: Readings, rows: np.ndarray, ring: Ring, others: list[_Part], halvings: int) -> list[_Part]:
    if len(rows) < 2 * _FEWEST_WALL_POINTS:
        return []
    readings = everything[rows]
    walls = wall_points(readings, ring)
    if len(walls.steps) < _FEWEST_WALL_POINTS:
        return []
    # A short stretch cannot calibrate the wheels, so it borrows from the longest.
    lender = next((part for part in others if part.solution.conflict < SOUND and len(part.rows) > 2 * len(rows)), None)
    if not lender and len(rows) > 2 * _ENOUGH_FOR_WHEELS:  # A long one is quicker and surer with its own start's.
        lender = next(iter(_solved(everything, rows[:_ENOUGH_FOR_WHEELS], ring, [], 0)), None)
    wheels = lender.solution.wheels if lender and lender.solution.conflict < SOUND else None
    part = _Part(rows, readings, walls, close_loops(readings, walls, ring, wheels))
    if part.solution.conflict < SOUND or not halvings:
        return [part]
    # If a wall was moved, it is the later half that shows where it stands. So that comes first, and is no shorter.
    halves = [_solved(everything, half, ring, others, halvings - 1) for half in np.split(rows, [len(rows) // 2])[::-1]]
    sound = [half for half in halves[0] + halves[1] if half.solution.conflict < SOUND]
    return sound or [part]


def _with(whole: _Part, part: _Part, ring: Ring) -> _Part | None:
    """The whole with the part in its place, if it has one."""
    place = overlay(part.submap, whole.submap, ring) if len(part.walls.steps) >= _FEWEST_TO_PLACE else None
    if place is None:
        return None
    placed = part._replace(solution=part.solution._replace(poses=part.solution.poses.moved(*place)))
    larger = _joined([whole, placed], ring)
    added = larger.solution.conflict * len(larger.walls.steps) - whole.solution.conflict * len(whole.walls.steps)
    return larger if added < SOUND * len(part.walls.steps) and larger.solution.conflict < SOUND else None


def _joined(parts: list[_Part], ring: Ring) -> _Part:
    """Parts that lie in one frame, as one. Its odometry is corrected, since each may have had its own wheels."""
    corrected = [replace(part.readings.corrected(part.solution.wheels), carried=_breaks(part)) for part in parts]
    readings, offsets = Readings.joined(corrected), np.cumsum([0] + [len(part.rows) for part in parts])
    shifted = [
        part.walls._replace(steps=part.walls.steps + offset) for part, offset in zip(parts, offsets, strict=False)
    ]
    walls = WallPoints(*map(np.concatenate, zip(*shifted, strict=True)))
    poses = Poses(*map(np.concatenate, zip(*(part.solution.poses for part in parts), strict=True)))
    if len(parts) > 1:
        solution = optimise(readings, walls, ring, [(0, 0.003 / ring.unit), (1, 0.01)], poses)
    else:
        solution = Solution(poses, Wheels(), parts[0].solution.conflict)
    return _Part(np.concatenate([part.rows for part in parts]), readings, walls, solution)


def _breaks(part: _Part) -> np.ndarray:
    return part.readings.carried | (np.arange(len(part.rows)) == 0)
