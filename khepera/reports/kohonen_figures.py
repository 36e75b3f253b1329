"""The figures of Genov et al., for any Kohonen map of a policy."""

from collections.abc import Callable
from functools import partial

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import PatchCollection, PolyCollection
from matplotlib.colors import PowerNorm
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Circle, Patch, Wedge

from khepera.agents.base import Agent
from khepera.agents.maps.paper import Paper
from khepera.agents.runner import Runner
from khepera.agents.views import MapView
from khepera.evaluation.results import Evaluation
from khepera.evaluation.twins import robot_for
from khepera.reports import figures
from khepera.reports.figures import BLUE, GREEN, GREY, ORANGE, PANEL, PURPLE, add_legend, marker_key, new_figure, ramp
from khepera.reports.moves import action_names, moves_of
from khepera.settings import load_settings
from khepera.sim.maze import world_of

_SURE_DISC = 30.0  # points across the disc of a successor that is certain
_ASIDE = ((-0.13, 0.07), (0, -0.15), (0.13, 0.07))  # for each action's discs, so that none hides another
_QUARTILES = (0, 0.25, 0.5, 0.75, 1)
_MOST_NUMBERS = 8  # in a row of a map; more would not fit
_WEDGE = 9.5  # degrees to each side of a sensor's bearing
_RUN_STEPS, _RUN_COLOURS = 300, (PURPLE, ORANGE, "black")  # of Figure 6; no arrow has these colours


