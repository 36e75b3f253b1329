"""The learners whose steering is continuous: a stochastic real-valued unit, and fuzzy rules."""

import itertools
from abc import abstractmethod

import numpy as np

from khepera.agents.base import steering_of
from khepera.agents.interface import Batch, Observations, State
from khepera.agents.reactive.base import ReactiveAgent
from khepera.perception.features import LAST_TURN, LIGHT_NAMES, RIGHT, bearing, wheels_for
from khepera.settings import schema
from khepera.tasks.rewards import FOR_OBSTACLES
from learning.online import critic, fuzzy, srv
from learning.online.critic import Critic
from learning.online.sparse import Sparse

# The peaks of the fuzzy sets, and the words that `info` prints for a steering.
_CLOSENESS = {"far": 0.0, "near": 0.3, "very near": 0.65}
_BEARINGS = dict(zip(LIGHT_NAMES, (-170, -80, -25, 0, 25, 80, 170), strict=True))
_SECTORS = ("left", "front left", "front right", "right")
_STEERINGS = {
    "spin right": -1.0,
    "turn right": -0.5,
    "bear right": -0.2,
    "go straight": 0.0,
    "bear left": 0.2,
    "turn left": 0.5,
    "spin left": 1.0,
}
_CLOSENESS_PEAKS, _BEARING_PEAKS = np.array(list(_CLOSENESS.values())), np.radians(list(_BEARINGS.values()))
_OBSTACLE_RULES = len(_CLOSENESS) ** len(_SECTORS)
_JUDGED_PEAKS = np.array([0.0, 0.3, 0.6, 0.9])  # The critic also tells a wall alongside from one about to be hit.
_JUDGED_RULES = len(_JUDGED_PEAKS) ** len(_SECTORS)
_WORST_UNKNOWN = -10.0  # for marks and reward functions, whose size cannot be read off the settings
_STRONGEST = 2.0  # A rule that is blended with gentler ones needs more than 1 to bring about a spin.


def _rules(states: np.ndarray, peaks: np.ndarray = _CLOSENESS_PEAKS) -> tuple[Sparse, Sparse]:
    """The strengths of the obstacle rules, and of the light rules."""
    obstacles = np.ascontiguousarray(states[:, : RIGHT + 1])
    return fuzzy.firing(obstacles, peaks), fuzzy.firing(bearing(states).reshape(-1, 1), _BEARING_PEAKS)


def _judged(states: np.ndarray) -> Sparse:
    """The critic's inputs. The last turn is there for the cost of reversing it, and is small so as to learn slowly."""
    (obstacles, light), turns = _rules(states, _JUDGED_PEAKS), states[:, LAST_TURN, None]
    return obstacles.beside(light.beside(Sparse(turns > 0, 0.3 * np.abs(turns)), len(_BEARINGS)), _JUDGED_RULES)


class Steering(ReactiveAgent):
    """A critic learns from the steps. The actor tries out steerings on the critic, in the states of those steps."""

    def initial_arrays(self) -> dict[str, np.ndarray]:
        values = np.zeros((_JUDGED_RULES + len(_BEARINGS) + 2, len(_STEERINGS)))
        values[1:_JUDGED_RULES] = self._worst_reward  # Near an obstacle, a steering has to prove itself.
        return super().initial_arrays() | {"values": values, "visits": np.zeros_like(values)}

    @property
    def _worst_reward(self) -> float:
        if self.task.uses_marks or self.task.reward_function:
            return _WORST_UNKNOWN
        return sum(min(self.task.weights.get(term, 0), 0) for term in FOR_OBSTACLES)

    def load(self, arrays: dict[str, np.ndarray]) -> None:
        critic_arrays = {name: self.initial_arrays()[name] for name in ("values", "visits")}
        super().load(critic_arrays | arrays)  # The first release had another critic.

    def greedy(self, states: np.ndarray) -> np.ndarray:
        return self.task.wheel_speeds(wheels_for(self._steering(states)))

    def update(self, batch: Batch) -> None:
        rates = self.settings.learn.discount, self.options.critic_rate, self.options.tolerance
        judge = Critic(self.arrays["values"], self.arrays["visits"], np.array(list(_STEERINGS.values())), *rates)
        judged = _judged(batch.states)
        critic.update(judge, judged, steering_of(batch.speeds), batch.rewards, _judged(batch.next_states))
        self._teach(batch.states, judge, judged)

    @abstractmethod
    def _steering(self, states: np.ndarray) -> np.ndarray: ...

    @abstractmethod
    def _teach(self, states: np.ndarray, judge: Critic, judged: Sparse) -> None:
        """Improve the actor. `judged` holds the critic's inputs for the states."""


