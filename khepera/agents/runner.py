"""Runs an agent. Controllers and functions are wrapped as agents, and agents as controllers for the loop."""

import copy
from collections.abc import Callable
from typing import Any, Self

import numpy as np

from khepera.agents.base import Agent
from khepera.agents.interface import Decision, Observations, State
from khepera.agents.policy import Metadata, Policy
from khepera.errors import MismatchError
from khepera.logs.records import Episode
from khepera.navigation.trip import BLOCKED, LOST
from khepera.perception.observation import STOP, Observation, Speeds
from khepera.runtime.controller import Controller


class Runner:
    """One agent at the wheels of `count` robots, each from the start of a run. It keeps their senses and state."""

    def __init__(self, agent: Agent, count: int = 1) -> None:
        self.agent = agent
        self.senses = agent.policy.senses(count)
        self.state = agent.initial_state(count)

    def perceive(
        self, proximity: np.ndarray, light: np.ndarray, speeds: np.ndarray, counters: np.ndarray | None = None
    ) -> Observations:
        """One unbroken step of every robot. The arrays are int32."""
        cues, shares = self.senses.read(proximity, light, speeds), speeds / self.agent.top_speed
        gaps, marks = np.zeros(len(speeds), bool), np.zeros(len(speeds), np.int8)
        return Observations(cues, proximity, light, speeds, shares, counters, gaps, marks)

    def perceive_one(self, seen: Observation) -> Observations:
        row = np.array([(*seen.speeds, *(seen.counters or STOP), *seen.proximity, *seen.light)], np.int32)
        end = 4 + len(seen.proximity)
        observations = self.perceive(row[:, 4:end], row[:, end:], row[:, :2], row[:, 2:4] if seen.counters else None)
        observations.gaps[0], observations.marks[0] = seen.gap, seen.mark
        return observations._replace(keys=seen.keys, moved=seen.moved) if seen.gap or seen.keys else observations

    def act(self, observations: Observations, epsilon: float | None = None) -> Decision:
        """With `epsilon`, the agent explores. The speeds are made whole, and the task says what the agent left open."""
        agent, state = self.agent, self.state
        answer = agent.act(observations, state) if epsilon is None else agent.explore(observations, state, epsilon)
        given, done, reached, *words = answer if isinstance(answer, Decision) else Decision(answer)
        speeds, shape = np.asarray(given), observations.speeds.shape
        if speeds.dtype != np.int32 or speeds.shape != shape:
            if speeds.shape != shape or speeds.dtype.kind not in "iuf" or not np.isfinite(speeds).all():
                raise MismatchError(
                    f"{agent.metadata.method} must give two finite wheel speeds for each robot, in an array of "
                    f"shape {shape}. It gave {speeds!r:.80}."
                )
            speeds = np.rint(speeds * min(agent.dialect.max_speed / max(np.abs(speeds).max(), 1), 1)).astype(np.int32)
        done = agent.task.is_done(observations.cues) if done is None else done
        return Decision._make([speeds, done, done if reached is None else reached, *words])

    def keep(self, robots: np.ndarray) -> None:
        """Drop the robots for which this is false."""
        self.senses.states = self.senses.states.compress(robots)
        self.state = self.agent.keep(self.state, robots)


def rehearsal(agent: Agent) -> tuple[Runner, Observation]:
    """A spare agent that has taken one step, and what it saw. Kernels compile now, not while the wheels turn."""
    spare = Runner(agent.with_policy(copy.deepcopy(agent.policy)))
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
        return self.runner.agent.picture(self.runner.state)

    def act(self, observation: Observation) -> Speeds:
        decision, agent = self.runner.act(seen := self.runner.perceive_one(observation)), self.runner.agent
        self._status, self.notice, self._steps = decision.status, decision.notice, self._steps + 1
        if self._keep_going or not decision.is_done:
            return decision.first_speeds
        self.outcome = decision.outcome
        if isinstance(agent, ControllerAgent) and not agent.task.is_done(seen.cues)[0]:
            self.destination = ""  # It has a goal of its own.
        if self.outcome in (BLOCKED, LOST):
            self.reason, self.notice, self.episode = self.notice, "", Episode(self._steps, arrived=False)
        return STOP


class _Wrapper(Agent):
    def __init__(self, metadata: Metadata, driver: Controller | Callable[..., Any]) -> None:
        super().__init__(metadata)
        self._driver: Any = driver

    def with_policy(self, policy: Policy) -> Self:
        return type(self)(policy.metadata, self._driver)


class FunctionAgent(_Wrapper):
    """A function from one of Gymnasium's observations to the number of an action."""

    def act(self, observations: Observations, state: State) -> np.ndarray:
        return self.actions[[self._action(row) for row in observations.flat()]]

    def _action(self, observation: np.ndarray) -> int:
        answer = self._driver(observation)
        action = np.asarray(answer[0] if isinstance(answer, tuple) else answer)  # Stable-Baselines3 adds its state.
        if action.size != 1 or action.dtype.kind not in "iu" or not 0 <= action.item() < len(self.actions):
            raise MismatchError(
                f"{self.metadata.method} must return a whole number below {len(self.actions)}, as an action of "
                f"Khepera-v0 is. It returned {answer!r:.80}."
            )
        return action.item()


class ControllerAgent(_Wrapper):
    """Each robot gets a controller of its own: a new one of the class, or a copy of the one given."""

    def initial_state(self, count: int) -> State:
        given, controllers = self._driver, np.empty(count, object)
        controllers[:] = [copy.deepcopy(given) if isinstance(given, Controller) else given() for _ in range(count)]
        return {"controllers": controllers}

    def act(self, observations: Observations, state: State) -> Decision:
        controllers, first = state["controllers"], state["controllers"][0]
        pairs = zip(controllers, observations.each(), strict=True)
        speeds = np.array([STOP if controller.outcome else controller.act(seen) for controller, seen in pairs])
        notice, first.notice = first.notice, ""
        done = self.task.is_done(observations.cues) | [bool(controller.outcome) for controller in controllers]
        return Decision(speeds, done, None, first.outcome or "arrived", first.status(), first.reason or notice)
