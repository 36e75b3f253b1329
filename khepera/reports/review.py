"""What happened in a log, and which policy explains it."""

import math
import os
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
from msgspec.structs import replace

from khepera.agents.base import Agent
from khepera.agents.maze.trials import trials_in
from khepera.agents.policy import Policy
from khepera.evaluation.judges import VISIT_GAP
from khepera.logs.reader import Log, read_records
from khepera.logs.records import Values
from khepera.perception.calibration import Calibration, calibrate, light_falls, nominal_calibration
from khepera.perception.health import Examination, examine
from khepera.perception.monitor import Events, events_in
from khepera.perception.senses import Cues, Senses
from khepera.reports.following import EstimatedPath, Reasoning, path_of, reasoning_of
from khepera.runtime.edges import sees_edges
from khepera.settings import Settings
from khepera.settings.loading import restore_settings
from khepera.tasks import adequacy
from khepera.tasks.base import Task
from khepera.tasks.experience import Experience, experience_of, usable_steps
from khepera.tasks.goals import TASKS, Maze

_CLEAR_LIGHT, _NOISE = 0.8, 0.1  # the length of the light's direction, and the brightness that noise seldom passes

# What a policy may have to do with a log, from the least to the most.
ROLES = NO_PART, TRAINED, LEARNED, DROVE = (
    "had no part in this log",
    "was trained on this log",
    "was learned in this log",
    "drove this log",
)


def episodes_of(log: Log) -> list[tuple[int, int, bool]]:
    """As a policy keeps them: each one's last step, its length and whether it arrived."""
    return [(int(log.step[row]), episode.steps, episode.arrived) for row, episode in log.episodes.items()]


def explainer_of(log: Log, policies: dict[str, Policy]) -> tuple[str, str]:
    """The name of the policy that has most to do with a log, and its role."""

    def rank(name: str) -> tuple[int, bool, bool]:
        """Of equals, it is the one that the log is named after, or one with values to show."""
        is_namesake = Path(log.path).name.startswith(f"{Path(name).stem}-learn")
        return ROLES.index(roles[name]), is_namesake, bool(policies[name].metadata.report.maps)

    roles = {name: role for name, policy in policies.items() if (role := _role_of(policy, log))}
    return (name := max(roles, key=rank, default="")), roles.get(name, NO_PART)


def _role_of(policy: Policy, log: Log) -> str | None:
    """None if it has nothing to say of the log."""
    about, header, report = policy.metadata, log.header, policy.metadata.report
    if policy.dialect is not log.dialect or about.period != header.period:
        return None
    if policy.fingerprint == header.policy:
        return DROVE
    # A policy does not name the log that it was learned in, but has its seed, and its episodes or else its length.
    is_alike = set(episodes_of(log)) <= set(report.episodes) if log.episodes else report.transitions == len(log)
    if header.command == "learn" and about.command != "train" and about.seed == header.seed and is_alike:
        return LEARNED
    if os.path.isfile(log.path) and log.sha256() in (reference.sha256 for reference in about.logs):
        return TRAINED
    return NO_PART if report.maps and not header.plan else None


