"""`ui`: connects to a robot or makes a simulated one, and serves its live page."""

import contextlib
import dataclasses
import sys
from collections.abc import Callable
from pathlib import Path

from msgspec.structs import replace

from khepera.agents.base import Agent
from khepera.agents.loading import load_agent, load_policy
from khepera.api.connecting import connection_to, open_port, settings_for, settings_under
from khepera.evaluation.twins import arena_for, robot_for
from khepera.files import FilePath
from khepera.live.agenda import Agenda
from khepera.live.arena_editor import ArenaEditor
from khepera.live.folder import Folder
from khepera.live.messages import FASTEST
from khepera.live.server import PageServer, listen
from khepera.live.station import Station
from khepera.ports.addresses import is_simulated
from khepera.ports.protocol_sim import Serial
from khepera.runtime.session import Connection
from khepera.settings import Settings
from khepera.sim.emulator import Emulator
from khepera.sim.maze import world_of
from khepera.sim.wire import Wire

FIRST_ARENA = "sim://rooms"
_TURN = 0.0005  # seconds for which the server's thread can keep the robot's waiting


def ui(
    policy: FilePath | None = None,
    port: str | Connection | None = None,
    *,
    folder: FilePath = ".",
    host: str = "127.0.0.1",
    http_port: int = 0,
    settings: Settings | None = None,
    ready: Callable[[str], object] = print,
) -> None:
    """Serve the live page until Ctrl-C. `ready` is given its address, which holds the token.

    Without a port the robot is simulated, in the policy's arena if there is one. The page saves its files in `folder`.
    """
    connection = connection_to(port or "")
    has_port = bool(connection.port)
    connection = dataclasses.replace(connection, port=connection.port or FIRST_ARENA)
    settings = settings or settings_for(connection)
    agent = None if policy is None else load_agent(load_policy(policy), settings)
    settings = settings_under(agent, settings)
    with contextlib.ExitStack() as cleanup:
        listener = cleanup.enter_context(listen(host, http_port))
        editor, pace = None, FASTEST if connection.unpaced else None
        if is_simulated(connection.port):  # It moves a step for each command, so that the page can set its pace.
            line = open_port(dataclasses.replace(connection, unpaced=True), settings)
            if agent and not has_port:
                _put_twin_on(line, agent, settings)
            line.open()
            line.close()
            connection = dataclasses.replace(connection, port=line, unpaced=True)
            editor, pace = ArenaEditor(line.wire.emulator.world), pace or 1
        file = None if policy is None else Path(policy)
        station = Station(Agenda(editor, pace), connection, settings, file, Folder(folder))
        cleanup.callback(station.close)
        station.connect()
        cleanup.callback(sys.setswitchinterval, sys.getswitchinterval())
        sys.setswitchinterval(_TURN)
        server = PageServer(station, listener, host)
        with server.serving():
            ready(server.address)
            station.run()


def _put_twin_on(line: Serial, agent: Agent, settings: Settings) -> None:
    """The robot and the arena in which `evaluate` would score the policy."""
    arena, name = arena_for(agent)
    model, body = robot_for(agent.policy, settings)
    emulator = Emulator(
        arena, replace(settings, robot=model), 0, None, lambda plan, _, *rest: world_of(plan, body, *rest)
    )
    line.port, line.wire = f"sim://{name}", Wire(emulator, settings.line)
