"""Rows of inputs that are mostly zero, such as the strengths of fuzzy rules, and linear functions of them."""

from typing import NamedTuple

import numpy as np

from learning.jit import in_order


class Sparse(NamedTuple):
    """Both are (rows, entries). The inputs that a row does not list are 0."""

    columns: np.ndarray
    values: np.ndarray

    def times(self, weights: np.ndarray) -> np.ndarray:
        return np.einsum("re,re->r", self.values, weights[self.columns])

    def scaled(self, factors: np.ndarray) -> "Sparse":
        return Sparse(self.columns, self.values * factors[:, None])

    def beside(self, other: "Sparse", first_column: int) -> "Sparse":
        pairs = (self.columns, other.columns + first_column), (self.values, other.values)
        return Sparse(*(np.concatenate(pair, axis=1) for pair in pairs))


@in_order
def dot(weights: np.ndarray, inputs: Sparse, row: int) -> float:
    total = 0.0
    for entry in range(inputs.columns.shape[1]):
        total += weights[inputs.columns[row, entry]] * inputs.values[row, entry]
    return total


@in_order
def add_scaled(weights: np.ndarray, factor: float, inputs: Sparse, row: int) -> None:
    for entry in range(inputs.columns.shape[1]):
        weights[inputs.columns[row, entry]] += factor * inputs.values[row, entry]


@in_order
def between(knots: np.ndarray, number: float) -> tuple[int, float]:
    """The knot below this number, and the share of the way to the next."""
    low = 0
    while low < len(knots) - 2 and number > knots[low + 1]:
        low += 1
    return low, min(max((number - knots[low]) / (knots[low + 1] - knots[low]), 0.0), 1.0)
