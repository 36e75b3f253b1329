"""What is under and above the robots: pale and dark floors, the edge of a table, and light from outside."""

import math

import numpy as np

from khepera.settings.arena import Arena, Daylight, SunPatch
from khepera.settings.shapes import corners_of
from khepera.sim.geometry import Region
from khepera.sim.optics import RAYS
from learning.jit import kernel

_CASTER = 0.71  # of the radius, ahead of the axle and behind it: 50 mm on a Khepera IV


class Surroundings:
    """For robots that are all built like this `body`."""

    def __init__(self, arena: Arena, body: np.void) -> None:
        self._arena, self._table = arena, Region.inside(arena.corners)
        self._patches = [(Region.inside(corners_of(patch)), patch.reflectance) for patch in arena.patches]
        self._sun_patches = [(Region.inside(corners_of(patch)), patch) for patch in arena.sun_patches]
        ahead, aside = _CASTER * body["radius"], body["base"] / 2
        self._supports = np.array([[ahead, 0], [-ahead, 0], [0, aside], [0, -aside]])
        self._floor_sensors, self._ring = body["down_place"].copy(), body["place"].astype(float) * body["radius"]
        self._looks = body["ray"][:, RAYS // 2].T.astype(float)

    def floor_readings(self, bodies: np.ndarray, random: np.random.Generator) -> np.ndarray:
        """(robots, sensors), from the sensors that look down."""
        reflectances = np.full(bodies["down_echo"].shape, self._arena.reflectance)
        if self._patches or not self._arena.walled:
            points = _in_arena(bodies, self._floor_sensors)
            for patch, reflectance in self._patches:
                reflectances[patch.holds(points)] = reflectance
            if not self._arena.walled:
                reflectances[~self._table.holds(points) | bodies["fallen"][:, None]] = 0
        readings = bodies["down_drop"] + reflectances * bodies["down_echo"]
        readings += bodies["down_noise"] * random.standard_normal(readings.shape)
        return np.rint(np.minimum(np.maximum(readings, 0), bodies["ceiling"][:, None]))

    def tips(self, bodies: np.ndarray) -> np.ndarray:
        """Whether each robot has a wheel or a caster over the edge."""
        return np.logical_not(self._table.holds(_in_arena(bodies, self._supports)).all(axis=1))

    def room_light(self, bodies: np.ndarray) -> np.ndarray:
        """(robots, sensors): the counts by which each reads brighter. It falls from above, so it has no shadows."""
        counts = np.full(bodies["room_light"].shape, self._arena.room_light, float)
        if self._arena.daylight:
            counts += self._parallel(self._arena.daylight, bodies)
        for polygon, patch in self._sun_patches:
            counts += polygon.holds(_in_arena(bodies, self._ring)) * self._parallel(patch, bodies)
        return counts

    def _parallel(self, light: Daylight | SunPatch, bodies: np.ndarray) -> np.ndarray:
        bearings = math.radians(light.direction) - bodies["heading"][:, None]
        facing = self._looks[0] * np.cos(bearings) + self._looks[1] * np.sin(bearings)
        return light.counts * np.maximum(facing, 0) ** bodies["focus"][:, None]


@kernel
def _in_arena(bodies: np.ndarray, places: np.ndarray) -> np.ndarray:
    """(robots, places, 2), from mm ahead of each robot's centre and to its left."""
    points = np.empty((len(bodies), len(places), 2))
    for index in range(len(bodies)):
        cos, sin = math.cos(bodies[index]["heading"]), math.sin(bodies[index]["heading"])
        for place in range(len(places)):
            points[index, place, 0] = bodies[index]["x"] + cos * places[place, 0] - sin * places[place, 1]
            points[index, place, 1] = bodies[index]["y"] + sin * places[place, 0] + cos * places[place, 1]
    return points
