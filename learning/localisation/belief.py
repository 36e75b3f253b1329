"""All the hypotheses of one robot: which of them are kept, which leads, and by how much."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from learning.jit import inner
from learning.localisation.hypotheses import HEADING, X, Y, apart, misfit_of, rebuilding_cost
from learning.localisation.light_model import CHANGED_LIGHT

# Costs, in nats.
MARGIN = 14.0  # by which a rival must trail to be refuted. That is more than a moved door or a moved lamp costs.
CARRY_COST = MARGIN + 4.0  # of having been carried off without notice
_KEPT = CARRY_COST + 3.0  # behind the best
_USUAL_MISFIT, _HEATING = 6.0, 0.03  # nats, and the rise of the temperature for each one more
_GUESSING = 5.0  # the weight of the latest light in a guess
_LOYALTY = 1.5  # by which a rival must lead to take over
# Lengths are in radii of the body.
_SAME_PLACE, _SAME_HEADING = 0.6, 0.25  # within which two hypotheses are one
_ELSEWHERE, _OTHER_HEADING = 3.0, 0.9  # beyond which they are rivals in full; within half of that, not at all

ESTIMATE = np.dtype(
    [
        *((name, "f8") for name in ("x", "y", "heading")),
        ("spread", "f8"),  # the larger deviation of the position
        ("margin", "f8"),  # by which the best rival trails; minus infinity before there is any pose
        ("share", "f8"),  # of the probability that is at this pose
        ("surprise", "f8"),  # what the leader has lately been charged for walls
        # The hypothesis without a pose: its base cost, what it has been charged for walls, and by how much it trails.
        *((name, "f8") for name in ("unplaced_cost", "unplaced_changes", "unplaced_behind")),
        ("temperature", "f8"),  # by which all leads are divided. It rises as the leader itself fits worse.
        ("lit", "f8"),  # the share that the light seen since the last carry adds to a lead
        ("until_birth", "f8"),  # the motion after which it may hand out poses again
        *((name, "i8") for name in ("count", "leader")),
        # The steps since which it stands for a carry, at which a wall was last in view, and of the last known carry.
        *((name, "i8") for name in ("since", "last_wall", "moved_at")),
        ("tried_light", "?"),
    ],
    align=True,
)


@dataclass
class Belief:
    """Where one robot may be. `estimate` has the leading hypothesis' pose, and how far that can be trusted."""

    estimates: np.ndarray  # just one, as an array for the kernels
    slots: np.ndarray  # the hypotheses, and room for more
    borne_out: np.ndarray  # for each patch of floor, the last step at which a wall there fitted
    steps: np.ndarray  # all that were taken in, and room for more
    length: int = 0

    @property
    def estimate(self) -> np.void:
        return self.estimates[0]

    @property
    def hypotheses(self) -> np.ndarray:
        return self.slots[: self.estimate["count"]]

    @property
    def leader(self) -> np.void:
        return self.slots[self.estimate["leader"]]

    def rivals(self, count: int) -> np.ndarray:
        """Up to so many hypotheses that are not refuted, the strongest first."""
        order = np.argsort(self.hypotheses["behind"], kind="stable")[:count]
        return self.hypotheses[order[self.hypotheses["behind"][order] < MARGIN]]

    def likeliest(self, count: int) -> tuple[np.ndarray, np.ndarray]:
        """Rows of x, y and heading for up to so many hypotheses, and their odds against the best."""
        costs = self.hypotheses["cost"] + _GUESSING * self.hypotheses["unlikeness"]
        costs -= costs.min(initial=np.inf)
        likely = np.flatnonzero(costs < MARGIN)
        order = likely[np.argsort(costs[likely], kind="stable")[:count]]
        return self.slots["mean"][order, : HEADING + 1], np.exp(-costs[order])


@inner
def unplaced_cost(state: Any) -> float:
    return state.unplaced_cost + rebuilding_cost(state.unplaced_changes)


@inner
def allow_for_carry(state: Any, cost: float, now: int) -> None:
    """The robot may have been put anywhere at this step, if that is no dearer than what stood for anywhere before."""
    if cost <= unplaced_cost(state):
        state.unplaced_cost, state.unplaced_changes = cost, 0.0
        state.since, state.tried_light = now, False


