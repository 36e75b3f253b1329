"""The simulated logs that the sections share. No setting was chosen on them."""

from pathlib import Path

import numpy as np
from scenarios import HELD_OUT, Scenario

import khepera

UNIT = HELD_OUT + 1  # the scenario, and so the seed of the robot

_longest: dict[str, khepera.Log] = {}


def recording(folder: Path, model: str, steps: int) -> khepera.Log:
    """A seed fixes the run, so a short log is the start of a longer one."""
    if len(_longest.get(model, ())) < steps:
        _longest[model] = Scenario(UNIT, model).record(folder / f"{model}-{steps}.log", steps)
    return _longest[model].first(steps)


def readings(log: khepera.Log) -> np.ndarray:
    return np.hstack([log.proximity, log.light])
