"""What a robot knows at one step."""

import math
from typing import NamedTuple

Speeds = tuple[int, int]
STOP: Speeds = (0, 0)
Start = tuple[float, float, float]  # x and y in mm, and the heading in degrees


class Pose(NamedTuple):
    """Where the robot believes that it is."""

    x: float  # mm
    y: float
    heading: float  # degrees, anticlockwise from the x axis
    radius: float  # mm within which it probably is; infinite while it is lost
    is_sure: bool  # whether the map has ruled out every other place


class Observation(NamedTuple):
    """All that a real robot knows: there is no true pose and no contact flag."""

    proximity: tuple[int, ...]
    light: tuple[int, ...]
    speeds: Speeds = STOP  # as commanded at the step before
    counters: tuple[int, ...] | None = None
    mark: int = 0  # the person's reward (+1) or punishment (-1)
    gap: bool = False  # this step does not follow on from the one before
    keys: str = ""  # pressed since the last step, except those that the loop itself takes
    moved: bool = False  # the gap was a pause, in which the robot may have been carried
    pose: Pose | None = None  # only in a `Navigator`


def in_radians(start: Start) -> tuple[float, float, float]:
    return start[0], start[1], math.radians(start[2])
