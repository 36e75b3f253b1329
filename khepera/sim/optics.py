"""What a robot's sensors see, before gains and noise. Each sensor has a vector lane.

Obstacles are moved into the robot's own frame, where single precision is enough and the rays never change. One that is
out of reach, or off the way to the lamp, costs a single test.
"""

import math
from typing import Any

import numpy as np

from learning.jit import inner
from learning.lane_powers import exp2, log2
from learning.lanes import LANES, Lanes, if_less, load, spread, sqrt, store

RAYS = 5
# A layout holds the sensors' places as unit vectors, and then their rays, with x and y each across the lanes.
LAYOUT_SIZE = 2 * (1 + RAYS) * LANES
_LOG2_OF_20, _LOG2_OF_200 = math.log2(20), math.log2(200)  # mm at which an echo, and a glow, is 1
_FAR = 1e9  # mm, for a ray that hits nothing
_NEAREST_LAMP = 5.0  # A lamp is no point: the light stops growing this near.
_TOUCHING = 1e-5  # A surface that is this share of the way short of the lamp carries it, and casts no shadow.

Pose = tuple[float, float, float, float]  # x, y, and the heading's cosine and sine
Rays = tuple[Lanes, Lanes, Lanes, Lanes]  # origins and unit directions


@inner
def lay_out(body: Any, first: int, count: int, layout: np.ndarray) -> None:
    """For `count` sensors from `first` on. The last of them fills the spare lanes."""
    for lane in range(LANES):
        sensor = first + (lane if lane < count else count - 1)
        for axis in range(2):
            layout[axis * LANES + lane] = body.place[sensor, axis]
            for ray in range(RAYS):
                layout[(2 + 2 * ray + axis) * LANES + lane] = body.ray[sensor, ray, axis]


@inner
def squared_gap(x: float, y: float, along_x: float, along_y: float) -> float:
    """From a point to the segment that runs from the origin to `along`."""
    share = (x * along_x + y * along_y) / (along_x * along_x + along_y * along_y + 1e-12)
    share = 0.0 if share < 0.0 else 1.0 if share > 1.0 else share
    x, y = x - share * along_x, y - share * along_y
    return x * x + y * y


@inner
def echoes(body: Any, pose: Pose, layout: np.ndarray, walls: np.ndarray, posts: np.ndarray, hits: np.ndarray) -> Lanes:
    """The mean over each sensor's rays of what the first surface sends back. `hits` is room for the rays' lengths."""
    reach, seen = body.radius + body.reach, False
    for ray in range(RAYS):
        store(hits, ray * LANES, spread(np.float32(_FAR)))
    for wall in range(len(walls)):
        x0, y0, x1, y1 = walls[wall, 0], walls[wall, 1], walls[wall, 2], walls[wall, 3]
        if squared_gap(body.x - x0, body.y - y0, x1 - x0, y1 - y0) < reach * reach:
            seen, start, end = True, _seen_from(pose, x0, y0), _seen_from(pose, x1, y1)
            for ray in range(RAYS):
                store(hits, ray * LANES, _to_wall(_rays(body, layout, ray), start, end, load(hits, ray * LANES)))
    for post in range(len(posts)):
        (x, y), radius = _seen_from(pose, posts[post, 0], posts[post, 1]), posts[post, 2]
        if x * x + y * y < (reach + radius) * (reach + radius):
            seen = True
            for ray in range(RAYS):
                store(hits, ray * LANES, _to_post(_rays(body, layout, ray), x, y, radius, load(hits, ray * LANES)))
    total = spread(np.float32(0))
    for ray in range(RAYS if seen else 0):
        distance = load(hits, ray * LANES)
        echo = exp2(body.falloff * (_LOG2_OF_20 - log2(distance + body.setback)))
        total = total + if_less(distance, body.reach, echo, 0.0)
    return total * (1 / RAYS)


