"""The safety rule that keeps a Khepera IV on a table without walls.

Its four floor sensors lie in an arc in front, further out than the wheels and casters that carry it. So if it has
come forwards to a place where they all see the table, it can also turn there. Nothing else is known to be safe.
"""

import math
from collections import deque
from collections.abc import Sequence

from khepera.errors import RobotError
from khepera.perception.floors import FRONT, LEFT_DIAGONAL, RIGHT_DIAGONAL
from khepera.perception.monitor import Monitor
from khepera.perception.observation import STOP, Observation, Speeds
from khepera.robot.dialects import Dialect
from khepera.runtime.rules import Rule, held_to

# The front sensors see an edge 12 mm before the caster reaches it. A step may use 8, and braking takes the rest.
_LONGEST_STEP, _FASTEST = 8.0, 80.0  # mm, and mm/s
# Wheels that show less than a third of a command in its own step need longer: up to two steps, and then the braking.
_PROMPT_SHARE, _LONGEST_LATE_STEP = 1 / 3, 5.0
_SLOWEST = 8.0  # mm/s, the least that `top_speed` can be
_PROMPT = 0.03  # seconds from a reading to the command that answers it; a slower line gets half the speed
_DROP = 0.054  # of full scale; a sensor with nothing below reads about half of this
_CONTRAST = 0.1  # of the brightest floor sensor; a step down of 50 mm from a pale table reads less
_RUN_UP = 25.0  # mm straight ahead, which take it clear of any edge that it may have been put down in front of
_TRAIL = 150.0  # mm of driving that it remembers, to take back
_RETREAT = 45.0  # mm of that which it does take back, since the inner corner of a table can reach between two sensors
_MOST_BEHIND, _TRUSTED = 60.0, 0.75  # mm that it may reverse, and the share of the way forwards that earns them
_ASTRAY = 1.0  # mm by which a way back may miss the way that it came
_OBSTACLE = 0.35  # of full scale, about 50 mm from a wall. Any nearer, it may be pushing and covering no ground.
_TURN_AWAY, _TURN_PAST = math.radians(100), math.radians(40)  # in all, and after it last saw the edge
_PATIENCE = 20.0  # seconds for which it waits to be moved

STRANDED = (
    "A floor sensor sees no floor, and the robot knows no safe way back. Put it down a hand's width from any edge. "
    "If the floor is black and has walls, set `edges = false`."
)


def sees_edges(dialect: Dialect) -> bool:
    """A Khepera III has its two floor sensors at the nose, so at a slant a wheel is over the edge before they are."""
    return dialect.family == "khepera4"


def fastest_by_an_edge(period: float, delay: float) -> float:
    """In mm/s. `delay` is the seconds that the line needs for a step."""
    return max(min(_FASTEST, _LONGEST_STEP / period) / (1 if delay < _PROMPT else 2), _SLOWEST)


def drops(floor: Sequence[float], dialect: Dialect) -> list[bool]:
    """Which of the floor sensors, from left to right, have nothing below them."""
    least = max(_DROP * dialect.full_scale, _CONTRAST * max(floor))
    return [reading < least for reading in floor]


