"""Goals in conflict: an agent for each, and hierarchical Q-learning or W-learning to choose between them."""

from abc import abstractmethod
from typing import ClassVar, NamedTuple

import numpy as np

from khepera.agents.base import REVERSAL
from khepera.agents.interface import Batch, Decision, Observations, State
from khepera.agents.reactive.base import ReactiveAgent
from khepera.agents.views import Preferences, Winners
from khepera.errors import SettingsError
from khepera.perception.features import CELL_SHAPE, CELLS, LIGHT_NAMES, OBSTACLE_NAMES, cells_of
from khepera.perception.senses import Cues
from khepera.settings import schema
from khepera.tasks.experience import Experience
from khepera.tasks.rewards import FOR_LIGHT, FOR_OBSTACLES
from learning.selection import agents, hq_l, w_learning


class Member(NamedTuple):
    terms: tuple[str, ...]  # of the task's reward
    sees: tuple[int, ...]  # axes of CELL_SHAPE


MEMBERS = {
    "avoid": Member((*FOR_OBSTACLES, "advance"), (0, 1, 2, 4)),
    "light": Member(FOR_LIGHT, (3, 4)),
    "wall": Member(("wall", "shelter"), (0, 1, 2, 4)),
    "taught": Member(("marks", "function"), (0, 1, 2, 3, 4)),
}


def _views() -> np.ndarray:
    parts, first_row, views = np.indices(CELL_SHAPE).reshape(len(CELL_SHAPE), -1), 0, []
    for agent in MEMBERS.values():
        views.append(first_row + np.ravel_multi_index(parts[list(agent.sees)], np.take(CELL_SHAPE, agent.sees)))
        first_row = views[-1].max() + 1
    return np.array(views)


VIEWS = _views()


