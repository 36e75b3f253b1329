import itertools

import numpy as np
import pytest
from hypothesis import given, strategies as st
from scipy.sparse import csr_matrix
from scipy.sparse.csgraph import dijkstra

from learning import value_iteration


def test_a_case_solved_by_hand():
    # State 0 can stay for 1 a step, or move for nothing to state 1, which pays 2 a step for ever.
    transitions = csr_matrix([[1, 0], [0, 1], [0, 1], [0, 1]])
    solution = value_iteration(transitions, [[1, 0], [2, 2]], 0.9)
    assert solution.values == pytest.approx([18, 20], abs=1e-6)
    assert solution.policy[0] == 1 and solution.converged


@given(st.integers(0, 10_000), st.sampled_from([0, 0.5, 0.99]), st.booleans(), st.sampled_from([1e-2, 1e-7]))
def test_values_are_within_the_tolerance_of_the_best_of_all_policies(seed, discount, episodes_end, tolerance):
    random = np.random.default_rng(seed)
    states, actions = random.integers(1, 6), random.integers(1, 4)
    chances = random.random((states, actions, states)) ** 8
    chances[chances < 0.5 * chances.max(axis=2, keepdims=True)] = 0
    chances /= chances.sum(axis=2, keepdims=True)
    if episodes_end:
        chances *= random.choice([0, 0.7, 1, 1], (states, actions, 1))
    rewards, every = random.normal(size=(states, actions)), np.arange(states)
    exact = np.max(
        [
            np.linalg.solve(np.eye(states) - discount * chances[every, choice], rewards[every, choice])
            for choice in itertools.product(range(actions), repeat=states)
        ],
        axis=0,
    )
    solution = value_iteration(csr_matrix(chances.reshape(-1, states)), rewards, discount, tolerance)
    assert solution.converged
    assert solution.values == pytest.approx(exact, abs=tolerance + 1e-9)


@pytest.mark.parametrize("seed", range(12))
@pytest.mark.parametrize("discount", [0.99, 0.999])
def test_slowly_mixing_problems_are_solved_in_few_backups(seed, discount):
    random, states, actions, moves = np.random.default_rng(seed), 200, 3, 1 + seed % 4
    # Corridors and rings, with loops, repeated columns and, for some, ends of episodes.
    columns = (np.arange(states).repeat(actions * moves) + random.integers(-1, 3, states * actions * moves)) % states
    chances = random.dirichlet(np.ones(moves), states * actions)
    chances *= random.random((len(chances), 1)) > 0.02 * (seed % 3)
    transitions = csr_matrix((chances.ravel(), columns, np.arange(0, chances.size + 1, moves)), (len(chances), states))
    rewards, every = random.normal(size=(states, actions)), np.arange(states)
    solution = value_iteration(transitions, rewards, discount)
    dense = transitions.toarray().reshape(states, actions, states)
    exact = np.linalg.solve(np.eye(states) - discount * dense[every, solution.policy], rewards[every, solution.policy])
    assert (rewards + discount * dense @ exact).max(axis=1) == pytest.approx(exact, abs=1e-9, rel=0)
    assert np.abs(solution.values - exact).max() <= solution.error_bound + 1e-9
    assert solution.converged and solution.iterations < 100


@pytest.mark.parametrize("discount", [0.5, 0.99])
def test_a_tolerance_below_rounding_is_soon_given_up(discount):
    random = np.random.default_rng(0)
    transitions, rewards = csr_matrix(random.dirichlet(np.full(30, 0.1), 60)), random.normal(size=(30, 2))
    solution = value_iteration(transitions, rewards, discount, 1e-20)
    assert not solution.converged and 0 < solution.error_bound < 1e-10 and solution.iterations < 100


def test_running_out_of_iterations_is_reported():
    ring = csr_matrix((np.eye(50) + np.roll(np.eye(50), 1, axis=1)) / 2)  # Certain moves would need no iterations.
    solution = value_iteration(ring, np.arange(50)[:, None], 0.999, max_iterations=1)
    assert not solution.converged and solution.error_bound > 1


@pytest.mark.parametrize(
    ("transitions", "rewards", "discount", "complaint"),
    [
        ([[1, 0], [0.7, 0.7]], [[0], [0]], 0.9, "state 1, action 0"),
        ([[1, 0], [-0.5, 1]], [[0], [0]], 0.9, "state 1, action 0"),
        ([[1, 0]], [[0], [0]], 0.9, "shape"),
        ([[1]], [[np.nan]], 0.9, "rewards"),
        ([[1]], [[0]], 1.01, "discount"),
        ([[1]], [[-1]], 1, "discount of 1.*state 0"),
        ([[0, 0], [0, 0], [0, 0], [0, 1]], [[0, 0], [5, 1]], 1, "discount of 1.*state 1"),
        ([[0, 1], [0, 1]], [[0], [-np.inf]], 0.9, "state 1 has no allowed action"),
        ([[1]], np.ma.masked_all((1, 1)), 0.9, "row 0, column 0 of the rewards is masked"),
    ],
)
def test_bad_problems_are_refused(transitions, rewards, discount, complaint):
    with pytest.raises(ValueError, match=complaint):
        value_iteration(csr_matrix(transitions), rewards, discount)


