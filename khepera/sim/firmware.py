"""The robots' side of each protocol. It is written apart from the dialects, so that each checks the other."""

from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from khepera.sim.emulator import Emulator

# For each letter, the range of each argument and what to do. What that returns is the reply's values.
Commands = dict[bytes, tuple[list[range], Callable[..., Iterable[object] | None]]]

_BYTE, _WORD = range(1 << 8), range(1 << 16)
_ON_TARGET = 2  # pulses


def _signed(limit: int) -> range:
    return range(-limit, limit + 1)


def _ignore(*_arguments: int) -> None:
    return None


class Firmware:
    banner: bytes
    unknown: bytes
    refusal: bytes
    ending = "\r\n"

    def __init__(self, robot: "Emulator") -> None:
        self._robot = robot
        self._commands = self._table()

    def answer(self, line: bytes) -> bytes:
        letter, *arguments = line.split(b",")
        if letter not in self._commands:
            return self.unknown
        limits, act = self._commands[letter]
        if len(arguments) != len(limits):
            return self.refusal
        try:
            numbers = list(map(self._number, arguments, limits))
        except ValueError:
            return self.refusal
        if not all(map(range.__contains__, limits, numbers)):
            return self.refusal
        return (",".join([letter.decode().lower(), *map(str, act(*numbers) or ())]) + self.ending).encode()

    def _number(self, argument: bytes, limits: range) -> int:
        return int(argument)

    def _table(self) -> Commands:
        raise NotImplementedError


class Khepera1Firmware(Firmware):
    banner = (
        b"ROM of minirobot KHEPERA, Edoardo Franzi K-Team S.A. October 22, 1998 Rev. 5.01\r\n"
        b"Serial Communication Protocol\r\n"
    )
    unknown = b"Command not found\r\n"
    refusal = b"z,Protocol error\r\n"

    def answer(self, line: bytes) -> bytes:
        if line == b"restart":
            return self._robot.restart()
        return b"z,Turret order not supported\r\n" if line.startswith(b"T,") else super().answer(line)

    def _table(self) -> Commands:
        robot = self._robot
        return {
            b"A": ([_WORD] * 3, _ignore),
            b"B": ([], lambda: ("5.02", "5.01")),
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
            b"N": ([], lambda: robot.world.proximity[0].tolist()),
            b"O": ([], lambda: robot.world.light[0].tolist()),
            b"P": ([_signed(255)] * 2, lambda left, right: robot.drive(left / 2, right / 2)),
            b"R": ([range(64)], lambda _address: [0]),
            b"W": ([_BYTE, range(64)], _ignore),
        }

    def _motion_status(self) -> list[int]:
        goal = self._robot.goal
        errors = [0, 0] if goal is None else (goal - self._robot.counters()).tolist()
        return [value for error in errors for value in (int(abs(error) <= _ON_TARGET), int(goal is not None), error)]


class Khepera3Firmware(Firmware):
    """The Braitenberg mode, ultrasound, the binary read and the boot loader are left out: they get the error reply."""

    def __init__(self, robot: "Emulator") -> None:
        super().__init__(robot)
        self._version = (2, 2) if robot.dialect.name.endswith("early") else (3, 0)
        self._zero_time = 0.0
        self.ending = robot.model.reply_ending
        self.unknown = self.refusal = f"${self.ending}".encode()
        opening = "Khepera3 OS (c) K-Team S.A. 2006 ver {}.{}".format(*self._version)
        self.banner = f"{opening}{self.ending * 2}Serial Communication Protocol{self.ending}".encode()

    def _number(self, argument: bytes, limits: range) -> int:
        # Like K-Team's server, this drops a wide argument's first character unseen, prefix or not.
        return int(argument[1:] or 0) if len(limits) > len(_BYTE) else int(argument)

    def _table(self) -> Commands:
        robot, long = self._robot, _signed(2**31 - 1)
        return {
            b"B": ([], lambda: self._version),
            b"C": ([range(7), _WORD], _ignore),
            b"D": ([_signed(48_000)] * 2, robot.drive),
            b"E": ([], robot.measured_speeds),
            b"F": ([long] * 2, robot.move_to),
            b"H": ([_WORD] * 4, _ignore),
            b"I": ([long] * 2, robot.set_counters),
            b"J": ([_WORD, _BYTE], lambda speed, _ramp: robot.move_speeds.fill(speed)),
            b"K": ([range(2), range(3)], robot.set_led),
            b"M": ([], robot.halt),
            b"N": ([], lambda: [*robot.world.proximity[0].tolist(), self._time_stamp()]),
            b"O": ([], lambda: [*robot.world.light[0].tolist(), self._time_stamp()]),
            b"P": ([long] * 2, robot.move_to),
            b"R": ([], robot.counters),
            b"V": ([range(1)], lambda _what: divmod(round(self._volts() * 10_000), 10_000)),
            b"Z": ([], self._zero_clock),
        }

    def _time_stamp(self) -> int:
        return round((self._robot.seconds - self._zero_time) * 1000) % 2**32

    def _zero_clock(self) -> None:
        self._zero_time = self._robot.seconds

    def _volts(self) -> float:
        model = self._robot.model
        return max(model.volts - model.volts_per_hour * self._robot.seconds / 3600, 0.0)


def firmware_for(robot: "Emulator") -> Firmware:
    return Khepera3Firmware(robot) if robot.dialect.family == "khepera3" else Khepera1Firmware(robot)
