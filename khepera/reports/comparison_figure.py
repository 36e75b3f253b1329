"""The picture of `compare`."""

import itertools
from collections import defaultdict
from collections.abc import Sequence
from operator import attrgetter

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from khepera.agents.registry import BASELINES
from khepera.evaluation.comparison import Comparison, LearningCurve, cell
from khepera.evaluation.intervals import Estimate
from khepera.reports.figures import new_figure, plain

_MARKERS = "os^vD<>P*"  # With ten colours, they tell 90 lines apart.
_NULL_MARKERS = {"untrained": ("x", -0.22), "random": ("+", 0.22)}  # each with its offset from the row
_MOST_BANDS = 5  # More intervals than this blend into one blur.
_MOST_KEYS, _MOST_TICKS = 20, 25  # More would not fit beside the plot, or under it.
# Where all succeed, only SCT tells the methods apart. Each has an estimate for every checkpoint.
_SCORES = {"success": attrgetter("intervals"), "SCT": attrgetter("sct_intervals")}


def comparison_figure(comparison: Comparison) -> Figure:
    """A sweep is drawn against its first key. Otherwise, the methods' last scores stand above their learning curves."""
    if key := next((key for curve in comparison for key in curve.varied), None):
        figure = new_figure(10, 4.2)
        _draw_sweep(figure, comparison, key)
    else:
        rows = [curve for group in comparison.groups() for curve in group]
        learners = [curve for curve in comparison if len(curve.minutes) > 1 and curve.method not in BASELINES]
        heights = [1.3 + 0.24 * len(rows), *[3.7] * bool(learners)]
        figure = new_figure(9.5, sum(heights))
        parts = figure.subfigures(len(heights), height_ratios=heights, squeeze=False)[:, 0]
        _draw_standings(parts[0].subplots(1, 2, sharey=True), rows, comparison)
        if learners:
            _draw_curves(parts[1].subplots(1, 2), learners)
            parts[1].legend(loc="outside right center", frameon=False)
    return figure


def _errors(estimates: list[Estimate]) -> list[list[float]]:
    return [[one.value - one.low for one in estimates], [one.high - one.value for one in estimates]]


def _draw_standings(panels: Sequence[Axes], curves: list[LearningCurve], comparison: Comparison) -> None:
    arena, fixed = comparison[0].arena, {id(curve) for curve in comparison if not curve.minutes[-1]}
    for axes, (score, estimates) in zip(panels, _SCORES.items(), strict=True):
        finals = [estimates(curve)[-1] for curve in curves]
        axes.errorbar(
            [one.value for one in finals], range(len(curves)), xerr=_errors(finals), fmt="o", label="as it is"
        )
        for name, (marker, shift) in _NULL_MARKERS.items():
            if nulls := {at: estimates(curve.nulls[name])[-1] for at, curve in enumerate(curves) if curve.nulls}:
                values, rows = [one.value for one in nulls.values()], [at + shift for at in nulls]
                axes.errorbar(values, rows, xerr=_errors(list(nulls.values())), fmt=marker, lw=0.7, label=name)
        axes.set(xlim=(-0.02, 1.02), xlabel=plain(f"{score} in {arena}, with 95% intervals"))
        axes.grid(alpha=0.3)
    names = [plain(_named(curve, arena)) + " (not trained anew)" * (id(curve) in fixed) for curve in curves]
    panels[0].set_yticks(range(len(curves)), names)
    panels[0].set_ylim(len(curves) - 0.4, -0.6)
    panels[0].xaxis.set_major_formatter(PercentFormatter(1))
    panels[1].legend(loc="center left", bbox_to_anchor=(1, 0.5), frameon=False)


def _draw_curves(panels: Sequence[Axes], curves: list[LearningCurve]) -> None:
    minutes = max((curve.minutes for curve in curves), key=len)
    for axes, (score, estimates) in zip(panels, _SCORES.items(), strict=True):
        for curve, marker in zip(curves, itertools.cycle(_MARKERS), strict=False):
            values, lows, highs = zip(*estimates(curve), strict=True)
            label = _key(_named(curve, curves[0].arena)) if axes is panels[0] else None
            (line,) = axes.plot(curve.minutes, values, marker=marker, ms=4, label=label)
            if len(curves) <= _MOST_BANDS:
                axes.fill_between(curve.minutes, lows, highs, color=line.get_color(), alpha=0.12, lw=0)
        axes.set(xscale="log", xlabel="robot minutes", ylabel=score)
        axes.set_xticks(minutes, [f"{value:.3g}" for value in minutes])
        axes.minorticks_off()
        axes.grid(alpha=0.3)
    panels[0].yaxis.set_major_formatter(PercentFormatter(1))


def _draw_sweep(figure: Figure, comparison: Comparison, key: str) -> None:
    """The values are evenly spaced, in the order given. What the key does not change is a level line."""
    values = list(dict.fromkeys(str(cell(curve.varied[key])) for curve in comparison if key in curve.varied))
    series: dict[str, list[LearningCurve]] = defaultdict(list)
    for curve in (curve for group in comparison.groups() for curve in group):
        series[curve.name_without(key)].append(curve)
    success, sct = figure.subplots(1, 2)
    for at, (name, curves) in enumerate(series.items()):
        colour, label = f"C{at}", _key(name) if at < _MOST_KEYS else None
        for axes in (success, sct):
            points = [curve.sct if axes is sct else curve.intervals[-1] for curve in curves]
            if key in curves[0].varied:
                shift = 0.3 * ((at + 0.5) / len(series) - 0.5)  # keeps the bars from hiding one another
                places = [values.index(str(cell(curve.varied[key]))) + shift for curve in curves]
                style = f"{_MARKERS[at % len(_MARKERS)]}-"
                axes.errorbar(places, [one.value for one in points], _errors(points), fmt=style, c=colour, label=label)
            else:
                axes.axhline(points[0].value, ls="--", color=colour, label=label)
                axes.axhspan(points[0].low, points[0].high, color=colour, alpha=0.12, lw=0)
            label = None
    success.yaxis.set_major_formatter(PercentFormatter(1))
    ticks = range(0, len(values), 1 + (len(values) - 1) // _MOST_TICKS)
    for axes, name in ((success, "success"), (sct, "SCT")):
        axes.set(xlabel=plain(key), ylabel=f"{name}, with 95% intervals")
        axes.set_xticks(ticks, [plain(values[at]) for at in ticks], rotation=90 * (sum(map(len, values)) > 30))
        axes.grid(alpha=0.3)
    figure.legend(loc="outside right center", frameon=False)


def _named(curve: LearningCurve, usual_arena: str) -> str:
    return curve.name + f" in {curve.arena}" * (curve.arena != usual_arena)


def _key(name: str) -> str:
    return f" {plain(name)}"  # A legend leaves out a label that starts with an underscore.
