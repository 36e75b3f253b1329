"""The controller of a `collect` that ends by itself. After a lap of the walls it drives to what its map lacks."""

import math
from collections import deque
from collections.abc import Generator, Iterator
from functools import partial

import numpy as np

from khepera.errors import TrainingError
from khepera.logs.reader import Log
from khepera.navigation.exploring.explorer import Explorer
from khepera.navigation.exploring.growing_map import GrowingMap
from khepera.navigation.localiser import Start
from khepera.navigation.map import ArenaMap
from khepera.navigation.mapping import map_so_far
from khepera.navigation.planner import Route
from khepera.navigation.recordings import MAX_STEPS
from khepera.navigation.verdict import USUAL_STEPS
from khepera.perception.observation import Observation, Speeds
from khepera.robot.dialects import Dialect
from khepera.runtime.summary import FINISHED
from khepera.settings import Settings
from khepera.tasks.adequacy import AMPLE_VISITS
from khepera.tasks.dataset import dataset_of
from khepera.tasks.goals import TASKS
from learning.slam.occupancy_grid import WALL, OccupancyGrid

GAVE_UP = "gave up"

_BETWEEN_MAPS, _SOONEST = 200, 100  # steps as a rule, and after something has been found or finished
_AFTER_NO_MAP = 1.5  # times the steps so far
_LONG_LOG = 2500  # steps, beyond which those grow in proportion, as the work of mapping does
_CHECKS, _FORETOLD = 60, 0.85  # the latest steps beside a wall, and the share of them that earlier maps must explain
_FEWEST_STEPS, _FEWEST_WALKED = 1600, 520  # that the reflexes need: in all, and of random actions
_SWEEPS = 2.5  # times over that it may sweep the floor, in lanes as wide as its radius, before it gives up
_SAME_AREA = 0.03  # by which the last two maps may differ
_LAP_TRIES, _MOST_LAPS, _LAMP_TRIES = 6, 2, 8
_WALLED_IN, _MOSTLY_WALLED = 0.03, 0.15  # shares of the floor's edge that are still open
_NEAR_LAMP = 4.0  # radii of the body, from which the light itself leads
_LONGEST_LAP, _TO_A_WALL, _ALONG_A_WALL = 500.0, 2.5, 3.0  # wheel bases
_FULL_TURN = 0.8  # radians off course at which the robot turns on the spot
_PATIENCE = 4.0  # wheel bases of driving that bring it no nearer


