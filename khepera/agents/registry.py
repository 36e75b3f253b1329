"""Agents by name: built in, installed by an entry point, or in a user's file. Each is imported on first use."""

import inspect
import os
import re
import sys
import zlib
from importlib.metadata import EntryPoint, entry_points
from pathlib import Path
from types import ModuleType
from typing import Any

from khepera.agents.base import DEFINED, Agent
from khepera.errors import FileError, SettingsError
from khepera.files import open_to_read

GROUP = "khepera.agents"  # of the entry points
BASELINES = HAND_WRITTEN, BUG = "hand-written", "bug"  # They learn nothing, so their names serve as policies.
BUILT_IN = {
    "kohonen": "places.agent:Kohonen",
    "paper": "maps.paper:Paper",
    HAND_WRITTEN: "hand_written:HandWritten",
    BUG: "bug:Bug",
    "q-table": "reactive.q_learners:QTable",
    "q-net": "reactive.q_learners:QNet",
    "hedger": "reactive.q_learners:Hedger",
    "mataric": "reactive.behaviours:Mataric",
    "srv": "reactive.steering:Srv",
    "fuzzy": "reactive.steering:Fuzzy",
    "hq-l": "reactive.teams:HierarchicalQ",
    "w-learning": "reactive.teams:WLearning",
    "maes-brooks": "reactive.behaviours:MaesBrooks",
    "rl-lstm": "maze.rl_lstm:RlLstm",
    "cq-l": "route.cq_l:CompositionalQ",
}
_IN_FILE = re.compile(r"(.+\.py):([\w.]+)", re.IGNORECASE)


def method_names() -> list[str]:
    return list(dict.fromkeys([*BUILT_IN, *sorted(entry_points(group=GROUP).names)]))


def names_a_driver(name: object) -> bool:
    """Whether it may stand in place of a policy. A built-in learner's name may not."""
    return is_in_file(name) or name in BASELINES or name in entry_points(group=GROUP).names


def is_in_file(name: object) -> bool:
    """Whether this is written as FILE.py:NAME."""
    return isinstance(name, str | os.PathLike) and bool(_IN_FILE.fullmatch(os.fspath(name)))


def registered(name: str) -> Any:
    """What has this name, or None. No file is imported, so the name may come from a policy."""
    if name in BUILT_IN:
        return EntryPoint(name, f"khepera.agents.{BUILT_IN[name]}", GROUP).load()
    if name in DEFINED:
        return DEFINED[name]
    for entry in entry_points(group=GROUP):
        if name in (entry.name, entry.attr):
            if is_agent_class(found := entry.load()):
                found.name = entry.name  # Its policies must carry a name that finds it again.
            return found
    return None


def find(method: Any) -> Any:
    """What the user means by a name or by FILE.py:NAME. A class, controller or function stands for itself."""
    if isinstance(method, str | os.PathLike):
        name = os.fspath(method)
        method = _from_file(*match.groups()) if (match := _IN_FILE.fullmatch(name)) else registered(name)
        if (method := method or registered(name.lower())) is None:
            raise SettingsError(
                f"Unknown method '{name}'. Choose from: {', '.join(method_names())}; or give your own as FILE.py:NAME."
            )
    if is_agent_class(method):
        if method.name in BUILT_IN and method is not registered(method.name):
            raise SettingsError(f"'{method.name}' is the name of a built-in method. Give {method.__name__} another.")
        DEFINED[method.name] = method  # Of two classes with one name, policies now mean this one.
    return method


def agent_class(method: str | type[Agent]) -> type[Agent]:
    if not is_agent_class(found := find(method)):
        raise SettingsError(
            f"{name_of(found)} is no subclass of khepera.Agent, so it cannot learn. "
            "Give it to `run` or `evaluate`, in place of a policy."
        )
    return found


def is_agent_class(thing: object) -> bool:
    return inspect.isclass(thing) and issubclass(thing, Agent)


def is_training_function(thing: object) -> bool:
    """Whether it is a `function(env, steps, seed)`, which trains in Gymnasium and returns a function that drives."""
    try:
        return callable(thing) and {"env", "steps", "seed"} <= inspect.signature(thing).parameters.keys()
    except ValueError:  # Some built-in functions have no signature.
        return False


def name_of(thing: Any) -> str:
    return thing.name if is_agent_class(thing) else getattr(thing, "__name__", type(thing).__name__)


def _from_file(file: str, name: str) -> Any:
    """Run the file once, as Python runs a script: its neighbours can be imported."""
    open_to_read(file).close()
    path = Path(file).resolve()
    module_name = f"khepera_user_{zlib.crc32(os.fsencode(path) + path.read_bytes()):08x}"
    if module_name not in sys.modules:
        module = sys.modules[module_name] = ModuleType(module_name)
        module.__file__ = str(path)
        sys.path.append(str(path.parent))
        try:
            exec(compile(path.read_bytes(), path, "exec"), vars(module))
        except BaseException:
            del sys.modules[module_name]
            raise
    found: Any = sys.modules[module_name]
    for part in name.split("."):
        if not hasattr(found, part):
            own = [key for key, value in vars(found).items() if getattr(value, "__module__", "") == module_name]
            raise FileError(f"{file} has nothing named {name}. It defines: {', '.join(own) or 'no class or function'}.")
        found = getattr(found, part)
    return found
