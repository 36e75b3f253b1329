"""A grid that lists the surfaces which matter in each of its cells, so that a step costs the same in any arena."""

import math
from typing import NamedTuple

import numpy as np

from khepera.sim.geometry import passes_near
from learning.jit import inner, kernel

_CELLS = 32  # along each side. Finer cells would shorten the lists little, since a robot is wider than they are.
WITHIN_REACH, MAY_SHADE = range(2)


class Nearby(NamedTuple):
    walls: np.ndarray
    posts: np.ndarray
    frame: np.ndarray  # the lower left corner, and the cells per mm along x and y
    firsts: np.ndarray  # where each cell's two lists start in `surfaces`
    surfaces: np.ndarray  # numbered through the walls, then the posts. The last list has them all.


def nearby(
    walls: np.ndarray, posts: np.ndarray, box: np.ndarray, radius: float, reach: float, lamps: np.ndarray
) -> Nearby:
    """For robots whose centres are in the box (low and high corner), and who sense to `reach` beyond their rims."""
    cell = np.maximum(box[1] - box[0], 1) / _CELLS
    centres = box[0] + (np.indices((_CELLS, _CELLS)).reshape(2, -1).T + 0.5) * cell
    margin = radius + float(np.hypot(*cell)) / 2
    matters = np.zeros((len(centres), 2, len(walls) + len(posts)), bool)
    matters[:, WITHIN_REACH] = _near_runs(np.hstack([centres, centres]), margin + reach, walls, posts)
    for lamp in lamps:
        runs = np.hstack([centres, np.broadcast_to(lamp, centres.shape)])
        matters[:, MAY_SHADE] |= _near_runs(runs, margin, walls, posts) & _between(centres, lamp, margin, walls, posts)
    firsts = np.r_[0, matters.sum(axis=2).cumsum()]
    surfaces = np.r_[np.flatnonzero(matters) % max(matters.shape[2], 1), np.arange(matters.shape[2])]
    return Nearby(walls, posts, np.r_[box[0], 1 / cell], firsts, surfaces)


def _between(centres: np.ndarray, lamp: np.ndarray, margin: float, walls: np.ndarray, posts: np.ndarray) -> np.ndarray:
    """False for a wall if all within `margin` of the centre is on the lamp's side of it, or the lamp is on its line."""
    normals = np.column_stack([walls[:, 1] - walls[:, 3], walls[:, 2] - walls[:, 0]])
    normals /= np.hypot(*normals.T)[:, None].clip(1e-12)
    lamp_sides = ((lamp - walls[:, :2]) * normals).sum(axis=1)
    sides = ((centres - lamp) @ normals.T + lamp_sides) * np.sign(lamp_sides)
    return np.hstack([(sides < margin) & (np.abs(lamp_sides) > 1e-6), np.ones((len(centres), len(posts)), bool)])


@kernel
def _near_runs(runs: np.ndarray, margin: float, walls: np.ndarray, posts: np.ndarray) -> np.ndarray:
    near = np.empty((len(runs), len(walls) + len(posts)), np.bool_)
    for run in range(len(runs)):
        x0, y0, x1, y1 = runs[run, 0], runs[run, 1], runs[run, 2], runs[run, 3]
        for surface in range(near.shape[1]):
            near[run, surface] = passes_near(x0, y0, x1, y1, margin, walls, posts, surface)
    return near


@inner
def listed(grid: Nearby, x: float, y: float, kind: int) -> tuple[int, int]:
    """The range of `grid.surfaces` that is WITHIN_REACH of a robot here, or MAY_SHADE it."""
    column, row = math.floor((x - grid.frame[0]) * grid.frame[2]), math.floor((y - grid.frame[1]) * grid.frame[3])
    column = 0 if column < 0 else _CELLS - 1 if column >= _CELLS else column
    row = 0 if row < 0 else _CELLS - 1 if row >= _CELLS else row
    at = 2 * (column * _CELLS + row) + kind
    return grid.firsts[at], grid.firsts[at + 1]
