"""The default method: Kohonen maps give the states, and batch value iteration the policy.

Obstacles and light each get a map, and a state is a unit of each plus the last action. What an action does to one
sense hardly depends on the other, so every step teaches both maps, and a log with only walls in it still covers a
post that stands before the lamp.
"""

import numpy as np

from khepera.policies.pilot import Lesson, MapView, Pilot, map_report, nearest_actions
from khepera.policies.policy import Policy, TrainingReport
from khepera.robot.dialects import Dialect
from khepera.tasks.experience import Experience, joined
from khepera.tasks.senses import AHEAD, ASIDE, BRIGHTNESS, Cues
from learning import KohonenMap, train_map, value_iteration
from learning.blending import BLEND, blend_rows
from learning.jit import kernel
from learning.local_models import fit_lines, joint_transitions, predict, successors

_LIGHT_COLUMNS = np.array([AHEAD, ASIDE, BRIGHTNESS])
_LIGHT_SCALES = np.array([1.0, 1.0, 0.3])
_IN_VIEW, _CLOSE = 0.12, 0.5  # closeness
_CLEAR_SHARE = 0.03  # Most steps see nothing; left in, they would take most of the obstacle map.
_MAP_WIDTH = 0.3
_RIDGE = 1.25
_REWARD_RIDGE = 0.05
_SHARP_TURN = 0.3
_TOLERANCE = 1e-3
X = dict(fl=1, k=8, sym=0, off=0, smooth=0, bal=0)


def obstacle_sensors(dialect: Dialect) -> np.ndarray:
    """A round robot that drives forward cannot hit what is behind its axle."""
    return np.flatnonzero(np.abs(dialect.bearings) <= 90)


