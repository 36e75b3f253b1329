"""Compares policies on a real robot, where only a person can say how a trial went."""

import contextlib
import csv
import itertools
import os
import statistics
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, Literal, Protocol

import msgspec

from khepera.agents.loading import Driver, load_agent, resolve, trained_policy
from khepera.agents.registry import name_of
from khepera.api.connecting import settings_for
from khepera.api.driving import run
from khepera.errors import FileError
from khepera.evaluation.intervals import FEWEST_FOR_MEDIAN, median_interval, wilson_interval
from khepera.evaluation.judges import MAX_STEPS
from khepera.evaluation.results import Standing, Standings
from khepera.files import FileInUse, FilePath, check_output, make_folder, replacing, starting_with
from khepera.logs.spreadsheet import as_text_cell
from khepera.runtime.progress import GotNowhere
from khepera.runtime.session import Connection
from khepera.runtime.tally import FINISHED, TIMED_OUT, Tally
from khepera.settings import Settings
from khepera.settings.loading import given_values

Verdict = Literal["arrived", "touched", "timed out"]

_BOOK = starting_with("record of trials", r'\s*\{\s*"fingerprints"')
_TABLE = starting_with("table of trials", "policy,trials,arrived,touched,timed_out,")
_CONDITIONS = ("top_speed", "period", "task.")  # the settings that change how a trial goes


class Operator(Protocol):
    """Is not told which policy drives, so that a verdict cannot favour one."""

    def place(self, start: int, trial: int, trials: int) -> bool:
        """Put the robot on this start position. False ends the work for now."""

    def judge(self, tally: Tally) -> Verdict | None:
        """None has the trial run again."""


class _Result(msgspec.Struct):
    policy: int
    start: int
    verdict: Verdict
    seconds: float | None
    log: str


class _Book(msgspec.Struct):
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
    sources = list(map(resolve, policies))
    names = list(map(_name, policies))
    settings = settings or settings_for(port)
    fingerprints = [_fingerprint(source, settings) for source in sources]
    folder = make_folder(out)
    check_output(folder / "trials.json", _BOOK)
    if not (folder / "trials.json").exists():  # Otherwise the table is ours, though a spreadsheet may hold it.
        check_output(folder / "results.csv", _TABLE)
    conditions = {key: value for key, value in given_values(settings).items() if key.startswith(_CONDITIONS)}
    book = _open_book(folder / "trials.json", _Book(fingerprints, starts, [], steps, conditions))
    standings = _save(book, names, folder) if book.results else _standings(book, names)
    total = rounds * starts * len(policies)
    while (number := len(book.results)) < total:
        group, turn = divmod(number, len(policies))
        lap, start = divmod(group, starts)
        policy = (turn + start + lap) % len(policies)  # None always goes first, on the fuller battery.
        if not operator.place(start + 1, number + 1, total):
            break
        attempts = (folder / f"trial-{number + 1:03}-{attempt}.log" for attempt in itertools.count(1))
        log = next(path for path in attempts if not os.path.lexists(path))
        tally = _one_trial(sources[policy], port, steps, log, settings)
        if verdict := operator.judge(tally):
            # A run that gave up, or that the clock ended, does not tell when the robot got there.
            is_untimed = tally.reason or tally.outcome in (TIMED_OUT, FINISHED)
            seconds = None if is_untimed else round(tally.steps * tally.period, 3)
            book.results.append(_Result(policy, start + 1, verdict, seconds, log.name))
            standings = _save(book, names, folder)
    return _save(book, names, folder) if standings.unsaved else standings


def _name(policy: Driver) -> str:
    if isinstance(policy, str | os.PathLike):
        return os.fspath(policy)
    trained = trained_policy(policy)
    return f"{trained.metadata.method} {trained.fingerprint[:6]}" if trained else name_of(policy)


