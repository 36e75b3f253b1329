"""The light on a map that the robot has seen only parts of: a model of the lamp, corrected where the robot has been."""

import dataclasses
from typing import NamedTuple

import numpy as np
from scipy import ndimage

from learning.localisation.light_model import CLEAR_LIGHT
from learning.slam.occupancy_grid import GUESSED, OccupancyGrid
from learning.slam.readings import Poses, Readings, Ring

_UNKNOWN_VARIANCE = 400.0  # Light is in deviations of its noise. Much more would count as dazzling.
_FEWEST, _MOST = 15, 150  # clear sightings that tell where a lamp is, and that are used for it
_WRONG_BEARING = 0.35  # radians
_FALLOFF, _FALLOFF_WEIGHT = -2.0, 1.0  # the usual power of the distance, and how many readings it is worth
_MODEL_ERROR, _SHADE_ERROR = 0.2, 0.3  # shares of the lamp's light, in its view and behind a wall that may be low
_RAYS = 1440
_LAMP_STEPS = 60  # the brightest, from which the lamp is placed
_DIMMEST_LAMP = 0.5  # of the level of arrival. If the robot never came nearer, it does not know the way there.
# Lengths are in units.
_NEAR_LAMP, _BLUR = 2.0, 0.5
_CANDIDATES = 4000  # places that are tried for a lamp


