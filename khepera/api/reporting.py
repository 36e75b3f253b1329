"""One self-contained HTML page for logs, policies or both."""

import contextlib
import os
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

import numpy as np
from msgspec.structs import replace

from khepera.agents.base import Agent
from khepera.agents.interface import Observations, State
from khepera.agents.loading import load_agent, load_policy
from khepera.agents.places.agent import Kohonen
from khepera.agents.policy import Policy, TrainingReport
from khepera.agents.registry import BASELINES, is_in_file
from khepera.api.evaluating import evaluate
from khepera.api.inspecting import log_facts, policy_facts
from khepera.api.online_learning import Learned
from khepera.errors import FileError, KheperaError, wrong_kind
from khepera.evaluation.results import Evaluation
from khepera.evaluation.twins import arena_for
from khepera.files import REPORT, FilePath, check_output, kind_of, make_folder, replacing, same_file
from khepera.logs.reader import Log, load_log
from khepera.perception.observation import in_radians
from khepera.reports import figures, page, text
from khepera.reports.review import Review, Tie, Verdict
from khepera.reports.scoreboard import Entry, Scoreboard
from khepera.reports.sections import Section, log_section, policy_section
from khepera.settings import Arena, Settings, Source, load_arena, load_settings
from khepera.tables import Tabular

MAX_FILES = 50  # Each adds up to a megabyte of pictures.
_FOR_TRIALS = ("model", "robot.", "top_speed")
_USUAL_ARENA = "posts"  # for a policy that knows none
_RUN_IN = 40  # steps before an arrival, in which there was light even if it is dark under the lamp

Subject = FilePath | Log | Policy | Agent


class _RandomActions(Agent):
    """What knowing nothing scores."""

    def act(self, observations: Observations, state: State) -> np.ndarray:
        return self.random.choice(self.actions, len(observations.speeds))


def report(
    files: Subject | Learned | Sequence[Subject | Learned],
    out: FilePath,
    *,
    figures_folder: FilePath | None = None,
    figure_format: str = "png",
    note: str = "",
    arena: Source | Arena | None = None,
    settings: Settings | None = None,
) -> None:
    """Write a page about logs and policies, or their files, to `out`.

    If a folder is given, each figure is also saved there as PNG, SVG or PDF. Policies are scored in `arena`, or else
    each in its own.
    """
    subjects = list(_subjects(files))
    _check(subjects, out)
    settings = for_policies = settings or load_settings()
    names, loaded = _names(subjects), [_loaded(subject, settings) for subject in subjects]
    if logs := [
        one for one in loaded if isinstance(one, Log)
    ]:  # The task is then the one by which the logs are judged.
        for_policies = replace(settings, given=tuple(key for key in settings.given if key.startswith(_FOR_TRIALS)))
    policies = {name: one for name, one in zip(names, loaded, strict=True) if not isinstance(one, Log)}
    agents = {name: load_agent(policy, for_policies) for name, policy in policies.items()}
    for name, subject in zip(names, subjects, strict=True):
        if isinstance(subject, str) and _is_name(subject):
            agents[name] = _on_equal_terms(subject, agents[name], list(agents.values()), for_policies)
    scores = _evaluations(agents, arena, for_policies)
    sections = [
        _log_section(name, one, policies, settings)
        if isinstance(one, Log)
        else policy_section(
            name, agents[name], scores[name], text.fact_rows(policy_facts(_policy(one), with_rules=False)), logs
        )
        for name, one in zip(names, loaded, strict=True)
    ]
    if figures_folder is not None:
        folder = make_folder(figures_folder)
        for number, section in enumerate(sections, 1):
            for picture in section.pictures:
                words = re.findall(r"\w+", f"{number} {section.kind} {picture.title}".lower())
                figures.save(picture.figure, folder / f"{'-'.join(words)}.{figure_format}")
    html = page.render(sections, _scoreboards(names, agents, scores, for_policies), note)
    with replacing(out, kind=REPORT) as file:
        file.write(html)


def _subjects(given: object) -> Iterator[Subject]:
    if isinstance(given, str | os.PathLike | Log | Policy | Agent):
        yield given
    elif isinstance(given, Learned):
        yield from (one for one in (given.log, given.policy) if one is not None)
    elif isinstance(given, Iterable) and not isinstance(given, Tabular):
        for one in given:
            yield from _subjects(one)
    else:
        raise wrong_kind(given, "a log, a policy or their files. `khepera.plot` draws other results")


def _check(subjects: list[Subject], out: FilePath) -> None:
    if not 1 <= len(subjects) <= MAX_FILES:
        raise FileError(f"A report takes 1 to {MAX_FILES} files, not {len(subjects)}.")
    check_output(out, REPORT)
    if any(same_file(path, out) for path in map(_path, subjects) if path):
        raise FileError(f"{out} is one of the files to report on. Choose another name for the page.")


def _path(subject: Subject) -> FilePath:
    return subject.path if isinstance(subject, Log) else subject if isinstance(subject, str | os.PathLike) else ""


def _policy(subject: Policy | Agent) -> Policy:
    return subject if isinstance(subject, Policy) else subject.policy


def _is_name(subject: FilePath) -> bool:
    return not os.path.isfile(subject) and (subject in BASELINES or is_in_file(subject))


def _loaded(subject: Subject, settings: Settings) -> Log | Policy | Agent:
    if isinstance(subject, Log | Policy | Agent):
        return subject
    if _is_name(subject):
        return load_agent(subject, settings)
    return load_policy(subject) if kind_of(subject) == "policy" else load_log(subject)


