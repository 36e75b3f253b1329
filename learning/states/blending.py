"""Soft states: a sample as a blend of its winning unit and a few others.

The weights are positive, sum to 1, and bring the blend of the templates near the sample (a few Frank-Wolfe steps).
So a value on the map changes smoothly with the input, and a small move is not rounded away.
"""

import numpy as np

from learning.jit import kernel

BLEND = 4


@kernel
def blend_rows(samples: np.ndarray, templates: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For each row, BLEND units with the winner first, and their weights. `templates` is (units, inputs)."""
    count, inputs = templates.shape
    units, weights = np.zeros((len(samples), BLEND), np.int32), np.zeros((len(samples), BLEND))
    columns = np.empty((inputs, count))  # Units lie across the vector lanes.
    for unit in range(count):
        for column in range(inputs):
            columns[column, unit] = templates[unit, column]
    along, length, mixture = np.empty(count), np.empty(count), np.empty(inputs)
    for row in range(len(samples)):
        for column in range(inputs):
            mixture[column] = samples[row, column]
        for slot in range(BLEND):
            for unit in range(count):
                along[unit], length[unit] = 0.0, 1e-12
            for column in range(inputs):
                here, missing = mixture[column], samples[row, column] - mixture[column]
                for unit in range(count):
                    offset = columns[column, unit] - here
                    along[unit] += offset * missing
                    length[unit] += offset * offset
            # First the nearest unit; then the one that takes the largest share, which is near and on the right side.
            nearness = 1.0 if slot == 0 else 0.0
            for unit in range(count):
                along[unit] = (along[unit] + nearness) / length[unit]
            chosen, best = units[row, 0], 1e-12
            for unit in range(count):
                if along[unit] > best:
                    chosen, best = unit, along[unit]
            share = 1.0 if slot == 0 else min(best, 1.0) if best > 1e-12 else 0.0
            if share == 0:
                units[row, slot:] = chosen
                break
            for earlier in range(slot):
                weights[row, earlier] *= 1 - share
            units[row, slot], weights[row, slot] = chosen, share
            for column in range(inputs):
                mixture[column] += share * (columns[column, chosen] - mixture[column])
    return units, weights
