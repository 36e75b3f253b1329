"""The experiments of benchmark_places.py. Each takes a case and returns results by label."""

import contextlib
import dataclasses
import functools
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import arenas
import numpy as np
from scenarios import MODELS
from teacher import Teacher

import khepera
from khepera.agents.loading import hand_written_beside
from khepera.agents.runner import Runner
from khepera.evaluation.judges import MAX_STEPS_AMONG_WALLS
from khepera.evaluation.results import score_of
from khepera.evaluation.trials import run_trials
from khepera.ports.protocol_sim import Serial
from khepera.settings import Arena, Settings
from khepera.sim.emulator import Emulator
from khepera.sim.wire import Wire
from khepera.sim.world import ARRIVAL_GAP, World, build_unit
from learning.slam.readings import alignment

LOG_FOLDER = "KHEPERA_BENCHMARK_LOGS"
TRIALS = 50
_WORN_WHEELS = {"mismatch": 0.05, "base_error": 0.05}
_NO_MAP = {"places": {"learn": False}}


class Result(NamedTuple):
    success: float
    sct: float = np.nan
    error: float = np.nan  # mm: of the recovered path, or from the point that the robot was sent to
    steps: float = np.nan  # of the logs


class Recording(NamedTuple):
    log: khepera.Log
    path: np.ndarray  # the true one, as complex numbers


