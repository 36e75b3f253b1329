"""Soft states: a sample as a blend of its winning unit and a few others.

The weights are positive, sum to 1, and bring the blend of the templates near the sample (a few Frank-Wolfe steps).
So a value on the map changes smoothly with the input, and a small move is not rounded away.
"""

import numpy as np

from learning.jit import inner, kernel
from learning.lanes import LANES, if_less, load, spread, store

BLEND = 4  # Three units span a point on the map's sheet, and one more serves where it bends.

Blend = tuple[np.ndarray, np.ndarray]  # for each row, BLEND units with the winner first, and their weights


def blend_rows(samples: np.ndarray, templates: np.ndarray) -> Blend:
    """`templates` is (units, inputs)."""
    units, weights = np.empty((len(samples), BLEND), np.int32), np.empty((len(samples), BLEND))
    samples, templates = np.ascontiguousarray(samples, float), np.ascontiguousarray(templates, float)
    _blend(samples, templates, np.zeros((3, templates.shape[1] + 1, LANES)), units, weights)
    return units, weights


@kernel
def _blend(
    samples: np.ndarray, templates: np.ndarray, work: np.ndarray, units: np.ndarray, weights: np.ndarray
) -> None:
    inputs = templates.shape[1]
    block, mixture, found = work[0], work[1], work[2]  # A block of samples lies across the lanes.
    for start in range(0, len(samples), LANES):
        rows = min(LANES, len(samples) - start)
        for lane in range(rows):
            for column in range(inputs):
                block[column, lane] = mixture[column, lane] = samples[np.uint64(start + lane), column]
        for slot in range(BLEND):
            _next_units(block, mixture, templates, slot == 0, found)
            for lane in range(rows):
                row, share = np.uint64(start + lane), 1.0 if slot == 0 else found[1, lane]
                unit = np.uint64(found[0, lane] if share > 0 else units[row, 0])
                for earlier in range(slot):
                    weights[row, earlier] *= 1 - share
                units[row, slot], weights[row, slot] = unit, share
                for column in range(inputs):
                    mixture[column, lane] += share * (templates[unit, column] - mixture[column, lane])


@inner
def _next_units(block: np.ndarray, mixture: np.ndarray, templates: np.ndarray, first: bool, found: np.ndarray) -> None:
    """First the nearest unit; then the one that takes the largest share, which is near and on the right side.

    The units go in the first row of `found`, and their shares in the second.
    """
    chosen, best = spread(0.0), spread(1e-12)
    for unit in range(len(templates)):
        along, length = spread(1.0 if first else 0.0), spread(1e-12)
        for column in range(templates.shape[1]):
            here = load(mixture, column * LANES)
            offset = templates[unit, column] - here
            along, length = along + offset * (load(block, column * LANES) - here), length + offset * offset
        share = along / length
        chosen, best = if_less(best, share, unit, chosen), if_less(best, share, share, best)
    store(found, 0, chosen)
    store(found, LANES, if_less(1e-12, best, if_less(best, 1.0, best, 1.0), 0.0))
