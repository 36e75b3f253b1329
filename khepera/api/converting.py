"""Data in and out: `import` and `export`."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING

from khepera.errors import FileError, wrong_kind
from khepera.files import NEW_LOG, FilePath, check_output
from khepera.logs.export import write_csv, write_mcap
from khepera.logs.importing import read_csv, write_imported
from khepera.logs.reader import Log, is_log, load_log
from khepera.tables import Tabular

if TYPE_CHECKING:
    from khepera.agents.policy import Policy

_FORMATS = {  # by the output's ending
    "log": {".csv": "csv", ".mcap": "mcap", "": "csv"},
    "policy": {".toml": "arena", ".yaml": "ros-map", ".yml": "ros-map", ".h": "c", "": "c"},
}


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
    log = load_log(file) if is_log(file) else None
    kind, ending = "policy" if log is None else "log", Path(out).suffix.lower()
    if (format := format or _FORMATS[kind].get(ending, ending)) not in _FORMATS[kind].values():
        raise FileError(
            f"A {kind} cannot be exported as {format}. End the name in {' or '.join(filter(None, _FORMATS[kind]))}, "
            "or give --format. For pictures, use `khepera report --figures`."
        )
    if log is not None and policy is None:
        (write_mcap if format == "mcap" else write_csv)(log, out)
        return f"{len(log)} steps as {format.upper()}"
    from khepera.api.exporting_maps import export_policy, export_poses  # A plain log can do without Numba.

    if log is None and policy is not None:
        raise FileError("--policy adds poses to a log. To export a policy, leave it out.")
    return export_policy(file, out, format) if log is None else export_poses(log, policy, out, format)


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
    check_output(out, NEW_LOG)
    log = read_csv(file, columns or {}, period, dialect)
    write_imported(log, out)
    return log
