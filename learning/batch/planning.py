"""The best values and actions of a finite Markov decision process:

    V(s) = max over a of  R(s, a) + discount * sum over s' of P(s' | s, a) V(s')

The algorithm is modified policy iteration: evaluate the policy, improve it by a backup, and repeat. A few sweeps mostly
evaluate it well enough, and otherwise SciPy solves its linear equations. MacQueen's bounds turn the changes in a backup
into a bound on the error. The iteration stops on that, so a rough evaluation cannot make the result wrong.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse

from learning.batch import episodes
from learning.batch.process import ROUNDING, checked_process
from learning.jit import in_order, kernel

_ROUGHNESS = 0.2  # A policy is evaluated until about this share of the last backup's error is left.
_TIGHTENING = 0.97  # Each is evaluated more finely than the last, since exact evaluations are sure to converge.
_MOST_SWEEPS = 300  # Solving the equations costs about as much.
_SOLVED = 1e-14  # of the values; a residual can get little smaller in double precision
_TIE = 1e-12  # of the values. An action that wins by less may be a free loop, which never ends.
_NEAR_ROUNDING, _PATIENCE = 200, 20  # An error within so many roundings gets so many more backups to shrink.
_EPSILON = 2.0**-52  # the rounding of a double
# Where a chain mixes fast, so many steps of BiCGSTAB leave less than this share of the residual. Where it does not,
# its moves are local, and LU is cheap.
_MOST_STEPS, _GAIN = 100, 0.01

Rows = tuple[np.ndarray, np.ndarray, np.ndarray]  # a CSR matrix's starts, columns and chances
Range = tuple[float, float]  # the lowest and the highest


@dataclass(frozen=True)
class Solution:
    values: np.ndarray  # (states,)
    q: np.ndarray  # (states, actions)
    policy: np.ndarray  # (states,): the best action
    error_bound: float  # no value is further than this from the true one
    iterations: int
    converged: bool


def value_iteration(
    transitions: Any, rewards: ArrayLike, discount: float, tolerance: float = 1e-6, max_iterations: int = 100_000
) -> Solution:
    """Solve for the best values.

    `rewards` is (states, actions), with -inf for a forbidden action. `transitions` is (states, actions, states), or a
    dense or SciPy sparse matrix with row `state * actions + action`. What a row lacks of 1 is the chance that the
    episode ends. With a discount of 1, an episode also ends where it can go on for ever at no reward, and a state
    that cannot help paying for ever is worth -inf.
    A tolerance that is finer than rounding allows ends with `converged` false, and the bound that was reached.
    """
    if not tolerance > 0 or max_iterations < 1:
        raise ValueError(f"tolerance and max_iterations must be above 0, not {tolerance} and {max_iterations}")
    matrix, reward, (least, most) = checked_process(transitions, rewards, discount)
    if discount < 1:
        if discount * most >= 1:
            raise ValueError(f"probabilities are rounded by up to {ROUNDING:g}, too much for this discount; make it 1")
        horizons = discount * least / (1 - discount * least), discount * most / (1 - discount * most)
        return _iterate(matrix, reward, float(discount), horizons, reward.argmax(axis=1), tolerance, max_iterations)
    ending = episodes.Ending(matrix, reward)
    found = _iterate(ending.matrix, ending.rewards, 1.0, (0, np.inf), ending.policy, tolerance, max_iterations)
    values, q, policy = ending.in_given_terms(found.values, found.q, found.policy)
    return Solution(values, q, policy, found.error_bound, found.iterations, found.converged)


def _iterate(
    matrix: sparse.csr_matrix,
    rewards: np.ndarray,
    discount: float,
    horizons: Range,
    policy: np.ndarray,
    tolerance: float,
    max_iterations: int,
) -> Solution:
    """The horizons are the discounted number of steps to come. Without a discount, only a policy's own is known."""
    rows = matrix.indptr.astype(np.uint64), matrix.indices.astype(np.uint32), matrix.data  # Unsigned spares a test.
    states, actions = rewards.shape
    values, q, iterations, patience = np.zeros(states), np.empty_like(rewards), 0, _PATIENCE
    steps, target, tie = 1 + horizons[1], np.inf, 0.0
    while True:
        # Evaluate the policy.
        chosen = np.arange(states) * actions + policy
        if discount == 1:
            episodes.check_ends(chain := matrix[chosen])
            values, residual = _solve(chain, rewards.flat[chosen], values)
            steps = _solve(chain, np.ones(states), np.zeros(states))[0].max()
            tie = _TIE * np.abs(values).max() + 2 * residual * steps
        elif not _sweep(*_chain(rows, rewards, discount, chosen), target, values):
            values = _solve(discount * matrix[chosen], rewards.flat[chosen], values)[0]

        # Improve it.
        changes, improved = _backup(rows, rewards, discount, tie, values, q, policy)
        iterations += 1

        # Stop if the error is small enough, or can get no smaller.
        if discount == 1:
            shift, bound, patience = 0.0, np.inf if improved else max(map(abs, changes)) * steps, improved
        else:
            shift, bound = _macqueen_bounds(changes, horizons)
        rounding = _EPSILON * (np.abs(values).max() * steps + abs(shift))
        error = float(bound + rounding)
        if error <= tolerance or not patience or iterations >= max_iterations:
            return Solution(values + shift, q + shift, policy, error, iterations, error <= tolerance)
        patience -= int(bound <= _NEAR_ROUNDING * rounding)
        target = max(min(_TIGHTENING * target, _ROUGHNESS * bound / steps), 2 * rounding / steps)


