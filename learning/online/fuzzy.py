"""Fuzzy rules learned by reinforcement, after Yung and Ye as section 4.2.4 of Vincent's survey describes them.

A module has one rule for each combination of its inputs' fuzzy sets. Its output is the mean of the rules'
consequents, weighted by how strongly each fires. The output is perturbed, a critic judges the result, and the
consequents move towards what it prefers. The survey gives no equations, so this update is our own. Departure: the
modules learn together, from the fused output.
"""

import numpy as np

from learning.jit import kernel
from learning.vectors import add_scaled


@kernel
def firing(inputs: np.ndarray, peaks: np.ndarray) -> np.ndarray:
    """(rows, rules). Each input has triangular sets with these peaks, so the strengths in a row sum to 1."""
    sets, width = len(peaks), inputs.shape[1]
    strengths = np.zeros((len(inputs), sets**width))
    for row in range(len(inputs)):
        for corner in range(2**width):
            rule, strength = 0, 1.0
            for column in range(width):
                low = 0
                while low < sets - 2 and inputs[row, column] > peaks[low + 1]:
                    low += 1
                share = min(max((inputs[row, column] - peaks[low]) / (peaks[low + 1] - peaks[low]), 0.0), 1.0)
                upper = (corner >> column) & 1
                rule, strength = rule * sets + low + upper, strength * (share if upper else 1 - share)
            strengths[row, rule] += strength
    return strengths


@kernel
def update(consequents: np.ndarray, strengths: np.ndarray, offset: float, gain: float, rate: float) -> None:
    """`gain` is how much better the output does when it is moved by `offset`."""
    add_scaled(consequents, rate * gain * offset, strengths)


def supervise(nearness: np.ndarray, far: float, near: float) -> np.ndarray:
    """The avoidance module's share of the output: if an obstacle is near, avoid; if it is far, seek the goal."""
    return ((nearness - far) / (near - far)).clip(0, 1)
