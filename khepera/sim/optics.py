"""What a robot's sensors see, before gains and noise. Each sensor has a vector lane.

Obstacles are moved into the robot's own frame, where single precision is enough and the rays never change.
"""

import math
from typing import Any

import numpy as np

from khepera.sim.geometry import HEIGHT, RADIUS, REFLECTANCE, ends_of, squared_gap
from khepera.sim.nearby import MAY_SHADE, WITHIN_REACH, Nearby, listed
from learning.jit import inner
from learning.lanes import LANES, Lanes, exp2, if_less, load, log2, spread, sqrt, store

RAYS = 5
# A layout holds the sensors' places as unit vectors, and then their rays, with x and y each across the lanes.
LAYOUT_SIZE = 2 * (1 + RAYS) * LANES
_LOG2_OF_20, _LOG2_OF_200 = math.log2(20), math.log2(200)  # mm at which an echo, and a glow, is 1
_FAR = 1e9  # mm, for a ray that hits nothing
_NEAREST_LAMP = 5.0  # A lamp is no point: the light stops growing this near.
SENSOR_HEIGHT = 12.0  # mm above the floor, which is within a few mm on every model
RECESS = 0.01  # mm behind the rim, so that rounding cannot put a sensor inside a wall that it touches
_GLANCES = 9  # rays along which a light sensor looks for lit walls, 20 degrees apart
_OFF_THE_WALL = 0.05  # mm, so that rounding cannot put a point of a wall in its own shadow
_TOUCHING = 1e-5  # A surface that is this share of the way short of the lamp carries it, and casts no shadow.

Pose = tuple[float, float, float, float]  # x, y, and the heading's cosine and sine
Surface = tuple[float, float, float, float, float]  # the ends in the robot's frame, and the radius
Rays = tuple[Lanes, Lanes, Lanes, Lanes]  # origins and unit directions


@inner
def lay_out(body: Any, first: int, count: int, layout: np.ndarray) -> None:
    """For `count` sensors from `first` on. The last of them fills the spare lanes."""
    for lane in range(LANES):
        sensor = first + (lane if lane < count else count - 1)
        for axis in range(2):
            layout[axis * LANES + lane] = body["place"][sensor, axis]
            for ray in range(RAYS):
                layout[(2 + 2 * ray + axis) * LANES + lane] = body["ray"][sensor, ray, axis]


@inner
def echoes(body: Any, pose: Pose, layout: np.ndarray, grid: Nearby, hits: np.ndarray) -> Lanes:
    """The mean over each sensor's rays of what the first surface sends back.

    `hits` is room for the rays' lengths, and then for the reflectances of what they hit.
    """
    surfaces, seen = grid.surfaces, False
    for ray in range(RAYS):
        store(hits, ray * LANES, spread(np.float32(_FAR)))
    for entry in range(*listed(grid, body["x"], body["y"], WITHIN_REACH)):
        row = grid.entries[entry]
        reach = body["radius"] + body["reach"] + surfaces[row, RADIUS]
        if squared_gap(body["x"], body["y"], *ends_of(surfaces, row)) < reach * reach:
            seen, surface = True, _surface_from(pose, surfaces, row)
            for ray in range(RAYS):
                before, at = load(hits, ray * LANES), (RAYS + ray) * LANES
                nearest = _cast(_rays(body, layout, ray), surface, before)
                store(hits, at, if_less(nearest, before, surfaces[row, REFLECTANCE], load(hits, at)))
                store(hits, ray * LANES, nearest)
    total = spread(np.float32(0))
    for ray in range(RAYS if seen else 0):
        distance = load(hits, ray * LANES)
        echo = exp2(body["falloff"] * (_LOG2_OF_20 - log2(distance + body["setback"])))
        total = total + if_less(distance, body["reach"], echo * load(hits, (RAYS + ray) * LANES), 0.0)
    return total * (1 / RAYS)


