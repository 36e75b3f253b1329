"""The experiments of benchmark_policy.py. Each takes a scenario and returns scores by label."""

import contextlib
import dataclasses
import functools
import os
from pathlib import Path
from typing import Any
from unittest import mock

import numpy as np
from msgspec.structs import replace
from scenarios import Scenario

import khepera
from khepera.agents.loading import hand_written_beside
from khepera.agents.maps import fitting, kohonen
from khepera.agents.runner import Runner
from khepera.evaluation.judges import MAX_STEPS
from khepera.evaluation.results import Score
from khepera.perception.calibration import Calibration
from khepera.tasks import dataset, rewards

LOG_FOLDER = "KHEPERA_BENCHMARK_LOGS"
DEFAULT_STEPS = 4500
NO_MAP = {"places": {"learn": False}}
TIGHT = (5, 20)  # mm to spare in a passage
FLAT_CURVE = {"strength": 1900, "setback": 32, "falloff": 2, "cutoff": 0, "noise": 15}  # like Enki's
SLOW_CURVE = {"strength": 1300, "setback": 20, "falloff": 1, "cutoff": 290, "noise": 15}  # as 1 / distance
FOUR_SHORT_CURVE = {"strength": 3600, "reach": 120, "floor": [0, 20], "noise": 10}  # like ARGoS's
FOUR_SLOW_CURVE = {"strength": 2300, "setback": 5, "falloff": 1.5, "noise": 10, "signal_noise": 25}


def log_of(scenario: Scenario, steps: int = DEFAULT_STEPS, *settings: Any) -> khepera.Log:
    """Recorded once in a run of the benchmark."""
    path = Path(os.environ[LOG_FOLDER], f"{abs(hash(repr((scenario, steps, settings))))}-{os.getpid()}")
    return khepera.load_log(path) if path.exists() else scenario.record(path, steps, *settings)


def trained(scenario: Scenario, *settings: Any, steps: int = DEFAULT_STEPS) -> khepera.Policy:
    return khepera.train(log_of(scenario, steps), settings=scenario.settings(*settings))


def curve(scenario: Scenario, lengths: tuple[int, ...], methods: tuple[str, ...]) -> dict[Any, Score]:
    scores = {}
    for steps in lengths:
        for method in methods:
            with contextlib.suppress(khepera.KheperaError):
                scores[method, steps] = Score(0, (0, 0), np.nan, (0, 0), {})  # stands if the log is refused
                scores[method, steps] = scenario.score(khepera.train(log_of(scenario, steps), method=method))
    return scores


def variations(scenario: Scenario) -> dict[str, dict[str, Any]]:
    usual, dead = scenario.settings().robot.proximity, [scenario.number % 8]
    strength, is_four = usual.strength, scenario.model == "khepera4"
    flat, slow = (FOUR_SHORT_CURVE, FOUR_SLOW_CURVE) if is_four else (FLAT_CURVE, SLOW_CURVE)
    return {
        "proximity gain x0.6": {"robot": {"proximity": {"strength": 0.6 * strength}}},
        "proximity gain x1.6": {"robot": {"proximity": {"strength": 1.6 * strength}}},
        "floors to 180, dark levels +-15": {"robot": {"proximity": {"floor": [0, 180]}, "light": {"dark_spread": 15}}},
        "curve that ends at 120 mm" if is_four else "flat curve that never saturates": {"robot": {"proximity": flat}},
        "curve that falls slowly": {"robot": {"proximity": slow}},
        "narrow beams": {"robot": {"proximity": {"cone": 15 if is_four else 25}, "light": {"focus": 2.5}}},
        "a dead sensor": {"robot": {"proximity": {"dead": dead}, "light": {"dead": dead}}},
        "lamp at half power": {"power": 0.5},
        "lamp at double power": {"power": 2.0},
        "room light of 120 counts": {"room_light": 120.0},
        "wheels differ by up to 10%": {"robot": {"wheels": {"mismatch": 0.1}}},
        "one step of delay": {"robot": {"wheels": {"delayed": True}}},
        **({"readings that rise with light": {"robot": {"light": {"rises": True}}}} if is_four else {}),
        "five-sided arenas": {"odd_shape": True},
        "passages from 15 mm too narrow": {"spare": (-15, 15)},
    }


def other_robots(scenario: Scenario) -> dict[Any, Score]:
    scores = {}
    for label, change in variations(scenario).items():
        varied = dataclasses.replace(scenario, **change)
        policy = trained(varied)
        scores[label, "kohonen"], scores[label, "hand-written"] = map(
            varied.score, (policy, hand_written_beside(policy))
        )
    return scores


def changes_after_training(scenario: Scenario) -> dict[Any, Score]:
    policy = trained(scenario)
    changed = functools.partial(dataclasses.replace, scenario)
    other = changed(number=scenario.number + 1000)
    runs = [Path(os.environ[LOG_FOLDER], f"run-{scenario.number}-{scenario.model}-{index}") for index in range(11)]
    port = scenario.port()
    for path in runs:  # Ten runs to the lamp, and a long one that stays there.
        port.wire.emulator.world.scatter()
        khepera.run(policy, khepera.Connection(port, unpaced=True), steps=2000, log=path, keep_going=path == runs[-1])
    return {
        "nothing": scenario.score(policy),
        "room light rises by 120 counts": changed(room_light=120.0).score(policy),
        "room light falls by 120 counts": scenario.score(trained(changed(room_light=120.0))),
        "lamp halved": changed(power=0.5).score(policy),
        "trained on another unit": scenario.score(trained(other)),
        "retrained with 11 logs of `run` added": scenario.score(khepera.train([log_of(scenario), *runs])),
    }


