"""Robots with worn wheels in the generated arenas, with the true path of each recording."""

import functools
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from msgspec.structs import replace

import khepera
from khepera.settings import Arena, Settings
from khepera.sim.world import World
from tools.cases import arenas
from tools.cases.robots import Robot, after_each_step, model_of
from tools.jobs import new_file

_WORN_WHEELS = {"robot": {"wheels": {"mismatch": 0.05, "base_error": 0.05}}}


class Recording(NamedTuple):
    log: khepera.Log
    path: np.ndarray  # the true one, as complex numbers


class Frame(NamedTuple):
    """The point z of the arena is at `turn * z + shift` on the map."""

    turn: complex
    shift: complex
    error: float = 0.0  # mm, RMS, of the mapped path

    def on_map(self, point: complex) -> tuple[float, float]:
        mapped = complex(self.turn * point + self.shift)
        return mapped.real, mapped.imag


@dataclass(frozen=True)
class Walled(Robot):
    """The numbers run through every kind of arena, with two in a row for each."""

    kind: str = ""
    lit: bool = True
    scale: float = 1.0

    def settings(self, *more: Any) -> Settings:
        return super().settings(_WORN_WHEELS, *more)

    def arena(self, door_moved: bool = False) -> Arena:
        kind = self.kind or arenas.KINDS[self.number // 2 % len(arenas.KINDS)]
        arena = arenas.layouts(self.number, kind, self.settings().robot.radius, self.scale)[door_moved]
        return arena if self.lit else replace(arena, lamp=None)

    def trace(
        self, steps: int | None, *settings: Any, keys: Callable[[World], Callable[[], str]] | None = None, seed: int = 0
    ) -> Recording:
        """Noise makes each step's readings unique, so they tell where the robot was when it took them."""
        (emulator, port), path, taken_at = self.emulator(*settings), new_file(), {}
        world = emulator.world

        def note() -> None:
            taken_at[(*world.proximity[0].tolist(), *world.light[0].tolist())] = complex(*world.positions[0])

        world.restart(self.number + seed)
        after_each_step(world, note)
        connection = khepera.Connection(port, unpaced=True, keys=keys(world) if keys else str)
        khepera.collect(connection, path, steps=steps, seed=self.number + seed, settings=self.settings(*settings))
        log = khepera.load_log(path)
        readings = np.hstack([log.proximity, log.light]).tolist()
        return Recording(log, np.array([taken_at.get(tuple(row), np.nan) for row in readings], complex))

    @functools.cached_property
    def recording(self) -> Recording:
        return self.trace(None)


def with_other_sensors(number: int) -> Walled:
    """They reach 25 to 120 mm, are narrow or wide, have noise cut off at 0, and may be late or drop readings."""
    random = np.random.default_rng(number)
    proximity = {
        "range": random.uniform(25, 120),
        "cone": random.uniform(8, 45),
        "noise": random.uniform(4, 20),
        "floor": [0, 1],
        "delay": random.choice([0, 0, 0.1, 0.2]).item(),
        "dropouts": random.choice([0, 0.05]).item(),
    }
    return Walled(number, model_of(number), {"proximity": proximity})


def frame_of(policy: khepera.Policy, recording: Recording) -> Frame | None:
    """The best fit of the true path to the mapped one. A policy with no map has none."""
    try:
        mapped = khepera.load_agent(policy).poses_of(recording.log)[:, :2] @ [1, 1j]
    except khepera.KheperaError:
        return None
    known = np.isfinite(mapped + recording.path)
    true, mapped = recording.path[known], mapped[known]
    turn = np.exp(1j * np.angle(np.vdot(true - true.mean(), mapped - mapped.mean())))
    shift = mapped.mean() - turn * true.mean()
    return Frame(turn, shift, float(np.sqrt(np.mean(np.abs(turn * true + shift - mapped) ** 2))))
