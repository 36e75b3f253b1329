"""What a simulated robot really did, for a judge. No agent is given it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from khepera.settings import Arena
from khepera.sim.world import World
from learning.slam.readings import wrapped


@dataclass(frozen=True, repr=False)
class TruePath:
    """Each array has a row for the start, and one after each step. Points are in the arena's coordinates."""

    arena: Arena
    time: np.ndarray  # seconds of robot time
    x: np.ndarray
    y: np.ndarray
    heading: np.ndarray  # radians, counter-clockwise from the x axis
    clearance: np.ndarray  # mm from the rim to the nearest surface
    touched: np.ndarray
    leds: np.ndarray  # (rows, 2)

    @classmethod
    def of(cls, arena: Arena, rows: ArrayLike) -> "TruePath":
        """From rows of `snapshot`."""
        table = np.array(rows)
        time, x, y, heading, clearance, touched = table[:, :6].T
        return cls(arena, time - time[0], x, y, wrapped(heading), clearance, touched > 0, table[:, 6:] > 0)

    def __repr__(self) -> str:
        return f"<TruePath of {self.time[-1]:g} s, to {self.x[-1]:.0f},{self.y[-1]:.0f}>"

    def distance_to(self, x: float, y: float) -> np.ndarray:
        """From the robot's centre, at each step."""
        return np.hypot(self.x - x, self.y - y)


JudgeFunction = Callable[[TruePath], float]  # gives a mark; True counts as 1


def snapshot(world: World, leds: Sequence[bool] = (False, False)) -> np.ndarray:
    """A row for each robot."""
    bodies = world.bodies
    own = bodies["x"], bodies["y"], bodies["heading"], world.clearances(), bodies["touched"]
    return np.column_stack(np.broadcast_arrays(world.seconds, *own, *leds))
