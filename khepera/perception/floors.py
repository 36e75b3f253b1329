"""Follows each proximity sensor's floor: what it reads with nothing in view."""

from typing import Any

import numpy as np

from khepera.perception.calibration import Calibration, nominal_calibration
from khepera.perception.observation import Observation
from khepera.perception.state import for_any_ring, state_of
from khepera.robot.dialects import Dialect
from learning.jit import in_order, inner, kernel

STEADY_TURN = 1.2  # radians; wider than a sensor's cone, so that whatever it faced has left its view
_LONG_TURN = 3.5  # radians; more than the way round a wall's end, so that even a high reading is then a floor
# Shares of full scale.
USUAL_CAP = 0.18  # The floors of a Khepera II reach 0.15.
_HIGHEST = 0.5  # A sensor that rests higher has too little range left, and counts as stuck.
_COMMON_RISE = 0.1  # Walls leave at least one sensor of a ring nearer to its floor than this.


def floor_state(calibration: Calibration, dialect: Dialect) -> dict[str, Any]:
    """What `track_floors` starts from."""
    return {
        "floors": list(calibration.floors),
        "noise": calibration.proximity_noise,
        "floor_cap": USUAL_CAP * dialect.full_scale,
        "full_scale": float(dialect.full_scale),
        "dead": [float(dead) for dead in calibration.dead_proximity],
        "recent": [0.0] * dialect.ring,
        "steady_turn": [0.0] * dialect.ring,
        "started": 0.0,
        "dropout": calibration.dropout or float(dialect.full_scale),
        "last_raw": list(calibration.floors),
        "readings": [0.0] * dialect.ring,  # the latest, with any dropout bridged
    }


@inner
def _bridge_dropouts(state: Any, raw: np.ndarray) -> None:
    """A reading that drops out keeps its last value, for one step. None is 0 by chance if its floor is well above."""
    for sensor in range(len(raw)):
        last, floor, margin = state.last_raw[sensor], state.floors[sensor], 3 * state.noise
        fell = raw[sensor] < floor + margin and last - raw[sensor] > state.dropout
        vanished = raw[sensor] == 0 and floor > 1.5 * margin
        state.readings[sensor] = last if (fell or vanished) and last > 0 else raw[sensor]
        state.last_raw[sensor] = raw[sensor]


@inner
def _follow_common_rise(state: Any, proximity: np.ndarray) -> None:
    """Warmth or daylight lifts all the floors together, which no wall does."""
    rise = state.full_scale
    for sensor in range(len(proximity)):
        if not state.dead[sensor]:
            rise = min(rise, proximity[sensor] - state.floors[sensor])
            if rise < _COMMON_RISE * state.full_scale:
                return
    highest = _HIGHEST * state.full_scale
    if rise < highest:
        state.floor_cap = min(state.floor_cap + rise, highest)
        for sensor in range(len(proximity) if state.started else 0):
            state.floors[sensor] = min(state.floors[sensor] + rise, highest)


@inner
def _meet_robot(state: Any, proximity: np.ndarray) -> None:
    """If the first readings cannot be those of the calibrated unit, take them as this unit's floors."""
    state.started = 1.0
    matches, below = 0, False
    for sensor in range(len(proximity)):
        deviations = (proximity[sensor] - state.floors[sensor]) / state.noise
        matches += abs(deviations) < 4 and not state.dead[sensor]
        below |= deviations < -5
        state.recent[sensor] = proximity[sensor]
    for sensor in range(len(proximity) if below or matches == 0 else 0):
        state.floors[sensor] = min(proximity[sensor], state.floor_cap)


@inner
def track_floors(state: Any, raw: np.ndarray, turn: float) -> None:
    """Floors drift with the day. A reading below one, or one that a turn does not change, is no obstacle."""
    _bridge_dropouts(state, raw)
    proximity = state.readings[: len(raw)]
    _follow_common_rise(state, proximity)
    if not state.started:
        _meet_robot(state, proximity)
    floors, recent, turned, margin = state.floors, state.recent, state.steady_turn, 3 * state.noise
    for sensor in range(len(proximity)):
        reading = proximity[sensor]
        steady = abs(reading - recent[sensor]) < margin
        turned[sensor] = turned[sensor] + turn if steady else 0.0
        recent[sensor] += (0.1 if steady else 1.0) * (reading - recent[sensor])
        if reading < floors[sensor] - margin:  # A 0 may be a dropout that lasts.
            floors[sensor] += (0.5 if reading > 0 else 0.05 * steady) * (reading - floors[sensor])
        elif abs(turned[sensor]) > STEADY_TURN:
            cap = _HIGHEST * state.full_scale if abs(turned[sensor]) > _LONG_TURN else state.floor_cap
            if reading < cap + margin:
                floors[sensor] += 0.2 * (recent[sensor] - floors[sensor])


class FloorTracker:
    """For one robot, step by step. It needs no calibration."""

    def __init__(self, dialect: Dialect, period: float) -> None:
        fields = floor_state(nominal_calibration(dialect, period), dialect) | {"echoes": [0.0] * dialect.ring}
        self.states = state_of(for_any_ring(fields))
        self._echoes = self.states["echoes"][0, : dialect.ring]
        self._turn_per_unit = dialect.turn(0, 1, period)
        self._proximity = np.zeros(dialect.ring, np.int32)
        _track(self.states.copy(), self._proximity, 0.0)  # It compiles now, not while the wheels turn.

    def echoes(self, seen: Observation) -> list[float]:
        """Take in one step, and return the counts by which each sensor of the ring is above its floor."""
        self._proximity[:] = seen.proximity[: len(self._proximity)]
        _track(self.states, self._proximity, self._turn_per_unit * (seen.speeds[1] - seen.speeds[0]))
        return self.latest()

    def latest(self) -> list[float]:
        echoes: list[float] = self._echoes.tolist()
        return echoes


@kernel
def _track(states: np.ndarray, proximity: np.ndarray, turn: float) -> None:
    find_echoes(states[0], proximity, turn)


@in_order
def find_echoes(state: Any, proximity: np.ndarray, turn: float) -> None:
    """One step of a `FloorTracker`."""
    if not state.started:  # Too high a guess is put right within a few steps, and too low a one only by turning.
        for sensor in range(len(proximity)):
            state.floors[sensor] = min(proximity[sensor], state.floor_cap)
    track_floors(state, proximity, turn)
    for sensor in range(len(proximity)):
        state.echoes[sensor] = state.readings[sensor] - state.floors[sensor]


@in_order
def risen(state: Any, earlier: np.ndarray, share: float) -> tuple[int, int]:
    """How many floors are surely this share of full scale above these, and a sensor that has one."""
    high, resting, which = 0, 0, 0
    for sensor in range(len(earlier)):
        if state.recent[sensor] - earlier[sensor] > share * state.full_scale:
            high += 1
            at_rest = state.recent[sensor] - state.floors[sensor] < share * state.full_scale
            if at_rest and abs(state.steady_turn[sensor]) > _LONG_TURN:  # Otherwise it may just face a wall.
                resting, which = resting + 1, sensor
    return high if high == len(earlier) else resting, which
