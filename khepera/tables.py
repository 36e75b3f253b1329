"""Small tables, as text for a terminal and as HTML for a notebook."""

import html
import sys
import textwrap
from collections.abc import Sequence
from typing import NamedTuple

WIDTH = 79  # characters of a terminal's line


class Table(NamedTuple):
    title: str
    rows: Sequence[Sequence[object]]
    header: Sequence[str] = ()

    def text(self) -> str:
        """Where the rows would not fit the line, those with long names take two lines."""
        rows = [[printable(str(cell)) for cell in row] for row in (self.header, *self.rows) if row]
        first, *widths = [max(map(len, column)) + 2 for column in zip(*rows, strict=True)] or [0]
        first = min(first, max(WIDTH + 2 - sum(widths), len(rows[0][0]) + 2 if rows else 0))
        lines = wrapped(self.title)
        for name, *cells in rows:
            if len(name) + 2 > first:
                lines += wrapped(name)
                name = ""
            lines.append("".join(map(str.ljust, (name, *cells), (first, *widths))).rstrip())
        return "\n".join(lines)

    def html(self) -> str:
        def row(tag: str, cells: Sequence[object]) -> str:
            # The class keeps Jupyter from reading a name with dollar signs as mathematics.
            start = f'<{tag} class="tex2jax_ignore mathjax_ignore" style="text-align: left">'
            return "<tr>" + "".join(f"{start}{_escaped(cell)}</{tag}>" for cell in cells) + "</tr>"

        head = f"<thead>{row('th', self.header)}</thead>" if self.header else ""
        body = "".join(row("td", cells) for cells in self.rows)
        return f"<p>{_escaped(self.title)}</p><table>{head}<tbody>{body}</tbody></table>"


class Tabular:
    """A result that `print` and a notebook both show as its tables."""

    def tables(self) -> list[Table]:
        raise NotImplementedError

    def __str__(self) -> str:
        return "\n\n".join(table.text() for table in self.tables())

    def _repr_html_(self) -> str:
        return "".join(table.html() for table in self.tables())


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def percent(share: float, digits: int = 0) -> str:
    """With more digits where it would otherwise round to all or to none, and so hide a failure or a success."""
    while 0 < round(share, 9) < 1 and round(100 * share, digits) in (0, 100):
        digits += 1
    return f"{share:.{digits}%}"


def percent_within(share: float, low: float, high: float, digits: int = 0) -> str:
    return f"{percent(share, digits)} ({percent(low, digits)} to {percent(high, digits)})"


def wrapped(text: str, indent: str = "") -> list[str]:
    """Lines that fit a terminal. A path or an option stays whole, so that it can be copied."""
    lines = textwrap.TextWrapper(WIDTH, subsequent_indent=indent, break_long_words=False, break_on_hyphens=False)
    return lines.wrap(printable(text))


def for_terminal(message: str, indent: str = "") -> str:
    """Wrapped if a person is watching. In a pipe a message stays one line, so that scripts can search it."""
    if not (sys.stderr and sys.stderr.isatty()):
        return message
    return "\n".join(line for paragraph in message.splitlines() for line in wrapped(paragraph, indent))


def printable(text: str) -> str:
    """A name in a file must not be able to send control codes to the terminal."""
    return "".join(character if character.isprintable() else repr(character)[1:-1] for character in text)


def _escaped(cell: object) -> str:
    return html.escape(printable(str(cell)))
