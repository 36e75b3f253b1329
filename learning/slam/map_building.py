"""From a recovered path to a map: steps that the others contradict are left out, and the rest are framed and drawn."""

from typing import NamedTuple

import numpy as np
from scipy import ndimage
from scipy.spatial import KDTree

from learning.slam.factors import wall_segments
from learning.slam.occupancy_grid import OccupancyGrid, draw_grid
from learning.slam.readings import Poses, Readings, Ring, wrapped, xy
from learning.slam.sensor_model import fit_tips
from learning.slam.wall_points import WallPoints, wall_points

# Lengths are in units.
_ORIGIN = 1.6  # outside the lowest and the leftmost wall
_LONGER = 1.037  # times the other side, for a side to count as the long one. People seldom choose that ratio.
_CUE_BEARING = np.pi / 8  # Lamps stand in corners and at the middles of sides, so rules must not change there.
_CLEAR_LIGHT, _BRIGHTEST = 6.0, 60  # deviations of the noise, and steps
_CLOSE_LOOK, _OVERRULED = 0.7, 1.0  # beyond the nearest range, and round a wall point that was seen from so close
_DEEP, _MOST_MISSES = 0.5, 0.4  # into free space, and a share of the steps. The end of a wall echoes weakly.
_SPAN, _MOST_SPANS = 120, 6  # steps that are left out at a time, and how often
_DRIVEN_THROUGH = 0.55  # radii from the path
_MOST_CONTRADICTED = 8  # wall points in such a span. The ends of walls give a few.


class Outlier(NamedTuple):
    rows: np.ndarray
    place: complex  # where they were contradicted


class BuiltMap(NamedTuple):
    grid: OccupancyGrid
    poses: Poses  # in its frame; NaN where they were, and for the outliers
    tips: np.ndarray  # where each sensor looks, as `sensor_model` says
    outliers: list[Outlier]


def build_map(poses: Poses, readings: Readings, ring: Ring) -> BuiltMap:
    """`readings` are corrected for the wheels."""
    kept, walls = np.isfinite(poses.headings), wall_points(readings, ring)
    walls = walls.at(kept[walls.steps])
    points = walls.placed(poses)[0]
    # From afar the end of a wall looks like a flat one, and longer than it is.
    close = walls.distances < ring.nearest + _CLOSE_LOOK * ring.unit
    overruled = KDTree(xy(points[close])).query(xy(points), distance_upper_bound=_OVERRULED * ring.unit)[0] < np.inf
    walls = walls.at(close | ~overruled)
    found = _outliers(walls, poses, np.flatnonzero(kept & ~readings.may_slip), ring)
    for rows, _ in found:
        kept[rows] = False
    if found:  # A short span between two that are wrong is no better.
        kept = ndimage.binary_opening(kept, np.ones(_SPAN + 1)) if kept.sum() > 10 * _SPAN else kept
    sound = walls.at(kept[walls.steps] & ~_seen_through(walls.placed(poses)[0], poses.at(kept), readings[kept], ring))
    sound = sound._replace(steps=(np.cumsum(kept) - 1)[sound.steps])

    poses = poses.moved(*_frame(poses.at(kept), readings.light[kept], sound, ring))
    grid = draw_grid(poses.at(kept), readings[kept], sound, ring)
    tips = fit_tips(grid, poses.at(kept), readings.ranges[kept], ring)
    outliers = [Outlier(rows, _medoid(walls.at(where).placed(poses)[0])) for rows, where in found]
    return BuiltMap(grid, Poses(*(np.where(kept, part, np.nan) for part in poses)), tips, outliers)


def _seen_through(points: np.ndarray, poses: Poses, readings: Readings, ring: Ring) -> np.ndarray:
    """The wall points that lie deep in space which was sensed to be free, for most of the steps that came near."""
    trees = KDTree(xy(points)), KDTree(xy(poses.positions[::2]))
    near = trees[0].sparse_distance_matrix(trees[1], ring.nearest + _CLOSE_LOOK * ring.unit, output_type="ndarray")
    depths = readings.ranges[::2].min(axis=1)[near["j"]] - near["v"]
    misses, looks = (np.bincount(near["i"], votes, len(points)) for votes in (depths > _DEEP * ring.unit, None))
    return misses > _MOST_MISSES * looks


