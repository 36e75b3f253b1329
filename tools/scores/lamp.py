"""Finding the lamp in generated arenas with inner walls. Every trial has an unknown start."""

import dataclasses
import itertools
import random
from collections.abc import Callable
from pathlib import Path

import click
import numpy as np

import khepera
from khepera.sim.world import World
from tools.cases import arenas
from tools.cases.robots import MODELS, NO_MAP, InPreset, evorobot_option, first_option, model_of
from tools.cases.walled import Recording, Walled, frame_of
from tools.jobs import gather
from tools.manual import Rows, table
from tools.scores.cells import interval, success

_TRIALS, _FEWER_TRIALS = 50, 20  # of each policy, in the tables `lamp` and `logs`


def _controllers(robot: Walled) -> dict[str, np.ndarray]:
    log, suffix = robot.recording.log, ", on real samples" * bool(robot.evorobot)
    policies = {
        "`kohonen`, with its map": khepera.train(log),
        "`kohonen`, reflexes alone": khepera.train(log, settings=robot.settings(NO_MAP)),
        **{f"`{name}`": khepera.train(log, method=name) for name in ("hand-written", "bug")},
    }
    return {label + suffix: robot.score(policy, _TRIALS) for label, policy in policies.items()}


@table
@click.option("--arenas", "count", default=12, type=click.IntRange(2))
@first_option
@evorobot_option
def lamp(count: int, first: int, evorobot: Path | None) -> Rows:
    """The default method beside its reflexes and the baselines."""
    numbers = range(first, first + count)
    robots = [Walled(number, model_of(number)) for number in numbers]
    robots += [Walled(number, MODELS[0], evorobot=evorobot) for number in numbers if evorobot]
    yield "controller", "success (worst log)", "SCT"
    for label, scores in gather(_controllers, robots).items():
        yield label, success(scores), interval([sct for _, sct in scores])


def _carrying(world: World) -> Callable[[], str]:
    """A person who pauses three times, and puts the robot somewhere else."""
    calls = itertools.count()

    def keys() -> str:
        call = next(calls) % 1200
        if call == 1101:
            world.scatter(0)
        return " " if call in (1100, 1102) else ""

    return keys


def _marking(world: World) -> Callable[[], str]:
    """A person who presses + at the lamp and - at a wall, two to five steps late, and misses one time in five."""
    steps, chance, due, was = itertools.count(), random.Random(0), {}, {}

    def keys() -> str:
        step = next(steps)
        for key, happening in (("+", world.lamp_gaps()[0] < 120), ("-", world.clearances()[0] < 20)):
            if happening and not was.get(key) and chance.random() >= 0.2:
                due[step + chance.randint(2, 5)] = key
            was[key] = happening
        return due.pop(step, "")

    return keys


def _learned(robot: Walled, *recordings: Recording, settings: tuple = ()) -> list[float]:
    """Success, SCT, steps, and the error of the first log's mapped path."""
    policy = khepera.train([one.log for one in recordings], settings=robot.settings(*settings))
    frame, steps = frame_of(policy, recordings[0]), sum(len(one.log) for one in recordings)
    return [*robot.score(policy, _FEWER_TRIALS), steps, frame.error if frame else np.nan]


def _awkward(robot: Walled) -> dict[str, list[float]]:
    plain, other = robot.recording, Walled(robot.number + 502, robot.model)
    swapped = dataclasses.replace(robot, changes={"wheels": {"swapped": True}})
    large, course = dataclasses.replace(robot, scale=2.0), dataclasses.replace(robot, kind=arenas.COURSE)
    sparse, marks = ("genov", {"method": "kohonen"}), ({"task": {"reward_from": "marks"}},)
    without_counters = plain._replace(log=dataclasses.replace(plain.log, counters=None))
    bare = InPreset(robot.number, robot.model)
    from_the_paper = khepera.train(bare.record(45_000, "genov"), settings=bare.settings(*sparse))
    elsewhere = other.score(khepera.train(plain.log), _FEWER_TRIALS)
    return {
        "`collect`, until the map is whole": _learned(robot, plain),
        "The same in four times the area": _learned(large, large.recording),
        "The same in 1.4 m² with nine tall blocks": _learned(course, course.recording),
        "`collect --steps 4500`": _learned(robot, robot.trace(4500)),
        "Carried three times, in pauses": _learned(robot, robot.trace(4500, keys=_carrying)),
        "Two short logs": _learned(robot, robot.trace(2250, seed=1), robot.trace(2250, seed=2)),
        "With a log of another arena": _learned(robot, plain, other.trace(1500)),
        "No wheel counters": _learned(robot, without_counters),
        "Motors swapped": _learned(swapped, swapped.recording),
        "Random actions alone": _learned(robot, robot.trace(9000, {"collect": {"explorer": "held"}})),
        "The paper's sparse reward": _learned(robot, plain, settings=sparse),
        "The paper's reward and log, in `corner`": [*bare.score(from_the_paper, _FEWER_TRIALS), 45_000, np.nan],
        "A simulated person's marks alone": _learned(robot, robot.trace(4500, keys=_marking), settings=marks),
        "Scored in another arena than its own": [*elsewhere, len(plain.log), np.nan],
    }


@table
@click.option("--arenas", "count", default=4, type=click.IntRange(2))
@first_option
def logs(count: int, first: int) -> Rows:
    """The default method, from logs that are short, broken or sparsely rewarded."""
    numbers = range(first, first + 3 * count, 3)  # Steps of three meet both models and most kinds of arena.
    yield "log", "success (worst log)", "SCT", "median steps", "worst path error"
    for label, results in gather(_awkward, [Walled(number, model_of(number)) for number in numbers]).items():
        _, scts, steps, errors = np.transpose(results)
        error = "" if np.isnan(errors).all() else f"{np.nanmax(errors):.0f} mm"
        yield label, success(results), interval(scts), f"{np.median(steps):,.0f}", error
