"""Active localisation: where to go so as to tell the leading hypothesis from its rivals."""

import cmath
import math

import numpy as np

from learning.jit import kernel
from learning.localisation.belief import MARGIN, Belief
from learning.localisation.fields import CLEARANCE, DAZZLED, INSIDE, LIGHT_VARIANCE, LIGHT_X, LIGHT_Y, Fields, cell_at
from learning.localisation.hypotheses import HEADING, X, Y
from learning.localisation.light_model import CHANGED_LIGHT, CLEAR_LIGHT, NEW_SHADOW, power
from learning.localisation.range_model import FULL, patch_of, price_of

_MOST_RIVALS = 24
_DEVIATIONS = 2.5  # of a vague position, at which it is its own rival
_SLACK, _DIFFERENT = 0.3, 0.7  # radii: a difference of clearance that tells nothing, and how much more tells all
_ELSEWHERE = 0.3  # the weight of there being no pose at all, which any wall that fits speaks against


def telling_spots(belief: Belief, fields: Fields, points: np.ndarray, is_vague: bool) -> np.ndarray:
    """For each point of the map, the share of the rivals that would expect to sense something else there."""
    leader, rivals = belief.leader, belief.rivals(_MOST_RIVALS)
    if is_vague:
        variances, axes = np.linalg.eigh(leader["covariance"][: Y + 1, : Y + 1])
        shift = axes[:, 1] * max(_DEVIATIONS * math.sqrt(variances[1]), 1.5 * fields.radius)
        beside = np.array([leader, leader])
        beside["mean"][:, : Y + 1] += [shift, -shift]
        beside["behind"], beside["paid"], beside["light_cost"], beside["covariance"] = 0, 0, CHANGED_LIGHT, 0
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
    for rival in range(-1, len(rivals)):  # The first has no pose.
        other = leader if rival < 0 else rivals[rival]
        turn = cmath.exp(1j * (other.mean[HEADING] - leader.mean[HEADING]))
        shift = complex(other.mean[X], other.mean[Y]) - complex(leader.mean[X], leader.mean[Y]) * turn
        heeds_light = other.light_cost < CHANGED_LIGHT - 1 and leader.light_cost < CHANGED_LIGHT / 2
        # A rival would take a difference within its own uncertainty for an error of its pose.
        slack = _SLACK * fields.radius + math.sqrt(other.covariance[X, X] + other.covariance[Y, Y])
        for spot in range(len(points)):
            i, j = cell_at(fields, points[spot].real, points[spot].imag)
            own = cells[i, j, CLEARANCE]
            if own < fields.radius or rival < 0:
                shares[spot] += unplaced * (fields.radius <= own < in_view)
                continue
            there = points[spot] * turn + shift
            k, m = cell_at(fields, there.real, there.imag)
            theirs = cells[k, m, CLEARANCE]
            nearer = (
                theirs - max(own, fields.nearest) if own < min(theirs, in_view) else min(own, fields.farthest) - theirs
            )
            told = min((nearer - slack) / (_DIFFERENT * fields.radius), 1.0)
            if told > 0 and cells[k, m, INSIDE] > 0.5 * fields.radius:
                column, row = patch_of(there.real, there.imag, fields.radius)
                told *= math.sqrt(price_of(other, column, row)) * (1 - other.paid[column, row] / FULL)
            light, expected = (
                complex(cells[i, j, LIGHT_X], cells[i, j, LIGHT_Y]),
                complex(cells[k, m, LIGHT_X], cells[k, m, LIGHT_Y]),
            )
            if (
                heeds_light
                and not cells[i, j, DAZZLED]
                and (other.shadow_cost < NEW_SHADOW or power(light) > CLEAR_LIGHT**2)
            ):
                unsure = cells[i, j, LIGHT_VARIANCE] + cells[k, m, LIGHT_VARIANCE] + 0.1 * power(light)
                told = max(told, 0.8 * (power(light * turn - expected) > CLEAR_LIGHT**2 + 5 * unsure))
            shares[spot] += weights[rival] * max(told, 0.0)
