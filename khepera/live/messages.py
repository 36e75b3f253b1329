"""All that a page may ask for. Each is a JSON object whose key `do` names it. Points are [x, y] in mm."""

from typing import Annotated, Literal

import msgspec
from msgspec import Meta

from khepera.errors import KheperaError
from khepera.settings.values import Point

LONGEST_MESSAGE = 8192  # bytes
FASTEST = 30  # times life, for a simulated robot
Name = Annotated[str, Meta(min_length=1, max_length=200)]
Share = Annotated[float, Meta(ge=-1, le=1)]


class Refused(KheperaError):
    """A message is not carried out, and the session goes on."""


class Message(msgspec.Struct, frozen=True, tag=str.lower, tag_field="do", forbid_unknown_fields=True):
    pass


class Seen(Message, frozen=True):
    """The answer to each picture, which shows that the page is alive."""


class TakeOver(Message, frozen=True):
    pass


class Stop(Message, frozen=True):
    pass


class Resume(Message, frozen=True):
    """Start the tour, or go on with the tour or the exploration that was stopped."""


class Finish(Message, frozen=True):
    """End the exploration, and forget the tour."""


class Reconnect(Message, frozen=True):
    pass


class Go(Message, frozen=True):
    place: Name  # or "X,Y"
    later: bool = False  # as the tour's last stop


class Steer(Message, frozen=True):
    forward: Share
    left: Share


class Locate(Message, frozen=True):
    at: Point
    degrees: Annotated[float, Meta(ge=-360, le=360)]


class Explore(Message, frozen=True):
    log: Name


class Train(Message, frozen=True):
    logs: Annotated[list[Name], Meta(min_length=1)]
    policy: Name
    update: bool = False  # the present map, whose frame and places then stay


class Edit(Message, frozen=True):
    """The arguments of `khepera.places`."""

    remove: tuple[Name, ...] = ()
    add: tuple[tuple[Name, Point], ...] = ()
    keep_out: tuple[tuple[float, float, float, float], ...] = ()
    allow: tuple[Point, ...] = ()


class Pace(Message, frozen=True):
    times: Annotated[int, Meta(ge=1, le=FASTEST)]


class Arrange(Message, frozen=True):
    """Change the simulated table. `thing` is "robot", "lamp", or the name of a wall, block or post."""

    action: Literal["move", "remove", "block", "door"]
    at: Point
    thing: str = ""


_ANY = Seen | TakeOver | Stop | Resume | Finish | Reconnect | Go | Steer | Locate | Explore | Train | Edit | Pace
_DECODER = msgspec.json.Decoder(_ANY | Arrange)


def read_message(message: str | bytes) -> Message:
    if len(message) > LONGEST_MESSAGE:
        raise Refused(f"That message was refused, since it is longer than {LONGEST_MESSAGE:,} bytes.")
    try:
        return _DECODER.decode(message)
    except (msgspec.DecodeError, RecursionError, UnicodeError) as error:
        raise Refused(f"That message was refused: {str(error)[:200]}.") from error
