"""The method of Genov et al. on the robot: one map of all the sensors, and a table of Q values."""

import functools
import hashlib
import math
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from khepera.agents.base import nearest_actions
from khepera.agents.maps.base import MapAgent, map_report
from khepera.agents.policy import TrainingReport
from khepera.agents.views import ActionValues, MapView
from khepera.errors import TrainingError
from khepera.logs.reader import Log
from khepera.perception.calibration import falling_light
from khepera.perception.senses import AHEAD, ASIDE, Cues
from khepera.settings import schema
from khepera.tasks.dataset import Dataset
from khepera.tasks.experience import Experience
from learning import KohonenMap, train_map
from learning.batch import genov
from learning.jit import kernel
from learning.states.nearest import RoughSearch

_TOLERANCE = 1e-6  # of the Q values; with a sparse reward, actions far from the lamp differ by little more
_MAX_SWEEPS = 100_000  # enough for the largest discount that the settings allow
_KEPT_MAPS = 8  # sets of them for each log, at a few megabytes each
_FACING = 0.7  # the cosine of 45 degrees
_SHAPED_INPUTS = "shaped_inputs"  # a fact; where it is false, the map is of the plain closeness and the raw light
_FINE_MAP, _FAR_DISCOUNT = (16, 16), 0.998  # for comparing policies: finer than any, and looking a minute ahead