def _names(subjects: list[Subject]) -> list[str]:
    """As few of each path's last parts as tell it from the others, and a number where none do."""
    paths = [
        (f"{_policy(one).metadata.method} policy",)
        if isinstance(one, Policy | Agent)
        else Path(os.path.abspath(_path(one) or "log")).parts
        for one in subjects
    ]
    names, seen = [], Counter[tuple[str, ...]]()
    for path in paths:
        depth = 1
        while any(other != path and other[-depth:] == path[-depth:] for other in paths):
            depth += 1
        seen[path] += 1
        names.append(str(Path(*path[-depth:])) + f" ({seen[path]})" * (paths.count(path) > 1))
    return names


def _on_equal_terms(name: str, agent: Agent, others: list[Agent], settings: Settings) -> Agent:
    """A controller that was only named gets the robot and the arena of the first trained policy with its goal."""
    hosts = [one for one in others if one.metadata.report.transitions and one.metadata.goal == agent.metadata.goal]
    if not hosts or agent.own_task or agent.metadata.report.transitions:
        return agent
    host, about = hosts[0], hosts[0].metadata
    guest = load_agent(name, replace(host.settings, agents=settings.agents, given=settings.given), host.dialect)
    arena, arena_name = arena_for(host, _USUAL_ARENA)
    twin = TrainingReport(transitions=about.report.transitions)  # The calibration then counts as a real robot's.
    shared = {field: getattr(about, field) for field in ("calibration", "top_speed", "arrival")}
    metadata = replace(guest.metadata, arena=arena, arena_name=arena_name, report=twin, **shared)
    return guest.with_policy(Policy(metadata, guest.arrays))


def _evaluations(agents: dict[str, Agent], arena: Source | Arena | None, settings: Settings) -> dict[str, Evaluation]:
    """A maze or a route keeps its own arena where the given one is for the other policies on the page."""
    goal = load_arena(arena).goal if arena else None
    suited = [name for name, agent in agents.items() if not agent.own_task or agent.own_task.table == goal]
    scores = {}
    for name, agent in agents.items():
        given = arena if name in suited or not suited else None
        own = arena_for(agent, _USUAL_ARENA)
        is_own = own.name != _USUAL_ARENA and (own.arena.lamps or not agent.task.needs_light)
        scores[name] = evaluate(agent, given or (None if is_own else _USUAL_ARENA), settings=settings)
    return scores


def _scoreboards(
    names: list[str], agents: dict[str, Agent], scores: dict[str, Evaluation], settings: Settings
) -> list[Scoreboard]:
    boards: dict[str, Scoreboard] = {}
    for name, result in scores.items():
        about = agents[name].metadata
        contest = repr((result.arena, result.robot, about.goal))
        if contest not in boards:
            random = evaluate(_RandomActions(about), result.arena, settings=settings)
            boards[contest] = Scoreboard(random.score)
        boards[contest].entries.append(Entry(name, f"file{names.index(name) + 1}", about.method, about.task, result))
    return list(boards.values())


def _log_section(name: str, log: Log, policies: dict[str, Policy | Agent], settings: Settings) -> Section:
    facts = text.fact_rows(log_facts(log))
    if not len(log):
        return Section("Log", name, f"{log.header.command}: no steps", [Verdict("poor", "The log is empty")], facts)
    policy_name, tie = _explainer(log, {key: _policy(one) for key, one in policies.items()})
    agent = load_agent(policies[policy_name]) if policy_name else None
    if isinstance(agent, Kohonen) and tie == "drove this log":
        agent.start = log.header.start and in_radians(log.header.start)
        if log.header.to:
            with contextlib.suppress(KheperaError):  # A lamp may stand where no robot could.
                agent.go_to(log.header.to)
    return log_section(name, Review(log, agent, tie, settings), policy_name, facts)


def _explainer(log: Log, policies: dict[str, Policy]) -> tuple[str, Tie]:
    """The name of the policy that has most to do with a log, and what. Of equals, it is one with values to show."""
    header, digest = log.header, log.sha256() if policies and os.path.isfile(log.path) else None
    ties: list[tuple[int, str, Tie]] = [(0, "", "had no part in this log")]
    for name, policy in policies.items():
        about = policy.metadata
        names_it = any(reference.sha256 == digest for reference in about.logs)
        if policy.dialect is not log.dialect or about.period != header.period:
            continue
        if policy.fingerprint == header.policy:
            ties.append((6, name, "drove this log"))
        elif _was_learned_in(log, policy):
            beside = Path(log.path).name.startswith(f"{Path(name).stem}-learn")
            ties.append((4 + beside, name, "was learned in this log"))
        elif names_it:
            ties.append((2 + bool(about.report.maps), name, "was trained on this log"))
        elif about.report.maps and not header.plan:
            ties.append((1, name, "had no part in this log"))
    return max(ties, key=lambda tie: tie[0])[1:]


def _was_learned_in(log: Log, policy: Policy) -> bool:
    """A policy does not name that log, but has its seed, and its length or else arrived where the log is bright."""
    about, header = policy.metadata, log.header
    if header.command != "learn" or about.command == "train" or about.seed != header.seed:
        return False
    arrivals = [last for last, _, arrived in about.report.episodes if arrived]
    if about.goal != "lamp" or not arrivals:
        return about.report.transitions == len(log)
    levels = policy.senses().read(log.proximity, log.light, log.last_speeds).level
    rows = np.flatnonzero(np.isin(log.step, arrivals))  # Some lines may have been removed.
    bright = sum(levels[max(row - _RUN_IN, 0) : row + 1].max() > about.arrival / 2 for row in rows)
    return bool(bright >= 0.9 * len(arrivals))
