"""Finds sensors that are stuck at one reading, and lets their neighbours stand in.

A steady reading is no fault by itself: sound sensors saturate, and rest. It is one when the sensors beside it, or the
robot's own turning, contradict it.
"""

import math
from typing import Any

import numpy as np

from khepera.perception.stall import STRONG_ECHO
from khepera.robot.dialects import Dialect
from learning.jit import in_order

JITTER = 3  # counts by which a stuck reading still wavers
_OVERLAP = 55  # degrees between two sensors that see some of the same things
_TWINS, _NEIGHBOURS_SHARE = 25, 0.75  # Further apart than these degrees, a sensor gets this share of an echo.

_LONE_ECHO = 0.15  # of a sensor's echo; a wall or a post that is so near gives its neighbours more
_TURN = 1.8  # radians, which sweep a sensor clear of what it faced

_STRONG_GLOW = 0.15  # of the range from dark to saturated
_LONE_GLOW = 0.45  # of a sensor's glow; a lamp gives the brighter of its neighbours over 0.6
_SECONDS = 2.0  # of contradiction that are proof
_NOISY_WEIGHT = 0.15  # A shadow's edge can leave a sound sensor saturated and alone for a while.
_LIGHT_DOUBT = 0.25  # A sensor that is stuck at bright soon passes for the lamp, so it is set aside before it is named.


def saturated_proximity(dialect: Dialect) -> range:
    return range(round(0.95 * dialect.full_scale), dialect.full_scale + 1)  # Some models' ceiling is under full scale.


def saturated_light(dialect: Dialect) -> range:
    return range(round(dialect.brightest + 0.08 * (dialect.darkest - dialect.brightest)))  # with room for noise


def stuck_state(dialect: Dialect, saturated: range) -> dict[str, Any]:
    """For one kind of sensor."""
    layout, ring = dialect.layout, range(dialect.ring)
    order = np.argsort(layout.bearings)
    following, preceding = (np.roll(order, shift)[np.argsort(order)] for shift in (-1, 1))
    apart = np.array([[layout.apart(first, second) for second in ring] for first in ring], float)
    overlapping = ((following[:, None] == ring) | (preceding[:, None] == ring)) & (apart < _OVERLAP)
    return {
        "following": following,  # the next sensor round the body, and the one before
        "preceding": preceding,
        "apart": apart,
        "overlaps": overlapping.sum(axis=1),
        "shares": overlapping * np.where(apart < _TWINS, 1.0, _NEIGHBOURS_SHARE),
        "looks_aside": [sensor in layout.sides and layout.signs[sensor] != 0 for sensor in ring],
        "saturated": [saturated.start, saturated.stop],
        # From the step at which each reading last moved:
        "reading": [-2 * JITTER] * len(ring),
        "since": [0] * len(ring),
        "exact": [True] * len(ring),  # false if it has only stayed saturated, with the noise of a sound sensor
        # The evidence, of which 1 is proof; the floor before then; and the radians turned each way.
        **{name: [0.0] * len(ring) for name in ("evidence", "rest", "leftwards", "rightwards")},
    }


@in_order
def _follow(state: Any, sensor: int, reading: int, step: int) -> None:
    """A reading that moves is cleared, unless it stays saturated."""
    then = state.reading[sensor]
    if abs(reading - then) > JITTER:
        state.exact[sensor] = not state.saturated[0] <= min(reading, then) <= max(reading, then) < state.saturated[1]
        if state.exact[sensor]:
            state.reading[sensor], state.since[sensor] = reading, step
            state.evidence[sensor] = state.leftwards[sensor] = state.rightwards[sensor] = 0.0


@in_order
def _weigh_turn(state: Any, sensor: int, turn: float) -> None:
    """No wall or lamp stays before one sensor through a whole turn and more."""
    state.leftwards[sensor] = max(state.leftwards[sensor] + turn, 0.0)
    state.rightwards[sensor] = max(state.rightwards[sensor] - turn, 0.0)
    if state.leftwards[sensor] + state.rightwards[sensor] > 1.2 * math.tau:
        state.evidence[sensor] = 1.0


