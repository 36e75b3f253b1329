"""The person who runs `khepera trials`, at a terminal or through a pipe."""

import sys
from typing import TYPE_CHECKING

import click

from khepera.reports import text
from khepera.tables import for_terminal

if TYPE_CHECKING:
    from khepera.api.field_trials import Verdict
    from khepera.runtime.tally import Tally

_VERDICTS: "dict[str, Verdict | None]" = {
    **dict.fromkeys(("a", "arrived"), "arrived"),
    **dict.fromkeys(("t", "touched"), "touched"),
    **dict.fromkeys(("o", "timed out", "timeout"), "timed out"),
    **dict.fromkeys(("r", "redo"), None),
}


class TerminalOperator:
    def __init__(self) -> None:
        self.left_early = False

    def place(self, start: int, trial: int, trials: int) -> bool:
        question = f"Trial {trial} of {trials}: put the robot on start {start} and press Enter (q stops for now): "
        self.left_early = self._ask(question) in (None, "q")
        return not self.left_early

    def judge(self, tally: "Tally") -> "Verdict | None":
        click.echo(f"{text.run_summary(tally)}\n{for_terminal(tally.reason)}".strip(), err=True)
        while (answer := self._ask("Verdict? a arrived, t touched, o timed out, r redo: ")) is not None:
            if answer in _VERDICTS:
                return _VERDICTS[answer]
        return None

    def _ask(self, question: str) -> str | None:
        """None at the end of the input."""
        click.echo(question, nl=False, err=True)
        line = sys.stdin.readline() if sys.stdin else ""
        if not (line and sys.stdin.isatty()):
            click.echo(err=True)
        return line.strip().lower() if line else None