def _macqueen_bounds(changes: Range, horizons: Range) -> tuple[float, float]:
    """From the changes in a backup: what to add to its values, and how far from the true ones they may then be."""
    (lowest, highest), (short, long) = changes, horizons
    below, above = lowest * (short if lowest > 0 else long), highest * (long if highest > 0 else short)
    return (above + below) / 2, (above - below) / 2


@in_order
def _expected(rows: Rows, row: int, values: np.ndarray) -> float:
    starts, columns, chances = rows
    total = 0.0
    for entry in range(starts[np.uint64(row)], starts[np.uint64(row + 1)]):
        total += chances[entry] * values[columns[entry]]
    return total


@kernel
def _backup(
    rows: Rows, rewards: np.ndarray, discount: float, tie: float, values: np.ndarray, q: np.ndarray, policy: np.ndarray
) -> tuple[Range, bool]:
    """Give each state its best action and that action's value. Returns the changes, and whether an action is new."""
    states, actions = rewards.shape
    before, lowest, highest, improved = values.copy(), np.inf, -np.inf, False
    for state in range(states):
        best, choice = -np.inf, 0
        for action in range(actions):
            future = _expected(rows, state * actions + action, before)
            value = q[state, action] = rewards[state, action] + discount * future
            if value > best:
                best, choice = value, action
        if best > q[state, policy[state]] + tie:
            policy[state], improved = choice, True
        values[state] = best
        lowest, highest = min(lowest, best - before[state]), max(highest, best - before[state])
    return (lowest, highest), improved


@kernel
def _sweep(chain: Rows, gains: np.ndarray, target: float, values: np.ndarray) -> bool:
    """Bring the values towards the policy's, by Gauss-Seidel there and back. True once no change exceeds the target."""
    states = len(values)
    changes, last_changes, last_values = np.zeros(states), np.zeros(states), np.zeros(states)
    for sweep in range(_MOST_SWEEPS):
        for state in range(states):
            changes[state], values[state] = values[state], gains[state] + _expected(chain, state, values)
        largest = overlap = square = 0.0
        for state in range(states - 1, -1, -1):
            values[state] = gains[state] + _expected(chain, state, values)
            change = changes[state] = values[state] - changes[state]
            growth, largest = change - last_changes[state], max(largest, abs(change))
            overlap, square = overlap + change * growth, square + growth * growth
        if largest <= target:
            return True
        # Anderson's acceleration: go on to the blend of the last two sweeps that would change least.
        share = overlap / square if sweep and square else 0.0
        for state in range(states):
            swept = values[state]
            values[state], last_values[state] = swept - share * (swept - last_values[state]), swept
        changes, last_changes = last_changes, changes
    return False


@kernel
def _chain(rows: Rows, rewards: np.ndarray, discount: float, chosen: np.ndarray) -> tuple[Rows, np.ndarray]:
    """The chosen rows, discounted, and their rewards. Each state's chance of staying put is divided out."""
    starts, columns, chances = rows
    size, at = np.int64(0), np.uint64(0)
    for row in chosen:
        size += np.int64(starts[row + 1] - starts[row])
    firsts, gains = np.zeros(len(chosen) + 1, np.uint64), np.zeros(len(chosen))
    targets, weights = np.zeros(size, np.uint32), np.zeros(size)
    for state, row in enumerate(chosen):
        leaving = 1.0
        for entry in range(starts[row], starts[row + 1]):
            targets[at], weights[at] = columns[entry], discount * chances[entry]
            if columns[entry] == state:
                leaving -= weights[at]
            else:
                at += np.uint64(1)
        for entry in range(firsts[state], at if leaving < 1 else firsts[state]):
            weights[entry] /= leaving
        firsts[state + 1], gains[state] = at, rewards[state, row % rewards.shape[1]] / leaving
    return (firsts, targets, weights), gains


def _solve(chain: sparse.csr_matrix, rewards: np.ndarray, values: np.ndarray) -> tuple[np.ndarray, float]:
    """V = rewards + chain @ V, starting from these values. Also returns the largest residual."""
    from scipy.sparse.linalg import bicgstab, spsolve  # Slow to import, and seldom needed.

    equations = sparse.identity(len(rewards), format="csr") - chain
    last, residual = np.inf, np.abs(equations @ values - rewards).max()
    while _SOLVED * np.abs(values).max() < residual < _GAIN * last:
        with np.errstate(all="ignore"):  # The method can break down, which the residual then shows.
            values = bicgstab(equations, rewards, x0=values, rtol=0, atol=residual * _GAIN**3, maxiter=_MOST_STEPS)[0]
            last, residual = residual, np.abs(equations @ values - rewards).max()
    if not residual <= 3 * _SOLVED * np.abs(values).max():
        values = spsolve(equations, rewards)
    return values, float(np.abs(equations @ values - rewards).max())
