"""Finds sensors that are stuck at one reading, and lets their neighbours stand in.

A steady reading is no fault by itself: sound sensors saturate, and rest. It is one when the sensors beside it, or the
robot's own turning, contradict it.
"""

import math
from typing import Any

import numpy as np

from khepera.perception.light import ranked
from khepera.robot.dialects import Dialect
from learning.jit import in_order

JITTER = 3  # counts by which a stuck reading still wavers
_OVERLAP = 55  # degrees between two sensors that see some of the same things
_TWINS, _NEIGHBOURS_SHARE = 25, 0.75  # Further apart than these degrees, a sensor gets this share of an echo.
_UNPROVEN = -1

_STRONG_ECHO, _FAINT_ECHO = 0.2, 0.04  # of full scale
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


def stuck_state(dialect: Dialect, kind: str) -> dict[str, Any]:
    """What `watch_proximity` or `watch_light` starts from."""
    layout, ring = dialect.layout, range(dialect.ring)
    order = np.argsort(layout.bearings)
    following, preceding = (np.roll(order, shift)[np.argsort(order)] for shift in (-1, 1))
    apart = np.array([[layout.apart(first, second) for second in ring] for first in ring], float)
    beside = (following[:, None] == ring) | (preceding[:, None] == ring)
    overlapping = beside & (apart < _OVERLAP)
    is_light = kind == "light"
    saturated = saturated_light(dialect) if is_light else saturated_proximity(dialect)
    return {
        "following": following,  # the next sensor round the body, and the one before
        "preceding": preceding,
        "apart": apart,
        "beside": beside,
        "overlaps": overlapping.sum(axis=1),
        "shares": overlapping * np.where(apart < _TWINS, 1.0, _NEIGHBOURS_SHARE),
        "looks_aside": [sensor in layout.sides and layout.signs[sensor] != 0 for sensor in ring],
        "saturated_from": saturated.start,
        "saturated_to": saturated.stop,
        "span": float(dialect.darkest - dialect.brightest if is_light else dialect.full_scale),
        "doubt": _LIGHT_DOUBT if is_light else 1.0,  # the evidence at which the neighbours take over
        "suspects": 0,
        "suspected": [False] * len(ring),
        "replaced": [False] * len(ring),
        "proven_since": [_UNPROVEN] * len(ring),
        # Of a suspect, since its reading last moved:
        "reading": [0] * len(ring),
        "since": [0] * len(ring),  # the step
        "rest": [0.0] * len(ring),  # its floor before then
        "exact": [True] * len(ring),  # false if it has only stayed saturated, with the noise of a sound sensor
        "evidence": [0.0] * len(ring),  # 1 is proof
        # The radians turned, and the extremes of that.
        **{name: [0.0] * len(ring) for name in ("heading", "leftmost", "rightmost")},
    }


def proven(state: np.void, dialect: Dialect) -> dict[int, int]:
    """The sensors that are surely stuck, each with the step since which it has been."""
    steps = state["proven_since"][: dialect.ring].tolist()
    return {sensor: since for sensor, since in enumerate(steps) if since != _UNPROVEN}


def presume(state: np.void, later: np.void, sensors: list[int]) -> None:
    """Take these sensors as stuck from the start, as the `later` state has proven them."""
    for name in ("suspected", "reading", "rest", "evidence"):
        state[name][sensors] = later[name][sensors]
    state["suspects"] += len(sensors)


def is_beyond_repair(state: np.void, dialect: Dialect) -> bool:
    stuck = proven(state, dialect).keys()
    return len(stuck) > dialect.ring / 3 or any(
        set(np.flatnonzero(state["shares"][sensor])) <= stuck for sensor in stuck if sensor in dialect.layout.front
    )


@in_order
def follow(state: Any, readings: np.ndarray) -> None:
    """Begin a step: clear the suspects whose readings have moved."""
    for sensor in range(len(readings)):
        now, then = readings[sensor], state.reading[sensor]
        if state.suspected[sensor] and abs(now - then) > JITTER:
            state.exact[sensor] = False
            if not (
                state.saturated_from <= now < state.saturated_to and state.saturated_from <= then < state.saturated_to
            ):
                state.suspected[sensor], state.suspects = False, state.suspects - 1


@in_order
def judge(state: Any, ring: int) -> tuple[bool, bool]:
    """End a step. Return whether any sensor is to be replaced, and whether `proven` has changed."""
    replaces = news = False
    for sensor in range(ring):
        evidence = state.evidence[sensor] if state.suspected[sensor] else 0.0
        since = state.since[sensor] if evidence >= 1 else _UNPROVEN
        news |= since != state.proven_since[sensor]
        state.replaced[sensor], state.proven_since[sensor] = evidence >= state.doubt, since
        replaces |= evidence >= state.doubt
    return replaces, news


@in_order
def _suspect(state: Any, sensor: int, reading: int, step: int, rest: float) -> None:
    if not state.suspected[sensor]:
        state.suspected[sensor], state.exact[sensor], state.suspects = True, True, state.suspects + 1
        state.reading[sensor], state.since[sensor], state.rest[sensor] = reading, step, rest
        state.evidence[sensor] = state.heading[sensor] = state.leftmost[sensor] = state.rightmost[sensor] = 0.0


