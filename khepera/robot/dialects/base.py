"""What every dialect is made of."""

import functools
import re
from collections.abc import Callable, Collection, Sequence
from typing import Any

from khepera.errors import ForeignReply, ReplyError
from khepera.robot.layout import Layout

INT32 = 2**31 - 1
GREETING = b"B\n"  # the one command that is harmless on every K-Team robot; its reply tells them apart
BANNER = re.compile(rb"KHEPERA|Khepera3 OS")  # in what a robot prints when it starts
UNKNOWN_COMMAND = "Command not found\r\n"
_REFUSALS = (UNKNOWN_COMMAND.strip().encode(), b"z,", b"$")
_FEW_VALUES = 4096  # those of a sensor with 12 bits
_SMALL_BASE = 53.0  # mm between the wheels of a Khepera I or II
_STANDING_STILL = 1.0  # mm/s; slower than any of the robots can be regulated


class Request:
    """A command, and what a sound reply to it looks like.

    The pattern's groups are its values: integers from `low` to `high`, or text if no range is given.
    """

    def __init__(self, line: bytes, reply: re.Pattern[bytes], low: int = 0, high: int = 0) -> None:
        self.line, self.reply, self.low, self.high = line, reply, low, high
        self.echo = line.strip()
        self.key = chr(line[0])  # names the command, whatever its arguments; a log keeps raw replies under it
        self._value: Callable[[bytes], Any] = _number_between(low, high) if low < high else bytes.decode

    def parse(self, line: bytes) -> tuple[Any, ...]:
        if not (match := self.reply.fullmatch(line)):
            kind, fault = self._fault(line)
            raise kind(f"The reply to {self} was {fault}: {line[:80]!r}.")
        try:
            return tuple(map(self._value, match.groups()))
        except ValueError:
            raise ReplyError(f"The reply to {self} was outside {self.low} to {self.high}: {line!r}.") from None

    def __str__(self) -> str:
        return self.echo.decode()

    def _fault(self, line: bytes) -> tuple[type[ReplyError], str]:
        if line.startswith(_REFUSALS):
            return ForeignReply, "a refusal"
        if not line.endswith(b"\n"):
            return ReplyError, "cut short"
        if line.lstrip(b"\r")[:1] == self.line[:1].lower():
            return ForeignReply, "malformed"
        return ReplyError, "for another command"


@functools.cache
def _number_between(low: int, high: int) -> Callable[[bytes], int]:
    def number(digits: bytes) -> int:
        if not low <= (value := int(digits)) <= high:
            raise ValueError(value)
        return value

    # Looking a reading up is quicker than converting and checking it, but a counter seldom repeats.
    return functools.cache(number) if high - low <= _FEW_VALUES else number


def answers_greeting(line: bytes) -> bool:
    """Whether this could come from a robot of the family, known or not."""
    return line.strip() == b"b" or line.strip().startswith((b"b,", b"z,"))


def request(
    command: str, values: str = "", low: int = 0, high: int = 0, reply: str = "{letter}{values}\r\n"
) -> Request:
    """In K-Team's framing: a line that starts with a capital, and a reply that starts with it in lower case."""
    pattern = reply.format(letter=command[0].lower(), values=values)
    return Request(f"{command}\n".encode(), re.compile(pattern.encode()), low, high)


def numbers(count: int) -> str:
    return r",(-?\d{1,10})" * count


def whole(value: float, limit: int, what: str) -> int:
    if not -limit <= value <= limit or value != int(value):
        raise ValueError(f"{what} must be a whole number from {-limit} to {limit}, not {value!r}")
    return int(value)


def pair(left: int, right: int, limit: int, what: str, prefix: str = "") -> str:
    return f",{prefix}{whole(left, limit, what)},{prefix}{whole(right, limit, what)}"


def checked_led(led: int, count: int = 2) -> int:
    if led not in range(count):
        raise ValueError(f"The LEDs are 0 to {count - 1}, not {led!r}")
    return int(led)


