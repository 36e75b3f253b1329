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
from learning.jit import kernel
from learning.online import critic, fuzzy, srv
from learning.online.critic import Critic, merit
from learning.vectors import dot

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
_OTHER_WAY = 0.3  # the share of its rate at which `fuzzy` learns from trying the opposite steering
_STRONGEST = 2.0  # A rule that is blended with gentler ones needs more than 1 to bring about a spin.


def rule_strengths(states: np.ndarray, peaks: np.ndarray = _CLOSENESS_PEAKS) -> tuple[np.ndarray, np.ndarray]:
    """Of the obstacle rules, and of the light rules."""
    obstacles = np.ascontiguousarray(states[:, : RIGHT + 1])
    return fuzzy.firing(obstacles, peaks), fuzzy.firing(bearing(states).reshape(-1, 1), _BEARING_PEAKS)


def _judged(states: np.ndarray) -> np.ndarray:
    """The critic's inputs. The last turn is there for the cost of reversing it, and is small so as to learn slowly."""
    return np.hstack([*rule_strengths(states, _JUDGED_PEAKS), 0.3 * (states[:, LAST_TURN, None] == [-1, 1])])


@kernel
def _teach_unit(unit: srv.Unit, inputs: np.ndarray, judge: Critic, judged: np.ndarray, draws: np.ndarray) -> None:
    for row, draw in enumerate(draws):
        steering = dot(unit.theta, inputs[row]) + draw * srv.deviation(unit, inputs[row])
        srv.update(unit, inputs[row], steering, merit(judge, judged[row], steering))


@kernel
def _teach_rules(
    consequents: np.ndarray, strengths: np.ndarray, judge: Critic, judged: np.ndarray, offsets: np.ndarray, rate: float
) -> None:
    for row, offset in enumerate(offsets):
        steering = min(max(dot(consequents, strengths[row]), -1.0), 1.0)  # Past a spin, offsets would not count.
        gain = merit(judge, judged[row], steering + offset) - merit(judge, judged[row], steering - offset)
        fuzzy.update(consequents, strengths[row], offset, gain, rate)
        # Both spins are safe and all between is not, so small offsets would never find the better one.
        gain = merit(judge, judged[row], -steering) - merit(judge, judged[row], steering)
        fuzzy.update(consequents, strengths[row], -2 * steering, max(gain, 0.0), _OTHER_WAY * rate)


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
    def _teach(self, states: np.ndarray, judge: Critic, judged: np.ndarray) -> None:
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
        return self._unit().mean(self._inputs(states))

    def explore(self, observations: Observations, state: State, epsilon: float) -> np.ndarray:
        """The unit draws its own noise."""
        steering = self._unit().act(self._inputs(self._states(observations))[0], self.random)
        return self.task.wheel_speeds(wheels_for(np.array([steering])))

    def _teach(self, states: np.ndarray, judge: Critic, judged: np.ndarray) -> None:
        unit = self._unit()
        _teach_unit(unit, self._inputs(states), judge, judged, self.random.normal(size=len(states)))
        unit.theta.clip(-_STRONGEST, _STRONGEST, out=unit.theta)

    def _unit(self) -> srv.Unit:
        rates = self.options.mean_rate, self.options.expectation_rate
        return srv.Unit(self.arrays["theta"], self.arrays["phi"], *rates, *self.options.deviation)

    def _inputs(self, states: np.ndarray) -> np.ndarray:
        """A linear unit needs a rich input. The light counts only as far as the way is clear."""
        obstacles, light = rule_strengths(states)
        return np.hstack([obstacles, light * obstacles[:, :1]])


class Fuzzy(Steering):
    name = "fuzzy"
    wanted_steps = 4500
    Options = schema.Fuzzy
    learned = ("avoidance", "goal")
    _SUPERVISOR = (0.05, 0.35)  # nearness at which avoidance starts to count, and takes over

    def initial_arrays(self) -> dict[str, np.ndarray]:
        return super().initial_arrays() | {"avoidance": np.zeros(_OBSTACLE_RULES), "goal": np.zeros(len(_BEARINGS))}

    def _strengths(self, states: np.ndarray) -> np.ndarray:
        obstacles, light = rule_strengths(states)
        share = fuzzy.supervise(states[:, : RIGHT + 1].max(axis=1, keepdims=True), *self._SUPERVISOR)
        return np.hstack([share * obstacles, (1 - share) * light])

    def _consequents(self) -> np.ndarray:
        return np.append(self.arrays["avoidance"], self.arrays["goal"])

    def _steering(self, states: np.ndarray) -> np.ndarray:
        return self._strengths(states) @ self._consequents()

    def explore(self, observations: Observations, state: State, epsilon: float) -> np.ndarray:
        steering = self._steering(self._states(observations)) + self.random.normal(0, self.options.noise)
        return self.task.wheel_speeds(wheels_for(steering))

    def _teach(self, states: np.ndarray, judge: Critic, judged: np.ndarray) -> None:
        consequents, offsets = self._consequents(), self.random.normal(0, self.options.noise, len(states))
        _teach_rules(consequents, self._strengths(states), judge, judged, offsets, self.options.rate)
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
