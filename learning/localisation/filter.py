"""Multi-hypothesis localisation: a Kalman filter for each explanation of the run that has not been refuted.

Nothing is resampled, so an explanation that is behind lives on until the readings refute it. One more hypothesis has
no pose, and stands for everywhere else: the robot has not been found yet, or it was carried off. Whenever that comes
near the lead, it hands out new hypotheses, at all the poses that fit what the robot senses.
"""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from learning.jit import inner, kernel
from learning.localisation.fields import LIGHT_X, LIGHT_Y, Fields, cell_at, fields_of
from learning.localisation.hypotheses import (
    CARRIED,
    HEADING,
    HYPOTHESIS,
    LIGHT_AHEAD,
    LIGHT_ASIDE,
    PATCHES,
    RANGES,
    TRAVEL,
    TURN,
    X,
    Y,
)
from learning.localisation.light_model import CHANGED_LIGHT, CLEAR_LIGHT, DAYLIGHT, seems_held, weigh_light
from learning.localisation.motion_model import begin, predict
from learning.localisation.range_model import correct, patch_of
from learning.slam.occupancy_grid import OccupancyGrid
from learning.slam.readings import Poses, Readings, Ring

# Costs, in nats.
MARGIN = 14.0  # by which a rival must trail to be refuted. That is more than any one change of the arena costs.
_CARRIED = MARGIN + 4.0  # of having been carried off without notice
_SURPRISE = 2.0  # that the leader may be charged before other poses are tried
_PAUSED = 2.0  # of having been carried in a pause
_WRONG_START = MARGIN - 3.0
_SLIPPED = 4.0  # of having been pushed a little way
_NEW_WALL, _MORE_WALL = 7.0, 4.0  # of a wall that is not on the map, and of each further stretch of it
_CHANGE, _MOST_DOUBT = 4.0, 8.0  # that the leader may be charged by mere error, and the most that rivals are let off
_LOYALTY = 1.5  # by which a rival must lead to take over
# Lengths are in radii of the body, and a turn of one radian counts as one.
_FRESH_WAY = 0.3  # after which the readings are news
_WALL_STRETCH = 2.8
_SAME_PLACE, _SAME_HEADING = 0.6, 0.25  # within which two hypotheses are one
_ELSEWHERE, _OTHER_HEADING = 3.0, 0.9  # beyond which they are rivals in full; within half of that, not at all
_HINDSIGHT = 60  # steps of open floor on which a new hypothesis is tried
_ROOM = 6  # hypotheses for each site of the map

ESTIMATE = np.dtype(
    [
        *((name, "f8") for name in ("x", "y", "heading")),
        ("spread", "f8"),  # the larger deviation of the position
        ("margin", "f8"),  # by which the best rival trails; minus infinity before there is any pose
        ("share", "f8"),  # of the probability that is at this pose
        ("elsewhere", "f8"),  # the cost of the hypothesis without a pose
        ("surprise", "f8"),  # what the leader has lately been charged for walls
        ("doubt", "f8"),  # what rivals are let off, since the leader too needs the arena to have changed
        ("origin", "f8"),  # what `elsewhere` was before it was charged for walls
        ("until_birth", "f8"),
        *((name, "i8") for name in ("count", "leader", "since", "last_wall", "moved_at")),
        ("tried_light", "?"),
    ],
    align=True,
)


