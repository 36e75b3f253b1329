"""A policy and its file: a zip of NumPy arrays and versioned JSON metadata, never a pickle."""

import hashlib
import zipfile
from dataclasses import dataclass
from typing import Annotated, Any

import msgspec
import numpy as np
from msgspec import Meta, Struct, field
from msgspec.structs import replace

from khepera.agents.migrations import VERSION, migrate
from khepera.errors import FileError, KheperaError, MismatchError
from khepera.files import POLICY, POLICY_FORMAT, FilePath, json_bytes, kind_of, open_to_read, replacing
from khepera.logs.records import Stamp
from khepera.perception.calibration import Calibration
from khepera.perception.senses import Senses
from khepera.robot.dialects import Dialect, dialect_named
from khepera.settings import Arena, Settings
from khepera.settings.loading import restore_settings
from khepera.tables import Table
from khepera.tasks.goals import TASKS

MAX_BYTES = 256 << 20  # unpacked; a small zip could otherwise fill the memory
_METADATA = f"{POLICY_FORMAT}.json"


class LogReference(Struct, frozen=True, kw_only=True):
    name: str
    sha256: str
    steps: int


class MapReport(Struct, frozen=True):
    name: str
    rows: int
    cols: int
    quantisation_error: float
    topographic_error: float
    unused_units: int


class TrainingReport(Struct, frozen=True, kw_only=True):
    transitions: int = 0
    maps: tuple[MapReport, ...] = ()
    coverage: float = 1.0  # share of the pairs of unit and action that the logs tried
    iterations: int = 0
    error_bound: float = 0.0
    converged: bool = True
    notes: tuple[str, ...] = ()  # whatever else the method has to say of its training
    shortcomings: tuple[str, ...] = ()
    # Of the last `learn`: each one's last step, its length, and whether it arrived.
    episodes: tuple[tuple[int, int, bool], ...] = ()

    def __repr__(self) -> str:
        fields = (f"{name}={getattr(self, name)!r}" for name in self.__struct_fields__ if name != "episodes")
        return f"TrainingReport({', '.join(fields)})"


class Metadata(Stamp, frozen=True, kw_only=True):
    program: str
    method: str
    task: str
    goal: str  # a key of TASKS
    arrival: Annotated[float, Meta(gt=0, le=1)]
    dialect: str
    sensors: int
    period: Annotated[float, Meta(ge=0.001, le=60)]
    top_speed: Annotated[int, Meta(ge=1)]
    calibration: Calibration
    plan: Arena | None = None  # the maze or the route, for a method that has such a task
    logs: tuple[LogReference, ...] = ()
    seed: int = 0
    settings: dict[str, Any] = field(default_factory=dict)
    report: TrainingReport = TrainingReport()
    facts: dict[str, Any] = field(default_factory=dict)  # the agent's own
    command: str = ""  # `train` or `learn`
    arena: Arena | None = None  # where it was trained, if the logs name that
    arena_name: str = ""
    # From a migration: the fingerprint that it came out with, and the former one, which logs quote.
    former_fingerprint: dict[str, str] = field(default_factory=dict)

    def __post_init__(self) -> None:
        if self.goal not in TASKS:
            raise ValueError(f"its goal {self.goal!r} is unknown")

    def restored_settings(self) -> Settings:
        """The settings that it was made with, and the period, speed and arrival that it drives by."""
        settings = restore_settings(self.settings)
        top_speed = self.top_speed * dialect_named(self.dialect).mm_per_second
        return replace(
            settings, period=self.period, top_speed=top_speed, task=replace(settings.task, arrival=self.arrival)
        )


