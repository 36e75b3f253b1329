"""How far the robot has turned in all, which is how far its tether is wound.

Commands alone do not tell, since unequal wheels turn a robot that is told to drive straight. The lamp shows that drift,
but its bearing also changes when the robot drives past it or round it. A Kalman filter tells the two apart.
Laps round a lamp in mid-arena look much like drift, so there the estimate is little better than the commands.
"""

import math
from typing import Any

import numpy as np

from khepera.perception.motion import wrapped
from khepera.robot.dialects import Dialect
from learning.jit import in_order

# The filter's state: the lamp's direction in the room, the robot's heading, the wheels' drift in radians for each
# wheel base of travel, and a factor on the guess of the lamp's nearness.
_LAMP, _HEADING, _DRIFT, _NEARNESS = range(4)
_FIRST_DEVIATIONS = (10.0, 0.0, 0.04, 0.4)  # Wheels differ by a few percent, and lamps by more.
_FULL_LEVEL_RANGE = 150.0  # mm from the lamp at which a level of 1 is typical
_STRETCH = 0.7  # wheel bases of wheel travel between corrections; nearer readings share their errors
_BEARING_VARIANCE = 0.3**2  # A ring has gaps, and a shadow's edge hides some of its sensors.
# Variances for each wheel base of travel.
_SLIP, _UNSEEN_PASSING, _HOME_VARIANCE = 0.025**2, 0.2**2, 3.0
_CIRCLING, _CIRCLING_MEMORY = 2.5, 60.0  # radians round the lamp, within this many wheel bases
_CIRCLING_DOUBT = 10.0  # so large that only the stretches towards or away from the lamp then count
_CARRIED = 0.7  # radians by which no bearing is off, unless the robot has been carried or has passed under the lamp
_NO_OFFSET = 0.14  # a level that unequal dark levels do not give
_UNMEASURED_DRIFT = 0.03  # a deviation that is still near the first


def winding_state(dialect: Dialect) -> dict[str, Any]:
    return {
        "radians": 0.0,  # in the sense of a command with right > left
        "way": 0.0,  # wheel bases that the wheels have rolled, with which the error grows
        "known_drift": math.nan,  # Set this to another estimate of the drift. It holds unless the lamp gives one.
        "nearness": dialect.wheel_base / _FULL_LEVEL_RANGE,
        "sense": 0,  # the handedness that the filter has gone by
        "mean": np.zeros(4),
        "covariance": np.zeros((4, 4)),
        "spread": np.zeros(4),
        **dict.fromkeys(("home", "circled", "lit_travel", "net_travel"), 0.0),
        **dict.fromkeys(("rolled", "travel", "passing", "sideways"), 0.0),  # since the last correction
    }


@in_order
def wind(state: Any, motion: Any, light: Any) -> None:
    """Take in one step. In the dark it counts the commands, and the drift that it has seen before."""
    mean, covariance, travel = state.mean, state.covariance, motion.travel
    if state.sense != (motion.handedness or 1):
        _restart(state, motion.handedness or 1)
    if not math.isnan(state.known_drift) and covariance[_DRIFT, _DRIFT] > _UNMEASURED_DRIFT**2:
        mean[_HEADING] += (state.known_drift - mean[_DRIFT]) * state.net_travel
        mean[_DRIFT] = state.known_drift
    is_a_lamp = motion.lamp_swing != 0 or light.level > _NO_OFFSET
    rolled, bearing = abs(travel) + abs(motion.turn) / 2, light.bearing * state.sense if is_a_lamp else math.nan
    mean[_HEADING] += motion.turn
    _predict(state, _HEADING, _DRIFT, travel)
    covariance[_HEADING, _HEADING] += _SLIP * rolled
    if math.isnan(bearing):
        covariance[_LAMP, _LAMP] += _UNSEEN_PASSING * abs(travel)
    else:
        sideways = travel * math.sin(bearing)
        passing = sideways * math.sqrt(light.level) * state.nearness
        _predict(state, _LAMP, _NEARNESS, passing)
        state.passing, state.sideways = state.passing + passing, state.sideways + abs(sideways)
    state.way, state.rolled = state.way + rolled, state.rolled + rolled
    state.net_travel, state.travel = state.net_travel + travel, state.travel + travel
    if state.rolled > _STRETCH:
        _end_stretch(state, bearing)
    state.radians = mean[_HEADING]


@in_order
def _restart(state: Any, sense: int) -> None:
    for row in range(4):
        state.mean[row] = (state.radians, state.radians, 0.0, 1.0)[row]
        for column in range(4):
            state.covariance[row, column] = _FIRST_DEVIATIONS[row] * _FIRST_DEVIATIONS[row] * (row == column)
    state.sense, state.home = sense, math.nan  # Home is the lamp's usual direction.
    state.circled = state.lit_travel = state.net_travel = 0.0


@in_order
def _end_stretch(state: Any, bearing: float) -> None:
    mean, covariance, travel = state.mean, state.covariance, abs(state.travel)
    covariance[_LAMP, _LAMP] += state.passing**2
    if abs(state.circled) > _CIRCLING:  # Errors in the lamp's nearness now add up, and would pass for drift.
        covariance[_LAMP, _LAMP] += _CIRCLING_DOUBT * state.sideways**4
    state.circled += state.passing - state.circled * travel / _CIRCLING_MEMORY
    state.rolled = state.travel = state.passing = state.sideways = 0.0
    if math.isnan(bearing):
        return
    innovation = wrapped(bearing - mean[_LAMP] + mean[_HEADING])
    if abs(innovation) > _CARRIED:
        covariance[_LAMP, _LAMP] += innovation**2
    _correct(state, 1.0, innovation, _BEARING_VARIANCE)
    # A lamp that the robot does not drive round stays in much the same direction, so errors cannot add up.
    state.lit_travel += travel
    if math.isnan(state.home) or abs(state.circled) > _CIRCLING:
        state.home, state.lit_travel = mean[_LAMP], 0.0
    elif travel and state.lit_travel > _CIRCLING_MEMORY / 3:
        _correct(state, 0.0, wrapped(state.home - mean[_LAMP]), _HOME_VARIANCE / travel)


@in_order
def _predict(state: Any, grows: int, rate: int, amount: float) -> None:
    """One part of the state grows by this amount times another."""
    state.mean[grows] += amount * state.mean[rate]
    for column in range(4):
        state.covariance[grows, column] += amount * state.covariance[rate, column]
    for row in range(4):
        state.covariance[row, grows] += amount * state.covariance[row, rate]


@in_order
def _correct(state: Any, of_heading: float, innovation: float, variance: float) -> None:
    """By a measurement of the lamp's direction less this share of the heading."""
    spread = state.spread
    for row in range(4):
        spread[row] = state.covariance[row, _LAMP] - of_heading * state.covariance[row, _HEADING]
    for row in range(4):
        gain = spread[row] / (spread[_LAMP] - of_heading * spread[_HEADING] + variance)
        state.mean[row] += gain * innovation
        for column in range(4):
            state.covariance[row, column] -= gain * spread[column]
