"""What the step-by-step learners share: features, rewards, exploration, replay and saving."""

from typing import ClassVar, NamedTuple

import numpy as np

from khepera.policies.pilot import Lesson, Pilot, nearest_actions
from khepera.policies.policy import Policy, TrainingReport
from khepera.robot.dialects import Dialect
from khepera.settings import Settings
from khepera.tasks.experience import Experience
from khepera.tasks.rewards import RewardFunction, rewards
from khepera.tasks.senses import AHEAD, ASIDE, Cues
from learning.jit import kernel
from learning.online.replay import Replay

# The columns of a state.
LEFT, FRONT_LEFT, FRONT_RIGHT, RIGHT, LIGHT_AHEAD, LIGHT_ASIDE, LAST_TURN = range(7)
FEATURES = 7
SHARP_TURN = 0.3
_SIDE_WEIGHT = 0.6  # for sensors that look straight sideways
_REVERSAL_COST = 1.5
_REPLAY_CAPACITY = 50_000
_LOG_UPDATES = 200_000  # from logs, counting each pass
_MOST_PASSES = 20


@kernel
def _states(cues: np.ndarray, sectors: np.ndarray, last_speeds: np.ndarray) -> np.ndarray:
    states = np.zeros((len(cues), FEATURES))
    for row in range(len(cues)):
        for sector in range(len(sectors)):
            for sensor in range(sectors.shape[1]):
                states[row, sector] = max(states[row, sector], min(sectors[sector, sensor] * cues[row, sensor], 1.0))
        states[row, LIGHT_AHEAD], states[row, LIGHT_ASIDE] = cues[row, AHEAD], cues[row, ASIDE]
        turn = (last_speeds[row, 1] - last_speeds[row, 0]) / 2
        states[row, LAST_TURN] = np.sign(turn) if abs(turn) > SHARP_TURN else 0.0
    return states


def bearing(states: np.ndarray) -> np.ndarray:
    """Of the light, in radians to the left. It shrinks to 0 in the dark."""
    ahead, aside = states[:, LIGHT_AHEAD], states[:, LIGHT_ASIDE]
    return np.arctan2(aside, ahead) * np.hypot(ahead, aside)


def wheels_for(steering: np.ndarray) -> np.ndarray:
    """The fastest wheel speeds with this turn: -1 spins right, 0 drives straight and 1 spins left."""
    return np.minimum(1 + 2 * np.multiply.outer(steering.clip(-1, 1), [-1, 1]), 1)


class Transitions(NamedTuple):
    states: np.ndarray
    speeds: np.ndarray
    signals: np.ndarray  # from `Brain.signals`
    next_states: np.ndarray


class Brain:
    """One method's knowledge, in `arrays`, which learning changes in place. Speeds are shares of the top speed."""

    replays: ClassVar[int] = 0  # old transitions learned again at each step

    def __init__(self, arrays: dict[str, np.ndarray], dialect: Dialect, top_speed: int) -> None:
        self.arrays = arrays
        self.dialect = dialect
        self.actions = arrays["actions"] / top_speed
        bearings = np.array(dialect.bearings)
        left = np.select([bearings < 30, bearings < 60, bearings <= 90], [0, 1, _SIDE_WEIGHT])
        right = np.select([-bearings < 30, -bearings < 60, -bearings <= 90], [0, 1, _SIDE_WEIGHT])
        self._sectors = np.array([left, abs(bearings - 15) < 15, abs(bearings + 15) < 15, right], float)

    @staticmethod
    def blank(actions: int, random: np.random.Generator) -> dict[str, np.ndarray]:
        raise NotImplementedError

    def states(self, cues: Cues, last_speeds: np.ndarray) -> np.ndarray:
        return _states(cues.rows.astype(float, copy=False), self._sectors, np.ascontiguousarray(last_speeds))

    def choose(self, states: np.ndarray) -> np.ndarray:
        """The best speeds for each state."""
        raise NotImplementedError

    def explore(self, state: np.ndarray, randomness: float, random: np.random.Generator) -> np.ndarray:
        """Speeds to try in one state, which has a row to itself."""
        return (
            self.actions[random.integers(len(self.actions))] if random.random() < randomness else self.choose(state)[0]
        )

    def signals(self, steps: Experience, reward: np.ndarray, settings: Settings) -> np.ndarray:
        """What the method learns from. For most, that is the reward, with large punishments damped."""
        return np.maximum(reward, 1 - 2 * np.sqrt(np.maximum(-reward, 1)))

    def update(self, steps: Transitions, own: bool, settings: Settings) -> None:
        """Learn from transitions. `own` says that `explore` chose their speeds just now."""
        raise NotImplementedError

    def in_words(self) -> list[str]:
        return []


