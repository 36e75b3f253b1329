"""Shows how a run is going from another thread, so that a slow terminal cannot cost the loop a tick."""

import contextlib
import os
import select
import sys
import threading
import time
from collections.abc import Callable, Iterator
from datetime import timedelta

from rich.console import Console, Group
from rich.live import Live
from rich.progress_bar import ProgressBar
from rich.table import Table
from rich.text import Text

from khepera.control.loop import KEY_HELP
from khepera.control.tally import Tally

_GLANCE = 0.02
_OUTPUT_CLOSED = "output closed"


def status_line(tally: Tally) -> str:
    parts = [f"step {tally.steps}" + (f"/{tally.limit}" if tally.limit else "")]
    if tally.paused:
        parts.append("PAUSED: space goes on")
    elif tally.blind:
        parts.append("NO READINGS: wheels stopped, trying again")
    elif tally.limit and tally.steps > 1:
        parts.append(f"{timedelta(seconds=round((tally.limit - tally.steps) * tally.timing.mean_period))} left")
    parts.append(tally.controller.status())
    if tally.rewards or tally.punishments:
        parts.append(f"marks +{tally.rewards} -{tally.punishments}")
    return ", ".join(filter(None, parts))


@contextlib.contextmanager
def progress(tally: Tally, plain_seconds: float = 10, keys: bool = True) -> Iterator[None]:
    """A bar in a terminal; elsewhere a plain line now and then. The run ends if its output is closed."""
    with contextlib.ExitStack() as cleanup:
        say: Callable[[str], object] = _write_line
        if sys.stderr and sys.stderr.isatty():
            console = Console(stderr=True)
            cleanup.enter_context(Live(get_renderable=lambda: _bar(tally, keys), console=console, refresh_per_second=4))
            say, plain_seconds = lambda line: console.print(Text(line, style="yellow")), float("inf")
        finished = threading.Event()
        teller = threading.Thread(target=_keep_telling, args=(tally, say, plain_seconds, finished), daemon=True)
        teller.start()
        cleanup.callback(teller.join, 1.0)
        cleanup.callback(finished.set)
        yield


def _bar(tally: Tally, keys: bool) -> Group:
    grid = Table.grid(padding=(0, 1))
    grid.add_row(ProgressBar(total=tally.limit, completed=tally.steps, width=20), Text(status_line(tally)))
    helps = [tally.controller.key_help, KEY_HELP] if keys and sys.stdin and sys.stdin.isatty() else []
    return Group(grid, *(Text(line, style="dim") for line in helps if line))


def _write_line(line: str) -> None:
    os.write(2, f"{line}\n".encode())  # Unlike print, this holds no lock while it blocks.


def _keep_telling(tally: Tally, say: Callable[[str], object], plain_seconds: float, finished: threading.Event) -> None:
    told, next_line, done = 0, time.monotonic() + plain_seconds, False
    while not done:
        done = finished.wait(_GLANCE)
        try:
            while told < len(tally.notices):
                say(tally.notices[told])
                told += 1
            if time.monotonic() > next_line:
                say(status_line(tally))
                next_line += plain_seconds
            closed = _reader_has_gone()
        except OSError:
            closed = True
        if closed:
            tally.outcome = tally.outcome or _OUTPUT_CLOSED
            return


def _reader_has_gone() -> bool:
    if sys.platform == "win32":
        return False  # There, only the next line that fails to go out tells.
    outputs = select.poll()
    for descriptor in (1, 2):
        outputs.register(descriptor, 0)
    return any(events & (select.POLLERR | select.POLLHUP) for _, events in outputs.poll(0))
