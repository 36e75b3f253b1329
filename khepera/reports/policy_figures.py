"""Figures of what a policy has learned, other than Kohonen maps."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import ListedColormap
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Patch, Rectangle

from khepera.agents.base import Agent
from khepera.agents.places.agent import with_map
from khepera.agents.runner import Runner
from khepera.agents.views import Flow, HasFlows, HasMaps, Winners
from khepera.evaluation.judges import SUCCESS
from khepera.evaluation.results import Evaluation
from khepera.evaluation.trials import Trials
from khepera.evaluation.twins import learned_map
from khepera.logs.reader import Log
from khepera.navigation.map import ArenaMap
from khepera.perception.calibration import falling_light
from khepera.reports import figures
from khepera.reports.figures import BLUE, COLOURS, GREEN, GREY, PANEL, PINK, add_legend, new_figure, plan_axes
from khepera.reports.kohonen_figures import units_figure
from khepera.settings import Arena
from khepera.tables import percent
from learning.slam.occupancy_grid import FLOOR, GUESSED, UNKNOWN, WALL
from learning.slam.readings import xy

_GROUND = {UNKNOWN: (GREY, 0.0), WALL: (GREY, 1.0), GUESSED: (figures.PURPLE, 0.45), FLOOR: (BLUE, 0.25)}
_ZONE: dict = {"fc": (PINK, 0.2), "ec": PINK, "hatch": "///"}
_MEMBERS = {"avoid": BLUE, "light": figures.ORANGE, "wall": PINK, "taught": GREEN}
# The situations that a policy is tried in. Bearings are in degrees to the left.
_OBSTACLES = {"none": None, "left": 90, "front left": 40, "ahead": 0, "front right": -40, "right": -90}
_LIGHTS = (160, 90, 45, 15, 0, -15, -45, -90, -160)
_ECHO, _GLOW = 2.0, 0.25  # typical echoes, and of the light's range: near enough to act on, and a lamp in clear view
_SETTLING_STEPS = 3  # for the averaged direction of the light


def policy_figure(agent: Agent) -> Figure:
    """The one picture that says most about a policy."""
    if arena_map := learned_map(agent):
        return learned_map_figure(arena_map)
    if isinstance(agent, HasMaps):
        return units_figure(agent, *agent.map_views())
    if plan := agent.metadata.plan:
        return flow_figure(plan, agent.flows() if isinstance(agent, HasFlows) else [])
    return reaction_figure(agent)


def _draw_map(axes: Axes, arena_map: ArenaMap) -> None:
    ground, cell = arena_map.grid.ground, arena_map.grid.cell
    low, high = arena_map.grid.points[[0, -1], [0, -1]] + np.array([-1 - 1j, 1 + 1j]) * cell / 2
    extent = (low.real, high.real, low.imag, high.imag)
    shades = ListedColormap([_GROUND[kind] for kind in sorted(_GROUND)])
    axes.imshow(ground.T, shades, vmin=0, vmax=len(_GROUND) - 1, origin="lower", extent=extent, interpolation="none")
    places = [*arena_map.facts.names.values(), *filter(None, [arena_map.facts.lamp])]
    known = np.vstack([xy(arena_map.grid.points[ground != UNKNOWN]), *places])
    (left, bottom), (right, top) = known.min(axis=0) - 3 * cell, known.max(axis=0) + 3 * cell
    axes.set(xlim=(left, right), ylim=(bottom, top))
    axes.spines[:].set_visible(False)
    for x1, y1, x2, y2 in arena_map.facts.keep_out:
        axes.add_patch(Rectangle((x1, y1), x2 - x1, y2 - y1, **_ZONE))
    if arena_map.facts.lamp:
        figures.mark_lamp(axes, *arena_map.facts.lamp)
    for name, point in arena_map.facts.names.items():
        figures.label_place(axes, name, *point)
    if arena_map.facts.goal not in (None, arena_map.facts.lamp):
        figures.label_place(axes, "goal", *arena_map.facts.goal or ())


def learned_map_figure(arena_map: ArenaMap) -> Figure:
    """The learned map, in the coordinates that `run --to` takes."""
    figure = figures.plan_figure(np.argwhere(arena_map.grid.ground != UNKNOWN), 0.9)
    _draw_map(axes := plan_axes(figure), arena_map)
    axes.patch.set_gid("plan_{}_{}_{}_{}".format(*axes.axis()))  # The page reads the pointer by these limits.
    axes.minorticks_on()
    axes.grid(color=GREY, alpha=0.3, lw=0.5)
    names = {WALL: "wall", FLOOR: "floor", GUESSED: "guessed floor"}
    keys = [Patch(fc=_GROUND[kind], label=name) for kind, name in names.items()]
    keys += [Patch(label="keep out", **_ZONE)] * bool(arena_map.facts.keep_out)
    add_legend(figure, 4, [*keys, *[figures.LAMP_KEY] * bool(arena_map.facts.lamp)])
    return figure


def mapping_figure(agent: Agent, log: Log, evaluation: Evaluation) -> Figure:
    """Three panels: a log's raw odometry, the map and path that were recovered from it, and simulated runs."""
    mapper, figure = with_map(agent, "draw one"), new_figure(12, 4.1)
    odometry, recovered, runs = (plan_axes(figure, 1, 3, panel) for panel in (1, 2, 3))
    figures.draw_path(odometry, mapper.odometry_of(log), BLUE, 0.5)
    odometry.spines[:].set_visible(False)
    _draw_map(recovered, mapper.mapped("draw one"))
    figures.draw_path(recovered, mapper.poses_of(log), BLUE, 0.5)
    keys = figures.draw_trials(runs, evaluation.arena, evaluation.trials, evaluation.radius)
    left, right, bottom, top = recovered.axis()
    recovered.set_autoscale_on(True)
    for axes in (odometry, recovered, runs):  # Boxes of one shape, so that the titles are level.
        axes.set(adjustable="datalim", box_aspect=np.clip((top - bottom) / (right - left), 0.6, 1))
    odometry.set_title(f"{log.minutes:.3g} minutes, by the wheels alone")
    recovered.set_title("The map and the path, recovered")
    runs.set_title(f"{percent(evaluation.success)} of {len(evaluation.trials.causes)} simulated runs succeed")
    figure.legend(handles=keys, loc="outside lower right", ncols=len(keys), frameon=False, fontsize=9)
    return figure


