"""Without a discount, values are finite only if episodes end (Bertsekas and Tsitsiklis's stochastic shortest paths).

So the solver starts from a policy that is sure to end them. A strictly better action keeps that so, unless some loop
gains reward for ever, and then there is no solution.
"""

import numpy as np
from scipy import sparse

from learning.batch.process import ROUNDING

_LEAST_COST = 1e-9  # of the dearest move's, so that even a free move leads nearer to the end


class Ending:
    """A process in which every state can end its episode for sure, and a policy that does so.

    It has one more action, to rest, which ends the episode at no reward. That is allowed where one could go on for ever
    at no reward. A state that is doomed to pay for ever only rests, and no allowed action leads to it.
    """

    def __init__(self, given: sparse.csr_matrix, rewards: np.ndarray) -> None:
        states, actions = rewards.shape
        moves, totals = given.tocoo(), given @ np.ones(states)
        rows, kept = moves.row + moves.row // actions, moves.data > 0
        chances = moves.data / np.where(totals < 1 - ROUNDING, 1, totals)[moves.row]
        self.matrix = sparse.csr_matrix((chances[kept], (rows[kept], moves.col[kept])), (rewards.size + states, states))
        rewards = np.column_stack([rewards, np.full(states, -np.inf)])
        self._restful = _closed(self.matrix, rewards == 0)
        rewards[self._restful.any(axis=1), -1] = 0

        usable, self.policy = _sure_to_end(self.matrix, rewards)
        self._doomed = ~usable.any(axis=1)
        if self._doomed.all() or (rewards[self._doomed] > 0).any():
            raise _endless(np.flatnonzero(self._doomed)[rewards[self._doomed].max(axis=1).argmax()])
        self.rewards = np.where(usable, rewards, -np.inf)
        self.rewards[self._doomed, -1], self.policy[self._doomed] = 0, actions

    def in_given_terms(self, values: np.ndarray, q: np.ndarray, policy: np.ndarray) -> tuple[np.ndarray, ...]:
        resting = policy == q.shape[1] - 1
        policy = np.where(resting, self._restful.argmax(axis=1), policy)
        return np.where(self._doomed, -np.inf, values), q[:, :-1], policy


def check_ends(chain: sparse.csr_matrix) -> None:
    """Of the transitions under one policy."""
    moves, ends = chain.tocoo(), _ends(chain)
    distances = _distances(moves.row, moves.col, np.ones(moves.nnz), np.where(ends, 1, np.inf))
    if np.isinf(distances).any():
        raise _endless(int(distances.argmax()))


def _endless(state: int) -> ValueError:
    return ValueError(
        f"with a discount of 1 episodes must end, but one from state {state} can go on for ever; "
        "lower the discount, or let a row of transitions sum to less than 1"
    )


def _ends(matrix: sparse.csr_matrix) -> np.ndarray:
    """The rows after which the episode may end."""
    return matrix @ np.ones(matrix.shape[1]) < 1 - ROUNDING


def _closed(matrix: sparse.csr_matrix, chosen: np.ndarray) -> np.ndarray:
    """As many of the chosen actions as lead only to states that have one of them."""
    while (leaving := chosen & (matrix @ ~chosen.any(axis=1) > 0).reshape(chosen.shape)).any():
        chosen = chosen & ~leaving
    return chosen


def _sure_to_end(matrix: sparse.csr_matrix, rewards: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The actions after which the episode can still be ended for sure, and a policy that does so.

    Where every move is certain it takes the cheapest way, and is the best already. Otherwise it takes the fewest moves.
    """
    usable, moves, ends = rewards > -np.inf, matrix.tocoo(), _ends(matrix).reshape(rewards.shape)
    sources, costs = moves.row // rewards.shape[1], np.ones(rewards.shape)
    if (matrix.data == 1).all():
        costs = np.where(usable, rewards.max(initial=0, where=ends) * ends - rewards, 0).clip(0)
        costs = costs.clip(_LEAST_COST * costs.max() or 1)
    while True:
        kept, last_costs = usable.flat[moves.row], costs.min(axis=1, initial=np.inf, where=usable & ends)
        distances = _distances(sources[kept], moves.col[kept], costs.flat[moves.row[kept]], last_costs)
        safe = _closed(matrix, usable & np.isfinite(distances)[:, None])
        if np.array_equal(safe, usable):
            break
        usable = safe
    # Any action that may come nearer to an end would do. The one that comes nearest on average ends soonest.
    nearer = ends.copy()
    nearer.flat[moves.row[distances[moves.col] < distances[sources]]] = True
    expected = costs + (matrix @ distances).reshape(rewards.shape)
    return usable, np.where(usable & nearer, expected, np.inf).argmin(axis=1)


def _distances(sources: np.ndarray, targets: np.ndarray, costs: np.ndarray, last_costs: np.ndarray) -> np.ndarray:
    """The cheapest way from each state to the end, by these moves. `last_costs` is that of ending in each state."""
    from scipy.sparse.csgraph import dijkstra  # Slow to import, and seldom needed.

    end = len(last_costs)
    sources, targets = np.append(sources, np.arange(end)), np.append(targets, np.full(end, end))
    order = np.argsort(targets)  # Built row by row, the graph keeps parallel moves apart, and does not sum them.
    starts = np.searchsorted(targets[order], np.arange(end + 2))
    backwards = sparse.csr_matrix((np.append(costs, last_costs)[order], sources[order], starts), (end + 1, end + 1))
    return dijkstra(backwards, indices=end)[:-1]
