"""Reads a log, record by record or as arrays."""

import codecs
import functools
import hashlib
import os
import struct
from collections.abc import Callable, Collection, Generator, Iterator
from dataclasses import dataclass, field, replace
from typing import Annotated, Any, BinaryIO, TypeGuard, TypeVar

import msgspec
import numpy as np

from khepera.errors import FileError, wrong_kind
from khepera.files import LOG_FORMAT, FilePath, kind_of, open_to_read
from khepera.logs.records import DROVE_ON, MAX_LINE_BYTES, VERSION, Episode, Header, Stamp, Values
from khepera.robot.dialects import Dialect, dialect_named
from khepera.tables import Table

Record = TypeVar("Record", bound=Values)
Result = TypeVar("Result")

_BATCH = 4096
_SHOWN_STEPS = 5  # as pandas shows


@dataclass(frozen=True, repr=False)
class Log:
    """A whole log as NumPy arrays with one row for each step. `pandas.DataFrame(log)` has the columns of its CSV."""

    path: str
    header: Header
    step: np.ndarray
    time: np.ndarray
    proximity: np.ndarray
    light: np.ndarray
    speeds: np.ndarray  # (left, right), as commanded after the readings
    counters: np.ndarray | None  # None where the line had no room for them
    marks: np.ndarray  # +1 for a reward, -1 for a punishment
    gaps: np.ndarray  # True where a step does not follow on from the one before
    overrides: np.ndarray  # True where a safety rule chose the speeds
    places: dict[int, str] = field(default_factory=dict)  # by row, the name given to the spot where the robot stood
    drove_on: np.ndarray | None = None  # True at a gap that was only a hitch in the line or the loop
    episodes: dict[int, Episode] = field(default_factory=dict)  # of `learn`, by their last rows
    digest: str = ""  # the SHA-256 of its file when that was read
    _memo: dict[object, Any] | None = field(default=None, init=False, compare=False)

    def __len__(self) -> int:
        return len(self.step)

    def __iter__(self) -> Iterator[dict[str, object]]:
        columns = self.columns()
        return (dict(zip(columns, row, strict=True)) for row in rows_of(columns.values()))

    def __repr__(self) -> str:
        return f"<Log {self.path!r}: {len(self)} steps, {self.minutes:.1f} robot minutes>"

    def _repr_html_(self) -> str:
        columns = self.first(_SHOWN_STEPS).columns()
        title = (
            f"{self.path}: {len(self)} steps of a {self.dialect.title}, {self.minutes:.1f} robot minutes. It begins:"
        )
        return Table(title, list(rows_of(columns.values())), list(columns)).html()

    def columns(self) -> dict[str, np.ndarray]:
        """By name, with a value for each step."""
        columns = {
            "step": self.step,
            "time": self.time,
            **{f"prox{sensor}": values for sensor, values in enumerate(self.proximity.T)},
            **{f"light{sensor}": values for sensor, values in enumerate(self.light.T) if self.header.has_light},
            "left": self.speeds[:, 0],
            "right": self.speeds[:, 1],
            "period": np.broadcast_to(self.header.period, len(self)),
            "dialect": np.broadcast_to(self.dialect.name, len(self)),
            "mark": self.marks,
            "gap": self.gaps.view(np.int8),
            "override": self.overrides.view(np.int8),
        }
        if self.counters is not None:
            columns |= {"left_counter": self.counters[:, 0], "right_counter": self.counters[:, 1]}
        if self.drove_on is not None and self.drove_on.any():
            columns["drove_on"] = self.drove_on.view(np.int8)
        if self.places:
            columns["place"] = np.full(len(self), "", object)
            columns["place"][list(self.places)] = list(self.places.values())
        return columns

    def shared(self) -> "Log":
        """A copy for many trainings, which remembers what `once` works out. Nobody may change its arrays."""
        log = replace(self)
        object.__setattr__(log, "_memo", {})
        return log

    def once(self, function: Callable[..., Result], *arguments: Any, **options: Any) -> Result:
        """`function(log, ...)`, which a shared log works out only once."""
        if self._memo is None:
            return function(self, *arguments, **options)
        key = function.__qualname__, repr(arguments), repr(sorted(options.items()))
        if key not in self._memo:
            self._memo[key] = function(self, *arguments, **options)
        return self._memo[key]

    @property
    def dialect(self) -> Dialect:
        return dialect_named(self.header.robot.dialect)

    @property
    def pauses(self) -> np.ndarray:
        """True at the gaps in which the robot may have been carried elsewhere."""
        return self.gaps if self.drove_on is None else self.gaps & ~self.drove_on

    @property
    def last_speeds(self) -> np.ndarray:
        """The speeds commanded before each step's readings."""
        return np.vstack([np.zeros((1, 2), np.int32), self.speeds])[:-1]

    @property
    def minutes(self) -> float:
        """Robot time, which is counted in steps so that an unpaced log has it too."""
        return len(self) * self.header.period / 60

    def first(self, steps: int) -> "Log":
        arrays: dict[str, Any] = {
            name: value[:steps] for name, value in vars(self).items() if isinstance(value, np.ndarray)
        }
        for name in ("places", "episodes"):
            arrays[name] = {row: value for row, value in getattr(self, name).items() if row < steps}
        return replace(self, **arrays)

    def sha256(self) -> str:
        if self.digest:
            return self.digest
        with open_to_read(self.path) as file:
            return hashlib.file_digest(file, "sha256").hexdigest()


