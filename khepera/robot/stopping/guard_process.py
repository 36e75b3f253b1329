"""The guard: a process of its own that stops the wheels when the driver's process dies, hangs or is frozen.

It runs as a script on the bare standard library, so that it starts fast and shares no fate with the driver's imports.
It inherits the open port and never opens one. It says nothing on the line while the driver is healthy.
"""

import contextlib
import itertools
import json
import os
import queue
import re
import select
import signal
import socket
import sys
import threading
import time
from collections.abc import Iterable
from typing import Any

# From the driver, one byte each. End of file means that it has died, and counts as QUIT.
BEAT, MOVING, HALTED, STOP_NOW, YIELD, QUIT = b".", b"m", b"h", b"s", b"y", b"q"
# To the driver.
READY, YIELDED, STOP_REQUESTED = b"r", b"k", b"!"
# To `khepera stop`, in the file with which it asks.
TAKEN, CONFIRMED = b"t", b"c"
REQUEST_PREFIX = "khepera-stop-"

SILENCE = 0.45  # seconds without a beat that mean a hang; the robot goes 36 mm in them
GIVE_UP = 2.0  # seconds of stops that get no answer
_POLL = 0.01  # seconds; a tenth of a step
_REPEAT = 0.06  # seconds to wait for an answer; what a short exchange takes at 9600 baud, and an adapter's delay
_STUCK_MILLISECONDS = 250  # of one read or write; ten times what a command takes at 9600 baud
_LONGEST_SURVIVAL = 3 * GIVE_UP  # seconds after the driver's death: a stop under way, the last stop, and a margin
_COARSEST_STAMP = 2.0  # seconds within which two changes of a folder may leave it the same time stamp


def requests_in(folder: str, tags: Iterable[str]) -> set[str]:
    """The files that ask for a port with one of these tags to be stopped."""
    try:
        names = [name for name in os.listdir(folder) if name.startswith(REQUEST_PREFIX)]
    except OSError:
        return set()
    return {name for name in names if not set(tags).isdisjoint(name.split("-")[3:])}


class Stream:
    """A serial device or a socket."""

    def __init__(self, descriptor: int) -> None:
        self._descriptor = descriptor

    def write(self, data: bytes) -> None:
        os.write(self._descriptor, data)

    def read(self, timeout: float) -> bytes:
        return os.read(self._descriptor, 4096) if select.select([self._descriptor], [], [], timeout)[0] else b""


if sys.platform == "win32":
    import _winapi
    import ctypes

    class SharedSocket(Stream):
        def __init__(self, share: str) -> None:
            self._socket = socket.fromshare(bytes.fromhex(share))

        def write(self, data: bytes) -> None:
            self._socket.send(data)

        def read(self, timeout: float) -> bytes:
            return self._socket.recv(4096) if select.select([self._socket], [], [], timeout)[0] else b""

    class SharedHandle(Stream):
        """A COM port. Some adapters' drivers ignore the port's timeouts, so every wait here has its own."""

        def __init__(self, parent: int, handle: int) -> None:
            owner = _winapi.OpenProcess(_winapi.PROCESS_DUP_HANDLE, False, parent)
            here = _winapi.GetCurrentProcess()
            self._handle = _winapi.DuplicateHandle(owner, handle, here, 0, False, _winapi.DUPLICATE_SAME_ACCESS)

        def write(self, data: bytes) -> None:
            self._finish(_winapi.WriteFile(self._handle, data, overlapped=True)[0])

        def read(self, timeout: float) -> bytes:
            status = (ctypes.c_uint32 * 3)()  # COMSTAT: flags, bytes that have come, bytes still to go
            errors = ctypes.byref(ctypes.c_uint32())
            if not ctypes.windll.kernel32.ClearCommError(ctypes.c_void_p(self._handle), errors, status):
                raise ctypes.WinError()
            if not status[1]:
                time.sleep(timeout / 5)
                return b""
            self._finish(pending := _winapi.ReadFile(self._handle, status[1], overlapped=True)[0])
            return pending.getbuffer() or b""

        @staticmethod
        def _finish(pending: _winapi.Overlapped) -> None:
            if _winapi.WaitForSingleObject(pending.event, _STUCK_MILLISECONDS) == _winapi.WAIT_TIMEOUT:
                pending.cancel()
                raise BlockingIOError
            pending.GetOverlappedResult(False)


