"""What a firmware works: the motors, counters and LEDs of one simulated robot, and the passing of its time."""

import time
from collections.abc import Callable

import numpy as np

from khepera.robot.dialects import dialect_named
from khepera.settings import Arena, Settings
from khepera.sim.maze import world_of
from khepera.sim.world import World, build_unit

_MAX_CATCH_UP = 6000  # periods; a computer that wakes from sleep need not replay the night
_REFRESH = 0.005  # seconds for which a reading stays as it is, as on the quickest of the robots
_LEASE = 2.0  # seconds of silence that end stepping, since the client that asked for it may have died
_MOVE_SPEED = 160  # mm/s of a position move, until a client sets another
_POSITION_GAIN = 0.6  # the share of the remaining way that a position move covers in a period


class Hardware:
    """The robot follows the clock, as a real one does, however often it is told its speeds.

    While it is *stepping*, each speed command instead advances it by one period at once, so that the client can go as
    fast as it likes. If that falls silent, the robot runs on by the clock from the second period. Without a clock the
    robot only ever steps, and a seed then always gives the same run.
    """

    def __init__(
        self,
        arena: Arena,
        settings: Settings,
        seed: int = 0,
        clock: Callable[[], float] | None = time.perf_counter,
        world: Callable[[Arena, np.ndarray, int, int], World] = world_of,
    ) -> None:
        self.world = world(arena, build_unit(settings.robot, seed), 1, seed)
        self.world.period = settings.period
        self.model = settings.robot
        self.dialect = dialect_named(settings.robot.dialect)
        self.seconds = 0.0
        self.move_speeds = np.full(2, self.dialect.speed_units(_MOVE_SPEED))
        self.leds = [False, False]
        self.autonomous = 0  # levels of avoiding obstacles by itself, whatever speeds it is told
        self.goal: np.ndarray | None = None
        self._period = settings.period
        self._clock = clock
        self._pulse_rates = np.zeros((1, 2))
        self._counters = self.world.bodies["counter"][0]
        self._advance(self._period)  # Compiles the kernels now, so that the first reply is not late.
        self._stepping = clock is None
        self._simulated_until = self._last_heard = clock() if clock else 0.0

    @property
    def speeds(self) -> tuple[float, ...]:
        """The speeds that the wheels were last told."""
        return tuple((self._pulse_rates[0] / self.dialect.pulses_per_second).tolist())

    @property
    def volts(self) -> float:
        return max(self.model.volts - self.model.volts_per_hour * self.seconds / 3600, 0.0)

    def catch_up(self, finest: float = _REFRESH) -> None:
        if self._clock is None:
            return
        now = self._clock()
        self._stepping &= now < self._last_heard + _LEASE
        self._simulated_until = max(self._simulated_until, now - _MAX_CATCH_UP * self._period)
        while (behind := now - self._simulated_until) > (self._period if self._stepping else finest):
            self._advance(seconds := min(behind, self._period))
            self._simulated_until += seconds

    def drive(self, left: float, right: float) -> None:
        if not self._stepping:
            self.catch_up(finest=1e-6)  # The old speeds held until this very moment.
        self.goal = None
        self._set_speeds(left, right)
        if self._stepping:
            self._advance(self._period)
            if self._clock is not None:
                self._simulated_until = self._clock() + self._period
        elif self.autonomous:
            self._avoid_obstacles()

    def halt(self) -> None:
        self.goal = None
        self._pulse_rates[:] = 0

    def set_autonomy(self, levels: int) -> None:
        self.autonomous = levels
        (self._avoid_obstacles if levels else self.halt)()

    def move_to(self, left: int, right: int) -> None:
        self.goal = np.array([left, right])

    def proximity(self) -> list[int]:
        return self.world.proximity.tolist()[0]

    def light(self) -> list[int]:
        return self.world.light.tolist()[0]

    def measured_speeds(self) -> list[int]:
        return [round(rate / self.dialect.pulses_per_second) for rate in self.world.bodies["speed"][0].tolist()]

    def counters(self) -> list[int]:
        return [(round(count) + 2**31) % 2**32 - 2**31 for count in self._counters.tolist()]

    def set_counters(self, left: int, right: int) -> None:
        self._counters[:] = left, right

    def set_led(self, led: int, action: int) -> None:
        self.leds[led] = not self.leds[led] if action == 2 else bool(action)

    def _set_speeds(self, left: float, right: float) -> None:
        self._pulse_rates[0, 0] = left * self.dialect.pulses_per_second
        self._pulse_rates[0, 1] = right * self.dialect.pulses_per_second

    def _avoid_obstacles(self) -> None:
        """Ahead, or round on the spot where a wall is near. It stands in for K-Team's Braitenberg vehicle."""
        blocked = self.world.proximity[0, self.dialect.layout.front].max() > self.dialect.full_scale / 2
        speed = self.dialect.speed_units(_MOVE_SPEED / 2)
        self._set_speeds(speed, -speed if blocked else speed)

    def _advance(self, seconds: float) -> None:
        if self.autonomous:
            self._avoid_obstacles()
        elif self.goal is not None:
            limit = self.move_speeds * self.dialect.pulses_per_second
            self._pulse_rates[0] = np.clip(_POSITION_GAIN * (self.goal - self._counters) / self._period, -limit, limit)
        self.world.step(self._pulse_rates, seconds)
        self.seconds += seconds
