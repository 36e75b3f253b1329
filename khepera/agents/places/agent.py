"""The default method: find the robot in the learned map, and let reflexes follow the short way from there."""

import os
from collections.abc import Sequence
from functools import cached_property
from typing import Self

import numpy as np
from msgspec.structs import replace

from khepera.agents.base import Agent
from khepera.agents.interface import Decision, Observations, State
from khepera.agents.maps.kohonen import ReflexAgent
from khepera.agents.places import steering
from khepera.agents.places.navigation import Navigator, Whereabouts
from khepera.agents.policy import Policy, TrainingReport
from khepera.errors import MismatchError
from khepera.logs.reader import Log
from khepera.navigation.map import ArenaMap, Place, readings_of, senses_of
from khepera.navigation.mapping import AMBIGUOUS, Surveyed, survey
from khepera.navigation.text_plan import TextPlan
from khepera.perception.odometry import Odometer
from khepera.perception.senses import Cues
from khepera.tasks.adequacy import check_light
from khepera.tasks.dataset import Dataset
from khepera.tasks.experience import Experience
from khepera.tasks.going import GoTo
from khepera.tasks.skills import Skill
from learning.localisation.tracking import track_path
from learning.slam.readings import Readings, dead_reckoning

_NEAR, _BRIGHT = 2.6, 0.3  # probes of way left, and the light's level, from which the light alone leads
_HOMING = 8.0  # probes of motion for which it goes on doing so
_SAME_WAY = 0.85  # the cosine of 32 degrees
_SOME_LIGHT = 0.5  # the length of the light's averaged direction
_ANOTHER_ARENA = "The arena does not fit the map, so the robot goes by its reflexes. Record and train in this one."


