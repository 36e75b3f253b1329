"""RL-LSTM: ARAVQ turns readings into events, and at each event an LSTM picks the behaviour.

It learns by replaying whole trials, while the robot waits to be carried back.
"""

from collections import deque
from collections.abc import Iterator
from typing import Any

import numpy as np

from khepera.agents.base import Agent
from khepera.agents.interface import Decision, Observations, State
from khepera.agents.maze import corridors
from khepera.agents.maze.corridors import SIDES
from khepera.agents.maze.trials import Recording, events_of, has_turned, trials_in
from khepera.agents.policy import Metadata
from khepera.errors import TrainingError
from khepera.logs.reader import Log
from khepera.perception.features import LEFT, RIGHT, wheels_for
from khepera.perception.senses import Cues
from khepera.settings import schema
from khepera.tasks.dataset import Dataset
from khepera.tasks.experience import Experience
from khepera.tasks.goals import Maze
from khepera.tasks.rewards import RewardFunction
from khepera.tasks.skills import Skill
from learning.jit import kernel
from learning.online import adam, advantage, lstm
from learning.states import aravq

INPUTS = 5  # closeness in four sectors, and the light from the side
CELLS, MOST_MODELS, WINDOW = 6, 32, 3  # of the LSTM; kinds of event; steps that ARAVQ averages
LIMITS = aravq.Limits(stability=0.2, novelty=0.45)  # so that a corridor and a cue are events apart
_WEIGHTS = np.array([0.5, 1, 1, 0.5, 2.5])  # Swaying between the walls is no event, and a faint cue is one.
# A wall ahead passes too quickly to make the same events each time, so its two inputs tell of the robot's own turns.
_TURNS = np.array([[0.0, 1, 0, 0, 0], [0, 0, 1, 0, 0]])
_LARGEST = np.array([1, 0, 0, 1, 0.8])  # A brighter cue counts the same, or one lamp would make several events.
_NOISE = 0.18  # the brightness that the sensors' noise alone may give
_ENOUGH_TRIALS = 12  # The first so many turn at random, which shows each cue with each turn.
_MOST_TURNS = 8  # in one trial
_KEPT_TRIALS = 500  # over two hours of the robot's
_LOG_ROUNDS, _ROUND = 20, 1500  # of replays, from a log. The network has settled long before.
_WELL_EXPLAINED = 0.9  # Guessing explains half of the trials, and a person mismarks a few.
_MEMORY = [
    ("recent", "f8", (WINDOW, INPUTS)),
    ("memory", "f8", (2, CELLS)),
    ("steps", "i8"),
    ("event", "i8"),
    ("side", "i8"),
    ("value", "f8"),  # of that side
    *corridors.PROGRESS,
]
_NEVER_PAID = "No trial has paid so far, so nothing is being learned. Press + when the robot takes the right arm."
_CHECK_THE_MAZE = (
    "give it more trials, and check that the cues light opposite sides of the robot, that the junction has a wall "
    "ahead, and that the right arm is paid"
)


