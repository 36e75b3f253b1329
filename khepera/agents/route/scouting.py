"""The first part of `learn` on a route: explore as `collect` does, and keep the steps to make a map from."""

import numpy as np
from msgspec.structs import replace

from khepera.agents.base import Agent
from khepera.agents.interface import Decision, Observations
from khepera.agents.trainer import log_of_steps
from khepera.navigation.exploring.explorer import Explorer
from khepera.perception.observation import STOP, Observation
from khepera.tasks.dataset import Dataset, dataset_of

_STEPS = 3000  # that map a usual arena
_USUAL_AREA, _USUAL_STRIDE = 0.4e6, 8.0  # mm², and mm a step


def effort(agent: Agent) -> float:
    """How many times the usual steps it takes in a larger arena, or with a slower robot."""
    corners = agent.metadata.plan.corners if agent.metadata.plan else []
    area = np.ptp(corners, axis=0).prod() if corners else 0
    return max(area / _USUAL_AREA, 1) * max(_USUAL_STRIDE / agent.policy.stride, 1)


class Scout:
    def __init__(self, agent: Agent) -> None:
        settings = replace(agent.settings, collect=replace(agent.settings.collect, explorer="covering"))
        self._agent, self._explorer = agent, Explorer(agent.dialect, settings, agent.metadata.seed)
        self._spell = round(_STEPS * effort(agent))
        self.seen: list[Observation] = []

    @property
    def has_enough(self) -> bool:
        """True after each spell of exploring, once the robot stands still: a map takes seconds to make."""
        return len(self.seen) > 1 and len(self.seen) % self._spell == 1

    def step(self, observations: Observations) -> Decision:
        self.seen += observations.each()
        speeds, done = self._explorer.act(self.seen[-1]), len(self.seen) % self._spell
        if not done or self.has_enough:
            return Decision(np.array([STOP]), status="drawing the map")
        return Decision(np.array([speeds]), status=f"exploring for the map, {done / self._spell:.0%}")

    def dataset(self) -> Dataset:
        agent, about = self._agent, self._agent.metadata
        return dataset_of([log_of_steps(self.seen, about)], agent.task, agent.settings, about.seed)
