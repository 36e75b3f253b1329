"""What a recording says of a map that was made without it."""

from typing import NamedTuple

import numpy as np
from scipy import ndimage

from khepera.navigation.layer import SessionLayer
from khepera.navigation.map import ArenaMap
from khepera.navigation.verdict import places_named
from learning.localisation.filter import steps_of
from learning.slam.readings import Poses, Readings, dead_reckoning

_MISFIT = 0.5  # units between the nearest wall that is sensed and the nearest on the map
_STRIDE = 40  # steps over which lengths are compared
_THROUGH = 0.55  # radii from the robot's centre


class Fit(NamedTuple):
    """A flag for each step."""

    beside: np.ndarray  # It sensed a wall clearly,
    unexplained: np.ndarray  # and was lost, or the map has none there.

    @classmethod
    def of(cls, arena_map: ArenaMap, poses: Poses, readings: Readings) -> "Fit":
        grid, ring, points = arena_map.grid, arena_map.ring, poses.positions
        sensed, mapped = readings.ranges.min(axis=1), grid.clearance[grid.cells_at(np.nan_to_num(points))]
        beside = sensed < (ring.nearest + ring.farthest) / 2
        unexplained = beside & (np.isnan(points) | (abs(sensed - mapped) > _MISFIT * ring.unit))
        return cls(beside, unexplained)

    @property
    def unexplained_share(self) -> float:
        return float(self.unexplained.sum() / max(self.beside.sum(), 1))


class Change(NamedTuple):
    kind: str  # "new" or "gone"
    cells: np.ndarray
    middle: complex


def changes_of(arena_map: ArenaMap, poses: Poses, readings: Readings) -> tuple[SessionLayer, list[Change]]:
    """The evidence of these steps on top of the map's own, and the walls that it shows to differ."""
    grid, ring, fit = arena_map.grid, arena_map.ring, Fit.of(arena_map, poses, readings)
    # Before the first wall that fits and after the last, nothing would show that the wheels had slipped.
    fitting = np.cumsum(fit.beside & ~fit.unexplained)
    placed = np.isfinite(poses.headings) & (fitting > 0) & (fitting < fitting[-1])
    layer, path = SessionLayer(grid, arena_map.pose_filter.fields, ring.bearings), np.zeros(grid.ground.shape, bool)
    if arena_map.evidence is not None:
        layer.evidence[:] = arena_map.evidence
    layer.add(poses.at(placed), steps_of(readings[placed]))
    path[grid.cells_at(poses.positions[placed & ~readings.may_slip])] = True
    # A wall that gives no echo may be dark, or the pose a little out. So it is gone only if the robot drove through it.
    driven = within(path, _THROUGH * ring.radius / grid.cell)
    patches = [(kind, cells) for kind, cells in layer.patches() if kind == "new" or (cells & driven).any()]
    return layer, [Change(kind, cells, complex(grid.points[cells].mean())) for kind, cells in patches]


def changes_named(changes: list[Change]) -> str:
    words = {"new": "there is a further wall near", "gone": "a wall is missing near"}
    places = {kind: places_named([one.middle for one in changes if one.kind == kind]) for kind in words}
    return ", and ".join(f"{words[kind]} {where}" for kind, where in places.items() if where)


def within(cells: np.ndarray, distance: float) -> np.ndarray:
    return ndimage.distance_transform_edt(~cells) <= distance if cells.any() else cells


def stretch_of(poses: Poses, readings: Readings) -> float:
    """How many times as long the path is on the map as by the wheels."""
    before, doubts = (np.arange(len(readings)) - _STRIDE).clip(0), np.cumsum(readings.carried | readings.may_slip)
    tracked, driven = (np.abs(path.positions - path.positions[before]) for path in (poses, dead_reckoning(readings)))
    alike = (np.abs(tracked - driven) < driven / 4) & (doubts == doubts[before])
    return float(tracked[alike] @ driven[alike] / (driven[alike] @ driven[alike])) if alike.any() else 1.0
