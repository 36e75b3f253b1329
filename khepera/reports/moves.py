"""Wheel speeds in words. `handedness` is -1 for a robot whose motors are swapped."""

import numpy as np

MOVES = ("spin left", "turn left", "bear left", "forward", "bear right", "turn right", "spin right", "back", "stop")
_FORWARD, _BACK, _STOP = map(MOVES.index, ("forward", "back", "stop"))
# Degrees, from 0 for equal wheels, by 45 for one that stands, to 90 for a spin on the spot.
_CUTS, _REVERSING = (3, 28, 65), 110


def bends_of(speeds: np.ndarray, handedness: float) -> np.ndarray:
    """In radians to the left."""
    return np.arctan2(handedness * (speeds[..., 1] - speeds[..., 0]), speeds.sum(axis=-1))


def moves_of(speeds: np.ndarray, handedness: float = 1) -> np.ndarray:
    """Indices into MOVES."""
    bends = np.degrees(bends_of(speeds, handedness))
    moves = _FORWARD - np.sign(bends).astype(int) * np.searchsorted(_CUTS, np.abs(bends))
    return np.select([~speeds.any(axis=-1), np.abs(bends) > _REVERSING], [_STOP, _BACK], moves)


def action_names(actions: np.ndarray, handedness: float = 1) -> list[str]:
    moves = moves_of(actions, handedness)
    return [f"{MOVES[move]} ({left}, {right})" for move, (left, right) in zip(moves, actions.tolist(), strict=True)]
