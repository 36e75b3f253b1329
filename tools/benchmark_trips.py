"""Sends the robot to points and to the lamp in arenas that have changed since training, and prints a Markdown table.

    python tools/benchmark_trips.py [CASE...] [--logs N] [--model MODEL]

A trip is right if arrival is announced within 50 mm of the point or 200 mm of the lamp, with nothing touched. It is
false if that is announced over 100 mm from the point, or with the rim over 200 mm from the lamp.
"""

import os

os.environ["OPENBLAS_NUM_THREADS"] = "1"  # The logs are spread over the cores instead.

import dataclasses
import functools
import tempfile
import time
from collections import Counter
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from typing import Any, NamedTuple

import click
import msgspec
import numpy as np
import place_studies as studies
from scenarios import HELD_OUT

import khepera
from khepera.agents.runner import Runner
from khepera.errors import MismatchError, SettingsError, TrainingError
from khepera.sim.geometry import Geometry
from khepera.sim.world import ARRIVAL_GAP, World, build_unit
from khepera.tables import percent

_STEPS, _ROBOTS, _POINTS = 2400, 3, 2  # four minutes; and the trips of a log, to each point and in all
_THERE = 25.0  # mm from a point at which the shortest way ends
_ROOM = 12.0  # mm between a wall and the rim of a robot that stands on a point
Table = dict[str, Any]


class Trip(NamedTuple):
    verdict: str
    sct: float = 0.0


def _lamp_moved(arena: Table, moved: Table, random: np.random.Generator) -> Table:
    """To the other side, which is the move that is hardest to tell from the robot's own."""
    geometry = Geometry(khepera.load_arena(arena))
    spots = random.uniform(geometry.low, geometry.high, (3000, 2))
    spots, opposite = spots[geometry.clearances(spots) > 40], geometry.low + geometry.high
    x, y = spots[np.hypot(*(spots - opposite + [arena["lamp"]["x"], arena["lamp"]["y"]]).T).argmin()].tolist()
    return arena | {"lamp": arena["lamp"] | {"x": x, "y": y}}


def _sunlit(arena: Table, moved: Table, random: np.random.Generator) -> Table:
    geometry = Geometry(khepera.load_arena(arena))
    x, y = ((3 * (geometry.low + geometry.high) - 4 * np.array([arena["lamp"]["x"], arena["lamp"]["y"]])) / 4).tolist()
    x, y = np.clip([x, y], geometry.low + 120, geometry.high - 120).tolist()
    patch = {"x": x, "y": y, "size": [200, 200], "counts": 450, "direction": random.uniform(0, 360)}
    return arena | {"sun_patches": [patch]}


def _flawed(arena: Table, moved: Table, random: np.random.Generator) -> Table:
    solids = {
        kind: [one | {"reflectance": random.uniform(0.4, 1.25)} for one in arena[kind]] for kind in ("walls", "blocks")
    }
    daylight = {"counts": 20, "direction": random.uniform(0, 360)}
    return arena | solids | {"daylight": daylight, "reflected_light": 0.15, "tether": {"x": 350, "y": 300}}


def _carried(arena: Table, moved: Table, random: np.random.Generator) -> Table:
    return arena | {"events": [{"at": at, "carry": "anywhere"} for at in (6, 20)]}


class Study(NamedTuple):
    change: Callable[[Table, Table, np.random.Generator], Table] = lambda arena, moved, random: arena
    lit: bool = True
    to_lamp: bool = False
    later_leg: bool = False  # Only the second leg of a tour counts, which starts localised.
    shut_in: bool = False  # No way leads to the point.


def _door_moved(arena: Table, moved: Table, random: np.random.Generator) -> Table:
    return moved


def _door_shut(arena: Table, moved: Table, random: np.random.Generator) -> Table:
    return arena | {kind: [*arena[kind], *moved[kind]] for kind in ("walls", "blocks")}


STUDIES = {
    "lit": Study(),
    "dark": Study(lit=False),
    "later-leg-lit": Study(later_leg=True),
    "later-leg-dark": Study(lit=False, later_leg=True),
    "daylight-and-flaws": Study(_flawed),
    "lamp-off": Study(lambda arena, moved, random: arena | {"lamp": None}),
    "lamp-moved": Study(_lamp_moved),
    "carried": Study(_carried),
    "door-moved-lit": Study(_door_moved),
    "door-moved-dark": Study(_door_moved, lit=False),
    "door-shut-dark": Study(_door_shut, lit=False, shut_in=True),
    "to-lamp": Study(to_lamp=True),
    "to-lamp-flaws": Study(_flawed, to_lamp=True),
    "to-lamp-sun": Study(_sunlit, to_lamp=True),
    "to-lamp-moved": Study(_lamp_moved, to_lamp=True),
    "to-lamp-door-moved": Study(_door_moved, to_lamp=True),
}


@functools.cache
def _trained(case: studies.Case) -> tuple[khepera.Policy, complex, complex]:
    recording = case.record()
    policy = khepera.train(recording.log)
    return policy, *studies.frame_of(policy, recording)[:2]


