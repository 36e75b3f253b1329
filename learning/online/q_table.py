"""Tabular Q-learning (Watkins), equations (5), (7) and (8) of Vincent's survey.

The survey prints (5) with the maximum over the present state; it is over the next one. In (8), N counts the earlier
visits, so that the first update takes its target whole.
"""

import numpy as np

from learning.jit import in_order, kernel

Transitions = tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]  # states, actions, rewards and next states


@kernel
def update(q: np.ndarray, visits: np.ndarray, transitions: Transitions, discount: float, deterministic: bool) -> None:
    """Learn from each transition in turn. `q` and `visits` are (states, actions), and change in place."""
    states, actions, rewards, next_states = transitions
    for step in range(len(states)):
        target = rewards[step] + discount * value(q, next_states[step])
        learn(q, visits, states[step], actions[step], target, deterministic)


@in_order
def learn(q: np.ndarray, visits: np.ndarray, state: int, action: int, target: float, deterministic: bool) -> None:
    rate = 1.0 if deterministic else 1 / (1 + visits[state, action])  # (5) or (8)
    q[state, action] = (1 - rate) * q[state, action] + rate * target  # (7)
    visits[state, action] += 1


@in_order
def value(q: np.ndarray, state: int) -> float:
    best = -np.inf
    for action in range(q.shape[1]):
        best = max(best, q[state, action])
    return best


@in_order
def best_tried(q: np.ndarray, visits: np.ndarray, state: int) -> int:
    """The best of the actions that were tried in this state. Of equals, and where none was, the last."""
    best, highest = q.shape[1] - 1, -np.inf
    for action in range(q.shape[1]):
        if visits[state, action] > 0 and q[state, action] >= highest:
            best, highest = action, q[state, action]
    return best


@kernel
def best_tried_rows(q: np.ndarray, visits: np.ndarray, states: np.ndarray) -> np.ndarray:
    actions = np.empty(len(states), np.int64)
    for row in range(len(states)):
        actions[row] = best_tried(q, visits, states[row])
    return actions
