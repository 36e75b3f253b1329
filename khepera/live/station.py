"""The thread that has the robot, and works through the agenda."""

import contextlib
import dataclasses
import math
import time
from pathlib import Path

import msgspec

from khepera.agents.base import Agent
from khepera.agents.loading import load_agent
from khepera.agents.places.pilot import map_of
from khepera.agents.policy import Policy
from khepera.agents.views import Locates
from khepera.api.driving import collect
from khepera.api.navigating import Navigator, TripReport
from khepera.api.places import places
from khepera.api.training import train
from khepera.errors import KheperaError, PortError, ReplyError, StopRequested
from khepera.files import NEW_LOG, check_output
from khepera.live import messages
from khepera.live.agenda import Activity, Agenda, Goal
from khepera.live.folder import Folder
from khepera.live.track import Track
from khepera.logs.reader import load_log
from khepera.navigation.trip import ARRIVED
from khepera.perception.observation import Observation, Speeds, Start
from khepera.robot.driver import Khepera
from khepera.runtime.session import Connection
from khepera.runtime.summary import Summary
from khepera.runtime.timing import Pacer
from khepera.settings import Settings

_TURNING = 0.5  # of the top speed, by hand; any faster is hard to aim
_NAP = 0.05  # seconds
_WITH_MAP = "Click on the map, and the robot goes there."
_WITHOUT_MAP = "It has no map yet, so press Explore, or drive it by hand."


class _CalledOff(Exception):
    """Ends a call of the navigator before its next command, which is a step or two sooner than `cancel` does."""


