"""Teach a Khepera robot to navigate, over its serial line.

Names load on first use, so that the driver and `khepera --help` do not wait for Numba.
"""

import importlib
from typing import TYPE_CHECKING, Any

from khepera.errors import KheperaError
from khepera.version import VERSION as __version__

if TYPE_CHECKING:
    from khepera.control.controller import Controller, Observation
    from khepera.jobs.demo import demo
    from khepera.jobs.doctor import doctor, list_ports
    from khepera.jobs.driving import collect, drive, run, teleop
    from khepera.jobs.emulating import emulate
    from khepera.jobs.evaluating import evaluate
    from khepera.jobs.inspecting import export, info
    from khepera.jobs.replaying import replay
    from khepera.jobs.session import Connection
    from khepera.jobs.stopping import stop
    from khepera.jobs.training import train
    from khepera.logs.reader import Log, load_log
    from khepera.policies.methods import load_policy
    from khepera.policies.policy import Policy
    from khepera.robot.driver import Khepera
    from khepera.settings import load_arena, load_settings
    from khepera.tasks.experience import Experience

_HOMES = {
    "control.controller": ("Controller", "Observation"),
    "jobs.demo": ("demo",),
    "jobs.driving": ("collect", "drive", "run", "teleop"),
    "jobs.doctor": ("doctor", "list_ports"),
    "jobs.session": ("Connection",),
    "jobs.stopping": ("stop",),
    "jobs.emulating": ("emulate",),
    "jobs.evaluating": ("evaluate",),
    "jobs.inspecting": ("export", "info"),
    "jobs.replaying": ("replay",),
    "jobs.training": ("train",),
    "logs.reader": ("Log", "load_log"),
    "policies.methods": ("load_policy",),
    "policies.policy": ("Policy",),
    "robot.driver": ("Khepera",),
    "settings": ("load_arena", "load_settings"),
    "tasks.experience": ("Experience",),
}
__all__ = [
    "Connection",
    "Controller",
    "Experience",
    "Khepera",
    "KheperaError",
    "Log",
    "Observation",
    "Policy",
    "__version__",
    "collect",
    "demo",
    "doctor",
    "drive",
    "emulate",
    "evaluate",
    "export",
    "info",
    "list_ports",
    "load_arena",
    "load_log",
    "load_policy",
    "load_settings",
    "replay",
    "run",
    "stop",
    "teleop",
    "train",
]  # fmt: skip


def __getattr__(name: str) -> Any:
    for home, names in _HOMES.items():
        if name in names:
            return getattr(importlib.import_module(f"khepera.{home}"), name)
    raise AttributeError(f"module 'khepera' has no attribute '{name}'")


def __dir__() -> list[str]:
    return __all__
