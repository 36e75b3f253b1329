"""`train --from`: a policy with its map brought up to date. Its reflexes and its calibration stay as they are."""

from collections.abc import Sequence

from msgspec.structs import replace

from khepera.agents.places.agent import Kohonen
from khepera.agents.policy import Policy
from khepera.errors import MismatchError, TrainingError
from khepera.logs.reader import Log
from khepera.navigation.map import senses_of
from khepera.navigation.mapping import NAMED_PLACES
from khepera.navigation.recordings import Recording
from khepera.navigation.revising import CHANGES, revised
from khepera.perception.senses import Cues

_IN_UPDATE = "in the last update, "


def updated(agent: Kohonen, logs: Sequence[Log]) -> Policy:
    """The logs are the last of those that the agent's metadata lists."""
    about, arena_map = agent.metadata, agent.mapped("be brought up to date")
    recordings = []
    for number, log in enumerate(logs, len(about.logs) - len(logs)):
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
    return Policy(replace(about, facts=about.facts | facts, report=report), agent.policy.arrays | arrays)
