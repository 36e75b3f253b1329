"""`report` and `plot`: a web page about logs and policies, and the one figure that says most about a thing."""

import contextlib
import io
import os
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import cast

import numpy as np
from matplotlib.figure import Figure
from msgspec.structs import replace

from khepera.agents.base import Agent
from khepera.agents.interface import Observations, State
from khepera.agents.loading import Driver, load_agent, resolve, trained_policy
from khepera.agents.policy import Policy, TrainingReport
from khepera.api.evaluating import evaluate
from khepera.api.online_learning import Learned
from khepera.errors import FileError, MismatchError, wrong_kind
from khepera.evaluation.comparison import Comparison
from khepera.evaluation.results import Evaluation
from khepera.evaluation.trips import some_place
from khepera.evaluation.twins import NamedArena, arena_for, learned_map
from khepera.files import REPORT, FilePath, check_output, make_folder, replacing
from khepera.logs.reader import Log, is_log, load_log
from khepera.reports import page
from khepera.reports.comparison_figure import comparison_figure
from khepera.reports.figures import trajectory_figure
from khepera.reports.log_figures import trace_figure
from khepera.reports.policy_figures import policy_figure
from khepera.reports.verdicts import Entry, Scoreboard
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
    named = dict(zip(_names(subjects), subjects, strict=True))
    logs = {name: load_log(one) for name, one in named.items() if is_log(one)}
    sources = {name: resolve(cast(Driver, one)) for name, one in named.items() if name not in logs}
    # With a log on the page, a task that is given is the one by which that is judged.
    own = replace(settings, given=tuple(key for key in settings.given if key.startswith(_FOR_TRIALS) or not logs))
    agents = {name: load_agent(source, own) for name, source in sources.items()}
    policies = {name: trained_policy(source) or agents[name].policy for name, source in sources.items()}
    # A maze or a route keeps its own arena where the given one is for the other policies on the page.
    goal = load_arena(arena).goal if arena else None
    suited = [name for name, agent in agents.items() if not agent.own_task or agent.own_task.table == goal]
    sections, contests = [], defaultdict[str, list[Entry]](list)
    for number, name in enumerate(named, 1):
        if name in logs:
            sections.append(page.log_section(name, logs[name], policies, agents, settings))
            continue
        agent = agents[name] if trained_policy(sources[name]) else _on_equal_terms(sources[name], agents, own)
        result, about = _score(agent, arena if name in suited or not suited else None, own), agent.metadata
        sections.append(page.policy_section(name, policies[name], agent, result, list(logs.values())))
        if result:
            contest = repr((result.arena, result.robot, about.goal, result.to))
            contests[contest].append(Entry(name, f"file{number}", about, result))
    boards = []
    for entries in contests.values():
        *_, about, first = entries[0]
        random = None if first.to else _score(_RandomActions(about), first.arena, own)
        boards.append(Scoreboard(entries, random.score if random else None))
    if figures_folder is not None:
        page.save_figures(sections, make_folder(figures_folder), figure_format)
    html = page.render(sections, boards, note)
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


def _names(subjects: list[Subject]) -> list[str]:
    """Files of one name get the part of their paths that differs, and a number if that does not tell them apart."""
    paths, names = [], []
    for one in subjects:
        one = f"{one.metadata.method} policy" if isinstance(one, Policy | Agent) else one
        paths.append(Path(os.path.abspath(one.path or "log" if isinstance(one, Log) else one)))
    for number, path in enumerate(paths):
        shared = os.path.commonpath([other.parent for other in paths if other.name == path.name])
        twin = f" ({paths[: number + 1].count(path)})" * (paths.count(path) > 1)
        names.append(f"{path.relative_to(shared)}{twin}")
    return names


def _on_equal_terms(source: Driver, agents: dict[str, Agent], settings: Settings) -> Agent:
    """A controller that was only named gets the robot and the arena of the first trained policy with its goal."""
    guest = load_agent(source, settings)
    trained = [one for one in agents.values() if one.metadata.report.transitions]
    host = next((one for one in trained if one.metadata.goal == guest.metadata.goal), None)
    if not host or guest.own_task:
        return guest
    guest = load_agent(source, replace(host.settings, agents=settings.agents, given=settings.given), host.dialect)
    arena, arena_name = arena_for(host, _USUAL_ARENA)
    twin = TrainingReport(transitions=1)  # The calibration then counts as a real robot's.
    shared = {field: getattr(host.metadata, field) for field in ("calibration", "top_speed", "arrival")}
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


def plot(subject: Log | Driver | Learned | Evaluation | Comparison) -> Figure:
    """A log's readings, what a policy has learned, an evaluation's paths, or a comparison's scores.

    No window opens. A notebook shows the figure, and `savefig` writes it.
    """
    if is_log(subject):
        figure = trace_figure(load_log(subject))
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
