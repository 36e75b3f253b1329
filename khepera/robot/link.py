"""An open, locked port that sends bytes and reads whole lines by a deadline."""

import contextlib
import errno
import time
from typing import Any

import serial

from khepera.errors import PortError

# pySerial finds sim:// and replay:// here by name, so the driver need not know of them.
serial.protocol_handler_packages.append("khepera.ports")

MAX_LINE = 512
_POLL = 0.005  # Changing a port's timeout is slow on some kinds, so it stays short and reads are repeated.
_WRITE_TIMEOUT = 0.5
_MAX_BACKLOG = 1 << 16

try:
    import termios

    _PORT_FAULTS: tuple[type[Exception], ...] = (OSError, termios.error)
except ImportError:  # Windows
    _PORT_FAULTS = (OSError,)
_SETUP_FAULTS: tuple[type[Exception], ...] = (*_PORT_FAULTS, ValueError)


class Link:
    def __init__(self, port: str | serial.SerialBase, baud: int) -> None:
        self.name = port if isinstance(port, str) else str(port.port)
        self._buffer = b""
        try:
            self.port: Any = serial.serial_for_url(port, do_not_open=True) if isinstance(port, str) else port
            self.port.baudrate = baud
            self.port.stopbits = serial.STOPBITS_TWO
            self.port.timeout = _POLL
            if type(self.port) is serial.Serial:
                self.port.exclusive = True
                self.port.write_timeout = _WRITE_TIMEOUT
            if not self.port.is_open:
                self.port.open()
        except _SETUP_FAULTS as error:
            raise PortError(_why_not_open(self.name, error)) from error

    def set_baud(self, baud: int) -> None:
        try:
            self.port.baudrate = baud
        except _SETUP_FAULTS as error:
            raise PortError(f"{self.name} cannot run at {baud} baud ({error}). Try another --baud.") from error

    def send(self, line: bytes) -> None:
        """Whatever arrived before a command cannot be its reply, so that is dropped first."""
        self._buffer = b""
        try:
            dropped = 0
            while dropped < _MAX_BACKLOG and (waiting := self.port.in_waiting):
                dropped += len(self.port.read(waiting)) or waiting
            self.port.write(line)
        except _PORT_FAULTS as error:
            raise self._lost(error) from error

    def read_line(self, deadline: float) -> bytes:
        """The next line with its ending or, at the deadline, as much of it as has come."""
        try:
            while b"\n" not in self._buffer and len(self._buffer) < MAX_LINE:
                # The clock is read first: if this process stalls, what came meanwhile is still taken.
                expired = time.monotonic() >= deadline
                received = self.port.read(self.port.in_waiting or 1)
                self._buffer += received
                if expired and not received:
                    break
        except _PORT_FAULTS as error:
            raise self._lost(error) from error
        line, ending, self._buffer = self._buffer.partition(b"\n")
        return line + ending

    def close(self) -> None:
        with contextlib.suppress(*_PORT_FAULTS):
            self.port.close()

    def _lost(self, error: Exception) -> PortError:
        return PortError(
            f"Lost the connection to {self.name} ({error}). "
            "If the robot is still moving, lift it or switch it off. Then check the cable and the adapter."
        )


def _why_not_open(name: str, error: Exception) -> str:
    causes = [error, error.__context__]
    codes = {cause.errno for cause in causes if isinstance(cause, OSError)}
    text = str(error)  # On Windows pySerial keeps only the text of the system's error.
    if errno.ENOENT in codes or "FileNotFoundError" in text:
        return (
            f"The port {name} does not exist. Plug in the adapter and check the name: "
            "`khepera doctor` lists the ports. To try without a robot, use sim://corner."
        )
    if codes & {errno.EBUSY, errno.EAGAIN} or "PermissionError" in text:
        return f"The port {name} is busy: another program has it open. Close that program and try again."
    if codes & {errno.EACCES, errno.EPERM}:
        return (
            f"You have no permission to use {name}. Join the group that owns it, on most Linux systems with "
            "`sudo usermod -aG dialout $USER`, then log out and in again."
        )
    if errno.ECONNREFUSED in codes:
        return f"Nothing is listening at {name}. Start the serial server or emulator, and check the address."
    if errno.EISDIR in codes or "Could not configure port" in text:
        return f"{name} is not a serial port. Give a device such as /dev/ttyUSB0 or, for a log, replay://LOG."
    return (
        f"Cannot open the port {name}: {error}. A port is a device such as /dev/ttyUSB0 or COM3, "
        "socket://HOST:PORT, rfc2217://HOST:PORT, sim://ARENA or replay://LOG."
    )
