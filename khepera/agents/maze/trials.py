"""Trials of a maze: found in a log, and turned into sequences of events."""

import itertools
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from khepera.logs.reader import Log
from learning.online import advantage
from learning.states import aravq

_SHORTEST_REST = 1.5  # seconds: half of the shortest that the settings allow


class Recording(NamedTuple):
    """One trial, with a row for each step."""

    inputs: np.ndarray
    speeds: np.ndarray
    paid: bool


def trials_in(log: Log) -> Iterator[tuple[slice, int]]:
    """The rows of each drive between two rests that has a turn in it, and the sum of its marks."""
    moving = np.flatnonzero(log.speeds.any(axis=1))
    drives = np.split(moving, 1 + np.flatnonzero(np.diff(moving) > _SHORTEST_REST / log.header.period))
    for steps, following in itertools.pairwise(drives):
        rows = slice(steps[0], steps[-1] + 2)
        turned = has_turned(log.speeds[rows])
        if turned[-1] and not turned[0]:
            yield rows, int(log.marks[steps[0] : following[0]].sum())


def has_turned(speeds: np.ndarray) -> np.ndarray:
    return np.cumsum(speeds.prod(axis=1) < 0) > 0


def events_of(
    recording: Recording, states: np.ndarray, models: np.ndarray, turns: np.ndarray
) -> advantage.Trial | None:
    """`states` is ARAVQ's, for each step; `turns` has the event of each side's turn. None if there was no event."""
    left, right = recording.speeds.T
    spins = np.sign(right) * (left * right < 0)
    seen, turning = (
        set(aravq.event_rows(states).tolist()),
        set(np.flatnonzero(spins * np.diff(spins, prepend=0)).tolist()),
    )
    inputs, taken = [], []
    for step in sorted(seen | turning):
        if step in seen:  # The behaviours differ only where a turn begins. Every other event counts for both.
            inputs.append(models[states[step]])
            taken.append([True, True])
        if step in turning and inputs:
            side = int(spins[step] < 0)
            if all(taken[-1]):
                taken[-1][1 - side] = False
            if len(turns):
                inputs.append(turns[side])
                taken.append([True, True])
    if not inputs:
        return None
    rewards = np.zeros(len(inputs))
    rewards[-1] = 1.0 if recording.paid else -1.0
    return advantage.Trial(np.array(inputs), np.array(taken), rewards)
