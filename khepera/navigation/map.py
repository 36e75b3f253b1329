"""What a policy knows of its arena, and how that is kept among its arrays and facts."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from numbers import Real
from typing import Annotated, Any

import msgspec
import numpy as np
from msgspec import Meta, Struct

from khepera.errors import SettingsError
from khepera.logs.reader import Log
from khepera.navigation.planner import Planner
from khepera.perception.calibration import Calibration
from khepera.perception.odometry import Gauges, Odometer
from khepera.perception.senses import Senses
from khepera.robot.dialects import Dialect
from khepera.settings.arena import Arena, Block, Lamp
from khepera.settings.values import Point
from learning.arrays import stored_array
from learning.localisation.filter import PoseFilter
from learning.slam.occupancy_grid import OccupancyGrid
from learning.slam.outlines import outlines
from learning.slam.readings import Readings, Ring, Wheels

Place = str | Sequence[float]  # a name, "X,Y" or a pair of numbers
Zone = tuple[float, float, float, float]  # x1, y1, x2, y2, with x1 < x2 and y1 < y2

_FACTS = "places"
MAX_CELLS = 1_500_000  # which is 38 m² for a small Khepera. Planning takes some 250 bytes for each.
_REACH = 0.9  # of the ring's units from a point, within which the robot must be able to stand


class MapFacts(Struct, frozen=True, kw_only=True):
    """Lengths are in mm, and points are in the map's frame."""

    cell: Annotated[float, Meta(ge=1, le=1000)]
    origin: Point = (0.0, 0.0)  # the middle of the first cell
    gauges: Gauges
    bend: Annotated[float, Meta(ge=-1, le=1)]  # radians for each mm
    turn_scale: Annotated[float, Meta(gt=0, le=10)]
    wear: Annotated[float, Meta(ge=1, le=10)] = 1.0  # the pose filter's; above 1 where those two were never measured
    lamp: Point | None = None
    goal: Point | None = None  # where the task's reward was found; None leaves the task to the reflexes
    names: dict[str, Point] = {}
    keep_out: list[Zone] = []


