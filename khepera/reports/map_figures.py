"""The figures of Genov et al., for each map of a policy."""

from collections.abc import Iterator
from functools import partial

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import PatchCollection, PolyCollection
from matplotlib.colors import PowerNorm
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Circle, Patch

from khepera.agents.base import Agent
from khepera.agents.views import HasMaps, MapView
from khepera.reports.figures import BLUE, GREEN, GREY, ORANGE, PANEL, add_legend, marker_key, new_figure, ramp
from khepera.reports.moves import MOVE_COLOURS, action_names, draw_moves, moves_of

_SURE_DISC = 30.0  # points across the disc of a successor that is certain
_ASIDE = ((-0.13, 0.07), (0, -0.15), (0.13, 0.07))  # for each action's discs, so that none hides another
_QUARTILES = (0, 0.25, 0.5, 0.75, 1)
_MOST_NUMBERS = 8  # in a row of a map; more would not fit
_WEDGE = 9.5  # degrees to each side of a sensor's bearing
_BESIDE_A_SCALE = PANEL - 0.7  # the height of a square panel that shares its width with a colour bar


def _panels(views: list[MapView], height: float = PANEL) -> tuple[Figure, Iterator[tuple[Axes, MapView]]]:
    figure = new_figure(PANEL * len(views), height)
    return figure, zip(figure.subplots(1, len(views), squeeze=False)[0], views, strict=True)


