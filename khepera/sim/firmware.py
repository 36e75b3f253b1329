"""The robots' side of each protocol. It is written apart from the dialects, so that each checks the other."""

import functools
import re
from collections.abc import Callable, Sequence

from khepera.errors import SettingsError
from khepera.robot.dialects import Khepera1, Khepera3, Khepera4
from khepera.sim.hardware import Hardware

Action = Callable[..., Sequence[object] | None]  # It returns the reply's values.
Commands = dict[bytes, tuple[list[range], Action]]  # for each letter, the range of each argument and what to do

_BYTE, _WORD = range(1 << 8), range(1 << 16)
_ON_TARGET = 2  # pulses
_ARGUMENT = 9  # characters that K-Team's servers keep of each
_END_AUTONOMY = 2  # the argument of A; those below it start the built-in driving


def _signed(limit: int) -> range:
    return range(-limit, limit + 1)


def _ignore(*_arguments: int) -> None:
    return None


class Firmware:
    banner = b""
    ending = "\r\n"
    loses_queued_commands = False

    def __init__(self, robot: Hardware) -> None:
        self._robot = robot
        self._commands = self._table()
        self._understood = functools.lru_cache(maxsize=1024)(self._parse)  # A run repeats a few commands.

    def answer(self, line: bytes) -> bytes:
        start, act, arguments = self._understood(line)
        values = tuple(act(*arguments) or ())
        return (start + ",%s" * len(values) % values + self.ending).encode()

    def restart(self) -> bytes:
        """Reset as at power-on, and return the banner."""
        self._robot.set_autonomy(0)
        self._robot.set_counters(0, 0)
        return self.banner

    def _parse(self, line: bytes) -> tuple[str, Action, list[int]]:
        """How the reply starts, what to do, and its arguments."""
        letter, *texts = line.split(b",")
        try:
            limits, act = self._commands[letter]
            arguments = [self._number(text, limit) for text, limit in zip(texts, limits, strict=True)]
            if all(map(range.__contains__, limits, arguments)):
                return letter.decode().lower(), act, arguments
        except (KeyError, ValueError):
            pass
        return self._refusal(letter), _ignore, []

    def _set_autonomy(self, mode: int) -> None:
        """K-Team's servers nest this mode, and each request to end it leaves one level."""
        self._robot.set_autonomy(max(self._robot.autonomous + (-1 if mode == _END_AUTONOMY else 1), 0))

    def _number(self, text: bytes, limits: range) -> int:
        return int(text)

    def _refusal(self, letter: bytes) -> str:
        return "$"

    def _table(self) -> Commands:
        raise NotImplementedError


class Khepera1Firmware(Firmware):
    banner = (
        b"ROM of minirobot KHEPERA, Edoardo Franzi K-Team S.A. October 22, 1998 Rev. 5.01\r\n"
        b"Serial Communication Protocol\r\n"
    )

    def answer(self, line: bytes) -> bytes:
        return self.restart() if line == b"restart" else super().answer(line)

    def _refusal(self, letter: bytes) -> str:
        if letter == b"T":
            return "z,Turret order not supported"
        return "z,Protocol error" if letter in self._commands else "Command not found"

    def _table(self) -> Commands:
        robot = self._robot
        return {
            b"A": ([_WORD] * 3, _ignore),
            b"B": ([], lambda: robot.dialect.typical_versions),
            b"C": ([_signed(2**23 - 2)] * 2, robot.move_to),
            b"D": ([_signed(127)] * 2, robot.drive),
            b"E": ([], robot.measured_speeds),
            b"F": ([_WORD] * 3, _ignore),
            b"G": ([_signed(2**31 - 1)] * 2, robot.set_counters),
            b"H": ([], robot.counters),
            b"I": ([range(6)], lambda _channel: [0]),
            b"J": ([_BYTE] * 4, lambda left, _ramp, right, _other_ramp: robot.move_speeds.put([0, 1], [left, right])),
            b"K": ([], self._motion_status),
            b"L": ([range(2), range(3)], robot.set_led),
            b"N": ([], robot.proximity),
            b"O": ([], robot.light),
            b"P": ([_signed(255)] * 2, lambda left, right: robot.drive(left / 2, right / 2)),
            b"R": ([range(64)], lambda _address: [0]),
            b"W": ([_BYTE, range(64)], _ignore),
        }

    def _motion_status(self) -> list[int]:
        goal = self._robot.goal
        errors = [0, 0] if goal is None else (goal - self._robot.counters()).tolist()
        return [value for error in errors for value in (int(abs(error) <= _ON_TARGET), int(goal is not None), error)]


