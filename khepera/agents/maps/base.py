"""What the methods that plan on Kohonen maps share."""

from abc import abstractmethod
from typing import Any

import numpy as np

from khepera.agents.base import Agent
from khepera.agents.interface import Decision, Observations, State
from khepera.agents.policy import MapReport
from khepera.agents.views import ActionValues
from khepera.perception.senses import Cues
from khepera.tasks.experience import Experience
from khepera.tasks.skills import Skill, reflex_skills
from learning import KohonenMap


class MapAgent(Agent):
    """Takes the action with the highest value."""

    @abstractmethod
    def action_values(self, cues: Cues, light: np.ndarray, speeds: np.ndarray) -> ActionValues:
        """`light` is raw, and `speeds` are those of the step before, in the robot's units."""

    def act(self, observations: Observations, state: State) -> Decision | np.ndarray:
        values = self.action_values(observations.cues, observations.light, observations.speeds)
        return self.actions.take(values.q.argmax(axis=1), axis=0)

    def skills(self, steps: Experience) -> list[Skill]:
        values = self.action_values(steps.before, steps.light, self.task.wheel_speeds(steps.last_speeds))
        speeds = self.actions[values.q.argmax(axis=1)]
        return reflex_skills(self.task, steps, speeds / self.top_speed, self.metadata.calibration.handedness)

    def _diagnostics(self, prefix: str, rows: int, cols: int) -> dict[str, Any]:
        """The parts of a `MapView` that training leaves in the policy."""
        shape = rows * cols, len(self.actions), None
        return {
            "activity": self.checked(f"{prefix}activity", float, rows, cols),
            "step_histograms": self.checked(f"{prefix}step_histograms", float, 2, 2, None),
            "successors": (
                self.checked(f"{prefix}successors", int, *shape),
                self.checked(f"{prefix}chances", float, *shape),
            ),
        }


def map_report(name: str, trained: KohonenMap, samples: np.ndarray) -> MapReport:
    quality = trained.quality(samples)
    return MapReport(
        name=name,
        rows=quality.hits.shape[0],
        cols=quality.hits.shape[1],
        quantisation_error=quality.quantisation_error,
        topographic_error=quality.topographic_error,
        unused_units=int((quality.hits == 0).sum()),
    )