@dataclass
class Review:
    """`agent` is the policy to explain the log by, and `role` what it has to do with it."""

    log: Log
    agent: Agent | None = None
    role: str = NO_PART
    given: Settings | None = None  # A task that these give takes the place of the log's own.

    @property
    def driver(self) -> Agent | None:
        return self.agent if self.role in (DROVE, LEARNED) else None

    @cached_property
    def settings(self) -> Settings:
        header = self.log.header
        settings = self.driver.settings if self.driver else restore_settings(header.settings)
        if self.given and any(key.startswith("task.") for key in self.given.given):
            settings = replace(settings, task=self.given.task)
        if self.given and "light_polarity" in self.given.given:
            settings = replace(settings, light_polarity=self.given.light_polarity)
        return replace(
            settings, period=header.period, top_speed=header.robot.top_speed * self.log.dialect.mm_per_second
        )

    @cached_property
    def task(self) -> Task:
        plan = self.driver.metadata.plan if self.driver else self.log.header.plan
        return TASKS[(plan and plan.goal) or self.settings.task.goal](self.settings, self.log.dialect, plan)

    @cached_property
    def exam(self) -> Examination:
        return examine(self.log, polarity=self.settings.light_polarity, needs_light=self.task.needs_light)

    @property
    def is_calibrated(self) -> bool:
        """A short log, or a policy's own run, sees too little variety to tell what its readings mean."""
        is_varied = self.log.header.policy is None and len(self.log) >= adequacy.FEWEST_TRANSITIONS
        return is_varied or self.role == DROVE

    @cached_property
    def calibration(self) -> Calibration:
        if self.agent and self.role == DROVE:
            return self.agent.metadata.calibration
        log, polarity = self.exam.log, self.settings.light_polarity
        if len(log) >= adequacy.FEWEST_TRANSITIONS:
            return calibrate(log, polarity)
        polarity = "falls" if light_falls(log.light, log.dialect, polarity) else "rises"
        floors = np.quantile(log.proximity[:, : log.dialect.ring], 0.2, axis=0).tolist()
        return replace(nominal_calibration(log.dialect, log.header.period, polarity), floors=floors)

    @cached_property
    def cues(self) -> Cues:
        log = self.exam.log
        senses = Senses(self.calibration, log.dialect, log.header.period, self.settings.task.arrival)
        return senses.read(log.proximity, log.light, log.last_speeds)

    @cached_property
    def light_bearings(self) -> np.ndarray:
        """In degrees to the left; NaN where the direction is mostly noise."""
        directions = self.cues.light_ahead + 1j * self.cues.light_aside
        seen = (np.abs(directions) > _CLEAR_LIGHT) & (self.cues.brightness > _NOISE)
        return np.where(seen, np.angle(directions, deg=True).round(), np.nan)

    @cached_property
    def reasoning(self) -> Reasoning:
        header = self.log.header
        orders = (header.to or (), header.start) if self.role == DROVE else ((), None)
        return reasoning_of(self.agent, self.exam.log, *orders) if self.agent else Reasoning()

    @cached_property
    def path(self) -> EstimatedPath:
        return path_of(self.log, self.agent, self.reasoning.last_guess if self.driver else None)

    @cached_property
    def usable(self) -> np.ndarray:
        return usable_steps(self.exam.log)

    @cached_property
    def transitions(self) -> Experience:
        """One for each of the `usable` steps."""
        arrival, top_speed = self.settings.task.arrival, self.log.header.robot.top_speed
        return experience_of(self.exam.log, self.usable, self.calibration, arrival, top_speed)

    @cached_property
    def rewards(self) -> np.ndarray | None:
        """For each step, and NaN beside a gap. None if they cannot be told, or the task pays for no single step."""
        if self.task.plan or self.log.header.to or not (self.is_calibrated and len(self.usable)):
            return None
        rewards = np.full(len(self.log), np.nan)
        rewards[self.usable] = self.task.rewards(self.transitions)
        return rewards

    @cached_property
    def trials(self) -> dict[int, bool]:
        """In a maze: whether each trial paid, by its last row."""
        if not isinstance(self.task, Maze):
            return {}
        if episodes := self.log.episodes:  # A mark counts until the next trial starts.
            starts = [max(row + 1 - episode.steps, 0) for row, episode in episodes.items()]
            marks = (part[part != 0] for part in np.split(self.log.marks, starts)[1:])
            return {
                row: bool(given[-1] > 0 if len(given) else episode.arrived)
                for (row, episode), given in zip(episodes.items(), marks, strict=True)
            }
        lit = self.task.is_paid(self.cues)
        return {
            rows.stop - 1: bool(mark > 0 if mark else lit[rows.stop - 2 : rows.stop].any())
            for rows, mark in trials_in(self.log)
        }

    @property
    def stops(self) -> int:
        """How many places a run had to reach; 0 if the log has no end of its own."""
        header = self.log.header
        usual = self.driver.task.stops if self.driver else self.task.stops
        return len(header.to or ()) or usual if header.command == "run" and not header.keep_going else 0

    @property
    def stopped_itself(self) -> bool:
        """A run ends with a step that stands still only where its policy says that it is done."""
        return bool(self.stops and not (self.log.speeds[-1].any() or self.log.overrides[-1] or self.gave_up))

    @property
    def gave_up(self) -> bool:
        last = self.log.episodes.get(len(self.log) - 1)
        return bool(last and not last.arrived)

    @cached_property
    def encounters(self) -> Events:
        return events_in(self.exam.log, self.settings)

    @property
    def counts_visits(self) -> bool:
        """An arrival ends a run, a stage or an episode. Where the log has none of those, lamp visits are counted."""
        return not (self.task.plan or self.log.header.to or self.stops or self.log.episodes)

    @cached_property
    def arrivals(self) -> np.ndarray:
        log, route = self.log, self.task.plan and self.task.plan.route
        if self.counts_visits:
            return self.encounters.visits
        arrived = np.zeros(len(log), bool)
        if isinstance(self.task, Maze):
            arrived[[row for row, paid in self.trials.items() if paid]] = True
            arrived[-1] |= self.stopped_itself and self.task.is_paid(self.cues)[-1]
            return arrived
        if route and not log.header.to:
            arrived[self._visits([(route.places[stop].x, route.places[stop].y) for stop in route.stops])] = True
        else:
            arrived[[row for row, episode in log.episodes.items() if episode.arrived]] = True
        if self.stopped_itself:  # The last approach counts once, where it ended.
            arrived[np.flatnonzero(arrived)[self.stops - 1 :]] = False
            arrived[-1] = True
        return arrived

    def _visits(self, points: list[tuple[float, float]]) -> list[int]:
        """The rows at which the path reaches these points in turn, lap after lap."""
        reach, rows = VISIT_GAP + self.log.dialect.wheel_base / 2, list[int]()
        for row, position in enumerate(self.path.poses[:, :2].tolist() if self.path.plan else ()):
            if math.dist(position, points[len(rows) % len(points)]) < reach:
                rows.append(row)
        return rows

    @property
    def overrides(self) -> np.ndarray:
        """Without the slow start that a robot with floor sensors makes wherever it is put down, which is no event."""
        log = self.log
        overrides = log.overrides.copy()
        if sees_edges(log.dialect):
            left, right = log.speeds.T
            run_up = np.append(overrides & (left == right) & (left > 0), False)
            moving = np.append(np.flatnonzero(left + right > 0), len(log))
            for start in moving[np.searchsorted(moving, [0, *np.flatnonzero(log.pauses)])]:
                overrides[start : start + run_up[start:].argmin()] = False
        return overrides

    @cached_property
    def events(self) -> dict[str, np.ndarray]:
        """By kind, whether it happened at each step."""
        log, repaired = self.log, self.exam.log
        stuck = (repaired.proximity != log.proximity).any(axis=1) | (repaired.light != log.light).any(axis=1)
        return {
            "arrival": self.arrivals,
            "bump": self.encounters.bumps,
            "reward": log.marks > 0,
            "punishment": log.marks < 0,
            "place": np.isin(np.arange(len(log)), list(log.places)),
            "gap": log.gaps,
            "fault": self.exam.spoiled | stuck,
            "override": self.overrides,
        }

    def reasons(self) -> dict[str, dict[int, str]]:
        """For some kinds of event, by row: why it happened, from that row on. A `Log` keeps none, but its file does."""
        log = self.log
        reasons: dict[str, dict[int, str]] = {"place": log.places, "gap": {}, "override": {}}
        if (log.gaps.any() or log.overrides.any()) and os.path.isfile(log.path):
            for row, record in zip(range(len(log)), read_records(log.path, Values), strict=False):
                if log.gaps[row]:
                    reasons["gap"][row] = record.gap or "lines removed"
                if record.override and record.override != next(reversed(reasons["override"].values()), ""):
                    reasons["override"][row] = record.override
        return reasons
