"""Batch value iteration for a finite Markov decision process.

    V(s) = max over a of  R(s, a) + discount * sum over s' of P(s' | s, a) V(s')

Cheap sweeps under the greedy policy come between the full backups (modified policy iteration). MacQueen's bounds
turn the change in a backup into a bound on the error, and the iteration stops on that.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from learning.jit import kernel

_POLICY_SWEEPS = 12
_ROUNDING = 1e-6  # Rows of single-precision probabilities sum to 1 no better than this.


@dataclass(frozen=True)
class Solution:
    values: np.ndarray  # (states,)
    q: np.ndarray  # (states, actions)
    error_bound: float  # no value is further than this from the true one
    iterations: int
    converged: bool

    @property
    def policy(self) -> np.ndarray:
        return self.q.argmax(axis=1)


def value_iteration(
    transitions: Any, rewards: ArrayLike, discount: float, tolerance: float = 1e-6, max_iterations: int = 100_000
) -> Solution:
    """Solve for the best values.

    `transitions` is a SciPy sparse matrix with row `state * actions + action` and a column for each state.
    What a row lacks of 1 is the chance that the episode ends. `rewards` is (states, actions).
    """
    reward = np.ascontiguousarray(rewards, float)
    if not 0 <= discount < 1 or not tolerance > 0:
        raise ValueError(f"discount must be in [0, 1) and tolerance above 0, not {discount} and {tolerance}")
    if reward.ndim != 2 or reward.size == 0 or not np.isfinite(reward).all():
        raise ValueError("rewards must be finite numbers with shape (states, actions)")
    states, actions = reward.shape
    if not hasattr(transitions, "tocsr") or transitions.shape != (states * actions, states):
        raise ValueError(f"transitions must be a SciPy sparse matrix of shape ({states * actions}, {states})")
    matrix = transitions.tocsr()
    # Unsigned indices spare the kernels a test for negative ones.
    arrays = matrix.indptr.astype(np.uint64), matrix.indices.astype(np.uint32), np.asarray(matrix.data, float)
    sums = _row_sums(*arrays, states)
    if len(wrong := np.flatnonzero(~(sums <= 1 + _ROUNDING))):
        state, action = divmod(int(wrong[0]), actions)
        raise ValueError(f"state {state}, action {action}: probabilities must be 0 or more and sum to at most 1")
    if discount * sums.max() >= 1:
        raise ValueError(f"a discount of {discount} is too near 1 for the rounding in these probabilities")
    q, bound, iterations = _solve(*arrays, sums, reward, float(discount), float(tolerance), max_iterations)
    return Solution(q.max(axis=1), q, bound, iterations, bound <= tolerance)


@kernel
def _row_sums(starts: np.ndarray, columns: np.ndarray, chances: np.ndarray, states: int) -> np.ndarray:
    """Infinite for a row with an entry that no distribution can have."""
    sums = np.zeros(len(starts) - 1)
    for row in range(len(sums)):
        total = 0.0
        for entry in range(starts[row], starts[row + 1]):
            total += chances[entry] if chances[entry] >= 0 and columns[entry] < states else np.inf
        sums[row] = total
    return sums


@kernel
def _expected(starts: np.ndarray, columns: np.ndarray, chances: np.ndarray, row: int, values: np.ndarray) -> float:
    total = 0.0
    for entry in range(starts[row], starts[row + 1]):
        total += chances[entry] * values[columns[entry]]
    return total


@kernel
def _solve(
    starts: np.ndarray,
    columns: np.ndarray,
    chances: np.ndarray,
    sums: np.ndarray,
    rewards: np.ndarray,
    discount: float,
    tolerance: float,
    max_iterations: int,
) -> tuple[np.ndarray, float, int]:
    states, actions = rewards.shape
    q = np.zeros((states, actions))
    values, updated = np.zeros(states), np.zeros(states)
    greedy = np.zeros(states, np.int64)
    least, most = discount * sums.min(), discount * sums.max()
    short_horizon, long_horizon = least / (1 - least), most / (1 - most)
    bound, iteration = np.inf, 0
    while iteration < max_iterations:
        iteration += 1
        lowest, highest = np.inf, -np.inf
        for state in range(states):
            best = -np.inf
            for action in range(actions):
                future = _expected(starts, columns, chances, state * actions + action, values)
                q[state, action] = rewards[state, action] + discount * future
                if q[state, action] > best:
                    best, greedy[state] = q[state, action], action
            updated[state] = best
            lowest, highest = min(lowest, best - values[state]), max(highest, best - values[state])
        below = min(lowest * short_horizon, lowest * long_horizon)
        above = max(highest * short_horizon, highest * long_horizon)
        bound = (above - below) / 2
        if bound <= tolerance or iteration == max_iterations:
            for state in range(states):
                for action in range(actions):
                    q[state, action] += (above + below) / 2
            break
        for _ in range(_POLICY_SWEEPS):
            values, updated = updated, values
            for state in range(states):
                future = _expected(starts, columns, chances, state * actions + greedy[state], values)
                updated[state] = rewards[state, greedy[state]] + discount * future
        values, updated = updated, values
    return q, bound, iteration
