"""The first part of `learn` on a route: explore as `collect` does, and keep the steps to make a map from."""

import numpy as np
from msgspec.structs import replace

from khepera.agents.base import Agent
from khepera.agents.interface import Decision, Observations
from khepera.files import LOG_FORMAT
from khepera.logs import records
from khepera.logs.reader import Log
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
        proximity, light, (left, right) = (
            tuple(rows[0].tolist()) for rows in (observations.proximity, observations.light, observations.speeds)
        )
        counters = None if observations.counters is None else tuple(observations.counters[0].tolist())
        gap, moved = bool(observations.gaps[0]), observations.moved
        self.seen.append(Observation(proximity, light, (left, right), counters, gap=gap, moved=moved))
        speeds, done = self._explorer.act(self.seen[-1]), len(self.seen) % self._spell
        if not done or self.has_enough:
            return Decision(np.array([STOP]), status="drawing the map")
        return Decision(np.array([speeds]), status=f"exploring for the map, {done / self._spell:.0%}")

    def dataset(self) -> Dataset:
        agent, about, steps = self._agent, self._agent.metadata, np.arange(len(self.seen))
        robot = records.Robot(name="", dialect=about.dialect, versions=[], port="", baud=0, top_speed=about.top_speed)
        header = records.Header(
            format=LOG_FORMAT,
            version=records.VERSION,
            program=about.program,
            created="2000-01-01T00:00:00+00:00",  # It is never saved.
            command="learn",
            robot=robot,
            period=about.period,
            paced=False,
        )
        proximity, light, last_speeds, counted, marks, gaps, _, moved, *_ = zip(*self.seen, strict=True)
        near, glow, speeds = (np.array(rows, np.int32) for rows in (proximity, light, (*last_speeds[1:], STOP)))
        counters = np.array(counted) if all(counted) else None
        flags = np.array(marks), np.array(gaps), np.zeros(len(steps), bool)
        times, drove_on = steps * about.period, np.array(gaps) & ~np.array(moved)
        log = Log("this run", header, steps, times, near, glow, speeds, counters, *flags, drove_on=drove_on)
        return dataset_of([log], agent.task, agent.settings, about.seed)
