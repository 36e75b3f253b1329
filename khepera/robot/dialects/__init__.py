"""Bytes to values and back, with no port and no clock."""

from khepera.errors import MismatchError
from khepera.robot.dialects.base import Dialect, Request
from khepera.robot.dialects.khepera1 import Khepera1
from khepera.robot.dialects.khepera3 import EarlyKhepera3, Khepera3

__all__ = ["DIALECTS", "KHEPERA", "KHEPERA3", "Dialect", "Request", "dialect_named", "identify"]

KHEPERA, KHEPERA3, EARLY_KHEPERA3 = Khepera1(), Khepera3(), EarlyKhepera3()
DIALECTS = {dialect.name: dialect for dialect in (KHEPERA, KHEPERA3, EARLY_KHEPERA3)}


def dialect_named(name: str) -> Dialect:
    if name not in DIALECTS:
        raise MismatchError(
            f"This version knows no robot dialect '{name}', only: {', '.join(DIALECTS)}. "
            "Use a file made for one of those, or upgrade khepera."
        )
    return DIALECTS[name]


def identify(reply: bytes) -> Dialect | None:
    """The dialect of a robot that answers `B` like this."""
    if KHEPERA.versions.reply.fullmatch(reply):
        return KHEPERA
    if match := KHEPERA3.versions.reply.fullmatch(reply):
        return KHEPERA3 if int(match[1]) >= 3 else EARLY_KHEPERA3
    return None
