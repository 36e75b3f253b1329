"""Runs many trials at once in the simulator."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

import numpy as np

from khepera.agents.base import Agent
from khepera.agents.runner import Runner
from khepera.agents.seeding import seeded
from khepera.evaluation.judges import CAUSES, CONTACT, JUDGES, SUCCESS, UNDECIDED, Judge, TrialStep
from khepera.runtime.rules import held_to
from khepera.settings import Arena
from khepera.sim.maze import TendedMaze, world_of
from khepera.sim.world import World

_AT_ONCE = 400  # trials. Each may hold a thousand hypotheses.
Judging = Callable[[World], Judge]


@dataclass(frozen=True, repr=False)
class Trials:
    causes: np.ndarray  # how each trial ended, as an index into `names`
    time_ratios: np.ndarray  # a failure counts as having taken all its steps
    paths: list[np.ndarray]  # (steps, 2) positions of the first few trials
    branches: np.ndarray | None = None  # in a maze, the one that was cued in each trial
    names: tuple[str, ...] = CAUSES
    marks: np.ndarray | None = None  # from a user's own judge

    @property
    def successes(self) -> np.ndarray:
        return self.causes == SUCCESS

    @property
    def scts(self) -> np.ndarray:
        """Success weighted by completion time: the shortest over the time taken, with 0 for a failure."""
        return self.successes / self.time_ratios.clip(1)

    @property
    def time_ratio(self) -> float:
        return float(np.median(self.time_ratios))

    def __repr__(self) -> str:
        return f"<Trials: {self.successes.sum()} successes in {len(self.causes)}>"

    def __iter__(self) -> Iterator[dict[str, object]]:
        for trial, (cause, ratio) in enumerate(zip(self.causes.tolist(), self.time_ratios.tolist(), strict=True)):
            measure = {"time_ratio": ratio} if self.marks is None else {"mark": float(self.marks[trial])}
            yield {"trial": trial, "success": cause == SUCCESS, "outcome": self.names[cause]} | measure


def trials_in(
    arena: Arena, agent: Agent, body: np.ndarray, count: int, seed: int, paths: int = 0, judging: Judging | None = None
) -> Trials:
    """Any number of trials. One seed gives every agent the same starts."""
    firsts = range(0, count, _AT_ONCE)
    worlds = (world_of(arena, body, min(count - first, _AT_ONCE), seed + (first << 32)) for first in firsts)
    with seeded(seed):
        parts = [run_trials(agent, world, paths, judging) for world in worlds]
    columns = (name for name, values in vars(parts[0]).items() if isinstance(values, np.ndarray))
    joined: dict = {name: np.concatenate([getattr(part, name) for part in parts]) for name in columns}
    return replace(parts[0], **joined)


def run_trials(agent: Agent, world: World, paths: int = 0, judging: Judging | None = None) -> Trials:
    """One trial for each robot of the world. An arena that sets a task overrules the agent's."""
    dialect, period, top_speed = agent.dialect, agent.metadata.period, agent.top_speed
    judge, count = (judging or JUDGES[world.arena.goal or agent.metadata.goal])(world), len(world.bodies)
    runner = Runner(agent, count)
    causes, steps = np.zeros(count, int), np.full(count, judge.max_steps)
    trail = np.full((judge.max_steps + 1, min(paths, count), 2), np.nan)
    running = np.arange(count)
    speeds = np.zeros((count, 2), np.int32)
    branches = world.branches.copy() if isinstance(world, TendedMaze) else None

    trail[0] = world.positions[:paths]
    for step in range(1, judge.max_steps + 1):
        counters = np.rint(world.bodies["counter"]).astype(np.int32)
        decision = runner.act(runner.perceive(world.proximity, world.light, speeds, counters))
        speeds = decision.speeds
        if np.count_nonzero(np.abs(speeds) > top_speed):  # As the loop does on a robot.
            speeds = np.array([held_to((left, right), top_speed) for left, right in speeds.tolist()], np.int32)
        world.step(speeds * dialect.pulses_per_second, period)
        if paths and running[0] < paths:
            trail[step, running[running < paths]] = world.positions[running < paths]
        said = np.asarray(decision.reached), np.asarray(decision.done), decision.outcomes
        verdicts = judge.verdicts(running, TrialStep(step, speeds, top_speed, *said))
        if judge.minds_contact:
            verdicts[world.bodies["touched"]] = CONTACT
        if np.count_nonzero(going := verdicts == UNDECIDED) < len(running):  # Counting is quicker than `all`.
            causes[running] = verdicts
            steps[running[verdicts == SUCCESS]] = step
            running, speeds = running[going], speeds.compress(going, axis=0)
            world.keep(going)
            runner.keep(going)
            if not len(running):
                break
    causes[running] = judge.timed_out(running)
    ratios = judge.time_ratios(steps, top_speed * dialect.mm_per_second * period)
    trails = [path[~np.isnan(path[:, 0])] for path in trail.swapaxes(0, 1)]
    return Trials(causes, ratios, trails, branches, judge.causes, judge.marks)
