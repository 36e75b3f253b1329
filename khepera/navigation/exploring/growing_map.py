"""The map of a log that is still being recorded: where the robot is in it, what it lacks, and how well it holds."""

import math

import numpy as np
from scipy import ndimage

from khepera.logs.reader import Log
from khepera.navigation.localiser import Localiser, Start
from khepera.navigation.map import ArenaMap
from khepera.navigation.planner import STRIDE, Route
from khepera.navigation.text_plan import TextPlan
from khepera.navigation.trip import LIKELY, rehearse
from khepera.navigation.verdict import unseen_widths
from khepera.perception.calibration import Calibration
from khepera.perception.observation import Observation
from khepera.perception.odometry import Odometer
from khepera.perception.senses import Senses
from learning.localisation.belief import CARRY_COST
from learning.localisation.filter import steps_of
from learning.slam.occupancy_grid import WALL, cells_of
from learning.slam.readings import Readings

# Lengths are in radii of the body.
_WORTH_A_LOOK = 1.9  # the width of unseen floor, which is under what `train` remarks on
_IN_SIGHT = 1.4  # from an open edge, and round the robot
_MISFIT = 0.75  # between the nearest wall that is sensed and the nearest on the map
_SHORTEST_EDGE, _WIDEST_GAP = 0.6, 4.0
_OPPOSITE = -0.85  # the cosine of the angle between two walls' directions
_LANE_COST, _GOOD_LANE = 10.0, 0.25  # for the turn at a lane's end, and the least share of it all that is unseen
_DIRECTIONS = np.exp(2j * np.pi * np.arange(72) / 72)
_LEAD_IN = 30  # steps


