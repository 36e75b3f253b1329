"""An open, locked port that sends bytes and reads whole lines by a deadline."""

import contextlib
import errno
import os
import socket
import sys
import time
from collections.abc import Callable
from typing import IO, TYPE_CHECKING, Any, Self

import serial

from khepera.errors import PortBusy, PortError, PortLost

if TYPE_CHECKING:  # Its imports would delay every `stop`.
    from khepera.files import FilePath

# pySerial finds sim:// and replay:// here by name, so the driver need not know of them.
serial.protocol_handler_packages.append("khepera.ports")

BAUD_RATES = (38400, 9600, 115200, 19200, 57600)  # the likeliest first
NETWORK_SCHEMES = ("socket", "rfc2217")
_LF = ord("\n")  # Searching bytes for a number is ten times as quick as for bytes.
MAX_LINE = 512  # bytes; several times the longest reply
_POLL = 0.005  # Changing a port's timeout is slow on some kinds, so it stays short and reads are repeated.
_WRITE_TIMEOUT = 0.5  # seconds; a command takes milliseconds, so the adapter has hung
_MAX_BACKLOG = 1 << 16  # bytes; a device that never falls silent must not hold the driver
_EXAMPLE = {"win32": "COM3", "darwin": "/dev/cu.usbserial-1410"}.get(sys.platform, "/dev/ttyUSB0")

if sys.platform == "win32":
    _PORT_FAULTS: tuple[type[Exception], ...] = (OSError,)
else:
    import termios

    _PORT_FAULTS: tuple[type[Exception], ...] = (OSError, termios.error)
_SETUP_FAULTS: tuple[type[Exception], ...] = (*_PORT_FAULTS, ValueError)


def name_of(port: str | serial.SerialBase) -> str:
    return port if isinstance(port, str) else str(port.port)


class Link:
    """The file `trace` gets a line for each event: Unix time, the event, and the bytes as a Python literal."""

    _trace_file: IO[bytes] | None = None

    def __init__(
        self, port: str | serial.SerialBase, baud: int | None, trace: "FilePath | None" = None, lock: bool = True
    ) -> None:
        self.name = name_of(port)
        self.is_remote = self.name.partition("://")[0].lower() in NETWORK_SCHEMES
        self.trace = None if trace is None else os.path.abspath(trace)
        self.while_waiting: Callable[[], None] = lambda: None
        self._buffer = b""
        try:
            self.port: Any = serial.serial_for_url(port, do_not_open=True) if isinstance(port, str) else port
            self.port.baudrate = baud or BAUD_RATES[0]
            self.port.stopbits = serial.STOPBITS_TWO  # A robot that wants one takes the second for a pause.
            self.port.timeout = _POLL
            # The name of a device of this computer, even one behind spy://.
            self.device: str | None = self.port.port if isinstance(self.port, serial.Serial) else None
            if self.device:
                self.port.exclusive = lock or None
                self.port.write_timeout = _WRITE_TIMEOUT
        except _SETUP_FAULTS as error:
            raise _why_not_open(self.name, error) from error
        take = self._from_socket if self.name.lower().startswith("socket://") else self.port.read_all
        self._arrived: Callable[[], bytes] = (lambda: self._noted(take())) if self.trace else take
        if hasattr(self.port, "_internal_raw_write"):
            # pySerial's RFC 2217 thread would print a traceback when a server hangs up. The next read reports that.
            self.port._internal_raw_write = _ignoring_a_hang_up(self.port._internal_raw_write)
        if trace is not None:
            from khepera.files import TRACE, open_to_append

            self._trace_file = open_to_append(trace, TRACE)
        try:
            self.open()
        except PortError:
            self.__exit__()
            raise

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
        if self._trace_file:
            self._trace_file.close()

    @property
    def handle(self) -> Any:
        """The socket, or the system's handle of the device. None for a port that lives in this process."""
        holders = ("_port_handle", "fd", "_socket")  # pySerial's own names, on Windows, on POSIX and on a network
        return next((getattr(self.port, name) for name in holders if hasattr(self.port, name)), None)

    def open(self) -> None:
        self._note("open", self.name)
        try:
            if not self.port.is_open:
                self.port.open()
        except _SETUP_FAULTS as error:
            self._note("error", error)
            raise _why_not_open(self.name, error) from error
        # FTDI adapters otherwise hold each reply back for up to 16 ms. Only Linux lets a program ask.
        with contextlib.suppress(*_SETUP_FAULTS, AttributeError, NotImplementedError):
            self.port.set_low_latency_mode(True)

    def close(self) -> None:
        """The port may be opened again, and the trace goes on."""
        self._note("close", self.name)
        with contextlib.suppress(*_PORT_FAULTS):
            self.port.close()

    def set_baud(self, baud: int) -> None:
        self._note("baud", baud)
        try:
            if self.port.baudrate != baud:  # A serial server takes a tenth of a second over it.
                self.port.baudrate = baud
        except _SETUP_FAULTS as error:
            if self.is_remote and isinstance(error, OSError):
                raise self._lost(error) from error
            raise PortError(f"{self.name} cannot run at {baud} baud ({error}). Try another --baud.") from error

    def drain(self) -> bytes:
        """Take all that has arrived and not been read."""
        unread, self._buffer = self._buffer, b""
        try:
            if not self.port.is_open:
                raise serial.PortNotOpenError()
            while (more := self._arrived()) and len(unread) < _MAX_BACKLOG:
                unread += more
        except _PORT_FAULTS as error:
            raise self._lost(error) from error
        return unread

    def send(self, line: bytes) -> None:
        try:
            self.port.write(line)
        except _PORT_FAULTS as error:
            raise self._lost(error) from error
        if self.trace:
            self._note("sent", line)

    def read_line(self, deadline: float) -> bytes:
        """The next line with its ending or, at the deadline, as much of it as has come."""
        try:
            self._buffer = self._buffer or self._arrived()
            if _LF not in self._buffer:
                self._wait_for_line(deadline)
        except _PORT_FAULTS as error:
            raise self._lost(error) from error
        line, ending, self._buffer = self._buffer.partition(b"\n")
        return line + ending

    def _wait_for_line(self, deadline: float) -> None:
        expired = False
        while _LF not in self._buffer and len(self._buffer) < MAX_LINE:
            if not (more := self._arrived()):
                if expired:
                    break
                self.while_waiting()
                # The clock is read first: if this process stalls, what came meanwhile is still taken.
                expired = time.perf_counter() >= deadline
                more = self._noted(self.port.read(1))
            self._buffer += more

    def _from_socket(self) -> bytes:
        """pySerial says only whether any bytes have come, and would read them one at a time."""
        waiting = self.port.in_waiting and (len(self.port._socket.recv(MAX_LINE, socket.MSG_PEEK)) or 1)
        return self.port.read(waiting)

    def _noted(self, received: bytes) -> bytes:
        if received:
            self._note("got", received)
        return received

    def _note(self, event: str, detail: object) -> None:
        if self._trace_file:
            with contextlib.suppress(OSError, ValueError):  # A full disk must not come between the driver and a stop.
                self._trace_file.write(f"{time.time():.6f} {event} {detail!r}\n".encode())

    def _lost(self, error: Exception) -> PortError:
        self._note("error", error)
        return PortLost(
            f"Lost the connection to {self.name} ({error}). "
            "If the robot is still moving, lift it or switch it off. Then check the cable and the adapter."
        )


