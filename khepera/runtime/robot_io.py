"""The loop's way to the robot: whole, fresh readings or none, and patience with a bad line."""

import math
import time
from collections.abc import Callable

from khepera.errors import Frozen, PortError, ReplyError, RobotError
from khepera.logs.records import Step
from khepera.robot.conversation import FLAT_BATTERY
from khepera.robot.driver import TIMEOUT, Khepera
from khepera.runtime.controller import Speeds

BLIND_SECONDS = 10.0
LOW_VOLTS = 6.5  # The pack cuts out at 6.
_BATTERY_SECONDS = 5.0
_RESTARTS, _RESTART_SECONDS = 3, 60.0
_RECONNECT_SECONDS = 0.05
_FAULTS = ReplyError, PortError, Frozen


def check_battery(robot: Khepera) -> float | None:
    for _ in range(2):  # A motor that starts makes the voltage dip.
        if (volts := robot.battery()) is None or volts >= LOW_VOLTS:
            return volts
    raise RobotError(f"The robot's battery is low ({volts:.2f} V), so it has been stopped. Charge it.")


class RobotIO:
    def __init__(self, robot: Khepera, period: float, timeout: float, read_counters: bool) -> None:
        self.robot, self._period, self._timeout, self._read_counters = robot, period, timeout, read_counters
        self.trouble = ""  # the latest, until the loop takes it to mark a gap
        self.volts: float | None = None
        self._patience = max(min(TIMEOUT, 5 * timeout), timeout)  # the timeout while it is blind
        self._steps, self._next_battery = 0, 0.0
        self._blind_since: float | None = None
        self._port_lost = False
        self._restart_times = [-math.inf] * robot.line.restarts

    def read(self, seconds: float) -> Step | None:
        """A step with this time, as if the robot stood. It gets its number when it is written.

        A fault spoils the whole reading, so it starts again. After a second one the wheels stop.
        """
        robot, line, seconds = self.robot, self.robot.line, round(seconds * 1e6) / 1e6
        for timeout in (self._timeout, 2 * self._timeout) if self._blind_since is None else (self._patience,):
            line.timeout = timeout
            try:
                if self._port_lost:
                    robot.reconnect()
                    self._port_lost = False
                raw: dict[str, str] = {}
                line.replies = raw
                if self._steps * self._period >= self._next_battery:
                    self.volts = check_battery(robot)
                    self._next_battery += _BATTERY_SECONDS
                prox, light = robot.proximity(), robot.light()
                counters = robot.counters() if self._read_counters else None
                self._steps += 1
                return Step(step=0, time=seconds, prox=prox, light=light, left=0, right=0, counters=counters, raw=raw)
            except _FAULTS as error:
                if not self._may_retry(failure := error):
                    break
            finally:
                if line.restarts > len(self._restart_times):
                    self._count_restarts()
        self._go_blind(failure)
        return None

    def send(self, speeds: Speeds) -> bool:
        """False if the command was dropped, or never confirmed; the wheels have then been told to stop."""
        faults = self.robot.line.faults
        if failure := self.attempt(self.robot.set_speeds, *speeds):
            self._go_blind(failure)
            return False
        self._blind_since = None  # Only now has a whole step worked.
        if self.robot.line.faults != faults:
            self.trouble = "line"
        return True

    def attempt(self, command: Callable[..., None], *arguments: object) -> Exception | None:
        """Returns the fault, if it fails. A line that stays so bad is dealt with by the next `read`."""
        for _ in range(2):
            try:
                command(*arguments)
                return None
            except _FAULTS as error:
                if not self._may_retry(failure := error):
                    break
        return failure

    def _may_retry(self, error: Exception) -> bool:
        """Take note of a fault. Only a bad reply is worth a second try at once."""
        self._port_lost |= isinstance(error, PortError)
        self.trouble = "port" if self._port_lost else "frozen" if isinstance(error, Frozen) else self.trouble or "line"
        return isinstance(error, ReplyError)

    def _go_blind(self, failure: Exception) -> None:
        now = time.perf_counter()
        if self._blind_since is None or isinstance(failure, Frozen):
            self._blind_since = now
        self.attempt(self.robot.stop)
        self._count_restarts()
        if now - self._blind_since > BLIND_SECONDS:
            kind = PortError if self._port_lost else ReplyError
            raise kind(
                f"Gave up after {BLIND_SECONDS:g} s without a sound step; any log is intact. "
                f"If the robot is still moving, lift it. The last fault: {failure}"
            ) from failure
        if self._port_lost:
            time.sleep(_RECONNECT_SECONDS)

    def _count_restarts(self) -> None:
        times = self._restart_times
        while len(times) < self.robot.line.restarts:
            self.trouble = "restart"
            times.append(self._steps * self._period)
            if len(times) >= _RESTARTS and times[-1] - times[-_RESTARTS] < _RESTART_SECONDS:
                raise RobotError(FLAT_BATTERY)
