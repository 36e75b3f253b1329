"""Writes a log as CSV or MCAP."""

import contextlib
import csv
from collections.abc import Iterator
from datetime import UTC, datetime
from typing import TYPE_CHECKING

import msgspec
import numpy as np

from khepera.errors import FileError, MissingExtra
from khepera.files import FilePath, Kind, replacing
from khepera.logs.reader import Log, rows_of
from khepera.logs.spreadsheet import as_text_cell
from khepera.version import VERSION

if TYPE_CHECKING:
    from mcap.writer import Writer

_LAST_MCAP_SECOND = 2**63 // 10**9  # It counts nanoseconds from 1970.

CSV = Kind("CSV export", r"step,time,prox0,", ".csv", is_stamped=True)
MCAP = Kind("MCAP export", r"\x89MCAP.{0,40}khepera ", ".mcap")


def write_csv(log: Log, path: FilePath, poses: np.ndarray | None = None) -> None:
    """`poses` has a row of x, y and heading for each step. Those that are NaN are left empty."""
    columns = log.columns()
    if poses is not None:
        for name, values, digits in zip(("x", "y", "heading"), poses.T, (1, 1, 4), strict=True):
            columns[name] = np.where(np.isnan(values), np.array(None), values.round(digits))
    for row, name in log.places.items():
        columns["place"][row] = as_text_cell(name)
    with replacing(path, "w", kind=CSV, newline="", encoding="utf-8") as file:
        writer = csv.writer(file, lineterminator="\n")
        writer.writerow(columns)
        writer.writerows(rows_of(columns.values()))


def write_mcap(log: Log, path: FilePath) -> None:
    """One JSON message for each step, on the topic /khepera/step, as Foxglove and PlotJuggler read it."""
    columns = mcap_columns(log)
    kinds = {"time": "number", "place": "string"}
    types = {name: {"type": kinds.get(name, "integer")} for name in columns}
    schema = msgspec.json.encode({"type": "object", "properties": types})
    with mcap_writer(log, path) as writer:
        channel = writer.register_channel(
            "/khepera/step", "json", writer.register_schema("khepera.Step", "jsonschema", schema)
        )
        for stamp, row in zip(mcap_stamps(log).tolist(), rows_of(columns.values()), strict=True):
            writer.add_message(channel, stamp, msgspec.json.encode(dict(zip(columns, row, strict=True))), stamp)


def mcap_columns(log: Log) -> dict[str, np.ndarray]:
    return {name: values for name, values in log.columns().items() if name not in ("dialect", "period")}


def mcap_stamps(log: Log) -> np.ndarray:
    created = datetime.fromisoformat(log.header.created)
    started = created.replace(tzinfo=created.tzinfo or UTC).timestamp()
    # An unpaced log's measured times would play back as a blur.
    seconds = log.time if log.header.paced else log.step * log.header.period
    if not 0 <= started < _LAST_MCAP_SECOND - seconds.max(initial=0):
        raise FileError(
            f"MCAP holds times from 1970 to 2262, and those of {log.path} lie outside. Correct `created` in its "
            "header or the times of its steps, or export it as CSV."
        )
    return round(started * 1e9) + (np.maximum.accumulate(seconds.clip(0)) * 1e9).astype(np.int64)


@contextlib.contextmanager
def mcap_writer(log: Log, path: FilePath, profile: str = "") -> Iterator["Writer"]:
    try:
        from mcap.writer import Writer
    except ImportError as error:
        raise MissingExtra("mcap") from error
    with replacing(path, kind=MCAP) as file:
        writer = Writer(file)
        writer.start(profile, library=f"khepera {VERSION}")
        writer.add_metadata("khepera", {"header": msgspec.json.encode(log.header).decode()})
        yield writer
        writer.finish()
