"""The shape and limits of every setting. The values, and what they mean, are in the TOML presets."""

import operator
from typing import Annotated, Literal

from msgspec import Meta, Struct

_HUGE = 1e9  # An upper bound also keeps out TOML's inf and nan.
Number = Annotated[float, Meta(ge=-_HUGE, le=_HUGE)]
Positive = Annotated[float, Meta(gt=0, le=_HUGE)]
NonNegative = Annotated[float, Meta(ge=0, le=_HUGE)]
Fraction = Annotated[float, Meta(ge=0, le=1)]
Rate = Annotated[float, Meta(gt=0, le=1)]
Discount = Annotated[float, Meta(ge=0, le=0.999)]
Count = Annotated[int, Meta(ge=1, le=1_000_000_000)]
Millimetres = Annotated[float, Meta(ge=-100_000, le=100_000)]
Length = Annotated[float, Meta(gt=0, le=100_000)]
Point = tuple[Millimetres, Millimetres]
Wheel = Annotated[float, Meta(ge=-1, le=1)]
Actions = Annotated[list[tuple[Wheel, Wheel]], Meta(min_length=2, max_length=11)]


class Table(Struct, forbid_unknown_fields=True, kw_only=True):
    pass


class Wheels(Table):
    base: Length
    lag: NonNegative
    slip: Fraction
    mismatch: Annotated[float, Meta(ge=0, le=0.5)]
    delayed: bool
    swapped: bool


class ProximitySensors(Table):
    strength: Positive
    setback: Positive
    falloff: Annotated[float, Meta(gt=0, le=10)]
    cutoff: NonNegative
    cone: Annotated[float, Meta(gt=0, lt=90)]
    reach: Length
    ceiling: Count
    quantum: Count
    gain_spread: Fraction
    floor: tuple[NonNegative, NonNegative]
    noise: NonNegative
    signal_noise: NonNegative
    dead: list[Annotated[int, Meta(ge=0)]]


class LightSensors(Table):
    strength: NonNegative
    falloff: Annotated[float, Meta(gt=0, le=10)]
    focus: Annotated[float, Meta(gt=0, le=100)]
    dark: NonNegative
    dark_spread: NonNegative
    saturated: NonNegative
    gain_spread: Fraction
    noise: NonNegative
    dead: list[Annotated[int, Meta(ge=0)]]
    rises: bool = False


class RobotModel(Table):
    name: str
    dialect: str
    radius: Length
    places: list[Number]
    directions: list[Number]
    wheels: Wheels
    proximity: ProximitySensors
    light: LightSensors
    reply_ending: Literal["\r\n", "\n", "\n\r"] = "\r\n"
    volts: NonNegative = 8.0
    volts_per_hour: NonNegative = 0.0

    def __post_init__(self) -> None:
        if len(self.places) != len(self.directions):
            raise ValueError("`places` and `directions` need one entry for each sensor")
        if any(sensor >= len(self.places) for sensor in self.proximity.dead + self.light.dead):
            raise ValueError(f"`dead` takes sensor numbers below {len(self.places)}")


Fault = Literal["drop", "cut", "double", "late", "garble", "noise", "backlog", "banner"]
Seconds = Annotated[float, Meta(ge=0, le=100_000)]


class Line(Table):
    baud: Literal[0, 9600, 19200, 38400, 57600, 115200]
    latency: Seconds
    echo: bool
    fault_rate: Fraction
    faults: Annotated[list[Fault], Meta(min_length=1)]
    lateness: Seconds
    unplug_every: Seconds
    unplug_for: Seconds


class Collect(Table):
    steps: Count
    explorer: Literal["held", "uniform"]
    too_near: Rate


class RewardWeights(Table):
    approach: Number
    advance: Number
    obstacle: Number
    charge: Number
    wall: Number
    shelter: Number
    brightening: Number
    bump: Number
    lamp: Number


class Task(Table):
    name: str
    goal: Literal["lamp", "dark", "roam", "wall"]
    actions: Actions
    reward_from: Literal["sensors", "marks", "both"]
    mark_weight: NonNegative
    arrival: Rate
    reward: RewardWeights


MapSide = Annotated[int, Meta(ge=2, le=10)]


class Kohonen(Table):
    obstacle_map: tuple[MapSide, MapSide]
    light_map: tuple[MapSide, MapSide]
    marks_light_map: tuple[MapSide, MapSide]
    discount: Discount
    far_discount: Discount
    reversal_cost: NonNegative
    mirror: bool
    magnify: Fraction


PaperSide = Annotated[int, Meta(ge=2, le=64)]


