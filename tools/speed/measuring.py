"""Timing, and the logs that the timings share. No setting was chosen on those."""

import contextlib
import functools
import importlib
import importlib.metadata
import io
import time
from collections.abc import Callable
from types import ModuleType
from typing import Any

import click
import numpy as np

import khepera
from tools.cases.boxes import Boxed
from tools.cases.robots import HELD_OUT

UNIT = HELD_OUT + 1  # the seed of the robot


@functools.cache
def recording(model: str, steps: int) -> khepera.Log:
    return Boxed(UNIT, model).record(steps)


def readings(log: khepera.Log) -> np.ndarray:
    return np.hstack([log.proximity, log.light])


def timed(call: Callable[[], Any]) -> tuple[float, Any]:
    started = time.perf_counter()
    result = call()
    return time.perf_counter() - started, result


def best_time(call: Callable[[], Any], seconds: float = 0.3, least: int = 3) -> float:
    """The fastest of at least `least` calls, which go on for `seconds`. A first call warms up and is not timed."""
    call()
    times: list[float] = []
    deadline = time.perf_counter() + seconds
    while len(times) < least or time.perf_counter() < deadline:
        times.append(timed(call)[0])
    return min(times)


def silenced() -> contextlib.AbstractContextManager:
    return contextlib.redirect_stdout(io.StringIO())


def peer(name: str) -> tuple[ModuleType, str]:
    """Another library, and its name with its version."""
    try:
        with silenced():
            return importlib.import_module(name.lower()), f"{name} {importlib.metadata.version(name)}"
    except ImportError as error:
        raise click.ClickException(f"This table compares with {name}. Run `pip install {name.lower()}`.") from error


def duration(seconds: float) -> str:
    scale, unit = (1, "s") if seconds >= 0.9995 else (1e3, "ms") if seconds >= 0.9995e-3 else (1e6, "µs")
    return f"{seconds * scale:.3g} {unit}"


def lead(ratio: float) -> str:
    return f"{ratio:.0f}" if ratio >= 10 else f"{ratio:.1f}"
