"""A linear adaptive critic (Barto, Sutton and Anderson), which turns delayed rewards into immediate ones."""

import numpy as np

from learning.jit import kernel
from learning.vectors import add_scaled, dot


@kernel
def criticise(
    weights: np.ndarray, inputs: np.ndarray, reward: float, next_inputs: np.ndarray, discount: float, rate: float
) -> tuple[float, float]:
    """One TD(0) step, in place. Returns the step's worth, reward + discount * V(next), and its surprise."""
    worth = reward + discount * dot(weights, next_inputs)
    surprise = worth - dot(weights, inputs)
    add_scaled(weights, rate * surprise, inputs)
    return worth, surprise
