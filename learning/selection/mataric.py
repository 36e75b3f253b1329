"""Mataric's condition-behaviour values, equations (10) and (11) of Vincent's survey.

Nothing is propagated from state to state: heterogeneous rewards and progress estimators judge each behaviour at once.
Departure: behaviours are compared by (10) divided by the number of steps. The bare sum favours whichever ran most.
"""

import numpy as np


def reinforcement(progress: np.ndarray, events: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """(11). `progress` is (steps, estimators); `weights` has one entry for each of those, then one for the events."""
    return progress @ weights[:-1] + weights[-1] * events


def update(
    totals: np.ndarray, counts: np.ndarray, conditions: np.ndarray, behaviours: np.ndarray, received: np.ndarray
) -> None:
    """(10). `totals` and `counts` are (conditions, behaviours), and change in place."""
    np.add.at(totals, (conditions, behaviours), received)
    np.add.at(counts, (conditions, behaviours), 1)


def appropriateness(totals: np.ndarray, counts: np.ndarray, conditions: np.ndarray) -> np.ndarray:
    """A behaviour that never ran in a condition is the least appropriate there."""
    return np.where(counts[conditions] > 0, totals[conditions] / np.maximum(counts[conditions], 1), -np.inf)
