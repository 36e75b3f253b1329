"""Results in words. Only types are imported, so that printing one kind of result loads nothing for another."""

from datetime import timedelta
from typing import TYPE_CHECKING, Any

from khepera.tables import for_terminal, percent, printable

if TYPE_CHECKING:
    from khepera.agents.policy import TrainingReport
    from khepera.runtime.summary import Summary


def as_lines(*lines: str) -> str:
    return for_terminal("\n".join(map(printable, lines)), "  ")


def run_status(summary: "Summary") -> str:
    parts = [f"step {summary.steps}" + (f"/{summary.limit}" if summary.limit else "")]
    if summary.paused:
        parts.append("PAUSED: space goes on")
    elif summary.blind:
        parts.append("NO ANSWER: sending stops; lift the robot if it moves")
    elif summary.limit and summary.steps > 1:
        parts.append(f"{timedelta(seconds=round((summary.limit - summary.steps) * summary.timing.mean_period))} left")
    return ", ".join(filter(None, [*parts, summary.controller.status(), _marks(summary)]))


def run_summary(summary: "Summary") -> str:
    opening = summary.outcome.capitalize() or "Stopped early"
    if summary.outcome == "arrived" and summary.controller.destination:
        opening += f" at {summary.controller.destination}"
    troubles = {"line faults": summary.line_faults, "escapes": summary.escapes}
    counts = [f"gaps {summary.gaps}", *(f"{name} {count}" for name, count in troubles.items() if count)]
    details = ", ".join(filter(None, [summary.controller.status(), *counts, _marks(summary)]))
    ending = f"\nThe log is {summary.log}." if summary.log else ""
    return as_lines(f"{opening} after {summary.steps} steps ({details}).", _timing(summary)) + ending


def _marks(summary: "Summary") -> str:
    return f"marks +{summary.rewards} -{summary.punishments}" if summary.rewards or summary.punishments else ""


def run_facts(summary: "Summary") -> dict[str, Any]:
    counts = ("outcome", "steps", "period", "gaps", "line_faults", "escapes", "rewards", "punishments", "faults")
    timing = {"mean_period": summary.timing.mean_period, "missed_ticks": summary.timing.missed_ticks}
    return {name: getattr(summary, name) for name in (*counts, "reason", "log")} | timing


def _timing(summary: "Summary") -> str:
    timing = summary.timing
    if not timing.intervals:
        return f"Timing: too few steps to measure, missed ticks {timing.missed_ticks}."
    if timing.period is None:
        return f"Timing: unpaced, {1 / max(timing.mean_period, 1e-9):.0f} steps a second."
    return (
        f"Timing: mean period {timing.mean_period * 1000:.2f} ms (asked for {timing.period * 1000:g}), "
        f"99% of ticks within {timing.error(0.99) * 1000:.1f} ms, worst {timing.error(1) * 1000:.1f} ms, "
        f"missed ticks {timing.missed_ticks}."
    )


def training_summary(report: "TrainingReport") -> str:
    lines = [f"Transitions: {report.transitions}"]
    lines += [
        f"{trained.name.capitalize()} map {trained.rows}x{trained.cols}: "
        f"quantisation error {trained.quantisation_error:.3f}, topographic error {trained.topographic_error:.3f}, "
        f"unused units {trained.unused_units}"
        for trained in report.maps
    ]
    if report.maps:
        state = "converged" if report.converged else "NOT converged (lower the discount)"
        lines.append(f"Coverage: {percent(report.coverage)} of the pairs of unit and action were tried")
        lines.append(f"Values: {state} in {report.iterations} iterations, to within {report.error_bound:.1g}")
    lines += report.notes
    lines += [f"Lacking: {shortcoming}" for shortcoming in report.shortcomings] or ["The data is enough for this task."]
    return as_lines(*lines)
