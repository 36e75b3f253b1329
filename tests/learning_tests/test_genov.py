import numpy as np
import pytest
from scipy.sparse import csr_matrix

from learning import value_iteration
from learning.batch import genov


def test_one_update_moves_the_winner_and_its_neighbours_only():
    expected = np.arange(25.0).reshape(5, 5, 1)
    templates, winners = genov.organise(np.array([[12.2]]), np.array([0]), expected, np.array([0.5]), 1.0)
    expected[1:4, 1:4] += 0.5 * (12.2 - expected[1:4, 1:4])
    assert templates == pytest.approx(expected) and winners.tolist() == [12]


def test_many_updates_agree_with_the_rule_as_printed():
    random = np.random.default_rng(0)
    samples, expected, rates = random.random((200, 3)), random.random((3, 7, 3)), np.geomspace(0.5, 0.05, 200)
    templates, winners = genov.organise(samples, np.arange(200), expected, rates, 0.4)
    activity = np.zeros(21)
    for sample, rate, winner in zip(samples, rates, winners, strict=True):
        assert winner == np.square(expected - sample).sum(axis=2).argmin()
        row, col = divmod(winner, 7)
        pulls = np.zeros((3, 7, 1))
        pulls[max(row - 1, 0) : row + 2, max(col - 1, 0) : col + 2], pulls[row, col] = 0.4 * rate, rate
        expected += pulls * (sample - expected)
        activity = 0.9 * activity + 0.1 * (np.arange(21) == winner)
    assert templates == pytest.approx(expected, abs=1e-5)
    assert genov.activity(winners, 21, 0.1) == pytest.approx(activity)


def test_a_random_walk_gives_even_activity_and_short_steps():
    walk = np.random.default_rng(0).normal(0, 0.04, (40_000, 2)).cumsum(axis=0)
    samples = np.abs(walk % 2 - 1)
    online = genov.train_online_map(
        samples, 8, 8, steps=80_000, rates=(0.3, 0.005), neighbour_share=1, activity_rate=1e-4
    )
    assert online.activity.sum() == pytest.approx(1, abs=0.01) and online.activity.min() > 0.002
    assert online.step_histograms.sum(axis=2).tolist() == [[1000, 1000], [1000, 1000]]
    assert online.step_histograms[1, :, 6:9].sum() > 1850
    assert online.map.quality(samples).quantisation_error < 0.08


def test_the_moving_average_is_the_mean_at_first_and_forgets_later():
    averages, counts = genov.moving_averages(np.array([0, 0, 0, 2]), np.array([2.0, 4.0, 7.0, 5.0]), 3, 0.5)
    assert averages.tolist() == [5, 0, 5] and counts.tolist() == [3, 0, 1]


def test_mean_next_positions_lie_between_units():
    positions, _ = genov.mean_next_positions(np.array([0, 0]), np.array([1, 1]), np.array([1, 5]), (3, 3, 2), 0.01)
    assert positions[0, 1].tolist() == [0.5, 1.5]
    assert positions[7, 0].tolist() == [2, 1]  # never tried, so it stays


def test_radial_transitions_take_the_four_surrounding_units():
    units, chances = genov.radial_transitions(np.array([[0.5, 1.5], [2.0, 2.0]]), 3, 3, 1.0)
    assert units.tolist() == [[1, 2, 4, 5], [4, 5, 7, 8]]
    corner = np.exp([-1, -0.5, -0.5, 0])
    assert chances == pytest.approx(np.array([[0.25] * 4, corner / corner.sum()]))


def test_q_iteration_agrees_with_value_iteration():
    random = np.random.default_rng(0)
    units, chances = genov.radial_transitions(random.uniform(0, 3, (16, 3, 2)), 4, 4, 0.5)
    rewards = random.normal(size=16)
    q, bound, _ = genov.q_iteration(units, chances, rewards, np.ones((16, 3), bool), 0.5, 0.9, 1e-8)
    matrix = csr_matrix((chances.ravel(), units.ravel(), np.arange(0, 193, 4)), shape=(48, 16))
    assert bound <= 1e-8
    assert q.max(axis=1) == pytest.approx(value_iteration(matrix, np.tile(rewards, (3, 1)).T, 0.9).values, abs=1e-5)


def test_policies_are_valued_by_the_counted_moves():
    # Action 1 changes the state and action 0 keeps it. State 1 pays.
    states, actions, successors = np.array([[0, 0, 1, 1], [0, 1, 0, 1], [0, 1, 1, 0]])
    choices = np.array([[1, 1, 0, 0], [0, 0, 1, 1]])
    values = genov.policy_values(choices, 0.5, states, successors, actions, successors * 1.0)
    assert values == pytest.approx([(1 + 2) / 2, (0 + 1) / 2])
