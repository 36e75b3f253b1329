"""Why the robot did what it did: what a policy makes of each step of a log."""

from dataclasses import dataclass, field

import numpy as np

from khepera.agents.base import Agent
from khepera.agents.places.steering import load_steering
from khepera.agents.runner import Runner
from khepera.agents.views import HasMaps, HasPreferences, Preferences
from khepera.logs.reader import Log
from khepera.navigation.trip import LIKELY
from khepera.reports.moves import action_names
from khepera.reports.policy_figures import steers_by_map

FOLLOWED_STEPS = 10_000  # A policy with a map must be run step by step, which takes seconds for so many.
_GUESSES = 32  # poses drawn from a belief: enough to see its shape
_BATCH = 20_000  # steps, so that the work on a long log stays small in memory


@dataclass
class Reasoning:
    """Each array has a row for each step, from the first to as far as the policy was followed."""

    preferences: Preferences | None = None
    units: np.ndarray | None = None  # the winner in each Kohonen map
    maps: dict[str, tuple[int, ...]] = field(default_factory=dict)  # their rows and columns, by title
    guesses: np.ndarray | None = None  # of its position: (x, y) in turn
    sure: np.ndarray | None = None
    bearings: np.ndarray | None = None  # the way that its map says to go, in degrees to the left
    reached: np.ndarray | None = None  # whether it says that it is at one of its stops
    last_guess: np.ndarray | None = None  # x, y and heading, if it was followed to the end


def reasoning_of(agent: Agent, log: Log) -> Reasoning:
    """The policy sees what the robot really did, whatever it would have chosen itself."""
    if steers_by_map(agent):
        return _following(agent, log)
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


def _following(agent: Agent, log: Log) -> Reasoning:
    runner, last_speeds, rows, reached = Runner(agent), log.last_speeds, [], []
    pauses = log.pauses
    for step in (slice(row, row + 1) for row in range(min(len(log), FOLLOWED_STEPS))):
        counters = None if log.counters is None else log.counters[step]
        seen = runner.perceive(log.proximity[step], log.light[step], last_speeds[step], counters)
        reached.append(np.any(runner.act(seen._replace(gaps=log.gaps[step], moved=bool(pauses[step][0]))).reached))
        fleet = runner.state.fleet
        here, trip = fleet.robots[0], fleet.trips[0]
        rows.append(
            (fleet.values.q[0], here.samples(_GUESSES).view(float), here.margin > LIKELY, np.degrees(trip.bearing))
        )
    q, guesses, sure, bearings = map(np.array, zip(*rows, strict=True))
    names = action_names(load_steering(agent).actions, agent.metadata.calibration.handedness)
    last = np.array(here.pose) if len(rows) == len(log) and here.has_pose else None
    return Reasoning(Preferences("Q value", q, names), None, {}, guesses, sure, bearings, np.array(reached), last)
