"""Which way to go, for a robot that may be in several places: each voter of its belief votes for its own short way.

A plain majority dithers in a room that looks alike from two sides. So the vote favours the way that was chosen last,
and the voters that are near the goal, since the readings soon confirm or refute those.
"""

import math

import numpy as np

from learning.jit import kernel
from learning.localisation.localising import COS, SIN, VOTERS, X, Y
from learning.localisation.routes import Route

_CHOICES = 16
_LOYALTY, _STRAIGHT_ON = 1.1, 0.6  # logs of the favour for the last choice, and for not turning
_HOPE = 30.0  # places from the goal at which a vote counts a quarter


def vote(route: Route, voters: np.ndarray, last: np.ndarray) -> np.ndarray:
    """`last` and the result have a bearing for each robot: a complex number of length 1, in the robot's own frame."""
    chosen = last.copy()
    _vote(voters, route.directions, route.lengths, route.spacing, chosen)
    return chosen


@kernel
def _vote(
    all_voters: np.ndarray, directions: np.ndarray, lengths: np.ndarray, spacing: float, chosen: np.ndarray
) -> None:
    aheads, asides, weights = np.empty(VOTERS), np.empty(VOTERS), np.empty(VOTERS)
    for robot in range(len(chosen)):
        voters = all_voters[robot]
        for voter in range(VOTERS):
            i = min(max(round(voters[X, voter] / spacing), 0), directions.shape[0] - 1)
            j = min(max(round(voters[Y, voter] / spacing), 0), directions.shape[1] - 1)
            way, cos, sin = directions[i, j], voters[COS, voter], voters[SIN, voter]
            aheads[voter], asides[voter] = way.real * cos + way.imag * sin, way.imag * cos - way.real * sin
            weights[voter] = 1 / (1 + lengths[i, j] / (_HOPE * spacing)) ** 2
        last, best = math.atan2(chosen[robot].imag, chosen[robot].real), -1.0
        for choice in range(_CHOICES):
            change = 2 * math.pi * choice / _CHOICES
            cos, sin = math.cos(last + change), math.sin(last + change)
            support, ahead, aside = 1e-9, 1e-9 * cos, 1e-9 * sin
            for voter in range(VOTERS):
                share = weights[voter] * max(aheads[voter] * cos + asides[voter] * sin, 0.0) ** 4
                support, ahead, aside = support + share, ahead + share * aheads[voter], aside + share * asides[voter]
            support *= math.exp(_LOYALTY * math.cos(change) + _STRAIGHT_ON * cos)
            if support > best:
                best, chosen[robot] = support, complex(ahead, aside) / math.sqrt(ahead * ahead + aside * aside)
