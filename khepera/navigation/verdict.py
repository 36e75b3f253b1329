"""What is wrong with a map, where, and what would mend it."""

import numpy as np
from scipy import ndimage

from learning.slam.loop_closing import SOUND
from learning.slam.occupancy_grid import GUESSED, OccupancyGrid
from learning.slam.readings import Ring

USUAL_STEPS = 4500
DISTURBED = (
    "the robot may have been held or carried, or a wall moved. Leave the arena as it is, press space before you lift "
    "the robot, and record again"
)
_SMALL_HOLES, _LARGE_HOLES = 0.02, 0.12  # shares of the floor's edge where no wall was seen
_HIDING_PLACE = 2.2  # radii of the body across, which would hold a drinks can
_MOST_NAMED, _ONE_PLACE = 3, 80.0  # places in one message, and mm


def why_no_map(grid: OccupancyGrid | None, conflict: float, steps: int, disagreeing: int) -> str:
    """Empty if the map is good enough to keep. `disagreeing` of the steps found no place in it."""
    longer = f"record {max(2 * round(steps, -2), USUAL_STEPS):,} steps with `khepera collect`"
    if grid is None:
        return f"the robot met too few walls; make them lighter or the arena smaller, or {longer}"
    if conflict >= SOUND or (grid.open_edge > _LARGE_HOLES and disagreeing > steps / 5):
        advice = longer if steps < USUAL_STEPS / 2 else f"its wheels may slip, or {DISTURBED}"
        return f"the path could not be recovered, since it runs through walls that the robot saw; {advice}"
    if grid.open_edge > _LARGE_HOLES:
        return f"no wall was seen along {grid.open_edge:.0%} of the floor's edge; lighten any dark wall, or {longer}"
    return ""


def gaps_in(grid: OccupancyGrid, ring: Ring) -> list[str]:
    """What the robot has not seen of a map that is kept."""
    gaps, mend = [], "record a further log, and train from both"
    if grid.open_edge > _SMALL_HOLES:
        gaps.append(
            f"the map has holes: no wall was seen along {grid.open_edge:.0%} of the floor's edge, near "
            f"{_largest(ndimage.binary_dilation(grid.open_cells, iterations=2), grid.cell)}; lighten any dark wall "
            f"there, or {mend}"
        )
    widths = unseen_widths(grid)
    if (hidden := widths > _HIDING_PLACE * ring.radius).any():
        gaps.append(
            f"the floor round {_largest(hidden, grid.cell)} was never seen and is taken to be free, though a thing "
            f"{widths.max():.0f} mm across could stand there; if one does, {mend}"
        )
    return gaps


def unseen_widths(grid: OccupancyGrid) -> np.ndarray:
    """For each cell, the width of the largest round thing that could stand there unseen."""
    return 2 * grid.cell * ndimage.distance_transform_edt(grid.ground == GUESSED)


def places_named(points: list[complex]) -> str:
    apart = [point for n, point in enumerate(points) if all(abs(point - other) > _ONE_PLACE for other in points[:n])]
    return " and ".join(f"{round(point.real, -1):z.0f},{round(point.imag, -1):z.0f}" for point in apart[:_MOST_NAMED])


def spans_of(rows: np.ndarray) -> list[np.ndarray]:
    return np.split(rows, np.flatnonzero(np.diff(rows) > 1) + 1) if len(rows) else []


def _largest(cells: np.ndarray, cell: float) -> str:
    labels, _ = ndimage.label(cells)
    largest = 1 + np.argsort(-np.bincount(labels.ravel())[1:], kind="stable")
    return places_named([complex(*middle) * cell for middle in ndimage.center_of_mass(cells, labels, largest)])
