"""Data in and out: `import` and `export`."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, cast

from khepera.errors import FileError, wrong_kind
from khepera.files import FilePath, kind_of, same_file
from khepera.logs.export import write_csv, write_mcap
from khepera.logs.importing import read_csv, write_imported
from khepera.logs.reader import Log, load_log
from khepera.logs.writer import check_new_log
from khepera.tables import Tabular

if TYPE_CHECKING:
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
    is_of_policy = format in ("c", "arena", "ros-map")
    if is_of_policy and (isinstance(file, Log) or policy is not None):
        raise FileError("That format is for a policy alone. Export a log, with or without --policy, as FILE.csv.")
    if not (is_of_policy or is_path) and is_policy:
        raise FileError(f"A policy cannot be written as {format.upper()}. Export it as FILE.toml, FILE.yaml or FILE.h.")
    if not is_of_policy and policy is None:
        (write_mcap if format == "mcap" else write_csv)(log := load_log(cast(Log, file)), out)
        return f"{len(log)} steps as {format.upper()}"
    from khepera.api.exporting_maps import export_policy, export_poses  # A plain log can do without Numba.

    if policy is None:
        return export_policy(cast("Policy", file), out, format)
    return export_poses(load_log(cast(Log, file)), policy, out, format)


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
