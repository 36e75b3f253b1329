"""A log as mapping reads it, and where its robot was on a map."""

from dataclasses import dataclass

import numpy as np
from msgspec.structs import replace

from khepera.logs.reader import Log
from khepera.navigation.map import ArenaMap, readings_of
from khepera.perception.calibration import Calibration
from khepera.perception.odometry import Gauges
from khepera.perception.senses import Cues
from learning.slam.readings import Readings

MAX_STEPS = 18_000  # that are mapped. That is enough for 3 m², and the work grows faster than the steps.


@dataclass(frozen=True)
class Recording:
    number: int
    log: Log
    calibration: Calibration
    cues: Cues
    wiring: Gauges  # of which only the senses of turning are this log's own

    def readings(self, gauges: Gauges, rows: slice) -> Readings:
        own = replace(gauges, command_sense=self.wiring.command_sense, counter_sense=self.wiring.counter_sense)
        log = self.log.first(rows.stop)
        return readings_of(log, self.cues.closeness[: rows.stop], self.calibration, own)[rows]

    def readings_for(self, arena_map: ArenaMap, rows: slice) -> Readings:
        """By the map's gauges, and corrected for its wheels."""
        return self.readings(arena_map.facts.gauges, rows).corrected(arena_map.wheels)

    def path_of(self, poses: np.ndarray) -> np.ndarray:
        """Rows of `ArenaMap.path`, from those of x, y and heading for its first steps."""
        rows = np.flatnonzero(np.isfinite(poses[:, 0]))
        return np.column_stack([np.full(len(rows), self.number), rows, poses[rows]])
