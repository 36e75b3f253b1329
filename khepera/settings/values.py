"""The kinds of value that settings may take, and the size of their files."""

from pathlib import Path
from typing import Annotated

from msgspec import Meta, Struct

from khepera.errors import SettingsError

_HUGE = 1e9  # An upper bound also keeps out TOML's inf and nan.
Number = Annotated[float, Meta(ge=-_HUGE, le=_HUGE)]
Positive = Annotated[float, Meta(gt=0, le=_HUGE)]
NonNegative = Annotated[float, Meta(ge=0, le=_HUGE)]
Fraction = Annotated[float, Meta(ge=0, le=1)]
Rate = Annotated[float, Meta(gt=0, le=1)]
Discount = Annotated[float, Meta(ge=0, le=0.999)]
Count = Annotated[int, Meta(ge=1, le=1_000_000_000)]
FURTHEST = 100_000  # mm
Millimetres = Annotated[float, Meta(ge=-FURTHEST, le=FURTHEST)]
Length = Annotated[float, Meta(gt=0, le=FURTHEST)]
Point = tuple[Millimetres, Millimetres]
Wheel = Annotated[float, Meta(ge=-1, le=1)]
Actions = Annotated[list[tuple[Wheel, Wheel]], Meta(min_length=2, max_length=11)]


class Table(Struct, forbid_unknown_fields=True, kw_only=True):
    pass


def small_file(path: Path, most_bytes: int, in_words: str) -> bytes:
    try:
        with path.open("rb") as file:
            content = file.read(most_bytes + 1)
    except OSError as error:
        raise SettingsError(f"Cannot read {path}: {error.strerror}. Check the path.") from error
    if len(content) > most_bytes:
        raise SettingsError(f"{path} is over {in_words}, which is too large. Check that it is the right file.")
    return content
