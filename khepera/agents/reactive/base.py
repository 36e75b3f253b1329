"""What the reactive learners share: they choose from the present features alone, and learn from the task's reward."""

from abc import abstractmethod

import numpy as np

from khepera.agents.base import Agent
from khepera.agents.interface import Observations, State
from khepera.tasks.experience import Experience
from khepera.tasks.skills import Skill, reflex_skills

_MOST_JUDGED = 10_000  # steps; they hold hundreds of cases of each skill


class ReactiveAgent(Agent):
    rewards_follow_cues = True
    learns_in_batches = True

    @abstractmethod
    def greedy(self, states: np.ndarray) -> np.ndarray:
        """The best wheel speeds for each row of features, in the robot's units."""

    def act(self, observations: Observations, state: State) -> np.ndarray:
        return self.greedy(self._states(observations))

    def initial_arrays(self) -> dict[str, np.ndarray]:
        return {"actions": self.actions}

    def skills(self, steps: Experience) -> list[Skill]:
        steps = steps.take(slice(-_MOST_JUDGED, None))
        speeds = self.greedy(self.features(steps.before, steps.last_speeds))
        return reflex_skills(self.task, steps, speeds / self.top_speed, self.metadata.calibration.handedness)

    def _states(self, observations: Observations) -> np.ndarray:
        return self.features(observations.cues, observations.last_speeds)
