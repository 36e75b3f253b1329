"""The simulator's sensors beside readings from real robots. docs/simulator.md says where to get those."""

import json
from collections.abc import Callable
from pathlib import Path

import click
import numpy as np
from scipy.optimize import least_squares

from khepera.settings import RobotModel, load_settings
from khepera.sim import physics
from khepera.sim.geometry import TALL
from khepera.sim.nearby import nearby
from khepera.sim.world import build_unit
from tools.cases.evorobot import RADII, Table, raw_light, read_table
from tools.manual import Rows, table

# K-Team's figures for a Khepera II under a 50 W lamp: mm, reading.
MANUAL_LIGHT = np.array([[100, 100], [200, 250], [400, 375], [550, 400], [900, 450]])
# Cyberbotics' figures for a Khepera III before a white wall: mm, reading.
WEBOTS_PROXIMITY = np.array(
    [[0, 3983], [9, 3950], [18, 2645], [27, 1426], [36, 841], [50, 420], [77, 138], [104, 60], [153, 23]]
)
# Read by eye from K-Team's figure for a Khepera IV before white paper: mm, reading.
MANUAL_PROXIMITY = np.array(
    [
        [0, 10, 20, 30, 40, 50, 60, 70, 80, 90, 100, 150, 200],
        [1020, 1013, 1003, 980, 760, 490, 380, 320, 255, 230, 200, 135, 110],
    ]
).T
FINE = 1000  # The kernel rounds to whole counts; a fit needs a smooth error.
_THINGS = {"wall": "wall", "round": "cylinder, radius 27 mm", "small": "cylinder, radius 12.5 mm"}

Errors = Callable[[RobotModel, np.ndarray], dict[str, np.ndarray]]


def readings(model: RobotModel, thing: str, gaps: np.ndarray, headings: np.ndarray, **unit: object) -> np.ndarray:
    """Noiseless readings (gap, heading, sensor) with a wall, post or lamp due east of the robot."""
    bodies = np.repeat(build_unit(model, 0), len(gaps) * len(headings))
    ideal = {"gain": 1, "light_gain": 1, "floor": 0, "dark": model.light.dark}
    for name, value in (ideal | {"noise": 0, "signal_noise": 0, "light_noise": 0, "quantum": 1} | unit).items():
        bodies[name] = value
    for name in ("strength", "cutoff", "floor", "ceiling", "light_strength", "dark", "saturated"):
        bodies[name] *= FINE
    bodies["x"] = -model.radius - np.repeat(gaps, len(headings))
    bodies["heading"] = np.tile(headings, len(gaps))
    things = {"wall": [[0, -1e4, 0, 1e4, 0, TALL, 1]], "light": []}
    things |= {name: [[radius, 0, radius, 0, radius, TALL, 1]] for name, radius in RADII.items()}
    proximity, light = np.zeros((2, len(bodies), len(model.places)), np.int32)
    bodies["lamp_power"] = 1
    grid = nearby(
        np.reshape(things[thing], (-1, 7)).astype(float), np.zeros((2, 2)), model.radius, np.inf, np.zeros((0, 2))
    )
    physics.sense(bodies, grid, proximity, light, None)
    return (light if thing == "light" else proximity).reshape(len(gaps), len(headings), -1) / FINE


def evorobot_proximity(tables: dict[str, Table]) -> Errors:
    def errors(model: RobotModel, unit: np.ndarray) -> dict[str, np.ndarray]:
        return {
            _THINGS[thing]: readings(model, thing, samples.gaps, samples.headings - np.radians(3), gain=unit, floor=2.8)
            - samples.values
            for thing, samples in tables.items()
        }

    return errors


def evorobot_light(samples: Table) -> Errors:
    def errors(model: RobotModel, unit: np.ndarray) -> dict[str, np.ndarray]:
        simulated = readings(model, "light", samples.gaps, samples.headings + np.radians(6), light_gain=unit)
        error = simulated - raw_light(samples.values)
        return {"lamp within 100 mm": error[samples.gaps < 100], "lamp beyond 100 mm": error[samples.gaps > 100]}

    return errors


def pykhepera_proximity(path: Path) -> Errors:
    runs = [json.loads(line) for line in path.read_text().splitlines()]
    measured = np.array([[run[f"sensor{i}"][:9] for i in range(8)] for run in runs]).transpose(0, 2, 1)
    gaps = 1 + 10.0 * np.arange(9)  # The first gap is not recorded; it appears to be near contact.

    def errors(model: RobotModel, unit: np.ndarray) -> dict[str, np.ndarray]:
        facing = -np.radians(model.places)
        simulated = readings(model, "wall", gaps, facing, gain=unit[:8], floor=unit[8:] * 100)
        error = np.diagonal(simulated, axis1=1, axis2=2) - measured
        return {"wall at contact": error[:, :1], "wall at 10 to 80 mm": error[:, 1:]}

    return errors


def manual_light(model: RobotModel, _unit: np.ndarray) -> dict[str, np.ndarray]:
    simulated = readings(model, "light", MANUAL_LIGHT[:, 0], np.radians([-model.directions[2]]))
    return {"lamp (manual)": simulated[:, 0, 2] - MANUAL_LIGHT[:, 1]}


