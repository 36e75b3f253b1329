"""An adaptive critic, which turns delayed rewards into an immediate judgement of any real-valued output.

It does Q-learning, (7) of Vincent's survey, with Q linear in the inputs and interpolated between a few outputs. So it
learns from anybody's steps, and can then judge outputs that were never sent to the robot.
"""

from typing import NamedTuple

import numpy as np

from learning.jit import inner, kernel

_SETTLING, _SLOWEST = 60.0, 0.02  # the visits that halve a weight's rate, and the least share of it that is left


class Critic(NamedTuple):
    weights: np.ndarray  # (inputs, outputs), changed in place
    visits: np.ndarray  # like the weights: how much use each has had
    outputs: np.ndarray  # rising
    discount: float
    rate: float  # of a weight that has not been used yet
    tolerance: float  # An output that is worth this much less than the best has a merit of 1 / e.


@kernel
def _values(critic: Critic, inputs: np.ndarray) -> np.ndarray:
    values = np.zeros(len(critic.outputs))
    for column in range(len(inputs)):
        if inputs[column]:  # Of fuzzy rules, only a few fire.
            for output in range(len(values)):
                values[output] += inputs[column] * critic.weights[column, output]
    return values


@inner
def _between(outputs: np.ndarray, output: float) -> tuple[int, float]:
    """The known output below this one, and the share of the way to the next."""
    low = 0
    while low < len(outputs) - 2 and output > outputs[low + 1]:
        low += 1
    return low, min(max((output - outputs[low]) / (outputs[low + 1] - outputs[low]), 0.0), 1.0)


@inner
def _move(critic: Critic, column: int, output: int, change: float, part: float) -> None:
    """A weight that is used often slows down, and so averages the noise away. A rare one stays quick."""
    critic.visits[column, output] += abs(part)
    pace = max(_SETTLING / (_SETTLING + critic.visits[column, output]), _SLOWEST)
    critic.weights[column, output] += pace * change * part


@kernel
def update(
    critic: Critic, inputs: np.ndarray, outputs: np.ndarray, rewards: np.ndarray, next_inputs: np.ndarray
) -> None:
    """Learn from each transition in turn."""
    for row in range(len(inputs)):
        values, (low, share) = _values(critic, inputs[row]), _between(critic.outputs, outputs[row])
        target = rewards[row] + critic.discount * _values(critic, next_inputs[row]).max()
        change = critic.rate * (target - (1 - share) * values[low] - share * values[low + 1])
        for column in range(inputs.shape[1]):
            if inputs[row, column]:
                _move(critic, column, low, change, (1 - share) * inputs[row, column])
                _move(critic, column, low + 1, change, share * inputs[row, column])


@kernel
def merit(critic: Critic, inputs: np.ndarray, output: float) -> float:
    """1 for the best output, and towards 0 for worse ones."""
    values, (low, share) = _values(critic, inputs), _between(critic.outputs, output)
    return np.exp(((1 - share) * values[low] + share * values[low + 1] - values.max()) / critic.tolerance)
