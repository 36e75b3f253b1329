"""The guard: a process of its own that stops the wheels when the driver's process dies, hangs or is frozen.

It runs as a script on the bare standard library, so that it starts fast and shares no fate with the driver's imports.
It inherits the open port and never opens one. It says nothing on the line while the driver is healthy.
"""

import contextlib
import json
import os
import queue
import select
import signal
import socket
import sys
import threading
import time
from typing import Any

# From the driver, one byte each. End of file means that it has died.
BEAT, MOVING, HALTED, STOP_NOW, YIELD, QUIT = (bytes([letter]) for letter in b".mhsyq")
# To the driver.
READY, YIELDED, STOP_REQUESTED = (bytes([letter]) for letter in b"RYS")

SILENCE = 0.45  # seconds without a beat that mean a hang
GIVE_UP = 2.0  # seconds of stops that get no answer
_POLL = 0.02
_REPEAT = 0.06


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

    class SharedSocket(Stream):
        def __init__(self, share: str) -> None:
            self._socket = socket.fromshare(bytes.fromhex(share))

        def write(self, data: bytes) -> None:
            self._socket.send(data)

        def read(self, timeout: float) -> bytes:
            return self._socket.recv(4096) if select.select([self._socket], [], [], timeout)[0] else b""

    class SharedHandle(Stream):
        """A COM port. The read timeout that the driver set belongs to the device, so it holds here too."""

        def __init__(self, parent: int, handle: int) -> None:
            owner = _winapi.OpenProcess(_winapi.PROCESS_DUP_HANDLE, False, parent)
            here = _winapi.GetCurrentProcess()
            self._handle = _winapi.DuplicateHandle(owner, handle, here, 0, False, _winapi.DUPLICATE_SAME_ACCESS)

        def write(self, data: bytes) -> None:
            _winapi.WriteFile(self._handle, data, overlapped=True)[0].GetOverlappedResult(True)

        def read(self, timeout: float) -> bytes:
            pending = _winapi.ReadFile(self._handle, 4096, overlapped=True)[0]
            pending.GetOverlappedResult(True)
            return pending.getbuffer() or b""

    def _stream(job: dict[str, Any]) -> Stream:
        return SharedSocket(job["share"]) if "share" in job else SharedHandle(job["parent"], job["handle"])

else:

    def _stream(job: dict[str, Any]) -> Stream:
        return Stream(job["handle"])


class Guard:
    def __init__(self, job: dict[str, Any]) -> None:
        self._job = job
        self._stream = _stream(job)
        self._messages: queue.SimpleQueue[bytes] = queue.SimpleQueue()
        self._driver_is_back = threading.Event()
        self._last_request = self._request_stamp()

    def run(self) -> None:
        threading.Thread(target=self._listen, daemon=True).start()
        signal.signal(signal.SIGTERM, lambda *_: self._messages.put(b""))
        _tell(READY)
        moving, stopped_already, last_word = False, False, time.monotonic()
        while (message := self._next_message()) != QUIT:
            if message == b"":
                if moving:
                    self._stop()
                return
            if message is not None:
                moving = message == MOVING or (moving and message != HALTED)
                stopped_already, last_word = False, time.monotonic()
            if message == YIELD:
                self._driver_is_back.clear()
                _tell(YIELDED)
            silent = time.monotonic() - last_word > SILENCE and not stopped_already
            if moving and (silent or message == STOP_NOW):
                self._stop()
                stopped_already = True
            self._serve_request()

    def _listen(self) -> None:
        while received := os.read(0, 256):
            for message in (bytes([letter]) for letter in received):
                if message in (YIELD, QUIT):
                    self._driver_is_back.set()
                self._messages.put(message)
        self._messages.put(b"")

    def _next_message(self) -> bytes | None:
        try:
            return self._messages.get(timeout=_POLL)
        except queue.Empty:
            # A fork of the driver may keep the pipe open after its death.
            return b"" if sys.platform != "win32" and os.getppid() != self._job["parent"] else None

    def _request_stamp(self) -> int | None:
        try:
            return os.stat(self._job["request"]).st_mtime_ns
        except OSError:
            return None

    def _serve_request(self) -> None:
        """`khepera stop` asks by making a file, and takes the file's removal for done."""
        if (stamp := self._request_stamp()) in (None, self._last_request):
            return
        self._last_request = stamp
        _tell(STOP_REQUESTED)
        self._stop()
        with contextlib.suppress(OSError):
            os.remove(self._job["request"])

    def _stop(self) -> None:
        """End any half-sent line, then repeat the stop. One answer may be an old one, so two are wanted."""
        stop, answers, events = self._job["stop"].encode(), 0, []
        line, deadline = b"\n" + stop, time.monotonic() + GIVE_UP
        while answers < 2 and time.monotonic() < deadline and not self._driver_is_back.is_set():
            heard, repeat = b"", time.monotonic() + _REPEAT
            try:
                self._stream.write(line)
                events.append(f"{time.time():.6f} guard-sent {line!r}\n")
                while not (answered := b"d" in heard.split(b"\n")[:-1]) and time.monotonic() < repeat:
                    if received := self._stream.read(_POLL):
                        events.append(f"{time.time():.6f} guard-got {received!r}\n")
                        heard += received.replace(b"\r", b"")
                answers += answered
                line = stop
            except BlockingIOError:
                time.sleep(_POLL)
            except OSError:  # The port is gone for good; a new one would have another descriptor.
                break
        if self._job["trace"]:
            with contextlib.suppress(OSError), open(self._job["trace"], "a") as trace:
                trace.writelines(events)


def _tell(message: bytes) -> None:
    with contextlib.suppress(OSError):
        os.write(1, message)


def main() -> None:
    for name in ("SIGINT", "SIGHUP", "SIGBREAK"):
        if hasattr(signal, name):
            signal.signal(getattr(signal, name), signal.SIG_IGN)
    _tell(f"{os.getpid()}\n".encode())
    if job := sys.stdin.buffer.readline():
        Guard(json.loads(job)).run()


if __name__ == "__main__":
    main()
