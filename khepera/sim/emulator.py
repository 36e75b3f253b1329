"""A simulated robot behind the real protocol: bytes in, bytes out."""

import re
import time
from collections.abc import Callable

import numpy as np

from khepera.robot.dialects import dialect_named
from khepera.settings import Arena, Settings
from khepera.sim.firmware import firmware_for
from khepera.sim.maze import world_of
from khepera.sim.world import World, build_unit

_LINE_ENDS = re.compile(rb"[\r\n]")
_MAX_LINE = 256
_MAX_CATCH_UP = 6000  # periods


class Emulator:
    """Each `D` advances the robot by one period at once, so a client may step as fast as it likes.

    A real robot keeps moving while its host is silent. So does this one, by the clock, from the second period
    after a `D`. Without a clock it moves on `D` alone, and a seed then always gives the same run.
    """

    def __init__(
        self,
        arena: Arena,
        settings: Settings,
        seed: int = 0,
        clock: Callable[[], float] | None = time.monotonic,
        world: Callable[[Arena, np.ndarray, int, int], World] = world_of,
    ) -> None:
        self.world = world(arena, build_unit(settings.robot, seed), 1, seed)
        self.model = settings.robot
        self.dialect = dialect_named(settings.robot.dialect)
        self.seconds = 0.0
        self.move_speeds = np.full(2, self.dialect.speed_units(160))
        self.leds = [False, False]
        self.goal: np.ndarray | None = None
        self._period = settings.period
        self._clock = clock
        self._pulse_rates = np.zeros((1, 2))
        self._counters = self.world.bodies["counter"][0]
        self._unread = b""
        self._firmware = firmware_for(self)
        self._advance()  # Compiles the kernels now, so that the first reply is not late.
        self._simulated_until = clock() if clock else 0.0

    @property
    def speeds(self) -> tuple[float, ...]:
        """The speeds that the wheels were last told."""
        return tuple((self._pulse_rates[0] / self.dialect.pulses_per_second).tolist())

    def restart(self) -> bytes:
        """Reset as at power-on, and return the banner."""
        self.halt()
        self.set_counters(0, 0)
        return self._firmware.banner

    def receive(self, data: bytes) -> bytes:
        return b"".join(map(self.answer, self.split(data)))

    def split(self, data: bytes) -> list[bytes]:
        """The commands that these bytes complete."""
        *lines, unread = _LINE_ENDS.split(self._unread + data)
        self._unread = unread[:_MAX_LINE]
        return [line for line in lines if line]

    def answer(self, line: bytes) -> bytes:
        self.catch_up()
        return self._firmware.answer(line)

    def catch_up(self) -> None:
        if self._clock is not None:
            periods = int((self._clock() - self._simulated_until) / self._period)
            for _ in range(min(periods, _MAX_CATCH_UP)):
                self._advance()
            self._simulated_until += max(periods, 0) * self._period

    def drive(self, left: float, right: float) -> None:
        self.goal = None
        self._pulse_rates[0, 0] = left * self.dialect.pulses_per_second
        self._pulse_rates[0, 1] = right * self.dialect.pulses_per_second
        self._advance()
        if self._clock is not None:
            self._simulated_until = self._clock() + self._period

    def halt(self) -> None:
        self.goal = None
        self._pulse_rates[:] = 0

    def move_to(self, left: int, right: int) -> None:
        self.goal = np.array([left, right])

    def measured_speeds(self) -> list[int]:
        return [round(rate / self.dialect.pulses_per_second) for rate in self.world.bodies["speed"][0].tolist()]

    def counters(self) -> list[int]:
        return [(round(count) + 2**31) % 2**32 - 2**31 for count in self._counters.tolist()]

    def set_counters(self, left: int, right: int) -> None:
        self._counters[:] = left, right

    def set_led(self, led: int, action: int) -> None:
        self.leds[led] = not self.leds[led] if action == 2 else bool(action)

    def _advance(self) -> None:
        if self.goal is not None:
            limit = self.move_speeds * self.dialect.pulses_per_second
            self._pulse_rates[0] = np.clip(0.6 * (self.goal - self._counters) / self._period, -limit, limit)
        self.world.step(self._pulse_rates, self._period)
        self.seconds += self._period