@dataclass(frozen=True, repr=False)
class Policy:
    metadata: Metadata
    arrays: dict[str, np.ndarray]
    # The metadata as its file has it. Fields that were added since must not change a fingerprint that logs quote.
    stored: dict[str, Any] | None = None

    def __repr__(self) -> str:
        return f"<Policy {self.fingerprint}: {self.metadata.method} for {self.metadata.task}>"

    def _repr_html_(self) -> str:
        about = self.metadata
        rows = [
            ("robot", f"{self.dialect.title}, {about.period * 1000:g} ms a step"),
            ("learned from", f"{about.report.transitions} transitions"),
            *(("log", f"{log.name}, {log.steps} steps") for log in about.logs),
            *(("note", note) for note in about.report.notes),
            *(("lacking", lack) for lack in about.report.shortcomings),
        ]
        return Table(f"Policy {self.fingerprint}: {about.method} for {about.task}", rows).html()

    @property
    def dialect(self) -> Dialect:
        return dialect_named(self.metadata.dialect)

    @property
    def stride(self) -> float:
        """Millimetres in one step at the top speed."""
        return self.metadata.top_speed * self.dialect.mm_per_second * self.metadata.period

    @property
    def fingerprint(self) -> str:
        """Equal for two policies that drive alike, whatever their files and their places are called."""
        own = _digest(_without_names(self.stored or msgspec.to_builtins(self.metadata)), self.arrays)
        return self.metadata.former_fingerprint.get(own, own)

    def senses(self, count: int = 1) -> Senses:
        about = self.metadata
        return Senses(about.calibration, self.dialect, about.period, about.arrival, count)

    def check_fits(self, dialect: Dialect, whose: str = "robot") -> None:
        about = self.metadata
        if (about.dialect, about.sensors) != (dialect.name, dialect.sensors):
            raise MismatchError(
                f"The policy was made for the dialect '{about.dialect}' with {about.sensors} sensors, and this "
                f"{whose} has '{dialect.name}' with {dialect.sensors}. Train one from this robot's own logs."
            )

    def save(self, path: FilePath) -> None:
        with replacing(path, kind=POLICY) as file, zipfile.ZipFile(file, "w") as archive:
            # A bare ZipInfo has no time in it, so the same training gives the same bytes.
            archive.writestr(zipfile.ZipInfo(_METADATA), msgspec.json.format(json_bytes(self.metadata)))
            for name, array in self.arrays.items():
                with archive.open(zipfile.ZipInfo(f"{name}.npy"), "w") as member:
                    np.save(member, array, allow_pickle=False)


def _without_names(about: dict[str, Any]) -> dict[str, Any]:
    """A run's log has its goals as points, so naming places changes no drive. Nor does a zone that has gone again."""
    if not isinstance(places := about.get("facts", {}).get("places"), dict):
        return about
    kept = {key: value for key, value in places.items() if key != "names" and (key != "keep_out" or value)}
    return about | {"facts": about["facts"] | {"places": kept}}


def _digest(about: dict[str, Any], arrays: dict[str, np.ndarray]) -> str:
    basics = [about[key] for key in ("method", "goal", "arrival", "top_speed", "calibration")]
    digest = hashlib.sha256(json_bytes(basics))
    for part in filter(None, (about.get("plan"), about.get("facts"), about.get("settings", {}).get("agents"))):
        digest.update(json_bytes(part))
    for name in sorted(arrays):
        digest.update(arrays[name].tobytes())
    return digest.hexdigest()[:16]


def _migrated(about: dict[str, Any], arrays: dict[str, np.ndarray]) -> Policy:
    former = _digest(about, arrays)
    migrate(about, arrays)
    policy = Policy(msgspec.json.decode(json_bytes(about), type=Metadata), arrays)
    return Policy(replace(policy.metadata, former_fingerprint={policy.fingerprint: former}), arrays)


def read_policy(path: FilePath) -> Policy:
    """Read the file. Whether the arrays suit the method is for `loading.resolve` to say."""
    kind = kind_of(path)
    if kind != "policy":
        what = {"empty": "is empty", "log": "is a log, not a policy", "other": "is damaged, or is not a policy"}[kind]
        raise FileError(f"{path} {what}. `khepera train LOG --out POLICY` makes one.")
    try:
        with open_to_read(path) as file, zipfile.ZipFile(file) as archive:
            if sum(member.file_size for member in archive.infolist()) > MAX_BYTES:
                raise ValueError(f"it unpacks to more than {MAX_BYTES >> 20} MB")
            if broken := archive.testzip():
                raise ValueError(f"wrong checksum for {broken}")
            text = archive.read(_METADATA)
            if (version := msgspec.json.decode(text, type=Stamp).version) > VERSION:
                raise FileError(
                    f"{path} is a policy of format version {version}, and this khepera reads up to {VERSION}. "
                    "Upgrade khepera."
                )
            names = [name for name in archive.namelist() if name.endswith(".npy")]
            arrays = {name[:-4]: np.load(archive.open(name), allow_pickle=False) for name in names}
            if version < VERSION:
                return _migrated(msgspec.json.decode(text), arrays)
            return Policy(msgspec.json.decode(text, type=Metadata), arrays, msgspec.json.decode(text))
    except KheperaError:
        raise
    except Exception as error:  # Three libraries read it, and each has errors of its own.
        raise damaged(path, error) from error


def damaged(path: FilePath, cause: object) -> FileError:
    return FileError(f"The policy {path} is damaged ({cause}). Train it again from its logs.")
