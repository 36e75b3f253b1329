"""A path as a least-squares problem: poses at intervals, joined by factors from odometry and all else that is known."""

from typing import NamedTuple

import numpy as np
import scipy.sparse
from scipy.sparse.linalg import splu

from learning.slam.readings import Poses, Readings, Wheels, dead_reckoning, wrapped

# The unknowns that all the poses share come first. A lamp's light is exp(POWER) / (distance / LAMP_UNIT) ** FALLOFF.
SHARED = BEND, TURN_SCALE, LAMP_X, LAMP_Y, POWER, FALLOFF = range(6)
LAMP_UNIT = 200.0  # mm
_NODE_SPACING = 2.2  # units of motion between nodes; odometry is good to a millimetre or two over that
_SAMPLES = 24  # They give a deviation to about 15%.


class Factors(NamedTuple):
    """Linearised equations: `errors` should be 0, and change by `jacobian` times a change of the unknown `columns`."""

    columns: np.ndarray  # (factors, unknowns that each involves)
    jacobian: np.ndarray
    errors: np.ndarray
    noise: np.ndarray

    def at(self, rows: np.ndarray) -> "Factors":
        return Factors(*(values[rows] for values in self))


def linearised(
    errors: np.ndarray, noise: np.ndarray | float, *terms: tuple[np.ndarray | int, np.ndarray | float]
) -> Factors:
    """Each term is an unknown and a slope."""
    columns, slopes = np.empty((len(errors), len(terms)), np.int32), np.empty((len(errors), len(terms)))
    for index, (column, slope) in enumerate(terms):
        columns[:, index], slopes[:, index] = column, slope
    return Factors(columns, slopes, errors, np.broadcast_to(noise, errors.shape))