def rows_of(columns: Collection[np.ndarray]) -> Iterator[tuple[Any, ...]]:
    """As Python's own values, of which only a few are made at a time."""
    for start in range(0, max(map(len, columns)), _BATCH):
        yield from zip(*(values[start : start + _BATCH].tolist() for values in columns), strict=True)


def is_log(source: object) -> TypeGuard[FilePath | Log]:
    """As against a policy, or the name of some code. Any other file is refused."""
    if not (isinstance(source, str | os.PathLike) and os.path.isfile(source)) or str(source).endswith(".py"):
        return isinstance(source, Log)
    if (kind := kind_of(source)) not in ("log", "policy"):
        what = "is empty" if kind == "empty" else "is neither a log nor a policy, or is damaged at its start"
        raise FileError(f"{source} {what}. Give a file that `khepera collect`, `import`, `run` or `train` wrote.")
    return kind == "log"


def load_log(path: FilePath | Log) -> Log:
    """Read a log's file. A `Log` stands for itself."""
    if isinstance(path, Log):
        return path
    if not isinstance(path, str | os.PathLike):
        raise wrong_kind(path, "a log or its file. `import_csv` makes a log of a table that is saved as CSV")
    log = log_of(str(path), read_header(path), read_records(path, Values))
    return replace(log, digest=log.sha256())


def log_of(path: str, header: Header, records: Iterator[Values]) -> Log:
    width = 10 + 2 * dialect_named(header.robot.dialect).sensors
    pack, packed = struct.Struct(f"{width}d").pack, bytearray()  # Far smaller than the records, and quick to fill.
    places, episodes = {}, {}
    for row, one in enumerate(records):
        flags = one.gap != "", one.gap in DROVE_ON, one.override != ""
        counts = one.counters or (np.nan, np.nan)
        packed += pack(one.step, one.time, one.mark, *flags, one.left, one.right, *counts, *one.prox, *one.light)
        if one.place:
            places[row] = one.place
        if one.episode:
            episodes[row] = one.episode
    singles, speeds, counters, readings = np.hsplit(np.frombuffer(packed).reshape(-1, width), [6, 8, 10])
    (step, time, marks, gaps, drove_on, overrides), (proximity, light) = singles.T, np.hsplit(readings, 2)
    after_removed = np.diff(step, prepend=step[:1] - 1) != 1  # Somebody has removed lines.
    return Log(
        path,
        header,
        step=step.astype(np.int64),
        time=time.copy(),
        proximity=proximity.astype(np.int32),
        light=light.astype(np.int32),
        speeds=speeds.astype(np.int32),
        counters=counters.astype(np.int32) if len(step) and np.isfinite(counters).all() else None,
        marks=marks.astype(np.int8),
        gaps=(gaps > 0) | after_removed,
        overrides=overrides > 0,
        places=places,
        drove_on=(drove_on > 0) & ~after_removed,
        episodes=episodes,
    )


