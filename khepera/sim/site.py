"""Where in an arena a robot can be, and what it meets there."""

import functools

import msgspec
import numpy as np

from khepera.settings import Arena
from khepera.sim.geometry import Geometry, post_surfaces
from khepera.sim.nearby import nearby
from khepera.sim.ways import Ways, WaysTo

START_DISTANCE = 260.0  # mm from the rim to the lamp
ARRIVAL_GAP = 100.0  # likewise
_START_CLEARANCE = 5.0  # mm from the rim to anything else, so that no trial starts with a contact
_EDGE_CLEARANCE = 30.0  # likewise on a table without walls, where nobody puts a robot down at the very edge
_SURVEY = 2000  # places that are tried to find out which part of an arena can be driven in


class Site:
    """What is worked out once for an arena and a size of robot, whatever the robots then do."""

    def __init__(self, arena: Arena, radius: float, reach: float) -> None:
        self._arena, self._radius = arena, radius
        self.geometry = geometry = Geometry(arena)
        self.ways = Ways(geometry, radius)
        surfaces = np.vstack([post_surfaces(arena.wanderers), geometry.standing])
        lamps, box = np.array([[lamp.x, lamp.y] for lamp in arena.lamps]), np.array([geometry.low, geometry.high])
        self.grid = nearby(surfaces, box, radius, max(reach, radius), lamps, len(arena.wanderers))

    def roomy(self, points: np.ndarray) -> np.ndarray:
        margin = _START_CLEARANCE if self._arena.walled else _EDGE_CLEARANCE
        return self.geometry.clearances(points) > self._radius + margin

    @functools.cached_property
    def to_lamp(self) -> WaysTo:
        lamp = self._arena.lamps[0]
        return self.ways.to(np.array([lamp.x, lamp.y]), ARRIVAL_GAP + self._radius)

    @functools.cached_property
    def to_home(self) -> WaysTo:
        """Robots start where this has a way: to the lamp, or else to the fixed start or the largest open part."""
        places = np.random.default_rng(0).uniform(self.geometry.low, self.geometry.high, (_SURVEY, 2))
        places = places[self.roomy(places)][: _SURVEY // 10]
        if self._arena.lamps:
            lengths = self.to_lamp(places)
            if (np.isfinite(lengths) & (lengths > START_DISTANCE - ARRIVAL_GAP)).any():
                return self.to_lamp
        if start := self._arena.start:
            return self.ways.to(np.array([start.x, start.y]), 0.0)
        most, largest = 0, self.ways.to(self.geometry.low, 0.0)
        while len(places) > most:
            ways = self.ways.to(places[0], 0.0)
            joined = np.isfinite(ways(places))
            if joined.sum() > most:
                most, largest = joined.sum(), ways
            places = places[~joined]
        return largest


@functools.lru_cache(maxsize=16)
def _cached_site(arena: bytes, radius: float, reach: float) -> Site:
    return Site(msgspec.msgpack.decode(arena, type=Arena), radius, reach)


def site_of(arena: Arena, radius: float, reach: float) -> Site:
    """Many worlds are made of one arena, so the last few sites are kept."""
    return _cached_site(msgspec.msgpack.encode(arena, enc_hook=float), radius, reach)
