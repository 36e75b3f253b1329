"""What one session has seen of the walls, as a layer of evidence over the stored map."""

import copy
import math
from typing import Self

import numpy as np
from scipy import ndimage

from learning.jit import kernel
from learning.localisation.fields import CLEARANCE, INSIDE, Fields
from learning.localisation.hypotheses import RANGES
from learning.slam.occupancy_grid import WALL, OccupancyGrid
from learning.slam.readings import Poses

_HIT, _MOST, _SURE = 2, 6, 3  # evidence: of an echo, against 1 for open floor; its limit; and what counts as seen
# Lengths are in radii of the body.
_TOLERANCE = 0.6  # An echo that is nearer than this to a wall of the map comes from that wall.
_SPOT = 0.2  # of an echo
_UNSURE_RIM = 0.45  # of the floor that the sensors show to be open
_SMALLEST_CHANGE = 0.35  # square radii


class SessionLayer:
    def __init__(self, grid: OccupancyGrid, fields: Fields, bearings: np.ndarray) -> None:
        self._grid, self._fields, self._bearings = grid, fields, np.asarray(bearings, float)
        self.evidence = np.zeros(grid.ground.shape, np.int8)  # for a wall in each cell; negative for open floor
        self._inside = fields.cells[..., INSIDE]
        self.inner_walls = (grid.clearance < 0) & (self._inside > _TOLERANCE * fields.radius)
        self._changed, self._clearance = np.zeros_like(self.inner_walls), grid.clearance

    def copy(self) -> Self:
        other = copy.copy(self)
        other.evidence = self.evidence.copy()
        return other

    def add(self, poses: Poses, steps: np.ndarray) -> int:
        """Take in what was sensed at these poses. Returns how many cells of the map's floor have become wall."""
        positions = poses.positions - self._grid.origin
        return _add(self.evidence, positions, poses.headings.copy(), steps, self._bearings, self._fields)

    @property
    def new_walls(self) -> np.ndarray:
        return (self.evidence >= _SURE) & (self._grid.clearance > _TOLERANCE * self._fields.radius)

    @property
    def gone_walls(self) -> np.ndarray:
        return (self.evidence <= -_SURE) & self.inner_walls

    def clearance(self) -> np.ndarray:
        """Of each cell, in the arena as it now seems to be."""
        new, gone = self.new_walls, self.gone_walls
        if not np.array_equal(new | gone, self._changed):
            self._changed, self._clearance = new | gone, self._distances((self._grid.clearance < 0) & ~gone | new)
        return self._clearance

    def hopeful_clearance(self) -> np.ndarray:
        """The same if no inner wall were left, but those that this session has seen."""
        return np.minimum(self._distances(self.evidence >= _SURE), self._inside)

    def changes(self) -> list[tuple[str, complex]]:
        """Each thing that differs from the map, "new" or "gone", with its middle. The largest comes first."""
        return [(kind, complex(self._grid.points[cells].mean())) for kind, cells in self.patches()]

    def patches(self) -> list[tuple[str, np.ndarray]]:
        """The same with its cells."""
        found, cell = [], self._grid.cell
        for kind, cells in (("new", self.new_walls), ("gone", self.gone_walls & (self._grid.ground == WALL))):
            labels, count = ndimage.label(ndimage.binary_dilation(cells, iterations=round(self._fields.radius / cell)))
            for label in range(1, count + 1):
                if (patch := cells & (labels == label)).sum() * cell**2 > _SMALLEST_CHANGE * self._fields.radius**2:
                    found.append((kind, patch))
        return sorted(found, key=lambda one: -one[1].sum())

    def _distances(self, walls: np.ndarray) -> np.ndarray:
        return (ndimage.distance_transform_edt(~walls) - 0.5) * self._grid.cell if walls.any() else self._inside


@kernel
def _add(
    evidence: np.ndarray,
    positions: np.ndarray,
    headings: np.ndarray,
    steps: np.ndarray,
    bearings: np.ndarray,
    fields: Fields,
) -> int:
    radius, appeared = fields.radius, 0
    for row in range(len(steps)):
        ranges = steps[row, RANGES:]
        for sensor in range(-1, len(ranges)):  # The first is the open floor round the robot.
            if sensor < 0:
                middle, reach, change = positions[row], max(ranges.min() - _UNSURE_RIM * radius, 0.6 * radius), -1
            elif _faces_wall(ranges, bearings, sensor, fields.farthest - 0.15 * (fields.farthest - fields.nearest)):
                angle, reach, change = headings[row] + bearings[sensor], _SPOT * radius, _HIT
                middle = positions[row] + (ranges[sensor] + reach) * complex(math.cos(angle), math.sin(angle))
            else:
                continue
            x, y, cells = middle.real / fields.cell, middle.imag / fields.cell, reach / fields.cell
            for i in range(max(math.ceil(x - cells), 0), min(int(x + cells) + 1, evidence.shape[0])):
                half = math.sqrt(max(cells**2 - (i - x) ** 2, 0.0))
                for j in range(max(math.ceil(y - half), 0), min(int(y + half) + 1, evidence.shape[1])):
                    before = evidence[i, j]
                    # An echo outweighs all the open floor that was seen there, since a door may just have shut.
                    evidence[i, j] = min(max((max(before, 0) if change > 0 else before) + change, -_MOST), _MOST)
                    is_floor = fields.cells[i, j, CLEARANCE] > _TOLERANCE * radius
                    appeared += is_floor and before < _SURE <= evidence[i, j]
    return appeared


@kernel
def _faces_wall(ranges: np.ndarray, bearings: np.ndarray, sensor: int, faintest: float) -> bool:
    """A sensor that sees a wall askew, as its neighbour shows, would put it in the wrong place."""
    for other in range(len(ranges)):
        if ranges[other] < ranges[sensor] and math.cos(bearings[other] - bearings[sensor]) > 0.6:
            return False
    return bool(ranges[sensor] < faintest)