def _save(book: _Book, names: list[str], folder: Path) -> Standings:
    """While a spreadsheet or an editor has a file open, the new one is saved beside it, and the trials go on."""
    standings = _standings(book, names)
    try:
        with replacing(folder / "trials.json", kind=_BOOK) as file:
            file.write(msgspec.json.format(msgspec.json.encode(book)))
    except FileInUse as error:
        standings.unsaved = f"{error} "
    try:
        _write_table(standings, folder / "results.csv")
    except FileError as error:  # Excel may not even let it be read. The book has all that the table is made from.
        standings.unsaved += f"results.csv is out of date. {error}"
    return standings


def _fingerprint(source: Any, settings: Settings) -> str:
    load_agent(source, settings)  # It refuses now the settings that it cannot follow.
    return policy.fingerprint if (policy := trained_policy(source)) else name_of(source)


def _one_trial(source: Driver, port: str | Connection, steps: int, log: Path, settings: Settings) -> Tally:
    """A run that gets nowhere is a trial like any other."""
    connection, tallies = port if isinstance(port, Connection) else Connection(port), []

    def watcher(tally: Tally) -> contextlib.AbstractContextManager[Any]:
        tallies.append(tally)
        return connection.watcher(tally)

    try:
        return run(source, replace(connection, watcher=watcher), steps=steps, log=log, settings=settings)
    except GotNowhere:
        tallies[0].outcome = TIMED_OUT
        return tallies[0]


def _open_book(path: Path, new: _Book) -> _Book:
    if not path.exists():
        return new
    try:
        book = msgspec.json.decode(path.read_bytes(), type=_Book)
    except (OSError, ValueError) as error:
        raise FileError(f"Cannot read {path} ({error}). Restore it, or choose another --out.") from error
    if (book.fingerprints, book.starts) != (new.fingerprints, new.starts):
        raise FileError(
            f"{path.parent} holds trials of other policies, or from {book.starts} starts. To go on, give the same "
            "policies in the same order and the same --starts; for new trials, choose another --out."
        )
    if book.steps is not None and (book.steps, book.settings) != (new.steps, new.settings):
        raise FileError(
            f"{path.parent} holds trials of up to {book.steps} steps, with {book.settings or 'the default settings'}. "
            "To go on, give the same --steps and settings; for new trials, choose another --out."
        )
    return _Book(book.fingerprints, book.starts, book.results, new.steps, new.settings)


def _standings(book: _Book, names: list[str]) -> Standings:
    standings = Standings()
    for policy, name in enumerate(names):
        verdicts = [result.verdict for result in book.results if result.policy == policy]
        arrivals = [one.seconds for one in book.results if one.policy == policy and one.verdict == "arrived"]
        times = [seconds for seconds in arrivals if seconds is not None]
        standings.append(
            Standing(
                policy=name,
                trials=len(verdicts),
                arrived=len(arrivals),
                touched=verdicts.count("touched"),
                timed_out=verdicts.count("timed out"),
                success=len(arrivals) / max(len(verdicts), 1),
                success_interval=wilson_interval(len(arrivals), len(verdicts)),
                seconds=statistics.median(times) if times else None,
                seconds_interval=median_interval(times) if len(times) >= FEWEST_FOR_MEDIAN else None,
            )
        )
    return standings


def _write_table(standings: list[Standing], path: Path) -> None:
    with replacing(path, "w", kind=_TABLE, newline="", encoding="utf-8", errors="replace") as file:
        writer = csv.writer(file)
        estimates = [f"{name}{end}" for name in ("success", "seconds") for end in ("", "_low", "_high")]
        writer.writerow(["policy", "trials", "arrived", "touched", "timed_out", *estimates])
        for one in standings:
            shares = [round(share, 4) for share in (one.success, *one.success_interval)]
            counts = one.trials, one.arrived, one.touched, one.timed_out
            writer.writerow(
                [as_text_cell(one.policy), *counts, *shares, one.seconds, *(one.seconds_interval or ("", ""))]
            )
