"""The exports that need a policy: its map, its reflexes, and a log's poses on that map."""

import json
from typing import Any

import numpy as np

from khepera.agents.loading import load_agent, load_policy
from khepera.agents.maps.c_header import write_header
from khepera.agents.places.agent import with_map
from khepera.errors import FileError
from khepera.files import ARENA, FilePath, check_output, replacing
from khepera.logs.export import CSV, MCAP, write_csv
from khepera.logs.reader import Log
from khepera.reports import ros


def export_policy(policy: Any, out: FilePath, format: str) -> str:
    if format == "c":
        write_header(load_policy(policy), out)
        return "the reflexes, without the map, as a C99 header"
    arena_map = with_map(load_agent(policy), "give a floor plan").mapped("give a floor plan")
    plan, facts = arena_map.plan(), arena_map.facts
    places = [f"# The place {json.dumps(name)} is at {x:g},{y:g}." for name, (x, y) in facts.names.items()]
    places += ["# The robot keeps out of {:g},{:g},{:g},{:g}.".format(*zone) for zone in facts.keep_out]
    if format == "ros-map":
        picture = ros.write_map(arena_map, out, places and ["# In millimetres:", *places])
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
    write_csv(log, out, poses) if format == "csv" else ros.write_bag(agent, log, poses, out)
    known = np.isfinite(poses[:, 0]).sum()
    return f"{len(log)} steps, {known} of them with a pose, as {'CSV' if format == 'csv' else 'a ROS 2 bag'}"