class Guard:
    def __init__(self, job: dict[str, Any]) -> None:
        self._job = job
        self._stream = Stream(job["handle"])
        if sys.platform == "win32":
            self._stream = SharedSocket(job["share"]) if "share" in job else SharedHandle(job["parent"], job["handle"])
        self._messages: queue.SimpleQueue[bytes] = queue.SimpleQueue()
        self._driver_is_back = threading.Event()
        self._seen_requests = set(job["old_requests"])
        self._open_requests: set[str] = set()
        self._folder_stamp = self._next_look = 0.0
        self._script = [(line.encode(), re.compile(reply.encode())) for line, reply in job["script"]]

    def run(self) -> None:
        threading.Thread(target=self._listen, daemon=True).start()
        signal.signal(signal.SIGTERM, lambda *_: self._messages.put(QUIT))
        _tell(READY)
        moving, stopped_already, last_word = False, False, time.perf_counter()
        while (message := self._next_message()) != QUIT:
            if message is not None:
                moving = message == MOVING or (moving and message != HALTED)
                stopped_already, last_word = False, time.perf_counter()
            if message == YIELD:
                self._driver_is_back.clear()
                _tell(YIELDED)
            silent = time.perf_counter() - last_word > SILENCE and not stopped_already
            if moving and (silent or message == STOP_NOW):
                self._stop()
                stopped_already = silent  # After a signal, another thread may yet get one command in.
            if self._take_requests():
                moving = True
                self._stop()
        if moving:
            self._stop()
        else:
            self._answer_requests(CONFIRMED)  # The driver says HALTED only after a stop that was confirmed.

    def _listen(self) -> None:
        while received := os.read(0, 256):
            for message in (bytes([letter]) for letter in received):
                if message == YIELD:
                    self._driver_is_back.set()
                self._messages.put(message)
        self._messages.put(QUIT)
        time.sleep(_LONGEST_SURVIVAL)
        os._exit(1)  # A device that hangs must not leave its port held for ever.

    def _next_message(self) -> bytes | None:
        try:
            return self._messages.get(timeout=_POLL)
        except queue.Empty:
            # A fork of the driver may keep the pipe open after its death.
            return QUIT if sys.platform != "win32" and os.getppid() != self._job["parent"] else None

    def _take_requests(self) -> bool:
        """Whether `khepera stop` has asked since the last look. A folder that has not changed is not listed."""
        if time.perf_counter() < self._next_look:
            return False
        self._next_look = time.perf_counter() + _POLL / 2
        with contextlib.suppress(OSError):
            last, self._folder_stamp = self._folder_stamp, os.stat(self._job["folder"]).st_mtime
            if last == self._folder_stamp and time.time() > last + _COARSEST_STAMP:
                return False
        if new := requests_in(self._job["folder"], self._job["tags"]) - self._seen_requests:
            self._seen_requests |= new
            self._open_requests |= new
            _tell(STOP_REQUESTED)
            self._answer_requests(TAKEN)
        return bool(new)

    def _answer_requests(self, answer: bytes) -> None:
        # Anyone may put anything in that folder, so no link is followed and no pipe waited for.
        flags = os.O_WRONLY | os.O_APPEND | getattr(os, "O_NOFOLLOW", 0) | getattr(os, "O_NONBLOCK", 0)
        for name in self._open_requests:
            with (
                contextlib.suppress(OSError),
                open(os.open(os.path.join(self._job["folder"], name), flags), "wb") as file,
            ):
                file.write(TAKEN + answer)  # The first answer may have come before the file could be written.

    def _stop(self) -> None:
        """End any half-sent line, then go round the dialect's script until each line has had its answer, in order.

        Each round leaves one level of a robot's built-in driving, which K-Team's servers nest.
        """
        events: list[str] = []
        stop, answered, heard = self._script[0][0], 0, b""
        lines = itertools.chain([b"\n" + stop], itertools.cycle([line for line, _ in self._script[1:]]))
        line, deadline = b"", time.perf_counter() + GIVE_UP

        def done() -> bool:
            return answered == len(self._script) or time.perf_counter() > deadline or self._driver_is_back.is_set()

        while not (line.endswith(stop) and done()):
            line = stop if line and done() else next(lines)
            replies: list[bytes] = []
            repeat = time.perf_counter() + _REPEAT
            try:
                self._stream.write(line)
                events.append(f"{time.time():.6f} guard-sent {line!r}\n")
                while not replies and time.perf_counter() < repeat and not self._driver_is_back.is_set():
                    if received := self._stream.read(_POLL):
                        events.append(f"{time.time():.6f} guard-got {received!r}\n")
                        *replies, heard = (heard + received).split(b"\n")
            except BlockingIOError:
                time.sleep(_POLL)
            except OSError:  # The port is gone for good; a new one would have another descriptor.
                break
            for reply in replies:
                answered += answered < len(self._script) and self._confirms(answered, reply + b"\n")
        if answered == len(self._script):
            self._answer_requests(CONFIRMED)
        if self._job["trace"]:
            with contextlib.suppress(OSError), open(self._job["trace"], "a") as trace:
                trace.writelines(events)

    def _confirms(self, step: int, reply: bytes) -> bool:
        """The only values that the script asks for are the wheels' speeds."""
        match = self._script[step][1].fullmatch(reply)
        return match is not None and all(abs(int(speed)) <= self._job["still"] for speed in match.groups())


def _tell(message: bytes) -> None:
    with contextlib.suppress(OSError):
        os.write(1, message)


def main() -> None:
    for name in ("SIGINT", "SIGHUP", "SIGBREAK"):
        if hasattr(signal, name):
            signal.signal(getattr(signal, name), signal.SIG_IGN)
    _tell(f"{os.getpid()}\n".encode())
    with open(0, "rb", closefd=False) as driver:  # On Windows it has no sys.stdin.
        job = driver.readline()
    if job:
        Guard(json.loads(job)).run()


if __name__ == "__main__":
    main()
