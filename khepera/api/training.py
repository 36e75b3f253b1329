"""From logs to a policy."""

import contextlib
import os
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from khepera.agents import registry
from khepera.agents.base import Agent
from khepera.agents.loading import load_agent, load_policy, new_agent
from khepera.agents.places.agent import Kohonen, with_map
from khepera.agents.policy import LogReference, Metadata, Policy, TrainingReport, read_policy
from khepera.agents.seeding import follows_seed
from khepera.api.outputs import claiming
from khepera.errors import FileError, KheperaError, MismatchError, SettingsError, TrainingError
from khepera.files import FilePath
from khepera.logs.reader import Log, load_log
from khepera.navigation.map import senses_of
from khepera.navigation.mapping import NAMED_PLACES, NO_MAP
from khepera.navigation.recordings import Recording
from khepera.navigation.revising import CHANGES, revised
from khepera.perception.senses import Cues
from khepera.ports.addresses import is_simulated, parse_sim_url
from khepera.settings import Arena, Settings, Source, load_arena, load_settings
from khepera.tasks import adequacy
from khepera.tasks.dataset import dataset_of
from khepera.tasks.rewards import RewardFunction
from khepera.tasks.skills import unlearned

_IN_UPDATE = "in the last update, "


@follows_seed
def train(
    logs: FilePath | Log | Sequence[FilePath | Log],
    out: FilePath | None = None,
    *,
    method: str | type[Agent] | None = None,
    seed: int = 0,
    settings: Settings | None = None,
    reward: RewardFunction | None = None,
    arena: Source | Arena | None = None,
    start: FilePath | Policy | None = None,
) -> Policy:
    """Learn a policy from one log or several, and save it to `out` if that is given.

    `method` is a name, FILE.py:NAME, or a subclass of `Agent`.
    `reward` takes an `Experience` and returns a number for each row, in place of the task's weighted terms.
    `arena` holds the maze of `rl-lstm` or the route of `cq-l`; by default it is the one that the logs were made in.
    For `kohonen` it is a floor plan, which becomes the map.
    `start` is a policy whose map the logs bring up to date. All else in it stays as it is.
    """
    settings = settings or load_settings()
    kind = registry.agent_class(method or settings.method)
    if start is not None and (arena or reward or not issubclass(kind, Kohonen)):
        raise SettingsError("--from keeps the policy's method, reward and plan, so give none of those with it.")
    with claiming(out):  # An old policy is read under the lock, since it may be the same file.
        if (old := _stored_at(out)) and old.command == "learn":
            raise FileError(f"{out} was learned on the robot, and no training can bring it back. Choose another name.")
        if not (loaded := [load_log(log) for log in listed(logs)]):
            raise TrainingError("There is no log to train from. Record one with `khepera collect`.")
        policy = _updated(start, loaded, settings) if start else _trained(loaded, kind, seed, settings, reward, arena)
        for lack in policy.metadata.report.shortcomings:
            if lack.startswith(NO_MAP) and old and "places" in old.facts:
                raise TrainingError(f"{out} has a map, so it is kept; choose another name. These logs give {lack}.")
        if out is not None:
            policy.save(out)
    return policy


def _trained(
    loaded: list[Log], kind: type[Agent], seed: int, settings: Settings, reward: RewardFunction | None, arena: Any
) -> Policy:
    floor_plan = _floor_plan(arena, settings) if arena and issubclass(kind, Kohonen) else None
    check_arena(kind, None if floor_plan else arena)
    settings, recorded = settings_from(loaded, settings), _recorded_arena(loaded)
    agent = new_agent(kind, settings, loaded[0].dialect, arena=arena or recorded, reward=reward, seed=seed)
    if floor_plan and isinstance(agent, Kohonen):
        agent.floor_plan = floor_plan.fitted_to(agent.dialect.radius)
    goes_to_places = isinstance(agent, Kohonen) and agent.task.seeks_lamp
    dataset = dataset_of(loaded, agent.task, settings, seed, may_be_dark=goes_to_places)
    agent.metadata = replace(agent.metadata, command="train", calibration=dataset.calibration)
    note_arena(agent, recorded)
    report = agent.fit(dataset) or TrainingReport()
    lacks = adequacy.shortcomings(agent.task, dataset.transitions, dataset.calibrations, dataset.logs)
    if (steps := sum(map(len, loaded))) < (wanted := kind.wanted_steps):
        lacks.append(f"{steps:,} steps are few for {kind.name}; record with `khepera collect --steps {wanted}`")
    failings = unlearned(agent.skills(dataset.transitions))
    shortcomings = (*dataset.findings, *lacks, *report.shortcomings, *agent.shortcomings(), *failings)
    report = replace(report, transitions=len(dataset.transitions), shortcomings=shortcomings)
    marks = sum(int((log.marks != 0).sum()) for log in loaded)
    if marks and not agent.task.uses_marks and not any("marks were not used" in lack for lack in lacks):
        note = f"Marks: {marks} were ignored; add `--reward-from both` if they should count"
        report = replace(report, notes=(*report.notes, note))
    agent.metadata = replace(agent.metadata, logs=references(loaded), report=report)
    return agent.policy


