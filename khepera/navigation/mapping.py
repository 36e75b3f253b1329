"""From logs to a map: the path, the map, the goal and the named places, with a verdict on them."""

import dataclasses
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
from msgspec.structs import replace

from khepera.navigation.comparing import Fit
from khepera.navigation.lighting import Sightings
from khepera.navigation.map import ArenaMap, MapFacts, senses_of
from khepera.navigation.plan_fitting import map_from_plan
from khepera.navigation.recordings import MAX_STEPS, Recording
from khepera.navigation.verdict import DISTURBED, USUAL_STEPS, gaps_in, places_named, spans_of, why_no_map
from khepera.perception.calibration import Calibration
from khepera.perception.odometry import Gauges, gauge, wired
from khepera.perception.senses import Cues
from khepera.settings import Arena
from khepera.tasks.base import Task
from khepera.tasks.dataset import Dataset
from khepera.tasks.experience import MARK_DELAY
from learning.localisation.filter import steps_of
from learning.localisation.tracking import track_path
from learning.slam.loop_closing import SOUND
from learning.slam.map_building import build_map
from learning.slam.readings import Readings, Wheels
from learning.slam.recovery import recover_path

_LEAD_IN = 300  # steps before a key press, beyond those, over which the robot is found in the map
_MOST_PRESSES = 100  # that are looked up so
_ENOUGH = (USUAL_STEPS, 2 * USUAL_STEPS)  # steps that often suffice
_UNSEEN, _LOST = 0.005, 0.08  # at most, in a whole map: shares of its floor and edge, and of the later steps
_MOST_ALONE = 3  # logs that are tried by themselves
_SAMPLE, _ELSEWHERE = 1500, 0.2  # steps that are looked for in the map, and the share that may be unexplained
_MARK_SPREAD = 3.5  # of the ring's units within which rewards are taken to mean one place
_ONE_PLACE = 0.6  # the least share of the rewards that must lie there
NAMED_PLACES = "Named places: "
AMBIGUOUS = "the arena looks the same when turned round; add a lamp or a block at one side, and record again"
NO_MAP = "no map"
_REFLEXES = "so the policy drives by its reflexes alone"


@dataclass
class Surveyed:
    arena_map: ArenaMap | None = None
    notes: list[str] = field(default_factory=list)
    shortcomings: list[str] = field(default_factory=list)
    problem: str = ""  # why there is no map, if one was tried


@dataclass(frozen=True)
class _Draft:
    """A map from the first so many steps of some logs."""

    steps: dict[int, int]  # by the log's number; none if the map is the user's plan
    arena_map: ArenaMap | None
    problem: str = ""
    gaps: Sequence[str] = ()
    disputed: Sequence[complex] = ()  # places where some steps contradict the others
    unfinished: ArenaMap | None = None  # a sound map that has too many holes to be kept

    @property
    def flaws(self) -> tuple[bool, int]:
        return bool(self.problem), len(self.gaps) + bool(self.disputed)


def survey(dataset: Dataset, task: Task, key_names: list[str], plan: Arena | None = None) -> Surveyed:
    recordings, arrival = _recordings(dataset), task.settings.arrival
    draft = _planned(plan, recordings, arrival) if plan else _best_draft(recordings, arrival)
    if not (arena_map := draft.arena_map):
        return Surveyed(shortcomings=[f"{NO_MAP}, {_REFLEXES}: {draft.problem}"], problem=draft.problem)
    result = Surveyed(shortcomings=list(draft.gaps))
    names = named_places(arena_map, recordings, key_names, result)
    goal = _goal(arena_map, recordings, task, dataset.calibrations, result)
    result.arena_map = dataclasses.replace(arena_map, facts=replace(arena_map.facts, goal=goal, names=names))
    _describe(result, draft, recordings)
    return result


def map_so_far(dataset: Dataset, arrival: float) -> tuple[ArenaMap | None, list[str]]:
    """The map of one log, even if it is unfinished, and the flaws that `survey` would find in it."""
    recordings = _recordings(dataset)
    draft = _best_draft(recordings, arrival)
    if not draft.arena_map:
        return draft.unfinished, [draft.problem]
    return draft.arena_map, list(filter(None, [_left_out(draft, recordings[0]), *draft.gaps]))