@dataclass
class Belief:
    """Where one robot may be. `estimate` has the leading hypothesis' pose, and how far that can be trusted."""

    estimates: np.ndarray  # just one, as an array for the kernels
    slots: np.ndarray  # the hypotheses, and room for more
    borne_out: np.ndarray  # for each patch of floor, the last step at which a wall there fitted
    steps: np.ndarray  # all that were taken in, and room for more
    length: int = 0

    @property
    def estimate(self) -> np.void:
        return self.estimates[0]

    @property
    def hypotheses(self) -> np.ndarray:
        return self.slots[: self.estimate["count"]]

    @property
    def costs(self) -> np.ndarray:
        return self.hypotheses["wall_cost"] + self.hypotheses["light_cost"] + self.hypotheses["strain"]

    @property
    def leader(self) -> np.void:
        return self.slots[self.estimate["leader"]]

    @property
    def elsewhere_behind(self) -> float:
        """By how much the hypothesis without a pose trails the leader."""
        return self.estimate["elsewhere"] - self.leader["wall_cost"] - self.leader["light_cost"]

    @property
    def is_confirmed(self) -> bool:
        """Whether the leader has no rival, and nothing has surprised it since walls last bore it out."""
        return self.estimate["margin"] > _CARRIED - 1

    def rivals(self, count: int) -> np.ndarray:
        """Up to so many hypotheses that are not refuted, the strongest first."""
        order = np.argsort(self.hypotheses["behind"], kind="stable")[:count]
        return self.hypotheses[order[self.hypotheses["behind"][order] < MARGIN]]

    def likeliest(self, count: int) -> tuple[np.ndarray, np.ndarray]:
        """Rows of x, y and heading for up to so many hypotheses, and their odds against the best."""
        costs = self.costs
        order = np.argsort(costs, kind="stable")[:count]
        return self.hypotheses["mean"][order, : HEADING + 1], np.exp(costs.min(initial=np.inf) - costs[order])


def steps_of(readings: Readings) -> np.ndarray:
    motion = readings.travel, readings.turn, readings.travel_noise, readings.turn_noise, readings.carried
    return np.column_stack([*motion, readings.light.real, readings.light.imag, readings.ranges]).astype(float)


class PoseFilter:
    def __init__(self, grid: OccupancyGrid, ring: Ring, tips: np.ndarray) -> None:
        self.ring, self.fields = ring, fields_of(grid, ring, tips)

    def belief(self, start: tuple[float, float, float] | None = None) -> Belief:
        """A `start` is x, y and heading. It leads from the outset, but must be borne out like any other pose."""
        estimates, fields = np.zeros(1, ESTIMATE), self.fields
        estimates["margin"] = -np.inf
        slots = np.empty(_ROOM * (len(fields.wall_sites) + len(fields.floor_sites)) + 1, HYPOTHESIS)
        if start:
            _start_at(estimates, slots, float(start[0]), float(start[1]), float(start[2]), fields.radius)
        return Belief(estimates, slots, np.zeros((PATCHES, PATCHES), int), np.empty((256, RANGES + len(fields.tips))))

    def update(self, belief: Belief, steps: np.ndarray) -> np.ndarray:
        """Take in rows of `steps_of`, and return the estimate after each."""
        first, belief.length = belief.length, belief.length + len(steps)
        if belief.length > len(belief.steps):
            belief.steps = np.resize(belief.steps, (2 * belief.length, steps.shape[1]))
        belief.steps[first : belief.length] = steps
        history = np.empty(len(steps), ESTIMATE)
        _update(belief.estimates, belief.slots, belief.borne_out, belief.steps[: belief.length], self.fields, history)
        return history

    def retrace(self, belief: Belief, first: int) -> Poses:
        """The leader's path from this step on, followed backwards from where it is now."""
        path = np.empty((belief.length - first, HEADING + 1))
        leader = belief.slots[belief.estimate["leader"] :][:1].copy()
        _retrace(leader, belief.steps[first : belief.length], self.fields, path)
        return Poses(path[:, X] + 1j * path[:, Y], path[:, HEADING])


@kernel
def _start_at(estimates: np.ndarray, slots: np.ndarray, x: float, y: float, heading: float, radius: float) -> None:
    begin(slots[0], x, y, heading, 0.5 * radius, 0.12, radius)
    _clear(slots[0], 0.0)
    state = estimates[0]
    state.x, state.y, state.heading, state.count, state.elsewhere = x, y, heading, 1, _WRONG_START
    state.margin, state.share, state.spread = _WRONG_START, 1.0, 0.5 * radius


