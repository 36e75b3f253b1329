"""RL-LSTM learning: a few trials in a maze, replayed while the robot waits to be carried back."""

from collections import deque
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from khepera.control.controller import STOP, Observation, Speeds
from khepera.errors import TrainingError
from khepera.logs.reader import Log
from khepera.policies.features import sectors_of, states_of
from khepera.policies.learner import Learner, Setup
from khepera.policies.maze.corridors import SIDES
from khepera.policies.maze.pilot import (
    CELLS,
    INPUTS,
    LIMITS,
    MOST_MODELS,
    WINDOW,
    MazePilot,
    inputs_of,
    is_paid,
)
from khepera.policies.pilot import Lesson, PilotController
from khepera.policies.policy import Policy, TrainingReport
from khepera.settings import Settings
from learning.online import advantage, lstm
from learning.states import aravq

_REPLAYS = 30  # trials, at each step of a rest
_LOG_REPLAYS = 30_000
_KEPT_TRIALS = 500
_EXPLORATIONS = 12  # trials in which the side is drawn at random
_LONGEST_TRIAL, _SHORTEST_REST = 60.0, 1.5  # seconds
_SURVEY_TURN = 0.09  # radians a step: slow, so that each sensor has a long look down the corridor
_FETCH = "Whenever the robot stops, put it at the start and set a cue. Space pauses, if you need longer."


class Run(NamedTuple):
    """One trial, with a row for each step."""

    inputs: np.ndarray
    speeds: np.ndarray
    paid: bool


class Memoirs:
    """Keeps trials as events, and teaches a policy's arrays from them."""

    def __init__(self, arrays: dict[str, np.ndarray], random: np.random.Generator) -> None:
        self.trials: deque[advantage.Trial] = deque(maxlen=_KEPT_TRIALS)
        self._arrays, self._random = arrays, random

    def add(self, run: Run) -> None:
        models, count = self._arrays["models"], self._arrays["count"]
        states, count[0] = aravq.follow(run.inputs, WINDOW, models, int(count[0]), LIMITS)
        starts = aravq.event_rows(states)
        if not len(starts):
            return
        # The behaviours differ only where a turn begins. Every other event counts for both.
        taken = np.ones((len(starts), len(SIDES)), bool)
        left, right = run.speeds.T
        spins = np.sign(right) * (left * right < 0)
        for step in np.flatnonzero(spins * np.diff(spins, prepend=0))[::-1]:
            if step >= starts[0]:
                taken[np.searchsorted(starts, step, "right") - 1] = spins[step] > 0, spins[step] < 0
        rewards = np.zeros(len(starts))
        rewards[-1] = 1.0 if run.paid else -1.0
        self.trials.append(advantage.Trial(models[states[starts]], taken, rewards))

    def replay(self, count: int) -> None:
        gates, readout, rates = self._arrays["gates"], self._arrays["readout"], advantage.Rates()
        for pick in self._random.integers(len(self.trials), size=count) if self.trials else ():
            advantage.replay(gates, readout, self.trials[pick], rates)

    def study(self, policy: Policy, lesson: Lesson) -> None:
        runs = [run for log in lesson.logs for run in _runs_in(log, policy)]
        if len({run.paid for run in runs}) < 2:
            raise TrainingError(
                f"The log shows {len(runs)} trials of a maze, of which {sum(run.paid for run in runs)} paid, and it "
                "takes some that paid and some that did not. Record them with `khepera learn --method rl-lstm --log`."
            )
        for run in runs:
            self.add(run)
        self.replay(_LOG_REPLAYS)


def opening_spin(logs: Sequence[Log]) -> Log:
    """The steps to calibrate on. Elsewhere in a maze the side sensors nearly always see a wall."""
    for log in reversed(logs):
        spinning = int(np.append(log.speeds.prod(axis=1) < 0, False).argmin())
        if np.abs(log.dialect.turn(0, 1, log.header.period) * np.diff(log.speeds[:spinning])).sum() > 2 * np.pi:
            return log.first(spinning)
    raise TrainingError(
        "No log starts with a full turn on the spot, which calibrates the sensors in a maze. "
        "Record one with `khepera learn --method rl-lstm --log LOG`."
    )


def _runs_in(log: Log, policy: Policy) -> Iterator[Run]:
    """A trial is a drive between two rests, with a turn in it."""
    about = policy.metadata
    moving = np.flatnonzero(log.speeds.any(axis=1))
    for steps in np.split(moving, 1 + np.flatnonzero(np.diff(moving) > _SHORTEST_REST / about.period)):
        if not len(steps) or steps[-1] + 1 == len(log):
            continue
        rows = slice(steps[0], steps[-1] + 2)
        speeds, last_speeds = log.speeds[rows], np.vstack([np.zeros((1, 2), np.int32), log.speeds[rows][:-1]])
        turned = np.cumsum(speeds.prod(axis=1) < 0) > 0
        if turned[0] or not turned[-1] or log.overrides[rows].any():
            continue
        cues = policy.senses().read(log.proximity[rows], log.light[rows], last_speeds)
        inputs = inputs_of(cues, states_of(cues, sectors_of(log.dialect), last_speeds / about.top_speed))
        mark = log.marks[steps[0] : steps[-1] + round(_SHORTEST_REST / about.period)].sum()
        yield Run(inputs, speeds, bool(mark > 0 if mark else (is_paid(cues, about.arrival) & turned).any()))


