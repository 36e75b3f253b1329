"""A simulated robot that a tool can record, score and look into.

Settings were chosen only on cases that are numbered below HELD_OUT. Every published figure comes from those above.
"""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import click
import numpy as np

import khepera
from khepera.evaluation.trials import Trials, run_trials
from khepera.ports.protocol_sim import Serial
from khepera.settings import Arena, Settings
from khepera.sim.emulator import Emulator
from khepera.sim.maze import world_of
from khepera.sim.wire import Wire
from khepera.sim.world import World, build_unit
from tools.jobs import new_file

HELD_OUT = 10_300
MODELS = ("khepera1", "khepera2")
NO_MAP = {"places": {"learn": False}}

first_option = click.option("--first", default=HELD_OUT, help="The first case. While tuning, stay below 10000.")
evorobot_option = click.option(
    "--evorobot",
    type=click.Path(exists=True, file_okay=False, path_type=Path),
    metavar="FOLDER",
    envvar="EVOROBOT",
    show_envvar=True,
    help="Also score a Khepera I whose readings are looked up in the real samples in this folder.",
)


@dataclass(frozen=True)
class Robot:
    number: int  # the seed of its unit, its arenas and its exploration
    model: str
    changes: dict[str, Any] | None = None  # to the table [robot]
    evorobot: Path | None = None  # the folder of real samples, in which its readings are looked up
    on_enki: bool = False

    def settings(self, *more: Any) -> Settings:
        return khepera.load_settings({"robot": self.changes or {}}, *more, model=self.model)

    def arena(self) -> Arena:
        """The one that it learns in."""
        raise NotImplementedError

    @property
    def world_class(self) -> Callable[..., World]:
        if self.on_enki:
            from tools.cases.enki import EnkiWorld

            return EnkiWorld
        if self.evorobot:
            from tools.cases.evorobot import sampled_world

            return sampled_world(self.evorobot)
        return world_of

    def world(self, arena: Arena, count: int, seed: int) -> World:
        return self.world_class(arena, build_unit(self.settings().robot, self.number), count, seed)

    def emulator(self, *settings: Any, arena: Arena | None = None) -> tuple[Emulator, Serial]:
        """With the port that leads to it."""
        chosen, port = self.settings(*settings), Serial()
        emulator = Emulator(arena or self.arena(), chosen, self.number, clock=None, world=self.world_class)
        port.port, port.wire = "sim://", Wire(emulator, chosen.line, self.number)
        return emulator, port

    def connect(self, *settings: Any, arena: Arena | None = None) -> tuple[khepera.Connection, World]:
        emulator, port = self.emulator(*settings, arena=arena)
        return khepera.Connection(port, unpaced=True), emulator.world

    def record(self, steps: int | None, *settings: Any) -> khepera.Log:
        connection, path = self.connect(*settings)[0], new_file()
        khepera.collect(connection, path, steps=steps, seed=self.number, settings=self.settings(*settings))
        return khepera.load_log(path)

    def learn(self, method: str, steps: int | None, *settings: Any, **options: Any) -> khepera.Policy:
        connection, chosen = self.connect(*settings)[0], self.settings(*settings)
        return khepera.learn(method, connection, steps=steps, seed=self.number, settings=chosen, **options).policy

    def trials(self, driver: Any, count: int) -> list[Trials]:
        """In the arena that it learns in."""
        return [run_trials(khepera.load_agent(driver), self.world(self.arena(), count, self.number))]

    def score(self, driver: Any, count: int = 100) -> np.ndarray:
        """The success and the SCT."""
        return score_of(self.trials(driver, count))


@dataclass(frozen=True)
class InPreset(Robot):
    preset: str = "corner"

    def arena(self) -> Arena:
        return khepera.load_arena(self.preset)


def score_of(parts: list[Trials]) -> np.ndarray:
    succeeded = np.concatenate([part.causes == 0 for part in parts])
    ratios = np.concatenate([part.time_ratios for part in parts])
    return np.array([succeeded.mean(), np.mean(succeeded / ratios.clip(1))])


def after_each_step(world: World, notice: Callable[[], object]) -> None:
    step = world.step

    def noticed(*arguments: Any) -> None:
        step(*arguments)
        notice()

    world.step = noticed


def model_of(number: int) -> str:
    """The two small robots take turns."""
    return MODELS[number % len(MODELS)]
