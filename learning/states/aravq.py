"""Adaptive resource allocating vector quantisation (ARAVQ): states that are made when they are first met.

A window of the last inputs is averaged. The average becomes a new model vector if the window is stable (its inputs lie
within `stability` of it, on average) and novel (they lie `novelty` further from every model). A stable window belongs
to the nearest model, and a change of model is an event. This is (18) of Vincent's survey, which misprints the arg min.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from learning.arrays import checked_samples
from learning.jit import inner, kernel

NO_STATE = -1  # until the first stable window
MAX_MODELS = 1000  # Each row is compared with every model, and so many states mean that the limits are wrong.


class Limits(NamedTuple):
    stability: float
    novelty: float


@dataclass(frozen=True)
class Aravq:
    models: np.ndarray  # (models, inputs)
    limits: Limits
    window: int

    def states(self, samples: ArrayLike) -> np.ndarray:
        """The model that holds at each row of a series. No new ones are made."""
        data = np.ascontiguousarray(checked_samples(samples), float)
        if data.shape[1] != self.models.shape[1]:
            raise ValueError(f"these models take {self.models.shape[1]} inputs, not {data.shape[1]}")
        return follow(data, self.window, self.models, len(self.models), self.limits)[0]

    def events(self, samples: ArrayLike) -> np.ndarray:
        """The rows at which the state changes."""
        return event_rows(self.states(samples))


def train_aravq(samples: ArrayLike, stability: float, novelty: float, window: int = 3) -> Aravq:
    """Find the states of a series, whose rows are in order of time. Both limits are in the samples' own units."""
    data = np.ascontiguousarray(checked_samples(samples), float)
    if not (stability > 0 and novelty > 0 and 1 <= window <= len(data)):
        raise ValueError(
            f"stability and novelty must be positive, and window from 1 to the number of rows, "
            f"not {stability}, {novelty} and {window}"
        )
    limits, models = Limits(float(stability), float(novelty)), np.zeros((MAX_MODELS + 1, data.shape[1]))
    count = follow(data, window, models, 0, limits)[1]
    if count == 0:
        raise ValueError(f"no {window} rows in a row are within {stability} of their mean; raise stability")
    if count > MAX_MODELS:
        raise ValueError(f"a novelty of {novelty} gives over {MAX_MODELS} states; raise it")
    return Aravq(models[:count].copy(), limits, window)


def event_rows(states: np.ndarray) -> np.ndarray:
    return np.flatnonzero(np.diff(states, prepend=NO_STATE))


@kernel
def follow(samples: np.ndarray, window: int, models: np.ndarray, count: int, limits: Limits) -> tuple[np.ndarray, int]:
    """The state at each row, and the new count. Models are added after the first `count`, as far as there is room."""
    states = np.full(len(samples), NO_STATE)
    for row in range(window - 1, len(samples)):
        states[row], count = classify(samples[row + 1 - window : row + 1], states[row - 1], models, count, limits)
    return states, count


@kernel
def classify(recent: np.ndarray, state: int, models: np.ndarray, count: int, limits: Limits) -> tuple[int, int]:
    """One step of `follow`, for a window in any order."""
    mean = np.zeros((1, recent.shape[1]))
    for row in range(len(recent)):
        for column in range(recent.shape[1]):
            mean[0, column] += recent[row, column] / len(recent)
    spread = _mean_distance(recent, mean[0])
    if not spread < limits.stability:
        return state, count
    nearest = np.inf
    for model in range(count):
        distance = _mean_distance(mean, models[model])
        if distance < nearest:
            state, nearest = model, distance  # (18)
    if count < len(models) and (count == 0 or _mean_distance(recent, models[state]) > spread + limits.novelty):
        for column in range(recent.shape[1]):
            models[count, column] = mean[0, column]
        return count, count + 1
    return state, count


@inner
def _mean_distance(rows: np.ndarray, point: np.ndarray) -> float:
    total = 0.0
    for row in range(len(rows)):
        squared = 0.0
        for column in range(len(point)):
            squared += (rows[row, column] - point[column]) ** 2
        total += np.sqrt(squared)
    return total / len(rows)