def _ignoring_a_hang_up(write: Callable[[bytes], None]) -> Callable[[bytes], None]:
    def quietly(data: bytes) -> None:
        with contextlib.suppress(OSError):
            write(data)

    return quietly


def _why_not_open(name: str, error: Exception) -> PortError:
    causes = [error, error.__context__]
    codes = {cause.errno for cause in causes if isinstance(cause, OSError)}
    text = str(error)  # On Windows pySerial keeps only the text of the system's error.
    if errno.ENOENT in codes or "FileNotFoundError" in text:
        return PortError(
            f"The port {name} does not exist. Plug in the adapter and check the name: "
            "`khepera doctor` lists the ports. To try without a robot, use sim://corner."
        )
    if os.path.isfile(name) or os.path.isdir(name) or "Could not configure port" in text:
        return PortError(f"{name} is not a serial port. Give a device such as {_EXAMPLE} or, for a log, replay://LOG.")
    if "Cannot configure port" in text:
        return PortError(
            f"Windows cannot set up {name} as a serial port. Check the name: `khepera doctor` lists the ports. "
            "Then unplug the adapter and plug it in again; if that does not help, install its maker's driver."
        )
    if codes & {errno.EBUSY, errno.EAGAIN} or "PermissionError" in text:
        return PortBusy(
            f"The port {name} is busy: another program has it open. Close that program; "
            "`khepera stop` ends another khepera"
            + (", and ModemManager lets go within a minute." if sys.platform == "linux" else ".")
        )
    if codes & {errno.EACCES, errno.EPERM}:
        return PortError(
            f"You have no permission to use {name}. Join the group that owns it, on most Linux systems with "
            "`sudo usermod -aG dialout $USER`, then log out and in again."
        )
    if errno.ECONNREFUSED in codes:
        return PortError(f"Nothing is listening at {name}. Start the serial server or emulator, and check the address.")
    if "option 'control'" in text:
        return PortError(
            f"The server at {name} does not confirm the modem lines, which the robot does not need. "
            f"Use {name}{'&' if '?' in name else '?'}ign_set_control instead."
        )
    if isinstance(error, ConnectionError) or "Remote does not" in text or "for option" in text:
        return PortLost(
            f"The server at {name} hung up or did not answer ({error}). Check that no other client is using it, "
            "and that it speaks RFC 2217; if it does not, use socket://."
        )
    return PortError(
        f"Cannot open the port {name}: {error}. A port is a device such as {_EXAMPLE}, "
        "socket://HOST:PORT, rfc2217://HOST:PORT, sim://ARENA or replay://LOG."
    )
