"""The terms that a task weighs into the reward of a transition."""

import functools
from collections.abc import Callable

import numpy as np
from numpy.typing import ArrayLike

from khepera.errors import TrainingError
from khepera.perception.senses import AHEAD, ASIDE, BRIGHTNESS, LEVEL, Cues
from khepera.robot.dialects import Dialect
from khepera.tasks.experience import Experience
from learning.jit import in_order, kernel

RewardFunction = Callable[[Experience], ArrayLike]

# Closeness: just short of contact ahead, the best distance from a wall alongside, and a wall barely in view.
BUMP, WALL_CLOSENESS, _SHELTERED = 0.7, 0.9, 0.2
_BRIGHTENING = 60  # makes a step straight at the lamp worth about 1

# The terms of `task.reward`, in the order of `_terms`. config/tasks/seek-lamp.toml explains them.
TERMS = "approach", "advance", "obstacle", "charge", "wall", "shelter", "brightening", "bump", "lamp"
FOR_OBSTACLES = ("obstacle", "charge", "bump")
FOR_LIGHT = ("approach", "brightening", "lamp")


def terms_of(steps: Experience, dialect: Dialect, arrival: float) -> np.ndarray:
    """(terms, steps), before their weights."""
    before, after = np.asarray(steps.cues, float), np.asarray(steps.next_cues, float)
    return _terms(before, after, np.ascontiguousarray(steps.speeds), _sensor_weights(dialect), float(arrival))


@kernel
def _terms(
    cues: np.ndarray, next_cues: np.ndarray, speeds: np.ndarray, weights: np.ndarray, arrival: float
) -> np.ndarray:
    terms = np.empty((len(TERMS), len(cues)))
    for row in range(len(cues)):
        before, after, forward = cues[row], next_cues[row], (speeds[row, 0] + speeds[row, 1]) / 2
        threat, alongside, pay = _danger(after, weights[0]), 0.0, 0.0
        for sensor in range(weights.shape[1]):
            if weights[1, sensor]:
                alongside, pay = max(alongside, after[sensor]), weights[1, sensor]
        # The cosine of the bearing is so flat ahead that 25 degrees off looks good enough, so it is sharpened.
        terms[0, row] = forward * before[AHEAD] * (1 - 0.5 * abs(before[ASIDE]))
        terms[1, row] = forward
        terms[2, row] = threat
        terms[3, row] = max(forward, 0.0) * _danger(before, weights[0])
        terms[4, row] = forward * pay * (1 - min(abs(alongside / WALL_CLOSENESS - 1), 1.5))
        terms[5, row] = forward * (alongside > _SHELTERED)
        terms[6, row] = _BRIGHTENING * (after[BRIGHTNESS] - before[BRIGHTNESS])
        terms[7, row] = threat > BUMP**3
        terms[8, row] = after[LEVEL] >= arrival
    return terms


def danger(cues: Cues, dialect: Dialect) -> np.ndarray:
    """Rises steeply as something nears the robot's front. What is alongside is no danger."""
    rows = np.asarray(cues.rows, float)
    return _terms(rows, rows, np.zeros((len(rows), 2)), _sensor_weights(dialect), 1.0)[TERMS.index("obstacle")]


@in_order
def _danger(cues: np.ndarray, aheadness: np.ndarray) -> float:
    danger = 0.0
    for sensor in range(len(aheadness)):
        danger = max(danger, cues[sensor] ** 3 * aheadness[sensor])
    return danger


@functools.cache
def _sensor_weights(dialect: Dialect) -> np.ndarray:
    """How far each sensor looks ahead, and what a wall beside it pays.

    A larger robot's sensors take a wall alongside for a danger too, so it must be paid more to stay there.
    """
    ahead = np.cos(np.radians(dialect.bearings)).clip(0) ** 1.5
    return np.array([ahead / ahead.max(), dialect.layout.weights(sides=dialect.size**2)])


def checked_rewards(function: RewardFunction, steps: Experience) -> np.ndarray:
    values, count = np.asarray(function(steps)), len(steps)
    if values.shape != (count,) or values.dtype.kind not in "biuf" or not np.isfinite(values).all():
        raise TrainingError(
            f"The reward function must return one finite number for each of the {count} transitions; "
            f"it returned {values.dtype} of shape {values.shape}."
        )
    return values
