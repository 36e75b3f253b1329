"""Active localisation: where to go so as to tell the leading hypothesis from its rivals."""

import cmath
import math

import numpy as np

from learning.jit import inner, kernel
from learning.localisation.belief import MARGIN, Belief
from learning.localisation.fields import (
    CLEARANCE,
    DAZZLED,
    INSIDE,
    LIGHT_VARIANCE,
    LIGHT_X,
    LIGHT_Y,
    NORMAL_X,
    NORMAL_Y,
    Fields,
    cell_at,
)
from learning.localisation.hypotheses import HEADING, X, Y
from learning.localisation.light_model import CHANGED_LIGHT, CLEAR_LIGHT, NEW_SHADOW, power
from learning.localisation.range_model import FULL, patch_of, price_of

_MOST_RIVALS = 24
_DEVIATIONS = 2.5  # of a vague position, at which it is its own rival
_SLACK, _DIFFERENT = 0.3, 0.7  # radii: a difference of clearance that tells nothing, and how much more tells all
_ELSEWHERE = 0.3  # the weight of there being no pose at all, which any wall that fits speaks against
_BY_LIGHT = 0.8  # what light that differs tells, against a wall


def telling_spots(belief: Belief, fields: Fields, points: np.ndarray, is_vague: bool) -> np.ndarray:
    """For each point of the map, the share of the rivals that would expect to sense something else there."""
    leader, rivals = belief.leader, belief.rivals(_MOST_RIVALS)
    if is_vague:
        variances, axes = np.linalg.eigh(leader["covariance"][: Y + 1, : Y + 1])
        shift = axes[:, 1] * max(_DEVIATIONS * math.sqrt(variances[1]), 1.5 * fields.radius)
        beside = np.array([leader, leader])
        beside["mean"][:, : Y + 1] += [shift, -shift]
        beside["behind"], beside["light_cost"], beside["covariance"] = 0, CHANGED_LIGHT, 0
        rivals = np.concatenate([rivals, beside])
    weights = 1.2 - rivals["behind"].clip(0) / MARGIN
    unplaced = _ELSEWHERE * (belief.estimate["unplaced_behind"] < MARGIN)
    shares = np.zeros(points.size)
    _tell(np.array([leader]), rivals, weights, unplaced, points.ravel(), fields, shares)
    return shares.reshape(points.shape) / max(weights.sum() + unplaced, 1e-9)


@kernel
def _tell(
    leaders: np.ndarray,
    rivals: np.ndarray,
    weights: np.ndarray,
    unplaced: float,
    points: np.ndarray,
    fields: Fields,
    shares: np.ndarray,
) -> None:
    leader, cells = leaders[0], fields.cells
    in_view = (fields.nearest + fields.farthest) / 2 - 0.15 * fields.radius
    for spot in range(len(points)):
        i, j = cell_at(fields, points[spot].real, points[spot].imag)
        shares[spot] = unplaced * (fields.radius <= cells[i, j, CLEARANCE] < in_view)
    for rival in range(len(rivals)):
        other = rivals[rival]
        turn = cmath.exp(1j * (other.mean[HEADING] - leader.mean[HEADING]))
        shift = complex(other.mean[X], other.mean[Y]) - complex(leader.mean[X], leader.mean[Y]) * turn
        heeds_light = other.light_cost < CHANGED_LIGHT - 1 and leader.light_cost < CHANGED_LIGHT / 2
        # A rival would take a difference within its own uncertainty for an error of its pose.
        slack = _SLACK * fields.radius + math.sqrt(other.covariance[X, X] + other.covariance[Y, Y])
        for spot in range(len(points)):
            here, there = points[spot], points[spot] * turn + shift
            own, theirs = cells[cell_at(fields, here.real, here.imag)], cells[cell_at(fields, there.real, there.imag)]
            if own[CLEARANCE] < fields.radius:
                continue
            if own[CLEARANCE] < min(theirs[CLEARANCE], in_view):  # The leader has a wall here, and the rival has none.
                nearer, to_wall = theirs[CLEARANCE] - max(own[CLEARANCE], fields.nearest), _to_wall(own)
                patch = patch_of((here + to_wall).real, (here + to_wall).imag, fields.radius)
                nearer, to_wall = nearer * (leader.paid[patch] < FULL), to_wall * turn
            else:
                nearer, to_wall = min(own[CLEARANCE], fields.farthest) - theirs[CLEARANCE], _to_wall(theirs)
            told = min((nearer - slack) / (_DIFFERENT * fields.radius), 1.0)
            if told > 0 and theirs[INSIDE] > 0.5 * fields.radius:
                patch = patch_of((there + to_wall).real, (there + to_wall).imag, fields.radius)
                told *= math.sqrt(price_of(other, patch)) * (1 - other.paid[patch] / FULL)
            light, expected = complex(own[LIGHT_X], own[LIGHT_Y]), complex(theirs[LIGHT_X], theirs[LIGHT_Y])
            if heeds_light and not own[DAZZLED] and (other.shadow_cost < NEW_SHADOW or power(light) > CLEAR_LIGHT**2):
                unsure = own[LIGHT_VARIANCE] + theirs[LIGHT_VARIANCE] + 0.1 * power(light)
                told = max(told, _BY_LIGHT * (power(light * turn - expected) > CLEAR_LIGHT**2 + 5 * unsure))
            shares[spot] += weights[rival] * max(told, 0.0)


@inner
def _to_wall(cell: np.ndarray) -> complex:
    return -cell[CLEARANCE] * complex(cell[NORMAL_X], cell[NORMAL_Y])
