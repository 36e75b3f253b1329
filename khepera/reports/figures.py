"""Saves figures, and draws arenas and simulated trials. No window is opened, so all works without a screen."""

import textwrap
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib import rcParams
from matplotlib.axes import Axes
from matplotlib.colors import Colormap, LinearSegmentedColormap, to_rgba
from matplotlib.figure import Figure
from matplotlib.font_manager import fontManager, get_font
from matplotlib.lines import Line2D
from matplotlib.patches import Circle, Patch, Polygon
from numpy.typing import ArrayLike

from khepera.errors import FileError
from khepera.evaluation.trials import Trials
from khepera.files import PICTURE, PICTURE_CREATOR, FilePath, check_output, replacing
from khepera.reports.moves import MOVES, bends_of, moves_of
from khepera.settings import Arena
from khepera.settings.shapes import shapes
from khepera.sim.world import ARRIVAL_GAP

FORMATS = ("png", "svg", "pdf")
DPI = 100
PANEL = 4.4  # inches: the widest figure whose text can be read on a phone
# Middle tones, which show on white paper and on a dark page alike.
BLUE, RED, ORANGE, PURPLE, GREEN, PINK, GREY = (
    "#2f7fd1", "#d9483b", "#e0921a", "#9168d0", "#2a9d6a", "#d863a8", "#858c94",
)  # fmt: skip
COLOURS = (BLUE, RED, ORANGE, PURPLE, PINK, GREEN)
ENDINGS = (*COLOURS, GREY, "sienna")  # of trials
_ARROWS = "←↖↖↑↗↗→↓·"
MOVE_COLOURS = (*[BLUE] * 3, GREEN, *[RED] * 3, GREY, GREY)
_SHADES = {"floor": 0.0, "patch": 0.15, "low": 0.45, "tall": 0.8}
_LABEL_WIDTH = 20  # characters in each line of a place's name


def new_figure(width: float, height: float) -> Figure:
    return Figure(figsize=(width, height), dpi=DPI, layout="constrained")


def ramp(colour: str) -> Colormap:
    """From clear to this colour, so that nothing looks like nothing on any background."""
    return LinearSegmentedColormap.from_list("", [to_rgba(colour, 0.0), to_rgba(colour, 1.0)])


def add_legend(figure: Figure, columns: int = 3, handles: list | None = None) -> None:
    options = {"handles": handles} if handles else {}
    figure.legend(loc="outside lower center", ncols=columns, frameon=False, fontsize=9, columnspacing=1, **options)


def marker_key(label: str, marker: str, color: str = GREY, **style: Any) -> Line2D:
    return Line2D([], [], ls="", marker=marker, color=color, label=label, **style)


LAMP_KEY = marker_key("lamp", "*", "gold", ms=11, mec=ORANGE)
START_KEY = marker_key("start", "o", ms=4)


def bare(axes: Axes) -> Axes:
    """Without a frame or tick marks, as suits a grid."""
    axes.tick_params(length=0, labelsize=9)
    axes.spines[:].set_visible(False)
    return axes


def check_picture(path: FilePath) -> str:
    """The format that this name asks for."""
    check_output(path, PICTURE)
    kind = Path(path).suffix.lower().lstrip(".")
    if kind not in FORMATS:
        raise FileError(f"Cannot tell what kind of picture {path} should be. End its name in .png, .svg or .pdf.")
    return kind


def save(figure: Figure, path: FilePath) -> None:
    kind = check_picture(path)
    with replacing(path, kind=PICTURE) as file:
        maker = {"Software" if kind == "png" else "Creator": PICTURE_CREATOR}
        figure.savefig(file, format=kind, metadata=maker, bbox_inches="tight")  # Square axes may push a title out.


def plain(name: str) -> str:
    """A user's words, as text that Matplotlib draws as it is."""
    return "".join(letter if letter.isprintable() else "?" for letter in name).replace("$", r"\$")


def fonts_for(text: str) -> list[str]:
    """The usual font, then installed ones for the letters that it lacks, such as Chinese."""
    families, lacking = list(rcParams["font.family"]), {ord(letter) for letter in text if not letter.isascii()}
    for font in sorted(fontManager.ttflist, key=lambda font: font.name != "DejaVu Sans") if lacking else ():
        held = lacking & get_font(font.fname).get_charmap().keys()
        if held and font.style == "normal" and "Last" not in font.name:
            families, lacking = [*families, font.name], lacking - held
        if not lacking:
            break
    return families


