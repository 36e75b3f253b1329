"""One trip to a point: which way to go at each step, and truly how it ended.

    localising   No pose leads clearly, so it drives on until it meets a wall, and follows that.
    following    It takes the short way for the leading pose, round all that it has found changed.
    verifying    Rivals are left, so it first goes where they would expect to sense something else.
    searching    The way is shut, so it feels along the inner walls for a new opening.
    recovering   It has made no headway, and drives into the open.

`Trip._plan` chooses among the middle three, and ends the trip when none of them has anywhere left to go.
"""

import cmath
import math
from enum import StrEnum

import numpy as np
from scipy import ndimage

from khepera.navigation.localiser import Localiser
from khepera.navigation.map import ArenaMap
from khepera.navigation.planner import Route
from khepera.navigation.rivals import telling_spots
from khepera.perception.senses import Cues
from learning.localisation.belief import MARGIN
from learning.localisation.hypotheses import RANGES

ARRIVED, BLOCKED, LOST = "arrived", "blocked", "lost"

# Leads over the best rival, in nats.
LIKELY = 4.5  # from which a pose is worth showing
_LEADS, _LEADS_NO_MORE, ASTRAY = 8.0, 3.0, -2.0  # from which, and until which, it plans; below which it has no pose
_PROGRESS, _SETBACK = 1.5, 7.0  # by which it must rise to count, or fall for a fresh start
_WORTH_A_SEARCH = 1.0  # Feeling along the walls for an opening refutes rivals too.
_ENOUGH, _SPARE = 7.0, 4.0  # where nothing could add to it: at least, and beyond what the leader has had to assume

# In mm, since a place is no larger for a larger robot.
_THERE, _VAGUE = 12.0, 27.0  # from the point; and the deviation of a position that is fixed on a wall first

# Other lengths are in radii of the body. In a motion, a turn of one radian counts as half of one.
_NEAR_ENOUGH, _LINGERING = 1.3, 20.0  # from the point, after so much motion near it
_SIGHT = 2.0  # times its room, that it looks ahead along its way
_IN_SIGHT = 2.5  # from which it heads straight for the point
_TOO_VAGUE = 1.5  # the deviation of a position that is no arrival
_MOST_FIXES, _NEARING = 3, 5.0  # of a vague position, once the robot is so near to the point
_UNPROVEN = 3.0  # of motion that the light has not borne out
_STIFFNESS = 1.2  # radians towards a wall, for each radius by which it is beyond the middle of the sensors' range
_SOONEST, _REPLAN = 0.5, 2.0  # motion between plans: when something has changed, and otherwise
_WORTH, _TURNING = 16.0, 1.5  # the detour for a spot that tells all rivals, and for each radian to a spot
_IMPATIENCE = 0.5  # what each motion without progress adds to that detour
_SPELL, _STAGNANT = 35.0, 80.0  # of such motion: before it tries the other way, and before it expects no more
_WORTHY, _ON_THE_WAY = 0.4, 0.6  # shares: of the most that any spot tells; that a telling spot takes off a way
_HOPE_COST, _TRESPASS_COST = 12.0, 20.0  # for each mm through a wall that may have gone, and out of a keep-out zone
_SAME_SPOT, _STALLED, _DETOUR = 2.0, 14.0, 5.0  # After the second within the first, it leaves by the third.
_PATIENCE, _USUAL_AREA = 500.0, 600.0  # the motion that a trip may take, in an arena of up to so many square radii


class State(StrEnum):
    LOCALISING = "localising"
    FOLLOWING = "following"
    VERIFYING = "verifying"
    SEARCHING = "searching"
    RECOVERING = "recovering"