class Sightings(NamedTuple):
    points: np.ndarray
    light: np.ndarray  # in the map's frame
    ways: np.ndarray  # mm driven, since a robot that stands sees nothing new
    levels: np.ndarray  # as in `Cues`

    @classmethod
    def of(cls, poses: Poses, readings: Readings, levels: np.ndarray) -> "Sightings":
        all_steps = poses.positions, readings.light * np.exp(1j * poses.headings), np.abs(readings.travel), levels
        return cls(*(values[np.isfinite(poses.headings)] for values in all_steps))

    @property
    def show_light(self) -> bool:
        return bool(np.sum(np.abs(self.light) > 1.5 * CLEAR_LIGHT) >= _FEWEST)

    def lamp(self, arrival: float) -> tuple[float, float] | None:
        """Where the brightest sightings point, held near to where they were made in case they are all in line."""
        brightest = np.argsort(self.levels, kind="stable")[-_LAMP_STEPS:]
        brightest = brightest[self.levels[brightest] > max(_DIMMEST_LAMP * arrival, 0.7 * self.levels.max(initial=0))]
        if len(brightest) < 3:
            return None
        points, rays = self.points[brightest], np.exp(1j * np.angle(self.light[brightest]))
        guess = np.median((points + 70 * rays).real) + 1j * np.median((points + 70 * rays).imag)
        across = np.column_stack([-rays.imag, rays.real])
        misses = ((points - guess) / rays).imag
        weights = 1 / (1 + (misses / 50) ** 2)
        normal = np.einsum("i,ij,ik->jk", weights, across, across) + 0.1 * weights.sum() * np.eye(2)
        x, y = np.linalg.solve(normal, np.einsum("i,ij->j", weights * misses, across))
        return float(guess.real + x), float(guess.imag + y)

    def source(self, grid: OccupancyGrid) -> complex:
        """Where the light comes from. It is only roughly right if the robot saw it from one side."""
        stride = int(np.sqrt(grid.ground.size / _CANDIDATES)) + 1
        candidates = grid.points[::stride, ::stride].ravel()
        return complex(candidates[(self._misses(candidates).clip(max=_WRONG_BEARING) ** 2).sum(axis=1).argmin()])

    def contradict(self, lamp: complex, grid: OccupancyGrid) -> bool:
        """Whether they point elsewhere, and agree on the place."""
        stated, found = np.median(self._misses(np.array([lamp, self.source(grid)])), axis=1)
        return bool(stated > _WRONG_BEARING > 2 * found)

    def _misses(self, lamps: np.ndarray) -> np.ndarray:
        """Radians, for each lamp and some of the brighter sightings. Dim ones may be reflections."""
        clear = np.flatnonzero(np.abs(self.light) > 1.5 * CLEAR_LIGHT)
        rows = clear[np.abs(self.light[clear]) >= np.median(np.abs(self.light[clear]))][:: len(clear) // _MOST + 1]
        return np.abs(np.angle((lamps[:, None] - self.points[rows]) * self.light[rows].conj()))


def unlit(grid: OccupancyGrid) -> OccupancyGrid:
    """With no claim to know the light."""
    return _with_light(grid, np.zeros(grid.ground.shape), np.full(grid.ground.shape, _UNKNOWN_VARIANCE))


def lit_by(grid: OccupancyGrid, lamp: complex, seen: Sightings, ring: Ring) -> OccupancyGrid:
    """The lamp's light fades with a power of the distance. Both that and the depth of its shadows fit the sightings."""
    rays, at = lamp - grid.points, grid.cells_at(seen.points)
    logs, in_view = np.log(np.abs(rays).clip(_NEAR_LAMP * ring.unit)), _in_view(grid, lamp, ring)
    bright = np.abs(seen.light) > 1.5 * CLEAR_LIGHT
    distances, strengths = logs[at][bright], np.log(np.abs(seen.light[bright]))
    offsets = distances - distances.mean()
    falloff = (offsets @ strengths + _FALLOFF_WEIGHT * _FALLOFF) / (offsets @ offsets + _FALLOFF_WEIGHT)
    strength = np.exp(strengths.mean() + falloff * (logs - distances.mean())).clip(max=2 * np.abs(seen.light).max())
    direct, light, square = strength * np.exp(1j * np.angle(rays)), 0j * strength, 0 * strength
    for share, usual, error in ((in_view, 1.0, _MODEL_ERROR), (1 - in_view, _SHADE_ERROR, _SHADE_ERROR)):
        weights = share[at] * strength[at] ** 2 / (strength[at] ** 2 + CLEAR_LIGHT**2) / _FEWEST
        ratios = seen.light / direct[at]
        gain = (weights @ ratios.real + usual) / (weights.sum() + 1)
        scatter = weights @ (np.abs(ratios - gain) ** 2 / 2 - strength[at] ** -2) / (weights.sum() + 1)
        light += share * gain * direct
        square += share * (gain**2 + 2 * (max(scatter, 0) + error**2 / 2)) * strength**2
    nearer = (distances.min() - logs).clip(0, 1) + (np.abs(rays) < _NEAR_LAMP * ring.unit)  # than the robot came
    return _with_light(grid, light, (square - np.abs(light) ** 2) / 2 + (nearer * strength / 2) ** 2)


def corrected(grid: OccupancyGrid, seen: Sightings, ring: Ring, inertia: float) -> OccupancyGrid:
    """The grid's own light counts as much as driving over each cell `inertia` times."""
    at, blur = grid.cells_at(seen.points), _BLUR * ring.unit / grid.cell
    errors, sums = seen.light - grid.light[at], np.zeros((4, *grid.ground.shape))
    for total, values in zip(sums, (1, errors.real, errors.imag, np.abs(errors) ** 2), strict=True):
        np.add.at(total, at, values * seen.ways / grid.cell * blur * np.sqrt(2 * np.pi))
    passes, x, y, square = ndimage.gaussian_filter(sums, (0, blur, blur))
    share, error = passes / (passes + inertia), (x + 1j * y) / passes.clip(1e-9)
    left = (square / passes.clip(1e-9) - (2 - share) * share * np.abs(error) ** 2) / 2  # about the corrected light
    return _with_light(grid, grid.light + share * error, left.clip(1) ** share * grid.light_variance ** (1 - share))


def _with_light(grid: OccupancyGrid, light: np.ndarray, variance: np.ndarray) -> OccupancyGrid:
    return dataclasses.replace(
        grid, light=light.astype(np.complex64), light_variance=variance.clip(1).astype(np.float32)
    )


def _in_view(grid: OccupancyGrid, lamp: complex, ring: Ring) -> np.ndarray:
    """From 0 behind a wall to 1, with soft edges. A wall that carries the lamp casts no shadow."""
    rays = grid.points - lamp
    reach = np.arange(0, np.abs(rays).max() + grid.cell, grid.cell / 2)
    floor = (grid.ground >= GUESSED)[
        grid.cells_at(lamp + np.exp(2j * np.pi * np.arange(_RAYS) / _RAYS)[:, None] * reach)
    ]
    hidden = np.logical_or.accumulate(~floor & np.logical_or.accumulate(floor, axis=1), axis=1)
    turns = np.rint(np.angle(rays) / (2 * np.pi) * _RAYS).astype(int)
    in_view, on_floor = ~hidden[turns, (2 * np.abs(rays) / grid.cell).astype(int)], grid.ground >= GUESSED
    lit, around = (
        ndimage.gaussian_filter(cells.astype(float), _BLUR * ring.unit / grid.cell / 2)
        for cells in (in_view & on_floor, on_floor)
    )
    return lit / around.clip(1e-9)
