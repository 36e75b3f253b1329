"""Counterparts of Figures 1 to 6 of Genov et al., numbered as in their paper."""

from collections.abc import Callable
from functools import partial

import numpy as np
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Circle, Patch, Wedge

from khepera.agents.maps.paper import Paper
from khepera.agents.runner import Runner
from khepera.evaluation.results import Evaluation
from khepera.evaluation.twins import robot_for
from khepera.reports import figures, map_figures
from khepera.reports.figures import BLUE, GREY, ORANGE, PANEL, PURPLE, marker_key
from khepera.reports.moves import draw_moves
from khepera.settings import load_settings
from khepera.sim.maze import world_of

_RUNS, _RUN_STEPS = 3, 300  # that Figure 6 follows across the map
_RUN_COLOURS = (PURPLE, ORANGE, "black")  # none of which an arrow has
_SENSOR_WIDTH = 19  # degrees, as drawn


def paper_figures(agent: Paper, evaluation: Evaluation) -> list[tuple[str, str, Callable[[], Figure]]]:
    """The title and the caption of each figure, and what draws it."""
    views, handedness = agent.map_views(), agent.metadata.calibration.handedness
    return [
        (
            "Figure 1: the arena",
            "The robot in the arena, and enlarged, facing up. The numbers are those of its sensors.",
            partial(_arena_figure, agent, evaluation),
        ),
        (
            "Figure 2: the Kohonen map",
            "Each unit is the robot, facing up, with the rings of Figure 1. Stronger colour means nearer or brighter.",
            partial(map_figures.map_figure, agent),
        ),
        (
            "Figure 3: steps on the map",
            "How far the winning unit moves in each of 1,000 steps, on the young map and on the final one.",
            partial(map_figures.step_histogram_figure, views),
        ),
        (
            "Figure 4: the next state",
            "From one unit, each action's mean next position, and the chances of the four units around that.",
            partial(map_figures.successor_figure, views, agent.actions, handedness),
        ),
        (
            "Figure 5: maximum Q",
            "The Q value of the best action in each unit. The colours go by rank, so the scale is uneven.",
            partial(map_figures.maximum_q_figure, views),
        ),
        (
            "Figure 6: the policy",
            "The best action in each unit, with up as forward, and three simulated runs across the map and the arena.",
            partial(_policy_figure, agent, evaluation),
        ),
    ]


def _arena_figure(agent: Paper, evaluation: Evaluation) -> Figure:
    figure = figures.plan_figure(evaluation.arena.corners, 1.1, panels=2)
    plan = figures.plan_axes(figure, 1, 2, 1)
    figures.draw_arena(plan, evaluation.arena)
    enlarged = figure.add_subplot(1, 2, 2, aspect="equal", xlim=(-1.3, 1.3), ylim=(-1.3, 1.3))
    enlarged.set_axis_off()
    for axes, centre, radius in ((plan, evaluation.trials.paths[0][0], evaluation.radius), (enlarged, (0, 0), 1)):
        axes.add_patch(Circle((centre[0], centre[1]), radius, fc="none", ec=GREY))
        for angle in np.add(agent.dialect.bearings, 90):
            span = angle - _SENSOR_WIDTH / 2, angle + _SENSOR_WIDTH / 2
            for outer, colour in ((0.97, BLUE), (0.6, ORANGE)):
                axes.add_patch(Wedge((centre[0], centre[1]), outer * radius, *span, width=0.35 * radius, fc=colour))
    for sensor, angle in enumerate(np.radians(agent.dialect.bearings)):
        enlarged.text(-1.15 * np.sin(angle), 1.15 * np.cos(angle), str(sensor), ha="center", va="center")
    keys = [Patch(fc=BLUE, label="proximity sensor"), Patch(fc=ORANGE, label="light sensor")]
    figures.add_legend(figure, 4, [*keys, *figures.arena_keys(evaluation.arena)])
    return figure


def _policy_figure(agent: Paper, evaluation: Evaluation) -> Figure:
    (view,), figure = agent.map_views(), figures.new_figure(2 * PANEL, PANEL + 0.6)
    grid, plan = figure.add_subplot(1, 2, 1), figures.plan_axes(figure, 1, 2, 2)
    keys = list(draw_moves(grid, agent.actions[view.q.argmax(axis=2)], agent.metadata.calibration.handedness).values())
    map_figures.as_grid(grid, view, "The best actions, and the units that win in each run")
    figures.draw_arena(plan, evaluation.arena)
    for number, (run, colour) in enumerate(zip(_runs(agent, evaluation), _RUN_COLOURS, strict=True)):
        rows, cols = np.array(np.divmod(run[:, 2], view.activity.shape[1])) + 0.12 * (number - 1)
        for axes, points in ((grid, (cols, rows)), (plan, run[:, :2].T)):
            axes.add_line(Line2D(*points, color=colour, lw=1.2, alpha=0.8, marker="o", markevery=[0]))
            axes.plot(points[0][-1], points[1][-1], "s", color=colour)
        keys.append(Line2D([], [], color=colour, label=f"run {number + 1}"))
    plan.set_title("The same runs in the arena", fontsize=10)
    figures.add_legend(
        figure, 5, [*keys, marker_key("start", "o"), marker_key("end", "s"), *figures.arena_keys(evaluation.arena)]
    )
    return figure


def _runs(agent: Paper, evaluation: Evaluation) -> list[np.ndarray]:
    """For each run, rows of x, y and the winning unit."""
    world = world_of(evaluation.arena, robot_for(agent.policy, load_settings())[1], _RUNS)
    runner, speeds, rows, ends = Runner(agent, _RUNS), np.zeros((_RUNS, 2), np.int32), [], np.full(_RUNS, _RUN_STEPS)
    for step in range(_RUN_STEPS):
        seen = runner.perceive(world.proximity, world.light, speeds)
        rows.append(np.column_stack([world.positions, agent.action_values(seen.cues, seen.light, speeds).winners[0]]))
        decision = runner.act(seen)
        speeds, ends = decision.speeds, np.where(decision.done | world.bodies["touched"], np.minimum(ends, step), ends)
        world.step(speeds * agent.dialect.pulses_per_second, agent.metadata.period)
    return [np.array(rows)[: end + 1, run] for run, end in enumerate(ends)]
