"""Finds the nearest templates to each sample."""

import numpy as np

from learning.jit import kernel

_BLOCK = 128


@kernel
def nearest_two(samples: np.ndarray, templates: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The winning unit and the runner-up for each row. Both arguments are contiguous float32."""
    count, inputs = samples.shape
    winners, runners_up = np.zeros(count, np.int32), np.zeros(count, np.int32)
    # A block of rows lies across the vector lanes, which is fast for any number of inputs.
    block = np.zeros((inputs, _BLOCK), np.float32)
    distance = np.empty(_BLOCK, np.float32)
    best, second = np.empty(_BLOCK, np.float32), np.empty(_BLOCK, np.float32)
    best_unit, second_unit = np.zeros(_BLOCK, np.int32), np.zeros(_BLOCK, np.int32)
    for start in range(0, count, _BLOCK):
        rows = min(_BLOCK, count - start)
        for row in range(rows):
            for column in range(inputs):
                block[column, row] = samples[start + row, column]
        for row in range(_BLOCK):
            best[row] = second[row] = np.inf
        for unit in range(len(templates)):
            for row in range(_BLOCK):
                distance[row] = 0
            for column in range(inputs):
                value = templates[unit, column]
                for row in range(_BLOCK):
                    difference = block[column, row] - value
                    distance[row] += difference * difference
            number = np.int32(unit)
            for row in range(_BLOCK):
                beats_best, beats_second = distance[row] < best[row], distance[row] < second[row]
                second_unit[row] = best_unit[row] if beats_best else number if beats_second else second_unit[row]
                second[row] = best[row] if beats_best else distance[row] if beats_second else second[row]
                best_unit[row] = number if beats_best else best_unit[row]
                best[row] = distance[row] if beats_best else best[row]
        for row in range(rows):
            winners[start + row], runners_up[start + row] = best_unit[row], second_unit[row]
    return winners, runners_up
