"""From whatever the user names to an agent that is ready to drive, under the settings that the command was given."""

import inspect
import os
from collections.abc import Callable
from typing import Any

import msgspec
import numpy as np
from msgspec.structs import replace

from khepera.agents import registry
from khepera.agents.base import Agent
from khepera.agents.migrations import VERSION as FORMAT_VERSION
from khepera.agents.policy import Metadata, Policy, TrainingReport, damaged, read_policy
from khepera.agents.runner import ControllerAgent, FunctionAgent
from khepera.agents.views import HasMaps
from khepera.errors import FileError, SettingsError
from khepera.files import POLICY_FORMAT, FilePath
from khepera.perception.calibration import nominal_calibration
from khepera.robot.dialects import Dialect, dialect_named
from khepera.runtime.controller import Controller
from khepera.settings import DEFAULT_TASK, Arena, Settings, Source, load_settings
from khepera.settings.loading import convert, given_values, values_of
from khepera.tasks.rewards import RewardFunction
from khepera.version import VERSION

# All that can drive: a policy or its file, a baseline's name, FILE.py:NAME, or what such a name stands for.
Driver = FilePath | Policy | Agent | type[Agent] | Controller | type[Controller] | Callable[[np.ndarray], Any]


class UnknownMethod(FileError):
    """A policy is sound, but the code of its agent is not at hand."""


def resolve(source: Driver) -> Any:
    """Open a policy's file, or find what a name stands for. Anything else stands for itself."""
    if not isinstance(source, str | os.PathLike):
        held = None if isinstance(source, Agent | Controller) else getattr(source, "policy", None)  # as from `learn`
        return held if isinstance(held, Policy) else registry.find(source)
    if os.path.isfile(source) and os.fspath(source).lower().endswith(".py"):
        raise FileError(f"{source} is Python, not a policy. Name the class or function in it: {source}:NAME.")
    if os.path.isfile(source) or not registry.names_a_driver(source):
        return _checked(read_policy(source), source)
    return registry.find(source)


def trained_policy(resolved: object) -> Policy | None:
    """None for what has no policy yet, and so takes its task, period and speed from the settings."""
    return resolved.policy if isinstance(resolved, Agent) else resolved if isinstance(resolved, Policy) else None


def load_policy(source: FilePath | Policy, settings: Settings | None = None) -> Policy:
    """Read a policy file. The name of a baseline gives that controller, for the task and model in `settings`."""
    resolved = resolve(source)
    return trained_policy(resolved) or load_agent(resolved, settings).policy


def load_agent(source: Driver, settings: Settings | None = None, dialect: Dialect | None = None) -> Agent:
    """A policy obeys the settings or refuses them. All else is made for them, and for the robot of `dialect`."""
    source, settings = resolve(source), settings or load_settings()
    if policy := trained_policy(source):
        kind = type(source) if isinstance(source, Agent) else _class_of(policy, "The policy")
        refuse_changes(policy, settings, "period", "light_polarity", "task", "places", kind.options_table())
        policy = obeying(policy, settings)
        if isinstance(source, Agent):
            return source.with_policy(policy)
        agent = kind(policy.metadata)
        agent.load(policy.arrays)
        return agent
    dialect = dialect or dialect_named(settings.robot.dialect)
    if registry.is_agent_class(source):
        return new_agent(source, settings, dialect)
    metadata = new_metadata(registry.name_of(source), settings, dialect)
    if isinstance(source, Controller) or (inspect.isclass(source) and issubclass(source, Controller)):
        return ControllerAgent(metadata, source)
    if registry.is_training_function(source):
        raise SettingsError(f"{metadata.method} trains in Gymnasium. Give it to `compare`, or give what it returns.")
    if callable(source) and not inspect.isclass(source):
        return FunctionAgent(metadata, source)
    raise SettingsError(
        f"{metadata.method} cannot drive. Give a policy, a subclass of khepera.Agent or khepera.Controller, "
        "or a function from an observation to an action."
    )


