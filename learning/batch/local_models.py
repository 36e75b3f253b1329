"""Small linear models attached to the units of a map (after the local linear maps of Ritter and Schulten).

Counting transitions needs many samples of every action in every state. A linear model fitted to all the actions
tried near a unit needs few, and also serves for actions that were never tried there.
"""

import numpy as np
import scipy.sparse

from learning.states.blending import Blend, blend_rows


def fit_linear_models(
    units: np.ndarray, weights: np.ndarray, inputs: np.ndarray, targets: np.ndarray, count: int, ridge: float
) -> np.ndarray:
    """For each of `count` units, the (inputs, targets) matrix that best predicts the samples blended from it.

    The ridge, in samples, draws a rarely seen unit's predictions towards zero.
    """
    width, columns = inputs.shape[1], np.hstack([inputs, targets])
    moments = np.stack([_shares(units, weights * one[:, None], count).T @ columns for one in inputs.T], axis=1)
    return np.linalg.solve(moments[..., :width] + ridge * np.eye(width), moments[..., width:])


def predict(units: np.ndarray, weights: np.ndarray, inputs: np.ndarray, models: np.ndarray) -> np.ndarray:
    """One target for each row, from (units, inputs) linear models."""
    return np.einsum("ri,ri->r", _shares(units, weights, len(models)) @ models, inputs)


def _shares(units: np.ndarray, weights: np.ndarray, count: int) -> scipy.sparse.csr_matrix:
    """The weights as a matrix, with a column for each of `count` units."""
    starts = np.arange(0, units.size + 1, units.shape[1])
    return scipy.sparse.csr_matrix((weights.ravel(), units.ravel(), starts), shape=(len(units), count))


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
    matrix = _shares(columns.reshape(states * actions, -1), chances, states)
    matrix.eliminate_zeros()
    return matrix
