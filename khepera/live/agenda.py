"""What the pages have asked for, and what they have been told.

The server's thread gives messages, and the robot's thread takes them at each step. Exploring, training and edits are
*chores*, which come first. Then comes steering by hand, then the tour, and otherwise the robot stands and senses.
"""

from collections import deque
from enum import StrEnum
from typing import NamedTuple

from khepera.errors import KheperaError
from khepera.live import messages
from khepera.live.arena_editor import ArenaEditor
from khepera.live.messages import Message, Refused
from khepera.navigation.map import ArenaMap

_MOST_WAITING, _MOST_STOPS, _MOST_SAID = 200, 50, 50


class Activity(StrEnum):
    STANDING = "standing"
    STEERING = "steering"
    GOING = "going"
    EXPLORING = "exploring"
    PAUSED = "paused"
    TRAINING = "training"
    DISCONNECTED = "disconnected"

    @property
    def is_recording(self) -> bool:
        return self in (Activity.EXPLORING, Activity.PAUSED)


class Goal(NamedTuple):
    label: str  # a name, or "X,Y"
    x: float
    y: float


class Agenda:
    """The server's thread reads the tuples, so each is replaced whole."""

    def __init__(self, editor: ArenaEditor | None, pace: int | None) -> None:
        """`pace` is for a robot that moves one step for each command: so many times as fast as life."""
        self.activity, self.editor, self.pace = Activity.STANDING, editor, pace
        self.arena_map: ArenaMap | None = None  # the policy's, on which goals are checked
        self.chores: deque[Message] = deque()
        self.stick = 0.0, 0.0  # forward, and to the left
        self.tour: tuple[Goal, ...] = ()
        self.is_touring = self.has_explored_enough = False
        self.said: tuple[tuple[int, str, str], ...] = ()  # each with its number and its tone
        self._inbox: deque[Message | str] = deque()  # A string is a stop, with its reason.

    # For the server's thread

    def give(self, message: Message) -> None:
        if self.activity == Activity.TRAINING:  # It would be obeyed long after it was meant.
            raise Refused("That cannot be done while the robot is training.")
        if len(self._inbox) + len(self.chores) >= _MOST_WAITING:
            self.stop("Too much was asked at once, so the robot has stopped.")
            raise Refused("Too much has been asked at once. Wait a moment.")
        self._inbox.append(message)

    def stop(self, reason: str) -> None:
        if list(self._inbox)[-1:] != [reason]:
            self._inbox.append(reason)

    @property
    def is_stopping(self) -> bool:
        """Whether the wheels may be turning while a stop waits for the next step."""
        may_roll = self.activity in (Activity.STEERING, Activity.GOING, Activity.EXPLORING)
        return may_roll and any(isinstance(message, str) for message in list(self._inbox))

    # For the robot's thread

    def wanted(self) -> tuple[Activity, Goal | None]:
        if any(self.stick):
            return Activity.STEERING, None
        return (Activity.GOING, self.tour[0]) if self.is_touring else (Activity.STANDING, None)

    def stand(self) -> None:
        self.stick, self.is_touring = (0, 0), False

    def forget_tour(self) -> None:
        self.tour, self.is_touring = (), False

    def say(self, words: str, tone: str = "") -> None:
        """The tone is "good", "poor" or none. No words clear what the page shows."""
        kept = [line for line in self.said[-_MOST_SAID:] if line[1]]
        self.said = (*kept, (kept[-1][0] + 1 if kept else 1, words, tone))

    def goal_at(self, place: str) -> Goal:
        if not self.arena_map:
            raise Refused("There is no map yet. Let the robot explore, and then train.")
        point, label = self.arena_map.find(place)
        return Goal(label, point.real, point.imag)

    def take_messages(self) -> None:
        while self._inbox:
            message = self._inbox.popleft()
            try:
                self._halt(message) if isinstance(message, str) else self._take(message)
            except KheperaError as error:
                self.say(str(error), "poor")

    def _halt(self, reason: str) -> None:
        if any(self.stick) or self.is_touring or self.activity == Activity.EXPLORING:
            self.say(reason)
        self.stand()
        self.chores = deque(chore for chore in self.chores if not isinstance(chore, messages.Explore))
        if self.activity == Activity.EXPLORING:
            self.activity = Activity.PAUSED

    def _take(self, message: Message) -> None:
        match message:
            case messages.Pace(times) if self.pace:
                self.pace = times
            case messages.Arrange() if self.editor:
                self.editor.arrange(message)
            case messages.Pace() | messages.Arrange():
                raise Refused("Only a simulated robot can do that.")
            case messages.Steer(0, 0):
                self.stick = 0, 0
            case messages.Reconnect():
                self.chores.append(message)
            case messages.Resume() if self.activity.is_recording:
                self.activity = Activity.EXPLORING
                self.say("Exploring again.")
            case messages.Finish() if self.activity.is_recording:
                self.has_explored_enough = True
            case _ if self.activity.is_recording or self.activity == Activity.DISCONNECTED:
                raise Refused(f"That cannot be done while the robot is {self.activity}.")
            case messages.Steer(forward, left):
                self.stick, self.is_touring = (forward, left), False
            case messages.Go(place, later=False):
                self.tour, self.is_touring = (self.goal_at(place),), True
                self.say("")
            case messages.Go() if len(self.tour) >= _MOST_STOPS:
                raise Refused(f"A tour may have {_MOST_STOPS} stops.")
            case messages.Go(place):
                self.tour += (self.goal_at(place),)
                self.say(f"Stop {len(self.tour)} of the tour is {self.tour[-1].label}.")
            case messages.Resume():
                self.is_touring = bool(self.tour)
                self.say("")
            case messages.Finish():
                self.forget_tour()
            case _:
                self.chores.append(message)
