"""The two behaviours of a maze: follow the corridor and, at a wall, make a quarter turn to the left or to the right."""

from typing import Any

import numpy as np

from khepera.perception.features import FRONT_LEFT, FRONT_RIGHT, LEFT, RIGHT
from learning.jit import inner

SIDES = ("left", "right")
PROGRESS = [(name, "f8") for name in ("to_turn", "since_turn", "turns", "off_centre")]  # what each robot keeps
# Closeness: of any wall ahead, of the side walls from the corridor's middle, and of a wall at which to turn.
_IN_VIEW, _ROOMY, _BLOCKED = 0.1, 0.25, 0.5
_PUSH, _DAMPING = 0.6, 1.0  # steering, for closeness beside the robot and for its growth
_SHARPEST = 0.45  # Both wheels keep going forward, so that no correction looks like a turn.
_CREEP = 0.5  # of the top speed, with a wall in view ahead
_CORNERED_WITHIN = 60.0  # mm after a turn: about a corridor's spare width


@inner
def follow(robot: Any, state: np.ndarray, side: int, spin: float, stride: float) -> tuple[float, float, bool]:
    """The steering, the share of the top speed, and whether this is a dead end: blocked again just after a turn.

    `spin` is the radians, and `stride` the millimetres, of one step at the top speed.
    """
    ahead, dead_end = (state[FRONT_LEFT] + state[FRONT_RIGHT]) / 2, False
    off_centre = max(state[RIGHT] - _ROOMY, 0.0) - max(state[LEFT] - _ROOMY, 0.0)
    drift, robot.off_centre = off_centre - robot.off_centre, off_centre
    if robot.to_turn == 0 and ahead > _BLOCKED:
        dead_end = robot.turns > 0 and robot.since_turn < _CORNERED_WITHIN
        robot.to_turn, robot.since_turn, robot.turns = np.pi / 2 * (1 - 2 * side), 0.0, robot.turns + 1
    if robot.to_turn:
        turn = robot.to_turn / np.ceil(abs(robot.to_turn) / spin)
        robot.to_turn -= turn  # The last step takes all that is left, so this ends at exactly 0.
        return np.sign(turn), abs(turn) / spin, dead_end
    steering = min(max(_PUSH * off_centre + _DAMPING * drift, -_SHARPEST), _SHARPEST)
    steering, pace = (steering, 1.0) if ahead < _IN_VIEW else (0.0, _CREEP)
    robot.since_turn += pace * stride
    return steering, pace, dead_end
