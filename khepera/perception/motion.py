"""Whether the robot goes where its wheels are told to take it. Counters cannot say, since held wheels turn and count.

Turns are in radians and travel in wheel bases, both as commanded.
"""

import math
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np

from khepera.robot.dialects import Dialect
from learning.jit import in_order

# What must change a reading, if the robot really does it.
_LIT_PIVOT, _WALL_PIVOT = 2.5, 7.0  # on the spot; a corner looks much the same through half a turn
_LIT_REACH = 16.0  # from one end of the way to the other, in the lamp's light
_BLIND_WAY, _SMALL_CIRCLE = 120.0, 10.0  # A corridor looks the same all along, but none is this long.
_SATURATING = 0.15  # of the range from dark to saturated; so near the end, a reading hardly follows the light
_LIGHT_CHANGE, _LIT = 0.07, 0.16  # of the range from dark to saturated; the first is over four deviations of noise
_ECHO_CHANGE, _STRONG_ECHO = 0.04, 0.2  # of full scale
_ECHO_NOISE = 0.35  # of an echo; a strong one is far noisier than the floor

_PUSH = 0.45  # of straight travel, over which the echo of a near wall ahead or behind doubles or halves
_SAME_ECHO = 1.5  # a ratio
_PUSHES = 14  # in vain; an escape comes after half as many, and shows whether the robot can move
_PULLS = 3  # of those, away from the wall; a robot that slides along one only ever pushes


@dataclass
class Reach:
    """How far apart the ends of a commanded way lie."""

    way: float = 0.0
    farthest: float = 0.0
    heading: float = 0.0
    x: float = 0.0
    y: float = 0.0


@in_order
def extend(reach: Reach, turn: float, travel: float) -> None:
    reach.heading += turn
    reach.x += travel * math.cos(reach.heading)
    reach.y += travel * math.sin(reach.heading)
    reach.farthest = max(reach.farthest, math.sqrt(reach.x * reach.x + reach.y * reach.y))
    reach.way += abs(travel)


@in_order
def _echo_has_changed(now: float, then: float, full_scale: float) -> bool:
    return abs(now - then) > _ECHO_CHANGE * full_scale + _ECHO_NOISE * max(max(now, then), 0.0)


def looks_alike(one: Sequence[Sequence[int]], other: Sequence[Sequence[int]], dialect: Dialect) -> bool:
    """Whether two pairs of proximity and light readings differ by no more than noise."""
    light_change = np.abs(np.subtract(one[1], other[1])).max()
    return light_change <= _LIGHT_CHANGE * (dialect.darkest - dialect.brightest) and not any(
        _echo_has_changed(now, then, dialect.full_scale) for now, then in zip(one[0], other[0], strict=True)
    )


def stillness_state(dialect: Dialect) -> dict[str, Any]:
    """What `watch_stillness` starts from."""
    return {
        "since": 0,  # the step
        "evidence": 0.0,  # 1 is proof
        "span": float(dialect.darkest - dialect.brightest),
        "saturating": dialect.brightest + _SATURATING * (dialect.darkest - dialect.brightest),
        "full_scale": float(dialect.full_scale),
        # What it saw then, and what it has been told to do since.
        "echoes": [0.0] * dialect.ring,
        "light": [-float(dialect.full_scale)] * dialect.ring,
        **dict.fromkeys(("lit", "follows_lamp", "sees_something", "changed"), False),
        **dict.fromkeys(("pivot", "leftmost", "rightmost"), 0.0),
        **asdict(Reach()),
    }


