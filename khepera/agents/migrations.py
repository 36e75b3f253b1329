"""Brings a policy of an older format up to the present one as it is opened. Nothing else knows what old ones lack."""

import dataclasses
from typing import Any

import msgspec
import numpy as np
from scipy.spatial import KDTree

from khepera.navigation.map import ArenaMap, MapFacts
from khepera.navigation.plans import grid_of
from khepera.perception.calibration import Calibration
from khepera.perception.features import wheels_for
from khepera.perception.odometry import Gauges
from khepera.robot.dialects import Dialect, dialect_named
from khepera.settings import Arena
from learning.slam.readings import xy

Arrays = dict[str, np.ndarray]

_LIGHT, _LIGHT_VARIANCE = 25.0, 20.0  # of a lamp whose power is unknown: its direction is good to some 10 degrees
_UNMEASURED_WHEELS = 2.5  # times the errors of calibrated ones


def migrate(about: dict[str, Any], arrays: Arrays) -> None:
    """Both are changed in place. `about` is the metadata as the file has it."""
    for version, step in _MIGRATIONS.items():
        if about["version"] <= version:
            step(about, arrays)
            about["version"] = version + 1


def _from_version_1(about: dict[str, Any], arrays: Arrays) -> None:
    """Several releases wrote this version, so a policy's age shows only in what it lacks."""
    method, facts = about["method"], about.setdefault("facts", {})
    if not about.get("command"):  # Only `train` counted iterations, for the methods that have any.
        trained = about.get("report", {}).get("iterations") or method in ("hand-written", "bug")
        about["command"] = "train" if trained else "learn"
    if "places" in facts and method in ("kohonen", "cq-l"):  # Every beam was taken to be wide, and never late.
        dialect = dialect_named(about["dialect"])
        base, bearings = dialect.wheel_base, np.radians(dialect.bearings).tolist()
        beam = {"radius": 0.6 * base, "probe": 0.87 * base, "probe_growth": 0, "noise": 0.1 * base}
        facts["places"]["gauges"] |= beam | {"bearings": bearings, "delay": 0, "light_delay": 0}
    elif method == "cq-l" and arrays:  # It had no map, and found its way in a measured, bare box.
        _map_the_box(about, arrays)
    if method == "paper":
        facts.setdefault("shaped_inputs", False)
    if method == "hedger":
        arrays.setdefault("scales", np.array([1, 1, 1, 1, 1, 1, 0.5]))
    if method in ("mataric", "maes-brooks"):  # Any of its turns could be a spin.
        arrays.setdefault("graded", np.zeros(1, bool))
    if method == "rl-lstm" and "turns" not in arrays:  # Its network was not told of its turns.
        arrays["turns"] = np.zeros((0, 5))
    if method in ("q-table", "hq-l", "w-learning"):
        # The views of a team's members lie one after another in its tables.
        whole = _coarse_rows((0, 1, 2, 3, 4))
        stacked = np.zeros(0, int)
        for axes in ((0, 1, 2, 4), (3, 4), (0, 1, 2, 4), (0, 1, 2, 3, 4)):
            stacked = np.append(stacked, stacked.max(initial=-1) + 1 + _coarse_rows(axes))
        own = whole if method == "q-table" else stacked
        for name, rows in {"q": own, "visits": own, "claims": whole, "counts": whole}.items():
            if name in arrays and arrays[name].shape[:1] == (rows.max() + 1,):
                arrays[name] = arrays[name][rows]


def _coarse_rows(axes: tuple[int, ...]) -> np.ndarray:
    """The first release took "very near" as "near". For each row of a table over these axes, the row that it had."""
    shape = np.array([4, 4, 4, 7, 3])[list(axes)]
    coarse = shape - (np.array(axes) < 3)
    return np.ravel_multi_index(tuple(np.indices(tuple(shape))), tuple(coarse), mode="clip").ravel()


