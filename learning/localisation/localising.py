"""Monte Carlo localisation: particles that each guess the pose, moved by odometry and weighed by the readings.

The particles start all over the map, and become fewer as they agree. When the readings stop fitting them, because the
robot was carried or the arena is another, they are scattered again.
"""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from learning.jit import inner, kernel
from learning.slam.occupancy_grid import OccupancyGrid
from learning.slam.readings import Poses, Readings, Ring

# A particle also guesses the wheels' remaining bend, and the lamp's power as a share of what it was in the map.
X, Y, COS, SIN, BEND, POWER, WEIGHT = range(7)
VOTERS = 128  # particles, drawn by weight, that stand for a belief outside this module

# Lengths are in probes.
_DENSITY, _FEWEST, _MOST = 70, 256, 24_000  # particles for each square probe of floor, and their limits
_PER_CLUSTER = 16  # particles for each occupied bin of one probe and 30 degrees
_SURE, _UNSURE = 0.9, 0.6  # shares of the voters that agree, to become sure and to cease to be
_AGREEMENT = 1.8  # within which voters agree
_SURE_BLUR = 0.22  # of the blur that a search needs
_RANGE_NOISE = 0.13  # at the nearest; it grows with the range
_WORST_MISFIT = 8.0  # squared deviations, of one sensor
_BEND_NOISE = 0.004  # radians for each probe's length
_LIGHT_TOLERANCE = 0.35  # of the light's strength
_DAZZLED_LIKELIHOOD = 0.35  # of any light beside a lamp: less than a fit, but no cause to be lost
_USUAL_MISFIT, _LOST = 1.3, 9.0  # in nats: what a step may miss by, and the sum beyond that which starts a new search
_NOISE = np.random.RandomState(0).standard_normal(1 << 17).astype(np.float32)  # NumPy never changes this stream.

_SUMMARY = np.dtype(
    [
        *((name, "f8") for name in ("x", "y", "heading", "agreement", "spread", "misfit")),
        *((name, "i8") for name in ("slot", "count", "draws", "searches")),
        ("sure", "?"),
    ],
    align=True,
)


@dataclass
class Belief:
    """Where each of some robots may be. `summary` has the likeliest pose, whether it is `sure`, and its `searches`."""

    summary: np.ndarray
    voters: np.ndarray  # (robots, X to SIN, VOTERS)
    particles: np.ndarray  # by slot, so that dropping a robot copies none

    def __getitem__(self, robots: np.ndarray) -> "Belief":
        return Belief(self.summary[robots], self.voters[robots], self.particles)

    @property
    def poses(self) -> Poses:
        return Poses(self.summary["x"] + 1j * self.summary["y"], self.summary["heading"])


class Localiser:
    def __init__(self, grid: OccupancyGrid, ring: Ring, tips: np.ndarray, lamp_may_be_off: bool = True) -> None:
        """`tips` are those of `sensor_model.fit_tips`."""
        # Now and then the lamp is not as it was: off, weaker or stronger.
        self._powers = np.array([0.0 if lamp_may_be_off else 1.0, 0.55, 1.8] + [1.0] * 14, np.float32)
        self.ring = ring
        self._starts = (np.argwhere(grid.room_for(0.8 * ring.radius)) * grid.cell).astype(np.float32)
        if not len(self._starts):
            raise ValueError("the map has no room for the robot")
        area = len(self._starts) * (grid.cell / ring.unit) ** 2
        self._most = int(np.clip(_DENSITY * area, 8 * _FEWEST, _MOST))
        light, least = grid.light, _DAZZLED_LIKELIHOOD * grid.dazzled
        layers = grid.clearance, light.real, light.imag, grid.light_variance, least
        self._grid = np.stack(layers, axis=-1).astype(np.float32)
        self._tips = np.ascontiguousarray(tips.T, np.float32)
        self._sizes = np.array([grid.cell, *ring[1:]], np.float32)

    def belief(self, robots: int = 1) -> Belief:
        summary = np.zeros(robots, _SUMMARY)
        summary["slot"] = np.arange(robots)
        particles = np.empty((robots, WEIGHT + 1, self._most), np.float32)
        return Belief(summary, np.zeros((robots, SIN + 1, VOTERS), np.float32), particles)

    def update(self, belief: Belief, readings: Readings) -> np.ndarray:
        """Take in a step of each robot, or any number of steps of one. Returns the summary after each row."""
        motion = np.column_stack([readings.travel, readings.turn, readings.travel_noise, readings.turn_noise])
        seen = np.column_stack([readings.light.real, readings.light.imag, readings.ranges]).astype(np.float32)
        history = np.empty(len(readings), _SUMMARY)
        world = self._starts, self._powers, self._grid, self._tips, self._sizes, _NOISE
        _update(belief.summary, belief.voters, belief.particles, motion, seen, readings.carried, *world, history)
        return history


