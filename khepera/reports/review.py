"""What happened in a log, and whether it is good for what it was recorded for."""

import os
from dataclasses import dataclass
from functools import cached_property
from typing import Literal, NamedTuple

import numpy as np
from msgspec.structs import replace

from khepera.agents.base import Agent
from khepera.agents.maze.trials import trials_in
from khepera.errors import TrainingError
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
from khepera.tasks.dataset import MAX_TRANSITIONS
from khepera.tasks.experience import Experience, experience_of, usable_steps
from khepera.tasks.goals import TASKS, Maze

_CLEAR_LIGHT, _NOISE = 0.8, 0.1  # the length of the light's direction, and the brightness that noise seldom passes

Role = Literal["drove this log", "was learned in this log", "was trained on this log", "had no part in this log"]


class Verdict(NamedTuple):
    grade: Literal["good", "fair", "poor", "plain"]
    headline: str
    details: tuple[str, ...] = ()


def duration(log: Log) -> str:
    return f"{60 * log.minutes:.1f} s" if log.minutes < 2 else f"{log.minutes:,.1f} min"


def sentence(words: str) -> str:
    return words[:1].upper() + words[1:].removesuffix(".") + "."


@dataclass
class Review:
    """`agent` is the policy to explain the log by, and `role` what it has to do with it. The log has steps."""

    log: Log
    agent: Agent | None = None
    role: Role = "had no part in this log"
    given: Settings | None = None  # A task that these give takes the place of the log's own.

    @property
    def driver(self) -> Agent | None:
        return self.agent if self.role in ("drove this log", "was learned in this log") else None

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
        return is_varied or self.role == "drove this log"

    @cached_property
    def calibration(self) -> Calibration:
        if self.agent and self.role == "drove this log":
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
        return reasoning_of(self.agent, self.exam.log) if self.agent else Reasoning()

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
        log, plan = self.log, self.task.plan
        arrived = np.zeros(len(log), bool)
        if isinstance(self.task, Maze):
            arrived[[row for row, paid in self.trials.items() if paid]] = True
            arrived[-1] |= self.stopped_itself and self.task.is_paid(self.cues)[-1]
            return arrived
        if plan and plan.route and not log.header.to:
            stops = [(plan.route.places[stop].x, plan.route.places[stop].y) for stop in plan.route.stops]
            arrived[self._visits(stops)] = True
        elif log.header.to and not log.episodes:
            if self.driver and (reached := self.reasoning.reached) is not None:
                arrived[: len(reached)] = reached
        elif self.counts_visits:
            return self.encounters.visits
        else:
            arrived[[row for row, episode in log.episodes.items() if episode.arrived]] = True
        if self.stopped_itself:  # The last approach counts once, where it ended.
            arrived[np.flatnonzero(arrived)[self.stops - 1 :]] = False
            arrived[-1] = True
        return arrived

    def _visits(self, points: list[tuple[float, float]]) -> list[int]:
        """The rows at which the path reaches these points in turn, lap after lap."""
        positions, reach = self.path.poses[:, :2], VISIT_GAP + self.log.dialect.wheel_base / 2
        near = [np.flatnonzero(np.hypot(*(positions - point).T) < reach) for point in points if self.path.plan]
        rows: list[int] = []
        while near:
            candidates = near[len(rows) % len(near)]
            if not len(later := candidates[candidates > (rows[-1] if rows else -1)]):
                break
            rows.append(int(later[0]))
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

    @cached_property
    def verdict(self) -> Verdict:
        findings = tuple(map(sentence, self.exam.findings))
        if self.log.header.command == "run":
            grade, headline, _ = self._outcome()
            return Verdict("fair" if findings and grade == "good" else grade, headline, findings)
        if self.task.plan or self.log.header.command == "learn":
            return Verdict("fair", "The sensors had faults", findings) if findings else Verdict("good", "A sound log")
        try:
            adequacy.check_length(len(self.log), len(self.usable), self.exam.findings)
            steps = self.transitions.take(np.arange(0, len(self.usable), -(-len(self.usable) // MAX_TRANSITIONS)))
            adequacy.check_teachable(self.task, steps)
        except TrainingError as error:
            return Verdict("poor", "Not enough to train on", (str(error),))
        shortcomings = adequacy.shortcomings(self.task, steps, [self.calibration], [self.exam.log])
        if lacks := (*findings, *map(sentence, shortcomings)):
            return Verdict("fair", f"Usable for {self.settings.task.name}, with shortcomings", lacks)
        return Verdict("good", f"Enough to train {self.settings.task.name}")

    def _outcome(self) -> Verdict:
        time = duration(self.log)
        if self.stopped_itself:
            return Verdict("good", f"Arrived after {time}") if self.arrivals[-1] else Verdict("poor", "Met a dead end")
        if self.gave_up:
            return Verdict("poor", f"Gave up after {time}, blocked or lost")
        if self.stops:
            return Verdict("poor", f"Ended after {time} without arriving")
        return Verdict("plain", f"Drove for {time}")
