"""The values of one fixed policy: the solution of V = R + discount * P V.

Plain sweeps suit a chain that mixes fast. One that mixes slowly, as a robot's does, gets BiCGSTAB (van der Vorst), with
symmetric Gauss-Seidel as its preconditioner. Neither has to be exact, since the caller bounds the error itself.
"""

from typing import Any, NamedTuple

import numpy as np

from learning.jit import in_order, inner

WORK_VECTORS = 7
_MOST_STEPS = 60


class Chain(NamedTuple):
    """The policy's moves, discounted. Staying put is divided out of them, which solves a state's own loop at once.

    Each state has a slot with room for its longest row. Moves to earlier states come first, then those to later ones.
    """

    starts: np.ndarray
    splits: np.ndarray
    ends: np.ndarray
    columns: np.ndarray
    weights: np.ndarray
    leaving: np.ndarray  # 1 - discount * the chance of staying put
    rewards: np.ndarray


def empty_chain(slots: np.ndarray) -> Chain:
    """`slots` holds where each state's slot starts, and last their total size."""
    states, entries = len(slots) - 1, int(slots[-1])
    moves = np.empty(entries, np.uint32), np.empty(entries)
    return Chain(slots, slots.copy(), slots.copy(), *moves, np.empty(states), np.empty(states))


@in_order
def plus_products(
    total: float, columns: np.ndarray, weights: np.ndarray, first: Any, end: int, values: np.ndarray
) -> float:
    while first < end:
        total += weights[first] * values[columns[first]]
        first += np.uint64(1)
    return total


@in_order
def follow(
    chain: Chain, state: int, columns: np.ndarray, chances: np.ndarray, first: int, end: int, discount: float
) -> None:
    """Make these entries of the transition matrix the state's moves."""
    staying, moves = 0.0, np.uint64(0)
    for entry in range(first, end):
        staying += chances[entry] if columns[entry] == state else 0.0
        moves += np.uint64(columns[entry] != state)
    chain.leaving[state] = 1 - discount * staying
    scale, front = discount / chain.leaving[state], chain.starts[state]
    back = chain.ends[state] = front + moves
    for entry in range(first, end):
        if columns[entry] != state:
            later = np.uint64(columns[entry] > state)
            back -= later
            place = back if later else front
            front += np.uint64(1) - later
            chain.columns[place], chain.weights[place] = columns[entry], scale * chances[entry]
    chain.splits[state] = front


@in_order
def sweep(chain: Chain, values: np.ndarray, updated: np.ndarray) -> tuple[float, float]:
    """One backup of every state. Returns the lowest and the highest change."""
    lowest, highest = np.inf, -np.inf
    for state in range(len(values)):
        gap = plus_products(
            -values[state], chain.columns, chain.weights, chain.starts[state], chain.ends[state], values
        )
        change = chain.rewards[state] + chain.leaving[state] * gap
        updated[state] = values[state] + change
        lowest, highest = change if change < lowest else lowest, change if change > highest else highest
    return lowest, highest


@inner
def _preconditioned(chain: Chain, vector: np.ndarray, product: np.ndarray, spare: np.ndarray) -> None:
    """Multiply by (I - L)⁻¹ (I - L - U) (I - U)⁻¹, which Eisenstat's rearrangement does in one pass over L and U."""
    _backward(chain, vector, spare)
    for state in range(len(vector)):
        own = vector[state] - spare[state]
        product[state] = plus_products(
            own, chain.columns, chain.weights, chain.starts[state], chain.splits[state], product
        )
    for state in range(len(vector)):
        product[state] += spare[state]


@in_order
def _backward(chain: Chain, vector: np.ndarray, result: np.ndarray) -> None:
    for back in range(len(vector)):
        state = np.uint64(len(vector) - 1 - back)
        result[state] = plus_products(
            vector[state], chain.columns, chain.weights, chain.splits[state], chain.ends[state], result
        )


@inner
def _dot(left: np.ndarray, right: np.ndarray) -> float:
    total = 0.0
    for index in range(len(left)):
        total += left[index] * right[index]
    return total


@inner
def _step(
    length: float, direction: np.ndarray, image: np.ndarray, solution: np.ndarray, residual: np.ndarray, target: float
) -> bool:
    """Move the solution along a direction. True if all that is then left is within the target."""
    outside = 0
    for state in range(len(residual)):
        solution[state] += length * direction[state]
    for state in range(len(residual)):  # A loop of its own, since the direction may be the residual.
        residual[state] -= length * image[state]
        outside += abs(residual[state]) > target
    return outside == 0


@inner
def refine(chain: Chain, values: np.ndarray, updated: np.ndarray, target: float, work: np.ndarray) -> None:
    """Given a sweep from `values` to `updated`, improve `updated` until a sweep would change it by about `target`."""
    solution, residual, shadow, direction = work[0], work[1], work[2], work[3]
    image, second, spare = work[4], work[5], work[6]
    for state in range(len(values)):
        own = (updated[state] - values[state]) / chain.leaving[state]
        own = plus_products(own, chain.columns, chain.weights, chain.starts[state], chain.splits[state], residual)
        solution[state], residual[state], shadow[state], direction[state] = 0.0, own, own, own
    overlap = at_first = _dot(residual, residual)
    for _ in range(_MOST_STEPS):
        _preconditioned(chain, direction, image, spare)
        length = overlap / _dot(shadow, image)
        if not abs(length) < np.inf or _step(length, direction, image, solution, residual, target):
            break
        _preconditioned(chain, residual, second, spare)
        damping = _dot(second, residual) / _dot(second, second)
        if _step(damping, residual, second, solution, residual, target):
            break
        last, overlap = overlap, _dot(shadow, residual)
        carried = overlap / last * length / damping
        for state in range(len(values)):
            direction[state] = residual[state] + carried * (direction[state] - damping * image[state])
    if _dot(residual, residual) < at_first:  # The method can break down, and then the sweep stands.
        _backward(chain, solution, spare)
        for state in range(len(values)):
            updated[state] = values[state] + spare[state]
