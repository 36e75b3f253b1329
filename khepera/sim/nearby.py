"""A grid that lists the surfaces which matter in each of its cells, so that a step costs the same in any arena."""

import math
from typing import NamedTuple

import numpy as np

from khepera.sim.geometry import RADIUS, ends_of, passes_near
from learning.jit import inner, kernel

_CELLS = 32  # along each side. Finer cells would shorten the lists little, since a robot is wider than they are.
WITHIN_REACH, MAY_SHADE = range(2)


class Nearby(NamedTuple):
    surfaces: np.ndarray
    frame: np.ndarray  # the lower left corner, and the cells per mm along x and y
    firsts: np.ndarray  # where each cell's two lists start in `entries`
    entries: np.ndarray  # rows of `surfaces`. The last list has them all.


def nearby(
    surfaces: np.ndarray, box: np.ndarray, radius: float, reach: float, lamps: np.ndarray, wanderers: int = 0
) -> Nearby:
    """For robots whose centres are in the box (low and high corner), and who sense to `reach` beyond their rims.

    The first surfaces may be `wanderers`, which matter anywhere.
    """
    cell = np.maximum(box[1] - box[0], 1) / _CELLS
    centres = box[0] + (np.indices((_CELLS, _CELLS)).reshape(2, -1).T + 0.5) * cell
    margin = radius + float(np.hypot(*cell)) / 2
    matters = np.zeros((len(centres), 2, len(surfaces)), bool)
    matters[:, WITHIN_REACH] = _near_runs(np.hstack([centres, centres]), margin + reach, surfaces)
    for lamp in lamps:
        runs = np.hstack([centres, np.broadcast_to(lamp, centres.shape)])
        matters[:, MAY_SHADE] |= _near_runs(runs, margin, surfaces) & _between(centres, lamp, margin, surfaces)
    matters[..., :wanderers] = True
    entries = np.r_[np.flatnonzero(matters) % max(len(surfaces), 1), : len(surfaces)]
    return Nearby(surfaces, np.r_[box[0], 1 / cell], np.r_[0, matters.sum(axis=2).cumsum()], entries)


def _between(centres: np.ndarray, lamp: np.ndarray, margin: float, surfaces: np.ndarray) -> np.ndarray:
    """False for a face if all within `margin` of the centre is on the lamp's side of it, or the lamp is on its line."""
    normals = np.column_stack([surfaces[:, 1] - surfaces[:, 3], surfaces[:, 2] - surfaces[:, 0]])
    normals /= np.hypot(*normals.T)[:, None].clip(1e-12)
    lamp_sides = ((lamp - surfaces[:, :2]) * normals).sum(axis=1)
    sides = ((centres - lamp) @ normals.T + lamp_sides) * np.sign(lamp_sides)
    return (sides < margin) & (np.abs(lamp_sides) > 1e-6) | (surfaces[:, RADIUS] > 0)


@kernel
def _near_runs(runs: np.ndarray, margin: float, surfaces: np.ndarray) -> np.ndarray:
    near = np.empty((len(runs), len(surfaces)), np.bool_)
    for run in range(len(runs)):
        x0, y0, x1, y1 = ends_of(runs, run)
        for surface in range(len(surfaces)):
            near[run, surface] = passes_near(x0, y0, x1, y1, margin, surfaces, surface)
    return near


@inner
def listed(grid: Nearby, x: float, y: float, kind: int) -> tuple[int, int]:
    """The range of `grid.entries` that is WITHIN_REACH of a robot here, or MAY_SHADE it."""
    column, row = math.floor((x - grid.frame[0]) * grid.frame[2]), math.floor((y - grid.frame[1]) * grid.frame[3])
    column = 0 if column < 0 else _CELLS - 1 if column >= _CELLS else column
    row = 0 if row < 0 else _CELLS - 1 if row >= _CELLS else row
    at = 2 * (column * _CELLS + row) + kind
    return grid.firsts[at], grid.firsts[at + 1]
