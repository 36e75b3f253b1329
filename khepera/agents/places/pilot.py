"""The controller of a `Navigator`: it keeps one robot localised, and obeys orders. `replay` gives it them again."""

import math
from dataclasses import replace

import msgspec

from khepera.agents.base import Agent
from khepera.agents.maps.kohonen import ReflexAgent
from khepera.agents.places.fleet import Fleet
from khepera.agents.runner import Runner, rehearsal
from khepera.errors import MismatchError, SettingsError
from khepera.logs.records import Episode, Order
from khepera.navigation.lamp_trip import LampTrip
from khepera.navigation.localiser import Localiser
from khepera.navigation.map import ArenaMap, MapFacts, Place, numbers_in
from khepera.navigation.mapping import AMBIGUOUS
from khepera.navigation.text_plan import TextPlan
from khepera.navigation.trip import ARRIVED, LIKELY, Trip
from khepera.perception.observation import Pose, Start, in_radians
from khepera.perception.odometry import DeadReckoning
from khepera.robot.dialects import Dialect
from khepera.runtime.controller import STOP, Controller, Observation, Speeds, speeds_from
from khepera.runtime.summary import FINISHED

_DEVIATIONS = 3.0
_MAP_ERROR = 0.8  # radii of the body. The filter takes the map for true, so its deviation leaves this out.


class Pilot(Controller):
    """It goes by odometry alone, and stands unless it has a `driver`."""

    trip: Trip | None = None
    driver: Controller | None = None  # the user's
    is_driven = False

    def __init__(self, dialect: Dialect, period: float, start: Start | None) -> None:
        self._reckoning = DeadReckoning(dialect, period, start or (0, 0, 0))

    @property
    def pose(self) -> Pose:
        return self._reckoning.pose

    def obey(self, order: Order) -> None:
        self.orders += (order,)
        if order.do == "set pose":
            x, y, degrees = order.at
            self._reckoning.restart((x, y, degrees))
        elif order.do in ("stand", "drive"):
            self.is_driven, self.driver = order.do == "drive", None

    def act(self, observation: Observation) -> Speeds:
        self._reckoning.step(observation)
        return self._ask_driver(observation)

    def status(self) -> str:
        return self.driver.status() if self.driver else ""

    def _ask_driver(self, observation: Observation) -> Speeds:
        self.outcome = "" if self.is_driven else FINISHED  # With an outcome, no rule takes the wheels to free them.
        if not (driver := self.driver):
            return STOP
        speeds = speeds_from(driver, observation._replace(pose=self.pose))
        self.notice, driver.notice = driver.notice, ""
        return speeds


class MapPilot(Pilot):
    def __init__(self, agent: Agent, arena_map: ArenaMap, start: Start | None) -> None:
        self.is_told, self._trip_steps = start is not None, 0
        self.drift = arena_map.wheel_drift(agent.dialect)
        spare, still = rehearsal(agent)
        self._runner, self.fleet = Runner(agent), Fleet(agent, arena_map, 1, start and in_radians(start))
        trial, seen = Fleet(agent, arena_map, 1), spare.perceive_one(still)  # Its kernels compile now, too.
        trial.trips[0] = LampTrip(trial.robots[0], complex(arena_map.planner.spots[0]))
        trial.step(seen)
        trial.speeds(seen)
        # A sparse reward has taught the task's own reflexes too little to follow the light.
        seeks_light = agent.task.seeks_lamp and not agent.task.pays_late
        self._light_seeking = agent.reflexes if isinstance(agent, ReflexAgent) and seeks_light else None
        self._text_plan = TextPlan(arena_map)

    @property
    def here(self) -> Localiser:
        return self.fleet.robots[0]

    @property
    def pose(self) -> Pose:
        here = self.here
        x, y, heading = here.pose
        radius = math.hypot(_DEVIATIONS * here.spread, _MAP_ERROR * here.radius)
        return Pose(x, y, math.degrees(heading), radius if here.margin > LIKELY else math.inf, bool(here.is_sure))

    def obey(self, order: Order) -> None:
        self.orders += (order,)
        here, last = self.here, self.trip
        if order.do == "set pose":
            x, y, degrees = order.at
            self.fleet.robots[0], self.is_told = Localiser(here.map, in_radians((x, y, degrees))), True
            self.trip = None
        elif order.do == "take places":
            here.map = replace(here.map, facts=msgspec.convert(order.facts, MapFacts))
            self._text_plan = TextPlan(here.map)
        else:
            self.is_driven, self.driver, self.trip = order.do == "drive", None, None
        if order.do in ("go", "seek"):
            goal = complex(*order.at)
            self.trip = Trip(here, goal, order.label) if order.do == "go" else LampTrip(here, goal, last)
            self.destination, self._trip_steps = self.trip.label, 0
        elif order.do == "stand" and last and last.outcome:
            self.trip = last
        self.fleet.trips[0] = self.trip

    def act(self, observation: Observation) -> Speeds:
        seen, trip = self._runner.perceive_one(observation), self.trip
        is_under_way, self.episode = trip and not trip.outcome, None
        self.fleet.step(seen)
        if not (trip and is_under_way):
            if self.here.margin > LIKELY:
                self.here.draw()
            return self._ask_driver(observation)
        self.outcome, self.notice, self._trip_steps = trip.outcome, trip.news, self._trip_steps + 1
        if trip.outcome:
            self.episode = Episode(self._trip_steps, trip.outcome == ARRIVED)
            return STOP
        left, right = self.fleet.speeds(seen, self._light_seeking)[0].tolist()
        return left, right

    def status(self) -> str:
        return trip.status if (trip := self.trip) else super().status()

    def picture(self) -> list[str]:
        return self._text_plan.lines(self.here)


def map_of(agent: Agent | None) -> ArenaMap | None:
    return ArenaMap.of(agent.arrays, agent.facts, agent.dialect) if agent else None


def pilot_for(agent: Agent | None, dialect: Dialect, period: float, start: Start | None) -> Pilot:
    arena_map = map_of(agent)
    return MapPilot(agent, arena_map, start) if agent and arena_map else Pilot(dialect, period, start)


def order_for(place: Place, arena_map: ArenaMap | None, is_told: bool) -> Order:
    """To go there. A robot that `is_told` where it starts can tell the sides of a symmetric arena apart."""
    if not arena_map:
        raise MismatchError(
            "There is no map, so the robot cannot go to a place. Give a policy that has one, from the method kohonen "
            "or cq-l. `khepera info POLICY` says what its logs lacked."
        )
    point, label = arena_map.find(place)
    if arena_map.is_lamp(point):
        return Order("seek", (point.real, point.imag))
    if arena_map.grid.is_ambiguous and not is_told:
        raise MismatchError(f"The robot cannot tell where it is: {AMBIGUOUS}. Or tell it where it starts, by --start.")
    return Order("go", (point.real, point.imag), label)


def checked_start(start: Place, arena_map: ArenaMap | None) -> Start:
    """From "X,Y,DEGREES" or three numbers."""
    if len(numbers := numbers_in(start)) != 3 or not all(map(math.isfinite, numbers)):
        raise SettingsError(
            f"{start!r:.80} is no pose. Give X,Y,DEGREES: millimetres, and the heading anticlockwise from the x axis."
        )
    x, y, degrees = numbers
    if arena_map and not arena_map.has_room_at(complex(x, y)):
        raise SettingsError(
            f"The robot cannot be at {x:g},{y:g}: on its map that is in a wall, or outside the arena. "
            "`khepera report POLICY` draws the map with its coordinates."
        )
    return x, y, math.remainder(degrees, 360)
