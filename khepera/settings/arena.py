"""An arena, as its file describes it. Lengths are in millimetres."""

import operator
from typing import Annotated, Any, Literal

from msgspec import Meta
from msgspec.structs import asdict, replace

from khepera.settings.values import Fraction, Length, Millimetres, NonNegative, Number, Point, Positive, Table

MAX_CORNERS = 5000  # of all the blocks and patches together
MAX_SHAPES = 1000  # of each kind, and the corners of one
MAX_WANDERERS = 4
Height = Annotated[float, Meta(ge=20, le=100_000)]  # Anything lower would pass under the sensors.
Outline = Annotated[list[Point], Meta(min_length=3, max_length=MAX_SHAPES)]
Reflectance = Annotated[float, Meta(ge=0, le=4)]  # of the wall that the sensors' curves were measured on


class Lamp(Table):
    x: Millimetres
    y: Millimetres
    power: NonNegative = 1.0
    facing: Number | None = None
    spread: Annotated[float, Meta(gt=0, le=180)] = 60.0
    height: Height = 100.0


class Post(Table):
    x: Millimetres
    y: Millimetres
    radius: Length
    height: Height | None = None
    reflectance: Reflectance = 1.0
    name: str = ""
    speed: Annotated[float, Meta(ge=0, le=200)] = 0.0  # mm/s at which it wanders


class Wall(Table):
    start: Point
    end: Point
    thickness: Annotated[float, Meta(ge=0, le=100_000)] = 12.0  # a plank
    height: Height | None = None
    reflectance: Reflectance = 1.0
    name: str = ""


class Area(Table):
    """A polygon, or a box with its middle at (x, y) that is turned by `angle` degrees."""

    outline: Outline | None = None
    x: Millimetres | None = None
    y: Millimetres | None = None
    size: tuple[Length, Length] | None = None
    angle: Number = 0.0

    def __post_init__(self) -> None:
        box = [value is not None for value in (self.x, self.y, self.size)]
        if any(box) or self.angle if self.outline else not all(box):
            raise ValueError("give either `x`, `y` and `size = [width, depth]`, or `outline = [[x, y], ...]`")


class Block(Area):
    height: Height | None = None
    reflectance: Reflectance = 1.0
    name: str = ""


class Patch(Area):
    reflectance: Fraction = 0.1  # of white paper's


class Daylight(Table):
    counts: NonNegative  # by which a sensor that faces it reads brighter
    direction: Number  # in which such a sensor looks


class SunPatch(Area):
    counts: NonNegative = 450.0
    direction: Number = 0.0
    name: str = ""


class Tether(Table):
    """A cable that hangs from above (x, y)."""

    x: Millimetres
    y: Millimetres
    pull: Annotated[float, Meta(ge=0, le=0.3)] = 0.05  # the most that the robot slips towards it, per mm driven
    twist: Annotated[float, Meta(ge=0, le=100)] = 2.0  # degrees turned back per metre, for each turn that it is wound


class Pose(Table):
    x: Millimetres
    y: Millimetres
    heading: Number


class Additions(Table):
    walls: list[Wall] = []
    blocks: list[Block] = []
    posts: list[Post] = []
    sun_patches: list[SunPatch] = []


class Event(Table):
    """One thing that happens, `at` so many seconds into a run."""

    at: NonNegative
    add: Additions | None = None
    remove: str | None = None
    move: str | None = None
    to: Point | None = None
    lamp: Lamp | None = None
    daylight: Daylight | None = None
    room_light: NonNegative | None = None
    hold: Positive | None = None
    carry: Pose | str | None = None

    def __post_init__(self) -> None:
        actions = [key for key in self.__struct_fields__ if key not in ("at", "to")]
        if (self.move is None) != (self.to is None):
            raise ValueError('`move = "name"` and `to = [x, y]` go together')
        if isinstance(self.carry, str) and self.carry != "anywhere":
            raise ValueError('`carry` takes "anywhere" or `{ x = ..., y = ..., heading = ... }`')
        if sum(getattr(self, key) is not None for key in actions) != 1:
            raise ValueError(f"give each event exactly one of: {', '.join(actions)}")


class Branch(Table):
    cue: Lamp
    goal: Lamp
    later_cues: Annotated[list[Lamp], Meta(max_length=3)] = []

    @property
    def lamps(self) -> list[Lamp]:
        return [self.cue, *self.later_cues, self.goal]


class Maze(Table):
    start: Pose
    branches: Annotated[list[Branch], Meta(min_length=2, max_length=16)]


class Place(Table):
    name: str
    x: Millimetres
    y: Millimetres


class Route(Table, kw_only=True):
    """Without `places`, the names in `order` are those that the digit keys gave while recording."""

    places: Annotated[list[Place], Meta(max_length=16)] = []
    order: Annotated[list[str], Meta(min_length=1, max_length=16)]

    def __post_init__(self) -> None:
        names, order = [plain_name(place.name) for place in self.places], list(map(plain_name, self.order))
        if len(set(names)) < len(names):
            raise ValueError("each place needs a name of its own")
        if unknown := [name for name in self.order if names and plain_name(name) not in names]:
            raise ValueError(f"`order` has '{unknown[0]}', which is none of the places")
        if any(map(operator.eq, order, order[1:])):
            raise ValueError("`order` has a place twice in a row")

    @property
    def stops(self) -> list[int]:
        """The order, as indices of places."""
        return [[plain_name(place.name) for place in self.places].index(plain_name(name)) for name in self.order]