def _updated(old: FilePath | Policy, logs: list[Log], settings: Settings) -> Policy:
    """The policy with its map brought up to date. Its reflexes and its calibration stay as they are."""
    agent = with_map(load_agent(load_policy(old), settings), "be brought up to date")
    known = {log.sha256 for log in agent.metadata.logs}  # One of these would undo what later ones have shown.
    loaded = list({digest: log for log in logs if (digest := log.sha256()) not in known}.values())
    note_arena(agent, _recorded_arena(loaded))
    about, arena_map, recordings = agent.metadata, agent.mapped("be brought up to date"), []
    for number, log in enumerate(loaded, len(about.logs)):
        agent.policy.check_fits(log.dialect, "log")
        if log.header.period != about.period:
            raise MismatchError(
                f"{log.path} has {log.header.period:g} s a step, and the policy {about.period:g}. Record with that."
            )
        if len(log) < 2:
            raise TrainingError(f"{log.path} holds no drive. Leave it out.")
        cues = Cues(senses_of(log, about.calibration))
        recordings.append(Recording(number, log, about.calibration, cues, arena_map.facts.gauges))
    result = revised(arena_map, recordings, agent.settings.places.names, about.arrival)
    assert result.arena_map
    arrays, facts = result.arena_map.stored()
    notes = [note for note in about.report.notes if not note.startswith((CHANGES, NAMED_PLACES))] + result.notes
    lacks = [lack for lack in about.report.shortcomings if not lack.startswith(_IN_UPDATE)]
    lacks += [_IN_UPDATE + lack for lack in result.shortcomings]
    report = replace(about.report, notes=tuple(notes), shortcomings=tuple(lacks))
    about = replace(about, logs=about.logs + references(loaded), facts=about.facts | facts, report=report)
    return Policy(about, agent.policy.arrays | arrays)


def listed(given: Any) -> list[Any]:
    """Where several logs or policies may be given, one may stand alone."""
    is_one = isinstance(given, str | Log) or not isinstance(given, Iterable) or hasattr(given, "columns")  # or a table
    return [given] if is_one else list(given)


def check_arena(kind: type[Agent], arena: Source | Arena | None) -> None:
    if arena and not kind.own_task:
        raise SettingsError(f"{kind.name} needs no plan of the arena. A simulated one goes in the port.")


def settings_from(logs: Sequence[Log], settings: Settings) -> Settings:
    """With the logs' period. A policy never drives faster than the robot was recorded at."""
    period = logs[0].header.period
    if "period" in settings.given and settings.period != period:
        raise MismatchError(
            f"{logs[0].path} has a period of {period:g} s, so its policy cannot follow period = {settings.period:g}. "
            "Leave that setting out, or record with it."
        )
    fastest = max(log.header.robot.top_speed * log.dialect.mm_per_second for log in logs)
    return replace(settings, period=period, top_speed=min(settings.top_speed, fastest))


def references(logs: Sequence[Log]) -> tuple[LogReference, ...]:
    return tuple(LogReference(name=Path(log.path).name, sha256=log.sha256(), steps=len(log)) for log in logs)


def note_arena(agent: Agent, source: Arena | str | None) -> None:
    """Keep a copy of the simulated arena, for `evaluate` to default to. A file that has gone since is no fault."""
    with contextlib.suppress(SettingsError):
        if isinstance(source, str) and (arena := load_arena(source)).goal == (agent.task.plan and agent.task.plan.goal):
            agent.metadata = replace(agent.metadata, arena=arena, arena_name=source)


def _floor_plan(source: Source | Arena, settings: Settings) -> Arena:
    plan = load_arena(source)
    if not settings.places.learn:
        raise SettingsError("With places.learn = false the policy has no map. Leave out that setting, or the plan.")
    if not (plan.corners and plan.walled):
        raise SettingsError("A plan needs outer walls to be a map. Give it a `size` or an `outline`, and walls.")
    return replace(plan, posts=[post for post in plan.posts if not post.speed])


def _stored_at(path: FilePath | None) -> Metadata | None:
    with contextlib.suppress(KheperaError):
        return read_policy(path).metadata if path and os.path.isfile(path) else None
    return None


def _recorded_arena(logs: Sequence[Log]) -> Arena | str | None:
    for log in reversed(logs):
        if log.header.plan:
            return log.header.plan
        if is_simulated(log.header.robot.port):
            return parse_sim_url(log.header.robot.port).arena
    return None
