"""Markov decision processes of five kinds, for the solvers."""

import itertools
import math

import numpy as np
from scipy.sparse import csr_matrix, diags

import khepera
from learning import train_map
from tools.speed.measuring import readings

Problem = tuple[csr_matrix, np.ndarray]


def counted(log: khepera.Log, states: int, actions: int) -> Problem:
    """Steps of a log, counted on a map. They mix slowly, and an action that was never tried stays put."""
    side, samples = math.isqrt(states), readings(log)
    units = train_map(samples, side, side).winners(samples)
    left, right = log.speeds[:-1].T
    taken = np.sign(right - left) + 1 if actions == 3 else 3 * np.sign(left) + np.sign(right) + 4
    pairs = units[:-1] * actions + taken
    untried = np.setdiff1d(np.arange(states * actions), pairs)
    rows, columns = np.append(pairs, untried), np.append(units[1:], untried // actions)
    earned = (log.light[1:].min(axis=1) < 150) - 1.0 * (log.proximity[1:].max(axis=1) > 600)
    rewards = np.bincount(pairs, earned, states * actions) / np.bincount(rows)
    return _normalised(np.ones(len(rows)), rows, columns, states), rewards.reshape(states, actions)


def grid(states: int, actions: int, seed: int = 0) -> Problem:
    """A slippery floor with one goal and some pits. Each action drifts its own way."""
    side, random = math.isqrt(states), np.random.default_rng(seed)
    angles = 2 * np.pi * np.arange(actions) / actions
    moves = np.array([[0, 0], [0, 1], [1, 0], [0, -1], [-1, 0]])
    chances = np.exp(3 * np.column_stack([np.cos(angles), np.sin(angles)]) @ moves.T)
    cells = np.column_stack(np.divmod(np.arange(states), side))
    reached = (cells[:, None] + moves).clip(0, side - 1) @ [side, 1]
    rows = np.arange(states * actions).repeat(len(moves))
    matrix = _normalised(np.tile(chances.ravel(), states), rows, reached.repeat(actions, axis=0).ravel(), states)
    return matrix, (matrix @ _prizes(states, 1, random)).reshape(states, actions)


def drifting(states: int, actions: int, seed: int = 0) -> Problem:
    """As in Genov et al.: an action leads to a point on the grid, which its four nearest units share."""
    side, random = math.isqrt(states), np.random.default_rng(seed)
    cells = np.column_stack(np.divmod(np.arange(states), side)).repeat(actions, axis=0)
    points = (cells + random.normal(0, 0.7, cells.shape)).clip(0, side - 1.001)[:, None]
    corners = points.astype(int) + np.array([[0, 0], [0, 1], [1, 0], [1, 1]])
    weights = np.exp(-((corners - points) ** 2).sum(axis=2) / 0.4)
    matrix = _normalised(weights.ravel(), np.arange(len(cells)).repeat(4), (corners @ [side, 1]).ravel(), states)
    return matrix, (matrix @ _prizes(states, 1 + states // 500, random)).reshape(states, actions)


def scattered(states: int, actions: int, seed: int = 0, successors: int = 5) -> Problem:
    """Successors and rewards at random. They mix fast."""
    random = np.random.default_rng(seed)
    rows = np.arange(states * actions).repeat(successors)
    matrix = _normalised(random.random(len(rows)), rows, random.integers(states, size=len(rows)), states)
    return matrix, random.normal(size=(states, actions))


def places(cells: int, actions: int, seed: int = 0) -> Problem:
    """A floor plan of about so many free cells, with certain moves that cost their length, and more beside a wall.

    The episode ends in a small goal region. A move into a wall is forbidden, and one room has no door.
    """
    side, random = math.isqrt(cells * 9 // 8), np.random.default_rng(seed)
    free = np.zeros((side + 4, side + 4), bool)  # with a border that no move crosses
    free[2:-2, 2:-2] = True
    for line in (side // 3, 2 * side // 3):
        free[line : line + 2], free[:, line : line + 2] = False, False
        for door in random.integers(side // 10, side // 4, 2) + np.array([side // 3, 2 * side // 3]):
            free[line : line + 2, door : door + 3], free[door : door + 3, line : line + 2] = True, True
    moves = np.array([move for move in itertools.product(range(-2, 3), repeat=2) if math.gcd(*move) == 1])
    moves = moves[np.argsort(np.hypot(*moves.T), kind="stable")][:actions]
    here, numbers = np.argwhere(free), np.cumsum(free).reshape(free.shape) - 1
    there = tuple((here[:, None] + moves).T)
    allowed, reached = free[there].T, numbers[there].T
    rewards = np.where(allowed, -np.hypot(*moves.T) * (2 - allowed.mean(axis=1, keepdims=True)), -np.inf)
    at_goal = np.hypot(*(here - 0.85 * side).T) < 3
    rewards[at_goal], allowed[at_goal] = 0, False
    entries = np.ones(allowed.sum()), (np.flatnonzero(allowed), reached[allowed])
    return csr_matrix(entries, shape=(allowed.size, len(here))), rewards


def _prizes(states: int, goals: int, random: np.random.Generator) -> np.ndarray:
    prizes = -1.0 * (random.random(states) < 0.05)
    prizes[random.integers(states, size=goals)] = 1
    return prizes


def _normalised(weights: np.ndarray, rows: np.ndarray, columns: np.ndarray, states: int) -> csr_matrix:
    matrix = csr_matrix((weights, (rows, columns)), shape=(rows.max() + 1, states))
    return csr_matrix(diags(1 / np.bincount(rows, weights)) @ matrix).sorted_indices()
