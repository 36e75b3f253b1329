"""The one control loop. It owns timing, logging and stopping."""

import contextlib
import time
from dataclasses import dataclass

from khepera.control.controller import STOP, Controller, Observation
from khepera.control.keyboard import KeySource, no_keys
from khepera.control.pacer import Pacer
from khepera.errors import EndOfReplay, KheperaError, PortError, ReplyError
from khepera.logs.records import Step
from khepera.logs.writer import LogWriter
from khepera.robot.driver import Khepera

KEY_HELP = "+ reward, - punish, space pause, q finish"
_MARKS = {"+": 1, "=": 1, "-": -1, "_": -1}
_PAUSE_POLL = 0.05


@dataclass
class Tally:
    """How a run is going, or how it went. Another thread may read it at any time."""

    controller: Controller
    limit: int | None = None
    steps: int = 0
    missed_ticks: int = 0
    gaps: int = 0
    rewards: int = 0
    punishments: int = 0
    seconds_per_step: float = 0.0  # lately
    paused: bool = False
    outcome: str = ""


class Loop:
    """Each step reads the sensors, asks the controller, sends one speed command and writes one record."""

    def __init__(
        self,
        robot: Khepera,
        tally: Tally,
        *,
        pacer: Pacer | None,
        log: LogWriter | None = None,
        keys: KeySource = no_keys,
        read_counters: bool = True,
    ) -> None:
        self._robot = robot
        self._tally = tally
        self._pacer = pacer
        self._log = log
        self._keys = keys
        self._read_counters = read_counters
        self._speeds = STOP
        self._mark = 0
        self._gap = ""
        self._started = self._last_time = 0.0

    def run(self) -> None:
        tally = self._tally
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
                    tally.outcome = tally.controller.outcome
        except EndOfReplay:
            tally.outcome = "end of the log"
        except (PortError, ReplyError):
            with contextlib.suppress(KheperaError):  # The line's first failure says more than a failed stop.
                self._robot.stop()
            raise
        except BaseException:
            self._robot.stop()
            raise
        self._robot.stop()

    def _wait_for_tick(self) -> None:
        if self._pacer and (missed := self._pacer.wait()):
            self._tally.missed_ticks += missed
            self._gap = self._gap or "late"

    def _take_keys(self) -> None:
        for key in self._keys():
            if key == " ":
                self._tally.paused = not self._tally.paused
            elif key in "qQ":
                self._tally.outcome = "stopped by key"
            elif key in _MARKS and not self._tally.paused:
                self._mark = _MARKS[key]

    def _pause(self) -> None:
        self._robot.stop()
        self._gap = "pause"
        while self._tally.paused and not self._tally.outcome:
            time.sleep(_PAUSE_POLL)
            self._take_keys()
        if self._pacer:
            self._pacer.restart()

    def _step(self) -> None:
        robot, tally = self._robot, self._tally
        now = time.monotonic() - self._started
        if not self._gap:
            tally.seconds_per_step += (now - self._last_time - tally.seconds_per_step) / min(max(tally.steps, 1), 500)
        self._last_time = now
        faults = robot.faults
        robot.replies.clear()
        proximity, light = robot.proximity(), robot.light()
        counters = robot.counters() if self._read_counters else None
        if robot.faults != faults:
            self._gap, faults = "line", robot.faults
        observation = Observation(proximity, light, self._speeds, counters, self._mark, bool(self._gap))
        left, right = tally.controller.act(observation)
        robot.set_speeds(left, right)
        self._speeds = int(left), int(right)
        if self._log:
            self._log.write(
                Step(
                    step=tally.steps,
                    time=round(now, 6),
                    prox=proximity,
                    light=light,
                    left=self._speeds[0],
                    right=self._speeds[1],
                    counters=(counters[0], counters[1]) if counters else None,
                    mark=self._mark,
                    gap=self._gap,
                    raw=robot.replies,
                )
            )
        tally.steps += 1
        tally.gaps += bool(self._gap)
        tally.rewards += self._mark > 0
        tally.punishments += self._mark < 0
        self._mark, self._gap = 0, "line" if robot.faults != faults else ""


def counters_fit(robot: Khepera, period: float | None) -> bool:
    """Whether the line has room for the wheel counters in every step."""
    started = time.monotonic()
    try:
        robot.proximity(), robot.light(), robot.counters()
    except (ReplyError, EndOfReplay):
        return False
    return period is None or time.monotonic() - started < 0.55 * period
