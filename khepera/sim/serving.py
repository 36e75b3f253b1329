"""Serves an emulator to other programs, on a pseudo-terminal or a loopback TCP port."""

import contextlib
import os
import select
import socket
import sys
import tempfile
import threading
import time
from typing import Self

from khepera.errors import PortError
from khepera.sim.wire import Wire

_IDLE = 0.02  # seconds between looks at the clock while no client speaks
_GIBBERISH = b"\xf8\x80\x00"  # what a client hears at the wrong baud rate


class Server:
    """`port` is what a client opens. `serve` blocks; a `with` block serves from a thread instead."""

    port: str

    def __init__(self, wire: Wire) -> None:
        self.wire = wire
        self.emulator = wire.emulator
        self._stopping = threading.Event()
        self._thread = threading.Thread(target=self.serve, daemon=True)

    def __enter__(self) -> Self:
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._stopping.set()
        self._thread.join()

    def serve(self) -> None:
        try:
            while not self._stopping.is_set():
                self.emulator.catch_up()
                data = self._read(_IDLE if self.wire.unplugged else self.wire.quiet_for(_IDLE))
                if not self.wire.unplugged and (replies := self.wire.carry(data)):
                    self._write(replies)
        finally:
            self._close()

    def _read(self, timeout: float) -> bytes:
        raise NotImplementedError

    def _write(self, data: bytes) -> None:
        raise NotImplementedError

    def _close(self) -> None:
        raise NotImplementedError


class PtyServer(Server):
    _robot_end: int
    _client_end: int

    def __init__(self, wire: Wire) -> None:
        # A new pseudo-terminal has a new name, so an adapter that comes back is reached through a link.
        self._folder = tempfile.TemporaryDirectory(prefix="khepera-") if wire.line.unplug_every else None
        super().__init__(wire)
        self._open()

    def _open(self) -> None:
        if sys.platform == "win32":
            raise PortError("Windows has no pseudo-terminals. Serve on a TCP port.")
        import tty

        # Holding the client's end open too lets clients come and go.
        self._robot_end, self._client_end = os.openpty()
        tty.setraw(self._client_end)
        os.set_blocking(self._robot_end, False)
        self.port = os.ttyname(self._client_end)
        if self._folder:
            os.symlink(self.port, link := os.path.join(self._folder.name, "port"))
            self.port = link

    def _close(self) -> None:
        if self._folder:
            os.remove(self.port)
        os.close(self._robot_end)
        os.close(self._client_end)

    def _read(self, timeout: float) -> bytes:
        if self.wire.unplugged:
            self._close()
            while self.wire.unplugged and not self._stopping.is_set():
                time.sleep(_IDLE)
            self._open()
        if not select.select([self._robot_end], [], [], timeout)[0]:
            return b""
        data = os.read(self._robot_end, 4096)
        if self.wire.line.baud and not self._client_is_at(self.wire.line.baud):
            self._write(_GIBBERISH)
            return b""
        return data

    def _write(self, data: bytes) -> None:
        with contextlib.suppress(BlockingIOError):  # As on a wire, what nobody reads is lost.
            os.write(self._robot_end, data)

    def _client_is_at(self, baud: int) -> bool:
        if sys.platform == "win32":
            return True
        import termios

        return bool(termios.tcgetattr(self._client_end)[4] == getattr(termios, f"B{baud}"))


class TcpServer(Server):
    """Takes one client at a time, like a serial server. Port number 0 picks a free one.

    While the adapter is unplugged the connection stays, since hanging up would tell the client to go away.
    """

    def __init__(self, wire: Wire, number: int = 0) -> None:
        super().__init__(wire)
        try:
            self._listener = socket.create_server(("127.0.0.1", number))
        except OSError as error:
            raise PortError(
                f"Cannot listen on TCP port {number}: {error.strerror}. Choose another, or 0 for any free one."
            ) from error
        self._number = self._listener.getsockname()[1]
        self._client: socket.socket | None = None
        self.port = f"socket://127.0.0.1:{self._number}"

    def _read(self, timeout: float) -> bytes:
        if not select.select([self._client or self._listener], [], [], timeout)[0]:
            return b""
        if self._client is None:
            self._client, _ = self._listener.accept()
            self._client.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, True)
            self._client.setblocking(False)
            return b""
        with contextlib.suppress(ConnectionError):
            if data := self._client.recv(4096):
                return data
        self._hang_up()
        return b""

    def _write(self, data: bytes) -> None:
        if self._client is not None:
            with contextlib.suppress(BlockingIOError, ConnectionError):
                self._client.send(data)

    def _hang_up(self) -> None:
        if self._client is not None:
            self._client.close()
            self._client = None

    def _close(self) -> None:
        self._hang_up()
        self._listener.close()
