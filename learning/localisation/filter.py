"""Multi-hypothesis localisation: a Kalman filter for each explanation of the run that has not been refuted.

Nothing is resampled, so an explanation that is behind lives on until the readings refute it. One more hypothesis has
no pose, and stands for everywhere else: the robot has not been found yet, or it was carried off. Whenever that comes
near the lead, it hands out new hypotheses.
"""

import math
from typing import Any

import numpy as np

from learning.jit import inner, kernel
from learning.localisation import births
from learning.localisation.belief import (
    CARRY_COST,
    ESTIMATE,
    MARGIN,
    Belief,
    allow_for_carry,
    choose_leader,
    prune,
    summarise,
    unplaced_cost,
)
from learning.localisation.fields import Fields, fields_of
from learning.localisation.hypotheses import (
    CARRIED,
    HEADING,
    HYPOTHESIS,
    LIGHT_AHEAD,
    LIGHT_ASIDE,
    PATCHES,
    RANGES,
    SIZE,
    TRAVEL,
    TURN,
    X,
    Y,
    add_up,
    apart,
    misfit_of,
)
from learning.localisation.light_model import CLEAR_LIGHT, NEW_SHADOW, seems_held, weigh_light
from learning.localisation.motion_model import predict
from learning.localisation.range_model import NO_PATCH, charge, correct, patch_of
from learning.slam.occupancy_grid import OccupancyGrid
from learning.slam.readings import Poses, Readings, Ring

# Costs, in nats.
_SURPRISE = 2.0  # that the leader may be charged before other poses are tried
_PAUSED, _WRONG_START = 2.0, MARGIN - 3.0  # of having been carried in a pause, and of a given start that is wrong
_LIT, _LIT_STEPS = 0.25, 25.0  # the most that clear light adds to a lead, as a share, and the steps that it takes
_SLIPPED = 4.0  # of having been pushed a little way
_NEW_WALL, _MORE_WALL = 6.5, 3.5  # of a wall that is not on the map, and of each further stretch of it
_WEARING, _WORN = 2.0, 6.0  # of the leader's misfit for each time that wheels are trusted less, and the most times
# Lengths are in radii of the body. In a motion, a turn of one radian counts as half of one.
_FRESH_WAY, _STANDING = 0.3, 0.12  # motion in a step: after which its readings are news, and below which it stands
_WALL_STRETCH = 2.8
_SLIP, _TWIST = 1.5, 0.4  # of a push, and its radians
_HINDSIGHT = 60  # steps of open floor on which a new hypothesis is tried
_ROOM = 8  # hypotheses for each site of the map


def steps_of(readings: Readings) -> np.ndarray:
    motion = readings.travel, readings.turn, readings.travel_noise, readings.turn_noise, readings.carried
    return np.column_stack([*motion, readings.light.real, readings.light.imag, readings.ranges]).astype(float)


class PoseFilter:
    def __init__(self, grid: OccupancyGrid, ring: Ring, tips: np.ndarray, wear: float = 1.0) -> None:
        self.ring, self.fields = ring, fields_of(grid, ring, tips, wear)

    def belief(self, start: tuple[float, float, float] | None = None) -> Belief:
        """A `start` is x, y and heading. It leads from the outset, but must be borne out like any other pose."""
        estimates, fields = np.zeros(1, ESTIMATE), self.fields
        estimates["margin"], estimates["temperature"] = -np.inf, 1.0
        slots = np.empty(_ROOM * (len(fields.wall_sites) + len(fields.floor_sites)) + 1, HYPOTHESIS)
        if start:
            _start_at(estimates, slots, (float(start[0]), float(start[1]), float(start[2])), fields)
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
        _retrace(leader, belief.steps[first : belief.length], self.fields, np.inf, np.empty(SIZE), path)
        return Poses(path[:, X] + 1j * path[:, Y], path[:, HEADING].copy())