def as_grid(axes: Axes, view: MapView, title: str) -> None:
    rows, cols = view.activity.shape
    axes.set_title(title, fontsize=10)
    axes.set(aspect="equal", xlabel="column", ylabel="row", xlim=(-0.55, cols - 0.45), ylim=(rows - 0.45, -0.55))
    axes.set(xticks=range(0, cols, 1 + cols // 12), yticks=range(0, rows, 1 + rows // 12))
    axes.tick_params(length=0, labelsize=9)
    axes.spines[:].set_visible(False)


def map_figure(agent: Agent, views: list[MapView] | None = None) -> Figure:
    """Each unit as the robot from above, facing up: proximity on the outer ring, light on the inner."""
    views = views or (agent.map_views() if isinstance(agent, HasMaps) else [])
    if not views:
        figure = new_figure(4, 1)
        figure.text(0.5, 0.5, "This method has no map.", ha="center")
        return figure
    figure, panels = _panels(views, PANEL + 0.4)
    angles = np.radians(np.array(agent.dialect.bearings)[:, None] + np.linspace(-_WEDGE, _WEDGE, 4))
    arcs = -np.stack([np.sin(angles), np.cos(angles)], axis=-1)  # Rows run downwards.
    for axes, view in panels:
        centres = np.indices(view.activity.shape)[::-1].reshape(2, -1).T
        light_ring = 0.4 if view.proximity is None else 0.28
        for values, inner, outer, colour in (
            (view.proximity, 0.29, 0.46, BLUE),
            (view.light, 0.1, light_ring, ORANGE),
        ):
            if values is not None:
                wedges = centres[:, None, None] + np.concatenate([outer * arcs, inner * arcs[:, ::-1]], axis=1)
                shades = ramp(colour)(values.ravel().clip(0, 1))
                axes.add_collection(PolyCollection(list(wedges.reshape(-1, 8, 2)), fc=shades, ec=GREY, lw=0.2))
        axes.add_collection(PatchCollection([Circle((x, y), 0.47) for x, y in centres], fc="none", ec=GREY, lw=0.5))
        as_grid(axes, view, view.title)
    add_legend(figure, handles=[Patch(fc=BLUE, label="something near"), Patch(fc=ORANGE, label="light")])
    return figure


def activity_figure(views: list[MapView]) -> Figure:
    figure, panels = _panels(views, _BESIDE_A_SCALE)
    for axes, view in panels:
        shares = 100 * view.activity
        figure.colorbar(
            axes.imshow(shares, cmap=ramp(GREEN), norm=PowerNorm(0.5, vmin=0)),
            label="% of steps won",
            shrink=0.8,
            format="%g",
        )
        as_grid(axes, view, view.title)
    return figure


def step_histogram_figure(views: list[MapView]) -> Figure:
    figure = new_figure(PANEL * len(views), 4)
    for part, view in zip(figure.subfigures(1, len(views), squeeze=False)[0], views, strict=True):
        part.suptitle(view.title, fontsize=10)
        panels = part.subplots(2, 2, sharex=True, sharey=True)
        reach = view.step_histograms.shape[2] // 2
        for (stage, axis), axes in zip(np.ndindex(2, 2), panels.T.flat, strict=True):
            counts = view.step_histograms[stage, axis]
            axes.bar(np.arange(-reach, reach + 1), 100 * counts / (counts.sum() or 1), color=BLUE)
            axes.locator_params(axis="x", integer=True)
            axes.set(xlabel=f"{('rows', 'columns')[axis]} moved", ylabel=None if stage else "% of steps")
            axes.set_title(f"at {('the start', 'convergence')[stage]}", fontsize=9)
    return figure


def successor_figure(views: list[MapView], actions: np.ndarray, handedness: float = 1) -> Figure:
    """For the state that the actions move furthest apart: where the fastest action and the two sharpest turns lead."""
    figure, panels = _panels(views, PANEL + 1.2)
    names, colours = action_names(actions, handedness), np.take(MOVE_COLOURS, moves_of(actions, handedness))
    turns = actions[:, 1] - actions[:, 0]
    shown = list(dict.fromkeys([turns.argmax(), actions.sum(axis=1).argmax(), turns.argmin()]))
    for axes, view in panels:
        units, chances = view.successors
        places = np.stack(np.divmod(units, view.activity.shape[1])[::-1], axis=-1)
        means = (places * chances[..., None]).sum(axis=2)
        common = view.activity.ravel() >= np.median(view.activity)
        state = int((means.std(axis=1).sum(axis=1) * common).argmax())
        row, col = divmod(state, view.activity.shape[1])
        grid = np.indices(view.activity.shape)[::-1].reshape(2, -1).T
        axes.plot(*grid.T, ".", color=GREY)
        for action, aside in zip(shown, _ASIDE, strict=False):
            sums = np.bincount(units[state, action], chances[state, action], len(grid))  # A unit may be listed twice.
            across, down = (grid + aside).T
            axes.scatter(across, down, s=_SURE_DISC**2 * sums, color=colours[action], alpha=0.5, lw=0)
            axes.plot(*np.transpose([(col, row), means[state, action]]), "-x", markevery=[1], color=colours[action])
        axes.plot(col, row, "ks")
        as_grid(axes, view, f"{view.title}, from unit ({row}, {col})")
        reached = np.vstack([*places[state, shown], (col, row)])
        side = np.ptp(reached, axis=0).max()  # It shows the smallest square of the map that holds them all.
        left, top = np.minimum(reached.min(axis=0), grid[-1] - side).clip(0)
        axes.set(xlim=(left - 0.6, left + side + 0.6), ylim=(top + side + 0.6, top - 0.6))
    keys = [Line2D([], [], color=colours[action], label=names[action]) for action in shown]
    keys += [
        marker_key("present unit", "s", "black"),
        marker_key("other unit", "."),
        marker_key("mean next position", "x"),
    ]
    keys += [
        marker_key(f"{chance:.0%} chance to win next", "o", ms=_SURE_DISC * chance**0.5, alpha=0.5, mew=0)
        for chance in (0.1, 0.3)
    ]
    add_legend(figure, 2, keys)
    return figure


def maximum_q_figure(views: list[MapView]) -> Figure:
    """The colours go by rank. A bump costs far more than a distant lamp is worth, so most values lie close together."""
    figure, panels = _panels(views, PANEL + 0.7)
    for axes, view in panels:
        values = view.q.max(axis=2)
        levels = np.unique(values) if np.ptp(values) else values.flat[0] + np.array([-1, 0, 1])
        ranks = np.linspace(0, 1, len(levels))
        to_rank, to_level = partial(np.interp, xp=levels, fp=ranks), partial(np.interp, xp=ranks, fp=levels)
        image = axes.imshow(to_rank(values), cmap="viridis", vmin=0, vmax=1)
        scale = figure.colorbar(image, label="maximum Q", location="bottom", shrink=0.85, pad=0.03)
        scale.set_ticks(_QUARTILES, labels=[f"{to_level(rank):z.3g}" for rank in _QUARTILES])
        for (row, col), value in np.ndenumerate(values) if max(values.shape) <= _MOST_NUMBERS else ():
            ink = "#111111" if to_rank(value) > 0.5 else "white"
            axes.text(col, row, _short(value), ha="center", va="center", size=9, color=ink)
        as_grid(axes, view, f"{view.title} {view.condition}")
    return figure


def _short(value: float) -> str:
    return f"{value:z.{2 if abs(value) < 10 else 1 if abs(value) < 100 else 0}f}"


def arrow_figure(views: list[MapView], actions: np.ndarray, handedness: float = 1) -> Figure:
    figure, panels = _panels(views, PANEL + 0.6)
    keys: dict = {}
    for axes, view in panels:
        keys |= draw_moves(axes, actions[view.q.argmax(axis=2)], handedness)
        as_grid(axes, view, f"{view.title} {view.condition}")
    add_legend(figure, 4, [keys[move] for move in sorted(keys)])
    return figure
