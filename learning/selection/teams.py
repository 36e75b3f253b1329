"""A team of Q-learning agents, each with its own reward and view of the state, and two ways to choose among them.

Lin's hierarchical Q-learning has a switch, Q(state, agent), which learns from the whole robot's reward. Departure: a
step counts for every agent that suggested its action, whoever chose it. So any log can teach the switch.

In Humphrys' W-learning the agent with most to lose has its way. Departures: the rate 1, 1/2, 1/3... has a floor, since
the Q values that W is made of are still moving. And the leader learns too when exploration obeys its strongest rival.
Otherwise one unlucky first sample would let it lead for ever.

The numbers are those of Vincent's survey. A row of rewards has one for each agent, and last the whole robot's.
"""

from typing import NamedTuple

import numpy as np

from learning.jit import in_order, kernel
from learning.online import q_table
from learning.online.q_table import Transitions


class Team(NamedTuple):
    """The first four change in place."""

    q: np.ndarray  # the agents' tables, stacked
    visits: np.ndarray
    claims: np.ndarray  # (states, at least the members): the switch's Q values, or the W values
    counts: np.ndarray  # of the updates to each claim
    views: np.ndarray  # (agents, states): the row of `q` that an agent looks at in each state of the whole robot
    members: np.ndarray  # the numbers of the agents that compete


@in_order
def suggestion(team: Team, member: int, state: int) -> int:
    return q_table.best_tried(team.q, team.visits, team.views[team.members[member], state])


@kernel
def choose(team: Team, states: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The leading member in each state, and its action. The first leads until its own claim has been measured."""
    leaders, actions = np.zeros(len(states), np.int64), np.zeros(len(states), np.int64)
    for row, state in enumerate(states):
        for member in range(len(team.members) if team.counts[state, 0] > 0 else 0):
            if team.counts[state, member] > 0 and team.claims[state, member] > team.claims[state, leaders[row]]:
                leaders[row] = member
        actions[row] = suggestion(team, leaders[row], state)
    return leaders, actions


@kernel
def update_agents(team: Team, learners: np.ndarray, transitions: Transitions, discount: float) -> None:
    """(21) and (22): obeyed or not, each of these agents learns about the action that was taken."""
    states, actions, _, _ = transitions
    for agent in learners:
        for row in range(len(states)):
            target = _outcome(team, agent, transitions, row, discount)
            q_table.learn(team.q, team.visits, team.views[agent, states[row]], actions[row], target, False)


@kernel
def update_switch(team: Team, transitions: Transitions, discount: float) -> None:
    states, actions, rewards, next_states = transitions
    switch = team.claims[:, : len(team.members)]
    for row, state in enumerate(states):
        for member in range(len(team.members)):
            if suggestion(team, member, state) == actions[row]:
                target = rewards[row, -1] + discount * q_table.value(switch, next_states[row])
                q_table.learn(team.claims, team.counts, state, member, target, False)


@kernel
def update_w(team: Team, transitions: Transitions, discount: float, slowest_rate: float) -> None:
    states, actions, _, _ = transitions
    for row, state in enumerate(states):
        leader = _strongest(team, state, -1)
        rival = _strongest(team, state, leader)
        for member, agent in enumerate(team.members):
            instead = rival if member == leader else leader
            if instead >= 0 and suggestion(team, instead, state) == actions[row]:
                hoped = team.q[team.views[agent, state], suggestion(team, member, state)]
                loss = hoped - _outcome(team, agent, transitions, row, discount)
                team.counts[state, member] += 1
                rate = max(1 / team.counts[state, member], slowest_rate)
                team.claims[state, member] += rate * (loss - team.claims[state, member])  # (25)


@in_order
def _outcome(team: Team, agent: int, transitions: Transitions, row: int, discount: float) -> float:
    """What one transition was worth to an agent."""
    _, _, rewards, next_states = transitions
    return rewards[row, agent] + discount * q_table.value(team.q, team.views[agent, next_states[row]])


@in_order
def _strongest(team: Team, state: int, left_out: int) -> int:
    """(23), or -1 if there is no other member."""
    best = -1
    for member in range(len(team.members)):
        if member != left_out and (best < 0 or team.claims[state, member] > team.claims[state, best]):
            best = member
    return best
