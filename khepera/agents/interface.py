"""What an agent is given, and what it gives back. Every array has a row for each robot, or for each transition."""

from typing import Any, NamedTuple

import numpy as np

from khepera.perception.observation import Observation, Speeds
from khepera.perception.senses import LEVEL, Cues

LARGEST_CUE = 3.0  # A closeness passes 1 only against a very bright wall.
State = Any  # whatever `Agent.initial_state` returns


class Observations(NamedTuple):
    """All that real robots know at one step: there is no pose and no contact flag."""

    cues: Cues  # the readings, calibrated
    proximity: np.ndarray  # raw
    light: np.ndarray
    speeds: np.ndarray  # (left, right) as commanded at the step before, in the robot's units
    last_speeds: np.ndarray  # the same, in shares of the top speed
    counters: np.ndarray | None  # (left, right); None where the line has no room for them
    gaps: np.ndarray  # True where this step does not follow on from the one before
    marks: np.ndarray  # the person's reward (+1) or punishment (-1)
    keys: str = ""  # pressed since the last step
    moved: bool = False  # whether the gap was a pause, in which the robot may have been carried

    def each(self) -> list[Observation]:
        """As a `Controller` gets them."""
        readings = (map(tuple, rows.tolist()) for rows in (self.proximity, self.light, self.speeds))
        counters = [None] * len(self.gaps) if self.counters is None else map(tuple, self.counters.tolist())
        rows = zip(*readings, counters, self.marks.tolist(), self.gaps.tolist(), strict=True)
        return [Observation._make([*row, self.keys, self.moved, None]) for row in rows]

    def flat(self) -> np.ndarray:
        """As Gymnasium has them: each closeness, the light's cosine, sine and brightness, and the last speeds."""
        values = np.hstack([self.cues.rows[:, :LEVEL], self.last_speeds])
        return values.clip(-LARGEST_CUE, LARGEST_CUE).astype(np.float32)


class Decision(NamedTuple):
    """What `Agent.act` returns when it has more to say than the speeds. The words are about the first robot."""

    speeds: np.ndarray  # (left, right), in the robot's units
    done: np.ndarray | None = None  # which robots have ended their task; by default the task says
    reached: np.ndarray | None = None  # which say that they are at a place on the way; by default those that are done
    outcome: str = "arrived"  # how it ended, if it is done
    status: str = ""  # a few words for the progress bar
    notice: str = ""  # to tell the person once
    outcomes: np.ndarray | None = None  # `outcome` for each robot, where they may differ

    @property
    def is_done(self) -> bool:
        return self.done is not None and bool(self.done[0])

    @property
    def first_speeds(self) -> Speeds:
        return tuple(self.speeds[0].tolist())


class Batch(NamedTuple):
    """Transitions, as `Agent.update` gets them. None is terminal, since the robot's life goes on at the goal."""

    states: np.ndarray  # from `Agent.features`
    actions: np.ndarray  # indices into `Agent.actions`
    rewards: np.ndarray  # from `Agent.rewards`
    next_states: np.ndarray
    speeds: np.ndarray  # as commanded, in shares of the top speed
    on_policy: bool = False  # the agent itself has just chosen this step
    next_actions: np.ndarray | None = None  # those taken in `next_states`, if the agent `needs_next_actions`

    def take(self, rows: np.ndarray) -> "Batch":
        return Batch._make(column[rows] if isinstance(column, np.ndarray) else column for column in self)
