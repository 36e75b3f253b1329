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
