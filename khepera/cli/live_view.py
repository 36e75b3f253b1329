"""The picture of a run in a terminal: the two sensor rings, any map, the action, the keys and the loop's health."""

import contextlib
import math
from collections.abc import Callable, Iterator

import numpy as np
from rich.console import Console, Group
from rich.live import Live
from rich.progress_bar import ProgressBar
from rich.table import Table
from rich.text import Text

from khepera.reports.moves import MOVES, moves_of
from khepera.reports.text import run_status
from khepera.runtime.loop import KEY_HELP
from khepera.runtime.summary import Summary

_HEIGHT, _WIDTH = 9, 27  # characters: the least in which two rings stay apart and look round
_KEYS = KEY_HELP.split(", ")
_KEY_LINES = ", ".join(_KEYS[:3]), ", ".join(_KEYS[3:])  # so that 80 columns break no key from its meaning


@contextlib.contextmanager
def live(summary: Summary, with_keys: bool) -> Iterator[Callable[[str], None]]:
    """Keeps the picture up to date. Gives a function that prints a line above it."""
    console = Console(stderr=True)
    with Live(get_renderable=lambda: _picture(summary, with_keys), console=console, refresh_per_second=5):
        yield lambda line: console.print(Text(line, style="yellow"))


def _picture(summary: Summary, with_keys: bool) -> Group:
    left, right = (0, 0) if summary.paused else summary.speeds
    timing = summary.timing
    facts = [
        Text.assemble(("outer ring: nearness", "cyan"), ", ", ("inner ring: light", "yellow"), ", 0 to 9"),
        Text(),
        Text(f"wheels {left} {right}: {MOVES[moves_of(np.array([left, right]))]}", "bold"),
        Text(f"period {timing.mean_period * 1000:.1f} ms, missed ticks {timing.missed_ticks}"),
        Text(f"gaps {summary.gaps}, escapes {summary.escapes}"),
        Text(),
        *(Text(line, "dim") for line in (summary.controller.key_help, *_KEY_LINES) if line and with_keys),
    ]
    body, bar = Table.grid(padding=(0, 1)), Table.grid(padding=(0, 1))
    body.add_column(no_wrap=True, min_width=_WIDTH)
    body.add_row(_rings(summary), Group(*facts))
    bar.add_row(ProgressBar(total=summary.limit, completed=summary.steps, width=12), Text(run_status(summary)))
    return Group(body, *(Text(line, no_wrap=True) for line in summary.controller.picture()), bar)


def _rings(summary: Summary) -> Text:
    """The robot from above, facing up."""
    dialect, seen = summary.dialect, summary.observation
    cells = [[(" ", "")] * _WIDTH for _ in range(_HEIGHT)]
    cells[_HEIGHT // 2][_WIDTH // 2] = ("^", "bold")
    light = seen.light[: dialect.ring]
    usual = sorted(light)[len(light) // 2] if light else 0
    # Where the polarity is unknown, brightness is the distance from what most sensors read.
    glows = [dialect.darkest - reading if dialect.light_falls else abs(reading - usual) for reading in light]
    for values, full, down, across, colour in (
        (seen.proximity, dialect.full_scale, 4, 12, "cyan"),
        (glows, dialect.darkest - dialect.brightest, 2, 6, "yellow"),
    ):
        for value, bearing in zip(values, map(math.radians, dialect.bearings), strict=False):
            level = min(int(10 * math.sqrt(max(value / full, 0))), 9)
            row, col = _HEIGHT // 2 - round(down * math.cos(bearing)), _WIDTH // 2 - round(across * math.sin(bearing))
            cells[row][col] = (str(level), f"{colour} reverse" if level > 4 else colour)
    return Text("\n").join(Text.assemble(*row) for row in cells)