class Paper(Table):
    map: tuple[PaperSide, PaperSide]
    actions: Actions
    light_scale: Positive
    light_knee: Positive
    map_steps: Annotated[int, Meta(ge=1000, le=10_000_000)]
    map_rate: tuple[Rate, Rate]
    neighbour_share: Fraction
    activity_rate: Rate
    position_rate: Rate
    reward_rate: Rate
    radial_width: Annotated[float, Meta(ge=0.05, le=100)]
    q_rate: Rate
    discount: Discount


class Learn(Table):
    steps: Count
    discount: Discount
    randomness: Fraction
    passive_steps: Annotated[int, Meta(ge=0)]
    deterministic: bool
    progress_estimators: bool
    heterogeneous_rewards: bool
    frozen: list[Literal["avoid", "light", "wall", "taught"]]


class RlLstm(Table):
    steps: Count
    rest: Annotated[float, Meta(ge=3, le=600)]


class CqL(Table):
    steps: Count


class Settings(Table):
    model: str
    method: str
    period: Annotated[float, Meta(ge=0.02, le=1)]
    top_speed: Annotated[float, Meta(ge=8, le=1000)]
    light_polarity: Literal["auto", "falls", "rises"]
    collect: Collect
    task: Task
    kohonen: Kohonen
    paper: Paper
    learn: Learn
    rl_lstm: RlLstm
    cq_l: CqL
    robot: RobotModel
    line: Line


class Lamp(Table):
    x: Millimetres
    y: Millimetres
    power: NonNegative = 1.0
    facing: Number | None = None
    spread: Annotated[float, Meta(gt=0, le=180)] = 60.0


class Post(Table):
    x: Millimetres
    y: Millimetres
    radius: Length


class Wall(Table):
    start: Point
    end: Point


class Pose(Table):
    x: Millimetres
    y: Millimetres
    heading: Number


class Branch(Table):
    cue: Lamp
    goal: Lamp


class Maze(Table):
    start: Pose
    branches: Annotated[list[Branch], Meta(min_length=2, max_length=16)]


class Place(Table):
    name: str
    x: Millimetres
    y: Millimetres


class Route(Table):
    places: Annotated[list[Place], Meta(min_length=2, max_length=16)]
    order: Annotated[list[str], Meta(min_length=1, max_length=16)]

    def __post_init__(self) -> None:
        if len(set(self._names)) < len(self.places):
            raise ValueError("each place needs a name of its own")
        if unknown := [name for name in self.order if name.strip().casefold() not in self._names]:
            raise ValueError(f"`order` has '{unknown[0]}', which is none of the places")
        if any(map(operator.eq, self.stops, self.stops[1:])):
            raise ValueError("`order` has a place twice in a row")

    @property
    def _names(self) -> list[str]:
        return [place.name.strip().casefold() for place in self.places]

    @property
    def stops(self) -> list[int]:
        """The order, as indices of places."""
        return [self._names.index(name.strip().casefold()) for name in self.order]


class Arena(Table):
    lamp: Lamp | None = None
    maze: Maze | None = None
    route: Route | None = None
    size: tuple[Length, Length] | None = None
    outline: Annotated[list[Point], Meta(min_length=3, max_length=1000)] | None = None
    posts: Annotated[list[Post], Meta(max_length=1000)] = []
    walls: Annotated[list[Wall], Meta(max_length=1000)] = []
    room_light: NonNegative = 0.0

    def __post_init__(self) -> None:
        if (self.size is None) == (self.outline is None):
            raise ValueError("give either `size = [width, height]` or `outline = [[x, y], ...]`")
        if (self.lamp is None) == (self.maze is None):
            raise ValueError("give `lamp = { x = ..., y = ... }`, or else a [maze], which has lamps of its own")
        if self.route and (self.maze or self.outline or self.posts or self.walls):
            raise ValueError("a [route] needs a bare box: `size` and `lamp`, with no posts or inner walls")

    @property
    def goal(self) -> Literal["maze", "route"] | None:
        """Of the task that the arena sets, if it sets one."""
        return "maze" if self.maze else "route" if self.route else None

    @property
    def lamps(self) -> list[Lamp]:
        branches = self.maze.branches if self.maze else []
        return [self.lamp] if self.lamp else [lamp for branch in branches for lamp in (branch.cue, branch.goal)]

    @property
    def corners(self) -> list[tuple[float, float]]:
        if self.size is None:
            return self.outline or []
        width, height = self.size
        return [(0, 0), (width, 0), (width, height), (0, height)]
