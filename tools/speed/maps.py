"""`learning.train_map` beside NumbaSOM, fastersom and MiniSom."""

import functools
import warnings
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import click
import numba
import numpy as np

from learning import KohonenMap, train_map
from speed.measuring import best_time, duration, heading, peer, row, silenced, timed, verdict
from speed.recordings import readings, recording

STEPS = {8: 45_000, 32: 200_000}  # for the peers that learn on line, by the map's side
SEEDS = {8: 10, 32: 3}
TARGET, MORE_QUANTISATION, MORE_TOPOGRAPHIC = 10, 0.02, 0.03


class Result(NamedTuple):
    seconds: float
    quantisation: float
    topographic: float

    def __str__(self) -> str:
        return f"{duration(self.seconds)}, {self.quantisation:.4g}, {self.topographic:.3f}"

    def as_good_as(self, other: "Result") -> bool:
        near = self.quantisation <= (1 + MORE_QUANTISATION) * other.quantisation
        return near and self.topographic <= other.topographic + MORE_TOPOGRAPHIC


def run(folder: Path, real_log: Path | None) -> None:
    numbasom, fastersom, minisom = peer("numbasom"), peer("fastersom"), peer("minisom")
    if real_log is None:
        click.echo("The real log is left out. --real-log names one.")
    click.echo("A cell is the time, the quantisation error and the topographic error.")
    heading("data", "map", "khepera", "NumbaSOM", "fastersom", "MiniSom", "lead over each", "target")
    for name, data, side in _cases(folder, real_log):
        ours = _measured(functools.partial(_ours, data, side), data, SEEDS[side])
        mark = numbasom and _numbasom(numbasom, data, side)
        peers = (
            mark,
            fastersom and _fastersom(fastersom, data, side, mark or ours),
            minisom and _minisom(minisom, data, side),
        )
        leads = ", ".join(f"{result.seconds / ours.seconds:.0f}x" if result else "-" for result in peers)
        met = mark and verdict(f"{TARGET}x", mark.seconds >= TARGET * ours.seconds and ours.as_good_as(mark))
        row(
            f"{name}, {len(data):,} rows",
            f"{side}x{side}",
            ours,
            *(result or "-" for result in peers),
            leads,
            met or "-",
        )


def _cases(folder: Path, real_log: Path | None) -> Iterator[tuple[str, np.ndarray, int]]:
    first, second = readings(recording(folder, "khepera1", 450_000)), readings(recording(folder, "khepera2", 150_000))
    standardised = ((second - second.mean(axis=0)) / second.std(axis=0)).astype(np.float32)
    yield "Khepera I, raw int32", first[:45_000], 8
    yield "Khepera II, 0 to 1", second[:45_000] / 1023, 8
    yield "Khepera II, standardised float32", standardised[:45_000], 8
    yield "Khepera I, proximity alone", first[:45_000, :8] / 1023, 8
    yield "Khepera II, raw float64", second.astype(float), 32
    yield "Khepera I, 0 to 1", first / 1023, 32
    if real_log:
        table = np.genfromtxt(real_log, delimiter=",", skip_header=1, ndmin=2)
        numeric = np.ascontiguousarray(table[:, np.isfinite(table).all(axis=0)])
        for side in STEPS:
            yield f"real log, {numeric.shape[1]} inputs", numeric, side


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


def _fastersom(module: Any, data: np.ndarray, side: int, mark: Result) -> Result:
    """With the fewest epochs that reach the mark's quality, or else the most that are tried."""
    single = data.astype(np.float32)

    def train(epochs: int, seed: int) -> np.ndarray:
        som = module.SOM(side, side, n_epochs=epochs, sigma_final=0.5, init="sample", random_state=seed, device="cpu")
        return som.fit(single).weights_.reshape(side, side, -1)

    train(1, 0)
    for epochs in (5, 10, 20):
        result = _measured(functools.partial(train, epochs), data, 3 if side < 32 else 1)
        if result.as_good_as(mark):
            break
    return result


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
