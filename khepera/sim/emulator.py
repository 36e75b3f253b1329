"""A simulated robot behind the Khepera I/II protocol: bytes in, bytes out."""

import re
import time
from collections.abc import Callable, Iterable

import numpy as np

from khepera.robot.dialects import dialect_named
from khepera.settings import Arena, Settings
from khepera.sim.world import World, build_unit

BANNER = (
    b"ROM of minirobot KHEPERA, Edoardo Franzi K-Team S.A. October 22, 1998 Rev. 5.01\r\n"
    b"Serial Communication Protocol\r\n"
)
NOT_FOUND = b"Command not found\r\n"
PROTOCOL_ERROR = b"z,Protocol error\r\n"
NO_TURRET = b"z,Turret order not supported\r\n"

_LINE_ENDS = re.compile(rb"[\r\n]")
_MAX_LINE = 256
_MAX_CATCH_UP = 6000  # periods
_ON_TARGET = 2  # pulses


class Emulator:
    """Each `D` advances the robot by one period at once, so a client may step as fast as it likes.

    A real robot keeps moving while its host is silent. So does this one, by the clock, from the second period
    after a `D`. Without a clock it moves on `D` alone, and a seed then always gives the same run.
    """

    def __init__(
        self, arena: Arena, settings: Settings, seed: int = 0, clock: Callable[[], float] | None = time.monotonic
    ) -> None:
        self.world = World(arena, build_unit(settings.robot, seed), seed=seed)
        self.dialect = dialect_named(settings.robot.dialect)
        self._period = settings.period
        self._clock = clock
        self._simulated_until = clock() if clock else 0.0
        self._pulse_rates = np.zeros((1, 2))
        self._counters = self.world.bodies["counter"][0]
        self._unread = b""
        self._commands = self._command_table()
        self.restart()
        self._advance()  # Compiles the kernels now, so that the first reply is not late.

    @property
    def speeds(self) -> tuple[float, ...]:
        """The speeds that the wheels were last told."""
        return tuple((self._pulse_rates[0] / self.dialect.pulses_per_second).tolist())

    def restart(self) -> bytes:
        """Reset as at power-on, and return the banner."""
        self._pulse_rates[:] = 0
        self._counters[:] = 0
        self._goal: np.ndarray | None = None
        self._move_speeds = np.array([20, 20])
        self.leds = [False, False]
        return BANNER

    def receive(self, data: bytes) -> bytes:
        return b"".join(map(self.answer, self.split(data)))

    def split(self, data: bytes) -> list[bytes]:
        """The commands that these bytes complete."""
        *lines, unread = _LINE_ENDS.split(self._unread + data)
        self._unread = unread[:_MAX_LINE]
        return [line for line in lines if line]

    def answer(self, line: bytes) -> bytes:
        self.catch_up()
        if line == b"restart":
            return self.restart()
        letter, *arguments = line.split(b",")
        if letter == b"T":
            return NO_TURRET
        if letter not in self._commands:
            return NOT_FOUND
        limits, act = self._commands[letter]
        try:
            numbers = [int(argument) for argument in arguments]
        except ValueError:
            return PROTOCOL_ERROR
        if len(numbers) != len(limits) or not all(map(range.__contains__, limits, numbers)):
            return PROTOCOL_ERROR
        return (",".join([letter.decode().lower(), *map(str, act(*numbers) or ())]) + "\r\n").encode()

    def catch_up(self) -> None:
        if self._clock is not None:
            periods = int((self._clock() - self._simulated_until) / self._period)
            for _ in range(min(periods, _MAX_CATCH_UP)):
                self._advance()
            self._simulated_until += max(periods, 0) * self._period

    def _command_table(self) -> dict[bytes, tuple[list[range], Callable[..., Iterable[object] | None]]]:
        """For each letter, the range of each argument and what to do."""

        def signed(limit: int) -> range:
            return range(-limit, limit + 1)

        gain, byte = range(1 << 16), range(256)
        return {
            b"A": ([gain] * 3, lambda *_: None),
            b"B": ([], lambda: ("5.02", "5.01")),
            b"C": ([signed(2**23 - 2)] * 2, self._move_to),
            b"D": ([signed(self.dialect.max_speed)] * 2, self._drive),
            b"E": ([], self._measured_speeds),
            b"F": ([gain] * 3, lambda *_: None),
            b"G": ([signed(2**31 - 1)] * 2, self._set_counters),
            b"H": ([], self._read_counters),
            b"I": ([range(6)], lambda _channel: [0]),
            b"J": ([byte] * 4, self._set_profile),
            b"K": ([], self._motion_status),
            b"L": ([range(2), range(3)], self._set_led),
            b"N": ([], lambda: self.world.proximity[0].tolist()),
            b"O": ([], lambda: self.world.light[0].tolist()),
            b"P": ([signed(255)] * 2, lambda left, right: self._drive(left / 2, right / 2)),
            b"R": ([range(64)], lambda _address: [0]),
            b"W": ([byte, range(64)], lambda *_: None),
        }

    def _advance(self) -> None:
        if self._goal is not None:
            limit = self._move_speeds * self.dialect.pulses_per_second
            self._pulse_rates[0] = np.clip(0.6 * (self._goal - self._counters) / self._period, -limit, limit)
        self.world.step(self._pulse_rates, self._period)

    def _drive(self, left: float, right: float) -> None:
        self._goal = None
        self._pulse_rates[0, 0] = left * self.dialect.pulses_per_second
        self._pulse_rates[0, 1] = right * self.dialect.pulses_per_second
        self._advance()
        if self._clock is not None:
            self._simulated_until = self._clock() + self._period

    def _move_to(self, left: int, right: int) -> None:
        self._goal = np.array([left, right])

    def _set_profile(self, left_speed: int, _left_ramp: int, right_speed: int, _right_ramp: int) -> None:
        self._move_speeds = np.array([left_speed, right_speed])

    def _motion_status(self) -> list[int]:
        errors = [0, 0] if self._goal is None else (self._goal - self._counters).round().astype(int).tolist()
        mode = int(self._goal is not None)
        return [value for error in errors for value in (int(abs(error) <= _ON_TARGET), mode, error)]

    def _measured_speeds(self) -> list[int]:
        return [round(rate / self.dialect.pulses_per_second) for rate in self.world.bodies["speed"][0].tolist()]

    def _read_counters(self) -> list[int]:
        return [(round(count) + 2**31) % 2**32 - 2**31 for count in self._counters.tolist()]

    def _set_counters(self, left: int, right: int) -> None:
        self._counters[:] = left, right

    def _set_led(self, led: int, action: int) -> None:
        self.leds[led] = not self.leds[led] if action == 2 else bool(action)
