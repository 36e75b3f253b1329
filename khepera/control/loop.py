"""The one control loop. It owns timing, logging and stopping."""

import time

from khepera.control.controller import STOP, Observation, Speeds
from khepera.control.feed import Feed, Readings
from khepera.control.keyboard import KeySource, no_keys
from khepera.control.pacer import Pacer
from khepera.control.tally import Tally
from khepera.control.unsticking import Unsticking
from khepera.errors import EndOfReplay, StopRequested
from khepera.logs.records import Step
from khepera.logs.writer import LogWriter

KEY_HELP = "+ reward, - punish, space pause, q finish"
_MARKS = {"+": 1, "=": 1, "-": -1, "_": -1}
_PAUSE_POLL = 0.05


class Loop:
    """Each step reads the sensors, asks the controller, sends one speed command and writes one record."""

    def __init__(
        self,
        feed: Feed,
        tally: Tally,
        *,
        unsticking: Unsticking | None = None,
        log: LogWriter | None = None,
        keys: KeySource = no_keys,
    ) -> None:
        self._feed = feed
        self._robot = feed.robot
        self._tally = tally
        self._pacer = Pacer(tally.timing.period, sleep=feed.robot.sleep) if tally.timing.period else None
        self._unsticking = unsticking
        self._log = log
        self._keys = keys
        self._other_keys = ""
        self._speeds = STOP
        self._mark = 0
        self._gap = ""
        self._started = self._last_time = 0.0

    def run(self) -> None:
        tally = self._tally
        self._robot.supervise()
        self._started = time.monotonic()
        try:
            while not tally.outcome:
                self._wait_for_tick()
                self._take_keys()
                if tally.steps == tally.limit:  # Only now has the last command had its period.
                    tally.outcome = "finished"
                elif tally.paused:
                    self._pause()
                elif not tally.outcome:
                    self._step()
        except EndOfReplay:
            tally.outcome = "end of the log"
        except StopRequested:
            tally.outcome = "stopped by `khepera stop`"
        finally:
            self._feed.try_to_stop()  # Before any other clean-up. Closing the robot insists, and reports failure.
            tally.line_faults = self._robot.line.faults

    def _wait_for_tick(self) -> None:
        if self._pacer and (missed := self._pacer.wait()):
            self._tally.timing.missed_ticks += missed
            self._gap = self._gap or "late"

    def _take_keys(self) -> None:
        for key in self._keys():
            if key == " ":
                self._tally.paused = not self._tally.paused
            elif key in "qQ":
                self._tally.outcome = "stopped by key"
            elif self._tally.paused:
                continue
            elif key in _MARKS:
                self._mark = _MARKS[key]
            else:
                self._other_keys += key

    def _pause(self) -> None:
        self._gap = "pause"
        while self._tally.paused and not self._tally.outcome:
            self._feed.try_to_stop()
            self._robot.sleep(_PAUSE_POLL)
            self._take_keys()
        if self._pacer:
            self._pacer.restart()

    def _step(self) -> None:
        feed, tally = self._feed, self._tally
        now = time.monotonic() - self._started
        readings = feed.read()
        tally.blind = readings is None
        if readings is None:
            self._other_keys = ""
            return
        gap, self._gap, feed.trouble = feed.trouble or self._gap, "", ""
        proximity, light, counters = readings
        observation = Observation(proximity, light, self._speeds, counters, self._mark, bool(gap), self._other_keys)
        speeds, override = self._decide(observation)
        if not feed.send(speeds):
            speeds, override = STOP, "dropped"
        self._speeds = int(speeds[0]), int(speeds[1])
        self._record(now, readings, gap, override)
        self._mark, self._other_keys, self._last_time = 0, "", now
        tally.outcome = tally.outcome or tally.controller.outcome

    def _decide(self, observation: Observation) -> tuple[Speeds, str]:
        """The controller is asked even during an escape, so that it sees every step."""
        controller, tally = self._tally.controller, self._tally
        speeds = controller.act(observation)
        if controller.notice:
            tally.notices.append(controller.notice)
            controller.notice = ""
        if not self._unsticking or controller.outcome or not (escape := self._unsticking.override(observation)):
            return speeds, ""
        if tally.escapes < self._unsticking.escapes:
            tally.escapes += 1
            self._feed.reset_motors()
        return escape, "stuck"

    def _record(self, now: float, readings: Readings, gap: str, override: str) -> None:
        tally, counters = self._tally, readings.counters
        if self._log:
            self._log.write(
                Step(
                    step=tally.steps,
                    time=round(now, 6),
                    prox=readings.proximity,
                    light=readings.light,
                    left=self._speeds[0],
                    right=self._speeds[1],
                    counters=(counters[0], counters[1]) if counters else None,
                    mark=self._mark,
                    gap=gap,
                    override=override,
                    raw=self._robot.line.replies,
                )
            )
        if tally.steps and not gap:
            tally.timing.add(now - self._last_time)
        tally.steps += 1
        tally.gaps += bool(gap)
        tally.rewards += self._mark > 0
        tally.punishments += self._mark < 0
