"""Whether the robot goes where its wheels are told to take it. It cannot feel a touch, and held wheels may count on.

Each finding takes longer than the one before, and is surer:

- `level_steps`: the echo ahead has stopped growing, though the robot drives on. The explorer then turns away.
- `pushing_steps`: a sensor stays pressed, or the counters stand still (a black obstacle shows on no sensor), or a wall
  is alongside and nothing changes in the lamp's light (a glancing push looks like wall following). The loop backs off.
- `held`: no move changes what the robot sees, or none takes it from the wall. It is lifted or pinned, and its steps
  are spoiled.
"""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from khepera.perception.calibration import IN_VIEW
from khepera.perception.floors import ANYWHERE, FRONT, LEFT_DIAGONAL, LEFT_SIDE, REAR, RIGHT_DIAGONAL, RIGHT_SIDE
from khepera.robot.dialects import Dialect
from learning.jit import in_order

_SIDE_WEIGHT = 0.5  # A wall alongside is less of a threat than one ahead.
_LEVEL = 0.2  # of the echo ahead, within which it counts as level

# Shares of the echo's scale. A diagonal sensor also reads high along a wall, so it needs more.
_PRESSED_AHEAD, _PRESSED_DIAGONAL = 0.2, 0.55
_SATURATED = 0.85  # of full scale; a sensor with a high floor can rise no further
_BLOCKED_WHEEL = 0.2  # of the pulses that it should have made; lag and reversals cost less
_CRUISING = 0.75  # of the top speed

# What must change a reading, if the robot really does it: radians on the spot, and wheel bases.
_LIT_PIVOT, _WALL_PIVOT = 2.5, 7.0  # A corner looks much the same through half a turn.
_LIT_REACH = 16.0  # from one end of the way to the other, in the lamp's light
_BLIND_WAY, _SMALL_CIRCLE = 120.0, 10.0  # A corridor looks the same all along, but none is this long.
_SATURATING = 0.15  # of the range from dark to saturated; so near the end, a reading hardly follows the light
_LIGHT_CHANGE, _LIT = 0.07, 0.16  # of the range from dark to saturated; the first is over four deviations of noise
STRONG_ECHO = 0.2  # of full scale
_ECHO_NOISE = 0.35  # of an echo; a strong one is far noisier than the floor

PUSH = 0.45  # wheel bases of straight travel, over which the echo of a near wall ahead or behind doubles or halves
_OTHER_ECHO = 2.25  # a ratio that noise does not give
_PULLS = 6.5  # wheel bases away from a wall that stays. A robot that slides along one only ever pushes.


def stall_state(dialect: Dialect, period: float, top_speed: int) -> dict[str, Any]:
    ring = range(dialect.ring)
    shares = np.array(dialect.layout.weights(front=_PRESSED_AHEAD, diagonal=_PRESSED_DIAGONAL, rear=_PRESSED_AHEAD))
    return {
        "background": 0.0,  # Set this to the counts that sensors read from walls too distant to matter.
        **dict.fromkeys(("ahead", "level", "headway"), 0.0),  # the echo, less that; its level; the way at that level
        **dict.fromkeys(("level_steps", "pushing_steps", "blocked_steps", "glancing_steps", "most_pressed"), 0),
        "pressed_steps": [0] * dialect.ring,
        "pressed": np.where(shares, np.minimum(shares * dialect.echo_scale, _SATURATED * dialect.full_scale), np.inf),
        "is_rear": [sensor in dialect.layout.rear for sensor in ring],
        "alongside": _PRESSED_AHEAD * dialect.echo_scale,
        "cruising": _CRUISING * dialect.turn(0, top_speed, period),
        "held": 0.0,  # evidence, of which 1 is proof
        **dict.fromkeys(("held_since", "unchanged_since", "free_at"), 0),
        # What it saw when its view last changed, and what it has been told to do since.
        "echoes": [0.0] * dialect.ring,
        "light": [-float(dialect.full_scale)] * dialect.ring,
        **dict.fromkeys(("lit", "follows_lamp", "sees_something", "changed"), False),
        **dict.fromkeys(("x", "y", "way", "farthest", "leftwards", "rightwards", "unchanged"), 0.0),
        # Of the present straight run; and the way from a wall, since a run last changed its echo.
        **dict.fromkeys(("last_travel", "first_echo", "pulled"), 0.0),
    }


@in_order
def _echo_has_changed(now: float, then: float, full_scale: float) -> bool:
    return abs(now - then) > IN_VIEW * full_scale + _ECHO_NOISE * max(max(now, then), 0.0)


def looks_alike(one: Sequence[Sequence[int]], other: Sequence[Sequence[int]], dialect: Dialect) -> bool:
    """Whether two pairs of proximity and light readings differ by no more than noise."""
    light_change = np.abs(np.subtract(one[1], other[1])).max()
    return light_change <= _LIGHT_CHANGE * (dialect.darkest - dialect.brightest) and not any(
        _echo_has_changed(now, then, dialect.full_scale) for now, then in zip(one[0], other[0], strict=True)
    )


def forget_pushing(stall: Any) -> None:
    """The counts start afresh, but that of blocked steps stays above zero until the wheels turn."""
    stall.pressed_steps[:] = [0] * len(stall.pressed_steps)
    stall.blocked_steps, stall.glancing_steps = min(stall.blocked_steps, 1), 0


