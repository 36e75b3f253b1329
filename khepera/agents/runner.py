"""Runs an agent: keeps each robot's senses and state, and puts one robot on the loop."""

import copy

import numpy as np

from khepera.agents.adapters import ControllerAgent
from khepera.agents.base import Agent
from khepera.agents.interface import Decision, Observations
from khepera.agents.policy import Policy
from khepera.agents.views import HasPicture
from khepera.errors import MismatchError
from khepera.logs.records import Episode
from khepera.navigation.trip import BLOCKED, LOST
from khepera.runtime.controller import STOP, Controller, Observation, Speeds


class Runner:
    """One agent at the wheels of `count` robots, each from the start of a run."""

    def __init__(self, agent: Agent, count: int = 1) -> None:
        self.agent = agent
        self.senses = agent.policy.senses(count)
        self.state = agent.initial_state(count)
        self._gaps, self._marks = np.zeros(count, bool), np.zeros(count, np.int8)  # of an ordinary step

    def perceive(
        self, proximity: np.ndarray, light: np.ndarray, speeds: np.ndarray, counters: np.ndarray | None = None
    ) -> Observations:
        """One unbroken step of every robot. The arrays are int32."""
        cues, shares = self.senses.read(proximity, light, speeds), speeds / self.agent.top_speed
        return Observations(cues, proximity, light, speeds, shares, counters, self._gaps, self._marks)

    def perceive_one(self, seen: Observation) -> Observations:
        row = np.array([(*seen.speeds, *(seen.counters or STOP), *seen.proximity, *seen.light)], np.int32)
        end = 4 + len(seen.proximity)
        observations = self.perceive(row[:, 4:end], row[:, end:], row[:, :2], row[:, 2:4] if seen.counters else None)
        if seen.gap or seen.mark or seen.keys:
            return observations._replace(
                gaps=np.array([seen.gap]), marks=np.array([seen.mark]), keys=seen.keys, moved=seen.moved
            )
        return observations

    def act(self, observations: Observations) -> Decision:
        return self._completed(self.agent.act(observations, self.state), observations)

    def explore(self, observations: Observations, epsilon: float) -> Decision:
        return self._completed(self.agent.explore(observations, self.state, epsilon), observations)

    def keep(self, robots: np.ndarray) -> None:
        """Drop the robots for which this is false."""
        self.senses.states = self.senses.states.compress(robots)
        self.state = self.agent.keep(self.state, robots)
        self._gaps, self._marks = self._gaps[robots], self._marks[robots]

    def _completed(self, answer: Decision | np.ndarray, observations: Observations) -> Decision:
        """With whole speeds, and with the task's word on what the agent left open."""
        said = answer if isinstance(answer, Decision) else Decision(answer)
        given, done, reached = said[:3]
        speeds, shape = np.asarray(given), observations.speeds.shape
        if speeds.dtype != np.int32 or speeds.shape != shape:
            if speeds.shape != shape or speeds.dtype.kind not in "iuf" or not np.isfinite(speeds).all():
                raise MismatchError(
                    f"{self.agent.metadata.method} must give two finite wheel speeds for each robot, in an array of "
                    f"shape {shape}. It gave {speeds!r:.80}."
                )
            limit = self.agent.dialect.max_speed
            speeds = np.rint(speeds * min(limit / max(np.abs(speeds).max(), 1), 1)).astype(np.int32)
        done = self.agent.task.is_done(observations.cues) if done is None else done
        return Decision(speeds, done, done if reached is None else reached, *said[3:])


def rehearsal(agent: Agent) -> tuple[Runner, Observation]:
    """A spare agent that has taken one step, and what it saw. Kernels compile now, not while the wheels turn."""
    policy = agent.policy
    spare = Runner(agent.with_policy(Policy(policy.metadata, copy.deepcopy(policy.arrays))))
    still = Observation((0,) * agent.dialect.sensors, (agent.dialect.darkest,) * agent.dialect.sensors, STOP, (0, 0))
    spare.act(spare.perceive_one(still))
    return spare, still


class AgentController(Controller):
    """An agent on the loop. It ends the run at the goal, if the task has one, unless told to keep going."""

    def __init__(self, agent: Agent, keep_going: bool = False) -> None:
        if not isinstance(agent, ControllerAgent):  # A controller does its slow set-up when it is made.
            rehearsal(agent)
        self.runner = Runner(agent)
        self.destination, self.drift = agent.task.destination, agent.wheel_drift()
        self._keep_going = keep_going
        self._status, self._steps = "", 0

    def status(self) -> str:
        return self._status

    def picture(self) -> list[str]:
        agent = self.runner.agent
        return agent.picture(self.runner.state) if isinstance(agent, HasPicture) else []

    def act(self, observation: Observation) -> Speeds:
        decision = self.runner.act(seen := self.runner.perceive_one(observation))
        self._status, self.notice, self._steps = decision.status, decision.notice, self._steps + 1
        if decision.done is not None and decision.done[0] and not self._keep_going:
            self.outcome = decision.outcome
            agent = self.runner.agent
            if isinstance(agent, ControllerAgent) and not agent.task.is_done(seen.cues)[0]:
                self.destination = ""  # It has a goal of its own.
            if self.outcome in (BLOCKED, LOST):
                self.reason, self.notice, self.episode = self.notice, "", Episode(self._steps, arrived=False)
            return STOP
        left, right = decision.speeds[0].tolist()
        return left, right
