"""A learned map's floor cut into cells, and robots that drive from one cell to the next."""

import math
from collections.abc import Iterator
from typing import Annotated

import msgspec
import numpy as np
from scipy.spatial import KDTree

from khepera.agents.base import Agent
from khepera.agents.interface import Observations
from khepera.agents.places import steering
from khepera.agents.places.fleet import Fleet
from khepera.logs.reader import Log
from khepera.navigation.map import ArenaMap, readings_of, senses_of
from khepera.navigation.trip import ARRIVED, LIKELY, State, Trip
from khepera.perception.senses import Cues
from khepera.settings.values import Point
from learning.localisation.tracking import track_path
from learning.slam.occupancy_grid import cells_of
from learning.slam.readings import wrapped, xy

NOWHERE = -1
# Lengths are in wheel bases, which are 53 mm on a Khepera I or II.
_SPACING = 2.0  # between centres, along the floor
_ROOMY, _VISITED = 1.0, 0.5  # A centre is at least this far from the walls, and this near to where the robot has been.
_LONGEST_MOVE = 7.0  # at top speed. A move that takes so long has failed.
_LOST_FOR = 100.0  # radii of motion by which the spells without a likely pose may outweigh the others
_LEEWAY = 1.5  # A visit to a place may be so many times less exact than the end of a trip.


def cut_into_cells(arena_map: ArenaMap, places: list[complex], base: float) -> dict[str, np.ndarray]:
    """The first cells are the places'. A spot belongs to the centre with the shortest way, so no cell spans a wall."""
    spots, shape = arena_map.planner.spots, arena_map.grid.ground.shape
    roomy = arena_map.grid.clearance[cells_of(spots, arena_map.grid.cell, shape)] >= _ROOMY * base
    suitable = roomy & (KDTree(arena_map.path[:, 2:4]).query(xy(spots))[0] < _VISITED * base)
    everywhere = np.tensordot([1, 1j], np.indices(shape), 1) * arena_map.grid.cell
    centres, labels, shortest = list(places), np.zeros(shape, np.int16), np.full(shape, np.inf)
    at_spots = cells_of(spots, arena_map.grid.cell, shape)
    for cell, centre in enumerate(centres):  # The list grows until it covers the floor.
        ways = arena_map.planner.route_to(centre).lengths_at(everywhere)
        labels[ways < shortest], shortest = cell, np.minimum(ways, shortest)
        spare = np.where(suitable & (shortest[at_spots] >= _SPACING * base), shortest[at_spots], np.inf)
        if cell + 1 == len(centres) and np.isfinite(spare.min()):
            centres.append(spots[spare.argmin()])
    touching = np.zeros((len(centres), len(centres)), bool)
    pairs = KDTree(xy(spots)).query_pairs(1.1 * arena_map.planner.spacing, output_type="ndarray")
    touching[tuple(labels[at_spots][pairs].T)] = True
    touching = (touching | touching.T) & ~np.eye(len(centres), dtype=bool)
    neighbours = np.argsort(~touching, axis=1, kind="stable")[:, : max(touching.sum(axis=1).max(), 1)]
    neighbours[~np.take_along_axis(touching, neighbours, axis=1)] = NOWHERE
    return {"centres": xy(np.array(centres)), "labels": labels, "neighbours": neighbours}


class Naming(msgspec.Struct):
    """The facts of a policy that tie its map to its route."""

    names: Annotated[list[str], msgspec.Meta(min_length=1)]  # of the first cells
    overlay: tuple[Point, Point]  # two complex numbers: the point p of the plan is at a * p + b on the map


