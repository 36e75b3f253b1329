"""Compares policies on a real robot, where only a person can say how a trial went."""

import itertools
import os
import statistics
from collections import Counter
from collections.abc import Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Literal, Protocol, get_args

import msgspec

from khepera.agents.loading import Driver, load_agent, resolve, trained_policy
from khepera.agents.registry import name_of
from khepera.api.connecting import connection_to, settings_for
from khepera.api.running import run
from khepera.errors import FileError
from khepera.evaluation.intervals import FEWEST_FOR_MEDIAN, median_interval, wilson_interval
from khepera.evaluation.judges import MAX_STEPS
from khepera.files import FileInUse, FilePath, Kind, check_output, make_folder, replacing
from khepera.reports import csv_tables
from khepera.runtime.session import Connection
from khepera.runtime.summary import FINISHED, TIMED_OUT, Summary
from khepera.runtime.supervisor import GotNowhere
from khepera.settings import Settings
from khepera.settings.loading import given_values
from khepera.tables import Table, Tabular, percent_within, wrapped

Ending = Literal["arrived", "touched", "timed out"]

_RECORD = Kind("record of trials", r'\s*\{\s*"fingerprints"')
_CONDITIONS = ("top_speed", "period", "task.")  # the settings that change how a trial goes


@dataclass(frozen=True)
class Standing:
    """How one policy did in `trials`."""

    policy: str
    trials: int
    arrived: int
    touched: int
    timed_out: int
    success: float
    success_interval: tuple[float, float]
    seconds: float | None  # the median, over the trials that arrived before their time ran out
    seconds_interval: tuple[float, float] | None  # None for too few of those


class Standings(Tabular, list[Standing]):
    """One for each policy. pandas takes them as a table."""

    unsaved = ""  # why results.csv is out of date, if it is

    def __repr__(self) -> str:
        return f"<Standings of {len(self)} policies after {sum(one.trials for one in self)} trials>"

    def __str__(self) -> str:
        return "\n".join([super().__str__(), *wrapped(self.unsaved)])

    def tables(self) -> list[Table]:
        def row(one: Standing) -> tuple[object, ...]:
            success = percent_within(one.success, *one.success_interval)
            seconds = "-" if one.seconds is None else f"{one.seconds:.1f}"
            seconds += " ({:.1f} to {:.1f})".format(*one.seconds_interval) if one.seconds_interval else ""
            return one.policy, one.trials, success, one.touched, one.timed_out, seconds

        header = ("policy", "trials", "arrived", "touched", "timed out", "seconds")
        return [Table("With 95% intervals. The seconds are the median of the arrivals.", list(map(row, self)), header)]


class Operator(Protocol):
    """Is not told which policy drives, so that a verdict cannot favour one."""

    def place(self, start: int, trial: int, trials: int) -> bool:
        """Put the robot on this start position. False ends the work for now."""

    def judge(self, summary: Summary) -> Ending | None:
        """None has the trial run again."""


class _Result(msgspec.Struct):
    policy: int
    start: int
    verdict: Ending
    seconds: float | None
    log: str


class _Record(msgspec.Struct):
    fingerprints: list[str]
    starts: int
    results: list[_Result]
    steps: int | None = None  # Early records do not say.
    settings: dict[str, Any] | None = None


