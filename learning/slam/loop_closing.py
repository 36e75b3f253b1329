"""Straightens one unbroken stretch of dead reckoning until it agrees with itself."""

from typing import NamedTuple

import numpy as np

from learning.slam.factors import (
    bend_of,
    lamp_factors,
    lamp_sightings,
    loop_closures,
    right_angle_factors,
    wall_segments,
)
from learning.slam.occupancy_grid import driven_through
from learning.slam.pose_graph import LAMP_UNIT, LAMP_X, POWER, PoseGraph
from learning.slam.readings import Poses, Readings, Ring, Wheels, dead_reckoning
from learning.slam.wall_points import WallPoints

# Shares of the wall points that a path drives through. Noise alone gives about 0.01, and 0.04 in a log full of bumps.
CLEAN, SOUND = 0.025, 0.05
_BEND_DEVIATION, _SCALE_DEVIATION = 0.03, 0.05  # radians for each unit, and a share: wheels are within 5%
_ABSURD = 6.0  # of those deviations
_NARROW_GATE, _WIDE_GATE = 0.3, 2.5  # units, first and last
_SLACKS = (0.6, 0.4, 0.25, 0.1, 0, 0)  # likewise, to draw together walls that a slip has left side by side
_NARROW_ANGLE_GATE, _WIDE_ANGLE_GATE = 0.06, 0.13  # radians
_FEWEST_TRIES = 4  # before a path that is sound, but not clean, will do
_MOST_ROUNDS = 40  # A path that closes does so in about 15.
_FEWEST_SIGHTINGS = 10  # Noise alone gives a few.


class Solution(NamedTuple):
    poses: Poses
    wheels: Wheels
    conflict: float  # the share of its wall points that the path drives through


def close_loops(readings: Readings, walls: WallPoints, ring: Ring, wheels: Wheels | None = None) -> Solution:
    """`wheels` are those of another stretch of the same robot. A wrong start locks in, so others are tried in turn."""
    unit = ring.unit
    segments = wall_segments(walls, dead_reckoning(readings), ring)
    if wheels:
        bend, deviation, scale = wheels.bend, 0.1 * _BEND_DEVIATION / unit, (wheels.turn_scale, 0.2 * _SCALE_DEVIATION)
    else:
        (bend, deviation), scale = (
            bend_of(segments, readings, unit) or (0, _BEND_DEVIATION / unit),
            (1, _SCALE_DEVIATION),
        )
    starts = [(bend, deviation, 0.0), (bend, deviation, _WIDE_ANGLE_GATE)]
    if not wheels:  # Noisy walls may give a bend that seems surer than it is.
        spread = max(deviation, 0.4 * _BEND_DEVIATION / unit)
        starts += [(bend + share * spread, 0.2 * spread, 0.0) for share in (0.5, -0.5, 0, 1, -1, 1.5, -1.5)]
    tries: list[Solution] = []
    for bend, deviation, square in starts:
        tries.append(optimise(readings, walls, ring, [(bend, deviation), scale], square=square))
        best = min(tries, key=lambda one: one.conflict)
        if best.conflict < (CLEAN if len(tries) < _FEWEST_TRIES else SOUND):
            break
    return best


def optimise(
    readings: Readings,
    walls: WallPoints,
    ring: Ring,
    wheels: list[tuple[float, float]],
    start: Poses | None = None,
    square: float = 0.0,
) -> Solution:
    """`wheels` has the mean and deviation of the bend and of the turn scale. `square` is the gate, in radians,
    within which walls are taken to be at right angles from the start."""
    unit = ring.unit
    graph = PoseGraph(
        readings, unit, np.transpose([*wheels, (0, LAMP_UNIT), (0, LAMP_UNIT), (0, 1), (1.5, 0.4)]), start
    )
    segments, seen = wall_segments(walls, graph.poses, ring), lamp_sightings(graph)
    lit = len(seen.steps) >= _FEWEST_SIGHTINGS
    if lit:  # The lamp is first put where a bright, but not dazzling, sighting says.
        best = np.argsort(np.abs(seen.light))[int(0.85 * len(seen.steps))]
        pose, light = graph.poses.at(seen.steps[best]), seen.light[best]
        lamp = pose.positions + LAMP_UNIT * np.exp(1j * (pose.headings + np.angle(light)))
        graph.prior[0, LAMP_X : POWER + 1] = graph.shared[LAMP_X : POWER + 1] = lamp.real, lamp.imag, np.log(abs(light))
        graph.anchor = int(graph.heading_of(seen.steps[best]))
    if start is None:
        graph.solve([])  # only for its covariance

    def improve(gate: float, slack: float = 0.0) -> tuple[int, float]:
        known = [loop_closures(graph, walls, ring, gate * unit, slack * unit)]
        known += [right_angle_factors(graph, segments, square)] if square else []
        known += lamp_factors(graph, seen, unit) if lit else []
        return sum(len(factors.errors) for factors in known), graph.solve(known) / unit

    gate, most = _NARROW_GATE, 0
    for _ in range(_MOST_ROUNDS if start is None else 0):
        count, moved = improve(gate)
        if count < 1.05 * most:
            if gate >= _WIDE_GATE and moved < 0.1:
                break
            gate = min(gate * (1.3 if moved > 0.1 else 2), _WIDE_GATE)
        most = max(most, count)
    directions = np.exp(4j * (graph.poses.headings[segments.steps] + segments.directions))
    square = _NARROW_ANGLE_GATE if abs(directions.sum()) > len(directions) / 2 else 0.0
    for slack in _SLACKS:
        improve(_NARROW_GATE, slack)
    crossed = driven_through(walls.placed(graph.poses)[0], graph.poses.at(~readings.may_slip), ring)
    conflict = crossed.sum() / max(len(walls.steps), 1)
    # Wrong closures can curl a path up or unroll it until it conflicts with nothing, but only with absurd wheels.
    bend, scale = graph.wheels
    is_absurd = max(abs(bend) * unit / _BEND_DEVIATION, abs(scale - 1) / _SCALE_DEVIATION) > _ABSURD
    return Solution(graph.poses, graph.wheels, 1.0 if is_absurd else conflict)
