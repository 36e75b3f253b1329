"""A map that is kept up to date by `train --from`, while the arena changes week by week."""

from collections import defaultdict
from collections.abc import Iterator

import click
import numpy as np
from msgspec.structs import replace

import khepera
from khepera.errors import MismatchError, SettingsError
from khepera.settings import Arena
from khepera.settings.arena import Block
from khepera.sim.geometry import Geometry
from tools.cases.robots import first_option, model_of
from tools.cases.walled import Walled, frame_of
from tools.jobs import gather, new_file
from tools.manual import Rows, table
from tools.scores.trips import HEADER, STEPS, Trip, judged, row

_WEEKS, _PLACES = 10, 3
_BOX, _PASSAGE = 60.0, 115.0  # mm: the side of a box, and the room that is left round it


def _spots(random: np.random.Generator, clearance: float, *arenas: Arena) -> np.ndarray:
    """Random points that have this much room in each of the arenas."""
    points = random.uniform(0, np.max(arenas[0].corners, axis=0), (2000, 2))
    return points[np.all([Geometry(arena).clearances(points) > clearance for arena in arenas], axis=0)] @ [1, 1j]


def _rebuilt(robot: Walled, places: np.ndarray, random: np.random.Generator) -> Iterator[Arena]:
    """Each week a box is put down or taken away, or else a door or block moves, and later moves back."""
    layouts, moved, boxes = (robot.arena(), robot.arena(door_moved=True)), False, []
    kept_clear = [*places, *(complex(lamp.x, lamp.y) for lamp in layouts[0].lamps)]
    for _ in range(_WEEKS):
        furnished = [replace(layout, blocks=[*layout.blocks, *boxes]) for layout in layouts]
        spots = _spots(random, _PASSAGE + _BOX / 2, *furnished)
        spots = spots[np.abs(spots[:, None] - kept_clear).min(axis=1) > 2 * _BOX]
        change = random.choice(["move", *["add"] * bool(len(spots)), *["remove"] * bool(boxes)])
        if change == "add":
            boxes = [*boxes, Block(x=spots[0].real, y=spots[0].imag, size=(_BOX, _BOX))]
        moved, boxes = moved ^ (change == "move"), boxes[int(change == "remove") :]
        yield replace(layouts[moved], blocks=[*layouts[moved].blocks, *boxes])


def _through_the_weeks(robot: Walled) -> dict[str, list[Trip]]:
    random, first = np.random.default_rng(robot.number), khepera.train(robot.recording.log)
    policy, frame, trips = first, frame_of(first, robot.recording), defaultdict(list)
    places = _spots(random, 2 * robot.settings().robot.radius, robot.arena(), robot.arena(door_moved=True))[:_PLACES]
    for week, arena in enumerate(_rebuilt(robot, places, random) if frame else ()):
        logs = []
        for seed, point in enumerate(map(frame.on_map, places), week * _PLACES):
            connection, world = robot.connect(arena=arena)
            world.restart(seed)
            try:
                khepera.run(policy, connection, to=point, steps=STEPS, log=(log := new_file()))
                logs.append(log)
            except khepera.KheperaError:
                pass  # The trips below count the failure.
            for label, one in {"Brought up to date each week": policy, "The first map, as it was": first}.items():
                try:
                    trips[label] += judged(robot, one, frame, robot.world(arena, 1, seed), [point], is_null=False)
                except (MismatchError, SettingsError):
                    trips[label].append(("refused", 0.0))
        policy = khepera.train(logs, start=policy) if logs else policy
    return trips


@table
@click.option("--arenas", "count", default=4, type=click.IntRange(1))
@first_option
def weeks(count: int, first: int) -> Rows:
    """Each week's trips are scored before the map learns from three runs of that week. Half the arenas are dark."""
    robots = [Walled(number, model_of(number), lit=number % 4 < 2) for number in range(first, first + 3 * count, 3)]
    return [HEADER, *(row(label, parts) for label, parts in gather(_through_the_weeks, robots).items())]