class GrowingMap:
    def __init__(self, arena_map: ArenaMap, log: Log, calibration: Calibration, tried_rows: list[int]) -> None:
        """At the `tried_rows` of the log the robot came as near as it could to something unseen."""
        rehearse(arena_map)
        self.map, self.text_plan, path = arena_map, TextPlan(arena_map), arena_map.path
        self.meets_new_wall, self._radius = False, arena_map.ring.radius
        floor = unseen_widths(arena_map.grid) > _WORTH_A_LOOK * self._radius
        cells = np.array([floor, _near_open_edges(arena_map) | _untried_gaps(arena_map)])
        self._floor, self._walls = cells[:, ::STRIDE, ::STRIDE] & np.isfinite(arena_map.planner.costs)
        self.foretold: list[bool] = []  # for each later step beside a wall, whether this map has it there
        self.cross_off(path[np.isin(path[:, 1], tried_rows), 2:4] @ [1, 1j])

        self._senses = Senses(calibration, log.dialect, log.header.period, 1.0)
        self._odometer = Odometer(arena_map.facts.gauges, calibration, log.dialect, log.header.period)
        self._counters = None if log.counters is None else log.counters[-1]
        self._earlier_speeds = log.last_speeds[-1:]
        cues = self._senses.read(log.proximity, log.light, log.last_speeds)
        _, row, x, y, heading = path[-_LEAD_IN:][0].tolist()
        self.here = Localiser(arena_map, (x, y, heading))
        self.here.belief.estimate["unplaced_cost"] = CARRY_COST  # Unlike a start that a person gives, this is sure.
        for step in self._steps(self._odometer.read_log(log, cues.closeness, log.pauses))[int(row) + 1 :]:
            self.here.update(step[None])
        self.pose: Start | None = self.here.pose  # by odometry, where the robot has driven off the map

    @property
    def is_located(self) -> bool:
        return self.here.margin > LIKELY

    @property
    def unseen(self) -> np.ndarray:
        """The planner's spots that are worth a visit."""
        return self._floor | self._walls

    def follow(self, seen: Observation) -> None:
        speeds, counters = np.array([seen.speeds]), None if seen.counters is None else np.array(seen.counters, float)
        pulses = None if counters is None or self._counters is None else (counters - self._counters)[None]
        closeness, both = self._senses.observe(seen).closeness, (speeds, self._earlier_speeds)
        readings = self._odometer.read(closeness, np.array([seen.light]), both, pulses, np.array([seen.moved]))
        self._counters, self._earlier_speeds = counters, speeds
        self.here.update(self._steps(readings))

        grid, ring, position = self.map.grid, self.map.ring, np.array([self.here.position])
        sensed = readings.ranges.min()
        misfit = (grid.clearance[cells_of(position, grid.cell, grid.ground.shape)][0] - sensed) / self._radius
        is_beside = sensed < ring.farthest - (ring.farthest - ring.nearest) / 4
        if is_beside:
            self.foretold.append(self.is_located and abs(misfit) < _MISFIT)
        self.meets_new_wall = is_beside and misfit > _MISFIT
        if self.is_located:
            self.cross_off(position)
            self.pose = self.here.pose
        elif self.pose:
            (x, y, heading), way = self.pose, self.here.travel * self._radius
            reckoned = x + way * math.cos(heading), y + way * math.sin(heading), heading + self.here.turn
            self.pose = None if seen.moved else reckoned

    def cross_off(self, points: np.ndarray) -> None:
        for spots, within in ((self._floor, self.map.ring.farthest), (self._walls, _IN_SIGHT * self._radius)):
            near = np.zeros(spots.shape, bool)
            self.map.planner.mark(near, points, np.full(len(points), within))
            spots &= ~near

    def lane_end(self) -> complex | None:
        """The wall at the end of the straight line that leads most through unseen floor, if there is much of that."""
        planner = self.map.planner
        lines = self.here.position + _DIRECTIONS[:, None] * np.arange(1, sum(self._floor.shape)) * planner.spacing
        spots = cells_of(lines, planner.spacing, self._floor.shape)
        is_open = np.logical_and.accumulate(np.isfinite(planner.costs[spots]), axis=1)
        lengths, unseen = is_open.sum(axis=1), (self._floor[spots] & is_open).sum(axis=1)
        shares = unseen / (lengths + _LANE_COST * self._radius / planner.spacing)
        best = shares.argmax()
        return complex(lines[best, lengths[best] - 1]) if shares[best] > _GOOD_LANE else None

    def route_to_unseen(self) -> Route:
        return self.map.planner.route(np.where(self.unseen, 0.0, np.inf))

    def route_to_light(self) -> Route:
        """To where the light was brightest."""
        planner = self.map.planner
        light = np.abs(self.map.grid.light[::STRIDE, ::STRIDE]) * np.isfinite(planner.costs)
        return planner.route_to(
            complex(*lamp) if (lamp := self.map.facts.lamp) else planner.points.flat[light.argmax()]
        )

    def _steps(self, readings: Readings) -> np.ndarray:
        return steps_of(readings.corrected(self.map.wheels))


def _near_open_edges(arena_map: ArenaMap) -> np.ndarray:
    grid, radius = arena_map.grid, arena_map.ring.radius
    edges = ndimage.label(grid.open_cells, np.ones((3, 3)))[0]
    long = grid.open_cells & (np.bincount(edges.ravel())[edges] * grid.cell > _SHORTEST_EDGE * radius)
    return long.any() & (ndimage.distance_transform_edt(~long) * grid.cell < _IN_SIGHT * radius)


def _untried_gaps(arena_map: ArenaMap) -> np.ndarray:
    """The cells midway between two near walls that the robot never drove between. That may be one wall, half seen."""
    grid, elsewhere = arena_map.grid, np.ones(arena_map.grid.ground.shape, bool)
    elsewhere[cells_of(arena_map.path[:, 2:4] @ [1, 1j], grid.cell, elsewhere.shape)] = False
    distances, nearest = ndimage.distance_transform_edt(grid.ground != WALL, return_indices=True)
    bearings = np.arctan2(*(nearest - np.indices(elsewhere.shape)))
    is_midway = np.min([np.cos(bearings - np.roll(bearings, 1, axis)) for axis in (0, 1)], axis=0) < _OPPOSITE
    is_narrow = is_midway & (grid.clearance < _WIDEST_GAP / 2 * arena_map.ring.radius)
    return ndimage.binary_dilation(is_narrow & (ndimage.distance_transform_edt(elsewhere) > distances))
