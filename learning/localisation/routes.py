"""The map's places as the states of a decision problem, and the short way from each of them to a goal."""

import math
from dataclasses import dataclass

import numpy as np
import scipy.sparse
from scipy import ndimage

from learning.batch.planning import value_iteration
from learning.slam.occupancy_grid import GUESSED, OccupancyGrid, cells_of
from learning.slam.readings import Ring

_COARSENESS = 2  # cells of the map along a side of a place
_MOVES = np.array([(i, j) for i in range(-2, 3) for j in range(-2, 3) if math.gcd(i, j) == 1])
_TIGHTEST = 0.8  # of the body's radius. The map's walls are good to a few millimetres only.
_COMFORT = 1.1  # times the middle of the sensors' range: the clearance below which the reflexes begin to turn away
_SQUEEZE_COST, _GUESS_COST = 3.0, 0.2  # more for each mm, when touching a wall and on floor that was never seen
_LOOK_AHEAD = 4  # moves


@dataclass(frozen=True)
class Route:
    """For each place, the length of the way to the goal and its direction."""

    spacing: float
    lengths: np.ndarray
    directions: np.ndarray  # complex, of length 1; 0 at the goal, and where there is no way

    def lengths_at(self, points: np.ndarray) -> np.ndarray:
        return self.lengths[cells_of(points, self.spacing, self.lengths.shape)]


class Places:
    """A state for each spot where the robot has room. An action is a short straight move, dearer near a wall."""

    def __init__(self, grid: OccupancyGrid, ring: Ring) -> None:
        every = np.s_[::_COARSENESS, ::_COARSENESS]
        self.spacing = _COARSENESS * grid.cell
        free = grid.room_for(_TIGHTEST * ring.radius)[every]
        cells, count = np.argwhere(free), int(free.sum())
        self.points = (cells[:, 0] + 1j * cells[:, 1]) * self.spacing
        # A robot that is believed to be off the floor goes by the nearest place on it.
        self._state_at = (np.cumsum(free).reshape(free.shape) - 1)[
            tuple(ndimage.distance_transform_edt(~free, return_distances=False, return_indices=True))
        ]
        comfort = _COMFORT * (ring.nearest + ring.farthest) / 2
        squeeze = ((comfort - grid.clearance[every][free]) / (comfort - ring.radius)).clip(0)
        dearness = 1 + _SQUEEZE_COST * squeeze**2 + _GUESS_COST * (grid.ground[every][free] == GUESSED)

        ends = tuple((cells[:, None] + _MOVES).clip(0, np.array(free.shape) - 1).transpose(2, 0, 1))
        self._next = self._state_at[ends]
        costs = np.hypot(*_MOVES.T) * self.spacing * (dearness[:, None] + dearness[self._next]) / 2
        self._rewards = np.where(free[ends] & (self._next != np.arange(count)[:, None]), -costs, -np.inf)
        # One more action ends the episode, so its rows are empty.
        rows = np.concatenate([[0], np.cumsum(np.tile([1] * len(_MOVES) + [0], count))])
        entries = np.ones(self._next.size), self._next.ravel(), rows
        self._transitions = scipy.sparse.csr_array(entries, (len(rows) - 1, count))

    def __len__(self) -> int:
        return len(self.points)

    def nearest(self, point: complex) -> complex:
        return complex(self.points[np.abs(self.points - point).argmin()])

    def route_to(self, goal: complex, within: float = 0.0) -> Route:
        """To the places nearest to a point, and all that are no more than `within` further from it."""
        distances = np.abs(self.points - goal)
        at_goal = distances <= distances.min() + within
        rewards = np.column_stack([self._rewards, np.where(at_goal, 0, -np.inf)])
        solution = value_iteration(self._transitions, rewards, 1)
        states = np.arange(len(self))
        following = np.column_stack([self._next, states])[states, solution.policy]
        # Aiming some moves ahead rounds off the grid's few directions.
        target = states
        for _ in range(_LOOK_AHEAD):
            target = following[target]
        directions = np.exp(1j * np.angle(self.points[target] - self.points)) * (
            np.isfinite(solution.values) & ~at_goal
        )
        return Route(self.spacing, -solution.values[self._state_at], directions[self._state_at].astype(np.complex64))


def along_walls(grid: OccupancyGrid, ring: Ring) -> Route:
    """No goal, but the way to learn most about where one is: to the nearest wall, and along it with it on the right."""
    clearance = ndimage.gaussian_filter(grid.clearance, 0.25 * ring.unit / grid.cell)
    away = np.exp(1j * np.arctan2(*np.gradient(clearance)[::-1]))
    too_far = (clearance - (ring.nearest + ring.farthest) / 2) / (0.5 * ring.unit)
    directions = away * np.exp(-1j * (np.pi / 2 + np.arctan(too_far)))
    return Route(grid.cell, np.zeros(clearance.shape), directions.astype(np.complex64))