def _map_the_box(about: dict[str, Any], arrays: Arrays) -> None:
    box, dialect = msgspec.convert(about["plan"], Arena), dialect_named(about["dialect"])
    if not (box.size and box.lamp and box.route and box.route.places):
        raise ValueError("it has neither a map nor a box")
    gauges = _usual_gauges(dialect, msgspec.convert(about["calibration"], Calibration).handedness)
    ring = gauges.ring(dialect)
    grid, shift = grid_of(box, ring)
    points = grid.points - shift
    rays = complex(box.lamp.x, box.lamp.y) - points
    swing = _LIGHT**2 / (1 + (np.abs(rays) / (3 * ring.radius)) ** 4)  # Beside the lamp, a step turns the light far.
    grid = dataclasses.replace(grid, light=_LIGHT * np.exp(1j * np.angle(rays)), light_variance=_LIGHT_VARIANCE + swing)
    tips = np.column_stack([xy(ring.probe * np.exp(1j * ring.bearings)), np.full(dialect.ring, ring.probe)])
    facts = MapFacts(cell=grid.cell, gauges=gauges, bend=0, turn_scale=1, wear=_UNMEASURED_WHEELS)
    stored, about["facts"] = ArenaMap(facts, grid, ring, tips, np.zeros((1, 5))).stored()

    places = {place.name: complex(place.x, place.y) for place in box.route.places}
    centres = _renumber_cells(arrays, box.size, list(places.values()))
    labels = KDTree(xy(centres)).query(xy(points.ravel()))[1].reshape(points.shape).astype(np.int16)
    arrays |= stored | _plain_steering(dialect, gauges) | {"centres": xy(centres + shift), "labels": labels}
    about["facts"]["route"] = {"names": list(places), "overlay": [[1, 0], [shift.real, shift.imag]]}


def _renumber_cells(arrays: Arrays, size: tuple[float, float], places: list[complex]) -> np.ndarray:
    """A box's cells lay on a grid, 70 mm from the walls. Now the places' cells come first. Returns their centres."""
    room = np.array(size) - 2 * 70
    shape = (room // 100).astype(int) + 1
    if shape.min() < 2 or shape.prod() != arrays["q"].shape[1]:
        raise ValueError("its modules do not fit its box")
    cells = np.argwhere(np.ones(shape))
    beside = cells[:, None] + [[1, 0], [0, 1], [-1, 0], [0, -1]]
    neighbours = np.where(((beside >= 0) & (beside < shape)).all(axis=2), beside @ [shape[1], 1], -1)
    if "tries" in arrays:  # It counted its moves, which all came out as meant.
        arrays["outcomes"] = np.dstack([np.where(arrays.pop("tries") > 0, neighbours, -1)] * 2)
    centres = (70 + cells * room / (shape - 1)) @ [1, 1j]
    goals = np.abs(centres[:, None] - places).argmin(axis=0)
    centres[goals], order = places, np.append(goals, np.setdiff1d(np.arange(len(cells)), goals))
    numbers = np.append(order.argsort(), -1)  # The last is for no cell.
    arrays["q"] = arrays["q"][:, order]
    arrays["outcomes"], arrays["neighbours"] = numbers[arrays["outcomes"][order]], numbers[neighbours[order]]
    return centres[order]


def _usual_gauges(dialect: Dialect, handedness: float) -> Gauges:
    """For a policy that has no log to measure them by."""
    radius = dialect.radius
    return Gauges(
        closeness=np.linspace(0.15, 0.9, 12).tolist(),
        ranges=(np.linspace(2.1, 1.4, 12) * radius).tolist(),
        command_sense=handedness,
        counter_sense=handedness,
        bearings=np.radians(dialect.bearings).tolist(),
        radius=radius,
        probe=1.55 * radius,
        probe_growth=0.7,
        noise=0.15 * radius,
        delay=0,
        light_delay=0,
        light_strength=_LIGHT,
    )


def _plain_steering(dialect: Dialect, gauges: Gauges) -> Arrays:
    """For a policy that learned no reflexes: turn to the beacon and away from walls, and never drive at a near one."""
    bearings = np.radians(dialect.bearings)[dialect.layout.forward]
    walls = np.cos(bearings - np.linspace(-2, 2, 13)[:, None]).clip(0) ** 6
    corners = np.maximum(walls[:-5], walls[5:])
    obstacles = np.multiply.outer([0, 0.3, 0.6, 1.0], np.vstack([walls, corners]))
    beacons, turns = np.radians(np.arange(-168.75, 180, 22.5)), np.array([0, 0.15, -0.15, 0.5, -0.5, 1, -1])
    # The axes of q are the obstacle, the beacon, the last action and the next.
    seen = obstacles.reshape(-1, 1, 1, 1, len(bearings))
    wanted = beacons.clip(-1, 1)[:, None, None] - (seen * np.sign(bearings)).sum(axis=-1)
    danger = ((seen * np.cos(bearings).clip(0) ** 0.5).max(axis=-1) - 0.25).clip(0) * (1 - np.abs(turns))
    reversal = -np.outer(turns, turns).clip(max=0)
    q = -((gauges.command_sense * turns - wanted) ** 2 + 30 * danger + reversal)
    return {
        "steering_obstacle_map": obstacles,
        "steering_light_map": np.column_stack([np.cos(beacons), np.sin(beacons), 0 * beacons])[None],
        "steering_q": q.astype(np.float32),
        "steering_actions": wheels_for(turns),
    }


_MIGRATIONS = {1: _from_version_1}
VERSION = max(_MIGRATIONS) + 1
