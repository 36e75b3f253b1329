"""Bytes to values and back, with no port and no clock."""

import re
from dataclasses import dataclass
from typing import Any, NamedTuple

from khepera.errors import MismatchError, ReplyError


class Request(NamedTuple):
    """A command, and what a sound reply to it looks like."""

    line: bytes
    reply: re.Pattern[bytes]
    low: int = 0
    high: int = 0

    def fields(self, line: bytes) -> tuple[bytes, ...]:
        """Check a reply's letter, count and terminator."""
        if match := self.reply.fullmatch(line):
            return match.groups()
        raise ReplyError(f"The reply to {self} was {_fault(self, line)}: {line[:80]!r}.")

    def integers(self, line: bytes) -> tuple[int, ...]:
        values = tuple(map(int, self.fields(line)))
        if values and not (self.low <= min(values) and max(values) <= self.high):
            raise ReplyError(f"The reply to {self} was outside {self.low} to {self.high}: {line!r}.")
        return values

    def __str__(self) -> str:
        return self.line.decode().strip()


def _fault(request: Request, line: bytes) -> str:
    if line.startswith((b"Command not found", b"z,")):
        return "a refusal"
    if b"KHEPERA" in line or b"Serial Communication Protocol" in line:
        return "the start-up banner, so the robot has restarted"
    if not line.endswith(b"\r\n"):
        return "cut short"
    if line[:1] != request.line[:1].lower():
        return "for another command"
    return "malformed"


def _reply(letter: str, count: int, value: str = r"-?\d{1,10}") -> re.Pattern[bytes]:
    return re.compile((letter.lower() + f",({value})" * count + "\r\n").encode())


def _query(letter: str, count: int, low: int, high: int) -> Request:
    return Request(f"{letter}\n".encode(), _reply(letter, count), low, high)


def _whole(value: Any, limit: int, what: str) -> int:
    if not -limit <= value <= limit or value != int(value):
        raise ValueError(f"{what} must be a whole number from {-limit} to {limit}, not {value!r}")
    return int(value)


@dataclass(frozen=True)
class Dialect:
    """The ASCII protocol of the Khepera I and II, and what its numbers mean."""

    name: str = "khepera"
    # Where the sensors look, in degrees to the left of straight ahead.
    bearings: tuple[float, ...] = (90, 45, 10, -10, -45, -90, -170, 170)
    full_scale: int = 1023
    darkest: int = 500
    brightest: int = 50
    max_speed: int = 127
    pulses_per_second: float = 100.0  # at one unit of speed
    mm_per_pulse: float = 0.08
    wheel_base: float = 53.0

    versions = Request(b"B\n", _reply("B", 2, r"\d{1,3}\.\d{1,3}"))
    proximity = _query("N", 8, 0, 1023)
    light = _query("O", 8, 0, 1023)
    speeds = _query("E", 2, -1000, 1000)
    counters = _query("H", 2, -(2**31), 2**31 - 1)
    motion_status = _query("K", 6, -(2**31), 2**31 - 1)
    _done = {letter: _reply(letter, 0) for letter in "CDGJL"}  # noqa: RUF012

    @property
    def sensors(self) -> int:
        return len(self.bearings)

    def turn(self, left: float, right: float, seconds: float) -> float:
        """Radians to the left that these speeds turn a robot that is wired as documented."""
        return (right - left) * self.pulses_per_second * self.mm_per_pulse * seconds / self.wheel_base

    def set_speeds(self, left: int, right: int) -> Request:
        return self._setter("D", self.max_speed, "A wheel speed", left, right)

    def set_counters(self, left: int, right: int) -> Request:
        return self._setter("G", 2**31 - 1, "A counter", left, right)

    def move_to(self, left: int, right: int) -> Request:
        return self._setter("C", 2**23 - 2, "A position", left, right)

    def set_profile(self, speed: int, acceleration: int) -> Request:
        if min(speed, acceleration) < 1:
            raise ValueError("The speed and acceleration of a move must be at least 1")
        return self._setter("J", self.max_speed, "A move's speed", speed, acceleration, speed, acceleration)

    def set_led(self, led: int, action: int) -> Request:
        if led not in (0, 1):
            raise ValueError(f"The LEDs are 0 (side) and 1 (front), not {led!r}")
        return self._setter("L", 2, "An LED action", led, action)

    def _setter(self, letter: str, limit: int, what: str, *values: int) -> Request:
        arguments = ",".join([str(_whole(value, limit, what)) for value in values])
        return Request(f"{letter},{arguments}\n".encode(), self._done[letter])


KHEPERA = Dialect()
DIALECTS = {KHEPERA.name: KHEPERA}


def dialect_named(name: str) -> Dialect:
    if name not in DIALECTS:
        raise MismatchError(
            f"This version knows no robot dialect '{name}', only: {', '.join(DIALECTS)}. "
            "Use a file made for one of those, or upgrade khepera."
        )
    return DIALECTS[name]
