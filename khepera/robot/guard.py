"""The driver's side of the guard process."""

import contextlib
import json
import os
import subprocess
import sys
import threading
import time
from collections.abc import Callable
from typing import Any

from khepera.errors import PortError
from khepera.robot import guard_process as protocol
from khepera.robot.dialects import Dialect
from khepera.robot.link import Link
from khepera.robot.stop_requests import FOLDER

_BEAT_SECONDS = 0.025  # An unpaced loop would otherwise spend its time on beats.
_FREEZE = protocol.SILENCE - 0.05  # Shorter than the guard's patience, so that no stop of its goes unnoticed.

if sys.platform == "win32":
    from khepera.robot.guard_launcher import GuardProcess
else:

    class GuardProcess:
        """In a session of its own, so that no signal to the driver's process group reaches it."""

        def __init__(self, port: int) -> None:
            self._child = subprocess.Popen(
                [sys.executable, "-I", "-S", protocol.__file__],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.DEVNULL,
                bufsize=0,
                pass_fds=[port],
                start_new_session=True,
            )
            assert self._child.stdin and self._child.stdout
            self.stdin, self.stdout = self._child.stdin, self._child.stdout
            self.pid = int(self.stdout.readline())

        def end(self) -> None:
            """Returns once the port is free."""
            self._child.kill()
            self._child.wait()


def _underlying(port: Any) -> Any:
    """The socket, or the system's handle of the device. None for a port that lives in this process."""
    holders = ("_port_handle", "fd", "_socket")  # pySerial's own names, on Windows, on POSIX and on a network
    return next((getattr(port, name) for name in holders if hasattr(port, name)), None)


def guard_for(
    link: Link, dialect: Dialect, tags: set[str], old_requests: set[str], on_request: Callable[[], None]
) -> "Guard | None":
    """A simulated or replayed robot dies with this process, so it needs none."""
    if _underlying(link.port) is None:
        return None
    proof = [dialect.end_autonomy, dialect.stop, dialect.speeds] if dialect.end_autonomy else []
    # The first answer may be an old one, so there are always two stops.
    script = [dialect.stop, *proof, dialect.stop]
    job = {
        "script": [[request.line.decode(), request.reply.pattern.decode()] for request in script],
        "still": dialect.still,
        "folder": FOLDER,
        "tags": sorted(tags),
        "old_requests": sorted(old_requests),
        "trace": link.trace.path if link.trace else None,
        "parent": os.getpid(),
    }
    return Guard(link, job, on_request)


class Guard:
    def __init__(self, link: Link, job: dict[str, Any], on_request: Callable[[], None]) -> None:
        self.tripped = False  # the guard may have spoken on the line
        self.left_a_stop_unfinished = False  # when it last gave the line back
        self.beats_by_itself = True  # A control loop turns this off, so that its own hang shows.
        self._on_request = on_request
        self._moving = False
        self._gone = threading.Event()
        self._yielded = threading.Event()
        try:
            self._start(_underlying(link.port), job)
        except (OSError, ValueError) as error:
            cause = error if isinstance(error, OSError) else "it ended at once"
            raise PortError(
                f"Cannot start the guard process that stops the robot after a crash ({cause}). "
                f"Check that {sys.executable} may be run."
            ) from error
        self._last_beat = time.perf_counter()
        for task in (self._listen, self._keep_beating):
            threading.Thread(target=task, daemon=True).start()

    def _start(self, port: Any, job: dict[str, Any]) -> None:
        handle = port if isinstance(port, int) else port.fileno()
        self._process = GuardProcess(handle)
        self.pid, self._to_guard, self._from_guard = self._process.pid, self._process.stdin, self._process.stdout
        if sys.platform == "win32" and not isinstance(port, int):
            job["share"] = port.share(self.pid).hex()
        self._to_guard.write(json.dumps(job | {"handle": handle}).encode() + b"\n")
        if self._from_guard.read(1) != protocol.READY:
            raise ValueError("not ready")

    @property
    def alive(self) -> bool:
        return not self._gone.is_set()

    def beat(self) -> None:
        now = time.perf_counter()
        if (silence := now - self._last_beat) > _BEAT_SECONDS:
            self.tripped |= silence > _FREEZE
            self._last_beat = now
            self._tell(protocol.BEAT)

    def set_moving(self, moving: bool) -> None:
        """Say so before a command that moves the wheels, and after a stop that was confirmed."""
        if moving != self._moving:
            self._moving = moving
            self._tell(protocol.MOVING if moving else protocol.HALTED)

    def stop_now(self) -> None:
        """Safe in a signal handler, whatever the driver was doing."""
        self.tripped = True
        self._tell(protocol.STOP_NOW)

    def take_back_line(self) -> None:
        self._yielded.clear()
        self._last_beat, self.tripped = time.perf_counter(), False
        self._tell(protocol.YIELD)
        if self.alive:
            self._yielded.wait(protocol.GIVE_UP)
        self._last_beat = time.perf_counter()

    def close(self) -> None:
        """If no stop was confirmed, the guard makes its own attempts before it goes."""
        if not self._moving:
            self._tell(protocol.QUIT)
        with contextlib.suppress(OSError):
            self._to_guard.close()
        self._gone.wait(protocol.GIVE_UP + 1)
        self._process.end()

    def _tell(self, message: bytes) -> None:
        with contextlib.suppress(OSError, ValueError):  # `alive` tells of a guard that has gone.
            self._to_guard.write(message)

    def _listen(self) -> None:
        with self._from_guard:
            while message := self._from_guard.read(1):
                if message == protocol.STOP_REQUESTED:
                    self.tripped = self._moving = True  # It waits to hear of a stop made after the request.
                    self._on_request()
                else:
                    self.left_a_stop_unfinished = message == protocol.YIELDED_EARLY
                    self._yielded.set()
        self._gone.set()
        self._yielded.set()

    def _keep_beating(self) -> None:
        while not self._gone.wait(2 * _BEAT_SECONDS):
            if self.beats_by_itself:
                self.beat()
