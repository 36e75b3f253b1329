"""Recovers a robot's path from its own readings: simultaneous localisation and mapping.

Each unbroken stretch is made to agree with itself. The stretches are then laid over one another, and settled together.
"""

from dataclasses import replace
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from threadpoolctl import threadpool_limits

from learning.slam.loop_closing import CLEAN, SOUND, Solution, close_loops, optimise
from learning.slam.readings import Poses, Readings, Ring, Wheels, xy
from learning.slam.submaps import Submap, overlay
from learning.slam.wall_points import WallPoints, wall_points

_FEWEST_WALL_POINTS = 30  # in a stretch that is worth solving
_FEWEST_TO_PLACE = 90  # A shorter run of wall fits in too many places.
_ENOUGH_FOR_WHEELS = 4500  # steps
_MET_AGAIN = 0.1  # of the later wall points. An explorer that has seen a fifth of them meets far more again.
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
    is_sound, parting = part.solution.conflict < SOUND, _parting(part, ring)
    if not halvings or (is_sound and not parting):
        return [part]
    # If a wall was moved, it is the later half that shows where it stands. So that comes first, and is no shorter.
    halves = np.split(rows, [parting or len(rows) // 2])[::-1]
    solved = [
        one for half in halves for one in _solved(everything, half, ring, others, 0 if is_sound else halvings - 1)
    ]
    sound = [one for one in solved if one.solution.conflict < SOUND]
    if is_sound:  # A carry may leave two copies of the arena side by side, which hardly conflict.
        return sound if len(sound) == 2 and _with(_joined(sound[:1], ring), sound[1], ring) else [part]
    return sound or [part]


def _parting(part: _Part, ring: Ring) -> int:
    """A step after which next to no wall is met again that was met before it, or 0 if there is none."""
    points, normals = part.walls.placed(part.solution.poses)
    steps, count = part.walls.steps, len(points)
    patches = np.round(np.column_stack([xy(points) / ring.unit, xy(normals) * 0.8]))
    _, firsts, patch_of = np.unique(patches, axis=0, return_index=True, return_inverse=True)
    first, own = firsts[patch_of.ravel()], np.arange(count)
    spanning = np.cumsum(np.bincount(first, minlength=count) - 1)  # later points on patches that were met by then
    shares = (spanning / np.maximum(count - own, 1))[count // 5 : -count // 5]
    return int(steps[count // 5 + shares.argmin()]) if shares.min() < _MET_AGAIN else 0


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
