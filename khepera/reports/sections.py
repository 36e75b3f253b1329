"""What the report says and draws of each log and each policy."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from khepera.agents.base import Agent
from khepera.agents.maps.paper import Paper
from khepera.agents.views import HasFlows, HasMaps, HasWinners
from khepera.evaluation.results import Evaluation
from khepera.logs.reader import Log
from khepera.navigation.map import text_of_zone
from khepera.reports import figures, log_figures, map_figures, policy_figures
from khepera.reports.paper_figures import paper_figures
from khepera.reports.player import player_data
from khepera.reports.progress import Curve, curves_of, episode_curves, episodes_of, progress_verdict
from khepera.reports.review import Review, Verdict, duration, sentence
from khepera.reports.scoreboard import policy_verdict
from khepera.tables import counted

_LEARNING, _DATA, _LEARNED = "Is it learning?", "What did it try?", "What did it learn?"
_PAPERS = "The figures of Genov et al."
FOLDED = "Inside its Kohonen maps"  # The page keeps this part shut until it is asked for.
_SAVED_ONLY = ""  # The player shows these better.
_EVENTS = {
    "reward": "reward mark",
    "punishment": "punishment mark",
    "place": "named place",
    "override": "safety override",
}
_LASTING = ("fault", "override")  # Steps in a row count as one.
_MAP_CAPTIONS = {
    "Map": "Each unit is the robot facing up, in the situation that it stands for. Neighbours should look alike.",
    "Policy": "The best action at each unit. Up is forward.",
    "Maximum Q": "The value of the best action at each unit. The colours go by rank, so the scale is uneven.",
    "Activity levels": "How often each unit wins.",
    "Successors of a state": "Where each action leads from one unit.",
    "Step histograms": "How far the winner moves in one step. On an ordered map it stays or goes to a neighbour.",
}


@dataclass
class Picture:
    question: str  # that it answers, which heads its part of the section
    title: str
    caption: str
    draw: Callable[[], Figure]
    has_coordinates: bool = False  # The page then shows those under the pointer.

    @cached_property
    def figure(self) -> Figure:
        return self.draw()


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
        questions = dict.fromkeys(picture.question for picture in self.pictures if picture.question)
        return {question: [one for one in self.pictures if one.question == question] for question in questions}


def log_section(name: str, review: Review, policy_name: str, facts: list[tuple[str, object]]) -> Section:
    log = review.log
    counts = {kind: _count(at, kind in _LASTING) for kind, at in review.events.items()}
    nouns = _EVENTS | ({"arrival": "lamp visit"} if review.counts_visits else {})
    happened = [
        counted(count, nouns.get(kind, kind)) for kind, count in counts.items() if count or kind in ("bump", "gap")
    ]
    about = f"{log.header.command}: {counted(len(log), 'step')} in {duration(log)}, {', '.join(happened)}"
    curves, verdicts = [], [review.verdict]
    if log.header.command == "learn":
        curves = curves_of(review)
        verdicts.insert(0, progress_verdict(review, curves))
    player = {
        "data": player_data(review),
        "counts": counts,
        "nouns": nouns,
        "path": review.path.source,
        "on_map": bool(review.path.plan and policy_figures.map_of(review.agent)),
        "light_falls": review.calibration.light_falls,
        "preferences": review.reasoning.preferences,
        "maps": list(review.reasoning.maps),
        "note": " ".join(_notes(review, policy_name)),
    }
    if review.rewards is not None:
        facts = [
            *facts,
            ("Reward", f"{np.nansum(review.rewards):,.1f} in all, by the task {review.settings.task.name}"),
        ]
    return Section(
        "Log", name, about, verdicts, facts, [*map(_curve_picture, curves), *_log_pictures(review)], player=player
    )


def _count(happened: np.ndarray, lasting: bool) -> int:
    return int((happened & np.diff(happened, prepend=False) if lasting else happened).sum())


def _curve_picture(curve: Curve) -> Picture:
    return Picture(_LEARNING, curve.label.capitalize(), curve.caption, partial(log_figures.learning_figure, curve))


def _notes(review: Review, policy_name: str) -> Iterator[str]:
    if preferences := review.reasoning.preferences:
        yield f"The values are those of {policy_name}, which {review.tie}."
        if review.tie != "drove this log":
            yield "They show what it would do now, which need not be what the robot did."
        if (followed := len(preferences.values)) < len(review.log):
            yield f"It was followed for the first {followed:,} steps."
    elif review.driver:
        yield f"{policy_name} {review.tie}. The player cannot show what its method weighs at each step."
    if review.log.header.policy and not review.driver:
        yield "Add the policy that drove this log to the report, to see its rewards and why it chose each move."
    elif review.rewards is not None:
        yield f"Rewards are by the task {review.settings.task.name}."


def _log_pictures(review: Review) -> Iterator[Picture]:
    log = review.log
    if review.is_calibrated and len(review.usable) and not review.task.plan:
        for sense in ("obstacles", "light") if log.header.has_light else ("obstacles",):
            caption = "The steps that tried each move in each situation. A policy cannot judge what was never tried."
            counts, labels = log_figures.coverage(review, of_light := sense == "light")
            if counts.any():
                draw = partial(log_figures.coverage_figure, counts, labels, of_light)
                yield Picture(_DATA, f"Coverage of {sense}", caption, draw)
    yield Picture(_SAVED_ONLY, "Sensor traces", "", partial(log_figures.trace_figure, log))
    yield Picture(_SAVED_ONLY, "Path", "", partial(log_figures.path_figure, log, review.path))
    if review.rewards is not None:
        yield Picture(_SAVED_ONLY, "Rewards", "", partial(log_figures.reward_figure, log, review.rewards))
    if len(log) > 1:
        yield Picture(_SAVED_ONLY, "Loop timing and gaps", "", partial(log_figures.timing_figure, log))


def policy_section(
    name: str, agent: Agent, evaluation: Evaluation, facts: list[tuple[str, object]], logs: list[Log]
) -> Section:
    """`logs` are those on the page. The policy's episodes are drawn only if none of them has the same."""
    about = agent.metadata
    verdict = policy_verdict(evaluation, tuple(map(sentence, about.report.shortcomings)))
    line = f"{about.method} for {about.task}, scored in {evaluation.arena_name}"
    facts = [(label, value) for label, value in facts if label != "Lacking"]
    is_drawn = any(episodes_of(log) == list(about.report.episodes) for log in logs)
    curves = episode_curves(about.report.episodes, about.period) if agent.task.seeks_lamp and not is_drawn else []
    pictures = [*_learned_pictures(agent, evaluation), *map(_curve_picture, curves)]
    if isinstance(agent, Paper):
        pictures += [Picture(_PAPERS, *figure) for figure in paper_figures(agent, evaluation)]
    else:
        pictures += _map_pictures(agent)
    return Section("Policy", name, line, [verdict], facts, pictures, agent.describe())


