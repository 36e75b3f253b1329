"""Whether the sensors can be believed. The loop asks at every step, and training asks of every log."""

import functools
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from khepera.logs.reader import Log
from khepera.perception import motion, stuck
from khepera.perception.calibration import Calibration
from khepera.perception.floors import FloorTracker, find_echoes, risen
from khepera.perception.light import LightMeter, make_falling, measure_light, ranked
from khepera.perception.observation import Observation
from khepera.perception.state import for_any_ring, state_of
from khepera.robot.dialects import Dialect
from learning.jit import in_order, kernel

_FROZEN_SECONDS, _FROZEN_BLANK_SECONDS = 3.5, 12.0  # of driving; an escape from a wall is over within the first
_HELD_SECONDS, _HELD_EVIDENCE = 20.0, 2.5  # before a run ends, so that a person may carry the robot across the table
SUNLIGHT = 0.35  # of the range from dark to saturated; with less than this left, no lamp counts as reached
_SUNLIGHT_SECONDS = 5.0  # longer than it takes to pass under a lamp
_DRIFT = 0.1  # of full scale; two units of one model differ by less in most sensors

# The places in a state's `found`. The first three hold the step at which their fault began.
_IS_FROZEN, _IS_HELD, _IS_SUNLIT, _HELD_TOO_LONG, _DRIFTED = range(5)
_NOTHING, _SEVERAL = -1, -2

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


class Health:
    """For one robot, step by step. `calibration` is that of the policy that drives, if one does."""

    def __init__(
        self,
        dialect: Dialect,
        period: float,
        calibration: Calibration | None = None,
        *,
        polarity: str = "auto",
        needs_light: bool = False,
    ) -> None:
        if calibration and calibration.saw_light and any(calibration.floors):  # Nominal floors are all zero.
            polarity = "falls" if calibration.light_falls else "rises"
        self.faults: list[Fault] = []  # those of the latest step
        self.echoes = [0.0] * dialect.ring  # counts above each floor, at the latest step
        self.meter = LightMeter(dialect, polarity)
        self._dialect, self._needs_light = dialect, needs_light
        self._floors = FloorTracker(dialect, period)
        fields = {
            "ring": dialect.ring,
            "period": float(period),
            "turn_per_unit": dialect.turn(0, 1, period),
            "is_trained": bool(calibration and any(calibration.floors)),
            "trained_floors": np.array(calibration.floors if calibration else self.echoes, float),
            "proximity": stuck.stuck_state(dialect, "proximity"),
            "light": stuck.stuck_state(dialect, "light"),
            "stillness": motion.stillness_state(dialect),
            "pinning": motion.pinning_state(dialect),
            "last_proximity": [_NOTHING] * dialect.sensors,
            "last_light": [_NOTHING] * dialect.sensors,
            **dict.fromkeys(("step", "changed_at", "shaded_at"), 0),
            **dict.fromkeys(("frozen_seconds", "held_seconds"), 0.0),
            "news": False,  # whether the latest step's faults differ from those before
        }
        own = state_of(for_any_ring(fields) | {"found": [_NOTHING] * (_DRIFTED + 1)})
        self._states = own, self._floors.states, self.meter.states
        self._step = np.zeros(2 * dialect.sensors + 2, np.int32)
        proximity, light, speeds = np.split(self._step[None], [dialect.sensors, 2 * dialect.sensors], axis=1)
        self._rows = proximity, light, speeds
        _check(*self._states, *self._rows, 1)  # It compiles now, not while the wheels turn.

    def check(self, seen: Observation) -> Observation:
        """Take in one step, bring `faults` up to date, and return the step with its stuck sensors replaced."""
        self._step[:] = *seen.proximity, *seen.light, *seen.speeds
        unchanged, repaired = _check(*self._states, *self._rows, 0)
        self.echoes = self._floors.latest()
        self.meter.show()
        if not unchanged:
            self.faults = list(self._named())
        if repaired:
            return seen._replace(proximity=tuple(self._rows[0][0].tolist()), light=tuple(self._rows[1][0].tolist()))
        return seen

    def spells(self, proximity: np.ndarray, light: np.ndarray, speeds: np.ndarray) -> Iterator[tuple[range, Fault]]:
        """Take in int32 rows, replace their stuck sensors in place, and give each fault with the rows that have it."""
        first = -1
        while first < len(speeds):
            stop, _ = _check(*self._states, proximity, light, speeds, first + 1)
            yield from ((range(first, stop), fault) for fault in self.faults)
            self.faults, first = list(self._named()), stop

    def stuck_proximity(self) -> list[int]:
        return list(stuck.proven(self._states[0][0]["proximity"], self._dialect))

    def presume_stuck(self, later: Self, sensors: list[int]) -> None:
        """Before the first step, take on what another check of the same steps has found of these proximity sensors."""
        stuck.presume(self._states[0][0]["proximity"], later._states[0][0]["proximity"], sensors)

    def _named(self) -> Iterator[Fault]:
        state = self._states[0][0]
        for kind in ("proximity", "light"):
            yield from self._stuck(kind, state[kind])
        frozen, held, sunlit, held_too_long, drifted = state["found"].tolist()
        if frozen != _NOTHING:
            yield Fault(FROZEN, frozen, fatal=True)
        if held != _NOTHING:
            yield Fault(_HELD, held, fatal=held_too_long != _NOTHING)
        if sunlit != _NOTHING:
            yield Fault(SUNLIT, sunlit, spoils=self._needs_light, fatal=self._needs_light)
        if drifted != _NOTHING:
            which = "sensors" if drifted == _SEVERAL else f"sensor {drifted}"
            message = f"The floor of proximity {which} has drifted up since training. The run allows for it."
            yield Fault(message, int(state["step"]) - 1, spoils=False)

    def _stuck(self, kind: str, state: np.void) -> Iterator[Fault]:
        proven, name = stuck.proven(state, self._dialect), f"{kind.capitalize()} sensor"
        if stuck.is_beyond_repair(state, self._dialect) and (kind == "proximity" or self._needs_light):
            message = (
                f"{name} {', '.join(map(str, proven))}: stuck, and too few others are left to stand in. "
                "Clean the sensors, and check them with `khepera doctor`."
            )
            yield Fault(message, max(proven.values()), fatal=True)
            return
        for sensor, since in proven.items():
            message = f"{name} {sensor} is stuck, so its neighbours stand in. Clean it, or have it repaired."
            yield Fault(message, since, spoils=False)


