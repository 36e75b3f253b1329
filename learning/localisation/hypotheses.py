"""One explanation of a run: a pose with its covariance, and the cost of all that had to be assumed to keep it.

A cost is a negative log probability, in nats. Only differences between hypotheses mean anything.
"""

import numpy as np

# The state. Beside the pose it has what the wheels get wrong, which may have changed since the map was made.
STATE = X, Y, HEADING, BEND, TURN_SCALE, TRAVEL_SCALE = range(6)
SIZE = len(STATE)
PATCHES = 16  # along each side of the tiling of the floor; it repeats beyond that

HYPOTHESIS = np.dtype(
    [
        ("mean", "f8", SIZE),
        ("covariance", "f8", (SIZE, SIZE)),
        ("wall_cost", "f8"),  # of walls that are new or gone, and of having been moved
        ("light_cost", "f8"),  # of the light's having changed
        ("strain", "f8"),  # of the corrections that it has needed; it fades, since every hypothesis needs some
        ("settled_cost", "f8"),  # the part of both that is not for changes which are still in question
        ("behind", "f8"),  # the leader, as a rival; one that is nearly at the same pose is hardly a rival
        ("daylight", "f8", 2),  # what seems to have been added to the map's light, everywhere alike
        ("daylight_variance", "f8"),
        ("paid", "u1", (PATCHES, PATCHES)),  # how much of the cost of a change each patch of floor has been charged
    ],
    align=True,
)

# The columns of a step, which has a range for each sensor after these.
TRAVEL, TURN, TRAVEL_NOISE, TURN_NOISE, CARRIED, LIGHT_AHEAD, LIGHT_ASIDE, RANGES = range(8)