@in_order
def watch_stillness(state: Any, echoes: np.ndarray, light: np.ndarray, step: int, turn: float, travel: float) -> None:
    """A robot that is lifted or wedged sees the same, whatever its wheels do. Low `light` is bright."""
    changed = False
    for sensor in range(len(echoes)):
        changed |= abs(light[sensor] - state.light[sensor]) > _LIGHT_CHANGE * state.span
        changed |= _echo_has_changed(echoes[sensor], state.echoes[sensor], state.full_scale)
    if changed and (state.changed or not step):  # Once may be noise.
        _restart(state, echoes, light, step)
        return
    state.changed = changed
    extend(state, turn, travel)
    if abs(turn) >= 2 * abs(travel):  # A curve round the lamp or a post changes nothing.
        state.pivot += turn
        state.leftmost, state.rightmost = max(state.leftmost, state.pivot), min(state.rightmost, state.pivot)
    state.evidence = max(
        state.sees_something * (state.leftmost - state.rightmost) / (_LIT_PIVOT if state.lit else _WALL_PIVOT),
        state.follows_lamp * state.farthest / _LIT_REACH,
        (state.farthest > _SMALL_CIRCLE) * state.way / _BLIND_WAY,
    )


@in_order
def _restart(state: Any, echoes: np.ndarray, light: np.ndarray, step: int) -> None:
    lowest, unsaturated, highest, strongest = math.inf, math.inf, -math.inf, 0.0
    for sensor in range(len(echoes)):
        state.echoes[sensor], state.light[sensor] = echoes[sensor], light[sensor]
        lowest, highest = min(lowest, state.light[sensor]), max(highest, state.light[sensor])
        if state.light[sensor] > state.saturating:
            unsaturated = min(unsaturated, state.light[sensor])
        strongest = max(strongest, echoes[sensor])
    state.follows_lamp = highest - unsaturated > _LIT * state.span
    state.since, state.changed, state.lit = step, False, highest - lowest > _LIT * state.span
    state.sees_something = state.lit or strongest > _STRONG_ECHO * state.full_scale
    state.evidence = state.pivot = state.leftmost = state.rightmost = 0.0
    state.way = state.farthest = state.heading = state.x = state.y = 0.0


def pinning_state(dialect: Dialect) -> dict[str, Any]:
    """What `watch_pinning` starts from."""
    return {
        "front": [sensor in dialect.layout.front for sensor in range(dialect.ring)],
        "rear": [sensor in dialect.layout.rear for sensor in range(dialect.ring)],
        "strong": _STRONG_ECHO * dialect.full_scale,
        "in_view": _ECHO_CHANGE * dialect.full_scale,
        **dict.fromkeys(("since", "pushes", "pulls", "straight_steps", "unseen_steps"), 0),
        **dict.fromkeys(("evidence", "travel", "first_echo"), 0.0),
    }


@in_order
def watch_pinning(state: Any, echoes: np.ndarray, step: int, turn: float, travel: float) -> None:
    """A robot that is pinned against a wall may still turn, but driving neither nears the wall nor leaves it."""
    # Some headings show a wall to no sensor, so only driving on with nothing in view proves the robot free.
    if abs(turn) > abs(travel) / 2 or travel * state.travel < 0 or not travel:
        state.travel, state.straight_steps = 0.0, 0
        return
    strongest = ahead = behind = -math.inf
    for sensor in range(len(echoes)):
        strongest = max(strongest, echoes[sensor])
        ahead = max(ahead, echoes[sensor]) if state.front[sensor] else ahead
        behind = max(behind, echoes[sensor]) if state.rear[sensor] else behind
    if not state.pushes and strongest < state.strong:
        state.straight_steps = 0
        return
    echo = max(ahead, behind)
    state.straight_steps += 1
    if state.straight_steps > 1:  # At the first, the wheels have only just taken up the command.
        state.travel += travel
        if abs(state.travel) < _PUSH:
            return
        weaker, stronger = min(echo, state.first_echo), max(echo, state.first_echo)
        if stronger > state.strong and stronger < _SAME_ECHO * weaker:
            if not state.pushes:
                state.since, state.pulls = step, 0
            state.pulls += (behind - ahead) * travel > 0
            state.pushes, state.unseen_steps = state.pushes + 1, 0
        elif stronger > state.strong and stronger > _SAME_ECHO * _SAME_ECHO * weaker:
            state.pushes = 0
        else:
            state.unseen_steps += strongest < state.in_view
            state.pushes *= state.unseen_steps < _PUSHES
        state.evidence = min(state.pushes / _PUSHES, state.pulls / _PULLS)
    state.first_echo, state.travel = echo, math.copysign(1e-9, travel)
