"""Bytes to values and back, with no port and no clock; and the dialects that there are, by name."""

import contextlib
import functools
import itertools
from collections.abc import Iterator
from typing import Any

from khepera.errors import MismatchError
from khepera.robot.dialects.base import Dialect, Request
from khepera.robot.dialects.khepera1 import Khepera1
from khepera.robot.dialects.khepera3 import EarlyKhepera3, Khepera3
from khepera.robot.dialects.khepera4 import Khepera4

__all__ = ["DIALECTS", "Dialect", "Khepera1", "Khepera3", "Khepera4", "Request", "dialect_named", "identify"]

ENTRY_POINTS = "khepera.dialects"
KHEPERA, KHEPERA3, KHEPERA4 = Khepera1(), Khepera3(), Khepera4()
# The built-in ones. Those that installed packages offer are imported when first needed.
DIALECTS: dict[str, Dialect] = {dialect.name: dialect for dialect in (KHEPERA, KHEPERA3, EarlyKhepera3(), KHEPERA4)}


@functools.cache
def _offered() -> dict[str, Any]:
    from importlib.metadata import entry_points  # Slow to import, and most commands do without it.

    return {entry.name: entry for entry in entry_points(group=ENTRY_POINTS)}


def dialect_named(name: str) -> Dialect:
    return DIALECTS.get(name) or _installed(name)


@functools.cache
def _installed(name: str) -> Dialect:
    if name not in _offered():
        raise MismatchError(
            f"This version knows no robot dialect '{name}', only: {', '.join(DIALECTS | _offered())}. "
            "Use a file made for one of those, or upgrade khepera."
        )
    try:
        dialect: Dialect = _offered()[name].load()()
        if dialect.name != name:
            raise ValueError(f"it calls itself '{dialect.name}'")
        _ = dialect.layout  # Building it checks it.
    except Exception as error:
        raise MismatchError(
            f"The installed dialect '{name}' ({_offered()[name].value}) cannot be used: {error}. Mend or uninstall it."
        ) from error
    return dialect


def all_dialects() -> Iterator[Dialect]:
    """Installed ones go first, since they may be narrower cases of a built-in one."""
    for name in reversed(DIALECTS | _offered()):
        with contextlib.suppress(MismatchError):  # A broken package must not keep another robot from being stopped.
            yield dialect_named(name)


def identify(reply: bytes, hurry: bool = False) -> Dialect | None:
    """The dialect of a robot that answers the greeting like this.

    Looking for installed ones takes 15 ms, and a built-in one that fits is good enough to stop the wheels in a `hurry`.
    """
    candidates = itertools.chain(DIALECTS.values() if hurry else (), all_dialects())
    return next((dialect for dialect in candidates if dialect.recognises(reply)), None)
