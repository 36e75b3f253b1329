"""An adaptive critic, which turns delayed rewards into an immediate judgement of any real-valued output.

It does Q-learning, (7) of Vincent's survey, with Q linear in the inputs and interpolated between a few outputs. So it
learns from anybody's steps, and can then judge outputs that were never sent to the robot.
"""

from typing import NamedTuple

import numpy as np

from learning.jit import in_order, kernel
from learning.online.sparse import Sparse, between, dot

_SETTLING, _SLOWEST = 60.0, 0.02  # the visits that halve a weight's rate, and the least share of it that is left


class Critic(NamedTuple):
    weights: np.ndarray  # (inputs, outputs), changed in place
    visits: np.ndarray  # like the weights: how much use each has had
    outputs: np.ndarray  # rising
    discount: float
    rate: float  # of a weight that has not been used yet
    tolerance: float  # An output that is worth this much less than the best has a merit of 1 / e.


@kernel
def update(critic: Critic, inputs: Sparse, outputs: np.ndarray, rewards: np.ndarray, next_inputs: Sparse) -> None:
    """Learn from each transition in turn."""
    values = np.zeros(len(critic.outputs))
    for row in range(len(outputs)):
        target = rewards[row] + critic.discount * evaluate(critic, next_inputs, row, values)
        evaluate(critic, inputs, row, values)
        low, share = between(critic.outputs, outputs[row])
        change = critic.rate * (target - (1 - share) * values[low] - share * values[low + 1])
        for entry, value in enumerate(inputs.values[row]):
            column = inputs.columns[row, entry]
            for output, part in ((low, (1 - share) * value), (low + 1, share * value)):
                # A weight that is used often slows down, and so averages the noise away. A rare one stays quick.
                critic.visits[column, output] += abs(part)
                pace = max(_SETTLING / (_SETTLING + critic.visits[column, output]), _SLOWEST)
                critic.weights[column, output] += pace * change * part


@in_order
def evaluate(critic: Critic, inputs: Sparse, row: int, values: np.ndarray) -> float:
    """Put the value of each known output into `values`, and return the best."""
    best = -np.inf
    for output in range(len(values)):
        values[output] = dot(critic.weights[:, output], inputs, row)
        best = max(best, values[output])
    return best


@in_order
def merit(critic: Critic, values: np.ndarray, best: float, output: float) -> float:
    """1 for the best output, and towards 0 for worse ones. `values` and `best` are from `evaluate`."""
    low, share = between(critic.outputs, output)
    return np.exp(((1 - share) * values[low] + share * values[low + 1] - best) / critic.tolerance)