@in_order
def watch_proximity(state: Any, readings: np.ndarray, walls: Any, step: int, turn: float, travel: float) -> None:
    echoes, strong, strong_echoes = walls.echoes[: len(readings)], STRONG_ECHO * walls.full_scale, 0
    for sensor in range(len(readings)):
        _follow(state, sensor, readings[sensor], step)
        strong_echoes += echoes[sensor] > strong
        if state.since[sensor] == step:  # The floor of a sensor that reads high from the start is only a guess.
            state.rest[sensor] = min(readings[sensor], walls.floors[sensor]) * (step > 0 or echoes[sensor] <= strong)
    for sensor in range(len(readings)):
        # A curve may be the way round a post, and which way it goes depends on the motors' wiring.
        if state.looks_aside[sensor] and abs(turn) < 2 * abs(travel):
            continue
        echo, first, second = echoes[sensor], echoes[state.following[sensor]], echoes[state.preceding[sensor]]
        # Three or more side by side are what a robot sees that is wedged against a wall.
        if echo > strong and (strong_echoes < 3 or max(first, second) <= strong):
            _weigh_turn(state, sensor, turn)
        is_lone = echo > strong and max(first, second) < _LONE_ECHO * echo
        # It misses what both neighbours see. With any noise, it may be sound and look through a gap.
        is_blind = state.overlaps[sensor] == 2 and min(first, second) > strong / 2 + 2 * echo
        if is_lone or (is_blind and readings[sensor] == state.reading[sensor]):
            state.evidence[sensor] += abs(turn) / _TURN
        elif echo > strong and state.evidence[sensor] < 1:  # A neighbour bears it out.
            state.evidence[sensor] = 0.0


@in_order
def repair_proximity(state: Any, readings: np.ndarray, walls: Any) -> bool:
    """Put stand-ins into the readings and the echoes, and return whether there are any."""
    echoes, repaired = walls.echoes, False
    for sensor in range(len(readings)):
        if state.evidence[sensor] >= 1:
            echoes[sensor], repaired = 0.0, True
            for other in range(len(readings)):
                if state.evidence[other] < 1:
                    echoes[sensor] = max(echoes[sensor], state.shares[sensor, other] * echoes[other])
            readings[sensor] = round(min(state.rest[sensor] + echoes[sensor], walls.full_scale))
    return repaired


@in_order
def watch_light(state: Any, meter: Any, ring: int, step: int, turn: float, driven: float) -> None:
    """`driven` is the step's seconds, or 0 if the wheels stood."""
    light, strong = meter.falling, _STRONG_GLOW * meter.light_range
    room = meter.ranked[ring - 2]  # The very dimmest may be the stuck one.
    for sensor in range(ring):
        _follow(state, sensor, light[sensor], step)
        first, second = light[state.following[sensor]], light[state.preceding[sensor]]
        glow, overlaps = room - light[sensor], state.overlaps[sensor]
        if glow > strong:
            contradicted = overlaps > 0 and room - min(first, second) < _LONE_GLOW * glow
        else:  # Darker than the room, or than lit neighbours on both sides.
            lit_beside = overlaps == 2 and light[sensor] - max(first, second) > 2 * strong
            contradicted = lit_beside or (-glow > strong and ring > 4)
        if state.exact[sensor] and (contradicted or (glow > strong and (not overlaps or state.evidence[sensor] > 0))):
            _weigh_turn(state, sensor, turn)
        if contradicted:
            state.evidence[sensor] += (1.0 if state.exact[sensor] else _NOISY_WEIGHT) * driven / _SECONDS


@in_order
def repair_light(state: Any, readings: np.ndarray) -> bool:
    """Interpolate each stuck raw reading between the next sensors that work, and return whether there is any."""
    repaired = False
    for sensor in range(len(readings)):
        if state.evidence[sensor] >= _LIGHT_DOUBT:
            first, second, repaired = state.following[sensor], state.preceding[sensor], True
            while state.evidence[first] >= _LIGHT_DOUBT and first != sensor:
                first = state.following[first]
            while state.evidence[second] >= _LIGHT_DOUBT and second != sensor:
                second = state.preceding[second]
            if first != sensor:
                share = state.apart[sensor, first] / (state.apart[sensor, first] + state.apart[sensor, second])
                readings[sensor] = round(readings[first] + share * (readings[second] - readings[first]))
    return repaired
