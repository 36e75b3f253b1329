"""The user's layer of a map: named places and keep-out zones."""

import dataclasses
import unicodedata
from collections.abc import Iterable, Sequence
from functools import reduce

import numpy as np
from msgspec.structs import replace

from khepera.errors import SettingsError
from khepera.navigation.map import ArenaMap, Place, Zone, holds, numbers_in, text_of_zone
from khepera.settings.arena import plain_name
from khepera.settings.values import FURTHEST

Box = str | Sequence[float]  # "X1,Y1,X2,Y2" or four numbers: two opposite corners

MAX_PLACES, MAX_ZONES, LONGEST_NAME = 200, 100, 64


def edited(
    arena_map: ArenaMap,
    add: Iterable[tuple[str, Place]],
    remove: Iterable[str],
    keep_out: Iterable[Box],
    allow: Iterable[Box],
) -> ArenaMap:
    """What goes is taken away first, so that one call can move a place or a zone."""
    arena_map = reduce(_without_zone, allow, reduce(_without_place, remove, arena_map))
    return reduce(_with_place, add, reduce(_with_zone, keep_out, arena_map))


def _with(arena_map: ArenaMap, **facts: object) -> ArenaMap:
    return dataclasses.replace(arena_map, facts=replace(arena_map.facts, **facts))


def _without_place(arena_map: ArenaMap, name: str) -> ArenaMap:
    names = arena_map.facts.names
    kept = {known: point for known, point in names.items() if plain_name(known) != plain_name(name)}
    if len(kept) == len(names):
        raise SettingsError(
            f"There is no place {name!r:.80} to remove. The named ones are: {', '.join(names) or 'none'}."
        )
    return _with(arena_map, names=kept)


def _with_place(arena_map: ArenaMap, named: tuple[str, Place]) -> ArenaMap:
    name, names = named[0].strip(), arena_map.facts.names
    is_line = not any(unicodedata.category(letter) in ("Cc", "Cs", "Zl", "Zp") for letter in name)
    if not (is_line and 0 < len(name) <= LONGEST_NAME):
        raise SettingsError(f"{name!r:.80} cannot be a place's name. Use one line of 1 to {LONGEST_NAME} characters.")
    if len(numbers_in(name)) > 1 or (plain_name(name) == "lamp" and arena_map.facts.lamp):
        raise SettingsError(f"{name!r} already means a point on the map. Choose another name.")
    point, _ = arena_map.find(named[1])
    spot = round(point.real, 1), round(point.imag, 1)
    for known, (x, y) in names.items():
        if plain_name(known) == plain_name(name):
            if (x, y) == spot:
                return arena_map
            raise SettingsError(f"There is a place {known!r} at {x:g},{y:g}. To move it, remove it as you add it.")
    if len(names) >= MAX_PLACES:
        raise SettingsError(f"A map may have {MAX_PLACES} places. Remove one first.")
    return _with(arena_map, names=names | {name: spot})


def _zone_of(box: Box) -> Zone:
    numbers = numbers_in(box)
    if len(numbers) == 4 and all(abs(number) <= FURTHEST for number in numbers):
        (x1, x2), (y1, y2) = sorted(numbers[::2]), sorted(numbers[1::2])
        if x1 < x2 and y1 < y2:
            return x1, y1, x2, y2
    raise SettingsError(f"{box!r:.80} is no zone. Give two opposite corners of a box, as X1,Y1,X2,Y2 in mm.")


def _with_zone(arena_map: ArenaMap, box: Box) -> ArenaMap:
    zone, facts, plan = _zone_of(box), arena_map.facts, np.array(arena_map.plan().corners)
    opening = f"The zone {text_of_zone(zone)}"
    if (zone[:2] >= plan.max(axis=0)).any() or (zone[2:] <= plan.min(axis=0)).any():
        raise SettingsError(f"{opening} is outside the arena. `khepera report POLICY` draws the map's coordinates.")
    if facts.goal and holds(zone, complex(*facts.goal)):
        raise SettingsError(
            "{} holds the policy's goal, at {:g},{:g}. Leave that out of it.".format(opening, *facts.goal)
        )
    for name, point in facts.names.items():
        if holds(zone, complex(*point)):
            raise SettingsError(f"{opening} holds the place {name!r}. Remove the place, or leave it out of the zone.")
    zones, spots = sorted({*facts.keep_out, zone}), arena_map.planner.spots
    if np.any([holds(one, spots) for one in zones], axis=0).all():
        raise SettingsError(f"{opening} leaves the robot no floor. Make it smaller.")
    if len(zones) > MAX_ZONES:
        raise SettingsError(f"A map may have {MAX_ZONES} keep-out zones. Remove one first.")
    return _with(arena_map, keep_out=zones)


def _without_zone(arena_map: ArenaMap, where: Box) -> ArenaMap:
    """By its corners, or by a point in it."""
    numbers, zones = numbers_in(where), arena_map.facts.keep_out
    kept = [
        one for one in zones if not (holds(one, complex(*numbers)) if len(numbers) == 2 else one == _zone_of(where))
    ]
    if len(kept) == len(zones):
        known = "; ".join(map(text_of_zone, zones)) or "none"
        raise SettingsError(f"There is no keep-out zone at {where!r:.80}. The zones are: {known}.")
    return _with(arena_map, keep_out=kept)
