"""Seeded robots and arenas for the benchmarks.

Settings were chosen on scenarios numbered below HELD_OUT only. Every published figure comes from those above.
"""

import contextlib
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

import khepera
from khepera.jobs.evaluating import Score, score_of, trials_of
from khepera.settings import Arena, Settings, load_arena, load_settings
from khepera.sim.trials import Trials
from khepera.sim.world import World, build_unit

HELD_OUT = 10_000
TEST_ARENAS = 5
MODELS = ("khepera1", "khepera2")


@dataclass(frozen=True)
class Scenario:
    """One unit of one model, an arena to record in, and others with posts to be scored in."""

    number: int
    model: str
    robot: dict[str, Any] | None = None  # changes to the model
    power: float = 1.0
    room_light: float = 0.0
    spare: tuple[float, float] = (15, 45)  # mm by which every passage is wider than the robot
    odd_shape: bool = False

    def settings(self, *more: Any) -> Settings:
        return load_settings({"robot": self.robot or {}}, *more, model=self.model)

    def arena(self, index: int) -> Arena:
        """Arena 0 is for recording, and half of those have no posts."""
        random = np.random.default_rng([self.number, index])
        size = random.uniform(450, 700, 2)
        lamp = size - random.uniform(20, 70)
        passage = 2 * self.settings().robot.radius + random.uniform(*self.spare)
        wanted = random.integers(1, 5) * (index > 0 or random.random() < 0.5)
        posts: list[tuple[np.ndarray, float]] = []
        for _ in range(300):
            radius = random.uniform(12.5, 30)
            centre = random.uniform(passage + radius, size - passage - radius)
            apart = all(np.hypot(*(centre - other)) > passage + radius + wide for other, wide in posts)
            if len(posts) < wanted and apart and np.hypot(*(centre - lamp)) > 150 + radius:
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

    @contextlib.contextmanager
    def port(self) -> Iterator[khepera.Connection]:
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder, "arena.toml")
            path.write_text("".join(f"{key} = {_toml(value)}\n" for key, value in _set_fields(self.arena(0))))
            yield khepera.Connection(f"sim://{path}?seed={self.number}", unpaced=True)

    def record(self, out: Path, steps: int, *settings: Any) -> khepera.Log:
        with self.port() as port:
            khepera.collect(port, out, steps=steps, seed=self.number, settings=self.settings(*settings))
        return khepera.load_log(out)

    def worlds(self, trials: int = 200, kind: type[World] = World) -> Iterator[World]:
        unit = build_unit(self.settings().robot, self.number)
        for index in range(1, TEST_ARENAS + 1):
            yield kind(self.arena(index), unit, trials // TEST_ARENAS, self.number + index)

    def score(self, policy: khepera.Policy, trials: int = 200) -> Score:
        return pooled([trials_of(policy, world) for world in self.worlds(trials)])


def pooled(parts: list[Trials]) -> Score:
    causes, ratios = (np.concatenate([getattr(part, name) for part in parts]) for name in ("causes", "time_ratios"))
    return score_of(Trials(causes, ratios, []))


def _set_fields(arena: Arena) -> Iterator[tuple[str, Any]]:
    return ((key, value) for key, value in msgspec.to_builtins(arena).items() if value is not None)


def _toml(value: Any) -> str:
    if isinstance(value, dict):
        return "{" + ", ".join(f"{key} = {_toml(item)}" for key, item in value.items()) + "}"
    return "[" + ", ".join(map(_toml, value)) + "]" if isinstance(value, list | tuple) else repr(value)