def _outliers(walls: WallPoints, poses: Poses, placed: np.ndarray, ring: Ring) -> list[tuple[np.ndarray, np.ndarray]]:
    """Spans of rows, with their wall points in dispute. A span at fault is party to more disputes than its victims."""
    trees = KDTree(xy(walls.placed(poses)[0])), KDTree(xy(poses.positions[placed]))
    crossings = trees[0].sparse_distance_matrix(trees[1], _DRIVEN_THROUGH * ring.radius, output_type="ndarray")
    points, steps, found = crossings["i"], placed[crossings["j"]], []
    for _ in range(_MOST_SPANS):
        parties = np.array([walls.steps[points], steps])
        disputes = np.unique(parties // (_SPAN // 2) * len(walls.steps) + points) // len(walls.steps)
        counts = np.convolve(np.bincount(disputes, minlength=1), [1, 1])
        if counts.max() <= _MOST_CONTRADICTED:
            break
        rows = np.arange(len(poses.headings))[max(int(counts.argmax()) - 1, 0) * (_SPAN // 2) :][:_SPAN]
        settled = np.isin(parties, rows).any(axis=0)
        found.append((rows, np.unique(points[settled])))
        points, steps = points[~settled], steps[~settled]
    return found


def _medoid(points: np.ndarray) -> complex:
    return complex(points[np.abs(points - points[:, None]).sum(axis=1).argmin()])


def _frame(poses: Poses, light: np.ndarray, walls: WallPoints, ring: Ring) -> tuple[float, complex]:
    """The turn and shift that give two maps of one arena the same frame.

    The smallest box round the walls has its long side along x. The lamp, or else the inner walls, lie to the right.
    """
    points = np.concatenate([walls.placed(poses)[0], poses.positions[::10]])
    tried = np.radians(np.arange(90))
    turned = points * np.exp(1j * tried[:, None])
    angle = tried[(np.ptp(turned.real, axis=1) * np.ptp(turned.imag, axis=1)).argmin()]
    segments = wall_segments(walls, poses, ring)
    askew = wrapped(poses.headings[segments.steps] + segments.directions + angle, np.pi / 2)
    angle -= np.median(np.append(askew[np.abs(askew) < 0.08], 0))

    points, path = points * np.exp(1j * angle), poses.positions * np.exp(1j * angle)
    low, high = _corner(points, ring), -_corner(-points, ring)
    middle, size = (low + high) / 2, high - low
    if np.sort(np.abs(light))[-_BRIGHTEST:].min() > _CLEAR_LIGHT:
        cue = path[np.argsort(np.abs(light))[-_BRIGHTEST:]].mean() - middle
    else:
        spots = np.unique(np.round((points[: len(walls.steps)] - middle) / ring.unit)) * ring.unit
        cue = spots[(np.abs(xy(spots)) < xy(np.array([size / 2])) - ring.unit).all(axis=1)].sum()
    turns = np.array([1, 1j, -1, -1j])
    may_lie_along_x = np.abs((size * turns).real) * _LONGER > np.abs((size * turns).imag)
    towards = (cue.real / size.real + 1j * cue.imag / size.imag) * turns * np.exp(-1j * _CUE_BEARING)
    turn = turns[np.where(may_lie_along_x, towards.real, -np.inf).argmax()]
    return angle + np.angle(turn), _ORIGIN * ring.unit * (1 + 1j) - _corner(points * turn, ring)


def _corner(points: np.ndarray, ring: Ring) -> complex:
    """The lower left one of their box, through the middle of the outermost points."""
    x, y = (np.median(part[part < part.min() + 0.6 * ring.unit]) for part in (points.real, points.imag))
    return complex(x, y)
