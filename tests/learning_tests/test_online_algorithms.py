import numpy as np
import pytest
from scipy.sparse import csr_matrix

from learning import value_iteration
from learning.online import critic, fuzzy, hedger, q_net, q_table, srv
from learning.online.replay import ReplayBuffer
from learning.online.sparse import Sparse
from learning.selection import mataric


def sparse(rows):
    return Sparse(np.indices(np.shape(rows))[1], np.array(rows, float))


def known_mdp(noisy, steps, discount=0.6):
    """Random transitions of a small decision process, and its exact Q values."""
    random = np.random.default_rng(0)
    chances = random.dirichlet(np.ones(5), (5, 2)) if noisy else np.eye(5)[random.integers(5, size=(5, 2))]
    rewards = random.random((5, 2))
    states, actions = random.integers(5, size=steps), random.integers(2, size=steps)
    after = (chances[states, actions].cumsum(axis=1) < random.random((steps, 1))).sum(axis=1)
    received = rewards[states, actions] + noisy * random.normal(0, 0.3, steps)
    return (states, actions, received, after), value_iteration(csr_matrix(chances.reshape(10, 5)), rewards, discount).q


@pytest.mark.parametrize(("noisy", "steps", "margin"), [(False, 2000, 1e-5), (True, 500_000, 0.04)])
def test_the_table_converges_to_value_iterations_answer(noisy, steps, margin):
    transitions, exact = known_mdp(noisy, steps)
    q = np.zeros((5, 2))
    q_table.update(q, np.zeros((5, 2)), transitions, 0.6, not noisy)
    assert q == pytest.approx(exact, abs=margin)


def test_the_networks_gradient_matches_finite_differences():
    random = np.random.default_rng(0)
    layers, state = (random.normal(size=(6, 4)), random.normal(size=(3, 7))), random.normal(size=(1, 3))
    moved = tuple(layer.copy() for layer in layers)
    q_net.update(moved, (state, np.array([1]), np.array([1e3]), state), 0.0, 1.0, 1.0)  # The error is cut to 1.
    for layer, after in zip(layers, moved, strict=True):
        for place in np.ndindex(layer.shape):
            sides = []
            for nudge in (1e-6, -2e-6, 1e-6):
                layer[place] += nudge
                sides.append(q_net.values(layers, state)[0, 1])
            assert after[place] - layer[place] == pytest.approx((sides[0] - sides[1]) / 2e-6, abs=1e-6)


def test_the_network_and_hedger_find_the_known_values():
    (states, actions, rewards, after), exact = known_mdp(False, 30_000)
    transitions = np.eye(5)[states], actions, rewards, np.eye(5)[after]
    layers = q_net.new_weights(5, 16, 2, np.random.default_rng(0))
    q_net.update(layers, transitions, 0.6, 0.02, 3.0)
    assert q_net.values(layers, np.eye(5)) == pytest.approx(exact, abs=0.01)
    memory = hedger.Memory.of(np.zeros((2, 8, 5)), np.zeros((2, 8)), np.zeros(2, np.int64), 0.3)
    hedger.update(memory, transitions, 0.6, 0.2)
    assert hedger.values(memory, np.eye(5)) == pytest.approx(exact, abs=0.01)
    assert memory.counts.tolist() == [5, 5]


def test_hedger_regresses_inside_the_hull_and_averages_outside():
    points = np.random.default_rng(0).random((200, 2))
    plane = points @ [3.0, -2.0]
    memory = hedger.Memory.of(points[None], plane[None], np.array([200]), 0.5)
    assert hedger.values(memory, np.array([[0.85, 0.2]]))[0, 0] == pytest.approx(2.15, abs=0.01)
    outside = np.array([2.0, 0.5])
    squared = ((points - outside) ** 2).sum(axis=1) / 0.25
    weights = np.exp(-squared) * (squared < squared.min() + 4)
    assert hedger.values(memory, outside[None])[0, 0] == pytest.approx(np.average(plane, weights=weights))


def test_mataric_sums_weighted_progress_and_events():
    received = mataric.reinforcement(np.array([[1.0, 0], [0, 2], [1, 1]]), np.array([0, -1, 0]), np.array([1, 0.5, 3]))
    totals, counts = np.zeros((2, 2, 2))
    mataric.update(totals, counts, np.array([1, 1, 1]), np.array([0, 1, 0]), received)
    assert totals[1].tolist() == [2.5, -2]
    assert mataric.appropriateness(totals, counts, np.array([1, 0])).tolist() == [[1.25, -2], [-np.inf, -np.inf]]


