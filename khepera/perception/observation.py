"""What a robot knows at one step."""

from typing import NamedTuple

Speeds = tuple[int, int]
STOP: Speeds = (0, 0)


class Observation(NamedTuple):
    """All that a real robot knows: there is no pose and no contact flag."""

    proximity: tuple[int, ...]
    light: tuple[int, ...]
    speeds: Speeds = STOP  # as commanded at the step before
    counters: tuple[int, ...] | None = None
    mark: int = 0  # the person's reward (+1) or punishment (-1)
    gap: bool = False  # this step does not follow on from the one before
    keys: str = ""  # pressed since the last step, except those that the loop itself takes
    moved: bool = False  # the gap was a pause, in which the robot may have been carried
