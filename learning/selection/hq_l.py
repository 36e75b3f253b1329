"""The switch of Lin's hierarchical Q-learning: Q(state, agent), learned from the whole robot's reward.

Departure: a step counts for every agent that suggested its action, whoever chose it. So any log can teach the switch.
"""

import numpy as np

from learning.online import q_table


def update(
    switch: np.ndarray,
    visits: np.ndarray,
    states: np.ndarray,
    obeyed: np.ndarray,
    rewards: np.ndarray,
    next_states: np.ndarray,
    discount: float,
) -> None:
    """`switch` and `visits` are (states, agents), and change in place. `obeyed` is (agents, rows) of booleans."""
    rows, agents = np.divmod(np.flatnonzero(obeyed.T), len(obeyed))
    q_table.update(switch, visits, states[rows], agents, rewards[rows], next_states[rows], discount, False)
