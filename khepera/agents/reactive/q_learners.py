"""Q-learning with a table, a network, and HEDGER's remembered points."""

import numpy as np

from khepera.agents.interface import Batch
from khepera.agents.policy import Metadata
from khepera.agents.reactive.base import ReactiveAgent
from khepera.agents.views import Preferences
from khepera.perception.features import CELLS, FEATURES, cells_of
from khepera.perception.senses import Cues
from khepera.settings import schema
from khepera.tasks.experience import Experience, joined
from khepera.tasks.rewards import RewardFunction
from learning.online import hedger, q_net, q_table


class QTable(ReactiveAgent):
    name = "q-table"
    Options = schema.QTable
    learned = ("q",)

    def initial_arrays(self) -> dict[str, np.ndarray]:
        return super().initial_arrays() | {name: np.zeros((CELLS, len(self.actions))) for name in ("q", "visits")}

    def preferences(self, states: np.ndarray) -> Preferences:
        return Preferences("Q value", np.where(self.arrays["visits"][states] > 0, self.arrays["q"][states], np.nan))

    def features(self, cues: Cues, last_speeds: np.ndarray) -> np.ndarray:
        return cells_of(super().features(cues, last_speeds))

    def greedy(self, states: np.ndarray) -> np.ndarray:
        # Where nothing was tried, this is the last action: in the presets a spin, which hits nothing.
        return self.actions[q_table.best_tried_rows(self.arrays["q"], self.arrays["visits"], states)]

    def update(self, batch: Batch) -> None:
        tables, learn = (self.arrays["q"], self.arrays["visits"]), self.settings.learn
        q_table.update(*tables, batch[:4], learn.discount, learn.deterministic)


class QNet(ReactiveAgent):
    name = "q-net"
    wanted_steps = 4500
    Options = schema.QNet
    _SCALES = np.array([2, 2, 2, 2, 1, 1, 0.5])  # A closeness is mostly small, and the last turn is -1, 0 or 1.
    _SETTLING, _SLOWEST = 100_000, 0.1  # the transitions that halve the rate, and the least share of it that is left
    _updates = 0  # transitions learned by this command, counting each replay

    def initial_arrays(self) -> dict[str, np.ndarray]:
        random = np.random.default_rng(self.metadata.seed)
        first, second = q_net.new_weights(FEATURES, self.options.hidden, len(self.actions), random)
        return super().initial_arrays() | {"first": first, "second": second}

    def recalled(self, steps: Experience) -> Experience:
        """The real steps too. Varied ones are mostly near obstacles, and would crowd open floor out of the weights."""
        return joined([steps, super().recalled(steps)])

    def features(self, cues: Cues, last_speeds: np.ndarray) -> np.ndarray:
        return super().features(cues, last_speeds) * self._SCALES

    def greedy(self, states: np.ndarray) -> np.ndarray:
        return self.actions[self.preferences(states).values.argmax(axis=1)]

    def preferences(self, states: np.ndarray) -> Preferences:
        return Preferences("Q value", q_net.values((self.arrays["first"], self.arrays["second"]), states))

    def update(self, batch: Batch) -> None:
        layers, options = (self.arrays["first"], self.arrays["second"]), self.options
        # At a steady rate, the last few transitions would decide the policy.
        rate = options.rate * max(self._SETTLING / (self._SETTLING + self._updates), self._SLOWEST)
        self._updates += len(batch.states)
        q_net.update(layers, batch[:4], self.settings.learn.discount, rate, options.largest_td_error)


class Hedger(ReactiveAgent):
    name = "hedger"
    wanted_steps = 4500
    Options = schema.Hedger
    learned = ("q",)
    # A little closeness changes the best action more than much of the light's direction, or the last turn.
    _SCALES = np.array([2, 2, 2, 2, 0.4, 0.4, 0.2])

    def __init__(self, metadata: Metadata, reward: RewardFunction | None = None) -> None:
        super().__init__(metadata, reward)
        self.load(self.arrays)

    def initial_arrays(self) -> dict[str, np.ndarray]:
        shape = len(self.actions), self.options.capacity
        memory = {"points": np.zeros((*shape, FEATURES)), "q": np.zeros(shape), "counts": np.zeros(shape[0], np.int64)}
        return super().initial_arrays() | memory | {"scales": self._SCALES}

    def load(self, arrays: dict[str, np.ndarray]) -> None:
        super().load(arrays)
        points, q, counts = (self.arrays[name] for name in ("points", "q", "counts"))
        self._memory = hedger.Memory.of(points, q, counts, self.options.bandwidth)

    def features(self, cues: Cues, last_speeds: np.ndarray) -> np.ndarray:
        return super().features(cues, last_speeds) * self.arrays["scales"]

    def greedy(self, states: np.ndarray) -> np.ndarray:
        return self.actions[hedger.values(self._memory, states).argmax(axis=1)]

    def preferences(self, states: np.ndarray) -> Preferences:
        return Preferences("Q value", hedger.values(self._memory, states))

    def update(self, batch: Batch) -> None:
        hedger.update(self._memory, batch[:4], self.settings.learn.discount, self.options.rate)
