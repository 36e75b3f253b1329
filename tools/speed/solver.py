"""`learning.value_iteration` beside QuantEcon. Our time includes checking the input; its time leaves out the set-up."""

import functools
from collections.abc import Iterator
from typing import Any

import click
import numpy as np
from scipy.sparse import csr_matrix, hstack, vstack

from learning import value_iteration
from tools.manual import Rows, table
from tools.speed import problems
from tools.speed.measuring import best_time, duration, lead, peer, recording, timed

DISCOUNT, TOLERANCE = 0.99, 1e-6
SIZES = ((64, 3), (1024, 3), (16_384, 9))  # states and actions
PLACE_SIZES = ((1024, 8), (16_384, 16))  # about so many free cells, and moves
PLACE_DISCOUNT = 0.9999  # QuantEcon takes no discount of 1.
_MOST_DIRECT = 1024  # states beyond which its policy iteration is far behind

Trial = tuple[float, np.ndarray]  # seconds, and the values


@table
def solver() -> Rows:
    """Our time and lead over QuantEcon's fastest setting that is within the tolerance, on the same matrix."""
    (quantecon, name), log = peer("QuantEcon"), recording("khepera2", 150_000)
    kinds = {
        "Counted from a robot's log": functools.partial(problems.counted, log),
        "Drift on a grid": problems.drifting,
        "One goal on a slippery grid": problems.grid,
        "Random": problems.scattered,
    }

    def cell(problem: problems.Problem, discount: float, theirs: Any) -> str:
        solve = functools.partial(value_iteration, *problem, discount, TOLERANCE)
        seconds, values = best_time(solve), solve().values
        exact = _exact(*problem) if discount == DISCOUNT else values
        if np.abs(values - exact).max() > TOLERANCE:
            raise click.ClickException("value_iteration has missed its tolerance.")
        best = _fastest(theirs(quantecon, *problem), exact)
        return f"{duration(seconds)}, {lead(best / seconds) if best else '-'}"

    yield f"our time, and lead over {name}", *(f"{states:,} states" for states, _ in SIZES)
    for label, make in kinds.items():
        yield label, *(cell(make(*size), DISCOUNT, _quantecon) for size in SIZES)
    ways = (cell(problems.places(*size), PLACE_DISCOUNT, _quantecon_places) for size in PLACE_SIZES)
    yield "The way to a goal", "", *ways


def _quantecon_places(module: Any, matrix: csr_matrix, rewards: np.ndarray) -> Iterator[Trial]:
    """It takes only the allowed pairs, and needs one more state for an episode to end in."""
    states, actions = rewards.shape
    rows = np.flatnonzero(rewards > -np.inf)
    ended = csr_matrix(([1.0], ([0], [states])))
    chances = vstack([hstack([matrix[rows], csr_matrix(1 - matrix[rows].sum(axis=1))]), ended], format="csr")
    pairs = np.divmod(np.append(rows, rewards.size), actions)
    process = module.markov.DiscreteDP(np.append(rewards.flat[rows], 0), chances, PLACE_DISCOUNT, *pairs)
    for options in ({"method": "mpi", "k": 20}, {"method": "mpi", "k": 200}, {"method": "pi"}):
        solve = functools.partial(process.solve, epsilon=2 * TOLERANCE, max_iter=1000, **options)
        seconds, result = min((timed(solve) for _ in range(2)), key=lambda trial: trial[0])
        yield seconds, result.v[:states]


def _exact(matrix: csr_matrix, rewards: np.ndarray) -> np.ndarray:
    """Values that one backup by SciPy shows to be within a hundredth of the tolerance."""
    values = value_iteration(matrix, rewards, DISCOUNT, TOLERANCE / 1000).values
    backup = (rewards + DISCOUNT * (matrix @ values).reshape(rewards.shape)).max(axis=1)
    if np.abs(backup - values).max() / (1 - DISCOUNT) > TOLERANCE / 100:
        raise click.ClickException("value_iteration does not solve Bellman's equation.")
    return values


def _fastest(trials: Iterator[Trial], exact: np.ndarray) -> float | None:
    return min((seconds for seconds, values in trials if np.abs(values - exact).max() <= TOLERANCE), default=None)


def _quantecon(module: Any, matrix: csr_matrix, rewards: np.ndarray) -> Iterator[Trial]:
    pairs = np.divmod(np.arange(rewards.size), rewards.shape[1])
    process = module.markov.DiscreteDP(rewards.ravel(), matrix, DISCOUNT, *pairs)
    settings = [{"method": "mpi", "k": sweeps} for sweeps in (5, 10, 20, 50, 100, 200)]
    for options in settings + [{"method": "pi"}] * (len(rewards) <= _MOST_DIRECT):
        # Its values are within half of epsilon.
        solve = functools.partial(process.solve, epsilon=2 * TOLERANCE, max_iter=100_000, **options)
        yield best_time(solve, 0.1, 2), solve().v
