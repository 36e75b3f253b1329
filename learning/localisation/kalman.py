"""The correction step of an extended Kalman filter, for one reading that depends on the pose."""

from typing import Any

import numpy as np

from learning.jit import inner
from learning.localisation.hypotheses import HEADING, SIZE, X, Y


@inner
def spread_of(hypothesis: Any, slopes: tuple[float, float, float], gain: np.ndarray) -> float:
    """The variance of the expected reading, which has these slopes in x, y and heading. Fills in `gain`, unscaled."""
    covariance = hypothesis.covariance
    for row in range(SIZE):
        gain[row] = slopes[0] * covariance[row, X] + slopes[1] * covariance[row, Y]
        gain[row] += slopes[2] * covariance[row, HEADING]
    return slopes[0] * gain[X] + slopes[1] * gain[Y] + slopes[2] * gain[HEADING]


@inner
def take_in(hypothesis: Any, innovation: float, precision: float, gain: np.ndarray) -> None:
    """`precision` is one over the innovation's variance."""
    for row in range(SIZE):
        hypothesis.mean[row] += precision * gain[row] * innovation
        for column in range(SIZE):
            hypothesis.covariance[row, column] -= precision * gain[row] * gain[column]