class Trip:
    by_light = False  # whether the light shows the way better than `bearing`

    def __init__(self, here: Localiser, goal: complex, label: str, margin: float = MARGIN, leeway: float = 1.0) -> None:
        """A goal that matters less may ask for a smaller `margin`, and allow a position `leeway` times as vague."""
        self.here, self.goal, self.label = here, goal, label
        self._margin, self._leeway = margin, leeway
        self.state, self.outcome, self.reason = State.LOCALISING, "", ""
        self.news = ""  # for the person, at the one step at which there is some
        self.bearing = 0.0  # the way to go, in radians to the left
        self.route: Route | None = None
        self.distance = math.inf  # from the goal, in radii as the crow flies
        self.motion, self._side = 0.0, 0
        self._planner, self._radius = here.map.planner, here.radius
        self._patience = _PATIENCE * max(here.map.grid.area / here.radius**2 / _USUAL_AREA, 1)
        self._plan_at, self._planned_at, self._revision = 0.0, -math.inf, -1
        self._onward: tuple[np.ndarray, Route] | None = None  # the clearance, and the route to the goal for it
        self._seeks_wall = False  # to fix a vague position on. Only one that is really in view will do.
        self._is_shut = self._was_shut = self._is_settled = self._looked_again = False
        self._room = 0.0  # between the robot and the nearest wall, at the last plan
        self._has_lead = here.margin > _LEADS_NO_MORE
        self._last_margin, self._stagnation = here.margin, 0.0  # at its last progress, and the motion since
        self._assumed_before = here.assumed
        self._spot, self._spot_at, self._lingered, self._fixes = 0j, 0.0, 0.0, 0

    @property
    def status(self) -> str:
        where = f"at {text_of(self.here.position)}" if self.here.margin > LIKELY else "finding itself"
        return f"to {self.label}, {where}" + f", {self.state}" * (self.state in (State.SEARCHING, State.VERIFYING))

    def step(self, cues: Cues) -> None:
        """After `here` has taken in the step, with its one row of cues."""
        here, before = self.here, self.distance
        self.motion, self.news = self.motion + here.motion, ""
        self.bearing = math.remainder(self.bearing - here.turn, math.tau)
        self.distance = abs(here.position - self.goal) / self._radius
        self._spot = (self._spot - here.travel) * cmath.exp(-1j * here.turn)
        if abs(self._spot) > _SAME_SPOT:
            self._spot, self._spot_at = 0j, self.motion
        self._follow_lead()
        self._seeks_wall = self._seeks_wall and here.ranges.min() > here.map.ring.farthest - 1
        self._watch(cues, self.distance < before)
        if self.outcome or (self.state == State.RECOVERING and self.motion < self._plan_at):
            return
        if self.motion > self._patience:
            self._give_up()
        elif self.motion > self._spot_at + _STALLED:
            self._recover()
        else:
            self._steer()

    def _follow_lead(self) -> None:
        margin = self.here.margin
        self._has_lead = margin > (_LEADS_NO_MORE if self._has_lead else _LEADS)
        self._stagnation += self.here.motion
        if not (self._has_rivals and -_SETBACK < margin - self._last_margin < _PROGRESS):
            self._last_margin, self._stagnation = margin, 0.0
        self._is_settled |= self._stagnation > _STAGNANT

    def _watch(self, cues: Cues, is_nearing: bool) -> None:
        """Announce arrival, if the robot is there beyond doubt."""
        if self.state != State.FOLLOWING or self.distance > _IN_SIGHT:
            return
        # Walls may keep the robot from the very point, so one that comes no nearer asks for less and less.
        self._lingered += self.here.motion
        if self.distance > min(_THERE / self._radius + self._lingered / _LINGERING * (not is_nearing), _NEAR_ENOUGH):
            return
        if self._has_rivals or self._is_vague:
            self._plan_at = 0.0
        elif self.here.unproven > _UNPROVEN:
            self.state, self.bearing = State.RECOVERING, math.pi / 2  # It turns, to see that nobody holds it.
            self._plan_at = self.motion + _SOONEST / 2
        elif self.here.spread > _TOO_VAGUE * self._leeway * self._radius:
            self.outcome, self.reason = LOST, f"No wall is near enough to {self.label} to be sure of the spot."
        else:
            self.outcome = ARRIVED

    @property
    def _has_rivals(self) -> bool:
        if not self._is_settled:
            return self.here.margin < self._margin
        assumed = 0.0 if self.here.map.grid.is_symmetric else self._assumed  # Its twin has had to assume the same.
        return self.here.margin < min(self._margin, max(_ENOUGH, _SPARE + assumed))

    @property
    def _assumed(self) -> float:
        return self.here.assumed - self._assumed_before

    @property
    def _is_vague(self) -> bool:
        is_near = self.distance < _NEARING or self.state == State.VERIFYING
        is_vague = self._seeks_wall or (self.here.spread > _VAGUE * self._leeway and is_near)
        return is_vague and self._fixes < _MOST_FIXES

    def _steer(self) -> None:
        here = self.here
        if self._is_lost:
            self.state, self.bearing, self._plan_at = State.LOCALISING, self._along_wall(), 0.0
            return
        self._side = 0
        here.draw()
        is_stale = here.revision != self._revision and self.motion > self._planned_at + _SOONEST
        if is_stale or self.motion >= self._plan_at:
            self._plan()
        assert self.route
        aim = self.goal if self._heads_for_goal else self.route.aim_from(here.position, _SIGHT * self._room)
        if aim is not None and abs(aim - here.position) > _THERE / 2:
            self.bearing = here.bearing_of(aim)
        if aim is None or abs(aim - here.position) < _THERE:
            self._plan_at = min(self._plan_at, self._planned_at + _SOONEST)

    @property
    def _is_lost(self) -> bool:
        """Walls are followed until a pose leads. When either way stops changing the lead, the other takes a turn."""
        here = self.here
        if here.margin < ASTRAY or (here.map.facts.keep_out and here.margin > _LEADS_NO_MORE):
            return here.margin < ASTRAY
        return self._has_rivals and self._has_lead == (self._stagnation // _SPELL % 2 == 1)

    def _along_wall(self) -> float:
        """The bearing along the wall that was last in view, and round its end; straight on if there was none."""
        wall, ring = self.here.wall, self.here.map.ring
        if wall is None:
            self._side = 0
            return 0.0
        if not self._side or self._side * cmath.phase(wall) < -1:  # In a passage, either wall will do.
            self._side = 1 if wall.imag > 0 else -1
        too_far = (abs(wall) - (ring.nearest + ring.farthest) / 2) / self._radius
        return math.remainder(
            cmath.phase(wall) - self._side * (math.pi / 2 - math.atan(_STIFFNESS * too_far)), math.tau
        )

    @property
    def _heads_for_goal(self) -> bool:
        return self.state == State.FOLLOWING and self.distance < _IN_SIGHT

    def _plan(self) -> None:
        here = self.here
        self._planned_at, self._plan_at, self._revision = self.motion, self.motion + _REPLAN, here.revision
        costs = self._costs_of(clearance := here.layer.clearance())
        self._room = float(clearance[here.map.grid.cells_at(np.array(here.position))]) - self._radius
        onward, is_vague = self._route_to_goal(costs), self._is_vague
        self._fixes += self.state == State.VERIFYING and here.is_sure and not is_vague
        has_way = onward.aim_from(here.position) is not None
        if (self._has_rivals or is_vague) and not (self._is_shut and has_way and here.margin > _WORTH_A_SEARCH):
            check = self._route_to_check(costs, onward, is_vague)
            if check.aim_from(here.position) is not None:
                self.state, self.route, self._seeks_wall = State.VERIFYING, check, is_vague
                return
            self._is_settled, self._fixes = True, self._fixes + is_vague
        if self._is_shut and not self._was_shut and here.is_sure:
            self._was_shut, self.news = True, f"The way to {self.label} is shut, so the robot looks for another."
        self.state, self.route = State.SEARCHING if self._is_shut else State.FOLLOWING, onward
        if not has_way or (self._has_rivals and self.state == State.FOLLOWING and self.distance < _IN_SIGHT):
            self._look_again()

    def _costs_of(self, clearance: np.ndarray) -> np.ndarray:
        """A keep-out zone is like a wall, except to a robot that finds itself in one."""
        costs, points = self._planner.costs_of(clearance), np.append(self._planner.points, self.here.position)
        for x1, y1, x2, y2 in self.here.map.facts.keep_out:
            gaps = np.abs(points - (points.real.clip(x1, x2) + 1j * points.imag.clip(y1, y2))) / self._radius
            costs += np.where(gaps < 1, _TRESPASS_COST if gaps[-1] < 1 else np.inf, (2 - gaps).clip(0))[:-1].reshape(
                costs.shape
            )
        return costs

    def _ends(self) -> np.ndarray:
        return self._planner.ends_near(self.goal, _NEAR_ENOUGH * self._radius)

    def _route_to_goal(self, costs: np.ndarray) -> Route:
        """If the way is shut, through the inner walls that this session has not seen to be still there."""
        layer = self.here.layer
        if not self._onward or self._onward[0] is not layer.clearance():
            self._onward = layer.clearance(), self._planner.route(self._ends(), costs)
        self._is_shut = self._onward[1].aim_from(self.here.position) is None
        if not self._is_shut:
            return self._onward[1]
        hopeful = self._costs_of(layer.hopeful_clearance()) + _HOPE_COST
        return self._planner.route(self._ends(), np.where(np.isfinite(costs), costs, hopeful))

    def _route_to_check(self, costs: np.ndarray, onward: Route, is_vague: bool) -> Route:
        """To the spot that refutes the most rivals for the least detour."""
        here, points = self.here, self._planner.points
        shares = telling_spots(here.belief, here.map.pose_filter.fields, points, is_vague) * (
            ~here.visited & np.isfinite(costs)
        )
        around = np.minimum(shares, 3 * ndimage.uniform_filter(shares, 5))  # A sliver is likely the map's own error.
        turns = np.abs(np.angle((points - here.position) * cmath.exp(-1j * here.heading)))
        ends = self._radius * ((_WORTH + _IMPATIENCE * self._stagnation) * (1 - around) + _TURNING * turns)
        ends += 0 if self._is_shut else onward.lengths
        return self._planner.route(
            np.where(around > max(0.1, _WORTHY * around.max()), ends, np.inf),
            np.where(shares > _WORTHY, 1 - _ON_THE_WAY * shares, costs),
        )

    def _recover(self) -> None:
        ring = self.here.map.ring
        walls = np.sum((ring.farthest - self.here.ranges) * np.exp(1j * ring.bearings))
        self.state, self.bearing = State.RECOVERING, cmath.phase(0.01 - walls)
        self._plan_at, self._spot_at = self.motion + _DETOUR, self.motion

    def _look_again(self) -> None:
        """What seemed to be in the way may have moved on, or been drawn askew. So it starts afresh, once."""
        if self._looked_again:
            self._give_up()
        else:
            self._looked_again, self._is_settled = True, False
            self.here.forget_changes()

    def _give_up(self) -> None:
        here = self.here
        found = [f"{_WORDS[kind]} {text_of(point)}" for kind, point in here.layer.changes()[:3]]
        finds = f" It found {', and '.join(found)}." if found else ""
        if (self._is_shut and here.margin > ASTRAY) or here.is_sure:
            where = f"{'at' if here.is_sure else 'probably at'} {text_of(here.position)}"
            self.outcome, zones = BLOCKED, " outside the keep-out zones" * bool(here.map.facts.keep_out)
            self.reason = (
                f"The robot is {where}, and found no way to {self.label}{zones}.{finds} Clear the way, and try again."
            )
        else:
            poses = [here.position, *here.belief.rivals(1)["mean"][:, :2] @ [1, 1j]]
            could_be = f": it could be at {' or at '.join(map(text_of, poses))}" if here.margin > ASTRAY else ""
            self.outcome = LOST
            self.reason = (
                f"The robot cannot tell where it is{could_be}.{finds} If the arena has been rebuilt, record and train "
                "again. If it looks alike from two sides, add a lamp or a block at one of them."
            )


def rehearse(arena_map: ArenaMap) -> None:
    """Use every kernel once, so that none compiles while the wheels turn."""
    spot, ring = complex(arena_map.planner.spots[0]), arena_map.ring
    here = Localiser(arena_map, (spot.real, spot.imag, 0.0))
    for _ in range(2):
        here.update(np.array([[0.0] * RANGES + [ring.farthest] * len(ring.bearings)]))
    here.draw()
    route = arena_map.planner.route(np.zeros(arena_map.planner.points.shape))
    (
        route.aim_from(spot),
        route.way_from(spot),
        route.lengths_at(np.array([spot])),
        route.vote(*here.belief.likeliest(1), 0.0),
    )
    telling_spots(here.belief, arena_map.pose_filter.fields, np.array([spot]), is_vague=True)


_WORDS = {"new": "something new at", "gone": "no wall at"}


def text_of(point: complex) -> str:
    return f"{point.real:.0f},{point.imag:.0f}"