def read_header(path: FilePath) -> Header:
    kind = kind_of(path)
    if kind != "log":
        what = {"empty": "is empty", "policy": "is a policy, not a log", "other": "is not a khepera log"}[kind]
        raise FileError(f"{path} {what}. `khepera collect` records one, and `khepera import` makes one from CSV.")
    with open_to_read(path) as file:
        line = next(_lines(file))[1].removeprefix(codecs.BOM_UTF8)
    try:
        stamp = msgspec.json.decode(line, type=Stamp)
        if stamp.format == LOG_FORMAT and stamp.version > VERSION:
            raise FileError(
                f"{path} is a log of format version {stamp.version}, and this khepera reads up to {VERSION}. "
                "Upgrade khepera."
            )
        header = msgspec.json.decode(line, type=Header)
        if header.robot.top_speed > (fastest := dialect_named(header.robot.dialect).max_speed):
            raise ValueError(f"this robot's `top_speed` is at most {fastest}")
        return header
    except (ValueError, RecursionError) as error:
        raise FileError(
            f"The log {path} is damaged in its header ({error}). Restore it from a copy, or put the first line "
            "of another log from the same robot in its place."
        ) from error


def read_records(path: FilePath, kind: type[Record]) -> Generator[Record, None, None]:
    """Each step in turn. A last record that a crash tore is dropped."""
    dialect = dialect_named(read_header(path).robot.dialect)
    decode = _decoder(kind, dialect.sensors, dialect.full_scale, dialect.max_speed)
    with open_to_read(path) as file:
        lines = _lines(file)
        next(lines)
        for number, line in lines:
            try:
                record = decode(line)
            except (ValueError, RecursionError) as error:
                if LOG_FORMAT.encode() in line:
                    raise FileError(
                        f"{path} holds two logs: another header is at line {number}. Split a copy of the file just "
                        "before that header, and give both parts. Each needs its own period and robot."
                    ) from error
                # A power cut can leave zeros where the last writes should have gone.
                torn = not line.endswith(b"\n") or b"\0" in line
                if torn and next(lines, None) is None:
                    return
                raise FileError(
                    f"The log {path} is damaged at line {number} ({error}). Delete that line from a copy of the "
                    "file: the rest will load, with a gap in its place."
                ) from error
            yield record


@functools.cache
def _decoder(kind: type, sensors: int, full_scale: int, max_speed: int) -> Callable[[bytes], Any]:
    """Accepts only steps that such a robot can take, so that nothing later need check them."""
    reading: Any = Annotated[int, msgspec.Meta(ge=0, le=full_scale)]
    readings = Annotated[tuple[reading, ...], msgspec.Meta(min_length=sensors, max_length=sensors)]
    speed = Annotated[int, msgspec.Meta(ge=-max_speed, le=max_speed)]
    fields: list[Any] = [("prox", readings), ("light", readings), ("left", speed), ("right", speed)]
    return msgspec.json.Decoder(msgspec.defstruct(kind.__name__, fields, bases=(kind,), kw_only=True)).decode


def _lines(file: BinaryIO) -> Iterator[tuple[int, bytes]]:
    for number, line in enumerate(iter(lambda: file.readline(MAX_LINE_BYTES), b""), 1):
        if not line.isspace():
            yield number, line
