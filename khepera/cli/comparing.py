"""The command `compare`."""

import contextlib
import hashlib
import os
import re
import shutil
import sys
import time
import tomllib
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import click

import khepera
from khepera.cli import options
from khepera.errors import FileError

_PLAIN_SECONDS = 10  # between lines of progress, where there is no terminal to redraw
_LONGEST_VALUE, _MOST_LISTS = 2000, 100  # characters and brackets; a long list of actions has far fewer


def _split(text: str) -> Iterator[str]:
    """At each comma that is outside brackets and quotes."""
    depth = start = 0
    for mark in re.finditer(r"\"[^\"]*\"|[][,]", text):
        depth += {"[": 1, "]": -1}.get(mark[0], 0)
        if mark[0] == "," and not depth:
            yield text[start : mark.start()].strip()
            start = mark.end()
    yield text[start:].strip()


def _value(text: str) -> Any:
    """As TOML has it, or as a person types it: .5, True, or a word without quotes."""
    if text.lower() in ("true", "false"):
        return text.lower() == "true"
    with contextlib.suppress(ValueError):
        if isinstance(value := tomllib.loads(f"value = {text}")["value"], int | float | str | list):
            return value
    if text.startswith("[") and text.endswith("]"):
        return [_value(part) for part in _split(text[1:-1])]
    with contextlib.suppress(ValueError):
        return float(text)
    return text


def _varied(_context: click.Context, _option: click.Parameter, texts: tuple[str, ...]) -> dict[str, list[Any]]:
    vary: dict[str, list[Any]] = {}
    for text in texts:
        key, _, values = (part.strip() for part in text.partition("="))
        parts = list(filter(None, _split(values)))
        if not (key and parts):
            raise click.BadParameter("write it as KEY=A,B, such as paper.discount=0.9,0.95")
        if any(len(part) > _LONGEST_VALUE or part.count("[") > _MOST_LISTS for part in parts):
            raise click.BadParameter("a value is far too long, or too deeply nested")
        vary.setdefault(key, []).extend(map(_value, parts))
    return vary


@contextlib.contextmanager
def _progress() -> Iterator[Callable[[int, int], None]]:
    """A bar in a terminal; elsewhere a plain line now and then."""
    from rich.console import Console
    from rich.progress import MofNCompleteColumn, Progress

    is_terminal = bool(sys.stderr and sys.stderr.isatty())
    columns = *Progress.get_default_columns(), MofNCompleteColumn()
    bar = Progress(*columns, console=Console(stderr=True), transient=True, redirect_stdout=False)
    task, next_line, started = bar.add_task("Logs and runs", total=None), 0.0, False

    def show(done: int, total: int) -> None:
        nonlocal next_line, started
        if done and not started:
            click.echo(f"Resuming: {done} runs were finished earlier.", err=True)
        elif not is_terminal and (time.monotonic() > next_line or done == total):
            click.echo(f"Done {done} of {total} logs and runs.", err=True)
            next_line = time.monotonic() + _PLAIN_SECONDS
        if is_terminal and not started:
            bar.start()
        started = True
        bar.update(task, completed=done, total=total)

    try:
        yield show
    finally:
        if bar.live.is_started:
            bar.stop()


@click.command()
@click.argument("methods", metavar="[METHOD...]", nargs=-1)
@click.option(
    "--vary",
    multiple=True,
    metavar="KEY=A,B",
    callback=_varied,
    help="Try each value of this setting, or of steps, arena or config. May be repeated, for all combinations.",
)
@click.option(
    "--log",
    "logs",
    multiple=True,
    type=options.PATH,
    metavar="LOG",
    help="Train from this log, not from the simulator's. May be repeated.",
)
@options.arena(help="Learn and score there.  [default: learn in corner, score in posts]")
@click.option("--learn-in", metavar="NAME|FILE", help="Another arena to learn in.")
@click.option("--seeds", type=options.Within(1, 1000), default=5, show_default=True, help="Runs of each method.")
@click.option(
    "--steps", type=options.COUNT, metavar="N", help="Steps of each run.  [default: 45000, or the whole logs]"
)
@click.option("--trials", type=options.Within(1, 100_000), default=100, show_default=True, help="Trials in each score.")
@click.option(
    "--out", default="comparison.png", show_default=True, type=options.PATH, metavar="FILE.png", help="The picture."
)
@click.option("--csv", "table", type=options.PATH, metavar="FILE", help="Write a row for each run.")
@click.option("--processes", type=options.Within(1, 4096), metavar="N", help="[default: one for each core]")
@options.own_method
@options.settings
@options.as_json
def compare(
    methods: tuple[str, ...],
    logs: tuple[str, ...],
    out: str,
    table: str | None,
    processes: int | None,
    config: tuple[str, ...],
    model: str | None,
    as_json: bool,
    **plan: Any,
) -> None:
    """Compare methods or settings in the simulator.

    Without any METHOD, all of them. A METHOD may also be a policy, or FILE.py:NAME for your own Agent, Controller or
    function. The same command goes on after an interruption.
    """
    import msgspec

    from khepera.experiments.comparing import RUNS_TABLE, write_runs
    from khepera.files import check_output, kind_of, same_file
    from khepera.reports import figures
    from khepera.reports.comparison_figure import comparison_figure

    settings = khepera.load_settings(*config, model=model)
    figures.check_picture(out)
    if table is not None:
        check_output(table, RUNS_TABLE)
        if same_file(table, out):
            raise FileError(f"The table and the picture are both {out}. Give each its own file.")
    logs += tuple(name for name in methods if os.path.isfile(name) and kind_of(name) == "log")
    methods = tuple(name for name in methods if name not in logs)
    # Each command has a folder of its own, so that one which ends does not clear another's work away.
    command = hashlib.sha256(ascii((methods, logs, config, model, sorted(plan.items()))).encode()).hexdigest()[:8]
    unfinished = Path(out).with_name(f"khepera-compare-{command}.unfinished")
    try:
        with _progress() as show:
            comparison = khepera.compare(
                methods, logs=logs, settings=settings, processes=processes, resume=unfinished, on_progress=show, **plan
            )
    except KeyboardInterrupt:
        click.echo("Give the same command to go on from here.", err=True)
        raise
    finally:
        with contextlib.suppress(OSError):
            unfinished.rmdir()  # if it is empty
    click.echo(msgspec.json.encode(comparison.facts()) if as_json else str(comparison))
    if table is not None:
        write_runs(comparison, table)
    figures.save(comparison_figure(comparison), out)
    click.echo(f"Wrote {' and '.join(filter(None, (out, table)))}.", err=True)
    shutil.rmtree(unfinished, ignore_errors=True)
