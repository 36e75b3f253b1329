"""Follows the robot through a log: where it was, as well as can be told, and what a policy makes of each step."""

import contextlib
import itertools
import os
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from khepera.agents.base import Agent
from khepera.agents.places.pilot import MapPilot
from khepera.agents.places.steering import load_steering
from khepera.agents.views import HasMaps, HasPreferences, Locates, Preferences
from khepera.evaluation.twins import learned_map
from khepera.logs.reader import Log, read_records
from khepera.logs.records import Order, Values
from khepera.navigation.map import ArenaMap
from khepera.navigation.trip import LIKELY
from khepera.perception.observation import Observation
from khepera.reports.moves import action_names
from khepera.settings import Arena

LOCATED_STEPS = 30_000  # Finding the robot in a map takes seconds for so many.
FOLLOWED_STEPS = 10_000  # A policy with a map must be run step by step, which takes seconds for so many.
_GUESSES = 32  # poses drawn from a belief: enough to see its shape
_BATCH = 20_000  # steps, so that the work on a long log stays small in memory
_FOUND = 0.5  # the share of steps in which it must be found, for the map to be of the log's arena
_MOSTLY = 0.95  # of the steps; to be lost in fewer than the rest is not worth a remark
_CARRIED_BACK = 1.5  # seconds of rest in a maze, after which the robot is at the start again


class EstimatedPath(NamedTuple):
    poses: np.ndarray  # (steps, 3): x and y in mm, and the heading; NaN where unknown
    breaks: np.ndarray  # True at a step that no line should lead to
    source: str  # in words
    plan: Arena | None = None  # in the same frame


def estimated_poses(log: Log) -> np.ndarray:
    """(x, y, heading) by dead reckoning, from the wheel counters or else the commanded speeds."""
    dialect = log.dialect
    pulses = log.last_speeds * dialect.pulses_per_second * log.header.period
    if log.counters is not None:
        counted = np.diff(log.counters, axis=0, prepend=log.counters[:1])  # 32 bits, so a roll-over cancels
        pulses = np.where(log.gaps[:, None], pulses, counted)  # A restart zeroes the counters.
    left, right = pulses.T * dialect.mm_per_pulse
    turns = (right - left) / dialect.wheel_base
    heading = np.cumsum(turns)
    position = np.cumsum((left + right) / 2 * np.exp(1j * (heading - turns / 2)))
    return np.column_stack([position.real, position.imag, heading])


def _laid(poses: np.ndarray, references: np.ndarray, targets: np.ndarray) -> np.ndarray:
    """The poses, each moved and turned as would bring its reference to its target."""
    turned = targets[..., 2] - references[:, 2]
    positions = targets[..., :2] @ [1, 1j] + (poses - references)[:, :2] @ [1, 1j] * np.exp(1j * turned)
    return np.column_stack([positions.real, positions.imag, poses[:, 2] + turned])


def path_of(log: Log, agent: Agent | None = None, last_guess: np.ndarray | None = None) -> EstimatedPath:
    """On the agent's floor plan if it can find the robot there, or has a `last_guess` of the final pose."""
    poses, arena_map = estimated_poses(log), learned_map(agent)
    if agent and agent.metadata.calibration.handedness < 0:
        poses = poses * [1, -1, -1]
    plan = arena_map.plan() if arena_map else agent.metadata.plan if agent else None
    if plan and isinstance(agent, Locates):
        located = agent.poses_of(log.first(LOCATED_STEPS))
        found = np.isfinite(located[:, 0])
        if last_guess is not None and not found[-1]:
            located[-1] = last_guess
        if found.mean() >= _FOUND or last_guess is not None:
            return _filled_in(log, located, poses, found.mean(), plan)
    source = f"An estimate from {'the commanded speeds' if log.counters is None else 'the wheel counters'}"
    if not ((plan := log.header.plan or plan) and plan.maze):
        return EstimatedPath(poses, log.pauses, f"{source}. It drifts as the wheels slip.")
    moving, start = np.flatnonzero(log.speeds.any(axis=1)), plan.maze.start
    starts = np.arange(len(log)) == 0
    starts[moving[1:][np.diff(moving) * log.header.period > _CARRIED_BACK]] = True
    firsts = poses[np.flatnonzero(starts)[starts.cumsum() - 1]]
    poses = _laid(poses, firsts, np.array([start.x, start.y, np.radians(start.heading)]))
    return EstimatedPath(poses, starts, f"{source}, with each trial from the maze's start.", plan)


