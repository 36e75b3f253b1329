"""A table's cells, from one figure for each log. Logs differ more than trials do, so an interval is over the logs."""

import numpy as np
from numpy.typing import ArrayLike
from scipy import stats

from khepera.tables import percent


def mean_and_worst(shares: ArrayLike) -> str:
    return f"{percent(np.mean(shares))} ({percent(np.min(shares))})"


def interval(values: ArrayLike, digits: int = 2) -> str:
    """The mean, and half the width of its 95% interval."""
    return f"{np.mean(values):.{digits}f} ± {stats.sem(values) * stats.t.ppf(0.975, np.size(values) - 1):.{digits}f}"


def success(scores: list[np.ndarray]) -> str:
    return mean_and_worst([score[0] for score in scores])


def success_and_sct(scores: list[np.ndarray]) -> str:
    return f"{success(scores)}, {np.mean([score[1] for score in scores]):.2f}"


def crossed(corner: str, results: dict[tuple[str, str], list], cell=success) -> list[list[str]]:
    """A table of results that are labelled by their row and their column."""
    rows, columns = (dict.fromkeys(labels) for labels in zip(*results, strict=True))
    body = [[row, *(cell(results[row, one]) if (row, one) in results else "" for one in columns)] for row in rows]
    return [[corner, *columns], *body]
