"""Trips to points and to the lamp, by the judge of `evaluate --to`. The map's frame comes from the true path."""

import dataclasses
import functools
from collections import Counter
from collections.abc import Callable
from typing import Any, NamedTuple

import click
import msgspec
import numpy as np

import khepera
from khepera.errors import MismatchError, SettingsError, TrainingError
from khepera.evaluation import trips as judges
from khepera.evaluation.trials import run_trials
from khepera.settings import Arena
from khepera.sim.geometry import Geometry
from khepera.sim.world import World
from khepera.tables import percent
from tools.cases.robots import first_option, model_of
from tools.cases.walled import Frame, Walled, frame_of, with_other_sensors
from tools.jobs import gather
from tools.manual import Rows, table

STEPS = 2400  # four minutes, for each stop
_POINTS, _STARTS = 2, 3  # in each arena, and for each point
_ROOM = 12.0  # mm between a wall and the rim of a robot that stands on a point
_LENGTHS = ("x", "y", "size", "outline", "start", "end")

Layout = dict[str, Any]  # an arena's keys
Trip = tuple[str, float]  # its outcome and its SCT


def _unchanged(arena: Layout, moved: Layout, random: np.random.Generator) -> Layout:
    return arena


def _lamp_off(arena: Layout, moved: Layout, random: np.random.Generator) -> Layout:
    return arena | {"lamp": None}


def _lamp_moved(arena: Layout, moved: Layout, random: np.random.Generator) -> Layout:
    """To the other side, which is the move that is hardest to tell from the robot's own."""
    geometry = Geometry(khepera.load_arena(arena))
    spots = random.uniform(geometry.low, geometry.high, (3000, 2))
    spots, opposite = spots[geometry.clearances(spots) > 40], geometry.low + geometry.high
    x, y = spots[np.hypot(*(spots - opposite + [arena["lamp"]["x"], arena["lamp"]["y"]]).T).argmin()].tolist()
    return arena | {"lamp": arena["lamp"] | {"x": x, "y": y}}


def _sunlit(arena: Layout, moved: Layout, random: np.random.Generator) -> Layout:
    geometry = Geometry(khepera.load_arena(arena))
    far_side = 0.75 * (geometry.low + geometry.high) - [arena["lamp"]["x"], arena["lamp"]["y"]]
    x, y = np.clip(far_side, geometry.low + 120, geometry.high - 120).tolist()
    patch = {"x": x, "y": y, "size": [200, 200], "counts": 450, "direction": random.uniform(0, 360)}
    return arena | {"sun_patches": [patch]}


def _flawed(arena: Layout, moved: Layout, random: np.random.Generator) -> Layout:
    solids = {
        kind: [one | {"reflectance": random.uniform(0.4, 1.25)} for one in arena[kind]] for kind in ("walls", "blocks")
    }
    daylight = {"counts": 20, "direction": random.uniform(0, 360)}
    return arena | solids | {"daylight": daylight, "reflected_light": 0.15, "tether": {"x": 350, "y": 300}}


def _carried(arena: Layout, moved: Layout, random: np.random.Generator) -> Layout:
    return arena | {"events": [{"at": at, "carry": "anywhere"} for at in (6, 20)]}


def _door_moved(arena: Layout, moved: Layout, random: np.random.Generator) -> Layout:
    return moved


def _door_shut(arena: Layout, moved: Layout, random: np.random.Generator) -> Layout:
    return arena | {kind: [*arena[kind], *moved[kind]] for kind in ("walls", "blocks")}


class Study(NamedTuple):
    label: str
    change: Callable[[Layout, Layout, np.random.Generator], Layout] = _unchanged
    lit: bool = True
    stops: int = 1  # points to visit. With none, the trip is to the lamp.
    shut_in: bool = False  # No way leads to the point.
    on_plan: bool = False  # The map is a plan that is 1% off, and the log has 900 steps.
    is_null: bool = False


