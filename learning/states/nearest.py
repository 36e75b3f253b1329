"""Finds the nearest templates to each sample. Both are arrays with a row for each.

A block of samples lies across the vector lanes, which is fast for any number of inputs.
"""

import numpy as np

from learning.jit import inner, kernel
from learning.lanes import LANES, aligned_zeros, if_less, load, spread, store

_BLOCK = 4 * LANES  # the samples in the four sums of `_rough_winners`
_EPSILON, _UNDERFLOW = 2.0**-52, 1e-300  # the rounding of a double, and about the least that it holds
_MOST_CELLS = 1 << 16  # of a temporary array, so that it stays in the processor's cache


@inner
def _lay_across(samples: np.ndarray, start: int, block: np.ndarray) -> int:
    """Copy as many samples as fit into the block, input by input, and return their number."""
    count, inputs = samples.shape
    width = len(block) // inputs
    rows = width if width < count - start else count - start
    for row in range(rows):
        for column in range(inputs):
            block[np.uint64(column * width + row)] = samples[np.uint64(start + row), column]
    return rows


def nearest_two(samples: np.ndarray, templates: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The winning unit and the runner-up, and their squared distances. Both are (2, rows)."""
    samples, templates = np.ascontiguousarray(samples, float), np.ascontiguousarray(templates, float)
    found = _nearest_two(samples, templates)[:, : len(samples)]
    units, (best, second) = found[:2].astype(np.int32), found[2:]
    if len(ties := np.flatnonzero(best + _UNDERFLOW >= second * (1 - (samples.shape[1] + 4) * _EPSILON))):
        units[:, ties] = _break_ties(samples[ties], templates)
    return units, found[2:]


def _break_ties(samples: np.ndarray, templates: np.ndarray) -> np.ndarray:
    """Each unit is compared with the winner by the difference of their squared distances.

    That factorises, so what the two have in common cancels exactly, however far off the sample is.
    """
    units = np.empty((2, len(samples)), np.int32)
    for start in range(0, len(samples), batch := _MOST_CELLS // templates.size + 1):
        offsets = templates - samples[start : start + batch, None]
        every, excess = np.arange(len(offsets)), np.einsum("rui,rui->ru", offsets, offsets)
        for _ in range(2):  # The first winner may have been far from the true one.
            winners = excess.argmin(axis=1)
            excess = np.einsum(
                "rui,rui->ru", templates - templates[winners, None], offsets + offsets[every, winners, None]
            )
        winners = excess.argmin(axis=1)
        excess[every, winners] = np.inf
        units[:, start : start + batch] = winners, excess.argmin(axis=1)
    return units


@kernel
def _nearest_two(samples: np.ndarray, templates: np.ndarray) -> np.ndarray:
    count, inputs = samples.shape
    block, found = np.zeros(inputs * LANES), np.zeros((4, count + LANES))
    for start in range(0, count, LANES):
        _lay_across(samples, start, block)
        best = second = spread(np.inf)
        best_unit = second_unit = spread(0.0)
        for unit in range(len(templates)):
            distance = spread(0.0)
            for column in range(inputs):
                difference = load(block, column * LANES) - templates[unit, column]
                distance = distance + difference * difference
            second_unit = if_less(distance, best, best_unit, if_less(distance, second, unit, second_unit))
            second = if_less(distance, best, best, if_less(distance, second, distance, second))
            best_unit, best = if_less(distance, best, unit, best_unit), if_less(distance, best, distance, best)
        for row, lanes in enumerate((best_unit, second_unit, best, second)):
            store(found[row], start, lanes)
    return found


class RoughSearch:
    """Finds the unit with the least |t|²/2 - x·t for each row x. Both are contiguous float32, and centred.

    That is half the arithmetic of a distance, but rounding may choose the wrong one of two that nearly tie.
    """

    def __init__(self, templates: np.ndarray) -> None:
        """The templates may change in place between searches."""
        self._templates = templates
        units, inputs = templates.shape
        self._work = aligned_zeros(inputs * _BLOCK), np.empty(units, np.float32), np.empty(_BLOCK, np.float32)

    def winners(self, samples: np.ndarray) -> np.ndarray:
        winners = np.empty(len(samples), np.int32)
        _rough_winners(samples, self._templates, self._work, winners)
        return winners


@kernel
def _rough_winners(
    samples: np.ndarray, templates: np.ndarray, work: tuple[np.ndarray, ...], winners: np.ndarray
) -> None:
    count, inputs = samples.shape
    block, half_squares, found = work
    for unit in range(len(templates)):
        square = np.float32(0)
        for column in range(inputs):
            square += templates[unit, column] * templates[unit, column]
        half_squares[unit] = square / 2
    for start in range(0, count, _BLOCK):
        rows = _lay_across(samples, start, block)
        # Four independent sums, a to d, keep the multipliers busy.
        best_a = best_b = best_c = best_d = spread(np.float32(np.inf))
        unit_a = unit_b = unit_c = unit_d = spread(np.float32(0))
        for unit in range(len(templates)):
            a = b = c = d = spread(half_squares[unit])
            for column in range(inputs):
                value, at = templates[unit, column], column * _BLOCK
                a, b = a - value * load(block, at), b - value * load(block, at + LANES)
                c, d = c - value * load(block, at + 2 * LANES), d - value * load(block, at + 3 * LANES)
            unit_a, best_a = if_less(a, best_a, unit, unit_a), if_less(a, best_a, a, best_a)
            unit_b, best_b = if_less(b, best_b, unit, unit_b), if_less(b, best_b, b, best_b)
            unit_c, best_c = if_less(c, best_c, unit, unit_c), if_less(c, best_c, c, best_c)
            unit_d, best_d = if_less(d, best_d, unit, unit_d), if_less(d, best_d, d, best_d)
        for part, units in enumerate((unit_a, unit_b, unit_c, unit_d)):
            store(found, part * LANES, units)
        for row in range(rows):
            winners[start + row] = found[row]
