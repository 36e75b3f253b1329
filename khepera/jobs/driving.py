"""The jobs that move a robot: `collect`, `run`, and `drive` for a controller of your own."""

import contextlib
import secrets
from collections.abc import Callable
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any

import msgspec
from msgspec.structs import replace

from khepera.control.controller import Controller
from khepera.control.explorer import Explorer
from khepera.control.keyboard import KeySource, no_keys
from khepera.control.loop import Loop, Tally, counters_fit
from khepera.control.pacer import Pacer
from khepera.errors import SettingsError
from khepera.files import LOG_FORMAT, FilePath
from khepera.logs import records
from khepera.logs.writer import LogWriter, check_new_log
from khepera.policies.methods import load_policy, pilot_for
from khepera.policies.pilot import PilotController
from khepera.policies.policy import Policy
from khepera.robot.driver import Khepera
from khepera.settings import Settings, load_settings
from khepera.version import VERSION

Watcher = Callable[[Tally], contextlib.AbstractContextManager[Any]]


@dataclass(frozen=True)
class Connection:
    """How to reach the robot and how to follow the run. A bare port string stands for the defaults."""

    port: str
    baud: int | None = None  # probed if not given
    name: str | None = None  # the robot's, for the log
    unpaced: bool = False  # step as fast as the port answers; for emulators only
    keys: KeySource = no_keys
    watcher: Watcher = contextlib.nullcontext


def collect(
    port: str | Connection,
    out: FilePath,
    *,
    steps: int | None = None,
    seed: int | None = None,
    settings: Settings | None = None,
) -> Tally:
    """Explore at random and record a log. Without a seed, a new one is drawn and recorded."""
    connection, settings = _resolved(port, settings)
    chosen = secrets.randbelow(1 << 31) if seed is None else seed
    return _session(
        connection,
        settings,
        lambda robot: Explorer(robot.dialect, settings, chosen),
        settings.collect.steps if steps is None else steps,
        out,
        command="collect",
        seed=chosen,
    )


def run(
    policy: FilePath | Policy,
    port: str | Connection,
    *,
    steps: int | None = None,
    log: FilePath | None = None,
    keep_going: bool = False,
    settings: Settings | None = None,
) -> Tally:
    """Drive by a policy until it arrives. The result's `outcome` is then "arrived"."""
    connection, settings = _resolved(port, settings)
    loaded = load_policy(policy, settings)
    about = loaded.metadata

    def controller(robot: Khepera) -> Controller:
        loaded.check_fits(robot.dialect)
        return PilotController(pilot_for(loaded), keep_going)

    settings = replace(settings, period=about.period, robot=replace(settings.robot, top_speed=about.top_speed))
    header = {"command": "run", "policy": loaded.fingerprint, "keep_going": keep_going}
    return _session(connection, settings, controller, steps, log, **header)


def drive(
    controller: Controller,
    port: str | Connection,
    *,
    steps: int | None = None,
    log: FilePath | None = None,
    settings: Settings | None = None,
) -> Tally:
    """Run any controller on the loop."""
    return _session(*_resolved(port, settings), lambda _robot: controller, steps, log, command="drive")


def _resolved(port: str | Connection, settings: Settings | None) -> tuple[Connection, Settings]:
    connection = port if isinstance(port, Connection) else Connection(port)
    return connection, settings or load_settings(model=model_in(connection.port))


def model_in(port: str) -> str | None:
    """The robot model that a sim:// address names."""
    from khepera.ports.protocol_sim import parse_url

    return parse_url(port)[1].get("model") if _is_simulated(port) else None


def _is_simulated(port: str) -> bool:
    return port.lower().startswith("sim://")


def _connect(connection: Connection, settings: Settings) -> Khepera:
    if not _is_simulated(connection.port):
        return Khepera(connection.port, connection.baud)
    from khepera.ports.protocol_sim import Serial

    simulated = Serial()
    simulated.port, simulated.settings, simulated.unpaced = connection.port, settings, connection.unpaced
    return Khepera(simulated, connection.baud)


def _session(
    connection: Connection,
    settings: Settings,
    make_controller: Callable[[Khepera], Controller],
    steps: int | None,
    log: FilePath | None,
    **header: Any,
) -> Tally:
    if steps is not None and steps < 0:
        raise ValueError(f"steps cannot be negative, and is {steps}")
    if log is not None:
        check_new_log(log)
    with _connect(connection, settings) as robot, contextlib.ExitStack() as cleanup:
        if settings.robot.top_speed > robot.dialect.max_speed:
            raise SettingsError(f"`robot.top_speed` is over this robot's limit. Set {robot.dialect.max_speed} or less.")
        tally = Tally(make_controller(robot), steps)
        period = None if connection.unpaced else settings.period
        read_counters = counters_fit(robot, period)
        writer = None
        if log is not None:
            writer = cleanup.enter_context(LogWriter(log, _header(robot, connection, settings, header)))
        cleanup.enter_context(connection.watcher(tally))
        pacer = None if period is None else Pacer(period)
        Loop(robot, tally, pacer=pacer, log=writer, keys=connection.keys, read_counters=read_counters).run()
    return tally


def _header(robot: Khepera, connection: Connection, settings: Settings, more: dict[str, Any]) -> records.Header:
    return records.Header(
        format=LOG_FORMAT,
        version=records.VERSION,
        program=VERSION,
        created=datetime.now(UTC).isoformat(timespec="seconds"),
        robot=records.Robot(
            name=connection.name or robot.port,
            dialect=robot.dialect.name,
            versions=list(robot.versions()),
            port=robot.port,
            baud=robot.baud,
            top_speed=settings.robot.top_speed,
        ),
        period=settings.period,
        paced=not connection.unpaced,
        settings=msgspec.to_builtins(settings),
        **more,
    )