STUDIES = {
    "lit": Study("To a point, lit"),
    "null": Study("The same by the wandering null", is_null=True),
    "dark": Study("Dark", lit=False),
    "second-leg-lit": Study("Second leg of a tour, lit", stops=2),
    "second-leg-dark": Study("Second leg of a tour, dark", lit=False, stops=2),
    "plan": Study("On a plan that is 1% off, from 900 steps", on_plan=True),
    "flawed": Study("A flawed table", _flawed),
    "lamp-off": Study("Lamp off", _lamp_off),
    "lamp-moved": Study("Lamp moved to the opposite side", _lamp_moved),
    "carried": Study("Carried off twice without notice", _carried),
    "door-moved-lit": Study("Door or block moved, lit", _door_moved),
    "door-moved-dark": Study("Door or block moved, dark", _door_moved, lit=False),
    "door-shut": Study("Shut in by a door, dark", _door_shut, lit=False, shut_in=True),
    "to-lamp": Study("To the lamp", stops=0),
    "to-lamp-flawed": Study("To the lamp, on a flawed table", _flawed, stops=0),
    "to-lamp-sun": Study("To the lamp, with a patch of sun", _sunlit, stops=0),
    "to-lamp-moved": Study("To the lamp, which has moved", _lamp_moved, stops=0),
    "to-lamp-door-moved": Study("To the lamp, with a door or block moved", _door_moved, stops=0),
}


class _SecondLeg(judges.OnTrips):
    """Both legs must be right. Only the second is timed, since that one starts localised."""

    def __init__(self, world: World, course: judges.Course, steps: int) -> None:
        super().__init__(world, course, steps)
        last, self._began = course.stops[1], np.zeros(len(world.bodies), int)
        self._ways_on = functools.partial(world.ways_to, last.point, last.right_within - world.radius)

    def verdicts(self, running: np.ndarray, step: Any) -> np.ndarray:
        if (begins := step.claims & (self._began[running] == 0)).any():
            self._began[running[begins]], self.to_go[running[begins]] = step.number, self._ways_on()[begins].clip(1)
        return super().verdicts(running, step)

    def time_ratios(self, steps: np.ndarray, stride: float) -> np.ndarray:
        return super().time_ratios(steps - self._began, stride)


def _scaled(value: Any, factor: float, key: str = "") -> Any:
    if isinstance(value, dict):
        return {name: _scaled(inner, factor, name) for name, inner in value.items()}
    if isinstance(value, list | tuple):
        return [_scaled(item, factor, key) for item in value]
    return factor * value if key in _LENGTHS and value is not None else value


def _layout(arena: Arena) -> Layout:
    return msgspec.to_builtins(arena, enc_hook=float)


def _trained(robot: Walled, on_plan: bool) -> tuple[khepera.Policy | None, Frame | None]:
    try:
        if on_plan:
            plan = khepera.load_arena(_scaled(_layout(robot.arena()), 1.01 if robot.number % 4 < 2 else 0.99))
            return khepera.train(robot.record(900), arena=plan), Frame(1, 0)
        policy = khepera.train(robot.recording.log)
    except (TrainingError, MismatchError):
        return None, None
    return policy, frame_of(policy, robot.recording)


def judged(
    robot: Walled, policy: khepera.Policy, frame: Frame, world: World, places: list, is_null: bool
) -> list[Trip]:
    """A trip for each robot of the world."""
    agent = khepera.load_agent(policy)
    course = judges.Course(agent, places, world.arena, world.radius, frame[:2])
    judge = judges.ByChance if is_null else _SecondLeg if len(places) > 1 else judges.OnTrips
    if is_null:
        agent = khepera.load_agent("hand-written", robot.settings("avoid-obstacles"))
    elif places == ["lamp"]:  # by its own task, as in `run` with no --to
        agent = khepera.load_agent(policy)
    trials = run_trials(agent, world, judging=lambda world: judge(world, course, STEPS * len(places)))
    return [(one["outcome"], one["success"] / max(one["time_ratio"], 1)) for one in trials]


