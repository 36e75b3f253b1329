"""Seeded robots and arenas for the benchmarks.

Settings were chosen on scenarios numbered below HELD_OUT only. Every published figure comes from those above.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

import khepera
from khepera.evaluation.results import Score, score_of
from khepera.evaluation.trials import Trials, run_trials
from khepera.ports.protocol_sim import Serial
from khepera.settings import Arena, Settings, load_arena, load_settings
from khepera.sim.emulator import Emulator
from khepera.sim.wire import Wire
from khepera.sim.world import World, build_unit
from khepera.tables import percent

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

    def port(self, *settings: Any, kind: type[World] = World) -> Serial:
        """A sim:// port into arena 0, whose world a tool can look into."""
        chosen, port = self.settings(*settings), Serial()
        port.port = "sim://"
        port.wire = Wire(Emulator(self.arena(0), chosen, self.number, clock=None, world=kind), chosen.line, self.number)
        return port

    def record(self, out: Path, steps: int, *settings: Any) -> khepera.Log:
        connection = khepera.Connection(self.port(*settings), unpaced=True)
        khepera.collect(connection, out, steps=steps, seed=self.number, settings=self.settings(*settings))
        return khepera.load_log(out)

    def worlds(self, trials: int = 200, kind: type[World] = World) -> Iterator[World]:
        unit = build_unit(self.settings().robot, self.number)
        for index in range(1, TEST_ARENAS + 1):
            yield kind(self.arena(index), unit, trials // TEST_ARENAS, self.number + index)

    def score(self, policy: khepera.Policy, trials: int = 100) -> Score:
        return pooled([run_trials(khepera.load_agent(policy), world) for world in self.worlds(trials)])


def pooled(parts: list[Trials]) -> Score:
    causes, ratios = (np.concatenate([getattr(part, name) for part in parts]) for name in ("causes", "time_ratios"))
    return score_of(Trials(causes, ratios, []))


def summary(scores: list[Score]) -> str:
    """Mean success, the worst log's, and the mean time ratio."""
    successes = [score.success for score in scores]
    ratio = np.mean([score.time_ratio for score in scores])
    return f"{percent(np.mean(successes), 1)} (worst {percent(min(successes), 1)}), {ratio:.3f}"
