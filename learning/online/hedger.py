"""HEDGER (Smart and Kaelbling), as section 4.2.1 of Vincent's survey describes it.

Q is a set of remembered points for each action. A query inside the hull of its neighbours gets a locally weighted
regression; one outside gets their weighted average, which cannot extrapolate. The hull is the ellipsoid of the
neighbours' largest leverage. Departures: the memory is bounded, so a point is added only where none is near; the
regression has a small ridge, and is kept within the range of its neighbours' values.
"""

import math
from typing import NamedTuple, Self

import numpy as np

from learning.jit import in_order, kernel
from learning.lanes import LANES, aligned_zeros, exp2, if_less, load, spread, store
from learning.online.q_table import Transitions

_REACH = 2.0  # bandwidths
_SPACING = 0.8  # bandwidths between remembered points
_RIDGE = 1e-3
_LOG2_OF_E = math.log2(math.e)
_IDENTITY = np.eye(LANES, dtype=np.float32)


class Memory(NamedTuple):
    """`update` changes it in place."""

    points: np.ndarray  # (actions, capacity, inputs), of which `counts` are in use
    q: np.ndarray
    counts: np.ndarray
    bandwidth: float
    across: np.ndarray  # the points again, for a quick search: (actions, inputs, capacity), infinite where unused

    @classmethod
    def of(cls, points: np.ndarray, q: np.ndarray, counts: np.ndarray, bandwidth: float) -> Self:
        actions, capacity, inputs = points.shape
        if inputs > LANES - 2 or not 0 <= counts.min() <= counts.max() <= capacity:
            raise ValueError(f"HEDGER takes at most {LANES - 2} inputs, and no more points than it has room for")
        across = aligned_zeros(actions * inputs * (capacity // LANES + 1) * LANES).reshape(actions, inputs, -1)
        for action, count in enumerate(counts):
            across[action, :, :count], across[action, :, count:] = points[action, :count].T, np.inf
        return cls(points, q, counts, float(bandwidth), across)


class _Query(NamedTuple):
    """Room for the work on one query. Single precision is enough, and twice as quick."""

    squared: np.ndarray  # each point's distance, in bandwidths
    near: np.ndarray  # the neighbours' numbers
    weights: np.ndarray  # for each of them
    rows: np.ndarray  # for each of them a vector: 1, its offset from the query, and its value less the average
    matrix: np.ndarray  # the regression's equations, and a spare last row


@kernel
def values(memory: Memory, states: np.ndarray) -> np.ndarray:
    q, room = np.zeros((len(states), len(memory.counts))), _room(memory.across.shape[2])
    for action in range(q.shape[1]):  # One action's points fit in the processor's nearest cache.
        for row in range(len(states)):
            q[row, action] = _predict(memory, room, action, states[row], -np.inf)
    return q


@kernel
def update(memory: Memory, transitions: Transitions, discount: float, rate: float) -> None:
    """Learn from each transition in turn."""
    states, actions, rewards, next_states = transitions
    q, counts, room = memory.q, memory.counts, _room(memory.across.shape[2])
    for step in range(len(states)):
        state, action, best = states[step], actions[step], -np.inf
        for following in range(len(counts)):
            best = max(best, _predict(memory, room, following, next_states[step], best))
        target, count = rewards[step] + discount * best, counts[action]
        is_new = _measure(memory, room, action, state) > _SPACING**2 and count < q.shape[1]
        old = _predict(memory, room, action, state, -np.inf) if is_new else 0.0
        for at in range(_neighbours(room, count, 0.0)):  # (7), shared among them by a narrower kernel
            q[action, room.near[at]] += rate * room.weights[at] ** 2 * (target - q[action, room.near[at]])
        if is_new:
            for column in range(len(state)):
                memory.points[action, count, column] = memory.across[action, column, count] = state[column]
            q[action, count], counts[action] = (old + target) / 2, count + 1


@kernel
def _room(size: int) -> _Query:
    rows, matrix = np.zeros((size, LANES), np.float32), np.zeros((LANES + 1, LANES), np.float32)
    return _Query(np.zeros(size, np.float32), np.zeros(size, np.uint32), np.zeros(size, np.float32), rows, matrix)


@in_order
def _predict(memory: Memory, room: _Query, action: int, query: np.ndarray, to_beat: float) -> float:
    """The action's value. If that cannot be above `to_beat`, any value that is not."""
    count, size = _neighbours(room, memory.counts[action], _measure(memory, room, action, query)), len(query) + 1
    total, weights, lowest, highest = 0.0, 0.0, np.inf, -np.inf
    for at in range(count):
        value = memory.q[action, room.near[at]]
        total, weights = total + room.weights[at] * value, weights + room.weights[at]
        lowest, highest = min(lowest, value), max(highest, value)
    average = total / weights if count else 0.0
    if count < 2 * size or highest <= to_beat:
        return average
    for at in range(count):  # With the query as the origin, the first coefficient is the prediction.
        room.rows[at, 0], room.rows[at, size] = 1.0, memory.q[action, room.near[at]] - average
        for column in range(size - 1):
            room.rows[at, column + 1] = memory.points[action, room.near[at], column] - query[column]
    _regress(room, count, size)
    return min(max(average + room.matrix[0, size], lowest), highest) if _is_inside(room, count, size) else average


@in_order
def _measure(memory: Memory, room: _Query, action: int, query: np.ndarray) -> float:
    """Find the squared distance of each of this action's points, and return the least."""
    across, least = memory.across[action], spread(np.float32(np.inf))
    for first in range(0, memory.counts[action], LANES):
        squared = spread(np.float32(0))
        for column in range(len(query)):
            offset = load(across, column * across.shape[1] + first) - query[column]
            squared = squared + offset * offset
        squared = squared * (1 / memory.bandwidth**2)
        store(room.squared, first, squared)
        least = if_less(squared, least, squared, least)
    store(room.weights, 0, least)
    nearest = np.inf
    for lane in range(LANES):
        nearest = min(nearest, room.weights[lane])
    return nearest


@in_order
def _neighbours(room: _Query, points: int, least: float) -> int:
    """List and weigh the points that are within reach, counting from this squared distance. Returns their number."""
    count, limit = 0, np.float32(least + _REACH**2)
    for point in range(points):
        room.near[np.uint64(count)] = point
        count += room.squared[point] < limit
    for at in range(count):
        room.weights[at] = room.squared[room.near[at]]
    for first in range(0, count, LANES):
        store(room.weights, first, exp2(_LOG2_OF_E * (least - load(room.weights, first))))
    return count


@in_order
def _regress(room: _Query, count: int, size: int) -> None:
    """Leave the inverse of the weighted moments in the matrix, with the coefficients in the column beside it.

    This is the sweep operator, a row at a time. A LAPACK call would cost more than the work.
    """
    matrix = room.matrix
    for row in range(size):
        moments = _RIDGE * load(_IDENTITY, row * LANES)
        for at in range(count):
            moments = moments + room.weights[at] * room.rows[at, row] * load(room.rows, at * LANES)
        store(matrix, row * LANES, moments)
    for pivot in range(size):
        unit = load(_IDENTITY, pivot * LANES)
        swept = if_less(0.5, unit, unit, load(matrix, pivot * LANES)) * (1 / matrix[pivot, pivot])
        for row in range(size):
            store(matrix, row * LANES, (1.0 - unit) * load(matrix, row * LANES) - matrix[row, pivot] * swept)
        store(matrix, pivot * LANES, swept)


@in_order
def _is_inside(room: _Query, count: int, size: int) -> bool:
    """The query is inside the hull if some neighbour has more leverage."""
    for at in range(count):
        product, leverage = spread(np.float32(0)), 0.0
        for row in range(size):
            product = product + room.rows[at, row] * load(room.matrix, row * LANES)
        store(room.matrix, LANES * LANES, product)
        for column in range(size):
            leverage += room.matrix[LANES, column] * room.rows[at, column]
        if leverage >= room.matrix[0, 0]:
            return True
    return False
