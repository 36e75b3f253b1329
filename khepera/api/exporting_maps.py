"""The exports that need a policy: its map, its reflexes, and a log's poses on that map."""

import json
from typing import Any

import numpy as np

from khepera.agents.loading import load_agent, load_policy
from khepera.agents.maps.c_header import write_header
from khepera.agents.places.agent import Kohonen, with_map
from khepera.errors import FileError
from khepera.evaluation.trips import some_place
from khepera.files import ARENA, FilePath, check_output, replacing
from khepera.logs import ros
from khepera.logs.export import CSV, MCAP, write_csv
from khepera.logs.reader import Log
from khepera.navigation.map import ArenaMap, readings_of, senses_of
from khepera.perception.senses import Cues
from khepera.reports.following import reasoning_of, steers_by_map
from learning.slam.occupancy_grid import GUESSED, WALL


def export_policy(policy: Any, out: FilePath, format: str) -> str:
    if format == "c":
        write_header(load_policy(policy), out)
        return "the reflexes, without the map, as a C99 header"
    arena_map = with_map(load_agent(policy), "give a floor plan").mapped("give a floor plan")
    plan, facts = arena_map.plan(), arena_map.facts
    places = [f"# The place {json.dumps(name)} is at {x:g},{y:g}." for name, (x, y) in facts.names.items()]
    places += ["# The robot keeps out of {:g},{:g},{:g},{:g}.".format(*zone) for zone in facts.keep_out]
    if format == "ros-map":
        lamp = complex(plan.lamp.x, plan.lamp.y) if plan.lamp else None
        picture = ros.write_map(_grid_of(arena_map), out, lamp, places and ["# In millimetres:", *places])
        return f"the map for ROS's map_server, with its picture {picture.name},"
    lines = ["# A learned floor plan, in millimetres. Its frame is that of `run --to`.", *places]
    lines += [f"lamp = {{ x = {plan.lamp.x}, y = {plan.lamp.y} }}"] if plan.lamp else []
    lines += [f"outline = {json.dumps(plan.outline)}"]
    lines += [f"\n[[blocks]]\noutline = {json.dumps(block.outline)}" for block in plan.blocks]
    with replacing(out, kind=ARENA) as file:
        file.write(ARENA.sealed("\n".join([*lines, ""]).encode()))
    return "the learned floor plan as an arena"


def export_poses(log: Log, policy: Any, out: FilePath, format: str) -> str:
    agent = with_map(load_agent(policy), "give poses")
    check_output(out, MCAP if format == "mcap" else CSV)
    if not len(log):
        raise FileError(f"{log.path} has no steps, so it has no poses. Export it without --policy.")
    poses = agent.poses_of(log)
    write_csv(log, out, poses) if format == "csv" else _write_bag(agent, log, poses, out)
    known = np.isfinite(poses[:, 0]).sum()
    return f"{len(log)} steps, {known} of them with a pose, as {'CSV' if format == 'csv' else 'a ROS 2 bag'}"


def _write_bag(agent: Kohonen, log: Log, poses: np.ndarray, out: FilePath) -> None:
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
    """It keeps a belief only on its way to somewhere."""
    anywhere = [] if steers_by_map(agent) else [some_place(agent.mapped("give poses"))]
    guesses = reasoning_of(agent, log, log.header.to or anywhere).guesses
    return np.empty((0, 0), complex) if guesses is None else guesses[:, ::2] + 1j * guesses[:, 1::2]
