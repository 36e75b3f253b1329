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
_END_NOISE = 0.35  # more at the end of a wall, which fills only part of a beam
_CORRELATION = 4.0  # readings that share one error, of the sensor's gain or of the map
_GATE, _LARGEST_CORRECTION = 9.0, 1.5  # squared deviations, and a length. Beyond either it is another wall.
_USUAL_MISFIT, _MISFIT_COST = 3.0, 0.25  # squared deviations in a step that are free, and nats for each one more
_PATCH, _FULL = 1.5, 255
_CHANGE_COST, _LARGER_CHANGE_COST = 5.0, 2.0  # nats: for a patch, and for one beside another
_OUTSIDE_COST = 1.5  # nats for each step beyond the outer walls


@inner
def correct(hypothesis: Any, step: np.ndarray, weight: float, fields: Any, gain: np.ndarray) -> None:
    """`weight` is the share of the step's readings that is news, and `gain` is room for the Kalman gain."""
    mean, cells, farthest = hypothesis.mean, fields.cells, fields.farthest
    i, j = cell_at(fields, mean[X], mean[Y])
    if cells[i, j, INSIDE] < 0:
        hypothesis.wall_cost += weight * _OUTSIDE_COST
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
                noise = _NOISE * fields.radius + _NOISE_GROWTH * max(min(seen, expected) - fields.nearest, 0.0)
                variance = noise**2 + (_END_NOISE * fields.radius * cells[k, m, CONVEX]) ** 2
                predicted = spread_of(hypothesis, (away_x, away_y, x * away_y - y * away_x), gain)
                squared = (seen - expected) ** 2 / (predicted + variance)
                if squared < _GATE and abs(seen - expected) < _LARGEST_CORRECTION * fields.radius:
                    take_in(hypothesis, seen - expected, weight / (weight * predicted + _CORRELATION * variance), gain)
                    misfit += squared
                else:
                    misfit += _GATE
    if misfit > _USUAL_MISFIT:
        _charge(hypothesis, weight * _MISFIT_COST * (misfit - _USUAL_MISFIT), _PATCH * fields.radius)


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
def _charge(hypothesis: Any, cost: float, side: float) -> None:
    paid = hypothesis.paid
    i, j = int(hypothesis.mean[X] // side) % PATCHES, int(hypothesis.mean[Y] // side) % PATCHES
    beside = 0
    for right in range(-1, 2):
        for up in range(-1, 2):
            beside = max(beside, int(paid[(i + right) % PATCHES, (j + up) % PATCHES]) * (right != 0 or up != 0))
    whole = _CHANGE_COST + (_LARGER_CHANGE_COST - _CHANGE_COST) * beside / _FULL
    part = min(int(_FULL * cost / _CHANGE_COST + 0.5), _FULL - int(paid[i, j]))
    paid[i, j] += part
    hypothesis.wall_cost += whole * part / _FULL
