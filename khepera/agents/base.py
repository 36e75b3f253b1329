"""The one base class of every method, built in or a user's own."""

import copy
import inspect
from abc import ABC, abstractmethod
from typing import Any, ClassVar, Self

import msgspec
import numpy as np
from msgspec.structs import replace

from khepera.agents.interface import Batch, Decision, Observations, State
from khepera.agents.policy import Metadata, Policy, TrainingReport
from khepera.agents.variations import VARIABLE_TERMS, varied
from khepera.perception.features import SHARP_TURN, sectors_of, states_of
from khepera.perception.senses import Cues
from khepera.robot.dialects import dialect_named
from khepera.settings import Settings
from khepera.settings.loading import convert
from khepera.settings.values import Table
from khepera.tasks.dataset import Dataset, without_wall_following
from khepera.tasks.experience import Experience
from khepera.tasks.goals import TASKS, ArenaTask
from khepera.tasks.rewards import RewardFunction
from khepera.tasks.skills import Skill
from learning.arrays import stored_array
from learning.online.replay import ReplayBuffer

DEFINED: "dict[str, type[Agent]]" = {}  # every subclass so far, by name; of two with one name, the later
REVERSAL = "reversal"  # the name of the cost for reversing a turn, among the terms of the reward
_SAME_ACTION = 0.5  # shares of the top speed, summed over the wheels; backing away is further from every action
_BUILT_IN_TABLES = {field.type: field.name for field in msgspec.structs.fields(Settings) if inspect.isclass(field.type)}

Options = Table  # Subclass it, and give each field a type and a default.


