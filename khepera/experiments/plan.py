"""From methods and varied settings to the setups that `compare` runs. What is wrong is refused before long work."""

import functools
import itertools
import math
import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from msgspec.structs import replace

from khepera.agents import registry
from khepera.agents.base import Agent
from khepera.agents.loading import Driver, load_agent, new_agent, resolve, trained_policy
from khepera.agents.policy import Policy
from khepera.agents.registry import is_training_function
from khepera.agents.seeding import seeded
from khepera.api.training import settings_from
from khepera.errors import SettingsError
from khepera.evaluation.comparison import cell
from khepera.evaluation.twins import NamedArena
from khepera.experiments.digests import Code, code_of
from khepera.logs.reader import Log
from khepera.robot.dialects import KHEPERA, dialect_named
from khepera.settings import DEFAULT_ARENA, Arena, Settings, Source, load_settings
from khepera.settings.loading import given_values, nested, values_of
from khepera.sim.maze import world_of
from khepera.sim.world import build_unit

UNSEEN = "posts"  # A controller that never avoids anything scores 99% in the bare box, and 60% here.
STEPS = 45_000
MAX_CHOICES = 10_000  # of settings; more would take days, and are likelier a slip
_OWN_KEYS = ("arena", "steps", "config")  # These can be varied too, though they are no settings.
_METHOD_TABLES = ("agents", "places", *(name.replace("-", "_") for name in registry.BUILT_IN))
_WORLD = ("arena", "model", "robot", "top_speed", "task.arrival")  # all that a trained policy can follow
_RULES = ("config", "period", "light_polarity", "task.name", "task.goal")  # These change the baselines' trials too.


@dataclass
class Setup:
    """One method with one choice of settings. Each seed makes a run of it."""

    label: str
    method: Any  # an agent's class, a training function, or else something that learns no more
    code: Code
    varied: dict[str, Any]
    settings: Settings
    learn_in: NamedArena
    score_in: NamedArena
    task: str
    steps: int | None  # None for the whole of the given logs

    @property
    def learns(self) -> bool:
        return registry.is_agent_class(self.method) or is_training_function(self.method)

    @property
    def learns_online(self) -> bool:
        return self.learns and (is_training_function(self.method) or self.method.learns_online())

    @property
    def conditions(self) -> dict[str, Any]:
        """The varied settings that make other trials, which need baselines and nulls of their own."""
        return {key: value for key, value in self.varied.items() if _is_in(key.lower(), *_WORLD, *_RULES)}

    def suit_method(self, logs: Sequence[Log]) -> None:
        """Take any task and arena that the method brings, and find out now whether it can run."""
        method, steps = self.method, None
        if is_training_function(method):
            if logs:
                raise SettingsError(f"{self.label} learns in Gymnasium, not from logs. Leave out one or the other.")
            steps = self._length(logs, "learn.steps")
        elif self.learns:
            if own := method.own_task:
                is_suited = self.score_in.arena.goal == own.table
                self.learn_in = self.score_in = self.score_in if is_suited else NamedArena.of(own.preset)
                self.settings = replace(self.settings, task=load_settings().task)
            dialect = logs[0].dialect if logs else dialect_named(self.settings.robot.dialect)
            new_agent(method, settings_from(logs, self.settings) if logs else self.settings, dialect)
            usual = "learn.steps" if self.learns_online else "collect.steps"
            steps = self._length(logs, f"{method.options_table()}.steps", usual)
        else:
            about = load_agent(method, self.settings).metadata
            self.task = about.task
            if about.plan and self.score_in.arena.goal != about.plan.goal:
                self.score_in = NamedArena(about.plan, about.arena_name or about.task)
        self.task, self.steps = self.score_in.arena.goal or self.task, steps
        for arena, _ in (self.learn_in, self.score_in):
            world_of(arena, build_unit(self.settings.robot, 0))

    def _length(self, logs: Sequence[Log], *keys: str) -> int | None:
        """The steps of a run are a setting too, under these keys, and the most particular word on them holds."""
        swept = [value for key, value in self.varied.items() if key.lower() in ("steps", *keys)]
        usual = [] if logs else [*map(given_values(self.settings).get, keys), STEPS]
        steps = next(filter(None, [*swept, self.steps, *usual]), None)
        if logs and steps and swept and steps > sum(map(len, logs)):
            raise SettingsError(f"The logs have {sum(map(len, logs))} steps, not {steps}. Vary the steps up to that.")
        return steps

    @functools.cached_property
    def exploring_settings(self) -> Settings:
        """Without what only training reads, so that setups which differ only in that can share a log."""
        values, usual = values_of(self.settings), values_of(load_settings())
        ignored = (*_METHOD_TABLES, "method", "learn", "task.reward", "task.reward_from", "task.mark_weight")
        kept = {key: value for key, value in values.items() if key in usual and not _is_in(key, *ignored, "given")}
        return replace(load_settings(nested(kept)), given=())


