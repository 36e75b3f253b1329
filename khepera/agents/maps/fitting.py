"""Training of the default method: Kohonen maps give the states, and batch value iteration the policy.

Obstacles and light each get a map, and a state is a unit of each plus the last action. What an action does to one
sense hardly depends on the other, so every step teaches both maps, and a log with only walls in it still covers a
post that stands before the lamp.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from khepera.agents.base import nearest_actions
from khepera.agents.policy import MapReport, TrainingReport
from khepera.perception.features import SHARP_TURN
from khepera.perception.senses import AHEAD, ASIDE, BRIGHTNESS
from khepera.settings import Settings, schema
from khepera.tasks.base import Task
from khepera.tasks.dataset import Dataset
from khepera.tasks.experience import Experience, joined
from learning import KohonenMap, train_map, value_iteration
from learning.batch.local_models import fit_linear_models, joint_transitions, predict, successors
from learning.states.blending import Blend, blend_rows
from learning.states.kohonen import step_histogram

_LIGHT_COLUMNS = np.array([AHEAD, ASIDE, BRIGHTNESS])
LIGHT_SCALES = np.array([1.0, 1.0, 0.3])  # The light's direction decides the action; its brightness hardly does.
_HISTOGRAM_STEPS = 1000  # enough for a report's bars
_IN_VIEW, _CLOSE = 0.12, 0.5  # closeness: clear of the noise, and where the explorer is about to back off
_MAP_WIDTH = 0.3  # of the last neighbourhood, in units: narrow, so that each unit fits its own steps
# These pull a unit's linear model towards zero where few steps support it. Rewards are less noisy than cues.
_RIDGE, _REWARD_RIDGE = 1.5, 0.05
_TOLERANCE = 1e-3  # of the values, in deviations of the reward: far below the gaps between actions


def map_inputs(cues: np.ndarray, sensors: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For the obstacle map, and for the light map."""
    return cues.take(sensors, axis=1).astype(float, copy=False), cues.take(_LIGHT_COLUMNS, axis=1) * LIGHT_SCALES


def _motion(speeds: np.ndarray) -> np.ndarray:
    """(1, forward, turn): what the local models are linear in."""
    return np.column_stack([np.ones(len(speeds)), speeds.mean(axis=1), (speeds[:, 1] - speeds[:, 0]) / 2])


