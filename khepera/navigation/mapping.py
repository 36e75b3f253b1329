"""From logs to an arena_map: the path, the map, the goal and the named places, with a verdict on them."""

from dataclasses import dataclass, field

import numpy as np
from msgspec.structs import replace

from khepera.logs.reader import Log
from khepera.navigation.map import ArenaMap, MapFacts, readings_of, senses_of
from khepera.perception.calibration import Calibration
from khepera.perception.odometry import gauge
from khepera.perception.senses import Cues
from khepera.tasks.base import Task
from khepera.tasks.dataset import Dataset
from khepera.tasks.experience import MARK_DELAY
from learning.localisation.localising import Localiser
from learning.localisation.tracking import track_path
from learning.slam.loop_closing import SOUND
from learning.slam.readings import Poses, Readings, Ring
from learning.slam.recovery import Recovery, recover_path

MAX_STEPS = 18_000  # that are mapped. That is enough for 3 m², and the work grows faster than the steps.
_LEAD_IN = 300  # steps before a key press, beyond those, over which the robot is found in the map
_MOST_PRESSES = 100  # that are looked up so
_ENOUGH = (4500, 9000)  # steps that often suffice
_UNSEEN, _LOST = 0.005, 0.02  # at most, in a whole map: shares of its floor and edge, and of the later steps
_SMALL_HOLES, _LARGE_HOLES = 0.02, 0.12  # shares of the floor's edge where no wall was seen
_LAMP_STEPS = 60  # the brightest, from which the lamp is placed
_DIMMEST_LAMP = 0.5  # of the level of arrival. If the robot never came nearer, it does not know the way there.
_MARK_SPREAD = 3.5  # of the ring's units within which rewards are taken to mean one place
_ONE_PLACE = 0.6  # the least share of the rewards that must lie there
AMBIGUOUS = "the arena looks the same when turned round; add a lamp or a block at one side, and record again"
_REFLEXES = "so the policy drives by its reflexes alone"


@dataclass
class Surveyed:
    arena_map: ArenaMap | None = None
    notes: list[str] = field(default_factory=list)
    shortcomings: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class _Recording:
    number: int
    log: Log
    readings: Readings
    level: np.ndarray


def survey(dataset: Dataset, task: Task, key_names: list[str]) -> Surveyed:
    main = next(n for n in reversed(range(len(dataset.logs))) if _is_main(dataset, n))
    order = sorted(range(len(dataset.logs)), key=lambda n: (n != main, dataset.logs[n].header.policy is not None, -n))
    recordings, gauges = [], None
    for number in order:
        log, calibration = dataset.logs[number], dataset.calibrations[number]
        if len(log) > 1:
            cues = Cues(senses_of(log, calibration))
            own = gauge(log.first(MAX_STEPS), cues.closeness[:MAX_STEPS], calibration)
            gauges = gauges or own
            wired = replace(gauges, command_sense=own.command_sense, counter_sense=own.counter_sense)
            recordings.append(_Recording(number, log, readings_of(log, cues.closeness, calibration, wired), cues.level))
    assert gauges
    ring = gauges.ring(task.dialect)
    counts, readings, recovery = _mapped(recordings, ring)
    if problem := _problem(recovery):
        return Surveyed(
            shortcomings=[f"no map: {problem}, {_REFLEXES}; record 4,500 steps or more with `khepera collect`"]
        )
    assert recovery

    placed = np.isfinite(recovery.poses.headings)
    numbers = np.repeat([one.number for one in recordings], counts)
    rows = np.concatenate([np.arange(count) for count in counts])
    path = np.column_stack([numbers, rows, recovery.poses.as_array()])[placed]
    level = np.concatenate([one.level[:count] for one, count in zip(recordings, counts, strict=True)])
    lamp = _lamp(recovery.poses.at(placed), readings[placed], level[placed], task.settings.arrival)
    facts = MapFacts(cell=recovery.map.cell, gauges=gauges, **recovery.wheels._asdict(), lamp=lamp)
    arena_map, result = ArenaMap(facts, recovery.map, ring, recovery.tips, path), Surveyed()
    names = _named_places(arena_map, recordings, key_names, result)
    goal = _goal(arena_map, recordings, task, dataset.calibrations, result)
    result.arena_map = ArenaMap(replace(facts, goal=goal, names=names), recovery.map, ring, recovery.tips, path)
    _describe(result, recovery, recordings, np.bincount(numbers[placed], minlength=len(dataset.logs)), counts)
    return result


