"""Gullapalli's stochastic real-valued unit, equations (12) to (17) of Vincent's survey.

The survey misprints (16) and (17): the factor is r - r_hat, and (17) needs the input. Departures: (16) has a learning
rate, and s in (15) stays a little above zero, so that the unit never stops exploring for good.
"""

from dataclasses import dataclass

import numpy as np


@dataclass
class Unit:
    theta: np.ndarray  # these two change in place
    phi: np.ndarray
    mean_rate: float
    expectation_rate: float
    widest: float = 1.0
    narrowest: float = 0.05

    def mean(self, inputs: np.ndarray) -> np.ndarray:
        return inputs @ self.theta  # (13)

    def deviation(self, inputs: np.ndarray) -> float:
        expected = min(max(float(inputs @ self.phi), 0.0), 1.0)  # (14)
        return self.narrowest + (self.widest - self.narrowest) * (1 - expected)  # (15)

    def act(self, inputs: np.ndarray, random: np.random.Generator) -> float:
        return random.normal(float(self.mean(inputs)), self.deviation(inputs))  # (12)

    def update(self, inputs: np.ndarray, output: float, reinforcement: float, own: bool = True) -> None:
        """`reinforcement` is from 0 to 1. From outputs that were not its `own` draws, it learns only success."""
        surprise = reinforcement - inputs @ self.phi
        if own or surprise > 0:
            miss = output - self.mean(inputs)
            self.theta += self.mean_rate * self.deviation(inputs) * surprise * miss * inputs  # (16)
        self.phi += self.expectation_rate * surprise * inputs  # (17)
