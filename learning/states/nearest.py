"""Finds the nearest templates to each sample. Both are arrays with a row for each.

A block of samples lies across the vector lanes, which is fast for any number of inputs.
"""

import numpy as np

from learning.jit import inner, kernel
from learning.lanes import LANES, aligned_zeros, if_less, load, spread, sqrt, store

_BLOCK = 4 * LANES  # the samples in the four sums of `_rough_winners`
_EPSILON = 2.0**-23  # the rounding of a single
_UNDERFLOW = 1e-17  # A distance below this has no square in single precision.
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


def nearest_two(samples: np.ndarray, templates: np.ndarray) -> np.ndarray:
    """(2, rows): the winning unit and the runner-up. A row that single precision cannot settle is searched again."""
    units, doubtful = nearest_two_in_singles(samples, templates)
    if len(rows := np.flatnonzero(doubtful)):
        units[:, rows] = _nearest_two_in_doubles(samples[rows].astype(float), templates)
    return units


def nearest_two_in_singles(samples: np.ndarray, templates: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Also returns the rows in which rounding may have chosen the wrong winner."""
    count, inputs = samples.shape
    units, doubtful, centre = np.empty((2, count), np.int32), np.empty(count, np.bool_), templates.mean(axis=0)
    with np.errstate(over="ignore"):  # Such a row comes out doubtful.
        samples, templates = (np.ascontiguousarray(rows - centre, np.float32) for rows in (samples, templates))
        _nearest_two(
            samples, templates, np.zeros(inputs * LANES, np.float32), np.empty((3, LANES), np.float32), units, doubtful
        )
    return units, doubtful


def _nearest_two_in_doubles(samples: np.ndarray, templates: np.ndarray) -> np.ndarray:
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
def _nearest_two(
    samples: np.ndarray,
    templates: np.ndarray,
    block: np.ndarray,
    found: np.ndarray,
    units: np.ndarray,
    doubtful: np.ndarray,
) -> None:
    count, inputs = samples.shape
    zero = spread(np.float32(0))
    for start in range(0, count, LANES):
        rows = _lay_across(samples, start, block)
        best = second = spread(np.float32(np.inf))
        best_unit = second_unit = zero
        for unit in range(len(templates)):
            distance = zero
            for column in range(inputs):
                difference = load(block, column * LANES) - templates[unit, column]
                distance = distance + difference * difference
            second_unit = if_less(distance, best, best_unit, if_less(distance, second, unit, second_unit))
            second = if_less(distance, best, best, if_less(distance, second, distance, second))
            best_unit, best = if_less(distance, best, unit, best_unit), if_less(distance, best, distance, best)
        store(found, 0, best_unit)
        store(found, LANES, second_unit)
        length = zero
        for column in range(inputs):
            length = length + load(block, column * LANES) * load(block, column * LANES)
        # Centring rounds in proportion to the sample's length, and the sum in proportion to the distance.
        error = _EPSILON * (2 * sqrt(length) + (inputs + 2) * sqrt(second)) + _UNDERFLOW
        store(found, 2 * LANES, if_less(error, sqrt(second) - sqrt(best), zero, 1))
        for row in range(rows):
            units[0, start + row], units[1, start + row] = found[0, row], found[1, row]
            doubtful[start + row] = found[2, row]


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
        store(found, 0, unit_a)
        store(found, LANES, unit_b)
        store(found, 2 * LANES, unit_c)
        store(found, 3 * LANES, unit_d)
        for row in range(rows):
            winners[start + row] = found[row]
