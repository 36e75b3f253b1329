"""What a policy with a map knows, gathered for ROS's formats."""

import contextlib
from pathlib import Path

import numpy as np

from khepera.agents.places.agent import Kohonen
from khepera.errors import KheperaError
from khepera.evaluation.trips import some_place
from khepera.files import FilePath
from khepera.logs import ros
from khepera.logs.reader import Log
from khepera.navigation.map import ArenaMap, readings_of, senses_of
from khepera.perception.senses import Cues
from khepera.reports.following import reasoning_of, steers_by_map
from learning.slam.occupancy_grid import GUESSED, WALL


def export_map(arena_map: ArenaMap, out: FilePath, places: list[str]) -> Path:
    lamp, comments = arena_map.plan().lamp, ["# In millimetres:", *places] if places else []
    return ros.write_map(_grid_of(arena_map), out, complex(lamp.x, lamp.y) if lamp else None, comments)


def export_bag(agent: Kohonen, log: Log, poses: np.ndarray, out: FilePath) -> None:
    arena_map, calibration = agent.mapped("give poses"), agent.metadata.calibration
    ring, closeness = arena_map.ring, Cues(senses_of(log, calibration)).closeness
    ranges = readings_of(log, closeness, calibration, arena_map.facts.gauges).ranges
    rim = min(ring.radius, ring.nearest)
    estimates = ros.Estimates(
        poses=poses,
        odometry=agent.odometry_of(log),
        ranges=np.where(ranges < ring.farthest, ranges - rim, np.inf),
        range_limits=(ring.nearest - rim, ring.farthest - rim),
        sensors=rim * np.exp(1j * ring.bearings),
        particles=_particles(agent, log),
    )
    ros.write_bag(log, out, _grid_of(arena_map), estimates)


def _grid_of(arena_map: ArenaMap) -> ros.Grid:
    grid = arena_map.grid
    cells = np.select([grid.ground >= GUESSED, grid.ground == WALL], [ros.FREE, ros.OCCUPIED], ros.UNKNOWN)
    return ros.Grid(cells, grid.cell, grid.origin - grid.cell / 2 * (1 + 1j))


def _particles(agent: Kohonen, log: Log) -> np.ndarray:
    if log.header.to or not steers_by_map(agent):  # It keeps a belief only on its way to somewhere.
        agent = agent.with_policy(agent.policy)
        with contextlib.suppress(KheperaError):
            agent.go_to(log.header.to or [some_place(agent.mapped("give poses"))])
    guesses = reasoning_of(agent, log).guesses
    return np.empty((0, 0), complex) if guesses is None else guesses[:, ::2] + 1j * guesses[:, 1::2]
