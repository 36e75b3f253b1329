"""What a policy knows of its arena, and how that is kept among its arrays and facts."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Annotated

import msgspec
import numpy as np
from msgspec import Meta, Struct

from khepera.agents.base import Agent
from khepera.errors import SettingsError
from khepera.logs.reader import Log
from khepera.perception.calibration import Calibration
from khepera.perception.odometry import Gauges, Odometer
from khepera.perception.senses import Senses
from khepera.settings.arena import Arena, Block, Lamp
from khepera.settings.values import Point
from learning.mapping.localising import Localiser
from learning.mapping.outlines import outlines
from learning.mapping.place_map import PlaceMap
from learning.mapping.readings import Readings, Ring, Wheels
from learning.mapping.routes import Places

Place = str | Sequence[float]  # a name, "X,Y" or a pair of numbers

_FACTS = "places"
_REACH = 0.9  # probes' lengths from a point, within which the robot must be able to stand


class Survey(Struct, frozen=True, kw_only=True):
    """Lengths are in mm, and points are in the map's frame."""

    cell: Annotated[float, Meta(ge=1, le=1000)]
    gauges: Gauges
    bend: Annotated[float, Meta(ge=-1, le=1)]  # radians for each mm
    turn_scale: Annotated[float, Meta(gt=0, le=10)]
    lamp: Point | None = None
    goal: Point | None = None  # where the task's reward was found; None leaves the task to the reflexes
    names: dict[str, Point] = {}


@dataclass(frozen=True)
class Atlas:
    survey: Survey
    map: PlaceMap
    ring: Ring
    tips: np.ndarray  # where each sensor looks
    path: np.ndarray  # the steps that were mapped: the log's number, the row in it, x, y and heading

    @classmethod
    def of(cls, agent: Agent) -> "Atlas | None":
        """None for a policy without a map. A ValueError says that what it has is damaged."""
        if _FACTS not in agent.facts:
            return None
        survey = msgspec.convert(agent.facts[_FACTS], Survey)
        ground = agent.checked("place_ground", np.uint8, None, None)
        x, y, variance = agent.checked("place_light", np.float32, 3, *ground.shape)
        place_map = PlaceMap(survey.cell, ground, x + 1j * y, variance.clip(1))
        ring = survey.gauges.ring(agent.dialect)
        if not place_map.room_for(ring.radius).any():
            raise ValueError("the map has no room for the robot")
        tips = agent.checked("place_tips", np.float32, agent.dialect.ring, 3)
        return cls(survey, place_map, ring, tips, agent.checked("place_path", np.float32, None, 5))

    def stored(self) -> tuple[dict[str, np.ndarray], dict[str, object]]:
        """As arrays and facts."""
        light = np.array([self.map.light.real, self.map.light.imag, self.map.light_variance], np.float32)
        arrays = {
            "place_ground": self.map.ground,
            "place_light": light,
            "place_tips": self.tips,
            "place_path": self.path.astype(np.float32),
        }
        return arrays, {_FACTS: msgspec.json.decode(msgspec.json.encode(self.survey))}

    def find(self, place: Place) -> tuple[complex, str]:
        """The point that it stands for, and what to call it."""
        known = ({"lamp": self.survey.lamp} if self.survey.lamp else {}) | self.survey.names
        names = {name.casefold(): point for name, point in known.items()}
        if isinstance(place, str) and (named := names.get(place.strip().casefold())):
            return complex(*named), place.strip()
        try:
            x, y = map(float, re.split(r"\s*[,;]\s*|\s+", place.strip(" ()[]")) if isinstance(place, str) else place)
        except (ValueError, TypeError):
            choice = f", or one of: {', '.join(known)}" if known else "; the keys 1 to 9 name places while recording"
            raise SettingsError(f"The map has no place {place!r}. Give X,Y in mm{choice}.") from None
        point, label = complex(x, y), f"{x:g},{y:g}"
        if not abs(self.places.nearest(point) - point) < _REACH * self.ring.probe:
            raise SettingsError(
                f"The robot cannot get to {label}: on its map that is in a wall, too near one, or outside the arena. "
                "`khepera report POLICY` draws the map with its coordinates."
            )
        return point, label

    def plan(self) -> Arena:
        """The floor plan, in the map's frame. The robot cannot tell how high its walls are, so they are all tall."""
        outline, blocks = outlines(self.map)
        lamp = None
        if self.survey.lamp:  # It often stands on a wall or beyond one, and an arena's lamp must be on the floor.
            floor = np.argwhere(self.map.room_for(2.5 * self.map.cell)) @ [1, 1j] * self.map.cell
            nearest = floor[np.abs(floor - complex(*self.survey.lamp)).argmin()]
            lamp = Lamp(x=round(nearest.real), y=round(nearest.imag))
        return Arena(outline=_corners(outline), blocks=[Block(outline=_corners(block)) for block in blocks], lamp=lamp)

    @property
    def wheels(self) -> Wheels:
        return Wheels(self.survey.bend, self.survey.turn_scale)

    @cached_property
    def localiser(self) -> Localiser:
        return Localiser(self.map, self.ring, self.tips)

    @cached_property
    def places(self) -> Places:
        return Places(self.map, self.ring)


def _corners(points: np.ndarray) -> list[tuple[float, float]]:
    return [(round(point.real), round(point.imag)) for point in points.tolist()]


def senses_of(log: Log, calibration: Calibration) -> np.ndarray:
    """A log's rows of cues."""
    return Senses(calibration, log.dialect, log.header.period, 1.0).read(log.proximity, log.light, log.last_speeds).rows


def readings_of(log: Log, closeness: np.ndarray, calibration: Calibration, gauges: Gauges) -> Readings:
    return Odometer(gauges, calibration, log.dialect, log.header.period).read_log(log, closeness, log.pauses)