class Kohonen(ReflexAgent):
    name = "kohonen"
    learned = ("q",)
    arena_map: ArenaMap | None = None
    _goals: Sequence[complex] = ()
    _sent = False  # whether `go_to` chose those, and not the policy

    def fit(self, dataset: Dataset) -> TrainingReport:
        surveyed = survey(dataset, self.task, self.settings.places.names) if self.settings.places.learn else Surveyed()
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
        self._head_for([])
        if self.arena_map:
            self._steering = steering.load_steering(self)
            self._same_actions = np.array_equal(self.actions, self._steering.actions)  # A report draws only one set.
            goal = self.arena_map.facts.goal
            if goal and goal != self.arena_map.facts.lamp:
                self.task = GoTo(self.task, [complex(*goal)], ["the marked place"])
            if goal:
                self._head_for([complex(*goal)])

    def skills(self, steps: Experience) -> list[Skill]:
        """A reward that comes only at the goal need not teach the reflexes, if the map shows the way."""
        return [] if self._goals and self.task.pays_late else super().skills(steps)

    def wheel_drift(self) -> float | None:
        survey = self.arena_map and self.arena_map.facts
        return survey.gauges.command_sense * survey.bend * self.dialect.wheel_base if survey else None

    def poses_of(self, log: Log) -> np.ndarray:
        """x, y and heading in the map for each step of a log; NaN where the robot was lost, or in another arena."""
        arena_map, digest = self.mapped("give poses"), os.path.isfile(log.path) and log.sha256()
        numbers = [number for number, one in enumerate(self.metadata.logs) if one.sha256 == digest]
        path = arena_map.path[np.isin(arena_map.path[:, 0], numbers) & (arena_map.path[:, 1] < len(log))]
        poses = np.full((len(log), 3), np.nan)
        if len(path) < len(log):
            poses = track_path(arena_map.localiser, self._readings(log).corrected(arena_map.wheels)).as_array()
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
        self._head_for(self.task.points)
        self._sent = True
        return self.task.points

    def _head_for(self, goals: list[complex]) -> None:
        self._goals = goals
        vars(self).pop("_navigator", None)

    @cached_property
    def _navigator(self) -> Navigator:
        """Solves the routes, which only driving needs."""
        assert self.arena_map
        odometer = Odometer(self.arena_map.facts.gauges, self.metadata.calibration, self.dialect, self.metadata.period)
        return Navigator(self.arena_map, odometer, self._goals, wide=self.task.seeks_lamp)

    def with_policy(self, policy: Policy) -> Self:
        other = super().with_policy(policy)
        if self._sent and other.arena_map:
            other.go_to([(point.real, point.imag) for point in self._goals])
        return other

    def null_with(self, arrays: dict[str, np.ndarray]) -> Self:
        """A null has no map of the arena."""
        kept = {name: values for name, values in (self.arrays | arrays).items() if not name.startswith("place_")}
        return self.with_policy(Policy(replace(self.metadata, facts={}), kept))

    def initial_state(self, count: int) -> State:
        return self._navigator.start(count) if self._goals else None

    def keep(self, state: State, robots: np.ndarray) -> State:
        return state and state[robots]

    def act(self, observations: Observations, state: Whereabouts | None) -> Decision | np.ndarray:
        if not state:
            return super().act(observations, state)
        there = self._navigator.step(observations, state)
        if not isinstance(self.task, GoTo):
            return self._to_lamp(observations, state)
        stage = int(state.stage[0])
        done = there & (state.stage == self.task.stops - 1)
        self._navigator.set_out(state, there)
        label = self.task.labels[stage]
        speeds = self._steer(observations, state, state.bearings)
        notice = f"Reached {label}." if there[0] and not done[0] else ""
        return Decision(speeds, done, there, status=f"to {label}, {_whereabouts(state)}", notice=notice)

    def _to_lamp(self, seen: Observations, where: Whereabouts) -> Decision:
        """Where the light itself shows the way, it does so better than a map that may be out of date."""
        navigator, cues, light = self._navigator, seen.cues, seen.cues.light_ahead + 1j * seen.cues.light_aside
        near = (navigator.way_left(where) < _NEAR) & (cues.level > _BRIGHT)
        agrees = (light * where.bearings.conj()).real > _SAME_WAY * np.abs(light)
        doubted, doubts = where.doubts, navigator.doubts_map(where)
        where.doubts = doubts
        # The rules of arrival count on a robot that stays with the light, even when it vanishes overhead.
        where.homing[near | (cues.level >= self.metadata.arrival)] = _HOMING
        by_light = (where.homing > 0) | ((agrees | doubts) & (np.abs(light) > _SOME_LIGHT) & (where.detour <= 0))
        navigator.set_out(where, cues.arrived)
        speeds = self._choose(seen, where, np.where(by_light, light, where.bearings), by_light)
        status = "by its reflexes" if doubts[0] else _whereabouts(where)
        return Decision(speeds, status=status, notice=_ANOTHER_ARENA * bool(doubts[0] and not doubted[0]))

    def _choose(self, seen: Observations, where: Whereabouts, bearings: np.ndarray, by_light: np.ndarray) -> np.ndarray:
        """The task's own reflexes follow the light, unless a sparse reward has taught them too little."""
        if self.task.pays_late or not by_light.any():
            return self._steer(seen, where, bearings)
        own = self.reflexes.values(seen.cues, seen.speeds)
        speeds, shows_own = self.actions[own.q.argmax(axis=1)], by_light[0] and self._same_actions
        if not (shows_own and by_light.all()):
            speeds = np.where(by_light[:, None], speeds, self._steer(seen, where, bearings))
        if shows_own:
            where.values = own
        return speeds

    def picture(self, state: Whereabouts | None) -> list[str]:
        return self._text_plan.lines(state.belief) if state else []

    @cached_property
    def _text_plan(self) -> TextPlan:
        return TextPlan(self.mapped("draw one"))

    def _steer(self, seen: Observations, where: Whereabouts, bearings: np.ndarray) -> np.ndarray:
        where.values = self._steering.values(steering.towards(seen.cues, bearings), seen.speeds)
        return self._steering.actions[where.values.q.argmax(axis=1)]


def with_map(agent: Agent, purpose: str) -> Kohonen:
    """The same agent, if it has a map."""
    if not isinstance(agent, Kohonen):
        raise MismatchError(f"Only the method kohonen learns a map, so {agent.metadata.method} cannot {purpose}.")
    agent.mapped(purpose)
    return agent


def _whereabouts(where: Whereabouts) -> str:
    likeliest = where.belief.summary[0]
    return f"at {likeliest['x']:.0f},{likeliest['y']:.0f}" if likeliest["sure"] else "finding itself"