def _grid(figure: Figure, view: MapView, title: str, *position: int) -> Axes:
    """Axes with a unit at each whole point."""
    rows, cols = view.activity.shape
    axes = figure.add_subplot(*position, aspect="equal", xlabel="column", ylabel="row")
    axes.set(xticks=range(0, cols, 1 + cols // 12), yticks=range(0, rows, 1 + rows // 12))
    axes.set(xlim=(-0.55, cols - 0.45), ylim=(rows - 0.45, -0.55))
    axes.set_title(title, fontsize=10)
    return figures.bare(axes)


def _centres(view: MapView) -> np.ndarray:
    return np.indices(view.activity.shape)[::-1].reshape(2, -1).T


def units_figure(agent: Agent, *views: MapView) -> Figure:
    """Each unit as the robot from above, facing up: proximity on the outer ring, light on the inner."""
    figure = new_figure(PANEL * max(len(views), 1), PANEL + 0.4)
    angles = np.radians(np.array(agent.dialect.bearings)[:, None] + np.linspace(-_WEDGE, _WEDGE, 4))
    arcs = -np.stack([np.sin(angles), np.cos(angles)], axis=-1)  # Rows run downwards.
    for panel, view in enumerate(views, 1):
        axes, centres = _grid(figure, view, view.title, 1, len(views), panel), _centres(view)
        rings = (view.proximity, 0.29, 0.46, BLUE), (view.light, 0.1, 0.4 if view.proximity is None else 0.28, ORANGE)
        for values, inner, outer, colour in rings:
            if values is not None:
                wedges = centres[:, None, None] + np.concatenate([outer * arcs, inner * arcs[:, ::-1]], axis=1)
                shades = ramp(colour)(values.ravel().clip(0, 1))
                axes.add_collection(PolyCollection(list(wedges.reshape(-1, 8, 2)), fc=shades, ec=GREY, lw=0.2))
        axes.add_collection(PatchCollection([Circle((x, y), 0.47) for x, y in centres], fc="none", ec=GREY, lw=0.5))
    add_legend(figure, handles=[Patch(fc=BLUE, label="something near"), Patch(fc=ORANGE, label="light")])
    return figure


def _activity_figure(_: Agent, view: MapView) -> Figure:
    axes = _grid(figure := new_figure(PANEL, PANEL - 0.7), view, view.title)
    image = axes.imshow(100 * view.activity, cmap=ramp(GREEN), norm=PowerNorm(0.5, vmin=0))
    figure.colorbar(image, label="% of steps won", shrink=0.8, format="%g")
    return figure


def _steps_figure(view: MapView) -> Figure:
    figure, reach = new_figure(PANEL, 4), view.step_histograms.shape[2] // 2
    figure.suptitle(view.title, fontsize=10)
    for (stage, axis), axes in np.ndenumerate(figure.subplots(2, 2, sharex=True, sharey=True).T):
        counts = view.step_histograms[stage, axis]
        axes.stairs(100 * counts / (counts.sum() or 1), np.arange(-reach - 0.5, reach + 1), fill=True, color=BLUE)
        axes.locator_params(axis="x", integer=True, nbins=4)
        axes.set(xlabel=f"{('rows', 'columns')[axis]} moved", ylabel=None if stage else "% of steps")
        axes.set_title(f"at {('the start', 'convergence')[stage]}", fontsize=9)
    return figure


def _successor_figure(agent: Agent, view: MapView) -> Figure:
    """For the state that the actions move furthest apart: where the fastest action and the two sharpest turns lead."""
    actions, handedness, grid = agent.actions, agent.metadata.calibration.handedness, _centres(view)
    names, colours = action_names(actions, handedness), np.take(figures.MOVE_COLOURS, moves_of(actions, handedness))
    turns, (units, chances) = actions[:, 1] - actions[:, 0], view.successors
    shown = list(dict.fromkeys([turns.argmax(), actions.sum(axis=1).argmax(), turns.argmin()]))
    means, is_common = (grid[units] * chances[..., None]).sum(axis=2), view.activity.ravel() >= np.median(view.activity)
    col, row = grid[state := (means.std(axis=1).sum(axis=1) * is_common).argmax()]
    axes = _grid(figure := new_figure(PANEL, PANEL + 1.2), view, f"{view.title}, from unit ({row}, {col})")
    keys = axes.plot(*grid.T, ".", color=GREY, label="other unit")
    for action, aside in zip(shown, _ASIDE, strict=False):
        sums = np.bincount(units[state, action], chances[state, action], len(grid))  # A unit may be listed twice.
        axes.scatter(
            grid[:, 0] + aside[0], grid[:, 1] + aside[1], s=_SURE_DISC**2 * sums, color=colours[action], alpha=0.5, lw=0
        )
        way = np.transpose([(col, row), means[state, action]])
        keys += axes.plot(*way, "-x", markevery=[1], color=colours[action], label=names[action])
    keys += [*axes.plot(col, row, "ks", label="present unit"), marker_key("mean next position", "x")]
    for chance in (0.1, 0.3):
        keys.append(marker_key(f"{chance:.0%} chance to win next", "o", ms=_SURE_DISC * chance**0.5, alpha=0.5, mew=0))
    reached = grid[[state, *units[state, shown].ravel()]]
    side = np.ptp(reached, axis=0).max()  # It shows the smallest square of the map that holds them all.
    left, top = np.minimum(reached.min(axis=0), grid[-1] - side).clip(0)
    axes.set(xlim=(left - 0.6, left + side + 0.6), ylim=(top + side + 0.6, top - 0.6))
    add_legend(figure, 2, keys)
    return figure


def _maximum_q_figure(_: Agent, view: MapView) -> Figure:
    """The colours go by rank. A bump costs far more than a distant lamp is worth, so most values lie close together."""
    axes = _grid(figure := new_figure(PANEL, PANEL + 0.7), view, f"{view.title} {view.condition}")
    values = view.q.max(axis=2)
    levels = np.unique(values) if np.ptp(values) else values.flat[0] + np.array([-1, 0, 1])
    ranks = np.linspace(0, 1, len(levels))
    to_rank, to_level = partial(np.interp, xp=levels, fp=ranks), partial(np.interp, xp=ranks, fp=levels)
    image = axes.imshow(to_rank(values), cmap="viridis", vmin=0, vmax=1)
    scale = figure.colorbar(image, label="maximum Q", location="bottom", shrink=0.85, pad=0.03)
    scale.set_ticks(_QUARTILES, labels=[f"{to_level(rank):z.3g}" for rank in _QUARTILES])
    for (row, col), value in np.ndenumerate(values) if max(values.shape) <= _MOST_NUMBERS else ():
        digits, ink = (abs(value) < np.array([10, 100])).sum(), "#111111" if to_rank(value) > 0.5 else "white"
        axes.text(col, row, f"{value:z.{digits}f}", ha="center", va="center", size=9, color=ink, in_layout=False)
    return figure


def _draw_policy(axes: Axes, agent: Agent, view: MapView) -> list[Line2D]:
    return figures.draw_moves(axes, agent.actions[view.q.argmax(axis=2)], agent.metadata.calibration.handedness)


def _policy_figure(agent: Agent, view: MapView) -> Figure:
    axes = _grid(figure := new_figure(PANEL, PANEL + 0.6), view, f"{view.title} {view.condition}")
    add_legend(figure, 4, _draw_policy(axes, agent, view))
    return figure


# By title, what draws each for an agent and one of its maps, and its caption. The first two say most.
FIGURES: dict[str, tuple[Callable[[Agent, MapView], Figure], str]] = {
    "Map": (units_figure, "Each unit is the robot facing up, in the situation it stands for. Neighbours look alike."),
    "Policy": (_policy_figure, "The best action at each unit. Up is forward."),
    "Maximum Q": (_maximum_q_figure, "The value of each unit's best action. The colours go by rank, not evenly."),
    "Activity levels": (_activity_figure, "How often each unit wins."),
    "Successors of a state": (_successor_figure, "Where each action leads from one unit, and with what chances."),
}


def paper_figures(agent: Paper, evaluation: Evaluation) -> list[tuple[str, str, Figure]]:
    """Figures 1 to 6 of the paper, each after its title and its caption."""
    (view,) = agent.map_views()
    first = "The robot in the arena, and enlarged, facing up. The numbers are those of its sensors."
    third = "How far the winner moves in a step. On an ordered map that is one unit or none."
    last = "The best action in each unit, with up as forward, and three simulated runs across the map and the arena."
    return [
        ("Figure 1: the arena", first, _arena_figure(agent, evaluation)),
        ("Figure 2: the Kohonen map", FIGURES["Map"][1], units_figure(agent, view)),
        ("Figure 3: steps on the map", third, _steps_figure(view)),
        ("Figure 4: the next state", FIGURES["Successors of a state"][1], _successor_figure(agent, view)),
        ("Figure 5: maximum Q", FIGURES["Maximum Q"][1], _maximum_q_figure(agent, view)),
        ("Figure 6: the policy", last, _runs_figure(agent, view, evaluation)),
    ]


def _arena_figure(agent: Paper, evaluation: Evaluation) -> Figure:
    figure = figures.plan_figure(evaluation.arena.corners, 1.1, panels=2)
    keys = figures.draw_arena(plan := figures.plan_axes(figure, 1, 2, 1), evaluation.arena)
    enlarged = figure.add_subplot(1, 2, 2, aspect="equal", xlim=(-1.3, 1.3), ylim=(-1.3, 1.3))
    enlarged.set_axis_off()
    for axes, (x, y), radius in ((plan, evaluation.trials.paths[0][0], evaluation.radius), (enlarged, (0, 0), 1)):
        axes.add_patch(Circle((x, y), radius, fc="none", ec=GREY))
        for angle in np.add(agent.dialect.bearings, 90):
            for outer, colour in ((0.97 * radius, BLUE), (0.6 * radius, ORANGE)):
                axes.add_patch(Wedge((x, y), outer, angle - _WEDGE, angle + _WEDGE, width=0.35 * radius, fc=colour))
    for sensor, angle in enumerate(np.radians(agent.dialect.bearings)):
        enlarged.text(-1.15 * np.sin(angle), 1.15 * np.cos(angle), str(sensor), ha="center", va="center")
    add_legend(figure, 4, [Patch(fc=BLUE, label="proximity sensor"), Patch(fc=ORANGE, label="light sensor"), *keys])
    return figure


def _runs_figure(agent: Paper, view: MapView, evaluation: Evaluation) -> Figure:
    figure = new_figure(2 * PANEL, PANEL + 0.6)
    grid = _grid(figure, view, "The best actions, and the units that win in each run", 1, 2, 1)
    plan = figures.plan_axes(figure, 1, 2, 2)
    keys = [*_draw_policy(grid, agent, view), *figures.draw_arena(plan, evaluation.arena)]
    for number, (run, colour) in enumerate(zip(_runs(agent, evaluation), _RUN_COLOURS, strict=True)):
        for axes, points in ((grid, _centres(view)[run[:, 2].astype(int)] + 0.12 * (number - 1)), (plan, run[:, :2])):
            figures.draw_path(axes, points, colour)
            axes.plot(*points[-1], "s", color=colour)
        keys.append(Line2D([], [], color=colour, label=f"run {number + 1}"))
    plan.set_title("The same runs in the arena", fontsize=10)
    add_legend(figure, 5, [*keys, figures.START_KEY, marker_key("end", "s")])
    return figure


def _runs(agent: Paper, evaluation: Evaluation) -> list[np.ndarray]:
    """For each run, rows of x, y and the winning unit."""
    count = len(_RUN_COLOURS)
    world = world_of(evaluation.arena, robot_for(agent.policy, load_settings())[1], count)
    runner, speeds, rows, ends = Runner(agent, count), np.zeros((count, 2), np.int32), [], np.full(count, _RUN_STEPS)
    for step in range(_RUN_STEPS):
        seen = runner.perceive(world.proximity, world.light, speeds)
        rows.append(np.column_stack([world.positions, agent.action_values(seen.cues, seen.light, speeds).winners[0]]))
        decision = runner.act(seen)
        speeds, ends = decision.speeds, np.where(decision.done | world.bodies["touched"], np.minimum(ends, step), ends)
        world.step(speeds * agent.dialect.pulses_per_second, agent.metadata.period)
    return [np.array(rows)[: end + 1, run] for run, end in enumerate(ends)]
