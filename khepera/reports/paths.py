"""Where the robot was during a log, as well as can be told."""

from typing import NamedTuple

import numpy as np

from khepera.agents.base import Agent
from khepera.agents.views import Locates
from khepera.logs.reader import Log
from khepera.reports.policy_figures import map_of
from khepera.settings import Arena

LOCATED_STEPS = 30_000  # Finding the robot in a map takes seconds for so many.
_FOUND = 0.5  # the share of steps in which it must be found, for the map to be of the log's arena
_MOSTLY = 0.95  # of the steps; to be lost in fewer than the rest is not worth a remark
_CARRIED_BACK = 1.5  # seconds of rest in a maze, after which the robot is at the start again


class Path(NamedTuple):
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


def path_of(log: Log, agent: Agent | None = None, last_guess: np.ndarray | None = None) -> Path:
    """On the agent's floor plan if it can find the robot there, or has a `last_guess` of the final pose."""
    poses, arena_map = estimated_poses(log), map_of(agent)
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
        return Path(poses, log.pauses, f"{source}. It drifts as the wheels slip.")
    moving, start = np.flatnonzero(log.speeds.any(axis=1)), plan.maze.start
    starts = np.arange(len(log)) == 0
    starts[moving[1:][np.diff(moving) * log.header.period > _CARRIED_BACK]] = True
    firsts = poses[np.flatnonzero(starts)[starts.cumsum() - 1]]
    poses = _laid(poses, firsts, np.array([start.x, start.y, np.radians(start.heading)]))
    return Path(poses, starts, f"{source}, with each trial from the maze's start.", plan)


def _filled_in(log: Log, located: np.ndarray, by_wheels: np.ndarray, found: float, plan: Arena) -> Path:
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
    return Path(poses, log.pauses | jumps, source, plan)
