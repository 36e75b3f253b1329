"""Behaviours that learn their own preconditions from feedback: Maes and Brooks, (26) to (29) of Vincent's survey.

A tally is a 2x2 table of counts, [feedback came or not, the thing held or not], so the survey's j, k, l, m in reading
order.

Departures: a behaviour monitors all the conditions at once, since robot time is scarce, and exploration takes the place
of interestingness. A condition is adopted only if the behaviour is often harmful without it, and is dropped when later
ones have made it needless. Tables count only the steps on which the other preconditions hold. Where no behaviour is
ready, `least_harmful` can choose one from the monitors.
"""

from typing import NamedTuple, Self

import numpy as np

from learning.jit import inner, kernel

ON, OFF = 1, -1


class Standards(NamedTuple):
    reliable: float = 0.995  # A behaviour this reliable looks for no more preconditions.
    strong: float = 0.25  # the correlation that makes a condition a precondition
    evidence: float = 300.0  # active steps before a correlation is believed
    harmful: float = 0.15  # the share of steps with negative feedback that a precondition is adopted to prevent
    memory: float = 0.99997  # of the counts, at each step that they count


class Tables(NamedTuple):
    """They change in place."""

    preconditions: np.ndarray  # (behaviours, conditions) of ON, OFF or 0 for none
    performance: np.ndarray  # (behaviours, positive or negative, 2, 2): counts whether the behaviour was active
    monitors: np.ndarray  # (behaviours, conditions, the same, 2, 2): whether the condition was on while it was active

    @classmethod
    def blank(cls, behaviours: int, conditions: int) -> Self:
        shape = behaviours, conditions
        return cls(np.zeros(shape, np.int64), np.zeros((behaviours, 2, 2, 2)), np.zeros((*shape, 2, 2, 2)))


@inner
def correlation(tally: np.ndarray) -> float:
    """(26) and (29), the phi coefficient. It is 0 where either thing never varies."""
    both, only_feedback, only_thing, neither = tally[0, 0], tally[0, 1], tally[1, 0], tally[1, 1]
    margins = (neither + only_thing) * (neither + only_feedback) * (both + only_feedback) * (both + only_thing)
    return (both * neither - only_thing * only_feedback) / np.sqrt(margins) if margins > 0 else 0.0


@inner
def relevance(tables: np.ndarray) -> float:
    """(27). Of a condition's tables, it says how much the behaviour gains from that condition being on."""
    return correlation(tables[0]) - correlation(tables[1])


@inner
def reliability(performance: np.ndarray) -> float:
    """(28)."""
    least = 1.0
    for kind in range(2):
        came, missed = performance[kind, 0, 0], performance[kind, 1, 0]
        least = min(least, max(came, missed) / (came + missed) if came + missed else 0.0)
    return least


@inner
def unmet(preconditions: np.ndarray, conditions: np.ndarray) -> int:
    """How many of one behaviour's preconditions do not hold."""
    count = 0
    for condition in range(len(conditions)):
        count += preconditions[condition] == (OFF if conditions[condition] else ON)
    return count


@kernel
def select(tables: Tables, conditions: np.ndarray, least: float) -> np.ndarray:
    """For each row of conditions, the one behaviour of this group to run, or -1 if none is both ready and relevant."""
    (preconditions, performance, _), chosen = tables, np.full(len(conditions), -1)
    for row in range(len(conditions)):
        best = (least, 0.0)
        for behaviour in range(len(preconditions)):
            merit = (relevance(performance[behaviour]), reliability(performance[behaviour]))
            if merit > best and not unmet(preconditions[behaviour], conditions[row]):
                chosen[row], best = behaviour, merit
    return chosen


@kernel
def least_harmful(tables: Tables, conditions: np.ndarray) -> np.ndarray:
    """For each row, the behaviour that has had bad feedback least often while its unmet preconditions were unmet."""
    chosen = np.full(len(conditions), 0)
    for row in range(len(conditions)):
        least = np.inf
        for behaviour, needs in enumerate(tables.preconditions):
            harm = 0.0
            for condition, on in enumerate(conditions[row]):
                if needs[condition] == (OFF if on else ON):
                    harm += _harm(tables.monitors[behaviour, condition], int(not on))
            if 0 < harm < least:  # One that is ready was passed over by `select`, as of no use.
                chosen[row], least = behaviour, harm
    return chosen


@inner
def _harm(tables: np.ndarray, column: int) -> float:
    """The share of the steps that had negative feedback. With no steps it is 1."""
    return (tables[1, 0, column] + 1) / (tables[1, 0, column] + tables[1, 1, column] + 1)


@kernel
def update(
    tables: Tables, conditions: np.ndarray, active: np.ndarray, feedback: np.ndarray, standards: Standards
) -> None:
    """Each row is a step, with booleans for each condition, each behaviour, and positive and negative feedback."""
    preconditions, performance, monitors = tables
    for row in range(len(conditions)):
        for behaviour in range(len(preconditions)):
            needs = preconditions[behaviour]
            missing = unmet(needs, conditions[row])
            if not missing:
                _count(performance[behaviour], feedback[row], active[row, behaviour], standards.memory)
            if active[row, behaviour]:
                for condition, on in enumerate(conditions[row]):
                    if missing == (needs[condition] == (OFF if on else ON)):
                        _count(monitors[behaviour, condition], feedback[row], on, standards.memory)
                _review(needs, performance[behaviour], monitors[behaviour], standards)


@inner
def _count(tables: np.ndarray, feedback: np.ndarray, held: bool, memory: float) -> None:
    for kind in range(2):
        for came in range(2):
            for column in range(2):
                hit = feedback[kind] != bool(came) and held != bool(column)
                tables[kind, came, column] = memory * tables[kind, came, column] + hit


@kernel
def _review(preconditions: np.ndarray, performance: np.ndarray, monitors: np.ndarray, standards: Standards) -> None:
    """Drop one precondition or adopt one, if the evidence is there. The counting then starts afresh."""
    if performance[0, :, 0].sum() < standards.evidence:
        return
    searching = reliability(performance) < standards.reliable
    changed, strongest = -1, standards.strong
    for condition, tables in enumerate(monitors):
        gain = relevance(tables)
        without = int((preconditions[condition] or gain) > 0)  # the column in which the precondition fails
        if tables[0, :, without].sum() < standards.evidence / 10:
            continue
        harm = _harm(tables, without)
        if preconditions[condition] and harm < standards.harmful / 2:
            changed = condition
            break
        if searching and not preconditions[condition] and harm > standards.harmful and abs(gain) > strongest:
            changed, strongest = condition, abs(gain)
    if changed >= 0:
        preconditions[changed] = 0 if preconditions[changed] else ON if relevance(monitors[changed]) > 0 else OFF
        performance *= 0.25 * standards.evidence / performance[0, :, 0].sum()  # Kept faintly, to select by meanwhile.
        monitors.fill(0)
