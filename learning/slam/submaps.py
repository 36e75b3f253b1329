"""Finds where a stretch of path lies in a map of other stretches, with no hint, as after the robot was carried."""

from typing import NamedTuple

import numpy as np
from scipy.spatial import KDTree

from learning.slam.readings import Poses, Readings, Ring, alignment, xy
from learning.slam.wall_points import WallPoints

_TURNS = 48
_VOTERS = 350  # wall points of each submap; more would only take longer
_TRIED = 24  # overlays that are scored
_NEAR, _ROUGH = 0.3, 0.8  # units within which two wall points are one, at last and at first
_CONFLICT_COST = 4.0  # against 1 for a wall point that fits
_LEAST_FIT, _MOST_CONFLICT = 0.4, 0.13  # shares of the wall points. A stretch is still bent when it is first laid on.
_CLEAR_LEAD = 0.2  # over the best overlay that lies elsewhere


class Submap(NamedTuple):
    """A path with what was seen along it, all in one frame."""

    path: np.ndarray
    light: np.ndarray
    points: np.ndarray
    normals: np.ndarray

    @classmethod
    def of(cls, poses: Poses, readings: Readings, walls: WallPoints) -> "Submap":
        light = np.convolve(readings.light * np.exp(1j * poses.headings), np.ones(3) / 3)[1:-1]
        return cls(poses.positions[::3], light[::3], *walls.placed(poses))

    def moved(self, angle: float, shift: complex) -> "Submap":
        turn = np.exp(1j * angle)
        return Submap(self.path * turn + shift, self.light * turn, self.points * turn + shift, self.normals * turn)

    def thinned(self, most: int) -> "Submap":
        return Submap(*(values[:: -(-len(values) // most) or 1] for values in self))


def overlay(submap: Submap, whole: Submap, ring: Ring) -> tuple[float, complex] | None:
    """The turn and shift that put the submap in its place. None if it fits nowhere, or in two places."""
    unit, submap, few = ring.unit, submap.thinned(_VOTERS), whole.thinned(_VOTERS)
    if not len(submap.points) or not len(whole.points):
        return None
    surfaces = KDTree(np.column_stack([xy(whole.points), xy(whole.normals * unit / 2)]))
    path = KDTree(xy(whole.path))

    def partners(moved: Submap, within: float) -> tuple[np.ndarray, np.ndarray]:
        features = np.column_stack([xy(moved.points), xy(moved.normals * unit / 2)])
        gaps, others = surfaces.query(features, distance_upper_bound=(within + 0.15) * unit)
        return gaps < np.inf, others[gaps < np.inf]

    scored = []
    for angle, shift in _voted(submap, few, unit):
        for within in (_ROUGH, _ROUGH, _NEAR, _NEAR):
            moved = submap.moved(angle, shift)
            fits, others = partners(moved, within)
            if fits.sum() > 2:
                across = whole.normals[others]
                onto = moved.points[fits] + across * ((whole.points[others] - moved.points[fits]) / across).real * 1.5
                angle, shift = alignment(submap.points[fits], onto)
        moved = submap.moved(angle, shift)
        fit = partners(moved, _NEAR)[0].mean()
        crossed = path.query(xy(moved.points), distance_upper_bound=0.7 * ring.radius)[0] < np.inf
        crossing = KDTree(xy(moved.path)).query(xy(few.points), distance_upper_bound=0.7 * ring.radius)[0] < np.inf
        gaps, steps = path.query(xy(moved.path), distance_upper_bound=unit)
        here, there = moved.light[gaps < np.inf], whole.light[steps[gaps < np.inf]]
        unlike = np.sum(np.abs(here - there) ** 2 > 8 + 0.5 * (np.abs(here) ** 2 + np.abs(there) ** 2)) / len(gaps)
        conflict = (crossed.mean() + crossing.mean() + unlike / 3) / 2
        scored.append((fit - _CONFLICT_COST * conflict, fit, conflict, angle, shift, moved.path))
    score, fit, conflict, angle, shift, where = max(scored, key=lambda row: row[0])
    rivals = [row[0] for row in scored if np.abs(row[-1] - where).mean() > 2 * unit]
    clear = score > _CLEAR_LEAD + max(rivals, default=-1)
    return (angle, shift) if clear and fit > _LEAST_FIT and conflict < _MOST_CONFLICT else None


def _voted(submap: Submap, whole: Submap, unit: float) -> list[tuple[float, complex]]:
    """Each pair of wall points votes for the motion that would make them one."""
    turns = np.rint(np.angle(whole.normals / submap.normals[:, None]) / (2 * np.pi) * _TURNS).astype(int)
    middle, found = submap.points.mean(), []
    for turn in range(_TURNS):
        own, other = np.nonzero((turns - turn + 1) % _TURNS <= 2)
        angle = 2 * np.pi * turn / _TURNS
        places = np.round((whole.points[other] - (submap.points[own] - middle) * np.exp(1j * angle)) / unit)
        # A point that lies along a wall has one vote there, however many points that wall has.
        ballots = np.unique((places.real.astype(int) % 4096 * 4096 + places.imag.astype(int) % 4096) * 4096 + own)
        cells, votes = np.unique(ballots // 4096, return_counts=True)
        for best in np.argsort(-votes)[:2]:
            x, y = (np.array(divmod(cells[best], 4096)) + 2048) % 4096 - 2048
            found.append((votes[best], angle, complex(x, y) * unit - middle * np.exp(1j * angle)))
    return [(angle, shift) for _, angle, shift in sorted(found, key=lambda row: -row[0])[:_TRIED]]
