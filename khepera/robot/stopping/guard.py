"""The driver's side of the guard process."""

import contextlib
import json
import os
import subprocess
import sys
import threading
import time
from collections.abc import Callable

from khepera.errors import PortError
from khepera.robot.dialects import Dialect
from khepera.robot.link import Link
from khepera.robot.stopping import guard_process as protocol
from khepera.robot.stopping.requests import FOLDER

_BEAT_SECONDS = 0.025  # An unpaced loop would otherwise spend its time on beats.
_FREEZE = protocol.SILENCE - 0.05  # Shorter than the guard's patience, so that no stop of its goes unnoticed.

if sys.platform == "win32":
    from khepera.robot.stopping.guard_launcher import GuardProcess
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


class Guard:
    """Beats come from a thread, unless a control loop `is_supervising`: then its own hang must show."""

    def __init__(
        self,
        link: Link,
        dialect: Dialect,
        tags: set[str],
        old_requests: set[str],
        is_supervising: Callable[[], bool],
        on_request: Callable[[], None],
    ) -> None:
        self._is_supervising, self._on_request = is_supervising, on_request
        self._tripped = False  # the guard may have spoken on the line
        self._moving = False
        self._gone, self._yielded = threading.Event(), threading.Event()
        proof = [dialect.end_autonomy, dialect.stop, dialect.speeds] if dialect.end_autonomy else []
        script = [dialect.stop, *proof, dialect.stop]  # The first answer may be an old one, so there are two stops.
        port = link.handle
        job = {
            "handle": (handle := port if isinstance(port, int) else port.fileno()),
            "script": [[request.line.decode(), request.reply.pattern.decode()] for request in script],
            "still": dialect.still,
            "folder": FOLDER,
            "tags": sorted(tags),
            "old_requests": sorted(old_requests),
            "trace": link.trace,
            "parent": os.getpid(),
        }
        try:
            self._process = GuardProcess(handle)
            if sys.platform == "win32" and not isinstance(port, int):
                job["share"] = port.share(self._process.pid).hex()
            self._process.stdin.write(json.dumps(job).encode() + b"\n")
            if self._process.stdout.read(1) != protocol.READY:
                raise ValueError("not ready")
        except (OSError, ValueError) as error:
            cause = error if isinstance(error, OSError) else "it ended at once"
            raise PortError(
                f"Cannot start the guard process that stops the robot after a crash ({cause}). "
                f"Check that {sys.executable} may be run."
            ) from error
        self._last_beat = time.perf_counter()
        for task in (self._listen, self._keep_beating):
            threading.Thread(target=task, daemon=True).start()

    @property
    def alive(self) -> bool:
        return not self._gone.is_set()

    def beat(self) -> None:
        now = time.perf_counter()
        if (silence := now - self._last_beat) > _BEAT_SECONDS:
            self._tripped |= silence > _FREEZE
            self._last_beat = now
            self._tell(protocol.BEAT)

    def set_moving(self, moving: bool) -> None:
        """Say so before a command that moves the wheels, and after a stop that was confirmed."""
        if moving != self._moving:
            self._moving = moving
            self._tell(protocol.MOVING if moving else protocol.HALTED)

    def stop_now(self) -> None:
        """Safe in a signal handler, whatever the driver was doing."""
        self._tripped = True
        self._tell(protocol.STOP_NOW)

    def take_back_line(self) -> bool:
        """Beat and, if the guard may have spoken, wait until it is quiet. Returns whether it may have."""
        self.beat()
        if not self._tripped:
            return False
        self._yielded.clear()
        self._last_beat, self._tripped = time.perf_counter(), False
        self._tell(protocol.YIELD)
        if self.alive:
            self._yielded.wait(protocol.GIVE_UP)
        self._last_beat = time.perf_counter()
        return True

    def close(self) -> None:
        """If no stop was confirmed, the guard makes its own attempts before it goes."""
        self._tell(protocol.QUIT)
        with contextlib.suppress(OSError):
            self._process.stdin.close()
        self._gone.wait(protocol.GIVE_UP + 1)
        self._process.end()

    def _tell(self, message: bytes) -> None:
        with contextlib.suppress(OSError, ValueError):  # `alive` tells of a guard that has gone.
            self._process.stdin.write(message)

    def _listen(self) -> None:
        with self._process.stdout as messages:
            while message := messages.read(1):
                if message == protocol.STOP_REQUESTED:
                    self._tripped = self._moving = True  # It waits to hear of a stop made after the request.
                    self._on_request()
                else:
                    self._yielded.set()
        self._gone.set()
        self._yielded.set()

    def _keep_beating(self) -> None:
        while not self._gone.wait(2 * _BEAT_SECONDS):
            if not self._is_supervising():
                self.beat()
