"""How the robot moves: dead reckoning from its commands, and what its counters and senses say of those.

Turns are in radians and travel in wheel bases. A turn is positive for a command with right > left, and `handedness`
says which way that really goes.
"""

import math
from typing import Any

import numpy as np

from khepera.robot.dialects import Dialect
from learning.jit import in_order

WALLS, LAMP = range(2)  # the landmarks
_DELAYS = 5  # The readings may follow the commands by 0 to 4 steps.
_SHARP_TURN = 0.04  # radians in a step; a gentler one is lost in the noise of a bearing
_SURE_SWING = 1.5  # radians by which a landmark has swung one way rather than the other
_CHANCE = 0.1  # of all the turning in its view. Noise adds up to less, as it does while the robot is lifted.
_CROSSED_STEPS = 5  # of lasting turns, in a row, that the counters show the other way round
_MEMORY = 0.9  # the weight that earlier changes of speed keep at each new one


def motion_state(dialect: Dialect, period: float) -> dict[str, Any]:
    return {
        "turn_per_unit": dialect.turn(0, 1, period),
        "pulses_per_unit": dialect.pulses_per_second * period,
        # The last step as commanded, and the pose that all the commands add up to.
        **dict.fromkeys(("turn", "travel", "x", "y", "heading"), 0.0),
        # For each wheel: its speed as commanded and as counted, its counter, and the steps since its command changed.
        **{name: np.zeros(2) for name in ("speeds", "counted", "counters", "steady_steps")},
        **dict.fromkeys(("had_counters", "is_counted", "changed_speed"), False),
        # Their ratio is how much of a change of speed takes effect in its own step.
        **dict.fromkeys(("obeyed", "asked"), 0.0),
        "crossed_steps": 0,
        # For each landmark: its bearing, the turning in its view, the latest turns, and its swing against each.
        "bearings": np.full(2, math.nan),
        "turned": np.zeros(2),
        **{name: np.zeros((2, _DELAYS)) for name in ("turns", "swings")},
        "lamp_swing": 0.0,
        "handedness": 0,  # +1 if the motors are wired as documented, -1 if swapped; 0 until turns have shown it
        "delay": 0,  # steps by which the echoes follow the commands
    }


@in_order
def wrapped(angle: float) -> float:
    return (angle + math.pi) % math.tau - math.pi


@in_order
def follow_wheels(motion: Any, speeds: np.ndarray, counters: np.ndarray, has_counters: bool, gap: bool) -> None:
    before, last_turn = motion.speeds[0] + motion.speeds[1], motion.turn
    for wheel in range(2):
        is_steady = speeds[wheel] == motion.speeds[wheel] and not gap
        motion.steady_steps[wheel] = motion.steady_steps[wheel] + 1 if is_steady else 0
        motion.counted[wheel] = (counters[wheel] - motion.counters[wheel]) / motion.pulses_per_unit
        motion.speeds[wheel], motion.counters[wheel] = speeds[wheel], counters[wheel]
    motion.is_counted, motion.had_counters = has_counters and motion.had_counters and not gap, has_counters
    left, right = motion.speeds[0], motion.speeds[1]
    motion.turn, motion.travel = (right - left) * motion.turn_per_unit, (right + left) / 2 * motion.turn_per_unit
    motion.heading += motion.turn
    motion.x += motion.travel * math.cos(motion.heading)
    motion.y += motion.travel * math.sin(motion.heading)

    # Straight after another change of speed, the late answer to that one could pass for a prompt answer to this.
    change = left + right - before
    if change and motion.is_counted and not motion.changed_speed:
        share = (motion.counted[0] + motion.counted[1] - before) / change
        motion.obeyed = _MEMORY * motion.obeyed + min(max(share, 0.0), 1.0) * change * change
        motion.asked = _MEMORY * motion.asked + change * change
    motion.changed_speed = change != 0
    if motion.is_counted and motion.turn * last_turn > 0:
        share = (motion.counted[1] - motion.counted[0]) / (right - left)
        if abs(share) > 0.5:  # Less is a wheel that lags, or is blocked.
            motion.crossed_steps = motion.crossed_steps + 1 if share < 0 else 0


@in_order
def watch_landmarks(motion: Any, walls: float, lamp: float, gap: bool) -> None:
    """A robot that turns left sees whatever stands still swing right, though perhaps some steps later.

    The bearings are NaN where nothing is in view. Counters that agree with the commands prove nothing, since they may
    be swapped along with the motors.
    """
    is_pivot = abs(motion.turn) > abs(motion.travel)  # Steering along a wall, or round a post, swings nothing.
    by_walls = _swing(motion, WALLS, math.nan if gap else walls, motion.turn * is_pivot)
    motion.lamp_swing = _swing(motion, LAMP, math.nan if gap else lamp, motion.turn * (abs(motion.turn) > _SHARP_TURN))
    if abs(by_walls + motion.lamp_swing) > _SURE_SWING:
        motion.handedness = 1 if by_walls + motion.lamp_swing > 0 else -1
    elif motion.crossed_steps >= _CROSSED_STEPS and not motion.handedness:
        motion.handedness = -1
    swings, best = motion.swings[WALLS], 0
    for delay in range(1, _DELAYS):
        best = delay if motion.handedness * (swings[delay] - swings[best]) > 0 else best
    motion.delay = best if abs(swings[best]) > max(_SURE_SWING, 1.15 * abs(swings[0])) else 0


@in_order
def _swing(motion: Any, landmark: int, bearing: float, turn: float) -> float:
    """So far. Turning to and fro fits one delay as well as its mirror image fits another, and so counts for nothing."""
    turns, swings, swing = motion.turns[landmark], motion.swings[landmark], motion.bearings[landmark] - bearing
    motion.bearings[landmark], most, least = bearing, 0.0, 0.0
    for delay in range(_DELAYS - 1, -1, -1):
        turns[delay] = turns[delay - 1] if delay else turn
        if turns[delay] and not math.isnan(swing):  # More than the turn is a corner, or a shadow's edge.
            swings[delay] += min(max(wrapped(swing) / turns[delay], -1.0), 1.0) * abs(turns[delay])
        most, least = max(most, swings[delay]), min(least, swings[delay])
    motion.turned[landmark] += 0.0 if math.isnan(swing) else abs(turn)
    return math.copysign(max(abs(most + least) - _CHANCE * motion.turned[landmark], 0.0), most + least)
