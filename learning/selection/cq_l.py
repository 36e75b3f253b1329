"""Singh's compositional Q-learning: a composite task is learned as a sequence of elemental ones.

Each Q module learns one elemental task, which ends at a goal state. In a composite task the learner is told only its
stage: how many subtasks are done. There, Q(stage, state, action) is one module's value plus the stage's bias. The gate
learns which module's values explain what happens in each stage, and a stochastic switch draws the module that drives.
Every move costs 1, and nothing is discounted.

Departures: module i is given elemental task i, and learns it from every move, whatever the robot was about. The bias
learns the value of the rest of the task directly; trained on the chosen module's error, it can make a wrong one fit.
"""

from typing import NamedTuple

import numpy as np

from learning.jit import kernel

SURE = 0.8  # A gate that gives one module this much has learned its stage.
_DEVIATION = 0.7  # of the errors that a module which fits still makes
_SUREST = 3.0  # The gate's sums stay within this, so that it can change its mind.


class Composer(NamedTuple):
    q: np.ndarray  # (modules, states, actions)
    gate: np.ndarray  # (stages, modules): the sums whose softmax gives the gate's probabilities
    bias: np.ndarray  # (stages,)


@kernel
def chances(composer: Composer, stage: int) -> np.ndarray:
    weights = np.exp(composer.gate[stage])
    return weights / weights.sum()


def switch(composer: Composer, stage: int, random: np.random.Generator) -> int:
    return int(np.searchsorted(chances(composer, stage).cumsum()[:-1], random.random()))


def best_action(composer: Composer, stage: int, state: int) -> int:
    """By the stage's likeliest module."""
    return int(composer.q[composer.gate[stage].argmax(), state].argmax())


@kernel
def learn_elements(composer: Composer, goals: np.ndarray, moves: np.ndarray, rate: float) -> None:
    """Q-learning in each module. A row of `moves` starts with the state, the action and the state that it led to."""
    q = composer.q
    for row in range(len(moves)):
        state, action, next_state = moves[row, 0], moves[row, 1], moves[row, 2]
        for module in range(len(q)):
            following = 0.0 if next_state == goals[module] else q[module, next_state].max()
            q[module, state, action] += rate * (following - 1 - q[module, state, action])


@kernel
def learn_composition(composer: Composer, moves: np.ndarray, gate_rate: float, bias_rate: float) -> None:
    """Train the gate and the bias. A row of `moves` goes on with the stage and the next stage.

    The task ends with the stage after the last.
    """
    q, gate, bias = composer
    for row in range(len(moves)):
        state, action, next_state, stage, next_stage = moves[row]
        priors, errors = chances(composer, stage), np.zeros(len(q))
        following = _value(composer, next_stage, next_state) - bias[stage]
        for module in range(len(q)):
            own = q[module, next_state].max() if next_stage == stage else following
            errors[module] = own - 1 - q[module, state, action]
        posteriors = priors / (1 + (errors / _DEVIATION) ** 2)
        total = posteriors.sum()
        for module in range(len(q)):
            moved = gate[stage, module] + gate_rate * (posteriors[module] / total - priors[module])
            gate[stage, module] = min(max(moved, -_SUREST), _SUREST)
        if next_stage != stage:
            bias[stage] += bias_rate * following


@kernel
def _value(composer: Composer, stage: int, state: int) -> float:
    if stage == len(composer.gate):
        return 0.0
    total, priors = composer.bias[stage], chances(composer, stage)
    for module in range(len(priors)):
        total += priors[module] * composer.q[module, state].max()
    return total
