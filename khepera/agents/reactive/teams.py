"""Goals in conflict: an agent for each, and hierarchical Q-learning or W-learning to choose between them."""

import functools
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
from learning.selection import teams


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


VIEWS, _NAMES = _views(), tuple(MEMBERS)


@functools.cache
def _owners(terms: tuple[str, ...]) -> np.ndarray:
    """(terms, rewards): 1 where a term counts in an agent's own reward. All count in the last, the whole robot's."""
    return np.array([[*(term in (*one.terms, REVERSAL) for one in MEMBERS.values()), 1] for term in terms], float)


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
        return self.actions.take(teams.choose(self._team(), states)[1], axis=0)

    def explore(self, observations: Observations, state: State, epsilon: float) -> Decision | np.ndarray:
        """Now and then it obeys any of its agents, so that each one's claim gets measured."""
        if self.random.random() < epsilon / 2:
            team = self._team()
            member = int(self.random.integers(len(team.members)))
            return self.actions[[teams.suggestion(team, member, self._states(observations)[0])]]
        return super().explore(observations, state, epsilon)

    def rewards(self, steps: Experience) -> np.ndarray:
        """Each agent's own reward, and last the whole robot's."""
        terms = self._reward_terms(steps)
        return np.einsum("ts,tr->sr", list(terms.values()), _owners(tuple(terms)), order="C")

    def update(self, batch: Batch) -> None:
        """A subclass goes on to update the claims."""
        team, learn = self._team(), self.settings.learn
        learners = np.array([agent for agent in team.members.tolist() if _NAMES[agent] not in learn.frozen], np.int64)
        teams.update_agents(team, learners, batch[:4], learn.discount)

    def preferences(self, states: np.ndarray) -> Preferences:
        claims, counts = (self.arrays[name][states, : len(self.names)] for name in ("claims", "counts"))
        return Preferences(self._claim, np.where((counts > 0) & (counts[:, :1] > 0), claims, np.nan), self.names)

    def winners(self) -> Winners:
        """As it is when the robot has not just turned."""
        cells = np.arange(CELLS).reshape(len(OBSTACLE_NAMES), len(LIGHT_NAMES), -1)[..., 1].ravel()
        leaders = np.where(self.arrays["counts"][cells].any(axis=1), teams.choose(self._team(), cells)[0], -1)
        return Winners(self.names, OBSTACLE_NAMES, LIGHT_NAMES, leaders.reshape(len(OBSTACLE_NAMES), -1))

    def describe(self) -> list[str]:
        won = self.winners().agents
        return [
            f"the agent '{name}' wins {(won == agent).sum()} of the {(won >= 0).sum()} situations met"
            for agent, name in enumerate(self.names)
        ]

    def _team(self) -> teams.Team:
        arrays = self.arrays
        tables = arrays["q"], arrays["visits"], arrays["claims"], arrays["counts"]
        return teams.Team(*tables, VIEWS, arrays["members"].nonzero()[0])


class HierarchicalQ(Team):
    name = "hq-l"
    wanted_steps = 4500
    Options = schema.HqL
    _claim = "Q value of the switch"

    def update(self, batch: Batch) -> None:
        super().update(batch)
        teams.update_switch(self._team(), batch[:4], self.settings.learn.discount)


class WLearning(Team):
    name = "w-learning"
    Options = schema.WLearning
    _claim = "W value"

    def _reward_terms(self, steps: Experience) -> dict[str, np.ndarray]:
        """The size of an agent's rewards is its strength in the contest."""
        terms = super()._reward_terms(steps)
        return terms | {name: terms[name] * self.options.avoid_strength for name in FOR_OBSTACLES if name in terms}

    def update(self, batch: Batch) -> None:
        super().update(batch)
        teams.update_w(self._team(), batch[:4], self.settings.learn.discount, self.options.slowest_rate)
