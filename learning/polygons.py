"""Polygons from grids of cells. Points are complex numbers, and cell [i, j] has its middle at i + j * 1j."""

from typing import Any

import contourpy
import numpy as np


def borders(piece: np.ndarray) -> list[np.ndarray]:
    """The corners along the edges of the cells of one connected piece: of its outline first, and then of each hole."""
    # Above a half, cells that touch only by a corner stay apart, so that a thin slanted wall stays whole.
    filled: Any = contourpy.contour_generator(z=np.pad(piece, 1).T, fill_type="OuterOffset").filled(0.6, 2)
    (xy,), (ends,) = filled
    rings = []
    for crossings in np.split(xy, ends[1:-1]):
        ring = (np.floor((crossings[:-1] + crossings[1:]) / 2) - 0.5) @ [1, 1j]
        rings.append(ring[np.roll(ring, 1) + np.roll(ring, -1) != 2 * ring])
    return rings


def without_stairs(ring: np.ndarray, tolerance: float) -> np.ndarray:
    """A border whose slanted sides are straight. Square corners stay exactly where they are."""
    onward = np.roll(ring, -1) - ring
    is_long = np.abs(onward) > tolerance
    is_tip = (np.roll(onward, 1) * np.roll(onward, -1).conj()).real < 0  # the side across the end of a thin wall
    is_meant = is_long | (is_tip & np.roll(is_long, 1) & np.roll(is_long, -1))
    kept = np.flatnonzero(is_meant & np.roll(is_meant, 1)).tolist() or [0]
    twice, ends = np.tile(ring, 2), [*kept[1:], kept[0] + len(ring)]
    sides = [simplified(twice[first : last + 1], tolerance)[:-1] for first, last in zip(kept, ends, strict=True)]
    return np.concatenate(sides) if sum(map(len, sides)) > 2 else ring


def simplified(line: np.ndarray, tolerance: float) -> np.ndarray:
    """Douglas and Peucker's rule: keep the point that is furthest from the chord, if it is far, and go on."""
    kept, spans = [0], [(0, len(line) - 1)]
    while spans:
        first, last = spans.pop()
        chord, offsets = line[last] - line[first], line[first : last + 1] - line[first]
        strays = np.abs(offsets - chord * (offsets / chord).real.clip(0, 1) if chord else offsets)
        if strays.max() < tolerance:
            kept.append(last)
        else:
            furthest = first + int(strays.argmax())
            spans += [(furthest, last), (first, furthest)]
    return line[kept]
