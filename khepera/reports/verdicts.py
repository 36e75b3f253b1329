"""What a report concludes: whether a log is good, whether the robot got better in it, and which policy is best."""

from collections.abc import Sequence
from typing import Literal, NamedTuple

import numpy as np
from scipy.special import bdtr

from khepera.agents.policy import Metadata
from khepera.errors import TrainingError
from khepera.evaluation.intervals import student_margin
from khepera.evaluation.results import Evaluation, Score
from khepera.logs.reader import Log
from khepera.reports.review import Review, episodes_of
from khepera.tables import percent, percent_within
from khepera.tasks import adequacy
from khepera.tasks.dataset import MAX_TRANSITIONS

_STRETCHES = 24  # of a log: each is then long enough to be nearly independent of the next
_FEWEST_STEPS = 25  # in a stretch
_FEWEST_EPISODES = 12
_FEWEST_TRIALS = 24  # for each junction of a maze: twice those that turn at random, so that the second half does not
_SHUFFLES, _BY_CHANCE = 4000, 0.025  # A difference is clear if chance gives as much less often than this, each way.
_RELIABLE, _USABLE = 0.9, 0.5  # shares of trials that succeed
_PAID = "share of trials that paid"
_WHOLE_LOG = "Over all that the robot did after calibrating, so its exploring and its ways to the next start count too."


class Verdict(NamedTuple):
    grade: Literal["good", "fair", "poor", "plain"]
    headline: str
    details: tuple[str, ...] = ()


class Curve(NamedTuple):
    """A measure with a value for each episode, trial or stretch of time."""

    label: str
    minutes: np.ndarray
    values: np.ndarray
    caption: str = _WHOLE_LOG
    better: int = 1  # the sign of a change for the better


def duration(log: Log) -> str:
    return f"{60 * log.minutes:.1f} s" if log.minutes < 2 else f"{log.minutes:,.1f} min"


def _sentences(*findings: str) -> tuple[str, ...]:
    return tuple(words[:1].upper() + words[1:].removesuffix(".") + "." for words in findings)