def _filled_in(log: Log, located: np.ndarray, by_wheels: np.ndarray, found: float, plan: Arena) -> EstimatedPath:
    """Where the robot was lost, the wheels lead to the next known pose."""
    known = np.flatnonzero(np.isfinite(located[:, 0]))
    anchors = known[np.searchsorted(known, np.arange(known[-1] + 1))]
    poses = np.full((len(log), 3), np.nan)
    poses[: len(anchors)] = _laid(by_wheels[: len(anchors)], by_wheels[anchors], located[anchors])
    jumps = np.hypot(*np.diff(poses[:, :2], axis=0, prepend=np.nan).T) > log.dialect.wheel_base
    source = "On the policy's floor plan"
    source += f", for the first {LOCATED_STEPS:,} steps." if len(log) > LOCATED_STEPS else "."
    if found < _MOSTLY:
        source += f" For {1 - found:.0%} of the steps it cannot place the robot, and the wheels fill in."
    return EstimatedPath(poses, log.pauses | jumps, source, plan)


@dataclass
class Reasoning:
    """Each array has a row for each step, from the first to as far as the policy was followed."""

    preferences: Preferences | None = None
    units: np.ndarray | None = None  # the winner in each Kohonen map
    maps: dict[str, tuple[int, ...]] = field(default_factory=dict)  # their rows and columns, by title
    guesses: np.ndarray | None = None  # of its position: (x, y) in turn
    sure: np.ndarray | None = None
    bearings: np.ndarray | None = None  # the way that its map says to go, in degrees to the left
    last_guess: np.ndarray | None = None  # x, y and heading, if it was followed to the end


def steers_by_map(agent: Agent) -> bool:
    """One that has a map but no goal in it goes by its reflexes."""
    return bool((arena_map := learned_map(agent)) and arena_map.facts.goal)


def reasoning_of(agent: Agent, log: Log, drove: bool) -> Reasoning:
    """The policy sees what the robot really did, whatever it would have chosen itself."""
    was_sent = drove and (log.header.to or log.header.command == "navigate")
    if (arena_map := learned_map(agent)) and (was_sent or arena_map.facts.goal):
        return reasoning_on(arena_map, agent, log, drove)
    if not isinstance(agent, HasMaps | HasPreferences):
        return Reasoning()
    names = action_names(agent.actions, agent.metadata.calibration.handedness)
    last_speeds = log.last_speeds
    cues = agent.policy.senses().read(log.proximity, log.light, last_speeds)
    if isinstance(agent, HasMaps):
        q, winners = agent.action_values(cues, log.light, last_speeds)
        maps = {view.title: view.activity.shape for view in agent.map_views()}
        return Reasoning(Preferences("Q value", q, names), np.column_stack(winners), maps)
    states = agent.features(cues, last_speeds / agent.top_speed)
    parts = [agent.preferences(states[first : first + _BATCH]) for first in range(0, len(log), _BATCH)]
    return Reasoning(Preferences(parts[0].measure, np.vstack([part.values for part in parts]), parts[0].names or names))


def reasoning_on(arena_map: ArenaMap, agent: Agent, log: Log, drove: bool) -> Reasoning:
    """A pilot gets the orders that the log has for it. Without any, it goes round the log's goals, or to its own."""
    header, count, last_speeds, pauses = log.header, min(len(log), FOLLOWED_STEPS), log.last_speeds, log.pauses
    records = read_records(log.path, Values) if drove and os.path.isfile(log.path) else ()
    orders = {row: record.orders for row, record in zip(range(count), records, strict=False) if record.orders}
    goals = itertools.cycle(() if orders else (drove and header.to) or filter(None, [arena_map.facts.goal]))
    pilot, actions = MapPilot(agent, arena_map, header.start if drove else None), load_steering(agent).actions
    no_choice, rows = (np.full(len(actions), np.nan), np.nan), []
    for row in range(count):
        if (not pilot.trip or pilot.trip.outcome) and (goal := next(goals, None)):
            pilot.obey(Order("seek" if arena_map.is_lamp(complex(*goal)) else "go", goal))
        with contextlib.suppress(ValueError):  # `replay` tells of a damaged order.
            for order in orders.get(row, ()):
                pilot.obey(order)
        proximity, light, speeds = log.proximity[row].tolist(), log.light[row].tolist(), last_speeds[row].tolist()
        counters = None if log.counters is None else log.counters[row].tolist()
        pilot.act(Observation(proximity, light, speeds, counters, gap=log.gaps[row], moved=pauses[row]))
        here, trip, values = pilot.here, pilot.trip, pilot.fleet.values
        choice = (values.q[0], trip.bearing) if values and trip and not trip.outcome else no_choice
        rows.append((*choice, here.samples(_GUESSES).view(float), here.margin > LIKELY))
    q, radians, guesses, sure = map(np.array, zip(*rows, strict=True))
    names = action_names(actions, agent.metadata.calibration.handedness)
    last = np.array(here.pose) if count == len(log) and here.has_pose else None
    return Reasoning(Preferences("Q value", q, names), None, {}, guesses, sure, np.degrees(radians), last)