class Srv(Steering):
    """One unit steers."""

    name = "srv"
    Options = schema.Srv
    learned = ("theta",)

    def initial_arrays(self) -> dict[str, np.ndarray]:
        size = _OBSTACLE_RULES + len(_BEARINGS)
        return super().initial_arrays() | {name: np.zeros(size) for name in ("theta", "phi")}

    def _steering(self, states: np.ndarray) -> np.ndarray:
        return self._inputs(states).times(self.arrays["theta"])

    def explore(self, observations: Observations, state: State, epsilon: float) -> np.ndarray:
        """The unit draws its own noise."""
        steering = srv.act(self._unit(), self._inputs(self._states(observations)), 0, self.random.normal())
        return self.task.wheel_speeds(wheels_for(np.array([steering])))

    def _teach(self, states: np.ndarray, judge: Critic, judged: Sparse) -> None:
        unit = self._unit()
        srv.update(unit, self._inputs(states), judge, judged, self.random.normal(size=len(states)))
        unit.theta.clip(-_STRONGEST, _STRONGEST, out=unit.theta)

    def _unit(self) -> srv.Unit:
        rates = self.options.mean_rate, self.options.expectation_rate
        return srv.Unit(self.arrays["theta"], self.arrays["phi"], *rates, *self.options.deviation)

    def _inputs(self, states: np.ndarray) -> Sparse:
        """A linear unit needs a rich input. The light counts only as far as the way is clear."""
        obstacles, light = _rules(states)
        all_far = obstacles.values[:, 0] * (obstacles.columns[:, 0] == 0)
        return obstacles.beside(light.scaled(all_far), _OBSTACLE_RULES)


class Fuzzy(Steering):
    name = "fuzzy"
    wanted_steps = 4500
    Options = schema.Fuzzy
    learned = ("avoidance", "goal")
    _SUPERVISOR = (0.05, 0.35)  # nearness at which avoidance starts to count, and takes over

    def initial_arrays(self) -> dict[str, np.ndarray]:
        return super().initial_arrays() | {"avoidance": np.zeros(_OBSTACLE_RULES), "goal": np.zeros(len(_BEARINGS))}

    def _strengths(self, states: np.ndarray) -> Sparse:
        obstacles, light = _rules(states)
        share = fuzzy.supervise(states[:, : RIGHT + 1].max(axis=1), *self._SUPERVISOR)
        return obstacles.scaled(share).beside(light.scaled(1 - share), _OBSTACLE_RULES)

    def _consequents(self) -> np.ndarray:
        return np.append(self.arrays["avoidance"], self.arrays["goal"])

    def _steering(self, states: np.ndarray) -> np.ndarray:
        return self._strengths(states).times(self._consequents())

    def explore(self, observations: Observations, state: State, epsilon: float) -> np.ndarray:
        steering = self._steering(self._states(observations)) + self.random.normal(0, self.options.noise)
        return self.task.wheel_speeds(wheels_for(steering))

    def _teach(self, states: np.ndarray, judge: Critic, judged: Sparse) -> None:
        consequents, offsets = self._consequents(), self.random.normal(0, self.options.noise, len(states))
        fuzzy.update(consequents, self._strengths(states), judge, judged, offsets, self.options.rate)
        consequents = consequents.clip(-_STRONGEST, _STRONGEST)
        self.arrays["avoidance"], self.arrays["goal"] = np.split(consequents, [_OBSTACLE_RULES])

    def describe(self) -> list[str]:
        def named(steering: float) -> str:
            return min(_STEERINGS, key=lambda name: abs(_STEERINGS[name] - steering))

        rules = [
            f"if the light is {where}, {named(value)}"
            for where, value in zip(_BEARINGS, self.arrays["goal"], strict=True)
        ]
        for sets, value in zip(
            itertools.product(_CLOSENESS, repeat=len(_SECTORS)), self.arrays["avoidance"], strict=True
        ):
            seen = [f"{sector} is {word}" for sector, word in zip(_SECTORS, sets, strict=True) if word != "far"]
            if seen and abs(value) > 0.1:
                rules.append(f"if {' and '.join(seen)}, {named(value)}")
        return rules
