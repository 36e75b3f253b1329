"""A floor plan as a map."""

import numpy as np
from PIL import Image, ImageDraw
from scipy import ndimage

from khepera.errors import SettingsError
from khepera.navigation.map import MAX_CELLS
from khepera.settings.arena import Arena
from khepera.settings.shapes import shapes
from learning.slam.occupancy_grid import FLOOR, UNKNOWN, WALL, OccupancyGrid, cell_and_margin
from learning.slam.readings import Ring

_WALL_DEPTH = 2  # cells


def grid_of(plan: Arena, ring: Ring) -> tuple[OccupancyGrid, complex]:
    """A dark grid, and the shift that takes a point of the plan to its place there. Posts are where they start."""
    (cell, margin), (outline, *things) = cell_and_margin(ring), shapes(plan)
    shift = cell * np.round((margin - outline.corners.min(axis=0)) / cell)
    columns, rows = np.ceil((outline.corners.max(axis=0) + shift + margin) / cell).astype(int).tolist()
    if columns * rows > MAX_CELLS:
        raise SettingsError(f"The plan is too large for a map, which covers up to {MAX_CELLS * cell**2 / 1e6:.0f} m².")
    picture = Image.new("1", (columns, rows))
    for shape in (outline, *(thing for thing in things if thing.kind != "patch")):
        corners = np.rint((shape.corners + shift) / cell).ravel().tolist()
        ImageDraw.Draw(picture).polygon(corners, fill=int(shape is outline), outline=0)
    floor = np.array(picture).T
    ground = np.select([floor, ndimage.distance_transform_edt(~floor) <= _WALL_DEPTH], [FLOOR, WALL], UNKNOWN)
    dark = np.zeros(floor.shape, np.complex64), np.ones(floor.shape, np.float32)
    return OccupancyGrid(cell, ground.astype(np.uint8), *dark), complex(*shift)
