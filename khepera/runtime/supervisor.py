"""Watches every step of a run: the sensors' health on the way in, and the safety rules on the way out."""

import functools

from khepera.errors import RobotError
from khepera.perception.health import Health
from khepera.perception.observation import Observation, Speeds
from khepera.perception.winding import Winding
from khepera.runtime.edges import Edges, sees_edges
from khepera.runtime.feed import Feed
from khepera.runtime.progress import Expectations, Progress
from khepera.runtime.rules import Rule, SwappedMotors, TopSpeed, Unwinding
from khepera.runtime.stepping import SteppingCheck
from khepera.runtime.tally import Tally
from khepera.runtime.unsticking import Unsticking
from khepera.settings import Settings

_CLEAR_ECHO = 0.08  # of full scale


class Supervisor:
    def __init__(
        self, feed: Feed, tally: Tally, settings: Settings, top_speed: int, expected: Expectations, repairs: bool = True
    ) -> None:
        dialect, period, trained = tally.dialect, tally.period, expected.calibration
        self._tally, self._repairs = tally, repairs
        self.renewed = functools.partial(Supervisor, feed, tally, settings, top_speed, expected, repairs)
        self._health = health = Health(
            dialect, period, trained, polarity=settings.light_polarity, needs_light=expected.needs_light
        )
        self._new_progress = functools.partial(Progress, dialect, period, top_speed)
        self.expect(expected)
        self._seen = tally.observation
        self._stepping = None if tally.timing.period else SteppingCheck(feed.robot, period)
        self._winding = winding = Winding(dialect, period)
        self._swap = SwappedMotors(dialect, period, winding, trained.handedness if trained and trained.saw_light else 0)

        def on_escape() -> None:
            tally.escapes += 1
            feed.attempt(feed.robot.reset_motors)

        # A later rule overrules an earlier one.
        self.rules: list[Rule] = [
            self._swap,
            TopSpeed(dialect, top_speed),
            *([Unwinding(winding, top_speed)] if settings.tether else []),
            Unsticking(dialect, period, top_speed, health, on_escape),
            *([Edges(dialect, period, top_speed, health)] if settings.edges and sees_edges(dialect) else []),
        ]

    def expect(self, expected: Expectations) -> None:
        """The watch on the run's progress starts afresh."""
        self._expected, self._progress = expected, self._new_progress(expected)

    def check(self, seen: Observation) -> Observation:
        """What the controller is to see. Raises `RobotError` if the run cannot go on."""
        if self._stepping:
            self._stepping.check(seen)
        self._seen = sound = self._health.check(seen)
        for fault in self._health.faults:
            if fault.message not in self._tally.faults:
                self._tally.faults.append(fault.message)
                if not fault.fatal:
                    self._tell(fault.message)
            if fault.fatal:
                raise RobotError(f"{fault.message} The run has ended.")
        self._winding.assume_drift(self._tally.controller.drift)
        self._winding.update(sound, self._health.meter)
        if self._expected.learning and any(fault.spoils for fault in self._health.faults):
            sound = sound._replace(gap=True)
        if self._swap.in_force:
            sound = sound._replace(speeds=(sound.speeds[1], sound.speeds[0]))
        return sound if self._repairs else seen

    def permit(self, speeds: Speeds) -> tuple[Speeds, str]:
        """The speeds to send, and the name of the last rule that changed them, if any did."""
        override = ""
        for rule in self.rules:
            if (other := rule.apply(self._seen, speeds)) is not None:
                speeds, override = other, rule.name
                self._tell(rule.notice)
        return speeds, override

    def check_progress(self) -> None:
        """After a step. Raises `GotNowhere`."""
        self._tell(self._progress.check(self._seen, self._health.meter))

    @property
    def sees_something(self) -> bool:
        """Whether a wall or the lamp was in clear view at the latest step."""
        return (
            max(self._health.echoes) > _CLEAR_ECHO * self._tally.dialect.full_scale
            or self._health.meter.bearing is not None
        )

    def forget_place(self) -> None:
        for rule in self.rules:
            rule.forget_place()

    def confirm_arrival(self) -> None:
        """A robot that only seemed to drive has reached nothing."""
        for fault in self._health.faults:
            if fault.spoils and self._expected.goals:
                raise RobotError(f"{fault.message} The run has ended.")

    def _tell(self, notice: str) -> None:
        if notice and notice not in self._tally.notices:
            self._tally.notices.append(notice)
