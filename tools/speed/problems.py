"""Markov decision processes of four kinds, for the solvers."""

import math

import numpy as np
from scipy.sparse import csr_matrix, diags

import khepera
from learning import train_map
from speed.recordings import readings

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


def _prizes(states: int, goals: int, random: np.random.Generator) -> np.ndarray:
    prizes = -1.0 * (random.random(states) < 0.05)
    prizes[random.integers(states, size=goals)] = 1
    return prizes


def _normalised(weights: np.ndarray, rows: np.ndarray, columns: np.ndarray, states: int) -> csr_matrix:
    matrix = csr_matrix((weights, (rows, columns)), shape=(rows.max() + 1, states))
    return csr_matrix(diags(1 / np.bincount(rows, weights)) @ matrix).sorted_indices()
