"""Where one robot is by its wheels alone, for when there is no map."""

import math

import numpy as np

from khepera.perception.observation import Observation, Pose, Start
from khepera.perception.odometry import wheel_travel
from khepera.robot.dialects import Dialect

# It also follows two flawed robots, and is as unsure as they are far off. Each array has it, and then those two.
_UNEQUAL_WHEELS, _WRONG_BASE = np.array([0, 0.02, 0]), np.array([0, 0, 0.03])
_SLIP = 0.01  # of the way


class Reckoning:
    def __init__(self, dialect: Dialect, period: float, start: Start) -> None:
        self._dialect, self._stride = dialect, dialect.mm_per_second * period
        self._before: Observation | None = None
        self.restart(start)

    def restart(self, start: Start) -> None:
        x, y, degrees = start
        self._positions, self._headings = np.full(3, complex(x, y)), np.full(3, math.radians(degrees))
        self._way = 0.0

    def step(self, seen: Observation) -> None:
        before, self._before = self._before or seen, seen
        pulses = np.subtract([seen.counters], [before.counters]) if seen.counters and before.counters else None
        speeds = np.array([seen.speeds]), np.array([before.speeds])
        ((left, right),), _ = wheel_travel(speeds, pulses, 1.0, self._stride, self._dialect)
        travel = (left + right) / 2
        turns = ((right - left) * (1 + _WRONG_BASE) + travel * _UNEQUAL_WHEELS) / self._dialect.wheel_base
        self._positions += travel * np.exp(1j * (self._headings + turns / 2))
        self._headings += turns
        self._way += math.inf if seen.moved else abs(travel)

    @property
    def pose(self) -> Pose:
        position, heading = complex(self._positions[0]), math.remainder(self._headings[0], math.tau)
        radius = float(np.linalg.norm(self._positions - position) + _SLIP * self._way)
        return Pose(position.real, position.imag, math.degrees(heading), radius, False)
