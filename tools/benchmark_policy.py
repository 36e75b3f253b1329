"""Scores the learners on robots and arenas that no setting was chosen on, and prints Markdown tables.

    python tools/benchmark_policy.py [STUDY...]

The study `trees` needs scikit-learn, for fitted Q iteration. Cells are: mean success (worst log), mean time ratio.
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
import numpy as np
import policy_studies as studies
from scenarios import HELD_OUT, MODELS, Scenario, summary

LENGTHS = (500, 1500, 4500)
METHODS = ("kohonen", "hand-written", "bug")
Results = dict[Any, dict[str, list[Any]]]  # by label, then by model


def gather(study: Callable[..., dict], scenarios: list[Scenario], **options: Any) -> Results:
    results: Results = defaultdict(lambda: defaultdict(list))
    with ProcessPoolExecutor() as pool:
        for scenario, scores in zip(scenarios, pool.map(functools.partial(study, **options), scenarios), strict=True):
            for label, score in scores.items():
                results[label][scenario.model].append(score)
    return results


def table(title: str, results: Results, cell: Callable[[list[Any]], str] = summary) -> None:
    models = list(dict.fromkeys(model for by_model in results.values() for model in by_model))
    click.echo(f"\n| {title} | logs | {' | '.join(models)} |\n|{' --- |' * (2 + len(models))}")
    for label, by_model in results.items():
        name = ", ".join(map(str, label)) if isinstance(label, tuple) else label
        cells = (cell(by_model[model]) if model in by_model else "" for model in models)
        click.echo(f"| {name} | {max(map(len, by_model.values()))} | {' | '.join(cells)} |")


def curve(scenarios: list[Scenario]) -> None:
    table("method, steps", dict(sorted(gather(studies.curve, scenarios, lengths=LENGTHS, methods=METHODS).items())))


def trees(scenarios: list[Scenario]) -> None:
    import fitted_q

    table("method, steps", gather(studies.curve, scenarios, lengths=LENGTHS[-1:], methods=(fitted_q.NAME,)))


def ingredients(scenarios: list[Scenario]) -> None:
    """Each row after the first is the change in success and in SCT, with a 95% interval over the logs."""
    results = gather(studies.ingredients, scenarios)
    figures = {
        label: {model: np.array([(one.success, one.sct) for one in scores]) for model, scores in by_model.items()}
        for label, by_model in results.items()
    }
    whole = figures.pop("nothing")
    changes = {label: {model: rows[model] - whole[model] for model in whole} for label, rows in figures.items()}

    def cell(rows: Any) -> str:
        means, errors = 100 * rows.mean(axis=0), 200 * rows.std(axis=0, ddof=1) / len(rows) ** 0.5
        return ", ".join(f"{mean:.1f} ± {error:.1f}" for mean, error in zip(means, errors, strict=True))

    table("without: success and SCT, in points", {"nothing": whole} | changes, cell)


def announcements(gaps: list[np.ndarray]) -> str:
    heard = np.concatenate(gaps)
    announced = heard[~np.isnan(heard)]
    return f"{len(announced)} of {len(heard)}" + (f", at most {announced.max():.0f} mm" if len(announced) else "")


@click.command(help=__doc__)
@click.argument(
    "chosen",
    nargs=-1,
    type=click.Choice(["curve", "nulls", "trees", "robots", "changes", "lessons", "walls", "arrival", "ingredients"]),
)
@click.option("--logs", default=8, show_default=True, help="For each model in `curve`, `nulls`, `walls`; else half.")
@click.option("--model", "models", multiple=True, default=MODELS, show_default=True, help="May be repeated.")
@click.option("--first", default=HELD_OUT, help="The first scenario. While changing a setting, stay below the default.")
def main(chosen: tuple[str, ...], logs: int, models: tuple[str, ...], first: int) -> None:
    full, half, fifth = (
        [Scenario(first + number, model) for model in models for number in range(max(logs // part, 1))]
        for part in (1, 2, 5)
    )
    runs = {
        "curve": lambda: curve(full),
        "nulls": lambda: table("controller", gather(studies.beside_nulls, full)),
        "trees": lambda: trees(fifth),
        "robots": lambda: table("robot or arena", gather(studies.other_robots, half)),
        "changes": lambda: table("change after training", gather(studies.changes_after_training, half)),
        "lessons": lambda: table("lesson", gather(studies.other_lessons, half)),
        "walls": lambda: table("controller", gather(studies.along_walls, full)),
        "arrival": lambda: table("light", gather(studies.arrivals, half), announcements),
        "ingredients": lambda: ingredients(half),
    }
    with tempfile.TemporaryDirectory() as folder:
        os.environ[studies.LOG_FOLDER] = folder
        for name in chosen or runs:
            runs[name]()


if __name__ == "__main__":
    main()
