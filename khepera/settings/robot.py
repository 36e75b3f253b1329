"""The simulated robot and its line. The presets in robots/ explain each key."""

from typing import Annotated, Literal

from msgspec import Meta

from khepera.settings.values import Count, Fraction, Length, NonNegative, Number, Point, Positive, Table


class Wheels(Table):
    base: Length
    lag: NonNegative
    slip: Fraction
    mismatch: Annotated[float, Meta(ge=0, le=0.5)]
    delayed: bool
    swapped: bool
    base_error: Annotated[float, Meta(ge=0, le=0.5)]
    friction: NonNegative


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
    range: Annotated[float, Meta(ge=5, le=1000)] | None = None
    delay: Annotated[float, Meta(ge=0, le=10)] = 0.0
    dropouts: Fraction = 0.0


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


class FloorSensors(Table):
    places: list[Point]
    white: NonNegative
    drop: NonNegative
    gain_spread: Fraction
    noise: NonNegative


class RobotModel(Table):
    name: str
    dialect: str
    radius: Length
    places: list[Number]
    directions: list[Number]
    wheels: Wheels
    proximity: ProximitySensors
    light: LightSensors
    floor_sensors: FloorSensors | None = None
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
