"""The default method: find the robot in the learned map, and let reflexes follow the short way from there."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from msgspec.structs import replace

from khepera.agents.base import Agent
from khepera.agents.interface import Decision, Observations, State
from khepera.agents.maps.kohonen import ReflexAgent
from khepera.agents.places import steering
from khepera.agents.places.fleet import Fleet
from khepera.agents.policy import Policy, TrainingReport
from khepera.errors import MismatchError
from khepera.logs.reader import Log
from khepera.navigation.lamp_trip import LampTrip
from khepera.navigation.localiser import Localiser
from khepera.navigation.map import ArenaMap, Place, readings_of, senses_of
from khepera.navigation.mapping import AMBIGUOUS, Surveyed, survey
from khepera.navigation.text_plan import TextPlan
from khepera.navigation.trip import ARRIVED, Trip
from khepera.perception.senses import Cues
from khepera.settings import Arena
from khepera.tasks.adequacy import check_light
from khepera.tasks.dataset import Dataset
from khepera.tasks.experience import Experience
from khepera.tasks.goals import GoTo
from khepera.tasks.skills import Skill
from learning.localisation.tracking import track_path
from learning.slam.readings import Readings, dead_reckoning


@dataclass
class Tour:
    fleet: Fleet
    stages: np.ndarray  # the number of the goal that each robot is heading for


class Kohonen(ReflexAgent):
    name = "kohonen"
    learned = ("q",)
    arena_map: ArenaMap | None = None
    floor_plan: Arena | None = None  # If there is one, `fit` takes it as the map.
    _goals: Sequence[complex] = ()
    _sent = False  # whether `go_to` chose those, and not the policy

    def fit(self, dataset: Dataset) -> TrainingReport:
        places = self.settings.places
        surveyed = survey(dataset, self.task, places.names, self.floor_plan) if places.learn else Surveyed()
        if self.task.needs_light and not surveyed.arena_map:
            check_light(dataset.calibrations, surveyed.problem)
        report = super().fit(dataset)
        if surveyed.arena_map:
            arrays, facts = surveyed.arena_map.stored()
            gauges = surveyed.arena_map.facts.gauges
            self.facts |= facts
            self.load(self.arrays | arrays | steering.fit_steering(dataset, self.task, gauges, self.metadata.seed))
        return replace(report, notes=tuple(surveyed.notes), shortcomings=tuple(surveyed.shortcomings))

    def load(self, arrays: dict[str, np.ndarray]) -> None:
        super().load(arrays)
        self.arena_map = ArenaMap.of(self.arrays, self.facts, self.dialect)
        self._goals = []
        if self.arena_map:
            steering.load_steering(self)  # A damaged policy is refused now, not on the way.
            goal = self.arena_map.facts.goal
            if goal and goal != self.arena_map.facts.lamp:
                self.task = GoTo(self.task, [complex(*goal)], ["the marked place"])
            if goal:
                self._goals = [complex(*goal)]

    def skills(self, steps: Experience) -> list[Skill]:
        """A reward that comes only at the goal need not teach the reflexes, if the map shows the way."""
        return [] if self._goals and self.task.pays_late else super().skills(steps)

    def wheel_drift(self) -> float | None:
        return self.arena_map.wheel_drift(self.dialect) if self.arena_map else None

    def poses_of(self, log: Log) -> np.ndarray:
        """x, y and heading in the map for each step of a log; NaN where the robot was lost, or in another arena."""
        arena_map, digest = self.mapped("give poses"), os.path.isfile(log.path) and log.sha256()
        numbers = [number for number, one in enumerate(self.metadata.logs) if one.sha256 == digest]
        path = arena_map.path[np.isin(arena_map.path[:, 0], numbers) & (arena_map.path[:, 1] < len(log))]
        poses = np.full((len(log), 3), np.nan)
        if len(path) < len(log):
            poses = track_path(arena_map.pose_filter, self._readings(log).corrected(arena_map.wheels)).as_array()
        poses[path[:, 1].astype(int)] = path[:, 2:]
        return poses

    def odometry_of(self, log: Log) -> np.ndarray:
        """The same by dead reckoning alone, from the origin."""
        return dead_reckoning(self._readings(log)).as_array()

    def mapped(self, purpose: str) -> ArenaMap:
        if not self.arena_map:
            raise MismatchError(
                f"This policy has no map, so it cannot {purpose}. `khepera info POLICY` says what its logs lacked; "
                "a policy from an earlier version only needs to be trained again."
            )
        return self.arena_map

    def _readings(self, log: Log) -> Readings:
        calibration, gauges = self.metadata.calibration, self.mapped("give poses").facts.gauges
        self.policy.check_fits(log.dialect, "log")
        return readings_of(log, Cues(senses_of(log, calibration)).closeness, calibration, gauges)

    def go_to(self, places: Sequence[Place]) -> list[complex]:
        """Visit these points or named places in turn, in place of the policy's own task."""
        arena_map = self.mapped("go to a place")
        found = [arena_map.find(place) for place in places]
        if arena_map.grid.is_ambiguous:
            raise MismatchError(f"The robot cannot tell where it is: {AMBIGUOUS}.")
        self.task = GoTo(self.task, [point for point, _ in found], [label for _, label in found])
        self._goals, self._sent = self.task.points, True
        return self.task.points

    def with_policy(self, policy: Policy) -> Self:
        other = super().with_policy(policy)
        if self._sent and other.arena_map:
            other.go_to([(point.real, point.imag) for point in self._goals])
        return other

    def null_with(self, arrays: dict[str, np.ndarray]) -> Self:
        """A null has no map of the arena."""
        kept = {name: values for name, values in (self.arrays | arrays).items() if not name.startswith("place_")}
        return self.with_policy(Policy(replace(self.metadata, facts={}), kept))

    def initial_state(self, count: int) -> Tour | None:
        return Tour(Fleet(self, self.mapped("drive"), count, self.start), np.zeros(count, int)) if self._goals else None

    def keep(self, state: Tour | None, robots: np.ndarray) -> State:
        if state:
            state.fleet.keep(robots)
            state.stages = state.stages[robots]
        return state

    def act(self, observations: Observations, state: Tour | None) -> Decision | np.ndarray:
        if not state:
            return super().act(observations, state)
        fleet = state.fleet
        fleet.trips[:] = trips = list(map(self._trip_for, fleet.robots, fleet.trips, state.stages.tolist()))
        fleet.step(observations)
        outcomes, first = np.array([trip.outcome for trip in trips]), trips[0]
        there = outcomes == ARRIVED
        done = np.where(there, state.stages == len(self._goals) - 1, outcomes != "")
        state.stages = (state.stages + there) % len(self._goals)
        # A sparse reward has taught the task's own reflexes too little to follow the light.
        speeds = fleet.speeds(observations, None if self.task.pays_late else self.reflexes)
        notice = f"Reached {first.label}." if there[0] and not done[0] else first.reason or first.news
        return Decision(speeds, done, there, first.outcome, first.status, notice, outcomes)

    def _trip_for(self, here: Localiser, last: Trip | None, stage: int) -> Trip:
        if last and not last.outcome:
            return last
        if isinstance(self.task, GoTo) and not here.map.is_lamp(self._goals[stage]):
            return Trip(here, self._goals[stage], self.task.labels[stage])
        return LampTrip(here, self._goals[stage], last)

    def picture(self, state: Tour | None) -> list[str]:
        return self._text_plan.lines(state.fleet.robots[0]) if state else []

    @cached_property
    def _text_plan(self) -> TextPlan:
        return TextPlan(self.mapped("draw one"))


def with_map(agent: Agent, purpose: str) -> Kohonen:
    """The same agent, if it has a map."""
    if not isinstance(agent, Kohonen):
        raise MismatchError(f"Only the method kohonen learns a map, so {agent.metadata.method} cannot {purpose}.")
    agent.mapped(purpose)
    return agent
