"""Finds sensors that are stuck at one reading, and lets their neighbours stand in.

A steady reading is no fault by itself: sound sensors saturate, and rest. It is one when the sensors beside it, or the
robot's own turning, contradict it.
"""

import math
from typing import Any

import numpy as np

from khepera.perception.calibration import IN_VIEW
from khepera.perception.stall import STRONG_ECHO
from khepera.perception.state import for_any_ring
from khepera.robot.dialects import Dialect
from learning.jit import in_order

JITTER = 3  # counts by which a stuck reading still wavers
_OVERLAP = 55  # degrees between two sensors that see some of the same things
_TWINS, _NEIGHBOURS_SHARE = 25, 0.75  # Further apart than these degrees, a sensor gets this share of an echo.
NEVER = -1  # as the step since which a fault has lasted

_LONE_ECHO = 0.15  # of a sensor's echo; a wall or a post that is so near gives its neighbours more
_TURN = 1.8  # radians, which sweep a sensor clear of what it faced
_WITNESSES = 100  # degrees to each side; wider than the next sensor, which may be dead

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
    beside = (following[:, None] == ring) | (preceding[:, None] == ring)
    overlapping = beside & (apart < _OVERLAP)
    fields = {
        "following": following,  # the next sensor round the body, and the one before
        "preceding": preceding,
        "apart": apart,
        "beside": beside,
        "overlaps": overlapping.sum(axis=1),
        "shares": overlapping * np.where(apart < _TWINS, 1.0, _NEIGHBOURS_SHARE),
        "looks_aside": [sensor in layout.sides and layout.signs[sensor] != 0 for sensor in ring],
        "saturated_from": saturated.start,
        "saturated_to": saturated.stop,
        "proven_since": [NEVER] * len(ring),
        # From the step at which each reading last moved:
        "reading": [-2 * JITTER] * len(ring),
        "since": [0] * len(ring),
        "exact": [True] * len(ring),  # false if it has only stayed saturated, with the noise of a sound sensor
        # The evidence, of which 1 is proof; the floor before then; and the radians turned each way.
        **{name: [0.0] * len(ring) for name in ("evidence", "rest", "leftwards", "rightwards")},
    }
    return for_any_ring(fields)


@in_order
def _follow(state: Any, sensor: int, reading: int, step: int, jitter: int) -> None:
    """A reading that moves is cleared, unless it stays saturated."""
    then = state.reading[sensor]
    if abs(reading - then) > jitter:
        state.exact[sensor] = not (
            state.saturated_from <= min(reading, then) <= max(reading, then) < state.saturated_to
        )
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
def has_news(state: Any, ring: int) -> bool:
    """Bring `proven_since` up to date, and return whether it has changed."""
    news = False
    for sensor in range(ring):
        since = state.since[sensor] if state.evidence[sensor] >= 1 else NEVER
        news |= since != state.proven_since[sensor]
        state.proven_since[sensor] = since
    return news


@in_order
def watch_proximity(state: Any, readings: np.ndarray, walls: Any, step: int, turn: float, travel: float) -> None:
    echoes, strong, strong_echoes = walls.echoes[: len(readings)], STRONG_ECHO * walls.full_scale, 0
    for sensor in range(len(readings)):
        _follow(state, sensor, readings[sensor], step, JITTER)
        strong_echoes += echoes[sensor] > strong
        if state.since[sensor] == step:  # The floor of a sensor that reads high from the start is only a guess.
            state.rest[sensor] = min(readings[sensor], walls.floors[sensor]) * (step > 0 or echoes[sensor] <= strong)
    for sensor in range(len(readings)):
        first, second, echo = state.following[sensor], state.preceding[sensor], echoes[sensor]
        # A curve may be the way round a post, and which way it goes depends on the motors' wiring.
        if echo > strong and (abs(turn) >= 2 * abs(travel) or not state.looks_aside[sensor]):
            # Three or more side by side are what a robot sees that is wedged against a wall.
            if strong_echoes < 3 or max(echoes[first], echoes[second]) <= strong:
                _weigh_turn(state, sensor, turn)
            if _is_lone(state, sensor, echoes, strong, step):
                state.evidence[sensor] += abs(turn) / _TURN
            elif state.evidence[sensor] < 1:  # A neighbour bears it out.
                state.evidence[sensor] = 0.0
        is_silent = echo < IN_VIEW * walls.full_scale
        if is_silent and min(echoes[first], echoes[second]) > strong / 2 and state.overlaps[sensor] == 2:
            _follow(state, sensor, readings[sensor], step, 0)  # With any noise, it may look through a gap.
            if not (_is_still(state, first, step) or _is_still(state, second, step)):
                state.evidence[sensor] += abs(turn) / _TURN


@in_order
def _is_lone(state: Any, sensor: int, echoes: np.ndarray, strong: float, step: int) -> bool:
    for other in range(len(echoes)):
        is_suspect = echoes[other] > strong and _is_still(state, other, step)
        is_witness = state.beside[sensor, other] or (0 < state.apart[sensor, other] < _WITNESSES and not is_suspect)
        if is_witness and echoes[other] >= _LONE_ECHO * echoes[sensor]:
            return False
    return True


@in_order
def _is_still(state: Any, sensor: int, step: int) -> bool:
    """A neighbour that may itself be stuck is no witness."""
    return bool(state.exact[sensor] & (state.since[sensor] < step))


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
        _follow(state, sensor, light[sensor], step, JITTER)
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
