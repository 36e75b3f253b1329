"""Small linear models attached to the units of a map (after the local linear maps of Ritter and Schulten).

Counting transitions needs many samples of every action in every state. A linear model fitted to all the actions
tried near a unit needs few, and also serves for actions that were never tried there.
"""

import numpy as np
import scipy.sparse

from learning.jit import kernel
from learning.states.blending import Blend, blend_rows


@kernel
def _add_moments(units: np.ndarray, weights: np.ndarray, columns: np.ndarray, moments: np.ndarray) -> None:
    """For each unit, the weighted products of the first few columns with all of them."""
    for row in range(len(units)):
        for slot in range(units.shape[1]):
            unit = np.uint64(units[row, slot])
            for first in range(moments.shape[1] if weights[row, slot] else 0):
                weighted = weights[row, slot] * columns[row, first]
                for second in range(columns.shape[1]):
                    moments[unit, first, second] += weighted * columns[row, second]


def fit_linear_models(
    units: np.ndarray, weights: np.ndarray, inputs: np.ndarray, targets: np.ndarray, count: int, ridge: float
) -> np.ndarray:
    """For each of `count` units, the (inputs, targets) matrix that best predicts the samples blended from it.

    The ridge, in samples, draws a rarely seen unit's predictions towards zero.
    """
    width, columns = inputs.shape[1], np.ascontiguousarray(np.hstack([inputs, targets]), float)
    moments = np.zeros((count, width, columns.shape[1]))
    _add_moments(units, weights, columns, moments)
    return np.linalg.solve(moments[..., :width] + ridge * np.eye(width), moments[..., width:])


def predict(units: np.ndarray, weights: np.ndarray, inputs: np.ndarray, models: np.ndarray) -> np.ndarray:
    """One target for each row, from (units, inputs) linear models."""
    targets = np.zeros(len(units))
    for slopes, column in zip(models.T, inputs.T, strict=True):
        targets += np.einsum("ij,ij->i", slopes.take(units), weights) * column
    return targets


def successors(templates: np.ndarray, models: np.ndarray, inputs: np.ndarray) -> Blend:
    """Move each template by the change that its model predicts for each of the `inputs`, and blend the result.

    Returns units and probabilities, both (templates, *inputs.shape[:-1], BLEND).
    """
    moved = templates[:, None] + inputs.reshape(-1, inputs.shape[-1]) @ models
    moved = np.maximum(moved, templates.min(axis=0))
    units, chances = blend_rows(moved.reshape(-1, templates.shape[1]), templates)
    shape = (len(templates), *inputs.shape[:-1], -1)
    return units.reshape(shape), chances.reshape(shape)


def joint_transitions(first: Blend, second: Blend) -> scipy.sparse.csr_matrix:
    """The transition matrix of two maps that move independently, with the last action as a third part of the state.

    Each argument holds units and probabilities, shaped (unit, last action, action, BLEND). States are numbered in the
    order (first unit, second unit, last action).
    """
    (first_units, first_chances), (second_units, second_chances) = first, second
    actions = first_units.shape[2]
    pairs = first_units[:, None, :, :, :, None] * len(second_units) + second_units[None, :, :, :, None, :]
    columns = pairs * actions + np.arange(actions, dtype=np.int32)[:, None, None]
    chances = first_chances[:, None, :, :, :, None] * second_chances[None, :, :, :, None, :]
    states = len(first_units) * len(second_units) * actions
    starts = np.arange(0, chances.size + 1, chances.size // (states * actions))
    matrix = scipy.sparse.csr_matrix((chances.ravel(), columns.ravel(), starts), shape=(states * actions, states))
    matrix.eliminate_zeros()
    return matrix
