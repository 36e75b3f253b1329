"""From a port's name to a session: the one place where a simulated robot is told from a real one."""

import contextlib
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from msgspec.structs import replace

from khepera.errors import FileError, MismatchError
from khepera.files import NEW_LOG, FilePath, check_output, same_file
from khepera.ports.addresses import SimAddress, is_simulated, parse_sim_url
from khepera.robot.driver import Khepera
from khepera.runtime.session import Connection, Session
from khepera.settings import Settings, Source, load_settings
from khepera.settings.schema import LONGEST_PERIOD, SHORTEST_PERIOD

if TYPE_CHECKING:
    from khepera.agents.base import Agent


def connection_to(port: str | Connection) -> Connection:
    return port if isinstance(port, Connection) else Connection(port)


def sim_address(port: str | Connection) -> SimAddress | None:
    address = connection_to(port).port
    return parse_sim_url(str(address)) if is_simulated(address) else None


def settings_for(port: str | Connection, *sources: Source, model: str | None = None) -> Settings:
    """The settings, with the model that a sim:// address names."""
    address = sim_address(port)
    return load_settings(*sources, model=model or (address.model if address else None))


def settings_under(agent: "Agent | None", settings: Settings) -> Settings:
    """A trained agent brings its period, speed and task."""
    if not agent:
        return settings
    own = agent.settings
    return check_period(replace(settings, period=own.period, top_speed=own.top_speed, task=own.task))


def check_period(settings: Settings) -> Settings:
    """For a period that comes from a policy or a log, which may hold any."""
    if not SHORTEST_PERIOD <= settings.period <= LONGEST_PERIOD:
        raise MismatchError(
            f"A period of {settings.period:g} s is no way to drive a robot: it must be from {SHORTEST_PERIOD:g} to "
            f"{LONGEST_PERIOD:g} s. Record again, or `import` the data with the right --period."
        )
    return settings


@contextlib.contextmanager
def connect(
    port: str | Connection, settings: Settings | None, log: FilePath | None = None, agent: "Agent | None" = None
) -> Iterator[Session]:
    """If a trained `agent` is to drive, the robot must suit it, and the line must hold its period."""
    connection = connection_to(port)
    settings = settings_under(agent, settings or settings_for(connection))
    if log is not None:
        check_output(log, NEW_LOG)
        if connection.trace is not None and same_file(log, connection.trace):
            raise FileError(f"The log and the trace are both {log}. Give each its own file.")
    with contextlib.ExitStack() as cleanup:
        if isinstance(robot := connection.port, Khepera):
            cleanup.callback(robot.end_supervision)
            cleanup.callback(setattr, robot.line, "timeout", robot.line.timeout)
        else:
            port = open_port(connection, settings)
            robot = cleanup.enter_context(Khepera(port, connection.baud, trace=connection.trace))
        session = Session(robot, connection, settings, log)
        if agent:
            session.settle_period(fixed=True)
            agent.policy.check_fits(session.dialect)
        yield session


def open_port(connection: Connection, settings: Settings) -> Any:
    """A simulated robot is built from the settings, which an address alone cannot carry."""
    if not is_simulated(connection.port):
        return connection.port
    from khepera.ports.protocol_sim import Serial

    simulated = Serial()
    simulated.port, simulated.settings, simulated.unpaced = str(connection.port), settings, connection.unpaced
    return simulated
