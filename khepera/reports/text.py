"""Results in words. Only types are imported, so that printing one kind of result loads nothing for another."""

import re
from datetime import timedelta
from typing import TYPE_CHECKING, Any

from khepera.tables import WIDTH, percent, printable, wrapped

if TYPE_CHECKING:
    from khepera.agents.policy import TrainingReport
    from khepera.runtime.summary import Summary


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
    return _fitted([f"{opening} after {summary.steps} steps ({details}).", _timing(summary)]) + ending


def _marks(summary: "Summary") -> str:
    return f"marks +{summary.rewards} -{summary.punishments}" if summary.rewards or summary.punishments else ""


def _fitted(lines: list[str]) -> str:
    """Broken between clauses where that will do, so that a figure stays beside its name."""
    fitted: list[str] = []
    for line in lines:
        first, *clauses = re.split(r"(?<=[,;.]) ", line)
        fitted += wrapped(first, "  ")
        for clause in clauses:
            if len(fitted[-1]) + len(clause) < WIDTH:
                fitted[-1] += f" {printable(clause)}"
            else:
                fitted += wrapped(f"  {clause}", "  ")
    return "\n".join(fitted)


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
    return _fitted(lines)


def description(facts: dict[str, Any]) -> str:
    """What `info` found, one fact to a line."""
    opening = f"A khepera {facts['kind']}, format version {facts['version']}, written by khepera {facts['program']}"
    rows = (line for name, value in fact_rows(facts) for line in wrapped(f"{name + ':':12}{value}", " " * 12))
    return "\n".join([*wrapped(opening), *rows])


def fact_rows(facts: dict[str, Any]) -> list[tuple[str, object]]:
    return _log_rows(facts) if facts["kind"] == "log" else _policy_rows(facts)


def _log_rows(facts: dict[str, Any]) -> list[tuple[str, object]]:
    robot, measured = facts["robot"], facts["measured_period"]
    pace = "unpaced" if not facts["paced"] else f"measured {measured * 1000:.2f} ms" if measured else "paced"
    rows: list[tuple[str, object]] = [
        ("Recorded", f"{facts['created']} by `{facts['command']}`"),
        ("Robot", f"{robot['name']} (dialect {robot['dialect']}, version {'/'.join(robot['versions'])})"),
        ("Line", f"{robot['port']} at {robot['baud']} baud, {'with' if facts['counters'] else 'no'} wheel counters"),
        ("Steps", f"{facts['steps']} ({facts['minutes']:.1f} robot minutes)"),
        ("Period", f"{facts['period'] * 1000:g} ms, {pace}"),
        ("Gaps", facts["gaps"]),
        ("Overrides", f"{facts['overrides']} steps chosen by a safety rule"),
        ("Marks", f"{facts['rewards']} rewards, {facts['punishments']} punishments"),
        ("Seed", facts["seed"]),
        ("Policy", facts["policy"]),
    ]
    if facts["steps"]:
        ranges = (*facts["proximity_range"], *facts["light_range"])
        rows.append(("Readings", "proximity {} to {}, light {} to {}".format(*ranges)))
    return [row for row in rows if row[1] is not None]


def _policy_rows(facts: dict[str, Any]) -> list[tuple[str, object]]:
    report, calibration = facts["report"], facts["calibration"]
    on_map = places if isinstance(places := facts["facts"].get("places"), dict) else {}
    return [
        ("Policy", facts["fingerprint"]),
        ("Method", f"{facts['method']}, seed {facts['seed']}"),
        ("Task", facts["task"]),
        *(("Arena", name) for name in [facts["arena_name"]] if name),
        ("Robot", f"dialect {facts['dialect']}, {facts['sensors']} sensors, top speed {facts['top_speed']}"),
        ("Period", f"{facts['period'] * 1000:g} ms"),
        ("Floors", " ".join(f"{floor:.0f}" for floor in calibration["floors"])),
        ("Dark", " ".join(f"{level:.0f}" for level in calibration["dark"])),
        *(("Log", f"{log['name']}, {log['steps']} steps, sha256 {log['sha256'][:16]}") for log in facts["logs"]),
        *(("Map", f"{trained['name']}, {trained['rows']}x{trained['cols']}") for trained in report["maps"]),
        (
            "Training",
            f"{report['transitions']} transitions" + f", coverage {percent(report['coverage'])}" * bool(report["maps"]),
        ),
        *(("Place", f"{name} at {x:g},{y:g}") for name, (x, y) in on_map.get("names", {}).items()),
        *(("Keep out", "{:g},{:g},{:g},{:g}".format(*zone)) for zone in on_map.get("keep_out", ())),
        *(("Note", note) for note in report["notes"]),
        *(("Rule", rule) for rule in facts["rules"]),
        *(("Lacking", shortcoming) for shortcoming in report["shortcomings"]),
    ]