def _recordings(dataset: Dataset) -> list[Recording]:
    """The main one first, then the others that explore, and then runs. Of each kind, the latest comes first."""
    main = next(n for n in reversed(range(len(dataset.logs))) if _is_main(dataset, n))
    order = sorted(range(len(dataset.logs)), key=lambda n: (n != main, dataset.logs[n].header.policy is not None, -n))
    recordings: list[Recording] = []
    for number in order:
        if len(log := dataset.logs[number]) > 1:
            # One curve of ranges serves all the logs, so their closeness must have one scale.
            calibration = replace(dataset.calibrations[number], typical_echo=dataset.calibration.typical_echo)
            cues = Cues(senses_of(log, calibration))
            sample = log.first(MAX_STEPS), cues.closeness[:MAX_STEPS], calibration
            wiring = wired(recordings[0].wiring, *sample) if recordings else gauge(*sample, Wheels())
            recordings.append(Recording(number, log, calibration, cues, wiring))
    return recordings


def _is_main(dataset: Dataset, number: int) -> bool:
    """The longest of the logs that have the policy's calibration, but one that explores before any run."""
    sharing = [n for n, own in enumerate(dataset.calibrations) if own is dataset.calibration]
    ranks = {n: (dataset.logs[n].header.policy is None, len(dataset.logs[n])) for n in sharing}
    return ranks.get(number) == max(ranks.values())


def _planned(plan: Arena, recordings: list[Recording], arrival: float) -> _Draft:
    arena_map, seen = map_from_plan(plan, recordings)
    lamp = arena_map.facts.lamp or seen.lamp(arrival)
    return _Draft({}, dataclasses.replace(arena_map, facts=replace(arena_map.facts, lamp=lamp)))


def _best_draft(recordings: list[Recording], arrival: float) -> _Draft:
    """Of the logs that explore. If that has flaws, runs are added and logs are tried alone, so that none does harm."""
    exploring = [one for one in recordings if one.log.header.policy is None] or recordings
    choices = [exploring, *([one] for one in exploring[:_MOST_ALONE] if len(exploring) > 1)]
    drafts = []
    for chosen in choices + [recordings] * (len(recordings) > len(exploring)):
        drafts.append(_short_draft(chosen, recordings[0].wiring, arrival))
        if not any(drafts[-1].flaws):
            break
    return min(drafts, key=lambda draft: draft.flaws)


def _short_draft(recordings: list[Recording], gauges: Gauges, arrival: float) -> _Draft:
    """A long log is mapped only until its map is whole. More laps would add much work, and more chances of a slip."""
    first = recordings[0]
    for steps in (steps for steps in _ENOUGH if 2 * steps <= len(first.log)):
        draft = _draft(recordings, steps, gauges, arrival)
        is_closed = (found := draft.arena_map) and found.grid.open_edge + found.grid.guessed_share <= _UNSEEN
        if found and is_closed and _unexplained(found, first, slice(steps, MAX_STEPS)) < _LOST:
            return draft
    return _draft(recordings, MAX_STEPS, gauges, arrival)


def _draft(recordings: list[Recording], steps: int, gauges: Gauges, arrival: float) -> _Draft:
    counts = np.diff(np.cumsum([len(one.log) for one in recordings]).clip(max=steps), prepend=0)
    used = [(one, int(count)) for one, count in zip(recordings, counts, strict=True) if count]
    first, taken = recordings[0], {one.number: count for one, count in used}

    def readings(gauges: Gauges) -> Readings:
        return Readings.joined([one.readings(gauges, slice(count)) for one, count in used])

    if not (recovery := recover_path(readings(gauges), gauges.ring(first.log.dialect))):
        return _Draft(taken, None, why_no_map(None, 0, counts.sum(), 0))
    gauges = gauge(first.log.first(steps), first.cues.closeness[:steps], first.calibration, recovery.wheels)
    ring, seen = gauges.ring(first.log.dialect), readings(gauges).corrected(recovery.wheels)
    grid, poses, tips, outliers = build_map(recovery.poses, seen, ring)
    problem = why_no_map(grid, recovery.conflict, counts.sum(), np.isnan(poses.headings).sum())
    if recovery.conflict >= SOUND:
        return _Draft(taken, None, problem)

    placed, level = np.isfinite(poses.headings), np.concatenate([one.cues.level[:count] for one, count in used])
    rows = np.concatenate([np.arange(count) for count in counts])
    path = np.column_stack([np.repeat([one.number for one in recordings], counts), rows, poses.as_array()])[placed]
    lamp = Sightings.of(poses, seen, level).lamp(arrival)
    facts = MapFacts(cell=grid.cell, gauges=gauges, **recovery.wheels._asdict(), lamp=lamp)
    arena_map = ArenaMap(facts, grid, ring, tips, path)
    if problem:
        return _Draft(taken, None, problem, unfinished=arena_map)
    return _Draft(taken, arena_map, gaps=gaps_in(grid, ring), disputed=[outlier.place for outlier in outliers])


