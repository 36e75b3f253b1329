"""Serves a simulated robot to any program."""

import sys

from khepera.settings import DEFAULT_ARENA, Arena, Settings, Source, load_arena, load_settings
from khepera.sim.emulator import Emulator
from khepera.sim.serving import PtyServer, Server, TcpServer
from khepera.sim.wire import Wire


def emulate(
    arena: Source | Arena = DEFAULT_ARENA, *, tcp: int | None = None, seed: int = 0, settings: Settings | None = None
) -> Server:
    """A robot on a new pseudo-terminal, or on a loopback TCP port: `with emulate() as server:`, then `server.port`.

    Windows has no pseudo-terminals, so there it is always TCP.
    """
    settings = settings or load_settings()
    emulator = Emulator(load_arena(arena), settings, seed)
    wire = Wire(emulator, settings.line, seed)
    return PtyServer(wire) if tcp is None and sys.platform != "win32" else TcpServer(wire, tcp or 0)
