"""Checks the methods that learn on line: their scores through a pty, their speed, and each one's own claim.

python tools/benchmark_learners.py [scores] [claims] [speed]
"""

import os

os.environ["OPENBLAS_NUM_THREADS"] = "1"  # The runs are spread over the cores instead.

import contextlib
import functools
import itertools
import resource
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from unittest import mock

import click
import numpy as np

import khepera
from khepera.jobs.training import lesson_from
from khepera.policies.learners import steering
from khepera.policies.learners.online import OnlineLearner
from khepera.policies.methods import ONLINE_METHODS, pilot_for
from khepera.tasks.rewards import danger

MODELS, SEEDS = ("khepera1", "khepera2"), range(100, 105)  # No setting was chosen on these seeds.
CORRIDOR = "size = [1500, 200]\nlamp = { x = 1450, y = 100 }"


def simulated(arena: str, seed: int) -> khepera.Connection:
    return khepera.Connection(f"sim://{arena}?seed={seed}", unpaced=True)


def through_a_pty(method: str, model: str, seed: int) -> float:
    settings = khepera.load_settings(model=model)
    with khepera.emulate(seed=seed, settings=settings) as server:
        policy = khepera.learn(method, khepera.Connection(server.port, unpaced=True), seed=seed).policy
    return khepera.evaluate(policy, unit=seed, settings=settings).success


def scores(pool: ProcessPoolExecutor) -> None:
    click.echo("\n| method | Khepera I, each seed | Khepera II |\n| --- | --- | --- |")
    for method in ONLINE_METHODS:
        jobs = zip(*itertools.product([method], MODELS, SEEDS), strict=True)
        rows = np.reshape(list(pool.map(through_a_pty, *jobs)), (len(MODELS), -1))
        click.echo(f"| {method} | {' | '.join(' '.join(f'{100 * one:g}' for one in row) for row in rows)} |")


def steps_to_90(method: str, seed: int, config: tuple = (), arena: str = "corner", **options: object) -> float:
    """The first snapshot with 90% success, up to 6,000 steps."""
    snapshots = {}
    settings = khepera.load_settings(*config)
    khepera.learn(
        method,
        simulated(arena, seed),
        steps=6000,
        seed=seed,
        settings=settings,
        on_snapshot=snapshots.__setitem__,
        **options,
    )
    points = (250, 500, 750, 1000, 1500, 2000, 3000, 4000, 6000)
    good = (at for at in points if khepera.evaluate(snapshots[at], arena, trials=30, unit=seed).success >= 0.9)
    return next(good, np.inf)


def after_a_demonstration(method: str, seed: int) -> float:
    """The passive phase as a log of 1,500 steps in which the hand-written controller drives."""
    with tempfile.TemporaryDirectory() as folder:
        log = Path(folder, "log")
        khepera.learn(method, simulated("corner", seed), steps=1500, seed=seed, start=["hand-written"], log=log)
        return steps_to_90(method, seed, start=[log])


def explored_rules(seed: int, arena: str, steps: int) -> float:
    """The environment exploration method, as the survey has it: each avoidance rule is the mean steering of the
    explorer's steps that did not bring an obstacle nearer. There is no reinforcement."""
    settings = khepera.load_settings("avoid-obstacles")
    with tempfile.TemporaryDirectory() as folder:
        khepera.collect(simulated(arena, seed), Path(folder, "log"), steps=steps, seed=seed)
        log = khepera.load_log(Path(folder, "log"))
        policy = khepera.train(log, method="fuzzy", settings=settings)
    seen = lesson_from([log], settings, seed, None)[0].steps
    seen = seen.take((seen.forward >= 0) & (danger(seen.after, log.dialect) <= danger(seen.before, log.dialect)))
    strengths, _ = steering.rule_strengths(pilot_for(policy).brain.states(seen.before, seen.last_speeds))
    policy.arrays["avoidance"][:] = np.diff(seen.speeds)[:, 0] / 2 @ strengths / (strengths.sum(axis=0) + 1e-9)
    policy.arrays["goal"][:] = 0
    return khepera.evaluate(policy, arena, trials=30, unit=seed).success


