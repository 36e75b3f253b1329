"""The safety rules that take the wheels over for a while. The monitor does their measuring."""

import math
from collections import deque
from collections.abc import Callable

from khepera.errors import RobotError
from khepera.perception.monitor import Monitor
from khepera.perception.observation import STOP, Observation, Speeds
from khepera.perception.stall import forget_pushing

# The tether may be wound three times. The rest is left for the error of the estimate.
_MOST_WINDING = 2 * math.tau
_MOST_WINDING_AT_FIRST, _FIRST_WAY = 2.6 * math.tau, 60.0  # wheel bases; an ordinary run is over before errors add up
_PUSH_SECONDS = 2.0  # A controller that is merely near a wall has turned away by then.
_MOST_FAILURES = 4  # two to each side
_BACK_SECONDS, _TURN = 0.6, 1.5  # about a body's length, and a quarter turn in radians


class Rule:
    """It is asked at every step, about the speeds that the rules before it have left."""

    name: str  # what the log gives as the `override` of a step whose speeds this rule has changed
    notice = ""  # what the person is told, the first time that it does

    def apply(self, observation: Observation, speeds: Speeds) -> Speeds | None:
        """Other speeds, or None to let these pass."""
        raise NotImplementedError

    def forget_place(self) -> None:
        """The robot has been at rest, and somebody may have moved it."""


def held_to(speeds: Speeds, top_speed: int) -> Speeds:
    """Both wheels slow down alike, so that the robot keeps its curve."""
    if -top_speed <= speeds[0] <= top_speed and -top_speed <= speeds[1] <= top_speed:
        return speeds
    if not top_speed < (fastest := max(abs(speeds[0]), abs(speeds[1]))) < math.inf:
        return speeds
    return round(speeds[0] / fastest * top_speed), round(speeds[1] / fastest * top_speed)


class Unwinding(Rule):
    """Spins back by two whole turns, so that the controller finds the robot as it left it."""

    name = "tether"
    notice = "The tether is wound twice, so the robot spins back. If it has none, set `tether = false`."

    def __init__(self, monitor: Monitor, top_speed: int) -> None:
        self._winding, self._top_speed = monitor.winding, top_speed
        self._sense = 0  # of the winding that is being undone
        self._until = 0.0

    def forget_place(self) -> None:
        """The spin ends here. The winding stays, since the tether is as it was."""
        self._sense = 0

    def apply(self, observation: Observation, speeds: Speeds) -> Speeds | None:
        radians = self._winding.radians
        if abs(radians) > _MOST_WINDING and (abs(radians) > _MOST_WINDING_AT_FIRST or self._winding.way >= _FIRST_WAY):
            if not self._sense:
                self._sense, self._until = (1 if radians > 0 else -1), radians - math.copysign(2 * math.tau, radians)
        elif (radians - self._until) * self._sense <= 0:
            self._sense = 0
        if not self._sense or speeds == STOP:  # A robot that is told to stand may be in somebody's hand.
            return None
        return self._sense * self._top_speed, -self._sense * self._top_speed


class Unsticking(Rule):
    """Backs off and turns when the robot has pushed against something for seconds."""

    name = "stuck"

    def __init__(self, monitor: Monitor, period: float, top_speed: int, on_escape: Callable[[], None]) -> None:
        self._stall, self._walls, self._motion = monitor.stall, monitor.walls, monitor.motion
        self._on_escape = on_escape
        self._patience, self._backing = (max(round(time / period), 1) for time in (_PUSH_SECONDS, _BACK_SECONDS))
        self._top, self._spin, self._failures = top_speed, top_speed, 0
        self._culprit: int | None = None  # the sensor that set off the last escape, which worked if it is released
        self._plan: deque[Speeds] = deque()

    def forget_place(self) -> None:
        """An escape that is cut short has not failed. Earlier ones still count, since nobody may have freed it."""
        self._failures = max(self._failures - bool(self._plan), 0)
        self._plan.clear()
        forget_pushing(self._stall)

    def apply(self, observation: Observation, speeds: Speeds) -> Speeds | None:
        stall, culprit = self._stall, self._culprit
        if self._failures and not stall.blocked_steps:
            self._failures *= culprit is not None and self._walls.echoes[culprit] > stall.pressed[culprit]
        if not self._plan:
            if stall.pushing_steps < self._patience:
                return None
            self._escape()
        forget_pushing(stall)
        return self._plan.popleft()

    def _escape(self) -> None:
        if self._failures == _MOST_FAILURES:
            raise RobotError(
                f"The robot is stuck: {_MOST_FAILURES} attempts to back off have failed, so it has been stopped. "
                "Free it, check its wheels and cable, and start again. If it is free, check it with `khepera doctor`."
            )
        self._failures += 1
        self._on_escape()
        stall, motion, top, spin = self._stall, self._motion, self._top, self._spin
        self._culprit = stall.most_pressed if stall.pressed_steps[stall.most_pressed] >= self._patience else None
        is_behind = motion.travel < 0 if self._culprit is None else stall.is_rear[self._culprit]
        self._plan.extend([(top, top) if is_behind else (-top, -top)] * self._backing)
        self._plan.extend([(-spin, spin)] * max(round(_TURN / (2 * top * motion.turn_per_unit)), 1))
        self._spin = -spin
