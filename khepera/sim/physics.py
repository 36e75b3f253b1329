"""Kernels that move round robots among walls and posts, and read their sensors.

Lengths are in mm and angles in radians, counter-clockwise. A wall is a row (x0, y0, x1, y1), a post a row
(x, y, radius). A robot is one record of `body_dtype`, which also holds the lamp that is lit in its trial.
"""

import math
from typing import Any

import numpy as np

from learning.jit import kernel

RAYS = 5
_SUBSTEPS = 5
_NEAREST_LAMP = 5.0  # A lamp is no point: the light stops growing this near.


def body_dtype(sensors: int) -> np.dtype:
    scalars = (
        "x y heading radius base lag slip mm_per_pulse strength setback falloff cutoff reach ceiling quantum "
        "floor_sensors noise signal_noise light_strength light_falloff focus saturated light_noise "
        "lamp_x lamp_y lamp_power room_light"
    )
    per_wheel = "speed pending counter wheel_size"
    per_sensor = "gain floor light_gain dark"
    return np.dtype(
        [
            ("random", "u8"),
            *((name, "f8") for name in scalars.split()),
            *((name, "f8", (2,)) for name in per_wheel.split()),
            *((name, "f8", (sensors,)) for name in per_sensor.split()),
            # A shaded lamp lights the directions whose dot product with `beam` is at least `beam_edge`.
            ("beam", "f8", (2,)),
            ("beam_edge", "f8"),
            # Unit vectors in the robot's own frame.
            ("place", "f8", (sensors, 2)),
            ("ray", "f8", (sensors, RAYS, 2)),
            *((name, "?") for name in ("touched", "delayed", "swapped", "rises")),
        ],
        align=True,
    )


