"""Follows each proximity sensor's floor, which is what it reads with nothing in view. An echo is a rise above that."""

import math
from typing import Any

import numpy as np

from khepera.perception.calibration import Calibration, nominal_calibration
from khepera.robot.dialects import Dialect
from learning.jit import in_order, inner

STEADY_TURN = 1.2  # radians; wider than a sensor's cone, so that whatever it faced has left its view
_LONG_TURN = 3.5  # radians; more than the way round a wall's end, so that even a high reading is then a floor
# Shares of full scale.
USUAL_CAP = 0.18  # The floors of a Khepera II reach 0.15.
_HIGHEST = 0.5  # A sensor that rests higher has too little range left, and counts as stuck.
_COMMON_RISE = 0.1  # Walls leave at least one sensor of a ring nearer to its floor than this.
_CLEAR_ECHO = 0.06  # of the echo's scale; enough to steer by

# The sectors of the ring. `REAR` is the part of `BEHIND` that is in the way of a robot that reverses.
ANYWHERE, FRONT, LEFT_DIAGONAL, LEFT_SIDE, RIGHT_DIAGONAL, RIGHT_SIDE, BEHIND, REAR = range(8)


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


def echo_state(dialect: Dialect) -> dict[str, Any]:
    """What `find_echoes` starts from. It needs no calibration."""
    layout, ring = dialect.layout, range(dialect.ring)
    flanks = [{*flank} & {*part} for flank in (layout.left, layout.right) for part in (layout.diagonal, layout.sides)]
    sectors = ring, layout.front, *flanks, layout.backward, layout.rear
    return {
        **floor_state(nominal_calibration(dialect, 1.0), dialect),
        "echoes": [0.0] * dialect.ring,  # counts above each floor
        "strongest": [0.0] * len(sectors),  # echo in each sector
        "sectors": [[sensor in sector for sensor in ring] for sector in sectors],
        "cosines": np.cos(np.radians(dialect.bearings)),
        "sines": np.sin(np.radians(dialect.bearings)),
        "in_view": _CLEAR_ECHO * dialect.echo_scale,
        "bearing": math.nan,  # of the walls in view, in radians to the left
    }


@in_order
def find_echoes(state: Any, proximity: np.ndarray, turn: float) -> None:
    if not state.started:  # Too high a guess is put right within a few steps, and too low a one only by turning.
        for sensor in range(len(proximity)):
            state.floors[sensor] = min(proximity[sensor], state.floor_cap)
    track_floors(state, proximity, turn)
    for sensor in range(len(proximity)):
        state.echoes[sensor] = state.readings[sensor] - state.floors[sensor]


@in_order
def locate_walls(state: Any, ring: int) -> None:
    """From the echoes, which may have been repaired since `find_echoes`."""
    ahead = aside = 0.0
    for sensor in range(ring):
        ahead += state.echoes[sensor] * state.cosines[sensor]
        aside += state.echoes[sensor] * state.sines[sensor]
    state.bearing = math.atan2(aside, ahead) if ahead * ahead + aside * aside > state.in_view**2 else math.nan
    for sector in range(REAR + 1):
        strongest = 0.0
        for sensor in range(ring):
            strongest = max(strongest, state.sectors[sector, sensor] * state.echoes[sensor])
        state.strongest[sector] = strongest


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