@kernel
def _update(estimates: np.ndarray, slots: np.ndarray, borne_out: np.ndarray, steps: np.ndarray, fields: Fields, history: np.ndarray) -> None:
    state, gain, path = estimates[0], np.empty(6), np.empty((_HINDSIGHT + 1, HEADING + 1))
    table, spare = np.empty(len(slots), np.int32), slots[-1:]
    first = len(steps) - len(history)
    for now in range(first, len(steps)):
        step, led = steps[now], slots[state.leader].wall_cost if state.count else 0.0
        recent = steps[max(now - _HINDSIGHT, 0) : now]
        if state.count and (
            step[CARRIED] or (state.margin > _SLIPPED and seems_held(slots[state.leader], recent, fields))
        ):
            state.elsewhere = min(state.elsewhere, _cost(slots[state.leader]) + _PAUSED)
            state.origin = state.elsewhere
            state.since, state.moved_at, state.until_birth, state.tried_light = now, now, 0.0, False
        weight = _weight(step, fields.radius)
        for index in range(state.count if weight else 0):
            predict(slots[index], step, 1.0, fields.radius)
            correct(slots[index], step, weight, fields, gain)
            weigh_light(slots[index], step, weight, fields, gain)
        best = state.elsewhere
        if state.count:
            state.surprise = state.surprise * (1 - 0.1 * weight) + slots[state.leader].wall_cost - led
            best = min(best, _cost(slots[state.leader]))

        state.until_birth -= abs(step[TRAVEL]) / fields.radius + abs(step[TURN]) / 2
        distance, bearing = _nearest_wall(step, fields)
        sees_wall, born = distance < (2 * fields.farthest + fields.nearest) / 3, state.count
        if state.elsewhere - best < _CARRIED - _SURPRISE:
            # The poses that fit the light were all handed out before, and hindsight ends at the last wall.
            cost, has_missed_light = state.elsewhere, state.tried_light and state.last_wall > state.since
            if sees_wall and state.until_birth <= 0:
                _sow_by_walls(state, slots[:-1], distance, bearing, fields)
                if not born or _bears_out(state, slots[state.leader], borne_out, now, fields.radius):
                    state.elsewhere += _MORE_WALL if state.last_wall == now - 1 else _NEW_WALL
                state.until_birth = _WALL_STRETCH
            elif not state.tried_light and math.hypot(step[LIGHT_AHEAD], step[LIGHT_ASIDE]) > CLEAR_LIGHT:
                _sow_by_light(state, slots[:-1], step, fields)
                state.tried_light = True
            recent = steps[max(state.since, state.last_wall, now - _HINDSIGHT) : now + 1]
            for index in range(born, state.count):
                _clear(slots[index], _cost_of_birth(state, slots, index, born, cost, fields.radius))
                slots[index].settled_cost = state.origin
                slots[index].light_cost = CHANGED_LIGHT * has_missed_light
                spare[0] = slots[index]
                _go_back(spare[0], recent, fields, gain, path)
                slots[index].wall_cost, slots[index].light_cost = spare[0].wall_cost, spare[0].light_cost
        state.last_wall = now if sees_wall else state.last_wall
        _prune(state, slots, table, now, fields.radius)
        _summarise(state, slots, step, fields.radius)
        history[now - first] = state


@kernel
def _retrace(leader: np.ndarray, steps: np.ndarray, fields: Fields, path: np.ndarray) -> None:
    _go_back(leader[0], steps, fields, np.empty(6), path)


@inner
def _go_back(hypothesis: Any, steps: np.ndarray, fields: Any, gain: np.ndarray, path: np.ndarray) -> None:
    for row in range(len(steps) - 1, -1, -1):
        weight = _weight(steps[row], fields.radius)
        correct(hypothesis, steps[row], weight, fields, gain)
        weigh_light(hypothesis, steps[row], weight, fields, gain)
        for part in range(HEADING + 1):
            path[row, part] = hypothesis.mean[part]
        predict(hypothesis, steps[row], -1.0, fields.radius)


