"""Simulated robots in an arena. Several can share one world; they do not see or meet each other."""

import math

import numpy as np

from khepera.errors import SettingsError
from khepera.robot.dialects import dialect_named
from khepera.settings import Arena, Lamp, RobotModel
from khepera.sim import physics

START_DISTANCE = 260.0  # mm from the rim to the lamp
ARRIVAL_GAP = 100.0  # likewise
_START_CLEARANCE = 5.0
_START_ATTEMPTS = 20_000


def build_unit(model: RobotModel, seed: int) -> np.ndarray:
    """One robot of a model, with the gains, floors and wheels that the seed gives it."""
    dialect = dialect_named(model.dialect)
    sensors = dialect.ring
    if len(model.places) != sensors:
        raise SettingsError(f"This robot has {sensors} sensors. Give `robot.places` an entry for each.")
    random = np.random.default_rng([seed, 0])
    wheels, proximity, light = model.wheels, model.proximity, model.light

    def around(middle: float, spread: float) -> np.ndarray:
        return middle + spread * random.uniform(-1, 1, sensors)

    def unit_vectors(degrees: np.ndarray) -> np.ndarray:
        return np.stack([np.cos(np.radians(degrees)), np.sin(np.radians(degrees))], axis=-1)

    fields = {
        "radius": model.radius,
        "mm_per_pulse": dialect.mm_per_pulse,
        "place": unit_vectors(np.array(model.places)),
        "ray": unit_vectors(np.add.outer(model.directions, np.linspace(-1, 1, physics.RAYS) * proximity.cone)),
        "wheel_size": 1 + np.array([0.5, -0.5]) * wheels.mismatch * random.uniform(-1, 1),
        "gain": around(1, proximity.gain_spread),
        "floor": proximity.floor[0] + (proximity.floor[1] - proximity.floor[0]) * random.random(sensors),
        "light_gain": around(1, light.gain_spread),
        "dark": around(light.dark, light.dark_spread),
        "light_strength": light.strength,
        "light_falloff": light.falloff,
        "light_noise": light.noise,
        "focus": light.focus,
        "rises": light.rises,
        "floor_sensors": dialect.sensors - dialect.ring,
        "saturated": light.saturated,
    }
    for name in ("base", "lag", "slip", "delayed", "swapped"):
        fields[name] = getattr(wheels, name)
    for name in ("strength", "setback", "falloff", "cutoff", "reach", "ceiling", "quantum", "noise", "signal_noise"):
        fields[name] = getattr(proximity, name)
    unit = np.zeros(1, physics.body_dtype(sensors))
    for name, value in fields.items():
        unit[name] = value
    unit["floor"][0, proximity.dead] = -np.inf
    unit["light_gain"][0, light.dead] = 0
    return unit