class Agent(ABC):
    """Drives any number of robots at once, and keeps what it has learned in `arrays`.

    A subclass needs `act`. To learn, it adds `update`, which serves both `learn` and `train`, or else `fit`, which
    serves `train` alone. `Agent(metadata)` is untrained, and `load` gives it a policy's arrays.
    """

    name: ClassVar[str]  # the class's own, unless it sets another
    Options: ClassVar[type[Options]] = Options  # its table of settings, whose values are in `options`
    own_task: ClassVar[type[ArenaTask] | None] = None  # for a method that serves one task only
    learned: ClassVar[tuple[str, ...]] = ()  # the arrays that `randomised` replaces, if not all of them
    wanted_steps: ClassVar[int] = 0  # in its logs, if it needs more than `collect` takes for a map
    replay_interval = 20  # The replays of so many steps are learned together, which is quicker.
    learns_in_batches: ClassVar[bool] = False  # New steps wait for those too, and no `Batch` is `on_policy`.
    needs_next_actions: ClassVar[bool] = False  # as SARSA does; each `update` then waits for the next action
    rewards_follow_cues: ClassVar[bool] = False  # Its own `rewards` reads no raw readings, so steps can be varied.
    start: tuple[float, float, float] | None = None  # where a run is told that it starts on a map, in mm and radians
    _unreplayed = 0  # steps

    def __init_subclass__(cls) -> None:
        cls.name = vars(cls).get("name", cls.__name__)
        DEFINED[cls.name] = cls

    def __init__(self, metadata: Metadata, reward: RewardFunction | None = None) -> None:
        self.settings = metadata.restored_settings()
        self.metadata, self.dialect = metadata, dialect_named(metadata.dialect)
        self.options: Any = self._options()
        self.task = TASKS[metadata.goal](self.settings, self.dialect, metadata.plan, reward)
        self.top_speed = metadata.top_speed
        self.actions = self.task.actions  # (left, right) for each, in the robot's units
        self.random = np.random.default_rng(metadata.seed)
        self.facts = dict(metadata.facts)  # small JSON values, saved beside the arrays
        self.arrays = self.initial_arrays()
        self._sectors, self._replay_buffer = sectors_of(self.dialect), ReplayBuffer(self.settings.learn.buffer_size)
        # As many as `q-table` gets, unless an option says. An old next action is not what SARSA needs.
        usual_replays = 0 if self.needs_next_actions else self.settings.q_table.replays
        self._replays = getattr(self.options, "replays", usual_replays)

    @classmethod
    def options_table(cls) -> str:
        """The dotted key of its settings. A built-in method's are part of the schema."""
        return _BUILT_IN_TABLES.get(cls.Options, f"agents.{cls.name.lower()}")

    def _options(self) -> Table:
        """A user's are written out in the policy. Unknown keys are dropped, since the class may have changed since."""
        if self.Options in _BUILT_IN_TABLES:
            return getattr(self.settings, self.options_table())
        given = self.settings.agents.get(self.name.lower(), {})
        known = {key: value for key, value in given.items() if key in self.Options.__struct_fields__}
        options = convert(known, self.Options, f"[agents.{self.name}]")
        if table := msgspec.to_builtins(options):
            settings = self.metadata.settings | {"agents": {self.name.lower(): table}}
            self.metadata = replace(self.metadata, settings=settings)
        return options

    # Acting

    @abstractmethod
    def act(self, observations: Observations, state: State) -> Decision | np.ndarray:
        """The wheel speeds of each robot. It may change `state`, and nothing else."""

    def initial_state(self, count: int) -> State:
        """What `count` robots remember at the start of a run: a dict of arrays, with a row for each robot."""
        return {}

    def keep(self, state: State, robots: np.ndarray) -> State:
        """The state of only those robots for which this is true, after the others' trials have ended."""
        return {name: rows[robots] for name, rows in state.items()}

    def features(self, cues: Cues, last_speeds: np.ndarray) -> np.ndarray:
        """The states of a `Batch`: closeness in four sectors, the light's cosine and sine, and the last turn."""
        return states_of(cues, self._sectors, last_speeds)

    def wheel_drift(self) -> float | None:
        """As `Controller.drift`, if training has measured it."""
        return None

    # Learning

    def update(self, batch: Batch) -> None:
        """Learn from these transitions, in their order."""
        raise NotImplementedError

    def fit(self, dataset: Dataset) -> TrainingReport | None:
        """Learn from logs. By default, `update` gets their transitions several times over, shuffled."""
        if not self.learns_online():
            return None
        self.prepare()
        steps, learn = without_wall_following(dataset).transitions, self.settings.learn
        passes = min(max(learn.log_updates // max(len(steps), 1), 1), learn.passes)
        for _ in range(passes):
            batch = self._batch(self.recalled(steps))
            self.update(batch.take(self.random.permutation(len(batch.actions))))
        self._replay_buffer.add(*vars(steps).values())
        return TrainingReport(iterations=passes)

    def recalled(self, steps: Experience) -> Experience:
        """Old steps, from a log or the replay buffer, as they are to be learned: varied, if their reward allows."""
        follows_cues = self.rewards_follow_cues or type(self).rewards is Agent.rewards
        can_vary = follows_cues and self.task.weights.keys() <= VARIABLE_TERMS and not self.needs_next_actions
        return varied(steps, self.dialect, self.random) if can_vary else steps

    def rewards(self, steps: Experience) -> np.ndarray:
        """The rewards of a `Batch`: the task's, less a cost for reversing a sharp turn."""
        return sum(self._reward_terms(steps).values(), np.zeros(len(steps)))

    # Learning on the moving robot. The trainer calls these, for one robot.

    @classmethod
    def learns_online(cls) -> bool:
        return cls.update is not Agent.update or cls.observe is not Agent.observe

    def default_steps(self) -> int:
        return self.settings.learn.steps

    def resume(self, earlier: Policy) -> None:
        """Go on from an earlier policy of this method, which is left as it is."""
        self.facts = copy.deepcopy(earlier.metadata.facts)
        self.load(copy.deepcopy(earlier.arrays))

    def prepare(self) -> None:
        """Called before each spell of learning, while the wheels still stand."""
        return

    def explore(self, observations: Observations, state: State, epsilon: float) -> Decision | np.ndarray:
        """Act so as to learn. By default this is epsilon-greedy."""
        greedy = self.act(observations, state)
        return self.actions[[self.random.integers(len(self.actions))]] if self.random.random() < epsilon else greedy

    def observe(self, steps: Experience, on_policy: bool) -> None:
        """Learn from the step that has just been taken, whoever chose it, and from the replay buffer."""
        self._learn_from(steps, on_policy)
        self._replay_buffer.add(*vars(steps).values())
        self._unreplayed += len(steps)
        if self._replays and self._unreplayed >= self.replay_interval:
            count, self._unreplayed = self._replays * self._unreplayed, 0
            self._learn_from(self.recalled(Experience(*self._replay_buffer.sample(count, self.random))))

    def finish_episode(self, outcome: str, mark: int) -> None:
        """Called once the robot is reset. `outcome` is empty if it was cut short; `mark` is the last key pressed."""
        return

    # Saving and describing

    def initial_arrays(self) -> dict[str, np.ndarray]:
        """What it knows before it has learned. These keep their shapes; any that are added later need not."""
        return {}

    def load(self, arrays: dict[str, np.ndarray]) -> None:
        """Take a policy's arrays. A ValueError says that they do not suit the method."""
        self.arrays = dict(arrays)
        if "actions" in arrays:
            self.actions = self.checked("actions", np.int32, None, 2)
            if np.abs(self.actions).max() > self.top_speed:
                raise ValueError("an action is over the top speed")
        for name, initial in self.initial_arrays().items():
            is_finite = bool(np.isfinite(initial).all())
            self.arrays[name] = stored_array(self.arrays, name, initial.dtype.type, *initial.shape, finite=is_finite)

    def checked(self, name: str, dtype: type, *shape: int | None) -> np.ndarray:
        """One of the arrays, checked, since kernels check no bounds. None allows any length but 0."""
        return stored_array(self.arrays, name, dtype, *shape)

    @property
    def policy(self) -> Policy:
        """All that is needed to drive as it does now. The arrays are shared, not copied."""
        return Policy(replace(self.metadata, facts=msgspec.to_builtins(self.facts)), dict(self.arrays))

    def with_policy(self, policy: Policy) -> Self:
        """Another agent of this method."""
        other = type(self)(policy.metadata, self.task.reward_function)
        other.load(policy.arrays)
        return other

    def describe(self) -> list[str]:
        """What it has learned, in words, for `info` and the report."""
        return []

    def picture(self, state: State) -> list[str]:
        """Lines of text that show what the first robot believes, for the live view."""
        return []

    def skills(self, steps: Experience) -> list[Skill]:
        """Evidence of whether it has learned its task, from these recorded steps or from its own records."""
        return []

    def shortcomings(self) -> list[str]:
        """Why it may not work yet, in words."""
        return []

    # The nulls. A method has earned only as much of its score as these two lack.

    def learned_arrays(self) -> list[str]:
        """Empty for an agent that learns nothing, and so is its own null."""
        return [name for name in self.arrays if name != "actions" and (name in self.learned or not self.learned)]

    def untrained(self) -> Self:
        """With the same calibration and its initial arrays. A learned array that has no initial value is all zeros."""
        zeros = {name: np.zeros_like(self.arrays[name]) for name in self.learned_arrays()}
        return self.null_with(zeros | self.initial_arrays())

    def randomised(self, seed: int = 0) -> Self:
        """With noise in place of each learned array."""
        random = np.random.default_rng(seed)
        return self.null_with({name: noise_like(self.arrays[name], random) for name in self.learned_arrays()})

    def null_with(self, arrays: dict[str, np.ndarray]) -> Self:
        """A copy with these arrays replaced. A method overrides this to drop what noise cannot stand in for."""
        return self.with_policy(Policy(self.policy.metadata, copy.deepcopy(self.arrays | arrays)))

    def _reward_terms(self, steps: Experience) -> dict[str, np.ndarray]:
        last, turn = steering_of(steps.last_speeds), steering_of(steps.speeds)
        reverses = (last * turn < 0) & (np.minimum(np.abs(last), np.abs(turn)) > SHARP_TURN)
        return self.task.reward_terms(steps) | {REVERSAL: -self.settings.learn.reversal_cost * reverses}

    def _batch(self, steps: Experience, on_policy: bool = False) -> Batch:
        """Without the steps that are like no action."""
        actions, usable = nearest_actions(steps.speeds, self.actions / self.top_speed)
        states, next_states = self.features(steps.before, steps.last_speeds), self.features(steps.after, steps.speeds)
        batch = Batch(states, actions, self.rewards(steps), next_states, steps.speeds, on_policy)
        if self.needs_next_actions:
            next_actions, next_usable = nearest_actions(steps.next_speeds, self.actions / self.top_speed)
            batch, usable = batch._replace(next_actions=next_actions), usable & next_usable
        return batch if usable.all() else batch.take(usable)

    def _learn_from(self, steps: Experience, on_policy: bool = False) -> None:
        if len((batch := self._batch(steps, on_policy)).actions):
            self.update(batch)


def steering_of(speeds: np.ndarray) -> np.ndarray:
    """From shares of the top speed: -1 spins right and 1 spins left."""
    return (speeds[:, 1] - speeds[:, 0]) / 2


def nearest_actions(speeds: np.ndarray, actions: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For each pair of speeds the nearest action, and whether it is near enough to count as that action."""
    distances = np.abs(speeds[:, 0] - actions[:, :1]) + np.abs(speeds[:, 1] - actions[:, 1:])
    return distances.argmin(axis=0), distances.min(axis=0) <= _SAME_ACTION


def noise_like(values: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """Uniform over the range of the values, so that indices and shares stay valid. Infinite values are kept."""
    noise, finite = values.copy(), np.isfinite(values)
    if finite.any():
        low, high = values[finite].min().item(), values[finite].max().item()
        count = finite.sum()
        whole = values.dtype.kind != "f"
        noise[finite] = random.integers(low, high + 1, count) if whole else random.uniform(low, high, count)
    return noise
