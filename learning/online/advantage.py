"""Bakker's RL-LSTM: an LSTM learns Advantage values, (19) and (20) of Vincent's survey, from trials that it replays.

The survey prints V(s + 1) in (19); it is the next state's value. Departures: that value is blended with the return that
really followed, so a late reward reaches the choice that earned it at once; the gradient is the exact one; and
the steps along it are Adam's.
"""

from typing import NamedTuple

import numpy as np

from learning.jit import kernel
from learning.online import adam, lstm

_DECAY = 0.02  # of the weights. Large ones saturate the cells, which then cannot take in another cue.


class Trial(NamedTuple):
    """A row for each event."""

    inputs: np.ndarray
    taken: np.ndarray  # (events, actions): true for each action that would have done what the robot did
    rewards: np.ndarray  # received between this event and the next


class Rates(NamedTuple):
    discount: float = 0.98
    kappa: float = 0.5  # With 1 this is Q-learning. Less widens the gap between the best action and the rest.
    trace: float = 0.9  # the share of the real return in the next state's value
    learning: float = 0.05  # the length of a step, over all the weights, while the gradient is steady
    span: float = 2.0  # from the worst return to the best


@kernel
def errors_of(advantages: np.ndarray, trial: Trial, rates: Rates) -> np.ndarray:
    """Each target less the network's value, or 0 for an action that was not taken."""
    errors, following = np.zeros(advantages.shape), 0.0
    for event in range(len(advantages) - 1, -1, -1):
        value = advantages[event].max()  # (20)
        worth = trial.rewards[event] + rates.discount * following
        for action in range(advantages.shape[1]):
            if trial.taken[event].all():  # Nothing is learned of which is better, so the gaps stay as they are.
                # But none may be wider than (19) allows, or an action that is seldom taken could drift out of reach.
                excess = max(value - advantages[event, action] - rates.span / rates.kappa, 0.0)
                errors[event, action] = (worth - value + excess) / advantages.shape[1]
            elif trial.taken[event, action]:
                errors[event, action] = value + (worth - value) / rates.kappa - advantages[event, action]  # (19)
        # What followed an action that the network would not take says nothing of this state's value.
        trace = rates.trace if trial.taken[event, advantages[event].argmax()] else 0.0
        following = trace * worth + (1 - trace) * value
    return errors


@kernel
def replay(gates: adam.Weights, readout: adam.Weights, trial: Trial, rates: Rates) -> None:
    """One step of gradient descent on a whole trial. The weights change in place."""
    advantages, memories, opened = lstm.forward(gates.values, readout.values, trial.inputs)
    errors = errors_of(advantages, trial, rates)
    for_gates, for_readout = lstm.backward(gates.values, readout.values, trial.inputs, memories, opened, errors)
    rate = rates.learning / np.sqrt(gates.values.size + readout.values.size)
    adam.step(gates, for_gates, rate, _DECAY)
    adam.step(readout, for_readout, rate, _DECAY)