class PoseGraph:
    """Each step's pose follows by odometry from that of its node. `poses` has them all."""

    def __init__(self, readings: Readings, unit: float, prior: np.ndarray, start: Poses | None = None) -> None:
        """`prior` has a row of means and a row of deviations, for the shared unknowns."""
        self.readings = readings
        self.shared, self.prior = prior[0].copy(), prior
        motion = np.cumsum(np.abs(readings.travel) / unit + np.abs(readings.turn) / 2) // _NODE_SPACING
        firsts = np.flatnonzero((np.diff(motion, prepend=-1) > 0) | readings.carried)
        lengths = np.diff(firsts, append=len(readings))
        self.node_of = np.repeat(np.arange(len(firsts)), lengths)
        self.node_steps = firsts + lengths // 2
        self._joined = np.flatnonzero(~readings.carried[firsts[1:]])  # nodes that lead on to the next
        self._reckoned = dead_reckoning(readings, self.wheels)
        self.nodes = (start or self._reckoned).at(self.node_steps)
        self.size = len(SHARED) + 3 * len(firsts)
        self.anchor = len(SHARED) + 2
        self._samples = np.zeros((self.size, _SAMPLES), np.float32)
        self._random = np.random.default_rng(0)
        self._place_steps()

    @property
    def wheels(self) -> Wheels:
        return Wheels(float(self.shared[BEND]), float(self.shared[TURN_SCALE]))

    def heading_of(self, steps: np.ndarray) -> np.ndarray:
        """The unknown that turns these steps."""
        return len(SHARED) + 3 * self.node_of[steps] + 2

    def shift_along(self, steps: np.ndarray, points: np.ndarray, directions: np.ndarray) -> list[tuple]:
        """The terms for how far points that are fixed to these steps' poses move in these directions."""
        heading, levers = self.heading_of(steps), points - self.nodes.positions[self.node_of[steps]]
        turning = (levers.conj() * directions).imag
        return [(heading - 2, directions.real), (heading - 1, directions.imag), (heading, turning)]

    def deviation(self, these: Factors) -> np.ndarray:
        """The deviation of each factor's error, given all that the last `solve` knew."""
        spread = self._matrix(these.columns, these.jacobian.astype(np.float32)) @ self._samples
        return np.sqrt(np.einsum("ij,ij->i", spread, spread) / _SAMPLES)

    def solve(self, more: list[Factors]) -> float:
        """One Gauss-Newton step. Returns how far the path changed shape, as the RMS of its nodes' moves."""
        parts = [*self._priors(), *self._odometry(), *more]
        jacobian = scipy.sparse.vstack([self._matrix(t.columns, t.jacobian / t.noise[:, None]) for t in parts], "csr")
        errors = np.concatenate([part.errors / part.noise for part in parts])
        # Solving for random errors as well gives samples of the covariance, without inverting anything.
        targets = np.column_stack([-errors, self._random.random((len(errors), _SAMPLES)) * 12**0.5 - 3**0.5])
        hessian = splu((jacobian.T @ jacobian).tocsc(), "MMD_AT_PLUS_A", 0.0, options={"SymmetricMode": True})
        solutions = hessian.solve(jacobian.T @ targets)
        self._samples = np.ascontiguousarray(solutions[:, 1:], np.float32)
        self.shared += solutions[: len(SHARED), 0]
        x, y, turns = solutions[len(SHARED) :, 0].reshape(-1, 3).T
        # Along arcs and not their tangents, so that a part of the path that swings as a whole keeps its shape.
        moves = (x + 1j * y) * np.exp(0.5j * turns) * np.sinc(turns / (2 * np.pi))
        self.nodes = Poses(self.nodes.positions + moves, self.nodes.headings + turns)
        self._reckoned = dead_reckoning(self.readings, self.wheels)
        self._place_steps()
        return float(np.std(moves))

    def _place_steps(self) -> None:
        angles, shifts = self._reckoned.at(self.node_steps).motion_to(self.nodes)
        self.poses = self._reckoned.moved(angles[self.node_of], shifts[self.node_of])

    def _matrix(self, columns: np.ndarray, slopes: np.ndarray) -> scipy.sparse.csr_array:
        rows = np.arange(0, columns.size + 1, columns.shape[1], dtype=np.int32)
        return scipy.sparse.csr_array((slopes.ravel(), columns.ravel(), rows), (len(columns), self.size))

    def _priors(self) -> list[Factors]:
        # Only the anchor fixes the frame. The weak hold on the others is for stretches that no other factor places.
        hold = np.tile([1e5, 1e5, 1e3], len(self.node_steps))
        hold[self.anchor - len(SHARED) - 2 :][:3] = 1, 1, 0.01
        errors = np.concatenate([self.shared - self.prior[0], np.zeros(len(hold))])
        return [linearised(errors, np.concatenate([self.prior[1], hold]), (np.arange(self.size), 1.0))]

    def _odometry(self) -> list[Factors]:
        before, after = self.node_steps[self._joined], self.node_steps[self._joined + 1]
        readings, start, end = self.readings, self.nodes.at(self._joined), self.nodes.at(self._joined + 1)

        def between(values: np.ndarray) -> np.ndarray:
            total = np.cumsum(values)
            return total[after] - total[before]

        expected = self._reckoned.at(after).moved(*self._reckoned.at(before).motion_to(start))
        turn_noise = np.sqrt(between(readings.turn_noise**2) + 1e-5)
        travel_noise = np.sqrt(between(readings.travel_noise**2) + 0.5)
        result = [
            linearised(
                wrapped(end.headings - expected.headings),
                turn_noise,
                (self.heading_of(after), 1.0),
                (self.heading_of(before), -1.0),
                (BEND, -between(readings.travel)),
                (TURN_SCALE, -between(readings.turn)),
            )
        ]
        # Errors of heading act on average half way, so that is where the two nodes should agree.
        middle = (start.positions + expected.positions) / 2
        from_end = end.positions + (middle - expected.positions) * np.exp(1j * (end.headings - expected.headings))
        for axis in (1, 1j):
            directions = np.full(len(before), axis)
            terms = self.shift_along(after, from_end, directions) + self.shift_along(before, middle, -directions)
            result.append(linearised(((from_end - middle) / axis).real, travel_noise, *terms))
        return result
