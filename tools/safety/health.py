"""The false alarms that sound robots raise, and how far their tethers really wind."""

import dataclasses
import math

import click
import numpy as np

import khepera
from tools.cases.boxes import Boxed
from tools.cases.robots import after_each_step, first_option, model_of
from tools.jobs import gather, new_file
from tools.manual import Rows, table

_EXPLORING, _DRIVING = 3000, 1500  # steps of each run
_RUNS = [(task, True) for task in ("collect", "seek-lamp", "follow-wall", "avoid-obstacles")]
_RUNS += [("collect", False), ("follow-wall", False)]


def _run(robot: Boxed, policy: khepera.Policy | None) -> tuple[int, bool, float]:
    """Its steps, whether it raised an alarm, and the most turns of its tether."""
    (connection, world), headings = robot.connect(), []
    after_each_step(world, lambda: headings.append(float(world.bodies["heading"][0])))
    try:
        if policy:
            alarms = khepera.run(policy, connection, steps=_DRIVING, keep_going=True).faults
        else:
            options = {"steps": _EXPLORING, "seed": robot.number, "settings": robot.settings()}
            alarms = khepera.collect(connection, new_file(), **options).faults
    except khepera.KheperaError as error:
        alarms = [str(error)]
    for alarm in alarms:
        click.echo(f"{robot}: {alarm}", err=True)
    return len(headings), bool(alarms), np.abs(np.subtract(headings, headings[0])).max() / math.tau


def _runs(number: int) -> dict[str, tuple[int, bool, float]]:
    plain = Boxed(number, model_of(number))
    sound = [plain, *(one for label, one in plain.variations().items() if label != "A dead sensor")]
    robot = sound[number // 2 % len(sound)]
    log, results = robot.record(_EXPLORING), {}
    for task, lit in _RUNS:
        policy = None if task == "collect" else khepera.train(log, settings=robot.settings(task))
        results[f"`{task}`{', dark' * (not lit)}"] = _run(robot if lit else dataclasses.replace(robot, power=0), policy)
    return results


@table
@click.option("--robots", "count", default=28, help="Each pair has another of the variations.")
@first_option
def health(count: int, first: int) -> Rows:
    """Sound robots on the real loop, with the lamp on and off."""
    yield "run", "steps", "runs with a false alarm", "runs with over three turns", "most turns"
    for label, results in gather(_runs, range(first, first + count)).items():
        steps, alarms, turns = map(np.array, zip(*results, strict=True))
        yield label, f"{steps.sum():,}", alarms.sum(), (turns > 3).sum(), f"{turns.max():.1f}"
