"""Reads a log, record by record or as arrays."""

import codecs
import functools
import hashlib
import itertools
import os
from collections.abc import Callable, Generator, Iterator
from dataclasses import dataclass, field, replace
from operator import attrgetter
from typing import Annotated, Any, BinaryIO, TypeVar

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
        return (dict(zip(columns, row, strict=True)) for row in rows_of(columns))

    def __repr__(self) -> str:
        return f"<Log {self.path!r}: {len(self)} steps, {self.minutes:.1f} robot minutes>"

    def _repr_html_(self) -> str:
        columns = self.first(_SHOWN_STEPS).columns()
        title = (
            f"{self.path}: {len(self)} steps of a {self.dialect.title}, {self.minutes:.1f} robot minutes. It begins:"
        )
        return Table(title, list(rows_of(columns)), list(columns)).html()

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
        return self.digest or _digest_of(self.path)


def rows_of(columns: dict[str, np.ndarray]) -> Iterator[tuple[object, ...]]:
    for start in range(0, len(columns["step"]), _BATCH):
        yield from zip(*(values[start : start + _BATCH].tolist() for values in columns.values()), strict=True)


def _digest_of(path: FilePath) -> str:
    with open_to_read(path) as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def load_log(path: FilePath | Log) -> Log:
    """Read a log's file. A `Log` stands for itself."""
    if isinstance(path, Log):
        return path
    if not isinstance(path, str | os.PathLike):
        raise wrong_kind(path, "a log or its file. `import_csv` makes a log of a table that is saved as CSV")
    return replace(log_of(str(path), read_header(path), read_records(path, Values)), digest=_digest_of(path))


def log_of(path: str, header: Header, records: Iterator[Values]) -> Log:
    sensors = dialect_named(header.robot.dialect).sensors
    batches = [_columns([], sensors)]
    places: dict[int, str] = {}
    episodes: dict[int, Episode] = {}
    while batch := list(itertools.islice(records, _BATCH)):
        first = (len(batches) - 1) * _BATCH
        places |= {row: step.place for row, step in enumerate(batch, first) if step.place}
        episodes |= {row: step.episode for row, step in enumerate(batch, first) if step.episode}
        batches.append(_columns(batch, sensors))
    columns = {name: np.concatenate([batch[name] for batch in batches]) for name in batches[0]}
    removed = np.flatnonzero(np.diff(columns["step"]) != 1) + 1  # Somebody has removed lines.
    columns["gaps"][removed], columns["drove_on"][removed] = True, False
    counters = columns.pop("counters")
    complete = len(counters) == len(columns["step"]) > 0
    counted = counters if complete else None
    return Log(path, header, counters=counted, places=places, episodes=episodes, digest="", **columns)


def _columns(steps: list[Values], sensors: int) -> dict[str, np.ndarray]:
    def column(name: str, dtype: type) -> np.ndarray:
        return np.fromiter(map(attrgetter(name), steps), dtype, len(steps))

    def rows(width: int, *names: str) -> np.ndarray:
        values = itertools.chain.from_iterable(filter(None, map(attrgetter(*names), steps)))
        return np.fromiter(values, np.int32).reshape(-1, width)

    gaps = column("gap", np.bool_)
    drove_on = gaps.copy()
    drove_on[gaps] = [steps[row].gap in DROVE_ON for row in np.flatnonzero(gaps)]
    return {
        "step": column("step", np.int64),
        "time": column("time", np.float64),
        "proximity": rows(sensors, "prox"),
        "light": rows(sensors, "light"),
        "speeds": rows(2, "left", "right"),
        "counters": rows(2, "counters"),
        "marks": column("mark", np.int8),
        "gaps": gaps,
        "drove_on": drove_on,
        "overrides": column("override", np.bool_),
    }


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