class World:
    """`count` copies of one unit, each at a random pose away from the lamp."""

    def __init__(self, arena: Arena, unit: np.ndarray, count: int = 1, seed: int = 0) -> None:
        self.arena = arena
        corners = np.array(arena.corners, dtype=float)
        self._outline = np.hstack([corners, np.roll(corners, -1, axis=0)])
        self.walls = np.vstack([self._outline, *([*wall.start, *wall.end] for wall in arena.walls)])
        self.posts = np.array([[post.x, post.y, post.radius] for post in arena.posts], float).reshape(-1, 3)
        self.lamp = np.array([arena.lamps[0].x, arena.lamps[0].y])
        for lamp in arena.lamps:
            self._check_lamp(lamp.x, lamp.y)
        self.bodies = np.repeat(unit, count)
        self.bodies["room_light"] = arena.room_light
        self.switch_on(arena.lamps[0], slice(None))
        # Sensors that look at the floor keep these first readings.
        self.ring = unit["gain"].shape[1]
        shape = count, self.ring + int(unit["floor_sensors"][0])
        self.proximity = np.full(shape, 0.75 * unit["ceiling"][0], np.int32)
        self.light = np.full(shape, unit["dark"][0, 0], np.int32)
        self.restart(seed)

    def restart(self, seed: int) -> None:
        """Put the robots at rest on new starts. All that follows depends on this seed alone."""
        self._random = np.random.default_rng([seed, 1])
        self.bodies["random"] = self._random.integers(2**63, size=len(self.bodies))
        self.bodies["speed"] = self.bodies["pending"] = 0
        self.scatter()

    def scatter(self, nearest: float = START_DISTANCE, farthest: float = np.inf) -> None:
        """Lift every robot to a new random pose, with its rim in this range of distances from the lamp."""
        radius, draw = float(self.bodies["radius"][0]), self._random.random
        corners, lamp = self._outline[:, :2], self.lamp.tolist()
        (left, bottom), (width, height) = corners.min(axis=0).tolist(), np.ptp(corners, axis=0).tolist()
        poses = []
        for _ in range(len(self.bodies)):
            for _ in range(_START_ATTEMPTS):
                x, y = left + width * draw(), bottom + height * draw()
                if (
                    nearest < math.dist((x, y), lamp) - radius < farthest
                    and physics.clearance(x, y, self.walls, self.posts) > radius + _START_CLEARANCE
                    and self._encloses(x, y)
                ):
                    poses.append((x, y, 2 * math.pi * draw() - math.pi))
                    break
            else:
                raise SettingsError(
                    f"The arena has no free place for the robot over {nearest:.0f} mm from the lamp. "
                    "Make it larger; its lengths are in millimetres."
                )
        self.bodies["x"], self.bodies["y"], self.bodies["heading"] = np.transpose(poses)
        self.sense()

    def switch_on(self, lamp: Lamp, robots: np.ndarray | slice) -> None:
        """For these robots, in place of the lamp that was lit."""
        facing = np.radians(lamp.facing or 0)
        values = {"lamp_x": lamp.x, "lamp_y": lamp.y, "lamp_power": lamp.power}
        for name, value in values.items():
            self.bodies[name][robots] = value
        self.bodies["beam"][robots] = (0, 0) if lamp.facing is None else (np.cos(facing), np.sin(facing))
        self.bodies["beam_edge"][robots] = 0 if lamp.facing is None else np.cos(np.radians(lamp.spread))

    def step(self, pulses_per_second: np.ndarray, seconds: float) -> None:
        physics.move(self.bodies, pulses_per_second, seconds, self.walls, self.posts)
        self.sense()

    def sense(self) -> None:
        physics.sense(self.bodies, self.walls, self.posts, self.proximity, self.light)

    def keep(self, robots: np.ndarray) -> None:
        """Drop all but these robots."""
        kept = np.arange(len(self.bodies))[robots]  # `take` copies whole records; indexing goes field by field.
        self.bodies, self.proximity, self.light = (
            array.take(kept, axis=0) for array in (self.bodies, self.proximity, self.light)
        )

    def gaps_to(self, points: np.ndarray) -> np.ndarray:
        """(robots, points): the distance from each rim to each point."""
        bodies = self.bodies[:, None]
        return np.hypot(bodies["x"] - points[:, 0], bodies["y"] - points[:, 1]) - bodies["radius"]

    def clearances(self) -> np.ndarray:
        """Distance from each rim to the nearest wall or post."""
        return physics.clearances(self.bodies, self.walls, self.posts)

    def lamp_gaps(self) -> np.ndarray:
        """Distance from each rim to the lamp."""
        bodies = self.bodies
        return np.hypot(bodies["x"] - self.lamp[0], bodies["y"] - self.lamp[1]) - bodies["radius"]

    def _encloses(self, x: float, y: float) -> bool:
        crossings = sum(
            (y0 > y) != (y1 > y) and x < x0 + (y - y0) * (x1 - x0) / (y1 - y0)
            for x0, y0, x1, y1 in self._outline.tolist()
        )
        return bool(crossings % 2)

    def _check_lamp(self, x: float, y: float) -> None:
        on_outline = physics.clearance(x, y, self._outline, self.posts[:0]) < 1e-6
        if not (on_outline or self._encloses(x, y)) or physics.clearance(x, y, self.walls, self.posts) < 0:
            raise SettingsError(
                f"The lamp at ({x:g}, {y:g}) is outside the arena or inside a post, so it lights nothing. "
                "Move it onto the open floor."
            )
