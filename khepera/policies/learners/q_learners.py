"""Q-learning with a table, a network, and HEDGER's remembered points."""

import numpy as np

from khepera.policies.learners.base import (
    FEATURES,
    FRONT_LEFT,
    FRONT_RIGHT,
    LAST_TURN,
    LEFT,
    RIGHT,
    Brain,
    BrainPilot,
    Transitions,
    bearing,
)
from khepera.policies.pilot import nearest_actions
from khepera.settings import Settings
from learning.online import hedger, q_net, q_table


class QTable(Brain):
    replays = 8
    _CLOSENESS = np.array([0.15, 0.45])
    _BEARINGS = np.radians([-110, -50, -18, 18, 50, 110])
    _SHAPE = (3, 3, 3, 7, 3)  # left, front, right, the light, the last turn

    @staticmethod
    def blank(actions: int, random: np.random.Generator) -> dict[str, np.ndarray]:
        shape = int(np.prod(QTable._SHAPE)), actions
        return {"q": np.zeros(shape), "visits": np.zeros(shape)}

    def _cells(self, states: np.ndarray) -> np.ndarray:
        near = states[:, LEFT], np.maximum(states[:, FRONT_LEFT], states[:, FRONT_RIGHT]), states[:, RIGHT]
        parts = *map(self._CLOSENESS.searchsorted, near), self._BEARINGS.searchsorted(bearing(states))
        return np.ravel_multi_index((*parts, states[:, LAST_TURN].astype(int) + 1), self._SHAPE)

    def choose(self, states: np.ndarray) -> np.ndarray:
        cells = self._cells(states)
        tried = self.arrays["visits"][cells] > 0
        # Where nothing was tried, the last action: in the presets a spin, which hits nothing.
        return self.actions[-1 - np.where(tried, self.arrays["q"][cells], -np.inf)[:, ::-1].argmax(axis=1)]

    def update(self, steps: Transitions, own: bool, settings: Settings) -> None:
        states, speeds, signals, after = steps
        transitions = self._cells(states), nearest_actions(speeds, self.actions)[0], signals, self._cells(after)
        q_table.update(
            self.arrays["q"], self.arrays["visits"], *transitions, settings.learn.discount, settings.learn.deterministic
        )


class QNet(Brain):
    replays = 8
    _HIDDEN, _RATE, _LARGEST_ERROR = 24, 0.003, 3.0
    _SCALES = np.array([2, 2, 2, 2, 1, 1, 0.5])

    @staticmethod
    def blank(actions: int, random: np.random.Generator) -> dict[str, np.ndarray]:
        return dict(zip(("first", "second"), q_net.new_weights(FEATURES, QNet._HIDDEN, actions, random), strict=True))

    def choose(self, states: np.ndarray) -> np.ndarray:
        return self.actions[
            q_net.values(self.arrays["first"], self.arrays["second"], states * self._SCALES).argmax(axis=1)
        ]

    def update(self, steps: Transitions, own: bool, settings: Settings) -> None:
        states, speeds, signals, after = steps
        transitions = states * self._SCALES, nearest_actions(speeds, self.actions)[0], signals, after * self._SCALES
        layers = self.arrays["first"], self.arrays["second"]
        q_net.update(*layers, *transitions, settings.learn.discount, self._RATE, self._LARGEST_ERROR)


class Hedger(Brain):
    replays = 1
    _CAPACITY, _BANDWIDTH, _RATE = 700, 0.3, 0.1
    _SCALES = np.array([1, 1, 1, 1, 1, 1, 0.5])

    @staticmethod
    def blank(actions: int, random: np.random.Generator) -> dict[str, np.ndarray]:
        shape = actions, Hedger._CAPACITY
        return {"points": np.zeros((*shape, FEATURES)), "q": np.zeros(shape), "counts": np.zeros(actions, np.int64)}

    def _memory(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        return self.arrays["points"], self.arrays["q"], self.arrays["counts"]

    def choose(self, states: np.ndarray) -> np.ndarray:
        return self.actions[hedger.values(*self._memory(), states * self._SCALES, self._BANDWIDTH).argmax(axis=1)]

    def update(self, steps: Transitions, own: bool, settings: Settings) -> None:
        states, speeds, signals, after = steps
        transitions = states * self._SCALES, nearest_actions(speeds, self.actions)[0], signals, after * self._SCALES
        hedger.update(*self._memory(), *transitions, settings.learn.discount, self._RATE, self._BANDWIDTH)


class QTablePilot(BrainPilot):
    kind = QTable


class QNetPilot(BrainPilot):
    kind = QNet


class HedgerPilot(BrainPilot):
    kind = Hedger
