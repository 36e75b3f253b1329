"""A bounded memory of transitions, to learn from again (Lin's experience replay)."""

import numpy as np


class ReplayBuffer:
    def __init__(self, capacity: int) -> None:
        self._capacity = capacity
        self._columns: list[np.ndarray] = []
        self._added = 0

    def __len__(self) -> int:
        return min(self._added, self._capacity)

    def add(self, *columns: np.ndarray) -> None:
        """Arrays with one row for each transition. The oldest rows make room."""
        self._columns = self._columns or [np.zeros((self._capacity, *new.shape[1:]), new.dtype) for new in columns]
        first, count = self._added % self._capacity, len(columns[0])
        wraps = first + count > self._capacity
        rows = (first + np.arange(count)) % self._capacity if wraps else slice(first, first + count)  # which is quicker
        for kept, new in zip(self._columns, columns, strict=True):
            kept[rows] = new
        self._added += count

    def sample(self, count: int, random: np.random.Generator) -> list[np.ndarray]:
        rows = (random.random(count if len(self) else 0) * len(self)).astype(int)
        return [kept.take(rows, axis=0) for kept in self._columns]
