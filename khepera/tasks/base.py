"""What is wanted of the robot. Training, driving, scoring and Gymnasium all ask the same task."""

from collections.abc import Sequence
from typing import ClassVar

import numpy as np
from msgspec.structs import asdict

from khepera.logs.reader import Log
from khepera.perception.senses import Cues
from khepera.robot.dialects import Dialect
from khepera.runtime.controller import Speeds
from khepera.settings import Arena, Settings
from khepera.tasks.experience import Experience
from khepera.tasks.rewards import TERMS, RewardFunction, checked_rewards, terms_of

Moves = list[Speeds | None]  # one for each step; None leaves that step to the explorer

_CALIBRATION_STEPS = 500  # In a box of the usual size, every sensor has met a wall by then.
_LONGEST_EPISODE = 200  # steps: twice the way across such a box
_WANDER_STEPS = (40, 120)  # mostly enough to leave the lamp, and varied so that the starts are too


class Task:
    """Actions, reward, the end of an episode, how to reset and how to calibrate.

    As it stands, this is a task with no end, whose reward the settings give.
    """

    seeks_lamp: ClassVar[bool] = False
    # What a controller that is not told the reward should do about the light: -1 flee, 0 ignore, 1 approach.
    attraction: ClassVar[float] = 0.0
    follows_walls: ClassVar[bool] = False
    destination = ""  # where a run that has arrived is
    carried_back: ClassVar[str] = ""  # If a person resets the robot: what to ask of them.

    def __init__(
        self, settings: Settings, dialect: Dialect, plan: Arena | None = None, reward: RewardFunction | None = None
    ) -> None:
        self.settings = settings.task
        self.dialect = dialect
        self.plan = plan
        self.reward_function = reward
        self.all_settings = settings
        self._top_speed = dialect.speed_units(settings.top_speed)
        # A reward function takes the place of the weighted terms.
        sensed = {"function": 1.0} if reward else {name: w for name, w in asdict(self.settings.reward).items() if w}
        marks = {"marks": self.settings.mark_weight}
        self.weights: dict[str, float] = {"sensors": sensed, "marks": marks, "both": marks | sensed}[
            self.settings.reward_from
        ]
        self._weights_of_terms = np.array([[self.weights.get(name, 0.0)] for name in TERMS])

    @property
    def needs_light(self) -> bool:
        return bool(self.attraction)

    @property
    def rewards_a_place(self) -> bool:
        """Whether all that is wanted is to get somewhere untouched, so that the short way there is the best."""
        return False

    @property
    def uses_marks(self) -> bool:
        return "marks" in self.weights

    @property
    def stops(self) -> int:
        """How many places a run has to reach; 0 if it has no end of its own."""
        return 0

    # Actions and reward

    @property
    def actions(self) -> np.ndarray:
        """(left, right) for each action, in the robot's units."""
        return self.wheel_speeds(np.array(self.settings.actions))

    def wheel_speeds(self, shares: np.ndarray) -> np.ndarray:
        """From shares of the top speed to the robot's units."""
        return np.rint(shares * self._top_speed).astype(np.int32)

    def rewards(self, steps: Experience) -> np.ndarray:
        return sum(self.reward_terms(steps).values(), np.zeros(len(steps)))

    def reward_terms(self, steps: Experience) -> dict[str, np.ndarray]:
        """The weighted parts that the reward is the sum of."""
        sensed = terms_of(steps, self.dialect, self.settings.arrival) * self._weights_of_terms
        terms = {"marks": self.weights["marks"] * steps.marks} if "marks" in self.weights else {}
        if self.reward_function and "function" in self.weights:
            terms["function"] = 1.0 * checked_rewards(self.reward_function, steps)
        return terms | {name: sensed[TERMS.index(name)] for name in self.weights if name not in terms}

    @property
    def pays_late(self) -> bool:
        """Whether the reward may come only for being somewhere, and not for each step of the way there."""
        terms = self.weights.keys()
        for_places = "lamp" in terms and not terms & {"approach", "brightening"}
        return for_places or self.settings.reward_from == "marks" or self.reward_function is not None

    # Episodes

    def is_done(self, cues: Cues) -> np.ndarray:
        """Which robots can sense that they are at the goal."""
        return np.zeros(len(cues.rows), bool)

    def is_truncated(self, steps: int, mark: int) -> bool:
        """Whether an episode of learning is cut short, after so many steps and with this key just pressed."""
        return steps > _LONGEST_EPISODE

    def reset_moves(self, random: np.random.Generator) -> Moves:
        """What takes the robot to the start of the next episode."""
        return [None] * int(random.integers(*_WANDER_STEPS))

    # Calibration

    def calibration_moves(self) -> Moves:
        return [None] * _CALIBRATION_STEPS

    def calibration_log(self, logs: Sequence[Log], main: Log) -> Log:
        """The steps that a policy takes its calibration from."""
        return main
