"""Kernels that move round robots among walls and posts, and read their sensors.

Lengths are in mm and angles in radians, counter-clockwise. A *body* is one robot's record, from `body.py`.
"""

import math
from typing import Any

import numpy as np

from khepera.sim.geometry import RADIUS, ends_of, from_segment
from khepera.sim.nearby import WITHIN_REACH, Nearby, listed
from khepera.sim.optics import LAYOUT_SIZE, RAYS, echoes, glows, lay_out, reflections
from learning.jit import inner, kernel
from learning.lanes import LANES, store

_GOLDEN = np.uint64(0x9E3779B97F4A7C15)  # the stride of SplitMix64
_SUBSTEPS = 5  # at least; a fast robot takes more, so that it cannot jump a wall
_PUSHES = 4  # out of the surfaces that a substep ran into. A robot that is still not free is wedged, and stays put.
_SKIN = 1e-6  # mm that a robot is kept off a surface, against rounding
_TETHER_HEIGHT = 500.0  # mm above the floor, from which it hangs
_DRAG = 0.3  # share of the rim's friction that twists the robot, against the grip of its wheels. It is a guess.


@inner
def _draw(body: Any, count: int, normals: np.ndarray) -> None:
    """Each robot has its own stream. A draw depends only on its place in it, so that many are made at once."""
    position = body["random"]
    for index in range(count):
        normals[index] = _normal(position + np.uint64(index + 1) * _GOLDEN)
    body["random"] = position + np.uint64(count) * _GOLDEN


