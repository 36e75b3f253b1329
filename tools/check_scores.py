"""Trains every method on several robots, and fails if one has got worse. `make scores` runs it.

    python tools/check_scores.py [METHOD ...]

A row fails if its mean success is under its floor, if the untrained method reaches that floor too, or if a run that
succeeds says that it has not learned its task.
"""

import os

os.environ["OPENBLAS_NUM_THREADS"] = "1"  # The runs are spread over the cores instead.

import functools
import itertools
import tempfile
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import NamedTuple

import click
import numpy as np
from benchmark_learners import METHODS as REACTIVE
from scenarios import MODELS, Scenario

import khepera
from khepera.agents.registry import BUILT_IN
from khepera.evaluation.judges import SUCCESS
from khepera.evaluation.trials import trials_in
from khepera.sim.world import build_unit
from khepera.tasks.skills import NOT_LEARNED

TRIALS, NULL_TRIALS = 30, 10
SOUND = 0.95  # the success at which a run must not call itself a failure


class Row(NamedTuple):
    method: str
    command: str
    floor: float  # of the mean success
    robots: int
    arena: str = ""  # a preset to learn and be scored in; by default it learns in a box and is scored among posts
    config: str = "seek-lamp"
    steps: int | None = None  # by default, as many as `collect` or `learn` takes


ROWS = [
    Row("kohonen", "train", 0.95, 3, "rooms"),
    Row("kohonen", "train", 0.97, 4),
    Row("kohonen", "train", 0.97, 4, config="flee-light"),
    Row("kohonen", "train", 0.95, 4, config="avoid-obstacles"),
    Row("kohonen", "train", 0.985, 12, config="follow-wall"),
    Row("paper", "train", 0.9, 3, "corner", "genov", 20_000),
    Row("hand-written", "train", 0.97, 4),
    Row("bug", "train", 0.95, 3, "rooms"),
    *(Row(method, "train", 0.92, 4, steps=15_000) for method in REACTIVE),
    *(Row(method, "learn", 0.9, 3, steps=4500) for method in REACTIVE),
    Row("rl-lstm", "learn", 0.97, 3, "t-maze", steps=5000),
    Row("rl-lstm", "learn", 0.96, 4, "double-t-maze"),
    Row("cq-l", "learn", 0.95, 4, "waypoints"),
    Row("cq-l", "train", 0.95, 3, "waypoints", steps=4500),
]


def taught(row: Row, scenario: Scenario, folder: str) -> khepera.Policy:
    seed, settings = scenario.number, scenario.settings(row.config)
    port = khepera.Connection(f"sim://{row.arena}?seed={seed}" if row.arena else scenario.port(), unpaced=True)
    if row.command == "learn":
        return khepera.learn(row.method, port, steps=row.steps, seed=seed, settings=settings).policy
    log = Path(folder, f"{row.arena}-{row.config}-{row.steps}-{seed}-{os.getpid()}.log")
    if not log.exists():
        khepera.collect(port, log, steps=row.steps, seed=seed, settings=settings)
    return khepera.train(log, method=row.method, seed=seed, settings=settings)


def success(agent: khepera.Agent, row: Row, scenario: Scenario, trials: int) -> float:
    if not row.arena:
        return scenario.score(agent.policy, trials).success
    body = build_unit(scenario.settings().robot, scenario.number)
    return np.mean(trials_in(khepera.load_arena(row.arena), agent, body, trials, scenario.number).causes == SUCCESS)


def run(row: Row, seed: int, folder: str) -> tuple[float, float, bool]:
    """The success, that of the untrained method, and whether training said that it had failed."""
    scenario = Scenario(seed, MODELS[seed % len(MODELS)])
    agent = khepera.load_agent(taught(row, scenario, folder))
    has_null = agent.learned_arrays() and seed == 0  # One robot shows that the floor takes learning.
    null = success(agent.untrained(), row, scenario, NULL_TRIALS) if has_null else 0.0
    warned = any(lack.startswith(NOT_LEARNED) for lack in agent.metadata.report.shortcomings)
    return success(agent, row, scenario, TRIALS), null, warned


def faults(row: Row, successes: np.ndarray, nulls: np.ndarray, warned: np.ndarray) -> list[str]:
    found = {
        "under its floor": successes.mean() < row.floor,
        "needs no learning": nulls.max() >= row.floor,
        "false warning": (warned * successes >= SOUND).any(),
    }
    return [fault for fault, is_found in found.items() if is_found]


@click.command(help=__doc__)
@click.argument("methods", nargs=-1, type=click.Choice(list(BUILT_IN)))
def main(methods: tuple[str, ...]) -> None:
    if missing := BUILT_IN.keys() - {row.method for row in ROWS}:
        raise click.ClickException(f"ROWS has no row for {', '.join(sorted(missing))}.")
    rows, failed = [row for row in ROWS if row.method in (methods or BUILT_IN)], 0
    runs = [(row, seed) for row in rows for seed in range(row.robots)]
    click.echo(f"| method | how | success | floor | untrained | each robot | verdict |\n|{' --- |' * 7}")
    with tempfile.TemporaryDirectory() as folder, ProcessPoolExecutor() as pool:
        results = pool.map(functools.partial(run, folder=folder), *zip(*runs, strict=True))
        for row in rows:
            successes, nulls, warned = np.transpose(list(itertools.islice(results, row.robots)))
            failed += bool(found := faults(row, successes, nulls, warned))
            each = " ".join(f"{100 * one:.0f}{'!' * int(said)}" for one, said in zip(successes, warned, strict=True))
            click.echo(
                f"| {row.method} | {row.command} {row.arena or row.config} | {successes.mean():.1%} | {row.floor:.1%} "
                f"| {nulls.max():.0%} | {each} | {', '.join(found) or 'passed'} |"
            )
    if failed:
        raise click.ClickException(f"{failed} of {len(rows)} rows failed. A ! marks a run that said so itself.")


if __name__ == "__main__":
    main()
