"""The walls that a robot has just passed, in its own frame.

The end of a thin wall slips between two beams, and late readings show a wall where it was. Remembered echoes that move
with the wheels mend both.
"""

import numpy as np

from learning.jit import kernel
from learning.slam.readings import Readings, Ring

_MEMORY = 12  # steps
_SLANT = 1.5  # times as much as a flat wall, by which an echo seems further away to a sensor that looks past it


class LocalMap:
    def __init__(self, ring: Ring, count: int) -> None:
        self._ring, self._facings = ring, np.exp(1j * ring.bearings)
        self._echoes = np.zeros((count, _MEMORY, len(ring.bearings)), complex)  # 0 where there was none
        self._steps = 0

    def keep(self, robots: np.ndarray) -> None:
        self._echoes = self._echoes[robots]

    def add(self, readings: Readings) -> None:
        """One step of each robot."""
        self._echoes = _moved(self._echoes, readings.travel, readings.turn) * ~readings.carried[:, None, None]
        self._steps += 1
        self._echoes[:, self._steps % _MEMORY] = (
            readings.ranges * self._facings * (readings.ranges < self._ring.farthest)
        )

    def ranges(self, travel: np.ndarray, turn: np.ndarray) -> np.ndarray:
        """What wide and prompt sensors would read, after so much more motion."""
        return _ranges(_moved(self._echoes, travel, turn), self._facings, _SLANT * self._ring.probe)


def _moved(echoes: np.ndarray, travel: np.ndarray, turn: np.ndarray) -> np.ndarray:
    half = np.exp(-0.5j * turn)[:, None, None]
    return (echoes * half - travel[:, None, None]) * half * (echoes != 0)


@kernel
def _ranges(echoes: np.ndarray, facings: np.ndarray, probe: float) -> np.ndarray:
    ranges = np.full((len(echoes), len(facings)), np.inf)
    for robot in range(len(echoes)):
        for echo in echoes[robot].ravel():
            for sensor in range(len(facings) if echo else 0):
                cosine = (echo * facings[sensor].conjugate()).real / abs(echo)
                if cosine > 0.5:
                    ranges[robot, sensor] = min(ranges[robot, sensor], abs(echo) + probe * (1 - cosine))
    return ranges
