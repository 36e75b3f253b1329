"""What a report can draw of an agent. Each protocol is optional."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, Protocol, runtime_checkable

import numpy as np

from khepera.logs.reader import Log
from khepera.perception.senses import Cues


@dataclass(frozen=True)
class MapView:
    """All that can be drawn of one map."""

    title: str
    # (rows, cols, sensors) from 0 to 1, or None for a sense that the map leaves out.
    proximity: np.ndarray | None
    light: np.ndarray | None
    activity: np.ndarray  # (rows, cols)
    step_histograms: np.ndarray  # (start or convergence, rows or cols, distances)
    successors: tuple[np.ndarray, np.ndarray]  # units and probabilities, each (unit, action, 4)
    q: np.ndarray  # (rows, cols, actions)
    condition: str = ""  # what the rest of the state is taken to be for `q`


class ActionValues(NamedTuple):
    """Why an agent chooses as it does, with a row for each robot or step."""

    q: np.ndarray
    winners: list[np.ndarray]  # the winning unit, for each map


class Preferences(NamedTuple):
    """What an agent weighs against each other. The highest wins."""

    measure: str  # such as "Q value"
    values: np.ndarray  # (steps, choices); NaN for a choice that was never tried there
    names: Sequence[str] = ()  # of the choices, unless they are the agent's actions


class Flow(NamedTuple):
    """Where an agent goes next from each of some points on its floor plan."""

    title: str
    points: np.ndarray  # (points, 2) in mm
    targets: np.ndarray


class Winners(NamedTuple):
    """Which member of a team has its way in each situation."""

    names: list[str]
    obstacles: tuple[str, ...]
    lights: tuple[str, ...]
    agents: np.ndarray  # (obstacles, lights) of indices into `names`; -1 where the situation was never met


@runtime_checkable
class HasMaps(Protocol):
    def map_views(self) -> list[MapView]: ...

    def action_values(self, cues: Cues, light: np.ndarray, speeds: np.ndarray) -> ActionValues:
        """`light` is raw, and `speeds` are those of the step before, in the robot's units."""


@runtime_checkable
class HasWinners(Protocol):
    def winners(self) -> Winners: ...


@runtime_checkable
class HasPreferences(Protocol):
    def preferences(self, states: np.ndarray) -> Preferences:
        """`states` are from `Agent.features`."""


@runtime_checkable
class HasFlows(Protocol):
    def flows(self) -> list[Flow]: ...


@runtime_checkable
class Locates(Protocol):
    def poses_of(self, log: Log) -> np.ndarray:
        """(steps, 3): x, y and heading on the agent's floor plan; NaN where it is lost."""
