"""Pictures of maps and trajectories. No window is opened, so they work without a screen."""

from pathlib import Path

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.collections import PatchCollection, PolyCollection
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Circle, Polygon

from khepera.errors import FileError
from khepera.files import FilePath, replacing
from khepera.policies.methods import pilot_for
from khepera.policies.pilot import MapView
from khepera.policies.policy import Policy
from khepera.settings import Arena
from khepera.sim.trials import CAUSES, Trials

_CAUSE_COLOURS = ("#1b6ca8", "#c0392b", "#d68910", "#6c3483")
_FORMATS = ("png", "svg", "pdf")
_WEDGE = 9.5  # degrees to each side of a sensor's bearing


def save(figure: Figure, path: FilePath) -> None:
    kind = Path(path).suffix.lower().lstrip(".")
    if kind not in _FORMATS:
        raise FileError(f"Cannot tell what kind of picture {path} should be. End its name in .png, .svg or .pdf.")
    with replacing(path) as file:
        figure.savefig(file, format=kind, dpi=110)


def map_figure(policy: Policy) -> Figure:
    """Each unit as the robot from above, facing up: proximity on the outer ring, light on the inner."""
    views = pilot_for(policy).map_views()
    figure = Figure(figsize=(5 * max(len(views), 1), 5.8), layout="constrained")
    for number, view in enumerate(views, 1):
        _draw_map(figure.add_subplot(1, len(views), number), view, np.array(policy.dialect.bearings))
    caption = "Each unit is the robot, facing up.\nDarker: nearer (outer ring) or brighter (inner ring)."
    figure.supxlabel(caption if views else "This method has no map.", fontsize=9)
    return figure


def _draw_map(axes: Axes, view: MapView, bearings: np.ndarray) -> None:
    angles = np.radians(90 + bearings[:, None] + np.linspace(-_WEDGE, _WEDGE, 4))
    arcs = np.stack([np.cos(angles), np.sin(angles)], axis=-1)
    for values, inner, outer, colours in ((view.proximity, 0.29, 0.46, "Blues"), (view.light, 0.12, 0.4, "YlOrBr")):
        if values is None:
            continue
        outer = 0.28 if values is view.light and view.proximity is not None else outer
        rows, cols, _ = values.shape
        centres = np.array([[col, -row] for row in range(rows) for col in range(cols)])
        wedges = centres[:, None, None] + np.concatenate([outer * arcs, inner * arcs[:, ::-1]], axis=1)
        shades = colormaps[colours](values.ravel().clip(0, 1))
        axes.add_collection(PolyCollection(list(wedges.reshape(-1, 8, 2)), fc=shades, ec="0.6", lw=0.3))
        axes.add_collection(PatchCollection([Circle(centre, 0.47) for centre in centres], fc="none", ec="0.7", lw=0.5))
        axes.set(xlim=(-0.6, cols - 0.4), ylim=(0.4 - rows, 0.6))
    axes.set(title=view.title, aspect="equal")
    axes.set_axis_off()


def trajectory_figure(arena: Arena, trials: Trials) -> Figure:
    figure = Figure(figsize=(6.4, 5.8), layout="constrained")
    axes = figure.add_subplot(aspect="equal", xlabel="mm", title=f"The first {len(trials.paths)} trials")
    axes.add_patch(Polygon(arena.corners, fill=False, lw=2))
    for wall in arena.walls:
        axes.plot(*zip(wall.start, wall.end, strict=True), color="black", lw=2)
    for post in arena.posts:
        axes.add_patch(Circle((post.x, post.y), post.radius, color="0.35"))
    axes.plot(arena.lamp.x, arena.lamp.y, "*", ms=20, color="gold", mec="darkorange")
    for path, cause in zip(trials.paths, trials.causes, strict=False):
        axes.plot(*path.T, "-o", markevery=[0], ms=4, lw=1, color=_CAUSE_COLOURS[cause])
    shown = sorted(set(trials.causes[: len(trials.paths)].tolist()))
    keys = [Line2D([], [], marker="o", ms=4, color=_CAUSE_COLOURS[cause], label=CAUSES[cause]) for cause in shown]
    figure.legend(handles=keys, loc="outside lower center", ncols=len(CAUSES), frameon=False)
    return figure
