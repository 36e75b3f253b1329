"""Where each robot is in the arena_map, which way it should go from there, and whether the arena_map can be trusted."""

import copy
from collections.abc import Sequence
from dataclasses import dataclass, fields

import numpy as np

from khepera.agents.interface import Observations
from khepera.agents.views import ActionValues
from khepera.navigation.map import ArenaMap
from khepera.perception.odometry import Odometer
from learning.localisation.localising import Belief, Localiser
from learning.localisation.routes import along_walls
from learning.localisation.voting import vote
from learning.slam.readings import Readings

# Lengths are in probes, which are about 45 mm on a Khepera I or II. A turn of two radians counts as one.
_WIDE = 0.4  # by which a wide goal reaches beyond its nearest place
_THERE, _NEARLY_THERE = 0.2, 0.6  # from a point: arrival, and arrival once the robot comes no nearer
_CLOSE, _PATIENCE = 1.6, 10.0  # the furthest that can count, and the motion within it that adds one to the allowance
_MEMORY, _STALLED, _DETOUR = 4.0, 0.25, 4.0  # over which headway is summed, the least of it, and the way out
_LOOKING, _CROSSING = 60.0, 10.0  # along walls and away from them, in turn, while it does not know where it is
_FINDING, _LONGEST_WAYS = 15.0, 2  # It may take this, and so many times the map's longest way, to find a lamp.
_SETTLED, _CLEAR_LIGHT, _LIT_WORTH = 26.0, 6.0, 4  # Rooms that look alike differ somewhere within this way.
_VAGUE, _REFRESHER = 0.35, 9.0  # the spread at a goal that sends it along a wall once more, and for how far
_MOST_SEARCHES = 5  # on the way to one goal. In its own arena a robot is seldom lost twice.


@dataclass
class Whereabouts:
    """What some robots remember from step to step. Each array has a row for each."""

    belief: Belief
    odometer: Odometer
    bearings: np.ndarray  # the way to go: a complex number of length 1, in the robot's own frame
    headway: np.ndarray  # its recent way, as one vector in that frame
    counters: np.ndarray  # NaN before the first reading
    earlier_speeds: np.ndarray
    stage: np.ndarray  # the number of the goal that it is heading for
    distance: np.ndarray  # to that goal as the crow flies, by the likeliest pose
    driven: np.ndarray  # since it set out for that goal
    searches: np.ndarray  # that the belief had made by then
    detour: np.ndarray  # for which it keeps its bearing, whatever the vote
    homing: np.ndarray  # for which it will follow the light alone, having been close to the lamp
    settled: np.ndarray  # for which it has been sure where it is; clear light counts for more
    checking: np.ndarray  # true while it follows a wall, having come to its goal before it had settled
    refreshed: np.ndarray  # true once it has done that for vagueness, on the way to this goal
    lingered: np.ndarray  # for which it has been close to its goal
    doubts: np.ndarray  # what `doubts_map` last said, if it was asked
    values: ActionValues | None = None  # of the steering reflexes, at the last step

    def __getitem__(self, robots: np.ndarray) -> "Whereabouts":
        arrays = (getattr(self, field.name)[robots] for field in fields(self)[2:-1])
        return Whereabouts(self.belief[robots], self.odometer.keep(robots), *arrays)


