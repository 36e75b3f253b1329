"""The reflexes of the default method: blend each map's units, and take the action with the best blended Q."""

import numpy as np

from khepera.agents.base import Agent
from khepera.agents.maps import fitting
from khepera.agents.maps.base import MapAgent
from khepera.agents.maps.fitting import LIGHT_SCALES, map_inputs
from khepera.agents.policy import TrainingReport
from khepera.agents.views import ActionValues, MapView
from khepera.perception.senses import Cues
from khepera.settings import schema
from khepera.tasks.dataset import Dataset, without_wall_following
from learning import KohonenMap
from learning.jit import kernel
from learning.states.blending import BLEND, blend_rows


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
        blends = *blend_rows(obstacle, self.obstacle), *blend_rows(light, self.light)
        values = np.zeros((len(speeds), len(self.actions)))
        _add_action_values(*blends, speeds, self.actions, self._q, values)
        return ActionValues(values, [blends[0][:, 0], blends[2][:, 0]])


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
        reflexes, bearings = self.reflexes, np.radians(self.dialect.bearings)
        proximity = np.zeros((*obstacle.shape[:2], len(bearings)))
        proximity[..., reflexes.sensors] = obstacle
        facing = (light[..., :2] @ [np.cos(bearings), np.sin(bearings)]).clip(0) ** 2
        glow = facing * (0.4 + 0.6 * light[..., 2:] / LIGHT_SCALES[2])

        def view(name: str, drawn: tuple, obstacles: np.ndarray, lights: np.ndarray, condition: str) -> MapView:
            rows, cols, _ = self.arrays[f"{name}_map"].shape
            inputs = [np.broadcast_to(part, (rows * cols, part.shape[-1])).copy() for part in (obstacles, lights)]
            q = reflexes.blended(inputs[0], inputs[1], np.zeros((rows * cols, 2), np.int32)).q.reshape(rows, cols, -1)
            parts = self._diagnostics(f"{name}_", rows, cols)
            return MapView(f"{name.capitalize()} units", drawn[0], drawn[1], q=q, condition=condition, **parts)

        light_ahead, open_floor = np.array([1, 0, 0.4]) * LIGHT_SCALES, np.zeros(len(reflexes.sensors))
        return [
            view("obstacle", (proximity, None), reflexes.obstacle, light_ahead, "with the light ahead"),
            view("light", (None, glow), open_floor, reflexes.light, "on open floor"),
        ]


@kernel
def _add_action_values(
    obstacle_units: np.ndarray,
    obstacle_weights: np.ndarray,
    light_units: np.ndarray,
    light_weights: np.ndarray,
    last_speeds: np.ndarray,
    speeds: np.ndarray,
    q: np.ndarray,
    values: np.ndarray,
) -> None:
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
