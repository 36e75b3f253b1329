"""Robots that drive from cell to cell. Each move is a trip towards a cell's centre."""

import math
from typing import Self

import numpy as np

from khepera.agents.interface import Observations
from khepera.agents.places.fleet import Fleet
from khepera.agents.route.cells import NOWHERE, Cells
from khepera.navigation.localiser import Localiser
from khepera.navigation.trip import ARRIVED, LIKELY, State, Trip
from learning.localisation.belief import MARGIN

# Lengths are in radii of the body.
_LONGEST_MOVE = 12.0  # A move that takes more motion has failed.
# Of motion without a likely pose, beyond that with one: it looks for itself afresh, and it doubts its map.
_START_AFRESH, _DOUBT_MAP = 80.0, 200.0
_ONE_CHANGE, _ANOTHER_ARENA = 8.0, 24.0  # nats: what a shut door or a moved block costs, and more than a few of those
_LEEWAY = 1.25  # A visit may be so many times less exact than other trips.


class Walkers:
    """A move ends on entering its cell, and a visit only at the centre. At first each robot has to find itself."""

    def __init__(self, cells: Cells, count: int, towards: int) -> None:
        self._cells, self._fleet = cells, Fleet(cells.agent, cells.arena_map, count, cells.agent.start)
        # Where the walls look alike from several sides, only the light tells them apart. It never gives a full lead.
        self._margin = LIKELY if cells.arena_map.grid.is_symmetric and not cells.agent.start else MARGIN
        self.here, self.is_visit, self.visits = np.full(count, towards), np.zeros(count, bool), np.zeros(count, int)
        self._targets, (self._motions, self._lost_for) = np.full(count, NOWHERE), np.zeros((2, count))
        for robot in range(count):
            self.go(robot, NOWHERE)

    @property
    def trips(self) -> list[Trip]:
        return [trip for trip in self._fleet.trips if trip]

    @property
    def doubts_map(self) -> bool:
        """Whether the first robot has long been lost, and not just for a shut door or a twin pose that fits too."""
        return bool(self._lost_for[0] > _DOUBT_MAP and _changes_of(self._fleet.robots[0]) > _ANOTHER_ARENA)

    def keep(self, robots: np.ndarray) -> Self:
        self._fleet.keep(robots)
        self.here, self.is_visit, self._targets = self.here[robots], self.is_visit[robots], self._targets[robots]
        self.visits, self._motions, self._lost_for = self.visits[robots], self._motions[robots], self._lost_for[robots]
        return self

    def look(self, observations: Observations) -> tuple[np.ndarray, np.ndarray]:
        """Take in a step, and update `here`. Returns whose moves have been made, and whose have failed."""
        self._watch_for_loss()
        self._fleet.step(observations)
        robots, outcomes = self._fleet.robots, np.array([trip.outcome for trip in self.trips])
        on_course = np.array([trip.state in (State.FOLLOWING, State.SEARCHING) for trip in self.trips])
        self._motions += on_course * [robot.motion for robot in robots]
        here = self._cells.at(np.array([robot.position for robot in robots]))
        self.here = np.where((outcomes == ARRIVED) & (self._targets != NOWHERE), self._targets, here)
        entered = on_course & ((here == self._targets) | (self._targets == NOWHERE))
        made = (outcomes == ARRIVED) | entered & ~self.is_visit
        return made, ~made & ((outcomes != "") | (self._motions > _LONGEST_MOVE) & ~self.is_visit)

    def go(self, robot: int, cell: int, is_visit: bool = False) -> None:
        """NOWHERE stands for whichever cell it turns out to be in."""
        self._targets[robot], self.is_visit[robot], self._motions[robot] = cell, is_visit, 0
        cells, here = self._cells, self._fleet.robots[robot]
        goal = complex(*cells.points[self.here[robot] if cell == NOWHERE else cell])
        if is_visit:
            self._fleet.trips[robot] = Trip(here, goal, cells.names[cell], self._margin, _LEEWAY)
        else:  # Once it has found itself, a robot that only passes a cell goes by its leading pose.
            margin = LIKELY if cell == NOWHERE else 0.0
            self._fleet.trips[robot] = Trip(here, goal, "the next cell", margin, math.inf)

    def speeds(self, observations: Observations) -> np.ndarray:
        return self._fleet.speeds(observations)

    def _watch_for_loss(self) -> None:
        """A flaw in the map can leave the right pose level with a rival for good, and a new belief is free of that."""
        before = self._lost_for
        change = [math.copysign(robot.motion, LIKELY - _lead_of(robot)) for robot in self._fleet.robots]
        self._lost_for = (before + change).clip(0)
        for robot in np.flatnonzero((before < _START_AFRESH) & (self._lost_for >= _START_AFRESH)).tolist():
            self._fleet.robots[robot] = Localiser(self._cells.arena_map)
            self.go(robot, self._targets[robot], self.is_visit[robot])


def _lead_of(robot: Localiser) -> float:
    """In another arena some pose leads too, but only by taking one wall after another for changed."""
    return robot.margin - max(_changes_of(robot) - _ONE_CHANGE, 0.0)


def _changes_of(robot: Localiser) -> float:
    return robot.belief.leader["changes"] if robot.has_pose else math.inf
