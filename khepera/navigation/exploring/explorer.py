"""The controller of `collect`. It follows walls, crosses to ground that it has not seen, and walks at random between.

Walls lead into every room and are what a map is made of. Crossings find what stands free. The random walk shows what
each action does.
"""

import math
import random
from collections.abc import Callable, Generator, Iterator

from khepera.navigation.exploring.coverage import CoverageGrid
from khepera.navigation.exploring.obstacles import ObstacleMonitor
from khepera.navigation.exploring.random_walk import RandomWalk
from khepera.navigation.exploring.wall_following import WallFollower
from khepera.perception.observation import STOP, Observation, Speeds
from khepera.robot.dialects import Dialect
from khepera.runtime.controller import Controller
from khepera.runtime.supervisor import first_look
from khepera.settings import Settings

# Lengths are in wheel bases, so that they suit any robot at any speed.
_WALK = (4.0, 14.0)  # of one random walk: enough to meet a wall a few times
_LONGEST_CROSSING = 20.0  # about the width of a large arena
_LAP, _LAP_EVERY = 130.0, 200.0  # the longest way round an arena, and the way after which another lap is due
_TRIES, _LONGEST_TRY, _CREEPING = 3, 1.2, 0.4  # of a wall's echo: how many, how far, and the share of the top speed
_CROSSINGS = 2  # between random walks
_CORNER = 0.12  # of a turn, towards the wall
# A wall that goes on for longer is the arena's own, which laps cover: before a corner, after one, and in all.
_LONGEST_SIDE, _LONGEST_BLOCK_SIDE, _LONGEST_BLOCK = 3.5, 10.5, 45.0
_LONGEST_WALL = 18.0  # after which it makes sure that it still moves
_KNOWN_WALL = 2.0  # along a wall that it has followed before, after which the robot usually leaves it
_MOVING_ON = (10.0, 30.0)  # Now and then it goes this far instead, which takes it to another room.
_LAMP_EVERY = 110.0  # A few visits are enough to place the lamp.
_TIGHT = 1.3 * math.tau  # of the tether's winding; the loop itself unwinds it at two turns
_DIRECTIONS = 16  # that a crossing chooses among
_NO_LIGHT = (
    "No light seen so far. That is enough for `run --to`, but to teach the way to a lamp, switch on a filament or "
    "halogen one (LEDs give almost no infrared) and set it low. Recording goes on."
)