class Navigator:
    """Leads robots to some goals in turn. A `wide` goal is the floor round a lamp, which must then be lit."""

    def __init__(self, arena_map: ArenaMap, odometer: Odometer, goals: Sequence[complex], wide: bool) -> None:
        self._atlas, self._odometer, self._probe = arena_map, odometer, arena_map.ring.unit
        self._localiser = Localiser(arena_map.grid, arena_map.ring, arena_map.tips, lamp_may_be_off=not wide)
        self._routes = [arena_map.places.route_to(goal, _WIDE * self._probe * wide) for goal in goals]
        lengths = np.array([route.lengths for route in self._routes])
        self._wide = wide
        self._routes += [] if wide else [along_walls(arena_map.grid, arena_map.ring)]
        self._goals = np.array([arena_map.places.nearest(goal) for goal in goals])
        self._patience = _LONGEST_WAYS * lengths[np.isfinite(lengths)].max() / self._probe + _FINDING

    def start(self, count: int) -> Whereabouts:
        still, zeros = np.zeros((count, 2), np.int32), np.zeros(count, int)
        return Whereabouts(
            self._localiser.belief(count),
            copy.deepcopy(self._odometer).keep(zeros),
            bearings=zeros + (1 + 0j),
            headway=zeros + complex(_MEMORY),
            counters=still + np.nan,
            earlier_speeds=still,
            stage=zeros,
            distance=zeros + np.inf,
            driven=zeros * 0.0,
            searches=zeros + 1,
            detour=zeros * 0.0,
            homing=zeros * 0.0,
            settled=zeros * 0.0,
            lingered=zeros * 0.0,
            checking=zeros > 0,
            refreshed=zeros > 0,
            doubts=zeros > 0,
        )

    def step(self, seen: Observations, where: Whereabouts) -> np.ndarray:
        """Take in one step of each robot, and return which of them are sure to be at their goal."""
        pulses = None if seen.counters is None else seen.counters - where.counters
        speeds, stayed = (seen.speeds, where.earlier_speeds), np.zeros(len(seen.speeds), bool)
        readings = where.odometer.read(seen.cues.closeness, seen.light, speeds, pulses, stayed)
        readings = readings.corrected(self._atlas.wheels)
        where.counters[:] = np.nan if seen.counters is None else seen.counters
        where.earlier_speeds = seen.speeds

        belief, driven = where.belief, where.driven.copy()
        self._localiser.update(belief, readings)
        self._keep_track(seen, readings, where)
        # A lamp gives itself away. Any other goal must be found by the map alone, and walls are what shows the map.
        # Going round one block for ever would show nothing, so now and then the robot heads for its goal anyway.
        looking = (where.checking | ~belief.summary["sure"]) & (where.driven % (_LOOKING + _CROSSING) < _LOOKING)
        routes = np.where(looking & (not self._wide), -1, where.stage)
        for route in set(routes.tolist()):
            robots = (routes == route) & (where.detour <= 0)
            where.bearings[robots] = vote(self._routes[route], belief.voters[robots], where.bearings[robots])
        before, where.distance = where.distance, np.abs(belief.poses.positions - self._goals[where.stage])
        # The reflexes will not go far into a corner, so a robot that circles its goal asks for less and less.
        where.lingered += (where.driven - driven) * (where.distance < _CLOSE * self._probe) * (where.settled > _SETTLED)
        enough = np.where(where.distance > before, np.clip(where.lingered / _PATIENCE, _NEARLY_THERE, _CLOSE), _THERE)
        enough *= self._probe
        there = belief.summary["sure"] & (where.distance < enough)
        vague = there & (belief.summary["spread"] > _VAGUE * self._probe) & ~where.refreshed
        where.settled[vague], where.refreshed[vague] = np.minimum(where.settled[vague], _SETTLED - _REFRESHER), True
        where.checking = (where.checking | there) & (where.settled < _SETTLED)
        return there & ~where.checking

    def _keep_track(self, seen: Observations, readings: Readings, where: Whereabouts) -> None:
        """Also sends a robot into the open if it is held in one spot, as by a corner that it takes for a door."""
        travel, swing = readings.travel / self._probe, np.exp(-1j * readings.turn)
        motion = np.abs(travel) + np.abs(readings.turn) / 2
        where.driven += motion
        where.detour -= motion
        where.homing -= motion
        worth = np.where(np.abs(readings.light) > _CLEAR_LIGHT, _LIT_WORTH, 1)
        where.settled = (where.settled + worth * np.abs(travel)) * where.belief.summary["sure"]
        where.bearings *= swing
        where.headway = (where.headway * np.exp(-motion / _MEMORY) + travel) * swing
        if (held := np.abs(where.headway) < _STALLED).any():
            walls = (seen.cues.closeness[held] * np.exp(1j * self._atlas.ring.bearings)).sum(axis=1)
            where.bearings[held] = np.exp(1j * np.angle(0.01 - walls))
            where.headway[held], where.detour[held] = _MEMORY * where.bearings[held], _DETOUR

    def way_left(self, where: Whereabouts) -> np.ndarray:
        """To the first goal, in probes, by the likeliest pose."""
        return self._routes[0].lengths_at(where.belief.poses.positions) / self._probe

    def set_out(self, where: Whereabouts, robots: np.ndarray) -> None:
        """These robots have reached a goal. After the last comes the first again."""
        if robots.any():
            where.stage[robots] = (where.stage[robots] + 1) % len(self._goals)
            where.driven[robots], where.distance[robots], where.refreshed[robots] = 0, np.inf, False
            where.lingered[robots] = 0
            where.searches[robots] = where.belief.summary["searches"][robots]

    def doubts_map(self, where: Whereabouts) -> np.ndarray:
        """Which robots have been lost too often, or under way too long, for this to be the map's arena.

        Bad luck can also take long, so a robot that has tried its reflexes for as long gives the map another turn.
        """
        return (where.belief.summary["searches"] - where.searches >= _MOST_SEARCHES) | (
            where.driven // self._patience % 2 > 0
        )