@in_order
def _weigh_turn(state: Any, sensor: int, turn: float) -> None:
    """No wall or lamp stays before one sensor through a whole turn and more."""
    state.heading[sensor] += turn
    state.leftmost[sensor] = max(state.leftmost[sensor], state.heading[sensor])
    state.rightmost[sensor] = min(state.rightmost[sensor], state.heading[sensor])
    if state.leftmost[sensor] - state.rightmost[sensor] > 1.2 * math.tau:
        state.evidence[sensor] = 1.0


@in_order
def watch_proximity(
    state: Any, readings: np.ndarray, echoes: np.ndarray, step: int, turn: float, travel: float
) -> None:
    """`turn` is the last step's in radians, and `travel` in wheel bases."""
    strong, faint = _STRONG_ECHO * state.span, _FAINT_ECHO * state.span
    for sensor in range(len(echoes)):
        first, second, echo, reading = (
            state.following[sensor],
            state.preceding[sensor],
            echoes[sensor],
            readings[sensor],
        )
        if echo > strong:
            _suspect(state, sensor, reading, step, reading - echo if step else 0.0)
            # A curve may be the way round a post, and which way it goes depends on the motors' wiring.
            if abs(turn) >= 2 * abs(travel) or not state.looks_aside[sensor]:
                # Three or more side by side are what a robot sees that is wedged against a wall.
                if state.suspects < 3 or not (state.suspected[first] or state.suspected[second]):
                    _weigh_turn(state, sensor, turn)
                if _is_lone(state, sensor, echoes, step):
                    state.evidence[sensor] += abs(turn) / _TURN
                elif state.evidence[sensor] < 1:  # A neighbour bears it out.
                    state.evidence[sensor] = 0.0
        elif echo < faint and min(echoes[first], echoes[second]) > strong and state.overlaps[sensor] == 2:
            _suspect(state, sensor, reading, step, float(reading))
            if reading != state.reading[sensor]:  # It has noise, and may look through a gap.
                state.suspected[sensor], state.suspects = False, state.suspects - 1
            elif not (_is_still(state, first, step) or _is_still(state, second, step)):
                state.evidence[sensor] += abs(turn) / _TURN


@in_order
def _is_lone(state: Any, sensor: int, echoes: np.ndarray, step: int) -> bool:
    for other in range(len(echoes)):
        is_witness = 0 < state.apart[sensor, other] < _WITNESSES and not _is_still(state, other, step)
        if (is_witness or state.beside[sensor, other]) and echoes[other] >= _LONE_ECHO * echoes[sensor]:
            return False
    return True


@in_order
def _is_still(state: Any, sensor: int, step: int) -> bool:
    """A neighbour that may itself be stuck is no witness."""
    return bool(state.suspected[sensor] & state.exact[sensor] & (state.since[sensor] < step))


@in_order
def repair_proximity(state: Any, readings: np.ndarray, echoes: np.ndarray) -> None:
    """Put stand-ins into both arrays."""
    for sensor in range(len(echoes)):
        if state.replaced[sensor]:
            echoes[sensor] = 0.0
            for other in range(len(echoes)):
                if not state.replaced[other]:
                    echoes[sensor] = max(echoes[sensor], state.shares[sensor, other] * echoes[other])
            readings[sensor] = round(min(state.rest[sensor] + echoes[sensor], state.span))


@in_order
def watch_light(state: Any, light: np.ndarray, step: int, turn: float, travel: float, period: float) -> None:
    """`light` is such that low is bright."""
    strong, room = _STRONG_GLOW * state.span, ranked(light, len(light) - 2)  # The very dimmest may be the stuck one.
    for sensor in range(len(light)):
        first, second = float(light[state.following[sensor]]), float(light[state.preceding[sensor]])
        glow, overlaps = room - light[sensor], state.overlaps[sensor]
        if glow > strong:
            contradicted = overlaps > 0 and room - min(first, second) < _LONE_GLOW * glow
        else:  # Darker than the room, or than lit neighbours on both sides.
            lit_beside = overlaps == 2 and light[sensor] - max(first, second) > 2 * strong
            contradicted = lit_beside or (-glow > strong and len(light) > 4)
        if contradicted or (glow > strong and (overlaps == 0 or state.suspected[sensor])):
            _suspect(state, sensor, light[sensor], step, 0.0)
            if state.exact[sensor]:
                _weigh_turn(state, sensor, turn)
            if contradicted and (turn != 0 or travel != 0):
                state.evidence[sensor] += (1.0 if state.exact[sensor] else _NOISY_WEIGHT) * period / _SECONDS


@in_order
def repair_light(state: Any, readings: np.ndarray) -> None:
    """Interpolate each stuck raw reading between the next sensors that work."""
    for sensor in range(len(readings)):
        if state.replaced[sensor]:
            first, second = state.following[sensor], state.preceding[sensor]
            while state.replaced[first] and first != sensor:
                first = state.following[first]
            while state.replaced[second] and second != sensor:
                second = state.preceding[second]
            if first != sensor:
                share = state.apart[sensor, first] / (state.apart[sensor, first] + state.apart[sensor, second])
                readings[sensor] = round(readings[first] + share * (readings[second] - readings[first]))