@kernel
def _normal(body: Any) -> float:
    """Nearly Gaussian: four uniform draws out of one SplitMix64 word. Each robot has its own stream."""
    body.random += np.uint64(0x9E3779B97F4A7C15)
    word = body.random
    word = (word ^ (word >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    word = (word ^ (word >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    word ^= word >> np.uint64(31)
    total = 0.0
    for shift in (0, 16, 32, 48):
        total += (word >> np.uint64(shift)) & np.uint64(0xFFFF)
    return (total / 65535.0 - 2.0) * math.sqrt(3.0)


@kernel
def clearance(x: float, y: float, walls: np.ndarray, posts: np.ndarray) -> float:
    """Distance from a point to the nearest surface."""
    nearest_squared = math.inf
    for wall in range(len(walls)):
        along_x, along_y = walls[wall, 2] - walls[wall, 0], walls[wall, 3] - walls[wall, 1]
        dx, dy = x - walls[wall, 0], y - walls[wall, 1]
        share = min(1.0, max(0.0, (dx * along_x + dy * along_y) / (along_x**2 + along_y**2 + 1e-12)))
        nearest_squared = min(nearest_squared, (dx - share * along_x) ** 2 + (dy - share * along_y) ** 2)
    nearest = math.sqrt(nearest_squared)
    for post in range(len(posts)):
        centre = math.sqrt((x - posts[post, 0]) ** 2 + (y - posts[post, 1]) ** 2)
        nearest = min(nearest, centre - posts[post, 2])
    return nearest


@kernel
def clearances(bodies: np.ndarray, walls: np.ndarray, posts: np.ndarray) -> np.ndarray:
    gaps = np.empty(len(bodies))
    for index in range(len(bodies)):
        gaps[index] = clearance(bodies[index].x, bodies[index].y, walls, posts) - bodies[index].radius
    return gaps


@kernel
def _cast(x: float, y: float, dx: float, dy: float, walls: np.ndarray, posts: np.ndarray) -> float:
    """Distance along a unit ray to the first surface."""
    nearest = math.inf
    for wall in range(len(walls)):
        along_x, along_y = walls[wall, 2] - walls[wall, 0], walls[wall, 3] - walls[wall, 1]
        to_x, to_y = walls[wall, 0] - x, walls[wall, 1] - y
        cross = dx * along_y - dy * along_x
        if abs(cross) > 1e-12:
            distance = (to_x * along_y - to_y * along_x) / cross
            if 0.0 <= distance < nearest and 0.0 <= (to_x * dy - to_y * dx) / cross <= 1.0:
                nearest = distance
    for post in range(len(posts)):
        to_x, to_y = posts[post, 0] - x, posts[post, 1] - y
        ahead = to_x * dx + to_y * dy
        half_chord_squared = posts[post, 2] ** 2 - (to_x * dy - to_y * dx) ** 2
        if ahead > 0.0 and half_chord_squared > 0.0:
            nearest = min(nearest, max(0.0, ahead - math.sqrt(half_chord_squared)))
    return nearest


@kernel
def move(bodies: np.ndarray, speeds: np.ndarray, seconds: float, walls: np.ndarray, posts: np.ndarray) -> None:
    """Drive each robot at its (left, right) speeds, in pulses per second. Blocked wheels keep counting."""
    interval = seconds / _SUBSTEPS
    for index in range(len(bodies)):
        body = bodies[index]
        left, right = speeds[index, 0], speeds[index, 1]
        if body.swapped:
            left, right = right, left
        if body.delayed:
            left, body.pending[0] = body.pending[0], left
            right, body.pending[1] = body.pending[1], right
        catch_up = 1.0 - math.exp(-interval / max(body.lag, 1e-9))
        left_mm = body.mm_per_pulse * body.wheel_size[0] * (1.0 + body.slip * _normal(body)) * interval
        right_mm = body.mm_per_pulse * body.wheel_size[1] * (1.0 + body.slip * _normal(body)) * interval
        room = clearance(body.x, body.y, walls, posts) - body.radius
        body.touched = False
        for _ in range(_SUBSTEPS):
            body.speed[0] += catch_up * (left - body.speed[0])
            body.speed[1] += catch_up * (right - body.speed[1])
            body.counter[0] += body.speed[0] * interval
            body.counter[1] += body.speed[1] * interval
            advance = (body.speed[0] * left_mm + body.speed[1] * right_mm) / 2.0
            turn = (body.speed[1] * right_mm - body.speed[0] * left_mm) / body.base
            x = body.x + advance * math.cos(body.heading + turn / 2.0)
            y = body.y + advance * math.sin(body.heading + turn / 2.0)
            body.heading += turn
            room -= abs(advance)
            if room < 0.0 and clearance(x, y, walls, posts) < body.radius:
                body.touched = True
            else:
                body.x, body.y = x, y


@kernel
def sense(bodies: np.ndarray, walls: np.ndarray, posts: np.ndarray, proximity: np.ndarray, light: np.ndarray) -> None:
    """Fill in each robot's raw readings."""
    for index in range(len(bodies)):
        body = bodies[index]
        cos, sin = math.cos(body.heading), math.sin(body.heading)
        something_near = clearance(body.x, body.y, walls, posts) < body.radius + body.reach
        for sensor in range(len(body.gain)):
            x = body.x + body.radius * (cos * body.place[sensor, 0] - sin * body.place[sensor, 1])
            y = body.y + body.radius * (sin * body.place[sensor, 0] + cos * body.place[sensor, 1])

            echo = 0.0
            for ray in range(RAYS if something_near else 0):
                ahead, aside = body.ray[sensor, ray, 0], body.ray[sensor, ray, 1]
                distance = _cast(x, y, cos * ahead - sin * aside, sin * ahead + cos * aside, walls, posts)
                if distance < body.reach:
                    echo += (20.0 / (distance + body.setback)) ** body.falloff / RAYS
            signal = max(0.0, body.gain[sensor] * body.strength * echo - body.cutoff)
            noise = body.noise + min(body.signal_noise, 0.2 * signal)
            reading = min(max(body.floor[sensor] + signal + noise * _normal(body), 0.0), body.ceiling)
            proximity[index, sensor] = round(reading / body.quantum) * body.quantum

            distance = max(math.sqrt((body.lamp_x - x) ** 2 + (body.lamp_y - y) ** 2), 1e-9)
            dx, dy = (body.lamp_x - x) / distance, (body.lamp_y - y) / distance
            ahead, aside = body.ray[sensor, RAYS // 2, 0], body.ray[sensor, RAYS // 2, 1]
            facing = dx * (cos * ahead - sin * aside) + dy * (sin * ahead + cos * aside)
            glow = 0.0
            in_beam = -dx * body.beam[0] - dy * body.beam[1] >= body.beam_edge
            if facing > 0.0 and in_beam and _cast(x, y, dx, dy, walls, posts) >= distance - 1e-6:
                fading = (200.0 / max(distance, _NEAREST_LAMP)) ** body.light_falloff
                glow = body.lamp_power * body.light_strength * fading * facing**body.focus
            reading = max(body.dark[sensor] - body.light_gain[sensor] * (glow + body.room_light), body.saturated)
            reading = min(max(reading + body.light_noise * _normal(body), 0.0), body.ceiling)
            light[index, sensor] = round(body.ceiling - reading if body.rises else reading)
