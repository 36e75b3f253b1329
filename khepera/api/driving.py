"""The jobs that move a robot without a policy: `collect`, `teleop`, and `drive` for a controller of your own."""

import secrets

from msgspec.structs import replace

from khepera.agents.teleop import Teleop
from khepera.api.connecting import connect
from khepera.files import FilePath
from khepera.logs.reader import log_of
from khepera.navigation.exploring.explorer import Explorer
from khepera.robot.dialects import Dialect
from khepera.runtime.controller import Controller
from khepera.runtime.session import Connection, Session
from khepera.runtime.summary import Summary
from khepera.settings import Settings

_FEWEST_TO_COVER = 1000  # steps. A shorter log would be one lap of the walls, which teaches the reflexes too little.


def collect(
    port: str | Connection,
    out: FilePath,
    *,
    steps: int | None = None,
    seed: int | None = None,
    settings: Settings | None = None,
) -> Summary:
    """Explore and record a log, until the map is whole or for so many `steps`. If it gives up, there is a `reason`.

    Without a seed, a new one is drawn and recorded.
    """
    seed = secrets.randbelow(1 << 31) if seed is None else seed
    with connect(port, settings, out) as session:
        session.settle_period()
        if steps is None and _is_for_a_map(session.settings):
            return _explore_until_whole(session, str(out), seed)
        steps = session.settings.collect.steps if steps is None else steps
        explorer = explorer_for(steps, session.dialect, session.settings, seed)
        return session.run(explorer, steps, command="collect", seed=seed)


def _is_for_a_map(settings: Settings) -> bool:
    """Other methods, tasks and explorers have no use for a map, or none that tells when they have had enough."""
    chosen = settings.method, settings.collect.explorer, settings.task.goal, settings.task.reward_from
    is_usual = chosen == ("kohonen", "covering", "lamp", "sensors")
    return is_usual and settings.places.learn and "collect.steps" not in settings.given


def _explore_until_whole(session: Session, path: str, seed: int) -> Summary:
    """Mapping takes longer than a step, so the robot stands for it. That also lets a seed give the same log again."""
    from khepera.navigation.exploring.mapping_explorer import MappingExplorer  # It brings in SciPy.

    explorer = MappingExplorer(session.dialect, session.settings, seed)
    with session.loop(explorer, None, command="collect", seed=seed) as (loop, summary):
        loop.kept = []
        while not explorer.outcome:
            loop.run(until=lambda: summary.steps >= explorer.mapping_due)
            if summary.outcome:
                return summary
            loop.stand()
            explorer.take_stock(log_of(path, session.header, iter(loop.kept)))
            loop.go_on(session.expectations)
        summary.outcome, summary.reason = explorer.outcome, explorer.reason
    return summary


def teleop(
    port: Connection, *, steps: int | None = None, log: FilePath | None = None, settings: Settings | None = None
) -> Summary:
    """Drive by the connection's keys. The wheels stop when no key is held."""
    with connect(port, settings, log) as session:
        return session.run(Teleop(session.settle_period(), session.top_speed), steps, command="teleop")


def drive(
    controller: Controller,
    port: str | Connection,
    *,
    steps: int | None = None,
    log: FilePath | None = None,
    settings: Settings | None = None,
) -> Summary:
    """Run any controller on the loop."""
    with connect(port, settings, log) as session:
        session.settle_period()
        return session.run(controller, steps, command="drive")


def explorer_for(steps: int, dialect: Dialect, settings: Settings, seed: int) -> Controller:
    covers = steps >= _FEWEST_TO_COVER or "collect.explorer" in settings.given
    return (Explorer if covers else wanderer)(dialect, settings, seed)


def wanderer(dialect: Dialect, settings: Settings, seed: int) -> Explorer:
    """The random walk alone. As a reset it leaves the robot anywhere, and does not seek out where it has not been."""
    if settings.collect.explorer == "covering":
        settings = replace(settings, collect=replace(settings.collect, explorer="held"))
    return Explorer(dialect, settings, seed)
