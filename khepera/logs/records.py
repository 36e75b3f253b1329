"""The log's format: JSON Lines, one header and then one record for each step."""

from datetime import UTC, datetime
from typing import Annotated, Any, Literal

from msgspec import Meta, Struct

from khepera.files import LOG_FORMAT
from khepera.settings import Arena
from khepera.version import VERSION as PROGRAM

VERSION = 1
MAX_LINE_BYTES = 1 << 20
MAX_TIME = 2e15  # beyond any clock, yet safe to square and sum
DROVE_ON = frozenset({"late", "line", "port", "frozen", "stood"})  # gaps in which nobody has carried the robot off
MAX_PLACE_NAME = 64  # characters; it is typed after --to

Int32 = Annotated[int, Meta(ge=-(2**31), le=2**31 - 1)]


class Stamp(Struct, frozen=True, kw_only=True):
    """What every version of every format starts with."""

    format: str
    version: int


class Robot(Struct, frozen=True, kw_only=True):
    name: str
    dialect: str
    versions: list[str]
    port: str
    baud: int
    top_speed: Annotated[int, Meta(ge=1, le=100_000)]


class Header(Stamp, frozen=True, kw_only=True):
    program: str
    created: str
    command: str
    robot: Robot
    period: Annotated[float, Meta(ge=0.001, le=60)]
    paced: bool
    seed: int | None = None
    policy: str | None = None  # the fingerprint of the policy that drove
    keep_going: bool = False
    to: list[tuple[float, float]] | None = None  # the points that `run` was sent to
    start: tuple[float, float, float] | None = None  # the pose that the robot was told, in mm and degrees
    plan: Arena | None = None  # the maze or the route that `learn` was given
    has_light: bool = True  # False if it was imported without light columns; those then read as darkness
    settings: dict[str, Any] = {}

    def __post_init__(self) -> None:
        try:
            datetime.fromisoformat(self.created)
        except ValueError:
            raise ValueError("`created` must be a date and time, such as 2025-03-01T14:30:00+00:00") from None


def new_header(**fields: Any) -> Header:
    created = datetime.now(UTC).isoformat(timespec="seconds")
    return Header(format=LOG_FORMAT, version=VERSION, program=PROGRAM, created=created, **fields)


class Episode(Struct, frozen=True):
    """One attempt at the task during `learn`, or a trip on a map that has arrived or given up."""

    steps: Annotated[int, Meta(ge=1, le=2**53)]
    arrived: bool


class Order(Struct, frozen=True, omit_defaults=True):
    """What a program told its `Navigator` to do. To "seek" is to go to the lamp."""

    do: Literal["go", "seek", "drive", "stand", "set pose", "take places"]
    at: tuple[float, ...] = ()  # x and y, and for a pose the degrees
    label: str = ""
    facts: dict[str, Any] = {}  # the map's, with its places and keep-out zones

    def __post_init__(self) -> None:
        if len(self.at) != {"go": 2, "seek": 2, "set pose": 3}.get(self.do, 0):
            raise ValueError(f"the order '{self.do}' has the wrong number of coordinates")


class Values(Struct, kw_only=True, omit_defaults=True, gc=False):
    """A step without its raw bytes, which is quicker to read. The reader limits its readings and speeds."""

    step: Annotated[int, Meta(ge=0, le=2**53)]
    time: Annotated[float, Meta(ge=-MAX_TIME, le=MAX_TIME)]  # seconds since the first step, as measured
    prox: tuple[int, ...]
    light: tuple[int, ...]
    left: int
    right: int
    counters: tuple[Int32, Int32] | None = None
    mark: Annotated[int, Meta(ge=-1, le=1)] = 0
    gap: str = ""  # why this step does not follow on from the one before
    override: str = ""  # why the speeds are not the controller's
    place: Annotated[str, Meta(max_length=MAX_PLACE_NAME)] = ""  # the name given to the spot where the robot stands
    episode: Episode | None = None  # the one that ends with this step
    orders: tuple[Order, ...] = ()  # those given since the step before


class Step(Values, kw_only=True, omit_defaults=True, gc=False):
    raw: dict[str, str]  # the robot's reply to each command letter, as Latin-1
