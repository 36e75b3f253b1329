"""The map's floor as polygons."""

from typing import Any

import contourpy
import numpy as np
from scipy import ndimage

from learning.polygons import simplified
from learning.slam.occupancy_grid import GUESSED, OccupancyGrid

_TOLERANCE = 0.8  # cells by which a side may stray from the floor's edge
_SMALLEST_HOLE = 8  # cells; a smaller one is a speck of noise


def outlines(grid: OccupancyGrid) -> tuple[np.ndarray, list[np.ndarray]]:
    """The corners of the largest piece of floor, as complex numbers, and those of each thing that stands on it."""
    floor = grid.ground >= GUESSED
    # Smoothing takes off the grid's steps. It is light, and sides with the walls, so that thin ones stay whole.
    smooth = np.minimum(ndimage.gaussian_filter(floor.astype(float), 1.2), np.where(floor, 1, 0.45))
    filled: Any = contourpy.contour_generator(z=np.pad(smooth, 1).T, fill_type="OuterOffset").filled(0.55, 2)
    pieces = [np.split((xy - 1) @ [1, 1j], ends[1:-1]) for xy, ends in zip(*filled, strict=True)]
    outer, *holes = max(pieces, key=lambda rings: _area(rings[0]))
    kept = [outer, *(hole for hole in holes if _area(hole) > _SMALLEST_HOLE)]
    outline, *blocks = (simplified(ring, _TOLERANCE)[:-1] * grid.cell + grid.origin for ring in kept)
    return outline, [block for block in blocks if len(block) > 2]


def _area(ring: np.ndarray) -> float:
    return abs(np.sum(ring[:-1].conj() * ring[1:]).imag) / 2
