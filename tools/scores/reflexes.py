"""The reflexes among posts that they have not seen, where a map is of no use. Each log has 4,500 steps."""

import dataclasses
import itertools
from pathlib import Path

import click
import numpy as np

import khepera
from khepera.tables import percent
from tools.cases.boxes import Boxed
from tools.cases.robots import MODELS, NO_MAP, evorobot_option, first_option, model_of
from tools.jobs import gather, new_file
from tools.manual import Rows, table
from tools.scores.cells import crossed, interval, success_and_sct

_STEPS = 4500
_NAMES = {"khepera1": "Khepera I", "khepera2": "Khepera II", "khepera3": "Khepera III", "khepera4": "Khepera IV"}
_THREE_MODELS = (*MODELS, "khepera4")


def _robots(models: tuple[str, ...], first: int, count: int) -> list[Boxed]:
    return [Boxed(number, model) for model in models for number in range(first, first + count)]


def _reflexes(robot: Boxed, *settings: object, log: khepera.Log | None = None) -> khepera.Policy:
    return khepera.train(log or robot.record(_STEPS), settings=robot.settings(NO_MAP, *settings))


def _beside_nulls(robot: Boxed) -> dict:
    log, column = robot.record(_STEPS), "I, real samples" if robot.evorobot else _NAMES[robot.model]
    agent = khepera.load_agent(_reflexes(robot, log=log))
    drivers = {
        "The reflexes": agent,
        "From 500 steps": _reflexes(robot, log=robot.record(500)),
        "With the map of another arena": khepera.train(log),
        "Untrained": agent.untrained(),
        "With noise for its Q values": agent.randomised(robot.number),
        **{f"`{name}`": khepera.train(log, method=name) for name in ("hand-written", "bug")},
    }
    return {(label, column): robot.score(driver) for label, driver in drivers.items()}


@table
@click.option("--logs", default=4, help="Of each model.")
@first_option
@evorobot_option
def posts(logs: int, first: int, evorobot: Path | None) -> Rows:
    """The default method beside its nulls and the baselines."""
    sampled = [Boxed(first + number, MODELS[0], evorobot=evorobot) for number in range(logs) if evorobot]
    return crossed("controller", gather(_beside_nulls, _robots(tuple(_NAMES), first, logs) + sampled), success_and_sct)


def _varied(robot: Boxed) -> dict:
    scores = {label: one.score(_reflexes(one)) for label, one in robot.variations().items()}
    policy, changed = _reflexes(robot), dataclasses.replace
    scores["After training: a brighter room"] = changed(robot, room_light=120.0).score(policy)
    scores["After training: the lamp halved"] = changed(robot, power=0.5).score(policy)
    scores["After training: another unit"] = changed(robot, number=robot.number + 1000).score(policy)
    return {(label, _NAMES[robot.model]): score for label, score in scores.items()}


@table
@click.option("--logs", default=3, help="Of each model.")
@first_option
def variations(logs: int, first: int) -> Rows:
    """With one change at a time to the robot or its arena."""
    return crossed("change", gather(_varied, _robots(_THREE_MODELS, first, logs)))


def _other_tasks(robot: Boxed) -> dict:
    log, scores = robot.record(_STEPS), {}
    for task in ("flee-light", "avoid-obstacles", "follow-wall"):
        agent = khepera.load_agent(_reflexes(robot, task, log=log))
        drivers = {"learned": agent, "untrained": agent.untrained(), "noise": agent.randomised(robot.number)}
        scores |= {(f"`{task}`", column): robot.score(driver, 50) for column, driver in drivers.items()}
    return scores


@table
@click.option("--logs", default=8, help="Of each of the two small robots.")
@first_option
def tasks(logs: int, first: int) -> Rows:
    """The tasks that seek no lamp, beside the nulls."""
    return crossed("task", gather(_other_tasks, _robots(MODELS, first, logs)))


_LIGHTS = {  # the lamp's power in training; then its power, and the room's light, in driving
    "As trained": (1, 1, 0),
    "Half power": (0.5, 0.5, 0),
    "Double power": (2, 2, 0),
    "Halved since training": (1, 0.5, 0),
    "Doubled since training": (1, 2, 0),
    "Halved, in a brighter room": (1, 0.5, 120),
    "Doubled, in a brighter room": (1, 2, 120),
    "Off, in a bright room": (1, 0, 250),
}


def _announcements(robot: Boxed) -> dict[str, list[float]]:
    """The distance from the lamp at which each run announces arrival; NaN if it never does."""
    policies = {power: khepera.train(dataclasses.replace(robot, power=power).record(_STEPS)) for power in (0.5, 1, 2)}
    gaps = {label: [] for label in _LIGHTS}
    for (label, (trained, power, room)), seed in itertools.product(_LIGHTS.items(), range(10)):
        connection, world = dataclasses.replace(robot, power=power, room_light=room).connect()
        world.restart(seed)
        try:
            arrived = khepera.run(policies[trained], connection, steps=600, log=new_file()).outcome == "arrived"
        except khepera.KheperaError:
            arrived = False
        gaps[label].append(world.lamp_gaps()[0] if arrived else np.nan)
    return gaps


@table
@click.option("--logs", default=6)
@first_option
def arrival(logs: int, first: int) -> Rows:
    """Ten runs of at most 600 steps for each log and light."""
    robots = [Boxed(number, model_of(number)) for number in range(first, first + logs)]
    yield "lamp", "announced arrival", "furthest from the lamp"
    for label, gaps in gather(_announcements, robots).items():
        announced = np.isfinite(gaps)
        yield label, percent(announced.mean()), f"{np.nanmax(gaps):.0f} mm" if announced.any() else ""


_WITHOUT = {
    "The cost of reversing a turn": {"kohonen": {"reversal_cost": 0}},
    "Mirroring": {"kohonen": {"mirror": False}},
    "Copies of steps as if nearer": {"kohonen": {"magnify": 0}},
    "The `charge` term": {"task": {"reward": {"charge": 0}}},
    "Curved actions": {"task": {"actions": [[1, 1], [-1, 1], [1, -1]]}},
}


def _losses(robot: Boxed) -> dict:
    varied = list(dataclasses.replace(robot, spare=(5, 20)).variations().values())
    robot = varied[robot.number % len(varied)]
    log = robot.record(_STEPS)
    whole = robot.score(_reflexes(robot, log=log))[1]
    return {
        (label, _NAMES[robot.model]): 100 * (robot.score(_reflexes(robot, change, log=log))[1] - whole)
        for label, change in _WITHOUT.items()
    }


@table
@click.option("--logs", default=14, type=click.IntRange(2), help="Of each model.")
@first_option
def ingredients(logs: int, first: int) -> Rows:
    """The change in SCT, in hundredths. So that one can show, passages are tight and each robot has a variation."""
    return crossed("without", gather(_losses, _robots(_THREE_MODELS, first, logs)), lambda losses: interval(losses, 1))