@inner
def _weight(step: np.ndarray, radius: float) -> float:
    """A robot that stands still learns nothing from reading its sensors again."""
    return min((abs(step[TRAVEL]) / radius + abs(step[TURN]) / 2) / _FRESH_WAY, 1.0)


@inner
def _cost(hypothesis: Any) -> float:
    return hypothesis.wall_cost + hypothesis.light_cost + hypothesis.strain


@inner
def _nearest_wall(step: np.ndarray, fields: Any) -> tuple[float, float]:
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
def _sow_by_walls(state: Any, slots: np.ndarray, distance: float, bearing: float, fields: Any) -> None:
    sites = fields.wall_sites
    for site in range(min(len(sites), len(slots) - state.count)):
        x, y = sites[site, 0] + distance * sites[site, 2], sites[site, 1] + distance * sites[site, 3]
        heading = math.atan2(-sites[site, 3], -sites[site, 2]) - bearing
        begin(slots[state.count], x, y, heading, 0.35 * fields.radius, 0.25, fields.radius)
        state.count += 1


@inner
def _sow_by_light(state: Any, slots: np.ndarray, step: np.ndarray, fields: Any) -> None:
    sites, seen = fields.floor_sites, math.hypot(step[LIGHT_AHEAD], step[LIGHT_ASIDE])
    for site in range(min(len(sites), len(slots) - state.count)):
        i, j = cell_at(fields, sites[site, 0], sites[site, 1])
        east, north = fields.cells[i, j, LIGHT_X], fields.cells[i, j, LIGHT_Y]
        if seen / 3 < math.hypot(east, north) < 3 * seen:
            heading = math.atan2(north, east) - math.atan2(step[LIGHT_ASIDE], step[LIGHT_AHEAD])
            begin(slots[state.count], sites[site, 0], sites[site, 1], heading, 0.6 * fields.radius, 0.22, fields.radius)
            state.count += 1


@inner
def _bears_out(state: Any, leader: Any, borne_out: np.ndarray, now: int, radius: float) -> bool:
    """Only a wall that fits speaks for the map, and only once. Otherwise laps of another arena would add up."""
    i, j = patch_of(leader.mean[X], leader.mean[Y], radius)
    if state.surprise > _SURPRISE / 2 or leader.paid[i, j] > 100 or borne_out[i, j] > state.since:
        return False
    borne_out[i, j] = now
    return True


@inner
def _cost_of_birth(state: Any, slots: np.ndarray, index: int, older: int, cost: float, radius: float) -> float:
    """When the leader has just been surprised, a slip is likelier than a carry."""
    if not older or state.surprise < 0.7 * _SURPRISE:
        return cost
    leader = slots[state.leader]
    apart, turned = _apart(slots[index], leader.mean[X], leader.mean[Y], leader.mean[HEADING])
    return min(cost, leader.wall_cost + _SLIPPED + (apart / (1.5 * radius)) ** 2 + (turned / 0.4) ** 2)


@inner
def _clear(hypothesis: Any, cost: float) -> None:
    hypothesis.settled_cost = hypothesis.strain = 0.0
    hypothesis.wall_cost, hypothesis.light_cost, hypothesis.daylight_variance = cost, 0.0, DAYLIGHT**2
    hypothesis.daylight[0] = hypothesis.daylight[1] = 0.0
    for i in range(PATCHES):
        for j in range(PATCHES):
            hypothesis.paid[i, j] = 0


@inner
def _apart(hypothesis: Any, x: float, y: float, heading: float) -> tuple[float, float]:
    mean = hypothesis.mean
    turned = abs((mean[HEADING] - heading + math.pi) % (2 * math.pi) - math.pi)
    return math.sqrt((mean[X] - x) ** 2 + (mean[Y] - y) ** 2), turned