class Dialect:
    """One protocol, and what its numbers mean."""

    name: str
    family: str  # the name in the robot's preset, which all its variants share
    variant = ""  # the firmware, where that changes what the numbers mean
    title: str
    sensors: int
    # Where the sensors round the body look, in degrees to the left of ahead. Any others come after these.
    bearings: tuple[float, ...]
    full_scale: int
    saturating_range = 0.0  # mm from the centre at which a wall saturates a sensor, if that is well before contact
    echo_gain = 1.0  # how many times a Khepera I's share of full scale a wall gives, at a distance in proportion
    # Typical ambient readings. Where `light_falls` is not known, they are for the case that it does.
    darkest: int
    brightest: int
    light_falls: bool | None
    max_speed: int
    pulses_per_second: float  # at one unit of speed
    mm_per_pulse: float
    wheel_base: float
    longest_step: int  # bytes on the wire for N, O and D, with long but likely values
    best_baud: int
    baud_advice = ""  # how to get that rate, on a robot that has others
    typical_versions: tuple[str, str]
    time_stamped = False  # whether sensor replies end in the robot's time, in ms
    # Whether the robot is harmed if a Bluetooth link to it is closed.
    needs_link_held = False

    versions: Request
    proximity: Request
    light: Request
    speeds: Request
    counters: Request
    battery: Request | None = None
    full_battery: tuple[int, ...] = ()  # the values of such a reply
    reset_motors: Request | None = None
    # Ends any driving that the robot does by itself. Such a robot acknowledges a stop that it does not obey.
    end_autonomy: Request | None = None

    @functools.cached_property
    def layout(self) -> Layout:
        return Layout(self.bearings, self.sensors - self.ring)

    @property
    def ring(self) -> int:
        return len(self.bearings)

    @property
    def size(self) -> float:
        """How many times as large as a Khepera I or II it is, and at least 1."""
        return max(self.wheel_base / _SMALL_BASE, 1.0)

    @property
    def radius(self) -> float:
        """Of the body, in mm. This lies between a Khepera I's and a II's, which speak alike."""
        return 0.6 * self.wheel_base

    @property
    def echo_scale(self) -> float:
        """The counts of which a share means the same nearness on every model. It may be past saturation."""
        return self.echo_gain * self.full_scale

    @property
    def mm_per_second(self) -> float:
        """At one unit of speed."""
        return self.pulses_per_second * self.mm_per_pulse

    @functools.cached_property
    def stop(self) -> Request:
        return self.set_speeds(0, 0)

    @property
    def still(self) -> int:
        """The highest measured speed of a wheel that has stopped."""
        return int(_STANDING_STILL / self.mm_per_second)

    def recognises(self, reply: bytes) -> bool:
        """Whether a robot that answers the greeting like this speaks this dialect."""
        return bool(self.versions.reply.fullmatch(reply))

    def slow_line_advice(self, baud: int) -> str:
        if self.baud_advice and baud < self.best_baud:
            return f"{self.baud_advice}. With an FTDI adapter, also set its latency timer to 1 ms"
        return "Use a cable instead of Bluetooth or a network, and with an FTDI adapter set its latency timer to 1 ms"

    def stepping(self, on: bool) -> Request:
        """A stop with leading zeros that no client writes by chance.

        It asks `khepera emulate` to advance by speed commands, or by the clock again. To all else it is a stop.
        """
        before, between, after = self.stop.line.split(b"0")
        left, right = (b"00", b"000") if on else (b"000", b"00")
        return Request(before + left + between + right + after, self.stop.reply)

    def spell(self, request: Request, values: Sequence[object] = ()) -> str:
        """The reply that would have carried these values, for a log that has no raw bytes."""
        stamp = ",0" if self.time_stamped and request in (self.proximity, self.light) else ""
        return ",".join([request.key.lower(), *map(str, values)]) + stamp + "\r\n"

    def volts(self, values: Sequence[int]) -> float:
        """From the reply to `battery`."""
        raise NotImplementedError

    def speed_units(self, mm_per_second: float) -> int:
        """The fastest speed that is not over this."""
        return min(max(int(mm_per_second / self.mm_per_second + 1e-6), 1), self.max_speed)

    def turn(self, left: float, right: float, seconds: float) -> float:
        """Radians to the left that these speeds turn a robot that is wired as documented."""
        return (right - left) * self.mm_per_second * seconds / self.wheel_base

    def set_speeds(self, left: int, right: int) -> Request:
        raise NotImplementedError

    def set_counters(self, left: int, right: int) -> Request:
        raise NotImplementedError

    def move_to(self, left: int, right: int) -> Request:
        raise NotImplementedError

    def set_move_speed(self, speed: int) -> Request:
        raise NotImplementedError

    def set_led(self, led: int, on: bool, lit: Collection[int] = ()) -> Request:
        """`lit` are the LEDs that are on now, for a robot that sets all of them at once."""
        raise NotImplementedError