def _trips(robot: Walled, policy: khepera.Policy, frame: Frame, study: Study) -> list[Trip]:
    """None are made where the robot refuses the arena as symmetric, or where a shut door shuts nothing in."""
    random, found = np.random.default_rng(robot.number), []
    arena = khepera.load_arena(study.change(_layout(robot.arena()), _layout(robot.arena(door_moved=True)), random))
    for point in range(_POINTS):
        world = robot.world(arena, _STARTS, _POINTS * robot.number + point)
        spots = random.uniform(world.geometry.low, world.geometry.high, (200, 2))
        room = np.minimum(world.geometry.clearances(spots), Geometry(robot.arena()).clearances(spots)) - world.radius
        spots = [spot for spot in spots[room > _ROOM][:12] if np.isinf(world.ways_to(spot, 0)).all() == study.shut_in]
        if len(spots) < study.stops:
            continue
        places = [frame.on_map(complex(*spot)) for spot in spots[: study.stops]] or ["lamp"]
        if study.shut_in:  # The judge would draw new starts, some of them on the point's side of the door.
            (x, y), heading = world.positions[0].tolist(), random.uniform(0, 360)
            start = {"start": {"x": x, "y": y, "heading": heading}}
            world = robot.world(khepera.load_arena(_layout(arena) | start), _STARTS, robot.number + point)
        try:
            found += judged(robot, policy, frame, world, places, study.is_null)
        except (SettingsError, MismatchError) as error:
            found += [("refused", 0.0)] * _STARTS * ("looks the same" not in str(error))
    return found


def _studied(studies: list[Study], robot: Walled) -> dict[str, list[Trip]]:
    robots = {lit: dataclasses.replace(robot, lit=lit) for lit in (True, False)}
    trained = functools.cache(lambda lit, on_plan: _trained(robots[lit], on_plan))
    results = {}
    for study in studies:
        policy, frame = trained(study.lit, study.on_plan)
        no_map = [("no map", 0.0)] * _POINTS * _STARTS
        results[study.label] = _trips(robots[study.lit], policy, frame, study) if frame else no_map
    return results


HEADER = "case", "trips", "right", "false", "blocked", "lost", "other", "SCT"


def row(label: str, parts: list[list[Trip]]) -> tuple:
    made = [trip for part in parts for trip in part]
    if not made:
        return label, 0, *[""] * 6
    outcomes = Counter(outcome for outcome, _ in made)
    right, *counts = (outcomes.pop(outcome, 0) for outcome in HEADER[2:6])
    other = ", ".join(f"{count} {outcome}" for outcome, count in outcomes.most_common())
    return label, len(made), percent(right / len(made)), *counts, other, f"{np.mean([sct for _, sct in made]):.2f}"


@table
@click.option("--arenas", "count", default=20, type=click.IntRange(1))
@first_option
@click.option("--only", multiple=True, type=click.Choice(list(STUDIES)), help="May be repeated.")
def trips(count: int, first: int, only: tuple[str, ...]) -> Rows:
    """Six trips in each arena for each case. Half the robots are a Khepera I, and half a II."""
    study = functools.partial(_studied, [STUDIES[name] for name in only or STUDIES])
    results = gather(study, [Walled(number, model_of(number)) for number in range(first, first + count)])
    return [HEADER, *(row(label, parts) for label, parts in results.items())]


@table
@click.option("--arenas", "count", default=10, type=click.IntRange(1))
@first_option
def other_robots(count: int, first: int) -> Rows:
    """Trips in unchanged arenas. Enki needs g++ and Debian's libenki-dev."""
    usual = [STUDIES["lit"], STUDIES["dark"], STUDIES["to-lamp"]]
    kinds = {
        "Other sensors": (with_other_sensors, usual),
        "Khepera III": (functools.partial(Walled, model="khepera3"), usual),
        "Khepera IV": (functools.partial(Walled, model="khepera4"), usual),
        "Enki": (functools.partial(Walled, model="khepera1", on_enki=True), [STUDIES["dark"]]),
    }
    yield HEADER
    for name, (robot, studies) in kinds.items():
        results = gather(functools.partial(_studied, studies), map(robot, range(first, first + 3 * count, 3)))
        yield from (row(f"{name}, {label.lower()}", parts) for label, parts in results.items())
