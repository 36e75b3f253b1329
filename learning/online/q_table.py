"""Tabular Q-learning (Watkins), equations (5), (7) and (8) of Vincent's survey.

The survey prints (5) with the maximum over the present state; it is over the next one. In (8), N counts the earlier
visits, so that the first update takes its target whole.
"""

import numpy as np

from learning.jit import kernel


@kernel
def update(
    q: np.ndarray,
    visits: np.ndarray,
    states: np.ndarray,
    actions: np.ndarray,
    rewards: np.ndarray,
    next_states: np.ndarray,
    discount: float,
    deterministic: bool,
) -> None:
    """Learn from each transition in turn. `q` and `visits` are (states, actions), and change in place."""
    for step in range(len(states)):
        state, action = states[step], actions[step]
        rate = 1.0 if deterministic else 1 / (1 + visits[state, action])  # (5) or (8)
        target = rewards[step] + discount * q[next_states[step]].max()
        q[state, action] = (1 - rate) * q[state, action] + rate * target  # (7)
        visits[state, action] += 1


@kernel
def best_tried(q: np.ndarray, visits: np.ndarray, state: int) -> int:
    """The best of the actions that were tried in this state. Of equals, and where none was, the last."""
    best, value = q.shape[1] - 1, -np.inf
    for action in range(q.shape[1]):
        if visits[state, action] > 0 and q[state, action] >= value:
            best, value = action, q[state, action]
    return best


@kernel
def best_tried_rows(q: np.ndarray, visits: np.ndarray, states: np.ndarray) -> np.ndarray:
    actions = np.empty(len(states), np.int64)
    for row in range(len(states)):
        actions[row] = best_tried(q, visits, states[row])
    return actions
