"""Scores the learners on robots and arenas that no setting was chosen on, and prints Markdown tables.

    python tools/benchmark_policy.py [STUDY...] [--picture docs/images/learning-curve.png]

The curve needs scikit-learn, for fitted Q iteration. Cells are: mean success (worst log), mean time ratio.
"""

import os

os.environ["OPENBLAS_NUM_THREADS"] = "1"  # The logs are spread over the cores instead.

import functools
import tempfile
from collections import defaultdict
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from typing import Any

import click
import fitted_q
import numpy as np
import policy_studies as studies
from scenarios import HELD_OUT, MODELS, Scenario, summary

from khepera.reports.figures import curve_figure, save

LENGTHS = (500, 1500, 4500, 15_000, 45_000)
OURS = ("kohonen", "paper", "hand-written")
CANDIDATES = 16
Results = dict[Any, dict[str, list[Any]]]  # by label, then by model


def gather(study: Callable[..., dict], logs: int, first: int = HELD_OUT, **options: Any) -> Results:
    scenarios = [Scenario(first + number, model) for model in MODELS for number in range(logs)]
    results: Results = defaultdict(lambda: defaultdict(list))
    with ProcessPoolExecutor() as pool:
        for scenario, scores in zip(scenarios, pool.map(functools.partial(study, **options), scenarios), strict=True):
            for label, score in scores.items():
                results[label][scenario.model].append(score)
    return results


def table(title: str, results: Results, cell: Callable[[list[Any]], str] = summary) -> None:
    click.echo(f"\n| {title} | logs | Khepera I | Khepera II |\n| --- | --- | --- | --- |")
    for label, by_model in results.items():
        name = ", ".join(map(str, label)) if isinstance(label, tuple) else label
        click.echo(f"| {name} | {len(by_model[MODELS[0]])} | {' | '.join(cell(by_model[model]) for model in MODELS)} |")


def curve(logs: int, first: int, picture: str | None) -> None:
    results = gather(studies.curve, logs, first, lengths=LENGTHS, methods=OURS)
    # The trees take minutes where the others take a second, so they get fewer logs.
    results |= gather(studies.curve, max(logs // 5, 1), first, lengths=LENGTHS[:3], methods=(fitted_q.NAME,))
    results |= gather(studies.curve, max(logs // 20, 1), first, lengths=LENGTHS[3:], methods=(fitted_q.NAME,))
    table("method, steps", dict(sorted(results.items())))
    if picture:

        def means(method: str, measure: str) -> list[float]:
            scores = ([one for own in results[method, steps].values() for one in own] for steps in LENGTHS)
            return [np.nanmean([getattr(one, measure) for one in row]) for row in scores]

        minutes = [steps / 600 for steps in LENGTHS]
        curves = {name: (minutes, means(name, "success"), means(name, "time_ratio")) for name in (*OURS, fitted_q.NAME)}
        save(curve_figure(curves), picture)


def equal_tuning(logs: int) -> None:
    """Each method gets as many candidates on the same logs; the best of each is then scored on held-out ones."""
    pairs = tuple((method, number) for method in OURS[:2] for number in range(CANDIDATES))
    tried = gather(studies.with_candidates, 3, first=0, chosen=pairs)

    def merit(pair: tuple[str, int]) -> float:
        return np.mean([score.success - 0.05 * score.time_ratio for own in tried[pair].values() for score in own])

    best = tuple(max((pair for pair in pairs if pair[0] == method), key=merit) for method in OURS[:2])
    table(f"best of {CANDIDATES} candidates, 15,000 steps", gather(studies.with_candidates, logs, chosen=best))


def announcements(gaps: list[np.ndarray]) -> str:
    heard = np.concatenate(gaps)
    announced = heard[~np.isnan(heard)]
    return f"{len(announced)} of {len(heard)}" + (f", at most {announced.max():.0f} mm" if len(announced) else "")


@click.command(help=__doc__)
@click.argument(
    "chosen",
    nargs=-1,
    type=click.Choice(["pty", "curve", "tuning", "robots", "changes", "lessons", "arrival", "ingredients"]),
)
@click.option("--logs", default=20, show_default=True, help="For each model in the curve; other studies take half.")
@click.option("--picture", help="Where to draw the curve.")
@click.option("--first", default=HELD_OUT, help="The first scenario. While changing a setting, stay below the default.")
def main(chosen: tuple[str, ...], logs: int, picture: str | None, first: int) -> None:
    half = max(logs // 2, 1)
    runs = {
        "pty": lambda: table("arena", gather(studies.through_a_pty, 5, first)),
        "curve": lambda: curve(logs, first, picture),
        "tuning": lambda: equal_tuning(half),
        "robots": lambda: table("robot or arena", gather(studies.other_robots, half, first)),
        "changes": lambda: table("change after training", gather(studies.changes_after_training, half, first)),
        "lessons": lambda: table("lesson", gather(studies.other_lessons, max(logs // 4, 1), first)),
        "arrival": lambda: table("light", gather(studies.arrivals, half, first), announcements),
        "ingredients": lambda: table("without, steps", gather(studies.ingredients, half, first, steps=1500)),
    }
    with tempfile.TemporaryDirectory() as folder:
        os.environ[studies.LOG_FOLDER] = folder
        for name in chosen or runs:
            runs[name]()


if __name__ == "__main__":
    main()
