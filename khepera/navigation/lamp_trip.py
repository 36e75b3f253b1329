"""A trip to the lamp. The map leads to where the lamp was, and the light has the last word.

Bright light may be a patch of sun or a faulty sensor. So a robot that is sure of its pose, in light that fits the map,
arrives only where the map has the lamp. Among walls that look alike from several sides, a likely pose must do. Any
other robot arrives only if the light grew on the way there as a lamp's does.
"""

import cmath
import math

import numpy as np

from khepera.navigation.localiser import Localiser
from khepera.navigation.planner import STRIDE, Route
from khepera.navigation.trip import ARRIVED, ASTRAY, BLOCKED, LIKELY, State, Trip, text_of
from khepera.perception.senses import AHEAD, ARRIVED as SEEMS_THERE, ASIDE, LEVEL, Cues
from learning.localisation.belief import MARGIN
from learning.localisation.light_model import CHANGED_LIGHT, CLEAR_LIGHT

# Lengths are in radii of the body.
_WIDE, _NEAR = 2.5, 6.0  # from the lamp: where its route ends, and where its light should be bright
_STRETCH, _STRETCHES = 1.3, 3  # over which the light is compared, and how many in a row. A sun patch's edge takes two.
_GROWTH = (1.04, 1.8)  # of a lamp's light over one stretch
_FURTHER_IN = 3.5  # of motion, for a robot that other light has dazzled
_HOMING, _DISTRUST = 14.0, 25.0  # of motion: by the light alone, and without it after it has misled
_VOTING, _VOTERS = 40.0, 400  # At first the poses vote on the way: for so much motion, and so many of them,
_LEADING = 0.6  # or until one has this share of the probability.
_TAKING_TURNS = 60.0  # of motion, by a light that does not fit the map and by the map
_BRIGHT, _FULL, _FULLEST = 0.3, 0.7, 0.8  # levels of the light
_SOME_LIGHT = 0.5  # the length of its averaged direction
_SAME_WAY, _RAY = 0.7, 0.25  # radians: between the light and the route; and round a sighting
_UNSEEN_FLOOR = 40.0  # the detour that a sighting is worth, against looking where it has not been


