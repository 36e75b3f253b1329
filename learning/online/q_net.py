"""Q-learning with a backpropagation network in place of the table: (9) of Vincent's survey.

One hidden layer of tanh units. Departures: the network has an output for each action instead of an input for the
action, so one pass gives all the values; and the error is clipped, so that one large reward cannot upset the weights.
"""

import numpy as np

from learning.jit import kernel


def new_weights(inputs: int, hidden: int, actions: int, random: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """The last column of each layer is its bias."""
    return random.normal(0, 1, (hidden, inputs + 1)), np.zeros((actions, hidden + 1))


@kernel
def _layer(weights: np.ndarray, inputs: np.ndarray) -> np.ndarray:
    sums = weights[:, -1].copy()
    for unit in range(len(weights)):
        for column in range(len(inputs)):
            sums[unit] += weights[unit, column] * inputs[column]
    return sums


@kernel
def values(first: np.ndarray, second: np.ndarray, states: np.ndarray) -> np.ndarray:
    q = np.empty((len(states), len(second)))
    for row in range(len(states)):
        for action, value in enumerate(_layer(second, np.tanh(_layer(first, states[row])))):
            q[row, action] = value
    return q


@kernel
def add_gradient(first: np.ndarray, second: np.ndarray, state: np.ndarray, action: int, amount: float) -> None:
    """Add `amount` times the gradient of Q(state, action) to the weights."""
    hidden = np.tanh(_layer(first, state))
    for unit in range(len(hidden)):
        back = amount * second[action, unit] * (1 - hidden[unit] ** 2)
        for column in range(len(state)):
            first[unit, column] += back * state[column]
        first[unit, -1] += back
        second[action, unit] += amount * hidden[unit]
    second[action, -1] += amount


@kernel
def update(
    first: np.ndarray,
    second: np.ndarray,
    states: np.ndarray,
    actions: np.ndarray,
    rewards: np.ndarray,
    next_states: np.ndarray,
    discount: float,
    rate: float,
    largest_error: float,
) -> None:
    """Train towards the target of (7), one transition at a time."""
    for step in range(len(states)):
        target = rewards[step] + discount * values(first, second, next_states[step : step + 1]).max()
        error = target - values(first, second, states[step : step + 1])[0, actions[step]]
        add_gradient(first, second, states[step], actions[step], rate * min(max(error, -largest_error), largest_error))
