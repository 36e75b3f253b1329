"""Brings a policy of an older format up to the present one as it is opened. Nothing else knows what old ones lack."""

from typing import Any

import numpy as np

from khepera.robot.dialects import dialect_named

Arrays = dict[str, np.ndarray]


def migrate(about: dict[str, Any], arrays: Arrays) -> None:
    """Both are changed in place. `about` is the metadata as the file has it."""
    for version, step in _MIGRATIONS.items():
        if about["version"] <= version:
            step(about, arrays)
            about["version"] = version + 1


def _from_version_1(about: dict[str, Any], arrays: Arrays) -> None:
    """Several releases wrote this version, so a policy's age shows only in what it lacks."""
    method, facts = about["method"], about.setdefault("facts", {})
    if not about.get("command"):  # Only `train` counted iterations, for the methods that have any.
        trained = about.get("report", {}).get("iterations") or method in ("hand-written", "bug")
        about["command"] = "train" if trained else "learn"
    if "places" in facts and method in ("kohonen", "cq-l"):  # Every beam was taken to be wide, and never late.
        dialect = dialect_named(about["dialect"])
        base, bearings = dialect.wheel_base, np.radians(dialect.bearings).tolist()
        beam = {"radius": 0.6 * base, "probe": 0.87 * base, "probe_growth": 0, "noise": 0.1 * base}
        facts["places"]["gauges"] |= beam | {"bearings": bearings, "delay": 0, "light_delay": 0}
    if method == "paper":
        facts.setdefault("shaped_inputs", False)
    if method == "rl-lstm" and "turns" not in arrays:  # Its network was not told of its turns.
        arrays["turns"] = np.zeros((0, 5))
    if method in ("q-table", "hq-l", "w-learning"):
        # The views of a team's members lie one after another in its tables.
        whole = _coarse_rows((0, 1, 2, 3, 4))
        stacked = np.zeros(0, int)
        for axes in ((0, 1, 2, 4), (3, 4), (0, 1, 2, 4), (0, 1, 2, 3, 4)):
            stacked = np.append(stacked, stacked.max(initial=-1) + 1 + _coarse_rows(axes))
        own = whole if method == "q-table" else stacked
        for name, rows in {"q": own, "visits": own, "claims": whole, "counts": whole}.items():
            if name in arrays and arrays[name].shape[:1] == (rows.max() + 1,):
                arrays[name] = arrays[name][rows]


def _coarse_rows(axes: tuple[int, ...]) -> np.ndarray:
    """The first release took "very near" as "near". For each row of a table over these axes, the row that it had."""
    shape = np.array([4, 4, 4, 7, 3])[list(axes)]
    coarse = shape - (np.array(axes) < 3)
    return np.ravel_multi_index(tuple(np.indices(tuple(shape))), tuple(coarse), mode="clip").ravel()


_MIGRATIONS = {1: _from_version_1}
VERSION = max(_MIGRATIONS) + 1
