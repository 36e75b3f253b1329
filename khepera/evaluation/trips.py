"""Judges trips to places, which a policy knows only in its own map's frame."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from khepera.agents.places.agent import Kohonen
from khepera.errors import MismatchError, TrainingError
from khepera.evaluation.judges import UNDECIDED, Judge, TrialStep
from khepera.navigation import trip
from khepera.navigation.map import ArenaMap, Place, corners_of_zone
from khepera.navigation.overlay import Overlay, overlay_of
from khepera.settings.arena import Arena, Block
from khepera.sim.geometry import Geometry, Region
from khepera.sim.ways import Ways
from khepera.sim.world import ARRIVAL_GAP, World

OUTCOMES = ("right", "contact", "timed out", "lost", "false", "blocked", "wide", "trespassed")
RIGHT, _, TIMED_OUT, LOST, FALSE, BLOCKED, WIDE, TRESPASSED = range(len(OUTCOMES))
_RIGHT_WITHIN, _FALSE_BEYOND = 50.0, 100.0  # mm from the centre to a point
_FALSE_BEYOND_LAMP = 200.0  # mm from the rim, as ARRIVAL_GAP is
_START_DISTANCE = 150.0  # from where a trip would be right
_STEPS = 2400  # for each stop, in an arena of up to a square metre


class Course:
    """The stops and the keep-out zones of a map, laid into an arena."""

    def __init__(
        self, agent: Kohonen, places: Sequence[Place], arena: Arena, radius: float, frame: Overlay | None = None
    ) -> None:
        """It also sends the agent on its way. Unless a `frame` is given, the map is fitted to the arena's walls."""
        if arena.maze:
            raise MismatchError("A maze sets its own task, so no trip can be scored in it. Choose another arena.")
        points, arena_map = agent.go_to(places), agent.mapped("go to a place")
        self.labels = tuple(arena_map.find(place)[1] for place in places)
        a, b = frame or _frame(arena_map, arena, agent.dialect.wheel_base)

        def laid(point: complex) -> tuple[float, float]:
            return ((point - b) / a).real, ((point - b) / a).imag

        lamp = arena_map.facts.lamp and complex(*arena_map.facts.lamp)
        self.stops = [
            Waypoint(np.array([arena.lamp.x, arena.lamp.y]), radius + ARRIVAL_GAP, radius + _FALSE_BEYOND_LAMP)
            if point == lamp and arena.lamp
            else Waypoint(np.array(laid(point)), _RIGHT_WITHIN, _FALSE_BEYOND)
            for point in points
        ]
        zones = [[laid(complex(*corner)) for corner in corners_of_zone(zone)] for zone in arena_map.facts.keep_out]
        self.zones = [Region.inside(zone) for zone in zones]
        self.floor = Geometry(replace(arena, lamp=None, blocks=[*arena.blocks, *(Block(outline=z) for z in zones)]))
        ways = Ways(self.floor, radius)
        self._ways_to = [ways.to(stop.point, stop.right_within) for stop in self.stops]
        self._radius = radius

    def may_start(self, points: np.ndarray) -> np.ndarray:
        first = self.stops[0]
        is_far = np.hypot(*(points - first.point).T) > first.right_within + _START_DISTANCE
        return is_far & (self.floor.clearances(points) > self._radius)

    def shortest_ways(self, starts: np.ndarray) -> np.ndarray:
        """Round the zones. A leg that has no way counts as straight."""
        total = np.zeros(len(starts))
        for stop, ways_to in zip(self.stops, self._ways_to, strict=True):
            lengths = ways_to(starts)
            total += np.where(np.isfinite(lengths), lengths, np.hypot(*(starts - stop.point).T) - stop.right_within)
            starts = stop.point[None]
        return total.clip(1)


class Waypoint(NamedTuple):
    point: np.ndarray
    right_within: float
    false_beyond: float


def _frame(arena_map: ArenaMap, arena: Arena, base: float) -> Overlay:
    try:
        return (1, 0) if arena == arena_map.plan() else overlay_of(arena_map, arena, base)
    except TrainingError as error:
        raise MismatchError(str(error)) from error


class OnTrips(Judge):
    """The robot must say when it is at each stop, and be right."""

    causes = OUTCOMES
    must_say = True

    def __init__(self, world: World, course: Course, steps: int | None) -> None:
        super().__init__(world)
        if not world.arena.start:
            world.scatter(0, allowed=course.may_start)
        self.to_go, self._zones = course.shortest_ways(world.positions), course.zones
        self._points, self._right, self._false = map(np.array, zip(*course.stops, strict=True))
        self._stages = np.zeros(len(world.bodies), int)
        square_metres = np.prod(world.geometry.high - world.geometry.low) / 1e6
        self.max_steps = steps or round(_STEPS * len(course.stops) * max(square_metres, 1))

    def verdicts(self, running: np.ndarray, step: TrialStep) -> np.ndarray:
        stages, positions = self._stages[running], self._world.positions
        misses = np.hypot(*(positions - self._points[stages]).T)
        there = misses <= self._right[stages]
        claims = step.claims if self.must_say else there
        self._stages[running] += claims & there
        endings = {
            TRESPASSED: np.any([zone.holds(positions) for zone in self._zones], axis=0),
            RIGHT: self._stages[running] == len(self._points),
            FALSE: claims & (misses > self._false[stages]),
            WIDE: claims & ~there,
            BLOCKED: step.outcomes == trip.BLOCKED,
            LOST: step.outcomes == trip.LOST,
        }
        return np.select(list(endings.values()), list(endings), UNDECIDED)


class ByChance(OnTrips):
    """For the null, which has no map. It need only pass each stop in turn."""

    must_say = False


def some_place(arena_map: ArenaMap) -> Place:
    """Its goal, or else its first named place, or else a spot with room."""
    spot = complex(arena_map.planner.spots[0])
    return arena_map.facts.goal or next(iter(arena_map.facts.names), (round(spot.real), round(spot.imag)))
