"""Simulated robots in an arena. Several can share one world; they do not see or meet each other."""

import math
from collections import deque
from collections.abc import Callable

import numpy as np
from numpy.typing import ArrayLike

from khepera.errors import SettingsError
from khepera.settings.arena import Arena, Event, Lamp, Pose, Post
from khepera.sim import events, physics
from khepera.sim.body import build_unit
from khepera.sim.site import ARRIVAL_GAP, START_DISTANCE, site_of
from khepera.sim.surroundings import Surroundings

__all__ = ["ARRIVAL_GAP", "START_DISTANCE", "World", "build_unit"]

_START_ATTEMPTS = 20_000  # Where none of this many places will do, there is as good as none.
_ROUNDING = 1e-6  # seconds by which a sum of periods may be out
_NUDGE_GAP = 2.0  # mm that are left between a robot and what was put in its place
EVERY_ROBOT = slice(None)


class _DelayLine(deque[tuple[float, np.ndarray]]):
    """Late commands or readings, each with when it is due."""

    def exchange(self, values: np.ndarray, due: float, now: float) -> np.ndarray:
        self.append((due, values.copy()))
        while len(self) > 1 and self[1][0] <= now:
            self.popleft()
        return self[0][1]


class World:
    """`count` copies of one unit, each at the arena's start, or else at a random pose away from the lamp."""

    period: float | None = None  # by which `delayed` wheels are late, if that is not the length of a step

    def __init__(self, arena: Arena, unit: np.ndarray, count: int = 1, seed: int = 0) -> None:
        self.radius = float(unit["radius"][0])
        self.arena = self._first_arena = arena.fitted_to(self.radius)
        self._reach, self._delay, self._dropouts = (float(unit[name][0]) for name in ("reach", "delay", "dropouts"))
        self._obeys_late = bool(unit["delayed"][0])
        self._wanderers: list[Post] = []
        self._unit, self.bodies = unit[0], np.repeat(unit, count)
        self._furnish(self.arena)
        self._events = events.in_order(self.arena, self.radius)
        self.ring = unit["gain"].shape[1]
        shape = count, self.ring + unit["down_place"].shape[1]
        self.proximity, self._looks_down = np.zeros(shape, np.int32), shape[1] > self.ring
        dark = unit["dark"][0, 0]  # Sensors that look at the floor see no lamp, and keep this reading.
        self.light = np.full(shape, unit["ceiling"][0] - dark if unit["rises"][0] else dark, np.int32)
        self.restart(seed)

    def restart(self, seed: int) -> None:
        """Put the robots at rest on new starts in the first arena. All that follows depends on this seed alone."""
        self._random = np.random.default_rng([seed, 1])
        self.seconds, self._coming, self._wanderers = 0.0, deque(self._events), []
        if self.arena is not self._first_arena or self.arena.wanderers:
            self._furnish(self._first_arena)
        self._commands, self._echoes = _DelayLine([(0.0, np.zeros((len(self.bodies), 2)))]), _DelayLine()
        self.bodies["random"] = self._random.integers(2**63, size=len(self.bodies))
        self.bodies["speed"] = self.bodies["held"] = 0
        if start := self.arena.start:
            self._put(np.array([start.x, start.y, math.radians(start.heading)]))
            self._check_start(start)
        else:
            self.scatter()
        self._follow_events()

    def set_arena(self, arena: Arena) -> None:
        """Change the surroundings in mid-run. The first arena's events go on, and this one's are ignored."""
        before = self.clearances()
        self._furnish(arena.fitted_to(self.radius))
        self._make_way(before)
        self.sense()

    def hold(self, seconds: float, robots: np.ndarray | slice = EVERY_ROBOT) -> None:
        """Keep the robots where they are, while their wheels slip and count on. A hold of 0 lets go."""
        self.bodies["held"][robots] = seconds

    def put(self, pose: Pose, robots: np.ndarray | slice = EVERY_ROBOT) -> None:
        """Carry the robots there at once. Their counters do not notice."""
        events.check_room(self.geometry, pose, self.radius)
        self._put(np.array([pose.x, pose.y, math.radians(pose.heading)]), robots)

    def apply(self, event: Event) -> None:
        """Let an event happen now, whatever its time."""
        if event.hold:
            self.hold(event.hold)
        elif isinstance(event.carry, Pose):
            self.put(event.carry)
        elif event.carry:
            self.scatter(0)
        else:
            self.set_arena(events.after(event, self.arena))

    def scatter(
        self,
        nearest: float = START_DISTANCE,
        farthest: float = np.inf,
        allowed: Callable[[np.ndarray], np.ndarray] | None = None,
    ) -> None:
        """Lift every robot to a new random pose that has a way to the lamp, with its rim in this range of it."""
        poses, tried, geometry = np.empty((0, 3)), 0, self.geometry
        while missing := len(self.bodies) - len(poses):
            if tried > _START_ATTEMPTS * (len(poses) + 1):
                away = f" over {nearest:.0f} mm from the lamp" if self.arena.lamps else ""
                away = " away from the goal" if allowed else away
                raise SettingsError(
                    f"The arena has no free place for a robot {2 * self.radius:g} mm wide{away}. "
                    "Make it larger; its lengths are in millimetres."
                )
            # Each round draws more than the last, so that a crowded arena takes few of them.
            drawn = self._random.uniform([*geometry.low, -np.pi], [*geometry.high, np.pi], (2 * missing + tried, 3))
            tried += len(drawn)
            if self.arena.lamps:
                gaps = np.hypot(*(drawn[:, :2] - self.lamp).T) - self.radius
                drawn = drawn[(nearest < gaps) & (gaps < farthest)]
            drawn = drawn[allowed(drawn[:, :2])] if allowed else drawn
            drawn = drawn[self._site.roomy(drawn[:, :2])][:missing]
            poses = np.vstack([poses, drawn[np.isfinite(self._site.to_home(drawn[:, :2]))]])
        self._echoes.clear()
        self._put(poses)

    def switch_on(self, lamp: Lamp, robots: np.ndarray | slice) -> None:
        """One of the arena's lamps, for these robots, in place of the one that was lit."""
        facing = np.radians(lamp.facing or 0)
        values = {"lamp_x": lamp.x, "lamp_y": lamp.y, "lamp_height": lamp.height, "lamp_power": lamp.power}
        for name, value in values.items():
            self.bodies[name][robots] = value
        self.bodies["beam"][robots] = (0, 0) if lamp.facing is None else (np.cos(facing), np.sin(facing))
        self.bodies["beam_edge"][robots] = 0 if lamp.facing is None else np.cos(np.radians(lamp.spread))

    def step(self, pulses_per_second: np.ndarray, seconds: float) -> None:
        if self._obeys_late:
            due = self.seconds + (self.period or seconds)
            pulses_per_second = self._commands.exchange(pulses_per_second, due, self.seconds + seconds / 2)
        physics.move(self.bodies, pulses_per_second, seconds, self.grid)
        self.seconds += seconds
        if tether := self.arena.tether:
            physics.drag(self.bodies, tether.x, tether.y, tether.pull, tether.twist, seconds, self.grid)
        if not self.arena.walled:
            self.bodies["fallen"] |= self._surroundings.tips(self.bodies)
            self.bodies["touched"] |= self.bodies["fallen"]
        if self._wanderers:
            events.wander(self._wanderers, self.bodies, self.geometry, seconds, self._random)
        if self._coming:
            self._follow_events()
        if self._delay and not self._echoes:
            self._echoes.append((self.seconds, self.proximity.copy()))
        self.sense()
        if self._delay:
            due = self.seconds + self._delay
            self.proximity[:] = self._echoes.exchange(self.proximity, due, self.seconds + _ROUNDING)
        if self._dropouts:
            self.proximity[:, : self.ring] *= self._random.random((len(self.bodies), self.ring)) >= self._dropouts

    def sense(self) -> None:
        if self.arena.daylight or self.arena.sun_patches:
            self.bodies["room_light"] = self._surroundings.room_light(self.bodies)
        physics.sense(self.bodies, self.grid, self.proximity, self.light, self.arena.reflected_light or None)
        if self._looks_down:
            self.proximity[:, self.ring :] = self._surroundings.floor_readings(self.bodies, self._random)

    def keep(self, robots: np.ndarray) -> None:
        """Drop all but these robots."""
        kept = np.arange(len(self.bodies))[robots]  # `take` copies whole records; indexing goes field by field.
        self.bodies, self.proximity, self.light = (
            array.take(kept, axis=0) for array in (self.bodies, self.proximity, self.light)
        )
        self._commands, self._echoes = (
            _DelayLine((due, values[kept]) for due, values in line) for line in (self._commands, self._echoes)
        )

    def gaps_to(self, points: np.ndarray) -> np.ndarray:
        """(robots, points): the distance from each rim to each point."""
        gaps = np.empty((len(self.bodies), len(points)))
        physics.gaps_to(self.bodies, np.ascontiguousarray(points, float), gaps)
        return gaps

    @property
    def positions(self) -> np.ndarray:
        return np.array([self.bodies["x"], self.bodies["y"]]).T.copy()

    @property
    def lamp(self) -> np.ndarray:
        if self._lamp is None:
            raise SettingsError("This task needs a lamp, and the arena has none. Add `lamp = { x = ..., y = ... }`.")
        return self._lamp

    def clearances(self) -> np.ndarray:
        """Distance from each rim to the nearest surface."""
        return self._room_at(self.positions, self.bodies) - self.radius

    def lamp_gaps(self) -> np.ndarray:
        """Distance from each rim to the lamp."""
        return self.gaps_to(self.lamp[None])[:, 0]

    def ways_to(self, point: ArrayLike, gap: float) -> np.ndarray:
        """The length of each robot's shortest way to where its rim is `gap` from the point; infinite if it has none."""
        return self._site.ways.to(np.array(point, float), max(gap + self.radius, 0.0))(self.positions)

    def ways_to_lamp(self) -> np.ndarray:
        """The length of each robot's shortest way to an arrival."""
        x, y = self.lamp
        lengths = self._site.to_lamp(self.positions)
        if np.isinf(lengths).any():
            raise SettingsError(
                f"A robot {2 * self.radius:g} mm wide has no way to the lamp at ({x:g}, {y:g}). "
                "Widen the passages, and allow for the walls' `thickness`."
            )
        return lengths

    def _furnish(self, arena: Arena) -> None:
        site = site_of(arena, self.radius, self._reach)
        events.check_wanderers(arena.wanderers, site.geometry)
        self.arena, self._site, self._surroundings = arena, site, Surroundings(arena, self._unit)
        self.geometry, self.grid = site.geometry, site.grid
        self._lamp = np.array([arena.lamps[0].x, arena.lamps[0].y], float) if arena.lamps else None
        self.bodies["room_light"] = arena.room_light
        if arena.lamp:
            self.switch_on(arena.lamp, EVERY_ROBOT)
        elif not arena.maze:
            self.bodies["lamp_power"] = 0
        poses = self.bodies["wanderers"].swapaxes(0, 1).copy()
        for index, post in enumerate(arena.wanderers):  # One that was there before stays where it has got to.
            known = post in self._wanderers
            self.bodies["wanderers"][:, index] = poses[self._wanderers.index(post)] if known else (post.x, post.y, 0)
        self._wanderers = arena.wanderers
        self.bodies["wanderer_count"] = len(self._wanderers)

    def _follow_events(self) -> None:
        while self._coming and self._coming[0].at < self.seconds + _ROUNDING:
            self.apply(self._coming.popleft())

    def _room_at(self, points: np.ndarray, bodies: np.ndarray) -> np.ndarray:
        """From each point to the nearest surface, with the wandering posts of one robot or of one for each point."""
        room = self.geometry.clearances(points)
        for index, post in enumerate(self._wanderers):
            room = np.minimum(room, np.hypot(*(points - bodies["wanderers"][:, index, :2]).T) - post.radius)
        return room

    def _make_way(self, before: np.ndarray) -> None:
        """Push each robot that something new stands on to the nearest free place. `before` has the old clearances."""
        for robot in np.flatnonzero(self.clearances() < np.minimum(before, 0)):
            distances = np.geomspace(1, np.hypot(*(self.geometry.high - self.geometry.low)), 200)
            shifts = np.outer(distances, np.exp(2j * np.pi * np.arange(32) / 32)).ravel()
            points = self.positions[robot] + np.column_stack([shifts.real, shifts.imag])
            if (free := self._room_at(points, self.bodies[[robot]]) > self.radius + _NUDGE_GAP).any():
                self.bodies["x"][robot], self.bodies["y"][robot] = points[free.argmax()]

    def _put(self, poses: np.ndarray, robots: np.ndarray | slice = EVERY_ROBOT) -> None:
        self.bodies["x"][robots], self.bodies["y"][robots], self.bodies["heading"][robots] = poses.T
        self.bodies["fallen"][robots] = False
        if self._wanderers:
            self._make_way(self.geometry.clearances(self.positions) - self.radius)
        self.sense()

    def _check_start(self, start: Pose) -> None:
        if (self.clearances() <= 0).any():
            raise SettingsError(
                f"A robot {2 * self.radius:g} mm wide does not fit at the start, ({start.x:g}, {start.y:g}). "
                "Move the start, or make room there in a copy of the arena."
            )
