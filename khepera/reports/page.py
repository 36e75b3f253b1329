"""What the report says and draws of each log and each policy, and the page that holds it."""

import io
import itertools
import re
import warnings
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import jinja2
import numpy as np
from markupsafe import Markup
from matplotlib import rc_context
from matplotlib.figure import Figure

from khepera.agents.base import Agent
from khepera.agents.maps.paper import Paper
from khepera.agents.policy import Policy
from khepera.agents.views import HasFlows, HasMaps, HasWinners
from khepera.evaluation.results import Evaluation
from khepera.evaluation.twins import learned_map
from khepera.logs.reader import Log
from khepera.navigation.map import text_of_zone
from khepera.reports import figures, log_figures, policy_figures, verdicts
from khepera.reports.facts import fact_rows, log_facts, policy_facts
from khepera.reports.following import steers_by_map
from khepera.reports.kohonen_figures import FIGURES, paper_figures
from khepera.reports.player import player_data
from khepera.reports.review import DROVE, Review, episodes_of, explainer_of
from khepera.reports.verdicts import Curve, Scoreboard, Verdict
from khepera.settings import Settings
from khepera.tables import counted, percent

_LEARNING, _DATA, _LEARNED = "Is it learning?", "What did it try?", "What did it learn?"
_FOLDED = "Inside its Kohonen maps"  # The page keeps this part shut until it is asked for.
_EVENTS = {"reward": "reward mark", "punishment": "punishment mark", "place": "named place"}
_LASTING = ("fault", "override")  # Steps in a row count as one.
_RASTER_DPI = 200  # for the few parts that are images


class Picture(NamedTuple):
    question: str  # that it answers, which heads its part of the section
    title: str
    caption: str
    figure: Figure


@dataclass
class Section:
    kind: str
    name: str
    about: str  # one line
    verdicts: list[Verdict]
    facts: list[tuple[str, object]]
    pictures: list[Picture] = field(default_factory=list)
    rules: list[str] = field(default_factory=list)
    player: dict[str, Any] | None = None

    @property
    def parts(self) -> dict[str, list[Picture]]:
        questions = dict.fromkeys(picture.question for picture in self.pictures)
        return {question: [one for one in self.pictures if one.question == question] for question in questions}


def log_section(
    name: str, log: Log, policies: dict[str, Policy], agents: dict[str, Agent], settings: Settings | None = None
) -> Section:
    """One of the `policies` on the page may explain the log. Their `agents` have the same names."""
    facts, (policy_name, role) = fact_rows(log_facts(log)), explainer_of(log, policies)
    if not len(log):
        return Section("Log", name, f"{log.header.command}: no steps", [Verdict("poor", "The log is empty")], facts)
    review = Review(log, agents.get(policy_name), role, settings)
    begun = {kind: at & np.diff(at, prepend=False) if kind in _LASTING else at for kind, at in review.events.items()}
    counts = {kind: int(at.sum()) for kind, at in begun.items()}
    nouns = _EVENTS | {"override": "safety override", "arrival": "lamp visit" if review.counts_visits else "arrival"}
    happened = [counted(n, nouns.get(kind, kind)) for kind, n in counts.items() if n or kind in ("bump", "gap")]
    about = f"{log.header.command}: {counted(len(log), 'step')} in {verdicts.duration(log)}, {', '.join(happened)}"
    section = Section("Log", name, about, [verdicts.log_verdict(review)], facts)
    if log.header.command == "learn":
        section.verdicts.insert(0, verdicts.progress_verdict(review, curves := verdicts.curves_of(review)))
        section.pictures += map(_curve_picture, curves)
    if review.is_calibrated and len(review.usable) and not review.task.plan:
        for sense in ("obstacles", "light") if log.header.has_light else ("obstacles",):
            caption = "The steps that tried each move in each situation. A policy cannot judge what was never tried."
            tried, labels = log_figures.coverage(review, of_light := sense == "light")
            if tried.any():
                figure = log_figures.coverage_figure(tried, labels, of_light)
                section.pictures.append(Picture(_DATA, f"Coverage of {sense}", caption, figure))
    if review.rewards is not None:
        facts.append(("Reward", f"{np.nansum(review.rewards):,.1f} in all, by the task {review.settings.task.name}"))
    section.player = {"review": review, "data": player_data(review), "counts": counts, "nouns": nouns}
    on_map, note = bool(review.path.plan and learned_map(review.agent)), " ".join(_notes(review, policy_name))
    section.player |= {"on_map": on_map, "note": note}
    return section


def _curve_picture(curve: Curve) -> Picture:
    return Picture(_LEARNING, curve.label.capitalize(), curve.caption, log_figures.learning_figure(curve))


def _notes(review: Review, policy_name: str) -> Iterator[str]:
    if preferences := review.reasoning.preferences:
        yield f"The values are those of {policy_name}, which {review.role}."
        if review.role != DROVE:
            yield "They show what it would do now, which need not be what the robot did."
        if (followed := len(preferences.values)) < len(review.log):
            yield f"It was followed for the first {followed:,} steps."
    elif review.driver:
        yield f"{policy_name} {review.role}. The player cannot show what its method weighs at each step."
    if review.log.header.policy and not review.driver:
        yield "Add the policy that drove this log to the report, to see its rewards and why it chose each move."
    elif review.rewards is not None:
        yield f"Rewards are by the task {review.settings.task.name}."


