"""Wheel speeds in words and as arrows. `handedness` is -1 for a robot whose motors are swapped."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.lines import Line2D

from khepera.reports.figures import BLUE, GREEN, GREY, RED, marker_key

MOVES = ("spin left", "turn left", "bear left", "forward", "bear right", "turn right", "spin right", "back", "stop")
_FORWARD, _BACK, _STOP = map(MOVES.index, ("forward", "back", "stop"))
_ARROWS = "←↖↖↑↗↗→↓·"
MOVE_COLOURS = (*[BLUE] * 3, GREEN, *[RED] * 3, GREY, GREY)
# Degrees, from 0 for equal wheels, by 45 for one that stands, to 90 for a spin on the spot.
_CUTS, _REVERSING = (3, 28, 65), 110


def _bends(speeds: np.ndarray, handedness: float) -> np.ndarray:
    """In radians to the left."""
    return np.arctan2(handedness * (speeds[..., 1] - speeds[..., 0]), speeds.sum(axis=-1))


def moves_of(speeds: np.ndarray, handedness: float = 1) -> np.ndarray:
    """Indices into MOVES."""
    bends = np.degrees(_bends(speeds, handedness))
    moves = _FORWARD - np.sign(bends).astype(int) * np.searchsorted(_CUTS, np.abs(bends))
    return np.select([~speeds.any(axis=-1), np.abs(bends) > _REVERSING], [_STOP, _BACK], moves)


def action_names(actions: np.ndarray, handedness: float = 1) -> list[str]:
    moves = moves_of(actions, handedness)
    return [f"{MOVES[move]} ({left}, {right})" for move, (left, right) in zip(moves, actions.tolist(), strict=True)]


def draw_moves(axes: Axes, speeds: np.ndarray, handedness: float) -> list[Line2D]:
    """An arrow for each of a grid of speeds, with up as forward. Returns a legend's key for each move shown."""
    bends, moves = _bends(speeds, handedness), moves_of(speeds, handedness)
    rows, cols = np.indices(moves.shape)
    right, up = np.array([-np.sin(bends), np.cos(bends)]) * (moves != _STOP)
    colours = np.array(MOVE_COLOURS)[moves.ravel()]
    axes.quiver(cols, rows, right, up, color=colours, pivot="middle", scale_units="x", scale=1.4, width=0.009, zorder=3)
    return [marker_key(MOVES[at], f"${_ARROWS[at]}$", MOVE_COLOURS[at], ms=9, mew=0.5) for at in np.unique(moves)]
