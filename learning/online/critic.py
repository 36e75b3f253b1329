"""A linear adaptive critic (Barto, Sutton and Anderson), which turns delayed rewards into immediate ones."""

import numpy as np


def criticise(
    weights: np.ndarray, inputs: np.ndarray, reward: float, next_inputs: np.ndarray, discount: float, rate: float
) -> tuple[float, float]:
    """One TD(0) step, in place. Returns the step's worth, reward + discount * V(next), and its surprise."""
    worth = float(reward + discount * (weights @ next_inputs))
    surprise = worth - float(weights @ inputs)
    weights += rate * surprise * inputs
    return worth, surprise
