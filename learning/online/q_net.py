"""Q-learning with a backpropagation network in place of the table: (9) of Vincent's survey.

One hidden layer of tanh units. Departures: the network has an output for each action instead of an input for the
action, so one pass gives all the values; and the error is clipped, so that one large reward cannot upset the weights.
"""

import numpy as np

from learning.jit import in_order, kernel
from learning.online.q_table import Transitions, value

Layers = tuple[np.ndarray, np.ndarray]  # The last column of each is its bias.


def new_weights(inputs: int, hidden: int, actions: int, random: np.random.Generator) -> Layers:
    return random.normal(0, 1, (hidden, inputs + 1)), np.zeros((actions, hidden + 1))


@kernel
def values(layers: Layers, states: np.ndarray) -> np.ndarray:
    hidden, q = np.zeros(len(layers[0])), np.zeros((len(states), len(layers[1])))
    for row in range(len(states)):
        _forward(layers, states[row], hidden, q[row])
    return q


@kernel
def update(layers: Layers, transitions: Transitions, discount: float, rate: float, largest_error: float) -> None:
    """Train towards the target of (7), one transition at a time."""
    (first, second), (states, actions, rewards, next_states) = layers, transitions
    hidden, q = np.zeros(len(first)), np.zeros((2, len(second)))
    for step, action in enumerate(actions):
        _forward(layers, next_states[step], hidden, q[1])
        _forward(layers, states[step], hidden, q[0])
        error = rewards[step] + discount * value(q, 1) - q[0, action]
        amount = rate * min(max(error, -largest_error), largest_error)
        for unit in range(len(hidden)):  # Add that amount of the gradient.
            back = amount * second[action, unit] * (1 - hidden[unit] ** 2)
            for column in range(states.shape[1]):
                first[unit, column] += back * states[step, column]
            first[unit, -1] += back
            second[action, unit] += amount * hidden[unit]
        second[action, -1] += amount


@in_order
def _forward(layers: Layers, state: np.ndarray, hidden: np.ndarray, q: np.ndarray) -> None:
    _layer(layers[0], state, hidden)
    for unit in range(len(hidden)):
        hidden[unit] = 1 - 2 / (np.exp(2 * hidden[unit]) + 1)  # This is tanh, at a third of the cost.
    _layer(layers[1], hidden, q)


@in_order
def _layer(weights: np.ndarray, inputs: np.ndarray, sums: np.ndarray) -> None:
    for unit in range(len(weights)):
        total = weights[unit, -1]
        for column in range(len(inputs)):
            total += weights[unit, column] * inputs[column]
        sums[unit] = total
