"""The thread that has the robot. It takes the pages' messages at each step, and does one thing at a time.

Exploring, training and edits are *chores*, which come first. Then comes steering by hand, then the tour, and otherwise
the robot stands and senses. The server's thread reads the public attributes, so each is replaced whole.
"""

import contextlib
import dataclasses
import math
import time
from collections import deque
from enum import StrEnum
from pathlib import Path
from typing import NamedTuple

import msgspec

from khepera.agents.base import Agent
from khepera.agents.loading import load_agent
from khepera.agents.places.pilot import map_of
from khepera.agents.policy import Policy
from khepera.agents.views import Locates
from khepera.api.driving import collect
from khepera.api.navigating import Navigator, Trip
from khepera.api.places import places
from khepera.api.training import train
from khepera.errors import KheperaError, PortError, ReplyError, StopRequested
from khepera.live import messages
from khepera.live.folder import Folder
from khepera.live.messages import FASTEST, Message, Refused
from khepera.live.simulated_table import SimulatedTable
from khepera.live.track import Track
from khepera.logs.reader import load_log
from khepera.logs.writer import check_new_log
from khepera.navigation.map import ArenaMap
from khepera.navigation.trip import ARRIVED
from khepera.perception.observation import Observation, Speeds, Start
from khepera.robot.driver import Khepera
from khepera.runtime.pacer import Pacer
from khepera.runtime.session import Connection
from khepera.runtime.tally import Tally
from khepera.settings import Settings

_MOST_WAITING, _MOST_STOPS, _MOST_SAID = 200, 50, 50
_TURNING = 0.5  # of the top speed, by hand; any faster is hard to aim
_NAP = 0.05  # seconds
_FIRST_STEP = "It has no map yet, so press Explore, or drive it by hand."


class Activity(StrEnum):
    STANDING = "standing"
    STEERING = "steering"
    GOING = "going"
    EXPLORING = "exploring"
    PAUSED = "paused"
    TRAINING = "training"
    DISCONNECTED = "disconnected"


class Goal(NamedTuple):
    label: str  # a name, or "X,Y"
    x: float
    y: float


class _CalledOff(Exception):
    """Ends a call of the navigator before its next command, which is a step or two sooner than `cancel` does."""


