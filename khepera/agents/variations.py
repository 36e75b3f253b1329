"""Steps that the robot did not take, but that a real one shows the outcome of.

Most of a log is open floor, and the few steps near obstacles each have the light in just one place. A table needs
every combination. The reward of a varied step is worked out afresh, from its cues.
"""

import cmath
import math

import numpy as np

from khepera.perception.senses import AHEAD, ASIDE
from khepera.robot.dialects import Dialect
from khepera.tasks.experience import Experience
from learning.jit import kernel

# These terms of the reward follow a change in the cues. The others depend on where the robot really was.
VARIABLE_TERMS = frozenset({"approach", "advance", "obstacle", "charge", "wall", "shelter", "bump"})

_IN_VIEW = 0.1  # closeness, clear of the noise
_LAST_SPEEDS = np.array([[1.0, 1.0], [-1.0, 1.0], [1.0, -1.0]])  # one for each value of the last turn
_EMPHASIS = 5  # A step with something in view is drawn so many times as often as one on open floor.
_DIMMED_SHARE = 0.1  # A bare box has no shadows, but posts do.
_NEARER_SHARE, _MOST_NEARER = 0.5, 3.0  # The explorer backs off early, but a run may start almost touching a wall.
_NARROWER_SHARE, _NARROW_VIEW = 0.3, 90  # A bare box has only walls, but a post fills at most so many degrees.


def varied(steps: Experience, dialect: Dialect, random: np.random.Generator) -> Experience:
    """As many steps, drawn from these and their mirror images, each with another light and another last turn.

    Their raw readings are not varied, and so mean nothing.
    """
    count, draws = len(steps), random.random((7, len(steps)))
    weights = np.tile(np.where((steps.before.closeness > _IN_VIEW).any(axis=1), _EMPHASIS, 1), 2).cumsum()
    rows = weights.searchsorted(draws[0] * weights[-1], "right")
    drawn, mirrored = steps.take(rows % count), rows >= count
    cues = np.array([drawn.cues, drawn.next_cues], float)
    drawn.cues, drawn.next_cues = _varied(
        cues, mirrored, draws, np.array(dialect.bearings, float), np.array(dialect.layout.mirror)
    )
    drawn.speeds = np.where(mirrored[:, None], drawn.speeds[:, ::-1], drawn.speeds)
    drawn.last_speeds = _LAST_SPEEDS.take(random.integers(len(_LAST_SPEEDS), size=count), axis=0)
    return drawn


@kernel
def _varied(
    cues: np.ndarray, mirrored: np.ndarray, draws: np.ndarray, bearings: np.ndarray, mirror: np.ndarray
) -> np.ndarray:
    """`cues` are those before the steps, and those after."""
    others = cues.copy()
    for row in range(len(mirrored)):
        _, angle, dimming, is_nearer, nearer, off_centre, is_narrower = draws[:, row]
        turned = cmath.rect(min(dimming / _DIMMED_SHARE, 1.0), math.tau * angle)
        nearer, strongest = 1 + (_MOST_NEARER - 1) * nearer * (is_nearer < _NEARER_SHARE), 0
        for time in range(2):
            given, made = cues[time, row], others[time, row]
            light = complex(given[AHEAD], -given[ASIDE] if mirrored[row] else given[ASIDE]) * turned
            made[AHEAD], made[ASIDE] = light.real, light.imag
            for sensor in range(len(bearings)):
                made[sensor] = given[mirror[sensor] if mirrored[row] else sensor]
                strongest = sensor if not time and made[sensor] > made[strongest] else strongest
            centre = bearings[strongest] + (off_centre - 0.5) * _NARROW_VIEW
            for sensor in range(len(bearings)):
                is_beside = abs((bearings[sensor] - centre + 180) % 360 - 180) > _NARROW_VIEW / 2
                misses = is_beside and is_narrower < _NARROWER_SHARE
                made[sensor] = 0.0 if misses else min(made[sensor] * nearer, max(made[sensor], 1.0))
    return others
