"""Describes the product's files."""

import os
from typing import TYPE_CHECKING, Any, TypeGuard, cast

import msgspec
import numpy as np

from khepera.errors import FileError
from khepera.files import FilePath, kind_of
from khepera.logs.reader import Log, load_log

if TYPE_CHECKING:
    from khepera.agents.base import Agent
    from khepera.agents.policy import Policy


def is_log(source: object) -> TypeGuard[FilePath | Log]:
    """As against a policy, or the name of some code. Any other file is refused."""
    if not (isinstance(source, str | os.PathLike) and os.path.isfile(source)) or str(source).endswith(".py"):
        return isinstance(source, Log)
    if (kind := kind_of(source)) not in ("log", "policy"):
        what = "is empty" if kind == "empty" else "is neither a log nor a policy, or is damaged at its start"
        raise FileError(f"{source} {what}. Give a file that `khepera collect`, `import`, `run` or `train` wrote.")
    return kind == "log"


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
