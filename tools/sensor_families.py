"""Seeded proximity sensors that are unlike the presets', for the benchmarks."""

from typing import Any

import numpy as np

RANGES = (25.0, 120.0)  # mm from the rim
CONES = (5.0, 45.0)  # degrees from a beam's middle to its edge


def sensor_family(seed: int, *, flawed: bool = False) -> dict[str, Any]:
    """Settings for `load_settings`, for a robot whose readings end near 1,023.

    Half of the families read 0 with nothing in view, so that their noise is clipped. With `flawed` the same family
    is also up to 0.2 s late, and drops up to 7% of its readings.
    """
    random = np.random.default_rng([seed, 2])
    proximity = {
        "range": round(random.uniform(*RANGES)),
        "cone": round(random.uniform(*CONES)),
        "falloff": round(random.uniform(1.0, 3.0), 2),
        "gain_spread": round(random.uniform(0.05, 0.35), 2),
        "floor": [0, 0] if random.random() < 0.5 else [30, 150],
        "noise": round(random.uniform(3, 20), 1),
        "signal_noise": round(random.uniform(0, 50), 1),
    }
    if flawed:
        proximity |= {"delay": int(random.integers(3)) / 10, "dropouts": round(random.uniform(0, 0.07), 3)}
    return {"robot": {"proximity": proximity}}
