"""New hypotheses, at all the poses that fit what the robot senses now."""

import math
from typing import Any

import numpy as np

from learning.jit import inner
from learning.localisation.fields import LIGHT_X, LIGHT_Y, cell_at
from learning.localisation.hypotheses import LIGHT_AHEAD, LIGHT_ASIDE, PATCHES, RANGES
from learning.localisation.light_model import DAYLIGHT
from learning.localisation.motion_model import begin

# Deviations of a new pose: in radii of the body, and in radians.
_BY_WALL, _BY_LIGHT, _AS_TOLD = (0.35, 0.25), (0.6, 0.22), (0.5, 0.12)
_LIGHT_RATIO = 3.0  # between the light that is seen and that of a site, at most


@inner
def nearest_wall(step: np.ndarray, fields: Any) -> tuple[float, float]:
    """Its distance and bearing, from the sensor that is nearest to one and from its neighbours."""
    tips, best = fields.tips, 0
    for sensor in range(len(tips)):
        best = sensor if step[RANGES + sensor] < step[RANGES + best] else best
    ahead = aside = 0.0
    for sensor in range(len(tips)):
        if tips[sensor, 0] * tips[best, 0] + tips[sensor, 1] * tips[best, 1] > 0.5 * fields.radius**2:
            echo = fields.farthest - step[RANGES + sensor]
            ahead, aside = ahead + echo * tips[sensor, 0], aside + echo * tips[sensor, 1]
    return step[RANGES + best], math.atan2(aside, ahead)


@inner
def sow_by_walls(state: Any, slots: np.ndarray, distance: float, bearing: float, wear: float, fields: Any) -> None:
    """Wheels that are trusted less fit more arenas, so each of their three errors is charged its Occam factor."""
    sites, loosening = fields.wall_sites, 3 * math.log(wear / fields.wear)
    for site in range(min(len(sites), len(slots) - state.count)):
        x, y = sites[site, 0] + distance * sites[site, 2], sites[site, 1] + distance * sites[site, 3]
        heading = math.atan2(-sites[site, 3], -sites[site, 2]) - bearing
        _sow(state, slots, (x, y, heading), _BY_WALL, wear, fields.radius)
        slots[state.count - 1].changes += loosening


@inner
def sow_by_light(state: Any, slots: np.ndarray, step: np.ndarray, fields: Any) -> None:
    sites, seen = fields.floor_sites, math.hypot(step[LIGHT_AHEAD], step[LIGHT_ASIDE])
    for site in range(min(len(sites), len(slots) - state.count)):
        i, j = cell_at(fields, sites[site, 0], sites[site, 1])
        east, north = fields.cells[i, j, LIGHT_X], fields.cells[i, j, LIGHT_Y]
        if seen / _LIGHT_RATIO < math.hypot(east, north) < _LIGHT_RATIO * seen:
            heading = math.atan2(north, east) - math.atan2(step[LIGHT_ASIDE], step[LIGHT_AHEAD])
            _sow(state, slots, (sites[site, 0], sites[site, 1], heading), _BY_LIGHT, fields.wear, fields.radius)


@inner
def sow_as_told(state: Any, slots: np.ndarray, pose: tuple[float, float, float], fields: Any) -> None:
    _sow(state, slots, pose, _AS_TOLD, fields.wear, fields.radius)


@inner
def _sow(
    state: Any,
    slots: np.ndarray,
    pose: tuple[float, float, float],
    deviations: tuple[float, float],
    wear: float,
    radius: float,
) -> None:
    new = slots[state.count]
    begin(new, pose, deviations[0] * radius, deviations[1], wear, radius)
    new.base_cost, new.changes = state.unplaced_cost, state.unplaced_changes
    new.light_cost = new.shadow_cost = new.strain = new.unlikeness = new.cost = 0.0
    new.sees_change = False
    new.shadow_price, new.daylight, new.daylight_variance = 1.0, 0j, DAYLIGHT**2
    for i in range(PATCHES):
        for j in range(PATCHES):
            new.paid[i, j] = 0
    state.count += 1