def learned_to_roam(method: str, seed: int, arena: str, steps: int) -> float:
    settings = khepera.load_settings("avoid-obstacles")
    policy = khepera.learn(method, simulated(arena, seed), steps=steps, seed=seed, settings=settings).policy
    return khepera.evaluate(policy, arena, trials=30, unit=seed).success


def claims(pool: ProcessPoolExecutor) -> None:
    sparse = {"progress_estimators": False, "heterogeneous_rewards": False}
    with tempfile.TemporaryDirectory() as folder:
        (corridor := Path(folder, "corridor.toml")).write_text(CORRIDOR)
        to_90, roaming = steps_to_90, functools.partial(learned_to_roam, steps=15_000)
        without_progress, sparse_only = ({"learn": {"progress_estimators": False}},), ({"learn": sparse},)
        studies = {
            "hedger, steps to 90%": (to_90, {"method": "hedger"}),
            "hedger after studying a demonstration's log": (after_a_demonstration, {"method": "hedger"}),
            "hedger watching it live, those steps included": (to_90, {"method": "hedger", "start": ["hand-written"]}),
            "hedger in a corridor, success": (roaming, {"method": "hedger", "arena": corridor}),
            "hedger avoiding posts, success": (roaming, {"method": "hedger", "arena": "posts"}),
            "mataric with both, steps to 90%": (to_90, {"method": "mataric"}),
            "mataric without progress estimators": (to_90, {"method": "mataric", "config": without_progress}),
            "mataric with the sparse reward alone": (to_90, {"method": "mataric", "config": sparse_only}),
            "fuzzy in a corridor, success": (roaming, {"method": "fuzzy", "arena": corridor}),
            "the exploration method there, success": (explored_rules, {"arena": corridor, "steps": 15_000}),
        }
        click.echo("\n| claim | each seed |\n| --- | --- |")
        for label, (study, options) in studies.items():
            results = [pool.submit(study, seed=seed, **options) for seed in SEEDS]
            click.echo(f"| {label} | {' '.join(f'{result.result():.4g}' for result in results)} |")


def long_run(method: str) -> str:
    seconds, megabytes, act = [], [], OnlineLearner.act

    def timed_act(learner: OnlineLearner, observation: khepera.Observation) -> tuple[int, int]:
        started = time.perf_counter()
        speeds = act(learner, observation)
        if learner.steps > 440_000:
            seconds.append(time.perf_counter() - started)
        if learner.steps in (100_000, 450_000):
            megabytes.append(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss // 1024)
        return speeds

    with mock.patch.object(OnlineLearner, "act", timed_act):
        khepera.learn(method, simulated("corner", 0), steps=450_000)
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        arguments = f"-m khepera learn --method {method} --port sim://corner --unpaced --out policy".split()
        started = time.perf_counter()
        subprocess.run([sys.executable, *arguments], check=True, capture_output=True)
    whole = time.perf_counter() - started
    return f"| {method} | {np.percentile(seconds, 99) * 1000:.2f} | {megabytes[0]}, {megabytes[1]} | {whole:.0f} |"


def speed(pool: ProcessPoolExecutor) -> None:
    click.echo("\n| method | ms a step, 99th percentile | MB at 100,000 and 450,000 steps | seconds for 45,000 steps |")
    click.echo("\n".join(["| --- " * 4 + "|", *pool.map(long_run, ONLINE_METHODS)]))


STUDIES = {study.__name__: study for study in (scores, claims, speed)}


@click.command(help=__doc__)
@click.argument("chosen", nargs=-1, type=click.Choice(list(STUDIES)))
def main(chosen: tuple[str, ...]) -> None:
    for name in chosen or STUDIES:
        with ProcessPoolExecutor() as pool:
            STUDIES[name](pool)


if __name__ == "__main__":
    main()