def _mapped(recordings: list[_Recording], ring: Ring) -> tuple[np.ndarray, Readings, Recovery | None]:
    """The steps that were taken from each log, their readings, and the map.

    A long log is mapped only until its map is whole. More laps would add much work, and more chances of a slip.
    """
    first = recordings[0].readings
    for steps in [*(steps for steps in _ENOUGH if 2 * steps <= len(first)), MAX_STEPS]:
        counts = np.diff(np.cumsum([len(one.log) for one in recordings]).clip(max=steps), prepend=0)
        readings = Readings.joined([one.readings[:count] for one, count in zip(recordings, counts, strict=True)])
        recovery = recover_path(readings, ring)
        if steps < MAX_STEPS and recovery and _is_whole(recovery, first[steps:MAX_STEPS], ring):
            break
    return counts, readings, recovery


def _is_whole(recovery: Recovery, later: Readings, ring: Ring) -> bool:
    """Whether the map is closed, and the later steps stay on it."""
    if _problem(recovery) or recovery.map.open_edge + recovery.map.guessed_share > _UNSEEN:
        return False
    localiser = Localiser(recovery.map, ring, recovery.tips)
    return bool(np.isnan(track_path(localiser, later.corrected(recovery.wheels)).headings).mean() < _LOST)


def _is_main(dataset: Dataset, number: int) -> bool:
    """The longest of the logs that have the policy's calibration."""
    sharing = [
        len(log) for log, own in zip(dataset.logs, dataset.calibrations, strict=True) if own is dataset.calibration
    ]
    return dataset.calibrations[number] is dataset.calibration and len(dataset.logs[number]) == max(sharing)


def _problem(recovery: Recovery | None) -> str:
    if recovery is None:
        return "the robot met too few walls"
    if recovery.conflict >= SOUND:
        return "the path could not be recovered, since it runs through walls that the robot saw"
    if recovery.map.open_edge > _LARGE_HOLES:
        return f"no wall was seen along {recovery.map.open_edge:.0%} of the floor's edge"
    return ""


def _lamp(poses: Poses, readings: Readings, level: np.ndarray, arrival: float) -> tuple[float, float] | None:
    """Where the brightest sightings point, held near to where they were made in case they are all in line."""
    brightest = np.argsort(level, kind="stable")[-_LAMP_STEPS:]
    brightest = brightest[level[brightest] > max(_DIMMEST_LAMP * arrival, 0.7 * level.max())]
    if len(brightest) < 3:
        return None
    points = poses.positions[brightest]
    rays = np.exp(1j * (poses.headings[brightest] + np.angle(readings.light[brightest])))
    guess = np.median((points + 70 * rays).real) + 1j * np.median((points + 70 * rays).imag)
    across = np.column_stack([-rays.imag, rays.real])
    misses = ((points - guess) / rays).imag
    weights = 1 / (1 + (misses / 50) ** 2)
    normal = np.einsum("i,ij,ik->jk", weights, across, across) + 0.1 * weights.sum() * np.eye(2)
    x, y = np.linalg.solve(normal, np.einsum("i,ij->j", weights * misses, across))
    return float(guess.real + x), float(guess.imag + y)


def _position(arena_map: ArenaMap, recording: _Recording, row: int) -> complex:
    """Where the robot was at a step, or NaN if that was not in this arena."""
    mapped = arena_map.path[arena_map.path[:, 0] == recording.number]
    if len(found := mapped[mapped[:, 1] == row]):
        return complex(found[0, 2], found[0, 3])
    first = max(row - _LEAD_IN, 0)
    readings = recording.readings[first : row + _LEAD_IN].corrected(arena_map.wheels)
    return complex(track_path(arena_map.localiser, readings).positions[row - first])


