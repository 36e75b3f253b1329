"""Policies side by side. Only those that met one task in one arena, from the same starts, are compared."""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from khepera.evaluation.judges import SUCCESS
from khepera.evaluation.results import Evaluation, Score
from khepera.evaluation.trials import Trials
from khepera.reports.review import Verdict

_Z = 1.96  # deviations that hold 95% of a normal distribution
_RELIABLE, _USABLE = 0.9, 0.5  # shares of trials that succeed


class Entry(NamedTuple):
    name: str
    anchor: str
    method: str
    evaluation: Evaluation


@dataclass
class Scoreboard:
    task: str
    random: Score  # of actions drawn at random
    entries: list[Entry] = field(default_factory=list)

    @property
    def first(self) -> Evaluation:
        return self.entries[0].evaluation

    @property
    def ranked(self) -> list[Entry]:
        return sorted(self.entries, key=lambda entry: (-entry.evaluation.success, -entry.evaluation.sct))

    @property
    def verdict(self) -> str:
        """On the best two. The differences are taken trial by trial."""
        if len(self.entries) < 2:
            return ""
        best, second = self.ranked[:2]
        ahead, behind = best.evaluation.trials, second.evaluation.trials
        gain, margin = _mean(100 * (1.0 * _won(ahead) - _won(behind)))
        if gain > margin:
            return f"{best.name} succeeds more often than {second.name}, by {_within(gain, margin)} percentage points."
        both = _won(ahead) & _won(behind)
        saving, margin = _mean(behind.time_ratios[both] - ahead.time_ratios[both])
        if abs(saving) > margin:
            return (
                f"{best.name} and {second.name} succeed about as often. {(best if saving > 0 else second).name} is "
                f"quicker where both do: it saves {_within(abs(saving), margin, 2)} of the shortest time on average."
            )
        return f"These trials show no clear difference between {best.name} and {second.name}."


def _won(trials: Trials) -> np.ndarray:
    return trials.causes == SUCCESS


def _mean(differences: np.ndarray) -> tuple[float, float]:
    """With the half width of its 95% interval."""
    if len(differences) < 2:
        return 0.0, np.inf
    return float(differences.mean()), _Z * float(differences.std(ddof=1)) / len(differences) ** 0.5


def _within(mean: float, margin: float, digits: int = 0) -> str:
    return f"{mean:.{digits}f} ({mean - margin:.{digits}f} to {mean + margin:.{digits}f})"


def policy_verdict(evaluation: Evaluation, lacks: tuple[str, ...]) -> Verdict:
    low, high = evaluation.score.success_interval
    headline = f"Succeeds in {evaluation.success:.0%} ({low:.0%} to {high:.0%}) of simulated trials"
    if evaluation.success >= _RELIABLE and not lacks:
        return Verdict("good", headline)
    headline += ", with shortcomings" * bool(lacks)
    return Verdict("fair" if evaluation.success >= _USABLE else "poor", headline, lacks)
