"""The kinds of value that settings may take."""

from typing import Annotated

from msgspec import Meta, Struct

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