def label_place(axes: Axes, name: str, x: float, y: float) -> None:
    name = "\n".join(map(plain, textwrap.wrap(name, _LABEL_WIDTH)))
    axes.plot(x, y, "D", ms=6, color=GREEN, zorder=4)
    axes.annotate(name, (x, y), (0, 6), textcoords="offset points", ha="center", family=fonts_for(name), zorder=4)


def mark_lamp(axes: Axes, x: float, y: float, size: float = 17) -> None:
    axes.plot(x, y, "*", ms=size, color="gold", mec=ORANGE, zorder=4, clip_on=False)


def plan_figure(corners: ArrayLike, below: float, panels: int = 1) -> Figure:
    """As high as a plan with these corners needs, with so many inches below it for the labels."""
    width, depth = np.ptp(corners, axis=0)
    return new_figure(PANEL * panels, (PANEL - 0.7) * np.clip(depth / width, 0.3, 1.4) + below)


def plan_axes(figure: Figure, *position: int) -> Axes:
    return figure.add_subplot(*position, aspect="equal", xlabel="x (mm)", ylabel="y (mm)")


def draw_arena(axes: Axes, arena: Arena) -> list:
    """Returns the keys of a legend, for what has no label."""
    for shape in shapes(arena):
        shade = _SHADES.get(shape.kind, _SHADES["tall" if shape.height is None else "low"])
        axes.add_patch(Polygon(shape.corners, fc=(GREY, shade), ec=GREY, lw=2 if shape.kind == "floor" else 0.5))
    axes.autoscale_view()
    axes.spines[:].set_visible(False)
    for lamp in arena.lamps:
        mark_lamp(axes, lamp.x, lamp.y, 17 if lamp.facing is None else 11)
    for place in arena.route.places if arena.route else ():
        label_place(axes, place.name, place.x, place.y)
    has_obstacles = bool(arena.posts or arena.walls or arena.blocks)
    return [LAMP_KEY] * bool(arena.lamps) + [Patch(fc=(GREY, _SHADES["tall"]), label="post or wall")] * has_obstacles


def draw_path(axes: Axes, points: np.ndarray, colour: str, width: float = 1) -> list[Line2D]:
    return axes.plot(*points[:, :2].T, "-o", markevery=[0], ms=3.5, lw=width, alpha=0.85, color=colour)


def draw_trials(axes: Axes, arena: Arena, trials: Trials, radius: float | None = None) -> list:
    """Returns the keys of a legend. Given the robot's radius, it marks where its centre counts as at the lamp."""
    keys = draw_arena(axes, arena)
    for path, cause in zip(trials.paths, trials.causes, strict=False):
        draw_path(axes, path, ENDINGS[cause])
    if radius and arena.lamp and not arena.goal:
        zone = Circle((arena.lamp.x, arena.lamp.y), radius + ARRIVAL_GAP, fc=(ORANGE, 0.2), label="arrival zone")
        keys.append(axes.add_artist(zone))
        zone.set_clip_path(axes.patches[0])  # the floor
    shown = np.unique(trials.causes[: len(trials.paths)])
    return [*(Line2D([], [], color=ENDINGS[cause], label=trials.names[cause]) for cause in shown), START_KEY, *keys]


def trajectory_figure(arena: Arena, trials: Trials, radius: float | None = None, scaled: bool = True) -> Figure:
    figure = plan_figure(arena.corners, 1.1)
    add_legend(figure, handles=draw_trials(axes := plan_axes(figure), arena, trials, radius))
    axes.axis("on" if scaled else "off")
    return figure


def draw_moves(axes: Axes, speeds: np.ndarray, handedness: float) -> list[Line2D]:
    """An arrow for each of a grid of speeds, with up as forward. Returns a legend's key for each move shown."""
    bends, moves = bends_of(speeds, handedness), moves_of(speeds, handedness)
    rows, cols = np.indices(moves.shape)
    right, up = np.array([-np.sin(bends), np.cos(bends)]) * speeds.any(axis=-1)
    colours = np.array(MOVE_COLOURS)[moves.ravel()]
    axes.quiver(cols, rows, right, up, color=colours, pivot="middle", scale_units="x", scale=1.4, width=0.009, zorder=3)
    return [marker_key(MOVES[at], f"${_ARROWS[at]}$", MOVE_COLOURS[at], ms=9, mew=0.5) for at in np.unique(moves)]