@inner
def prune(state: Any, slots: np.ndarray, table: np.ndarray, now: int, radius: float) -> None:
    """Drop those that cost more than a carry would, and of two that have come together the dearer."""
    best = unplaced_cost(state)
    for index in range(state.count):
        best = min(best, slots[index].cost)
    allow_for_carry(state, best + CARRY_COST * state.temperature, now)
    size, kept = min(4 * state.count, len(table)), 0
    for key in range(size):
        table[key] = -1
    for index in range(state.count):
        mean, cost = slots[index].mean, slots[index].cost
        if cost < best + _KEPT * state.temperature:
            key = int(mean[X] / (_SAME_PLACE * radius)) * 7919 + int(mean[Y] / (_SAME_PLACE * radius)) * 104_729
            key = (key + int(mean[HEADING] % (2 * math.pi) / _SAME_HEADING) * 31 + slots[index].sees_change) % size
            if table[key] >= 0:
                distance, turned = apart(slots[table[key]], mean[X], mean[Y], mean[HEADING])
                if distance < 1.5 * _SAME_PLACE * radius and turned < _SAME_HEADING:
                    if cost < slots[table[key]].cost:
                        slots[table[key]] = slots[index]
                    continue
            if kept < index:
                slots[kept] = slots[index]
            table[key], kept = kept, kept + 1
    state.count = kept


@inner
def choose_leader(state: Any, slots: np.ndarray, turn: float, radius: float) -> None:
    lowest = math.inf
    for index in range(state.count):
        rivalry = _rivalry(slots[index], state.x, state.y, state.heading + turn, radius)
        cost = slots[index].cost + _LOYALTY * min(2 * math.sqrt(rivalry), 1.0)
        if cost < lowest:
            lowest, state.leader = cost, index


@inner
def summarise(state: Any, slots: np.ndarray, radius: float) -> None:
    """The leader's pose is averaged with those round it. Of the others, the nearer one is, the less it is a rival."""
    if not state.count:
        state.margin, state.share = -math.inf, 0.0
        return
    leader = slots[state.leader]
    state.temperature = 1 + _HEATING * max(misfit_of(leader) - _USUAL_MISFIT, 0.0)
    state.unplaced_behind = (unplaced_cost(state) + CHANGED_LIGHT * state.tried_light - leader.cost) / state.temperature
    state.margin = state.unplaced_behind
    here, there, east, north, squares = 0.0, math.exp(-state.margin), 0.0, 0.0, 0.0
    for index in range(state.count):
        other = slots[index]
        rivalry = _rivalry(other, leader.mean[X], leader.mean[Y], leader.mean[HEADING], radius)
        odds = math.exp(leader.cost - other.cost)
        # Few poses fit both the walls and the light by chance, so where the light is as it was, less will refute.
        same_light = 1 - max(other.light_cost, leader.light_cost, 2 * leader.shadow_cost) / CHANGED_LIGHT
        other.behind = (other.cost - leader.cost) / state.temperature
        other.behind *= 1 + state.lit * max(same_light, 0.0)
        other.behind += MARGIN * max(1 - rivalry, 0.0) / 0.75
        other.behind = other.behind if rivalry > 0.25 else math.inf
        state.margin = min(state.margin, other.behind)
        if rivalry < 0.5:
            x, y = other.mean[X] - leader.mean[X], other.mean[Y] - leader.mean[Y]
            here, east, north, squares = (
                here + odds,
                east + odds * x,
                north + odds * y,
                squares + odds * (x * x + y * y),
            )
        else:
            there += odds
    state.x, state.y, state.heading = leader.mean[X] + east / here, leader.mean[Y] + north / here, leader.mean[HEADING]
    scatter = max(squares / here - (east / here) ** 2 - (north / here) ** 2, 0.0)
    xx, xy, yy = leader.covariance[X, X], leader.covariance[X, Y], leader.covariance[Y, Y]
    state.spread = math.sqrt((xx + yy) / 2 + math.hypot((xx - yy) / 2, xy) + scatter)
    state.share = here / (here + there)
    # What it has found changed is now part of the arena, and the next change is news.
    if state.margin >= MARGIN:
        leader.base_cost, leader.changes = leader.base_cost + rebuilding_cost(leader.changes), 0.0


@inner
def _rivalry(hypothesis: Any, x: float, y: float, heading: float, radius: float) -> float:
    distance, turned = apart(hypothesis, x, y, heading)
    return (distance / (_ELSEWHERE * radius)) ** 2 + (turned / _OTHER_HEADING) ** 2
