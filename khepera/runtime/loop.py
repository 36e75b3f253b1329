"""The one control loop. It owns timing, logging and stopping."""

import time
from collections.abc import Callable
from typing import Self

from msgspec.structs import replace

from khepera.errors import EndOfReplay, StopRequested
from khepera.logs.records import DROVE_ON, Step
from khepera.logs.writer import LogWriter
from khepera.runtime.controller import STOP, Observation, Speeds, speeds_from
from khepera.runtime.keyboard import KeySource
from khepera.runtime.naming import QUICKEST_CARRY, PlaceNames
from khepera.runtime.robot_io import RobotIO
from khepera.runtime.summary import FINISHED, Summary
from khepera.runtime.supervisor import Expectations, Supervisor
from khepera.runtime.timing import Pacer, SteppingCheck

KEY_HELP = "+ reward, - punish, 1-9 name this place, space pause, q finish"
_MARKS = {"+": 1, "=": 1, "-": -1, "_": -1}
_PLACES = frozenset("123456789")
_PAUSE_POLL = 0.05  # seconds; sooner than a person notices


class Loop:
    """Each step reads the sensors, asks the controller, sends one speed command and writes one record.

    Use it in a `with` block: `run` it, or call `observe` and `command` in turn.
    """

    kept: list[Step] | None = None  # Set this to have the log's steps in memory too.

    def __init__(
        self, io: RobotIO, summary: Summary, supervisor: Supervisor, log: LogWriter | None, keys: KeySource
    ) -> None:
        self.io, self.supervisor = io, supervisor
        self._robot, self._summary, self._log, self._keys = io.robot, summary, log, keys
        self._stepping = None if summary.timing.period else SteppingCheck(io.robot, summary.period, supervisor.motion)
        self._pacer = Pacer(summary.timing.period, sleep=io.robot.sleep) if summary.timing.period else None
        self._naming = PlaceNames(summary.dialect, self._write, summary.notices.append)
        self._other_keys, self._mark = "", 0
        self._gap = ""  # for the next step
        self._started = self._last_time = self._stood_at = 0.0
        self._unanswered: Step | None = None  # the step under way, until the log has it

    def __enter__(self) -> Self:
        self._robot.supervise()
        self._started = time.perf_counter()
        return self

    def __exit__(self, *_: object) -> None:
        self.rest()  # Before any other clean-up. Closing the robot insists, and reports failure.
        self._summary.line_faults = self._robot.line.faults
        self._naming.settle(None)

    def run(self, until: Callable[[], bool] | None = None) -> None:
        """To the end of the run. If `until` is given, that is asked after each step, in place of the controller."""
        try:
            while observation := self.observe():
                self.command(speeds_from(self._summary.controller, observation), may_end=not until)
                if until and until():
                    self._wait_for_tick()  # The last command has its period too.
                    return
        except EndOfReplay:
            self._summary.outcome = "end of the log"
        except StopRequested:
            self._summary.outcome = "stopped by `khepera stop`"

    def observe(self) -> Observation | None:
        """Wait for the next tick that has sound readings. None when the run is over."""
        summary = self._summary
        while not summary.outcome:
            self._wait_for_tick()
            self._take_keys()
            if summary.limit is not None and summary.steps >= summary.limit:
                summary.outcome = FINISHED  # Only now has the last command had its period.
            elif summary.paused:
                self._pause()
            elif not summary.outcome and (observation := self._read()):
                return observation
        if self._naming.names:
            self._naming.stop(self._look(), is_telling=False)
        return None

    def command(self, speeds: Speeds, may_end: bool = True) -> None:
        """Answer the last observation. The safety rules may send other speeds; the log then says so."""
        summary, controller = self._summary, self._summary.controller
        if controller.notice:
            summary.notices.append(controller.notice)
            controller.notice = ""
        override = ""
        if controller.outcome and speeds == STOP:
            self.supervisor.confirm_arrival()
        else:
            speeds, override = self.supervisor.permit(speeds)
        summary.blind = not self.io.send(speeds)
        if summary.blind:
            speeds, override = STOP, "dropped"
        self._answer(speeds, override)
        if not controller.outcome:
            self.supervisor.check_progress()
        elif may_end and not summary.outcome:
            summary.outcome, summary.reason = controller.outcome, controller.reason

    def rest(self) -> None:
        """Stop the wheels. The next step, whenever it comes, is marked as following a pause."""
        self.io.attempt(self._robot.stop)
        self._gap = "pause"
        self.supervisor.forget_place()
        if self._pacer:
            self._pacer.restart()

    def stand(self) -> None:
        """Stop the wheels, and let the program take its time until `go_on`. The robot is taken to stay where it is."""
        self._robot.end_supervision()
        self._gap = "stood" if self._summary.steps and self._gap != "pause" else self._gap
        self._stood_at = time.perf_counter()
        try:
            self.io.attempt(self._robot.stop) if self._summary.blind else self._robot.stop()
        finally:
            if self._unanswered:  # An error came between. The controller has seen the step, so a replay must too.
                self._answer(STOP, "dropped")

    def go_on(self, expected: Expectations) -> None:
        self._robot.supervise()
        if self._pacer:
            self._pacer.restart()
        self.supervisor.expect(expected)
        if time.perf_counter() > self._stood_at + QUICKEST_CARRY:  # The safety rules take nothing on trust.
            self.supervisor.forget_place()

    def start_afresh(self) -> None:
        """Go on as in a new run. Only a simulated robot can, since a real one keeps its faults and its wound tether."""
        self._summary.speeds, self._stepping = STOP, None
        self.supervisor = self.supervisor.renewed()

    def _wait_for_tick(self) -> None:
        if self._pacer and (missed := self._pacer.wait()):
            self._summary.timing.missed_ticks += missed
            self._gap = self._gap or "late"

    def _take_keys(self) -> None:
        for key in self._keys():
            if key in _PLACES and self._log:  # In a pause too, since a person may put the robot on the place.
                self._naming.names.append(key)
            if key == " ":
                self._summary.paused = not self._summary.paused
            elif key in "qQ":
                self._summary.outcome = "stopped by key"
            elif self._summary.paused:
                if key in _MARKS:
                    self._summary.notices.append("A mark does not count in a pause. Press space to go on.")
            elif key in _MARKS:
                self._mark = _MARKS[key]
            else:
                self._other_keys += key

    def _pause(self) -> None:
        self._naming.stop(self._look(), self.supervisor.sees_something)
        while self._summary.paused and not self._summary.outcome:
            self.rest()
            self._robot.sleep(_PAUSE_POLL)
            self._take_keys()
            if self._naming.names:
                self._naming.note(self._look())

    def _look(self) -> Step | None:
        """Stop, and take readings that are for the log alone."""
        self.rest()
        step = self.io.read(time.perf_counter() - self._started) if self._log else None
        return step and replace(step, override="pause", raw=dict(step.raw))

    def _read(self) -> Observation | None:
        io, summary, seconds = self.io, self._summary, time.perf_counter() - self._started
        keys, self._other_keys = self._other_keys, ""
        if (step := io.read(seconds)) is None:
            summary.blind = True
            return None
        if gap := "pause" if self._gap == "pause" else io.trouble or self._gap:
            self._naming.settle(step)
            step.gap, self._gap, io.trouble, summary.gaps = gap, "", "", summary.gaps + 1
        elif summary.steps > 1:
            summary.timing.add(seconds - self._last_time)
        step.mark, self._mark, self._last_time, summary.volts = self._mark, 0, seconds, io.volts
        moved = bool(gap) and gap not in DROVE_ON
        summary.observation = Observation(
            step.prox, step.light, summary.speeds, step.counters, step.mark, bool(gap), keys, moved
        )
        observation = self.supervisor.check(summary.observation)
        if self._stepping and self._stepping.has_passed():
            self._stepping = None
        self._unanswered = step
        return observation

    def _answer(self, speeds: Speeds, override: str) -> None:
        """Log the step under way."""
        summary, controller, step, self._unanswered = self._summary, self._summary.controller, self._unanswered, None
        assert step
        summary.speeds = step.left, step.right = int(speeds[0]), int(speeds[1])
        summary.override = step.override = override
        step.episode, step.orders, controller.orders = controller.episode, controller.orders, ()
        step.place = self._naming.names.popleft() if self._naming.names else ""
        self._write(step)
        if step.mark:
            summary.rewards += step.mark > 0
            summary.punishments += step.mark < 0

    def _write(self, step: Step) -> None:
        step.step = self._summary.steps
        if self._log:
            self._log.write(step)
        if self.kept is not None:
            self.kept.append(step)
        if step.place:
            self._summary.notices.append(f"The place {step.place} is recorded.")
        self._summary.steps += 1