class Pupil:
    """Feeds a brain, from the robot as it moves or from logs."""

    def __init__(self, brain: Brain, settings: Settings, seed: int, reward: RewardFunction | None = None) -> None:
        self.brain = brain
        self.random = np.random.default_rng(seed)
        self._settings = settings
        self._reward = reward
        self._replay = Replay(_REPLAY_CAPACITY)

    def watch(self, steps: Experience, own: bool) -> None:
        transitions = self._transitions(steps)
        self._update(transitions, own)
        if self.brain.replays:
            self._replay.add(*transitions)
            self._update(self._replay.sample(self.brain.replays, self.random), False)

    def study(self, steps: Experience) -> int:
        """The passive phase. Returns the number of passes."""
        transitions = self._transitions(steps)
        count = len(transitions[0])
        passes = min(max(_LOG_UPDATES // max(count, 1), 1), _MOST_PASSES)
        for _ in range(passes):
            order = self.random.permutation(count)
            self._update([column[order] for column in transitions], False)
        if self.brain.replays:
            self._replay.add(*transitions)
        return passes

    def _update(self, transitions: list[np.ndarray], own: bool) -> None:
        self.brain.update(Transitions(*transitions), own, self._settings)

    def _transitions(self, steps: Experience) -> list[np.ndarray]:
        brain = self.brain
        states, after = brain.states(steps.before, steps.last_speeds), brain.states(steps.after, steps.speeds)
        reward = rewards(steps, self._settings.task, brain.dialect, self._reward)
        reward -= _REVERSAL_COST * (states[:, LAST_TURN] * after[:, LAST_TURN] < 0)
        usable = nearest_actions(steps.speeds, brain.actions)[1]  # Backing away is no learner's action.
        return [
            column[usable] for column in (states, steps.speeds, brain.signals(steps, reward, self._settings), after)
        ]


class BrainPilot(Pilot):
    kind: ClassVar[type[Brain]]

    def __init__(self, policy: Policy, count: int = 1) -> None:
        super().__init__(policy, count)
        blank = self.kind.blank(len(self.actions), np.random.default_rng(0))
        arrays = {name: self._array(name, array.dtype.type, *array.shape) for name, array in blank.items()}
        self.brain = self.kind(arrays | {"actions": self.actions}, policy.dialect, policy.metadata.top_speed)

    @classmethod
    def blank_arrays(cls, actions: np.ndarray, seed: int) -> dict[str, np.ndarray]:
        return cls.kind.blank(len(actions), np.random.default_rng(seed)) | {"actions": actions}

    @classmethod
    def train(cls, lesson: Lesson) -> tuple[dict[str, np.ndarray], TrainingReport]:
        arrays = cls.blank_arrays(lesson.wheel_speeds(lesson.settings.task.actions), lesson.seed)
        pupil = Pupil(
            cls.kind(arrays, lesson.dialect, lesson.top_speed), lesson.settings, lesson.seed, lesson.reward_function
        )
        return arrays, TrainingReport(iterations=pupil.study(lesson.steps))

    def in_words(self) -> list[str]:
        return self.brain.in_words()

    def _choose(self, cues: Cues, light: np.ndarray, last_speeds: np.ndarray) -> np.ndarray:
        top_speed = self.policy.metadata.top_speed
        return np.round(self.brain.choose(self.brain.states(cues, last_speeds / top_speed)) * top_speed).astype(
            np.int32
        )