class Khepera3Firmware(Firmware):
    """It reads arguments as K-Team's server does. Ultrasound, the binary read and the boot loader are refused."""

    def __init__(self, robot: Hardware) -> None:
        super().__init__(robot)
        self._version = (2, 2) if robot.dialect.variant == "early" else (3, 0)
        self._zero_time = 0.0
        self.ending = robot.model.reply_ending
        opening = "Khepera3 OS (c) K-Team S.A. 2006 ver {}.{}".format(*self._version)
        self.banner = f"{opening}{self.ending * 2}Serial Communication Protocol{self.ending}".encode()

    def _number(self, text: bytes, limits: range) -> int:
        # A wide argument's first character is dropped unseen, prefix or not.
        return int(text[1:_ARGUMENT] or 0) if len(limits) > len(_BYTE) else int(text)

    def _table(self) -> Commands:
        robot, long = self._robot, _signed(2**31 - 1)
        return {
            b"A": ([range(3)], self._set_autonomy),
            b"B": ([], lambda: self._version),
            b"C": ([range(7), _WORD], _ignore),
            b"D": ([_signed(48_000)] * 2, robot.drive),
            b"E": ([], robot.measured_speeds),
            b"F": ([long] * 2, robot.move_to),
            b"H": ([_WORD] * 4, _ignore),
            b"I": ([long] * 2, robot.set_counters),
            b"J": ([_WORD] * 2, lambda speed, _acceleration: robot.move_speeds.fill(speed)),
            b"K": ([range(2), range(3)], robot.set_led),
            b"M": ([], robot.halt),
            b"N": ([], lambda: [*robot.proximity(), self._time_stamp()]),
            b"O": ([], lambda: [*robot.light(), self._time_stamp()]),
            b"P": ([long] * 2, robot.move_to),
            b"R": ([], robot.counters),
            b"V": ([range(1)], lambda _what: divmod(round(robot.volts * 10_000), 10_000)),
            b"Z": ([], self._zero_clock),
        }

    def _time_stamp(self) -> int:
        return round((self._robot.seconds - self._zero_time) * 1000) % 2**32

    def _zero_clock(self) -> None:
        self._zero_time = self._robot.seconds


class Khepera4Firmware(Firmware):
    """K-Team's `kh4server`, which checks almost nothing. Ultrasound sees nothing, and the gyro rests."""

    loses_queued_commands = True  # It empties its input before each reply.
    _COUNTED = (b"A", b"K", b"V")  # Only these have their arguments checked.
    _MOST_ARGUMENTS = 16
    _FULL_POWER = 2940  # of L
    _NO_ECHO = 1000
    crashed = False

    def __init__(self, robot: Hardware) -> None:
        super().__init__(robot)
        self._arguments = [0] * self._MOST_ARGUMENTS  # One that is left out keeps its last value.
        robot.leds = [False] * 3

    def answer(self, line: bytes) -> bytes:
        if self.crashed:
            return b""
        if line.startswith(b"X"):
            return b"x".ljust(65, b"\0") + b"\n\r".ljust(63, b"\0")  # 128 bytes, where the manual says 67
        self.crashed = line.startswith(b"T")  # Its reply overflows a buffer. The wheels keep their speeds.
        return super().answer(line)

    def _parse(self, line: bytes) -> tuple[str, Action, list[int]]:
        letter, texts = line[:1], line[2:].split(b",")  # The second character is skipped unseen.
        matches = [re.match(rb"\s*[-+]?\d+", text[:_ARGUMENT]) for text in texts if text]
        given = [int(match[0]) if match else 0 for match in matches[: self._MOST_ARGUMENTS]]
        limits, act = self._commands.get(letter, ([], None))
        if act is None or (letter in self._COUNTED and (len(given) != len(limits) or given[0] not in limits[0])):
            return self._refusal(letter), _ignore, []

        def with_old_arguments() -> Sequence[object] | None:
            self._arguments[: len(given)] = given
            return act(*self._arguments[: len(limits)])

        return letter.decode().lower(), with_old_arguments, []

    def _table(self) -> Commands:
        robot, free = self._robot, _signed(10**_ARGUMENT)
        power = robot.dialect.max_speed / self._FULL_POWER
        return {
            b"A": ([range(3)], self._set_autonomy),
            b"B": ([], lambda: ("B", 5)),
            b"D": ([free] * 2, lambda *speeds: robot.drive(*((speed + 2**15) % 2**16 - 2**15 for speed in speeds))),
            b"E": ([], robot.measured_speeds),
            b"F": ([free] * 2, robot.move_to),
            b"G": ([], lambda: [self._NO_ECHO] * 5),
            b"H": ([free] * 3, _ignore),
            b"I": ([], lambda: robot.set_counters(0, 0)),
            b"J": ([free] * 5, lambda *ramp: robot.move_speeds.fill(ramp[-1])),
            b"K": ([free] * 9, self._set_colours),
            b"L": ([free] * 2, lambda left, right: robot.drive(left * power, right * power)),
            b"M": ([], robot.halt),
            b"N": ([], robot.proximity),
            b"O": ([], robot.light),
            b"P": ([free], _ignore),
            b"R": ([], robot.counters),
            b"S": ([], lambda: [0] * 30),
            b"T": ([], lambda: [0] * 20 + [-16384] * 10),  # one g, downwards
            b"U": ([free], _ignore),
            b"V": ([range(8)], lambda what: [round(robot.volts * 1000) if what == 0 else 0]),
            b"Z": ([], robot.halt),
        }

    def _set_colours(self, *colours: int) -> None:
        self._robot.leds[:] = [any(colours[first : first + 3]) for first in (0, 3, 6)]


_FIRMWARES = {Khepera1: Khepera1Firmware, Khepera3: Khepera3Firmware, Khepera4: Khepera4Firmware}


def firmware_for(robot: Hardware) -> Firmware:
    """A dialect that is derived from a built-in one, say for another ring of sensors, gets that one's firmware."""
    for protocol, firmware in _FIRMWARES.items():
        if isinstance(robot.dialect, protocol):
            return firmware(robot)
    raise SettingsError(f"No firmware is emulated for the dialect '{robot.dialect.name}'. Use a real robot's port.")
