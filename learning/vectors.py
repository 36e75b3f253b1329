"""Sums for use inside kernels. Numba's own go through BLAS or a new array, which costs more than the work."""

import numpy as np

from learning.jit import inner


@inner
def dot(left: np.ndarray, right: np.ndarray) -> float:
    total = 0.0
    for index in range(len(left)):
        total += left[index] * right[index]
    return total


@inner
def add_scaled(total: np.ndarray, factor: float, vector: np.ndarray) -> None:
    for index in range(len(total)):
        total[index] += factor * vector[index]