def test_an_srv_unit_finds_the_best_output_and_its_deviation_shrinks_as_reward_rises():
    random, unit = np.random.default_rng(0), srv.Unit(np.zeros(2), np.zeros(2), 1.0, 0.05)
    history = []
    for step in range(4000):
        inputs, best = sparse(np.eye(2)[[step % 2]]), (0.8, -0.5)[step % 2]
        output = srv.act(unit, inputs, 0, random.normal())
        history.append((np.exp(-4 * (output - best) ** 2), srv.deviation(unit, inputs, 0)))
        srv.reinforce(unit, inputs, 0, output, history[-1][0])
    (early_reward, early_deviation), (reward, deviation) = (
        np.mean(history[:50], axis=0),
        np.mean(history[-500:], axis=0),
    )
    assert unit.theta == pytest.approx([0.8, -0.5], abs=0.05)
    assert reward > 0.9 > 0.6 > early_reward and deviation < 0.15 < 0.5 < early_deviation


def push_cart(state, force):
    """The cart and pole of Barto, Sutton and Anderson, 20 ms on."""
    _, speed, angle, spin = state
    push = (force + 0.05 * spin**2 * np.sin(angle)) / 1.1
    swing = (9.8 * np.sin(angle) - np.cos(angle) * push) / (0.5 * (4 / 3 - 0.1 * np.cos(angle) ** 2 / 1.1))
    return state + 0.02 * np.array([speed, push - 0.05 * swing * np.cos(angle) / 1.1, spin, swing])


def test_an_srv_unit_with_a_critic_balances_a_pole():
    random, peaks = np.random.default_rng(0), np.linspace(-1, 1, 5)
    unit, values = srv.Unit(np.zeros(25), np.zeros(25), 10.0, 0.3, 0.8, 0.2), np.zeros(25)

    def inputs(state):
        return fuzzy.firing(state[None, 2:] / [0.21, 1.5], peaks)

    def steps_upright(learning):
        state = random.uniform(-0.05, 0.05, 4)
        for step in range(300):
            now = inputs(state)
            output = np.clip(srv.act(unit, now, 0, random.normal() if learning else 0), -1, 1)
            after = push_cart(state, 10 * output)
            upright = abs(after[2]) < 0.21
            if learning:
                worth = upright * (0.05 + 0.95 * inputs(after).times(values)[0])
                values[now.columns] += 0.3 * (worth - now.times(values)) * now.values
                srv.reinforce(unit, now, 0, output, worth)
            if not upright:
                return step
            state = after
        return 300

    assert steps_upright(False) < 80
    for _ in range(250):
        steps_upright(True)
    assert [steps_upright(False) for _ in range(5)] == [300] * 5


def test_fuzzy_rules_fire_by_the_product_of_triangles():
    rules, strengths = fuzzy.firing(np.array([[0.25, 5.0]]), np.array([0.0, 1.0, 2.0]))
    assert np.bincount(rules[0], strengths[0], 9).reshape(3, 3) == pytest.approx(np.outer([0.75, 0.25, 0], [0, 0, 1]))
    assert fuzzy.supervise(np.array([0, 0.2, 0.9]), 0.1, 0.3) == pytest.approx([0, 0.5, 1])


def test_fuzzy_rules_learn_the_outputs_that_a_critic_prefers():
    random, consequents = np.random.default_rng(0), np.zeros(2)
    judge = critic.Critic(*np.zeros((2, 2, 11)), np.linspace(-1, 1, 11), 0.0, 0.4, 0.5)
    strengths, outputs = np.eye(2)[np.arange(3000) % 2], random.uniform(-1, 1, 3000)
    rewards, inputs = -np.abs(outputs - strengths @ [0.6, -0.4]), sparse(strengths)
    critic.update(judge, inputs, outputs, rewards, inputs)
    fuzzy.update(consequents, inputs, judge, inputs, random.normal(0, 0.3, 3000), 0.1)
    assert consequents == pytest.approx([0.6, -0.4], abs=0.08)


def test_the_critic_reaches_the_exact_values_from_random_outputs():
    """One state, which pays its output. The best is 1 for ever, so Q = output + discount / (1 - discount)."""
    judge = critic.Critic(*np.zeros((2, 1, 3)), np.array([-1.0, 0, 1]), 0.5, 0.4, 2.0)
    inputs, outputs = sparse(np.ones((2000, 1))), np.random.default_rng(0).uniform(-1, 1, 2000)
    critic.update(judge, inputs, outputs, outputs, inputs)
    assert judge.weights[0] == pytest.approx([0, 1, 2], abs=1e-3)
    best = critic.evaluate(judge, inputs, 0, values := np.zeros(3))
    assert [critic.merit(judge, values, best, output) for output in (1, 0.5)] == pytest.approx([1, np.exp(-0.25)], 1e-3)


def test_replay_keeps_only_the_latest():
    replay = ReplayBuffer(3)
    for start in (0, 2, 4):
        replay.add(np.arange(start, start + 2))
    assert set(replay.sample(100, np.random.default_rng(0))[0]) == {3, 4, 5}
