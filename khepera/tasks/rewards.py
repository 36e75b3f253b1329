"""The terms that a task weighs into the reward of a transition."""

import functools
from collections.abc import Callable

import numpy as np
from numpy.typing import ArrayLike

from khepera.errors import TrainingError
from khepera.perception.senses import Cues
from khepera.robot.dialects import Dialect
from khepera.tasks.experience import Experience

RewardFunction = Callable[[Experience], ArrayLike]

# Closeness: just short of contact ahead, the best distance from a wall alongside, and a wall barely in view.
BUMP, WALL_CLOSENESS, _SHELTERED = 0.7, 0.9, 0.2
_BRIGHTENING = 60  # makes a step straight at the lamp worth about 1


def danger(cues: Cues, dialect: Dialect) -> np.ndarray:
    """Rises steeply as something nears the robot's front. What is alongside is no danger."""
    by_sensor = np.ascontiguousarray(cues.closeness.T)  # NumPy is slow to reduce short rows, and to take a cube.
    return (by_sensor**2 * by_sensor * _aheadness(dialect)[:, None]).max(axis=0)


@functools.cache
def _aheadness(dialect: Dialect) -> np.ndarray:
    ahead = np.cos(np.radians(dialect.bearings)).clip(0) ** 1.5
    return (ahead / ahead.max()).astype(np.float32)


def _facing_light(cues: Cues) -> np.ndarray:
    """The cosine of the bearing, sharpened: a plain cosine is so flat ahead that 25 degrees off looks good enough."""
    return cues.light_ahead * (1 - 0.5 * np.abs(cues.light_aside))


def _alongside(cues: Cues, dialect: Dialect) -> np.ndarray:
    return cues.closeness[:, dialect.layout.sides].max(axis=1)


def _wall_alongside(cues: Cues, dialect: Dialect) -> np.ndarray:
    """A larger robot's sensors take a wall alongside for a danger too, so it must be paid more to stay there."""
    return dialect.size**2 * (1 - np.minimum(np.abs(_alongside(cues, dialect) / WALL_CLOSENESS - 1), 1.5))


# The terms of `task.reward`, before their weights. config/tasks/seek-lamp.toml explains them.
TERMS: dict[str, Callable[[Experience, Dialect, float], np.ndarray]] = {
    "approach": lambda steps, dialect, arrival: steps.forward * _facing_light(steps.before),
    "advance": lambda steps, dialect, arrival: steps.forward,
    "obstacle": lambda steps, dialect, arrival: danger(steps.after, dialect),
    "charge": lambda steps, dialect, arrival: np.maximum(steps.forward, 0) * danger(steps.before, dialect),
    "wall": lambda steps, dialect, arrival: steps.forward * _wall_alongside(steps.after, dialect),
    "shelter": lambda steps, dialect, arrival: steps.forward * (_alongside(steps.after, dialect) > _SHELTERED),
    "brightening": lambda steps, dialect, arrival: _BRIGHTENING * (steps.after.brightness - steps.before.brightness),
    "bump": lambda steps, dialect, arrival: danger(steps.after, dialect) > BUMP**3,
    "lamp": lambda steps, dialect, arrival: steps.after.level >= arrival,
    "marks": lambda steps, dialect, arrival: steps.marks,
}
FOR_OBSTACLES = ("obstacle", "charge", "bump")
FOR_LIGHT = ("approach", "brightening", "lamp")


def checked_rewards(function: RewardFunction, steps: Experience) -> np.ndarray:
    values, count = np.asarray(function(steps)), len(steps)
    if values.shape != (count,) or values.dtype.kind not in "biuf" or not np.isfinite(values).all():
        raise TrainingError(
            f"The reward function must return one finite number for each of the {count} transitions; "
            f"it returned {values.dtype} of shape {values.shape}."
        )
    return values
