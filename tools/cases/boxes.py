"""Robots that learn in one box, and are scored in five others with posts."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from khepera import load_agent, load_arena
from khepera.evaluation.trials import Trials, run_trials
from khepera.settings import Arena
from tools.cases.robots import Robot

_TEST_ARENAS = 5
_FLAT_CURVE = {"strength": 1900, "setback": 32, "falloff": 2, "cutoff": 0, "noise": 15}  # like Enki's
_SLOW_CURVE = {"strength": 1300, "setback": 20, "falloff": 1, "cutoff": 290, "noise": 15}  # as 1 / distance
_FOUR_SHORT_CURVE = {"strength": 3600, "reach": 120, "floor": [0, 20], "noise": 10}  # like ARGoS's
_FOUR_SLOW_CURVE = {"strength": 2300, "setback": 5, "falloff": 1.5, "noise": 10, "signal_noise": 25}


@dataclass(frozen=True)
class Boxed(Robot):
    power: float = 1.0
    room_light: float = 0.0
    spare: tuple[float, float] = (15, 45)  # mm by which every passage is wider than the robot
    odd_shape: bool = False

    def arena(self, index: int = 0) -> Arena:
        """Arena 0 is for learning, and half of those have no posts."""
        random = np.random.default_rng([self.number, index])
        scale = 2 if self.model == "khepera4" else 1  # as the presets do
        size = scale * random.uniform(450, 700, 2)
        lamp = size - scale * random.uniform(20, 70)
        passage = 2 * self.settings().robot.radius + scale * random.uniform(*self.spare)
        wanted = random.integers(1, 5) * (index > 0 or random.random() < 0.5)
        posts: list[tuple[np.ndarray, float]] = []
        for _ in range(300):
            radius = scale * random.uniform(12.5, 30)
            centre = random.uniform(passage + radius, size - passage - radius)
            apart = all(np.hypot(*(centre - other)) > passage + radius + wide for other, wide in posts)
            if len(posts) < wanted and apart and np.hypot(*(centre - lamp)) > 150 * scale + radius:
                posts.append((centre, radius))
        table: dict[str, Any] = {
            "lamp": {"x": float(lamp[0]), "y": float(lamp[1]), "power": self.power},
            "posts": [{"x": float(x), "y": float(y), "radius": radius} for (x, y), radius in posts],
            "room_light": self.room_light,
        }
        if not self.odd_shape:
            return load_arena(table | {"size": size.tolist()})
        corners = np.array([[0, 0], [1, 0], [1, 1], [0, 1]]) * size
        outward = np.array([[-1, -1], [1, -1], [1, 1], [-1, 1]]) * random.uniform(0, 120, (4, 2)) * [[1], [1], [0], [1]]
        bay = [-random.uniform(130, 220), size[1] / 2]
        return load_arena(table | {"outline": [*(corners + outward).tolist(), bay]})

    def trials(self, driver: Any, count: int) -> list[Trials]:
        indices = range(1, _TEST_ARENAS + 1)
        worlds = (self.world(self.arena(index), count // _TEST_ARENAS, self.number + index) for index in indices)
        return [run_trials(load_agent(driver), world) for world in worlds]

    def variations(self) -> dict[str, "Boxed"]:
        """This robot, with one change at a time."""
        strength, dead, is_four = self.settings().robot.proximity.strength, [self.number % 8], self.model == "khepera4"
        flat, slow = (_FOUR_SHORT_CURVE, _FOUR_SLOW_CURVE) if is_four else (_FLAT_CURVE, _SLOW_CURVE)
        robots = {
            "Echoes 0.6 times as strong": {"proximity": {"strength": 0.6 * strength}},
            "Echoes 1.6 times as strong": {"proximity": {"strength": 1.6 * strength}},
            "Uneven resting readings": {"proximity": {"floor": [0, 180]}, "light": {"dark_spread": 15}},
            "Another simulator's curve": {"proximity": flat},
            "A curve that falls slowly": {"proximity": slow},
            "Narrow beams": {"proximity": {"cone": 15 if is_four else 25}, "light": {"focus": 2.5}},
            "A dead sensor": {"proximity": {"dead": dead}, "light": {"dead": dead}},
            "Wheels that differ by up to 10%": {"wheels": {"mismatch": 0.1}},
            "Wheels that obey a step late": {"wheels": {"delayed": True}},
            **({"Readings that rise with light": {"light": {"rises": True}}} if is_four else {}),
        }
        return {label: replace(self, changes=changes) for label, changes in robots.items()} | {
            "The lamp at half power": replace(self, power=0.5),
            "The lamp at double power": replace(self, power=2.0),
            "A bright room": replace(self, room_light=120.0),
            "Five-sided arenas": replace(self, odd_shape=True),
            "Some passages too narrow": replace(self, spare=(-15, 15)),
        }
