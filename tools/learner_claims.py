"""What some of the reactive learners are said to be good at. Each study gives a share, for one scenario."""

import functools
import tempfile
from pathlib import Path
from typing import Any
from unittest import mock

import numpy as np
from scenarios import Scenario

import khepera
from khepera.agents.reactive import base
from khepera.evaluation.judges import WALL_GAP
from khepera.evaluation.trials import run_trials

STEPS = 3000  # few enough that a faster learner shows
ONE_OF_EACH = ("q-table", "srv", "mataric", "hq-l")


def learned(scenario: Scenario, method: str, *settings: Any, **options: Any) -> khepera.Policy:
    port, chosen = khepera.Connection(scenario.port(), unpaced=True), scenario.settings(*settings)
    return khepera.learn(method, port, steps=STEPS, seed=scenario.number, settings=chosen, **options).policy


def for_the_lamp_alone(scenario: Scenario, progress_estimators: bool) -> float:
    """With no reward for the way there, which is the case that Mataric's estimators are for."""
    sparse = {"task": {"reward": {"approach": 0, "advance": 0, "lamp": 5}}}
    return scenario.score(
        learned(scenario, "mataric", sparse, {"learn": {"progress_estimators": progress_estimators}})
    ).success


def from_a_log(scenario: Scenario, varied: bool) -> float:
    """The mean success of one learner of each kind."""
    terms = base.VARIABLE_TERMS if varied else frozenset()
    with tempfile.TemporaryDirectory() as folder, mock.patch.object(base, "VARIABLE_TERMS", terms):
        log = scenario.record(Path(folder, "log"), STEPS)
        return np.mean([scenario.score(khepera.train(log, method=method)).success for method in ONE_OF_EACH])


def along_walls(scenario: Scenario, wall_agent: bool) -> float:
    """The share of the way with something within 50 mm. The first two agents are frozen while the third learns."""
    policy = learned(scenario, "w-learning")
    if wall_agent:
        frozen = {"learn": {"frozen": ["avoid", "light"]}}
        policy = learned(scenario, "w-learning", "lamp-along-walls", frozen, start=[policy])
    world = next(scenario.worlds())
    paths = run_trials(khepera.load_agent(policy), world, paths=len(world.bodies)).paths
    gaps = world.geometry.clearances(np.vstack(paths))
    return np.mean(np.less(gaps, scenario.settings().robot.radius + WALL_GAP))


STUDIES = {
    "trained from a log": functools.partial(from_a_log, varied=True),
    "the same without varied steps": functools.partial(from_a_log, varied=False),
    "mataric, paid only at the lamp": functools.partial(for_the_lamp_alone, progress_estimators=True),
    "the same without progress estimators": functools.partial(for_the_lamp_alone, progress_estimators=False),
    "w-learning, share of the way along walls": functools.partial(along_walls, wall_agent=False),
    "the same with the wall agent added": functools.partial(along_walls, wall_agent=True),
}