class Station:
    summary: Summary
    _robot: Khepera
    _navigator: Navigator

    def __init__(
        self, agenda: Agenda, connection: Connection, settings: Settings, policy_file: Path | None, folder: Folder
    ) -> None:
        self.agenda, self.trip, self.track = agenda, TripReport(), Track()
        self.policy_file, self.files = policy_file, folder.listing()
        self.policy: Policy | None = None
        self._connection, self._settings, self._folder = connection, settings, folder
        self._rests_after: Path | None = None  # the log, if the robot has not been driven since its end
        self._doing, self._pacer, self._notices_told = agenda.wanted(), Pacer(1.0), 0
        self._line, self._session = contextlib.ExitStack(), contextlib.ExitStack()

    def connect(self) -> None:
        line = self._connection
        if isinstance(line.port, Khepera):
            self._robot = line.port
        else:
            self._robot = self._line.enter_context(Khepera(line.port, line.baud, trace=line.trace))
        self._navigate()
        advice = _WITH_MAP if self.agenda.arena_map else _WITHOUT_MAP
        self.agenda.say(f"Connected to the {self._robot.dialect.title} on {self._robot.port}. {advice}")

    def close(self) -> None:
        with self._line:
            self._session.close()

    def brake(self) -> None:
        """From any thread, since the next step may be a whole second away."""
        with contextlib.suppress(KheperaError):  # The loop meets the same fault, and tells of it.
            self._robot.stop()

    def run(self) -> None:
        """Until the program is interrupted."""
        agenda = self.agenda
        while True:
            chore = agenda.chores.popleft() if agenda.chores else None
            try:
                self._do(chore) if chore else self._drive()
            except _CalledOff:
                pass
            except KheperaError as error:
                agenda.stand()
                agenda.say(str(error), "poor")
                cannot_stand = not chore and agenda.activity == Activity.STANDING
                if cannot_stand or isinstance(error, PortError | ReplyError | StopRequested):
                    self._disconnect()

    def _disconnect(self) -> None:
        self.agenda.activity = Activity.DISCONNECTED
        self.agenda.chores.clear()
        with contextlib.suppress(KheperaError):  # The first failure says more.
            self.close()

    def _navigate(self, start: Start | None = None) -> None:
        """Open a new session with the policy, as its file now has it."""
        self._session.close()
        try:
            self._adopt(load_agent(self.policy_file, self._settings) if self.policy_file else None)
            arena_map = self.agenda.arena_map
            if start and arena_map and not arena_map.has_room_at(complex(*start[:2])):
                start = None
            navigator = Navigator(self.policy, self._watched_line(), start, settings=self._settings)
        except KheperaError:
            self._disconnect()
            raise
        self._navigator, self.agenda.activity = self._session.enter_context(navigator), Activity.STANDING

    def _adopt(self, agent: Agent | None) -> None:
        if arena_map := map_of(agent):
            arena_map.planner.nearest(0j)  # The planner is made now, so that checking a click costs no tick.
        self.policy, self.agenda.arena_map = agent.policy if agent else None, arena_map

    def _watched_line(self) -> Connection:
        def watch(summary: Summary) -> contextlib.nullcontext[None]:
            self.summary, self._notices_told = summary, 0
            return contextlib.nullcontext()

        return dataclasses.replace(self._connection, port=self._robot, keys=self._before_step, watcher=watch)

    # Driving

    def _drive(self) -> None:
        agenda = self.agenda
        if agenda.activity == Activity.DISCONNECTED:
            time.sleep(_NAP)
            return agenda.take_messages()
        self.trip, self._doing = TripReport(), agenda.wanted()
        agenda.activity, goal = self._doing
        self._pacer.restart()
        if agenda.activity != Activity.STANDING:
            self._rests_after = None
        if goal:
            self._go_to(goal)
        elif agenda.activity == Activity.STEERING:
            self._navigator.drive(self._steer, progress=self._after_step)
        else:
            self._navigator.wait(math.inf, self._after_step)

    def _go_to(self, goal: Goal) -> None:
        agenda, trip = self.agenda, self._navigator.go_to(goal.label, progress=self._after_step)
        if trip.outcome == ARRIVED:
            agenda.tour = agenda.tour[1:]  # Any other change to its first stop would have called the trip off.
            agenda.is_touring = bool(agenda.tour)
            agenda.say(f"Arrived at {goal.label}.", "good")
        else:
            agenda.is_touring = False
            agenda.say(f"{trip.outcome.capitalize()}. {trip.reason}", "poor")

    def _steer(self, _: Observation) -> Speeds:
        forward, left = self.agenda.stick
        top, turn = self._robot.dialect.speed_units(self._settings.top_speed), _TURNING * left
        if self.policy:
            top, turn = self.policy.metadata.top_speed, turn * self.policy.metadata.calibration.handedness
        scale = top / max(abs(forward) + abs(turn), 1)
        return round(scale * (forward - turn)), round(scale * (forward + turn))

    def _after_step(self, trip: TripReport) -> None:
        self.trip = trip
        self.track.follow(self._navigator, self.agenda.arena_map is not None)

    def _before_step(self) -> str:
        """The loop asks for keys just before each step, and gets none."""
        agenda, summary = self.agenda, self.summary
        if agenda.pace:
            is_hurried = agenda.activity in (Activity.GOING, Activity.EXPLORING)
            self._pacer.period = summary.period / (agenda.pace if is_hurried else 1)
            self._pacer.wait()
        for notice in summary.notices[self._notices_told :]:
            self._notices_told += 1
            agenda.say(notice)
        agenda.take_messages()
        if agenda.activity.is_recording:
            self.track.follow_explorer(summary)
            summary.paused = agenda.activity == Activity.PAUSED
            summary.outcome = summary.outcome or "finished early" * agenda.has_explored_enough
        elif agenda.chores or agenda.wanted() != self._doing:
            raise _CalledOff
        return ""

    # Chores

    def _do(self, chore: messages.Message) -> None:
        match chore:
            case messages.Reconnect() if self.agenda.activity == Activity.DISCONNECTED:
                self.connect()
            case messages.Locate((x, y), degrees):
                self._navigator.set_pose(x, y, degrees)
                self.agenda.say(f"The robot takes itself to be at {x:.0f},{y:.0f}, and will check that as it drives.")
            case messages.Edit() if self.policy_file:
                self._edit(self.policy_file, chore)
            case messages.Explore(log):
                self._explore(self._folder.file(log, ".log"))
            case messages.Train(logs, policy, update):
                files = [self._folder.file(log, ".log") for log in logs]
                self._train(files, self._folder.file(policy, ".policy"), self.policy_file if update else None)

    def _edit(self, file: Path, edit: messages.Edit) -> None:
        self._navigator.policy = policy = places(file, **msgspec.structs.asdict(edit)).policy
        self._adopt(load_agent(policy, self._settings))
        self.agenda.say(f"Saved in {file.name}.", "good")
        self.agenda.tour = tuple(self.agenda.goal_at(goal.label) for goal in self.agenda.tour)

    def _begin(self, activity: Activity, words: str) -> None:
        self.agenda.activity = activity
        self.agenda.stand()
        self.agenda.forget_tour()
        self.agenda.say(words)

    def _explore(self, log: Path) -> None:
        check_output(log, NEW_LOG)
        self._session.close()
        self._begin(Activity.EXPLORING, f"Recording {log.name}. Keep this page open, since the robot stops without it.")
        agenda, usual_pace = self.agenda, self.agenda.pace
        self.track, agenda.pace, agenda.has_explored_enough = Track(), usual_pace and messages.FASTEST, False
        try:
            summary = collect(self._watched_line(), log, settings=self._settings)
            saved = f"{log.name} is saved, with {summary.steps:,} steps. Now train."
            agenda.say(summary.reason or saved, "poor" if summary.reason else "good")
        except KheperaError as error:
            agenda.say(str(error), "poor")
        self._folder.recorded += (log.name,)
        agenda.pace, self.files, self._rests_after = usual_pace, self._folder.listing(), log
        self._navigate(None if agenda.arena_map else self.track.start)

    def _train(self, logs: list[Path], out: Path, start: Path | None) -> None:
        self._begin(Activity.TRAINING, "This takes some seconds, and longer the first time.")
        agent = load_agent(train(logs, out, settings=self._settings, start=start))
        self.files, has_map = self._folder.listing(), map_of(agent) is not None
        if has_map:
            agent.policy.check_fits(self._robot.dialect)
            self.policy_file, self.track, log = out, Track(), self._rests_after
            self._navigate(_last_pose(agent, log) if log and log in logs else None)
        lacks = [f"Lacking: {lack}" for lack in agent.metadata.report.shortcomings]
        advice = _WITH_MAP if has_map else "It has no map, so explore more."
        self.agenda.say(
            " ".join([f"{out.name} is saved.", advice, *lacks]), "good" if has_map and not lacks else "poor"
        )


def _last_pose(agent: Agent, log: Path) -> Start | None:
    x, y, heading = agent.poses_of(load_log(log))[-1].tolist() if isinstance(agent, Locates) else [math.nan] * 3
    return (x, y, math.degrees(heading)) if math.isfinite(x) else None
