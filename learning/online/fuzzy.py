"""Fuzzy rules learned by reinforcement, after Yung and Ye as section 4.2.4 of Vincent's survey describes them.

A module has one rule for each combination of its inputs' fuzzy sets. Its output is the mean of the rules'
consequents, weighted by how strongly each fires. The output is perturbed, a critic judges the result, and the
consequents move towards what it prefers. The survey gives no equations, so this update is our own. Departure: the
modules learn together, from the fused output.
"""

import numpy as np

from learning.jit import kernel
from learning.online.critic import Critic, evaluate, merit
from learning.online.sparse import Sparse, add_scaled, between, dot

_OTHER_WAY = 0.3  # the share of the rate at which the rules learn from trying the opposite output


@kernel
def firing(inputs: np.ndarray, peaks: np.ndarray) -> Sparse:
    """Each input has triangular sets with these peaks, so the strengths in a row sum to 1."""
    shape = len(inputs), 1 << inputs.shape[1]
    rules, strengths = np.zeros(shape, np.int64), np.ones(shape)
    for row in range(len(inputs)):
        for column in range(inputs.shape[1]):
            low, share = between(peaks, inputs[row, column])
            for corner in range(shape[1]):
                upper = (corner >> column) & 1
                rules[row, corner] = rules[row, corner] * len(peaks) + low + upper
                strengths[row, corner] *= share if upper else 1 - share
    return Sparse(rules, strengths)


@kernel
def update(
    consequents: np.ndarray, strengths: Sparse, critic: Critic, judged: Sparse, offsets: np.ndarray, rate: float
) -> None:
    """In each row, try the output, which is from -1 to 1, with an offset each way. `judged` is the critic's inputs."""
    values = np.zeros(len(critic.outputs))
    for row, offset in enumerate(offsets):
        best = evaluate(critic, judged, row, values)
        output = min(max(dot(consequents, strengths, row), -1.0), 1.0)  # Past the ends, offsets would not count.
        gain = merit(critic, values, best, output + offset) - merit(critic, values, best, output - offset)
        # Both ends may be good and all between bad, so small offsets would never find the better one.
        opposite = max(merit(critic, values, best, -output) - merit(critic, values, best, output), 0.0)
        add_scaled(consequents, rate * (gain * offset - _OTHER_WAY * opposite * 2 * output), strengths, row)


def supervise(nearness: np.ndarray, far: float, near: float) -> np.ndarray:
    """The avoidance module's share of the output: if an obstacle is near, avoid; if it is far, seek the goal."""
    return ((nearness - far) / (near - far)).clip(0, 1)