def _unexplained(arena_map: ArenaMap, recording: Recording, rows: slice) -> float:
    """A short log may leave rivals, so it is judged by its best path, however small that one's lead."""
    readings, pose_filter = recording.readings_for(arena_map, rows), arena_map.pose_filter
    pose_filter.update(belief := pose_filter.belief(), steps_of(readings))
    if not belief.estimate["count"]:  # It met neither a wall nor the light.
        return 0.0
    return Fit.of(arena_map, pose_filter.retrace(belief, 0), readings).unexplained_share


def _position(arena_map: ArenaMap, recording: Recording, row: int) -> complex:
    """Where the robot was at a step, or NaN if that was not in this arena."""
    row = min(row + round(arena_map.facts.gauges.delay), len(recording.log) - 1)  # Poses are as late as the ranges.
    mapped = arena_map.path[arena_map.path[:, 0] == recording.number]
    if len(found := mapped[mapped[:, 1] == row]):
        return complex(found[0, 2], found[0, 3])
    first = max(row - _LEAD_IN, 0)
    readings = recording.readings_for(arena_map, slice(first, row + _LEAD_IN))
    return complex(track_path(arena_map.pose_filter, readings).positions[row - first])


def named_places(
    arena_map: ArenaMap, recordings: list[Recording], key_names: list[str], result: Surveyed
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
    arena_map: ArenaMap, recordings: list[Recording], task: Task, calibrations: list[Calibration], result: Surveyed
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


def _describe(result: Surveyed, draft: _Draft, recordings: list[Recording]) -> None:
    arena_map = result.arena_map
    assert arena_map
    gauges, ring, first = arena_map.facts.gauges, arena_map.ring, recordings[0].log
    base, (bend, scale) = first.dialect.wheel_base, arena_map.wheels
    late = f", {gauges.delay * first.header.period * 1000:.0f} ms late" if gauges.delay else ""
    source = f"{len(arena_map.path)} steps" if draft.steps else "the plan"
    result.notes += [
        f"Map: {arena_map.grid.area / 1e6:.2f} m², from {source}",
        f"Wheels: the {'right' if bend > 0 else 'left'} one is {abs(bend) * base:.1%} larger, "
        f"and they are {base / scale:.1f} mm apart",
        f"Ranges: {ring.nearest:.0f} to {ring.farthest:.0f} mm from the centre, to within {ring.noise:.0f} mm{late}"
        + ", with dropouts" * bool(recordings[0].calibration.dropout),
    ]
    if names := arena_map.facts.names:
        result.notes.append(f"{NAMED_PLACES}{', '.join(names)}")
    if arena_map.grid.is_ambiguous:
        result.shortcomings.append(f"`run --to` will not work, since {AMBIGUOUS}")
    for one in recordings:
        if draft.steps and one.log.header.policy is None and (lack := _left_out(draft, one)):
            result.shortcomings.append(lack)


def _left_out(draft: _Draft, one: Recording) -> str:
    """Why steps of this log are not on the map, unless they were just not needed or too few to be placed."""
    arena_map = draft.arena_map
    assert arena_map
    mapped = np.zeros(draft.steps.get(one.number, min(len(one.log), MAX_STEPS)), bool)
    mapped[arena_map.path[arena_map.path[:, 0] == one.number, 1].astype(int)] = True
    # A part of an unbroken stretch is left out only if it disagrees with the rest.
    stretches = np.cumsum(one.log.pauses[: len(mapped)])
    if spans := spans_of(np.flatnonzero(~mapped & np.isin(stretches, stretches[mapped]))):
        steps = ", ".join(f"{one.log.step[rows[0]]} to {one.log.step[rows[-1]]}" for rows in spans)
        where = f" near {places_named(list(draft.disputed))}" if draft.disputed else ""
        return f"the map may be wrong{where}: steps {steps} of {one.log.path} disagree with it; {DISTURBED}"
    rows = max(spans_of(np.flatnonzero(~mapped)), key=len, default=np.zeros(0, int))[:_SAMPLE]
    if len(rows) > _LEAD_IN and _unexplained(arena_map, one, slice(rows[0], rows[-1])) > _ELSEWHERE:
        return (
            f"{(~mapped).sum()} steps of {one.log.path} fit nowhere on the map, perhaps because they are of another "
            "arena; they teach only the reflexes"
        )
    return ""
