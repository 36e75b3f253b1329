"""What a robot should sense at each point of a map, laid out for the kernels."""

from typing import Any, NamedTuple

import numpy as np
from scipy import ndimage
from scipy.spatial import ConvexHull

from learning.jit import inner
from learning.slam.occupancy_grid import GUESSED, OccupancyGrid
from learning.slam.readings import Ring

# The layers of a cell. The normal points away from the nearest wall.
CLEARANCE, NORMAL_X, NORMAL_Y, CONVEX, INSIDE, LIGHT_X, LIGHT_Y, LIGHT_VARIANCE, DAZZLED = range(9)
SWING_X, SWING_Y, GROWTH_X, GROWTH_Y = range(9, 13)  # the slopes of the light's direction, and of its log strength
_ROUGH = 2.0  # cells from a wall within which the grid's steps hide which way it faces
_WALL_SPACING, _FLOOR_SPACING = 0.7, 1.4  # radii between the sites at which hypotheses begin


class Fields(NamedTuple):
    cells: np.ndarray  # (columns, rows, layers)
    tips: np.ndarray  # as `sensor_model.fit_tips` gives them
    wall_sites: np.ndarray  # rows of x, y and the normal's two parts: points on the walls
    floor_sites: np.ndarray  # rows of x and y
    origin: complex
    lamp: complex  # the middle of the brightest light; NaN in a dark arena
    cell: float
    radius: float
    nearest: float
    farthest: float
    wear: float  # how many times less than calibrated ones the wheels are trusted


def fields_of(grid: OccupancyGrid, ring: Ring, tips: np.ndarray, wear: float) -> Fields:
    room = grid.room_for(0.8 * ring.radius)
    if not room.any():
        raise ValueError("the map has no room for the robot")
    normals, light = _normals(grid), grid.light
    spreading = (np.gradient(normals.real, axis=0) + np.gradient(normals.imag, axis=1)) * ring.radius / grid.cell
    convex = ndimage.gaussian_filter(spreading.clip(0) * (grid.clearance > _ROUGH * grid.cell), 2).clip(0, 1)
    smooth = ndimage.gaussian_filter(light, 3)
    slopes = np.array(np.gradient(smooth, grid.cell)) * smooth.conj() / (np.abs(smooth) ** 2 + 1)
    walls = grid.clearance, normals.real, normals.imag, convex, _inside(grid)
    layers = *walls, light.real, light.imag, grid.light_variance, grid.dazzled, *slopes.imag, *slopes.real
    points: np.ndarray = grid.points
    beside = room & (np.abs(grid.clearance - 1.3 * ring.radius) < grid.cell / 2) & (np.abs(normals) > 0.5)
    away = normals[beside] / np.abs(normals[beside])
    on_walls = points[beside] - away * grid.clearance[beside]
    wall_sites = np.column_stack([on_walls.real, on_walls.imag, away.real, away.imag])
    floor_sites = np.column_stack([points[room].real, points[room].imag])
    return Fields(
        np.stack(layers, axis=-1).astype(np.float32),
        np.ascontiguousarray(tips, float),
        wall_sites[_one_each(points[beside], _WALL_SPACING * ring.radius)],
        floor_sites[_one_each(points[room], _FLOOR_SPACING * ring.radius)],
        complex(grid.origin),
        complex(points[grid.dazzled].mean() if grid.dazzled.any() else np.nan),
        *map(float, (grid.cell, ring.radius, ring.nearest, ring.farthest, wear)),
    )


def _normals(grid: OccupancyGrid) -> np.ndarray:
    clear = grid.clearance > _ROUGH * grid.cell
    along, across, weight = (
        ndimage.gaussian_filter(part * clear, 1.5) for part in (*np.gradient(grid.clearance / grid.cell), 1.0)
    )
    nearest = ndimage.distance_transform_edt(~clear, return_distances=False, return_indices=True)
    return ((along + 1j * across) / weight.clip(1e-9))[tuple(nearest)]


def _inside(grid: OccupancyGrid) -> np.ndarray:
    """How far each cell is within the floor's convex hull. People move what stands inside, but not the outer walls."""
    floor = grid.ground >= GUESSED
    sides = ConvexHull(np.argwhere(floor & ~ndimage.binary_erosion(floor)), qhull_options="QJ").equations
    columns, rows = np.ogrid[: floor.shape[0], : floor.shape[1]]
    beyond = np.full(floor.shape, -np.inf)
    for x, y, offset in sides:
        np.maximum(beyond, x * columns + y * rows + offset, out=beyond)
    return (0.5 - beyond) * grid.cell


def _one_each(points: np.ndarray, spacing: float) -> np.ndarray:
    """The index of the point that is nearest to the middle of each square of this side."""
    squares = np.round(points / spacing)
    order = np.argsort(np.abs(points / spacing - squares), kind="stable")
    return order[np.unique(squares[order], return_index=True)[1]]


@inner
def cell_at(fields: Any, x: float, y: float) -> tuple[Any, Any]:
    columns, rows = fields.cells.shape[0] - 1.0, fields.cells.shape[1] - 1.0
    x, y = x - fields.origin.real, y - fields.origin.imag
    i, j = min(max(x / fields.cell + 0.5, 0.0), columns), min(max(y / fields.cell + 0.5, 0.0), rows)
    return np.uint32(i), np.uint32(j)
