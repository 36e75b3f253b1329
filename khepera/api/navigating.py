"""`Navigator`: one session on the loop, in which a program sends the robot to places, and asks where it is."""

import contextlib
import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from numbers import Real
from typing import Any, NamedTuple, Self

import msgspec
import numpy as np

from khepera.agents.loading import Driver, load_agent, resolve, trained_policy
from khepera.agents.places.pilot import MapPilot, checked_start, map_of, order_for, pilot_for
from khepera.agents.policy import Policy
from khepera.api.connecting import connect, settings_for
from khepera.errors import KheperaError, MismatchError, SettingsError, StopRequested, wrong_kind
from khepera.files import FilePath
from khepera.logs.records import Order
from khepera.navigation.map import ArenaMap, Place
from khepera.navigation.trip import BLOCKED, State
from khepera.perception.observation import Pose
from khepera.runtime.controller import STOP, Controller, Observation, Speeds
from khepera.runtime.session import Connection
from khepera.runtime.summary import FINISHED, TIMED_OUT
from khepera.runtime.supervisor import Expectations, GotNowhere
from khepera.settings import Settings
from learning.slam.readings import xy

CANCELLED = "cancelled"
_BELIEF_SAMPLES = 200


@dataclass
class TripReport:
    """How a call of `go_to`, `drive` or `wait` is going, or how it ended."""

    outcome: str = ""
    reason: str = ""
    state: str = ""
    status: str = ""
    steps: int = 0
    distance_left: float = math.inf  # mm


class Changes(NamedTuple):
    """Points, as rows of x and y, at which this session has found a wall that the map lacks, or missed one."""

    new: np.ndarray
    gone: np.ndarray


Progress = Callable[[TripReport], object]
Steering = Callable[[Observation], Speeds | None]


