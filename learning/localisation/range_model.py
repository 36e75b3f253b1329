"""The correction step of an extended Kalman filter, from the ranges, and the cost of those that it cannot explain.

Each patch of the arena may have changed since the map was made. So a patch is charged at most once, however often the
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
_CORRELATION, _FAINT_CORRELATION, _MISSING_CORRELATION = 4.0, 8.0, 40.0
_GATE, _LARGEST_CORRECTION = 9.0, 1.5  # squared deviations, and a length. Beyond either it is another wall.
_USUAL_MISFIT, _MISFIT_COST = 3.0, 0.35  # squared deviations in a step that are free, and nats for each one more
_PATCH, FULL, NO_PATCH = 2.0, 255, (-1, -1)
_CHANGE_COST, _ADJOINING = 5.5, 0.45  # nats for a patch, and the share of that for each changed one beside it
_EASING, _HARD_PULL = 0.003, 0.2  # in a step: the share of the strain that fades, and nats
_OUTSIDE_COST, _NO_OUTER_WALL = 1.5, 0.4  # nats for each step beyond the outer walls, and for a sensor that misses one


@inner
def correct(hypothesis: Any, step: np.ndarray, weight: float, fields: Any, gain: np.ndarray) -> tuple[int, int]:
    """Returns the patch whose ranges pull hard on the pose, as a changed wall would too; or else `NO_PATCH`.

    `weight` is the share of the step's readings that is news, and `gain` is room for the Kalman gain.
    """
    mean, cells, farthest = hypothesis.mean, fields.cells, fields.farthest
    i, j = cell_at(fields, mean[X], mean[Y])
    if cells[i, j, INSIDE] < 0:
        hypothesis.base_cost += weight * _OUTSIDE_COST
    hypothesis.strain *= 1 - weight * _EASING
    strained, hypothesis.sees_change = hypothesis.strain, False
    could_see = cells[i, j, CLEARANCE] < farthest + 0.5 * fields.radius
    cos, sin = math.cos(mean[HEADING]), math.sin(mean[HEADING])
    misfit, worst, worst_patch = 0.0, 0.0, NO_PATCH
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
                if abs(seen - expected) > _LARGEST_CORRECTION * fields.radius:
                    squared = math.inf
                patch = patch_of(mean[X] + x, mean[Y] + y, fields.radius)
                is_changed = hypothesis.paid[patch] == FULL
                is_outer = cells[k, m, INSIDE] < cells[k, m, CLEARANCE] + 0.3 * fields.radius
                if squared < _GATE and (is_outer or not is_changed):
                    shared = _CORRELATION + _FAINT_CORRELATION * further / (farthest - fields.nearest)
                    shared += _MISSING_CORRELATION * (seen >= farthest)
                    precision = weight / (weight * predicted + shared * variance)
                    take_in(hypothesis, seen - expected, precision, gain)
                    hypothesis.strain += precision * max((seen - expected) ** 2 - variance, 0.0) / 2
                elif squared >= _GATE and is_outer and seen > expected:
                    hypothesis.base_cost += weight * _NO_OUTER_WALL
                hypothesis.sees_change |= is_changed
                misfit += min(squared, _GATE) * (not is_changed)
                if squared > worst and not is_changed:
                    worst, worst_patch = squared, patch
    if misfit > _USUAL_MISFIT:
        charge(hypothesis, worst_patch, weight * _MISFIT_COST * (misfit - _USUAL_MISFIT))
    return worst_patch if hypothesis.strain - strained > _HARD_PULL or misfit > _GATE else NO_PATCH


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
    return math.floor(x / (_PATCH * radius)) % PATCHES, math.floor(y / (_PATCH * radius)) % PATCHES


@inner
def price_of(hypothesis: Any, patch: tuple[int, int]) -> float:
    """What a change in this patch costs, as a share of one that stands alone."""
    (i, j), beside = patch, -int(hypothesis.paid[patch])
    for right in range(-1, 2):
        for up in range(-1, 2):
            beside += int(hypothesis.paid[(i + right) % PATCHES, (j + up) % PATCHES])
    return _ADJOINING ** min(beside / FULL, 2.0)


@inner
def charge(hypothesis: Any, patch: tuple[int, int], cost: float) -> None:
    part = min(int(FULL * min(cost / _CHANGE_COST, 1.0) + 0.5), FULL - int(hypothesis.paid[patch]))
    hypothesis.changes += _CHANGE_COST * price_of(hypothesis, patch) * part / FULL
    hypothesis.paid[patch] += part
    hypothesis.sees_change |= hypothesis.paid[patch] == FULL
