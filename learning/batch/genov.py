"""The method of Genov, Madhavapeddi and Cauwenberghs, "Learning to Navigate from Limited Sensory Input".

Numbers in brackets are the paper's equations. Departures:

- The printed map update is a misprint. The winner and its eight neighbours move towards the input.
- The moving averages (5) and (8) use the plain mean until they have seen 1 / rate samples. Otherwise a rare state
  would be ruled by its arbitrary first value.
- An action that was never tried in a state is taken to stay there, and is never chosen.
"""

from typing import NamedTuple

import numpy as np
from threadpoolctl import threadpool_limits

from learning.jit import kernel
from learning.lanes import LANES, aligned_zeros, load, spread, store
from learning.states.kohonen import KohonenMap, step_histogram

NO_ACTION = -1  # for a step that is like none of them
TOLERANCE = 1e-6  # of the Q values; with a sparse reward, actions far from the goal differ by little more
_MAX_SWEEPS = 100_000  # enough for the largest discount that the settings allow
_FAR_DISCOUNT = 0.998  # for comparing policies; it looks a minute ahead
HISTOGRAM_STEPS = 1000
_FIRST_STEPS = 100  # after which the map counts as just begun
_NEVER_WINS = 1e15  # the template of a lane that has no unit
_START_SPREAD = 0.01  # of each input's deviation


class OnlineMap(NamedTuple):
    map: KohonenMap
    activity: np.ndarray  # (rows, cols), from (4)
    step_histograms: np.ndarray  # of the log's first steps, on the map when just begun and when finished


class Rates(NamedTuple):
    position_rate: float  # (5)
    radial_width: float  # (6)
    q_rate: float  # (7)
    discount: float
    reward_rate: float  # (8)


class Solved(NamedTuple):
    q: np.ndarray  # (units, actions)
    counts: np.ndarray  # of the steps that tried each
    successors: np.ndarray
    chances: np.ndarray
    error_bound: float
    sweeps: int
    chosen: np.ndarray  # (2, steps): the policy's action before each step, and after it


def solve(states: np.ndarray, actions: np.ndarray, rewards: np.ndarray, shape: tuple[int, ...], rates: Rates) -> Solved:
    """(5) to (8). `states` are the winners before each step, and those after; `shape` is (rows, cols, actions)."""
    (rows, cols, _), known = shape, np.flatnonzero(actions != NO_ACTION)
    moves = states[0].take(known), actions.take(known), states[1].take(known)
    positions, counts = mean_next_positions(*moves, shape, rates.position_rate)
    successors, chances = radial_transitions(positions, rows, cols, rates.radial_width)
    received, _ = moving_averages(states[1], rewards, rows * cols, rates.reward_rate)  # in the state that it ends in
    q, bound, sweeps = q_iteration(successors, chances, received, counts > 0, rates.q_rate, rates.discount, TOLERANCE)
    chosen = untried_last(q, counts).argmax(axis=1).astype(np.int8).take(states)
    return Solved(q, counts, successors, chances, bound, sweeps, chosen)


def train_online_map(
    samples: np.ndarray,
    rows: int,
    cols: int,
    steps: int,
    rates: tuple[float, float],
    neighbour_share: float,
    activity_rate: float,
    seed: int = 0,
) -> OnlineMap:
    """Show rows that are drawn at random, while the rate falls geometrically.

    In their recorded order the map would fit only the last minutes of a log, and forget walls that those do not show.
    """
    random = np.random.default_rng(seed)
    order = random.integers(len(samples), size=steps)
    first = samples[order[:HISTOGRAM_STEPS]]
    templates = first.mean(axis=0) + _START_SPREAD * first.std(axis=0) * random.normal(size=(rows, cols, len(first.T)))
    schedule, histograms = np.exp(np.linspace(np.log(rates[0]), np.log(rates[1]), steps)), []
    for stage in (slice(_FIRST_STEPS), slice(_FIRST_STEPS, None)):
        templates, winners = organise(samples, order[stage], templates, schedule[stage], neighbour_share)
        visited = KohonenMap(templates).winners(samples[: HISTOGRAM_STEPS + 1])
        histograms.append(step_histogram(visited[:-1], visited[1:], rows, cols))
    return OnlineMap(
        KohonenMap(templates), activity(winners, rows * cols, activity_rate).reshape(rows, cols), np.array(histograms)
    )


