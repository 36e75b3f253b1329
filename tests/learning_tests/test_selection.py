import numpy as np
import pytest

from learning.selection import maes_brooks, teams


def contest(rewards):
    """One state and three actions. Each agent has a row of rewards, and learns its Q values from every action."""
    rewards, agents = np.array(rewards, float), np.arange(len(rewards))
    team = teams.Team(*np.zeros((2, *rewards.shape)), *np.zeros((2, 1, len(agents))), agents[:, None], agents)
    actions, states = np.tile(np.arange(3), 300), np.zeros(900, int)
    transitions = states, actions, np.vstack([rewards, rewards.sum(axis=0)]).T[actions].copy(), states
    teams.update_agents(team, agents, transitions, 0.0)
    assert team.q == pytest.approx(rewards)
    return team, transitions


def test_w_is_what_an_agent_loses_by_the_leader_and_the_greatest_loss_wins():
    team, transitions = contest([[3, 2, 0], [0, 5, 4], [0, 0.5, 1]])
    for _ in range(10):
        teams.update_w(team, transitions, 0.0, 0.005)
    # The second leads. Obeying its rival, the first, would cost it 5.
    assert team.claims[0] == pytest.approx([3 - 2, 5 - 0, 1 - 0.5], abs=0.01)


def test_the_hierarchical_switch_learns_the_worth_of_obeying_each_agent():
    team, transitions = contest([[3, 2, 0], [0, 1, 4]])
    teams.update_switch(team, transitions, 0.2)
    assert team.claims[0] == pytest.approx([3 + 0.2 * 5, 4 / (1 - 0.2)], abs=0.05)


def test_the_correlation_is_the_phi_coefficient_and_reliability_the_least_consistency():
    tally = np.array([[30.0, 10], [5, 55]])
    pairs = np.repeat([[1, 1], [1, 0], [0, 1], [0, 0]], tally.ravel().astype(int), axis=0)
    phi = np.corrcoef(pairs.T)[0, 1]
    assert maes_brooks.correlation(tally) == pytest.approx(phi)
    assert maes_brooks.correlation(np.array([[3.0, 4], [0, 0]])) == 0
    tables = np.array([tally, [[14, 9], [21, 9]]])
    assert maes_brooks.relevance(tables) == pytest.approx(phi - maes_brooks.correlation(tables[1]))
    assert maes_brooks.reliability(tables) == pytest.approx(21 / 35)


def falls(up):
    """Legs 0 to 5 go round the body. It falls when two neighbours are in the air."""
    return (up & np.roll(up, 1)).any()


def walk(tables, random, steps, randomness):
    """Each leg has a behaviour that swings it for two steps, and its conditions are which legs are in the air."""
    swinging, seen = np.zeros(6, int), []
    for step in range(steps):
        leg = step % 6
        up = swinging > 0
        own = tables._make(table[leg : leg + 1] for table in tables)
        ready = maes_brooks.select(own, up[None], 0.6)[0] == 0
        swings = random.random() < 0.3 if random.random() < randomness else ready
        swinging[leg] = 5 * swings
        fell = falls(swinging > 0)
        if randomness:
            feedback = np.array([[swings and not fell, fell]])
            maes_brooks.update(own, up[None], np.array([[swings]]), feedback, maes_brooks.Standards())
        seen.append(((swinging == 0).sum(), fell, swings))
        swinging = (swinging - 1).clip(0) * (not fell)
    return np.array(seen).T


@pytest.mark.parametrize("seed", range(5))
def test_six_legs_learn_a_gait_that_keeps_three_down(seed):
    random, tables = np.random.default_rng(seed), maes_brooks.Tables.blank(6, 6)
    _, clumsy, _ = walk(tables, random, 600, 1.0)
    walk(tables, random, 15_000, 0.7)
    down, fell, swings = walk(tables, random, 600, 0.0)
    assert clumsy.mean() > 0.03
    assert down.min() >= 3 and not fell.any() and swings.mean() >= 1 / 3
    assert all(tables[0][leg, leg - 1] == maes_brooks.OFF for leg in range(6))


def test_with_none_ready_the_behaviour_that_did_least_harm_there_runs():
    preconditions, _, monitors = tables = maes_brooks.Tables.blank(3, 1)
    preconditions[:], on = maes_brooks.OFF, np.array([[True]])
    monitors[:, 0, 1, :, 0] = [[80, 20], [30, 70], [1, 99]]
    preconditions[2] = 0  # The third is ready, but never does any good.
    assert maes_brooks.select(tables, on, 0.0)[0] == -1
    assert maes_brooks.least_harmful(tables, on)[0] == 1