def webots_proximity(model: RobotModel, _unit: np.ndarray) -> dict[str, np.ndarray]:
    simulated = readings(model, "wall", WEBOTS_PROXIMITY[:, 0], np.radians([-model.places[3]]), floor=10)
    return {"wall (Webots)": simulated[:, 0, 3] - WEBOTS_PROXIMITY[:, 1]}


def manual_proximity(model: RobotModel, _unit: np.ndarray) -> dict[str, np.ndarray]:
    simulated = readings(model, "wall", MANUAL_PROXIMITY[:, 0], np.zeros(1), floor=np.mean(model.proximity.floor))
    return {"wall (manual)": simulated[:, 0, 3] - MANUAL_PROXIMITY[:, 1]}


def epfl_noise(folder: Path) -> None:
    """A Khepera III backs away from a wall, and takes ten samples at each of 100 distances."""
    lines = [line for name in ("black", "white") for line in (folder / f"run_{name}floor").read_text().splitlines()]
    samples = np.array([line.split(",")[3:] for line in lines if line.startswith("$IR")], float).reshape(2, 100, 10, 11)
    means, variances = samples.mean(axis=2), samples.var(axis=2, ddof=1)
    ring, far = np.s_[..., :9], np.s_[:, -30:]
    floors = means[far].mean(axis=1, keepdims=True)
    sloping = (means[ring] > floors[ring] + 100) & (means[ring] < 3900)
    noise = np.sqrt(variances[far][ring].mean())
    click.echo(f"khepera3 proximity.floor = [{floors[ring].min():.0f}, {floors[ring].max():.0f}]")
    click.echo(f"khepera3 proximity.noise = {noise:.1f}")
    click.echo(f"khepera3 proximity.signal_noise = {np.sqrt(variances[ring][sloping].mean()) - noise:.1f}")
    click.echo(f"khepera3 floor_sensors.white = {means[1, :, 9:].mean():.0f}")
    click.echo(f"khepera3 floor_sensors.noise = {np.sqrt(variances[..., 9:].mean()):.1f}")


def fit(name: str, kind: str, keys: list[str], errors: Errors, unit_values: int, refit: bool) -> Rows:
    """Fit the sampled unit's own gains and floors and, with `refit`, the preset's curve."""
    keys = keys if refit else []
    preset = getattr(load_settings(model=name).robot, kind)

    def errors_at(values: np.ndarray) -> dict[str, np.ndarray]:
        curve = dict(zip(keys, values.tolist(), strict=False))
        return errors(load_settings({"robot": {kind: curve}}, model=name).robot, values[len(keys) :])

    def residuals(values: np.ndarray) -> np.ndarray:
        gains = values[len(keys) :][:8]
        mean_gain_is_one = [1e4 * (gains.mean() - 1)] if refit and len(gains) else []
        return np.concatenate([*(error.ravel() for error in errors_at(values).values()), mean_gain_is_one])

    values = np.array([max(getattr(preset, key), 0.01) for key in keys] + [1.0] * unit_values)
    if len(values):
        values = least_squares(
            residuals, values, bounds=(1e-3, np.inf), diff_step=1e-2, x_scale=values, loss="soft_l1", f_scale=20
        ).x
    for key, value in zip(keys, values, strict=False):
        click.echo(f"{name} {kind}.{key} = {value:.4g}")
    for label, error in errors_at(values).items():
        yield f"`{name}`", label, f"{error.size:,}", f"{np.sqrt(np.mean(error**2)):.1f}"


def _samples(name: str, metavar: str, content: str) -> Callable:
    path = click.Path(exists=True, path_type=Path)
    return click.option(
        f"--{name}", type=path, metavar=metavar, envvar=name.upper(), show_envvar=True, required=True, help=content
    )


@table
@_samples("evorobot", "FOLDER", "With wall.sam, round.sam, small.sam and light.sam.")
@_samples("pykhepera", "FILE", "distance_calibration.data.")
@click.option(
    "--refit",
    type=click.Path(exists=True, file_okay=False, path_type=Path),
    metavar="FOLDER",
    help="Fit the curves too, and print their values. The folder has EPFL's run_blackfloor and run_whitefloor.",
)
def sensors(evorobot: Path, pykhepera: Path, refit: Path | None) -> Rows:
    """The RMS error of the simulated readings, in counts, with the sampled unit's own gains and floors fitted."""
    tables = {thing: read_table(evorobot / f"{thing}.sam") for thing in _THINGS}
    curve, lamp = ["strength", "setback", "falloff"], evorobot_light(read_table(evorobot / "light.sam"))
    yield "model", "sample", "readings", "error"
    for arguments in (
        ("khepera1", "proximity", [*curve, "cutoff", "cone"], evorobot_proximity(tables), 8),
        ("khepera1", "light", ["strength", "falloff", "focus", "dark"], lamp, 8),
        ("khepera2", "proximity", curve, pykhepera_proximity(pykhepera), 16),
        ("khepera2", "light", ["strength", "falloff"], manual_light, 0),
        ("khepera3", "proximity", curve, webots_proximity, 0),
        ("khepera4", "proximity", curve, manual_proximity, 0),
    ):
        yield from fit(*arguments, refit=bool(refit))
    if refit:
        epfl_noise(refit)
