"""What a whole recording says about the sensors: a log that is to be trained from, or the readings of `doctor`."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from khepera.logs.reader import Log
from khepera.perception.faults import FROZEN as FROZEN, SUNLIGHT, SUNLIT as SUNLIT, Fault, faults_in
from khepera.perception.floors import USUAL_CAP
from khepera.perception.monitor import Monitor, readings_in, rows_of
from khepera.perception.stuck import JITTER, saturated_light, saturated_proximity
from khepera.robot.dialects import Dialect

_NOISY = 4  # times the wavering of a stuck sensor


@dataclass(frozen=True)
class Examination:
    log: Log  # with stuck sensors replaced, and a gap at each spoiled step
    spoiled: np.ndarray  # true for each step in which the robot was lifted or pinned, or its readings were wrong
    findings: list[str]


def examine(log: Log, *, polarity: str = "auto", needs_light: bool = False) -> Examination:
    """The faults that the loop would find, with hindsight: one spoils the steps before it was noticed, too."""
    first, second = (Monitor(log.dialect, log.header.period, polarity, checks_health=True) for _ in range(2))
    found, proven, presumed = _examine(log, first, needs_light), first.health.proximity, second.health.proximity
    # A dead sensor may be found out only late in a log. Its neighbours can stand in for the steps before, too.
    dead = [s for s in range(log.dialect.ring) if proven.evidence[s] >= 1 and np.ptp(log.proximity[:, s]) <= JITTER]
    for sensor in dead:
        presumed.reading[sensor], presumed.evidence[sensor] = proven.reading[sensor], proven.evidence[sensor]
    return _examine(log, second, needs_light) if dead else found


def _examine(log: Log, monitor: Monitor, needs_light: bool) -> Examination:
    rows, spoiled = rows_of(log), np.zeros(len(log), bool)
    faults: list[Fault] = []
    steps: dict[str, int] = {}  # by message
    noted: dict[str, int] = {}  # the step after the last one that each message has been counted for
    for spell in monitor.scan(rows):
        for fault in faults:
            if fault.message == FROZEN and not log.header.has_light:  # On open floor, such a log does not change.
                continue
            first = max(fault.since, noted.get(fault.message, 0))
            if fault.spoils:
                spoiled[first : spell.stop] = True
            elif fault.message != SUNLIT and first < spell.start:  # A stuck sensor was not yet replaced.
                spoiled[first : spell.start + 1] = True
            steps[fault.message], noted[fault.message] = steps.get(fault.message, 0) + spell.stop - first, spell.stop
        faults = list(faults_in(monitor.health, log.dialect, needs_light))
    if not steps:
        return Examination(log, spoiled, [])
    gaps = log.gaps | spoiled
    gaps[1:] |= spoiled[:-1]
    findings = [f"in {count} steps: {message}" for message, count in steps.items()]
    if spoiled.any():
        findings.append(f"{spoiled.sum()} of {len(log)} steps were spoiled by that, and are left out")
    proximity, light = map(np.ascontiguousarray, readings_in(rows))
    return Examination(replace(log, proximity=proximity, light=light, gaps=gaps), spoiled, findings)


def standing_faults(proximity: np.ndarray, light: np.ndarray, dialect: Dialect) -> Iterator[str]:
    """Of a robot that stands still, whose noise is all there is to go by.

    Both arrays are (steps, sensors of the ring), and low `light` is bright.
    """
    if len(light) > 1 and not np.ptp(proximity, axis=0).any() and not np.ptp(light, axis=0).any():
        yield FROZEN
        return
    headroom = np.median(np.sort(light, axis=1)[:, -2]) - dialect.brightest
    if sunlit := headroom < SUNLIGHT * (dialect.darkest - dialect.brightest):
        yield SUNLIT
    for kind, readings, saturated, cure in (
        ("Proximity", proximity, proximity.min(axis=0) >= saturated_proximity(dialect).start, "clear of walls"),
        ("Light", light, light.max(axis=0) < saturated_light(dialect).stop, "away from the lamp"),
    ):
        if saturated.any() and not (sunlit and readings is light):
            advice = f"Move the robot {cure}; if it stays so, it is faulty."
            yield f"{kind} sensor {_numbered(saturated)}: saturated. {advice}"
        spread = np.ptp(readings, axis=0)
        # A proximity sensor that rests at 0 shows only the top of its noise.
        still = (spread == 0) | (
            (spread <= JITTER) & (readings.min(axis=0) > 0) & (np.median(spread) > _NOISY * JITTER)
        )
        if (dead := still & ~saturated).any() and still.mean() <= 0.5:
            yield (
                f"{kind} sensor {_numbered(dead)}: never changed, so it may be dead or stuck. Clean it, and run this "
                "again while you hold a hand or the lamp before it."
            )
    if np.median(proximity, axis=0).min() > 0.9 * USUAL_CAP * dialect.full_scale:
        yield (
            "Every proximity sensor reads high. If the robot stands clear of walls, their floors have drifted up: "
            "clean the sensors, and keep warm lamps away. Driving allows for it."
        )


def _numbered(sensors: np.ndarray) -> str:
    return ", ".join(map(str, np.flatnonzero(sensors)))
