"""The person at the terminal: their keys and verdicts, and the progress that they are shown."""

import contextlib
import json
import os
import select
import sys
import threading
import time
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import TYPE_CHECKING, Any, TypeVar

import click

from khepera.errors import KheperaError
from khepera.reports import text
from khepera.runtime.keyboard import keyboard, no_keys
from khepera.tables import for_terminal

if TYPE_CHECKING:  # `stop` must not wait for these.
    from khepera.api.field_trials import Ending
    from khepera.runtime.session import Connection
    from khepera.runtime.summary import Summary

Result = TypeVar("Result")

_GLANCE = 0.02  # seconds; well under a step, so that a closed output ends the run at the next one
_LINE_SECONDS = 10
_VERDICTS: "dict[str, Ending | None]" = {
    **dict.fromkeys(("a", "arrived"), "arrived"),
    **dict.fromkeys(("t", "touched"), "touched"),
    **dict.fromkeys(("o", "timed out", "timeout"), "timed out"),
    **dict.fromkeys(("r", "redo"), None),
}


def attend(
    job: Callable[..., Result], port: "Connection", as_json: bool, piped_keys: bool = False, **given: Any
) -> Result:
    """Do a job that drives, with keys and progress, and print its summary however it ends."""
    operator = TerminalOperator(port, piped_keys)
    try:
        result = job(port=operator.port, **given)
    finally:
        with contextlib.suppress(OSError):  # The terminal or pipe may be what went away.
            if summary := operator.summary:
                click.echo(json.dumps(text.run_facts(summary)) if as_json else text.run_summary(summary))
    if reason := getattr(result, "reason", ""):
        raise click.exceptions.Exit(1) if as_json else KheperaError(reason)
    return result


class TerminalOperator:
    """The person at a terminal or a pipe. A run on this `port` takes their keys, and shows them its progress."""

    summary: "Summary | None" = None  # of the latest run
    left_early = False

    def __init__(self, port: "Connection", piped_keys: bool = False) -> None:
        self._keys, self._piped_keys = no_keys, piped_keys
        self.port = replace(port, keys=lambda: self._keys(), watcher=self._watch)

    @contextlib.contextmanager
    def _watch(self, summary: "Summary") -> Iterator[None]:
        self.summary = summary
        with keyboard(self._piped_keys) as self._keys, watching(summary):  # Between runs it takes whole lines again.
            yield

    def place(self, start: int, trial: int, trials: int) -> bool:
        question = f"Trial {trial} of {trials}: put the robot on start {start} and press Enter (q stops for now): "
        self.left_early = _ask(question) in (None, "q")
        return not self.left_early

    def judge(self, summary: "Summary") -> "Ending | None":
        click.echo(f"{text.run_summary(summary)}\n{for_terminal(summary.reason)}".strip(), err=True)
        answers = iter(lambda: _ask("Verdict? a arrived, t touched, o timed out, r redo: "), None)
        return next((_VERDICTS[answer] for answer in answers if answer in _VERDICTS), None)


def _ask(question: str) -> str | None:
    """None at the end of the input."""
    click.echo(question, nl=False, err=True)
    line = sys.stdin.readline() if sys.stdin else ""
    if not (line and sys.stdin.isatty()):
        click.echo(err=True)
    return line.strip().lower() if line else None


@contextlib.contextmanager
def watching(summary: "Summary", seconds: float = _LINE_SECONDS, keys: bool = True) -> Iterator[None]:
    """Shows how a run is going: in a terminal as a picture, and elsewhere as a plain line every so many seconds.

    This is done by another thread, so that a slow terminal cannot cost the loop a tick. A closed output ends the run.
    """

    def keep_telling() -> None:
        told, next_line = 0, time.perf_counter() + seconds
        with contextlib.suppress(OSError):
            while not _reader_has_gone():
                done = finished.wait(_GLANCE)
                for notice in summary.notices[told:]:
                    say(notice)
                    told += 1
                if done:
                    return
                if not in_terminal and time.perf_counter() > next_line:
                    say(text.run_status(summary))
                    next_line += seconds
        summary.outcome = summary.outcome or "output closed"

    with contextlib.ExitStack() as cleanup:
        say: Callable[[str], object] = _write_line
        if in_terminal := sys.stderr and sys.stderr.isatty():
            from khepera.cli.live_view import live

            # Drawing then holds the loop up for half a millisecond at most.
            cleanup.callback(sys.setswitchinterval, sys.getswitchinterval())
            sys.setswitchinterval(0.0005)
            say = cleanup.enter_context(live(summary, keys and bool(sys.stdin and sys.stdin.isatty())))
        finished, teller = threading.Event(), threading.Thread(target=keep_telling, daemon=True)
        teller.start()
        cleanup.callback(teller.join, 1.0)
        cleanup.callback(finished.set)
        yield


class RunCounter:
    """Shows how many runs of a comparison are done: in a terminal on one line, and elsewhere now and then."""

    _told_at = 0.0

    def __call__(self, done: int, total: int) -> None:
        words, now = f"Done {done} of {total} runs.", time.perf_counter()
        if done and not self._told_at:
            click.echo(f"Resuming: {done} runs were finished earlier.", err=True)
        self._told_at = self._told_at or now
        if sys.stderr and sys.stderr.isatty():
            click.echo(words + ("\n" if done == total else "\r"), nl=False, err=True)
        elif now > self._told_at + _LINE_SECONDS:
            self._told_at = now
            click.echo(words, err=True)


def _write_line(line: str) -> None:
    """Unlike print, this holds no lock while it blocks."""
    os.write(2, f"{line}\n".encode(getattr(sys.stderr, "encoding", None) or "utf-8", "backslashreplace"))


def _reader_has_gone() -> bool:
    if sys.platform == "win32":
        return False  # There, only the next line that fails to go out tells.
    outputs = select.poll()
    # macOS reports a hang-up only on a descriptor that is polled for something.
    for descriptor in (1, 2):
        outputs.register(descriptor, select.POLLOUT)
    return any(events & (select.POLLERR | select.POLLHUP) for _, events in outputs.poll(0))
