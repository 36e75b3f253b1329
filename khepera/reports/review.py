"""What happened in a log, and which policy explains it."""

import itertools
import math
import os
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
from khepera.perception.health import examine
from khepera.perception.monitor import events_in
from khepera.perception.senses import Senses
from khepera.reports.following import Reasoning, path_of, reasoning_of
from khepera.runtime.edges import sees_edges
from khepera.settings import Settings
from khepera.settings.loading import restore_settings
from khepera.tasks import adequacy
from khepera.tasks.experience import experience_of, usable_steps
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


class Review:
    """All that is worked out about a log, which must not be empty.

    `agent` is the policy to explain it by, and `role` what that has to do with it. A task in the `given` settings
    takes the place of the log's own.
    """

    def __init__(self, log: Log, agent: Agent | None = None, role: str = NO_PART, given: Settings | None = None):
        header, self.log, self.agent, self.role = log.header, log, agent, role
        self.driver = driver = agent if role in (DROVE, LEARNED) else None
        self.settings = settings = _settings_of(log, driver, given)
        plan, arrival = driver.metadata.plan if driver else header.plan, settings.task.arrival
        self.task = task = TASKS[(plan and plan.goal) or settings.task.goal](settings, log.dialect, plan)

        # What it sensed. A short log, or a policy's own run, has too little variety to tell what its readings mean.
        self.exam = examine(log, polarity=settings.light_polarity, needs_light=task.needs_light)
        repaired, own = self.exam.log, agent.metadata.calibration if agent and role == DROVE else None
        self.is_calibrated = bool(own) or (header.policy is None and len(log) >= adequacy.FEWEST_TRANSITIONS)
        self.calibration = own or _calibration_of(repaired, settings.light_polarity)
        senses = Senses(self.calibration, log.dialect, header.period, arrival)
        self.cues = cues = senses.read(repaired.proximity, repaired.light, log.last_speeds)
        light = cues.light_ahead + 1j * cues.light_aside
        is_clear = (np.abs(light) > _CLEAR_LIGHT) & (cues.brightness > _NOISE)
        self.light_bearings = np.where(is_clear, np.angle(light, deg=True).round(), np.nan)  # degrees to the left

        # What it earned, with a transition for each usable step. Not every task pays for single steps.
        self.usable, self.rewards = usable_steps(repaired), None
        self.transitions = experience_of(repaired, self.usable, self.calibration, arrival, header.robot.top_speed)
        if self.is_calibrated and len(self.usable) and not (task.plan or header.to):
            self.rewards = np.full(len(log), np.nan)
            self.rewards[self.usable] = task.rewards(self.transitions)

        # Where it was, and why it went there.
        self.reasoning = reasoning_of(agent, repaired, role == DROVE) if agent else Reasoning()
        self.path = path_of(log, agent, self.reasoning.last_guess if driver else None)

        # How it ended. The last step of a run stands still only where its policy says that it is done.
        has_end = header.command == "run" and not header.keep_going
        self.stops = (len(header.to or ()) or (driver or self).task.stops) * has_end  # the places that it had to reach
        self.gave_up = (last := log.episodes.get(len(log) - 1)) is not None and not last.arrived
        self.stopped_itself = bool(self.stops and not (log.speeds[-1].any() or log.overrides[-1] or self.gave_up))
        self.trials = _paid_trials(log, task.is_paid(cues)) if isinstance(task, Maze) else {}

        # An arrival ends a run, a stage or an episode. Where the log has none of those, lamp visits are counted.
        self.counts_visits = not (task.plan or header.to or self.stops or log.episodes)
        encounters = events_in(repaired, settings)
        self.arrivals = encounters.visits if self.counts_visits else self._arrivals()
        stuck = (repaired.proximity != log.proximity).any(axis=1) | (repaired.light != log.light).any(axis=1)
        self.events = {  # by kind, whether it happened at each step
            "arrival": self.arrivals,
            "bump": encounters.bumps,
            "reward": log.marks > 0,
            "punishment": log.marks < 0,
            "place": np.isin(np.arange(len(log)), list(log.places)),
            "gap": log.gaps,
            "fault": self.exam.spoiled | stuck,
            "override": _overrides_in(log),
        }

    def _arrivals(self) -> np.ndarray:
        log, arrived = self.log, np.zeros(len(self.log), bool)
        if isinstance(self.task, Maze):
            arrived[[row for row, paid in self.trials.items() if paid]] = True
            arrived[-1] |= self.stopped_itself and self.task.is_paid(self.cues)[-1]
            return arrived
        if self.task.plan and (route := self.task.plan.route) and not log.header.to:
            # The path must reach the route's stops in turn, lap after lap.
            stops = itertools.cycle((route.places[stop].x, route.places[stop].y) for stop in route.stops)
            stop, reach = next(stops), VISIT_GAP + log.dialect.wheel_base / 2
            for row, position in enumerate(self.path.poses[:, :2].tolist() if self.path.plan else ()):
                if math.dist(position, stop) < reach:
                    arrived[row], stop = True, next(stops)
        else:
            arrived[[row for row, episode in log.episodes.items() if episode.arrived]] = True
        if self.stopped_itself:  # The last approach counts once, where it ended.
            arrived[np.flatnonzero(arrived)[self.stops - 1 :]] = False
            arrived[-1] = True
        return arrived