def _named_places(
    arena_map: ArenaMap, recordings: list[_Recording], key_names: list[str], result: Surveyed
) -> dict[str, tuple[float, float]]:
    """Of two presses of one key, the later counts."""
    presses = {
        key: (one, row) for one in sorted(recordings, key=lambda r: r.number) for row, key in one.log.places.items()
    }
    aliases, names = {str(key): name for key, name in enumerate(key_names, 1) if name}, {}
    for key, (recording, row) in sorted(presses.items())[:_MOST_PRESSES]:
        name = aliases.get(key, key)
        if np.isnan(point := _position(arena_map, recording, row)):
            result.shortcomings.append(f"the place '{name}' is not on the map; record again, and name it there")
        else:
            names[name] = round(point.real, 1), round(point.imag, 1)
    return names


def _goal(
    arena_map: ArenaMap, recordings: list[_Recording], task: Task, calibrations: list[Calibration], result: Surveyed
) -> tuple[float, float] | None:
    if not task.rewards_a_place:
        return None
    if task.settings.reward_from != "marks":
        if not arena_map.facts.lamp and any(calibration.saw_light for calibration in calibrations):
            result.shortcomings.append(f"the robot never came near a lamp on the map, {_REFLEXES}")
        return arena_map.facts.lamp
    if arena_map.grid.is_ambiguous:
        result.shortcomings.append(f"the robot cannot tell the place of the + marks from one like it, {_REFLEXES}")
        return None
    delay = round(np.mean(MARK_DELAY) / recordings[0].log.header.period)
    presses = [(one, max(row - delay, 0)) for one in recordings for row in np.flatnonzero(one.log.marks > 0)]
    points = np.array([_position(arena_map, *press) for press in presses[:_MOST_PRESSES]], complex)
    points = points[np.isfinite(points)]
    near = np.abs(points - points[:, None]) < _MARK_SPREAD * arena_map.ring.unit
    if not len(points) or near.sum(axis=1).max() < _ONE_PLACE * len(points):
        result.shortcomings.append(f"the + marks are not at one place on the map, {_REFLEXES}")
        return None
    middle, lamp = points[near[near.sum(axis=1).argmax()]].mean(), arena_map.facts.lamp
    if lamp and abs(middle - complex(*lamp)) < _MARK_SPREAD * arena_map.ring.unit:
        return lamp  # People press as the robot comes up to it, from whichever side.
    return float(middle.real), float(middle.imag)


def _describe(
    result: Surveyed, recovery: Recovery, recordings: list[_Recording], placed: np.ndarray, tried: np.ndarray
) -> None:
    assert result.arena_map
    base, (bend, scale) = recordings[0].log.dialect.wheel_base, recovery.wheels
    result.notes += [
        f"Map: {recovery.map.area / 1e6:.2f} m² in {len(result.arena_map.places)} states, from {placed.sum()} steps",
        f"Wheels: the {'right' if bend > 0 else 'left'} one is {abs(bend) * base:.1%} larger, "
        f"and they are {base / scale:.1f} mm apart",
    ]
    if names := result.arena_map.facts.names:
        result.notes.append(f"Named places: {', '.join(names)}")
    if recovery.map.open_edge > _SMALL_HOLES:
        result.shortcomings.append(
            f"the map has holes: no wall was seen along {recovery.map.open_edge:.0%} of the floor's edge, and beyond "
            "that the reflexes drive; record for longer"
        )
    if recovery.map.is_ambiguous:
        result.shortcomings.append(f"`run --to` will not work, since {AMBIGUOUS}")
    for one, count in zip(recordings, tried, strict=True):
        if one.log.header.policy is None and placed[one.number] < count / 2:
            result.shortcomings.append(
                f"{count - placed[one.number]} steps of {one.log.path} fit nowhere on the map, perhaps because they "
                "are of another arena; they teach only the reflexes"
            )
