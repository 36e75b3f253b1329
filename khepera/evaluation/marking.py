"""Trials that a user's own function judges."""

import math
import numbers

import numpy as np

from khepera.errors import MismatchError
from khepera.evaluation.judges import SUCCESS, UNDECIDED, Judge, Step
from khepera.sim.truth import JudgeFunction, TruePath, snapshot
from khepera.sim.world import World

_FAILED = 1


def mark_of(judge: JudgeFunction, path: TruePath) -> float:
    mark: object = judge(path)
    if not (isinstance(mark, numbers.Real | np.bool_) and math.isfinite(mark)):
        raise MismatchError(f"A judge must return True, False or one number. It returned {mark!r:.80}.")
    return float(mark)


class ByFunction(Judge):
    """A trial lasts as a `run` does, whatever the robot touches. It succeeds if its mark is above 0."""

    causes = ("success", "failed")
    minds_contact = False
    marks: np.ndarray

    def __init__(self, world: World, function: JudgeFunction, max_steps: int) -> None:
        super().__init__(world)
        self._function, self._arena, self.max_steps = function, world.arena, max_steps
        first = snapshot(world)
        self._rows, self._step = np.empty((max_steps + 1, *first.shape)), 0
        self._rows[0], self.marks = first, np.zeros(len(first))

    def verdicts(self, running: np.ndarray, step: Step) -> np.ndarray:
        self._rows[step.number, running], self._step = snapshot(self._world), step.number
        verdicts = np.full(len(running), UNDECIDED)
        verdicts[step.done] = self.timed_out(running[step.done])
        return verdicts

    def timed_out(self, running: np.ndarray) -> np.ndarray:
        for trial in running:
            self.marks[trial] = mark_of(self._function, TruePath.of(self._arena, self._rows[: self._step + 1, trial]))
        return np.where(self.marks[running] > 0, SUCCESS, _FAILED)

    def time_ratios(self, steps: np.ndarray, stride: float) -> np.ndarray:
        return np.full(len(steps), np.nan)