def activity(winners: np.ndarray, units: int, rate: float) -> np.ndarray:
    """(4), after all these wins: each adds `rate` to its unit, and fades with every later step."""
    return np.bincount(winners[::-1], rate * (1 - rate) ** np.arange(len(winners)), units)


def organise(
    samples: np.ndarray, order: np.ndarray, templates: np.ndarray, rates: np.ndarray, neighbour_share: float
) -> tuple[np.ndarray, np.ndarray]:
    """Show these rows, each at its rate. Returns the templates after that, and the winner of each step."""
    rows, cols, inputs = templates.shape
    units = rows * cols
    width = -(-units // LANES) * LANES
    across = aligned_zeros(inputs * width).reshape(inputs, width)
    across[:, :units], across[:, units:] = templates.reshape(units, inputs).T, _NEVER_WINS
    grid = np.indices((rows, cols), np.int16).reshape(2, -1)
    pulls = aligned_zeros(units * width).reshape(units, width)
    pulls[:, :units] = neighbour_share * (np.abs(grid[:, :, None] - grid[:, None]).max(axis=0) == 1) + np.eye(units)
    winners = np.empty(len(order), np.int64)
    shown = samples.take(order, axis=0).astype(np.float32, copy=False)  # In this order the cache can read ahead.
    _organise(shown, across, pulls, rates.astype(np.float32), aligned_zeros(width), winners)
    return across[:, :units].T.reshape(templates.shape).astype(float), winners


@kernel
def _organise(
    samples: np.ndarray,
    across: np.ndarray,
    pulls: np.ndarray,
    rates: np.ndarray,
    distances: np.ndarray,
    winners: np.ndarray,
) -> None:
    """The units lie across the vector lanes. One pass over them makes a step's update and the next step's search."""
    inputs, width = across.shape
    winner, last, rate = np.int64(0), 0, np.float32(0)
    for step in range(len(samples) + 1):
        row = min(step, len(samples) - 1)
        for first in range(0, width, LANES):
            pull, distance = rate * load(pulls, winner * width + first), spread(np.float32(0))
            for column in range(inputs):
                template = load(across, column * width + first)
                template = template + pull * (samples[np.uint64(last), column] - template)
                store(across, column * width + first, template)
                offset = samples[np.uint64(row), column] - template
                distance = distance + offset * offset
            store(distances, first, distance)
        if step < len(samples):
            # Positive floats sort as their bits do, and the least of integers is found in vectors.
            bits, least = distances.view(np.int32), np.int64(1 << 62)
            for unit in range(width):
                least = min(least, (np.int64(bits[unit]) << 16) + unit)
            winner = winners[step] = least & 0xFFFF
            last, rate = row, rates[step]


@kernel
def moving_averages(keys: np.ndarray, values: np.ndarray, size: int, rate: float) -> tuple[np.ndarray, np.ndarray]:
    """For each key, the moving average of its values, as in (5) and (8), and how many it had."""
    averages, counts = np.zeros(size), np.zeros(size, np.int64)
    for index in range(len(keys)):
        key = keys[index]
        counts[key] += 1
        averages[key] += max(rate, 1 / counts[key]) * (values[index] - averages[key])
    return averages, counts


def mean_next_positions(
    states: np.ndarray, actions: np.ndarray, successors: np.ndarray, shape: tuple[int, ...], rate: float
) -> tuple[np.ndarray, np.ndarray]:
    """(5): the mean next (row, col) for each state and action, and the counts. `shape` is (rows, cols, actions)."""
    rows, cols, action_count = shape
    size = rows * cols * action_count
    positions = np.column_stack(np.divmod(np.arange(size) // action_count, cols)).astype(float)
    keys = (states * action_count + actions).astype(np.int64, copy=False)
    for axis, coordinates in enumerate(np.indices((rows, cols), float).reshape(2, -1)):
        averages, counts = moving_averages(keys, coordinates.take(successors), size, rate)
        positions[counts > 0, axis] = averages[counts > 0]
    return positions.reshape(-1, action_count, 2), counts.reshape(-1, action_count)


def radial_transitions(positions: np.ndarray, rows: int, cols: int, width: float) -> tuple[np.ndarray, np.ndarray]:
    """(6): the four units around each mean next position, and their probabilities."""
    corner = np.minimum(np.floor(positions), [rows - 2, cols - 2]).astype(np.int64)
    around = corner[..., None, :] + np.array([[0, 0], [0, 1], [1, 0], [1, 1]])
    squared = ((around - positions[..., None, :]) ** 2).sum(axis=-1)
    weights = np.exp(-(squared - squared.min(axis=-1, keepdims=True)) / (2 * width**2))
    return around[..., 0] * cols + around[..., 1], weights / weights.sum(axis=-1, keepdims=True)


@kernel
def q_iteration(
    successors: np.ndarray,
    chances: np.ndarray,
    rewards: np.ndarray,
    tried: np.ndarray,
    rate: float,
    discount: float,
    tolerance: float,
) -> tuple[np.ndarray, float, int]:
    """(7), swept until the values are within `tolerance`. Returns Q, a bound on its error, and the sweeps."""
    states, actions, neighbours = successors.shape
    q, values = np.zeros((states, actions)), np.zeros(states)
    bound, sweeps = np.inf, 0
    while bound > tolerance and sweeps < _MAX_SWEEPS:
        sweeps += 1
        change = 0.0
        for state in range(states):
            best_tried, best = -np.inf, -np.inf
            for action in range(actions):
                future = 0.0
                for slot in range(neighbours):
                    future += chances[state, action, slot] * values[successors[state, action, slot]]
                updated = rate * (rewards[state] + discount * future) + (1 - rate) * q[state, action]
                change = max(change, abs(updated - q[state, action]))
                q[state, action] = updated
                best = max(best, updated)
                if tried[state, action]:
                    best_tried = max(best_tried, updated)
            values[state] = best_tried if best_tried > -np.inf else best
        bound = change / (rate * (1 - discount))
    return q, bound, sweeps


def untried_last(q: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """An action that was never tried in a state counts as worse than all the others there."""
    return np.where(counts > 0, q, q.min(axis=1, keepdims=True) - TOLERANCE)


def best_policy(
    policies: np.ndarray, states: np.ndarray, actions: np.ndarray, rewards: np.ndarray, turns: np.ndarray
) -> int:
    """Of some `Solved.chosen`, the best sum of ranks for what it earns, for dithering, and for driving at walls.

    This is no part of the paper. `states` are from one finer map, and `turns` has the sign of each action's turn.
    """
    reversals, charges, punished, known = [], [], rewards < 0, actions != NO_ACTION
    for chosen, following in policies:
        obeyed = chosen == actions
        undone = obeyed & (turns.take(chosen) * turns.take(following) < 0)
        reversals.append(undone.sum() / max(obeyed.sum(), 1))
        # Turning to and fro also takes the robot on. The log shows that only where it drew the policy's action.
        charges.append((turns[chosen[punished]] == 0).sum() + len(turns) * undone[punished].sum())
    with threadpool_limits(1, "blas"):  # On a busy computer, its threads make these small systems far slower.
        starts, ends = states[:, known]
    earned = policy_values(policies[:, 0, known], _FAR_DISCOUNT, starts, ends, actions[known], rewards[known])
    return int(np.argsort(np.argsort(np.vstack([-earned, reversals, charges]), kind="stable")).sum(axis=0).argmin())


def policy_values(
    choices: np.ndarray, discount: float, states: np.ndarray, ends: np.ndarray, actions: np.ndarray, rewards: np.ndarray
) -> np.ndarray:
    """What each policy would earn, by the counted transitions. Its row of `choices` has its action for each step."""
    size, action_count = max(states.max(), ends.max()) + 1, max(actions.max(), choices.max()) + 1
    moves = (states * action_count + actions) * size + ends
    counts = np.bincount(moves, minlength=size * action_count * size).reshape(size, action_count, size)
    model = counts / counts.sum(axis=2, keepdims=True).clip(1)
    mean_rewards = np.bincount(ends, rewards, size) / np.bincount(ends, minlength=size).clip(1)
    earned = []
    for chosen in choices:
        shares = np.bincount(states * action_count + chosen, minlength=size * action_count).reshape(size, -1)
        visits = shares.sum(axis=1)
        chain = ((shares / visits.clip(1)[:, None])[:, None] @ model)[:, 0]
        earned.append(np.linalg.solve(np.eye(size) - discount * chain, mean_rewards) @ visits / len(states))
    return np.array(earned)
