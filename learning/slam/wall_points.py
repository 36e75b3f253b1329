"""Finds the walls in a ring's readings: at each step, the nearest point of each wall in view, and how it faces."""

import math
from typing import NamedTuple

import numpy as np

from learning.jit import kernel
from learning.slam.readings import Poses, Readings, Ring, dead_reckoning

_WINDOW = 2  # steps on each side. One step cannot tell the angle of a wall that only one sensor sees.
_ANGLES, _ANGLE_STEP = 10, 0.09  # tried on each side of the sensor's own bearing
_RANGE_NOISE = 0.11  # units, at least; walls are not all flat
_MODEL_ERROR = 1.4  # times the noise, for a wall at a slant
_SPACING = 0.3  # units between the points that are kept
_OTHER_WALL = 1.2  # radians beyond which a sensor that reads nearer than it should is seeing another wall


class WallPoints(NamedTuple):
    steps: np.ndarray
    distances: np.ndarray  # from the robot's centre
    bearings: np.ndarray  # in the robot's frame

    def at(self, rows: np.ndarray) -> "WallPoints":
        return WallPoints(*(values[rows] for values in self))

    def placed(self, poses: Poses) -> tuple[np.ndarray, np.ndarray]:
        """The points, and unit normals into the walls, for a robot with these poses at each step."""
        normals = np.exp(1j * (poses.headings[self.steps] + self.bearings))
        return poses.positions[self.steps] + self.distances * normals, normals


def wall_points(readings: Readings, ring: Ring) -> WallPoints:
    ranges, apart = readings.ranges, np.cos(np.subtract.outer(ring.bearings, ring.bearings))
    # The faintest echoes say little about distance.
    seeds = ranges < ring.farthest - 0.15 * (ring.farthest - ring.nearest)
    ranked = ranges + 1e-6 * np.abs(ring.bearings)
    for sensor in range(len(apart)):
        seeds[:, sensor] &= ranked[:, sensor] <= ranked[:, apart[sensor] > 0.5].min(axis=1)
    steps, sensors = np.nonzero(seeds)
    fits = np.empty((3, len(steps)))
    poses, stretches = dead_reckoning(readings), np.cumsum(readings.carried)
    ranges, noise = np.ascontiguousarray(ranges, float), max(_MODEL_ERROR * ring.noise, _RANGE_NOISE * ring.unit)
    limits = float(ring.nearest), float(ring.farthest), float(noise)
    _fit(steps, sensors, *poses, stretches, ranges, ring.probe_at(ranges), ring.bearings, *limits, fits)
    walls = WallPoints(steps, fits[0], fits[1])
    walls = walls.at((fits[2] < noise**2) & (walls.distances > ring.nearest - noise))
    # A robot that lingers sees one point many times, with the same error.
    along = np.cumsum(np.abs(readings.travel))[walls.steps] // (_SPACING * ring.unit)
    facing = (poses.headings[walls.steps] + walls.bearings) // (np.pi / 3) % 6
    return walls.at(np.sort(np.unique(along * 6 + facing, return_index=True)[1]))


@kernel
def _fit(
    steps: np.ndarray,
    sensors: np.ndarray,
    positions: np.ndarray,
    headings: np.ndarray,
    stretches: np.ndarray,
    ranges: np.ndarray,
    probes: np.ndarray,
    bearings: np.ndarray,
    nearest: float,
    farthest: float,
    noise: float,
    fits: np.ndarray,
) -> None:
    """For each seed, the distance and bearing of the flat wall that best explains the readings, and its mean misfit."""
    size = (2 * _WINDOW + 1) * len(bearings)
    tips, seen, facing, lengths = np.empty((2, size)), np.empty(size), np.empty(size), np.empty(size)
    for seed in range(len(steps)):
        step, count = steps[seed], 0
        ahead = headings[step] + bearings[sensors[seed]]
        along, across = math.cos(ahead), math.sin(ahead)
        for other in range(max(step - _WINDOW, 0), min(step + _WINDOW + 1, len(ranges))):
            offset = positions[other] - positions[step]
            for sensor in range(len(bearings) if stretches[other] == stretches[step] else 0):
                angle = headings[other] + bearings[sensor] - ahead
                facing[count] = math.cos(angle)
                if facing[count] > 0.1:
                    lengths[count] = probe = probes[other, sensor]
                    tips[0, count] = offset.real * along + offset.imag * across + probe * facing[count]
                    tips[1, count] = offset.imag * along - offset.real * across + probe * math.sin(angle)
                    seen[count] = ranges[other, sensor]
                    count += 1
        total = 0.0
        fits[0, seed], fits[1, seed], fits[2, seed] = 0.0, 0.0, 1e9
        for trial in range(-_ANGLES, _ANGLES + 1):
            cos, sin = math.cos(trial * _ANGLE_STEP), math.sin(trial * _ANGLE_STEP)
            distance = weight = 0.0
            for row in range(count):
                if seen[row] < farthest and facing[row] > 0.6:
                    share = 0.05 if seen[row] <= nearest else farthest - seen[row]
                    distance += share * (seen[row] - lengths[row] + tips[0, row] * cos + tips[1, row] * sin)
                    weight += share
            distance /= weight
            misfit = 0.0
            for row in range(count):
                expected = distance + lengths[row] - tips[0, row] * cos - tips[1, row] * sin
                error = min(max(expected, nearest), farthest) - seen[row]
                if error < 0 or facing[row] > math.cos(_OTHER_WALL):
                    misfit += min(error * error, 9 * noise**2)
            likelihood = math.exp(-misfit / (4 * noise**2)) + 1e-300
            total += likelihood
            fits[0, seed] += likelihood * distance
            fits[1, seed] += likelihood * trial * _ANGLE_STEP
            fits[2, seed] = min(fits[2, seed], misfit / count)
        fits[0, seed] /= total
        fits[1, seed] = fits[1, seed] / total + bearings[sensors[seed]]