@in_order
def watch_for_stall(stall: Any, motion: Any, walls: Any, light: Any, ring: int, step: int) -> None:
    diagonal = max(walls.strongest[LEFT_DIAGONAL], walls.strongest[RIGHT_DIAGONAL])
    side = max(walls.strongest[LEFT_SIDE], walls.strongest[RIGHT_SIDE])
    ahead = max(walls.strongest[FRONT], diagonal) - stall.background
    stall.ahead = ahead = max(max(ahead, _SIDE_WEIGHT * (side - stall.background)), 0.0)
    if motion.travel <= 0 or ahead < walls.in_view or abs(ahead - stall.level) > _LEVEL * stall.level:
        stall.level, stall.level_steps, stall.headway = ahead, 0, 0.0
    stall.level_steps += 1
    stall.headway += motion.travel - abs(motion.turn) / 2  # the slower wheel's, since circling keeps an echo level too
    _watch_view(stall, motion, walls, light, ring, step)
    _watch_pushing(stall, motion, walls, ring, max(diagonal, side) > stall.alongside and light.lit_steps > 0)
    _watch_pinning(stall, motion, walls, step)
    stall.held = max(stall.unchanged, stall.pulled / _PULLS)
    stall.held_since = stall.free_at if stall.pulled >= _PULLS else stall.unchanged_since


@in_order
def _watch_pushing(stall: Any, motion: Any, walls: Any, ring: int, is_lit_by_a_wall: bool) -> None:
    is_driven, most = motion.turn != 0 or motion.travel != 0, 0
    for sensor in range(ring):
        steps = stall.pressed_steps[sensor] + (motion.travel < 0 if stall.is_rear[sensor] else is_driven)
        stall.pressed_steps[sensor] = steps = steps if walls.echoes[sensor] > stall.pressed[sensor] else 0
        if steps > most:
            most, stall.most_pressed = steps, sensor
    if motion.is_counted and is_driven:
        is_blocked = False
        for wheel in range(2):
            is_blocked |= abs(motion.counted[wheel]) < _BLOCKED_WHEEL * abs(motion.speeds[wheel])
        stall.blocked_steps = stall.blocked_steps + 1 if is_blocked else 0
    stall.glancing_steps = stall.glancing_steps + 1 if is_lit_by_a_wall and motion.travel > stall.cruising else 0
    stall.pushing_steps = max(most, max(stall.blocked_steps, stall.glancing_steps))


@in_order
def _watch_view(stall: Any, motion: Any, walls: Any, light: Any, ring: int, step: int) -> None:
    """A robot that is lifted or wedged sees the same, whatever its wheels do."""
    changed = False
    for sensor in range(ring):
        changed |= abs(light.falling[sensor] - stall.light[sensor]) > _LIGHT_CHANGE * light.light_range
        changed |= _echo_has_changed(walls.echoes[sensor], stall.echoes[sensor], walls.full_scale)
    if changed and (stall.changed or not step):  # Once may be noise.
        _take_view(stall, walls, light, ring)
        stall.unchanged_since, stall.changed, stall.glancing_steps = step, False, 0
        stall.unchanged = stall.way = stall.farthest = stall.leftwards = stall.rightwards = 0.0
        stall.x, stall.y = motion.x, motion.y
        return
    stall.changed, stall.way = changed, stall.way + abs(motion.travel)
    stall.farthest = max(stall.farthest, math.hypot(motion.x - stall.x, motion.y - stall.y))
    if abs(motion.turn) >= 2 * abs(motion.travel):  # A curve round the lamp or a post changes nothing.
        stall.leftwards = max(stall.leftwards + motion.turn, 0.0)
        stall.rightwards = max(stall.rightwards - motion.turn, 0.0)
    stall.unchanged = max(
        stall.unchanged,
        stall.sees_something * (stall.leftwards + stall.rightwards) / (_LIT_PIVOT if stall.lit else _WALL_PIVOT),
        stall.follows_lamp * stall.farthest / _LIT_REACH,
        (stall.farthest > _SMALL_CIRCLE) * stall.way / _BLIND_WAY,
    )


@in_order
def _take_view(stall: Any, walls: Any, light: Any, ring: int) -> None:
    dimmest, unsaturated = light.ranked[ring - 1], math.inf
    for sensor in range(ring):
        stall.echoes[sensor], stall.light[sensor] = walls.echoes[sensor], light.falling[sensor]
        if stall.light[sensor] > light.brightest + _SATURATING * light.light_range:
            unsaturated = min(unsaturated, stall.light[sensor])
    stall.follows_lamp = dimmest - unsaturated > _LIT * light.light_range
    stall.lit = dimmest - light.ranked[0] > _LIT * light.light_range
    stall.sees_something = stall.lit or walls.strongest[ANYWHERE] > STRONG_ECHO * walls.full_scale


@in_order
def _watch_pinning(stall: Any, motion: Any, walls: Any, step: int) -> None:
    """A robot that is pinned against a wall may still turn, but driving neither nears the wall nor leaves it."""
    ahead, behind, strong = walls.strongest[FRONT], walls.strongest[REAR], STRONG_ECHO * walls.full_scale
    echo, travel = max(ahead, behind), motion.travel * (abs(motion.turn) <= abs(motion.travel) / 2)
    if travel * stall.last_travel <= 0:  # At the first step of a run, the wheels have only just taken up the command.
        stall.first_echo = echo
    elif max(echo, stall.first_echo) > max(strong, _OTHER_ECHO * min(echo, stall.first_echo)):
        stall.pulled, stall.free_at = 0.0, step
    elif echo > strong and (behind - ahead) * travel > 0:
        stall.pulled += abs(travel)
    if not stall.pulled and walls.strongest[ANYWHERE] < strong:
        stall.free_at = step
    stall.last_travel = travel