class LampTrip(Trip):
    def __init__(self, here: Localiser, lamp: complex, last: Trip | None = None) -> None:
        """A robot whose `last` trip has just brought it to the lamp stays there."""
        super().__init__(here, lamp, "the lamp")
        self._direction, self._approach = 0j, _Approach()
        if isinstance(last, LampTrip) and last.outcome == ARRIVED:
            self._approach.renew()
        self._homing_until = self._distrust_until = 0.0
        self._was_misled = self._was_dazzled = self._is_gone = False
        self._arrives_at = math.inf
        self._sighting: tuple[complex, complex] | None = None  # where the light was brightest, and its direction
        self._brightest = CLEAR_LIGHT

    def _watch(self, cues: Cues, is_nearing: bool) -> None:
        here, row = self.here, cues.rows[0].tolist()
        self._direction, is_bright = complex(row[AHEAD], row[ASIDE]), row[LEVEL] > _BRIGHT
        self._approach.take_in(here.light, here.travel, here.motion, is_bright)
        trusts_map = self._light_fits and here.margin >= (LIKELY if here.map.grid.is_symmetric else MARGIN)
        is_borne_out = trusts_map and self.distance < _NEAR
        is_lamp = is_borne_out if trusts_map else self._approach.is_seen
        self._was_dazzled |= row[LEVEL] > _FULL and not is_lamp
        # The cues may still count a wait of the last visit, so it goes on for as long as the light grows.
        seems_there = row[SEEMS_THERE] and not (self._approach.is_growing and is_bright and row[LEVEL] < _FULLEST)
        if seems_there and is_lamp:  # Other bright light has run up the cues' measure of the way in.
            self._arrives_at = min(self._arrives_at, self.motion + _FURTHER_IN * self._was_dazzled)
        if self._arrives_at < math.inf:
            self._homing_until, self.outcome = math.inf, ARRIVED * (self.motion >= self._arrives_at)
        elif seems_there and self.motion >= self._distrust_until:
            self._was_misled, self._homing_until, self._distrust_until = True, 0.0, self.motion + _DISTRUST
            self._plan_at = 0.0
        elif is_bright and self._may_home(row[LEVEL], is_borne_out):
            # The rules of arrival count on a robot that stays with the light, even when it vanishes overhead.
            self._homing_until = self.motion + _HOMING
        elif self.state == State.FOLLOWING and self.route and self.motion >= self._homing_until:
            aim = self.route.aim_from(here.position)
            if aim is not None and abs(aim - here.position) < self._radius:  # By the map it should be here.
                self._was_misled, self._is_gone, self._plan_at = True, not self._has_rivals and self._was_misled, 0.0
        if self._is_gone and self._approach.strength > 1.1 * self._brightest:
            self._brightest = self._approach.strength
            self._sighting = here.position, cmath.exp(1j * (here.heading + cmath.phase(here.light)))
        self.by_light = self.motion < self._homing_until
        if self.by_light:
            self._spot_at = self.motion

    def _may_home(self, level: float, is_borne_out: bool) -> bool:
        """A lamp may shine brightly over a low wall, so short of full light the way to it must be short too."""
        if self.motion < self._distrust_until and not (is_borne_out or self._approach.is_seen):
            return False
        if level > _FULL or not self.here.has_pose:
            return True
        way = self._planner.route_to(self.goal).lengths_at(np.array([self.here.position]))[0]
        return bool(way < _NEAR * self._radius or (self._approach.is_seen and not self._light_fits))

    @property
    def _light_fits(self) -> bool:
        return self.here.has_pose and self.here.belief.leader["light_cost"] < CHANGED_LIGHT / 2

    @property
    def _has_rivals(self) -> bool:
        """The lamp gives itself away, so they matter only once something has gone wrong."""
        return (self._was_misled or self._is_shut) and super()._has_rivals

    _is_vague = _heads_for_goal = False

    @property
    def _is_lost(self) -> bool:
        return super()._is_lost if self._was_misled else self.here.margin < ASTRAY

    def _steer(self) -> None:
        here = self.here
        if self.by_light:
            return
        if (
            here.has_pose
            and here.share < _LEADING
            and self.motion < _VOTING
            and not (self._was_misled or here.map.facts.keep_out)
        ):
            self.state, self._plan_at = State.LOCALISING, 0.0
            self.bearing = self._planner.route_to(self.goal).vote(*here.belief.likeliest(_VOTERS), self.bearing)
        else:
            super()._steer()
        if abs(self._direction) > _SOME_LIGHT and self.motion >= self._distrust_until:
            agrees = abs(cmath.phase(self._direction * cmath.exp(-1j * self.bearing))) < _SAME_WAY
            # The map knows no better than the light if it has no inner walls, or does not fit.
            fits = self._light_fits and self._assumed < CHANGED_LIGHT
            is_idle = not here.layer.inner_walls.any() or (not fits and here.margin < LIKELY)
            takes_turn = is_idle and self.motion // _TAKING_TURNS % 2 == 0 and not here.map.facts.keep_out
            self.by_light = (agrees and self.state != State.VERIFYING) or takes_turn

    def _ends(self) -> np.ndarray:
        beyond = abs(self._planner.nearest(self.goal) - self.goal)  # A lamp may stand outside the walls.
        return self._planner.ends_near(self.goal, beyond + _WIDE * self._radius)

    def _route_to_goal(self, costs: np.ndarray) -> Route:
        """Once the lamp is known to have gone: along the brightest sighting, or else to floor that it has not seen."""
        if not self._is_gone:
            return super()._route_to_goal(costs)
        here, points = self.here, self._planner.points
        unseen = (here.layer.evidence[::STRIDE, ::STRIDE] == 0) & (
            here.layer.clearance()[::STRIDE, ::STRIDE] > 2 * self._radius
        )
        ends = np.where(unseen, _UNSEEN_FLOOR * self._radius, np.inf)
        if self._sighting:
            along = (points - self._sighting[0]) / self._sighting[1]
            ends[(along.real > 2 * self._radius) & (np.abs(np.angle(along)) < _RAY) & ~here.visited] = 0
        self._is_shut = True
        return self._planner.route(ends, costs)

    def _look_again(self) -> None:
        self._looked_again |= self._is_gone
        super()._look_again()

    def _give_up(self) -> None:
        super()._give_up()
        if self._is_gone:
            self.outcome = BLOCKED
            self.reason = (
                f"The lamp is not at {text_of(self.goal)}, where the map has it, and the robot found none elsewhere. "
                "Switch on a filament or halogen lamp, and set it low."
            )


class _Approach:
    """A lamp is a point, so its light grows all the way as the robot comes nearer. The sun's does not."""

    def __init__(self) -> None:
        self.strength = self._earlier = self._nearer = self._valid_for = self._since_rise = 0.0
        self._rises = 0

    @property
    def is_seen(self) -> bool:
        return self._valid_for > 0

    @property
    def is_growing(self) -> bool:
        return self._since_rise < _STRETCH * _STRETCHES

    def take_in(self, light: complex, travel: float, motion: float, is_bright: bool) -> None:
        self.strength += (abs(light) - self.strength) / 2
        self._nearer += travel * math.cos(cmath.phase(light))
        self._valid_for, self._since_rise = self._valid_for - motion, self._since_rise + motion
        if abs(self._nearer) > _STRETCH:
            grew = self._earlier > CLEAR_LIGHT and _GROWTH[0] < self.strength / self._earlier < _GROWTH[1]
            self._rises = self._rises + 1 if grew and self._nearer > 0 else 0
            self._since_rise *= self.strength < _GROWTH[0] * self._earlier
            self._earlier, self._nearer = self.strength, 0.0
            if self._rises >= _STRETCHES and is_bright:
                self.renew()

    def renew(self) -> None:
        self._valid_for = _HOMING
