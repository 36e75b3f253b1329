"""Teach a Khepera robot to navigate, over its serial line.

Names load on first use, so that the driver and `khepera --help` do not wait for Numba.
"""

import importlib
from typing import TYPE_CHECKING, Any

from khepera.errors import KheperaError
from khepera.version import VERSION as __version__

if TYPE_CHECKING:
    from khepera.control.controller import Controller as Controller, Observation as Observation
    from khepera.jobs.comparing import compare as compare
    from khepera.jobs.converting import export as export, import_csv as import_csv
    from khepera.jobs.demo import demo as demo
    from khepera.jobs.doctor import doctor as doctor, list_ports as list_ports
    from khepera.jobs.driving import collect as collect, drive as drive, run as run, teleop as teleop
    from khepera.jobs.emulating import emulate as emulate
    from khepera.jobs.evaluating import evaluate as evaluate
    from khepera.jobs.field_trials import trials as trials
    from khepera.jobs.inspecting import info as info
    from khepera.jobs.online_learning import learn as learn
    from khepera.jobs.replaying import replay as replay
    from khepera.jobs.reporting import report as report
    from khepera.jobs.session import Connection as Connection
    from khepera.jobs.stopping import stop as stop
    from khepera.jobs.training import train as train
    from khepera.logs.reader import Log as Log, load_log as load_log
    from khepera.policies.methods import load_policy as load_policy
    from khepera.policies.policy import Policy as Policy
    from khepera.robot.driver import Khepera as Khepera
    from khepera.settings import load_arena as load_arena, load_settings as load_settings
    from khepera.tasks.experience import Experience as Experience

_HOMES = {
    "control.controller": ("Controller", "Observation"),
    "jobs.demo": ("demo",),
    "jobs.driving": ("collect", "drive", "run", "teleop"),
    "jobs.doctor": ("doctor", "list_ports"),
    "jobs.session": ("Connection",),
    "jobs.stopping": ("stop",),
    "jobs.emulating": ("emulate",),
    "jobs.evaluating": ("evaluate",),
    "jobs.inspecting": ("info",),
    "jobs.converting": ("export", "import_csv"),
    "jobs.field_trials": ("trials",),
    "jobs.comparing": ("compare",),
    "jobs.online_learning": ("learn",),
    "jobs.reporting": ("report",),
    "jobs.replaying": ("replay",),
    "jobs.training": ("train",),
    "logs.reader": ("Log", "load_log"),
    "policies.methods": ("load_policy",),
    "policies.policy": ("Policy",),
    "robot.driver": ("Khepera",),
    "settings": ("load_arena", "load_settings"),
    "tasks.experience": ("Experience",),
}
__all__ = ["KheperaError", "__version__", *(name for names in _HOMES.values() for name in names)]


def __getattr__(name: str) -> Any:
    for home, names in _HOMES.items():
        if name in names:
            return getattr(importlib.import_module(f"khepera.{home}"), name)
    raise AttributeError(f"module 'khepera' has no attribute '{name}'")


def __dir__() -> list[str]:
    return __all__
