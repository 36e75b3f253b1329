"""Whether a method has learned its task, judged by what the robot has recorded. No simulator is involved."""

import math
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from khepera.tasks.base import Task
from khepera.tasks.experience import Experience
from khepera.tasks.rewards import BUMP, FOR_LIGHT, FOR_OBSTACLES, danger

NOT_LEARNED = "it has not learned its task"
_DEVIATIONS = 2.0  # of a binomial count, which chance seldom passes
_IN_VIEW, _LIT = 0.12, 0.9  # closeness, and the length of the light's direction: both clear of the noise
_BRAKING, _TURNING, _MOVING = 0.3, 0.1, 0.05  # shares of the top speed
_AHEAD, _ASIDE = 0.95, 0.5  # the cosine of 18 degrees, and the sine of 30


class Skill(NamedTuple):
    """One thing that a task takes, and how a method did each time that it was called for."""

    deed: str
    cases: str
    passed: np.ndarray  # for each case
    needed: float  # the share of the cases; sound policies pass more
    advice: str = "let it learn for longer, or from more logs"

    @property
    def is_lacking(self) -> bool:
        """Whether it falls short by more than chance would explain. A few cases prove nothing."""
        expected = self.needed * len(self.passed)
        return bool(self.passed.sum() < expected - _DEVIATIONS * math.sqrt(expected * (1 - self.needed)))


def unlearned(skills: Iterable[Skill]) -> list[str]:
    """Those that are lacking, in words."""
    return [
        f"{NOT_LEARNED}: it {skill.deed} in only {skill.passed.sum()} of {len(skill.passed)} "
        f"{skill.cases}; {skill.advice}"
        for skill in skills
        if skill.is_lacking
    ]


def arriving(arrivals: Sequence[bool]) -> Skill:
    """From the episodes of `learn`. Their random actions and their time limit cost even a sound policy some."""
    return Skill("reached the lamp", "late episodes", np.array(arrivals[len(arrivals) // 2 :], bool), 0.3)


def reflex_skills(task: Task, steps: Experience, speeds: np.ndarray, handedness: float) -> list[Skill]:
    """`speeds` are what a policy would do at each recorded step, in shares of the top speed.

    Only what the reward's terms ask for is checked. Marks or a function may be meant to teach anything.
    """
    if task.uses_marks or task.reward_function:
        return []
    cues, forward, turn = steps.before, speeds.mean(axis=1), handedness * (speeds[:, 1] - speeds[:, 0]) / 2
    clear = cues.closeness[:, task.dialect.layout.forward].max(axis=1) < _IN_VIEW
    skills = []
    if any(task.weights.get(term, 0) < 0 for term in FOR_OBSTACLES):
        slowest = max(np.mean(task.settings.actions, axis=1).min(), 0)
        stops = _by_occasion(danger(cues, task.dialect) > BUMP**3, forward < slowest + _BRAKING)
        skills.append(Skill("would stop or turn", "meetings with an obstacle", stops, 0.7))
    if any(task.attraction * task.weights.get(term, 0) > 0 for term in FOR_LIGHT):
        ahead, aside = task.attraction * cues.light_ahead, task.attraction * cues.light_aside
        astray = clear & (np.hypot(ahead, aside) > _LIT) & (ahead < 0) & (np.abs(aside) > _ASIDE)
        turns = _by_occasion(astray, turn * np.sign(aside) > _TURNING)  # The long way round gets there too.
        skills.append(Skill("would turn the right way", "spells with the light on one side", turns, 0.3))
        clear &= ahead > _AHEAD
    elif task.weights.get("advance", 0) <= 0:
        return skills
    return [*skills, Skill("would drive on", "spells with the way open", _by_occasion(clear, forward > _MOVING), 0.5)]


def _by_occasion(called_for: np.ndarray, done: np.ndarray) -> np.ndarray:
    """Steps in a row are much alike, so each unbroken run of them is one case, which their majority decides."""
    occasions = np.cumsum(np.diff(called_for, prepend=False) & called_for)[called_for] - 1
    return np.bincount(occasions, done[called_for] - 0.5) >= 0