def trials(
    policies: Sequence[Driver],
    port: str | Connection,
    out: FilePath,
    operator: Operator,
    *,
    starts: int = 5,
    rounds: int = 2,
    steps: int = MAX_STEPS,
    settings: Settings | None = None,
) -> Standings:
    """Run each policy from each start in turn. The folder `out` holds the progress; the same call goes on from it."""
    sources, names, settings = list(map(resolve, policies)), list(map(_name, policies)), settings or settings_for(port)
    for source in sources:
        load_agent(source, settings)  # It refuses now the settings that it cannot follow.
    fingerprints = [one.fingerprint if (one := trained_policy(source)) else name_of(source) for source in sources]
    conditions = {key: value for key, value in given_values(settings).items() if key.startswith(_CONDITIONS)}
    record = _open_record(folder := make_folder(out), _Record(fingerprints, starts, [], steps, conditions))
    total, connection, summaries = rounds * starts * len(policies), connection_to(port), []

    def watcher(summary: Summary) -> AbstractContextManager[Any]:
        summaries.append(summary)
        return connection.watcher(summary)

    port = replace(connection, watcher=watcher)
    while (number := len(record.results)) < total:
        group, turn = divmod(number, len(policies))
        lap, start = divmod(group, starts)
        policy = (turn + start + lap) % len(policies)  # None always goes first, on the fuller battery.
        if not operator.place(start + 1, number + 1, total):
            break
        attempts = (folder / f"trial-{number + 1:03}-{attempt}.log" for attempt in itertools.count(1))
        log = next(path for path in attempts if not os.path.lexists(path))
        try:
            summary = run(sources[policy], port, steps=steps, log=log, settings=settings)
        except GotNowhere:  # That is a trial like any other.
            summary = replace(summaries[-1], outcome=TIMED_OUT)
        if verdict := operator.judge(summary):
            # A run that gave up, or that the clock ended, does not tell when the robot got there.
            is_untimed = summary.reason or summary.outcome in (TIMED_OUT, FINISHED)
            seconds = None if is_untimed else round(summary.steps * summary.period, 3)
            record.results.append(_Result(policy, start + 1, verdict, seconds, log.name))
            _save(record, names, folder)
    return _save(record, names, folder)


def _name(policy: Driver) -> str:
    if isinstance(policy, str | os.PathLike):
        return os.fspath(policy)
    trained = trained_policy(policy)
    return f"{trained.metadata.method} {trained.fingerprint[:6]}" if trained else name_of(policy)


def _open_record(folder: Path, new: _Record) -> _Record:
    check_output(path := folder / "trials.json", _RECORD)
    if not path.exists():  # Otherwise the table is ours, though a spreadsheet may hold it.
        check_output(folder / "results.csv", csv_tables.TRIALS)
        return new
    try:
        old = msgspec.json.decode(path.read_bytes(), type=_Record)
    except (OSError, ValueError) as error:
        raise FileError(f"Cannot read {path} ({error}). Restore it, or choose another --out.") from error
    new.results, old.steps = old.results, old.steps or new.steps
    old.settings = new.settings if old.settings is None else old.settings
    if old != new:
        raise FileError(
            f"{folder} holds trials of other policies or conditions: {old.starts} starts, up to {old.steps} steps, and "
            f"{old.settings or 'default settings'}. To go on, give the same --steps and settings, the same --starts, "
            "and the same policies in the same order. For new trials, choose another --out."
        )
    return new


def _save(record: _Record, names: list[str], folder: Path) -> Standings:
    """While a spreadsheet or an editor has a file open, the new one is saved beside it, and the trials go on."""
    standings = Standings(
        _standing(name, [result for result in record.results if result.policy == policy])
        for policy, name in enumerate(names)
    )
    if not record.results:
        return standings
    try:
        with replacing(folder / "trials.json", kind=_RECORD) as file:
            file.write(msgspec.json.format(msgspec.json.encode(record)))
    except FileInUse as error:
        standings.unsaved = f"{error} "
    try:
        csv_tables.write(list(map(_row, standings)), folder / "results.csv", csv_tables.TRIALS)
    except FileError as error:  # Excel may not even let it be read. The record has all that the table is made from.
        standings.unsaved += f"results.csv is out of date. {error}"
    return standings


def _standing(name: str, results: list[_Result]) -> Standing:
    count, verdicts = len(results), Counter(result.verdict for result in results)
    arrived, touched, timed_out = (verdicts[ending] for ending in get_args(Ending))
    times = [one.seconds for one in results if one.verdict == "arrived" and one.seconds is not None]
    success = arrived / max(count, 1), wilson_interval(arrived, count)
    seconds = statistics.median(times) if times else None
    interval = median_interval(times) if len(times) >= FEWEST_FOR_MEDIAN else None
    return Standing(name, count, arrived, touched, timed_out, *success, seconds, interval)


def _row(one: Standing) -> dict[str, object]:
    success = [round(share, 4) for share in (one.success, *one.success_interval)]
    estimates = [*success, one.seconds, *(one.seconds_interval or ("", ""))]
    names = [f"{name}{end}" for name in ("success", "seconds") for end in ("", "_low", "_high")]
    counts = {name: getattr(one, name) for name in ("policy", "trials", "arrived", "touched", "timed_out")}
    return counts | dict(zip(names, estimates, strict=True))
