"""What every job that moves a robot shares: connect, measure the line, open the log, run the loop."""

import contextlib
import functools
import os
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import msgspec
import serial
from msgspec.structs import replace

from khepera.files import FilePath
from khepera.logs import records
from khepera.logs.writer import LogWriter
from khepera.robot.driver import Khepera
from khepera.runtime.controller import Controller
from khepera.runtime.edges import fastest_by_an_edge, sees_edges
from khepera.runtime.keyboard import KeySource, no_keys
from khepera.runtime.loop import Loop
from khepera.runtime.robot_io import RobotIO, check_battery
from khepera.runtime.summary import Summary
from khepera.runtime.supervisor import Expectations, Supervisor
from khepera.runtime.timing import ClockedPort, Timing, measure
from khepera.settings import Settings

Watcher = Callable[[Summary], contextlib.AbstractContextManager[Any]]


@dataclass(frozen=True)
class Connection:
    """How to reach the robot and how to follow the run. A bare port string stands for the defaults."""

    port: str | serial.SerialBase | Khepera  # An open Khepera is left open.
    baud: int | None = None  # probed if not given
    name: str | None = None  # the robot's, for the log
    unpaced: bool = False  # step as fast as the port answers; for emulators only
    trace: FilePath | None = None  # a file for every byte on the line
    timeout: float | None = None  # of one exchange; set from the measured line if not given
    keys: KeySource = no_keys
    watcher: Watcher = contextlib.nullcontext


class Session:
    """A robot that is connected and standing still, on a line that has been measured.

    Before a run, a job may change its `expectations`, and `top_speed`, to which the loop holds every command.
    """

    expectations = Expectations()

    def __init__(self, robot: Khepera, connection: Connection, settings: Settings, log: FilePath | None) -> None:
        self.robot = robot
        self.dialect = robot.dialect
        self.top_speed = robot.dialect.speed_units(settings.top_speed)
        if connection.unpaced:
            robot.step_by_command()
        self.budget = measure(robot)
        self.settings = settings
        self._connection = connection
        self._log = log
        self._notices: list[str] = []

    def settle_period(self, fixed: bool = False) -> float:
        """Choose a period that the line holds. A `fixed` one that it does not hold is an error."""
        wanted = self.settings.period
        period = wanted if self._connection.unpaced else self.budget.period_for(wanted, self.robot, fixed)
        if period != wanted:
            self.settings = replace(self.settings, period=period)
            self._notices.append(
                f"This line needs up to {self.budget.step * 1000:.0f} ms a step, so the period is "
                f"{period * 1000:g} ms, not {wanted * 1000:g}. To be faster: "
                f"{self.dialect.slow_line_advice(self.robot.baud)}."
            )
        self._slow_down_for_edges()
        return period

    def _slow_down_for_edges(self) -> None:
        settings = self.settings
        fastest = fastest_by_an_edge(settings.period, 0 if self._connection.unpaced else self.budget.step)
        if settings.edges and sees_edges(self.dialect) and self.top_speed > self.dialect.speed_units(fastest):
            self.settings, self.top_speed = replace(settings, top_speed=fastest), self.dialect.speed_units(fastest)
            self._notices.append(
                f"With this period and line, the robot can stop at the edge of a table from {fastest:.0f} mm/s, "
                "so that is its top speed. If it has walls all round, set `edges = false`."
            )

    def run(self, controller: Controller, steps: int | None, **header: Any) -> Summary:
        with self.loop(controller, steps, **header) as (loop, summary):
            loop.run()
        return summary

    @contextlib.contextmanager
    def loop(self, controller: Controller, steps: int | None, **header: Any) -> Iterator[tuple[Loop, Summary]]:
        if steps is not None and steps < 0:
            raise ValueError(f"steps cannot be negative, and is {steps}")
        connection, period = self._connection, self.settings.period
        check_battery(self.robot)
        self._slow_down_for_edges()
        path, timing = None if self._log is None else str(self._log), Timing(None if connection.unpaced else period)
        summary = Summary(controller, self.dialect, period, steps, timing, path, notices=self._notices)
        read_counters = self.budget.has_room_for_counters(timing.period)
        io = RobotIO(self.robot, period, connection.timeout or self.budget.timeout, read_counters)
        reset_motors = functools.partial(io.attempt, self.robot.reset_motors)
        supervisor = Supervisor(summary, self.settings, self.top_speed, self.expectations, reset_motors)
        with contextlib.ExitStack() as cleanup:
            self.header = self._header(header)
            cleanup.push(self._discard_false_log)
            log = None if path is None else cleanup.enter_context(LogWriter(path, self.header))
            cleanup.enter_context(connection.watcher(summary))
            yield cleanup.enter_context(Loop(io, summary, supervisor, log, connection.keys)), summary

    def _discard_false_log(self, _: object, error: BaseException | None, __: object) -> None:
        """Its few steps claim a period that they did not have."""
        if isinstance(error, ClockedPort) and self._log is not None and os.path.isfile(self._log):
            os.remove(self._log)

    def _header(self, more: dict[str, Any]) -> records.Header:
        robot, settings = self.robot, self.settings
        return records.new_header(
            robot=records.Robot(
                name=self._connection.name or robot.port,
                dialect=self.dialect.name,
                versions=list(robot.versions()),
                port=robot.port,
                baud=robot.baud,
                top_speed=self.top_speed,
            ),
            period=settings.period,
            paced=not self._connection.unpaced,
            settings=msgspec.to_builtins(settings),
            **more,
        )
