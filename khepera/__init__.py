"""Teach a Khepera robot to navigate, over its serial line.

Names load on first use, so that the driver and `khepera --help` do not wait for Numba.
"""

import ast
import importlib
from pathlib import Path
from typing import TYPE_CHECKING, Any

from khepera.errors import KheperaError
from khepera.version import VERSION as __version__

if TYPE_CHECKING:
    from khepera.agents.base import Agent as Agent, Options as Options
    from khepera.agents.interface import Batch as Batch, Decision as Decision, Observations as Observations
    from khepera.agents.loading import load_agent as load_agent, load_policy as load_policy
    from khepera.agents.policy import Policy as Policy
    from khepera.api.converting import export as export, import_csv as import_csv
    from khepera.api.demo import demo as demo
    from khepera.api.doctor import doctor as doctor, list_ports as list_ports
    from khepera.api.driving import collect as collect, drive as drive, teleop as teleop
    from khepera.api.evaluating import evaluate as evaluate
    from khepera.api.field_trials import trials as trials
    from khepera.api.navigating import Navigator as Navigator
    from khepera.api.online_learning import learn as learn
    from khepera.api.places import places as places
    from khepera.api.replaying import replay as replay
    from khepera.api.reporting import plot as plot, report as report
    from khepera.api.running import run as run
    from khepera.api.simulating import emulate as emulate, grade as grade
    from khepera.api.training import train as train
    from khepera.experiments.comparing import compare as compare
    from khepera.live.starting import ui as ui
    from khepera.logs.reader import Log as Log, load_log as load_log
    from khepera.reports.facts import info as info
    from khepera.robot.driver import Khepera as Khepera
    from khepera.robot.stop_command import stop as stop
    from khepera.runtime.controller import Controller as Controller, Observation as Observation
    from khepera.runtime.session import Connection as Connection
    from khepera.settings import load_arena as load_arena, load_settings as load_settings
    from khepera.tasks.dataset import Dataset as Dataset
    from khepera.tasks.experience import Experience as Experience

# The imports above never run. They tell type checkers, and `__getattr__` too, where each public name lives.
_HOMES = {
    alias.name: str(node.module)
    for node in ast.walk(ast.parse(Path(__file__).read_bytes()))
    if isinstance(node, ast.ImportFrom)
    for alias in node.names
    if alias.asname == alias.name
}
__all__ = ["KheperaError", "__version__", *_HOMES]


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'khepera' has no attribute '{name}'")
    return getattr(importlib.import_module(_HOMES[name]), name)


def __dir__() -> list[str]:
    return __all__
