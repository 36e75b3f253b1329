"""Mataric's method: the behaviours are given, and it learns which suits which condition."""

import itertools

import numpy as np

from khepera.policies.learners.base import (
    FRONT_LEFT,
    FRONT_RIGHT,
    LAST_TURN,
    LEFT,
    LIGHT_AHEAD,
    LIGHT_ASIDE,
    RIGHT,
    Brain,
    BrainPilot,
    Transitions,
    bearing,
    wheels_for,
)
from khepera.settings import Settings
from khepera.tasks.experience import Experience
from khepera.tasks.rewards import BUMP, danger
from learning.selection import mataric

BEHAVIOURS = ("wander", "home", "flee", "avoid")
_NEARNESS = {"clear ahead": 0.0, "something in view": 0.12, "something near": 0.35, "blocked": 0.6}
_LIGHT = ("no light", "light ahead", "light aside", "light behind")
_SAME_STEERING = 0.2
_TURNING_WEIGHT, _CLEARING_WEIGHT = 6.0, 15.0


def _steerings(states: np.ndarray) -> np.ndarray:
    """What each behaviour would do: (states, behaviours)."""
    to_light = bearing(states)
    nearer_on_the_right = states[:, RIGHT] + states[:, FRONT_RIGHT] > states[:, LEFT] + states[:, FRONT_LEFT]
    away = np.where(states[:, LAST_TURN] != 0, states[:, LAST_TURN], 2.0 * nearer_on_the_right - 1)
    return np.column_stack([0 * away, to_light, to_light - np.copysign(np.pi, to_light), away]).clip(-1, 1)


def _conditions(states: np.ndarray) -> np.ndarray:
    nearness = (states[:, : RIGHT + 1] * [0.75, 1, 1, 0.75]).max(axis=1)
    ahead = states[:, LIGHT_AHEAD]
    light = (1 + (ahead < 0.7) + (ahead < -0.5)) * (np.hypot(ahead, states[:, LIGHT_ASIDE]) > 0.7)
    return (np.searchsorted(list(_NEARNESS.values()), nearness, "right") - 1) * len(_LIGHT) + light


class Mataric(Brain):
    @staticmethod
    def blank(actions: int, random: np.random.Generator) -> dict[str, np.ndarray]:
        shape = len(_NEARNESS) * len(_LIGHT), len(BEHAVIOURS)
        return {"totals": np.zeros(shape), "counts": np.zeros(shape)}

    def _best(self, conditions: np.ndarray) -> np.ndarray:
        return mataric.appropriateness(self.arrays["totals"], self.arrays["counts"], conditions).argmax(axis=1)

    def choose(self, states: np.ndarray) -> np.ndarray:
        return wheels_for(_steerings(states)[np.arange(len(states)), self._best(_conditions(states))])

    def explore(self, state: np.ndarray, randomness: float, random: np.random.Generator) -> np.ndarray:
        return (
            wheels_for(_steerings(state)[0])[random.integers(len(BEHAVIOURS))]
            if random.random() < randomness
            else self.choose(state)[0]
        )

    def signals(self, steps: Experience, reward: np.ndarray, settings: Settings) -> np.ndarray:
        before, after, learn = steps.before, steps.after, settings.learn
        threat, next_threat = danger(before, self.dialect), danger(after, self.dialect)
        reached = (after.level >= settings.task.arrival) & (before.level < settings.task.arrival)
        turning = settings.task.reward.approach * (after.light_ahead - before.light_ahead)
        # Being near an obstacle says nothing of the behaviour; getting clear of it does.
        gain = reward - settings.task.reward.obstacle * next_threat * (settings.task.reward_from != "marks")
        progress = np.column_stack([gain, turning, threat - next_threat])
        weights = np.array([1, _TURNING_WEIGHT, _CLEARING_WEIGHT, 0]) * learn.progress_estimators + [0, 0, 0, 1]
        bumped = learn.heterogeneous_rewards & (next_threat > BUMP**3)
        return mataric.reinforcement(progress, 1.0 * reached * (settings.task.goal == "lamp") - bumped, weights)

    def update(self, steps: Transitions, own: bool, settings: Settings) -> None:
        states, speeds, signals, _ = steps
        # A step counts for every behaviour that would have done the same, so anybody's log can teach.
        rows, behaviours = np.nonzero(np.abs(_steerings(states) - np.diff(speeds) / 2) < _SAME_STEERING)
        mataric.update(
            self.arrays["totals"], self.arrays["counts"], _conditions(states)[rows], behaviours, signals[rows]
        )

    def in_words(self) -> list[str]:
        conditions = list(itertools.product(_NEARNESS, _LIGHT))
        chosen = self._best(np.arange(len(conditions)))
        met = self.arrays["counts"].sum(axis=1) > 0
        return [
            f"if {near} and {light}, {BEHAVIOURS[best]}"
            for (near, light), best, seen in zip(conditions, chosen, met, strict=True)
            if seen
        ]


class MataricPilot(BrainPilot):
    kind = Mataric