class Explorer(Controller):
    def __init__(self, dialect: Dialect, settings: Settings, seed: int) -> None:
        self._dialect, self._random = dialect, random.Random(seed)
        self._top = top = dialect.speed_units(settings.top_speed)
        self._stride = dialect.turn(0, top, settings.period)  # one step at the top speed
        self._covering = settings.collect.explorer == "covering"
        self._monitor = ObstacleMonitor(dialect, settings)
        self.motion = self._monitor.motion
        actions = [(round(left * top), round(right * top)) for left, right in settings.task.actions]
        self._walk = RandomWalk(self._monitor, actions, top, settings.collect.explorer == "uniform", self._random)
        self._coverage = CoverageGrid()
        self._follower: WallFollower | None = None
        self._lamp_seen_at, self._asked = 0.0, STOP
        self._moves = self._explore()
        self._until_first_look = first_look(dialect, settings.period)

    def status(self) -> str:
        return f"new ground {self._coverage.share_new:.0%}, " * self._covering + self._events()

    def act(self, observation: Observation) -> Speeds:
        monitor = self._monitor
        monitor.take_in(observation)
        self._until_first_look -= 1
        if self._until_first_look == 0 and monitor.light.seen_at < 0:
            self.notice = _NO_LIGHT
        monitor.cannot_reverse |= observation.speeds == STOP and max(self._asked) < 0
        self._asked = self._next_move() if self._covering and self.motion.handedness else self._walk.step()
        return self._asked

    def _events(self) -> str:
        return f"lamp visits {self._monitor.state.visits.count}, bumps {self._monitor.state.bumps.count}"

    def _next_move(self) -> Speeds:
        monitor, motion, coverage = self._monitor, self.motion, self._coverage
        wall = monitor.walls.bearing if monitor.strongest > monitor.in_view else math.nan
        coverage.move(motion.travel, motion.handedness * motion.turn, wall, self._follower)
        self.drift = coverage.bend and motion.handedness * coverage.bend
        if self.drift is not None:
            monitor.winding.known_drift = self.drift
        if monitor.at_lamp:
            self._lamp_seen_at = coverage.travelled
        return next(self._moves)

    def _explore(self) -> Iterator[Speeds]:
        """It begins once the random walk has shown which way the robot turns."""
        lap_due, lap_side = 0.0, self._random.choice((-1, 1))
        while True:
            yield from self._unwind()
            if self._monitor.light.lit_steps and self._coverage.travelled > self._lamp_seen_at + _LAMP_EVERY:
                yield from self._visit_lamp()
            elif self._coverage.travelled >= lap_due:
                yield from self._cross()
                if (yield from self._follow(lap_side, _LAP)):
                    lap_due, lap_side = self._coverage.travelled + _LAP_EVERY, -lap_side
            else:
                yield from self._roam()
            yield from self._wander()

    def _roam(self) -> Iterator[Speeds]:
        for _ in range(_CROSSINGS):
            yield from self._cross()
            at_least = self._random.uniform(*_MOVING_ON) if self._random.random() < 0.1 else 0
            yield from self._follow(self._random.choice((-1, 1)), at_least)

    def _wander(self) -> Iterator[Speeds]:
        self._walk.forget_plan()
        for _ in range(round(self._random.uniform(*_WALK) / self._stride)):
            yield self._walk.step()
        while self._walk.is_escaping:
            yield self._walk.step()

    def _cross(self) -> Iterator[Speeds]:
        first = self._random.uniform(-math.pi, math.pi)
        bearings = [math.remainder(first + math.tau * k / _DIRECTIONS, math.tau) for k in range(_DIRECTIONS)]
        sensors = zip(self._dialect.bearings, self._monitor.echoes, strict=True)
        walls = [math.radians(bearing) for bearing, echo in sensors if echo > self._monitor.in_view / 2]
        clear = [b for b in bearings if all(math.cos(b - wall) < -0.2 for wall in walls)]
        bearing = max(clear or bearings, key=lambda b: self._coverage.novelty(b) * self._random.uniform(0.7, 1))
        yield from self._head(bearing, _LONGEST_CROSSING)
        if len(self._monitor.fadings) < _TRIES and not math.isnan(self._monitor.walls.bearing):
            yield from self._try_wall()

    def _try_wall(self) -> Iterator[Speeds]:
        """It creeps squarely up to the wall in view and backs off, which shows how far its sensors reach."""
        monitor, steps = self._monitor, round(_LONGEST_TRY / self._stride / _CREEPING)
        retreat: list[tuple[float, float]] = []
        yield from self._head(monitor.walls.bearing, 0)
        for _ in range(steps):
            if monitor.whole_front > monitor.strong or monitor.strongest > 1.5 * monitor.strong or monitor.pushing:
                break
            yield self._speeds(_CREEPING, 0)
        while len(retreat) < steps and monitor.whole_front > monitor.faint and monitor.behind < monitor.near:
            yield self._speeds(-_CREEPING, 0)
            retreat.append((self.motion.travel, monitor.whole_front))
        monitor.fit_tail(retreat)
        yield from self._head(0, _LONGEST_TRY)

    def _head(self, bearing: float, way: float) -> Iterator[Speeds]:
        for _ in range(round(abs(bearing) / (2 * self._stride))):
            yield self._speeds(0, math.copysign(1, bearing))
        for _ in range(round(way / self._stride)):
            if self._is_blocked():
                return
            yield self._speeds(1, 0)

    def _visit_lamp(self) -> Iterator[Speeds]:
        """Straight at it, which shows how the light grows on the way."""
        self._lamp_seen_at = self._coverage.travelled - _LAMP_EVERY / 2
        for _ in range(round(_LONGEST_CROSSING / self._stride)):
            bearing = self._monitor.light.bearing
            if math.isnan(bearing) or self._monitor.at_lamp or (abs(bearing) < 0.4 and self._is_blocked()):
                return
            yield self._speeds(1, 0) if abs(bearing) < 0.4 else self._speeds(0, math.copysign(1, bearing))

    def _follow(
        self, side: int, at_least: float, is_done: Callable[[], bool] = lambda: False
    ) -> Generator[Speeds, None, bool]:
        """For so far, and then for as long as it may be something new that stands free. True after a whole lap."""
        monitor, coverage = self._monitor, self._coverage
        self._follower = follower = WallFollower(self._dialect, side, monitor.wall_echo)
        start = rounded_at = steady_from = coverage.travelled
        heading, turned, most_turned, coverage.known_wall = coverage.heading, 0.0, 0.0, 0.0
        end = start + max(_LAP, at_least)
        while not follower.is_lost and coverage.travelled < end and -1.2 < turned < 1.3 and not is_done():
            most_turned = max(most_turned, turned)
            if turned < most_turned - _CORNER:
                rounded_at, most_turned = coverage.travelled, turned
            is_block = turned < 0 and rounded_at > start
            side_ends = rounded_at + (_LONGEST_BLOCK_SIDE if is_block else _LONGEST_SIDE)
            dull = coverage.known_wall > _KNOWN_WALL or coverage.travelled > side_ends
            if (dull or coverage.travelled > start + _LONGEST_BLOCK) and coverage.travelled > start + at_least:
                break
            if monitor.front > monitor.in_view and (monitor.pushing or monitor.is_wedged):
                yield from [self._speeds(-1, 0)] * 2 + [self._speeds(0, -side)] * 3
            if not follower.is_steady:
                steady_from = coverage.travelled
            elif (
                coverage.travelled > steady_from + _LONGEST_WALL
            ):  # Wedged against a dark wall, it would read the same.
                yield from [self._speeds(-1, 0)] * 2 + [self._speeds(0, -side)] + [self._speeds(1, 0)] * 3
                steady_from = coverage.travelled
            yield self._speeds(*follower.steer(monitor.sector_echoes, self.motion.turn, self.motion.delay))
            turned = -side * (coverage.heading - heading) / math.tau  # +1 round a room, and -1 round a block
            if abs(monitor.winding.radians) > 1.3 * _TIGHT:
                before = coverage.heading
                yield from self._unwind()
                heading += coverage.heading - before
        self._follower = None
        return turned >= 1.3 or coverage.travelled >= end

    def _unwind(self) -> Iterator[Speeds]:
        wound = self._monitor.winding.radians
        if abs(wound) > _TIGHT:
            self._follower, follower = None, self._follower
            spin = self._speeds(0, -math.copysign(1, wound) * self.motion.handedness)
            yield from [spin] * round(math.tau / (2 * self._stride))
            self._follower = follower

    def _is_blocked(self) -> bool:
        return self._monitor.pushing or self._monitor.ahead > self._monitor.near

    def _speeds(self, forward: float, turn: float) -> Speeds:
        turn *= self.motion.handedness
        return round((forward - turn) * self._top), round((forward + turn) * self._top)
