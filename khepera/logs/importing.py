"""Makes a log from a table of readings and wheel speeds."""

from collections.abc import Mapping
from pathlib import Path

import msgspec
import numpy as np

from khepera.errors import FileError
from khepera.files import NEW_LOG, FilePath, json_bytes, kind_of, replacing
from khepera.logs import records
from khepera.logs.columns import MILLIMETRES, MM_PER_SECOND, PULSES_PER_SECOND, Columns
from khepera.logs.reader import Log, rows_of
from khepera.logs.spreadsheet import Column
from khepera.logs.timing import advances, is_period, timing_of
from khepera.robot.dialects import Dialect, all_dialects, dialect_named
from khepera.robot.dialects.base import INT32

_SIDES = ("left", "right")


def read_csv(path: FilePath, renames: Mapping[str, str], period: float | None, dialect_name: str | None) -> Log:
    if (kind := kind_of(path)) in ("log", "policy"):
        raise FileError(f"{path} is a khepera {kind} already. `import` takes a CSV file.")
    if period is not None and not is_period(period):
        raise FileError(f"The period must be from 0.02 to 1 s, not {period}. Give it in seconds.")
    table = Columns(path, renames)
    dialect = _dialect(table, dialect_name)
    proximity, light = (
        [table.whole(name, 0, dialect.proximity.high).clip(max=dialect.full_scale) for name in names]
        for names in (table.proximity, table.light)
    )
    speeds, timing = _speeds(table, dialect), timing_of(table, period)
    flagged, skipped = table.whole("gap", 0, 1) > 0, table.after_left_out
    if "step" in table:
        skipped[1:] |= advances(table["step"], table.whole("step", 0, INT32)) != 1
    robot = records.Robot(
        name=Path(path).name,
        dialect=dialect.name,
        versions=list(dialect.typical_versions),
        port="unknown",
        baud=0,
        top_speed=max(int(np.abs(speeds).max()), 1),
    )
    header = records.new_header(
        command="import", robot=robot, period=timing.period, paced=timing.paced, has_light=bool(light)
    )
    return Log(
        str(path),
        header,
        step=np.arange(table.rows),
        time=timing.time,
        proximity=np.column_stack(proximity),
        light=np.column_stack(light) if light else np.full((table.rows, dialect.sensors), dialect.darkest, np.int32),
        speeds=speeds,
        counters=_counters(table, dialect),
        marks=table.whole("mark", -1, 1).astype(np.int8),
        gaps=skipped | (flagged if "gap" in table else timing.gaps),
        overrides=table.whole("override", 0, 1) > 0,
        places=_places(table["place"]) if "place" in table else {},
        drove_on=flagged & ~skipped & (table.whole("droveon", 0, 1) > 0),
    )


def _speeds(table: Columns, dialect: Dialect) -> np.ndarray:
    units = {unit: rate / dialect.mm_per_second for unit, rate in MM_PER_SECOND.items()}
    units |= {unit: rate / dialect.pulses_per_second for unit, rate in PULSES_PER_SECOND.items()}
    return np.column_stack([table.whole(side, -dialect.max_speed, dialect.max_speed, units) for side in _SIDES])


def _counters(table: Columns, dialect: Dialect) -> np.ndarray | None:
    if any(f"{side}counter" not in table for side in _SIDES):
        return None
    units = {unit: mm / dialect.mm_per_pulse for unit, mm in MILLIMETRES.items()}
    return np.column_stack([table.whole(f"{side}counter", -INT32 - 1, INT32, units) for side in _SIDES])


def _places(column: Column) -> dict[int, str]:
    names = column.texts
    sound = np.array([len(name) <= records.MAX_PLACE_NAME and "\ufffd" not in name for name in names])
    column.check(sound, f"must be UTF-8, and at most {records.MAX_PLACE_NAME} letters. Correct it.")
    return {row: name for row, name in enumerate(names) if name}


def _dialect(table: Columns, name: str | None) -> Dialect:
    count = len(table.proximity)
    fitting = [dialect for dialect in all_dialects() if dialect.sensors == count]
    stated = name or ("dialect" in table and table["dialect"].constant(np.array(table["dialect"].texts, object)))
    dialect = dialect_named(str(stated).casefold()) if stated else fitting[0] if len(fitting) == 1 else None
    if dialect is None or dialect not in fitting:
        choices = " or ".join(sorted(dialect.name for dialect in fitting))
        raise FileError(f"{table.path} has {count} sensors. Say which robot it is from with --dialect {choices}.")
    return dialect


def write_imported(log: Log, path: FilePath) -> None:
    """Each step gets the bytes that a robot would have sent, so that the log replays."""
    dialect, encode = log.dialect, msgspec.json.Encoder().encode
    requests = (dialect.proximity, dialect.sensors), (dialect.light, dialect.sensors), (dialect.counters, 2)
    near_reply, light_reply, counters_reply = (dialect.spell(one, ["%d"] * count) for one, count in requests)
    gaps = np.select([log.pauses, log.gaps], ["imported", "late"], "")
    rows = rows_of([log.step, log.time, log.proximity, log.light, *log.speeds.T, log.marks, gaps, log.overrides])
    with replacing(path, kind=NEW_LOG) as file:
        file.write(json_bytes(log.header) + b"\n")
        for step, time, near, light, left, right, mark, gap, override in rows:
            raw = {dialect.proximity.key: near_reply % tuple(near), dialect.light.key: light_reply % tuple(light)}
            record = records.Step(step=step, time=time, prox=near, light=light, left=left, right=right, raw=raw)
            record.mark, record.gap = mark, gap
            record.override, record.place = "imported" * override, log.places.get(step, "")
            if log.counters is not None:
                record.counters = tuple(log.counters[step].tolist())
                raw[dialect.counters.key] = counters_reply % record.counters
            file.write(encode(record) + b"\n")