class Station:
    tally: Tally
    _robot: Khepera
    _navigator: Navigator

    def __init__(
        self,
        connection: Connection,
        settings: Settings,
        policy_file: Path | None,
        folder: Folder,
        table: SimulatedTable | None,
        pace: int | None,
    ) -> None:
        """`pace` is for a robot that moves one step for each command: so many times as fast as life."""
        self.activity, self.trip, self.track, self.table, self.pace = Activity.STANDING, Trip(), Track(), table, pace
        self.policy_file, self.files = policy_file, folder.listing()
        self.policy: Policy | None = None
        self.arena_map: ArenaMap | None = None
        self.tour: tuple[Goal, ...] = ()
        self.said: tuple[tuple[int, str, str], ...] = ()  # each with its number and its tone
        self._connection, self._settings, self._folder = connection, settings, folder
        self._inbox: deque[Message | str] = deque()  # A string is a stop, with its reason.
        self._chores: deque[Message] = deque()
        self._stick, self._is_touring, self._notices_told = (0.0, 0.0), False, 0
        self._rests_after: Path | None = None  # the log, if the robot has not been driven since its end
        self._doing, self._pacer = self._wanted(), Pacer(1.0)
        self._line, self._session = contextlib.ExitStack(), contextlib.ExitStack()

    # For the server's thread

    def give(self, message: Message) -> None:
        if self.activity == Activity.TRAINING and not isinstance(message, messages.Pace | messages.Arrange):
            raise Refused("That cannot be done while it is training.")
        if len(self._inbox) + len(self._chores) >= _MOST_WAITING:
            self.stop("Too much was asked at once, so the robot has stopped.")
            raise Refused("Too much has been asked at once. Wait a moment.")
        self._inbox.append(message)

    def stop(self, reason: str) -> None:
        if list(self._inbox)[-1:] != [reason]:
            self._inbox.append(reason)

    @property
    def must_brake(self) -> bool:
        """A stop waits for the next step, which may be a whole second away."""
        is_rolling = self.activity in (Activity.STEERING, Activity.GOING, Activity.EXPLORING) and self.pace is None
        return is_rolling and any(isinstance(message, str) for message in list(self._inbox))

    def brake(self) -> None:
        with contextlib.suppress(KheperaError):  # The loop meets the same fault, and tells of it.
            self._robot.stop()

    # For its own thread

    def connect(self) -> None:
        line = self._connection
        assert not isinstance(line.port, Khepera)
        self._robot = self._line.enter_context(Khepera(line.port, line.baud, trace=line.trace))
        self._navigate()
        first = "Click on the map, and the robot goes there." if self.arena_map else _FIRST_STEP
        self._say(f"Connected to the {self._robot.dialect.title} on {self._robot.port}. {first}")

    def close(self) -> None:
        with self._line:
            self._session.close()

    def run(self) -> None:
        """Until the program is interrupted."""
        while True:
            chore = self._chores.popleft() if self._chores else None
            try:
                self._do(chore) if chore else self._drive()
            except _CalledOff:
                pass
            except KheperaError as error:
                self._stick, self._is_touring = (0, 0), False
                self._say(str(error), "poor")
                cannot_stand = not chore and self.activity == Activity.STANDING
                if cannot_stand or isinstance(error, PortError | ReplyError | StopRequested):
                    self._disconnect()

    def _disconnect(self) -> None:
        self.activity = Activity.DISCONNECTED
        self._chores.clear()
        with contextlib.suppress(KheperaError):  # The first failure says more.
            self.close()

    def _navigate(self, start: Start | None = None) -> None:
        """A new session, which the policy's file brings up to date."""
        self._session.close()
        try:
            agent = load_agent(self.policy_file, self._settings) if self.policy_file else None
            self.policy, self.arena_map = agent.policy if agent else None, _warmed(map_of(agent))
            if start and self.arena_map and not self.arena_map.has_room_at(complex(*start[:2])):
                start = None
            navigator = Navigator(self.policy, self._watched_line(), start, settings=self._settings)
        except KheperaError:
            self._disconnect()
            raise
        self._navigator, self.activity = self._session.enter_context(navigator), Activity.STANDING

    def _watched_line(self) -> Connection:
        def watch(tally: Tally) -> contextlib.nullcontext[None]:
            self.tally, self._notices_told = tally, 0
            return contextlib.nullcontext()

        return dataclasses.replace(self._connection, port=self._robot, keys=self._before_step, watcher=watch)

    # Driving

    def _wanted(self) -> tuple[Activity, Goal | None]:
        if any(self._stick):
            return Activity.STEERING, None
        return (Activity.GOING, self.tour[0]) if self._is_touring and self.tour else (Activity.STANDING, None)

    def _drive(self) -> None:
        if self.activity == Activity.DISCONNECTED:
            time.sleep(_NAP)
            return self._take_messages()
        self.activity, goal = self._doing = self._wanted()
        self.trip = Trip()
        self._pacer.restart()
        if self.activity == Activity.STANDING:
            self._navigator.wait(math.inf, self._after_step)
            return
        self._rests_after = None
        if not goal:
            self._navigator.drive(self._steer, progress=self._after_step)
            return
        trip = self._navigator.go_to(goal.label, progress=self._after_step)
        if trip.outcome == ARRIVED:
            self.tour = self.tour[1:] if self.tour[:1] == (goal,) else self.tour
            self._is_touring &= bool(self.tour)
            self._say(f"Arrived at {goal.label}.", "good")
        else:
            self._is_touring = False
            self._say(f"{trip.outcome.capitalize()}. {trip.reason}", "poor")

    def _steer(self, _: Observation) -> Speeds:
        top = (
            self.policy.metadata.top_speed if self.policy else self._robot.dialect.speed_units(self._settings.top_speed)
        )
        forward, left = self._stick
        left *= _TURNING * (self.policy.metadata.calibration.handedness if self.policy else 1)
        scale = top / max(abs(forward) + abs(left), 1)
        return round(scale * (forward - left)), round(scale * (forward + left))

    def _after_step(self, trip: Trip) -> None:
        self.trip = trip
        self.track.follow(self._navigator, self.arena_map is not None)

    def _before_step(self) -> str:
        """The loop asks for keys just before each step, and gets none."""
        if self.pace:
            is_hurried = self.activity in (Activity.GOING, Activity.EXPLORING)
            self._pacer.period = self.tally.period / (self.pace if is_hurried else 1)
            self._pacer.wait()
        for notice in self.tally.notices[self._notices_told :]:
            self._notices_told += 1
            self._say(notice)
        self._take_messages()
        if self.activity == Activity.EXPLORING:
            self.track.follow_explorer(self.tally)
        elif self.activity != Activity.PAUSED and (self._chores or self._wanted() != self._doing):
            raise _CalledOff
        return ""

    # Messages

    def _take_messages(self) -> None:
        while self._inbox:
            try:
                message = self._inbox.popleft()
                self._halt(message) if isinstance(message, str) else self._take(message)
            except KheperaError as error:
                self._say(str(error), "poor")

    def _halt(self, reason: str) -> None:
        if any(self._stick) or self._is_touring or self.activity == Activity.EXPLORING:
            self._say(reason)
        self._stick, self._is_touring = (0, 0), False
        self._chores = deque(chore for chore in self._chores if not isinstance(chore, messages.Explore))
        if self.activity == Activity.EXPLORING:
            self.activity, self.tally.paused = Activity.PAUSED, True

    def _take(self, message: Message) -> None:
        is_exploring = self.activity in (Activity.EXPLORING, Activity.PAUSED)
        match message:
            case messages.Pace(times) if self.pace:
                self.pace = times
            case messages.Arrange() if self.table:
                self.table.arrange(message)
            case messages.Pace() | messages.Arrange():
                raise Refused("Only a simulated robot can do that.")
            case messages.Steer(0, 0):
                self._stick = 0, 0
            case messages.Reconnect():
                self._chores.extend([message] * (self.activity == Activity.DISCONNECTED))
            case messages.Resume() if is_exploring:
                self.activity, self.tally.paused = Activity.EXPLORING, False
                self._say("Exploring again.")
            case messages.Finish() if is_exploring:
                self.tally.outcome = self.tally.outcome or "finished early"
            case _ if is_exploring or self.activity == Activity.DISCONNECTED:
                raise Refused(f"That cannot be done while the robot is {self.activity}.")
            case messages.Steer(forward, left):
                self._stick, self._is_touring = (forward, left), False
            case messages.Go(place, later):
                if later and len(self.tour) >= _MOST_STOPS:
                    raise Refused(f"A tour may have {_MOST_STOPS} stops.")
                self.tour = (*(self.tour if later else ()), self._goal_at(place))
                self._is_touring |= not later
                self._say(f"Stop {len(self.tour)} of the tour is {self.tour[-1].label}." if later else "")
            case messages.Resume():
                self._is_touring = bool(self.tour)
                self._say("")
            case messages.Finish():
                self.tour, self._is_touring = (), False
            case _:
                self._chores.append(message)

    def _goal_at(self, place: str) -> Goal:
        point, label = self._mapped().find(place)
        return Goal(label, point.real, point.imag)

    def _mapped(self) -> ArenaMap:
        if not self.arena_map:
            raise Refused("There is no map yet. Let the robot explore, and then train.")
        return self.arena_map

    def _say(self, words: str, tone: str = "") -> None:
        kept = [line for line in self.said[-_MOST_SAID:] if line[1]]
        self.said = (*kept, (kept[-1][0] + 1 if kept else 1, words, tone))

    # Chores

    def _do(self, chore: Message) -> None:
        match chore:
            case messages.Reconnect() if self.activity == Activity.DISCONNECTED:
                self.connect()
            case messages.Locate((x, y), degrees):
                self._navigator.set_pose(x, y, degrees)
                self._say(f"The robot takes itself to be at {x:.0f},{y:.0f}, and will check that as it drives.")
            case messages.Edit():
                self._edit(chore)
            case messages.Explore(log):
                self._explore(self._folder.file(log, ".log"))
            case messages.Train(logs, policy):
                self._train([self._folder.file(log, ".log") for log in logs], self._folder.file(policy, ".policy"))

    def _edit(self, edit: messages.Edit) -> None:
        self._mapped()
        assert self.policy_file
        self._navigator.policy = self.policy = places(self.policy_file, **msgspec.structs.asdict(edit)).policy
        self.arena_map = _warmed(map_of(load_agent(self.policy)))
        self._say(f"Saved in {self.policy_file.name}.", "good")
        self.tour = tuple(self._goal_at(goal.label) for goal in self.tour)

    def _explore(self, log: Path) -> None:
        check_new_log(log)
        self._session.close()
        self.tour, self._stick, usual_pace = (), (0, 0), self.pace
        self.activity, self.pace, self.track = Activity.EXPLORING, self.pace and FASTEST, Track()
        self._say(f"Recording {log.name}. Keep this page open, since the robot stops without it.")
        try:
            tally = collect(self._watched_line(), log, settings=self._settings)
            self._say(f"{log.name} is saved, with {tally.steps:,} steps. Now train.", "good")
            self._rests_after = log
        except KheperaError as error:
            self._say(str(error), "poor")
        self._folder.recorded += (log.name,)
        self.pace, self.files = usual_pace, self._folder.listing()
        self._navigate(None if self.arena_map else self.track.start)

    def _train(self, logs: list[Path], out: Path) -> None:
        self.activity, self.tour, self._stick = Activity.TRAINING, (), (0, 0)
        self._say("This takes some seconds, and longer the first time.")
        try:
            agent = load_agent(train(logs, out, settings=self._settings))
            lacks = [f"Lacking: {lack}" for lack in agent.metadata.report.shortcomings]
            if map_of(agent):
                agent.policy.check_fits(self._robot.dialect)
                self.policy_file, self.track = out, Track()
                self._navigate(_last_pose(agent, log) if (log := self._rests_after) and log in logs else None)
            advice = "Click on the map, and the robot goes there." if map_of(agent) else "It has no map: explore more."
            self._say(" ".join([f"{out.name} is saved.", advice, *lacks]), "poor" if lacks else "good")
        finally:
            self.files = self._folder.listing()


def _warmed(arena_map: ArenaMap | None) -> ArenaMap | None:
    """With its planner made, so that checking a click costs no tick."""
    if arena_map:
        arena_map.planner.nearest(0j)
    return arena_map


def _last_pose(agent: Agent, log: Path) -> Start | None:
    x, y, heading = agent.poses_of(load_log(log))[-1].tolist() if isinstance(agent, Locates) else [math.nan] * 3
    return (x, y, math.degrees(heading)) if math.isfinite(x) else None
