"""Batch value iteration for a finite Markov decision process.

    V(s) = max over a of  R(s, a) + discount * sum over s' of P(s' | s, a) V(s')

Between these full backups, the greedy policy's own values are worked out roughly (modified policy iteration).
MacQueen's bounds turn the change in a backup into a bound on the error. The iteration stops on that alone, so the
short cuts in between cannot make the result wrong.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from learning.batch.chains import ONE, Chain, empty_chain, follow, sum_of_products, sweep
from learning.batch.slow_chains import Room, refine, room_for
from learning.jit import in_order, kernel

_ROUNDING = 1e-6  # Rows of single-precision probabilities sum to 1 no better than this.
_ROUGHNESS = 0.2  # A policy is evaluated until the error is this share of what changing to it gained.
_SLOW = 0.9  # A chain mixes slowly if a sweep leaves more than this share of the error.
_MOST_SWEEPS = 30
_PATIENCE = 100  # backups that may fail to halve the error, before plain sweeps take over
_EPSILON = 2.0**-52
_NEAR_ROUNDING, _PATIENCE_NEAR_ROUNDING = 30, 8  # An error within this many roundings may shrink no further.

Rows = tuple[np.ndarray, np.ndarray, np.ndarray]  # a CSR matrix: where each row starts, the columns, the chances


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
    A tolerance that is finer than rounding allows ends with `converged` false, and the bound that was reached.
    """
    reward = np.ascontiguousarray(rewards, float)
    if not 0 <= discount < 1 or not tolerance > 0:
        raise ValueError(f"discount must be in [0, 1) and tolerance above 0, not {discount} and {tolerance}")
    if reward.ndim != 2 or reward.size == 0 or not np.isfinite(reward).all():
        raise ValueError("rewards must be finite numbers with shape (states, actions)")
    states, actions = reward.shape
    if not hasattr(transitions, "tocsr") or transitions.shape != (states * actions, states):
        raise ValueError(f"transitions must be a SciPy sparse matrix of shape ({states * actions}, {states})")
    rows = _unsigned(transitions.tocsr())
    slots = np.empty(states + 1, np.uint64)
    wrong, least, most = _survey(rows, actions, slots)
    if wrong >= 0:
        state, action = divmod(wrong, actions)
        raise ValueError(f"state {state}, action {action}: probabilities must be 0 or more and sum to at most 1")
    least, most = discount * least, discount * most
    if most >= 1:
        raise ValueError(f"a discount of {discount} is too near 1 for the rounding in these probabilities")
    values, q = np.empty(states), np.empty_like(reward)
    chain, policies, work = empty_chain(slots), np.zeros((2, states), np.uint64), np.zeros((2, states))
    # No chain mixes slowly at a short horizon, and Numba compiles none of `refine` for a None.
    room = room_for(chain) if most > _SLOW else None
    horizons = least / (1 - least), most / (1 - most)
    bound, iterations = _solve(
        rows,
        reward,
        float(discount),
        horizons,
        float(tolerance),
        int(max_iterations),
        chain,
        policies,
        work,
        room,
        values,
        q,
    )
    return Solution(values, q, bound, iterations, bound <= tolerance)


def _unsigned(matrix: Any) -> Rows:
    """Unsigned indices spare the kernels a test for negative ones."""
    indices = np.ascontiguousarray(matrix.indices)
    columns = indices.view(np.uint32) if indices.itemsize == 4 else indices.astype(np.uint32)
    return matrix.indptr.astype(np.uint64), columns, np.ascontiguousarray(matrix.data, float)


@kernel
def _survey(rows: Rows, actions: int, slots: np.ndarray) -> tuple[int, float, float]:
    """The first row that is no distribution, or -1, and the least and the most that a row sums to.

    Also lays out the `slots`, with room for each state's longest row.
    """
    starts, columns, chances = rows
    states, least, most = len(slots) - 1, np.inf, 0.0
    slots[0] = 0
    for state in range(states):
        longest = np.uint64(0)
        for row in range(state * actions, (state + 1) * actions):
            first, end, total = starts[np.uint64(row)], starts[np.uint64(row + 1)], 0.0
            for entry in range(first, end):
                if chances[entry] < 0 or columns[entry] >= states:
                    return row, least, most
                total += chances[entry]
            if not total <= 1 + _ROUNDING:
                return row, least, most
            least, most = total if total < least else least, total if total > most else most
            longest = end - first if end - first > longest else longest
        slots[state + 1] = slots[state] + longest
    return -1, least, most


@in_order
def _bounds(lowest: float, highest: float, horizons: tuple[float, float]) -> tuple[float, float]:
    """From the changes in a backup: what to add to its values, and how far from the true ones they may then be."""
    short, long = horizons
    below, above = lowest * (short if lowest > 0 else long), highest * (long if highest > 0 else short)
    return (above + below) / 2, (above - below) / 2


