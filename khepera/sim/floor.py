"""What is under the robots: pale and dark surfaces, and the edge of a table that has no walls."""

import numpy as np

from khepera.settings import Arena
from khepera.settings.shapes import corners_of
from khepera.sim.geometry import Polygon

_CASTER = 0.71  # of the radius, ahead of the axle and behind it: 50 mm on a Khepera IV


class Floor:
    def __init__(self, arena: Arena) -> None:
        self._table = None if arena.walled else Polygon(np.array(arena.corners, float))
        self._reflectance = arena.reflectance
        self._patches = [(Polygon(corners_of(patch)), patch.reflectance) for patch in arena.patches]

    def readings(self, bodies: np.ndarray, random: np.random.Generator) -> np.ndarray:
        """(robots, sensors), from the sensors that look down."""
        places = bodies["down_place"]
        reflectances = np.full(places.shape[:2], self._reflectance)
        if self._table or self._patches:
            points = in_arena(bodies, places)
            for patch, reflectance in self._patches:
                reflectances[patch.holds(points)] = reflectance
            if self._table:
                reflectances[~self._table.holds(points) | bodies["fallen"][:, None]] = 0
        readings = bodies["down_drop"] + reflectances * bodies["down_echo"]
        readings += bodies["down_noise"] * random.standard_normal(readings.shape)
        return np.rint(np.minimum(np.maximum(readings, 0), bodies["ceiling"][:, None]))

    def tips(self, bodies: np.ndarray) -> np.ndarray:
        """Whether each robot has a wheel or a caster over the edge."""
        assert self._table
        ahead, aside = _CASTER * bodies["radius"][:, None], bodies["base"][:, None] / 2
        supports = np.dstack([ahead * [1, -1, 0, 0], aside * [0, 0, 1, -1]])
        return self._table.holds(in_arena(bodies, supports)).sum(axis=1) < supports.shape[1]


def in_arena(bodies: np.ndarray, places: np.ndarray) -> np.ndarray:
    """(robots, places, 2), from mm ahead of each robot's centre and to its left."""
    turned = (places[..., 0] + 1j * places[..., 1]) * np.exp(1j * bodies["heading"])[:, None]
    return np.dstack([bodies["x"][:, None] + turned.real, bodies["y"][:, None] + turned.imag])
