"""Shows how a run is going from another thread, so that a slow terminal cannot cost the loop a tick."""

import contextlib
import os
import sys
import threading
from collections.abc import Iterator
from datetime import timedelta

from rich.console import Console
from rich.live import Live
from rich.progress_bar import ProgressBar
from rich.table import Table
from rich.text import Text

from khepera.control.loop import KEY_HELP, Tally

_PLAIN_SECONDS = 10


def status_line(tally: Tally) -> str:
    parts = [f"step {tally.steps}" + (f"/{tally.limit}" if tally.limit else "")]
    if tally.paused:
        parts.append("PAUSED: space goes on")
    elif tally.limit and tally.steps > 1:
        parts.append(f"{timedelta(seconds=round((tally.limit - tally.steps) * tally.seconds_per_step))} left")
    parts.append(tally.controller.status())
    if tally.rewards or tally.punishments:
        parts.append(f"marks +{tally.rewards} -{tally.punishments}")
    return ", ".join(filter(None, parts))


def progress(tally: Tally) -> contextlib.AbstractContextManager[object]:
    """A bar in a terminal; elsewhere a plain line now and then."""
    if not (sys.stderr and sys.stderr.isatty()):
        return _plain_lines(tally)

    def bar() -> Table:
        grid = Table.grid(padding=(0, 1))
        grid.add_row(ProgressBar(total=tally.limit, completed=tally.steps, width=20), Text(status_line(tally)))
        if sys.stdin and sys.stdin.isatty():
            grid.add_row("", Text(KEY_HELP, style="dim"))
        return grid

    return Live(get_renderable=bar, console=Console(stderr=True), refresh_per_second=4)


@contextlib.contextmanager
def _plain_lines(tally: Tally) -> Iterator[None]:
    finished = threading.Event()

    def keep_printing() -> None:
        with contextlib.suppress(OSError):
            while not finished.wait(_PLAIN_SECONDS):
                os.write(2, f"{status_line(tally)}\n".encode())  # No lock is held if this blocks.

    threading.Thread(target=keep_printing, daemon=True).start()
    try:
        yield
    finally:
        finished.set()
