"""`run`: drives by a policy, to its own goal or round the places that are given."""

import itertools
from collections.abc import Sequence

from khepera.agents.loading import Driver, load_agent, resolve, trained_policy
from khepera.agents.places.agent import Kohonen
from khepera.agents.places.pilot import checked_start, map_of, order_for
from khepera.agents.runner import AgentController
from khepera.api.connecting import connect, settings_for
from khepera.api.navigating import Navigator, check_steps
from khepera.errors import MismatchError
from khepera.files import FilePath
from khepera.navigation.map import Place, stops_of
from khepera.navigation.trip import ARRIVED
from khepera.perception.observation import in_radians
from khepera.runtime.session import Connection
from khepera.runtime.summary import FINISHED, TIMED_OUT, Summary
from khepera.runtime.supervisor import Expectations
from khepera.settings import Settings


def run(
    policy: Driver,
    port: str | Connection,
    *,
    steps: int | None = None,
    log: FilePath | None = None,
    keep_going: bool = False,
    to: Place | Sequence[Place] = (),
    start: Place | None = None,
    settings: Settings | None = None,
) -> Summary:
    """Drive by a policy until it arrives. The result's `outcome` is then "arrived"; a failure has a `reason`.

    `to` sends it to a place on its map instead: a name, or (x, y) in mm. A list of places makes a tour.
    `start` tells it where on the map it is: (x, y, degrees).
    """
    source, settings = resolve(policy), settings or settings_for(port)
    agent = load_agent(source, settings) if (trained := trained_policy(source)) else None
    arena_map = map_of(agent)
    if len(to):  # Every place is checked before the robot is called.
        points = [order_for(place, arena_map, start is not None).at for place in stops_of(to)]
        check_steps(steps)
        header = {"command": "run", "to": points, "keep_going": keep_going}
        with Navigator(source, port, start, log, settings, _header=header) as robot:
            return _tour(robot, stops_of(to), steps, keep_going)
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


def _tour(robot: Navigator, places: list[Place], steps: int | None, keep_going: bool) -> Summary:
    summary = robot.summary
    summary.limit = steps
    for number, place in enumerate(itertools.cycle(places) if keep_going else places):
        if number:
            summary.notices.append(f"Reached {summary.controller.destination}.")
        if (trip := robot.go_to(place)).outcome != ARRIVED or summary.outcome:
            break
    if not summary.outcome or (trip.outcome == TIMED_OUT and not keep_going):
        summary.outcome, summary.reason = trip.outcome, trip.reason
    return summary
