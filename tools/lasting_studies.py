"""The experiments of benchmark_places.py on maps that are the user's plan, or that are kept up to date."""

import dataclasses
import os
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from msgspec.structs import asdict, replace
from place_studies import LOG_FOLDER, Case, Result, frame_of

import khepera
from khepera.errors import MismatchError, SettingsError
from khepera.ports.protocol_sim import Serial
from khepera.settings import Arena
from khepera.settings.arena import Block
from khepera.settings.values import Table
from khepera.sim.emulator import Emulator
from khepera.sim.geometry import Geometry
from khepera.sim.wire import Wire

_WEEKS, _PLACES, _TRIPS = 10, 3, 6  # The trips are those of one week, or on one plan.
_RIGHT_WITHIN, _MOST_STEPS = 50.0, 2400
_BOX, _PASSAGE = 60.0, 115.0  # mm: the side of a box, and the room that is left round it


def scaled(value: Any, factor: float, key: str = "") -> Any:
    """An arena that was measured wrongly."""
    if isinstance(value, Table):
        return replace(value, **{name: scaled(inner, factor, name) for name, inner in asdict(value).items()})
    if isinstance(value, list | tuple):
        return type(value)(scaled(item, factor, key) for item in value)
    return factor * value if key in ("x", "y", "size", "outline", "start", "end") and value is not None else value


def _spots(random: np.random.Generator, clearance: float, *arenas: Arena) -> np.ndarray:
    """Random points that have this much room in each of the arenas."""
    points = random.uniform(0, np.max(arenas[0].corners, axis=0), (2000, 2))
    return points[np.all([Geometry(arena).clearances(points) > clearance for arena in arenas], axis=0)] @ [1, 1j]


def _miss(
    case: Case, policy: khepera.Policy, arena: Arena, to: Any, goal: complex, seed: int, log: Path | None
) -> float:
    """Of one `run --to` from an unknown start. It is infinite if the robot touched something, or never arrived."""
    settings, port = case.settings(), Serial()
    emulator = Emulator(arena, settings, case.number, clock=None, world=case.world_class)
    emulator.world.restart(seed)
    port.port, port.wire = "emulator", Wire(emulator, settings.line, seed)
    try:
        tally = khepera.run(policy, khepera.Connection(port, unpaced=True), to=to, steps=_MOST_STEPS, log=log)
    except (MismatchError, SettingsError):
        return np.inf
    is_clean = tally.outcome == "arrived" and not emulator.world.bodies["touched"][0]
    return abs(complex(*emulator.world.positions[0]) - goal) if is_clean else np.inf


def _result(misses: list[float]) -> Result:
    return Result(np.mean(np.array(misses) < _RIGHT_WITHIN), error=np.median(misses))


def plans(case: Case) -> dict[str, Result]:
    """A refused plan counts as trips that failed. A dark arena that looks the same when turned round is left out."""
    results, random = {}, np.random.default_rng(case.number)
    for label, one in {"lit": case, "dark": dataclasses.replace(case, lamp=False)}.items():
        arena, factor = one.arena(), float(random.choice([0.99, 1.01]))
        goals = _spots(random, 2 * case.settings().robot.radius, arena)[:_TRIPS].tolist()
        try:
            policy = khepera.train(one.record(900).log, arena=scaled(arena, factor))
            if khepera.load_agent(policy).arena_map.grid.is_ambiguous:
                continue
            misses = [_miss(one, policy, arena, (to.real, to.imag), to, n, None) for n, to in enumerate(goals)]
        except MismatchError:
            misses = [np.inf]
        results[f"a plan that is 1% off, 900 steps, {label}"] = _result(misses)
    return results


def _rebuilt(case: Case, places: np.ndarray, random: np.random.Generator) -> Iterator[Arena]:
    """Each week a box is put down or taken away, or else a door or block moves, and later moves back."""
    layouts, moved, boxes = (case.arena(), case.arena(door_moved=True)), False, []
    while True:
        furnished = [replace(layout, blocks=[*layout.blocks, *boxes]) for layout in layouts]
        spots = _spots(random, _PASSAGE + _BOX / 2, *furnished)
        spots = spots[
            np.abs(spots[:, None] - [*places, *(complex(at.x, at.y) for at in layouts[0].lamps)]).min(axis=1) > 2 * _BOX
        ]
        change = random.choice(["move", *["add"] * bool(len(spots)), *["remove"] * bool(boxes)])
        if change == "add":
            boxes = [*boxes, Block(x=spots[0].real, y=spots[0].imag, size=(_BOX, _BOX))]
        moved, boxes = moved ^ (change == "move"), boxes[int(change == "remove") :]
        yield replace(layouts[moved], blocks=[*layouts[moved].blocks, *boxes])


def weeks(case: Case) -> dict[str, Result]:
    """Each week's trips are scored before the map is brought up to date from their logs. Half the arenas are dark."""
    case = dataclasses.replace(case, lamp=case.number % 4 < 2)
    recording, random = case.record(), np.random.default_rng(case.number)
    first = khepera.train(recording.log)
    turn, shift, _ = frame_of(first, recording)
    if not (arena_map := khepera.load_agent(first).arena_map) or arena_map.grid.is_ambiguous:
        return {}
    places = _spots(random, 2 * case.settings().robot.radius, case.arena(), case.arena(door_moved=True))[:_PLACES]
    names = {f"place {n}": (point.real, point.imag) for n, point in enumerate(((places - shift) / turn).tolist())}
    policy = first = khepera.places(first, add=names).policy
    misses = defaultdict(list)
    for week, arena in zip(range(_WEEKS), _rebuilt(case, places, random), strict=False):
        logs = [Path(os.environ[LOG_FOLDER], f"week-{case.number}-{week}-{trip}.log") for trip in range(_TRIPS)]
        for trip, log in enumerate(logs):
            log.unlink(missing_ok=True)
            errand = arena, f"place {trip % _PLACES}", places[trip % _PLACES], week * _TRIPS + trip
            misses["brought up to date each week"].append(_miss(case, policy, *errand, log))
            misses["the first map, as it was"].append(_miss(case, first, *errand, None))
        policy = khepera.train([log for log in logs if log.exists()], start=policy)
    return {label: _result(values) for label, values in misses.items()}
