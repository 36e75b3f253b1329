"""Soft states: a sample as a blend of its winning unit and a few others.

The weights are positive, sum to 1, and put the blend of the templates as near the sample as they can (a few
Frank-Wolfe steps). So a value on the map changes smoothly with the input, and a small move is not rounded away.
"""

import numpy as np

from learning.jit import kernel

BLEND = 4


@kernel
def blend(sample: np.ndarray, templates: np.ndarray, units: np.ndarray, weights: np.ndarray) -> None:
    """Fill in BLEND units, the winner first, and their weights. `templates` is (units, inputs)."""
    inputs = len(sample)
    winner, nearest = 0, np.inf
    for unit in range(len(templates)):
        distance = 0.0
        for column in range(inputs):
            distance += (sample[column] - templates[unit, column]) ** 2
        if distance < nearest:
            winner, nearest = unit, distance
    for slot in range(BLEND):
        units[slot], weights[slot] = winner, 0.0
    weights[0] = 1.0
    mixture = templates[winner].copy()
    for slot in range(1, BLEND):
        best_gain, best_share = 1e-12, 0.0
        for unit in range(len(templates)):
            along, length = 0.0, 1e-12
            for column in range(inputs):
                offset = templates[unit, column] - mixture[column]
                along += offset * (sample[column] - mixture[column])
                length += offset * offset
            # Dividing by the length once more prefers near units to far ones in the same direction.
            gain = along / length
            if gain > best_gain:
                best_gain, best_share, units[slot] = gain, min(along / length, 1.0), unit
        for earlier in range(slot):
            weights[earlier] *= 1 - best_share
        weights[slot] = best_share
        for column in range(inputs):
            mixture[column] += best_share * (templates[units[slot], column] - mixture[column])


@kernel
def blend_rows(samples: np.ndarray, templates: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    units, weights = np.zeros((len(samples), BLEND), np.int32), np.zeros((len(samples), BLEND))
    for row in range(len(samples)):
        blend(samples[row], templates, units[row], weights[row])
    return units, weights
