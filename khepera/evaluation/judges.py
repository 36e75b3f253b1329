"""What counts as success for each goal. Judges see the poses and contacts that no controller does."""

import math
import numbers
from typing import NamedTuple

import numpy as np

from khepera.errors import MismatchError, SettingsError
from khepera.sim.maze import TendedMaze
from khepera.sim.truth import JudgeFunction, TruePath, snapshot
from khepera.sim.world import ARRIVAL_GAP, World

MAX_STEPS, MAX_STEPS_AMONG_WALLS = 600, 1200  # a minute in the open, and two where the way may wind
ESCAPE_START, ESCAPE_GAP = (60.0, 200.0), 350.0  # mm from the rim to the lamp: where a flight starts, and ends
WALL_GAP = 50.0  # mm from the rim: about as far as the sensors see
VISIT_GAP = 50.0  # mm from the rim to a place
_USUAL_LEGS = 800.0  # mm from the first place to the last. A longer route gets more time in proportion.
TRAVEL_SHARE = 0.5  # of a straight run at top speed, for the tasks that have no end
CAUSES = ("success", "contact", "dithering", "lost in the dark", "wrong way")
SUCCESS, CONTACT, DITHERING, LOST, WRONG_WAY = range(len(CAUSES))
UNDECIDED = -1
_LAST_STEPS = 100  # Whether these had light tells dithering from being lost.


class TrialStep(NamedTuple):
    """What the robots that are still running have just done."""

    number: int
    speeds: np.ndarray  # in the robot's units
    top_speed: int
    claims: np.ndarray  # whether each says that it has reached its goal, or a stage of it
    done: np.ndarray  # whether each would end its run
    outcomes: np.ndarray | None  # and how, if it says


class Judge:
    """Follows one trial for each robot. `running` says which trials the world's remaining robots are in."""

    to_go: np.ndarray  # mm of the shortest way, that each trial is compared with
    max_steps = MAX_STEPS
    causes: tuple[str, ...] = CAUSES  # The first is a success.
    minds_contact = True  # whether touching anything ends a trial
    marks: np.ndarray | None = None

    def __init__(self, world: World) -> None:
        self._world = world

    def verdicts(self, running: np.ndarray, step: TrialStep) -> np.ndarray:
        """After a step, a cause or UNDECIDED for each robot."""
        raise NotImplementedError

    def timed_out(self, running: np.ndarray) -> np.ndarray:
        return np.full(len(running), DITHERING)

    def time_ratios(self, steps: np.ndarray, stride: float) -> np.ndarray:
        return steps * stride / self.to_go


class ToTheLamp(Judge):
    def __init__(self, world: World) -> None:
        super().__init__(world)
        self.max_steps = MAX_STEPS_AMONG_WALLS if world.arena.has_inner_walls else MAX_STEPS
        self.to_go = self._shortest_ways().clip(1)
        self._lit_steps = np.zeros(len(world.bodies))

    def _shortest_ways(self) -> np.ndarray:
        return self._world.ways_to_lamp()

    def _short_by(self) -> np.ndarray:
        return self._world.lamp_gaps() - ARRIVAL_GAP

    def verdicts(self, running: np.ndarray, step: TrialStep) -> np.ndarray:
        world = self._world
        if step.number > self.max_steps - _LAST_STEPS:
            self._lit_steps[running] += np.ptp(world.light[:, : world.ring], axis=1) > 5 * world.bodies["light_noise"]
        return np.where(self._short_by() < 0, SUCCESS, UNDECIDED)

    def timed_out(self, running: np.ndarray) -> np.ndarray:
        return np.where(self._lit_steps[running] < _LAST_STEPS / 2, LOST, DITHERING)


class FromTheLamp(ToTheLamp):
    def __init__(self, world: World) -> None:
        world.scatter(*ESCAPE_START)
        super().__init__(world)

    def _shortest_ways(self) -> np.ndarray:
        return self._short_by()

    def _short_by(self) -> np.ndarray:
        return ESCAPE_GAP - self._world.lamp_gaps()


