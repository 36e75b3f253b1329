"""Small linear models attached to the units of a map (after the local linear maps of Ritter and Schulten).

Counting transitions needs many samples of every action in every state. A line fitted through all the actions tried
near a unit needs few, and also serves for actions that were never tried there.
"""

import numpy as np
import scipy.sparse

from learning.jit import kernel
from learning.states.blending import blend_rows


@kernel
def _moments(
    units: np.ndarray, weights: np.ndarray, inputs: np.ndarray, targets: np.ndarray, count: int
) -> tuple[np.ndarray, np.ndarray]:
    width = inputs.shape[1]
    squares, products = np.zeros((count, width, width)), np.zeros((count, width, targets.shape[1]))
    for row in range(len(units)):
        for slot in range(units.shape[1]):
            unit = units[row, slot]
            for first in range(width):
                weighted = weights[row, slot] * inputs[row, first]
                for second in range(width):
                    squares[unit, first, second] += weighted * inputs[row, second]
                for target in range(targets.shape[1]):
                    products[unit, first, target] += weighted * targets[row, target]
    return squares, products


def fit_lines(
    units: np.ndarray, weights: np.ndarray, inputs: np.ndarray, targets: np.ndarray, count: int, ridge: float
) -> np.ndarray:
    """For each of `count` units, the (inputs, targets) matrix that best predicts the samples blended from it.

    The ridge, in samples, draws a rarely seen unit's predictions towards zero.
    """
    squares, products = _moments(units, weights, np.ascontiguousarray(inputs), np.ascontiguousarray(targets), count)
    return np.linalg.solve(squares + ridge * np.eye(inputs.shape[1]), products)


@kernel
def predict(units: np.ndarray, weights: np.ndarray, inputs: np.ndarray, lines: np.ndarray) -> np.ndarray:
    """One target for each row, from (units, inputs) lines."""
    targets = np.zeros(len(units))
    for row in range(len(units)):
        for slot in range(units.shape[1]):
            for column in range(inputs.shape[1]):
                targets[row] += weights[row, slot] * inputs[row, column] * lines[units[row, slot], column]
    return targets


def successors(templates: np.ndarray, lines: np.ndarray, inputs: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Move each template by the change that its line predicts for each of the `inputs`, and blend the result.

    Returns units and probabilities, both (templates, *inputs.shape[:-1], BLEND).
    """
    moved = templates[:, None] + inputs.reshape(-1, inputs.shape[-1]) @ lines
    moved = np.maximum(moved, templates.min(axis=0))
    units, chances = blend_rows(moved.reshape(-1, templates.shape[1]), templates)
    shape = (len(templates), *inputs.shape[:-1], -1)
    return units.reshape(shape), chances.reshape(shape)


def joint_transitions(
    first: tuple[np.ndarray, np.ndarray], second: tuple[np.ndarray, np.ndarray]
) -> scipy.sparse.csr_matrix:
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
