"""The Khepera of Enki, a simulator from EPFL. It needs g++ and Debian's libenki-dev.

It is an outside check: no setting may be chosen on it.
"""

import contextlib
import ctypes
import functools
import math
import subprocess
import tempfile
import weakref
from pathlib import Path

import click
import numpy as np

import khepera
from khepera.settings import Arena
from khepera.sim import geometry
from khepera.sim.serving import PtyServer
from khepera.sim.world import World
from tools.cases.robots import InPreset

RADIUS = 26.0  # mm, of Enki's Khepera
_FULL_SCALE = 1023  # Enki's own readings go on to 1,200.


@functools.cache
def _library() -> ctypes.CDLL:
    with tempfile.TemporaryDirectory() as folder:
        source, built = Path(__file__).with_suffix(".cpp"), Path(folder, "enki.so")
        try:
            subprocess.run(["g++", "-O1", "-shared", "-fPIC", source, "-lenki", "-o", built], check=True)
        except (OSError, subprocess.CalledProcessError) as error:
            raise khepera.KheperaError("Cannot build against Enki. Install g++ and libenki-dev.") from error
        library = ctypes.CDLL(str(built))
    pointer = ctypes.c_void_p
    library.build.argtypes, library.build.restype = [pointer, ctypes.c_int, pointer, ctypes.c_int], pointer
    library.step.argtypes = [pointer, pointer, ctypes.c_double, ctypes.c_uint]
    library.demolish.argtypes = [pointer]
    return library


class EnkiWorld(World):
    """A `World` whose motion, contacts, counters and proximity readings are Enki's.

    It takes the arena's outline, walls, blocks and posts, and none of its flaws or events. Enki has no light
    sensors, so there is no lamp, and the light readings are those of a dark room.
    """

    def __init__(self, arena: Arena, unit: np.ndarray, count: int = 1, seed: int = 0) -> None:
        self.contacts = np.zeros(count, int)  # the steps in which each robot has touched something
        self._state, self._built_from = np.zeros(14), None
        unit = unit.copy()
        unit["radius"] = RADIUS
        plan = {key: getattr(arena.fitted_to(RADIUS), key) for key in ("size", "outline", "walls", "blocks", "start")}
        posts = [post for post in arena.fitted_to(RADIUS).posts if not getattr(post, "speed", 0)]
        super().__init__(Arena(**plan, posts=posts), unit, count, seed)

    def step(self, pulses_per_second: np.ndarray, seconds: float) -> None:
        state, scene, enki = self._state, self._scene(), _library()
        for robot, body in enumerate(self.bodies):
            heading, mm_per_pulse = body["heading"], body["mm_per_pulse"]
            state[:5] = body["x"], body["y"], heading, *(pulses_per_second[robot] * mm_per_pulse)
            enki.step(scene, state.ctypes.data, seconds, int(self._random.integers(2**31)))
            body["x"], body["y"] = state[:2]
            body["heading"] += math.remainder(state[2] - heading, math.tau)
            self.proximity[robot] = np.rint(state[6:]).clip(0, _FULL_SCALE)
            if seconds:
                body["speed"], body["touched"] = state[3:5] / mm_per_pulse, state[5]
                body["counter"] += body["speed"] * seconds
                self.contacts[robot] += body["touched"]
        self.light[:] = np.rint(self._random.normal(self.bodies["dark"], self.bodies["light_noise"][:, None]))

    def sense(self) -> None:
        self.step(np.zeros((len(self.bodies), 2)), 0.0)

    def keep(self, robots: np.ndarray) -> None:
        super().keep(robots)
        self.contacts = self.contacts[robots]

    def _scene(self) -> int:
        if self._built_from is not self.geometry:
            rows = self.geometry.surfaces
            is_face = (rows[:, geometry.RADIUS] == 0) & (rows[:, :2] != rows[:, 2:4]).any(axis=1)
            faces, posts = rows[is_face, :4].copy(), rows[rows[:, geometry.RADIUS] > 0, 2:5].copy()
            self._built = _library().build(faces.ctypes.data, len(faces), posts.ctypes.data, len(posts))
            self._built_from = self.geometry
            weakref.finalize(self, _library().demolish, self._built)
        return self._built


@click.command()
@click.argument("arena")
@click.option("--seed", default=0, show_default=True)
def enki(arena: str, seed: int) -> None:
    """Serve Enki's Khepera in ARENA, and print its port. The commands take that with --unpaced."""
    try:
        emulator, port = InPreset(seed, "khepera1", on_enki=True, preset=arena).emulator()
    except khepera.KheperaError as error:
        raise click.ClickException(str(error)) from error
    server = PtyServer(port.wire)
    click.echo(server.port)
    with contextlib.suppress(KeyboardInterrupt):
        server.serve()
    (x, y), contacts = emulator.world.positions[0], emulator.world.contacts[0]
    click.echo(f"It ended at ({x:.0f}, {y:.0f}), after {contacts} steps in contact.")