@inner
def glows(body: Any, pose: Pose, layout: np.ndarray, walls: np.ndarray, posts: np.ndarray) -> Lanes:
    """The lamp's light on each sensor, where 1 is facing it from 200 mm."""
    x, y, looks_x, looks_y = _rays(body, layout, RAYS // 2)
    lamp_x, lamp_y = _seen_from(pose, body.lamp_x, body.lamp_y)
    to_x, to_y = lamp_x - x, lamp_y - y
    distance = sqrt(to_x * to_x + to_y * to_y + 1e-18)
    to_x, to_y = to_x / distance, to_y / distance

    rays, free = (x, y, to_x, to_y), spread(np.float32(_FAR))
    for wall in range(len(walls)):
        start, end = _seen_from(pose, walls[wall, 0], walls[wall, 1]), _seen_from(pose, walls[wall, 2], walls[wall, 3])
        if _may_shade(start, end, lamp_x, lamp_y, body.radius):
            free = _to_wall(rays, start, end, free)
    for post in range(len(posts)):
        (post_x, post_y), radius = _seen_from(pose, posts[post, 0], posts[post, 1]), posts[post, 2]
        if squared_gap(post_x, post_y, lamp_x, lamp_y) < (body.radius + radius) * (body.radius + radius):
            free = _to_post(rays, post_x, post_y, radius, free)

    facing = to_x * looks_x + to_y * looks_y
    fading = body.light_falloff * (_LOG2_OF_200 - log2(if_less(distance, _NEAREST_LAMP, _NEAREST_LAMP, distance)))
    glow = if_less(0.0, facing, exp2(fading + body.focus * log2(if_less(0.0, facing, facing, 1.0))), 0.0)
    back_x, back_y = _seen_from((0.0, 0.0, pose[2], pose[3]), -body.beam[0], -body.beam[1])
    glow = if_less(to_x * back_x + to_y * back_y, body.beam_edge, 0.0, glow)
    return if_less(free, distance * (1 - _TOUCHING), 0.0, glow)


@inner
def _seen_from(pose: Pose, x: float, y: float) -> tuple[float, float]:
    x, y = x - pose[0], y - pose[1]
    return pose[2] * x + pose[3] * y, pose[2] * y - pose[3] * x


@inner
def _rays(body: Any, layout: np.ndarray, ray: int) -> Rays:
    x, y, at = body.radius * load(layout, 0), body.radius * load(layout, LANES), (2 + 2 * ray) * LANES
    return x, y, load(layout, at), load(layout, at + LANES)


@inner
def _may_shade(start: tuple[float, float], end: tuple[float, float], x: float, y: float, radius: float) -> bool:
    """False if the whole robot is on the same side of the wall's line as the lamp at (x, y), or the lamp is on it."""
    along_x, along_y = end[0] - start[0], end[1] - start[1]
    robot_side = along_y * start[0] - along_x * start[1]
    lamp_side = robot_side + along_x * y - along_y * x
    length_squared = along_x * along_x + along_y * along_y
    crosses = robot_side * lamp_side < 0.0 or robot_side * robot_side < radius * radius * length_squared
    return crosses and lamp_side * lamp_side > 1e-12 * length_squared


@inner
def _to_wall(rays: Rays, start: tuple[float, float], end: tuple[float, float], nearest: Lanes) -> Lanes:
    """The distance to the wall, for the rays that meet it before `nearest`."""
    x, y, dx, dy = rays
    along_x, along_y, to_x, to_y = end[0] - start[0], end[1] - start[1], start[0] - x, start[1] - y
    inverse = 1.0 / (dx * along_y - dy * along_x)
    distance, share = (to_x * along_y - to_y * along_x) * inverse, (to_x * dy - to_y * dx) * inverse
    # A parallel ray gives infinity or NaN, and neither is less than `nearest`.
    nearer = if_less(distance, 0.0, nearest, if_less(distance, nearest, distance, nearest))
    return if_less(share * (1.0 - share), 0.0, nearest, nearer)


@inner
def _to_post(rays: Rays, post_x: float, post_y: float, radius: float, nearest: Lanes) -> Lanes:
    x, y, dx, dy = rays
    to_x, to_y = post_x - x, post_y - y
    ahead, aside = to_x * dx + to_y * dy, to_x * dy - to_y * dx
    distance = ahead - sqrt(radius * radius - aside * aside)  # NaN for a ray that misses
    distance = if_less(distance, 0.0, 0.0, distance)
    return if_less(0.0, ahead, if_less(distance, nearest, distance, nearest), nearest)