@inner
def _normal(word: np.uint64) -> float:
    """Nearly Gaussian: four uniform draws out of one SplitMix64 word."""
    word = (word ^ (word >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    word = (word ^ (word >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    word ^= word >> np.uint64(31)
    pairs = (word & np.uint64(0x0000FFFF0000FFFF)) + (word >> np.uint64(16) & np.uint64(0x0000FFFF0000FFFF))
    total = np.int64((pairs & np.uint64(0xFFFFFFFF)) + (pairs >> np.uint64(32)))
    return (total / 65535.0 - 2.0) * math.sqrt(3.0)


@inner
def _bring_wanderers(body: Any, grid: Nearby) -> None:
    """They are the grid's first surfaces, and stand elsewhere for each robot."""
    for post in range(body["wanderer_count"]):
        for column in range(4):
            grid.surfaces[post, column] = body["wanderers"][post, column % 2]


@inner
def _nearest(x: float, y: float, limit: float, grid: Nearby) -> tuple[float, float, float]:
    """The distance to the nearest surface, if it is under `limit`, and the unit vector away from it."""
    away_x, away_y = 0.0, 0.0
    for entry in range(*listed(grid, x, y, WITHIN_REACH)):
        dx, dy = from_segment(x, y, *ends_of(grid.surfaces, grid.entries[entry]))
        radius = grid.surfaces[grid.entries[entry], RADIUS]
        if dx * dx + dy * dy < (limit + radius) * (limit + radius):
            distance = math.sqrt(dx * dx + dy * dy) + 1e-12
            limit, away_x, away_y = distance - radius, dx / distance, dy / distance
    return limit, away_x, away_y


@inner
def _slide(body: Any, dx: float, dy: float, grid: Nearby) -> float:
    """Move by (dx, dy), or as far along what is in the way as friction allows. Return the room that is left."""
    x, y = body["x"] + dx, body["y"] + dy
    for push in range(_PUSHES):
        gap, away_x, away_y = _nearest(x, y, 2 * body["radius"], grid)
        depth = body["radius"] - gap
        if depth <= 0.0:
            body["x"], body["y"] = x, y
            return -depth
        body["touched"] = True
        along = dy * away_x - dx * away_y
        held = 0.0 if push else math.copysign(min(abs(along), body["friction"] * depth), along)
        x += (depth + _SKIN) * away_x + held * away_y
        y += (depth + _SKIN) * away_y - held * away_x
        body["heading"] += _DRAG * held / body["radius"]
    return 0.0


@inner
def _turned(cos: float, sin: float, angle: float) -> tuple[float, float]:
    """By series, which is quicker than the library and as good for the half turn of a substep."""
    square = angle * angle
    along = 1.0 - square * (1 / 2 - square * (1 / 24 - square * (1 / 720)))
    across = angle * (1.0 - square * (1 / 6 - square * (1 / 120 - square * (1 / 5040))))
    return cos * along - sin * across, sin * along + cos * across


@kernel
def move(bodies: np.ndarray, speeds: np.ndarray, seconds: float, grid: Nearby) -> None:
    """Drive each robot at its (left, right) speeds, in pulses per second. Wheels that slip keep counting."""
    slips = np.empty(2)
    for index in range(len(bodies)):
        body = bodies[index]
        _bring_wanderers(body, grid)
        left, right = speeds[index, 0], speeds[index, 1]
        if body["swapped"]:
            left, right = right, left
        left_now, right_now = body["speed"][0], body["speed"][1]
        fastest = max(abs(left), abs(right), abs(left_now), abs(right_now)) * body["mm_per_pulse"]
        substeps = max(_SUBSTEPS, int(3.0 * fastest * seconds / body["radius"]))
        interval = seconds / substeps
        catch_up = 1.0 - math.exp(-(interval / max(body["lag"], 1e-9)))
        _draw(body, 2, slips)
        half = 0.0 if body["fallen"] or body["held"] > seconds / 2 else body["mm_per_pulse"] * interval / 2.0
        body["held"] -= seconds
        left_mm = half * body["wheel_size"][0] * (1.0 + body["slip"] * slips[0])
        right_mm = half * body["wheel_size"][1] * (1.0 + body["slip"] * slips[1])
        cos, sin = math.cos(body["heading"]), math.sin(body["heading"])
        room, body["touched"] = 0.0, body["fallen"]
        for _ in range(substeps):
            left_now += catch_up * (left - left_now)
            right_now += catch_up * (right - right_now)
            body["counter"][0] += left_now * interval
            body["counter"][1] += right_now * interval
            advance = left_now * left_mm + right_now * right_mm
            half_turn = (right_now * right_mm - left_now * left_mm) / body["base"]
            cos, sin = _turned(cos, sin, half_turn)
            dx, dy = advance * cos, advance * sin
            cos, sin = _turned(cos, sin, half_turn)
            body["heading"] += 2.0 * half_turn
            room -= abs(advance)
            if room < 0.0:
                room = _slide(body, dx, dy, grid)
                if body["touched"]:
                    cos, sin = math.cos(body["heading"]), math.sin(body["heading"])
            else:
                body["x"], body["y"] = body["x"] + dx, body["y"] + dy
        body["speed"][0], body["speed"][1] = left_now, right_now


@kernel
def drag(bodies: np.ndarray, x: float, y: float, pull: float, twist: float, seconds: float, grid: Nearby) -> None:
    """Let a tether that hangs from above (x, y) act on each robot. Only wheels that turn give way to it."""
    for index in range(len(bodies)):
        body = bodies[index]
        if not body["fallen"] and body["held"] < -seconds / 2:
            _bring_wanderers(body, grid)
            travel = (abs(body["speed"][0]) + abs(body["speed"][1])) / 2 * body["mm_per_pulse"] * seconds
            dx, dy = x - body["x"], y - body["y"]
            share = min(pull * travel, body["radius"] / 3) / math.sqrt(dx * dx + dy * dy + _TETHER_HEIGHT**2)
            _slide(body, share * dx, share * dy, grid)
            body["heading"] -= body["heading"] * twist / 360 * travel / 1000


@kernel
def gaps_to(bodies: np.ndarray, points: np.ndarray, gaps: np.ndarray) -> None:
    """Fill in the distance from each rim to each point. Judges ask at every step, where NumPy's calls would add up."""
    for index in range(len(bodies)):
        for point in range(len(points)):
            dx, dy = bodies[index]["x"] - points[point, 0], bodies[index]["y"] - points[point, 1]
            gaps[index, point] = math.sqrt(dx * dx + dy * dy) - bodies[index]["radius"]


@kernel
def sense(bodies: np.ndarray, grid: Nearby, proximity: np.ndarray, light: np.ndarray, reflected: float | None) -> None:
    """Fill in each robot's raw readings. All have their sensors placed and aimed like the first one's.

    `reflected` is the arena's `reflected_light`. With None in place of 0, that part is not even compiled.
    """
    layout, hits = np.empty(LAYOUT_SIZE, np.float32), np.zeros(2 * RAYS * LANES, np.float32)
    echo, glow, normals = np.empty(LANES, np.float32), np.empty(LANES, np.float32), np.empty(2 * LANES)
    sensors = len(bodies[0]["gain"]) if len(bodies) else 0
    for first in range(0, sensors, LANES):
        count = min(LANES, sensors - first)
        lay_out(bodies[0], first, count, layout)
        for index in range(len(bodies)):
            body = bodies[index]
            pose = body["x"], body["y"], math.cos(body["heading"]), math.sin(body["heading"])
            _bring_wanderers(body, grid)
            store(echo, 0, echoes(body, pose, layout, grid, hits))
            lamplight = glows(body, pose, layout, grid)
            if reflected is not None:
                lamplight = lamplight + reflected * reflections(body, pose, layout, grid)
            store(glow, 0, lamplight)
            _draw(body, 2 * LANES if count > LANES // 2 else LANES, normals)
            strength, cutoff, quantum, ceiling = body["strength"], body["cutoff"], body["quantum"], body["ceiling"]
            least_noise, signal_noise, light_noise = body["noise"], body["signal_noise"], body["light_noise"]
            power, room_light = body["lamp_power"] * body["light_strength"], body["room_light"]
            for lane in range(count):
                sensor = np.uint64(first + lane)
                signal = max(0.0, body["gain"][sensor] * strength * echo[lane] - cutoff)
                noise = (least_noise + min(signal_noise, 0.2 * signal)) * normals[lane]
                reading = min(max(body["floor"][sensor] + signal + noise, 0.0), ceiling)
                proximity[index, sensor] = np.rint(reading / quantum) * quantum

                reading = body["dark"][sensor] - body["light_gain"][sensor] * (power * glow[lane] + room_light[sensor])
                reading = min(max(max(reading, body["saturated"]) + light_noise * normals[count + lane], 0.0), ceiling)
                light[index, sensor] = np.rint(ceiling - reading if body["rises"] else reading)
