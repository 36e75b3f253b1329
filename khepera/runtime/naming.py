"""Puts the name of a place into the log where its key was pressed, though the robot may be carried before and after.

A name is of most use on a step from which the robot drives on, since the map can find such a step. So a name that is
given in a pause waits for the next step. If the robot sees something else by then, the name gets a step of its own.
"""

from collections import deque
from collections.abc import Callable

from msgspec.structs import replace

from khepera.logs.records import Step
from khepera.perception.stall import looks_alike
from khepera.robot.dialects import Dialect

QUICKEST_CARRY = 2.0  # seconds


class PlaceNames:
    def __init__(self, dialect: Dialect, write: Callable[[Step], None], tell: Callable[[str], None]) -> None:
        self.names: deque[str] = deque()  # for the spot where the robot is now
        self._dialect, self._write, self._tell = dialect, write, tell
        self._waiting: list[Step] = []  # each with what the robot saw when its key was pressed
        self._stopped_at: Step | None = None  # what it saw where it last drove
        self._is_telling = False  # whether that tells the spot from others

    def stop(self, here: Step | None, is_telling: bool) -> None:
        """The robot has just stopped, and nobody has had time to move it."""
        while here and self.names:
            self._write(replace(here, place=self.names.popleft(), gap="stood"))
        self._stopped_at, self._is_telling = here, is_telling

    def note(self, here: Step | None) -> None:
        """In a pause. Without readings, the names are left for the next step."""
        while here and self.names:
            self._waiting.append(replace(here, place=(name := self.names.popleft())))
            self._tell(f"The place {name} is here. Press space before you move the robot, so that the map can find it.")

    def settle(self, here: Step | None) -> None:
        """The robot drives on from here, or else the run is over."""
        waiting, self._waiting = self._waiting, []
        for step in waiting:
            # Two names mean two places, however alike they look.
            if here and step is waiting[-1] and self._is_at(step, here):
                self.names.append(step.place)
            elif self._has_stayed(step, is_alone=len(waiting) == 1):
                self._write(replace(step, gap="stood"))
            else:
                self._stopped_at = None
                self._write(replace(step, gap="pause"))
                self._tell(f"The robot was not seen to drive at the place {step.place}, so the map may not find it.")
        self._stopped_at = None

    def _has_stayed(self, step: Step, is_alone: bool) -> bool:
        """Open floor looks the same everywhere, so there only a key that came at once is sure to mean the same spot."""
        if not (self._stopped_at and self._is_at(step, self._stopped_at)):
            return False
        return self._is_telling or (is_alone and step.time < self._stopped_at.time + QUICKEST_CARRY)

    def _is_at(self, one: Step, other: Step) -> bool:
        return looks_alike((one.prox, one.light), (other.prox, other.light), self._dialect)