def reactions(agent: Agent) -> np.ndarray:
    """(obstacles, lights, 2): the wheel speeds that it answers made-up readings with, from a standstill."""
    dialect, calibration = agent.dialect, agent.metadata.calibration

    def facing(bearing: float | None) -> np.ndarray:
        return np.cos(np.radians(np.array(dialect.bearings) - (bearing or 0))).clip(0) * (bearing is not None)

    echoes = np.repeat([facing(bearing) ** 8 for bearing in _OBSTACLES.values()], len(_LIGHTS), axis=0)
    glows = np.tile([facing(bearing) for bearing in _LIGHTS], (len(_OBSTACLES), 1))
    dark = np.array(calibration.dark)
    rings = (
        calibration.floors + _ECHO * calibration.typical_echo * echoes,
        falling_light(dark - _GLOW * (dark - dialect.brightest) * glows, dialect, calibration.light_falls),
    )
    beneath = ((0, 0), (0, dialect.sensors - dialect.ring))  # Those sensors see a bright floor.
    proximity, light = (
        np.pad(ring.clip(0, dialect.full_scale), beneath, constant_values=dialect.full_scale).astype(np.int32)
        for ring in rings
    )
    runner, still = Runner(agent, len(light)), np.zeros((len(light), 2), np.int32)
    seen = [runner.perceive(proximity, light, still, still) for _ in range(_SETTLING_STEPS)][-1]
    return runner.act(seen).speeds.reshape(len(_OBSTACLES), len(_LIGHTS), 2)


