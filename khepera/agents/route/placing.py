"""Finds a route's places on a learned map: by the keys that named them, or where the arena's plan has them."""

import itertools

import numpy as np
from msgspec.structs import replace

from khepera.errors import SettingsError, TrainingError
from khepera.navigation.map import ArenaMap
from khepera.navigation.overlay import Overlay
from khepera.settings import Arena
from khepera.settings.arena import Place, Route, plain_name

_CLEARANCE = 0.9  # wheel bases from a place to a wall, for the robot to reach it; also between two places


def check_places(plan: Arena, base: float) -> None:
    """Refuse what cannot work, before the robot moves."""
    assert plan.route
    least, corners = _CLEARANCE * base, np.array(plan.corners) @ [1, 1j]
    for place in plan.route.places:
        rays = corners - complex(place.x, place.y)
        sides = np.roll(rays, 1) - rays
        near = np.abs(rays + sides * (-rays / np.where(sides, sides, 1)).real.clip(0, 1)).min() < least
        if near or abs(np.angle(rays / np.roll(rays, 1)).sum()) < np.pi:
            raise SettingsError(
                f"The place '{place.name}' is outside the arena, or within {least:.0f} mm of a wall. Move it inwards."
            )
    for one, other in itertools.combinations(plan.route.places, 2):
        if np.hypot(one.x - other.x, one.y - other.y) < least / 2:
            raise SettingsError(f"The places '{one.name}' and '{other.name}' are at one spot. Move them apart.")


def places_on(arena_map: ArenaMap, route: Route, laid: Overlay, base: float) -> dict[str, complex]:
    places = {place.name: laid[0] * complex(place.x, place.y) + laid[1] for place in route.places}
    for name, point in places.items():
        if abs(arena_map.planner.nearest(point) - point) > base / 2:
            raise TrainingError(
                f"On the map, the place '{name}' is in a wall or where the robot never came. "
                "Move it, or record for longer."
            )
    return places


def plan_with_named_places(arena_map: ArenaMap, route: Route) -> Arena:
    places = [Place(name=name, x=x, y=y) for name, (x, y) in arena_map.facts.names.items()]
    check_named(route, [place.name for place in places])
    return replace(arena_map.plan(), route=replace(route, places=places))


def check_named(route: Route, names: list[str]) -> None:
    for name in route.order:
        if plain_name(name) not in map(plain_name, names):
            raise TrainingError(
                f"The route has the place '{name}', but the places that were named are: {', '.join(names) or 'none'}. "
                "Press 1 to 9 at each place during `khepera collect`, and learn from that log."
            )
