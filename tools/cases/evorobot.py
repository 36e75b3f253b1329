"""A world whose readings are looked up in the tables that S. Nolfi and colleagues sampled for Evorobot.

The wall was sampled as if endless. A face that ends, or is partly hidden, gives the share of that reading which the
sensor's rays find on it. The tables are a Khepera I's, so the robot must be one.
"""

import functools
import math
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from khepera.sim.geometry import HEIGHT, RADIUS, squared_gap
from khepera.sim.nearby import MAY_SHADE, WITHIN_REACH, Nearby, listed
from khepera.sim.optics import RAYS, SENSOR_HEIGHT
from khepera.sim.world import World
from learning.jit import inner, kernel

RADII = {"round": 27.0, "small": 12.5}  # of the sampled cylinders, in mm
_SHADOW, _LIGHT_NOISE = 34.0, 10.0  # the light table's mean and deviation, facing away from the lamp
_NOTHING = (0.5, 4.5)  # mean and deviation that, clipped at 0, give the readings with nothing in view
_FALLOFF = 1.82  # beyond the table's last row
_SMALL_POST = sum(RADII.values()) / 2  # A post under this radius is most like the small cylinder.


class Table(NamedTuple):
    gaps: np.ndarray  # mm from the rim
    headings: np.ndarray  # radians that the robot has turned to the left of the object
    values: np.ndarray  # (gap, heading, sensor)


def read_table(path: Path) -> Table:
    header, *lines = path.read_text().splitlines()
    sensors, angles, count, first, step = map(int, header.split())
    values = np.loadtxt(lines, comments=["TURN", "END"]).reshape(count, angles, sensors)
    return Table(first + step * np.arange(count, dtype=float), np.arange(angles) * 2 * np.pi / angles, values)


def raw_light(values: np.ndarray) -> np.ndarray:
    """The table is inverted and rescaled. This way back is inferred, not documented."""
    return 500 * (1 - values / 1024)


@functools.cache
def sampled_world(folder: Path) -> type[World]:
    wall, light, small, large = (
        read_table(Path(folder, f"{name}.sam")) for name in ("wall", "light", "small", "round")
    )
    saturated = raw_light(light.values.max())

    class SampledWorld(World):
        def sense(self) -> None:
            proximity = self._random.normal(*_NOTHING, self.proximity.shape).clip(0)
            _echoes(self.bodies, self.grid, wall, small, large, proximity)
            self.proximity[:] = proximity.clip(0, 1023)
            values = self._random.normal(0, _LIGHT_NOISE, self.light.shape)
            _glows(self.bodies, self.grid, light, values)
            self.light[:] = (raw_light(values) - self.arena.room_light).round().clip(saturated)

    return SampledWorld


@inner
def _cell(table: Table, gap: float, turned: float) -> tuple[int, int]:
    row = round((gap - table.gaps[0]) / (table.gaps[1] - table.gaps[0]))
    return min(max(row, 0), len(table.gaps) - 1), round(turned / table.headings[1]) % len(table.headings)


@inner
def _turned(body: Any, x: float, y: float) -> tuple[float, float]:
    cos, sin = math.cos(body["heading"]), math.sin(body["heading"])
    return cos * x - sin * y, sin * x + cos * y


@inner
def _origin(body: Any, sensor: int) -> tuple[float, float]:
    x, y = _turned(body, body["place"][sensor, 0], body["place"][sensor, 1])
    return body["x"] + body["radius"] * x, body["y"] + body["radius"] * y


@inner
def _crossing(x: float, y: float, dx: float, dy: float, walls: np.ndarray, wall: int) -> tuple[float, bool]:
    """How many (dx, dy) it is to the face's line, or infinity, and whether the face itself is there."""
    to_x, to_y = walls[wall, 0] - x, walls[wall, 1] - y
    along_x, along_y = walls[wall, 2] - walls[wall, 0], walls[wall, 3] - walls[wall, 1]
    cross = dx * along_y - dy * along_x
    distance, share = (to_x * along_y - to_y * along_x) / cross, (to_x * dy - to_y * dx) / cross
    return (distance, 0 <= share <= 1) if distance > 0 else (math.inf, False)


