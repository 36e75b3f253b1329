"""A grid of visits by dead reckoning, which tells the explorer where it has not been.

Straight walls keep it from drifting: they show the wheels' bend and, where they are square, the heading. In a round
arena it smears, and the explorer is then no worse than random. Lengths are in wheel bases, and a cell is one wide.
"""

import cmath
import math
import statistics
from collections import Counter, deque

from khepera.navigation.exploring.wall_following import WallFollower

_REACH = 1.1  # from the centre to a wall that is in view
_STRAIGHT_RUN = 2.2  # along a wall, over which its direction is measured
_SQUARE = 0.3  # radians within which a wall is taken to be square to the first
_FEWEST_SQUARES = 6  # A curved wall seldom gets this far ahead by chance.
_MOST_BEND = 0.06  # Wheels differ by less, so more is a curved wall.
_RECENT = 300  # steps over which the share of new ground is taken
_LOOKOUT = 12  # cells


def _cell(point: complex) -> tuple[int, int]:
    return round(point.real), round(point.imag)


class CoverageGrid:
    def __init__(self) -> None:
        self.heading = 0.0
        self.known_wall = 0.0  # how far it has come beside a wall that it had followed before
        self.bend: float | None = None  # from unequal wheels, once enough walls have turned out straight and square
        self._position = 0j
        self._visits: Counter[tuple[int, int]] = Counter()
        self._walls: set[tuple[int, int]] = set()
        self._followed: dict[tuple[int, int], float] = {}  # with the way that it had come when it first did so
        self._here, self.travelled = (0, 0), 0.0
        self._new: deque[bool] = deque([True], maxlen=_RECENT)
        self._bend, self._bends = 0.0, deque([0.0], maxlen=200)
        self._run, self._run_start = 0.0, 0j
        self._last_direction: float | None = None  # of the run before, along the same wall
        self._square: float | None = None
        self._squares = 0  # runs along a wall that were square to the first, less those that were not

    @property
    def share_new(self) -> float:
        """Of the last half minute's steps, those on ground where the robot had not been."""
        return sum(self._new) / len(self._new)

    def move(self, travel: float, turn: float, wall: float, follower: WallFollower | None) -> None:
        """`wall` is the bearing of one in view, or NaN, and `follower` steers the robot along it, if anything."""
        self.heading += turn + self._bend * travel
        self._position += cmath.rect(travel, self.heading)
        here = _cell(self._position)
        if here != self._here:
            self._here = here
            self._visits[here] += 1
        if not math.isnan(wall):
            self._walls.add(_cell(self._position + cmath.rect(_REACH, self.heading + wall)))
        self._new.append(self._visits[here] <= 1)
        self.travelled += abs(travel)
        if follower:
            first = self._followed.setdefault(here, self.travelled)
            self.known_wall = self.known_wall + abs(travel) if first < self.travelled - 3 else 0.0
        self._run += travel
        if not (follower and follower.is_steady):
            self._run, self._run_start, self._last_direction = 0.0, self._position, None
        elif self._run > _STRAIGHT_RUN:
            self._straighten(cmath.phase(self._position - self._run_start))
            self._run, self._run_start = 0.0, self._position

    def novelty(self, bearing: float) -> float:
        """How much new ground a straight drive this way would cross."""
        step, total = cmath.rect(1, self.heading + bearing), 0.0
        for count in range(1, _LOOKOUT):
            cell = _cell(self._position + count * step)
            if cell in self._walls and not self._visits.get(cell):
                break
            total += 0.9**count / (1 + self._visits.get(cell, 0)) ** 2
        return total

    def _straighten(self, direction: float) -> None:
        if self._last_direction is not None:
            self._bends.append(self._bend - math.remainder(direction - self._last_direction, math.tau) / _STRAIGHT_RUN)
            self._bend = min(max(statistics.median(self._bends), -_MOST_BEND), _MOST_BEND)
        self._square = direction if self._square is None else self._square
        error = math.remainder(direction - self._square, math.pi / 2)
        correction = -0.6 * error if abs(error) < _SQUARE else 0.0
        self._squares += 1 if abs(error) < _SQUARE else -1
        self.bend = self._bend if self._squares > _FEWEST_SQUARES else None
        self.heading += correction
        self._last_direction = direction + correction