def train(lesson: Lesson) -> tuple[dict[str, np.ndarray], TrainingReport]:
    arrays = MazeLearner.blank(lesson.policy, Setup(lesson.settings, lesson.seed))
    memoirs = Memoirs(arrays, np.random.default_rng(lesson.seed))
    memoirs.study(lesson.policy, lesson)
    few = f"only {len(memoirs.trials)} trials; {2 * _EXPLORATIONS} or more are safer"
    return arrays, TrainingReport(shortcomings=(few,) * (len(memoirs.trials) < _EXPLORATIONS))


class MazeLearner(Learner):
    """A trial ends when the lamp ahead lights, at a dead end, or on a mark. The robot then rests."""

    def __init__(self, policy: Policy, setup: Setup) -> None:
        super().__init__(policy, setup)
        about = policy.metadata
        self.trials = self.payments = 0
        self._memoirs = Memoirs(policy.arrays, self._random)
        if setup.lesson:
            self._memoirs.study(policy, setup.lesson)
        self._survey_speed = min(
            max(round(_SURVEY_TURN / policy.dialect.turn(-1, 1, about.period)), 1), about.top_speed
        )
        self.survey_steps = 2 * round(
            2 * np.pi / policy.dialect.turn(-self._survey_speed, self._survey_speed, about.period)
        )
        self._rest_steps = round(setup.settings.rl_lstm.rest / about.period)
        self._rested: int | None = 0  # None during a trial
        self._mark = 0
        self._rows: list[tuple[np.ndarray, Speeds]] = []
        self._paid = False
        self._compile()

    @classmethod
    def blank(cls, policy: Policy, setup: Setup) -> dict[str, np.ndarray]:
        if setup.earlier:
            return MazePilot(setup.earlier).arrays
        gates, readout = lstm.new_weights(INPUTS, CELLS, len(SIDES), np.random.default_rng(setup.seed))
        return {
            "gates": gates,
            "readout": readout,
            "models": np.zeros((MOST_MODELS, INPUTS)),
            "count": np.zeros(1, int),
        }

    @staticmethod
    def default_steps(settings: Settings) -> int:
        return settings.rl_lstm.steps

    def _progress(self) -> str:
        return f"trials {self.trials}, paid {self.payments}"

    def _survey(self, observation: Observation) -> Speeds:
        """One turn each way, on the spot."""
        speed = self._survey_speed if self.steps < self.survey_steps / 2 else -self._survey_speed
        return -speed, speed

    def _calibrated(self) -> None:
        self._rested = 0

    def _learn(self, observation: Observation) -> Speeds:
        self._mark = observation.mark or self._mark
        if self._rested is None:
            return self._drive(observation)
        self._rest()
        return STOP

    def _drive(self, observation: Observation) -> Speeds:
        speeds = self._driver.act(observation)
        self._rows.append((self._pilot.inputs[0], speeds))
        if self._driver.outcome or observation.mark or len(self._rows) * self.policy.metadata.period > _LONGEST_TRIAL:
            self._paid, self._rested = self._driver.outcome == "arrived", 0
            return STOP
        return speeds

    def _rest(self) -> None:
        assert self._rested is not None
        self._rested += 1
        if self._rested == 1 and not self._rows:
            self.notice = _FETCH
        if self._rows and self._rested == round(_SHORTEST_REST / self.policy.metadata.period):  # A mark may come late.
            inputs, speeds = map(np.array, zip(*self._rows, strict=True))
            paid = self._mark > 0 if self._mark else self._paid
            self._memoirs.add(Run(inputs, speeds, paid))
            self.trials, self.payments = self.trials + 1, self.payments + paid
        self._memoirs.replay(_REPLAYS)
        if self._rested >= self._rest_steps:
            self._rested, self._rows, self._mark = None, [], 0
            self._pilot = MazePilot(self.policy)
            self._driver = PilotController(self._pilot)
            exploring = len(self._memoirs.trials) < _EXPLORATIONS and not self._setup.earlier
            if exploring or self._random.random() < self._setup.settings.learn.randomness:
                self._pilot.whim = int(self._random.integers(len(SIDES)))

    def _compile(self) -> None:
        """Run every kernel now, on copies, before the wheels turn."""
        spare = Memoirs({name: array.copy() for name, array in self.policy.arrays.items()}, np.random.default_rng(0))
        spare.add(Run(np.zeros((WINDOW, INPUTS)), np.zeros((WINDOW, 2), int), False))
        spare.replay(1)
        MazePilot(self.policy).warm_up()
