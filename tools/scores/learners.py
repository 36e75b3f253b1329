"""The reactive learners, among posts that they have not seen."""

from pathlib import Path

import click
import numpy as np

import khepera
from tools.cases.boxes import Boxed
from tools.cases.robots import MODELS, evorobot_option, first_option, model_of
from tools.jobs import gather
from tools.manual import Rows, table
from tools.scores.cells import crossed, interval

REACTIVE = ("q-table", "q-net", "hedger", "srv", "fuzzy", "mataric", "maes-brooks", "hq-l", "w-learning")
_STEPS = 15_000
_FEW_STEPS = 3000  # few enough that a faster learner shows


def _taught(robot: Boxed) -> dict:
    log, scores = robot.record(_STEPS), {}
    for method in REACTIVE:
        agent = khepera.load_agent(khepera.train(log, method=method, seed=robot.number))
        drivers = {"`train`, real samples": agent}
        if not robot.evorobot:
            drivers = {
                "`train`": agent,
                "`learn`": robot.learn(method, _STEPS),
                "untrained": agent.untrained(),
                "noise": agent.randomised(robot.number),
            }
        scores |= {(f"`{method}`", column): robot.score(driver) for column, driver in drivers.items()}
    return scores


@table
@click.option("--robots", "count", default=4, help="Each costs about a minute.")
@first_option
@evorobot_option
def learners(count: int, first: int, evorobot: Path | None) -> Rows:
    """Each method learns from 15,000 steps, and makes 100 trials. The nulls are those of `train`."""
    numbers = range(first, first + count)
    robots = [Boxed(number, model_of(number)) for number in numbers]
    robots += [Boxed(number, MODELS[0], evorobot=evorobot) for number in numbers if evorobot]
    return crossed("method", gather(_taught, robots))


def _share_along_walls(robot: Boxed, policy: khepera.Policy) -> float:
    settings, arena = robot.settings(), robot.arena(1)
    options = {"trials": 20, "unit": robot.number, "settings": settings}
    return khepera.evaluate(policy, arena, judge=lambda path: (path.clearance < 50).mean(), **options).score.mark


def _with_and_without(robot: Boxed) -> dict:
    sparse = {"task": {"reward": {"approach": 0, "advance": 0, "lamp": 5}}}
    pair = robot.learn("w-learning", _FEW_STEPS)
    frozen = {"learn": {"frozen": ["avoid", "light"]}}
    three = robot.learn("w-learning", _FEW_STEPS, "lamp-along-walls", frozen, start=[pair])
    shares = {}
    for column, is_used, team in (("with it", True, three), ("without it", False, pair)):
        mataric = robot.learn("mataric", _FEW_STEPS, sparse, {"learn": {"progress_estimators": is_used}})
        shares["Progress estimators: the success of `mataric` if only the lamp pays", column] = robot.score(mataric)[0]
        shares["The wall agent: the time of `w-learning` beside walls", column] = _share_along_walls(robot, team)
    return shares


@table
@click.option("--robots", "count", default=8, type=click.IntRange(2))
@first_option
def learner_parts(count: int, first: int) -> Rows:
    """From 3,000 steps of a Khepera I."""
    results = gather(_with_and_without, [Boxed(number, MODELS[0]) for number in range(first, first + count)])
    return crossed("part and measure", results, lambda shares: f"{interval(100 * np.array(shares), 0)}%")
