"""The prediction step of an extended Kalman filter, from odometry."""

import math
from typing import Any

import numpy as np

from learning.jit import inner
from learning.localisation.hypotheses import (
    BEND,
    HEADING,
    SIZE,
    TRAVEL,
    TRAVEL_NOISE,
    TRAVEL_SCALE,
    TURN,
    TURN_NOISE,
    TURN_SCALE,
    X,
    Y,
)

# Deviations of what calibration has left, or wear has added: radians for each radius of travel, and two shares.
_BEND_ERROR, _TURN_ERROR, _TRAVEL_ERROR = 0.0025, 0.028, 0.016
_MAP_ERROR, _MAP_TWIST = 0.06, 0.007  # radii and radians, over one radius of travel: the map is slightly warped


@inner
def begin(
    hypothesis: Any, pose: tuple[float, float, float], spread: float, twist: float, wear: float, radius: float
) -> None:
    """Put it at a pose with these deviations, in mm and radians. `wear` multiplies those of the wheels."""
    mean, covariance = hypothesis.mean, hypothesis.covariance
    for row in range(SIZE):
        for column in range(SIZE):
            covariance[row, column] = 0.0
    mean[X], mean[Y], mean[HEADING] = pose
    mean[BEND], mean[TURN_SCALE], mean[TRAVEL_SCALE] = 0.0, 1.0, 1.0
    covariance[X, X] = covariance[Y, Y] = spread**2
    covariance[HEADING, HEADING], covariance[BEND, BEND] = twist**2, (wear * _BEND_ERROR / radius) ** 2
    covariance[TURN_SCALE, TURN_SCALE] = (wear * _TURN_ERROR) ** 2
    covariance[TRAVEL_SCALE, TRAVEL_SCALE] = (wear * _TRAVEL_ERROR) ** 2


@inner
def predict(hypothesis: Any, step: np.ndarray, sense: float, radius: float) -> None:
    """With a `sense` of -1 it undoes the step."""
    mean, covariance = hypothesis.mean, hypothesis.covariance
    travel, turn = sense * step[TRAVEL], sense * step[TURN]
    way, swing = travel * mean[TRAVEL_SCALE], turn * mean[TURN_SCALE] + travel * mean[BEND]
    cos, sin = math.cos(mean[HEADING] + swing / 2), math.sin(mean[HEADING] + swing / 2)
    mean[X] += way * cos
    mean[Y] += way * sin
    mean[HEADING] += swing
    # The Jacobian is the identity but for three rows, so it is applied to the rows and then to the columns by hand.
    for other in range(SIZE):
        covariance[X, other] += travel * cos * covariance[TRAVEL_SCALE, other] - way * sin * covariance[HEADING, other]
        covariance[Y, other] += travel * sin * covariance[TRAVEL_SCALE, other] + way * cos * covariance[HEADING, other]
        covariance[HEADING, other] += travel * covariance[BEND, other] + turn * covariance[TURN_SCALE, other]
    for other in range(SIZE):
        covariance[other, X] += travel * cos * covariance[other, TRAVEL_SCALE] - way * sin * covariance[other, HEADING]
        covariance[other, Y] += travel * sin * covariance[other, TRAVEL_SCALE] + way * cos * covariance[other, HEADING]
        covariance[other, HEADING] += travel * covariance[other, BEND] + turn * covariance[other, TURN_SCALE]
    slip, warp = step[TRAVEL_NOISE] ** 2, _MAP_ERROR**2 * radius * abs(travel)
    covariance[X, X] += slip * cos * cos + warp
    covariance[Y, Y] += slip * sin * sin + warp
    covariance[X, Y] += slip * cos * sin
    covariance[Y, X] += slip * cos * sin
    covariance[HEADING, HEADING] += step[TURN_NOISE] ** 2 + _MAP_TWIST**2 * abs(travel) / radius