@kernel
def _start_at(estimates: np.ndarray, slots: np.ndarray, pose: tuple[float, float, float], fields: Fields) -> None:
    state = estimates[0]
    births.sow_as_told(state, slots, pose, fields)
    state.unplaced_cost = _WRONG_START
    summarise(state, slots, fields.radius)


@kernel
def _update(
    estimates: np.ndarray,
    slots: np.ndarray,
    borne_out: np.ndarray,
    steps: np.ndarray,
    fields: Fields,
    history: np.ndarray,
) -> None:
    """For the last of the steps, as many as there is room for in the history."""
    state, first = estimates[0], len(steps) - len(history)
    gain, path, table = np.empty(SIZE), np.empty((_HINDSIGHT + 1, HEADING + 1)), np.empty(len(slots), np.int32)
    for now in range(first, len(steps)):
        step, leader = steps[now], slots[state.leader]
        if state.count and _may_have_been_moved(state, leader, steps[max(now - _HINDSIGHT, 0) : now + 1], fields):
            allow_for_carry(state, min(leader.cost + _PAUSED, unplaced_cost(state)), now)
            state.moved_at, state.until_birth, state.lit = now, 0.0, 0.0
        weight, charged = _weight(step, fields.radius), leader.base_cost + leader.changes
        if math.hypot(step[LIGHT_AHEAD], step[LIGHT_ASIDE]) > CLEAR_LIGHT:
            state.lit = min(state.lit + weight * _LIT / _LIT_STEPS, _LIT)
        for index in range(state.count if weight else 0):
            predict(slots[index], step, 1.0, fields.radius)
            slots[-1] = slots[index]
            patch = correct(slots[index], step, weight, fields, gain)
            if patch != NO_PATCH and slots[index].cost < leader.cost + MARGIN and state.count < len(slots) // 2:
                # It splits: one gives way to the ranges, and its twin holds its pose and takes the wall for changed.
                charge(slots[-1], patch, math.inf)
                add_up(slots[-1])
                slots[state.count] = slots[-1]
                state.count += 1
            weigh_light(slots[index], step, weight, fields, gain)
            add_up(slots[index])
        if state.count:
            state.surprise = state.surprise * (1 - 0.1 * weight) + leader.base_cost + leader.changes - charged

        # Each new hypothesis is also tried on the way that led here. The last slot is spare, for that.
        older, misses_light = state.count, state.tried_light and state.last_wall > state.since
        recent = steps[max(state.since, state.last_wall, now - _HINDSIGHT) : now + 1]
        _hand_out(state, slots[:-1], borne_out, step, now, fields)
        for index in range(older, state.count):
            slots[index].light_cost = NEW_SHADOW * misses_light  # The poses that fit it were handed out before.
            if older and state.surprise > 0.7 * _SURPRISE:
                _allow_for_slip(slots[index], leader, fields.radius)
            slots[-1] = slots[index]
            _retrace(slots[-1:], recent, fields, slots[index].base_cost + CARRY_COST, gain, path)
            slots[index].base_cost, slots[index].changes = slots[-1].base_cost, slots[-1].changes
            slots[index].light_cost, slots[index].shadow_cost = slots[-1].light_cost, slots[-1].shadow_cost
            slots[index].unlikeness = slots[-1].unlikeness
            add_up(slots[index])
        prune(state, slots, table, now, fields.radius)
        choose_leader(state, slots, step[TURN], fields.radius)
        summarise(state, slots, fields.radius)
        history[now - first] = state


@kernel
def _retrace(
    hypotheses: np.ndarray, steps: np.ndarray, fields: Fields, limit: float, gain: np.ndarray, path: np.ndarray
) -> None:
    """Take the first hypothesis back through the steps, or until its base cost has passed the limit."""
    hypothesis = hypotheses[0]
    for row in range(len(steps) - 1, -1, -1):
        if hypothesis.base_cost > limit:
            return
        weight = _weight(steps[row], fields.radius)
        correct(hypothesis, steps[row], weight, fields, gain)
        weigh_light(hypothesis, steps[row], weight, fields, gain)
        for part in range(HEADING + 1):
            path[row, part] = hypothesis.mean[part]
        predict(hypothesis, steps[row], -1.0, fields.radius)