class Cells:
    """An action is to head for one of a cell's `neighbours`. Where it leads is for the robot to find out."""

    def __init__(self, agent: Agent, arena_map: ArenaMap) -> None:
        naming = msgspec.convert(agent.facts.get("route"), Naming)
        self.agent, self.arena_map = agent, arena_map
        self.names, self.goals = naming.names, np.arange(len(naming.names))
        self._turn, self._shift = (complex(*part) for part in naming.overlay)
        self.points = agent.checked("centres", float, None, 2)
        self.neighbours = agent.checked("neighbours", np.int64, len(self.points), None)
        self._labels = agent.checked("labels", np.int64, *arena_map.grid.ground.shape)
        used = np.concatenate([self._labels.ravel(), self.neighbours[self.neighbours != NOWHERE], self.goals])
        if used.min() < 0 or used.max() >= len(self.points):
            raise ValueError("it names cells that it does not have")
        steering.load_steering(agent)  # A damaged policy is refused now, not on the way.

    def at(self, points: np.ndarray) -> np.ndarray:
        return self._labels[cells_of(points, self.arena_map.grid.cell, self._labels.shape)]

    def crossings(self, paused: list[np.ndarray]) -> Iterator[tuple[int, int, int]]:
        """The cell, action and next cell of each move on the map's path. `paused` is for each step of each log."""
        numbers, rows = self.arena_map.path[:, :2].T.astype(int)
        cells = self.at(self.arena_map.path[:, 2:4] @ [1, 1j])
        unbroken = (np.diff(numbers) == 0) & (np.diff(rows) == 1)
        for step, action in np.argwhere((self.neighbours[cells[:-1]] == cells[1:, None]) & unbroken[:, None]):
            if not paused[numbers[step]][rows[step + 1]]:
                yield cells[step], action, cells[step + 1]

    def on_plan(self, points: np.ndarray) -> np.ndarray:
        return xy((points @ [1, 1j] - self._shift) / self._turn)

    def poses_of(self, log: Log) -> np.ndarray:
        arena_map, calibration = self.arena_map, self.agent.metadata.calibration
        readings = readings_of(log, Cues(senses_of(log, calibration)).closeness, calibration, arena_map.facts.gauges)
        poses = track_path(arena_map.pose_filter, readings.corrected(arena_map.wheels))
        return np.column_stack([self.on_plan(xy(poses.positions)), wrapped(poses.headings - np.angle(self._turn))])

    def walkers(self, count: int) -> "Walkers":
        return Walkers(self, count)


class Walkers:
    """`count` robots. Each move is a trip to a cell's centre, which ends on entering that cell."""

    def __init__(self, cells: Cells, count: int) -> None:
        self._cells, self.fleet = cells, Fleet(cells.agent, cells.arena_map, count, cells.agent.start)
        self._targets, self._steps = np.full(count, NOWHERE), np.zeros(count, int)
        self._patience = _LONGEST_MOVE * cells.agent.dialect.wheel_base / cells.agent.policy.stride
        self._unsure = 0.0

    @property
    def doubts_map(self) -> bool:
        """Whether the first robot has been lost too often for the arena to be the map's."""
        return self._unsure > _LOST_FOR

    def keep(self, robots: np.ndarray) -> None:
        self.fleet.keep(robots)
        self._targets, self._steps = self._targets[robots], self._steps[robots]

    def look(self, observations: Observations, exact: np.ndarray | None) -> tuple[np.ndarray, np.ndarray]:
        """The robots that need a new target, and for each the cell where its move has ended, or else NOWHERE."""
        fleet, self._exact = self.fleet, np.full(len(self._targets), NOWHERE) if exact is None else exact
        trips = [trip or self._send(robot, max(self._exact[robot], 0)) for robot, trip in enumerate(fleet.trips)]
        fleet.step(observations)
        self._here = self._cells.at(np.array([here.position for here in fleet.robots]))
        outcomes = np.array([trip.outcome for trip in trips])
        sure = np.array([trip.state in (State.FOLLOWING, State.SEARCHING) for trip in trips])
        first = fleet.robots[0]
        self._unsure = max(self._unsure + first.motion * (-1 if first.margin > LIKELY else 1), 0)
        self._steps += sure
        to_place = self._targets == exact
        there = (outcomes == ARRIVED) & (self._targets != NOWHERE) | sure & (self._here == self._targets) & ~to_place
        failed = (outcomes != "") | (self._steps > self._patience) & (self._targets != NOWHERE) & (exact is None)
        ends = np.where(there, self._targets, np.where(failed & (self._here != exact), self._here, NOWHERE))
        robots = np.flatnonzero(there | failed | sure & (self._targets == NOWHERE))
        return robots, ends[robots]

    def go(self, robots: np.ndarray, cells: np.ndarray) -> None:
        """NOWHERE stands for the cell that the robot is in."""
        self._targets[robots], self._steps[robots] = np.where(cells == NOWHERE, self._here[robots], cells), 0
        for robot in robots:
            self._send(robot, self._targets[robot])

    def speeds(self, observations: Observations) -> np.ndarray:
        return self.fleet.speeds(observations)

    def _send(self, robot: int, cell: int) -> Trip:
        leeway = _LEEWAY if cell == self._exact[robot] else math.inf
        trip = Trip(self.fleet.robots[robot], complex(*self._cells.points[cell]), "", LIKELY, leeway)
        self.fleet.trips[robot] = trip
        return trip