@kernel
def _check(
    states: np.ndarray,
    floor_states: np.ndarray,
    meter_states: np.ndarray,
    all_proximity: np.ndarray,
    all_light: np.ndarray,
    speeds: np.ndarray,
    first: int,
) -> tuple[int, bool]:
    """Go on from the row `first` until one changes the faults. Return it, and whether any reading was replaced."""
    state, floors, meter, repaired = states[0], floor_states[0], meter_states[0], False
    ring = state.ring
    echoes, falling = floors.echoes[:ring], meter.falling[:ring]
    for row in range(first, len(speeds)):
        proximity, light, step = all_proximity[row][:ring], all_light[row][:ring], state.step
        left, right = speeds[row, 0], speeds[row, 1]
        turn, travel = (right - left) * state.turn_per_unit, (right + left) / 2 * state.turn_per_unit
        repeated = _is_repeated(state, all_proximity[row], all_light[row])
        find_echoes(floors, proximity, turn)

        make_falling(meter, light)
        seen_turn, seen_travel = (0.0, 0.0) if repeated else (turn, travel)
        stuck.follow(state.proximity, proximity)
        stuck.follow(state.light, falling)
        stuck.watch_proximity(state.proximity, proximity, echoes, step, seen_turn, seen_travel)
        stuck.watch_light(state.light, falling, step, seen_turn, seen_travel, state.period)
        replaces_proximity, proximity_news = stuck.judge(state.proximity, ring)
        replaces_light, light_news = stuck.judge(state.light, ring)
        if replaces_proximity | replaces_light:
            stuck.repair_proximity(state.proximity, proximity, echoes)
            stuck.repair_light(state.light, light)
            repaired = True
        state.news = proximity_news | light_news

        measure_light(meter, light)
        motion.watch_stillness(state.stillness, echoes, falling, step, turn, travel)
        motion.watch_pinning(state.pinning, echoes, step, turn, travel)
        driven = state.period if left != 0 or right != 0 else 0.0
        _check_frozen(state, repeated, driven, all_light.shape[1])
        _check_held(state, repeated, driven)
        _check_sunlight(state, meter, falling)
        if state.is_trained:
            count, sensor = risen(floors, state.trained_floors[:ring], _DRIFT)
            _note(state, _DRIFTED, count > 0, sensor if count == 1 else _SEVERAL)
        state.step += 1
        if state.news:
            return row, repaired
    return len(speeds), repaired


