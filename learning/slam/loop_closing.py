"""Straightens one unbroken stretch of dead reckoning until it agrees with itself."""

from typing import NamedTuple

import numpy as np

from learning.slam.factors import bend_of, lamp_seen, lamp_sightings, right_angles, straight_pieces, walls_met_again
from learning.slam.occupancy_grid import driven_through
from learning.slam.pose_graph import LAMP_UNIT, LAMP_X, POWER, PoseGraph
from learning.slam.readings import Poses, Readings, Ring, Wheels, dead_reckoning
from learning.slam.wall_points import WallPoints

# Shares of the wall points that a path drives through. Noise alone gives about 0.01, and 0.04 in a log full of bumps.
_CLEAN, SOUND = 0.025, 0.05
_BEND_DEVIATION, _SCALE_DEVIATION = 0.03, 0.05  # radians for each probe's length, and a share: wheels are within 5%
_TIMID, _BOLD = 0.3, 2.5  # probes' lengths of doubt, first and last
_SLACKS = (0.6, 0.4, 0.25, 0.1, 0, 0)  # likewise, to draw together walls that a slip has left side by side
_SAFELY_SQUARE, _BOLDLY_SQUARE = 0.06, 0.13  # radians of doubt
_MOST_ROUNDS = 40  # A path that closes does so in about 15.
_FEWEST_SIGHTINGS = 10  # Noise alone gives a few.


class Stretch(NamedTuple):
    poses: Poses
    wheels: Wheels
    conflict: float  # the share of its wall points that the path drives through


def close_loops(readings: Readings, walls: WallPoints, ring: Ring, wheels: Wheels | None = None) -> Stretch:
    """`wheels` are those of another stretch of the same robot. A wrong start locks in, so others are tried in turn."""
    probe = ring.probe
    pieces = straight_pieces(walls, dead_reckoning(readings), probe)
    if wheels:
        bend, doubt, scale = wheels.bend, 0.1 * _BEND_DEVIATION / probe, (wheels.turn_scale, 0.2 * _SCALE_DEVIATION)
    else:
        (bend, doubt), scale = bend_of(pieces, readings, probe) or (0, _BEND_DEVIATION / probe), (1, _SCALE_DEVIATION)
    starts = [(bend, doubt, 0.0), (bend, doubt, _BOLDLY_SQUARE)]
    if doubt > 0.2 * _BEND_DEVIATION / probe:
        starts += [(bend + share * doubt, 0.2 * doubt, 0.0) for share in (0, 0.5, -0.5, 1, -1, 1.5, -1.5)]
    tries: list[Stretch] = []
    for bend, doubt, square in starts:
        tries.append(settle(readings, walls, ring, [(bend, doubt), scale], square=square))
        best = min(tries, key=lambda one: one.conflict)
        if best.conflict < (_CLEAN if len(tries) == 1 else SOUND):
            break
    return best


def settle(
    readings: Readings,
    walls: WallPoints,
    ring: Ring,
    wheels: list[tuple[float, float]],
    start: Poses | None = None,
    square: float = 0.0,
) -> Stretch:
    """`wheels` has the mean and deviation of the bend and of the turn scale. `square` is the most doubt, in radians,
    with which walls are taken to be at right angles from the start."""
    probe = ring.probe
    graph = PoseGraph(
        readings, probe, np.transpose([*wheels, (0, LAMP_UNIT), (0, LAMP_UNIT), (0, 1), (1.5, 0.4)]), start
    )
    pieces, seen = straight_pieces(walls, graph.poses, probe), lamp_sightings(graph)
    lit = len(seen.steps) >= _FEWEST_SIGHTINGS
    if lit:  # The lamp is first put where a bright, but not dazzling, sighting says.
        best = np.argsort(np.abs(seen.light))[int(0.85 * len(seen.steps))]
        pose, light = graph.poses.at(seen.steps[best]), seen.light[best]
        lamp = pose.positions + LAMP_UNIT * np.exp(1j * (pose.headings + np.angle(light)))
        graph.prior[0, LAMP_X : POWER + 1] = graph.shared[LAMP_X : POWER + 1] = lamp.real, lamp.imag, np.log(abs(light))
        graph.anchor = int(graph.heading_of(seen.steps[best]))
    if start is None:
        graph.solve([])  # only for its doubts

    def improve(boldness: float, slack: float = 0.0) -> tuple[int, float]:
        known = [walls_met_again(graph, walls, probe, boldness * probe, slack * probe)]
        known += [right_angles(graph, pieces, square)] if square else []
        known += lamp_seen(graph, seen, probe) if lit else []
        return sum(len(ties.errors) for ties in known), graph.solve(known) / probe

    boldness, most = _TIMID, 0
    for _ in range(_MOST_ROUNDS if start is None else 0):
        count, moved = improve(boldness)
        if count < 1.05 * most:
            if boldness >= _BOLD and moved < 0.1:
                break
            boldness = min(boldness * (1.3 if moved > 0.1 else 2), _BOLD)
        most = max(most, count)
    directions = np.exp(4j * (graph.poses.headings[pieces.steps] + pieces.directions))
    square = _SAFELY_SQUARE if abs(directions.sum()) > len(directions) / 2 else 0.0
    for slack in _SLACKS:
        improve(_TIMID, slack)
    conflict = driven_through(walls.placed(graph.poses)[0], graph.poses, ring).sum() / max(len(walls.steps), 1)
    return Stretch(graph.poses, graph.wheels, conflict)