def policy_section(name: str, policy: Policy, agent: Agent, evaluation: Evaluation | None, logs: list[Log]) -> Section:
    """`logs` are those on the page. The policy's episodes are drawn only if none of them has the same."""
    about = agent.metadata
    verdict = verdicts.policy_verdict(evaluation, about.report.shortcomings)
    line = f"{about.method} for {about.task}" + (f", scored in {evaluation.arena_name}" if evaluation else "")
    pictures = [Picture(_LEARNED, *picture) for picture in _learned(agent, evaluation)]
    if agent.task.seeks_lamp and not any(episodes_of(log) == list(about.report.episodes) for log in logs):
        pictures += map(_curve_picture, verdicts.episode_curves(about.report.episodes, about.period))
    if isinstance(agent, Paper) and evaluation:
        pictures += [Picture("The figures of Genov et al.", *one) for one in paper_figures(agent, evaluation)]
    elif isinstance(agent, HasMaps):
        views, in_view = agent.map_views(), 0 if steers_by_map(agent) else 2
        for view, (number, (title, (draw, caption))) in itertools.product(views, enumerate(FIGURES.items())):
            title += f" ({view.title.lower()})" * (len(views) > 1)
            pictures.append(Picture(_LEARNED if number < in_view else _FOLDED, title, caption, draw(agent, view)))
    facts = [row for row in fact_rows(policy_facts(policy, [])) if row[0] != "Lacking"]  # The verdict has those.
    return Section("Policy", name, line, [verdict], facts, pictures, agent.describe())


def _learned(agent: Agent, evaluation: Evaluation | None) -> Iterator[tuple[str, str, Figure]]:
    if arena_map := learned_map(agent):
        named = ({"lamp": arena_map.facts.lamp} if arena_map.facts.lamp else {}) | arena_map.facts.names
        caption = "The arena as it learned it. `run --to X,Y` takes these coordinates."
        caption += "".join(f" “{name}” is at {x:.0f},{y:.0f}." for name, (x, y) in named.items())
        caption += "".join(f" It keeps out of {text_of_zone(zone)}." for zone in arena_map.facts.keep_out)
        yield "Floor plan", caption, policy_figures.learned_map_figure(arena_map)
    if not evaluation:
        return
    arena, trials = evaluation.arena, evaluation.trials
    if arena.maze and trials.branches is not None:
        caption = "Each simulated trial has the colour of the cue that was lit at its start."
        yield "Cues and arms", caption, policy_figures.cue_figure(arena, trials)
    for number, flow in enumerate(agent.flows() if isinstance(agent, HasFlows) else (), 1):
        caption = "From each cell, the move that this module values most."
        yield f"Module {number}", caption, policy_figures.flow_figure(agent.metadata.plan or arena, [flow])
    if isinstance(agent, HasWinners):
        caption = "The agent that has its way in each situation that was met, when the robot has not just turned."
        yield "Who wins", caption, policy_figures.winners_figure(agent.winners())
    if not (agent.own_task or steers_by_map(agent) or evaluation.to):
        caption = "Its first move from a standstill, given made-up readings of one obstacle and a lamp. Up is forward."
        yield "Reactions", caption, policy_figures.reaction_figure(agent)
    caption = f"In {evaluation.arena_name}: the first {len(trials.paths)} simulated trials, by how they ended."
    scaled = not arena_map or arena == arena_map.plan()
    caption += " It has no scale, since `run --to` takes the floor plan's coordinates, which differ." * (not scaled)
    radius = evaluation.radius if agent.task.seeks_lamp else None
    yield "Trajectories", caption, figures.trajectory_figure(arena, trials, radius, scaled)


def save_figures(sections: list[Section], folder: Path, ending: str) -> None:
    """With still versions of what the players show."""
    for number, section in enumerate(sections, 1):
        stills = log_figures.stills(section.player["review"]) if section.player else ()
        for title, figure in (*((picture.title, picture.figure) for picture in section.pictures), *stills):
            words = re.findall(r"\w+", f"{number} {section.kind} {title}".lower())
            figures.save(figure, folder / f"{'-'.join(words)}.{ending}")


def _svg(figure: Figure) -> Markup:
    """Its text stays text, and takes the page's colours."""
    with rc_context({"svg.fonttype": "none"}), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")  # The browser draws the letters, with its own fonts.
        if layout := figure.get_layout_engine():  # Once, where `savefig` would draw all twice.
            layout.execute(figure)
            figure.set_layout_engine(None)
        figure.savefig(file := io.StringIO(), format="svg", dpi=_RASTER_DPI, transparent=True)
    svg = file.getvalue().replace("stroke: #000000", "stroke: currentColor")
    return Markup(re.sub(r"^.*?(?=<svg)|<metadata>.*?</metadata>", "", svg, flags=re.DOTALL))


def _with_code(words: str) -> Markup:
    """Shows what stands between backticks as code."""
    return Markup(re.sub(r"`([^`]+)`", r"<code>\1</code>", str(Markup.escape(words))))


def render(sections: list[Section], scoreboards: list[Scoreboard], note: str) -> bytes:
    loader = jinja2.FileSystemLoader(Path(__file__).parent)
    templates = jinja2.Environment(loader=loader, autoescape=True, trim_blocks=True, lstrip_blocks=True)
    templates.filters |= {"svg": _svg, "code": _with_code, "percent": percent}
    page = templates.get_template("page.html").render(
        sections=sections, scoreboards=scoreboards, note=note, folded=_FOLDED
    )
    return page.encode(errors="replace")
