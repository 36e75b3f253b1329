"""Looks into the product's files: `info` and `export`."""

from typing import Any

import msgspec
import numpy as np

from khepera.errors import FileError
from khepera.files import FilePath, check_output, kind_of
from khepera.logs.export import write_csv
from khepera.logs.reader import load_log


def export(log: FilePath, out: FilePath) -> int:
    """Write a log as CSV, and return the number of rows under the header."""
    check_output(out)
    loaded = load_log(log)
    write_csv(loaded, out)
    return len(loaded)


def info(path: FilePath) -> dict[str, Any]:
    """The facts about a log or a policy, as plain values. `kind` says which it is."""
    kind = kind_of(path)
    if kind == "policy":
        from khepera.policies.methods import load_policy  # Brings in Numba, which a log can do without.

        policy = load_policy(path)
        return {"kind": kind, "fingerprint": policy.fingerprint, **msgspec.to_builtins(policy.metadata)}
    if kind != "log":
        what = "is empty" if kind == "empty" else "is neither a log nor a policy, or is damaged at its start"
        raise FileError(f"{path} {what}. Give a file that `khepera collect`, `run` or `train` wrote.")
    log = load_log(path)
    intervals = np.diff(log.time)[~log.gaps[1:]]
    return {
        "kind": kind,
        "steps": len(log),
        "minutes": log.minutes,
        "measured_period": float(intervals.mean()) if len(intervals) else None,
        "gaps": int(log.gaps.sum()),
        "overrides": int(log.overrides.sum()),
        "rewards": int((log.marks > 0).sum()),
        "punishments": int((log.marks < 0).sum()),
        "counters": log.counters is not None,
        "proximity_range": [int(log.proximity.min()), int(log.proximity.max())] if len(log) else None,
        "light_range": [int(log.light.min()), int(log.light.max())] if len(log) else None,
        **msgspec.to_builtins(log.header),
    }
