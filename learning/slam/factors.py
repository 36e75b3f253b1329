"""The pose graph's factors besides odometry: walls met again, straight walls at right angles, and the lamp.

Each function offers factors for the graph as it stands. A factor passes the gate only once its covariance is so small
that it cannot be a mistake for the next wall along, so the easy ones come first and make the hard ones easy.
"""

from typing import NamedTuple

import numpy as np

from learning.jit import kernel
from learning.slam.pose_graph import FALLOFF, LAMP_UNIT, LAMP_X, LAMP_Y, POWER, Factors, PoseGraph, linearised
from learning.slam.readings import Poses, Readings, Ring, wrapped
from learning.slam.wall_points import WallPoints

_WALL_NOISE = (0.12, 0.2)  # units, at least and at most
_SAME_FACING = 0.55  # radians; well under the angle of a corner
_PASSES = 8  # The path is cut into this many parts, and a wall point is matched with the nearest of each.
_SEGMENT = 7  # wall points in a segment
_SEGMENT_NOISE = 0.04  # radians
_SEGMENT_LAGS = (2, 3, 5, 9, 17, 33)  # Each segment is compared with these later ones.
_CLEAR_LIGHT = 4.0  # deviations of a node's mean reading
_BEARING_NOISE, _BRIGHTNESS_NOISE = 0.15, 0.3  # from the sensors' gains and gaps, and from half shadows


def robust(offered: Factors, deviation: np.ndarray) -> Factors:
    """Factors that are far off, for what is known of them, count for less and less (Geman and McClure's weights)."""
    surprise = offered.errors**2 / (offered.noise**2 + deviation**2)
    return offered._replace(noise=offered.noise * (1 + surprise / 6)).at(surprise < 16)


def loop_closures(graph: PoseGraph, walls: WallPoints, ring: Ring, gate: float, slack: float) -> Factors:
    """`gate` is the largest deviation that a match may have, and `slack` one that the graph is unaware of, in mm."""
    (points, normals), unit = walls.placed(graph.poses), ring.unit
    nearest = np.full((len(points), _PASSES), -1)
    _match(points, normals, graph.node_of[walls.steps], 0.6 * unit, 0.3 * unit + 2 * (gate + slack), nearest)
    first, part = np.nonzero(nearest >= 0)
    second = nearest[first, part]
    # The mean of the two normals makes the error 0 on a round wall too.
    across, middle = normals[first] + normals[second], (points[first] + points[second]) / 2
    across /= np.abs(across)
    terms = graph.shift_along(walls.steps[first], middle, across)
    terms += graph.shift_along(walls.steps[second], middle, -across)
    # A point's own error is in all of its matches.
    shared = np.sqrt((np.bincount(first, minlength=len(points)) + np.bincount(second, minlength=len(points)))[first])
    noise = np.clip(2 * ring.noise, *np.multiply(_WALL_NOISE, unit))
    offered = linearised(((points[first] - points[second]) / across).real, noise, *terms)
    deviation = graph.deviation(offered)
    safe = deviation < gate
    return robust(offered._replace(noise=offered.noise * shared**0.5).at(safe), deviation[safe] + slack)