@kernel
def _update(
    summaries: np.ndarray,
    voters: np.ndarray,
    all_particles: np.ndarray,
    motion: np.ndarray,
    seen: np.ndarray,
    carried: np.ndarray,
    starts: np.ndarray,
    powers: np.ndarray,
    grid: np.ndarray,
    tips: np.ndarray,
    sizes: np.ndarray,
    noise: np.ndarray,
    history: np.ndarray,
) -> None:
    most, probe = all_particles.shape[2], sizes[4]
    spare, chosen = np.empty(most, np.float32), np.empty(most, np.int32)
    for row in range(len(motion)):
        robot = row % len(summaries)
        state, particles = summaries[robot], all_particles[summaries[robot].slot]
        state.draws = (state.draws + 24_151) % (len(noise) - 4 * _MOST)
        if state.count == 0 or carried[row] or state.misfit > _LOST:
            _scatter(state, particles, starts, powers, noise[state.draws :], chosen, spare, not carried[row])
        _move(particles, state.count, motion[row], _SURE_BLUR if state.sure else 1.0, probe, noise[state.draws :])
        total = _weigh(particles, state.count, seen[row], grid, tips, sizes)
        state.misfit = max(state.misfit - math.log(total) - _USUAL_MISFIT, 0.0)
        squares = np.float32(0)
        for index in range(state.count):
            particles[WEIGHT, index] *= np.float32(1 / total)
            squares += particles[WEIGHT, index] ** 2
        if squares * state.count > 2 or (state.sure and state.count > 2 * _FEWEST):
            _draw(particles, state.count, chosen[: state.count])
            count = min(max(_PER_CLUSTER * _clusters(particles, chosen[: state.count], probe, spare), _FEWEST), most)
            _resample(state, particles, count, chosen, spare)
        _draw(particles, state.count, chosen[:VOTERS])
        for part in range(SIN + 1):
            for voter in range(VOTERS):
                voters[robot, part, voter] = particles[part, chosen[voter]]
        _summarise(state, voters[robot], _AGREEMENT * probe)
        history[row] = state


@inner
def _scatter(
    state: Any,
    particles: np.ndarray,
    starts: np.ndarray,
    powers: np.ndarray,
    noise: np.ndarray,
    chosen: np.ndarray,
    spare: np.ndarray,
    keep_some: bool,
) -> None:
    """Evenly over the floor. Some of the old stay, in case all that happened is that something new is in the way."""
    most, kept = particles.shape[1], _FEWEST if keep_some and state.count else 0
    if kept:
        _resample(state, particles, kept, chosen, spare)
    for index in range(kept, most):
        place, heading = (index - kept) * len(starts) // (most - kept), 2.399963 * (index + state.draws)
        particles[X, index], particles[Y, index] = starts[place, 0], starts[place, 1]
        particles[COS, index], particles[SIN, index] = math.cos(heading), math.sin(heading)
        particles[BEND, index] = _BEND_NOISE * noise[index]
        particles[POWER, index] = powers[index % len(powers)]
    for index in range(most):
        particles[WEIGHT, index] = 1 / most
    state.count, state.misfit, state.sure, state.searches = most, 0.0, False, state.searches + 1


@inner
def _move(particles: np.ndarray, count: int, motion: np.ndarray, blur: float, probe: float, noise: np.ndarray) -> None:
    """`blur` is noise beyond the wheels' own, by which few particles can cover much ground."""
    travel, turn = np.float32(motion[0]), motion[1]
    cos, sin, reach = np.float32(math.cos(turn)), np.float32(math.sin(turn)), np.float32(travel / probe)
    stirred = blur * math.sqrt(abs(reach) + 0.4 * abs(turn) + 0.002)
    slip, twist = np.float32(motion[2] + 0.13 * probe * stirred), np.float32(motion[3] + 0.045 * stirred)
    half, drift = np.float32(0.5), np.float32(0.3 * _BEND_NOISE * stirred)
    xs, ys, coss, sins, bends = particles[X], particles[Y], particles[COS], particles[SIN], particles[BEND]
    first, second, third, fourth = noise, noise[_MOST:], noise[2 * _MOST :], noise[3 * _MOST :]
    for index in range(count):
        bends[index] += drift * fourth[index]
        error = twist * first[index] + reach * bends[index]
        along, across = cos * coss[index] - sin * sins[index], sin * coss[index] + cos * sins[index]
        along, across = along - error * across, across + error * along
        shrink = np.float32(1.5) - half * (along * along + across * across)  # back to unit length
        xs[index] += half * travel * (coss[index] + along) + slip * second[index]
        ys[index] += half * travel * (sins[index] + across) + slip * third[index]
        coss[index], sins[index] = shrink * along, shrink * across


