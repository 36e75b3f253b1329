"""All that one robot's raw readings say without a calibration, in one compiled call for each step.

The safety rules and the explorer ask it as the robot drives. Training and the report run it over a log, so a log is
judged and counted just as its run was.
"""

import math
import struct
from collections.abc import Iterator
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from khepera.logs.reader import Log
from khepera.perception import faults
from khepera.perception.calibration import Calibration
from khepera.perception.floors import FRONT, LEFT_DIAGONAL, RIGHT_DIAGONAL, echo_state, find_echoes, locate_walls
from khepera.perception.light import measure_light, meter_state, take_light
from khepera.perception.motion import follow_wheels, motion_state, watch_landmarks
from khepera.perception.observation import STOP, Observation
from khepera.perception.stall import stall_state, watch_for_stall
from khepera.perception.state import attributes_of, for_any_ring, state_of
from khepera.perception.winding import wind, winding_state
from khepera.robot.dialects import Dialect
from khepera.settings import Settings
from learning.jit import in_order, kernel

# The columns of a step's row. The kernel fills in the visit and the bump, and repairs the readings.
_SPEEDS, _COUNTERS, _HAS_COUNTERS, _GAP, _VISIT, _BUMP, _READINGS = 0, 2, 4, 5, 6, 7, 8

CLEAR_OF_LAMP, _CLEAR_OF_WALL = 2.0, 1.0  # wheel bases. The dark patch under a lamp is up to two across.
_CLOSE = 0.4  # of the echo's scale: about 20 mm from a pale wall, for a Khepera I
_GLANCING = 0.5  # the weight of a diagonal sensor, which is near a wall that the robot only drives along


class Monitor:
    """Each of `motion`, `winding`, `stall`, `walls`, `light` and `health` is the state of its module, as of now.

    With `checks_health` it finds faults, and stuck sensors are replaced before anything else sees them. `trained` is
    the calibration of the policy that drives, if one does.
    """

    def __init__(
        self,
        dialect: Dialect,
        period: float,
        polarity: str,
        *,
        arrival: float = math.inf,
        top_speed: int = 0,
        checks_health: bool = False,
        trained: Calibration | None = None,
    ) -> None:
        if trained and trained.saw_light and any(trained.floors):  # Nominal floors are all zero.
            polarity = "falls" if trained.light_falls else "rises"
        event = {"count": 0, "lasts": False, "x": 0.0, "y": 0.0}
        fields = {
            "ring": dialect.ring,
            "steps": 0,
            "checks_health": checks_health,
            "motion": motion_state(dialect, period),
            "winding": winding_state(dialect),
            "stall": stall_state(dialect, period, top_speed),
            "walls": echo_state(dialect),
            "light": meter_state(dialect, polarity),
            "health": faults.health_state(dialect, period, trained),
            "visits": event | {"threshold": float(arrival)},
            "bumps": event | {"threshold": _CLOSE * dialect.echo_scale},
        }
        self._states, self._sensors = state_of(for_any_ring(fields)), dialect.sensors
        self.state = state = attributes_of(self._states)
        self.motion, self.winding, self.stall = state.motion, state.winding, state.stall
        self.walls, self.light, self.health = state.walls, state.light, state.health
        self._row = np.zeros((1, _READINGS + 2 * dialect.sensors), np.int32)
        self._pack = partial(struct.Struct(f"{_VISIT}i8x{2 * dialect.sensors}i").pack_into, self._row.data, 0)
        _update(self._states, self._row, 1)  # It compiles now, not while the wheels turn.

    def update(self, seen: Observation) -> Observation:
        """Take in one step, and return it with its stuck sensors replaced."""
        proximity, light, speeds, counters, _, gap = seen[:6]
        self._pack(*speeds, *(counters or STOP), bool(counters), gap, *proximity, *light)
        _update(self._states, self._row, 0)
        if self.health.repaired:
            readings = tuple(self._row[0, _READINGS:].tolist())
            return seen._replace(proximity=readings[: self._sensors], light=readings[self._sensors :])
        return seen

    def scan(self, rows: np.ndarray) -> Iterator[range]:
        """Take in the `rows_of` a log. It halts wherever the faults change, and gives the rows since the last halt."""
        first = -1
        while first < len(rows):
            yield range(first, first := _update(self._states, rows, first + 1))


def rows_of(log: Log) -> np.ndarray:
    """Without the counters, which only the safety rules need."""
    rows = np.zeros((len(log), _READINGS + 2 * log.dialect.sensors), np.int32)
    rows[:, :_COUNTERS], rows[:, _GAP] = log.last_speeds, log.gaps
    proximity, light = readings_in(rows)
    proximity[:], light[:] = log.proximity, log.light
    return rows


def readings_in(rows: np.ndarray) -> list[np.ndarray]:
    return np.split(rows[:, _READINGS:], 2, axis=1)


class Events(NamedTuple):
    """Whether one begins at each step: a visit when the light reaches the level of arrival, and a bump when something
    is close in front."""

    visits: np.ndarray
    bumps: np.ndarray


def events_in(log: Log, settings: Settings) -> Events:
    return log.once(_events_in, settings.light_polarity, settings.task.arrival)


def _events_in(log: Log, polarity: str, arrival: float) -> Events:
    monitor = Monitor(log.dialect, log.header.period, polarity, arrival=arrival)
    list(monitor.scan(rows := rows_of(log)))
    return Events(rows[:, _VISIT] > 0, rows[:, _BUMP] > 0)


@kernel
def _update(states: np.ndarray, rows: np.ndarray, first: int) -> int:
    """Go on from the row `first` until one changes the faults, and return that."""
    state = states[0]
    motion, walls, light, health, ring = state.motion, state.walls, state.light, state.health, state.ring
    for index in range(first, len(rows)):
        row, step = rows[index], state.steps
        readings, gap = row[_READINGS:], row[_GAP] > 0
        follow_wheels(motion, row[_SPEEDS:], row[_COUNTERS:], row[_HAS_COUNTERS] > 0, gap)
        find_echoes(walls, readings[:ring], motion.turn)
        take_light(light, readings[len(readings) // 2 :][:ring])
        if state.checks_health:
            faults.repair(health, readings, motion, walls, light, ring, step)
        locate_walls(walls, ring)
        measure_light(light, ring, step)
        watch_landmarks(motion, walls.bearing, light.bearing, gap)
        wind(state.winding, motion, light)
        watch_for_stall(state.stall, motion, walls, light, ring, step)
        if state.checks_health:
            faults.check(health, state.stall, walls, light, ring, step)
        if not gap:  # which is what a spoiled step counts as
            diagonal = max(walls.strongest[LEFT_DIAGONAL], walls.strongest[RIGHT_DIAGONAL])
            row[_VISIT] = _begins(state.visits, light.level, motion, CLEAR_OF_LAMP)
            row[_BUMP] = _begins(state.bumps, max(walls.strongest[FRONT], _GLANCING * diagonal), motion, _CLEAR_OF_WALL)
        state.steps += 1
        if health.news:
            return index
    return len(rows)


@in_order
def _begins(event: Any, signal: float, motion: Any, clear: float) -> bool:
    """An event lasts until the robot has driven clear of the last spot where it held. Readings alone cannot end one:
    it is dark right under a lamp, and a robot that scrapes along a wall faces it again and again."""
    holds = signal >= event.threshold
    begins = holds and not event.lasts
    if holds:
        event.x, event.y, event.count = motion.x, motion.y, event.count + begins
    event.lasts = holds or (event.lasts and math.hypot(motion.x - event.x, motion.y - event.y) < clear)
    return begins