def _learned_pictures(agent: Agent, evaluation: Evaluation) -> Iterator[Picture]:
    arena, trials, arena_map = evaluation.arena, evaluation.trials, policy_figures.map_of(agent)
    if arena_map:
        named = ({"lamp": arena_map.facts.lamp} if arena_map.facts.lamp else {}) | arena_map.facts.names
        caption = "The arena as it learned it. `run --to X,Y` takes these coordinates."
        caption += "".join(f" “{name}” is at {x:.0f},{y:.0f}." for name, (x, y) in named.items())
        caption += "".join(f" It keeps out of {text_of_zone(zone)}." for zone in arena_map.facts.keep_out)
        yield Picture(
            _LEARNED, "Floor plan", caption, partial(policy_figures.learned_map_figure, arena_map), has_coordinates=True
        )
    if arena.maze and trials.branches is not None:
        caption = "Each simulated trial has the colour of the cue that was lit at its start."
        yield Picture(_LEARNED, "Cues and arms", caption, partial(policy_figures.cue_figure, arena, trials))
    if isinstance(agent, HasFlows):
        for number, flow in enumerate(agent.flows(), 1):
            draw = partial(policy_figures.flow_figure, agent.metadata.plan or arena, [flow])
            yield Picture(_LEARNED, f"Module {number}", "From each cell, the move that this module values most.", draw)
    if isinstance(agent, HasWinners):
        caption = "The agent that has its way in each situation that was met, when the robot has not just turned."
        yield Picture(_LEARNED, "Who wins", caption, partial(policy_figures.winners_figure, agent.winners()))
    if not (agent.own_task or policy_figures.steers_by_map(agent)):
        caption = "Its first move from a standstill, given made-up readings of one obstacle and a lamp. Up is forward."
        yield Picture(_LEARNED, "Reactions", caption, partial(policy_figures.reaction_figure, agent))
    caption = f"In {evaluation.arena_name}: the first {len(trials.paths)} simulated trials, by how they ended."
    scaled = not arena_map or arena == arena_map.plan()
    caption += " It has no scale, since `run --to` takes the floor plan's coordinates, which differ." * (not scaled)
    radius = evaluation.radius if agent.task.seeks_lamp else None
    yield Picture(_LEARNED, "Trajectories", caption, partial(figures.trajectory_figure, arena, trials, radius, scaled))


def _map_pictures(agent: Agent) -> Iterator[Picture]:
    """The figures of Genov et al. The first two say most, unless the policy steers by a floor plan."""
    actions, handedness = agent.actions, agent.metadata.calibration.handedness
    drawers: tuple[Callable[..., Figure], ...] = (
        partial(map_figures.map_figure, agent),
        partial(map_figures.arrow_figure, actions=actions, handedness=handedness),
        map_figures.maximum_q_figure,
        map_figures.activity_figure,
        partial(map_figures.successor_figure, actions=actions, handedness=handedness),
        map_figures.step_histogram_figure,
    )
    views = agent.map_views() if isinstance(agent, HasMaps) else []
    for view in views:
        for number, ((title, caption), draw) in enumerate(zip(_MAP_CAPTIONS.items(), drawers, strict=True)):
            question = _LEARNED if number < 2 and not policy_figures.steers_by_map(agent) else FOLDED
            yield Picture(
                question, title + f" ({view.title.lower()})" * (len(views) > 1), caption, partial(draw, [view])
            )