def reaction_figure(agent: Agent) -> Figure:
    figure = new_figure(PANEL, 3.6)
    axes = figure.add_subplot(aspect="equal", xlabel="the light, in degrees to the left", ylabel="obstacle")
    keys = figures.draw_moves(figures.bare(axes), reactions(agent), agent.metadata.calibration.handedness)
    axes.set(xlim=(-0.5, len(_LIGHTS) - 0.5), ylim=(len(_OBSTACLES) - 0.5, -0.5))
    axes.set_xticks(range(len(_LIGHTS)), map(str, _LIGHTS))
    axes.set_yticks(range(len(_OBSTACLES)), _OBSTACLES)
    add_legend(figure, 4, keys)
    return figure


def winners_figure(winners: Winners) -> Figure:
    met = np.union1d([0], np.nonzero(winners.agents >= 0)[0])  # The first row is drawn in any case.
    obstacles = np.array(winners.obstacles)[met]
    figure = new_figure(PANEL + 0.4, 1.9 + 0.18 * len(obstacles))
    axes, colours = figures.bare(figure.subplots()), [_MEMBERS.get(name, GREY) for name in winners.names]
    agents = np.ma.masked_less(winners.agents[met, ::-1], 0)  # The robot's left is on the left.
    axes.pcolormesh(agents, cmap=ListedColormap(colours), vmin=-0.5, vmax=len(colours) - 0.5, ec=GREY, lw=0.3)
    axes.set_xticks(np.arange(len(winners.lights)) + 0.5, winners.lights[::-1], rotation=90)
    axes.set_yticks(np.arange(len(obstacles)) + 0.5, obstacles)
    axes.set(xlabel="the light", ylabel="obstacles", ylim=(len(obstacles), 0))
    keys = [Patch(color=colour, label=name) for name, colour in zip(winners.names, colours, strict=True)]
    add_legend(figure, 5, [*keys, Patch(fc="none", ec=GREY, label="never met")])
    return figure


def flow_figure(plan: Arena, flows: list[Flow]) -> Figure:
    """A panel for each, or else the bare plan."""
    figure = figures.plan_figure(plan.corners, 0.8, max(len(flows), 1))
    for panel in range(max(len(flows), 1)):
        figures.draw_arena(axes := plan_axes(figure, 1, max(len(flows), 1), panel + 1), plan)
        for title, points, targets in flows[panel : panel + 1]:
            axes.quiver(*points.T, *(targets - points).T, color=BLUE, angles="xy", scale_units="xy", scale=1.6)
            axes.set_title(figures.plain(title), family=figures.fonts_for(title), fontsize=10)
    return figure


def cue_figure(arena: Arena, trials: Trials) -> Figure:
    """Which cue of a maze leads to which arm: each trial has the colour of the cue that was lit."""
    assert arena.maze and trials.branches is not None
    figure, keys = figures.plan_figure(arena.corners, 0.7 + 0.2 * len(arena.maze.branches)), []
    figures.draw_arena(axes := plan_axes(figure), arena)
    for path, branch in zip(trials.paths, trials.branches, strict=False):
        figures.draw_path(axes, path, COLOURS[branch % len(COLOURS)])
    middle = arena.maze.start.x
    for number, branch in enumerate(arena.maze.branches):
        colour, causes = COLOURS[number % len(COLOURS)], trials.causes[trials.branches == number]
        for name, lamp in (*(("cue", cue) for cue in branch.lamps[:-1]), ("arm", branch.goal)):
            label = axes.annotate(f"{name} {number + 1}", (lamp.x, lamp.y), (0, -16), textcoords="offset points")
            label.set(ha="left" if lamp.x > middle else "right", color=colour, weight="bold", zorder=5)
        words = f"cue {number + 1}: {(causes == SUCCESS).sum()} of {len(causes)} trials reach arm {number + 1}"
        keys.append(Line2D([], [], color=colour, label=words))
    add_legend(figure, 1, keys)
    return figure
