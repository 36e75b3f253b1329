"""The short way from everywhere on the floor, by value iteration on a grid of spots."""

import math
from typing import NamedTuple

import numpy as np

from learning.jit import inner, kernel
from learning.slam.occupancy_grid import GUESSED, OccupancyGrid
from learning.slam.readings import Ring

STRIDE = 3  # cells of the map from one spot to the next
_MOVES = np.array([(i, j, math.hypot(i, j)) for i in range(-2, 3) for j in range(-2, 3) if math.gcd(i, j) == 1])
# Clearances, in radii of the body.
TIGHTEST = 0.8  # The map's walls are good to a few millimetres only.
_COMFORT = 1.8  # below which a move is dearer
_SQUEEZE_COST, _GUESS_COST = 3.0, 0.2  # more for each mm, when touching a wall and on floor that was never seen
_MISS_COST = 6.0  # for each mm by which a way ends short of its goal
_LOOK_AHEAD = 4.0  # spots
_CHOICES = 16  # directions in a vote
_LOYALTY, _STRAIGHT_ON = 1.1, 0.6  # logs of the favour for the last choice, and for not turning
_HOPE = 20.0  # spots from the goal at which a vote counts a quarter


class Route(NamedTuple):
    """For each spot, the cost of the way to its end, and the spot that comes next."""

    spacing: float
    origin: complex
    lengths: np.ndarray  # in mm of open floor; infinite where there is no way
    moves: np.ndarray  # rows of `_MOVES`; -1 at an end

    def lengths_at(self, points: np.ndarray) -> np.ndarray:
        """A point just off the floor goes by a spot near it."""
        lengths = np.empty(points.size)
        _lengths_at(self, points.ravel().astype(complex), lengths)
        return lengths.reshape(points.shape)

    def way_from(self, point: complex) -> np.ndarray:
        """The points along the way, as far as it goes."""
        way = np.empty(self.lengths.size, complex)
        return way[: _follow(self, point, np.inf, way)]

    def aim_from(self, point: complex, room: float = 0.0) -> complex | None:
        """A point a little way on, or as far as there is `room`, which rounds off the grid's few directions.

        None if there is no way.
        """
        spots = max(_LOOK_AHEAD, room / self.spacing)
        count = _follow(self, point, spots, way := np.empty(int(spots) + 2, complex))
        return complex(way[count - 1]) if count else None

    def vote(self, poses: np.ndarray, weights: np.ndarray, last: float) -> float:
        """The bearing that most of these poses would take, each for its own short way.

        A plain majority dithers in a room that looks alike from two sides. So the vote favours the `last` bearing, and
        the poses that are near the goal, since the readings soon confirm or refute those.
        """
        return _vote(self, poses, weights, last)


class Planner:
    """A state for each spot. An action is a short straight move, dearer near a wall, or else to end the way there."""

    def __init__(self, grid: OccupancyGrid, ring: Ring) -> None:
        self.spacing, self._radius = STRIDE * grid.cell, ring.radius
        self._guessed = grid.ground[::STRIDE, ::STRIDE] == GUESSED
        self.points = grid.points[::STRIDE, ::STRIDE].copy()
        self.costs = self.costs_of(grid.clearance)
        self.spots = self.points[np.isfinite(self.costs)]
        self._routes: dict[complex, Route] = {}

    def costs_of(self, clearance: np.ndarray) -> np.ndarray:
        """Of a millimetre at each spot, given the clearance of each cell of the map."""
        room = clearance[::STRIDE, ::STRIDE] / self._radius
        squeeze = ((_COMFORT - room) / (_COMFORT - 1)).clip(0)
        return np.where(room > TIGHTEST, 1 + _SQUEEZE_COST * squeeze**2 + _GUESS_COST * self._guessed, np.inf)

    def nearest(self, point: complex) -> complex:
        return complex(self.spots[np.abs(self.spots - point).argmin()])

    def mark(self, spots: np.ndarray, points: np.ndarray, within: np.ndarray) -> None:
        """Set those of the `spots` that are so near to any of the points."""
        _mark(spots, (points - self.points[0, 0]) / self.spacing, within / self.spacing)

    def ends_near(self, goal: complex, within: float) -> np.ndarray:
        """The cost of ending a way at each spot, for a goal that must be missed by less than this."""
        misses = np.abs(self.points - goal)
        return np.where(misses < within, _MISS_COST * misses, np.inf)

    def route(self, ends: np.ndarray, costs: np.ndarray | None = None) -> Route:
        costs = self.costs if costs is None else costs
        lengths = np.where(np.isfinite(costs), ends, np.inf)
        route = Route(self.spacing, complex(self.points[0, 0]), lengths, np.full(costs.shape, -1, np.int8))
        _iterate(route, costs.astype(float))
        return route

    def route_to(self, goal: complex) -> Route:
        """To the spot that is nearest to a point, on the map as it was learned."""
        if goal not in self._routes:
            self._routes[goal] = self.route(np.where(self.points == self.nearest(goal), 0.0, np.inf))
        return self._routes[goal]