def trips(case: studies.Case, study: Study, seconds: list[float]) -> list[Trip]:
    """Empty where the robot refuses the arena as symmetric, or where a shut door shuts nothing in."""
    case, found = dataclasses.replace(case, lamp=study.lit), []
    try:
        policy, turn, shift = _trained(case)
    except TrainingError:
        return [Trip("no map")] * _ROBOTS * _POINTS
    random, unit = np.random.default_rng(case.number), build_unit(case.settings().robot, case.number)
    tables = (msgspec.to_builtins(case.arena(moved), enc_hook=float) for moved in (False, True))
    arena = khepera.load_arena(study.change(*tables, random))
    for point in range(_POINTS):
        agent, world = khepera.load_agent(policy), World(arena, unit, _ROBOTS, _POINTS * case.number + point)
        if study.to_lamp:
            found += _driven(agent, world, [], seconds)
            continue
        world.scatter(0)
        spots = random.uniform(world.geometry.low, world.geometry.high, (200, 2))
        room = (
            np.minimum(world.geometry.clearances(spots), Geometry(case.arena(False)).clearances(spots)) - world.radius
        )
        spots = [spot for spot in spots[room > _ROOM][:12] if np.isinf(world.ways_to(spot, 0)).all() == study.shut_in]
        goals = [complex(*spot) for spot in spots[: 1 + study.later_leg]]
        try:
            if goals:
                agent.go_to([((place := (goal - shift) / turn).real, place.imag) for goal in goals])
                found += _driven(agent, world, goals, seconds)
        except SettingsError:
            found += [Trip("refused")] * _ROBOTS
        except MismatchError as error:
            found += [] if "looks the same" in str(error) else [Trip("refused")] * _ROBOTS
    return found


def _driven(agent: khepera.Agent, world: World, goals: list[complex], seconds: list[float]) -> list[Trip]:
    """Each robot alone would decide as it does here. The time of a step is noted once only one is left."""

    def shortest(goal: complex) -> np.ndarray:
        way = world.ways_to([goal.real, goal.imag], _THERE - world.radius) if goals else world.ways_to_lamp()
        return way / agent.policy.stride

    runner, speeds, found = Runner(agent, _ROBOTS), np.zeros((_ROBOTS, 2), np.int32), []
    legs = [{"leg": 0, "steps": 0, "best": best, "took": 0, "touched": False} for best in shortest((goals or [0j])[0])]
    while legs:
        counters, began = np.rint(world.bodies["counter"]).astype(np.int32), time.process_time()
        decision = runner.act(runner.perceive(world.proximity.copy(), world.light.copy(), speeds, counters))
        seconds += [time.process_time() - began] * (len(legs) == 1)
        going = ~decision.done & np.array([leg["steps"] < _STEPS for leg in legs])
        for robot, leg in enumerate(legs):
            leg["steps"], leg["touched"] = leg["steps"] + 1, leg["touched"] or world.bodies["touched"][robot]
            miss = abs(complex(*world.positions[robot]) - goals[leg["leg"]]) if goals else world.lamp_gaps()[robot]
            leg["took"] = leg["took"] or leg["steps"] * (not goals and miss < ARRIVAL_GAP)
            if decision.reached[robot]:
                right, false = (50, 100) if goals else (200, 200)
                verdict = "false" if miss > false else "wide" if miss > right or leg["touched"] else "right"
                if verdict == "false" or not going[robot]:
                    found.append(
                        Trip(verdict, min(leg["best"] / (leg["took"] or leg["steps"]), 1) * (verdict == "right"))
                    )
                if going[robot]:
                    leg |= {"leg": 1, "steps": 0, "best": shortest(goals[1])[robot], "touched": False}
            elif not going[robot]:
                found.append(Trip(str(decision.outcomes[robot]) if decision.done[robot] else "timed out"))
        legs, speeds = [leg for leg, on in zip(legs, going, strict=True) if on], decision.speeds[going]
        if not going.all():
            world.keep(going)
            runner.keep(going)
        if legs:
            world.step(speeds * agent.dialect.pulses_per_second, agent.metadata.period)
    return found


def _all_of(names: tuple[str, ...], case: studies.Case) -> tuple[list[list[Trip]], list[float]]:
    seconds: list[float] = []
    return [trips(case, STUDIES[name], seconds) for name in names], seconds


@click.command(help=__doc__)
@click.argument("chosen", nargs=-1, type=click.Choice(list(STUDIES)))
@click.option("--logs", default=24, show_default=True)
@click.option("--first", default=HELD_OUT, help="The first case. While changing a setting, stay below the default.")
@click.option("--model", default="", help="Take this robot, in place of the Khepera I and II in turn.")
def main(chosen: tuple[str, ...], logs: int, first: int, model: str) -> None:
    names, cases = chosen or tuple(STUDIES), [studies.Case(first + number, model=model) for number in range(logs)]
    with tempfile.TemporaryDirectory() as folder, ProcessPoolExecutor() as pool:
        os.environ.setdefault(studies.LOG_FOLDER, folder)
        results, seconds = zip(*pool.map(functools.partial(_all_of, names), cases), strict=True)
    click.echo(f"| case | trips | right | false | blocked | lost | other | SCT |\n|{' --- |' * 8}")
    for name, parts in zip(names, zip(*results, strict=True), strict=True):
        if found := [trip for part in parts for trip in part]:
            verdicts = Counter(trip.verdict for trip in found)
            right, *counts = (verdicts[verdict] for verdict in ("right", "false", "blocked", "lost"))
            cells = name, len(found), percent(right / len(found)), *counts, len(found) - right - sum(counts)
            click.echo(f"| {' | '.join(map(str, cells))} | {np.mean([trip.sct for trip in found]):.2f} |")
    median, most = 1000 * np.percentile(np.concatenate(seconds), [50, 99])
    click.echo(f"\nA decision takes {median:.2f} ms at the median, and {most:.1f} ms at the 99th percentile.")


if __name__ == "__main__":
    main()
