"""95% confidence intervals."""

import math
from typing import NamedTuple

import numpy as np

_Z = 1.96  # deviations that hold 95% of a normal distribution
FEWEST_FOR_MEDIAN = 6  # The range of fewer values holds the median less than 95% of the time.


def wilson_interval(successes: int, count: int) -> tuple[float, float]:
    if not count:
        return 0.0, 1.0
    middle = (successes + _Z**2 / 2) / (count + _Z**2)
    margin = _Z * math.sqrt(successes * (count - successes) / count + _Z**2 / 4) / (count + _Z**2)
    return max(middle - margin, 0.0), min(middle + margin, 1.0)


def median_interval(values: list[float]) -> tuple[float, float]:
    """From the order statistics. With fewer than six values it is just their range."""
    ordered = sorted(values)
    rank = max(0, math.floor((len(values) - _Z * math.sqrt(len(values))) / 2) - 1)
    return ordered[rank], ordered[-1 - rank]


def student_margin(values: np.ndarray) -> float:
    """Half the width of the interval of their mean."""
    from scipy.special import stdtrit  # It is slow to import.

    count = len(values)
    return float(stdtrit(count - 1, 0.975) * values.std(ddof=1) / math.sqrt(count)) if count > 1 else math.inf


class Estimate(NamedTuple):
    value: float
    low: float
    high: float


def mean_over_seeds(values: np.ndarray) -> Estimate:
    """`values` has a row of trials for each seed, and none is outside -1 to 1.

    Trials of one seed share a policy, so the interval is Student's over the seeds' means. A few seeds may agree by
    chance, so it is never narrower than that of all the trials taken as independent.
    """
    mean = float(values.mean())
    # The second term is what Wilson's interval leaves open where no trial differs. It keeps few trials honest.
    margin = math.hypot(_Z * values.std() / math.sqrt(values.size), _Z**2 / (values.size + _Z**2))
    if len(values) > 1:
        margin = max(margin, student_margin(values.mean(axis=1)))
    return Estimate(mean, max(mean - float(margin), -1.0), min(mean + float(margin), 1.0))


def share_over_seeds(values: np.ndarray) -> Estimate:
    """The same for values from 0 to 1, and never narrower than Wilson's interval."""
    mean, low, high = mean_over_seeds(values)
    lowest, highest = wilson_interval(round(values.sum()), values.size)
    return Estimate(mean, max(min(low, lowest), 0.0), max(high, highest))
