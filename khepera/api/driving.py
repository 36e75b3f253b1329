"""The jobs that move a robot: `collect`, `run`, `teleop`, and `drive` for a controller of your own."""

import secrets
from collections.abc import Sequence
from typing import TYPE_CHECKING

from msgspec.structs import replace

from khepera.agents.teleop import Teleop
from khepera.api.connecting import connect, settings_for
from khepera.errors import MismatchError
from khepera.files import FilePath
from khepera.logs.reader import log_of
from khepera.navigation.exploring.explorer import Explorer
from khepera.perception.observation import in_radians
from khepera.robot.dialects import Dialect
from khepera.runtime.controller import Controller
from khepera.runtime.session import Connection, Session
from khepera.runtime.summary import FINISHED, TIMED_OUT, Summary
from khepera.runtime.supervisor import Expectations
from khepera.settings import Settings

if TYPE_CHECKING:
    from khepera.agents.loading import Driver
    from khepera.navigation.map import Place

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


def run(
    policy: "Driver",
    port: str | Connection,
    *,
    steps: int | None = None,
    log: FilePath | None = None,
    keep_going: bool = False,
    to: "Place | Sequence[Place]" = (),
    start: "Place | None" = None,
    settings: Settings | None = None,
) -> Summary:
    """Drive by a policy until it arrives. The result's `outcome` is then "arrived"; a failure has a `reason`.

    `to` sends it to a place on its map instead: a name, or (x, y) in mm. A list of places makes a tour.
    `start` tells it where on the map it is: (x, y, degrees).
    """
    # These bring in Numba, which the other jobs here can do without.
    from khepera.agents.loading import load_agent, resolve, trained_policy
    from khepera.agents.places.agent import Kohonen
    from khepera.agents.places.pilot import checked_start, map_of
    from khepera.agents.runner import AgentController
    from khepera.api.navigating import tour
    from khepera.navigation.map import stops_of

    source, settings = resolve(policy), settings or settings_for(port)
    agent = load_agent(source, settings) if (trained := trained_policy(source)) else None
    arena_map = map_of(agent)
    if len(to):
        return tour(source, arena_map, stops_of(to), port, start, log, settings, steps, keep_going)
    if start is not None and not arena_map:
        raise MismatchError("This policy has no map, so it has no use for a pose. Leave out --start.")
    told = None if start is None else checked_start(start, arena_map)
    has_trips = isinstance(agent, Kohonen) and bool(arena_map)
    if agent and has_trips and agent.task.needs_light and not agent.metadata.calibration.saw_light:
        raise MismatchError(
            "This policy's logs had no light in them, so it cannot find a lamp. Send it to a place with --to, "
            "or record again with a filament or halogen lamp."
        )
    with connect(port, settings, log, agent) as session:
        if not agent:
            session.settle_period()
            agent = load_agent(source, session.settings, session.dialect)
        agent.start = told and in_radians(told)
        stops = 0 if keep_going else agent.task.stops
        gives_up = bool(stops and has_trips and arena_map and arena_map.facts.goal)
        session.expectations = Expectations(agent.metadata.calibration, agent.task.seeks_lamp, stops, gives_up=gives_up)
        fingerprint = (trained or agent.policy).fingerprint
        controller = AgentController(agent, keep_going)
        summary = session.run(controller, steps, command="run", policy=fingerprint, keep_going=keep_going, start=told)
    if stops and summary.outcome == FINISHED:
        summary.outcome = TIMED_OUT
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


def wanderer(dialect: Dialect, settings: Settings, seed: int) -> Controller:
    """The random walk alone. As a reset it leaves the robot anywhere, and does not seek out where it has not been."""
    if settings.collect.explorer == "covering":
        settings = replace(settings, collect=replace(settings.collect, explorer="held"))
    return Explorer(dialect, settings, seed)
