"""The reflexes of the default method: blend each Kohonen map's units, and take the action with the best blended Q."""

from abc import abstractmethod
from typing import Any

import numpy as np

from khepera.agents.base import Agent
from khepera.agents.interface import Decision, Observations, State
from khepera.agents.maps import fitting
from khepera.agents.maps.fitting import LIGHT_SCALES, map_inputs
from khepera.agents.policy import TrainingReport
from khepera.agents.views import ActionValues, MapView
from khepera.perception.senses import Cues
from khepera.settings import schema
from khepera.tasks.dataset import Dataset, without_wall_following
from khepera.tasks.experience import Experience
from khepera.tasks.skills import Skill, reflex_skills
from learning import KohonenMap
from learning.jit import kernel
from learning.states.blending import BLEND, Blend, blend_rows


class MapAgent(Agent):
    """A method that plans on Kohonen maps. It takes the action with the highest value."""

    @abstractmethod
    def action_values(self, cues: Cues, light: np.ndarray, speeds: np.ndarray) -> ActionValues: ...

    def act(self, observations: Observations, state: State) -> Decision | np.ndarray:
        return self._greedy(observations.cues, observations.light, observations.speeds)

    def skills(self, steps: Experience) -> list[Skill]:
        speeds = self._greedy(steps.before, steps.light, self.task.wheel_speeds(steps.last_speeds))
        return reflex_skills(self.task, steps, speeds / self.top_speed, self.metadata.calibration.handedness)

    def _greedy(self, cues: Cues, light: np.ndarray, speeds: np.ndarray) -> np.ndarray:
        return self.actions.take(self.action_values(cues, light, speeds).q.argmax(axis=1), axis=0)

    def _facing(self, ahead: np.ndarray, aside: np.ndarray) -> np.ndarray:
        """How squarely each sensor faces a light in these directions."""
        bearings = np.radians(self.dialect.bearings)
        return np.maximum(ahead[..., None] * np.cos(bearings) + aside[..., None] * np.sin(bearings), 0)

    def _view(self, prefix: str, title: str, proximity: Any, light: Any, q: np.ndarray, condition: str = "") -> MapView:
        """With the parts that training leaves in the policy."""
        rows, cols, _ = self.arrays[f"{prefix}map"].shape
        activity = self.checked(f"{prefix}activity", float, rows, cols)
        histograms = self.checked(f"{prefix}step_histograms", float, 2, 2, None)
        units = self.checked(f"{prefix}successors", int, *q.shape, None)
        chances = self.checked(f"{prefix}chances", float, *q.shape, None)
        q = q.reshape(rows, cols, -1)
        return MapView(title, proximity, light, activity, histograms, (units, chances), q, condition)


class Reflexes:
    """Two Kohonen maps, and the values of the actions at each pair of their units."""

    ARRAYS = ("obstacle_map", "light_map", "q")

    def __init__(self, agent: Agent, actions: np.ndarray, prefix: str = "") -> None:
        self.actions, self.sensors = actions, np.array(agent.dialect.layout.forward)
        self.obstacle = KohonenMap(agent.checked(f"{prefix}obstacle_map", float, None, None, len(self.sensors))).units
        self.light = KohonenMap(agent.checked(f"{prefix}light_map", float, None, None, len(LIGHT_SCALES))).units
        self._q = agent.checked(f"{prefix}q", np.float32, len(self.obstacle), len(self.light), *[len(actions)] * 2)

    def values(self, cues: Cues, speeds: np.ndarray) -> ActionValues:
        return self.blended(*map_inputs(cues.rows, self.sensors), speeds)

    def blended(self, obstacle: np.ndarray, light: np.ndarray, speeds: np.ndarray) -> ActionValues:
        blends = blend_rows(obstacle, self.obstacle), blend_rows(light, self.light)
        return ActionValues(_values(*blends, speeds, self.actions, self._q), [units[:, 0] for units, _ in blends])


class ReflexAgent(MapAgent):
    Options = schema.Kohonen

    def fit(self, dataset: Dataset) -> TrainingReport:
        dataset = dataset if self.task.follows_walls else without_wall_following(dataset)
        arrays, report = fitting.fit(dataset, self.task, self.settings, self.metadata.seed)
        self.load(arrays)
        return report

    def load(self, arrays: dict[str, np.ndarray]) -> None:
        super().load(arrays)
        self.reflexes = Reflexes(self, self.actions)

    def action_values(self, cues: Cues, light: np.ndarray, speeds: np.ndarray) -> ActionValues:
        return self.reflexes.values(cues, speeds)

    def map_views(self) -> list[MapView]:
        obstacle, light = self.arrays["obstacle_map"], self.arrays["light_map"]
        reflexes, proximity = self.reflexes, np.zeros((*obstacle.shape[:2], self.dialect.ring))
        proximity[..., reflexes.sensors] = obstacle
        glow = self._facing(light[..., 0], light[..., 1]) ** 2 * (0.4 + 0.6 * light[..., 2:] / LIGHT_SCALES[2])
        light_ahead = np.tile(LIGHT_SCALES * [1, 0, 0.4], (len(reflexes.obstacle), 1))
        open_floor = np.zeros((len(reflexes.light), len(reflexes.sensors)))
        by_obstacle = reflexes.blended(reflexes.obstacle, light_ahead, np.zeros((len(light_ahead), 2), np.int32)).q
        by_light = reflexes.blended(open_floor, reflexes.light, np.zeros((len(open_floor), 2), np.int32)).q
        return [
            self._view("obstacle_", "Obstacle units", proximity, None, by_obstacle, "with the light ahead"),
            self._view("light_", "Light units", None, glow, by_light, "on open floor"),
        ]


@kernel
def _values(obstacle: Blend, light: Blend, last_speeds: np.ndarray, speeds: np.ndarray, q: np.ndarray) -> np.ndarray:
    (obstacle_units, obstacle_weights), (light_units, light_weights) = obstacle, light
    values = np.zeros((len(last_speeds), len(speeds)))
    for row in range(len(values)):
        last, nearest = 0, np.inf
        for action in range(len(speeds)):  # The last speeds may be nobody's action; their turn matters most.
            left, right = speeds[action, 0] - last_speeds[row, 0], speeds[action, 1] - last_speeds[row, 1]
            distance = abs(right - left) + 0.01 * abs(right + left)
            if distance < nearest:
                last, nearest = action, distance
        for first in range(BLEND):
            for second in range(BLEND if obstacle_weights[row, first] else 0):  # Open floor takes just one unit.
                weight = obstacle_weights[row, first] * light_weights[row, second]
                state = np.uint64(obstacle_units[row, first]), np.uint64(light_units[row, second]), np.uint64(last)
                for action in range(len(speeds)):
                    values[row, action] += weight * q[state[0], state[1], state[2], action]
    return values
