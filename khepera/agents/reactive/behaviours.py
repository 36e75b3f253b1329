"""The behaviours are given, and the robot learns when to run each: by Mataric's method, or Maes and Brooks's."""

import itertools
from abc import abstractmethod

import numpy as np

from khepera.agents.base import steering_of
from khepera.agents.interface import Batch, Observations, State
from khepera.agents.reactive.base import ReactiveAgent
from khepera.agents.views import Preferences
from khepera.perception.features import (
    FRONT_LEFT,
    FRONT_RIGHT,
    LAST_TURN,
    LEFT,
    LIGHT_AHEAD,
    LIGHT_ASIDE,
    RIGHT,
    bearing,
    wheels_for,
)
from khepera.settings import schema
from khepera.tasks.experience import Experience
from khepera.tasks.rewards import FOR_OBSTACLES, danger
from learning.selection import maes_brooks, mataric

BEHAVIOURS = ("wander", "home", "flee", "avoid")
_NEARNESS = {"clear ahead": 0.0, "something in view": 0.12, "something near": 0.35, "blocked": 0.6}
_LIGHT = ("no light", "light ahead", "light aside", "light behind")
_SAME_STEERING = 0.2  # about half the gap between the default actions
_SEEN = 0.7  # the length of the light's direction, which shrinks in the dark
_PIVOT = 0.5  # `home` and `flee` always move on, so that only `avoid` is safe at a wall.
_URGENCY = np.array([1.2, 3, 3, 1.2])  # `avoid`'s steering for each unit of closeness: it spins where "near" is ahead
_GENTLEST = 0.3  # `avoid` always turns, so by itself it goes in circles.
_AHEAD = 0.01  # danger: a closeness of about 0.2 in front

# The events of `maes-brooks`.
_PAID, _PUNISHED = 0.5, -1.0  # rewards; a step straight at the light earns about 1
_MOVING = 0.3  # share of the top speed
_TOWARDS, _AWAY = 0.01, -0.015  # changes in the cosine of the light's bearing, clear of the noise
_CLEARED = 0.001  # a fall in danger, likewise


def _nearer_side(states: np.ndarray) -> np.ndarray:
    """1 for the right and -1 for the left, which is also the steering that turns away."""
    return np.where(states[:, RIGHT] + states[:, FRONT_RIGHT] > states[:, LEFT] + states[:, FRONT_LEFT], 1.0, -1.0)


def _steerings(states: np.ndarray, graded: bool) -> np.ndarray:
    """What each behaviour would do: (states, behaviours). Unless `graded`, all three turns can be spins."""
    to_light, side = bearing(states), _nearer_side(states)
    avoid = np.where(states[:, LAST_TURN] != 0, states[:, LAST_TURN], side)  # A spin that changed sides would dither.
    if graded:
        urgency = (states[:, : RIGHT + 1] * _URGENCY).max(axis=1)
        avoid = np.where(urgency < 1, side * np.maximum(urgency, _GENTLEST), avoid)
    by_light = np.column_stack([0 * side, to_light, to_light - np.copysign(np.pi, to_light)])
    sharpest = _PIVOT if graded else 1
    return np.column_stack([by_light.clip(-sharpest, sharpest), avoid])


