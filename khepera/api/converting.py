"""Data in and out: `import` and `export`."""

import json
import os
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, cast

import numpy as np

from khepera.errors import FileError, wrong_kind
from khepera.files import ARENA, FilePath, check_output, kind_of, replacing, same_file, sealed
from khepera.logs.export import CSV, MCAP, write_csv, write_mcap
from khepera.logs.importing import read_csv, write_imported
from khepera.logs.reader import Log, load_log
from khepera.logs.writer import check_new_log
from khepera.tables import Tabular

if TYPE_CHECKING:
    from khepera.agents.places.agent import Kohonen
    from khepera.agents.policy import Policy

_FORMATS = {".csv": "csv", ".mcap": "mcap", ".toml": "arena", ".yaml": "ros-map", ".yml": "ros-map", ".h": "c"}


def export(
    file: "FilePath | Log | Policy",
    out: FilePath,
    format: str | None = None,
    *,
    policy: "FilePath | Policy | None" = None,
) -> str:
    """Write a log as "csv" or "mcap", or a policy as an "arena", a "ros-map" or a "c" header. Says what was written.

    Without a `format` the ending of `out` decides, and without an ending a log gives CSV and a policy C.
    With a `policy`, each step of the log gets its pose in that policy's map, and MCAP is a ROS 2 bag.
    """
    if isinstance(file, Tabular):
        raise wrong_kind(file, "a log or a policy. `pandas.DataFrame(result).to_csv` writes other results")
    is_path = isinstance(file, str | os.PathLike)
    if isinstance(file, str | os.PathLike) and same_file(file, out):
        raise FileError(f"{out} is the file to export. Choose another name.")
    is_policy = kind_of(cast(FilePath, file)) == "policy" if is_path else not isinstance(file, Log)
    ending = Path(out).suffix.lower()
    if not format and ending and ending not in _FORMATS:
        raise FileError(
            f"`export` cannot write {ending} files. End the name in one of {', '.join(_FORMATS)}, or give --format. "
            "For pictures, use `khepera report --figures`."
        )
    format = format or _FORMATS.get(ending) or ("c" if is_policy else "csv")
    if format not in _FORMATS.values():
        raise FileError(f"Unknown format '{format}'. Choose from: {', '.join(dict.fromkeys(_FORMATS.values()))}.")
    if format in ("c", "arena", "ros-map"):
        if isinstance(file, Log) or policy is not None:
            raise FileError("That format is for a policy alone. Export a log, with or without --policy, as FILE.csv.")
        return _export_policy(file, out, format)
    if not is_path and is_policy:
        raise FileError(f"A policy cannot be written as {format.upper()}. Export it as FILE.toml, FILE.yaml or FILE.h.")
    log = file if isinstance(file, Log) else load_log(cast(FilePath, file))
    if policy is None:
        (write_mcap if format == "mcap" else write_csv)(log, out)
        return f"{len(log)} steps as {format.upper()}"
    return _export_with_poses(log, _mapping_agent(policy, "give poses"), out, format)


def _export_with_poses(log: Log, agent: "Kohonen", out: FilePath, format: str) -> str:
    check_output(out, MCAP if format == "mcap" else CSV)
    if not len(log):
        raise FileError(f"{log.path} has no steps, so it has no poses. Export it without --policy.")
    poses = agent.poses_of(log)
    steps = f"{len(log)} steps, {np.isfinite(poses[:, 0]).sum()} of them with a pose,"
    if format == "csv":
        write_csv(log, out, poses)
        return f"{steps} as CSV"
    from khepera.api.for_ros import export_bag

    export_bag(agent, log, poses, out)
    return f"{steps} as a ROS 2 bag"


def _mapping_agent(policy: "FilePath | Policy", purpose: str) -> "Kohonen":
    # These bring in Numba, which a plain log can do without.
    from khepera.agents.loading import load_agent
    from khepera.agents.places.agent import with_map

    return with_map(load_agent(policy), purpose)


def _export_policy(policy: "FilePath | Policy", out: FilePath, format: str) -> str:
    from khepera.agents.loading import load_policy
    from khepera.agents.maps.c_header import write_header

    if format == "c":
        write_header(load_policy(policy), out)
        return "the reflexes, without the map, as a C99 header"
    arena_map = _mapping_agent(policy, "give a floor plan").mapped("give a floor plan")
    places = [f"# The place {json.dumps(name)} is at {x:g},{y:g}." for name, (x, y) in arena_map.facts.names.items()]
    places += ["# The robot keeps out of {:g},{:g},{:g},{:g}.".format(*zone) for zone in arena_map.facts.keep_out]
    if format == "ros-map":
        from khepera.api.for_ros import export_map

        return f"the map for ROS's map_server, with its picture {export_map(arena_map, out, places).name},"
    plan = arena_map.plan()
    lines = ["# A learned floor plan, in millimetres. Its frame is that of `run --to`.", *places]
    lines += [f"lamp = {{ x = {plan.lamp.x}, y = {plan.lamp.y} }}"] if plan.lamp else []
    lines += [f"outline = {json.dumps(plan.outline)}"]
    lines += [f"\n[[blocks]]\noutline = {json.dumps(block.outline)}" for block in plan.blocks]
    with replacing(out, kind=ARENA) as file:
        file.write(sealed("\n".join(lines) + "\n"))
    return "the learned floor plan as an arena"


def import_csv(
    file: FilePath,
    out: FilePath,
    *,
    columns: Mapping[str, str] | None = None,
    period: float | None = None,
    dialect: str | None = None,
) -> Log:
    """Make a log from a CSV file. `columns` maps our names to the file's, such as {"prox": "IR", "left": "vL"}."""
    if not isinstance(file, str | os.PathLike):
        raise wrong_kind(file, "the path of a CSV file; a data frame's `to_csv` writes one")
    check_new_log(out)
    log = read_csv(file, columns or {}, period, dialect)
    write_imported(log, out)
    return log