@dataclass(frozen=True)
class ArenaMap:
    facts: MapFacts
    grid: OccupancyGrid
    ring: Ring
    tips: np.ndarray  # where each sensor looks
    path: np.ndarray  # the steps that were mapped: the log's number, the row in it, x, y and heading
    evidence: np.ndarray | None = None  # as in `SessionLayer`, from the logs that have brought it up to date

    @classmethod
    def of(cls, arrays: dict[str, np.ndarray], stored: dict[str, object], dialect: Dialect) -> "ArenaMap | None":
        """None for a policy without a map. A ValueError says that what it has is damaged."""
        if _FACTS not in stored:
            return None
        facts = msgspec.convert(stored[_FACTS], MapFacts)
        ground = stored_array(arrays, "place_ground", np.uint8, None, None)
        if ground.size > MAX_CELLS:
            raise ValueError(f"its map has {ground.size:,} cells, and the most is {MAX_CELLS:,}")
        x, y, variance = stored_array(arrays, "place_light", np.float32, 3, *ground.shape)
        grid = OccupancyGrid(facts.cell, ground, x + 1j * y, variance.clip(1), complex(*facts.origin))
        ring = facts.gauges.ring(dialect)
        if not grid.room_for(ring.radius).any():
            raise ValueError("the map has no room for the robot")
        tips = stored_array(arrays, "place_tips", np.float32, dialect.ring, 3)
        path = stored_array(arrays, "place_path", np.float32, np.size(arrays.get("place_path", ())) // 5, 5)  # or none
        has_evidence = "place_evidence" in arrays
        evidence = stored_array(arrays, "place_evidence", np.int8, *ground.shape) if has_evidence else None
        return cls(facts, grid, ring, tips, path, evidence)

    def stored(self) -> tuple[dict[str, np.ndarray], dict[str, object]]:
        """As arrays and facts."""
        light = np.array([self.grid.light.real, self.grid.light.imag, self.grid.light_variance], np.float32)
        arrays = {
            "place_ground": self.grid.ground,
            "place_light": light,
            "place_tips": self.tips,
            "place_path": self.path.astype(np.float32),
        }
        if self.evidence is not None:
            arrays["place_evidence"] = self.evidence
        return arrays, {_FACTS: msgspec.json.decode(msgspec.json.encode(self.facts))}

    def with_places(self, stored: dict[str, Any]) -> dict[str, Any]:
        """A policy's facts with this map's names and zones, and with all else exactly as it was."""
        places = {"names": self.facts.names, "keep_out": self.facts.keep_out}
        return stored | {_FACTS: stored[_FACTS] | msgspec.json.decode(msgspec.json.encode(places))}

    def find(self, place: Place) -> tuple[complex, str]:
        """The point that it stands for, and what to call it."""
        known = ({"lamp": self.facts.lamp} if self.facts.lamp else {}) | self.facts.names
        names = {name.casefold(): point for name, point in known.items()}
        if isinstance(place, str) and (named := names.get(place.strip().casefold())):
            return self._allowed(complex(*named), place.strip())
        try:
            x, y = numbers_in(place)
        except ValueError:
            choice = f", or one of: {', '.join(known)}" if known else ", or name it with `khepera places`"
            raise SettingsError(f"The map has no place {place!r:.80}. Give X,Y in mm{choice}.") from None
        point, label = self._allowed(complex(x, y), f"{x:g},{y:g}")
        if not abs(self.planner.nearest(point) - point) < _REACH * self.ring.unit:
            raise SettingsError(
                f"The robot cannot get to {label}: on its map that is in a wall, too near one, or outside the arena. "
                "`khepera report POLICY` draws the map with its coordinates."
            )
        return point, label

    def is_lamp(self, point: complex) -> bool:
        """A trip to the lamp's very point goes by its light, however that point was given."""
        return (point.real, point.imag) == self.facts.lamp

    def _allowed(self, point: complex, label: str) -> tuple[complex, str]:
        for zone in self.facts.keep_out:
            if holds(zone, point):
                raise SettingsError(
                    f"{label} is in the keep-out zone {text_of_zone(zone)}. Choose another place, or remove the zone "
                    "with `khepera places POLICY --allow`."
                )
        return point, label

    def has_room_at(self, point: complex) -> bool:
        """Whether the robot could stand there, give or take the map's error."""
        floor = self.grid.points[self.grid.room_for(self.ring.radius)]
        return bool(np.abs(floor - point).min() < _REACH * self.ring.unit)

    def wheel_drift(self, dialect: Dialect) -> float:
        """As `Controller.drift`."""
        return self.facts.gauges.command_sense * self.facts.bend * dialect.wheel_base

    def plan(self) -> Arena:
        """The floor plan, in the map's frame. The robot cannot tell how high its walls are, so they are all tall."""
        outline, blocks = outlines(self.grid)
        lamp = None
        if self.facts.lamp:  # It often stands on a wall or beyond one, and an arena's lamp must be on the floor.
            floor = self.grid.points[self.grid.room_for(2.5 * self.grid.cell)]
            nearest = floor[np.abs(floor - complex(*self.facts.lamp)).argmin()]
            lamp = Lamp(x=round(nearest.real), y=round(nearest.imag))
        return Arena(outline=_corners(outline), blocks=[Block(outline=_corners(block)) for block in blocks], lamp=lamp)

    @property
    def wheels(self) -> Wheels:
        return Wheels(self.facts.bend, self.facts.turn_scale)

    @cached_property
    def pose_filter(self) -> PoseFilter:
        return PoseFilter(self.grid, self.ring, self.tips, self.facts.wear)

    @cached_property
    def planner(self) -> Planner:
        return Planner(self.grid, self.ring)


def stops_of(to: Any) -> list[Place]:
    """One place or several, as a list."""
    return [to] if isinstance(to, str) or isinstance(to[0], Real) else list(to)


def numbers_in(given: str | Sequence[float]) -> list[float]:
    """Of a text like "350,200", or of a sequence. Empty if it holds anything else."""
    try:
        return list(map(float, re.split(r"\s*[,;]\s*|\s+", given.strip(" ()[]")) if isinstance(given, str) else given))
    except (ValueError, TypeError):
        return []


def holds(zone: Zone, points: complex | np.ndarray) -> Any:
    return (zone[0] <= points.real) & (points.real <= zone[2]) & (zone[1] <= points.imag) & (points.imag <= zone[3])


def corners_of_zone(zone: Zone) -> list[tuple[float, float]]:
    x1, y1, x2, y2 = zone
    return [(x1, y1), (x2, y1), (x2, y2), (x1, y2)]


def text_of_zone(zone: Zone) -> str:
    return ",".join(f"{number:g}" for number in zone)


def _corners(points: np.ndarray) -> list[tuple[float, float]]:
    return [(round(point.real), round(point.imag)) for point in points.tolist()]


def senses_of(log: Log, calibration: Calibration) -> np.ndarray:
    """A log's rows of cues."""
    return Senses(calibration, log.dialect, log.header.period, 1.0).read(log.proximity, log.light, log.last_speeds).rows


def readings_of(log: Log, closeness: np.ndarray, calibration: Calibration, gauges: Gauges) -> Readings:
    return Odometer(gauges, calibration, log.dialect, log.header.period).read_log(log, closeness, log.pauses)
