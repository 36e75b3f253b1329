"""Where one robot is, and what it has seen from there. Both last from one trip to the next."""

import cmath
import math

import numpy as np

from khepera.navigation.layer import SessionLayer
from khepera.navigation.map import ArenaMap
from learning.localisation.belief import MARGIN
from learning.localisation.hypotheses import CARRIED, LIGHT_AHEAD, LIGHT_ASIDE, RANGES, TRAVEL, TURN
from learning.localisation.light_model import CLEAR_LIGHT
from learning.slam.readings import Poses

Start = tuple[float, float, float]  # x and y in mm, and the heading in radians

# Lengths are in radii of the body.
_JUMP = 1.0  # A leader that moves by more is another hypothesis.
_VISITED, _FELT = 0.55, 1.3  # round the robot, on open floor and by a wall
_HINDSIGHT = 1200  # steps that a new leader's layer is drawn from
_SAME_LIGHT, _PIVOT = 0.1, 0.8  # a share of the light, and radians
_KEEP_EVERY = 10  # steps
_REAR = -0.8  # the cosine of a sensor's bearing


class Localiser:
    """`position` and `heading` are the leading hypothesis', and `margin` is its lead over its best rival, in nats."""

    position: complex
    heading: float
    spread: float  # the larger deviation of the position, in mm
    margin: float
    share: float  # of the probability that is at this pose
    _kept: SessionLayer
    _kept_until: int

    def __init__(self, arena_map: ArenaMap, start: Start | None = None) -> None:
        self.map, self.radius = arena_map, arena_map.ring.radius
        self.belief = arena_map.pose_filter.belief(start)
        self.visited = np.zeros(arena_map.planner.points.shape, bool)  # since it was last sure
        # The last step: its travel in radii, its turn, the two as one length, and what was sensed.
        self.travel = self.turn = self.motion = 0.0
        self.light, self.ranges = 0j, np.full(len(arena_map.tips), arena_map.ring.farthest)
        self.wall: complex | None = None  # the nearest point of the wall that was last in view, in its own frame
        self._facings = np.exp(1j * arena_map.ring.bearings).tolist()
        self.unproven = 0.0  # the motion in clear light since that last changed; the wheels may have slipped
        self._steady_light, self._pivoted = 0j, 0.0
        self.revision = 0  # It grows whenever a plan may be out of date.
        self._read(self.belief.estimate)
        self.forget_changes()

    @property
    def is_sure(self) -> bool:
        return self.margin >= MARGIN

    @property
    def has_pose(self) -> bool:
        return self.margin > -math.inf

    @property
    def assumed(self) -> float:
        """The nats of all the carries and changed walls that the leader needs."""
        return float(self.belief.leader["base_cost"] + self.belief.leader["changes"]) if self.has_pose else 0.0

    @property
    def pose(self) -> Start:
        return self.position.real, self.position.imag, math.remainder(self.heading, math.tau)

    def samples(self, count: int) -> np.ndarray:
        """So many positions, as complex numbers, that lie as thickly as the robot is likely to be there."""
        if not self.has_pose:
            spots = self.map.planner.spots
            return spots[np.linspace(0, len(spots) - 1, count).astype(int)]
        poses, odds = self.belief.likeliest(4 * count)
        return poses[np.searchsorted(odds.cumsum(), (np.arange(count) + 0.5) / count * odds.sum()), :2] @ [1, 1j]

    def update(self, steps: np.ndarray) -> None:
        """Take in one row of `steps_of`."""
        row, was_sure = steps[0].tolist(), self.is_sure
        self.travel, self.turn = row[TRAVEL] / self.radius, row[TURN]
        self.motion = abs(self.travel) + abs(self.turn) / 2
        self.light, self.ranges = complex(row[LIGHT_AHEAD], row[LIGHT_ASIDE]), steps[0, RANGES:]
        self._find_wall(row[RANGES:], row[TRAVEL])
        steps[0, CARRIED] += self._is_held()
        heading = self.heading + self.turn
        expected = self.position + cmath.rect(row[TRAVEL], heading)
        self._read(self.map.pose_filter.update(self.belief, steps)[0])
        if (
            abs(self.position - expected) / self.radius + 2 * abs(math.remainder(self.heading - heading, math.tau))
            > _JUMP
        ):
            self._drawn_until = -1
        if was_sure != self.is_sure:
            self.visited &= self.is_sure
            self.revision += 1

    def _is_held(self) -> bool:
        """Whether the robot has turned on the spot in clear light, and the light has not swung."""
        strength = abs(self._steady_light)
        if strength < CLEAR_LIGHT or abs(self.light - self._steady_light) > CLEAR_LIGHT + _SAME_LIGHT * strength:
            self._steady_light, self.unproven, self._pivoted = self.light, 0.0, 0.0
            return False
        self._steady_light += (self.light - self._steady_light) / (2 + 8 * self.unproven**2)  # It averages the noise.
        self.unproven += self.motion
        self._pivoted += self.turn * (abs(self.turn) > abs(self.travel))
        return abs(self._pivoted) > _PIVOT + 2 * CLEAR_LIGHT / strength

    def _find_wall(self, ranges: list[float], travel: float) -> None:
        """Not behind it, or in a corner it would turn back to the wall that it has left."""
        farthest = self.map.ring.farthest
        ranges = [seen if facing.real > _REAR else farthest for seen, facing in zip(ranges, self._facings, strict=True)]
        nearest = min(ranges)
        if nearest < farthest - 1:
            pairs, ahead = zip(ranges, self._facings, strict=True), self._facings[ranges.index(nearest)].conjugate()
            towards = sum((farthest - seen) * facing for seen, facing in pairs if (facing * ahead).real > -0.2)
            self.wall = cmath.rect(nearest, cmath.phase(towards))
        elif self.wall is not None:
            self.wall = (self.wall - travel) * cmath.exp(-1j * self.turn)
            self.wall = self.wall if abs(self.wall) < farthest + 2 * self.radius else None

    def bearing_of(self, point: complex) -> float:
        return math.remainder(cmath.phase(point - self.position) - self.heading, math.tau)

    def draw(self) -> None:
        """Bring the layer up to date. It is what the readings show if the leader is right, so a new one starts again.

        What was drawn while the pose was beyond doubt is kept, also when the robot is carried off.
        """
        belief = self.belief
        if self._drawn_until == belief.length - 1:
            first, poses = self._drawn_until, Poses(np.array([self.position]), np.array([self.heading]))
        else:
            first = max(self._kept_until, belief.estimate["moved_at"], belief.length - _HINDSIGHT)
            self.layer, self.visited[:], poses = self._kept.copy(), False, self.map.pose_filter.retrace(belief, first)
            self.revision += 1
        self.revision += self.layer.add(poses, belief.steps[first : belief.length]) > 0
        self._drawn_until = belief.length
        ring = self.map.ring
        by_wall = belief.steps[first : belief.length, RANGES:].min(axis=1) < (ring.nearest + 2 * ring.farthest) / 3
        self.map.planner.mark(self.visited, poses.positions, np.where(by_wall, _FELT, _VISITED) * self.radius)
        if belief.length > self._kept_until + _KEEP_EVERY and self.margin > MARGIN + 1:
            self._keep()

    def forget_changes(self) -> None:
        self.layer = SessionLayer(self.map.grid, self.map.pose_filter.fields, self.map.ring.bearings)
        self.visited[:], self._drawn_until = False, self.belief.length
        self.revision += 1
        self._keep()

    def _keep(self) -> None:
        self._kept, self._kept_until = self.layer.copy(), self.belief.length

    def _read(self, estimate: np.void) -> None:
        x, y, self.heading, self.spread, self.margin, self.share = estimate.item()[:6]
        self.position = complex(x, y)
