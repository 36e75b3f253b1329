"""The manual's tables. Each stands between two markers, over a caption with its command, its sizes and the version."""

import functools
import re
import subprocess
import sys
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any

import click

import khepera

PROGRAM = "python -m tools"
RESULTS = Path(__file__).parents[1] / "docs" / "results.md"
_MARKED = re.compile(r"^<!-- table (\S+) -->\n(.*?)^<!-- end -->$", re.MULTILINE | re.DOTALL)
_SIGNATURE = f"Measured on khepera {khepera.__version__} by `{PROGRAM}"

Rows = Iterable[Sequence[object]]  # The first is the header.


def table(measure: Callable[..., Rows]) -> click.Command:
    """Makes a tool of a function that gives a table's rows."""
    name = measure.__name__.replace("_", "-")

    @functools.wraps(measure)
    def tool(write: bool, **options: Any) -> None:
        header, *rows = measure(**options)
        lines = [f"| {' | '.join(map(str, row))} |" for row in (header, ["---"] * len(header), *rows)]
        text = "\n".join(["", *lines, "", f"{_SIGNATURE} {' '.join([name, *_options_given()])}`.", "", ""])
        click.echo(text)
        if write:
            page = RESULTS.read_text(encoding="utf-8")
            start, end = next(found.span(2) for found in _MARKED.finditer(page) if found[1] == name)
            RESULTS.write_text(page[:start] + text + page[end:], encoding="utf-8", newline="\n")

    return click.command(name)(click.option("--write", is_flag=True, help="Put the table into the manual.")(tool))


def _options_given() -> Iterable[str]:
    """Defaults are spelled out, so that the caption has the sizes. A path is the reader's own, so it is only named."""
    context = click.get_current_context()
    for option in context.command.params:
        value = context.params[option.name]
        for one in value if option.multiple else [value]:
            if one is not None and option.name != "write":
                yield f"{option.opts[0]} {option.metavar if isinstance(option.type, click.Path) else one}"


def marked_tables() -> dict[str, str]:
    return dict(_MARKED.findall(RESULTS.read_text(encoding="utf-8")))


@click.command()
@click.option("--write", is_flag=True, help="Measure those that are out of date, each at its default size.")
def tables(write: bool) -> None:
    """List the manual's tables, and say which are of another version.

    A tool that needs real samples takes their folder from the environment; its --help names the variable.
    """
    stale = []
    for name, text in marked_tables().items():
        click.echo(f"{name}: {'current' if _SIGNATURE in text else 'out of date'}")
        stale += [name] * (_SIGNATURE not in text)
    failed = [name for name in stale if write and subprocess.call([sys.executable, "-m", "tools", name, "--write"])]
    if failed:
        raise click.ClickException(f"These failed, and are left as they were: {', '.join(failed)}.")
