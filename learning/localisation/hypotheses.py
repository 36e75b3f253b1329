"""One explanation of a run: a pose with its covariance, and the cost of all that had to be assumed to keep it.

A cost is a negative log probability, in nats. Only differences between hypotheses mean anything.
"""

import math
from typing import Any

import numpy as np

from learning.jit import inner

# The state. Beside the pose it has what the wheels get wrong, which may have changed since the map was made.
STATE = X, Y, HEADING, BEND, TURN_SCALE, TRAVEL_SCALE = range(6)
SIZE = len(STATE)
PATCHES = 16  # along each side of the tiling of the floor; it repeats beyond that
_FIRST_CHANGE, _FURTHER_CHANGES = 4.5, 0.75  # nats that count in full, and the share of the rest that does

HYPOTHESIS = np.dtype(
    [
        ("mean", "f8", SIZE),
        ("covariance", "f8", (SIZE, SIZE)),
        ("base_cost", "f8"),  # of having been moved, of being outside the arena, and of changes that are beyond doubt
        ("changes", "f8"),  # of walls that are new or gone, each as if it were the only one
        ("light_cost", "f8"),  # of the lamp's having moved
        ("shadow_cost", "f8"),  # of shadows that have come or gone
        ("shadow_price", "f8"),  # the share of that which walls that have changed do not explain
        ("strain", "f8"),  # of the corrections that it has needed; it fades, since every hypothesis needs some
        ("cost", "f8"),  # of all those
        ("behind", "f8"),  # the leader, as a rival
        ("unlikeness", "f8"),  # of the last few readings of the light; too fickle to refute, but good for a guess
        ("daylight", "c16"),  # what seems to have been added to the map's light, everywhere alike
        ("daylight_variance", "f8"),
        ("sees_change", "?"),  # whether a patch that it takes for changed is in view
        ("paid", "u1", (PATCHES, PATCHES)),  # how much of the cost of a change each patch of floor has been charged
    ],
    align=True,
)

# The columns of a step, which has a range for each sensor after these.
TRAVEL, TURN, TRAVEL_NOISE, TURN_NOISE, CARRIED, LIGHT_AHEAD, LIGHT_ASIDE, RANGES = range(8)


@inner
def rebuilding_cost(changes: float) -> float:
    """Somebody who has changed one thing in an arena may well have changed more."""
    return min(changes, _FIRST_CHANGE + _FURTHER_CHANGES * (changes - _FIRST_CHANGE))


@inner
def misfit_of(hypothesis: Any) -> float:
    """What the walls have lately cost it."""
    return float(hypothesis.changes + hypothesis.strain)


@inner
def add_up(hypothesis: Any) -> None:
    rebuilding = rebuilding_cost(hypothesis.changes)
    hypothesis.shadow_price = min(hypothesis.shadow_price, 1 / (1 + (hypothesis.changes / _FIRST_CHANGE) ** 2))
    light = max(hypothesis.light_cost, hypothesis.shadow_price * hypothesis.shadow_cost)
    hypothesis.cost = hypothesis.base_cost + rebuilding + light + hypothesis.strain


@inner
def apart(hypothesis: Any, x: float, y: float, heading: float) -> tuple[float, float]:
    """The distance and the angle from a pose."""
    mean = hypothesis.mean
    turns = (mean[HEADING] - heading) / math.tau  # Rounding is far quicker than a remainder.
    return math.sqrt((mean[X] - x) ** 2 + (mean[Y] - y) ** 2), math.tau * abs(turns - np.rint(turns))