@kernel
def _map_inputs(cues: np.ndarray, sensors: np.ndarray, light_scales: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    obstacle, light = np.empty((len(cues), len(sensors))), np.empty((len(cues), len(_LIGHT_COLUMNS)))
    for row in range(len(cues)):
        for column in range(obstacle.shape[1]):
            obstacle[row, column] = cues[row, sensors[column]]
        for column in range(light.shape[1]):
            light[row, column] = cues[row, _LIGHT_COLUMNS[column]] * light_scales[column]
    return obstacle, light


def _motion(speeds: np.ndarray) -> np.ndarray:
    """(1, forward, turn): what the local models are linear in."""
    return np.column_stack([np.ones(len(speeds)), speeds.mean(axis=1), (speeds[:, 1] - speeds[:, 0]) / 2])


def train(lesson: Lesson) -> tuple[dict[str, np.ndarray], TrainingReport]:
    settings, random = lesson.settings.kohonen, np.random.default_rng(lesson.seed)
    steps = _augmented(lesson, random)
    speeds = lesson.wheel_speeds(lesson.settings.task.actions)
    actions = _motion(speeds / lesson.top_speed)
    sensors = obstacle_sensors(lesson.dialect)
    before, after = (_map_inputs(cues, sensors, _LIGHT_SCALES) for cues in (steps.cues, steps.next_cues))

    samples = [
        _mostly_in_view(before[0], random),
        before[1][
            random.random(len(steps))
            < X["fl"] + (1 - X["fl"]) * np.abs(before[1][:, 0] / np.hypot(*before[1][:, :2].T).clip(1e-9)) ** X["k"]
        ],
    ]
    maps = [
        train_map(inputs, *shape, seed=lesson.seed, final_width=_MAP_WIDTH)
        for inputs, shape in zip(samples, (settings.obstacle_map, settings.light_map), strict=True)
    ]
    maps[0].units[maps[0].units.sum(axis=1).argmin()] = 0  # Open floor gets a unit to itself.
    blends = [blend_rows(inputs, trained.units) for inputs, trained in zip(before, maps, strict=True)]

    prompt = lesson.calibration.prompt_share
    commanded = _motion(steps.speeds)
    moved = prompt * commanded + (1 - prompt) * _motion(steps.last_speeds)
    planned = prompt * actions[None] + (1 - prompt) * actions[:, None]  # (last action, action, 3)
    models = []
    for trained, blended, start, end in zip(maps, blends, before, after, strict=True):
        lines = fit_lines(*blended, moved, end - start, len(trained.units), _RIDGE)
        if X["off"] and (X["off"] == 3 or (X["off"] == 1) == (trained is maps[0])):
            full = fit_lines(
                *blended, np.hstack([moved, start]), end - start, len(trained.units), _RIDGE * X.get("r2", 0.1)
            )
            lines = full[:, :3].copy()
            lines[:, 0] += np.einsum("ui,uio->uo", trained.units, full[:, 3:])
        if X["smooth"] and trained is maps[0]:
            g = np.einsum("ri,ro->io", moved, end - start)
            d = np.linalg.norm(trained.units[:, None] - trained.units, axis=2)
            k = np.exp(-((d / X["smooth"]) ** 2))
            lines = np.einsum("uv,vio->uio", k / k.sum(1, keepdims=True), lines)
        models.append(successors(trained.units, lines, planned))

    reward = _reward_table(lesson, steps, maps, blends, actions)
    solution = value_iteration(
        joint_transitions(*models), reward.reshape(-1, len(actions)), settings.discount, _TOLERANCE
    )
    arrays = {
        "obstacle_map": maps[0].templates,
        "light_map": maps[1].templates,
        "actions": speeds,
        "q": solution.q.reshape(reward.shape).astype(np.float32),
    }
    return arrays, TrainingReport(
        maps=tuple(map(map_report, ("obstacle", "light"), maps, samples)),
        coverage=_coverage(steps, speeds / lesson.top_speed, maps, blends),
        iterations=solution.iterations,
        error_bound=solution.error_bound,
        converged=solution.converged,
    )


def _augmented(lesson: Lesson, random: np.random.Generator) -> Experience:
    settings, steps = lesson.settings.kohonen, lesson.steps
    if settings.mirror:
        steps = joined([steps, steps.mirrored(lesson.dialect)])
    # The explorer backs off in good time, but a run may start closer to a wall than it ever came.
    ahead = steps.before.closeness[:, obstacle_sensors(lesson.dialect)].max(axis=1)
    nearer = steps.take((ahead > _CLOSE) & (random.random(len(steps)) < settings.magnify))
    factor = random.uniform(1, 2, (len(nearer), 1))
    for cues in (nearer.before, nearer.after):
        cues.closeness[:] = np.minimum(cues.closeness * factor, ahead.max())
    return joined([steps, nearer])


def _mostly_in_view(inputs: np.ndarray, random: np.random.Generator) -> np.ndarray:
    in_view = inputs.max(axis=1) > _IN_VIEW
    chance = _CLEAR_SHARE * max(in_view.sum(), 100) / max((~in_view).sum(), 1)
    return inputs[in_view | (random.random(len(inputs)) < chance)]


def _reward_table(
    lesson: Lesson,
    steps: Experience,
    maps: list[KohonenMap],
    blends: list[tuple[np.ndarray, np.ndarray]],
    actions: np.ndarray,
) -> np.ndarray:
    """(obstacle unit, light unit, last action, action)."""
    commanded = _motion(steps.speeds)
    like_actions = commanded[:, 1] >= actions[:, 1].min() - 0.1  # Backing away would bend the lines.
    nearest = np.maximum(steps.before.closeness, steps.after.closeness)[:, obstacle_sensors(lesson.dialect)].max(axis=1)
    # The light's part is read off the open floor, where the large rewards of obstacles cannot blur it.
    openness = np.exp(-((nearest / X.get("open", _IN_VIEW)) ** 2)) + 1e-4
    left = lesson.rewards(steps)
    parts = []
    for trained, (units, weights), trust in zip(maps[::-1], blends[::-1], (openness, 1.0), strict=True):
        trusted = weights * (like_actions * trust)[:, None]
        lines = fit_lines(units, trusted, commanded, left[:, None], len(trained.units), _REWARD_RIDGE)[..., 0]
        left = left - predict(units, weights, commanded, lines)
        parts.append(lines @ actions.T)
    light, obstacle = parts
    turns = np.sign(actions[:, 2]) * (np.abs(actions[:, 2]) > _SHARP_TURN)
    reversals = np.outer(turns, turns) < 0
    return obstacle[:, None, None] + light[None, :, None] - lesson.settings.kohonen.reversal_cost * reversals


def _coverage(
    steps: Experience, actions: np.ndarray, maps: list[KohonenMap], blends: list[tuple[np.ndarray, np.ndarray]]
) -> float:
    taken, near = nearest_actions(steps.speeds, actions)
    tried = sum(len(np.unique(units[near, 0] * len(actions) + taken[near])) for units, _ in blends)
    return tried / sum(len(trained.units) * len(actions) for trained in maps)


class KohonenPilot(Pilot):
    def __init__(self, policy: Policy, count: int = 1) -> None:
        super().__init__(policy, count)
        self._sensors = obstacle_sensors(policy.dialect)
        self._obstacle = KohonenMap(self._array("obstacle_map", float, None, None, len(self._sensors))).units
        self._light = KohonenMap(self._array("light_map", float, None, None, len(_LIGHT_COLUMNS))).units
        self._speeds = self._actions()
        self._q = self._array("q", np.float32, len(self._obstacle), len(self._light), *[len(self._speeds)] * 2)

    def map_views(self) -> list[MapView]:
        obstacle, light = self.policy.arrays["obstacle_map"], self.policy.arrays["light_map"]
        bearings = np.radians(self.policy.dialect.bearings)
        proximity = np.zeros((*obstacle.shape[:2], len(bearings)))
        proximity[..., self._sensors] = obstacle
        facing = (light[..., :2] @ [np.cos(bearings), np.sin(bearings)]).clip(0) ** 2
        glow = facing * (0.4 + 0.6 * light[..., 2:] / _LIGHT_SCALES[2])
        return [MapView("Obstacle map", proximity, None), MapView("Light map", None, glow)]

    def _choose(self, cues: Cues, light: np.ndarray, last_speeds: np.ndarray) -> np.ndarray:
        obstacle, light = _map_inputs(cues.rows, self._sensors, _LIGHT_SCALES)
        blends = *blend_rows(obstacle, self._obstacle), *blend_rows(light, self._light)
        q = _action_values(*blends, last_speeds, self._speeds, self._q)
        if X["sym"]:
            blends = *blend_rows(obstacle[:, ::-1].copy(), self._obstacle), *blend_rows(light * [1, -1, 1], self._light)
            q += _action_values(*blends, last_speeds[:, ::-1].copy(), self._speeds, self._q)[
                :, [0, 2, 1, 4, 3, 6, 5, 8, 7, 10, 9][: len(self._speeds)]
            ]
        return self._speeds[q.argmax(axis=1)]


@kernel
def _action_values(
    obstacle_units: np.ndarray,
    obstacle_weights: np.ndarray,
    light_units: np.ndarray,
    light_weights: np.ndarray,
    last_speeds: np.ndarray,
    speeds: np.ndarray,
    q: np.ndarray,
) -> np.ndarray:
    values = np.zeros((len(last_speeds), len(speeds)))
    for row in range(len(values)):
        last, nearest = 0, np.inf
        for action in range(len(speeds)):  # The last speeds may be nobody's action; their turn matters most.
            left, right = speeds[action, 0] - last_speeds[row, 0], speeds[action, 1] - last_speeds[row, 1]
            distance = abs(right - left) + 0.01 * abs(right + left)
            if distance < nearest:
                last, nearest = action, distance
        for first in range(BLEND):
            for second in range(BLEND):
                weight = obstacle_weights[row, first] * light_weights[row, second]
                for action in range(len(speeds)):
                    values[row, action] += (
                        weight * q[obstacle_units[row, first], light_units[row, second], last, action]
                    )
    return values
