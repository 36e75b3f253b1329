"""The simulator beside Enki, in the same arenas and with the same reflex, by processor time.

Enki steps one robot with 8 sensors. Ours reads 16 sensors, and its time includes placing the robots.
"""

import subprocess
import time
import timeit
from collections.abc import Callable
from pathlib import Path
from typing import Any

import click
import numpy as np

import khepera
from khepera.settings import Arena
from tools.cases.robots import MODELS, Robot
from tools.jobs import new_file
from tools.manual import Rows, table
from tools.speed.measuring import UNIT

_REFLEX_STEPS = 100  # of a trial, as in enki.cpp
_BLOCKED = 160  # what a Khepera I reads at the 30 mm of the reflex in enki.cpp


@table
def simulator() -> Rows:
    """Millions of robot steps a second. It needs g++ and Debian's libenki-dev."""
    program = new_file()
    subprocess.run(["g++", "-O3", Path(__file__).with_name("enki.cpp"), "-o", program, "-lenki"], check=True)
    arenas = {"`corner`": khepera.load_arena("corner"), "`posts`": khepera.load_arena("posts"), "100 posts": _forest()}
    yield "arena", "200 robots", "5,000 robots", "Enki"
    for name, arena in arenas.items():
        rates = _reflex_rate(arena, 200), _reflex_rate(arena, 5000), _enki_rate(program, arena)
        yield name, *(f"{rate / 1e6:.2g}" for rate in rates)


def _cpu_time(call: Callable[[], Any]) -> float:
    return min(timeit.repeat(call, timer=time.process_time, number=1, repeat=7))


def _forest() -> Arena:
    posts = [{"x": x, "y": y, "radius": 20} for x in range(100, 2000, 200) for y in range(100, 2000, 200)]
    return khepera.load_arena({"size": [2000, 2000], "lamp": {"x": 1000, "y": 1000, "power": 5}, "posts": posts})


def _reflex_rate(arena: Arena, trials: int) -> float:
    robot, speeds, seen = Robot(UNIT, MODELS[0]), np.full((trials, 2), 1000.0), []

    def drive() -> None:
        world = robot.world(arena, trials, 0)
        for _ in range(_REFLEX_STEPS):
            near = world.proximity.T > _BLOCKED
            seen.append(near[1] | near[2] | near[3] | near[4])
            speeds[:, 0] = np.where(seen[-1], -1000, 1000)
            world.step(speeds, 0.1)

    rate = trials * _REFLEX_STEPS / _cpu_time(drive)
    _check_drove("our simulator", float(np.mean(seen)))
    return rate


def _enki_rate(program: Path, arena: Arena) -> float:
    numbers = [*np.max(arena.corners, axis=0), *(n for post in arena.posts for n in (post.x, post.y, post.radius))]
    outputs = [subprocess.check_output([program, *map(str, numbers)]).split() for _ in range(3)]
    rate, seeing = max(tuple(map(float, output)) for output in outputs)
    _check_drove("Enki", seeing)
    return rate


def _check_drove(name: str, seeing: float) -> None:
    if not 0 < seeing < 0.9:
        raise click.ClickException(f"The robot in {name} saw an obstacle in {seeing:.0%} of its steps.")