def other_lessons(scenario: Scenario) -> dict[Any, Score]:
    swapped = dataclasses.replace(scenario, robot={"wheels": {"swapped": True}})
    return {
        "motors swapped": swapped.score(trained(swapped)),
        **{task: scenario.score(trained(scenario, task), 50) for task in ("flee-light", "avoid-obstacles")},
    }


def along_walls(scenario: Scenario) -> dict[Any, Score]:
    agent = khepera.load_agent(trained(scenario, "follow-wall", NO_MAP))
    drivers = {"follow-wall": agent, "untrained": agent.untrained(), "randomised": agent.randomised()}
    return {label: scenario.score(driver.policy, 50) for label, driver in drivers.items()}


def _recalibrated(**changes: Any) -> Any:
    real = dataset.calibrate
    return mock.patch.object(dataset, "calibrate", lambda *arguments: replace(real(*arguments), **changes))


@contextlib.contextmanager
def _hard_states() -> Any:
    with (
        mock.patch.object(kohonen, "blend_rows", _winner_only),
        mock.patch.object(fitting, "blend_rows", _winner_only),
    ):
        yield


def _winner_only(samples: np.ndarray, templates: np.ndarray, real: Any = kohonen.blend_rows) -> Any:
    units, weights = real(samples, templates)
    return units, np.zeros_like(weights) + np.eye(weights.shape[1])[0]


def ingredients(scenario: Scenario) -> dict[Any, Score]:
    """Among tight passages, and with one of the changes to the robot in turn, since every usual task is solved."""
    changes = list(variations(scenario).values())
    scenario = dataclasses.replace(scenario, **{"spare": TIGHT} | changes[scenario.number % len(changes)])
    three_actions = {"task": {"actions": [[1, 1], [-1, 1], [1, -1]]}}
    without: dict[str, Any] = {
        "nothing": {},
        "mirroring": {"kohonen": {"mirror": False}},
        "magnified copies": {"kohonen": {"magnify": 0}},
        "the reversal cost": {"kohonen": {"reversal_cost": 0}},
        "a longer horizon for a larger robot": {"kohonen": {"discount": scenario.settings().kohonen.discount}},
        "dropping the steps along walls": mock.patch.object(kohonen, "without_wall_following", lambda steps: steps),
        "other actions at saturation": mock.patch.object(fitting, "_with_other_actions", lambda steps, *_: steps),
        "the light's reward from open floor": mock.patch.object(fitting, "_openness", lambda *_: 1.0),
        "the wheels' lag": mock.patch.object(Calibration, "prompt_share", 1.0),
        "curved actions": three_actions,
        "the charge term": {"task": {"reward": {"charge": 0}}},
        "the sharpened cosine": mock.patch.object(rewards, "_facing_light", lambda cues: cues.light_ahead),
        "soft states": _hard_states(),
        "each sensor's floor": _recalibrated(floors=[0.0] * 8, proximity_noise=5.0),
        "the echo scale": _recalibrated(typical_echo=200.0),
        "averaging the light": _recalibrated(light_noise=0.01),
    }
    scores = {}
    for label, change in without.items():
        is_setting = isinstance(change, dict)
        with contextlib.nullcontext() if is_setting else change:
            scores[label] = scenario.score(trained(scenario, NO_MAP, *[change] * is_setting))
    return scores


def beside_nulls(scenario: Scenario) -> dict[Any, Score]:
    policy = trained(scenario)
    agent = khepera.load_agent(policy)
    drivers = {
        "kohonen": policy,
        "kohonen, untrained": agent.untrained().policy,
        "kohonen, randomised": agent.randomised().policy,
        **{name: hand_written_beside(policy, name) for name in ("hand-written", "bug")},
    }
    return {label: scenario.score(driver) for label, driver in drivers.items()}


def arrivals(scenario: Scenario) -> dict[str, np.ndarray]:
    """For each light, the distance from the lamp at which each run announces arrival; NaN if it never does."""
    lights = {  # power in training, then power and room light in driving
        "as trained": (1, 1, 0),
        "half power": (0.5, 0.5, 0),
        "double power": (2, 2, 0),
        "halved since training": (1, 0.5, 0),
        "doubled since training": (1, 2, 0),
        "room 120 counts brighter": (1, 1, 120),
        "double power, room brighter": (2, 2, 120),
        "doubled and room brighter since training": (1, 2, 120),
        "halved and room brighter since training": (1, 0.5, 120),
        "lamp off in a bright room": (1, 0, 250),
    }
    results = {}
    for label, (trained_power, power, room) in lights.items():
        policy = trained(dataclasses.replace(scenario, power=float(trained_power)))
        gaps = []
        for world in dataclasses.replace(scenario, power=power, room_light=room).worlds(50):
            runner = Runner(khepera.load_agent(policy), len(world.bodies))
            speeds = np.zeros((len(world.bodies), 2), np.int32)
            announced = np.full(len(speeds), np.nan)
            for _ in range(MAX_STEPS):
                speeds, arrived, *_ = runner.act(runner.perceive(world.proximity, world.light, speeds))
                announced = np.where(np.isnan(announced) & arrived, world.lamp_gaps(), announced)
                if not np.isnan(announced).any():
                    break
                world.step(speeds * policy.dialect.pulses_per_second, policy.metadata.period)
            gaps.append(announced)
        results[label] = np.concatenate(gaps)
    return results