def test_dense_transitions_and_a_forbidden_action():
    # Puterman's example 6.2.1. The forbidden action's row may hold anything.
    transitions = [[[0.5, 0.5], [0, 1]], [[0, 1], [np.nan, 7]]]
    for given_as in (transitions, np.reshape(transitions, (4, 2)), csr_matrix(np.reshape(transitions, (4, 2)))):
        solution = value_iteration(given_as, [[5, 10], [-1, -np.inf]], 0.95)
        assert solution.values == pytest.approx([(5 - 5.5 * 0.95) / (0.525 * 0.05), -20], abs=1e-6)
        assert solution.policy.tolist() == [0, 0] and solution.q[1, 1] == -np.inf


def test_the_gambler_with_absorbing_ends_and_no_discount():
    transitions, rewards = np.zeros((101, 51, 101)), np.full((101, 51), -np.inf)
    for capital in range(101):
        for stake in range(min(capital, 100 - capital) + 1):  # A stake of 0 ties with the best, and never wins.
            transitions[capital, stake, capital + stake] += 0.4
            transitions[capital, stake, capital - stake] += 0.6
            rewards[capital, stake] = 0.4 * (stake > 0 and capital + stake == 100)
    solution = value_iteration(transitions, rewards, 1)
    assert solution.converged and solution.values[[0, 25, 50, 75]] == pytest.approx([0, 0.16, 0.4, 0.64])
    assert solution.policy[1:100].min() > 0


def followed(chances, rewards, discount):
    """The sum of a chain's rewards over 2**30 steps, by doubling."""
    chances = discount * chances
    for _ in range(30):
        rewards, chances = rewards + chances @ rewards, chances @ chances
    return np.where(rewards < -1e5, -np.inf, rewards)


@given(st.integers(0, 10_000), st.sampled_from([1, 2]), st.sampled_from([1, 1, 0.999]), st.sampled_from([0, 0.5]))
def test_ends_traps_and_free_loops_give_the_best_of_all_policies(seed, successors, discount, least_cost):
    random = np.random.default_rng(seed)
    states, actions = random.integers(2, 6), random.integers(1, 4)
    every, targets = np.arange(states), random.integers(states, size=(successors, states, actions))
    chances = np.eye(states)[targets].mean(axis=0)
    rewards = -least_cost - random.integers(3, size=(states, actions))
    rewards = np.where((random.random(rewards.shape) < 0.2) & (np.arange(actions) > 0), -np.inf, rewards)
    chances[0, 0], rewards[0, 0] = 0, random.normal(0, 3)

    def worth(policy):
        return followed(chances[every, policy], rewards[every, policy], discount)

    choices = itertools.product(*(np.flatnonzero(allowed) for allowed in rewards > -np.inf))
    exact = np.max([worth(choice) for choice in choices], axis=0)
    solution = value_iteration(chances, rewards, discount)
    assert solution.converged and solution.values == pytest.approx(exact, abs=1e-6)
    assert worth(solution.policy) == pytest.approx(exact, abs=1e-5)


def test_a_plan_of_certain_moves_takes_one_pass_and_matches_scipys_distances():
    random, states, actions = np.random.default_rng(0), 3000, 2
    targets, costs = random.integers(states, size=(states, actions)), random.uniform(1, 3, (states, actions))
    targets[:, 1], targets[-10:] = (targets[:, 0] + 1) % states, [states - 1, states - 2]  # The last ten are shut in.
    graph = csr_matrix((costs.ravel(), targets.ravel(), np.arange(0, costs.size + 1, actions)), (states, states))
    transitions = csr_matrix((np.ones(costs.size), targets.ravel(), np.arange(costs.size + 1)), (costs.size, states))
    transitions.data[: 5 * actions], costs[:5] = 0, 0
    transitions.eliminate_zeros()
    solution = value_iteration(transitions, -costs, 1)
    assert -solution.values == pytest.approx(dijkstra(graph.T, indices=range(5), min_only=True))
    assert solution.converged and solution.iterations == 1 and 10 <= np.isinf(solution.values).sum() < states / 2
    nearly = value_iteration(transitions, -costs, 0.9999)
    assert nearly.converged and nearly.iterations < 20