class Edges(Rule):
    """At an edge it retreats by its own last moves, turns away, and leaves."""

    def __init__(self, monitor: Monitor, dialect: Dialect, period: float, top_speed: int) -> None:
        self._dialect, self._period, self._top = dialect, period, top_speed
        self._mm = dialect.mm_per_second * period  # in one step, at one unit of speed
        self._motion, self._echoes = monitor.motion, monitor.walls.strongest
        # The latest moves, and whether each is sure to have started from ground on which the robot can turn.
        self._trail: deque[tuple[Speeds, bool]] = deque()
        self._waited = 0.0
        self.forget_place()

    def forget_place(self) -> None:
        self._trail.clear()
        self._trail_length = 0.0
        self._run_up = _RUN_UP
        self._behind = self._askew = 0.0  # mm that it may reverse, and the radians that it has turned off that line
        self._retreating = False
        self._to_retreat = self._to_turn = self._to_leave = self._turned_over_edge = 0.0
        self._sense = 0  # of the turn away from the last edge

    def apply(self, observation: Observation, speeds: Speeds) -> Speeds | None:
        over = drops(observation.proximity[self._dialect.ring :], self._dialect)
        self.notice = ""
        self._follow(observation, any(over))
        if all(over) or (any(over) and self._run_up > 0) or self._turned_over_edge > math.tau:
            safe = self._wait(speeds)  # It is lifted, or was put down at an edge, or has a blind sensor.
        else:
            self._waited = 0.0
            if any(over) and self._to_turn <= 0:
                self._meet_edge(over)
            safe = self._turn_away(any(over), speeds) if self._to_turn > 0 else self._on_known_ground(speeds)
        self.name = "edge" if any(over) or self._to_turn > 0 or self._to_leave > 0 else "unseen floor"
        return None if safe == speeds else safe

    def _follow(self, seen: Observation, is_over: bool) -> None:
        """Take in the step that the robot has just made."""
        travel, turn, echoes = self._motion.travel * self._dialect.wheel_base, self._motion.turn, self._echoes
        is_near = (
            max(echoes[FRONT], echoes[LEFT_DIAGONAL], echoes[RIGHT_DIAGONAL]) > _OBSTACLE * self._dialect.full_scale
        )
        if self._to_turn <= 0:
            self._remember(seen.speeds, self._run_up <= 0 and not (is_near and travel > 0))
            self._to_leave = 0.0 if is_near else self._to_leave - travel
        elif not self._retreating:
            self._to_turn = max(self._to_turn - abs(turn), _TURN_PAST * is_over)
        self._turned_over_edge = (self._turned_over_edge + abs(turn)) * is_over
        self._askew += turn
        if seen.gap or abs(self._askew) * self._behind > _ASTRAY or not self._behind:
            self._behind = self._askew = 0.0
        if self._run_up > 0 and not is_over:
            self._run_up = 0.0 if is_near else self._run_up - travel
        elif travel < 0 or not is_near:
            self._behind = min(max(self._behind + min(travel, _TRUSTED * travel), 0.0), _MOST_BEHIND)

    def _remember(self, speeds: Speeds, is_sure: bool) -> None:
        if speeds != STOP:
            self._trail.append((speeds, is_sure))
            self._trail_length += max(map(abs, speeds)) * self._mm
        while self._trail_length > _TRAIL:
            self._trail_length -= max(map(abs, self._trail.popleft()[0])) * self._mm

    def _on_known_ground(self, speeds: Speeds) -> Speeds:
        left, right = speeds
        if self._run_up > 0 and (left + right > 0 or left != right):  # Slowly, since here it can stop but not return.
            return held_to((self._top, self._top), max(min(self._top // 2, round(max(abs(left), abs(right)))), 1))
        if self._to_leave > 0 and speeds != STOP:
            return self._able_to_stop((self._top, self._top))
        backwards = -(left + right) / 2 * self._mm
        astray = abs(self._askew + self._dialect.turn(left, right, self._period)) * self._behind
        if backwards > 0 and (backwards > self._behind or astray > _ASTRAY):
            self.notice = "No sensor looks at the floor behind the robot, so it reverses only the way that it came."
            spin = int((right - left) / 2)
            return -spin, spin
        return self._able_to_stop(speeds)

    def _able_to_stop(self, speeds: Speeds) -> Speeds:
        """The wheels count as late until they have been seen to be prompt."""
        forwards, motion = sum(speeds) / 2 * self._mm, self._motion
        if forwards <= _LONGEST_LATE_STEP or motion.obeyed > _PROMPT_SHARE * motion.asked:
            return speeds
        if motion.asked:
            self.notice = (
                f"The wheels obey late, so the robot keeps to {_LONGEST_LATE_STEP / self._period:.0f} mm/s, from which "
                "it can stop at the edge of a table. If it has walls all round, set `edges = false`."
            )
        return held_to(speeds, int(max(speeds) * _LONGEST_LATE_STEP / forwards))

    def _meet_edge(self, over: list[bool]) -> None:
        self.notice = "The robot has met an edge, and turns away. If that is only a black mark, set `edges = false`."
        if not self._sense or self._trail_length > 2 * _RETREAT:  # In a corner it keeps turning the same way.
            self._sense = -1 if over[0] + over[1] > over[2] + over[3] else 1
        self._retreating, self._to_retreat, self._to_turn, self._to_leave = True, _RETREAT, _TURN_AWAY, _RUN_UP

    def _turn_away(self, is_over: bool, speeds: Speeds) -> Speeds:
        if self._trail and (is_over or (self._to_retreat > 0 and self._trail[-1][1])):
            left, right = self._trail.pop()[0]
            self._to_retreat -= (left + right) / 2 * self._mm
            return -left, -right
        self._trail.clear()
        self._retreating, self._trail_length = False, 0.0
        return STOP if speeds == STOP else (-self._sense * self._top, self._sense * self._top)

    def _wait(self, speeds: Speeds) -> Speeds:
        self.forget_place()
        self.notice = STRANDED
        self._waited += self._period * (speeds != STOP)
        if self._waited > _PATIENCE:
            raise RobotError(f"{STRANDED} The run has ended.")
        return STOP
