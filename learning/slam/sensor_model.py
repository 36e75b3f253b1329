"""Where each sensor really looks, learned from a map and the path through it.

A sensor reads as if it felt for the nearest wall from the tip of a probe. `beams` places that tip to within some
degrees, and the map does better. Five degrees in the heading send a robot 5 cm wrong across a room.
"""

import numpy as np

from learning.slam.occupancy_grid import OccupancyGrid
from learning.slam.readings import Poses, Ring

_TURNS = np.radians(np.arange(-12, 13, 4))
_LENGTHS = np.array([0.7, 0.85, 1.0, 1.15, 1.3])  # probes
_MOST_STEPS = 700  # for each sensor, with a wall in view or nearly
_FEWEST_ECHOES = 40
_WORST_ERROR = 0.3  # probes; a larger one is the end of a wall, or a slip


def fit_tips(grid: OccupancyGrid, poses: Poses, ranges: np.ndarray, ring: Ring) -> np.ndarray:
    """Rows of x, y and offset: a sensor's range is its offset plus the clearance at (x, y) in the robot's frame."""
    facing, tips = np.exp(1j * poses.headings), []

    def clearances(rows: np.ndarray | slice, tips: np.ndarray) -> np.ndarray:
        points = poses.positions[rows] + facing[rows] * tips[:, None]
        return grid.clearance[grid.cells_at(points)]

    for bearing, seen in zip(ring.bearings, ranges.T, strict=True):
        nominal = ring.probe * np.exp(1j * np.array([bearing]))
        rows = np.flatnonzero(
            (seen < ring.farthest) | (clearances(np.s_[:], nominal)[0] < ring.farthest - 0.8 * ring.probe)
        )
        rows = rows[:: len(rows) // _MOST_STEPS + 1]
        measured = (ring.nearest < seen[rows]) & (seen[rows] < ring.farthest)
        if measured.sum() < _FEWEST_ECHOES:
            tips.append((nominal[0].real, nominal[0].imag, ring.probe))
            continue
        tried = (nominal * np.exp(1j * _TURNS[:, None]) * _LENGTHS).ravel()
        gaps = clearances(rows, tried)
        offsets = np.median((seen[rows] - gaps)[:, measured], axis=1)
        errors = (offsets[:, None] + gaps).clip(ring.nearest, ring.farthest) - seen[rows]
        best = np.minimum(errors**2, (_WORST_ERROR * ring.probe) ** 2).sum(axis=1).argmin()
        tips.append((tried[best].real, tried[best].imag, offsets[best]))
    return np.array(tips, np.float32)