class _Steps(NamedTuple):
    following: np.ndarray  # for each step, the row of the inputs that it ends in
    actions: np.ndarray
    known: np.ndarray  # true where the step is like one of the actions
    rewards: np.ndarray
    turns: np.ndarray  # for each action

    def states(self, winners: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Before each step, and after it."""
        winners = winners.astype(np.int64)
        return winners[: len(self.following)], winners.take(self.following)


class _Maps(NamedTuple):
    candidates: list[genov.OnlineMap]
    winners: list[np.ndarray]  # on each of them, for every row of the inputs
    fine_winners: np.ndarray  # the same on a finer map, by which their policies are compared


class _Attempt(NamedTuple):
    arrays: dict[str, np.ndarray]
    report: TrainingReport
    chosen: np.ndarray  # (2, steps): the policy's action before each step, and after it


class Paper(MapAgent):
    name = "paper"
    wanted_steps = 4500
    Options = schema.Paper
    learned = ("q",)

    def rewards(self, steps: Experience) -> np.ndarray:
        """The paper's goal is the robot in front of the light, so the lamp does not pay one that has turned away."""
        terms = self.task.reward_terms(steps)
        if "lamp" in terms and self.task.seeks_lamp:
            terms["lamp"] = terms["lamp"] * (steps.after.light_ahead > _FACING)
        return sum(terms.values(), np.zeros(len(steps)))

    def fit(self, dataset: Dataset) -> TrainingReport:
        """A map may come out folded, and its policy then dithers. So several are trained, and the log picks one."""
        options, steps = self.options, dataset.transitions
        self.facts[_SHAPED_INPUTS], self._scaling = True, [options.light_scale, options.light_knee]
        inputs, next_inputs = self._inputs(steps.before, steps.light), self._inputs(steps.after, steps.next_light)
        speeds = self.task.wheel_speeds(np.array(options.actions))
        taken, known = nearest_actions(steps.speeds, speeds / self.top_speed)
        if not known.any():
            raise TrainingError("The log never tries the actions in `paper.actions`. Record with `--config genov`.")
        rows, following = _shared_rows(inputs, next_inputs)
        data = _Steps(following, taken, known, self.rewards(steps), speeds[:, 1] - speeds[:, 0])
        maps = self._maps(rows, dataset.logs[0].once(_latest_maps))
        attempts = [self._attempt(data, *one) for one in zip(maps.candidates, maps.winners, strict=True)]
        arrays, report, _ = attempts[_best_of([one.chosen for one in attempts], data, maps.fine_winners)]
        self.load(arrays | {"light_scaling": np.array(self._scaling), "actions": speeds})
        return replace(report, maps=(map_report("sensor", self._map, inputs),))

    def _maps(self, inputs: np.ndarray, latest: dict[str, _Maps]) -> _Maps:
        options = self.options
        seeds = self.random.integers(2**31, size=options.maps).tolist()
        how = {
            "steps": options.map_steps,
            "rates": options.map_rate,
            "neighbour_share": options.neighbour_share,
            "activity_rate": options.activity_rate,
        }
        key = repr((hashlib.sha256(inputs.data).hexdigest(), options.map, how, seeds))
        if key not in latest:
            if len(latest) == _KEPT_MAPS:
                del latest[next(iter(latest))]
            candidates = [genov.train_online_map(inputs, *options.map, seed=seed, **how) for seed in seeds]
            *winners, fine_winners = (
                RoughSearch(trained.units.astype(np.float32)).winners(inputs)
                for trained in (*(one.map for one in candidates), train_map(inputs, *_FINE_MAP))
            )
            latest[key] = _Maps(candidates, winners, fine_winners)
        return latest[key]

    def _attempt(self, data: _Steps, online: genov.OnlineMap, winners: np.ndarray) -> _Attempt:
        options, known = self.options, np.flatnonzero(data.known)
        (rows, cols), (states, next_states) = options.map, data.states(winners)
        shape = rows, cols, len(options.actions)
        positions, counts = genov.mean_next_positions(
            states.take(known), data.actions.take(known), next_states.take(known), shape, options.position_rate
        )
        neighbours, chances = genov.radial_transitions(positions, rows, cols, options.radial_width)
        # A reward belongs to the state in which it is received.
        rewards, _ = genov.moving_averages(next_states, data.rewards, rows * cols, options.reward_rate)
        q, bound, sweeps = genov.q_iteration(
            neighbours, chances, rewards, counts > 0, options.q_rate, options.discount, _TOLERANCE, _MAX_SWEEPS
        )
        arrays = {
            "map": online.map.templates,
            "q": q,
            "counts": counts,
            "activity": online.activity,
            "step_histograms": online.step_histograms,
            "next_positions": positions,
            "successors": neighbours,
            "chances": chances,
            "rewards": rewards,
        }
        coverage = float((counts > 0).mean())
        report = TrainingReport(coverage=coverage, iterations=sweeps, error_bound=bound, converged=bound <= _TOLERANCE)
        best = _untried_last(q, counts).argmax(axis=1).astype(np.int8)
        return _Attempt(arrays, report, np.array([best.take(states), best.take(next_states)]))

    def _inputs(self, cues: Cues, light: np.ndarray) -> np.ndarray:
        """One input for each proximity sensor and one for each light sensor. The paper does not give their scales."""
        light = falling_light(light, self.dialect, self.metadata.calibration.light_falls)
        inputs, rows = np.empty((len(light), 2 * self.dialect.ring)), np.ascontiguousarray(cues.rows)
        (scale, knee), shaped = self._scaling, bool(self.facts.get(_SHAPED_INPUTS))
        _fill_inputs(rows, np.ascontiguousarray(light, np.int32), self._axes, scale, knee, shaped, inputs)
        return inputs

    @functools.cached_property
    def _axes(self) -> np.ndarray:
        return np.exp(1j * np.radians(self.dialect.bearings))

    def load(self, arrays: dict[str, np.ndarray]) -> None:
        super().load(arrays)
        self._map = KohonenMap(self.checked("map", float, None, None, 2 * self.dialect.ring))
        self._scaling = self.checked("light_scaling", float, 2).clip(1e-9).tolist()
        shape = len(self._map.units), len(self.actions)
        self._q = _untried_last(self.checked("q", float, *shape), self.checked("counts", np.int64, *shape))

    def map_views(self) -> list[MapView]:
        proximity, light = np.split(self._map.templates, 2, axis=2)
        rows, cols, _ = light.shape
        q = self._q.reshape(rows, cols, -1)
        return [MapView("Kohonen map", proximity, light / self._scaling[0], q=q, **self._diagnostics("", rows, cols))]

    def action_values(self, cues: Cues, light: np.ndarray, speeds: np.ndarray) -> ActionValues:
        winners = self._map.winners(self._inputs(cues, light))
        return ActionValues(self._q[winners], [winners])


@kernel
def _fill_inputs(
    cues: np.ndarray, light: np.ndarray, axes: np.ndarray, scale: float, knee: float, shaped: bool, inputs: np.ndarray
) -> None:
    ring = len(axes)
    for row in range(len(inputs)):
        dimmest = brightest = light[row, 0]
        for sensor in range(ring):
            dimmest, brightest = max(dimmest, light[row, sensor]), min(brightest, light[row, sensor])
        strongest = dimmest - brightest
        for sensor in range(ring):
            closeness, glow = cues[row, sensor], float(dimmest - light[row, sensor])
            if shaped:
                closeness = math.sqrt(closeness)  # A wall then gets units of its own while there is still room to turn.
                # Far from the lamp raw readings are mostly noise, which would fill the map.
                glow = strongest * max(cues[row, AHEAD] * axes[sensor].real + cues[row, ASIDE] * axes[sensor].imag, 0)
            inputs[row, sensor], inputs[row, ring + sensor] = closeness, scale * glow / (knee + strongest)


def _untried_last(q: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """An action that was never tried in a state counts as worse than all the others there."""
    return np.where(counts > 0, q, q.min(axis=1, keepdims=True) - _TOLERANCE)


def _latest_maps(_: Log) -> dict[str, _Maps]:
    """Stays with a log that the runs of a sweep share, since most settings leave the maps as they are."""
    return {}


def _shared_rows(inputs: np.ndarray, next_inputs: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Most steps end where the next begins, so each map need find that winner only once."""
    last = np.append((next_inputs[:-1] != inputs[1:]).any(axis=1), True)
    following = np.where(last, len(inputs) + last.cumsum() - 1, np.arange(len(inputs)) + 1)
    return np.vstack([inputs, next_inputs[last]], dtype=np.float32), following


def _best_of(policies: list[np.ndarray], data: _Steps, fine_winners: np.ndarray) -> int:
    """By the log alone: the best sum of ranks for what a policy earns, its dithering, and its charging at walls."""
    reversals, charges, punished = [], [], data.rewards < 0
    for chosen, following in policies:
        obeyed, turns = data.known & (chosen == data.actions), data.turns[chosen]
        undone = obeyed & (turns * data.turns[following] < 0)
        reversals.append(undone.sum() / max(obeyed.sum(), 1))
        # Turning to and fro also takes the robot on. The log shows that only where it drew the policy's action.
        charges.append((turns[punished] == 0).sum() + len(data.turns) * undone[punished].sum())
    states, next_states = data.states(fine_winners)
    moves = (column[data.known] for column in (states, data.actions, next_states, data.rewards))
    earned = genov.policy_values(np.array(policies)[:, 0, data.known], _FAR_DISCOUNT, *moves)
    return int(np.argsort(np.argsort(np.vstack([-earned, reversals, charges]), kind="stable")).sum(axis=0).argmin())
