"""A learned map's floor, cut into cells."""

from collections.abc import Iterator, Sequence
from typing import Annotated

import msgspec
import numpy as np
from scipy.spatial import KDTree

from khepera.agents.base import Agent
from khepera.agents.places import steering
from khepera.logs.reader import Log
from khepera.navigation.map import ArenaMap, readings_of, senses_of
from khepera.navigation.trip import LIKELY
from khepera.perception.senses import Cues
from khepera.settings.values import Point
from learning.localisation.filter import steps_of
from learning.localisation.tracking import track_path
from learning.slam.occupancy_grid import cells_of
from learning.slam.readings import Readings, wrapped, xy

NOWHERE = -1
# Lengths are in wheel bases, which are 53 mm on a Khepera I or II.
_SPACING = 2.0  # between centres, along the floor
_ROOMY, _VISITED = 1.0, 0.5  # A centre is at least this far from the walls, and this near to where the robot has been.
_TRY = 400  # steps of a log, in which the robot should find itself on its map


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
        poses = track_path(self.arena_map.pose_filter, self._readings(log))
        return np.column_stack([self.on_plan(xy(poses.positions)), wrapped(poses.headings - np.angle(self._turn))])

    def finds_itself(self, logs: Sequence[Log]) -> list[bool]:
        """For stretches of the map's path: whether a robot that is set down there comes to a likely and right pose."""
        pose_filter, found = self.arena_map.pose_filter, []
        for number, log in enumerate(logs):
            path = self.arena_map.path[self.arena_map.path[:, 0] == number]
            steps = steps_of(self._readings(log)) if len(path) > _TRY else np.zeros(0)
            for first in range(0, len(path) - _TRY, _TRY // 2):
                stretch = path[first : first + _TRY]
                belief = pose_filter.update(pose_filter.belief(), steps[stretch[:, 1].astype(int)])
                errors = np.hypot(belief["x"] - stretch[:, 2], belief["y"] - stretch[:, 3])
                is_right = errors[belief["margin"] > LIKELY] < _SPACING * self.agent.dialect.wheel_base
                found.append(2 * is_right.sum() > len(is_right))
        return found

    def _readings(self, log: Log) -> Readings:
        calibration, gauges = self.agent.metadata.calibration, self.arena_map.facts.gauges
        closeness = Cues(senses_of(log, calibration)).closeness
        return readings_of(log, closeness, calibration, gauges).corrected(self.arena_map.wheels)
