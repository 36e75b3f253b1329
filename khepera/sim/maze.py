"""A maze, and the person who tends it: sets the cue, lights the lamp that pays, and carries the robot back."""

import numpy as np

from khepera.errors import SettingsError
from khepera.settings import Arena
from khepera.sim.world import ARRIVAL_GAP, START_DISTANCE, World

_FETCH_SECONDS = 2.0  # for which a robot stands still before it is carried back
_GOAL = -1  # the last of a branch's lamps
_PLACING_ERROR = (4.0, 4.0, np.radians(4))  # at most, in x, y and heading


class TendedMaze(World):
    def __init__(self, arena: Arena, unit: np.ndarray, count: int = 1, seed: int = 0) -> None:
        assert arena.maze
        self._maze = arena.maze
        self.branches = np.zeros(count, int)  # the one that pays, for each robot
        self._still, self._lit = np.zeros(count), np.zeros(count, int)
        lamps = [[(lamp.x, lamp.y) for lamp in branch.lamps] for branch in self._maze.branches]
        most = max(map(len, lamps))  # A branch with fewer cues repeats its first.
        self._places = np.array(
            [places[:_GOAL] + places[:1] * (most - len(places)) + places[_GOAL:] for places in lamps]
        )
        super().__init__(arena, unit, count, seed)

    def scatter(self, nearest: float = START_DISTANCE, farthest: float = np.inf, allowed: object = None) -> None:
        """Put every robot at the start."""
        self._start(np.arange(len(self.bodies)))
        self._check_start(self._maze.start)
        self.sense()

    def step(self, pulses_per_second: np.ndarray, seconds: float) -> None:
        self._still = np.where(pulses_per_second.any(axis=1), 0.0, self._still + seconds)
        if np.count_nonzero(waiting := self._still >= _FETCH_SECONDS):
            self._start(np.flatnonzero(waiting))
        gaps = self._gaps()[np.arange(len(self.bodies)), self.branches]
        # A robot sees one lamp at a time: the nearest of its cues, until its goal lights.
        wanted = gaps[:, :_GOAL].argmin(axis=1)
        wanted[(gaps[:, _GOAL] < ARRIVAL_GAP) | (self._lit == _GOAL)] = _GOAL
        if np.count_nonzero(changed := wanted != self._lit):
            self._light(np.flatnonzero(changed), wanted)
        super().step(pulses_per_second, seconds)

    def keep(self, robots: np.ndarray) -> None:
        super().keep(robots)
        self.branches, self._still, self._lit = self.branches[robots], self._still[robots], self._lit[robots]

    def goal_gaps(self) -> np.ndarray:
        """(robots, branches): the distance from each rim to each goal."""
        return self._gaps()[..., _GOAL]

    def _gaps(self) -> np.ndarray:
        """(robots, branches, lamps)"""
        return self.gaps_to(self._places.reshape(-1, 2)).reshape(-1, *self._places.shape[:2])

    def _start(self, robots: np.ndarray) -> None:
        start = self._maze.start
        errors = self._random.uniform(-1, 1, (len(robots), 3)) * _PLACING_ERROR
        poses = errors + np.array([start.x, start.y, np.radians(start.heading)])
        for name, values in zip(("x", "y", "heading"), poses.T, strict=True):
            self.bodies[name][robots] = values
        self._still[robots] = -np.inf  # It is fetched once, and only after it has moved.
        self.branches[robots] = self._random.integers(len(self._places), size=len(robots))
        self._light(robots, np.zeros_like(self._lit))

    def _light(self, robots: np.ndarray, wanted: np.ndarray) -> None:
        """`wanted` has, for every robot, an index into its branch's lamps."""
        self._lit[robots] = wanted[robots]
        for branch, lamp in sorted(set(zip(self.branches[robots].tolist(), wanted[robots].tolist(), strict=True))):
            self.switch_on(self._maze.branches[branch].lamps[lamp], (self.branches == branch) & (self._lit == lamp))


def world_of(arena: Arena, unit: np.ndarray, count: int = 1, seed: int = 0) -> World:
    if not arena.corners:
        raise SettingsError("This route has no floor plan to simulate. Name an arena that has its walls and places.")
    return (TendedMaze if arena.maze else World)(arena, unit, count, seed)
