import itertools

import numpy as np
import pytest
from hypothesis import given, strategies as st
from scipy.sparse import csr_matrix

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
    ring = csr_matrix(np.roll(np.eye(50), 1, axis=1))
    solution = value_iteration(ring, np.arange(50)[:, None], 0.999, max_iterations=1)
    assert not solution.converged and solution.error_bound > 1


@pytest.mark.parametrize(
    ("transitions", "rewards", "discount", "complaint"),
    [
        ([[1, 0], [0.7, 0.7]], [[0], [0]], 0.9, "state 1, action 0"),
        ([[1, 0], [-0.5, 1]], [[0], [0]], 0.9, "state 1, action 0"),
        ([[1, 0]], [[0], [0]], 0.9, "shape"),
        ([[1]], [[np.nan]], 0.9, "rewards"),
        ([[1]], [[0]], 1, "discount"),
    ],
)
def test_bad_problems_are_refused(transitions, rewards, discount, complaint):
    with pytest.raises(ValueError, match=complaint):
        value_iteration(csr_matrix(transitions), rewards, discount)