class _Sense:
    """The Kohonen map of one sense, and the steps as it has them."""

    def __init__(self, name: str, before: np.ndarray, after: np.ndarray, shape: Sequence[int], seed: int) -> None:
        self.name, self.before, self.after = name, before, after
        self.map = train_map(before, shape[0], shape[1], seed, _MAP_WIDTH)
        self.units, self.weights = blend_rows(before, self.map.units)

    def linear_models(self, motion: np.ndarray, targets: np.ndarray, ridge: float, trust: Any = 1.0) -> np.ndarray:
        return fit_linear_models(self.units, self.weights * trust, motion, targets, len(self.map.units), ridge)

    def arrays(self, model: Blend) -> dict[str, np.ndarray]:
        """The templates, and what a report shows of how they came about."""
        (rows, cols, _), some = self.map.templates.shape, slice(0, None, max(len(self.before) // _HISTOGRAM_STEPS, 1))
        stages = [KohonenMap(templates) for templates in (self.map.start, self.map.templates) if templates is not None]
        moves = [(stage.winners(self.before[some]), stage.winners(self.after[some])) for stage in stages]
        next_units, chances = (np.diagonal(part, axis1=1, axis2=2).swapaxes(1, 2) for part in model)  # of held actions
        arrays = {
            "map": self.map.templates,
            "activity": np.bincount(self.units[:, 0], minlength=rows * cols).reshape(rows, cols) / len(self.units),
            "step_histograms": np.array([step_histogram(*move, rows, cols) for move in moves]),
            "successors": next_units,
            "chances": chances,
        }
        return {f"{self.name}_{part}": array for part, array in arrays.items()}


def fit(dataset: Dataset, task: Task, settings: Settings, seed: int) -> tuple[dict[str, np.ndarray], TrainingReport]:
    options, random, shares = settings.kohonen, np.random.default_rng(seed), task.actions / dataset.top_speed
    steps, actions = _augmented(dataset.transitions, task, options, random), _motion(shares)
    before, after = (map_inputs(cues, np.array(task.dialect.layout.forward)) for cues in (steps.cues, steps.next_cues))
    light_map = options.light_map
    if task.settings.reward_from == "marks":
        light_map = np.minimum(light_map, options.marks_light_map).tolist()
    obstacle = _Sense("obstacle", before[0], after[0], options.obstacle_map, seed)
    light = _Sense("light", before[1], after[1], light_map, seed)

    prompt = dataset.calibration.prompt_share
    moved = prompt * _motion(steps.speeds) + (1 - prompt) * _motion(steps.last_speeds)
    planned = prompt * actions[None] + (1 - prompt) * actions[:, None]  # (last action, action, 3)
    models = [
        successors(sense.map.units, sense.linear_models(moved, sense.after - sense.before, _RIDGE), planned)
        for sense in (obstacle, light)
    ]
    reward = _reward_table(task, _with_other_actions(steps, task, shares, random), obstacle, light, actions)
    turns = np.sign(actions[:, 2]) * (np.abs(actions[:, 2]) > SHARP_TURN)
    reward = reward - options.reversal_cost * (np.outer(turns, turns) < 0)
    transitions, discount = joint_transitions(*models), _discount(task, settings)
    solution = value_iteration(transitions, reward.reshape(-1, len(actions)), discount, _TOLERANCE)

    arrays = {"actions": task.actions, "q": solution.q.reshape(reward.shape).astype(np.float32)}
    taken, near = nearest_actions(steps.speeds, shares)
    tried = sum(len(np.unique(sense.units[near, 0] * len(actions) + taken[near])) for sense in (obstacle, light))
    return arrays | obstacle.arrays(models[0]) | light.arrays(models[1]), TrainingReport(
        maps=tuple(map_report(sense.name, sense.map, sense.before) for sense in (obstacle, light)),
        coverage=tried / (sum(reward.shape[:2]) * len(actions)),
        iterations=solution.iterations,
        error_bound=solution.error_bound,
        converged=solution.converged,
    )


def map_report(name: str, trained: KohonenMap, samples: np.ndarray) -> MapReport:
    quality, (rows, cols, _) = trained.quality(samples), trained.templates.shape
    unused = int((quality.hits == 0).sum())
    return MapReport(name, rows, cols, quality.quantisation_error, quality.topographic_error, unused)


def _discount(task: Task, settings: Settings) -> float:
    is_given = "kohonen.discount" in settings.given
    if task.pays_late and (not is_given or "kohonen.far_discount" in settings.given):
        return settings.kohonen.far_discount
    return settings.kohonen.discount ** (1 if is_given else 1 / task.dialect.size)  # A larger robot turns away slowly.


def _augmented(steps: Experience, task: Task, options: schema.Kohonen, random: np.random.Generator) -> Experience:
    if options.mirror:
        steps = joined([steps, steps.mirrored(task.dialect)])
    if task.settings.reward_from == "marks" or task.reward_function:
        return steps  # Only the task's own terms are sure to follow a change in the cues.
    # The explorer backs off in good time, but a run may start closer to a wall than it ever came.
    ahead = steps.before.closeness[:, task.dialect.layout.forward].max(axis=1)
    nearer = steps.take((ahead > _CLOSE) & (random.random(len(steps)) < options.magnify))
    factor = random.uniform(1, 2, (len(nearer), 1))
    for cues in (nearer.before, nearer.after):
        cues.closeness[:] = np.minimum(cues.closeness * factor, ahead.max())
    return joined([steps, nearer])


def _with_other_actions(steps: Experience, task: Task, actions: np.ndarray, random: np.random.Generator) -> Experience:
    """No explorer drives on when very close, so the rewards of that have to be asked for.

    That matters where the robot will come so close: if its sensors saturate early, or if nearness is what pays.
    """
    if not (task.dialect.saturating_range or task.follows_walls) or task.uses_marks or task.reward_function:
        return steps
    close = steps.before.closeness[:, task.dialect.layout.forward].max(axis=1) > _CLOSE
    return replace(steps, speeds=np.where(close[:, None], random.choice(actions, len(steps)), steps.speeds))


def _reward_table(task: Task, steps: Experience, obstacle: _Sense, light: _Sense, actions: np.ndarray) -> np.ndarray:
    """(obstacle unit, light unit, 1, action): the sum of a part for each sense."""
    motion, rewards = _motion(steps.speeds), task.rewards(steps)[:, None]
    rewards /= rewards.std() or 1  # So that settings mean the same whatever the scale of the rewards.
    like_actions = motion[:, 1:2] >= actions[:, 1].min() - 0.1  # Backing away would bend the linear models.
    # The light's part is read off the open floor, where that of obstacles cannot blur it.
    nearest = np.maximum(obstacle.before, obstacle.after).max(axis=1, keepdims=True)
    openness = np.exp(-((nearest / _IN_VIEW) ** 2)) + 1e-4
    for_light = light.linear_models(motion, rewards, _REWARD_RIDGE, like_actions * openness)[..., 0]
    rewards[:, 0] -= predict(light.units, light.weights, motion, for_light)
    for_obstacle = obstacle.linear_models(motion, rewards, _REWARD_RIDGE, like_actions)[..., 0] @ actions.T
    if task.settings.reward_from == "marks" and task.seeks_lamp:
        # The lamp stands by walls, and the few marks that it earns must not make walls attractive.
        for_obstacle = np.minimum(for_obstacle, for_obstacle[obstacle.map.units.sum(axis=1).argmin()])
    return for_obstacle[:, None, None] + (for_light @ actions.T)[None, :, None]