def _situations(states: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Indices into _NEARNESS and _LIGHT."""
    nearness = (states[:, : RIGHT + 1] * [0.75, 1, 1, 0.75]).max(axis=1)
    ahead = states[:, LIGHT_AHEAD]
    light = (1 + (ahead < 0.7) + (ahead < -0.5)) * (np.hypot(ahead, states[:, LIGHT_ASIDE]) > _SEEN)
    return np.searchsorted(list(_NEARNESS.values()), nearness, "right") - 1, light


class Selector(ReactiveAgent):
    def initial_arrays(self) -> dict[str, np.ndarray]:
        return super().initial_arrays() | {"graded": np.ones(1, bool)}

    def greedy(self, states: np.ndarray) -> np.ndarray:
        return self._speeds(states, self._behaviours(states))

    def explore(self, observations: Observations, state: State, epsilon: float) -> np.ndarray:
        """Epsilon-greedy among the behaviours."""
        states = self._states(observations)
        if self.random.random() < epsilon:
            return self._speeds(states, self.random.integers(len(BEHAVIOURS), size=1))
        return self.greedy(states)

    @abstractmethod
    def _behaviours(self, states: np.ndarray) -> np.ndarray: ...

    def _speeds(self, states: np.ndarray, behaviours: np.ndarray) -> np.ndarray:
        steerings = _steerings(states, self.arrays["graded"][0])
        return self.task.wheel_speeds(wheels_for(steerings[np.arange(len(states)), behaviours]))

    def _active(self, batch: Batch) -> np.ndarray:
        """A step counts for every behaviour that would have done the same, so anybody's log can teach."""
        steerings = _steerings(batch.states, self.arrays["graded"][0])
        return np.abs(steerings - steering_of(batch.speeds)[:, None]) < _SAME_STEERING

    def _turning(self, steps: Experience) -> np.ndarray:
        """Progress in facing the light, or in facing away from it if that is what the task pays for."""
        return self.task.weights.get("approach", 0) * (steps.after.light_ahead - steps.before.light_ahead)

    def _clearing(self, steps: Experience) -> np.ndarray:
        return danger(steps.before, self.dialect) - danger(steps.after, self.dialect)


class Mataric(Selector):
    name = "mataric"
    Options = schema.Mataric
    learned = ("totals",)

    def initial_arrays(self) -> dict[str, np.ndarray]:
        shape = len(_NEARNESS) * len(_LIGHT), len(BEHAVIOURS)
        return super().initial_arrays() | {"totals": np.zeros(shape), "counts": np.zeros(shape)}

    def _conditions(self, states: np.ndarray) -> np.ndarray:
        nearness, light = _situations(states)
        return nearness * len(_LIGHT) + light

    def _best(self, conditions: np.ndarray) -> np.ndarray:
        return mataric.appropriateness(self.arrays["totals"], self.arrays["counts"], conditions).argmax(axis=1)

    def _behaviours(self, states: np.ndarray) -> np.ndarray:
        return self._best(self._conditions(states))

    def preferences(self, states: np.ndarray) -> Preferences:
        values = mataric.appropriateness(self.arrays["totals"], self.arrays["counts"], self._conditions(states))
        return Preferences("appropriateness", np.where(np.isfinite(values), values, np.nan), BEHAVIOURS)

    def rewards(self, steps: Experience) -> np.ndarray:
        """Being near an obstacle says nothing of the behaviour, but getting clear of it does."""
        learn, terms = self.settings.learn, self.task.reward_terms(steps)
        left_out = ("obstacle",) if learn.heterogeneous_rewards else FOR_OBSTACLES
        gain = sum((values for name, values in terms.items() if name not in left_out), np.zeros(len(steps)))
        estimators = np.array([self.options.turning_weight, self.options.clearing_weight])
        weights = np.append(estimators * learn.progress_estimators, 1)
        turning = self._turning(steps) * (danger(steps.before, self.dialect) < _AHEAD)  # only where the way is clear
        return mataric.reinforcement(np.column_stack([turning, self._clearing(steps)]), gain, weights)

    def update(self, batch: Batch) -> None:
        rows, behaviours = np.nonzero(self._active(batch))
        conditions = self._conditions(batch.states)[rows]
        mataric.update(self.arrays["totals"], self.arrays["counts"], conditions, behaviours, batch.rewards[rows])

    def describe(self) -> list[str]:
        conditions = list(itertools.product(_NEARNESS, _LIGHT))
        chosen = self._best(np.arange(len(conditions)))
        met = self.arrays["counts"].sum(axis=1) > 0
        return [
            f"if {near} and {light}, {BEHAVIOURS[best]}"
            for (near, light), best, seen in zip(conditions, chosen, met, strict=True)
            if seen
        ]


class MaesBrooks(Selector):
    name = "maes-brooks"
    Options = schema.MaesBrooks
    learned = maes_brooks.Tables._fields
    _CONDITIONS = (*list(_NEARNESS)[1:], *_LIGHT)  # A degree of nearness includes those above it.

    def initial_arrays(self) -> dict[str, np.ndarray]:
        return super().initial_arrays() | maes_brooks.Tables.blank(len(BEHAVIOURS), len(self._CONDITIONS))._asdict()

    @property
    def _tables(self) -> maes_brooks.Tables:
        return maes_brooks.Tables._make(self.arrays[name] for name in self.learned)

    def _conditions(self, states: np.ndarray) -> np.ndarray:
        nearness, light = _situations(states)
        return np.hstack([nearness[:, None] >= np.arange(1, len(_NEARNESS)), light[:, None] == np.arange(len(_LIGHT))])

    def _behaviours(self, states: np.ndarray) -> np.ndarray:
        conditions = self._conditions(states)
        chosen = maes_brooks.select(self._tables, conditions, self._least_relevance)
        if not self.arrays["graded"][0]:
            return np.where(chosen < 0, BEHAVIOURS.index("avoid"), chosen)
        # A robot that stood still would stay in the same conditions for ever.
        return np.where(chosen < 0, maes_brooks.least_harmful(self._tables, conditions), chosen)

    @property
    def _least_relevance(self) -> float:
        return 0.0 if self.arrays["graded"][0] else 0.6  # The first release ran only very relevant ones, or else spun.

    def rewards(self, steps: Experience) -> np.ndarray:
        """Whether something good happened, and whether something bad did."""
        turning, moved = self._turning(steps), steps.forward > _MOVING
        earned = sum(values for name, values in self.task.reward_terms(steps).items() if name not in FOR_OBSTACLES)
        ran_at_something = moved & (danger(steps.after, self.dialect) > _AHEAD)
        good = ((earned > _PAID) | (turning > _TOWARDS) | (self._clearing(steps) > _CLEARED)) & ~ran_at_something
        strayed = ((earned < _PUNISHED) | (moved & (turning < _AWAY))) & ~good
        return np.column_stack([good, ran_at_something | strayed])

    def update(self, batch: Batch) -> None:
        standards = maes_brooks.Standards._make(getattr(self.options, name) for name in maes_brooks.Standards._fields)
        maes_brooks.update(self._tables, self._conditions(batch.states), self._active(batch), batch.rewards, standards)

    def describe(self) -> list[str]:
        rules = []
        for name, needs, tables, _ in zip(BEHAVIOURS, *self._tables, strict=True):
            words = ["not " * int(need < 0) + word for word, need in zip(self._CONDITIONS, needs, strict=True) if need]
            relevance, reliability = maes_brooks.relevance(tables), maes_brooks.reliability(tables)
            when = "never" if relevance <= self._least_relevance else "if " + " and ".join(words) if words else "always"
            rules.append(f"{name} {when} (relevance {relevance:.2f}, reliability {reliability:.2f})")
        return [*rules, f"with none of them ready, {'the least harmful' if self.arrays['graded'][0] else 'spin'}"]