@in_order
def _note(state: Any, place: int, is_found: bool, value: int) -> None:
    found = value if is_found else _NOTHING
    state.news |= state.found[place] != found
    state.found[place] = found


@in_order
def _is_repeated(state: Any, proximity: np.ndarray, light: np.ndarray) -> bool:
    repeated = True
    for sensor in range(len(light)):
        repeated &= (proximity[sensor] == state.last_proximity[sensor]) & (light[sensor] == state.last_light[sensor])
        state.last_proximity[sensor], state.last_light[sensor] = proximity[sensor], light[sensor]
    return repeated


@in_order
def _check_frozen(state: Any, repeated: bool, driven: float, sensors: int) -> None:
    """`driven` is the step's seconds, or 0 if the wheels stood."""
    blank = not state.stillness.sees_something  # as quiet sensors are in the dark
    if repeated:
        state.frozen_seconds += driven
        for sensor in range(sensors):
            blank &= state.last_light[sensor] == state.last_light[0]
    else:
        state.frozen_seconds, state.changed_at = 0.0, state.step
    patience = _FROZEN_BLANK_SECONDS if blank else _FROZEN_SECONDS
    _note(state, _IS_FROZEN, state.frozen_seconds > patience, state.changed_at)


@in_order
def _check_held(state: Any, repeated: bool, driven: float) -> None:
    still, pinned = state.stillness, state.pinning
    evidence = max(still.evidence, pinned.evidence)
    if not repeated:
        state.held_seconds = state.held_seconds + driven if evidence >= 1 else 0.0
    is_held = evidence >= 1 and not repeated
    _note(state, _IS_HELD, is_held, still.since if still.evidence >= pinned.evidence else pinned.since)
    _note(state, _HELD_TOO_LONG, is_held and state.held_seconds > _HELD_SECONDS and evidence > _HELD_EVIDENCE, 1)


@in_order
def _check_sunlight(state: Any, meter: Any, light: np.ndarray) -> None:
    headroom = ranked(light, len(light) - 2) - meter.brightest  # The dimmest may be dead.
    if not meter.knows_polarity or headroom > SUNLIGHT * meter.light_range:
        state.shaded_at = state.step + 1
    _note(state, _IS_SUNLIT, (state.step - state.shaded_at) * state.period > _SUNLIGHT_SECONDS, state.shaded_at)


@dataclass(frozen=True)
class Examination:
    log: Log  # with stuck sensors replaced, and a gap at each spoiled step
    spoiled: np.ndarray  # true for each step in which the robot was lifted or pinned, or its readings were wrong
    findings: list[str]


def examine(log: Log, *, polarity: str = "auto", needs_light: bool = False) -> Examination:
    """What `Health` finds in a log, with hindsight: a fault spoils the steps before it was noticed, too."""
    start = functools.partial(Health, log.dialect, log.header.period, polarity=polarity, needs_light=needs_light)
    found = _examine(log, first := start())
    # A dead sensor may be found out only late in a log. Its neighbours can stand in for the steps before, too.
    if dead := [sensor for sensor in first.stuck_proximity() if np.ptp(log.proximity[:, sensor]) <= stuck.JITTER]:
        (second := start()).presume_stuck(first, dead)
        return _examine(log, second)
    return found


def _examine(log: Log, health: Health) -> Examination:
    proximity, light, spoiled = log.proximity.copy(), log.light.copy(), np.zeros(len(log), bool)
    steps: dict[str, int] = {}  # by message
    noted: dict[str, int] = {}  # the step after the last one that each message has been counted for
    for rows, fault in health.spells(proximity, light, log.last_speeds):
        if fault.message == FROZEN and not log.header.has_light:  # On open floor, such a log does not change.
            continue
        first = max(fault.since, noted.get(fault.message, 0))
        if fault.spoils:
            spoiled[first : rows.stop] = True
        elif fault.message != SUNLIT and first < rows.start:  # A stuck sensor was not yet replaced.
            spoiled[first : rows.start + 1] = True
        steps[fault.message], noted[fault.message] = steps.get(fault.message, 0) + rows.stop - first, rows.stop
    if not steps:
        return Examination(log, spoiled, [])
    gaps = log.gaps | spoiled
    gaps[1:] |= spoiled[:-1]
    findings = [f"in {count} steps: {message}" for message, count in steps.items()]
    if spoiled.any():
        findings.append(f"{spoiled.sum()} of {len(log)} steps were spoiled by that, and are left out")
    return Examination(replace(log, proximity=proximity, light=light, gaps=gaps), spoiled, findings)
