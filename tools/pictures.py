"""The tutorial's pictures."""

import io
import re

import click
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Circle, Rectangle
from PIL import Image

import khepera
from khepera.settings.shapes import shapes
from tools.cases.robots import InPreset, after_each_step
from tools.jobs import new_file
from tools.manual import RESULTS

_MODELS = {"khepera1": "Khepera I and II", "khepera3": "Khepera III", "khepera4": "Khepera IV"}
_SEED = 1  # as in the tutorial


def _save(figure: Figure, name: str, width: int) -> None:
    """With few colours, which keeps the file small."""
    figure.savefig(drawn := io.BytesIO(), dpi=width / figure.get_figwidth(), bbox_inches="tight", facecolor="white")
    Image.open(drawn).convert("RGB").quantize(64, Image.Quantize.FASTOCTREE).save(RESULTS.parent / "images" / name)


def _sensors(axes: Axes, model: str) -> None:
    """From above, facing up the page."""
    robot = khepera.load_settings(model=model).robot
    places, directions = (1j * np.exp(1j * np.radians(angles)) for angles in (robot.places, robot.directions))
    axes.add_patch(Circle((0, 0), 1, facecolor="whitesmoke", edgecolor="black"))
    for side, name in ((-1, "left"), (1, "right")):
        axes.add_patch(Rectangle((0.72 * side - 0.07, -0.25), 0.14, 0.5, color="dimgray"))
        axes.text(0.55 * side, -0.42, name, ha="center", va="center", fontsize=8)
    axes.annotate("front", (0, 0.6), (0, -0.1), ha="center", arrowprops={"arrowstyle": "->"})
    for number, (place, direction) in enumerate(zip(places, directions, strict=True)):
        tip, label = place + 0.3 * direction, place + 0.5 * direction
        axes.plot([place.real, tip.real], [place.imag, tip.imag], "o-", color="tab:red", markevery=[0])
        axes.text(label.real, label.imag, number, ha="center", va="center", fontsize=13)
    axes.set(xlim=(-1.7, 1.7), ylim=(-1.7, 1.7), aspect=1, title=_MODELS[model])
    axes.set_axis_off()


@click.command()
def pictures() -> None:
    """Draw the tutorial's pictures into docs/images, from the arena that it gives."""
    figure = Figure(figsize=(9, 3.2))
    for axes, model in zip(figure.subplots(1, len(_MODELS)), _MODELS, strict=True):
        _sensors(axes, model)
    _save(figure, "sensors.png", 900)

    tutorial = (RESULTS.parent / "tutorial.md").read_text(encoding="utf-8")
    (file := new_file().with_suffix(".toml")).write_text(re.search(r'"flat.toml"\n(.*?)```', tutorial, re.DOTALL)[1])
    robot, log, path = InPreset(_SEED, "khepera1", preset=str(file)), new_file(), []
    (connection, world), arena = robot.connect(), robot.arena()
    after_each_step(world, lambda: path.append(world.positions[0]))
    khepera.collect(connection, log, seed=_SEED)
    axes = (figure := Figure(figsize=(6, 4.5))).subplots()
    for shape in shapes(arena):
        axes.fill(*shape.corners.T, facecolor="white" if shape.kind == "floor" else "dimgray", edgecolor="black")
    axes.plot(*np.transpose(path), linewidth=0.8)
    axes.plot(arena.lamp.x, arena.lamp.y, "*", color="orange", markersize=18)
    axes.set(aspect=1, xlabel="x, mm", ylabel="y, mm")
    _save(figure, "tutorial-path.png", 560)

    policy = khepera.train(log)
    _save(khepera.plot(policy), "tutorial-map.png", 560)
    _save(khepera.plot(khepera.evaluate(policy, arena, trials=30)), "tutorial-trials.png", 560)
