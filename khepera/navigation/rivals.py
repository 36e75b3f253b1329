"""Active localisation: where to go so as to tell the leading hypothesis from its rivals."""

import math

import numpy as np

from learning.jit import kernel
from learning.localisation.fields import CLEARANCE, DAZZLED, LIGHT_VARIANCE, LIGHT_X, LIGHT_Y, Fields, cell_at
from learning.localisation.filter import MARGIN, Belief
from learning.localisation.hypotheses import HEADING, X, Y
from learning.localisation.light_model import CHANGED_LIGHT, CLEAR_LIGHT

_MOST_RIVALS = 24
_DEVIATIONS = 2.5  # of a vague position, at which it is its own rival
_NEAREST_SPOT, _DIFFERENT = 1.5, 0.8  # radii: the least clearance of a spot, and a difference that sensors can tell
_ELSEWHERE = 0.3  # the weight of there being no pose at all, which any wall that fits speaks against


def telling_spots(belief: Belief, fields: Fields, points: np.ndarray, is_vague: bool) -> np.ndarray:
    """For each point of the map, the share of the rivals that would expect to sense something else there."""
    leader, rivals = belief.leader, belief.rivals(_MOST_RIVALS)
    poses, weights = rivals["mean"][:, : HEADING + 1].copy(), 1.2 - rivals["behind"].clip(0) / MARGIN
    lit = (rivals["light_cost"] < CHANGED_LIGHT - 1) & (leader["light_cost"] < CHANGED_LIGHT / 2)
    pose = leader["mean"][: HEADING + 1].copy()
    if is_vague:
        variances, axes = np.linalg.eigh(leader["covariance"][: Y + 1, : Y + 1])
        shift = np.append(axes[:, 1] * max(_DEVIATIONS * math.sqrt(variances[1]), 1.5 * fields.radius), 0)
        poses, weights = np.vstack([poses, pose + shift, pose - shift]), np.append(weights, [1, 1])
        lit = np.append(lit, [False, False])
    unplaced = _ELSEWHERE * (belief.elsewhere_behind < MARGIN)
    shares = np.zeros(points.size)
    _tell(pose, poses, weights, lit, unplaced, points.ravel(), fields, shares)
    return shares.reshape(points.shape) / max(weights.sum() + unplaced, 1e-9)


@kernel
def _tell(
    leader: np.ndarray,
    rivals: np.ndarray,
    weights: np.ndarray,
    lit: np.ndarray,
    unplaced: float,
    points: np.ndarray,
    fields: Fields,
    shares: np.ndarray,
) -> None:
    cells, in_view = fields.cells, (fields.nearest + 2 * fields.farthest) / 3
    turns = np.exp(1j * (rivals[:, HEADING] - leader[HEADING]))
    for spot in range(len(points)):
        i, j = cell_at(fields, points[spot].real, points[spot].imag)
        own, light = cells[i, j, CLEARANCE], complex(cells[i, j, LIGHT_X], cells[i, j, LIGHT_Y])
        if own < _NEAREST_SPOT * fields.radius:
            continue
        shares[spot] = unplaced * (own < in_view)
        for rival in range(len(rivals)):
            there = (points[spot] - complex(leader[X], leader[Y])) * turns[rival]
            k, m = cell_at(fields, rivals[rival, X] + there.real, rivals[rival, Y] + there.imag)
            other = cells[k, m, CLEARANCE]
            difference = other - own if own < min(other, in_view) else min(own, fields.farthest) - other
            told = min(difference / (_DIFFERENT * fields.radius) - 0.8, 1.0)
            if lit[rival] and not cells[i, j, DAZZLED]:
                off = light * turns[rival] - complex(cells[k, m, LIGHT_X], cells[k, m, LIGHT_Y])
                power = off.real**2 + off.imag**2
                unsure = cells[i, j, LIGHT_VARIANCE] + cells[k, m, LIGHT_VARIANCE] + light.real**2 + light.imag**2
                told = max(told, 0.5 * (power > CLEAR_LIGHT**2 + 0.7 * unsure))
            shares[spot] += weights[rival] * max(told, 0.0)
