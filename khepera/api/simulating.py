"""Serves a simulated robot to other programs: `emulate` for any, and `grade` for one whose path is judged."""

import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
from dataclasses import dataclass

from khepera.errors import SettingsError
from khepera.evaluation.judges import mark_of
from khepera.files import FilePath, open_to_read
from khepera.settings import DEFAULT_ARENA, Arena, Settings, Source, load_arena, load_settings
from khepera.sim.emulator import Emulator
from khepera.sim.serving import PtyServer, Server, TcpServer
from khepera.sim.truth import JudgeFunction, TruePath, snapshot
from khepera.sim.wire import Wire

MAX_SECONDS = 36_000
_PATIENCE = 120.0  # seconds on the clock that a script gets beyond the robot's, in which to start and compile
_KEPT_OUTPUT = 10_000  # bytes
_POLL = 0.05  # seconds


@dataclass(frozen=True)
class Grade:
    mark: float
    path: TruePath
    ending: str  # "finished", "failed" or "timed out"
    output: str  # the end of what it printed, with any traceback


class _Watched(Emulator):
    """It has no clock, so a seed gives the same run on a busy computer as on an idle one."""

    def __init__(self, arena: Arena, settings: Settings, seed: int, steps: int) -> None:
        super().__init__(arena, settings, seed, clock=None)
        self.rows, self._steps = [snapshot(self.world)[0]], steps

    @property
    def is_over(self) -> bool:
        return len(self.rows) > self._steps

    def drive(self, left: float, right: float) -> None:
        super().drive(left, right)
        if not self.is_over:
            self.rows.append(snapshot(self.world, self.leds)[0])


def grade(
    script: FilePath,
    judge: JudgeFunction,
    arena: Source | Arena = DEFAULT_ARENA,
    *,
    arguments: Sequence[FilePath] = (),
    seconds: float = 300,
    seed: int = 0,
    settings: Settings | None = None,
) -> Grade:
    """Run `python SCRIPT ARGUMENTS... PORT` until it ends, or for so many seconds of robot time, and judge the path.

    The script has a process of its own, where it meets only the port. The seed picks the robot and its start.
    """
    settings = settings or load_settings()
    if not 0 < seconds <= MAX_SECONDS:
        raise SettingsError(f"`seconds` must be above 0 and at most {MAX_SECONDS}, not {seconds}.")
    open_to_read(script).close()
    robot = _Watched(load_arena(arena), settings, seed, round(seconds / settings.period))
    first_arena, deadline = robot.world.arena, time.perf_counter() + seconds + _PATIENCE
    with TcpServer(Wire(robot, settings.line, seed)) as server, tempfile.TemporaryFile() as output:
        command = [sys.executable, "-u", "-X", "utf8", os.path.abspath(script), *arguments, server.port]
        with subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=output, stderr=output) as process:
            try:
                while process.poll() is None and not robot.is_over and time.perf_counter() < deadline:
                    time.sleep(_POLL)
                ending = {None: "timed out", 0: "finished"}.get(process.poll(), "failed")
            finally:
                process.kill()
        output.seek(max(os.fstat(output.fileno()).st_size - _KEPT_OUTPUT, 0))
        printed = output.read().decode(errors="replace")
    path = TruePath.of(first_arena, robot.rows)
    return Grade(mark_of(judge, path), path, "timed out" if robot.is_over else ending, printed)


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
