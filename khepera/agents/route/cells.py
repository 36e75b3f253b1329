"""A learned map's floor cut into cells, and robots that drive from one cell to the next."""

from collections.abc import Iterator
from functools import cached_property
from typing import Annotated

import msgspec
import numpy as np
from scipy.spatial import KDTree

from khepera.agents.base import Agent
from khepera.agents.interface import Observations
from khepera.agents.places import steering
from khepera.agents.places.navigation import Navigator
from khepera.logs.reader import Log
from khepera.navigation.map import ArenaMap, readings_of, senses_of
from khepera.perception.odometry import Odometer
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
# A robot in the map's own arena loses itself far less than this often: at first, and once in so many probes of driving.
_SEARCHES, _SEARCH_EVERY = 13, 150.0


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
        self.steering = steering.load_steering(agent)

    @cached_property
    def navigator(self) -> Navigator:
        about = self.agent.metadata
        odometer = Odometer(self.arena_map.facts.gauges, about.calibration, self.agent.dialect, about.period)
        return Navigator(self.arena_map, odometer, list(self.points @ [1, 1j]), wide=False)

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
    """`count` robots. One that is not sure where it is follows the walls until it is."""

    def __init__(self, cells: Cells, count: int) -> None:
        self._cells, self._where = cells, cells.navigator.start(count)
        self._targets, self._steps = np.full(count, NOWHERE), np.zeros(count, int)
        self._refreshed = np.zeros(count, bool)
        self._patience = _LONGEST_MOVE * cells.agent.dialect.wheel_base / cells.agent.policy.stride

    @property
    def doubts_map(self) -> bool:
        """Whether the first robot has been lost too often for the arena to be the map's."""
        allowed = _SEARCHES + self._where.driven[0] / _SEARCH_EVERY
        return self._where.belief.summary["searches"][0] > allowed

    def keep(self, robots: np.ndarray) -> None:
        self._where, self._targets, self._steps = self._where[robots], self._targets[robots], self._steps[robots]
        self._refreshed = self._refreshed[robots]

    def look(self, observations: Observations, exact: np.ndarray | None) -> tuple[np.ndarray, np.ndarray]:
        """The robots that need a new target, and for each the cell where its move has ended, or else NOWHERE.

        A move ends on entering its target, or when it has failed. For a robot's `exact` cell, only the centre counts.
        """
        where, to_place = self._where, self._targets == exact
        where.refreshed = self._refreshed | ~to_place  # Only a place is worth a trip to a wall to make sure, once.
        at_centre = self._cells.navigator.step(observations, where)
        self._refreshed = np.where(to_place, where.refreshed & ~at_centre, self._refreshed)
        self._here, sure = self._cells.at(where.belief.poses.positions), where.belief.summary["sure"] & ~where.checking
        self._steps += 1
        self._targets[~sure] = NOWHERE
        there = (self._here == self._targets) & (at_centre | ~to_place)
        failed = (self._steps > self._patience) & (self._targets != NOWHERE)
        ends = np.where(there | failed & (self._here != exact), self._here, NOWHERE)
        robots = np.flatnonzero(sure & (there | failed | (self._targets == NOWHERE)))
        return robots, ends[robots]

    def go(self, robots: np.ndarray, cells: np.ndarray) -> None:
        """NOWHERE stands for the cell that the robot is in."""
        self._targets[robots] = self._where.stage[robots] = np.where(cells == NOWHERE, self._here[robots], cells)
        self._steps[robots], self._where.distance[robots] = 0, np.inf

    def speeds(self, observations: Observations) -> np.ndarray:
        reflexes, cues = self._cells.steering, steering.towards(observations.cues, self._where.bearings)
        return reflexes.actions[reflexes.values(cues, observations.speeds).q.argmax(axis=1)]
