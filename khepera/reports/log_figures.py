"""Figures of one log. Long logs are thinned or binned, so that a figure costs much the same at any length."""

from collections.abc import Iterator

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from khepera.logs.reader import Log
from khepera.perception.calibration import light_falls
from khepera.reports import figures
from khepera.reports.figures import BLUE, GREEN, GREY, ORANGE, PANEL, RED, add_legend, new_figure, ramp
from khepera.reports.following import EstimatedPath
from khepera.reports.moves import MOVES, moves_of
from khepera.reports.review import Review
from khepera.reports.verdicts import Curve

_BINS = 900  # about one for each pixel across
_PATH_POINTS = 20_000  # More would only cover one another.
_SMOOTHING = 5  # A running mean spans this part of a learning curve.
_IN_VIEW = 0.2  # closeness


def _binned(values: np.ndarray, how: np.ufunc) -> tuple[np.ndarray, np.ndarray]:
    starts = np.arange(0, len(values), -(-len(values) // _BINS))
    return starts, how.reduceat(values, starts)


def _number_steps(axes: Axes, log: Log) -> None:
    """The axis counts rows, and is labelled with the steps that they hold, which differ once lines are removed."""
    axes.set(xlabel="step", xlim=(0, len(log)))
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    axes.xaxis.set_major_formatter(lambda row, _: str(log.step[int(row)]) if 0 <= row < len(log) else "")


def trace_figure(log: Log) -> Figure:
    """Where steps share a pixel, the nearest and the brightest show."""
    figure = new_figure(10, 5.2)
    near, light, wheels = figure.subplots(3, sharex=True)
    if not len(log):
        return figure
    falls = light_falls(log.light, log.dialect)
    brightest, glow = (np.minimum, ramp(ORANGE).reversed()) if falls else (np.maximum, ramp(ORANGE))
    for axes, name, values, how, colours in (
        (near, "proximity", log.proximity, np.maximum, ramp(BLUE)),
        (light, "light", log.light, brightest, glow),
    ):
        extent = (0, len(log), values.shape[1] - 0.5, -0.5)
        image = axes.imshow(_binned(values, how)[1].T, colours, aspect="auto", extent=extent, interpolation="nearest")
        figure.colorbar(image, label="reading", pad=0.01)
        axes.set(ylabel=f"{name} sensor", yticks=range(values.shape[1]))
        axes.tick_params(axis="y", labelsize=8)
    starts, sums = _binned(log.speeds * log.dialect.mm_per_second, np.add)
    means = sums / np.diff(starts, append=len(log))[:, None]
    for speeds, name, colour in zip(means.T, ("left wheel", "right wheel"), (BLUE, RED), strict=True):
        wheels.stairs(speeds, [*starts, len(log)], baseline=None, lw=0.7, color=colour, label=name)
    wheels.set(ylabel="speed (mm/s)")
    _number_steps(wheels, log)
    add_legend(figure)
    return figure


def path_figure(log: Log, path: EstimatedPath) -> Figure:
    figure = new_figure(6.4, 5.4)
    axes = figures.plan_axes(figure)
    if path.plan:
        figures.draw_arena(axes, path.plan)
    rows = np.arange(0, len(log), -(-len(log) // _PATH_POINTS) or 1)
    joined = np.flatnonzero(np.diff(path.breaks.cumsum()[rows]) == 0)
    segments = np.stack([path.poses[rows[joined + end], :2] for end in (0, 1)], axis=1)
    lines = LineCollection(list(segments), array=log.step[rows[joined]], lw=0.9, rasterized=True)
    figure.colorbar(axes.add_collection(lines), label="step")
    axes.plot(*path.poses[:1, :2].T, "o", color=RED, label="start")
    axes.set_aspect("equal", "datalim")
    axes.set_title(path.source, fontsize=9)
    add_legend(figure)
    return figure


def _course_figure(log: Log, label: str, values: np.ndarray, events: dict[str, np.ndarray]) -> Figure:
    """Two kinds of event are ticked, along the top and the bottom."""
    axes = (figure := new_figure(10, 2.8)).add_subplot(ylabel=label)
    (starts, sums), (_, counts) = (_binned(part, np.add) for part in (np.nan_to_num(values), 1 * np.isfinite(values)))
    axes.fill_between(starts, _binned(values, np.fmin)[1], _binned(values, np.fmax)[1], color=BLUE, alpha=0.25, lw=0)
    axes.plot(starts, sums / np.where(counts, counts, np.nan), color=BLUE, lw=0.8, label="mean and range")
    for (name, happened), height, colour in zip(events.items(), (0.96, 0.04), (GREEN, RED), strict=True):
        if len(rows := starts[_binned(happened, np.logical_or)[1]]):
            axes.plot(rows, [height] * len(rows), "|", color=colour, label=name, transform=axes.get_xaxis_transform())
    _number_steps(axes, log)
    add_legend(figure)
    return figure


def coverage(review: Review, of_light: bool) -> tuple[np.ndarray, range]:
    """(moves, situations): how often each was tried with the light, or the nearest obstacle, at each bearing."""
    cues = review.transitions.before
    if of_light:
        bearings, labels = review.light_bearings[review.usable], range(135, -181, -45)
        kinds, seen = np.rint((135 - np.nan_to_num(bearings)) / 45).astype(int) % len(labels), np.isfinite(bearings)
    else:
        kinds, seen = cues.closeness.argmax(axis=1), cues.closeness.max(axis=1) > _IN_VIEW
        labels = range(review.log.dialect.ring)
    moves = moves_of(review.log.speeds[review.usable], review.calibration.handedness)
    counts = np.zeros((len(MOVES), len(labels)), int)
    np.add.at(counts, (moves[seen], kinds[seen]), 1)
    return counts, labels


def coverage_figure(counts: np.ndarray, labels: range, of_light: bool) -> Figure:
    figure = new_figure(PANEL, 3.1)
    axes = figure.add_subplot(xlabel="the light, in degrees to the left" if of_light else "sensor nearest an obstacle")
    shades = np.sqrt(counts)
    axes.imshow(shades, cmap=ramp(GREEN), aspect="auto", vmin=0, vmax=max(1.3 * shades.max(), 1), interpolation="none")
    for (row, col), count in np.ndenumerate(counts):
        if count:
            axes.text(col, row, str(count) if count < 10_000 else f"{count // 1000}k", ha="center", va="center", size=9)
    axes.set(xticks=range(len(labels)), xticklabels=labels, yticks=range(len(MOVES)), yticklabels=MOVES)
    axes.tick_params(length=0, labelsize=9)
    return figure


def learning_figure(curve: Curve) -> Figure:
    figure = new_figure(PANEL, 3.1)
    axes = figure.add_subplot(xlabel="robot minutes", ylabel=curve.label, xlim=(0, 1.03 * curve.minutes[-1]))
    window = np.ones(len(curve.values) // _SMOOTHING | 1)
    means = np.convolve(curve.values, window, "same") / np.convolve(np.ones(len(curve.values)), window, "same")
    axes.plot(curve.minutes, curve.values, "o", ms=4, color=ORANGE, mew=0, label="measured")
    axes.plot(curve.minutes, means, color=BLUE, lw=2, label=f"running mean of {len(window)}")
    axes.spines[["top", "right"]].set_visible(False)
    axes.grid(color=GREY, alpha=0.25, lw=0.5)
    add_legend(figure)
    return figure


def stills(review: Review) -> Iterator[tuple[str, Figure]]:
    """What the player shows better, each after its title."""
    yield "Sensor traces", trace_figure(log := review.log)
    yield "Path", path_figure(log, review.path)
    if review.rewards is not None:
        marks = {"rewarded by key": log.marks > 0, "punished by key": log.marks < 0}
        yield "Rewards", _course_figure(log, "reward", review.rewards, marks)
    intervals, hitches = 1000 * np.diff(log.time, prepend=np.nan), {"safety rule": log.overrides, "gap": log.gaps}
    yield "Loop timing and gaps", _course_figure(log, "ms between steps", intervals, hitches)