def plain_name(name: str) -> str:
    return name.strip().casefold()


class Arena(Table):
    lamp: Lamp | None = None
    maze: Maze | None = None
    route: Route | None = None
    size: tuple[Length, Length] | None = None
    outline: Outline | None = None
    posts: Annotated[list[Post], Meta(max_length=MAX_SHAPES)] = []
    walls: Annotated[list[Wall], Meta(max_length=MAX_SHAPES)] = []
    blocks: Annotated[list[Block], Meta(max_length=MAX_SHAPES)] = []
    start: Pose | None = None
    room_light: NonNegative = 0.0
    walled: bool = True  # Otherwise the outline is the edge of a table.
    reflectance: Fraction = 1.0
    patches: Annotated[list[Patch], Meta(max_length=100)] = []
    doubles_over: Length | None = None  # For a robot wider than this, the floor plan is twice the size.
    outline_reflectance: Reflectance | list[Reflectance] = 1.0  # of all its sides, or of each
    reflected_light: Fraction = 0.0  # of the lamp's light on a wall, that reaches a sensor which faces it
    daylight: Daylight | None = None
    sun_patches: Annotated[list[SunPatch], Meta(max_length=100)] = []
    tether: Tether | None = None
    events: Annotated[list[Event], Meta(max_length=100)] = []

    def __post_init__(self) -> None:
        unmeasured = self.route and not self.route.places and not (self.size or self.outline)
        if (self.size is None) == (self.outline is None) and not unmeasured:
            raise ValueError("give either `size = [width, height]` or `outline = [[x, y], ...]`")
        if self.maze and (self.lamp or self.start):
            raise ValueError("a [maze] has its own lamps and start, so leave out `lamp` and `start`")
        if isinstance(self.outline_reflectance, list) and len(self.outline_reflectance) != len(self.corners):
            raise ValueError(f"`outline_reflectance` takes one number, or one for each of {len(self.corners)} sides")
        areas = (*self.blocks, *self.patches, *self.sun_patches)
        if sum(len(area.outline) if area.outline else 4 for area in areas) > MAX_CORNERS:
            raise ValueError(f"the blocks and patches may have {MAX_CORNERS:,} corners in all")
        if len(self.wanderers) > MAX_WANDERERS:
            raise ValueError(f"at most {MAX_WANDERERS} posts may have a `speed`")
        if self.doubles_over and self.goal:
            raise ValueError("a [maze] or [route] keeps its size, so leave out `doubles_over`")

    def fitted_to(self, radius: float) -> "Arena":
        """The arena in which a robot of this radius is put."""
        if self.doubles_over is None or 2 * radius <= self.doubles_over:
            return self
        return replace(redrawn(self, scale=2), doubles_over=None)

    @property
    def goal(self) -> Literal["maze", "route"] | None:
        """Of the task that the arena sets, if it sets one."""
        return "maze" if self.maze else "route" if self.route else None

    @property
    def has_inner_walls(self) -> bool:
        """Whether anything but posts may stand in the way: walls, blocks, or an outline that turns inwards."""
        ring = [complex(*corner) for corner in self.corners]
        sides = [ring[at] - ring[at - 1] for at in range(len(ring)) if ring[at] != ring[at - 1]]
        turns = [(side / sides[at - 1]).imag for at, side in enumerate(sides)]
        return bool(self.walls or self.blocks) or min(turns, default=0) < -1e-9 < 1e-9 < max(turns)

    @property
    def lamps(self) -> list[Lamp]:
        branches = self.maze.branches if self.maze else []
        return [self.lamp] if self.lamp else [lamp for branch in branches for lamp in branch.lamps]

    @property
    def wanderers(self) -> list[Post]:
        return [post for post in self.posts if post.speed]

    @property
    def corners(self) -> list[tuple[float, float]]:
        if self.size is None:
            return self.outline or []
        width, height = self.size
        return [(0, 0), (width, 0), (width, height), (0, height)]


def redrawn(value: Any, scale: float = 1, dx: float = 0, dy: float = 0, key: str = "") -> Any:
    """An arena or a part of one, with its floor plan scaled and then shifted. `key` is the name that it has."""
    if isinstance(value, Table):
        return replace(value, **{name: redrawn(part, scale, dx, dy, name) for name, part in asdict(value).items()})
    if isinstance(value, list | tuple):
        is_point = key in ("outline", "start", "end", "to") and not isinstance(value[0], list | tuple)
        keys = "xy" if is_point else [key] * len(value)
        return type(value)(redrawn(item, scale, dx, dy, name) for item, name in zip(value, keys, strict=True))
    shifts = {"x": dx, "y": dy, "size": 0, "radius": 0, "thickness": 0}
    return scale * value + shifts[key] if key in shifts and value is not None else value
