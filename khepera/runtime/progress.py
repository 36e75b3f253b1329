"""What a run is for, and the watch that ends one that gets nowhere."""

from dataclasses import dataclass

from khepera.errors import RobotError
from khepera.perception.calibration import Calibration
from khepera.perception.light import LightMeter
from khepera.perception.motion import Reach, extend
from khepera.perception.observation import Observation
from khepera.robot.dialects import Dialect

# Wheel bases of driving at the top speed. The long way through a maze takes 180, which is 1,200 steps of a Khepera I.
_NEVER_LIT, _DARK_AGAIN, _LONGEST_WAY = 300, 600, 600
_SAME_SPOT, _SPOT_PATIENCE = 3, 120
_FIRST_LOOK_SECONDS = 45.0
_LIT_STEPS = 3  # in a row, which noise does not give

_A_LAMP = "a filament or halogen lamp (LEDs give almost no infrared) and set it low."
_LAMP_ADVICE = f"Switch on {_A_LAMP}"
_SPOT_ADVICE = "See that it is not lifted or pinned, and check its motors with `khepera doctor --wheels`."


class GotNowhere(RobotError):
    """The run was ended because it came no nearer to its goal."""


@dataclass(frozen=True)
class Expectations:
    """What the loop may take for granted about a run."""

    calibration: Calibration | None = None  # of the policy that drives
    needs_light: bool = False  # The run is pointless without a lamp.
    goals: int = 0  # how many places it has to reach; 0 if it has no end of its own
    learning: bool = False  # A learner may stray in the dark for long, and must not learn from spoiled steps.
    gives_up: bool = False  # The controller knows the arena, so it can better tell when a trip is hopeless.


def first_look(dialect: Dialect, period: float) -> int:
    """The steps after which a robot should have seen the lamp. A larger robot has more floor to cover."""
    return round(_FIRST_LOOK_SECONDS * dialect.size**2 / period)


class Progress:
    def __init__(self, dialect: Dialect, period: float, top_speed: int, expectations: Expectations) -> None:
        self._period, self._expectations = period, expectations
        self._turn_per_unit = dialect.turn(0, 1, period)
        self._stride = top_speed * self._turn_per_unit  # in wheel bases
        self._steps = self._lit_steps = self._left_spot_at = 0
        self._lit_at: int | None = None
        self._spot, self._first_look = Reach(), first_look(dialect, period)

    def check(self, seen: Observation, meter: LightMeter) -> str:
        """Take in one step. Raises `GotNowhere`, or returns what the person should know, if anything."""
        self._steps += 1
        self._lit_steps = 0 if meter.bearing is None else self._lit_steps + 1
        if self._lit_steps >= _LIT_STEPS:
            self._lit_at = self._steps
        if self._expectations.goals:
            self._check_way(seen)
        if not self._expectations.needs_light:
            return ""
        dark = self._steps - (self._lit_at or 0)
        patience = _NEVER_LIT if self._lit_at is None else _DARK_AGAIN
        if dark * self._stride > patience and not (self._expectations.learning or self._expectations.gives_up):
            raise GotNowhere(f"No light seen for {dark * self._period:.0f} s, so the run has ended. {_LAMP_ADVICE}")
        if self._lit_at is None and self._steps == self._first_look:
            return f"No light seen so far. That is no fault if walls hide the lamp. Otherwise, switch on {_A_LAMP}"
        return ""

    def _check_way(self, seen: Observation) -> None:
        left, right = seen.speeds
        extend(self._spot, (right - left) * self._turn_per_unit, (right + left) / 2 * self._turn_per_unit)
        if self._spot.farthest > _SAME_SPOT:
            self._spot, self._left_spot_at = Reach(), self._steps
        dark = f" It has seen no light. {_LAMP_ADVICE}" * (self._expectations.needs_light and self._lit_at is None)
        if (stayed := self._steps - self._left_spot_at) * self._stride > _SPOT_PATIENCE:
            raise GotNowhere(
                f"The robot is getting nowhere: it has kept to one spot for {stayed * self._period:.0f} s, so the run "
                f"has ended. {_SPOT_ADVICE}{dark}"
            )
        if self._steps * self._stride > _LONGEST_WAY * self._expectations.goals and not self._expectations.gives_up:
            raise GotNowhere(
                f"The robot is getting nowhere: it has not arrived in {self._steps * self._period:.0f} s, so the run "
                f"has ended.{dark or ' Check that the way is open, or record and train in this arena.'}"
            )