def log_verdict(review: Review) -> Verdict:
    """Whether a log is good for what it was recorded for."""
    log, task, faults = review.log, review.task, _sentences(*review.exam.findings)
    if review.stopped_itself and review.arrivals[-1]:
        return Verdict("fair" if faults else "good", f"Arrived after {duration(log)}", faults)
    if log.header.command == "run" and review.gave_up:
        return Verdict("poor", f"Gave up after {duration(log)}, blocked or lost", faults)
    if review.stops:
        ending = "Met a dead end" if review.stopped_itself else f"Ended after {duration(log)} without arriving"
        return Verdict("poor", ending, faults)
    if log.header.command in ("run", "navigate"):
        return Verdict("plain", f"Drove for {duration(log)}", faults)
    if task.plan or log.header.command == "learn":
        return Verdict("fair", "The sensors had faults", faults) if faults else Verdict("good", "A sound log")
    try:
        adequacy.check_length(len(log), count := len(review.usable), review.exam.findings)
        steps = review.transitions.take(np.arange(0, count, -(-count // MAX_TRANSITIONS)))
        adequacy.check_teachable(task, steps)
    except TrainingError as error:
        return Verdict("poor", "Not enough to train on", (str(error),))
    if lacks := faults + _sentences(*adequacy.shortcomings(task, steps, [review.calibration], [review.exam.log])):
        return Verdict("fair", f"Usable for {review.settings.task.name}, with shortcomings", lacks)
    return Verdict("good", f"Enough to train {review.settings.task.name}")


def episode_curves(episodes: Sequence[tuple[int, int, bool]], period: float) -> list[Curve]:
    """For a task that ends at the lamp."""
    if len(episodes) < _FEWEST_EPISODES:
        return []
    ends, lengths, arrived = np.transpose(episodes)
    caption = f"Each is one attempt to reach the lamp. {len(ends) - arrived.sum()} of {len(ends)} were cut short."
    return [Curve("seconds per episode", ends * period / 60, lengths * period, caption, better=-1)]


def curves_of(review: Review) -> list[Curve]:
    """The first is the one to judge by. There is none for a log that is too short."""
    log = review.log
    minutes = np.arange(1, len(log) + 1) * log.header.period / 60
    if review.task.plan and (maze := review.task.plan.maze):
        paid = np.array(list(review.trials.values()), float)
        caption = "The first trials, and a few later ones, turn at random."
        curve = Curve(_PAID, minutes[list(review.trials)], paid, caption)
        return [curve] * (len(paid) >= _FEWEST_TRIALS * (len(maze.branches) - 1))
    learning = np.arange(len(review.task.calibration_moves()), len(log))  # Before that, the explorer drives.
    if len(learning) < _STRETCHES * _FEWEST_STEPS:
        return []
    measures = {}
    if review.task.seeks_lamp or (review.task.plan and review.path.plan):
        counted = "lamp visits" if review.counts_visits else "arrivals"
        measures[f"{counted} per minute"] = review.arrivals * 60 / log.header.period
    if review.rewards is not None:
        measures["reward per step"] = review.rewards
    stretches = np.array_split(learning, _STRETCHES)
    curves = episode_curves(episodes_of(log), log.header.period) if review.task.seeks_lamp else []
    for label, values in measures.items():
        known = [rows[np.isfinite(values[rows])] for rows in stretches]
        means = [(minutes[rows].mean(), values[rows].mean()) for rows in known if len(rows)]
        curves += [Curve(label, *np.transpose(means))] if len(means) >= _STRETCHES / 2 else []
    return curves


def progress_verdict(review: Review, curves: list[Curve]) -> Verdict:
    if curves:
        grade, headline, details = learning_verdict(curves[0])
        why = "This log holds no episodes, as none did before version 0.4.0. Its policy's part of a report draws them."
        return Verdict(grade, headline, (*details, why) if review.task.seeks_lamp and review.counts_visits else details)
    if review.task.plan and review.task.plan.route and not review.driver:
        why = "Only the policy's map tells when the robot reached a place. Add the policy that was learned in this log."
        return Verdict("plain", "The log alone cannot tell whether it is learning", (why,))
    return Verdict("plain", "Too short to tell whether it is learning", ("Give `learn` more `--steps`.",))


def learning_verdict(curve: Curve) -> Verdict:
    """The first quarter of the run against its second half, by a permutation test, which holds for few values too."""
    early, late = curve.values[: len(curve.values) // 4], curve.values[len(curve.values) // 2 :]
    change = late.mean() - early.mean()
    shuffled = np.random.default_rng(0).permuted(np.tile(np.append(early, late), (_SHUFFLES, 1)), axis=1)
    changes = shuffled[:, len(early) :].mean(axis=1) - shuffled[:, : len(early)].mean(axis=1)
    by_chance = np.mean((np.sign(change) * changes >= abs(change)) | np.isclose(changes, change))
    before, after = (percent(part.mean()) if curve.label == _PAID else f"{part.mean():.2f}" for part in (early, late))
    figures = (
        f"{curve.label.capitalize()}: {before} in the first quarter and {after} in the second half, "
        f"as means of {len(early)} and {len(late)} values."
    )
    if by_chance >= _BY_CHANCE:
        advice = "Chance could give that. It may have learned early, or not at all; the policy's score tells which."
        return Verdict("fair", "No clear change as it went on", (figures, advice))
    if curve.better * change > 0:
        return Verdict("good", "It is learning", (figures,))
    return Verdict("poor", "It got worse as it went on", (figures,))


class Entry(NamedTuple):
    name: str
    anchor: str
    about: Metadata
    evaluation: Evaluation


class Scoreboard:
    """The baselines drive the first entry's robot. One that is an entry itself is left out, so it has one score."""

    def __init__(self, entries: list[Entry], random: Score | None) -> None:
        self.entries, self.first = entries, entries[0].evaluation
        self.ranked = sorted(entries, key=lambda entry: (-entry.evaluation.success, -entry.evaluation.sct))
        self.verdict = comparison_verdict(*self.ranked[:2]) if len(entries) > 1 else ""
        scores, entered = self.first.baselines | {"random actions": random}, {entry.about.method for entry in entries}
        self.baselines = {name: score for name, score in scores.items() if score and name not in entered}


def comparison_verdict(best: Entry, second: Entry) -> str:
    """The differences are taken trial by trial."""
    ahead, behind = best.evaluation.trials, second.evaluation.trials
    gained, lost = (ahead.successes > behind.successes).sum(), (ahead.successes < behind.successes).sum()
    if bdtr(lost, gained + lost, 0.5) < _BY_CHANCE:  # McNemar's exact test
        return (
            f"{best.name} succeeds more often than {second.name}: in {gained} trials it alone succeeds, "
            f"and in {lost} it alone fails."
        )
    both = ahead.successes & behind.successes
    slower = np.log(behind.time_ratios[both] / ahead.time_ratios[both])
    if abs(slowness := slower.sum() / max(len(slower), 1)) > (margin := student_margin(slower)):
        saving, low, high = (percent(1 - np.exp(-abs(slowness) + shift)) for shift in (0, margin, -margin))
        return (
            f"Neither {best.name} nor {second.name} clearly succeeds more often. Where both succeed, "
            f"{(best if slowness > 0 else second).name} is quicker: it takes {saving} ({low} to {high}) less time."
        )
    return f"These trials show no clear difference between {best.name} and {second.name}."


def policy_verdict(evaluation: Evaluation | None, shortcomings: Sequence[str]) -> Verdict:
    lacks = _sentences(*shortcomings)
    if not evaluation:
        return Verdict("fair", "Not scored: it knows no lamp, and cannot find itself in this arena", lacks)
    success = percent_within(evaluation.success, *evaluation.score.success_interval, 1)
    headline = f"Succeeds in {success} of simulated {evaluation.subject}"
    if evaluation.success >= _RELIABLE and not lacks:
        return Verdict("good", headline)
    headline += ", with shortcomings" * bool(lacks)
    return Verdict("fair" if evaluation.success >= _USABLE else "poor", headline, lacks)