class RlLstm(Agent):
    name = "rl-lstm"
    Options = schema.RlLstm
    own_task = Maze
    learned = ("gates", "readout")
    task: Maze

    def __init__(self, metadata: Metadata, reward: RewardFunction | None = None) -> None:
        super().__init__(metadata, reward)
        options, self.arrays["turns"] = self.options, _TURNS
        self._rates = advantage.Rates(options.discount, options.kappa, options.trace, options.rate)
        self._per_step = self.dialect.turn(-self.top_speed, self.top_speed, metadata.period), self.policy.stride
        self._trials: deque[advantage.Trial] = deque(maxlen=_KEPT_TRIALS)
        self._random_trials = _ENOUGH_TRIALS * self._effort
        self._driven = self._paid = 0
        self._start_learner()
        # Of the trial under way:
        self._rows: list[tuple[np.ndarray, np.ndarray]] = []
        self._at_random, self._random_sides = False, np.zeros(_MOST_TURNS, int)  # a side for each turn
        self._overridden = False  # A safety rule has moved the robot, so the trial says nothing of the agent's turn.

    def initial_arrays(self) -> dict[str, np.ndarray]:
        gates, readout = lstm.new_weights(INPUTS, CELLS, len(SIDES), np.random.default_rng(self.metadata.seed))
        return {
            "gates": gates,
            "readout": readout,
            "models": np.zeros((MOST_MODELS, INPUTS)),
            "count": np.zeros(1, int),
        }

    def load(self, arrays: dict[str, np.ndarray]) -> None:
        super().load(arrays)
        self.arrays["count"] = self.arrays["count"].clip(0, MOST_MODELS)
        rows = len(_TURNS) * bool(np.size(arrays.get("turns", _TURNS)))  # A network may have learned without them.
        self.arrays["turns"] = self.checked("turns", float, rows, INPUTS)
        self._random_trials *= self.facts.get("is_novice", False)  # Its first trials were cut short.
        self._start_learner()

    def initial_state(self, count: int) -> State:
        robots = np.zeros(count, _MEMORY)
        robots["event"] = aravq.NO_STATE
        return {"robots": robots}

    def act(self, observations: Observations, state: State) -> Decision:
        return self._drive(observations, state)[0]

    def explore(self, observations: Observations, state: State, epsilon: float) -> Decision:
        """Epsilon-greedy by the trial, since a trial holds only a choice or two. Expecting no pay, it guesses too."""
        notice = ""
        if not self._rows:
            self._at_random = len(self._trials) < self._random_trials or self.random.random() < epsilon
            self._random_sides = self.random.integers(len(SIDES), size=_MOST_TURNS)
            notice = _NEVER_PAID if self._driven == _ENOUGH_TRIALS * self._effort and not self._paid else ""
        robot = state["robots"][0]
        side = self._random_sides[int(robot["turns"]) % _MOST_TURNS] if self._at_random or robot["value"] < 0 else -1
        decision, inputs = self._drive(observations, state, side)
        self._rows.append((inputs[0], decision.speeds[0] * (not np.any(decision.done))))
        return decision._replace(status=f"trials {self._driven}, paid {self._paid}", notice=notice)

    def observe(self, steps: Experience, on_policy: bool) -> None:
        if not steps.speeds.any():
            self._replay(self.options.replays)
        elif not on_policy:
            self._overridden = True

    def finish_episode(self, outcome: str, mark: int) -> None:
        inputs, speeds = map(np.array, zip(*self._rows, strict=True))
        paid = bool(mark > 0 if mark else outcome == "arrived")
        if not self._overridden:
            self._remember(Recording(inputs, speeds, paid))
        self._keep_best()
        self._rows, self._overridden = [], False
        self._driven, self._paid = self._driven + 1, self._paid + paid
        self.facts["is_novice"] = len(self._trials) < self._random_trials

    def prepare(self) -> None:
        spare = RlLstm(self.metadata)  # Its kernels compile now.
        spare._remember(Recording(np.zeros((WINDOW, INPUTS)), np.zeros((WINDOW, 2), int), False))
        spare._replay(1)
        lstm.forward(*spare._network, spare._trials[0].inputs)

    def default_steps(self) -> int:
        return self.options.steps * self._effort

    @property
    def _effort(self) -> int:
        """How many times the trials of a T-maze it takes: once for each junction that the maze has."""
        assert self.task.plan and self.task.plan.maze
        return len(self.task.plan.maze.branches) - 1

    def fit(self, dataset: Dataset) -> None:
        recordings = [
            self._recording(log, rows, mark)
            for log in dataset.logs
            for rows, mark in trials_in(log)
            if not log.overrides[rows].any()
        ]
        if (paid := sum(recording.paid for recording in recordings)) in (0, len(recordings)):
            raise TrainingError(
                f"The log shows {len(recordings)} trials of a maze, of which {paid} paid, and it takes some that paid "
                "and some that did not. Record them with `khepera learn --method rl-lstm`."
            )
        for recording in recordings:
            self._remember(recording)
        for _ in range(_LOG_ROUNDS * self._effort):
            self._replay(_ROUND)
            self._keep_best()

    def describe(self) -> list[str]:
        return [f"{self.arrays['count'][0]} kinds of event, remembered by {CELLS} cells"]

    def shortcomings(self) -> list[str]:
        count = len(self._explained(*self._network))
        return [f"only {count} trials had a turn in them; it takes some dozens"] * (count < _ENOUGH_TRIALS)

    def skills(self, steps: Experience) -> list[Skill]:
        """Cues that have never paid leave it guessing, however well it explains their trials."""
        expects_pay = [advantages[0].max() > 0 for _, advantages, _ in self._choices(*self._network)]
        knew = self._explained(*self._network) & np.array(expects_pay, bool)
        return [Skill("knows which turns pay", "trials", knew, _WELL_EXPLAINED, _CHECK_THE_MAZE)]

    def _choices(self, gates: np.ndarray, readout: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray, bool]]:
        """For each trial with a turn in it: the sides taken, the network's values at those turns, and if it paid."""
        for trial in self._trials:
            if (turns := ~trial.taken.all(axis=1)).any():
                yield trial.taken[turns], lstm.forward(gates, readout, trial.inputs)[0][turns], trial.rewards[-1] > 0

    def _explained(self, gates: np.ndarray, readout: np.ndarray) -> np.ndarray:
        """A trial is explained if the network would repeat its turns when it paid, and not when it did not."""
        paid, agreed = [], []
        for taken, advantages, pays in self._choices(gates, readout):
            paid.append(pays)
            agreed.append(taken.argmax(axis=1) == advantages.argmax(axis=1))
        # Turns in a dead end are no choices. If nothing has paid, nothing is explained.
        junctions = min((len(turns) for turns, pays in zip(agreed, paid, strict=True) if pays), default=0)
        return np.equal([turns[:junctions].all() for turns in agreed], paid)

    def _keep_best(self) -> None:
        """Learning one pair of cues can upset another for a while, so the robot drives by the best network so far."""
        gates, readout = (weights.values for weights in self._learner)
        gain = self._explained(gates, readout).sum() - self._explained(*self._network).sum()
        # A few trials are explained by networks that know nothing of the other cues.
        if gain > 0 or (gain == 0 and len(self._trials) >= _ENOUGH_TRIALS * self._effort):
            self.arrays |= {"gates": gates.copy(), "readout": readout.copy()}

    @property
    def _network(self) -> tuple[np.ndarray, np.ndarray]:
        return self.arrays["gates"], self.arrays["readout"]

    def _start_learner(self) -> None:
        self._learner = [adam.Weights.starting_at(weights) for weights in self._network]

    def _drive(self, observations: Observations, state: State, side: int = -1) -> tuple[Decision, np.ndarray]:
        """With the network's inputs. A `side` is taken whatever the network says."""
        features, arrays = self.features(observations.cues, observations.last_speeds), self.arrays
        inputs, robots = self._inputs(observations.cues, features), state["robots"]
        events = arrays["models"][: arrays["count"][0]], arrays["turns"]
        steering, pace, dead_ends = _step(robots, features, inputs, side, events, self._network, self._per_step)
        paid = self.task.is_paid(observations.cues) & (robots["turns"] > 0)
        outcome = "arrived" if paid[0] else "met a dead end"
        speeds = self.task.wheel_speeds(pace[:, None] * wheels_for(steering))
        return Decision(speeds, paid | dead_ends, outcome=outcome), inputs

    def _inputs(self, cues: Cues, features: np.ndarray) -> np.ndarray:
        cue = cues.light_aside * (cues.brightness - _NOISE).clip(0)
        inputs = np.column_stack([features[:, LEFT : RIGHT + 1], cue]) * _WEIGHTS
        return inputs.clip(-_LARGEST, _LARGEST) if len(self.arrays["turns"]) else inputs

    def _recording(self, log: Log, rows: slice, mark: int) -> Recording:
        speeds = log.speeds[rows]
        last_speeds = np.insert(speeds[:-1], 0, 0, axis=0)  # A trial starts from rest.
        cues = self.policy.senses().read(log.proximity[rows], log.light[rows], last_speeds)
        paid = mark > 0 if mark else (self.task.is_paid(cues) & has_turned(speeds)).any()
        return Recording(self._inputs(cues, self.features(cues, last_speeds / self.top_speed)), speeds, bool(paid))

    def _remember(self, recording: Recording) -> None:
        models, count = self.arrays["models"], self.arrays["count"]
        states, count[0] = aravq.follow(recording.inputs, WINDOW, models, int(count[0]), LIMITS)
        if trial := events_of(recording, states, models, self.arrays["turns"]):
            self._trials.append(trial)

    def _replay(self, count: int) -> None:
        gates, readout = self._learner
        for pick in self.random.integers(len(self._trials), size=count) if self._trials else ():
            advantage.replay(gates, readout, self._trials[pick], self._rates)


