"""Brings a map up to date from logs that were driven in it. Nothing on it moves, so its frame and its places last."""

import dataclasses
from collections.abc import Sequence
from datetime import datetime

import numpy as np
from msgspec.structs import replace
from scipy import ndimage

from khepera.errors import MismatchError
from khepera.navigation.comparing import Change, Fit, changes_named, changes_of, within
from khepera.navigation.layer import SessionLayer
from khepera.navigation.lighting import Sightings, corrected, lit_by, unlit
from khepera.navigation.map import ArenaMap
from khepera.navigation.mapping import Surveyed, named_places
from khepera.navigation.recordings import Recording
from khepera.navigation.verdict import places_named
from learning.localisation.tracking import confirmed_path
from learning.slam.occupancy_grid import FLOOR, GUESSED, UNKNOWN, WALL, OccupancyGrid
from learning.slam.readings import Poses, Readings

CHANGES = "Changes: "
_INERTIA, _NEW_INERTIA = 3.0, 0.3  # of the map's light, and of the model of a lamp that has moved
_LEAST_PLACED = 0.2  # of a log's moves. Fewer may fit another arena by chance.
_ENOUGH_WALLS = 150  # steps beside one, within which a robot finds itself
_GAP, _SPECK = 0.5, 0.7  # radii: half a gap between two echoes of one wall; square radii that are left of a gone one


def revised(old: ArenaMap, recordings: Sequence[Recording], key_names: list[str], arrival: float) -> Surveyed:
    """The logs are taken in the order in which they were recorded, so that the latest has the last word."""
    result, arena_map, changes, used, beside = Surveyed(), old, [], [], 0
    for one in sorted(recordings, key=lambda one: datetime.fromisoformat(one.log.header.created).timestamp()):
        readings = one.readings_for(arena_map, slice(len(one.log)))
        poses = _path_of(arena_map, readings, one.log.header.start)
        if _placed_share(poses, readings) < _LEAST_PLACED:
            result.shortcomings.append(f"{one.log.path} was left out, since the robot was seldom sure where it was")
            beside = max(beside, int(Fit.of(arena_map, poses, readings).beside.sum()))
            continue
        layer, found = changes_of(arena_map, poses, readings)
        grid = _redrawn(arena_map.grid, layer, found, old.ring.radius / old.grid.cell) if found else arena_map.grid
        arena_map = dataclasses.replace(arena_map, grid=grid, evidence=layer.evidence)
        arena_map = _with_light(arena_map, Sightings.of(poses, readings, one.cues.level), arrival)
        changes += found
        used.append(one)
    if not used and beside > _ENOUGH_WALLS:
        raise MismatchError(
            f"The robot cannot be found on the policy's map in {', '.join(one.log.path for one in recordings[:3])}. "
            "If that is another arena, or one that was much rebuilt, use `khepera collect` and train without --from."
        )
    names = old.facts.names | named_places(arena_map, used, key_names, result)
    result.arena_map = arena_map = dataclasses.replace(arena_map, facts=replace(arena_map.facts, names=names))
    result.notes.append(f"{CHANGES}{changes_named(changes) or 'none to the walls'}")
    if (lamp := arena_map.facts.lamp) and lamp != old.facts.lamp:
        result.notes.append(f"{CHANGES}the lamp is now near {places_named([complex(*lamp)])}")
    result.shortcomings += [
        f"the place '{name}' is now in a wall or too near one; move it with `khepera places`"
        for name, point in names.items()
        if not arena_map.has_room_at(complex(*point))
    ]
    return result


def _path_of(arena_map: ArenaMap, readings: Readings, told: tuple[float, float, float] | None) -> Poses:
    """By the walls alone if that places more of it, as it does after the light has changed."""
    start = told and (told[0], told[1], np.radians(told[2]))
    poses = confirmed_path(arena_map.pose_filter, readings, start)
    if _placed_share(poses, readings) > 1 - _LEAST_PLACED:
        return poses
    unlit_map = dataclasses.replace(arena_map, grid=unlit(arena_map.grid))
    by_walls = confirmed_path(unlit_map.pose_filter, readings.in_the_dark(), start)
    return max(poses, by_walls, key=lambda path: _placed_share(path, readings))


def _placed_share(poses: Poses, readings: Readings) -> float:
    ways = np.abs(readings.travel)
    return float(ways[np.isfinite(poses.headings)].sum() / max(ways.sum(), 1))


def _redrawn(grid: OccupancyGrid, layer: SessionLayer, changes: list[Change], radius: float) -> OccupancyGrid:
    """`radius` is the robot's, in cells."""
    nothing = np.zeros(grid.ground.shape, bool)
    new, gone = (
        np.any([nothing, *(one.cells for one in changes if one.kind == kind)], axis=0) for kind in ("new", "gone")
    )
    freed = ndimage.binary_propagation(gone, mask=layer.gone_walls)
    ground = np.where(freed, FLOOR, grid.ground)
    # Where the robot has driven into a thing that was there, the inside of that is floor too.
    pockets = ndimage.label(ground == UNKNOWN)[0]
    opened = np.setdiff1d(pockets[ndimage.binary_dilation(freed)], [0, pockets[0, 0]])
    ground[np.isin(pockets, opened)] = GUESSED
    pieces = ndimage.label(ground == WALL, np.ones((3, 3)))[0]
    specks = (np.bincount(pieces.ravel()) < _SPECK * radius**2)[pieces] & (ground == WALL)
    ground[specks & np.isin(pieces, pieces[within(freed, radius)])] = GUESSED
    # What is left of a wall may have been drawn a little out.
    new |= (layer.evidence > 0) & within(freed, radius) & within(ground == WALL, _GAP * radius)
    # Echoes come from spots on a wall, which are joined to each other and to the walls that they end on.
    closed = ~within(~within(new, _GAP * radius), _GAP * radius - 1)
    closed |= ~within(~within(new | (ground == WALL), _GAP * radius), _GAP * radius)
    ground[new | (closed & within(new, 2 * _GAP * radius) & (ground >= GUESSED))] = WALL
    return dataclasses.replace(grid, ground=ground.astype(np.uint8))


def _with_light(arena_map: ArenaMap, seen: Sightings, arrival: float) -> ArenaMap:
    """A log with no light in it changes nothing, since the lamp may just have been off."""
    grid, facts, ring = arena_map.grid, arena_map.facts, arena_map.ring
    if not seen.show_light:
        return arena_map
    if not facts.lamp or seen.contradict(complex(*facts.lamp), grid):
        source = seen.source(grid)
        lamp = seen.lamp(arrival) or (facts.lamp and (source.real, source.imag))
        if lamp:
            grid = corrected(lit_by(grid, complex(*lamp), seen, ring), seen, ring, _NEW_INERTIA)
            goal = lamp if facts.goal and facts.goal == facts.lamp else facts.goal
            return dataclasses.replace(arena_map, grid=grid, facts=replace(facts, lamp=lamp, goal=goal))
    return dataclasses.replace(arena_map, grid=corrected(grid, seen, ring, _INERTIA))
