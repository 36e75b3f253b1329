"""Whether the sensors can be believed, step by step."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from khepera.perception import stuck
from khepera.perception.calibration import Calibration
from khepera.perception.floors import risen
from khepera.perception.light import take_light
from khepera.robot.dialects import Dialect
from learning.jit import in_order

_FROZEN_SECONDS, _FROZEN_BLANK_SECONDS = 3.5, 12.0  # of driving; an escape from a wall is over within the first
_HELD_SECONDS, _HELD_EVIDENCE = 20.0, 2.5  # before a run ends, so that a person may carry the robot across the table
SUNLIGHT = 0.35  # of the range from dark to saturated; with less than this left, no lamp counts as reached
_SUNLIGHT_SECONDS = 5.0  # longer than it takes to pass under a lamp
_DRIFT = 0.1  # of full scale; two units of one model differ by less in most sensors

NEVER = -1  # as the step since which a fault has lasted

# The places in a state's `found`. The first three hold the step at which their fault began, and the last a sensor.
_IS_FROZEN, _IS_HELD, _IS_SUNLIT, _HELD_TOO_LONG, _DRIFTED = range(5)
_STUCK = 5  # From here on, the steps at which each sensor's proximity and light became stuck, by turns.
_SEVERAL = -2

FROZEN = "The sensors are frozen: the robot keeps answering with the same readings. Switch it off and on again."
_HELD = (
    "The robot is lifted or pinned: its wheels turn, and what it sees does not follow. "
    "Put it on the floor of the arena, clear of the walls."
)
SUNLIT = "Every light sensor is saturated by sunlight or a bright room, so no lamp can be seen. Close the blinds."


@dataclass(frozen=True)
class Fault:
    message: str  # what is wrong, and what to do
    since: int  # the step at which it began
    spoils: bool = True  # Nothing can be learned from the steps that have it.
    fatal: bool = False  # The run cannot go on.


def health_state(dialect: Dialect, period: float, trained: Calibration | None) -> dict[str, Any]:
    return {
        "period": float(period),
        "is_trained": bool(trained and any(trained.floors)),  # Nominal floors are all zero.
        "trained_floors": np.array(trained.floors if trained else [0] * dialect.ring, float),
        "last_readings": [-1] * max(2 * dialect.sensors, 32),
        "found": [NEVER] * (_STUCK + max(2 * dialect.ring, 32)),
        **dict.fromkeys(("changed_at", "shaded_at"), 0),
        **dict.fromkeys(("frozen_seconds", "held_seconds", "driven"), 0.0),
        **dict.fromkeys(("repeated", "repaired", "news"), False),  # the last, if the faults have changed
        "proximity": stuck.stuck_state(dialect, stuck.saturated_proximity(dialect)),
        "light": stuck.stuck_state(dialect, stuck.saturated_light(dialect)),
    }


@in_order
def repair(health: Any, readings: np.ndarray, motion: Any, walls: Any, meter: Any, ring: int, step: int) -> None:
    """Replace the stuck sensors in the readings (all of proximity, then all of light), the echoes and the meter."""
    health.repeated, health.driven = True, health.period * (motion.turn != 0 or motion.travel != 0)
    for index in range(len(readings)):
        health.repeated &= readings[index] == health.last_readings[index]
        health.last_readings[index] = readings[index]
    live, proximity, light = not health.repeated, readings[:ring], readings[len(readings) // 2 :][:ring]
    stuck.watch_proximity(health.proximity, proximity, walls, step, live * motion.turn, live * motion.travel)
    stuck.watch_light(health.light, meter, ring, step, live * motion.turn, live * health.driven)
    health.news, health.repaired = False, stuck.repair_light(health.light, light)
    health.repaired |= stuck.repair_proximity(health.proximity, proximity, walls)
    for sensor in range(ring):
        _note(health, _STUCK + 2 * sensor, health.proximity.evidence[sensor] >= 1, health.proximity.since[sensor])
        _note(health, _STUCK + 2 * sensor + 1, health.light.evidence[sensor] >= 1, health.light.since[sensor])
    if health.repaired:
        take_light(meter, light)


@in_order
def check(health: Any, stall: Any, walls: Any, meter: Any, ring: int, step: int) -> None:
    """For the faults that nothing can stand in for."""
    evidence = stall.held
    if health.repeated:
        health.frozen_seconds += health.driven
    else:
        health.frozen_seconds, health.changed_at = 0.0, step
        health.held_seconds = health.held_seconds + health.driven if evidence >= 1 else 0.0
    is_blank = not stall.sees_something and meter.ranked[0] == meter.ranked[ring - 1]  # as quiet sensors in the dark
    patience = _FROZEN_BLANK_SECONDS if is_blank else _FROZEN_SECONDS
    _note(health, _IS_FROZEN, health.frozen_seconds > patience, health.changed_at)

    is_held = evidence >= 1 and not health.repeated
    _note(health, _IS_HELD, is_held, stall.held_since)
    _note(health, _HELD_TOO_LONG, is_held and health.held_seconds > _HELD_SECONDS and evidence > _HELD_EVIDENCE, 1)

    headroom = meter.ranked[ring - 2] - meter.brightest  # The dimmest may be dead.
    if not meter.knows_polarity or headroom > SUNLIGHT * meter.light_range:
        health.shaded_at = step + 1
    _note(health, _IS_SUNLIT, (step - health.shaded_at) * health.period > _SUNLIGHT_SECONDS, health.shaded_at)
    if health.is_trained:
        count, sensor = risen(walls, health.trained_floors[:ring], _DRIFT)
        _note(health, _DRIFTED, count > 0, sensor if count == 1 else _SEVERAL)


@in_order
def _note(health: Any, place: int, is_found: bool, value: int) -> None:
    found = value if is_found else NEVER
    health.news |= health.found[place] != found
    health.found[place] = found


def faults_in(health: Any, dialect: Dialect, needs_light: bool) -> Iterator[Fault]:
    yield from _stuck("Proximity sensor", health.found[_STUCK::2], health.proximity, dialect, is_needed=True)
    yield from _stuck("Light sensor", health.found[_STUCK + 1 :: 2], health.light, dialect, is_needed=needs_light)
    frozen, held, sunlit, held_too_long, drifted = health.found[: _DRIFTED + 1]
    if frozen != NEVER:
        yield Fault(FROZEN, frozen, fatal=True)
    if held != NEVER:
        yield Fault(_HELD, held, fatal=held_too_long != NEVER)
    if sunlit != NEVER:
        yield Fault(SUNLIT, sunlit, spoils=needs_light, fatal=needs_light)
    if drifted != NEVER:
        which = "sensors" if drifted == _SEVERAL else f"sensor {drifted}"
        yield Fault(f"The floor of proximity {which} has drifted up since training. The run allows for it.", 0, False)


def _stuck(name: str, found: list[int], state: Any, dialect: Dialect, is_needed: bool) -> Iterator[Fault]:
    proven = {sensor: since for sensor, since in enumerate(found[: dialect.ring]) if since != NEVER}
    is_blind = any(
        {*np.flatnonzero(state.shares[one])} <= proven.keys() for one in proven.keys() & dialect.layout.front
    )
    if is_needed and (is_blind or len(proven) > dialect.ring / 3):
        message = (
            f"{name} {', '.join(map(str, proven))}: stuck, and too few others are left to stand in. "
            "Clean the sensors, and check them with `khepera doctor`."
        )
        yield Fault(message, max(proven.values()), fatal=True)
        return
    for sensor, since in proven.items():
        message = f"{name} {sensor} is stuck, so its neighbours stand in. Clean it, or have it repaired."
        yield Fault(message, since, spoils=False)
