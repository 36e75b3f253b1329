"""A team of Q-learning agents, each with a reward of its own and a view of part of the state.

The agents' tables are stacked in one array. `views` is (agents, states), and gives the row that each agent looks at in
each state of the whole robot. Hierarchical Q-learning and W-learning are two ways to choose among such agents.
"""

import numpy as np

from learning.jit import kernel
from learning.online import q_table


@kernel
def suggestions(q: np.ndarray, visits: np.ndarray, views: np.ndarray, states: np.ndarray) -> np.ndarray:
    """(agents, rows): the action that each agent would take."""
    actions = np.zeros((len(views), len(states)), np.int64)
    for agent in range(len(views)):
        for row in range(len(states)):
            actions[agent, row] = q_table.best_tried(q, visits, views[agent, states[row]])
    return actions


def update(
    q: np.ndarray,
    visits: np.ndarray,
    views: np.ndarray,
    states: np.ndarray,
    actions: np.ndarray,
    rewards: np.ndarray,
    next_states: np.ndarray,
    discount: float,
) -> None:
    """(21) and (22) of Vincent's survey: obeyed or not, each agent learns about the action that was taken.

    `rewards` is (agents, rows).
    """
    for view, reward in zip(views, rewards, strict=True):
        q_table.update(q, visits, view[states], actions, reward, view[next_states], discount, False)