class MappingExplorer(Explorer):
    """Whoever runs it calls `take_stock`, with the wheels standing, when the log has `mapping_due` steps."""

    arena_map: ArenaMap | None = None  # the latest, which may be unfinished. Each has a frame of its own.
    pose: Start | None = None  # in that map

    def __init__(self, dialect: Dialect, settings: Settings, seed: int) -> None:
        super().__init__(dialect, settings, seed)
        self.mapping_due = _BETWEEN_MAPS
        self._settings, self._task = settings, TASKS[settings.task.goal](settings, dialect)
        self._growing: GrowingMap | None = None
        self._tried_rows: list[int] = []
        self._foretold: deque[bool] = deque([False] * _CHECKS, _CHECKS)
        self._row = self._mapped_at = self._lamp_tries = 0
        self._most_steps = USUAL_STEPS
        self._was_at_a_loss = self._is_mapping = False

    def status(self) -> str:
        arena_map, state = self.arena_map, "the map is whole," if self.outcome == FINISHED else "mapped"
        known = f"{state} {arena_map.grid.area / 1e6:.2f} m²" if arena_map else "no map yet"
        known = "standing to map" if self._is_mapping else known
        return f"{known}, {self._events()}"

    def picture(self) -> list[str]:
        return growing.text_plan.lines(growing.here) if (growing := self._growing) else []

    def act(self, observation: Observation) -> Speeds:
        self._row += 1
        if growing := self._growing:
            growing.follow(observation)
            self.pose = growing.pose
        return super().act(observation)

    def take_stock(self, log: Log) -> None:
        """Map the log just as `train` will, and end the run if that map is whole or never will be."""
        last, steps = self._growing, len(log)
        self._is_mapping = True
        self._growing, flaws = self._mapped(log)
        self._is_mapping = False
        self.pose, self.arena_map = None, self._growing.map if self._growing else None
        self._row, self._mapped_at = steps - 1, steps
        self._foretold.extend(last.foretold if last else [False] * _CHECKS)
        if self.arena_map:
            self._allow_steps_for(self.arena_map.grid)
        self._map_after(_BETWEEN_MAPS)
        if flaws and self._growing and not self._growing.unseen.any():
            self._tried_rows.clear()  # so that it tries them again

        doubts = flaws or self._doubts(last)
        is_over = steps >= min(self._most_steps, MAX_STEPS)
        # Someone who teaches by marks needs the time to give them.
        has_enough = steps >= (USUAL_STEPS if log.marks.any() else _FEWEST_STEPS) and not self._has_errands
        if not doubts and (has_enough or is_over):
            self.outcome = FINISHED
        elif is_over:
            why = (
                f"{MAX_STEPS:,} steps are the most that can be mapped"
                if steps >= MAX_STEPS
                else "more steps are unlikely to help"
            )
            self.outcome = GAVE_UP
            self.reason = f"The map is not whole, and {why}. The log is saved, but {doubts[0]}."

    def _allow_steps_for(self, grid: OccupancyGrid) -> None:
        """A floor that no walls close in may be as large as it is only because the path is wrong."""
        lane = self._dialect.radius * self._dialect.wheel_base * self._stride
        most = MAX_STEPS if grid.open_edge < _MOSTLY_WALLED else 2 * USUAL_STEPS
        self._most_steps = max(self._most_steps, min(round(_SWEEPS * grid.area / lane), most))

    def _map_after(self, steps: int) -> None:
        due = self._mapped_at + round(steps * max(self._mapped_at / _LONG_LOG, 1))
        if not self._growing:  # A path that cannot be recovered takes longest, and a few more steps will not mend it.
            due = max(due, round(_AFTER_NO_MAP * self._mapped_at))
        self.mapping_due = min(due, self._most_steps, MAX_STEPS)

    def _mapped(self, log: Log) -> tuple[GrowingMap | None, list[str]]:
        try:
            dataset = dataset_of([log], self._task, self._settings, 0, may_be_dark=True)
        except TrainingError as error:
            return None, [str(error)[0].lower() + str(error)[1:].rstrip(".")]
        arena_map, flaws = map_so_far(dataset, self._settings.task.arrival)
        if not (arena_map and (arena_map.grid.ground == WALL).sum() > 1 and len(arena_map.planner.spots)):
            return None, flaws or ["the map has no room for the robot; make the arena larger, and record again"]
        return GrowingMap(arena_map, dataset.logs[0], dataset.calibration, self._tried_rows), flaws

    def _doubts(self, last: GrowingMap | None) -> list[str]:
        """A wrong map can look whole, but it does not foretell the next walls, and the next map is different."""
        now, is_borne_out = self.arena_map, sum(self._foretold) >= _FORETOLD * _CHECKS
        if now and last and is_borne_out and abs(last.map.grid.area / now.grid.area - 1) < _SAME_AREA:
            return []
        return ["the latest steps do not bear the map out; take away whatever moves in the arena, and record again"]

    @property
    def _has_errands(self) -> bool:
        return (
            self._wants_lamp or self._walk.steps < _FEWEST_WALKED or bool(self._growing and self._growing.unseen.any())
        )

    @property
    def _wants_lamp(self) -> bool:
        is_placed = self.arena_map and self.arena_map.facts.lamp and self._monitor.state.visits.count >= AMPLE_VISITS
        return self._monitor.light.seen_at >= 0 and not is_placed and self._lamp_tries < _LAMP_TRIES

    def _explore(self) -> Iterator[Speeds]:
        side = self._random.choice((-1, 1))
        yield from self._lap(side)
        while True:
            yield from self._unwind()
            if not (growing := self._growing):
                yield from self._roam()
                yield from self._wander()
                yield from self._follow(side := -side, _LONGEST_LAP, partial(self._has_newer_map, None))
            elif not growing.is_located:
                yield from self._until_next_map()
            elif growing.unseen.any():
                yield from self._look_at_unseen(growing)
            elif self._wants_lamp:
                yield from self._go_to_lamp(growing)
            elif self._walk.steps < _FEWEST_WALKED:
                yield from self._wander()
            else:  # Walls that are met again, from the other side, straighten the map and put it to the test.
                self._map_after(max(_SOONEST, min(_FEWEST_STEPS - self._mapped_at, _BETWEEN_MAPS)))
                yield from self._cross()
                yield from self._follow(-side, _LONGEST_LAP, partial(self._has_newer_map, growing))

    def _lap(self, side: int) -> Iterator[Speeds]:
        """Along the walls until they close round the floor. The first that it meets may be a block's."""
        for _ in range(_LAP_TRIES):
            yield from self._cross()
            for _ in range(_MOST_LAPS):  # Nooks can make a part of a lap seem whole.
                is_round = yield from self._follow(side, _LONGEST_LAP, self._is_walled_in)
                if self._is_walled_in():
                    return
                if not is_round:
                    break
                self._map_after(_SOONEST)
            else:
                return

    def _is_walled_in(self) -> bool:
        return bool(self.arena_map and self.arena_map.grid.open_edge < _WALLED_IN)

    def _has_newer_map(self, than: GrowingMap | None) -> bool:
        return self._growing is not than

    def _until_next_map(self) -> Iterator[Speeds]:
        """When it has no way to go by this one. If the last was no better, it must get further away."""
        if self._row < self._mapped_at + _SOONEST // 2 and self._was_at_a_loss:
            yield from self._roam()
        self._map_after(_SOONEST)
        yield from self._wander()
        self._was_at_a_loss = True

    def _look_at_unseen(self, growing: GrowingMap) -> Iterator[Speeds]:
        if (end := growing.lane_end()) is not None:
            yield from self._sweep(growing, end)
            return
        route = growing.route_to_unseen()
        if not len(way := route.way_from(growing.here.position)):
            yield from self._until_next_map()
            return
        self._was_at_a_loss = False
        yield from self._drive(growing, route, growing.here.radius / 2)
        if growing is self._growing:
            growing.cross_off(way[-1:])
            if abs(way[-1] - growing.here.position) < 2 * growing.here.radius:
                self._tried_rows.append(self._row)

    def _sweep(self, growing: GrowingMap, end: complex) -> Iterator[Speeds]:
        """Straight from wall to wall, so that odometry drifts little, and is soon put right."""
        here = growing.here
        for _ in range(round(2 * abs(end - here.position) / self._dialect.wheel_base / self._stride)):
            bearing = here.bearing_of(end)
            if growing is not self._growing or abs(end - here.position) < here.radius:
                return
            if abs(bearing) < _FULL_TURN and (growing.meets_new_wall or self._is_blocked()):
                break
            yield self._steer(bearing)
        growing.cross_off(np.linspace(here.position, end, 100))
        yield from self._go_round(growing)

    def _steer(self, bearing: float) -> Speeds:
        turn = min(max(bearing / _FULL_TURN, -1), 1)
        return self._speeds(1 - abs(turn), turn / (1 + self.motion.delay))

    def _go_to_lamp(self, growing: GrowingMap) -> Iterator[Speeds]:
        is_near = yield from self._drive(growing, growing.route_to_light(), _NEAR_LAMP * growing.here.radius)
        if is_near:
            yield from self._visit_lamp()
        if is_near or growing is self._growing:
            self._lamp_tries += 1
            yield from self._wander()

    def _drive(self, growing: GrowingMap, route: Route, within: float) -> Generator[Speeds, None, bool]:
        """True when it is so near the route's end. It leaves off for a new map, or to go round what is in the way."""
        here, least, patience = growing.here, math.inf, 0.0
        while growing is self._growing and growing.is_located and (aim := route.aim_from(here.position)) is not None:
            left, bearing = route.lengths_at(np.array([here.position]))[0], here.bearing_of(aim)
            if left < within:
                return True
            least, patience = min(left, least), _PATIENCE if left < least else patience - self._stride
            if growing.meets_new_wall or patience < 0 or (abs(bearing) < _FULL_TURN and self._is_blocked()):
                yield from self._go_round(growing)
                return False
            yield self._steer(bearing)
        return False

    def _go_round(self, growing: GrowingMap) -> Iterator[Speeds]:
        is_new = growing.meets_new_wall
        bearing = math.remainder(growing.map.ring.bearings[growing.here.ranges.argmin()], math.tau)
        yield from self._head(bearing, _TO_A_WALL)
        yield from self._follow(1 if bearing > 0 else -1, _ALONG_A_WALL)
        if is_new and growing is self._growing:
            self._map_after(_SOONEST)