@in_order
def _largest(values: np.ndarray) -> float:
    largest = 0.0
    for state in range(len(values)):
        largest = abs(values[state]) if abs(values[state]) > largest else largest
    return largest


@in_order
def _backup(
    rows: Rows,
    rewards: np.ndarray,
    discount: float,
    values: np.ndarray,
    backwards: bool,
    updated: np.ndarray,
    q: np.ndarray,
    greedy: np.ndarray,
) -> tuple[float, float, float]:
    """Returns the lowest and the highest change, and the most that a state gains by a new action."""
    starts, columns, chances = rows
    states, actions = rewards.shape
    lowest, highest, gain = np.inf, -np.inf, 0.0
    for turn in range(states):
        state = np.uint64(states - 1 - turn if backwards else turn)
        row, best, choice = state * np.uint64(actions), -np.inf, 0
        for action in range(actions):
            first, row = starts[row], row + ONE
            future = sum_of_products(columns, chances, first, starts[row], values) if discount else 0.0
            q[state, action] = value = rewards[state, action] + discount * future
            choice, best = action if value > best else choice, value if value > best else best
        better, change = best - q[state, greedy[state]], best - values[state]
        greedy[state] = np.uint64(choice) if better > 0 else greedy[state]
        updated[state] = best
        gain = better if better > gain else gain
        lowest, highest = change if change < lowest else lowest, change if change > highest else highest
    return lowest, highest, gain


@kernel
def _solve(
    rows: Rows,
    rewards: np.ndarray,
    discount: float,
    horizons: tuple[float, float],
    tolerance: float,
    max_iterations: int,
    chain: Chain,
    policies: np.ndarray,
    work: np.ndarray,
    room: Room | None,
    result: np.ndarray,
    q: np.ndarray,
) -> tuple[float, int]:
    starts, columns, chances = rows
    states, actions = rewards.shape
    greedy, followed, values, updated = policies[0], policies[1], work[0], work[1]
    iteration, progress_at, progress = 0, 0, np.inf
    mixes_slowly, short_cuts, backwards, last_stretch = False, room is not None, False, False
    while True:
        iteration += 1
        # Backups in place, down the states and up again, carry news of a far reward sooner. They bound nothing.
        in_place = mixes_slowly and not last_stretch and iteration < max_iterations
        backwards = in_place and not backwards
        looks_ahead = discount if iteration > 1 else 0.0  # The first values are all 0.
        written = values if in_place else updated
        lowest, highest, gain = _backup(rows, rewards, looks_ahead, values, backwards, written, q, greedy)
        if backwards:
            continue
        middle, bound = _bounds(lowest, highest, horizons)
        rounding = _EPSILON * (_largest(written) * (1 + horizons[1]) + abs(middle))
        if not in_place:
            values, updated = updated, values
            stalled = bound < _NEAR_ROUNDING * rounding and iteration > progress_at + _PATIENCE_NEAR_ROUNDING
            if not bound + rounding > tolerance or stalled or iteration >= max_iterations:
                break
        if bound < progress / 2:
            progress_at, progress = iteration, bound
        short_cuts = short_cuts and iteration < progress_at + _PATIENCE  # Only plain sweeps are sure to converge.

        for state in range(states):
            if iteration == 1 or greedy[state] != followed[state]:
                followed[state], row = greedy[state], state * actions + np.int64(greedy[state])
                chain.rewards[state] = rewards[state, greedy[state]]
                follow(chain, state, columns, chances, starts[row], starts[row + 1], discount)

        gained = gain * horizons[1] / 2
        target = _ROUGHNESS * (gained if gained < bound and iteration > 1 else bound)
        finest = 0.7 * tolerance if 0.7 * tolerance > rounding else rounding
        last_stretch = target < finest or bound < _NEAR_ROUNDING * rounding
        target = finest if target < finest else target
        slow = False
        for count in range(_MOST_SWEEPS):
            lowest, highest = sweep(chain, values, updated)
            values, updated = updated, values
            last, bound = bound, _bounds(lowest, highest, horizons)[1]
            slow = short_cuts and bound > target and (mixes_slowly or (count > 1 and bound > _SLOW * last))
            if slow or bound <= target:
                break
        if room is not None and slow:
            refine(chain, updated, values, target / horizons[1], room)
        # The first policy looks no further than one step, and tells little about the later ones.
        mixes_slowly = short_cuts and (mixes_slowly or slow) and iteration > 1

    for state in range(states):
        result[state] = values[state] + middle
        for action in range(actions):
            q[state, action] += middle
    return bound + rounding, iteration
