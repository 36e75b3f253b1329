"""Kohonen's self-organising map, in its batch form.

Each epoch finds the winners of a random subsample, then moves every template to the mean of the samples, weighted
by a function of the grid distance to their winners. That neighbourhood narrows from epoch to epoch. It is flat-topped,
since a Gaussian's tails would pull far units together. The map starts on the plane of the first two principal
components, so it is in order from the start. No step uses BLAS, whose sums depend on the number of threads.
"""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from learning.arrays import as_numbers, cell, checked_samples
from learning.jit import kernel
from learning.lanes import LANES, aligned_zeros, load, store
from learning.states.nearest import RoughSearch, nearest_two

# The schedule was tuned for the least quantisation and topographic error in a given time.
_EPOCHS = 30
_FIRST_WIDTH = 0.36  # of the map's longer side; wide enough to pull out any fold
_LINGERING = 1.2  # Above 1, more of the epochs are narrow ones.
_SAMPLES_PER_UNIT = (4, 22)  # in the first epoch and in the last; a wide neighbourhood pools many units' samples
_SPARE_UNITS = 100  # A small map gets samples for this many more units, since they cost it little.
_POOL = 3  # Epochs take turns through a pool of this many times the last one's samples.
_SURVEY, _FEW = 600, 31  # rows that give the principal plane, and the centre and scale
_POWER_ITERATIONS = 9  # The plane is only a start, so it can be rough.
_LEAST_PULL = 0.004  # of a next neighbour; too little to blur a unit that wins samples of its own
_GOLDEN_RATIO = (1 + math.sqrt(5)) / 2  # Its multiples spread more evenly than any other number's.
_WIDEST_GAP = 1e4  # Rows this much further out than all the rest are lost in single precision, and drag units along.
_MOST_OUTLIERS = 0.25  # of the rows; more than that are a cluster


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
        """The number of the nearest unit for each row, or for one sample."""
        data = as_numbers(samples, "samples")
        if data.shape == self.templates.shape[2:]:
            return self.winners(data[None])[0]
        return nearest_two(self._checked(data), self.units)[0][0]

    def quality(self, samples: ArrayLike) -> MapQuality:
        rows, cols, _ = self.templates.shape
        (first, second), squared = nearest_two(self._checked(samples), self.units)
        apart = np.maximum(abs(first // cols - second // cols), abs(first % cols - second % cols))
        return MapQuality(
            float(np.sqrt(squared[0]).mean()),
            float(np.mean(apart > 1)),
            np.bincount(first, minlength=rows * cols).reshape(rows, cols),
        )

    def _checked(self, samples: ArrayLike) -> np.ndarray:
        data = checked_samples(samples)
        if data.shape[1] != self.templates.shape[2]:
            raise ValueError(f"this map takes {self.templates.shape[2]} inputs, not {data.shape[1]}")
        return data


def step_histogram(before: np.ndarray, after: np.ndarray, rows: int, cols: int) -> np.ndarray:
    """(2, distances): how often the winner moved by each number of rows, and of columns.

    The distances run from 1 - side to side - 1, where side is the longer one of the map.
    """
    side = max(rows, cols)
    moves = np.subtract(np.divmod(after, cols), np.divmod(before, cols))
    return np.array([np.bincount(axis + side - 1, minlength=2 * side - 1) for axis in moves])


def train_map(samples: ArrayLike, rows: int, cols: int, seed: int = 0, final_width: float = 0.93) -> KohonenMap:
    """Fit a rows x cols map. A smaller `final_width`, in grid units, fits closer but keeps less order.

    A sample pulls a unit that is one width from its winner with a weight of 0.6, and one at 1.5 widths hardly at all.
    """
    data = checked_samples(samples)
    if not all(isinstance(side, int | np.integer) and side > 0 for side in (rows, cols)):
        raise ValueError(f"rows and cols must be positive integers, not {rows!r} and {cols!r}")
    if not 0 < final_width < math.inf:
        raise ValueError(f"final_width must be positive, not {final_width}")
    random = np.random.default_rng(seed)
    progress = np.arange(_EPOCHS) / (_EPOCHS - 1)
    widths = final_width * max(_FIRST_WIDTH * max(rows, cols) / final_width, 1) ** ((1 - progress) ** _LINGERING)
    fewest, most = _SAMPLES_PER_UNIT
    sizes = ((rows * cols + _SPARE_UNITS) * fewest * (most / fewest) ** progress).astype(int)
    chosen = _mixed_rows(len(data), _POOL * sizes[-1], random)
    pool, centre, scale = _pool(data, chosen)

    templates = _principal_plane(pool[:_SURVEY], rows, cols, random)
    start, first = centre + scale * templates.astype(float), 0
    search = RoughSearch(templates.reshape(rows * cols, -1))
    # For each unit, a sum of samples and then their number, with room for a whole last vector.
    totals, smoothed = (aligned_zeros(rows * cols * (len(centre) // LANES + 1) * LANES) for _ in range(2))
    for width, size in zip(widths.tolist(), sizes.tolist(), strict=True):
        first = first if first + size <= len(pool) else 0
        batch, first = pool[first : first + size], first + size
        _move_templates(templates, batch, search.winners(batch), width, totals, smoothed)
    return KohonenMap(centre + scale * templates.astype(float), start)


def _pool(data: np.ndarray, chosen: np.ndarray) -> tuple[np.ndarray, np.ndarray, float]:
    """The chosen rows, standardised, with their centre and scale."""
    few = np.sort(data[chosen[:_FEW]], axis=0).astype(float)
    centre, scale = few[len(few) // 2], float((few[-1] - few[0]).max()) or 1.0
    pool = _standardised(data, chosen, centre, scale)
    extent, usual = float(max(pool.max(), -pool.min())), float((few[len(few) * 2 // 3] - few[len(few) // 3]).max())
    if extent * scale > usual * _WIDEST_GAP / 2:
        distances = np.abs(data[chosen] - centre).max(axis=1)
        _refuse_outliers(data, chosen, centre, distances)
        if extent > _WIDEST_GAP:  # The few rows were no guide to the rest, whose squares might overflow.
            scale = float(distances.max())
            pool = _standardised(data, chosen, centre, scale)
    return pool, centre, scale


def _refuse_outliers(data: np.ndarray, chosen: np.ndarray, centre: np.ndarray, distances: np.ndarray) -> None:
    outer = np.sort(distances)[-int(len(chosen) * _MOST_OUTLIERS) - 2 :]
    outer = outer[outer > 0]
    if len(gaps := np.flatnonzero(outer[1:] > _WIDEST_GAP * outer[:-1])):
        row = int(chosen[distances > outer[gaps[-1]]].min())
        index = row, int(np.abs(data[row] - centre).argmax())
        raise ValueError(
            f"{cell('samples', index)} is {data[index]:g}, over {_WIDEST_GAP:g} times as far from the middle as "
            "the other rows; if it stands for a missing value, drop its row, and otherwise clip or rescale the column"
        )


def _mixed_rows(total: int, count: int, random: np.random.Generator) -> np.ndarray:
    """At most `count` row numbers, any run of which is spread over all the data."""
    if count >= total:
        return random.permutation(total)
    turns = random.random() + _GOLDEN_RATIO * np.arange(count)
    return ((turns - np.floor(turns)) * total).astype(np.int64)


@kernel
def _standardised(data: np.ndarray, chosen: np.ndarray, centre: np.ndarray, scale: float) -> np.ndarray:
    """These rows in single precision, which is enough once their centre and scale are taken out."""
    pool = np.empty((len(chosen), len(centre)), np.float32)
    for row in range(len(chosen)):
        source = np.uint64(chosen[row])
        for column in range(len(centre)):
            pool[row, column] = (data[source, column] - centre[column]) / scale
    return pool


def _principal_plane(samples: np.ndarray, rows: int, cols: int, random: np.random.Generator) -> np.ndarray:
    """A grid that spans one deviation along each of the two main axes, which power iteration finds."""
    mean = samples.mean(axis=0)
    unexplained, axes = samples - mean, []
    for _ in range(2):
        lengths = random.standard_normal(len(samples), np.float32)
        for _ in range(_POWER_ITERATIONS):
            axis = np.einsum("ij,i", unexplained, lengths)
            axis /= math.hypot(*axis.tolist()) or 1
            lengths = np.einsum("ij,j", unexplained, axis)
        unexplained -= lengths[:, None] * axis
        axes.append(axis * lengths.std())
    down, across = axes if rows >= cols else axes[::-1]
    plane = mean + np.linspace(-1, 1, rows)[:, None, None] * down + np.linspace(-1, 1, cols)[:, None] * across
    return np.ascontiguousarray(plane, np.float32)


@kernel
def _move_templates(
    templates: np.ndarray,
    samples: np.ndarray,
    winners: np.ndarray,
    width: float,
    totals: np.ndarray,
    smoothed: np.ndarray,
) -> None:
    rows, cols, inputs = templates.shape
    stride, whole = len(totals) // (rows * cols), inputs - inputs % LANES
    for at in range(len(totals)):
        totals[at] = smoothed[at] = 0
    for row in range(len(samples)):
        at = winners[row] * stride
        for column in range(0, whole, LANES):
            store(totals, at + column, load(totals, at + column) + load(samples, row * inputs + column))
        for column in range(whole, inputs):
            totals[np.uint64(at + column)] += samples[row, np.uint64(column)]
        totals[np.uint64(at + inputs)] += np.float32(1)

    for first in range(0, len(totals), stride):
        # A crowd of like samples counts for less than its number, or it would draw in units and fold the map.
        share = 1 / math.sqrt(math.sqrt(totals[first + inputs] + 1.0))
        for at in range(first, first + stride, LANES):
            store(totals, at, share * load(totals, at))

    for down in range(1 - rows, rows):
        for across in range(1 - cols, cols):
            squared = down * down + across * across
            # Next neighbours always pull a little, which brings a unit that wins nothing back to the data.
            if squared > max(2.5 * width * width, 1.0):
                continue
            weight = max(math.exp(-0.5 * (squared / (width * width)) ** 3.0), _LEAST_PULL)
            shift = (down * cols + across) * stride
            for row in range(max(0, -down), min(rows, rows - down)):
                left, right = row * cols + max(0, -across), row * cols + min(cols, cols - across)
                for at in range(left * stride, right * stride, LANES):
                    store(smoothed, at, load(smoothed, at) + weight * load(totals, at + shift))

    for unit in range(rows * cols):
        pull = smoothed[unit * stride + inputs]
        for column in range(inputs if pull > 0 else 0):
            templates[unit // cols, unit % cols, column] = smoothed[np.uint64(unit * stride + column)] / pull
