"""`make scores`: trains every method on several robots, and fails if one has got worse."""

import functools
from typing import NamedTuple

import click
import numpy as np

import khepera
from khepera.agents.registry import BUILT_IN
from khepera.tasks.skills import NOT_LEARNED
from tools.cases.boxes import Boxed
from tools.cases.robots import InPreset, Robot, model_of
from tools.jobs import gather
from tools.scores.learners import REACTIVE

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


@functools.cache
def _log(robot: Robot, steps: int | None, config: str) -> khepera.Log:
    return robot.record(steps, config)


def _run(case: tuple[Row, int]) -> dict[Row, tuple[float, float, bool]]:
    """The success, that of the untrained method, and whether training said that it had failed."""
    row, seed = case
    robot = InPreset(seed, model_of(seed), preset=row.arena) if row.arena else Boxed(seed, model_of(seed))
    plan = {"arena": row.arena} if row.arena and robot.arena().goal else {}  # of a maze or a route
    if row.command == "learn":
        policy = robot.learn(row.method, row.steps, row.config, **plan)
    else:
        log, settings = _log(robot, row.steps, row.config), robot.settings(row.config)
        policy = khepera.train(log, method=row.method, seed=seed, settings=settings, **plan)
    agent = khepera.load_agent(policy)
    has_null = agent.learned_arrays() and seed == 0  # One robot shows that the floor takes learning.
    null = robot.score(agent.untrained(), NULL_TRIALS)[0] if has_null else 0.0
    warned = any(lack.startswith(NOT_LEARNED) for lack in agent.metadata.report.shortcomings)
    return {row: (robot.score(agent, TRIALS)[0], null, warned)}


def faults(row: Row, successes: np.ndarray, nulls: np.ndarray, warned: np.ndarray) -> list[str]:
    found = {
        "under its floor": successes.mean() < row.floor,
        "needs no learning": nulls.max() >= row.floor,
        "false warning": (warned * successes >= SOUND).any(),
    }
    return [fault for fault, is_found in found.items() if is_found]


@click.command()
@click.argument("methods", nargs=-1, type=click.Choice(list(BUILT_IN)))
def floors(methods: tuple[str, ...]) -> None:
    """Check the scores of every method, or of those named.

    A row fails if its mean success is under its floor, if the untrained method reaches that floor too, or if a run that
    succeeds says that it has not learned its task.
    """
    if missing := BUILT_IN.keys() - {row.method for row in ROWS}:
        raise click.ClickException(f"ROWS has no row for {', '.join(sorted(missing))}.")
    rows, failed = [row for row in ROWS if row.method in (methods or BUILT_IN)], 0
    results = gather(_run, [(row, seed) for row in rows for seed in range(row.robots)])
    click.echo(f"| method | how | success | floor | untrained | each robot | verdict |\n|{' --- |' * 7}")
    for row in rows:
        successes, nulls, warned = np.transpose(results[row])
        failed += bool(found := faults(row, successes, nulls, warned))
        each = " ".join(f"{100 * one:.0f}{'!' * int(said)}" for one, said in zip(successes, warned, strict=True))
        click.echo(
            f"| {row.method} | {row.command} {row.arena or row.config} | {successes.mean():.1%} | {row.floor:.1%} "
            f"| {nulls.max():.0%} | {each} | {', '.join(found) or 'passed'} |"
        )
    if failed:
        raise click.ClickException(f"{failed} of {len(rows)} rows failed. A ! marks a run that said so itself.")