@kernel
def _iterate(route: Route, costs: np.ndarray) -> None:
    """Values are updated in place, in sweeps from each corner in turn, so that a few sweeps settle them."""
    lengths, (columns, rows) = route.lengths, costs.shape
    changed, sweep = np.isfinite(lengths), 0
    while changed.any():
        for column in range(columns):
            i = columns - 1 - column if sweep % 2 else column
            for row in range(rows):
                j = rows - 1 - row if sweep // 2 % 2 else row
                for move in range(len(_MOVES) if changed[i, j] else 0):
                    k, m = i - int(_MOVES[move, 0]), j - int(_MOVES[move, 1])
                    if 0 <= k < columns and 0 <= m < rows:
                        length = lengths[i, j] + _MOVES[move, 2] * route.spacing * (costs[i, j] + costs[k, m]) / 2
                        if length < lengths[k, m] - 1e-6:
                            lengths[k, m], route.moves[k, m], changed[k, m] = length, move, True
                changed[i, j] = False
        sweep += 1


@kernel
def _mark(spots: np.ndarray, points: np.ndarray, reaches: np.ndarray) -> None:
    for index in range(len(points)):
        point, within = points[index], reaches[index]
        for i in range(max(math.ceil(point.real - within), 0), min(int(point.real + within) + 1, spots.shape[0])):
            for j in range(max(math.ceil(point.imag - within), 0), min(int(point.imag + within) + 1, spots.shape[1])):
                spots[i, j] |= abs(complex(i, j) - point) < within


@inner
def _entry(route: Route, point: complex) -> tuple[int, int]:
    """The nearest spot that has a way, if one is near."""
    x, y = (point - route.origin).real / route.spacing, (point - route.origin).imag / route.spacing
    nearest, found = 2.3**2, (-1, -1)
    for i in range(max(int(x) - 2, 0), min(int(x) + 4, route.lengths.shape[0])):
        for j in range(max(int(y) - 2, 0), min(int(y) + 4, route.lengths.shape[1])):
            if (i - x) ** 2 + (j - y) ** 2 < nearest and route.lengths[i, j] < np.inf:
                nearest, found = (i - x) ** 2 + (j - y) ** 2, (i, j)
    return found


@inner
def _trace(route: Route, point: complex, longest: float, way: np.ndarray) -> int:
    i, j = _entry(route, point)
    count, length = 0, 0.0
    while i >= 0:
        way[count], count, move = route.origin + complex(i, j) * route.spacing, count + 1, route.moves[i, j]
        if move < 0 or length >= longest:
            break
        i, j, length = i + int(_MOVES[move, 0]), j + int(_MOVES[move, 1]), length + _MOVES[move, 2]
    return count


@kernel
def _follow(route: Route, point: complex, longest: float, way: np.ndarray) -> int:
    return _trace(route, point, longest, way)


@kernel
def _lengths_at(route: Route, points: np.ndarray, lengths: np.ndarray) -> None:
    for index in range(len(points)):
        i, j = _entry(route, points[index])
        lengths[index] = route.lengths[i, j] if i >= 0 else np.inf


@kernel
def _vote(route: Route, poses: np.ndarray, weights: np.ndarray, last: float) -> float:
    wishes, way = np.zeros(len(poses), np.complex128), np.empty(int(_LOOK_AHEAD) + 2, np.complex128)
    votes = np.zeros(len(poses))
    for voter in range(len(poses)):
        point = complex(poses[voter, 0], poses[voter, 1])
        count = _trace(route, point, _LOOK_AHEAD, way)
        if count > 1:
            wish = (way[count - 1] - point) * complex(math.cos(poses[voter, 2]), -math.sin(poses[voter, 2]))
            wishes[voter] = wish / (abs(wish) + 1e-9)
            i, j = _entry(route, point)
            votes[voter] = weights[voter] / (1 + route.lengths[i, j] / (_HOPE * route.spacing)) ** 2
    best, chosen = -1.0, last
    for choice in range(_CHOICES):
        change = 2 * math.pi * choice / _CHOICES
        direction = complex(math.cos(last + change), math.sin(last + change))
        support, total = 1e-12, 1e-12 * direction
        for voter in range(len(poses)):
            share = votes[voter] * max((wishes[voter] * direction.conjugate()).real, 0.0) ** 4
            support, total = support + share, total + share * wishes[voter]
        support *= math.exp(_LOYALTY * math.cos(change) + _STRAIGHT_ON * direction.real)
        if support > best:
            best, chosen = support, math.atan2(total.imag, total.real)
    return chosen
