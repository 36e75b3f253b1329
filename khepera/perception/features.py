"""What the step-by-step learners see: seven features, and the cells of a table that they fall in."""

import itertools

import numpy as np

from khepera.perception.senses import AHEAD, ASIDE, Cues
from khepera.robot.dialects import Dialect
from learning.jit import kernel

# The columns of a state.
LEFT, FRONT_LEFT, FRONT_RIGHT, RIGHT, LIGHT_AHEAD, LIGHT_ASIDE, LAST_TURN = range(7)
FEATURES = 7
SHARP_TURN = 0.3  # of a spin at top speed; a gentler turn counts as driving straight
_SIDE_WEIGHT = 0.6  # for sensors that look straight sideways

CELL_SHAPE = (4, 4, 4, 7, 3)  # left, front, right, the light, the last turn
CELLS = int(np.prod(CELL_SHAPE))
_CLOSENESS_CUTS = (0.15, 0.45, 0.7)  # clear of the noise, about where the robot must turn, and just short of contact
# Degrees. The sectors are narrow ahead, where a small error decides the turn.
_BEARING_CUTS = tuple(np.radians([-110, -50, -18, 18, 50, 110]).tolist())
LIGHT_NAMES = (
    "behind on the right", "to the right", "a little to the right", "ahead",
    "a little to the left", "to the left", "behind on the left",
)  # fmt: skip
OBSTACLE_NAMES = tuple(
    ", ".join(f"{side} {word}" for side, word in zip(("left", "front", "right"), words, strict=True) if word) or "clear"
    for words in itertools.product(("", "in view", "near", "very near"), repeat=3)
)


def sectors_of(dialect: Dialect) -> np.ndarray:
    """(sectors, sensors): how much each sensor counts in each of the first four features."""
    layout = dialect.layout
    sectors = np.zeros((RIGHT + 1, layout.ring))
    sectors[FRONT_LEFT, layout.front_left] = sectors[FRONT_RIGHT, layout.front_right] = 1
    weights = np.array(layout.weights(front=1, diagonal=1, sides=_SIDE_WEIGHT))
    sectors[LEFT, layout.left], sectors[RIGHT, layout.right] = weights[layout.left], weights[layout.right]
    return sectors


def states_of(cues: Cues, sectors: np.ndarray, last_speeds: np.ndarray) -> np.ndarray:
    """Speeds are shares of the top speed."""
    return _states(cues.rows.astype(float, copy=False), sectors, np.ascontiguousarray(last_speeds))


@kernel
def _states(cues: np.ndarray, sectors: np.ndarray, last_speeds: np.ndarray) -> np.ndarray:
    states = np.zeros((len(cues), FEATURES))
    for row in range(len(cues)):
        for sector in range(len(sectors)):
            for sensor in range(sectors.shape[1]):
                states[row, sector] = max(states[row, sector], min(sectors[sector, sensor] * cues[row, sensor], 1.0))
        states[row, LIGHT_AHEAD], states[row, LIGHT_ASIDE] = cues[row, AHEAD], cues[row, ASIDE]
        turn = (last_speeds[row, 1] - last_speeds[row, 0]) / 2
        states[row, LAST_TURN] = np.sign(turn) if abs(turn) > SHARP_TURN else 0.0
    return states


@kernel
def bearing(states: np.ndarray) -> np.ndarray:
    """Of the light, in radians to the left. It shrinks to 0 in the dark."""
    bearings = np.empty(len(states))
    for row in range(len(states)):
        ahead, aside = states[row, LIGHT_AHEAD], states[row, LIGHT_ASIDE]
        bearings[row] = np.arctan2(aside, ahead) * np.hypot(ahead, aside)
    return bearings


@kernel
def cells_of(states: np.ndarray) -> np.ndarray:
    """Flat indices into CELL_SHAPE."""
    cells, bearings = np.zeros(len(states), np.int64), bearing(states)
    for row in range(len(states)):
        state, cell = states[row], 0
        for closeness in (state[LEFT], max(state[FRONT_LEFT], state[FRONT_RIGHT]), state[RIGHT]):
            cell *= len(_CLOSENESS_CUTS) + 1
            for cut in _CLOSENESS_CUTS:
                cell += closeness > cut
        cell *= len(_BEARING_CUTS) + 1
        for cut in _BEARING_CUTS:
            cell += bearings[row] > cut
        cells[row] = 3 * cell + int(state[LAST_TURN]) + 1
    return cells


def wheels_for(steering: np.ndarray) -> np.ndarray:
    """The fastest wheel speeds with this turn: -1 spins right, 0 drives straight and 1 spins left."""
    return np.minimum(1 + 2 * np.multiply.outer(steering.clip(-1, 1), [-1, 1]), 1)
