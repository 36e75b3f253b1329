"""`report` and `plot`: a web page about logs and policies, and the one figure that says most about a thing."""

import contextlib
import io
import os
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import TypeGuard, cast

import numpy as np
from matplotlib.figure import Figure
from msgspec.structs import replace

from khepera.agents.base import Agent
from khepera.agents.interface import Observations, State
from khepera.agents.loading import Driver, load_agent, resolve, trained_policy
from khepera.agents.places.agent import Kohonen
from khepera.agents.policy import Policy, TrainingReport
from khepera.agents.registry import BASELINES, is_in_file
from khepera.api.evaluating import evaluate
from khepera.api.inspecting import is_log, log_facts, policy_facts
from khepera.api.online_learning import Learned
from khepera.errors import FileError, KheperaError, MismatchError, wrong_kind
from khepera.evaluation.comparison import Comparison
from khepera.evaluation.results import Evaluation
from khepera.evaluation.trips import some_place
from khepera.evaluation.twins import NamedArena, arena_for, learned_map
from khepera.files import REPORT, FilePath, check_output, kind_of, make_folder, replacing, same_file
from khepera.logs.reader import Log, load_log
from khepera.perception.observation import in_radians
from khepera.reports import page, text
from khepera.reports.comparison_figure import comparison_figure
from khepera.reports.figures import trajectory_figure
from khepera.reports.log_figures import trace_figure
from khepera.reports.policy_figures import policy_figure
from khepera.reports.review import Review, Role, Verdict
from khepera.reports.verdicts import Entry, Scoreboard, episodes_of
from khepera.runtime.controller import Controller
from khepera.settings import Arena, Settings, Source, load_arena, load_settings
from khepera.tables import Tabular

MAX_FILES = 50  # Each adds up to a megabyte of pictures.
_FOR_TRIALS = ("model", "robot.", "top_speed")
_USUAL_ARENA = "posts"  # for a policy that knows none
_TRIALS, _TRIPS = 200, 50  # Without a lamp, the robot takes several times as long to find itself.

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
    subjects, settings = list(_subjects(files)), settings or load_settings()
    if not 1 <= len(subjects) <= MAX_FILES:
        raise FileError(f"A report takes 1 to {MAX_FILES} files, not {len(subjects)}.")
    check_output(out, REPORT)
    if any(same_file(path, out) for path in map(_path, subjects) if path):
        raise FileError(f"{out} is one of the files to report on. Choose another name for the page.")
    named = dict(zip(_names(subjects), subjects, strict=True))
    logs = {name: load_log(one) for name, one in named.items() if _is_no_policy(one)}
    # With a log on the page, a task that is given is the one by which that is judged.
    own = replace(settings, given=tuple(key for key in settings.given if key.startswith(_FOR_TRIALS) or not logs))
    sources = {name: resolve(cast(Driver, one)) for name, one in named.items() if name not in logs}
    agents = {name: load_agent(source, own) for name, source in sources.items()}
    policies = {name: source if trained_policy(source) else agents[name] for name, source in sources.items()}
    for name in (name for name, source in sources.items() if not trained_policy(source)):
        agents[name] = _on_equal_terms(sources[name], agents[name], list(agents.values()), own)
    # A maze or a route keeps its own arena where the given one is for the other policies on the page.
    goal = load_arena(arena).goal if arena else None
    suited = [name for name, agent in agents.items() if not agent.own_task or agent.own_task.table == goal]
    sections, boards = [], dict[str, Scoreboard]()
    for number, name in enumerate(named, 1):
        if name in logs:
            sections.append(_log_section(name, logs[name], policies, settings))
            continue
        agent, facts = agents[name], text.fact_rows(policy_facts(_policy(policies[name]), []))
        result, about = _score(agent, arena if name in suited or not suited else None, own), agent.metadata
        sections.append(page.policy_section(name, agent, result, facts, list(logs.values())))
        if result and (contest := repr((result.arena, result.robot, about.goal, result.to))) not in boards:
            random = None if result.to else _score(_RandomActions(about), result.arena, own)
            boards[contest] = Scoreboard(random.score if random else None)
        if result:
            boards[contest].entries.append(Entry(name, f"file{number}", about.method, about.task, result))
    if figures_folder is not None:
        page.save_figures(sections, make_folder(figures_folder), figure_format)
    html = page.render(sections, list(boards.values()), note)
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


def _path(subject: Subject) -> FilePath:
    return subject.path if isinstance(subject, Log) else subject if isinstance(subject, str | os.PathLike) else ""


def _policy(subject: Policy | Agent) -> Policy:
    return subject if isinstance(subject, Policy) else subject.policy


def _is_no_policy(subject: Subject) -> TypeGuard[Log | FilePath]:
    """Of a file that is neither, the reader of logs says what is wrong."""
    if isinstance(subject, Log | Policy | Agent):
        return isinstance(subject, Log)
    is_name = not os.path.isfile(subject) and (subject in BASELINES or is_in_file(subject))
    return not is_name and kind_of(subject) != "policy"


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


