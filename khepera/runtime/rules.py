"""The safety rules, which stand between every controller and the wheels."""

import math

import numpy as np

from khepera.perception.calibration import light_swing
from khepera.perception.observation import STOP, Observation, Speeds
from khepera.perception.winding import Winding
from khepera.robot.dialects import Dialect

# The tether may be wound three times. The rest is left for the error of the estimate.
_MOST_WINDING = 2 * math.tau
_MOST_WINDING_AT_FIRST, _FIRST_WAY = 2.6 * math.tau, 60.0  # wheel bases; an ordinary run is over before errors add up
_CROSSED_STEPS = 5  # of lasting turns, in a row, that the counters show the other way round
_WINDOW_SECONDS = 6.0  # of steps, in which even a faint lamp shows which way the robot turns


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
    fastest = max(map(abs, speeds))
    if not top_speed < fastest < math.inf:
        return speeds
    return round(speeds[0] / fastest * top_speed), round(speeds[1] / fastest * top_speed)


class TopSpeed(Rule):
    name = "speed"

    def __init__(self, dialect: Dialect, top_speed: int) -> None:
        self._top_speed = top_speed
        self.notice = (
            f"The controller asks for more than the top speed, and is held to {top_speed} units "
            f"({top_speed * dialect.mm_per_second:.0f} mm/s). The setting is `top_speed`."
        )

    def apply(self, observation: Observation, speeds: Speeds) -> Speeds | None:
        return None if (held := held_to(speeds, self._top_speed)) is speeds else held


class Unwinding(Rule):
    """Spins back by two whole turns, so that the controller finds the robot as it left it."""

    name = "tether"
    notice = "The tether is wound twice, so the robot spins back. If it has none, set `tether = false`."

    def __init__(self, winding: Winding, top_speed: int) -> None:
        self._winding, self._top_speed = winding, top_speed
        self._sense = 0  # of the winding that is being undone
        self._until = 0.0

    def forget_place(self) -> None:
        """The spin ends here. The winding stays, since the tether is as it was."""
        self._sense = 0

    def apply(self, observation: Observation, speeds: Speeds) -> Speeds | None:
        radians = self._winding.radians
        if abs(radians) > (_MOST_WINDING_AT_FIRST if self._winding.way < _FIRST_WAY else _MOST_WINDING):
            if not self._sense:
                self._sense, self._until = (1 if radians > 0 else -1), radians - math.copysign(2 * math.tau, radians)
        elif (radians - self._until) * self._sense <= 0:
            self._sense = 0
        if not self._sense or speeds == STOP:  # A robot that is told to stand may be in somebody's hand.
            return None
        return self._sense * self._top_speed, -self._sense * self._top_speed


class SwappedMotors(Rule):
    """Exchanges the wheels' commands if the robot is seen to turn otherwise than it did in training."""

    name = "swapped"
    notice = (
        "The motors are swapped: the robot turns the other way than the policy expects. "
        "Their commands are exchanged for this run. Check the motor plugs."
    )

    def __init__(self, dialect: Dialect, period: float, winding: Winding, trained_handedness: float) -> None:
        self.in_force = False
        self._dialect, self._period, self._winding, self._trained = dialect, period, winding, trained_handedness
        self._window: list[Observation] = []
        self._before, self._crossed_steps = Observation((), ()), 0
        self._votes = 0  # of windows, for the motors' being wired as documented

    def apply(self, observation: Observation, speeds: Speeds) -> Speeds | None:
        if self._trained and not self._winding.handedness:
            self._judge_by_faint_light(observation)
            self._judge_by_counters(observation)
        crossed = self._crossed_steps >= _CROSSED_STEPS
        handedness = self._winding.handedness or (-1 if crossed else self._votes * (abs(self._votes) > 1))
        self.in_force = handedness * self._trained < 0
        return (speeds[1], speeds[0]) if self.in_force and speeds[0] != speeds[1] else None

    def _judge_by_counters(self, seen: Observation) -> None:
        """Counters that agree with the commands prove nothing, since they may be swapped along with the motors."""
        before, self._before = self._before, seen
        told = seen.speeds[1] - seen.speeds[0]
        if seen.counters and before.counters and not seen.gap and told * (before.speeds[1] - before.speeds[0]) > 0:
            counted = seen.counters[1] - before.counters[1] - seen.counters[0] + before.counters[0]
            share = counted / (told * self._dialect.pulses_per_second * self._period)
            if abs(share) > 0.5:  # Less is a wheel that lags, or is blocked.
                self._crossed_steps = self._crossed_steps + 1 if share < 0 else 0

    def _judge_by_faint_light(self, observation: Observation) -> None:
        """A robot with swapped motors flees the lamp, and may never see it clearly."""
        self._window.append(observation)
        if len(self._window) > max(_WINDOW_SECONDS / self._period, 20):
            light = np.array([seen.light[: self._dialect.ring] for seen in self._window[:-1]])
            swing = light_swing(light, np.array([seen.speeds for seen in self._window[1:]]), self._dialect) or 0.0
            if 0.6 < abs(share := swing / self._dialect.turn(0, 1, self._period)) < 1.4:  # Noise gives any rate.
                self._votes += 1 if share > 0 else -1
            self._window.clear()
