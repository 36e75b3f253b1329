"""Gullapalli's stochastic real-valued unit, equations (12) to (17) of Vincent's survey.

The survey misprints (16) and (17): the factor is r - r_hat, and (17) needs the input. Departures: (16) has a learning
rate, and s in (15) stays a little above zero, so that the unit never stops exploring for good.
"""

from typing import NamedTuple

import numpy as np

from learning.jit import in_order, kernel
from learning.online.critic import Critic, evaluate, merit
from learning.online.sparse import Sparse, add_scaled, dot


class Unit(NamedTuple):
    theta: np.ndarray  # these two change in place
    phi: np.ndarray
    mean_rate: float
    expectation_rate: float
    widest: float = 1.0
    narrowest: float = 0.05


@in_order
def deviation(unit: Unit, inputs: Sparse, row: int) -> float:
    expected = min(max(dot(unit.phi, inputs, row), 0.0), 1.0)  # (14)
    return unit.narrowest + (unit.widest - unit.narrowest) * (1 - expected)  # (15)


@in_order
def act(unit: Unit, inputs: Sparse, row: int, draw: float) -> float:
    """(12) and (13). The draw is from the standard normal distribution."""
    return dot(unit.theta, inputs, row) + draw * deviation(unit, inputs, row)


@in_order
def reinforce(unit: Unit, inputs: Sparse, row: int, output: float, reinforcement: float) -> None:
    """`reinforcement` is from 0 to 1."""
    surprise, miss = reinforcement - dot(unit.phi, inputs, row), output - dot(unit.theta, inputs, row)
    add_scaled(unit.theta, unit.mean_rate * deviation(unit, inputs, row) * surprise * miss, inputs, row)  # (16)
    add_scaled(unit.phi, unit.expectation_rate * surprise, inputs, row)  # (17)


@kernel
def update(unit: Unit, inputs: Sparse, critic: Critic, judged: Sparse, draws: np.ndarray) -> None:
    """In each row, act and be reinforced by the critic, whose inputs are `judged`."""
    values = np.zeros(len(critic.outputs))
    for row, draw in enumerate(draws):
        output, best = act(unit, inputs, row, draw), evaluate(critic, judged, row, values)
        reinforce(unit, inputs, row, output, merit(critic, values, best, output))
