"""Training of the default method: Kohonen maps give the states, and batch value iteration the policy.

Obstacles and light each get a map, and a state is a unit of each plus the last action. What an action does to one
sense hardly depends on the other, so every step teaches both maps, and a log with only walls in it still covers a
post that stands before the lamp.
"""

from dataclasses import replace

import numpy as np

from khepera.agents.base import nearest_actions
from khepera.agents.maps.base import map_report
from khepera.agents.policy import TrainingReport
from khepera.perception.features import SHARP_TURN
from khepera.perception.senses import AHEAD, ASIDE, BRIGHTNESS
from khepera.settings import Settings, schema
from khepera.tasks.base import Task
from khepera.tasks.dataset import Dataset
from khepera.tasks.experience import Experience, joined
from learning import KohonenMap, train_map, value_iteration
from learning.batch.local_models import fit_linear_models, joint_transitions, predict, successors
from learning.states.blending import blend_rows
from learning.states.kohonen import step_histogram

_MAPS = ("obstacle", "light")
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


def fit(dataset: Dataset, task: Task, settings: Settings, seed: int) -> tuple[dict[str, np.ndarray], TrainingReport]:
    options, random = settings.kohonen, np.random.default_rng(seed)
    steps = augmented(dataset.transitions, task, options, random)
    speeds = task.actions
    actions = _motion(speeds / dataset.top_speed)
    sensors = np.array(task.dialect.layout.forward)
    before, after = (map_inputs(cues, sensors) for cues in (steps.cues, steps.next_cues))

    rows, cols = options.light_map
    if task.settings.reward_from == "marks":
        rows, cols = map(min, options.light_map, options.marks_light_map)
    maps = [
        train_map(inputs, *shape, seed=seed, final_width=_MAP_WIDTH)
        for inputs, shape in zip(before, (options.obstacle_map, (rows, cols)), strict=True)
    ]
    blends = [blend_rows(inputs, trained.units) for inputs, trained in zip(before, maps, strict=True)]

    prompt = dataset.calibration.prompt_share
    commanded = _motion(steps.speeds)
    moved = prompt * commanded + (1 - prompt) * _motion(steps.last_speeds)
    planned = prompt * actions[None] + (1 - prompt) * actions[:, None]  # (last action, action, 3)
    models = []
    for trained, blended, start, end in zip(maps, blends, before, after, strict=True):
        linear = fit_linear_models(*blended, moved, end - start, len(trained.units), _RIDGE)
        models.append(successors(trained.units, linear, planned))

    asked = _with_other_actions(steps, task, speeds / dataset.top_speed, random)
    reward = _reward_table(task, options, asked, maps, blends, actions)
    insisted = "kohonen.discount" in settings.given and "kohonen.far_discount" not in settings.given
    discount = options.far_discount if task.pays_late and not insisted else options.discount
    if discount == options.discount and "kohonen.discount" not in settings.given:
        discount **= 1 / task.dialect.size  # A larger robot needs more steps to turn away.
    solution = value_iteration(joint_transitions(*models), reward.reshape(-1, len(actions)), discount, _TOLERANCE)
    arrays = {"actions": speeds, "q": solution.q.reshape(reward.shape).astype(np.float32)}
    for name, trained, blended, start, end, model in zip(_MAPS, maps, blends, before, after, models, strict=True):
        arrays |= {f"{name}_{part}": array for part, array in _to_keep(trained, blended[0], start, end, model).items()}
    return arrays, TrainingReport(
        maps=tuple(map(map_report, _MAPS, maps, before)),
        coverage=_coverage(steps, speeds / dataset.top_speed, maps, blends),
        iterations=solution.iterations,
        error_bound=solution.error_bound,
        converged=solution.converged,
    )


def augmented(steps: Experience, task: Task, options: schema.Kohonen, random: np.random.Generator) -> Experience:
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


def _openness(steps: Experience, task: Task) -> np.ndarray:
    """The light's part of the reward is read off the open floor, where that of obstacles cannot blur it."""
    nearest = np.maximum(steps.before.closeness, steps.after.closeness)[:, task.dialect.layout.forward].max(axis=1)
    return np.exp(-((nearest / _IN_VIEW) ** 2)) + 1e-4


def _reward_table(
    task: Task,
    options: schema.Kohonen,
    steps: Experience,
    maps: list[KohonenMap],
    blends: list[tuple[np.ndarray, np.ndarray]],
    actions: np.ndarray,
) -> np.ndarray:
    """(obstacle unit, light unit, last action, action)."""
    commanded = _motion(steps.speeds)
    like_actions = commanded[:, 1] >= actions[:, 1].min() - 0.1  # Backing away would bend the linear models.
    openness = _openness(steps, task)
    unexplained = task.rewards(steps)
    unexplained /= unexplained.std() or 1  # So that settings mean the same whatever the scale of the rewards.
    parts = []
    for trained, (units, weights), trust in zip(maps[::-1], blends[::-1], (openness, 1.0), strict=True):
        trusted = weights * (like_actions * trust)[:, None]
        linear = fit_linear_models(units, trusted, commanded, unexplained[:, None], len(trained.units), _REWARD_RIDGE)[
            ..., 0
        ]
        unexplained -= predict(units, weights, commanded, linear)
        parts.append(linear @ actions.T)
    light, obstacle = parts
    if task.settings.reward_from == "marks" and task.seeks_lamp:
        # The lamp stands by walls, and the few marks that it earns must not make walls attractive.
        obstacle = np.minimum(obstacle, obstacle[maps[0].units.sum(axis=1).argmin()])
    turns = np.sign(actions[:, 2]) * (np.abs(actions[:, 2]) > SHARP_TURN)
    reversals = np.outer(turns, turns) < 0
    return obstacle[:, None, None] + light[None, :, None] - options.reversal_cost * reversals


def _to_keep(
    trained: KohonenMap, units: np.ndarray, start: np.ndarray, end: np.ndarray, model: tuple[np.ndarray, np.ndarray]
) -> dict[str, np.ndarray]:
    """The templates, and what a report shows of how they came about."""
    rows, cols, _ = trained.templates.shape
    some = slice(None, None, max(len(start) // _HISTOGRAM_STEPS, 1))
    stages = [KohonenMap(templates) for templates in (trained.start, trained.templates) if templates is not None]
    next_units, chances = (np.diagonal(part, axis1=1, axis2=2).swapaxes(1, 2) for part in model)  # of held actions
    return {
        "map": trained.templates,
        "activity": np.bincount(units[:, 0], minlength=rows * cols).reshape(rows, cols) / len(units),
        "step_histograms": np.array(
            [step_histogram(stage.winners(start[some]), stage.winners(end[some]), rows, cols) for stage in stages]
        ),
        "successors": next_units,
        "chances": chances,
    }


def _coverage(
    steps: Experience, actions: np.ndarray, maps: list[KohonenMap], blends: list[tuple[np.ndarray, np.ndarray]]
) -> float:
    taken, near = nearest_actions(steps.speeds, actions)
    tried = sum(len(np.unique(units[near, 0] * len(actions) + taken[near])) for units, _ in blends)
    return tried / sum(len(trained.units) * len(actions) for trained in maps)