class Roaming(Judge):
    def __init__(self, world: World) -> None:
        super().__init__(world)
        self._travel = np.zeros(len(world.bodies))

    def verdicts(self, running: np.ndarray, step: TrialStep) -> np.ndarray:
        self._travel[running] += (step.speeds / step.top_speed).mean(axis=1)
        return np.full(len(running), UNDECIDED)

    def timed_out(self, running: np.ndarray) -> np.ndarray:
        return np.where(self._travel[running] >= TRAVEL_SHARE * MAX_STEPS, SUCCESS, DITHERING)

    def time_ratios(self, steps: np.ndarray, stride: float) -> np.ndarray:
        return MAX_STEPS / self._travel.clip(1)


class AlongWalls(Roaming):
    def verdicts(self, running: np.ndarray, step: TrialStep) -> np.ndarray:
        alongside = self._world.clearances() < WALL_GAP
        return super().verdicts(running, step._replace(speeds=step.speeds * alongside[:, None]))


class ThroughTheMaze(Judge):
    """The first goal that the robot comes to decides."""

    _world: TendedMaze

    def __init__(self, world: World) -> None:
        super().__init__(world)
        gaps = self._world.goal_gaps()
        self.to_go = (gaps[np.arange(len(gaps)), self._world.branches] - ARRIVAL_GAP).clip(1)

    def verdicts(self, running: np.ndarray, step: TrialStep) -> np.ndarray:
        gaps = self._world.goal_gaps()
        outcomes = np.where(gaps.argmin(axis=1) == self._world.branches, SUCCESS, WRONG_WAY)
        return np.where(gaps.min(axis=1) < ARRIVAL_GAP, outcomes, UNDECIDED)


class AlongTheRoute(Judge):
    """The robot must say when it is at each place, and be right. Mere wandering passes them all, in any order."""

    def __init__(self, world: World) -> None:
        super().__init__(world)
        assert world.arena.route
        route = world.arena.route
        if not route.places:
            raise SettingsError("To score a route, its arena must say where the places are. Add `places` to [route].")
        self._stops = np.array([[route.places[place].x, route.places[place].y] for place in route.stops])
        self._stages = np.zeros(len(world.bodies), int)
        legs = np.linalg.norm(np.diff(self._stops, axis=0), axis=1).sum()
        self.to_go = (world.gaps_to(self._stops)[:, 0] + legs - VISIT_GAP).clip(1)
        usual = MAX_STEPS_AMONG_WALLS if world.arena.has_inner_walls else MAX_STEPS
        self.max_steps = round(usual * max(legs / _USUAL_LEGS, 1))

    def verdicts(self, running: np.ndarray, step: TrialStep) -> np.ndarray:
        gaps = self._world.gaps_to(self._stops)
        there = gaps[np.arange(len(gaps)), self._stages[running]] < VISIT_GAP
        self._stages[running] += step.claims & there
        done = self._stages[running] == len(self._stops)
        return np.select([done, step.claims & ~there], [SUCCESS, WRONG_WAY], UNDECIDED)


JUDGES: dict[str, type[Judge]] = {
    "lamp": ToTheLamp,
    "dark": FromTheLamp,
    "roam": Roaming,
    "wall": AlongWalls,
    "maze": ThroughTheMaze,
    "route": AlongTheRoute,
}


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

    def verdicts(self, running: np.ndarray, step: TrialStep) -> np.ndarray:
        self._rows[step.number, running], self._step = snapshot(self._world), step.number
        verdicts = np.full(len(running), UNDECIDED)
        verdicts[step.done] = self.timed_out(running[step.done])
        return verdicts

    def timed_out(self, running: np.ndarray) -> np.ndarray:
        for trial in running:
            self.marks[trial] = mark_of(self._function, TruePath.of(self._arena, self._rows[: self._step + 1, trial]))
        return np.where(self.marks[running] > 0, SUCCESS, self.causes.index("failed"))

    def time_ratios(self, steps: np.ndarray, stride: float) -> np.ndarray:
        return np.full(len(steps), np.nan)
