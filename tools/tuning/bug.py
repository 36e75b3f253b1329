"""Searches the numbers of the bug algorithm by CMA-ES, starting from the present ones. It needs `pip install cma`.

The present numbers come from two rounds, with the seeds 1 and 2. The second gained 0.01 in SCT, and a
third, with the seed 3, gained nothing.
"""

import click
import numpy as np

import khepera
from khepera.agents.bug import Bug, BugGains
from khepera.evaluation.trials import run_trials
from tools.cases.arenas import KINDS, layouts
from tools.cases.boxes import Boxed
from tools.cases.robots import MODELS

POOR_WHEELS = {"wheels": {"mismatch": 0.05, "base_error": 0.05}}
_CALIBRATION_STEPS = 1500
_SUCCESS_WEIGHT = 0.5  # beside SCT, which counts a failure once already
_SMALLEST_SCALE = {"brighter": 0.05}  # Its present value says little about its range.


class Case:
    """One robot in one arena, with the calibration from a log of that robot."""

    def __init__(self, number: int, kinds: tuple[str, ...]) -> None:
        kind, model = kinds[number % len(kinds)], MODELS[number // len(kinds) % len(MODELS)]
        self.robot = robot = Boxed(number, model, POOR_WHEELS)
        self.arena = robot.arena(1) if kind == "posts" else layouts(number, kind, robot.settings().robot.radius)[0]
        self.policy = khepera.train(robot.record(_CALIBRATION_STEPS), method="bug", settings=robot.settings())

    def merits(self, candidates: np.ndarray, starts: int, seed: int) -> np.ndarray:
        """(candidates, 2): success and SCT. All candidates drive at once, from the same starts."""

        class Candidates(Bug):
            def initial_state(self, count: int) -> dict:
                state = super().initial_state(count)
                for name, values in zip(BugGains._fields, candidates.T, strict=True):
                    state["bugs"][name] = values.repeat(starts)
                return state

        world = self.robot.world(self.arena, len(candidates) * starts, seed)
        world.bodies[:] = np.tile(world.bodies[:starts], len(candidates))
        world.sense()
        trials = run_trials(Candidates(self.policy.metadata), world)
        arrived = (trials.causes == 0).reshape(-1, starts)
        return np.column_stack([arrived.mean(1), (arrived / trials.time_ratios.clip(1).reshape(-1, starts)).mean(1)])


@click.command(help=__doc__)
@click.option("--generations", default=45, show_default=True)
@click.option("--step", default=0.25, show_default=True, help="The first step, as a share of each number.")
@click.option("--seed", default=2, show_default=True)
def tune_bug(generations: int, step: float, seed: int) -> None:
    import cma

    kinds, random = (*KINDS, "posts"), np.random.default_rng(seed)
    cases = [Case(number, kinds) for number in range(100 * seed, 100 * seed + 6 * len(kinds))]
    present = np.array(BugGains())
    scales = np.maximum(np.abs(present), [_SMALLEST_SCALE.get(name, 0.15) for name in BugGains._fields])
    options = {"popsize": 48, "seed": seed, "verbose": -9}
    strategy = cma.CMAEvolutionStrategy(present / scales, step, options)
    for generation in range(generations):
        asked = strategy.ask()
        chosen = random.choice(len(cases), 14, replace=False)
        merits = np.mean([cases[index].merits(asked * scales, 5, generation) for index in chosen], axis=0)
        strategy.tell(asked, list(-merits @ [_SUCCESS_WEIGHT, 1]))
        click.echo("{}: success {:.1%}, SCT {:.3f}".format(generation, *merits.mean(axis=0)))
    click.echo(BugGains(*(float(f"{value:.3g}") for value in strategy.mean * scales)))
