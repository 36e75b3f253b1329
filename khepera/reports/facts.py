"""`info`: the facts about a log or a policy: as plain values, and as rows for people."""

from typing import TYPE_CHECKING, Any, cast

import msgspec
import numpy as np

from khepera.files import FilePath
from khepera.logs.reader import Log, is_log, load_log
from khepera.tables import percent, wrapped

if TYPE_CHECKING:
    from khepera.agents.base import Agent
    from khepera.agents.policy import Policy


def info(path: "FilePath | Log | Policy | Agent") -> dict[str, Any]:
    """The facts about a log or a policy, as plain values. `kind` says which it is."""
    if is_log(path):
        return log_facts(load_log(path))
    from khepera.agents.loading import UnknownMethod, load_agent, load_policy  # These bring in Numba.
    from khepera.agents.policy import read_policy

    try:
        return policy_facts(policy := load_policy(cast(Any, path)), load_agent(policy).describe())
    except UnknownMethod:
        return policy_facts(read_policy(cast(FilePath, path)), [])


def policy_facts(policy: "Policy", rules: list[str]) -> dict[str, Any]:
    return {"kind": "policy", "fingerprint": policy.fingerprint, "rules": rules} | msgspec.to_builtins(policy.metadata)


def log_facts(log: Log) -> dict[str, Any]:
    intervals = np.diff(log.time)[~log.gaps[1:]]
    return {
        "kind": "log",
        "steps": len(log),
        "minutes": log.minutes,
        "measured_period": float(intervals.mean()) if len(intervals) else None,
        "gaps": int(log.gaps.sum()),
        "overrides": int(log.overrides.sum()),
        "rewards": int((log.marks > 0).sum()),
        "punishments": int((log.marks < 0).sum()),
        "places": sorted(set(log.places.values())),
        "counters": log.counters is not None,
        "proximity_range": [int(log.proximity.min()), int(log.proximity.max())] if len(log) else None,
        "light_range": [int(log.light.min()), int(log.light.max())] if len(log) else None,
        **msgspec.to_builtins(log.header),
    }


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
