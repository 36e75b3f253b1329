"""Some robots on one map: where each is, the trip that it is on, and the wheel speeds that take it there."""

import itertools
from typing import cast

import numpy as np

from khepera.agents.base import Agent
from khepera.agents.interface import Observations
from khepera.agents.maps.kohonen import Reflexes
from khepera.agents.places import steering
from khepera.agents.views import ActionValues
from khepera.navigation.local_map import LocalMap
from khepera.navigation.localiser import Localiser, Start
from khepera.navigation.map import ArenaMap
from khepera.navigation.trip import Trip, rehearse
from khepera.perception.features import wheels_for
from khepera.perception.odometry import Odometer
from khepera.perception.senses import Cues
from learning.localisation.filter import steps_of
from learning.slam.readings import wrapped

_FULL_TURN = 0.8  # radians off course at which the robot turns on the spot
_SWEEP, _WIDEST_SWEEP = 2.0, 1.2  # The robot looks out so many times its bearing to the side, up to so many radians.
_BEHIND, _IN_FRONT = -0.3, 0.5  # cosines of a sensor's bearing
# Shares of the sensors' span of ranges: within which a wall is left to the reflexes, and within which it bars the way.
_BESIDE, _AHEAD, _TOUCHING = 0.33, 0.7, 0.25


class Fleet:
    """To send a robot somewhere, put a new `Trip` of its `Localiser` in `trips`."""

    def __init__(self, agent: Agent, arena_map: ArenaMap, count: int, start: Start | None = None) -> None:
        rehearse(arena_map)
        self.robots = [Localiser(arena_map, start) for _ in range(count)]
        self.trips: list[Trip | None] = [None] * count
        self.values: ActionValues | None = None  # of the reflexes that steered the first robot at the last step
        self._agent, self._map, self._steering = agent, arena_map, steering.load_steering(agent)
        about = agent.metadata
        self._odometer = Odometer(arena_map.facts.gauges, about.calibration, agent.dialect, about.period, count)
        self._counters, self._earlier_speeds = np.full((count, 2), np.nan), np.zeros((count, 2), np.int32)
        self._local = LocalMap(arena_map.ring, count)

    def keep(self, robots: np.ndarray) -> None:
        """Drop the robots for which this is false."""
        self.robots = list(itertools.compress(self.robots, robots))
        self.trips = list(itertools.compress(self.trips, robots))
        self._counters, self._earlier_speeds = self._counters[robots], self._earlier_speeds[robots]
        self._odometer.keep(robots)
        self._local.keep(robots)

    def step(self, seen: Observations) -> None:
        """Take in one step of each robot, whoever drives it. Trips under way choose their bearing, or end."""
        cues, pulses = seen.cues, None if seen.counters is None else seen.counters - self._counters
        speeds, moved = (seen.speeds, self._earlier_speeds), np.full(len(self.robots), seen.moved)
        readings = self._odometer.read(cues.closeness, seen.light, speeds, pulses, moved)
        self._counters[:] = np.nan if seen.counters is None else seen.counters
        self._earlier_speeds = seen.speeds
        self._local.add(readings := readings.corrected(self._map.wheels))
        steps = steps_of(readings)
        for row, (here, trip) in enumerate(zip(self.robots, self.trips, strict=True)):
            here.update(steps[row : row + 1])
            if trip and not trip.outcome:
                trip.step(Cues(cues.rows[row : row + 1]))

    def speeds(self, seen: Observations, light_seeking: Reflexes | None = None) -> np.ndarray:
        """For the trips' bearings: straight there in the open, and by the learned reflexes near a wall.

        Where a trip goes by the light, `light_seeking` reflexes take over, if there are any.
        """
        trips, gauges, ring = cast("list[Trip]", self.trips), self._map.facts.gauges, self._map.ring
        travel, turn = self._odometer.held_back()
        ranges, cues = self._local.ranges(travel, turn), Cues(seen.cues.rows.copy())
        remembered = np.interp(ranges, gauges.ranges[::-1], gauges.closeness[::-1], right=0)
        np.maximum(cues.closeness, remembered, out=cues.closeness)
        gaps = (ranges - ring.nearest) / (ring.farthest - ring.nearest)
        is_barred = gaps[:, np.cos(ring.bearings) > _IN_FRONT].min(axis=1) < _TOUCHING

        by_light, planned = np.array([trip.by_light for trip in trips]), np.array([trip.bearing for trip in trips])
        bearings = np.where(by_light, np.arctan2(cues.light_aside, cues.light_ahead), wrapped(planned - turn))
        self.values = self._steering.values(steering.towards(cues, np.exp(1j * bearings)), seen.speeds)
        pursuit = self._agent.task.wheel_speeds(wheels_for(gauges.command_sense * bearings / _FULL_TURN))
        is_free = self._has_room(gaps, bearings) | (np.abs(bearings) > _FULL_TURN)  # A round body turns safely.
        speeds = np.where(is_free[:, None], pursuit, _best(self._steering, self.values, is_barred))
        if light_seeking and by_light.any():
            own = light_seeking.values(cues, seen.speeds)
            speeds[by_light] = _best(light_seeking, own, is_barred)[by_light]
            if by_light[0] and np.array_equal(light_seeking.actions, self._steering.actions):
                self.values = own
        return speeds

    def _has_room(self, gaps: np.ndarray, bearings: np.ndarray) -> np.ndarray:
        """A wall may be nearer at a side, unless the robot is turning to that side."""
        ring = self._map.ring
        sweep = (_SWEEP * bearings).clip(-_WIDEST_SWEEP, _WIDEST_SWEEP)[:, None]
        ahead = np.maximum(np.cos(ring.bearings), np.cos(ring.bearings - sweep))
        return (gaps > _BESIDE + (_AHEAD - _BESIDE) * ahead**2)[:, np.cos(ring.bearings) > _BEHIND].all(axis=1)


def _best(reflexes: Reflexes, values: ActionValues, is_barred: np.ndarray) -> np.ndarray:
    """Whatever the reflexes have learned, a robot whose way is barred does not drive on."""
    advances = reflexes.actions.sum(axis=1) > 0
    return reflexes.actions[np.where(is_barred[:, None] & advances, -np.inf, values.q).argmax(axis=1)]
