"""What the reactive learners share: they choose from the present features alone, and learn from the task's reward."""

from abc import abstractmethod

import numpy as np

from khepera.agents.base import Agent
from khepera.agents.interface import Observations, State
from khepera.agents.policy import TrainingReport
from khepera.agents.reactive.variations import VARIABLE_TERMS, varied
from khepera.perception.features import SHARP_TURN
from khepera.tasks.dataset import Dataset, without_wall_following
from khepera.tasks.experience import Experience

REVERSAL = "reversal"  # the name of the cost for reversing a turn, among the terms of the reward


def steering_of(speeds: np.ndarray) -> np.ndarray:
    """From shares of the top speed: -1 spins right and 1 spins left."""
    return (speeds[:, 1] - speeds[:, 0]) / 2


class ReactiveAgent(Agent):
    replay_interval = 20  # Varying a few steps costs nearly as much as varying many.

    @abstractmethod
    def greedy(self, states: np.ndarray) -> np.ndarray:
        """The best wheel speeds for each row of features, in the robot's units."""

    def act(self, observations: Observations, state: State) -> np.ndarray:
        return self.greedy(self._states(observations))

    def initial_arrays(self) -> dict[str, np.ndarray]:
        return {"actions": self.actions}

    def fit(self, dataset: Dataset) -> TrainingReport | None:
        return super().fit(without_wall_following(dataset))

    def recalled(self, steps: Experience) -> Experience:
        can_vary = self.task.weights.keys() <= VARIABLE_TERMS
        return varied(steps, self.dialect, self.random) if can_vary else steps

    def rewards(self, steps: Experience) -> np.ndarray:
        return sum(self._reward_terms(steps).values(), np.zeros(len(steps)))

    def _reward_terms(self, steps: Experience) -> dict[str, np.ndarray]:
        last, turn = steering_of(steps.last_speeds), steering_of(steps.speeds)
        reverses = (last * turn < 0) & (np.minimum(np.abs(last), np.abs(turn)) > SHARP_TURN)
        return self.task.reward_terms(steps) | {REVERSAL: -self.settings.learn.reversal_cost * reverses}

    def _states(self, observations: Observations) -> np.ndarray:
        return self.features(observations.cues, observations.last_speeds)