@kernel
def _step(
    robots: np.ndarray, features: np.ndarray, inputs: np.ndarray, side: int, events: Any, network: Any, per_step: Any
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """`corridors.follow` for each robot. Its network takes in each new event: one of ARAVQ's, or a turn of its own."""
    steering, pace, dead_ends = np.zeros(len(robots)), np.zeros(len(robots)), np.zeros(len(robots), np.bool_)
    models, turns = events
    for index in range(len(robots)):
        robot = robots[index]
        for column in range(INPUTS):
            robot.recent[robot.steps % WINDOW, column] = inputs[index, column]
        robot.steps += 1
        if robot.steps >= WINDOW:
            last, robot.event = robot.event, aravq.classify(robot.recent, robot.event, models, len(models), LIMITS)[0]
            if robot.event != last:
                _take_in(robot, models[robot.event], network)
        taken, turned = robot.side if side < 0 else side, robot.turns
        steering[index], pace[index], dead_ends[index] = corridors.follow(robot, features[index], taken, *per_step)
        if robot.turns > turned and robot.event != aravq.NO_STATE and len(turns):
            _take_in(robot, turns[taken], network)
    return steering, pace, dead_ends


@kernel
def _take_in(robot: Any, event: np.ndarray, network: tuple[np.ndarray, np.ndarray]) -> None:
    advantages = np.zeros(len(SIDES))
    lstm.step(network[0], network[1], robot.memory, event, np.zeros((4, CELLS)), advantages)
    robot.side, robot.value = advantages.argmax(), advantages.max()