@inner
def glows(body: Any, pose: Pose, layout: np.ndarray, grid: Nearby) -> Lanes:
    """The lamp's light on each sensor, where 1 is facing it from 200 mm."""
    return _lamplight(body, pose, _rays(body, layout, RAYS // 2), grid, False)


@inner
def reflections(body: Any, pose: Pose, layout: np.ndarray, grid: Nearby) -> Lanes:
    """The lamp's light on the matt surfaces that each sensor sees, times their reflectance. It bounces only once."""
    x, y, looks_x, looks_y = _rays(body, layout, RAYS // 2)
    total, weights = spread(np.float32(0)), 0.0
    for glance in range(_GLANCES):
        angle = math.pi * ((glance + 0.5) / _GLANCES - 0.5)
        cos, sin = math.cos(angle), math.sin(angle)
        surface, reflectance = _first_surface(
            pose, (x, y, cos * looks_x - sin * looks_y, sin * looks_x + cos * looks_y), grid
        )
        weight = cos ** body["focus"]
        total = total + weight * reflectance * _lamplight(body, pose, surface, grid, True)
        weights += weight
    return total / weights


@inner
def _first_surface(pose: Pose, rays: Rays, grid: Nearby) -> tuple[Rays, Lanes]:
    """Where each ray ends, with the normal there, and the reflectance. A ray that hits nothing has none."""
    x, y, dx, dy = rays
    nearest, reflectance, normal_x, normal_y = spread(np.float32(_FAR)), spread(np.float32(0)), dx, dy
    for row in range(len(grid.surfaces)):
        x0, y0, x1, y1, radius = surface = _surface_from(pose, grid.surfaces, row)
        distance = _cast(rays, surface, nearest)
        # A face has only the first term, and a post only the second.
        normal_x = if_less(distance, nearest, y0 - y1 + radius * (x + distance * dx - x0), normal_x)
        normal_y = if_less(distance, nearest, x1 - x0 + radius * (y + distance * dy - y0), normal_y)
        reflectance, nearest = if_less(distance, nearest, grid.surfaces[row, REFLECTANCE], reflectance), distance
    length = sqrt(normal_x * normal_x + normal_y * normal_y + 1e-18)
    length = if_less(normal_x * dx + normal_y * dy, 0.0, length, 0.0 - length)
    nearest = nearest - _OFF_THE_WALL
    return (x + nearest * dx, y + nearest * dy, normal_x / length, normal_y / length), reflectance


@inner
def _lamplight(body: Any, pose: Pose, points: Rays, grid: Nearby, on_walls: bool) -> Lanes:
    """On points that each face some way: the sensors, or points of walls, which anything may shade."""
    x, y, looks_x, looks_y = points
    lamp_x, lamp_y = _seen_from(pose, body["lamp_x"], body["lamp_y"])
    to_x, to_y = lamp_x - x, lamp_y - y
    distance = sqrt(to_x * to_x + to_y * to_y + 1e-18)
    to_x, to_y = to_x / distance, to_y / distance

    lit, far = spread(np.float32(1)), spread(np.float32(_FAR))
    first, last = (grid.firsts[-1], len(grid.entries)) if on_walls else listed(grid, body["x"], body["y"], MAY_SHADE)
    for entry in range(first, last):
        row = grid.entries[entry]
        free = _cast((x, y, to_x, to_y), _surface_from(pose, grid.surfaces, row), far)
        # A ray climbs from the sensor to the lamp, and is below the obstacle's top for this share of its way.
        below = (grid.surfaces[row, HEIGHT] - SENSOR_HEIGHT) / (body["lamp_height"] - SENSOR_HEIGHT)
        lit = if_less(free, distance * (below if below < 1 - _TOUCHING else 1 - _TOUCHING), 0.0, lit)

    facing = to_x * looks_x + to_y * looks_y
    fading = body["light_falloff"] * (_LOG2_OF_200 - log2(if_less(distance, _NEAREST_LAMP, _NEAREST_LAMP, distance)))
    focus = 1.0 if on_walls else body["focus"]
    glow = if_less(0.0, facing, exp2(fading + focus * log2(if_less(0.0, facing, facing, 1.0))), 0.0)
    back_x, back_y = _seen_from((0.0, 0.0, pose[2], pose[3]), -body["beam"][0], -body["beam"][1])
    glow = if_less(to_x * back_x + to_y * back_y, body["beam_edge"], 0.0, glow)
    return glow * lit


@inner
def _seen_from(pose: Pose, x: float, y: float) -> tuple[float, float]:
    x, y = x - pose[0], y - pose[1]
    return pose[2] * x + pose[3] * y, pose[2] * y - pose[3] * x


@inner
def _surface_from(pose: Pose, surfaces: np.ndarray, row: int) -> Surface:
    x0, y0, x1, y1 = ends_of(surfaces, row)
    (x0, y0), (x1, y1) = _seen_from(pose, x0, y0), _seen_from(pose, x1, y1)
    return x0, y0, x1, y1, surfaces[row, RADIUS]


@inner
def _rays(body: Any, layout: np.ndarray, ray: int) -> Rays:
    radius = body["radius"] - RECESS
    x, y, at = radius * load(layout, 0), radius * load(layout, LANES), (2 + 2 * ray) * LANES
    return x, y, load(layout, at), load(layout, at + LANES)


@inner
def _cast(rays: Rays, surface: Surface, nearest: Lanes) -> Lanes:
    """The distance to the surface, for the rays that meet it before `nearest`."""
    (x, y, dx, dy), (x0, y0, x1, y1, radius) = rays, surface
    to_x, to_y = x0 - x, y0 - y
    aside = to_x * dy - to_y * dx
    if radius > 0:
        ahead = to_x * dx + to_y * dy
        distance = ahead - sqrt(radius * radius - aside * aside)  # NaN for a ray that misses
        distance = if_less(distance, 0.0, 0.0, distance)
        return if_less(0.0, ahead, if_less(distance, nearest, distance, nearest), nearest)
    inverse = 1.0 / (dx * (y1 - y0) - dy * (x1 - x0))
    distance, share = (to_x * (y1 - y0) - to_y * (x1 - x0)) * inverse, aside * inverse
    # A parallel ray gives infinity or NaN, and neither is less than `nearest`.
    nearer = if_less(distance, 0.0, nearest, if_less(distance, nearest, distance, nearest))
    return if_less(share * (1.0 - share), 0.0, nearest, nearer)
