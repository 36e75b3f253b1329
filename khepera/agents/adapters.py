"""A user's `Controller`, or a function trained in Gymnasium, as an agent. The same judge then scores them all."""

import copy
import inspect
from collections.abc import Callable
from typing import Any, Self

import numpy as np

from khepera.agents.base import Agent
from khepera.agents.interface import Decision, Observations, State
from khepera.agents.policy import Metadata, Policy
from khepera.errors import MismatchError
from khepera.perception.senses import LEVEL
from khepera.runtime.controller import STOP, Controller, Observation

LARGEST_CUE = 3.0  # A closeness passes 1 only against a very bright wall.


def flat_observations(observations: Observations) -> np.ndarray:
    """As Gymnasium has them: each closeness, the light's cosine, sine and brightness, and the last speeds."""
    values = np.hstack([observations.cues.rows[:, :LEVEL], observations.last_speeds])
    return values.clip(-LARGEST_CUE, LARGEST_CUE).astype(np.float32)


def is_training_function(thing: object) -> bool:
    """Whether it is a `function(env, steps, seed)`, which trains in Gymnasium and returns a function that drives."""
    try:
        return callable(thing) and {"env", "steps", "seed"} <= inspect.signature(thing).parameters.keys()
    except ValueError:  # Some built-in functions have no signature.
        return False


class FunctionAgent(Agent):
    """A function from one of Gymnasium's observations to the number of an action."""

    def __init__(self, metadata: Metadata, function: Callable[[np.ndarray], Any]) -> None:
        super().__init__(metadata)
        self._function = function

    def with_policy(self, policy: Policy) -> Self:
        return type(self)(policy.metadata, self._function)

    def act(self, observations: Observations, state: State) -> np.ndarray:
        return self.actions[[self._action(row) for row in flat_observations(observations)]]

    def _action(self, observation: np.ndarray) -> int:
        answer = self._function(observation)
        action = np.asarray(answer[0] if isinstance(answer, tuple) else answer)  # Stable-Baselines3 adds its state.
        if action.size != 1 or action.dtype.kind not in "iu" or not 0 <= action.item() < len(self.actions):
            raise MismatchError(
                f"{self.metadata.method} must return a whole number below {len(self.actions)}, as an action of "
                f"Khepera-v0 is. It returned {answer!r:.80}."
            )
        return action.item()


class ControllerAgent(Agent):
    """Each robot gets a controller of its own: a new one of the class, or a copy of the one given."""

    def __init__(self, metadata: Metadata, controller: Controller | type[Controller]) -> None:
        super().__init__(metadata)
        self._controller = controller

    def with_policy(self, policy: Policy) -> Self:
        return type(self)(policy.metadata, self._controller)

    def initial_state(self, count: int) -> State:
        given, controllers = self._controller, np.empty(count, object)
        controllers[:] = [copy.deepcopy(given) if isinstance(given, Controller) else given() for _ in range(count)]
        return {"controllers": controllers}

    def act(self, observations: Observations, state: State) -> Decision:
        controllers, seen = state["controllers"], observations
        readings = (map(tuple, rows.tolist()) for rows in (seen.proximity, seen.light, seen.speeds))
        counters = [None] * len(controllers) if seen.counters is None else map(tuple, seen.counters.tolist())
        keys = [seen.keys] * len(controllers)
        rows = zip(*readings, counters, seen.marks.tolist(), seen.gaps.tolist(), keys, strict=True)
        speeds = [
            STOP if controller.outcome else controller.act(Observation(*row))
            for controller, row in zip(controllers, rows, strict=True)
        ]
        first = controllers[0]
        notice, first.notice = first.notice, ""
        done = self.task.is_done(seen.cues) | [bool(controller.outcome) for controller in controllers]
        return Decision(
            np.array(speeds), done, None, first.outcome or "arrived", first.status(), first.reason or notice
        )
