"""Lamp visits and bumps, as every command counts them. They need no calibration, so a log counts as its run did.

A lamp visit begins when the light reaches the level of arrival, and a bump when something is close in front. Each lasts
until the robot has driven clear of the last spot where that held. Readings alone cannot end one: it is dark right
under a lamp, and a robot that scrapes along a wall faces it again and again.
"""

from dataclasses import asdict
from typing import Any, NamedTuple

import numpy as np

from khepera.logs.reader import Log
from khepera.perception.floors import FloorTracker, find_echoes
from khepera.perception.light import LightMeter, measure_light
from khepera.perception.motion import Reach, extend
from khepera.perception.observation import Observation
from khepera.perception.state import for_any_ring, state_of
from khepera.robot.dialects import Dialect
from khepera.settings import Settings
from learning.jit import in_order, kernel

# In wheel bases. The dark patch under a lamp is up to two across.
CLEAR_OF_LAMP, _CLEAR_OF_WALL = 2.0, 1.0
_CLOSE = 0.4  # of the echo's scale: about 20 mm from a pale wall, for a Khepera I
_GLANCING = 0.5  # the weight of a diagonal sensor, which is near a wall that the robot only drives along


class Beginnings(NamedTuple):
    """Whether one begins at each step."""

    visits: np.ndarray
    bumps: np.ndarray


class Encounters:
    """The counts of one robot so far."""

    def __init__(self, dialect: Dialect, period: float, settings: Settings) -> None:
        self.visits = self.bumps = 0
        fields = {
            "ring": dialect.ring,
            "turn_per_unit": dialect.turn(0, 1, period),
            "arrival": float(settings.task.arrival),
            "weights": np.array(dialect.layout.weights(front=1, diagonal=_GLANCING)) / dialect.echo_scale,
            **{kind: {"lasts": False, "way": asdict(Reach())} for kind in ("visit", "bump")},
        }
        floors, meter = FloorTracker(dialect, period), LightMeter(dialect, settings.light_polarity)
        self._states = state_of(for_any_ring(fields)), floors.states, meter.states
        nothing = np.zeros((0, dialect.sensors))
        self.read(nothing, nothing, nothing, np.zeros(0))  # It compiles now, not while the wheels turn.

    def observe(self, seen: Observation) -> None:
        self.read([seen.proximity], [seen.light], [seen.speeds], [seen.gap])

    def read(self, proximity: Any, light: Any, last_speeds: Any, gaps: Any) -> Beginnings:
        """Take in a row for each step. Nothing begins at a gap, which is what a spoiled step counts as."""
        near, glow, speeds = (np.ascontiguousarray(rows, np.int32) for rows in (proximity, light, last_speeds))
        began = np.zeros((2, len(gaps)), bool)
        visits, bumps = _follow(*self._states, near, glow, speeds, np.ascontiguousarray(gaps, bool), began)
        self.visits, self.bumps = self.visits + visits, self.bumps + bumps
        return Beginnings(*began)


def encounters_in(log: Log, settings: Settings) -> Beginnings:
    encounters = Encounters(log.dialect, log.header.period, settings)
    return encounters.read(log.proximity, log.light, log.last_speeds, log.gaps)


@kernel
def _follow(
    states: np.ndarray,
    floor_states: np.ndarray,
    meter_states: np.ndarray,
    proximity: np.ndarray,
    light: np.ndarray,
    speeds: np.ndarray,
    gaps: np.ndarray,
    began: np.ndarray,
) -> tuple[int, int]:
    state, floors, meter = states[0], floor_states[0], meter_states[0]
    visits = bumps = 0
    for row in range(len(gaps)):
        if gaps[row]:
            continue
        left, right = speeds[row, 0], speeds[row, 1]
        turn, travel = (right - left) * state.turn_per_unit, (right + left) / 2 * state.turn_per_unit
        find_echoes(floors, proximity[row][: state.ring], turn)
        measure_light(meter, light[row][: state.ring])
        ahead = 0.0
        for sensor in range(state.ring):
            ahead = max(ahead, floors.echoes[sensor] * state.weights[sensor])
        began[0, row] = _begins(state.visit, meter.shown[0] >= state.arrival, turn, travel, CLEAR_OF_LAMP)
        began[1, row] = _begins(state.bump, ahead >= _CLOSE, turn, travel, _CLEAR_OF_WALL)
        visits, bumps = visits + began[0, row], bumps + began[1, row]
    return visits, bumps


@in_order
def _begins(encounter: Any, holds: bool, turn: float, travel: float, clear: float) -> bool:
    begins, way = holds and not encounter.lasts, encounter.way
    extend(way, turn, travel)
    if holds:
        way.x = way.y = way.farthest = 0.0
    encounter.lasts = holds or (encounter.lasts and way.farthest < clear)
    return begins
