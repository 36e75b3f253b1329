"""Kohonen's self-organising map, in its batch form.

Each epoch finds the winners of a random subsample, then moves every template to the mean of the samples, weighted
by a Gaussian of the grid distance to their winners. The Gaussian narrows from epoch to epoch. The map starts on
the plane of the first two principal components, so it is in order from the start.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from learning.jit import kernel
from learning.states.nearest import nearest_two

_EPOCHS = 16
_SAMPLES_PER_UNIT = (8, 100)  # in the first epoch and in the last


@dataclass(frozen=True)
class MapQuality:
    quantisation_error: float  # mean distance from a sample to its winner
    topographic_error: float  # share of samples whose two nearest units are not neighbours, diagonals included
    hits: np.ndarray  # (rows, cols): the samples that each unit wins


@dataclass(frozen=True)
class KohonenMap:
    templates: np.ndarray  # (rows, cols, inputs)
    start: np.ndarray | None = None  # the templates before training

    @property
    def units(self) -> np.ndarray:
        """The templates as (rows * cols, inputs). Unit numbers index this."""
        return self.templates.reshape(-1, self.templates.shape[2])

    def winners(self, samples: ArrayLike) -> np.ndarray:
        return self._nearest_two(checked_samples(samples))[0]

    def quality(self, samples: ArrayLike) -> MapQuality:
        data = checked_samples(samples)
        rows, cols, _ = self.templates.shape
        first, second = self._nearest_two(data)
        apart = np.maximum(abs(first // cols - second // cols), abs(first % cols - second % cols))
        return MapQuality(
            float(np.linalg.norm(data - self.units[first], axis=1).mean()),
            float(np.mean(apart > 1)),
            np.bincount(first, minlength=rows * cols).reshape(rows, cols),
        )

    def _nearest_two(self, data: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        if data.shape[1] != self.templates.shape[2]:
            raise ValueError(f"this map takes {self.templates.shape[2]} inputs, not {data.shape[1]}")
        centre = self.units.mean(axis=0)
        return nearest_two(_single(data - centre), _single(self.units - centre))


def step_histogram(before: np.ndarray, after: np.ndarray, rows: int, cols: int) -> np.ndarray:
    """(2, distances): how often the winner moved by each number of rows, and of columns.

    The distances run from 1 - side to side - 1, where side is the longer one of the map.
    """
    side = max(rows, cols)
    moves = np.subtract(np.divmod(after, cols), np.divmod(before, cols))
    return np.array([np.bincount(axis + side - 1, minlength=2 * side - 1) for axis in moves])


def checked_samples(samples: ArrayLike) -> np.ndarray:
    data = np.asarray(samples)
    if data.ndim != 2 or data.size == 0 or data.dtype.kind not in "biuf":
        raise ValueError(f"samples must be numbers with shape (rows, inputs), not {data.dtype} {data.shape}")
    if not np.isfinite(data).all():
        raise ValueError(f"row {np.argmin(np.isfinite(data).all(axis=1))} of the samples is not finite")
    return data


def train_map(samples: ArrayLike, rows: int, cols: int, seed: int = 0, final_width: float = 0.6) -> KohonenMap:
    """Fit a rows x cols map. A smaller `final_width`, in grid units, fits closer but keeps less order."""
    data = checked_samples(samples)
    if min(rows, cols) < 1 or not final_width > 0:
        raise ValueError(f"rows, cols and final_width must be positive, not {rows}, {cols} and {final_width}")
    random = np.random.default_rng(seed)

    def draw(count: int) -> np.ndarray:
        return data if count >= len(data) else data.take(random.integers(len(data), size=count), axis=0)

    survey = draw(2000).astype(float)
    centre = survey.mean(axis=0)  # Single precision is enough once the offset is gone.
    templates = _principal_plane(survey - centre, rows, cols)
    start = templates + centre
    widths = np.geomspace(max(max(rows, cols) / 4, final_width), final_width, _EPOCHS)
    for width, share in zip(widths, np.geomspace(*_SAMPLES_PER_UNIT, _EPOCHS), strict=True):
        batch = _single(draw(max(500, int(share * rows * cols))) - centre)
        winners, _ = nearest_two(batch, _single(templates.reshape(rows * cols, -1)))
        totals = _totals(batch, winners, rows * cols).reshape(rows, -1)
        smoothed = _gaussian(cols, width) @ (_gaussian(rows, width) @ totals).reshape(rows, cols, -1)
        np.divide(smoothed[..., :-1], smoothed[..., -1:], out=templates, where=smoothed[..., -1:] > 1e-30)
    return KohonenMap(templates + centre, start)


def _single(array: np.ndarray) -> np.ndarray:
    return np.ascontiguousarray(array, np.float32)


def _principal_plane(centred: np.ndarray, rows: int, cols: int) -> np.ndarray:
    variances, directions = np.linalg.eigh(centred.T @ centred / len(centred))
    axes = (directions * np.sqrt(variances.clip(0))).T[::-1]
    major, minor = axes[0], axes[1] if len(axes) > 1 else 0 * axes[0]
    down, across = (major, minor) if rows >= cols else (minor, major)
    return np.linspace(-1, 1, rows)[:, None, None] * down + np.linspace(-1, 1, cols)[None, :, None] * across


def _gaussian(size: int, width: float) -> np.ndarray:
    positions = np.arange(size)
    return np.exp(-0.5 * np.minimum((np.subtract.outer(positions, positions) / width) ** 2, 200))


@kernel
def _totals(samples: np.ndarray, winners: np.ndarray, units: int) -> np.ndarray:
    """For each unit, the sum of the samples that it wins, and last their number."""
    inputs = samples.shape[1]
    totals = np.zeros((units, inputs + 1))
    for row in range(len(samples)):
        for column in range(inputs):
            totals[winners[row], column] += samples[row, column]
        totals[winners[row], inputs] += 1
    return totals
