"""Checks a user's Markov decision process, and puts it in the form that the solver takes."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse

from learning.arrays import as_numbers, first_cell

ROUNDING = 1e-6  # Rows of single-precision probabilities sum to 1 no better than this.


def checked_process(
    transitions: Any, rewards: ArrayLike, discount: float
) -> tuple[sparse.csr_matrix, np.ndarray, tuple[float, float]]:
    """The transitions with row `state * actions + action`, the rewards, and the least and the most that a row sums to.

    The row of a forbidden action is emptied, and does not count.
    """
    if not 0 <= discount <= 1:
        raise ValueError(f"discount must be from 0 to 1, not {discount}")
    reward = np.ascontiguousarray(as_numbers(rewards, "rewards"), float)
    if reward.ndim != 2 or reward.size == 0:
        raise ValueError(f"rewards must have the shape (states, actions), not {reward.shape}")
    _refuse(~(reward < np.inf), "rewards must be finite, or -inf for a forbidden action")
    matrix, allowed = _matrix(transitions, *reward.shape), reward > -np.inf
    if not allowed.all():
        if discount < 1 and not (free := allowed.any(axis=1)).all():
            raise ValueError(f"state {free.argmin()} has no allowed action: all its rewards are -inf")
        matrix = matrix.copy()
        matrix.data[~allowed.repeat(np.diff(matrix.indptr))] = 0
    totals = (matrix @ np.ones(len(reward))).reshape(reward.shape)
    if matrix.data.min(initial=0) < 0:
        totals.flat[(matrix < 0).nonzero()[0]] = np.nan
    _refuse(~(totals <= 1 + ROUNDING), "probabilities must be 0 or more and sum to at most 1")
    return matrix, reward, (float(totals.min(initial=1, where=allowed)), float(totals.max()))


def _matrix(transitions: Any, states: int, actions: int) -> sparse.csr_matrix:
    given: Any = transitions if sparse.issparse(transitions) else as_numbers(transitions, "transitions")
    if given.shape not in (flat := (states * actions, states), (states, actions, states)):
        raise ValueError(f"transitions must have the shape {(states, actions, states)} or {flat}, not {given.shape}")
    matrix = sparse.csr_matrix(given.reshape(flat), dtype=float)
    if matrix.nnz and not 0 <= matrix.indices.min() <= matrix.indices.max() < states:  # SciPy does not look.
        raise ValueError(f"the transitions lead outside the {states} states")
    return matrix


def _refuse(wrong: np.ndarray, rule: str) -> None:
    if wrong.any():
        state, action = first_cell(wrong)
        raise ValueError(f"state {state}, action {action}: {rule}")