def _settings_of(log: Log, driver: Agent | None, given: Settings | None) -> Settings:
    settings = driver.settings if driver else restore_settings(log.header.settings)
    for name in {"task", "light_polarity"} & {key.partition(".")[0] for key in (given.given if given else ())}:
        settings = replace(settings, **{name: getattr(given, name)})
    return replace(settings, period=log.header.period, top_speed=log.header.robot.top_speed * log.dialect.mm_per_second)


def _calibration_of(log: Log, polarity: str) -> Calibration:
    if len(log) >= adequacy.FEWEST_TRANSITIONS:
        return calibrate(log, polarity)
    polarity = "falls" if light_falls(log.light, log.dialect, polarity) else "rises"
    floors = np.quantile(log.proximity[:, : log.dialect.ring], 0.2, axis=0).tolist()
    return replace(nominal_calibration(log.dialect, log.header.period, polarity), floors=floors)


def _paid_trials(log: Log, lit: np.ndarray) -> dict[int, bool]:
    """Whether each trial of a maze paid, by its last row. A mark counts until the next trial starts."""
    if not log.episodes:
        return {
            rows.stop - 1: bool(mark > 0 if mark else lit[rows.stop - 2 : rows.stop].any())
            for rows, mark in trials_in(log)
        }
    starts = [max(row + 1 - episode.steps, 0) for row, episode in log.episodes.items()]
    marks = (part[part != 0] for part in np.split(log.marks, starts)[1:])
    return {
        row: bool(given[-1] > 0 if len(given) else episode.arrived)
        for (row, episode), given in zip(log.episodes.items(), marks, strict=True)
    }


def _overrides_in(log: Log) -> np.ndarray:
    """Without the slow start that a robot with floor sensors makes wherever it is put down, which is no event."""
    overrides, (left, right) = log.overrides.copy(), log.speeds.T
    if sees_edges(log.dialect):
        run_up = np.append(overrides & (left == right) & (left > 0), False)
        moving = np.append(np.flatnonzero(left + right > 0), len(log))
        for start in moving[np.searchsorted(moving, [0, *np.flatnonzero(log.pauses)])]:
            overrides[start : start + run_up[start:].argmin()] = False
    return overrides


def reasons_in(log: Log) -> dict[str, dict[int, str]]:
    """For some kinds of event, by row: why it happened, from that row on. A `Log` keeps none, but its file does."""
    gaps, overrides = dict[int, str](), dict[int, str]()
    if (log.gaps.any() or log.overrides.any()) and os.path.isfile(log.path):
        for row, record in zip(range(len(log)), read_records(log.path, Values), strict=False):
            if log.gaps[row]:
                gaps[row] = record.gap or "lines removed"
            if record.override and record.override != next(reversed(overrides.values()), ""):
                overrides[row] = record.override
    return {"place": log.places, "gap": gaps, "override": overrides}
