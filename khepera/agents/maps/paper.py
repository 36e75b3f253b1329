"""The method of Genov et al. on the robot: one Kohonen map of all the sensors, and a table of Q values."""

import hashlib

import numpy as np

from khepera.agents.base import nearest_actions
from khepera.agents.maps.fitting import map_report
from khepera.agents.maps.kohonen import MapAgent
from khepera.agents.policy import TrainingReport
from khepera.agents.views import ActionValues, MapView
from khepera.errors import TrainingError
from khepera.logs.reader import Log
from khepera.perception.calibration import falling_light
from khepera.perception.senses import Cues
from khepera.settings import schema
from khepera.tasks.dataset import Dataset
from khepera.tasks.experience import Experience
from learning import KohonenMap, train_map
from learning.batch import genov
from learning.states.nearest import RoughSearch

_FACING = 0.7  # the cosine of 45 degrees
_SHAPED_INPUTS = "shaped_inputs"  # a fact; where it is false, the map is of the plain closeness and the raw light
_FINE_MAP = 16, 16  # on which the policies are compared

# The candidates. For each, and last for the fine map, the winners before each step and after it.
_Maps = tuple[list[genov.OnlineMap], list[np.ndarray]]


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
        inputs = np.array([self._inputs(steps.before, steps.light), self._inputs(steps.after, steps.next_light)], "f4")
        speeds = self.task.wheel_speeds(np.array(options.actions))
        nearest, is_like = nearest_actions(steps.speeds, speeds / self.top_speed)
        if not is_like.any():
            raise TrainingError("The log never tries the actions in `paper.actions`. Record with `--config genov`.")
        rates = genov.Rates._make(getattr(options, name) for name in genov.Rates._fields)
        actions, rewards = np.where(is_like, nearest, genov.NO_ACTION), self.rewards(steps)
        maps, (*states, fine_states) = self._maps(inputs, dataset.logs[0])
        solved = [genov.solve(own, actions, rewards, (*options.map, len(speeds)), rates) for own in states]
        policies = np.array([one.chosen for one in solved])
        number = genov.best_policy(policies, fine_states, actions, rewards, speeds[:, 1] - speeds[:, 0])
        online, best = maps[number], solved[number]
        self.load(
            {"map": online.map.templates, "activity": online.activity, "step_histograms": online.step_histograms}
            | {"q": best.q, "counts": best.counts, "successors": best.successors, "chances": best.chances}
            | {"light_scaling": np.array(self._scaling), "actions": speeds}
        )
        return TrainingReport(
            maps=(map_report("sensor", self._map, inputs[0]),),
            coverage=float((best.counts > 0).mean()),
            iterations=best.sweeps,
            error_bound=best.error_bound,
            converged=best.error_bound <= genov.TOLERANCE,
        )

    def _maps(self, inputs: np.ndarray, log: Log) -> _Maps:
        """They stay with a log that the runs of a sweep share, since most settings leave them as they are."""
        options, latest = self.options, log.once(_latest_maps)
        seeds = self.random.integers(2**31, size=options.maps).tolist()
        how = *options.map, options.map_steps, options.map_rate, options.neighbour_share, options.activity_rate
        if (key := repr((hashlib.sha256(inputs.data).digest(), how, seeds))) not in latest:
            maps = [genov.train_online_map(inputs[0], *(*how, seed)) for seed in seeds]
            every, rows = [*(one.map for one in maps), train_map(inputs[0], *_FINE_MAP)], np.concatenate(inputs)
            latest.clear()
            latest[key] = maps, [RoughSearch(one.units.astype("f4")).winners(rows).reshape(2, -1) for one in every]
        return latest[key]

    def _inputs(self, cues: Cues, light: np.ndarray) -> np.ndarray:
        """One input for each proximity sensor and one for each light sensor. The paper does not give their scales."""
        light = falling_light(light, self.dialect, self.metadata.calibration.light_falls)[:, : self.dialect.ring]
        closeness, glow = cues.closeness, light.max(axis=1, keepdims=True) - light
        (scale, knee), strongest = self._scaling, glow.max(axis=1, keepdims=True)
        if self.facts.get(_SHAPED_INPUTS):
            closeness = np.sqrt(closeness)  # A wall then gets units of its own while there is still room to turn.
            glow = strongest * self._facing(cues.light_ahead, cues.light_aside)  # From afar raw light is mostly noise.
        return np.hstack([closeness, scale * glow / (knee + strongest)])

    def load(self, arrays: dict[str, np.ndarray]) -> None:
        super().load(arrays)
        self._map = KohonenMap(self.checked("map", float, None, None, 2 * self.dialect.ring))
        self._scaling = self.checked("light_scaling", float, 2).clip(1e-9).tolist()
        shape = len(self._map.units), len(self.actions)
        self._q = genov.untried_last(self.checked("q", float, *shape), self.checked("counts", np.int64, *shape))

    def map_views(self) -> list[MapView]:
        proximity, light = np.split(self._map.templates, 2, axis=2)
        return [self._view("", "Kohonen map", proximity, light / self._scaling[0], self._q)]

    def action_values(self, cues: Cues, light: np.ndarray, speeds: np.ndarray) -> ActionValues:
        winners = self._map.winners(self._inputs(cues, light))
        return ActionValues(self._q[winners], [winners])


def _latest_maps(_: Log) -> dict[str, _Maps]:
    return {}