class Navigator:
    """A robot that stays localised from call to call. Use it in a `with` block; between calls its wheels stand.

    `start` is (x, y, degrees). Without a policy that has a map, `pose` goes by odometry, and `go_to` is refused.
    """

    def __init__(
        self,
        policy: Driver | None,
        port: str | Connection,
        start: Place | None = None,
        log: FilePath | None = None,
        settings: Settings | None = None,
        *,
        _header: dict[str, Any] | None = None,
    ) -> None:
        settings = settings or settings_for(port)
        trained = None if policy is None else trained_policy(source := resolve(policy))
        if policy is not None and not trained:
            raise MismatchError("A Navigator takes a trained policy, or None. Give a controller to its `drive`.")
        agent = load_agent(source, settings) if trained else None
        told = None if start is None else checked_start(start, map_of(agent))
        self._policy, self._is_busy, self._is_cancelled, self._is_open = trained, False, False, True
        with contextlib.ExitStack() as cleanup:
            session = cleanup.enter_context(connect(port, settings, log, agent))
            period = session.settings.period if agent else session.settle_period()
            self._robot, self._pilot = session.robot, pilot_for(agent, session.dialect, period, told)
            self._expected = session.expectations = Expectations(agent.metadata.calibration if agent else None)
            header = {"command": "navigate", "policy": trained and trained.fingerprint, "start": told}
            self._loop, self.summary = cleanup.enter_context(
                session.loop(self._pilot, None, **header | (_header or {}))
            )
            self._loop.stand()
            self._cleanup = cleanup.pop_all()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: Any) -> None:
        self._is_open = False
        self.summary.outcome = self.summary.outcome or ("" if error[0] else FINISHED)
        self._cleanup.__exit__(*error)

    def close(self) -> None:
        self.__exit__(None, None, None)

    # Moving

    def go_to(self, place: Place, steps: int | None = None, progress: Progress | None = None) -> TripReport:
        """Go to a name, "X,Y" or (x, y). The outcome is "arrived", "blocked", "lost", "timed out" or "cancelled"."""
        order = order_for(place, self._map, isinstance(self._pilot, MapPilot) and self._pilot.is_told)
        return self._call(order, None, steps, progress)

    def drive(
        self, controller: Controller | Steering, steps: int | None = None, progress: Progress | None = None
    ) -> TripReport:
        """A controller ends the call by setting its `outcome`, and a function by returning None for the speeds."""
        controller = controller() if isinstance(controller, type) else controller
        if not isinstance(controller, Controller):
            if not callable(controller):
                raise wrong_kind(controller, "a khepera.Controller, or a function from an observation to two speeds")
            controller = _Function(controller)
        controller.outcome = ""
        return self._call(Order("drive"), controller, steps, progress)

    def wait(self, seconds: float, progress: Progress | None = None) -> TripReport:
        """Stand, and go on sensing and logging."""
        if not (isinstance(seconds, Real) and seconds >= 0):
            raise SettingsError(f"The robot cannot wait for {seconds!r:.40} seconds. Give a number, 0 or more.")
        steps = None if math.isinf(seconds) else math.ceil(round(seconds / self.summary.period, 6))
        return self._call(Order("stand"), None, steps, progress)

    def cancel(self) -> None:
        """End the call that is under way after this step. Any thread may do this."""
        self._is_cancelled = True

    def set_led(self, led: int, on: bool) -> None:
        if self._is_busy:
            self._loop.io.attempt(lambda: self._robot.set_led(led, on))
        else:
            self._robot.set_led(led, on)

    # Knowing

    @property
    def pose(self) -> Pose:
        return self._pilot.pose

    def set_pose(self, x: float, y: float, degrees: float) -> None:
        """Tell the robot where it is. On a map that pose leads at once, but the walls must bear it out."""
        self._check_idle()
        self._pilot.obey(Order("set pose", checked_start((x, y, degrees), self._map)))

    @property
    def belief(self) -> np.ndarray:
        """Positions that lie as thickly as the robot is likely to be there."""
        pilot = self._pilot
        return xy(pilot.here.samples(_BELIEF_SAMPLES)) if isinstance(pilot, MapPilot) else np.array([self.pose[:2]])

    @property
    def path(self) -> np.ndarray:
        """The way that the trip under way has planned from here."""
        trip = self._pilot.trip
        is_planned = trip and trip.route and not trip.outcome and trip.state != State.LOCALISING
        return xy(trip.route.way_from(trip.here.position) if trip and trip.route and is_planned else np.empty(0))

    @property
    def changes(self) -> Changes:
        if not isinstance(self._pilot, MapPilot):
            return Changes(np.empty((0, 2)), np.empty((0, 2)))
        here = self._pilot.here
        return Changes(*(xy(here.map.grid.points[cells]) for cells in (here.layer.new_walls, here.layer.gone_walls)))

    @property
    def observation(self) -> Observation:
        """The latest, with raw readings."""
        if not self.summary.observation.proximity:
            self.wait(self.summary.period)
        return self.summary.observation._replace(pose=self.pose)

    @property
    def battery(self) -> float | None:
        """Volts, or None on a robot that cannot tell."""
        return self._loop.io.volts if self._is_busy or not self._is_open else self._robot.battery()

    @property
    def seconds(self) -> float:
        """For which the robot has driven and waited in this session."""
        return self.summary.steps * self.summary.period

    @property
    def policy(self) -> Policy | None:
        return self._policy

    @policy.setter
    def policy(self, other: Driver) -> None:
        """Take over its places and keep-out zones."""
        self._check_idle()
        new, old = trained_policy(resolve(other)), self._policy
        arena_map = map_of(load_agent(new)) if new and old and _array_bytes(new) == _array_bytes(old) else None
        if not arena_map:
            raise MismatchError("That policy does not have this session's map. Open a new Navigator for it.")
        self._pilot.obey(Order("take places", facts=msgspec.to_builtins(arena_map.facts)))
        self._policy = new

    @property
    def _map(self) -> ArenaMap | None:
        return self._pilot.here.map if isinstance(self._pilot, MapPilot) else None

    # One call

    def _call(
        self, order: Order, driver: Controller | None, steps: int | None, progress: Progress | None
    ) -> TripReport:
        self._check_idle()
        check_steps(steps)
        report, pilot, summary = TripReport(), self._pilot, self.summary
        is_trip = order.do in ("go", "seek")
        usual_end = TIMED_OUT if is_trip else FINISHED

        def after_step() -> bool:
            report.steps, report.status = report.steps + 1, pilot.status()
            if trip := pilot.trip if is_trip else None:
                way = self.path @ [1, 1j] if trip.state == State.FOLLOWING else []
                length = np.abs(np.diff([trip.here.position, *way, trip.goal])).sum()
                report.state = trip.state.value
                report.distance_left = float(length) if math.isfinite(self.pose.radius) else math.inf
            if ender := trip or driver:
                report.outcome, report.reason = ender.outcome, ender.reason
            if progress:
                progress(report)
            return bool(report.outcome) or self._is_cancelled or (steps is not None and report.steps >= steps)

        self._is_busy, self._is_cancelled = True, False
        try:
            self._loop.go_on(replace(self._expected, goals=int(is_trip), gives_up=True))
            pilot.obey(order)
            pilot.driver = driver
            try:
                if steps != 0:
                    self._loop.run(until=after_step)
            except GotNowhere as error:
                report.outcome, report.reason = BLOCKED, str(error)
            if summary.speeds != STOP:  # One step more shows where the last command has taken the robot.
                pilot.obey(Order("stand"))
                self._loop.run(until=lambda: True)
        finally:
            self._is_busy = False
            self._loop.stand()
            if pilot.is_driven or (pilot.trip and not pilot.trip.outcome):
                pilot.obey(Order("stand"))
        if not report.outcome:
            is_cut_short = self._is_cancelled or summary.outcome not in ("", FINISHED)
            report.outcome = CANCELLED if is_cut_short else usual_end
        if report.outcome == TIMED_OUT and not report.reason:
            report.reason = f"The robot has not reached {pilot.destination} in {report.steps} steps. Allow it more."
        return report

    def _check_idle(self) -> None:
        if not self._is_open:
            raise KheperaError("This Navigator is closed. Use it inside its `with` block, or open a new one.")
        if self._is_busy:
            raise KheperaError("The robot is still busy with another call. End that with `cancel`, and let it return.")
        if self.summary.outcome:
            raise StopRequested(f"The session has ended ({self.summary.outcome}). Open a new Navigator to go on.")


def check_steps(steps: int | None) -> None:
    if steps is not None and not (isinstance(steps, Real) and steps >= 0):
        raise SettingsError(f"The robot cannot take {steps!r:.40} steps. Give a number, 0 or more.")


class _Function(Controller):
    def __init__(self, steering: Steering) -> None:
        self._steering = steering

    def act(self, observation: Observation) -> Speeds:
        if (speeds := self._steering(observation)) is None:
            self.outcome = FINISHED
        return STOP if speeds is None else speeds


def _array_bytes(policy: Policy) -> dict[str, bytes]:
    return {name: values.tobytes() for name, values in policy.arrays.items()}
