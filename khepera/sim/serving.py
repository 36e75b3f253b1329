"""Serves an emulator to other programs, on a pseudo-terminal or a loopback TCP port."""

import contextlib
import os
import select
import socket
import sys
import threading
from typing import Self

from khepera.errors import PortError
from khepera.sim.emulator import BANNER, Emulator

_IDLE = 0.05


class Server:
    """`port` is what a client opens. `serve` blocks; a `with` block serves from a thread instead."""

    port: str

    def __init__(self, emulator: Emulator) -> None:
        self.emulator = emulator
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
            self._write(BANNER)
            while not self._stopping.is_set():
                self.emulator.catch_up()
                self._write(self.emulator.receive(self._read(_IDLE)))
        finally:
            self._close()

    def _read(self, timeout: float) -> bytes:
        raise NotImplementedError

    def _write(self, data: bytes) -> None:
        raise NotImplementedError

    def _close(self) -> None:
        raise NotImplementedError


class PtyServer(Server):
    def __init__(self, emulator: Emulator) -> None:
        if sys.platform == "win32":
            raise PortError("Windows has no pseudo-terminals. Serve on a TCP port with --tcp 0.")
        import tty

        super().__init__(emulator)
        # Holding the client's end open too lets clients come and go.
        self._robot_end, self._client_end = os.openpty()
        tty.setraw(self._client_end)
        os.set_blocking(self._robot_end, False)
        self.port = os.ttyname(self._client_end)

    def _read(self, timeout: float) -> bytes:
        return os.read(self._robot_end, 4096) if select.select([self._robot_end], [], [], timeout)[0] else b""

    def _write(self, data: bytes) -> None:
        with contextlib.suppress(BlockingIOError):  # As on a wire, what nobody reads is lost.
            os.write(self._robot_end, data)

    def _close(self) -> None:
        os.close(self._robot_end)
        os.close(self._client_end)


class TcpServer(Server):
    """Takes one client at a time, like a serial server. Port number 0 picks a free one."""

    def __init__(self, emulator: Emulator, number: int = 0) -> None:
        super().__init__(emulator)
        try:
            self._listener = socket.create_server(("127.0.0.1", number))
        except OSError as error:
            raise PortError(
                f"Cannot listen on TCP port {number}: {error.strerror}. Choose another, or 0 for any free one."
            ) from error
        self._client: socket.socket | None = None
        self.port = f"socket://127.0.0.1:{self._listener.getsockname()[1]}"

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
        if self._client is not None and data:
            with contextlib.suppress(BlockingIOError, ConnectionError):
                self._client.send(data)

    def _hang_up(self) -> None:
        if self._client is not None:
            self._client.close()
            self._client = None

    def _close(self) -> None:
        self._hang_up()
        self._listener.close()
