"""Describes the product's files."""

import os
from typing import TYPE_CHECKING, Any, TypeGuard, cast

from khepera.errors import FileError
from khepera.files import FilePath, kind_of
from khepera.logs.reader import Log, load_log
from khepera.reports.facts import log_facts, policy_facts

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