def new_agent(
    kind: type[Agent],
    settings: Settings,
    dialect: Dialect,
    *,
    arena: Source | Arena | None = None,
    reward: RewardFunction | None = None,
    seed: int = 0,
) -> Agent:
    """Untrained, with the nominal calibration. `arena` sets the task of a method that has one of its own."""
    if kind.options_table().startswith("agents."):
        if settings.agents and kind.name.lower() not in settings.agents and kind.Options.__struct_fields__:
            raise SettingsError(
                f"The settings have [agents.{next(iter(settings.agents))}], but the agent is {kind.name}. "
                f"Name its table [agents.{kind.name}], or add an empty one to use its defaults."
            )
        convert(settings.agents.get(kind.name.lower(), {}), kind.Options, f"[agents.{kind.name}]")
    metadata = replace(new_metadata(kind.name, settings, dialect), seed=seed)
    if task := kind.own_task:
        usual = load_settings(DEFAULT_TASK).task
        if reward or replace(settings.task, arrival=usual.arrival) != usual:
            raise SettingsError(
                f"{kind.name} has a task of its own, so it takes no other task or reward. Leave it out."
            )
        metadata = replace(metadata, task=task.preset, goal=task.table, plan=task.plan_from(arena, kind.name))
    return kind(metadata, reward)


def new_metadata(method: str, settings: Settings, dialect: Dialect) -> Metadata:
    return Metadata(
        format=POLICY_FORMAT,
        version=FORMAT_VERSION,
        program=VERSION,
        method=method,
        task=settings.task.name,
        goal=settings.task.goal,
        arrival=settings.task.arrival,
        dialect=dialect.name,
        sensors=dialect.sensors,
        period=settings.period,
        top_speed=dialect.speed_units(settings.top_speed),
        calibration=nominal_calibration(dialect, settings.period, settings.light_polarity),
        settings=msgspec.to_builtins(replace(settings, method=method, agents={}))
        | {"agents": {name: table for name, table in settings.agents.items() if name == method.lower()}},
    )


def hand_written_beside(policy: Policy, baseline: str = registry.HAND_WRITTEN) -> Policy:
    """A controller that learns nothing, with this policy's task, speed and calibration."""
    return Policy(replace(policy.metadata, method=baseline, report=TrainingReport(), facts={}), {})


def obeying(policy: Policy, settings: Settings) -> Policy:
    """The policy under the two settings that it can follow without new training. `top_speed` is an upper limit."""
    about, arrays = policy.metadata, policy.arrays
    if "task.arrival" in settings.given:
        about = replace(about, arrival=settings.task.arrival)
    if "top_speed" in settings.given and (limit := policy.dialect.speed_units(settings.top_speed)) < about.top_speed:
        if "actions" in arrays:
            arrays = arrays | {"actions": np.rint(arrays["actions"] * limit / about.top_speed).astype(np.int32)}
        about = replace(about, top_speed=limit)
    return policy if about == policy.metadata else Policy(about, arrays)


def refuse_changes(policy: Policy, settings: Settings, *fixed: str) -> None:
    """Refuse a setting that was given, is one of the `fixed` keys or in such a table, and is not the policy's."""
    about = policy.metadata
    own = values_of(about.restored_settings())
    for key, value in sorted(given_values(settings).items(), key=lambda item: item[0] != "task.name"):
        if key == "light_polarity":
            own[key] = "auto" if value == "auto" else "falls" if about.calibration.light_falls else "rises"
        is_fixed = key != "task.arrival" and any(f"{key}.".startswith(f"{table}.") for table in fixed)
        if is_fixed and value != own.get(key):
            raise SettingsError(
                f"The policy was made with {key} = {own.get(key)!r}, so it cannot follow {key} = {value!r}. "
                "Leave that setting out, or train a policy with it."
            )


def _class_of(policy: Policy, label: object) -> type[Agent]:
    method = policy.metadata.method
    if not registry.is_agent_class(kind := registry.registered(method)):
        raise UnknownMethod(
            f"{label} uses the method {method!r}, which is not installed. If it is your own, name its file with "
            "`--method FILE.py:NAME`, or in Python import its class first. Otherwise upgrade khepera."
        )
    return kind


def _checked(policy: Policy, path: FilePath) -> Policy:
    about, kind = policy.metadata, _class_of(policy, path)
    policy.check_fits(policy.dialect, "kind of robot")
    lists = [value for value in msgspec.structs.astuple(about.calibration) if isinstance(value, list)]
    try:
        if any(len(values) != policy.dialect.ring for values in lists) or about.top_speed > policy.dialect.max_speed:
            raise ValueError("its calibration or top speed does not suit the robot")
        if kind.own_task and not (about.plan and about.goal == about.plan.goal == kind.own_task.table):
            raise ValueError("it lacks its arena")
        about.restored_settings()
    except (ValueError, SettingsError) as error:
        raise damaged(path, error) from error
    agent = kind(about)  # Outside the checks, since an error in a user's code must keep its traceback.
    try:
        agent.load(policy.arrays)
        if isinstance(agent, HasMaps):
            agent.map_views()  # This checks the arrays that only a report uses.
    except ValueError as error:
        raise damaged(path, error) from error
    return policy