def setups_of(
    methods: Sequence[Driver],
    vary: Mapping[str, Iterable[Any]],
    settings: Settings,
    logs: Sequence[Log],
    arena: Source | Arena | None,
    learn_in: Source | Arena | None,
    steps: int | None,
) -> list[Setup]:
    """A method is varied only in what it reads. A key that no method reads is refused."""
    choices = _choices(vary)
    for key, values in choices.items():
        for value in values:
            _varied(settings, {key: value})
    if logs and learn_in is not None:
        raise SettingsError("The methods learn from the logs that you gave, so leave out the arena to learn in.")
    setups, tables = [], set()
    for method in methods or _default_methods(choices, settings, logs):
        with seeded(0):  # A file may draw random numbers as it is imported, and each worker must get the same.
            code = code_of(found := _found(method))
        tables.add(name := registry.name_of(found).lower())
        keys = [key for key in choices if _reads(found, key.lower(), bool(logs))]
        for choice in itertools.product(*(choices[key] for key in keys)):
            own = _varied(settings, varied := dict(zip(keys, choice, strict=True)))
            own = replace(own, agents={key: table for key, table in own.agents.items() if key == name})
            named = varied.get("arena", arena)
            arenas = NamedArena.of(learn_in or named or DEFAULT_ARENA), NamedArena.of(named or UNSEEN)
            setups.append(Setup(_label(method), found, code, varied, own, *arenas, own.task.name, steps))
            setups[-1].suit_method(logs)
    if unused := settings.agents.keys() - tables:
        raise SettingsError(f"The settings have [agents.{min(unused)}], but no method has that name. Correct it.")
    if unread := [key for key in choices if not any(key in setup.varied for setup in setups)]:
        raise SettingsError(
            f"None of these methods reads {unread[0]}{' when it learns from logs' * bool(logs)}, so varying it would "
            "change nothing. Name a method that does, or leave it out."
        )
    return setups


def _choices(vary: Mapping[str, Iterable[Any]]) -> dict[str, list[Any]]:
    choices: dict[str, list[Any]] = {}
    for key, given in vary.items():
        if isinstance(given, str | Mapping) or not isinstance(given, Iterable):
            raise SettingsError(f"Give a list of values for {key}, such as {{'{key}': [{given!r}]}}.")
        values = [_plain(value) for value in itertools.islice(given, MAX_CHOICES + 1)]
        if key.lower() in ("method", "seed"):
            raise SettingsError(f"`compare` varies the {key} itself. Name the methods, and give the number of seeds.")
        if not values or key.lower() in map(str.lower, choices):
            raise SettingsError(f"Give {key} once, with all its values, such as {key}=A,B.")
        choices[key.lower() if key.lower() in _OWN_KEYS else key] = list({repr(one): one for one in values}.values())
    if math.prod(map(len, choices.values())) > MAX_CHOICES:
        raise SettingsError(f"That makes over {MAX_CHOICES:,} choices of settings. Vary fewer keys or values at once.")
    return choices


def _plain(value: Any) -> Any:
    """NumPy's numbers and paths, as values that a table can hold."""
    return value.tolist() if hasattr(value, "tolist") else os.fspath(value) if isinstance(value, os.PathLike) else value


def _varied(settings: Settings, varied: dict[str, Any]) -> Settings:
    values = {key.lower(): value for key, value in varied.items() if key not in _OWN_KEYS}
    for key, kind in zip(_OWN_KEYS, (str, int, str), strict=True):
        if key in varied and (type(varied[key]) is not kind or (kind is int and varied[key] < 1)):
            wanted = "a whole number from 1 up" if kind is int else "the name of a preset or a file"
            raise SettingsError(f"{key} cannot be {cell(varied[key])}. Give {wanted}.")
    if not values and "config" not in varied:
        return settings
    return load_settings(nested(given_values(settings)), varied.get("config", {}), nested(values))


def _default_methods(choices: dict[str, list[Any]], settings: Settings, logs: Sequence[Log]) -> list[str]:
    """Those whose own tables are varied, or else all that suit."""
    tables = {key.lower().partition(".")[0].replace("_", "-") for key in choices}
    names = sorted(registry.method_names(), key=lambda name: name in registry.BASELINES)
    # No other robot fits the arenas of the methods that have their own, and ordinary logs do not teach them.
    own_tasks = settings.robot.dialect == KHEPERA.name and not logs
    return [name for name in names if name in tables] or [
        name for name in names if own_tasks or not getattr(_found(name), "own_task", None)
    ]


def _found(method: Driver) -> Any:
    """A method's name comes before a file of that name."""
    is_name = isinstance(method, str) and (method.lower() in registry.BUILT_IN or not os.path.isfile(method))
    return registry.find(method) if is_name else resolve(method)


def _label(method: Driver) -> str:
    if isinstance(method, str | os.PathLike):
        return name.lower() if (name := os.fspath(method)).lower() in registry.BUILT_IN else name
    return method.metadata.method if isinstance(method, Policy | Agent) else registry.name_of(method)


def _is_in(key: str, *tables: str) -> bool:
    return any(f"{key}.".startswith(f"{table}.") for table in tables)


def _reads(found: Any, key: str, from_logs: bool) -> bool:
    if trained_policy(found):
        return _is_in(key, *_WORLD)
    if is_training_function(found):
        return _is_in(key, *_WORLD, *_RULES, "task", "steps", "learn.steps")
    if not registry.is_agent_class(found):
        return _is_in(key, *_WORLD, *_RULES, "task.actions")
    if _is_in(key, *_METHOD_TABLES):
        is_kohonen = issubclass(found, registry.agent_class("kohonen"))
        return _is_in(key, found.options_table()) or (is_kohonen and _is_in(key, "places"))
    if found.own_task and (key == "arena" or _is_in(key, "task")):
        return False
    if _is_in(key, "learn"):
        return found.learns_online() and not (from_logs and key == "learn.steps")
    if key == "collect.steps" and found.learns_online():
        return False
    return not (from_logs and _is_in(key, "collect", "line", "tether", "edges"))
