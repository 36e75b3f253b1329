"""The user's floor plan as the map. The logs give only what a plan cannot: the wheels, the sensors and the light."""

import dataclasses
from typing import NoReturn

import numpy as np
from msgspec.structs import replace
from scipy import ndimage

from khepera.errors import MismatchError
from khepera.navigation.comparing import Fit, changes_named, changes_of, stretch_of
from khepera.navigation.lighting import Sightings, corrected, lit_by, unlit
from khepera.navigation.map import ArenaMap, MapFacts
from khepera.navigation.plans import grid_of
from khepera.navigation.recordings import MAX_STEPS, Recording
from khepera.navigation.verdict import places_named
from khepera.perception.odometry import Gauges, gauge
from khepera.settings import Arena
from learning.localisation.belief import Belief
from learning.localisation.filter import steps_of
from learning.localisation.hypotheses import BEND, TURN_SCALE
from learning.localisation.light_model import CLEAR_LIGHT
from learning.localisation.tracking import confirmed_path, track_path
from learning.slam.readings import Poses, Readings, Wheels, xy
from learning.slam.sensor_model import fit_tips

_BENDS = np.linspace(-0.07, 0.07, 11)  # shares by which one wheel may be larger. The filter finds what lies between.
_STRETCHES = (1.0, 0.92, 1.08, 0.85, 1.17)  # of the plan
_CALIBRATING, _ROUNDS = 1500, 3  # steps, and passes over them
_BEACON = 20.0  # the strength that is given to all bright light, while the lamp's own is unknown
_INERTIA = 0.3  # of the lamp's model, against what the robot saw
_ANY_LEAD = -5.0  # nats. A pose that has a twin leads by about 0.
_MOST_UNEXPLAINED, _LEAST_PLACED = 0.3, 0.25  # shares of the steps
_WORST_STRETCH = 0.06  # No log shows the wheels' true size.


def map_from_plan(plan: Arena, recordings: list[Recording]) -> tuple[ArenaMap, Sightings]:
    """Its lamp is the plan's, if the logs saw any light. A plan that the first log does not fit is refused."""
    main = recordings[0]
    arena_map = _calibrated(plan, main)
    counts = np.diff(np.cumsum([len(one.log) for one in recordings]).clip(max=MAX_STEPS), prepend=0)
    used = [(one, slice(count)) for one, count in zip(recordings, counts.tolist(), strict=True) if count]
    parts = [one.readings_for(arena_map, rows) for one, rows in used]
    paths = [track_path(arena_map.pose_filter, part.in_the_dark()) for part in parts]
    # In a plan that looks alike from two sides, either will do to compare the walls.
    trial = confirmed_path(arena_map.pose_filter, parts[0].in_the_dark(), margin=_ANY_LEAD)
    trial = Poses(*map(np.where, [np.isfinite(trial.headings)] * 2, trial, paths[0]))
    _check_walls(arena_map, trial, parts[0], main)
    if plan.lamp:
        lamp_at = complex(plan.lamp.x, plan.lamp.y)
        paths = [_by_bearings(arena_map, lamp_at, part, path) for part, path in zip(parts, paths, strict=True)]

    poses, readings = Poses(*map(np.concatenate, zip(*paths, strict=True))), Readings.joined(parts)
    is_placed = np.isfinite(paths[0].headings).mean() > _LEAST_PLACED
    if not is_placed and Sightings.of(trial, parts[0], main.cues.level[: len(parts[0])]).show_light:
        raise MismatchError(
            f"{main.log.path} fits the plan in more than one way, so its light cannot be put on the map. "
            + ("Record for longer." if plan.lamp else "Add the lamp to the plan, as `lamp = { x = ..., y = ... }`.")
        )
    levels = np.concatenate([one.cues.level[rows] for one, rows in used])
    seen, grid, lamp = Sightings.of(poses, readings, levels), unlit(arena_map.grid), None
    if seen.show_light:
        lamp = plan.lamp and (float(plan.lamp.x), float(plan.lamp.y))
        if lamp and seen.contradict(complex(*lamp), grid):
            _refuse(main, f"the light comes from near {places_named([seen.source(grid)])}, not from its lamp")
        grid = lit_by(grid, complex(*lamp) if lamp else seen.source(grid), seen, arena_map.ring)
    path = np.vstack([one.path_of(poses.as_array()) for (one, _), poses in zip(used, paths, strict=True)])
    grid = corrected(grid, seen, arena_map.ring, _INERTIA)
    return dataclasses.replace(arena_map, facts=replace(arena_map.facts, lamp=lamp), grid=grid, path=path), seen


