"""A Khepera IV on tables without walls."""

import contextlib
import functools
import random

import click

import khepera
from khepera.errors import RobotError
from tools.cases.robots import Robot
from tools.jobs import gather, new_file
from tools.manual import Rows, table


class Reckless(khepera.Controller):
    """Holds random speeds for random times, backwards too, and heeds no sensor."""

    def __init__(self, seed: int) -> None:
        self._random, self._speeds = random.Random(seed), (0, 0)

    def act(self, observation: khepera.Observation) -> tuple[int, int]:
        if self._random.random() < 0.08:
            left, right = self._random.choices([1200, 1200, 1200, 600, 100, 0, -100, -1200], k=2)
            self._speeds = left, self._random.choice([left, left, right, -left])
        return self._speeds


TABLES = {
    "pale": {"size": [900, 700]},
    "dark": {"size": [900, 700], "reflectance": 0.08},
    "with a dark mat": {"size": [900, 700], "patches": [{"x": 250, "y": 350, "size": [500, 700], "reflectance": 0.15}]},
    "L-shaped": {"outline": [[0, 0], [1000, 0], [1000, 450], [500, 450], [500, 900], [0, 900]], "reflectance": 0.4},
    "with posts": {"size": [900, 700], "posts": [{"x": x, "y": y, "radius": 30} for x, y in ((170, 170), (600, 500))]},
}
_LATE = {"robot": {"wheels": {"delayed": True}}}
_FAST, _SLOW = {"top_speed": 800, "period": 0.02}, {"top_speed": 800, "period": 1}
_DRIVERS = {  # the share of --steps that each gets, whether it is reckless, and its settings
    "The explorer": (1, False, ()),
    "The explorer, with `edges = false`": (0.03, False, ({"edges": False},)),
    "The explorer, with wheels a step late": (1, False, (_LATE,)),
    "Random speeds": (1, True, ()),
    "Random speeds, with wheels a step late": (1, True, (_LATE,)),
    "The same at 800 mm/s and a period of 20 ms": (0.4, True, (_LATE, _FAST)),
    "The same at a period of 1 s": (0.15, True, (_LATE, _SLOW)),
}


def _falls(steps: int, seed: int) -> dict[str, tuple[bool, int]]:
    """Whether the robot fell, and the steps that it took."""
    robot, results = Robot(seed, "khepera4"), {}
    layout = list(TABLES.values())[seed % len(TABLES)]
    arena = khepera.load_arena(layout | {"walled": False, "lamp": {"x": 60, "y": 60}})
    for label, (share, reckless, changes) in _DRIVERS.items():
        (connection, world), log = robot.connect(*changes, arena=arena), new_file()
        options = {"steps": round(share * steps), "settings": robot.settings(*changes)}
        with contextlib.suppress(RobotError):
            if reckless:
                khepera.drive(Reckless(seed), connection, log=log, **options)
            else:
                khepera.collect(connection, log, seed=seed, **options)
        results[label] = bool(world.bodies["fallen"][0]), len(khepera.load_log(log))
    return results


@table
@click.option("--runs", default=10, help="For each row. The five tables take turns.")
@click.option("--steps", default=10_000, help="Of the longest runs.")
def edges(runs: int, steps: int) -> Rows:
    """Falls from tables that are pale, dark, with a dark mat, L-shaped and with posts."""
    yield "driver", "steps", "falls"
    for label, results in gather(functools.partial(_falls, steps), range(runs)).items():
        falls, taken = map(sum, zip(*results, strict=True))
        yield label, f"{taken:,}", falls
