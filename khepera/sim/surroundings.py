"""What is under and above the robots: pale and dark floors, the edge of a table, and light from outside."""

import numpy as np

from khepera.settings.arena import Arena, Daylight, SunPatch
from khepera.settings.shapes import corners_of
from khepera.sim.geometry import Polygon
from khepera.sim.optics import RAYS

_CASTER = 0.71  # of the radius, ahead of the axle and behind it: 50 mm on a Khepera IV


class Surroundings:
    def __init__(self, arena: Arena) -> None:
        self._arena, self._table = arena, Polygon(np.array(arena.corners, float))
        self._patches = [(Polygon(corners_of(patch)), patch.reflectance) for patch in arena.patches]
        self._sun_patches = [(Polygon(corners_of(patch)), patch) for patch in arena.sun_patches]

    def floor_readings(self, bodies: np.ndarray, random: np.random.Generator) -> np.ndarray:
        """(robots, sensors), from the sensors that look down."""
        reflectances = np.full(bodies["down_echo"].shape, self._arena.reflectance)
        if self._patches or not self._arena.walled:
            points = _in_arena(bodies, bodies["down_place"])
            for patch, reflectance in self._patches:
                reflectances[patch.holds(points)] = reflectance
            if not self._arena.walled:
                reflectances[~self._table.holds(points) | bodies["fallen"][:, None]] = 0
        readings = bodies["down_drop"] + reflectances * bodies["down_echo"]
        readings += bodies["down_noise"] * random.standard_normal(readings.shape)
        return np.rint(np.minimum(np.maximum(readings, 0), bodies["ceiling"][:, None]))

    def tips(self, bodies: np.ndarray) -> np.ndarray:
        """Whether each robot has a wheel or a caster over the edge."""
        ahead, aside = _CASTER * bodies["radius"][:, None], bodies["base"][:, None] / 2
        supports = np.dstack([ahead * [1, -1, 0, 0], aside * [0, 0, 1, -1]])
        return ~self._table.holds(_in_arena(bodies, supports)).all(axis=1)

    def room_light(self, bodies: np.ndarray) -> np.ndarray:
        """(robots, sensors): the counts by which each reads brighter. It falls from above, so it has no shadows."""
        counts = np.full(bodies["room_light"].shape, self._arena.room_light, float)
        if self._arena.daylight:
            counts += _parallel(self._arena.daylight, bodies)
        for polygon, patch in self._sun_patches:
            sensors = _in_arena(bodies, bodies["place"] * bodies["radius"][:, None, None])
            counts += polygon.holds(sensors) * _parallel(patch, bodies)
        return counts


def _parallel(light: Daylight | SunPatch, bodies: np.ndarray) -> np.ndarray:
    bearings, looks = np.radians(light.direction) - bodies["heading"][:, None], bodies["ray"][:, :, RAYS // 2]
    facing = looks[..., 0] * np.cos(bearings) + looks[..., 1] * np.sin(bearings)
    return light.counts * np.maximum(facing, 0) ** bodies["focus"][:, None]


def _in_arena(bodies: np.ndarray, places: np.ndarray) -> np.ndarray:
    """(robots, places, 2), from mm ahead of each robot's centre and to its left."""
    turned = (places[..., 0] + 1j * places[..., 1]) * np.exp(1j * bodies["heading"])[:, None]
    return np.dstack([bodies["x"][:, None] + turned.real, bodies["y"][:, None] + turned.imag])