@inner
def _weigh(
    particles: np.ndarray, count: int, seen: np.ndarray, grid: np.ndarray, tips: np.ndarray, sizes: np.ndarray
) -> float:
    """Likelihoods have long tails and are softened, since one step's errors are much like the next's."""
    scale, radius, nearest, farthest, probe = 1 / sizes[0], sizes[1], sizes[2], sizes[3], sizes[4]
    ahead, aside, ranges = seen[0], seen[1], seen[2:]
    usual = 1.5 + _LIGHT_TOLERANCE**2 * (ahead * ahead + aside * aside)
    in_the_open, total, in_view = 0.0, 1e-30, farthest + 0.2 * probe
    for sensor in range(len(ranges)):
        if ranges[sensor] < farthest:
            in_the_open, in_view = in_the_open + _WORST_MISFIT, farthest + 0.7 * probe
    for index in range(count):
        x, y, cos, sin = particles[X, index], particles[Y, index], particles[COS, index], particles[SIN, index]
        i, j = _cell(x, y, scale, grid)
        clearance, misfit = grid[i, j, 0], in_the_open
        if clearance < in_view:
            misfit = min(max(0.85 * radius - clearance, 0.0) / (_RANGE_NOISE * probe), 3.0) ** 2 * 2
            for sensor in range(len(ranges)):
                along, across = tips[0, sensor], tips[1, sensor]
                k, m = _cell(x + cos * along - sin * across, y + sin * along + cos * across, scale, grid)
                expected = max(tips[2, sensor] + grid[k, m, 0], nearest)
                if ranges[sensor] < farthest or expected < farthest:
                    misfit += _range_misfit(expected, ranges[sensor], nearest, probe)
        power = particles[POWER, index]
        east, north = power * grid[i, j, 1], power * grid[i, j, 2]
        variance = 1.5 + power**2 * (grid[i, j, 3] - 1) + _LIGHT_TOLERANCE**2 * (east * east + north * north)
        off = (cos * ahead - sin * aside - east) ** 2 + (sin * ahead + cos * aside - north) ** 2
        tail = 1 + off / (4 * variance)
        particles[WEIGHT, index] *= (
            max(math.sqrt(min(usual / variance, 1.0) / tail**3), grid[i, j, 4]) / (1 + misfit / 16) ** 4
        )
        total += particles[WEIGHT, index]
    return total


@inner
def _range_misfit(expected: float, seen: float, nearest: float, probe: float) -> float:
    error = (expected - seen) / (_RANGE_NOISE * probe + 0.2 * (min(expected, seen) - nearest))
    return min(error * error, _WORST_MISFIT)


@inner
def _cell(x: float, y: float, scale: float, grid: np.ndarray) -> tuple[Any, Any]:
    i, j = min(max(x * scale + 0.5, 0.0), grid.shape[0] - 1.0), min(max(y * scale + 0.5, 0.0), grid.shape[1] - 1.0)
    return np.uint32(i), np.uint32(j)


@inner
def _draw(particles: np.ndarray, count: int, chosen: np.ndarray) -> None:
    """Systematic sampling: evenly spaced along the running sum of the weights."""
    source, reached = 0, float(particles[WEIGHT, 0])
    for index in range(len(chosen)):
        while reached * len(chosen) < index + 0.5 and source < count - 1:
            source += 1
            reached += particles[WEIGHT, source]
        chosen[index] = source


@inner
def _resample(state: Any, particles: np.ndarray, count: int, chosen: np.ndarray, spare: np.ndarray) -> None:
    _draw(particles, state.count, chosen[:count])
    for part in range(WEIGHT):
        for index in range(count):
            spare[index] = particles[part, chosen[index]]
        for index in range(count):
            particles[part, index] = spare[index]
    for index in range(count):
        particles[WEIGHT, index] = 1 / count
    state.count = count


@inner
def _clusters(particles: np.ndarray, chosen: np.ndarray, probe: float, table: np.ndarray) -> int:
    """About how many bins the chosen particles occupy, counted in a hash table."""
    for index in range(len(table)):
        table[index] = 0
    count = 0
    for index in chosen:
        place = int(particles[X, index] / probe) * 7919 + int(particles[Y, index] / probe) * 104_729
        key = (
            place + int(particles[COS, index] * 1.5 + 1.5) * 31 + int(particles[SIN, index] * 1.5 + 1.5) * 577
        ) % len(table)
        count += table[key] == 0
        table[key] = 1
    return count


@inner
def _summarise(state: Any, voters: np.ndarray, within: float) -> None:
    """The mean of the largest cluster."""
    best = 0
    for centre in range(0, VOTERS, 8):
        count, x, y, cos, sin, squares = 0, 0.0, 0.0, 0.0, 0.0, 0.0
        for voter in range(VOTERS):
            apart = (voters[X, voter] - voters[X, centre]) ** 2 + (voters[Y, voter] - voters[Y, centre]) ** 2
            alike = voters[COS, voter] * voters[COS, centre] + voters[SIN, voter] * voters[SIN, centre]
            if apart < within * within and alike > 0.85:
                count, x, y = count + 1, x + voters[X, voter], y + voters[Y, voter]
                cos, sin, squares = cos + voters[COS, voter], sin + voters[SIN, voter], squares + apart
        if count > best:
            best, state.x, state.y, state.heading = count, x / count, y / count, math.atan2(sin, cos)
            off_centre = (state.x - voters[X, centre]) ** 2 + (state.y - voters[Y, centre]) ** 2
            state.spread = math.sqrt(max(squares / count - off_centre, 0.0))
    state.agreement = best / VOTERS
    state.sure = state.agreement > (_UNSURE if state.sure else _SURE)