@inner
def _motion(step: np.ndarray, radius: float) -> float:
    return abs(step[TRAVEL]) / radius + abs(step[TURN]) / 2


@inner
def _weight(step: np.ndarray, radius: float) -> float:
    """A robot that stands still learns nothing from reading its sensors again."""
    return min(_motion(step, radius) / _FRESH_WAY, 1.0)


@inner
def _may_have_been_moved(state: Any, leader: Any, steps: np.ndarray, fields: Any) -> bool:
    """In a pause; or the readings leap while the wheels stand; or they stand while the wheels turn."""
    step, before = steps[-1], steps[max(len(steps) - 2, 0)]
    leap = math.hypot(step[LIGHT_AHEAD] - before[LIGHT_AHEAD], step[LIGHT_ASIDE] - before[LIGHT_ASIDE])
    leaps = leap > 2 * CLEAR_LIGHT + 0.4 * math.hypot(step[LIGHT_AHEAD], step[LIGHT_ASIDE])
    for column in range(RANGES, len(step)):
        leaps |= abs(step[column] - before[column]) > 0.8 * (fields.farthest - fields.nearest)
    if step[CARRIED] or (leaps and _motion(step, fields.radius) < _STANDING):
        return True
    return bool(state.margin > _SLIPPED and seems_held(leader, steps[:-1], fields))


@inner
def _hand_out(state: Any, slots: np.ndarray, borne_out: np.ndarray, step: np.ndarray, now: int, fields: Any) -> None:
    """Whatever stays with the hypothesis without a pose must take the wall in view for a new one, and pay for that."""
    leader, is_first = slots[state.leader], state.count == 0
    state.until_birth -= _motion(step, fields.radius)
    distance, bearing = births.nearest_wall(step, fields)
    sees_wall = distance < (2 * fields.farthest + fields.nearest) / 3
    if is_first or unplaced_cost(state) < leader.cost + CARRY_COST * state.temperature - _SURPRISE:
        if sees_wall and state.until_birth <= 0:
            wear = max(fields.wear, 0.0 if is_first else min(misfit_of(leader) / _WEARING, _WORN))
            births.sow_by_walls(state, slots, distance, bearing, wear, fields)
            if is_first or _bears_out(state, leader, borne_out, now, fields.radius):
                state.unplaced_changes += _MORE_WALL if state.last_wall == now - 1 else _NEW_WALL
            state.until_birth = _WALL_STRETCH
        elif not state.tried_light and math.hypot(step[LIGHT_AHEAD], step[LIGHT_ASIDE]) > CLEAR_LIGHT:
            births.sow_by_light(state, slots, step, fields)
            state.tried_light = True
    state.last_wall = now if sees_wall else state.last_wall


@inner
def _bears_out(state: Any, leader: Any, borne_out: np.ndarray, now: int, radius: float) -> bool:
    """Only a wall that fits speaks for the map, and only once. Otherwise laps of another arena would add up."""
    i, j = patch_of(leader.mean[X], leader.mean[Y], radius)
    if state.surprise > _SURPRISE / 2 or leader.sees_change or borne_out[i, j] > state.since:
        return False
    borne_out[i, j] = now
    return True


@inner
def _allow_for_slip(new: Any, leader: Any, radius: float) -> None:
    """When the leader has just been surprised, a pose near it is likelier than one anywhere else."""
    distance, turned = apart(new, leader.mean[X], leader.mean[Y], leader.mean[HEADING])
    cost = leader.base_cost + _SLIPPED + (distance / (_SLIP * radius)) ** 2 + (turned / _TWIST) ** 2
    if cost + leader.changes < new.base_cost + new.changes:
        new.base_cost, new.changes = cost, leader.changes
