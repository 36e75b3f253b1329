"""Light that comes from outside the arena. It falls from above the walls, so they cast no shadow in it."""

import numpy as np

from khepera.settings.arena import Arena, Daylight, SunPatch
from khepera.settings.shapes import corners_of
from khepera.sim.floor import in_arena
from khepera.sim.geometry import Polygon
from khepera.sim.optics import RAYS


class Sky:
    def __init__(self, arena: Arena) -> None:
        self._arena = arena
        self._patches = [(Polygon(corners_of(patch)), patch) for patch in arena.sun_patches]

    def light_on(self, bodies: np.ndarray) -> np.ndarray:
        """(robots, sensors): the counts by which each reads brighter."""
        counts = np.full(bodies["room_light"].shape, self._arena.room_light, float)
        if self._arena.daylight:
            counts += _parallel(self._arena.daylight, bodies)
        for polygon, patch in self._patches:
            sensors = in_arena(bodies, bodies["place"] * bodies["radius"][:, None, None])
            counts += polygon.holds(sensors) * _parallel(patch, bodies)
        return counts


def _parallel(light: Daylight | SunPatch, bodies: np.ndarray) -> np.ndarray:
    bearings, looks = np.radians(light.direction) - bodies["heading"][:, None], bodies["ray"][:, :, RAYS // 2]
    facing = looks[..., 0] * np.cos(bearings) + looks[..., 1] * np.sin(bearings)
    return light.counts * np.maximum(facing, 0) ** bodies["focus"][:, None]
