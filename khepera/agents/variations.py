"""Steps that the robot did not take, but that a real one shows the outcome of.

Most of a log is open floor, and the few steps near obstacles each have the light in just one place. A table needs
every combination. The reward of a varied step is worked out afresh, from its cues.
"""

import numpy as np

from khepera.perception.senses import AHEAD, ASIDE
from khepera.robot.dialects import Dialect
from khepera.tasks.experience import Experience, joined

# These terms of the reward follow a change in the cues. The others depend on where the robot really was.
VARIABLE_TERMS = frozenset({"approach", "advance", "obstacle", "charge", "wall", "shelter", "bump"})

_IN_VIEW = 0.1  # closeness, clear of the noise
_LAST_SPEEDS = np.array([[1.0, 1.0], [-1.0, 1.0], [1.0, -1.0]])  # one for each value of the last turn
_EMPHASIS = 5  # A step with something in view is drawn so many times as often as one on open floor.
_DIMMED_SHARE = 0.1  # A bare box has no shadows, but posts do.
_NEARER_SHARE, _MOST_NEARER = 0.5, 3.0  # The explorer backs off early, but a run may start almost touching a wall.
_NARROWER_SHARE, _NARROW_VIEW = 0.3, 90  # A bare box has only walls, but a post fills at most so many degrees.


def varied(steps: Experience, dialect: Dialect, random: np.random.Generator) -> Experience:
    """As many steps, drawn from these and their mirror images, each with another light and another last turn."""
    both, count = joined([steps, steps.mirrored(dialect)]), len(steps)
    weights = np.where(both.before.closeness.max(axis=1) > _IN_VIEW, _EMPHASIS, 1)
    drawn = both.take(random.choice(len(both), count, p=weights / weights.sum()))
    turned = np.exp(2j * np.pi * random.random(count)) * np.minimum(random.random(count) / _DIMMED_SHARE, 1)
    nearer = np.where(random.random((count, 1)) < _NEARER_SHARE, random.uniform(1, _MOST_NEARER, (count, 1)), 1)
    nearer = nearer * _narrowed(drawn.before.closeness, dialect, random)
    for cues in (drawn.before, drawn.after):
        light = (cues.light_ahead + 1j * cues.light_aside) * turned
        cues.rows[:, AHEAD], cues.rows[:, ASIDE] = light.real, light.imag
        cues.closeness[:] = np.minimum(cues.closeness * nearer, np.maximum(cues.closeness, 1))
    drawn.last_speeds[:] = random.choice(_LAST_SPEEDS, count)
    return drawn


def _narrowed(closeness: np.ndarray, dialect: Dialect, random: np.random.Generator) -> np.ndarray:
    """False for the sensors that would miss the obstacle if it were narrow."""
    bearings = np.array(dialect.bearings)
    centres = bearings[closeness.argmax(axis=1), None] + random.uniform(-1, 1, (len(closeness), 1)) * _NARROW_VIEW / 2
    beside = np.abs((bearings - centres + 180) % 360 - 180) > _NARROW_VIEW / 2
    return ~(beside & (random.random((len(closeness), 1)) < _NARROWER_SHARE))
