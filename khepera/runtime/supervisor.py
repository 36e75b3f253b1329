"""Watches every step of a run: the sensors' health on the way in, the safety rules on the way out, and its progress."""

import functools
import math
from collections.abc import Callable
from dataclasses import dataclass

from khepera.errors import RobotError
from khepera.perception.calibration import Calibration
from khepera.perception.faults import Fault, faults_in
from khepera.perception.floors import ANYWHERE
from khepera.perception.monitor import Monitor
from khepera.perception.observation import Observation, Speeds
from khepera.robot.dialects import Dialect
from khepera.runtime.edges import Edges, sees_edges
from khepera.runtime.rules import Rule, Unsticking, Unwinding, held_to
from khepera.runtime.summary import Summary
from khepera.settings import Settings

_CLEAR_ECHO = 0.08  # of full scale
# Wheel bases of driving at the top speed. The long way through a maze takes 180, which is 1,200 steps of a Khepera I.
_NEVER_LIT, _DARK_AGAIN, _LONGEST_WAY = 300, 600, 600
_SAME_SPOT, _SPOT_PATIENCE = 3, 120
_FIRST_LOOK_SECONDS = 45.0

_A_LAMP = "a filament or halogen lamp (LEDs give almost no infrared) and set it low."
_LAMP_ADVICE = f"Switch on {_A_LAMP}"
_SWAPPED = (
    "The motors are swapped: the robot turns the other way than the policy expects. "
    "Their commands are exchanged for this run. Check the motor plugs."
)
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
    examining: bool = False  # The controller is to see stuck sensors as they are.


def first_look(dialect: Dialect, period: float) -> int:
    """The steps after which a robot should have seen the lamp. A larger robot has more floor to cover."""
    return round(_FIRST_LOOK_SECONDS * dialect.size**2 / period)


class Supervisor:
    def __init__(
        self,
        summary: Summary,
        settings: Settings,
        top_speed: int,
        expected: Expectations,
        reset_motors: Callable[[], object] = lambda: None,
    ) -> None:
        dialect, period, trained = summary.dialect, summary.period, expected.calibration
        self._summary, self._top_speed, self._seen = summary, top_speed, summary.observation
        self.renewed = functools.partial(Supervisor, summary, settings, top_speed, expected, reset_motors)
        self._monitor = monitor = Monitor(
            dialect, period, settings.light_polarity, top_speed=top_speed, checks_health=True, trained=trained
        )
        self.motion = monitor.motion
        self._faults: list[Fault] = []  # those of the latest step
        self._stride, self._first_look = dialect.turn(0, top_speed, period), first_look(dialect, period)
        self._trained_handedness = trained.handedness if trained and trained.saw_light else 0
        self._is_swapped = False
        self.expect(expected)

        def on_escape() -> None:
            summary.escapes += 1
            reset_motors()

        self._rules: list[Rule] = [
            *([Unwinding(monitor, top_speed)] if settings.tether else []),
            Unsticking(monitor, period, top_speed, on_escape),
            *([Edges(monitor, dialect, period, top_speed)] if settings.edges and sees_edges(dialect) else []),
        ]

    def expect(self, expected: Expectations) -> None:
        """The watch on the run's progress starts afresh."""
        motion, self._began_at = self.motion, self._monitor.state.steps
        self._expected, self._spot = expected, (motion.x, motion.y, self._began_at)

    def check(self, seen: Observation) -> Observation:
        """What the controller is to see. Raises `RobotError` if the run cannot go on."""
        monitor = self._monitor
        if (drift := self._summary.controller.drift) is not None:
            monitor.winding.known_drift = drift
        self._seen = sound = monitor.update(seen)
        if monitor.health.news:
            self._faults = list(faults_in(monitor.health, self._summary.dialect, self._expected.needs_light))
        for fault in self._faults:
            if fault.message not in self._summary.faults:
                self._summary.faults.append(fault.message)
                self._tell("" if fault.fatal else fault.message)
            if fault.fatal:
                raise RobotError(f"{fault.message} The run has ended.")
            if fault.spoils and self._expected.learning:
                sound = sound._replace(gap=True)
        if self._is_swapped:
            sound = sound._replace(speeds=(sound.speeds[1], sound.speeds[0]))
        return seen if self._expected.examining else sound

    def permit(self, speeds: Speeds) -> tuple[Speeds, str]:
        """The speeds to send, and the name of the last rule that changed them, if any did."""
        override, top_speed = "", self._top_speed
        self._is_swapped = self.motion.handedness * self._trained_handedness < 0
        if self._is_swapped and speeds[0] != speeds[1]:
            speeds, override = (speeds[1], speeds[0]), "swapped"
            self._tell(_SWAPPED)
        if (held := held_to(speeds, top_speed)) is not speeds:
            speeds, override = held, "speed"
            self._tell(
                f"The controller asks for more than the top speed, and is held to {top_speed} units "
                f"({top_speed * self._summary.dialect.mm_per_second:.0f} mm/s). The setting is `top_speed`."
            )
        for rule in self._rules:
            if (other := rule.apply(self._seen, speeds)) is not None:
                speeds, override = other, rule.name
                self._tell(rule.notice)
        return speeds, override

    def check_progress(self) -> None:
        """After a step. Raises `GotNowhere`."""
        expected, period = self._expected, self._summary.period
        if not (expected.goals or expected.needs_light):
            return
        motion, now, lit_until = self.motion, self._monitor.state.steps, self._monitor.light.seen_at + 1
        steps, is_unlit = now - self._began_at, expected.needs_light and lit_until <= self._began_at
        x, y, since = self._spot
        if math.hypot(motion.x - x, motion.y - y) > _SAME_SPOT:
            self._spot = motion.x, motion.y, (since := now)
        advice = f" It has seen no light. {_LAMP_ADVICE}" if is_unlit else ""
        if expected.goals and (now - since) * self._stride > _SPOT_PATIENCE:
            raise GotNowhere(
                f"The robot is getting nowhere: it has kept to one spot for {(now - since) * period:.0f} s, so the run "
                f"has ended. {_SPOT_ADVICE}{advice}"
            )
        if expected.goals and steps * self._stride > _LONGEST_WAY * expected.goals and not expected.gives_up:
            raise GotNowhere(
                f"The robot is getting nowhere: it has not arrived in {steps * period:.0f} s, so the run "
                f"has ended.{advice or ' Check that the way is open, or record and train in this arena.'}"
            )
        dark, patience = (steps, _NEVER_LIT) if is_unlit else (now - lit_until, _DARK_AGAIN)
        if expected.needs_light and dark * self._stride > patience and not (expected.learning or expected.gives_up):
            raise GotNowhere(f"No light seen for {dark * period:.0f} s, so the run has ended. {_LAMP_ADVICE}")
        if is_unlit and steps == self._first_look:
            self._tell(f"No light seen so far. That is no fault if walls hide the lamp. Otherwise, switch on {_A_LAMP}")

    @property
    def sees_something(self) -> bool:
        """Whether a wall or the lamp was in clear view at the latest step."""
        walls = self._monitor.walls
        return bool(walls.strongest[ANYWHERE] > _CLEAR_ECHO * walls.full_scale or self._monitor.light.lit_steps)

    def forget_place(self) -> None:
        for rule in self._rules:
            rule.forget_place()

    def confirm_arrival(self) -> None:
        """A robot that only seemed to drive has reached nothing."""
        for fault in self._faults:
            if fault.spoils and self._expected.goals:
                raise RobotError(f"{fault.message} The run has ended.")

    def _tell(self, notice: str) -> None:
        if notice and notice not in self._summary.notices:
            self._summary.notices.append(notice)