def _on_equal_terms(source: Driver, agent: Agent, others: list[Agent], settings: Settings) -> Agent:
    """A controller that was only named gets the robot and the arena of the first trained policy with its goal."""
    hosts = [one for one in others if one.metadata.report.transitions and one.metadata.goal == agent.metadata.goal]
    if not hosts or agent.own_task:
        return agent
    host, about = hosts[0], hosts[0].metadata
    guest = load_agent(source, replace(host.settings, agents=settings.agents, given=settings.given), host.dialect)
    arena, arena_name = arena_for(host, _USUAL_ARENA)
    twin = TrainingReport(transitions=about.report.transitions)  # The calibration then counts as a real robot's.
    shared = {field: getattr(about, field) for field in ("calibration", "top_speed", "arrival")}
    metadata = replace(guest.metadata, arena=arena, arena_name=arena_name, report=twin, **shared)
    return guest.with_policy(Policy(metadata, guest.arrays))


def _score(agent: Agent, arena: Source | Arena | None, settings: Settings) -> Evaluation | None:
    """A policy with a map but no lamp is for trips, so it is scored on those if it can make any."""
    place, arena_map = NamedArena.of(arena) if arena else arena_for(agent, _USUAL_ARENA), learned_map(agent)
    is_lit = place.arena.lamps and (arena or not arena_map or agent.metadata.calibration.saw_light)
    if is_lit or not agent.task.needs_light:
        return evaluate(agent, place, trials=_TRIALS, settings=settings)
    if not arena_map:
        return evaluate(agent, arena or _USUAL_ARENA, trials=_TRIALS, settings=settings)
    with contextlib.suppress(MismatchError):
        return evaluate(agent, place, to=[some_place(arena_map)], trials=_TRIPS, settings=settings)
    return None


def _log_section(name: str, log: Log, policies: dict[str, Policy | Agent], settings: Settings) -> page.Section:
    facts = text.fact_rows(log_facts(log))
    if not len(log):
        return page.Section(
            "Log", name, f"{log.header.command}: no steps", [Verdict("poor", "The log is empty")], facts
        )
    policy_name, role = _explainer(log, {key: _policy(one) for key, one in policies.items()})
    agent = load_agent(policies[policy_name]) if policy_name else None
    if isinstance(agent, Kohonen) and role == "drove this log":
        agent.start = log.header.start and in_radians(log.header.start)
        if log.header.to:
            with contextlib.suppress(KheperaError):  # A lamp may stand where no robot could.
                agent.go_to(log.header.to)
    return page.log_section(name, Review(log, agent, role, settings), policy_name, facts)


def _explainer(log: Log, policies: dict[str, Policy]) -> tuple[str, Role]:
    """The name of the policy that has most to do with a log, and what. Of equals, it is one with values to show."""
    header, digest = log.header, log.sha256() if policies and os.path.isfile(log.path) else None
    roles: list[tuple[int, str, Role]] = [(0, "", "had no part in this log")]
    for name, policy in policies.items():
        about = policy.metadata
        names_it = any(reference.sha256 == digest for reference in about.logs)
        if policy.dialect is not log.dialect or about.period != header.period:
            continue
        if policy.fingerprint == header.policy:
            roles.append((6, name, "drove this log"))
        elif _was_learned_in(log, policy):
            beside = Path(log.path).name.startswith(f"{Path(name).stem}-learn")
            roles.append((4 + beside, name, "was learned in this log"))
        elif names_it:
            roles.append((2 + bool(about.report.maps), name, "was trained on this log"))
        elif about.report.maps and not header.plan:
            roles.append((1, name, "had no part in this log"))
    return max(roles, key=lambda role: role[0])[1:]


def _was_learned_in(log: Log, policy: Policy) -> bool:
    """A policy does not name that log, but has its seed, and its episodes or else its length."""
    about, header = policy.metadata, log.header
    if header.command != "learn" or about.command == "train" or about.seed != header.seed:
        return False
    return set(episodes_of(log)) <= set(about.report.episodes) if log.episodes else about.report.transitions == len(log)


def plot(subject: Log | Driver | Learned | Evaluation | Comparison) -> Figure:
    """A log's readings, what a policy has learned, an evaluation's paths, or a comparison's scores.

    No window opens. A notebook shows the figure, and `savefig` writes it.
    """
    if is_log(subject):
        figure = trace_figure(load_log(cast(Log, subject)))
    elif isinstance(subject, Comparison):
        figure = comparison_figure(subject)
    elif isinstance(subject, Evaluation):
        figure = trajectory_figure(subject.arena, subject.trials, subject.radius)
    elif not (isinstance(subject, str | os.PathLike | Policy | Agent | Controller | Learned) or callable(subject)):
        raise wrong_kind(subject, "a log, a policy, or the result of `learn`, `evaluate` or `compare`")
    else:
        figure = policy_figure(load_agent(cast(Driver, subject)))

    def as_png() -> bytes:
        figure.savefig(picture := io.BytesIO(), format="png")
        return picture.getvalue()

    vars(figure)["_repr_png_"] = as_png  # By itself, IPython draws figures only once pyplot has made one.
    return figure
