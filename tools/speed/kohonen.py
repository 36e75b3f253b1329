"""`learning.train_map` beside NumbaSOM and MiniSom."""

import functools
import warnings
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import click
import numba
import numpy as np

from learning import KohonenMap, train_map
from tools.manual import Rows, table
from tools.speed.measuring import best_time, duration, lead, peer, readings, recording, silenced, timed

STEPS = {8: 45_000, 32: 200_000}  # for the peers that learn on line, by the map's side
SEEDS = {8: 10, 32: 3}


class Result(NamedTuple):
    seconds: float
    quantisation: float
    topographic: float


@table
@click.option(
    "--real-log",
    type=click.Path(exists=True, dir_okay=False, path_type=Path),
    metavar="FILE",
    envvar="REAL_LOG",
    show_envvar=True,
    help="A CSV file with a header, such as UCI's wall-following log. Its numeric columns are more data.",
)
def kohonen(real_log: Path | None) -> Rows:
    """Our time, our lead, and how our quantisation and topographic errors differ from NumbaSOM's."""
    (numbasom, first), (minisom, second) = peer("NumbaSOM"), peer("MiniSom")
    yield "data", "units", "time", f"lead over {first}", "its errors, exceeded by", f"lead over {second}"
    for name, data, side in _cases(real_log):
        ours = _measured(functools.partial(_ours, data, side), data, SEEDS[side])
        mark, other = _numbasom(numbasom, data, side), _minisom(minisom, data, side)
        errors = f"{ours.quantisation / mark.quantisation - 1:+.0%}, {ours.topographic - mark.topographic:+.2f}"
        leads = lead(mark.seconds / ours.seconds), errors, lead(other.seconds / ours.seconds)
        yield f"{name}, {len(data):,} rows", side * side, duration(ours.seconds), *leads


def _cases(real_log: Path | None) -> Iterator[tuple[str, np.ndarray, int]]:
    first, second = readings(recording("khepera1", 45_000)), readings(recording("khepera2", 150_000))
    yield "Khepera I, raw", first, 8
    yield "Khepera II, scaled", second[:45_000] / 1023, 8
    yield "Khepera II, raw", second.astype(float), 32
    if real_log:
        cells = np.genfromtxt(real_log, delimiter=",", skip_header=1, ndmin=2)
        for side in STEPS:
            yield "A real log", np.ascontiguousarray(cells[:, np.isfinite(cells).all(axis=0)]), side


def _measured(train: Callable[[int], np.ndarray], data: np.ndarray, seeds: int) -> Result:
    """The fastest run, and the mean errors over the seeds. `train` must be warm, or get more than one seed."""
    runs = [timed(functools.partial(train, seed)) for seed in range(seeds)]
    qualities = [KohonenMap(np.asarray(templates, float)).quality(data) for _, templates in runs]
    errors = np.mean([(one.quantisation_error, one.topographic_error) for one in qualities], axis=0)
    return Result(min(seconds for seconds, _ in runs), *errors)


def _ours(data: np.ndarray, side: int, seed: int) -> np.ndarray:
    return train_map(data, side, side, seed).templates


@numba.njit
def _seed_numba(seed: int) -> None:
    np.random.seed(seed)


def _numbasom(module: Any, data: np.ndarray, side: int) -> Result:
    def train(samples: np.ndarray, steps: int, seed: int) -> np.ndarray:
        _seed_numba(seed)
        with silenced():
            return module.SOM((side, side)).train(samples, steps)

    forms = data.astype(np.float64), data.astype(np.float32)
    quickest = min(forms, key=lambda form: best_time(functools.partial(train, form, STEPS[side] // 10, 0), 0))
    return _measured(functools.partial(train, quickest, STEPS[side]), data, SEEDS[side])


def _minisom(module: Any, data: np.ndarray, side: int) -> Result:
    """It expects centred data of about unit size. Its neighbourhood ends at a third of its first width."""
    centre, scale = data.mean(axis=0), data.std(axis=0).max()
    scaled = (data - centre) / scale

    def train(seed: int) -> np.ndarray:
        som = module.MiniSom(
            side, side, data.shape[1], sigma=2, decay_function="linear_decay_to_zero", random_seed=seed
        )
        with warnings.catch_warnings(action="ignore"):
            som.pca_weights_init(scaled)
        som.train_random(scaled, STEPS[side])
        return centre + scale * som.get_weights()

    return _measured(train, data, 1)
