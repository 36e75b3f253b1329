"""Timing, finding the peers, and printing tables."""

import contextlib
import importlib
import importlib.metadata
import io
import time
from collections.abc import Callable
from types import ModuleType
from typing import Any

import click


def best_time(call: Callable[[], Any], seconds: float = 0.3, least: int = 3) -> float:
    """The fastest of at least `least` calls, which go on for `seconds`. A first call warms up and is not timed."""
    call()
    times: list[float] = []
    deadline = time.perf_counter() + seconds
    while len(times) < least or time.perf_counter() < deadline:
        times.append(timed(call)[0])
    return min(times)


def timed(call: Callable[[], Any]) -> tuple[float, Any]:
    started = time.perf_counter()
    result = call()
    return time.perf_counter() - started, result


def silenced() -> contextlib.AbstractContextManager:
    return contextlib.redirect_stdout(io.StringIO())


def peer(module: str, package: str | None = None) -> ModuleType | None:
    """Import a peer and print its version, or say that it is missing."""
    package = package or module
    try:
        with silenced():
            imported = importlib.import_module(module)
    except ImportError as error:
        click.echo(f"{package} is left out ({error}). `--help` says how to install the peers.")
        return None
    click.echo(f"{package} {importlib.metadata.version(package)}")
    return imported


def heading(*columns: str) -> None:
    click.echo()
    row(*columns)
    row(*["---"] * len(columns))


def row(*cells: object) -> None:
    click.echo(f"| {' | '.join(map(str, cells))} |")


def duration(seconds: float) -> str:
    scale, unit = (1, "s") if seconds >= 0.9995 else (1e3, "ms") if seconds >= 0.9995e-3 else (1e6, "µs")
    return f"{seconds * scale:.3g} {unit}"


def verdict(target: str, met: bool) -> str:
    return f"{target}: {'met' if met else 'MISSED'}"