@kernel
def _match(
    points: np.ndarray, normals: np.ndarray, nodes: np.ndarray, along: float, across: float, nearest: np.ndarray
) -> None:
    """For each point, the nearest earlier one in each part of the path that could be on the same bit of wall."""
    parts, facing = nearest.shape[1], np.cos(_SAME_FACING)
    for point in range(len(points)):
        for part in range(parts):
            best = np.inf
            for other in range(part * len(points) // parts, min((part + 1) * len(points) // parts, point)):
                if (normals[other] * normals[point].conjugate()).real > facing and nodes[other] < nodes[point] - 1:
                    offset = (points[other] - points[point]) * (normals[point] + normals[other]).conjugate() / 2
                    distance = offset.real**2 + offset.imag**2
                    if abs(offset.real) < across and abs(offset.imag) < along and distance < best:
                        best, nearest[point, part] = distance, other


class Segments(NamedTuple):
    """Lengths of wall that look straight, and their directions in the robot's frame."""

    steps: np.ndarray
    directions: np.ndarray
    on_left: np.ndarray


def wall_segments(walls: WallPoints, poses: Poses, ring: Ring) -> Segments:
    unit = ring.unit
    walls = walls.at(np.argsort(np.sin(walls.bearings) > 0, kind="stable"))
    points, normals = walls.placed(poses)
    rows = np.arange(0, len(points) - _SEGMENT + 1, _SEGMENT // 2)[:, None] + np.arange(_SEGMENT)
    offsets = points[rows] - points[rows].mean(axis=1, keepdims=True)
    along = np.sqrt((offsets**2).sum(axis=1, keepdims=True) + 1e-9)
    along /= np.abs(along)
    straight = (
        (np.abs(np.diff(offsets)).max(axis=1) < unit)
        & (np.ptp(walls.steps[rows], axis=1) < 10 * _SEGMENT)
        & (np.ptp((offsets / along).real, axis=1) > 1.5 * unit)
        & ((offsets / along).imag.std(axis=1) < max(0.035 * unit, 0.45 * ring.noise))
        & (np.abs((normals[rows] / along).real).max(axis=1) < 0.45)
    )
    steps = walls.steps[rows[straight, _SEGMENT // 2]]
    order = np.argsort(steps, kind="stable")
    return Segments(
        steps[order],
        (np.angle(along[straight, 0]) - poses.headings[steps])[order],
        np.sin(walls.bearings[rows[straight, _SEGMENT // 2]])[order] > 0,
    )


def bend_of(segments: Segments, readings: Readings, unit: float) -> tuple[float, float] | None:
    """The wheels' bend and its deviation, from how walls seem to curve. A real curve is met both ways, and cancels."""
    directions, travel = (
        np.cumsum(readings.turn)[segments.steps] + segments.directions,
        np.cumsum(readings.travel)[segments.steps],
    )
    turned, apart = wrapped(directions[2:] - directions[:-2], np.pi), travel[2:] - travel[:-2]
    same_wall = (segments.on_left[2:] == segments.on_left[:-2]) & (unit < apart) & (apart < 3.5 * unit)
    same_wall &= np.abs(turned) < 0.6
    sides = [-(turned / apart)[same_wall & (segments.on_left[2:] == left)] for left in (False, True)]
    if min(map(len, sides)) < 5:
        return None
    first, second = map(np.median, sides)
    return float(first + second) / 2, float(np.hypot(0.003 / unit, (first - second) / 8))


def right_angle_factors(graph: PoseGraph, segments: Segments, gate: float) -> Factors:
    """People build with straight boards, mostly square to each other. Segments that are nearly so are taken to be."""
    first = np.concatenate([np.arange(max(len(segments.steps) - lag, 0)) for lag in _SEGMENT_LAGS])
    second = np.concatenate([np.arange(lag, len(segments.steps)) for lag in _SEGMENT_LAGS])
    directions = graph.poses.headings[segments.steps] + segments.directions
    terms = (graph.heading_of(segments.steps[first]), 1.0), (graph.heading_of(segments.steps[second]), -1.0)
    offered = linearised(wrapped(directions[first] - directions[second], np.pi / 2), _SEGMENT_NOISE, *terms)
    deviation = graph.deviation(offered)
    safe = deviation < gate
    chosen = robust(offered.at(safe), deviation[safe])
    return chosen._replace(noise=chosen.noise * 3)  # A segment's own error is in all of its pairs.


class Sightings(NamedTuple):
    """The lamp as seen from the nodes that see it clearly."""

    steps: np.ndarray
    light: np.ndarray  # complex, in the robot's frame
    noise: np.ndarray  # as a share of the light


def lamp_sightings(graph: PoseGraph) -> Sightings:
    nodes, light = graph.node_of, graph.readings.light
    light = light * np.exp(1j * (graph.poses.headings - graph.nodes.headings[nodes]))
    counts = np.bincount(nodes)
    mean = (np.bincount(nodes, light.real) + 1j * np.bincount(nodes, light.imag)) / counts
    scatter = np.bincount(nodes, np.abs(light - mean[nodes]) ** 2) / counts
    # Light that comes and goes is the edge of a shadow, where it seems to come from the side.
    clear = (np.abs(mean) * np.sqrt(counts) > _CLEAR_LIGHT) & (scatter < 3 + 0.06 * np.abs(mean) ** 2)
    return Sightings(graph.node_steps[clear], mean[clear], 1 / (np.abs(mean[clear]) * np.sqrt(counts[clear])))


def lamp_factors(graph: PoseGraph, seen: Sightings, unit: float) -> list[Factors]:
    poses, shared = graph.poses.at(seen.steps), graph.shared
    lamp = np.full(len(seen.steps), shared[LAMP_X] + 1j * shared[LAMP_Y])
    distances = np.abs(lamp - poses.positions).clip(unit)
    towards = (lamp - poses.positions) / distances
    nearness = (unit / distances) ** 2 * 4  # Close by, the sensors saturate and are not all in one place.

    def relative(directions: np.ndarray) -> list[tuple]:
        """The lamp's move in these directions, as the robot sees it."""
        return [(LAMP_X, directions.real), (LAMP_Y, directions.imag), *graph.shift_along(seen.steps, lamp, -directions)]

    bearings = linearised(
        np.angle(towards / (seen.light * np.exp(1j * poses.headings))),
        np.hypot(_BEARING_NOISE + nearness, seen.noise),
        *relative(1j * towards / distances),
    )
    fading = np.log(distances / LAMP_UNIT)
    brightness = linearised(
        shared[POWER] - shared[FALLOFF] * fading - np.log(np.abs(seen.light)),
        np.hypot(_BRIGHTNESS_NOISE + 2 * nearness, seen.noise),
        (POWER, 1.0),
        (FALLOFF, -fading),
        *relative(-shared[FALLOFF] * towards / distances),
    )
    deviations = graph.deviation(bearings), graph.deviation(brightness)
    turned = graph.deviation(linearised(distances, 1.0, (graph.heading_of(seen.steps), 1.0), (graph.anchor, -1.0)))
    safe = turned < 0.5
    return [
        robust(offered.at(safe), deviation[safe])
        for offered, deviation in zip((bearings, brightness), deviations, strict=True)
    ]
