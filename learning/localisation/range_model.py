"""The correction step of an extended Kalman filter, from the ranges, and the cost of those that it cannot explain.

Each patch of floor may have changed since the map was made. So a patch is charged at most once, however often the
robot comes by, and less where it adjoins one that has been charged: a new wall is one event, not many.
"""

import math
from typing import Any

import numpy as np

from learning.jit import inner
from learning.localisation.fields import CLEARANCE, CONVEX, INSIDE, NORMAL_X, NORMAL_Y, cell_at
from learning.localisation.hypotheses import HEADING, PATCHES, RANGES, X, Y
from learning.localisation.kalman import spread_of, take_in

# Lengths are in radii of the body.
_NOISE, _NOISE_GROWTH = 0.18, 0.2  # the deviation of the nearest range, and its growth with the range
_END_NOISE = 0.5  # more at the end of a wall, which fills only part of a beam
# Readings that share one error, of the sensor's gain or of the map. Faint echoes and missing ones share it for longer.
_CORRELATION, _FAINT_CORRELATION = 4.0, 14.0
_GATE, _LARGEST_CORRECTION = 9.0, 1.5  # squared deviations, and a length. Beyond either it is another wall.
_USUAL_MISFIT, _MISFIT_COST = 3.0, 0.25  # squared deviations in a step that are free, and nats for each one more
_PATCH, FULL = 2.0, 255
_CHANGE_COST, _ADJOINING = 5.5, 0.42  # nats for a patch, and the share of that for each changed one beside it
_EASING, _HARD_PULL = 0.004, 0.2  # in a step: the share of the strain that fades, and nats
_OUTSIDE_COST = 1.5  # nats for each step beyond the outer walls, and a quarter for each sensor that misses one


@inner
def correct(hypothesis: Any, step: np.ndarray, weight: float, fields: Any, gain: np.ndarray) -> bool:
    """Returns whether the ranges pull hard on the pose, which a wall that has changed would do as well.

    `weight` is the share of the step's readings that is news, and `gain` is room for the Kalman gain.
    """
    mean, cells, farthest = hypothesis.mean, fields.cells, fields.farthest
    i, j = cell_at(fields, mean[X], mean[Y])
    if cells[i, j, INSIDE] < 0:
        hypothesis.base_cost += weight * _OUTSIDE_COST
    column, row = patch_of(mean[X], mean[Y], fields.radius)
    trust = weight * (hypothesis.paid[column, row] < FULL)  # Where the walls have changed, the map can fix no pose.
    hypothesis.strain *= 1 - weight * _EASING
    strained = hypothesis.strain
    could_see = cells[i, j, CLEARANCE] < farthest + 0.5 * fields.radius
    cos, sin, misfit = math.cos(mean[HEADING]), math.sin(mean[HEADING]), 0.0
    for sensor in range(len(fields.tips)):
        seen = step[RANGES + sensor]
        if could_see or seen < farthest:
            along, across = fields.tips[sensor, 0], fields.tips[sensor, 1]
            x, y = cos * along - sin * across, sin * along + cos * across
            k, m = _cell_of_tip(fields, mean[X], mean[Y], x, y)
            away_x, away_y = float(cells[k, m, NORMAL_X]), float(cells[k, m, NORMAL_Y])
            middle = fields.origin + complex(k * fields.cell, m * fields.cell)
            beyond = (mean[X] + x - middle.real) * away_x + (mean[Y] + y - middle.imag) * away_y
            expected = fields.tips[sensor, 2] + cells[k, m, CLEARANCE] + beyond
            if min(seen, expected) < farthest and max(seen, expected) > fields.nearest:
                further = max(min(seen, expected) - fields.nearest, 0.0)
                noise = _NOISE * fields.radius + _NOISE_GROWTH * further
                variance = noise**2 + (_END_NOISE * fields.radius * cells[k, m, CONVEX]) ** 2
                predicted = spread_of(hypothesis, (away_x, away_y, x * away_y - y * away_x), gain)
                squared = (seen - expected) ** 2 / (predicted + variance)
                if squared < _GATE and abs(seen - expected) < _LARGEST_CORRECTION * fields.radius:
                    shared = _CORRELATION + _FAINT_CORRELATION * further / (farthest - fields.nearest)
                    precision = trust / (trust * predicted + shared * variance)
                    take_in(hypothesis, seen - expected, precision, gain)
                    hypothesis.strain += precision * max((seen - expected) ** 2 - variance, 0.0) / 2
                    misfit += squared
                else:
                    misfit += _GATE
                    if seen > expected and cells[k, m, INSIDE] < cells[k, m, CLEARANCE] + 0.3 * fields.radius:
                        hypothesis.base_cost += weight * _OUTSIDE_COST / 4
    if misfit > _USUAL_MISFIT:
        _charge(hypothesis, weight * _MISFIT_COST * (misfit - _USUAL_MISFIT), column, row)
    return bool(trust and (hypothesis.strain - strained > _HARD_PULL or misfit > _GATE))


@inner
def _cell_of_tip(fields: Any, centre_x: float, centre_y: float, x: float, y: float) -> tuple[Any, Any]:
    """A tip that pokes through a thin wall is measured from the robot's side of it."""
    cells = fields.cells
    i, j = cell_at(fields, centre_x + x, centre_y + y)
    through = cells[i, j, NORMAL_X] * x + cells[i, j, NORMAL_Y] * y > 0.5 * fields.radius
    if through and cells[i, j, CLEARANCE] < 0.6 * fields.radius:
        return cell_at(fields, centre_x + x / 3, centre_y + y / 3)
    return i, j


@inner
def patch_of(x: float, y: float, radius: float) -> tuple[int, int]:
    return int(x // (_PATCH * radius)) % PATCHES, int(y // (_PATCH * radius)) % PATCHES


@inner
def price_of(hypothesis: Any, i: int, j: int) -> float:
    """What a change in this patch costs, as a share of one that stands alone."""
    beside = -int(hypothesis.paid[i, j])
    for right in range(-1, 2):
        for up in range(-1, 2):
            beside += int(hypothesis.paid[(i + right) % PATCHES, (j + up) % PATCHES])
    return _ADJOINING ** min(beside / FULL, 2.0)


@inner
def take_for_changed(hypothesis: Any, radius: float) -> None:
    column, row = patch_of(hypothesis.mean[X], hypothesis.mean[Y], radius)
    _charge(hypothesis, _CHANGE_COST, column, row)


@inner
def is_on_changed_floor(hypothesis: Any, radius: float) -> bool:
    column, row = patch_of(hypothesis.mean[X], hypothesis.mean[Y], radius)
    return bool(hypothesis.paid[column, row] == FULL)


@inner
def _charge(hypothesis: Any, cost: float, i: int, j: int) -> None:
    part = min(int(FULL * cost / _CHANGE_COST + 0.5), FULL - int(hypothesis.paid[i, j]))
    hypothesis.changes += _CHANGE_COST * price_of(hypothesis, i, j) * part / FULL
    hypothesis.paid[i, j] += part
