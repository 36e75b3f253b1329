"""The robot as a small library: `with Khepera(port) as robot:`."""

import contextlib
import time
from collections.abc import Callable
from typing import Self, TypeVar

import serial

from khepera.errors import KheperaError, PortError, ReplyError
from khepera.robot import exits
from khepera.robot.dialects import KHEPERA, Request
from khepera.robot.link import Link

Values = TypeVar("Values")

BAUD_RATES = (38400, 9600, 19200, 57600, 115200)
_ATTEMPTS = 3


class Khepera:
    """A Khepera I or II on a serial port, a pySerial URL, sim://ARENA or replay://LOG.

    Connecting finds the baud rate and stops the wheels. They are stopped again by `close`, at the end of a
    `with` block, and when the program exits. `timeout` is the deadline of one exchange, in seconds.
    """

    def __init__(self, port: str | serial.SerialBase, baud: int | None = None, timeout: float = 0.25) -> None:
        self.dialect = KHEPERA
        self.timeout = timeout
        self.faults = 0  # exchanges that failed
        self.replies: dict[str, str] = {}  # the last sound reply to each command letter, byte for byte
        self._in_step = True
        self._closed = False
        self._link = Link(port, baud or BAUD_RATES[0])
        self.port = self._link.name
        try:
            self.baud = self._find_baud([baud] if baud else list(BAUD_RATES))
            self.stop()
        except BaseException:
            self._link.close()
            raise
        exits.watch(self._close_quietly)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        if kind is not None and issubclass(kind, PortError | ReplyError):
            self._close_quietly()  # The line's first failure says more than the failed stop would.
        else:
            self.close()

    def close(self) -> None:
        """Stop the wheels and release the port."""
        if self._closed:
            return
        with exits.undisturbed():
            try:
                self.stop()
            finally:
                self._closed = True
                self._link.close()
        exits.unwatch(self._close_quietly)

    def stop(self) -> None:
        """Stop the wheels at once, whatever state the line is in."""
        request = self.dialect.set_speeds(0, 0)
        if not self._in_step:
            self._send(request)  # Before getting back in step, which takes time.
        try:
            self._ask(request, request.fields)
        except ReplyError as error:
            raise ReplyError(
                f"The robot on {self.port} did not confirm the stop. If it is still moving, lift it or "
                "switch it off. Then check the cable and the battery."
            ) from error

    def versions(self) -> tuple[str, ...]:
        """The versions of the BIOS and of the protocol."""
        request = self.dialect.versions
        return tuple(field.decode() for field in self._ask(request, request.fields))

    def proximity(self) -> tuple[int, ...]:
        """Reflected infrared, clockwise from the left side. High is near."""
        return self._integers(self.dialect.proximity)

    def light(self) -> tuple[int, ...]:
        """Ambient light, clockwise from the left side. Low is bright."""
        return self._integers(self.dialect.light)

    def set_speeds(self, left: int, right: int) -> None:
        """Drive until told otherwise. One unit is 8 mm/s, and positive is forward."""
        self._integers(self.dialect.set_speeds(left, right))

    def speeds(self) -> tuple[int, ...]:
        """The measured (left, right) speeds."""
        return self._integers(self.dialect.speeds)

    def counters(self) -> tuple[int, ...]:
        """The (left, right) wheel counters, in pulses of 0.08 mm."""
        return self._integers(self.dialect.counters)

    def set_counters(self, left: int = 0, right: int = 0) -> None:
        self._integers(self.dialect.set_counters(left, right))

    def move_to(self, left: int, right: int, speed: int = 10, acceleration: int = 64) -> None:
        """Start to drive until the counters have these values. `on_target` tells when they do."""
        move = self.dialect.move_to(left, right)
        self._integers(self.dialect.set_profile(speed, acceleration))
        self._integers(move)

    def on_target(self) -> bool:
        status = self._integers(self.dialect.motion_status)
        return bool(status[0] and status[3])

    def set_led(self, led: int, on: bool) -> None:
        """LED 0 is at the side and 1 at the front."""
        self._integers(self.dialect.set_led(led, int(bool(on))))

    def _close_quietly(self) -> None:
        with contextlib.suppress(KheperaError):
            self.close()

    def _find_baud(self, rates: list[int]) -> int:
        heard = b""
        request = self.dialect.versions
        for baud in rates:
            self._link.set_baud(baud)
            for _ in range(2):  # The first may be spoilt by a line that another program left half sent.
                self._send(request)
                deadline = time.monotonic() + self.timeout
                while time.monotonic() < deadline and (line := self._link.read_line(deadline)):
                    if request.reply.fullmatch(line):
                        return baud
                    heard = line
        tried = f"at {', '.join(map(str, rates))} baud"
        if heard:
            raise PortError(
                f"The device on {self.port} does not answer like a Khepera {tried}; it sent {heard[:60]!r}. "
                "Check that this is the robot's port, and that the robot is in a serial start mode."
            )
        raise PortError(
            f"The port {self.port} is silent {tried}. Check that the robot is on, that its start mode is the "
            "serial protocol, and that the cable is a straight one, not null-modem."
        )

    def _integers(self, request: Request) -> tuple[int, ...]:
        return self._ask(request, request.integers)

    def _ask(self, request: Request, parse: Callable[[bytes], Values]) -> Values:
        """Every command is safe to repeat, so a failed exchange is tried again."""
        for attempt in range(1, _ATTEMPTS + 1):
            try:
                if not self._in_step:
                    self._get_in_step()
                return self._exchange(request, parse)
            except ReplyError as error:
                self.faults += 1
                if attempt == _ATTEMPTS:
                    raise ReplyError(f"{error} Check the robot's battery and the cable to {self.port}.") from None
        raise AssertionError("unreachable")

    def _exchange(self, request: Request, parse: Callable[[bytes], Values]) -> Values:
        self._in_step = False  # Stays so if anything, Ctrl-C included, cuts this exchange short.
        self._send(request)
        line = self._link.read_line(time.monotonic() + self.timeout)
        if not line:
            raise ReplyError(f"No reply to {request} within {self.timeout * 1000:.0f} ms.")
        values = parse(line)
        self._in_step = True
        self.replies[chr(request.line[0])] = line.decode("latin-1")
        return values

    def _get_in_step(self) -> None:
        """Replies keep their order, so all that comes before the answer to a new question is stale."""
        request = self.dialect.versions
        self._send(request)
        deadline = time.monotonic() + self.timeout
        while not request.reply.fullmatch(self._link.read_line(deadline)):
            if time.monotonic() >= deadline:
                raise ReplyError("The robot has stopped answering.")

    def _send(self, request: Request) -> None:
        if self._closed:
            raise PortError(f"The connection to {self.port} is closed. Open a new Khepera.")
        self._link.send(request.line)