class Team(ReactiveAgent):
    """An agent is a member if the task rewards any of its terms. `claims` is the switch's Q, or the W values."""

    learned = ("claims", "counts")  # The agents keep their Q values, so the null shows what choosing among them adds.
    _claim: ClassVar[str]  # what a report calls them

    def initial_arrays(self) -> dict[str, np.ndarray]:
        tables = {name: np.zeros((VIEWS.max() + 1, len(self.actions))) for name in ("q", "visits")}
        claims = {name: np.zeros((CELLS, len(MEMBERS))) for name in ("claims", "counts")}
        return super().initial_arrays() | tables | claims | {"members": np.arange(len(MEMBERS)) == 0}

    def load(self, arrays: dict[str, np.ndarray]) -> None:
        super().load(arrays)
        if not self.arrays["members"].any():
            raise ValueError("it has no agent")

    def prepare(self) -> None:
        for name, view in zip(MEMBERS, VIEWS, strict=True):
            if name in self.settings.learn.frozen and self.arrays["visits"][view].max() < 1:
                raise SettingsError(
                    f"The agent '{name}' is to be frozen, but has learned nothing yet. "
                    "Start from a policy that has it, with --from, or take it out of `learn.frozen`."
                )
        members = [any(term in self.task.weights for term in agent.terms) for agent in MEMBERS.values()]
        if any(members) and members != self.arrays["members"].tolist():
            # The agents keep their Q values. Only the competition between them starts again.
            self.arrays["members"][:], self.arrays["claims"][:], self.arrays["counts"][:] = members, 0, 0

    @property
    def names(self) -> list[str]:
        return [name for name, member in zip(MEMBERS, self.arrays["members"], strict=True) if member]

    def features(self, cues: Cues, last_speeds: np.ndarray) -> np.ndarray:
        return cells_of(super().features(cues, last_speeds))

    def greedy(self, states: np.ndarray) -> np.ndarray:
        return self.actions[self._suggestions(states)[self._leaders(states), np.arange(len(states))]]

    def explore(self, observations: Observations, state: State, epsilon: float) -> Decision | np.ndarray:
        """Now and then it obeys any of its agents, so that each one's claim gets measured."""
        if self.random.random() < epsilon / 2:
            suggested = self._suggestions(self._states(observations))
            return self.actions[suggested[self.random.integers(len(suggested))]]
        return super().explore(observations, state, epsilon)

    def rewards(self, steps: Experience) -> np.ndarray:
        """Each agent's own reward, and last the whole robot's."""
        terms = self._reward_terms(steps)
        own = [sum((terms.get(term, 0) for term in agent.terms), terms[REVERSAL]) for agent in MEMBERS.values()]
        return np.column_stack([*own, sum(terms.values())])

    def update(self, batch: Batch) -> None:
        members, discount = self.arrays["members"], self.settings.learn.discount
        cells, actions, next_cells = batch.states, batch.actions, batch.next_states
        rewards = np.ascontiguousarray(batch.rewards.T)
        learning = members & [name not in self.settings.learn.frozen for name in MEMBERS]
        tables = self.arrays["q"], self.arrays["visits"], VIEWS[learning]
        agents.update(*tables, cells, actions, rewards[:-1][learning], next_cells, discount)
        self._compete(cells, actions, rewards, next_cells, discount)

    def preferences(self, states: np.ndarray) -> Preferences:
        claims, counts = (table[states] for table in self._contest())
        return Preferences(self._claim, np.where((counts > 0) & (counts[:, :1] > 0), claims, np.nan), self.names)

    def winners(self) -> Winners:
        """As it is when the robot has not just turned."""
        cells = np.arange(CELLS).reshape(len(OBSTACLE_NAMES), len(LIGHT_NAMES), -1)[..., 1].ravel()
        leaders = np.where(self._contest()[1][cells].any(axis=1), self._leaders(cells), -1)
        return Winners(self.names, OBSTACLE_NAMES, LIGHT_NAMES, leaders.reshape(len(OBSTACLE_NAMES), -1))

    def describe(self) -> list[str]:
        won = self.winners().agents
        return [
            f"the agent '{name}' wins {(won == agent).sum()} of the {(won >= 0).sum()} situations met"
            for agent, name in enumerate(self.names)
        ]

    def _contest(self) -> tuple[np.ndarray, np.ndarray]:
        """The members' claims and counts, which take the first columns."""
        members = int(self.arrays["members"].sum())
        return self.arrays["claims"][:, :members], self.arrays["counts"][:, :members]

    def _suggestions(self, cells: np.ndarray) -> np.ndarray:
        return agents.suggestions(self.arrays["q"], self.arrays["visits"], VIEWS[self.arrays["members"]], cells)

    def _leaders(self, cells: np.ndarray) -> np.ndarray:
        """The first agent, which is the one that avoids, leads until its own claim has been measured."""
        claims, counts = self._contest()
        return np.where(counts[cells] > 0, claims[cells], -np.inf).argmax(axis=1) * (counts[cells, 0] > 0)

    @abstractmethod
    def _compete(
        self, cells: np.ndarray, actions: np.ndarray, rewards: np.ndarray, next_cells: np.ndarray, discount: float
    ) -> None:
        """Update the claims."""


class HierarchicalQ(Team):
    name = "hq-l"
    wanted_steps = 4500
    Options = schema.HqL
    _claim = "Q value of the switch"

    def _compete(
        self, cells: np.ndarray, actions: np.ndarray, rewards: np.ndarray, next_cells: np.ndarray, discount: float
    ) -> None:
        hq_l.update(*self._contest(), cells, self._suggestions(cells) == actions, rewards[-1], next_cells, discount)


class WLearning(Team):
    name = "w-learning"
    Options = schema.WLearning
    _claim = "W value"

    def _reward_terms(self, steps: Experience) -> dict[str, np.ndarray]:
        """The size of an agent's rewards is its strength in the contest."""
        terms = super()._reward_terms(steps)
        return terms | {name: terms[name] * self.options.avoid_strength for name in FOR_OBSTACLES if name in terms}

    def _compete(
        self, cells: np.ndarray, actions: np.ndarray, rewards: np.ndarray, next_cells: np.ndarray, discount: float
    ) -> None:
        members = self.arrays["members"]
        steps = cells, self._suggestions(cells), actions, rewards[:-1][members], next_cells
        w_learning.update(
            *self._contest(), self.arrays["q"], VIEWS[members], *steps, discount, self.options.slowest_rate
        )
