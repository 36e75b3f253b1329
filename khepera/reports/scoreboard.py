"""Policies side by side. Only those that met one task in one arena, from the same starts, are compared."""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from scipy import stats

from khepera.agents.registry import BUG, HAND_WRITTEN
from khepera.evaluation.judges import SUCCESS
from khepera.evaluation.results import Evaluation, Score
from khepera.evaluation.trials import Trials
from khepera.reports.review import Verdict
from khepera.tables import percent, percent_within

_BY_CHANCE = 0.05
_RELIABLE, _USABLE = 0.9, 0.5  # shares of trials that succeed


class Entry(NamedTuple):
    name: str
    anchor: str
    method: str
    task: str
    evaluation: Evaluation


@dataclass
class Scoreboard:
    random: Score  # of actions drawn at random
    entries: list[Entry] = field(default_factory=list)

    @property
    def first(self) -> Evaluation:
        return self.entries[0].evaluation

    @property
    def ranked(self) -> list[Entry]:
        return sorted(self.entries, key=lambda entry: (-entry.evaluation.success, -entry.evaluation.sct))

    @property
    def baselines(self) -> dict[str, Score]:
        """On the first entry's robot. One that is an entry itself is left out, so that it has one score."""
        scores = {HAND_WRITTEN: self.first.hand_written, BUG: self.first.bug, "random actions": self.random}
        entered = {entry.method for entry in self.entries}
        return {name: score for name, score in scores.items() if score and name not in entered}

    @property
    def verdict(self) -> str:
        """On the best two. The differences are taken trial by trial."""
        if len(self.entries) < 2:
            return ""
        best, second = self.ranked[:2]
        ahead, behind = best.evaluation.trials, second.evaluation.trials
        gained, lost = (int((_won(one) & ~_won(other)).sum()) for one, other in ((ahead, behind), (behind, ahead)))
        if gained > lost and stats.binomtest(gained, gained + lost).pvalue < _BY_CHANCE:  # McNemar's exact test
            return (
                f"{best.name} succeeds more often than {second.name}: in {gained} trials it alone succeeds, "
                f"and in {lost} it alone fails."
            )
        both = _won(ahead) & _won(behind)
        slowness, margin = _mean(np.log(behind.time_ratios[both] / ahead.time_ratios[both]))
        if abs(slowness) > margin:
            saving, low, high = (percent(1 - np.exp(-abs(slowness) + shift)) for shift in (0, margin, -margin))
            return (
                f"Neither {best.name} nor {second.name} clearly succeeds more often. Where both succeed, "
                f"{(best if slowness > 0 else second).name} is quicker: it takes {saving} ({low} to {high}) less time."
            )
        return f"These trials show no clear difference between {best.name} and {second.name}."


def _won(trials: Trials) -> np.ndarray:
    return trials.causes == SUCCESS


def _mean(differences: np.ndarray) -> tuple[float, float]:
    """With the half width of its 95% interval."""
    if len(differences) < 2:
        return 0.0, np.inf
    return float(differences.mean()), float(stats.t.isf(_BY_CHANCE / 2, len(differences) - 1) * stats.sem(differences))


def policy_verdict(evaluation: Evaluation, lacks: tuple[str, ...]) -> Verdict:
    headline = (
        f"Succeeds in {percent_within(evaluation.success, *evaluation.score.success_interval, 1)} of simulated trials"
    )
    if evaluation.success >= _RELIABLE and not lacks:
        return Verdict("good", headline)
    headline += ", with shortcomings" * bool(lacks)
    return Verdict("fair" if evaluation.success >= _USABLE else "poor", headline, lacks)