@dataclasses.dataclass(frozen=True)
class Case:
    """One unit in one generated arena. The numbers run through both models and every kind of arena."""

    number: int
    tables: str | None = None  # the folder of the Evorobot samples, to read a Khepera I's sensors from
    kind: str = ""
    swapped: bool = False
    lamp: bool = True
    scale: float = 1.0
    model: str = ""

    def settings(self, *more: Any) -> Settings:
        model = self.model or MODELS[0 if self.tables else self.number % 2]
        return khepera.load_settings(
            {"robot": {"wheels": _WORN_WHEELS | {"swapped": self.swapped}}}, *more, model=model
        )

    @functools.cache  # noqa: B019 - the cases are few
    def arena(self, door_moved: bool = False) -> Arena:
        if self.kind == "corner":
            return khepera.load_arena(self.kind)
        kind = self.kind or arenas.KINDS[self.number // 2 % len(arenas.KINDS)]
        arena = arenas.arena(self.number, kind, self.settings().robot.radius, door_moved=door_moved, scale=self.scale)
        return arena if self.lamp else type(arena)(**{key: getattr(arena, key) for key in _WITHOUT_LAMP})

    @property
    def world_class(self) -> type[World]:
        if not self.tables:
            return World
        from table_world import table_world

        return table_world(Path(self.tables))

    def world(self, arena: Arena | None = None) -> World:
        return self.world_class(
            arena or self.arena(), build_unit(self.settings().robot, self.number), TRIALS, self.number
        )

    def record(
        self,
        steps: int | None = 4500,
        *settings: Any,
        keys: Callable[[World], Callable[[], str]] | None = None,
        seed: int = 0,
    ) -> Recording:
        """Through the real driver and loop. A case's plain recording is made once in a run of the benchmark."""
        name = f"{dataclasses.replace(self, tables=self.tables and 'real')}-{steps}-{settings}-{seed}"
        out = Path(os.environ[LOG_FOLDER], "".join(filter(str.isalnum, name)) + (keys.__name__ if keys else ""))
        if not out.exists():
            chosen, port, path = self.settings(*settings), Serial(), []
            emulator = Emulator(self.arena(), chosen, self.number, clock=None, world=self.world_class)
            emulator.world.restart(self.number + seed)
            port.port, port.wire = "emulator", Wire(emulator, chosen.line, self.number)
            pressed = keys(emulator.world) if keys else str

            def note_pose() -> str:
                typed = pressed()
                path[watched[0].steps :] = [complex(*emulator.world.positions[0])]
                return typed

            watched: list = []
            connection = khepera.Connection(
                port, unpaced=True, keys=note_pose, watcher=lambda tally: contextlib.nullcontext(watched.append(tally))
            )
            khepera.collect(connection, out, steps=steps, seed=self.number + seed, settings=chosen)
            np.save(f"{out}.npy", path[:steps])
        return Recording(khepera.load_log(out), np.load(f"{out}.npy"))

    def score(self, policy: khepera.Policy, arena: Arena | None = None, error: float = np.nan) -> Result:
        score = score_of(run_trials(khepera.load_agent(policy), self.world(arena)))
        return Result(score.success, score.sct, error)

    def learned(self, *recordings: Recording, settings: Settings | None = None) -> Result:
        policy = khepera.train([one.log for one in recordings], settings=settings)
        steps = sum(len(one.log) for one in recordings)
        return self.score(policy, error=frame_of(policy, *recordings)[2])._replace(steps=steps)


_WITHOUT_LAMP = ("size", "outline", "posts", "walls", "blocks")


def frame_of(policy: khepera.Policy, *recordings: Recording) -> tuple[complex, complex, float]:
    """The turn and shift from the map's frame to the arena's, and the RMS error of the mapped path after them."""
    arena_map = khepera.load_agent(policy).arena_map
    if not arena_map:
        return 1, 0, np.inf
    points = arena_map.path[:, 2] + 1j * arena_map.path[:, 3]
    true = np.array([recordings[int(number)].path[int(row)] for number, row in arena_map.path[:, :2]])
    angle, shift = alignment(points, true)
    return np.exp(1j * angle), shift, float(np.sqrt(np.mean(np.abs(points * np.exp(1j * angle) + shift - true) ** 2)))


def controllers(case: Case) -> dict[str, Result]:
    recording = case.record()
    policy = khepera.train(recording.log)
    return {
        "kohonen, with its map": case.score(policy, error=frame_of(policy, recording)[2]),
        "kohonen, reflexes alone": case.score(khepera.train(recording.log, settings=case.settings(_NO_MAP))),
        **{name: case.score(hand_written_beside(policy, name)) for name in ("hand-written", "bug")},
    }


def lengths(case: Case) -> dict[str, Result]:
    return {"until the map is whole": case.learned(case.record(None)), "4,500 steps": case.learned(case.record())}


def large(case: Case) -> dict[str, Result]:
    larger = {f"{times} times the area": dataclasses.replace(case, scale=times**0.5) for times in (4, 8)}
    return {label: one.learned(one.record(None)) for label, one in larger.items()}


def course(case: Case) -> dict[str, Result]:
    case = dataclasses.replace(case, kind=arenas.COURSE)
    recording = case.record(9000)
    bug = hand_written_beside(khepera.train(recording.log, settings=case.settings(_NO_MAP)), "bug")
    return {"kohonen, with its map": case.learned(recording), "bug": case.score(bug)}


def changes(case: Case) -> dict[str, Result]:
    log = case.record().log
    policies = {"map": khepera.train(log), "reflexes alone": khepera.train(log, settings=case.settings(_NO_MAP))}
    changed = {
        "a door moved": case.arena(door_moved=True),
        "another arena": Case(case.number + 502, case.tables).arena(),
    }
    return {
        f"{change}: {name}": case.score(policy, arena)
        for change, arena in changed.items()
        for name, policy in policies.items()
    }


def _carrying(world: World) -> Callable[[], str]:
    """A person who pauses three times, and puts the robot somewhere else."""
    calls = iter(range(1 << 30))

    def keys() -> str:
        call = next(calls)
        if call % 1200 == 1101:
            world.scatter(0)
        return " " if call % 1200 in (1100, 1102) else ""

    return keys


def awkward_logs(case: Case) -> dict[str, Result]:
    plain, swapped = case.record(), dataclasses.replace(case, swapped=True)
    other = Case(case.number + 502, case.tables).record(3000)
    return {
        "carried three times, in pauses": case.learned(case.record(keys=_carrying)),
        "two logs of 2,250 steps": case.learned(case.record(2250, seed=1), case.record(2250, seed=2)),
        "with a log of another arena": case.learned(plain, other),
        "no counters": case.learned(plain._replace(log=dataclasses.replace(plain.log, counters=None))),
        "motors swapped": swapped.learned(swapped.record()),
        "9,000 steps of the random walk alone": case.learned(case.record(9000, {"collect": {"explorer": "held"}})),
    }


def _teaching(world: World) -> Callable[[], str]:
    return Teacher(world, 0, too_near=20.0)


def rewards(case: Case) -> dict[str, Result]:
    """The paper's own reward, in its bare arena and among walls, and a person's marks."""
    sparse, bare = case.settings("genov", {"method": "kohonen"}), dataclasses.replace(case, kind="corner")
    marks = case.settings({"task": {"reward_from": "marks"}})
    return {
        "`--config genov`, in `corner`": bare.learned(bare.record(45_000, "genov"), settings=sparse),
        "the same reward, from the default log": case.learned(case.record(), settings=sparse),
        "marks alone": case.learned(case.record(keys=_teaching), settings=marks),
    }


def _drive(agent: khepera.Agent, world: World, each_step: Callable[[int, Runner, np.ndarray], np.ndarray]) -> None:
    """Until `each_step`, which gets the step, the runner and which robots say that they are done, has ended all."""
    runner, speeds = Runner(agent, len(world.bodies)), np.zeros((len(world.bodies), 2), np.int32)
    for step in range(2 * MAX_STEPS_AMONG_WALLS):
        counters = np.rint(world.bodies["counter"]).astype(np.int32)
        decision = runner.act(runner.perceive(world.proximity.copy(), world.light.copy(), speeds, counters))
        going = ~each_step(step, runner, decision.done)
        if not going.any():
            return
        speeds = decision.speeds[going]
        if not going.all():
            world.keep(going)
            runner.keep(going)
        world.step(speeds * agent.dialect.pulses_per_second, agent.metadata.period)


def carried_off(case: Case) -> dict[str, Result]:
    """Each robot is put somewhere else after 40 steps, with no gap to say so."""
    world, taken = case.world(), np.full(TRIALS, np.inf)
    running, shortest = np.arange(TRIALS), np.ones(TRIALS)

    def each_step(step: int, runner: Runner, done: np.ndarray) -> np.ndarray:
        nonlocal running, shortest
        if step == 40:
            world.scatter()
            shortest = world.ways_to_lamp() / runner.agent.policy.stride
        if step <= 40:
            return np.zeros(TRIALS, bool)
        arrived = world.lamp_gaps() < ARRIVAL_GAP
        ended = arrived | world.bodies["touched"] | (step == 40 + MAX_STEPS_AMONG_WALLS)
        taken[running[arrived]], running = step - 40, running[~ended]
        return ended

    _drive(khepera.load_agent(khepera.train(case.record().log)), world, each_step)
    return {"carried off without notice": Result(np.isfinite(taken).mean(), np.mean((shortest / taken).clip(max=1)))}
