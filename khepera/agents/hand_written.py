"""The controller to beat: turn from what is near, else towards the light.

It has the same calibrated, filtered cues as the learned policies, and its numbers were searched on the same arenas.
"""

import math
from typing import NamedTuple

import numpy as np

from khepera.agents.base import Agent
from khepera.agents.interface import Observations, State
from khepera.agents.policy import Metadata
from khepera.perception.features import wheels_for
from khepera.perception.senses import AHEAD, ASIDE
from khepera.tasks.rewards import RewardFunction
from learning.jit import kernel


class Gains(NamedTuple):
    blocked: float = 0.33  # closeness ahead that starts a spin
    free: float = 0.33  # and that ends it
    diagonal: float = 0.77  # how much a diagonal sensor counts as ahead
    pull: float = 0.8  # turn for each radian that the light is off
    push: float = 1.0  # turn away for each unit of closeness
    shyness: float = 2.4  # how much something on the light's side weakens the pull
    widest_pull: float = 1.13
    wall_in_view: float = 0.05  # closeness
    wall_closeness: float = 0.63  # that it keeps, when the task is to follow a wall
    wall_pull: float = 0.3  # turn for each unit that the closeness is off


class HandWritten(Agent):
    """Nothing is learned; logs give it only a calibration."""

    name = "hand-written"
    gains = Gains()

    def __init__(self, metadata: Metadata, reward: RewardFunction | None = None) -> None:
        super().__init__(metadata, reward)
        layout = self.dialect.layout
        self._threat = np.array(layout.weights(front=1, diagonal=self.gains.diagonal))
        halves = [*layout.front_left, *layout.left], [*layout.front_right, *layout.right]
        self._halves = np.array([np.isin(range(layout.ring), half) for half in halves])

    def initial_state(self, count: int) -> State:
        return {"spins": np.zeros(count)}

    def act(self, observations: Observations, state: State) -> np.ndarray:
        aims = self.task.attraction, self.task.follows_walls
        steering = _steer(observations.cues.rows, state["spins"], self._threat, self._halves, self.gains, *aims)
        return self.task.wheel_speeds(wheels_for(steering))


@kernel
def _steer(
    cues: np.ndarray,
    spins: np.ndarray,
    threat: np.ndarray,
    halves: np.ndarray,
    gains: Gains,
    attraction: float,
    follows_walls: bool,
) -> np.ndarray:
    steering = np.zeros(len(cues))
    for row in range(len(cues)):
        left = right = near_left = near_right = 0.0
        for sensor in range(len(threat)):
            closeness = cues[row, sensor]
            if halves[0, sensor]:
                left, near_left = max(left, threat[sensor] * closeness), max(near_left, closeness)
            if halves[1, sensor]:
                right, near_right = max(right, threat[sensor] * closeness), max(near_right, closeness)
        if max(left, right) < gains.free:
            spins[row] = 0.0
        elif max(left, right) > gains.blocked and spins[row] == 0:  # A spin keeps its direction, or it would dither.
            spins[row] = -1.0 if left + near_left > right + near_right else 1.0
        ahead, aside = attraction * cues[row, AHEAD], attraction * cues[row, ASIDE]
        turn = gains.pull * math.atan2(aside, ahead) * math.hypot(ahead, aside)
        turn = min(max(turn, -gains.widest_pull), gains.widest_pull)
        turn *= max(0.0, 1 - gains.shyness * (near_left if turn > 0 else near_right))
        turn += gains.push * (right - left)
        nearest = max(near_left, near_right)
        if follows_walls and nearest > gains.wall_in_view:
            turn += math.copysign(gains.wall_pull, near_left - near_right) * (gains.wall_closeness - nearest)
        steering[row] = spins[row] or turn
    return steering