def _calibrated(plan: Arena, main: Recording) -> ArenaMap:
    """With the wheels and sensors by which the log fits the plan best."""
    log, rows = main.log, slice(_CALIBRATING)
    arena_map = _bare_map(plan, main.wiring, main)
    readings = main.readings(main.wiring, rows).in_the_dark()
    tried = [Wheels(bend / log.dialect.wheel_base) for bend in sorted(_BENDS.tolist(), key=abs)]
    wheels = min(tried, key=lambda one: _cost(arena_map, _moved(readings, one, 1)))
    stretch = min(_STRETCHES, key=lambda one: _cost(arena_map, _moved(readings, wheels, one)))
    gauges = gauge(log.first(MAX_STEPS), main.cues.closeness[:MAX_STEPS], main.calibration, wheels)
    arena_map, readings = _bare_map(plan, gauges, main), main.readings(gauges, rows).in_the_dark()
    for _ in range(_ROUNDS):
        moved = _moved(readings, wheels, stretch)
        belief, poses = _belief(arena_map, moved), confirmed_path(arena_map.pose_filter, moved, margin=_ANY_LEAD)
        if not len(belief.hypotheses):
            raise MismatchError(f"The robot met too few walls in {log.path} to find itself on the plan. Record longer.")
        bend, scale = belief.leader["mean"][[BEND, TURN_SCALE]].tolist()
        wheels, placed = Wheels(scale * wheels.bend + bend, scale * wheels.turn_scale), np.isfinite(poses.headings)
        tips = fit_tips(arena_map.grid, poses.at(placed), readings.ranges[placed], arena_map.ring)
        arena_map = dataclasses.replace(arena_map, facts=replace(arena_map.facts, **wheels._asdict()), tips=tips)
        stretch *= stretch_of(poses, moved)
    if abs(stretch - 1) > _WORST_STRETCH and _fits(arena_map, poses, moved):
        size = "larger" if stretch > 1 else "smaller"
        _refuse(main, f"it is about {abs(stretch - 1):.0%} {size} than the arena that the wheels measured")
    return arena_map


def _bare_map(plan: Arena, gauges: Gauges, main: Recording) -> ArenaMap:
    ring = gauges.ring(main.log.dialect)
    grid, shift = grid_of(plan, ring)
    if not grid.room_for(ring.radius).any():
        raise MismatchError("The plan has no room for the robot. Its lengths must be in millimetres.")
    facts = MapFacts(cell=grid.cell, origin=(-shift.real, -shift.imag), gauges=gauges, bend=0, turn_scale=1)
    tips = np.column_stack([xy(ring.probe * np.exp(1j * ring.bearings)), np.full(len(ring.bearings), ring.probe)])
    grid = dataclasses.replace(grid, origin=-shift)
    return ArenaMap(facts, grid, ring, tips.astype(np.float32), np.empty((0, 5)))


def _by_bearings(arena_map: ArenaMap, lamp: complex, readings: Readings, by_walls: Poses) -> Poses:
    """The path, with the lamp's help. Light from the wrong side counts against a pose, and darkness does not."""
    strength, grid = np.abs(readings.light), arena_map.grid
    if not (clear := strength > 1.5 * CLEAR_LIGHT).any():
        return by_walls
    light = _BEACON * np.exp(1j * np.angle(lamp - grid.points))
    grid = dataclasses.replace(grid, light=light, light_variance=np.full(light.shape, _BEACON**2 / 3))
    seen = _BEACON * np.exp(1j * np.angle(readings.light)) * (strength >= np.median(strength[clear]))
    poses = track_path(dataclasses.replace(arena_map, grid=grid).pose_filter, dataclasses.replace(readings, light=seen))
    # The walls alone are more exact, but may favour the wrong one of two sides that are nearly alike.
    is_same = np.isnan(poses.headings) | (np.abs(poses.positions - by_walls.positions) < 2 * arena_map.ring.unit)
    return Poses(*map(np.where, [is_same] * 2, by_walls, poses))


def _belief(arena_map: ArenaMap, readings: Readings) -> Belief:
    arena_map.pose_filter.update(belief := arena_map.pose_filter.belief(), steps_of(readings))
    return belief


def _cost(arena_map: ArenaMap, readings: Readings) -> float:
    return float(_belief(arena_map, readings).hypotheses["cost"].min(initial=np.inf))


def _moved(readings: Readings, wheels: Wheels, stretch: float) -> Readings:
    return dataclasses.replace(readings.corrected(wheels), travel=stretch * readings.travel)


def _check_walls(arena_map: ArenaMap, poses: Poses, readings: Readings, main: Recording) -> None:
    if changes := changes_of(arena_map, poses, readings)[1]:
        _refuse(main, changes_named(changes))
    if not _fits(arena_map, poses, readings):
        placed = np.isfinite(poses.headings)
        doubtful = placed & ndimage.binary_dilation(~placed | Fit.of(arena_map, poses, readings).unexplained)
        where = places_named(poses.positions[doubtful].tolist())
        _refuse(main, f"the walls are not where it has them near {where}" if where else "no wall is where it has one")


def _fits(arena_map: ArenaMap, poses: Poses, readings: Readings) -> bool:
    lost = np.isnan(poses.headings).mean()
    return max(lost, Fit.of(arena_map, poses, readings).unexplained_share) < _MOST_UNEXPLAINED


def _refuse(main: Recording, difference: str) -> NoReturn:
    raise MismatchError(
        f"The plan does not fit {main.log.path}: {difference}. Check the plan and its scale, "
        "or leave out --arena to let the robot draw its own map."
    )
