"""Scores the learned map in generated arenas that no setting was chosen on, and prints Markdown tables.

    python tools/benchmark_places.py [STUDY...] [--tables EVOROBOT_FOLDER]

Each log has its own unit and arena. Half are of a Khepera I and half of a II, with wheels that differ by up to 5% and
a wheel base that is up to 5% off. Each policy gets 50 trials from unknown starts.
"""

import os

os.environ["OPENBLAS_NUM_THREADS"] = "1"  # The logs are spread over the cores instead.

import tempfile
from collections import defaultdict
from concurrent.futures import ProcessPoolExecutor

import click
import lasting_studies
import numpy as np
import place_studies as studies
from scenarios import HELD_OUT

# Each study, with the share of `--logs` that it takes.
STUDIES = {
    "controllers": (studies.controllers, 1),
    "lengths": (studies.lengths, 1),
    "large": (studies.large, 1 / 4),
    "course": (studies.course, 1 / 4),
    "changes": (studies.changes, 1 / 2),
    "carried": (studies.carried_off, 1 / 2),
    "logs": (studies.awkward_logs, 1 / 4),
    "rewards": (studies.rewards, 1 / 4),
    "plans": (lasting_studies.plans, 1 / 2),
    "weeks": (lasting_studies.weeks, 1 / 4),
}


def row(label: str, results: list[studies.Result]) -> str:
    success, sct, error, steps = np.array(results).T
    # Logs differ more than trials do, so the interval is over logs.
    scts = "" if np.isnan(sct).all() else f"{sct.mean():.2f} ± {2 * sct.std(ddof=1) / len(sct) ** 0.5:.2f}"
    errors = "" if np.isnan(error).all() else f"{np.median(error):.0f} ({error.max():.0f})"
    lengths = "" if np.isnan(steps).all() else f"{np.median(steps):.0f} ({steps.max():.0f})"
    return f"| {label} | {len(results)} | {success.mean():.1%} | {success.min():.0%} | {scts} | {errors} | {lengths} |"


@click.command(help=__doc__)
@click.argument("chosen", nargs=-1, type=click.Choice(list(STUDIES)))
@click.option("--logs", default=48, show_default=True)
@click.option("--first", default=HELD_OUT, help="The first case. While changing a setting, stay below the default.")
@click.option("--tables", help="Read a Khepera I's sensors from the real samples in this folder.")
@click.option("--each", is_flag=True, help="Print each log's results too.")
def main(chosen: tuple[str, ...], logs: int, first: int, tables: str | None, each: bool) -> None:
    with tempfile.TemporaryDirectory() as folder:
        os.environ.setdefault(studies.LOG_FOLDER, folder)
        for name in chosen or STUDIES:
            study, share = STUDIES[name]
            cases = [studies.Case(first + number, tables) for number in range(max(round(share * logs), 2))]
            results = defaultdict(list)
            with ProcessPoolExecutor() as pool:
                for case, labelled in zip(cases, pool.map(study, cases), strict=True):
                    if each:
                        click.echo(f"{case.number}: {np.round(list(labelled.values()), 2).tolist()}")
                    for label, result in labelled.items():
                        results[label].append(result)
            medians = "error, mm: median (worst) | steps: median (most)"
            click.echo(f"\n| {name} | logs | success | worst log | SCT | {medians} |\n|{' --- |' * 7}")
            click.echo("\n".join(row(label, rows) for label, rows in results.items()))


if __name__ == "__main__":
    main()
