"""Adam (Kingma and Ba), with weight decay: each weight moves at a pace that does not depend on its gradient's size.

Departure: the mean square starts high, in place of a correction for starting at zero, so the first steps are short.
"""

from typing import NamedTuple, Self

import numpy as np

from learning.jit import inner

_MEAN_RATE, _SQUARE_RATE = 0.1, 0.001  # the weight of each new gradient in the two running means
_FIRST_SQUARE, _SMALL_GRADIENT = 0.01, 0.001


class Weights(NamedTuple):
    """A matrix of weights, with the running means of their gradients and of the squares of those."""

    values: np.ndarray
    means: np.ndarray
    squares: np.ndarray

    @classmethod
    def starting_at(cls, values: np.ndarray) -> Self:
        return cls(values.copy(), np.zeros_like(values), np.full_like(values, _FIRST_SQUARE))


@inner
def step(weights: Weights, gradient: np.ndarray, rate: float, decay: float) -> None:
    """Move the weights up the gradient, in place."""
    values, means, squares = weights
    for row in range(values.shape[0]):
        for column in range(values.shape[1]):
            means[row, column] += _MEAN_RATE * (gradient[row, column] - means[row, column])
            squares[row, column] += _SQUARE_RATE * (gradient[row, column] ** 2 - squares[row, column])
            pace = means[row, column] / (np.sqrt(squares[row, column]) + _SMALL_GRADIENT)
            values[row, column] += rate * (pace - decay * values[row, column])
