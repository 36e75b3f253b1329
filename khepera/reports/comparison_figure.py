"""The picture of `compare`."""

import itertools
from collections import defaultdict
from collections.abc import Sequence
from operator import attrgetter

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure, FigureBase
from matplotlib.ticker import PercentFormatter

from khepera.agents.registry import BASELINES
from khepera.evaluation.comparison import Comparison, LearningCurve, cell
from khepera.reports.figures import new_figure, plain

_MARKERS = "os^vD<>P*"  # With ten colours, they tell 90 lines apart.
_NULL_MARKERS = {"untrained": ("x", -0.22), "random": ("+", 0.22)}  # each with its offset from the row
_MOST_BANDS = 5  # More intervals than this blend into one blur.
_MOST_KEYS, _MOST_TICKS = 20, 25  # More would not fit beside the plot, or under it.
# Where all succeed, only SCT tells the methods apart. Each has an estimate for every checkpoint.
_SCORES = {"success": attrgetter("intervals"), "SCT": attrgetter("sct_intervals")}

Line = list[tuple[float, LearningCurve, int]]  # Each point has its x, and the curve and checkpoint that give its y.


def comparison_figure(comparison: Comparison) -> Figure:
    """A sweep is drawn against its first key. Otherwise, the methods' last scores stand above their learning curves."""
    rows = [curve for group in comparison.groups() for curve in group]
    if key := next((key for curve in comparison for key in curve.varied), None):
        _draw_sweep(figure := new_figure(10, 4.2), rows, key)
        return figure
    learners = [curve for curve in comparison if len(curve.minutes) > 1 and curve.method not in BASELINES]
    heights = [1.3 + 0.24 * len(rows), *[3.7] * bool(learners)]
    figure = new_figure(9.5, sum(heights))
    parts = figure.subfigures(len(heights), height_ratios=heights, squeeze=False)[:, 0]
    _draw_standings(parts[0].subplots(1, 2, sharey=True), rows, comparison)
    if learners:
        arena, minutes = learners[0].arena, max((curve.minutes for curve in learners), key=len)
        lines = {_named(curve, arena): [(x, curve, at) for at, x in enumerate(curve.minutes)] for curve in learners}
        _draw_lines(parts[1], lines, {x: f"{x:.3g}" for x in minutes}, xscale="log", xlabel="robot minutes")
    return figure


def _draw_standings(panels: Sequence[Axes], curves: list[LearningCurve], comparison: Comparison) -> None:
    arena, fixed = comparison[0].arena, {id(curve) for curve in comparison if not curve.minutes[-1]}
    for axes, (score, estimates) in zip(panels, _SCORES.items(), strict=True):
        for name, (marker, shift) in {"as it is": ("o", 0), **_NULL_MARKERS}.items():
            shown = [curve.nulls.get(name) if shift else curve for curve in curves]
            if points := [(row + shift, *estimates(curve)[-1]) for row, curve in enumerate(shown) if curve]:
                rows, values, lows, highs = np.transpose(points)
                axes.errorbar(values, rows, xerr=[values - lows, highs - values], fmt=marker, lw=1, label=name)
        axes.set(xlim=(-0.02, 1.02), xlabel=plain(f"{score} in {arena}, with 95% intervals"))
        axes.grid(alpha=0.3)
    names = [plain(_named(curve, arena)) + " (not trained anew)" * (id(curve) in fixed) for curve in curves]
    panels[0].set_yticks(range(len(curves)), names)
    panels[0].set_ylim(len(curves) - 0.4, -0.6)
    panels[0].xaxis.set_major_formatter(PercentFormatter(1))
    panels[1].legend(loc="center left", bbox_to_anchor=(1, 0.5), frameon=False)


def _draw_sweep(figure: Figure, curves: list[LearningCurve], key: str) -> None:
    """The values are evenly spaced, in the order given. What the key does not change is a level line."""
    values = list(dict.fromkeys(str(cell(curve.varied[key])) for curve in curves if key in curve.varied))
    lines: dict[str, Line] = defaultdict(list)
    for curve in curves:
        places = [values.index(str(cell(curve.varied[key])))] if key in curve.varied else [0, len(values) - 1]
        lines[curve.name_without(key)] += [(place, curve, -1) for place in places]
    ticks = range(0, len(values), 1 + (len(values) - 1) // _MOST_TICKS)
    _draw_lines(figure, lines, {at: plain(values[at]) for at in ticks}, xlabel=plain(key))


def _draw_lines(figure: FigureBase, lines: dict[str, Line], ticks: dict[float, str], **x_axis: str) -> None:
    panels, has_bands = figure.subplots(1, 2), len(lines) <= _MOST_BANDS
    for axes, (score, estimates) in zip(panels, _SCORES.items(), strict=True):
        for line, marker in zip(lines.values(), itertools.cycle(_MARKERS), strict=False):
            xs, values, lows, highs = np.transpose([(x, *estimates(curve)[at]) for x, curve, at in line])
            (drawn,) = axes.plot(xs, values, marker=marker, ms=4)
            axes.fill_between(xs, lows, highs, color=drawn.get_color(), alpha=0.12, lw=0, visible=has_bands)
        axes.set(ylabel=score + ", with 95% intervals" * has_bands, **x_axis)
        axes.set_xticks(list(ticks), ticks.values(), rotation=90 * (sum(map(len, ticks.values())) > 30))
        axes.minorticks_off()
        axes.grid(alpha=0.3)
    panels[0].yaxis.set_major_formatter(PercentFormatter(1))
    names = [f" {plain(name)}" for name in lines]  # A legend leaves out a label that starts with an underscore.
    figure.legend(panels[0].lines[:_MOST_KEYS], names[:_MOST_KEYS], loc="outside right center", frameon=False)


def _named(curve: LearningCurve, usual_arena: str) -> str:
    return curve.name + f" in {curve.arena}" * (curve.arena != usual_arena)
