"""What mapping and localisation take: a robot's motion and readings, in millimetres and radians.

Angles grow to the left. Inside this package a point or a vector is a complex number, so that a product turns it.
"""

from dataclasses import dataclass, fields, replace
from typing import NamedTuple

import numpy as np

_UNIT = 1.45  # radii of the body, which is 46 mm on a Khepera I or II


class Ring(NamedTuple):
    """A ring of short-range sensors on a round body."""

    bearings: np.ndarray
    radius: float  # of the body
    nearest: float  # A wall that is nearer to the centre than this reads the same.
    farthest: float  # One that is further is not seen.
    probe: float  # A wall at an angle a to a sensor reads as if it were probe * (1 - cos a) further away.
    noise: float = 5.0  # the deviation of a range
    probe_growth: float = 0.0  # for each mm of range. The narrower the beam, the nearer this is to 1.

    @property
    def unit(self) -> float:
        """The length in which mapping's constants are given, so that they suit a robot of any size."""
        return _UNIT * self.radius

    def probe_at(self, ranges: np.ndarray) -> np.ndarray:
        """`probe` itself holds half way between the nearest range and the farthest."""
        return self.probe + self.probe_growth * (ranges - (self.nearest + self.farthest) / 2)


@dataclass(frozen=True)
class Readings:
    """A row for each step of one robot, or for one step of each of many."""

    travel: np.ndarray  # since the step before, by odometry
    turn: np.ndarray
    travel_noise: np.ndarray  # deviations
    turn_noise: np.ndarray
    ranges: np.ndarray  # (rows, sensors): from the centre to a wall that would give this reading squarely
    light: np.ndarray  # complex: towards the lamp in the robot's frame, in deviations of its noise
    carried: np.ndarray  # true where the robot may have been put somewhere else since the step before

    def __len__(self) -> int:
        return len(self.travel)

    def __getitem__(self, rows: slice | np.ndarray) -> "Readings":
        return Readings(*(getattr(self, field.name)[rows] for field in fields(self)))

    @property
    def may_slip(self) -> np.ndarray:
        """The steps in which the wheels may have pushed the robot against something, so that it never got there."""
        return self.travel_noise > np.maximum(0.3 * np.abs(self.travel), 1.0)

    def corrected(self, wheels: "Wheels") -> "Readings":
        return replace(self, turn=wheels.turn_scale * self.turn + wheels.bend * self.travel)

    def in_the_dark(self) -> "Readings":
        return replace(self, light=0 * self.light)

    @classmethod
    def joined(cls, parts: list["Readings"]) -> "Readings":
        return cls(*(np.concatenate([getattr(part, field.name) for part in parts]) for field in fields(cls)))


class Wheels(NamedTuple):
    """What odometry gets wrong. The true turn is `turn_scale * turn + bend * travel`."""

    bend: float = 0.0  # radians for each mm, from wheels of unequal size
    turn_scale: float = 1.0  # from the wheel base


class Poses(NamedTuple):
    positions: np.ndarray  # complex
    headings: np.ndarray

    def at(self, rows: slice | np.ndarray | int) -> "Poses":
        return Poses(self.positions[rows], self.headings[rows])

    def moved(self, angle: float | np.ndarray, shift: complex | np.ndarray) -> "Poses":
        """Turned about the origin, and then shifted."""
        return Poses(self.positions * np.exp(1j * angle) + shift, self.headings + angle)

    def motion_to(self, other: "Poses") -> tuple[np.ndarray, np.ndarray]:
        """For each pose, the arguments of `moved` that bring it onto the other's."""
        angles = other.headings - self.headings
        return angles, other.positions - self.positions * np.exp(1j * angles)

    def as_array(self) -> np.ndarray:
        """Rows of x, y and a heading from -pi to pi."""
        return np.column_stack([self.positions.real, self.positions.imag, wrapped(self.headings)])


def wrapped(angles: np.ndarray, period: float = 2 * np.pi) -> np.ndarray:
    return (angles + period / 2) % period - period / 2


def xy(points: np.ndarray) -> np.ndarray:
    return np.column_stack([points.real, points.imag])


def dead_reckoning(readings: Readings, wheels: Wheels | None = None) -> Poses:
    turns = readings.corrected(wheels or Wheels()).turn
    headings = np.cumsum(turns)
    return Poses(np.cumsum(readings.travel * np.exp(1j * (headings - turns / 2))), headings)


def alignment(points: np.ndarray, onto: np.ndarray) -> tuple[float, complex]:
    """The turn and the shift that bring points nearest to their counterparts, by least squares."""
    angle = float(np.angle(np.sum((onto - onto.mean()) * (points - points.mean()).conj())))
    return angle, complex(onto.mean() - points.mean() * np.exp(1j * angle))
