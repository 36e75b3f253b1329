"""The Markov chain of one fixed policy, and plain sweeps towards its values: V = R + discount * P V."""

from typing import Any, NamedTuple

import numpy as np

from learning.jit import in_order

ONE = np.uint64(1)  # Numba would make an unsigned index signed by adding a plain 1.


class Chain(NamedTuple):
    """The policy's own rows, discounted and side by side. Each state has a slot with room for its longest row."""

    starts: np.ndarray
    ends: np.ndarray
    columns: np.ndarray
    weights: np.ndarray
    rewards: np.ndarray
    leaving: np.ndarray  # 1 - discount * the chance of staying put


def empty_chain(slots: np.ndarray) -> Chain:
    """`slots` holds where each state's slot starts, and last their total size."""
    states, entries = len(slots) - 1, int(slots[-1])
    return Chain(
        slots, slots.copy(), np.empty(entries, np.uint32), np.empty(entries), np.empty(states), np.empty(states)
    )


@in_order
def sum_of_products(columns: np.ndarray, weights: np.ndarray, first: Any, end: int, values: np.ndarray) -> float:
    total = 0.0
    while first < end:
        total += weights[first] * values[columns[first]]
        first += ONE
    return total


@in_order
def follow(
    chain: Chain, state: int, columns: np.ndarray, chances: np.ndarray, first: Any, end: int, discount: float
) -> None:
    """Make these entries of the transition matrix the state's moves."""
    place, staying = chain.starts[state], 0.0
    while first < end:
        column, weight = columns[first], discount * chances[first]
        chain.columns[place], chain.weights[place] = column, weight
        staying += weight * (column == state)
        first, place = first + ONE, place + ONE
    chain.ends[state], chain.leaving[state] = place, 1 - staying


@in_order
def sweep(chain: Chain, values: np.ndarray, updated: np.ndarray) -> tuple[float, float]:
    """One backup of every state. Returns the lowest and the highest change."""
    lowest, highest = np.inf, -np.inf
    for state in range(len(values)):
        future = sum_of_products(chain.columns, chain.weights, chain.starts[state], chain.ends[state], values)
        updated[state] = chain.rewards[state] + future
        change = updated[state] - values[state]
        lowest, highest = change if change < lowest else lowest, change if change > highest else highest
    return lowest, highest
