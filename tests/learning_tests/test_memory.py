import numpy as np
import pytest

from learning import train_aravq
from learning.online import adam, advantage, lstm


def test_aravq_finds_the_plateaus_of_a_noisy_series():
    levels, order = np.array([[0, 0], [1, 0], [1, 1]]), [0, 1, 2, 1, 0]
    series = levels[order].repeat(40, axis=0) + np.random.default_rng(0).normal(0, 0.03, (200, 2))
    series[100] = 9  # A glitch is not stable, so it is no event.
    found = train_aravq(series, stability=0.15, novelty=0.3, window=4)
    assert np.abs(found.models - levels).max() < 0.1
    assert found.events(series).tolist() == [3, 43, 83, 123, 163]
    assert found.states(series)[found.events(series)].tolist() == order
    assert found.states(np.full((4, 2), [5.0, 6.0])).tolist() == [-1, -1, -1, 2]  # the nearest, and no new model


@pytest.mark.parametrize(
    ("limits", "cause"),
    [((0, 1), "positive"), ((1e-9, 1), "raise stability"), ((1, 1, 5000), "window"), ((9, 1e-9, 1), "over 1000")],
)
def test_aravq_names_a_limit_that_cannot_work(limits, cause):
    with pytest.raises(ValueError, match=cause):
        train_aravq(np.random.default_rng(0).random((2000, 2)), *limits)


def test_the_lstm_gradient_matches_finite_differences():
    random = np.random.default_rng(0)
    weights = [random.normal(0, 0.7, layer.shape) for layer in lstm.new_weights(3, 4, 2, random)]
    series, errors = random.normal(size=(7, 3)), random.normal(size=(7, 2))
    gradients = lstm.backward(*weights, series, *lstm.forward(*weights, series)[1:], errors)
    for layer, gradient in zip(weights, gradients, strict=True):
        for place in np.ndindex(layer.shape):
            sides = []
            for nudge in (1e-6, -2e-6):
                layer[place] += nudge
                sides.append((lstm.forward(*weights, series)[0] * errors).sum())
            layer[place] += 1e-6
            assert gradient[place] == pytest.approx((sides[0] - sides[1]) / 2e-6, abs=1e-7)


def test_advantage_learning_carries_a_cue_down_a_corridor_and_reaches_the_values_of_equation_19():
    def trial(cue, action, length):
        inputs, taken, rewards = np.zeros((length, 2)), np.ones((length, 2), bool), np.zeros(length)
        inputs[0, 0], inputs[-1, 1] = 2 * cue - 1, 1
        taken[-1], rewards[-1] = np.arange(2) == action, 1 if action == cue else 0
        return advantage.Trial(inputs, taken, rewards)

    random, rates = np.random.default_rng(0), advantage.Rates(kappa=0.5)
    gates, readout = map(adam.Weights.starting_at, lstm.new_weights(2, 4, 2, random))
    for _ in range(20_000):
        advantage.replay(gates, readout, trial(*random.integers(2, size=2), random.integers(3, 10)), rates)
    # The best action is worth 1, and the other 1 + (0 - 1) / kappa.
    for cue, expected in enumerate([[1, -1], [-1, 1]]):
        values = lstm.forward(gates.values, readout.values, trial(cue, 0, 7).inputs)[0][-1]
        assert values == pytest.approx(expected, abs=0.15)