@inner
def _prune(state: Any, slots: np.ndarray, table: np.ndarray, now: int, radius: float) -> None:
    """Drop those that cost more than a carry would, and of two that have come together the dearer."""
    best = state.elsewhere
    for index in range(state.count):
        best = min(best, _cost(slots[index]))
    if state.elsewhere >= best + _CARRIED:
        state.elsewhere, state.since, state.tried_light = best + _CARRIED, now, False
        state.origin = state.elsewhere
    size, kept = min(4 * state.count, len(table)), 0
    for key in range(size):
        table[key] = -1
    for index in range(state.count):
        mean, cost = slots[index].mean, _cost(slots[index])
        if cost < best + _CARRIED + _SURPRISE + state.doubt:
            key = int(mean[X] / (_SAME_PLACE * radius)) * 7919 + int(mean[Y] / (_SAME_PLACE * radius)) * 104_729
            key = (key + int(mean[HEADING] % (2 * math.pi) / _SAME_HEADING) * 31) % size
            if table[key] >= 0:
                apart, turned = _apart(slots[table[key]], mean[X], mean[Y], mean[HEADING])
                if apart < 1.5 * _SAME_PLACE * radius and turned < _SAME_HEADING:
                    if cost < _cost(slots[table[key]]):
                        slots[table[key]] = slots[index]
                    continue
            if kept < index:
                slots[kept] = slots[index]
            table[key], kept = kept, kept + 1
    state.count = kept


@inner
def _summarise(state: Any, slots: np.ndarray, step: np.ndarray, radius: float) -> None:
    state.margin, state.share, lowest = -math.inf, 0.0, math.inf
    for index in range(state.count):
        apart, turned = _apart(slots[index], state.x, state.y, state.heading + step[TURN])
        cost = _cost(slots[index]) + _LOYALTY * min(2 * _rivalry(apart, turned, radius) ** 0.5, 1.0)
        if cost < lowest:
            lowest, state.leader = cost, index
    if not state.count:
        return
    leader = slots[state.leader]
    state.margin = state.elsewhere + CHANGED_LIGHT * state.tried_light - _cost(leader)
    state.doubt = min(max(_cost(leader) - leader.strain - leader.settled_cost - _CHANGE, 0.0), _MOST_DOUBT)
    here = x = y = squares = 0.0
    there = math.exp(-state.margin)
    for index in range(state.count):
        apart, turned = _apart(slots[index], leader.mean[X], leader.mean[Y], leader.mean[HEADING])
        behind, rivalry = _cost(slots[index]) - _cost(leader), _rivalry(apart, turned, radius)
        odds = math.exp(-behind)
        behind *= MARGIN / (MARGIN + state.doubt)
        slots[index].behind = behind + MARGIN * max(1 - rivalry, 0.0) / 0.75 if rivalry > 0.25 else math.inf
        state.margin = min(state.margin, slots[index].behind)
        if rivalry < 0.5:
            here, squares = here + odds, squares + odds * apart**2
            x, y = x + odds * slots[index].mean[X], y + odds * slots[index].mean[Y]
        else:
            there += odds
    if state.margin >= _CARRIED - 1:
        leader.settled_cost = _cost(leader) - leader.strain
    state.x, state.y, state.heading, state.share = x / here, y / here, leader.mean[HEADING], here / (here + there)
    scatter = squares / here - (state.x - leader.mean[X]) ** 2 - (state.y - leader.mean[Y]) ** 2
    xx, xy, yy = leader.covariance[X, X], leader.covariance[X, Y], leader.covariance[Y, Y]
    state.spread = math.sqrt((xx + yy) / 2 + math.hypot((xx - yy) / 2, xy) + max(scatter, 0.0))


@inner
def _rivalry(apart: float, turned: float, radius: float) -> float:
    return (apart / (_ELSEWHERE * radius)) ** 2 + (turned / _OTHER_HEADING) ** 2