@kernel
def _echoes(bodies: np.ndarray, grid: Nearby, flat: Table, small: Table, large: Table, readings: np.ndarray) -> None:
    walls, reach = grid.surfaces, flat.gaps[-1] + 1
    faces, lengths, rays = np.empty(len(walls), np.int64), np.empty(RAYS), np.empty((RAYS, 2))
    hit = np.empty(RAYS, np.int64)
    for index in range(len(bodies)):
        body, count = bodies[index], 0
        first, last = listed(grid, body["x"], body["y"], WITHIN_REACH)
        for entry in range(first, last):
            wall = grid.entries[entry]
            if walls[wall, RADIUS] == 0:
                x0, y0, x1, y1 = walls[wall, 0], walls[wall, 1], walls[wall, 2], walls[wall, 3]
                faces[count] = wall
                count += squared_gap(body["x"], body["y"], x0, y0, x1, y1) < (body["radius"] + reach) ** 2
                continue
            post = walls[wall, 2:5]
            dx, dy, table = post[0] - body["x"], post[1] - body["y"], small if post[2] < _SMALL_POST else large
            gap = math.hypot(dx, dy) - post[2] - body["radius"]
            if gap < reach:
                row, column = _cell(table, gap, body["heading"] - math.atan2(dy, dx))
                for sensor in range(readings.shape[1]):
                    readings[index, sensor] = max(readings[index, sensor], table.values[row, column, sensor])
        for sensor in range(readings.shape[1] if count else 0):
            (x, y), total = _origin(body, sensor), 0.0
            for ray in range(RAYS):
                rays[ray, 0], rays[ray, 1] = _turned(body, body["ray"][sensor, ray, 0], body["ray"][sensor, ray, 1])
                lengths[ray], hit[ray] = math.inf, -1
                for face in range(count):
                    distance, there = _crossing(x, y, rays[ray, 0], rays[ray, 1], walls, faces[face])
                    if there and distance < lengths[ray]:
                        lengths[ray], hit[ray] = distance, faces[face]
            for ray in range(RAYS):
                wall = hit[ray]
                if wall >= 0:
                    endless = 0.0
                    for other in range(RAYS):
                        endless += _crossing(x, y, rays[other, 0], rays[other, 1], walls, wall)[0] ** -2
                    total += lengths[ray] ** -2 / endless * _endless_wall(body, sensor, walls, wall, flat)
            readings[index, sensor] = max(readings[index, sensor], total)


@inner
def _endless_wall(body: Any, sensor: int, walls: np.ndarray, wall: int, table: Table) -> float:
    normal_x, normal_y = walls[wall, 1] - walls[wall, 3], walls[wall, 2] - walls[wall, 0]
    x, y = _origin(body, sensor)
    side = math.copysign(1.0, (walls[wall, 0] - x) * normal_x + (walls[wall, 1] - y) * normal_y)
    distance = (walls[wall, 0] - body["x"]) * normal_x + (walls[wall, 1] - body["y"]) * normal_y
    gap = side * distance / math.hypot(normal_x, normal_y) - body["radius"]
    row, column = _cell(table, gap, body["heading"] - math.atan2(side * normal_y, side * normal_x))
    return table.values[row, column, sensor]


@kernel
def _glows(bodies: np.ndarray, grid: Nearby, table: Table, values: np.ndarray) -> None:
    """`values` comes in holding noise, which makes up for what fading takes out of the table's own."""
    for index in range(len(bodies)):
        body = bodies[index]
        dx, dy = body["lamp_x"] - body["x"], body["lamp_y"] - body["y"]
        gap = math.hypot(dx, dy) - body["radius"]
        row, column = _cell(table, gap, body["heading"] - math.atan2(dy, dx))
        fading = body["lamp_power"] * (table.gaps[-1] / max(gap, table.gaps[-1])) ** _FALLOFF
        for sensor in range(values.shape[1]):
            share = 0.0 if _is_shaded(body, sensor, grid) else fading
            noise = values[index, sensor] * math.sqrt(max(1 - share * share, 0.0))
            values[index, sensor] = _SHADOW + share * (table.values[row, column, sensor] - _SHADOW) + noise


@inner
def _is_shaded(body: Any, sensor: int, grid: Nearby) -> bool:
    walls, (x, y) = grid.surfaces, _origin(body, sensor)
    first, last = listed(grid, body["x"], body["y"], MAY_SHADE)
    for entry in range(first, last):
        wall = grid.entries[entry]
        below = min((walls[wall, HEIGHT] - SENSOR_HEIGHT) / (body["lamp_height"] - SENSOR_HEIGHT), 0.9999)
        dx, dy = body["lamp_x"] - x, body["lamp_y"] - y
        if walls[wall, RADIUS] == 0:
            share, there = _crossing(x, y, dx, dy, walls, wall)
            if there and share < below:
                return True
        elif (
            squared_gap(walls[wall, 0], walls[wall, 1], x, y, x + below * dx, y + below * dy) < walls[wall, RADIUS] ** 2
        ):
            return True
    return False
