"""Feeds a log back through the real driver, and compares what comes out with what was recorded."""

from collections.abc import Iterator
from dataclasses import dataclass

from msgspec.structs import replace

from khepera.agents.base import Agent
from khepera.agents.loading import Driver, load_agent, resolve, trained_policy
from khepera.agents.places.pilot import Pilot, pilot_for
from khepera.agents.runner import AgentController
from khepera.errors import FileError, ReplyError, RobotError
from khepera.files import FilePath
from khepera.logs.reader import Log, load_log, read_records
from khepera.logs.records import Values
from khepera.perception.observation import STOP, Observation, Speeds, in_radians
from khepera.robot.driver import Khepera
from khepera.runtime.controller import Controller
from khepera.runtime.summary import Summary
from khepera.runtime.supervisor import Expectations, Supervisor
from khepera.runtime.timing import Pacer
from khepera.settings import Settings
from khepera.settings.loading import restore_settings
from khepera.tables import percent
from khepera.version import VERSION


@dataclass(frozen=True)
class Difference:
    step: int
    logged: Speeds
    replayed: Speeds


@dataclass
class Replay:
    steps: int = 0
    compared: int = 0  # steps that a controller chose, as opposed to a safety rule
    agreed: int = 0
    first_difference: Difference | None = None
    own_policy: bool = False  # the policy is the one that drove the log, so it must agree at every step
    other_version: str = ""  # that of the program which made the run, if it was not this one; it may then differ

    @property
    def failed(self) -> bool:
        return self.own_policy and not self.other_version and self.first_difference is not None

    def __str__(self) -> str:
        lines = [f"Replayed {self.steps} steps through the driver; every reading matches the log."]
        if self.compared:
            opening = "The policy reproduces" if self.own_policy else "This policy did not drive the log. It agrees on"
            share = percent(self.agreed / self.compared, 1)
            lines.append(f"{opening} {self.agreed} of {self.compared} commands ({share}).")
        if self.own_policy and self.other_version:
            lines.append(f"Another version of khepera, {self.other_version}, made this run, so commands may differ.")
        if difference := self.first_difference:
            lines.append(
                f"First difference at step {difference.step}: "
                f"the log has {difference.logged}, the policy gives {difference.replayed}."
            )
        return "\n".join(lines)


def replay(
    log: FilePath | Log, policy: Driver | None = None, *, paced: bool = False, settings: Settings | None = None
) -> Replay:
    """Check that the recorded bytes decode to the recorded readings and, given a policy, compare its commands.

    Unless settings are given, what drove the log runs under those that it had then.
    """
    log = load_log(log)  # The raw bytes are read from its file.
    agent, is_own = (None, False) if policy is None else _agent_for(log, policy, settings)
    header, supervisor = log.header, None
    result = Replay(len(log), own_policy=is_own, other_version="" if header.program == VERSION else header.program)
    controller = agent and _controller_for(log, agent, is_own)
    if not len(log):
        return result
    with Khepera(f"replay://{log.path}") as robot:
        # Logs that record `tether` were driven with stand-ins for stuck sensors, so their policy gets them again.
        if agent and controller and is_own and "tether" in header.settings:
            aside, expected = (
                Summary(controller, robot.dialect, header.period),
                Expectations(agent.metadata.calibration),
            )
            supervisor = Supervisor(aside, restore_settings(header.settings), header.robot.top_speed, expected)
        for step, seen in _decoded(log, robot, paced):
            speeds = controller and _choice(controller, supervisor, step, seen, log)
            if speeds and not step.override:
                result.compared += 1
                result.agreed += speeds == (logged := (step.left, step.right))
                if speeds != logged and not result.first_difference:
                    result.first_difference = Difference(step.step, logged, speeds)
    return result


def _agent_for(log: Log, policy: Driver, settings: Settings | None) -> tuple[Agent, bool]:
    """Also tells whether it drove the log."""
    header, trained = log.header, trained_policy(source := resolve(policy))
    if not (settings and settings.given):
        settings = restore_settings(header.settings if not trained or trained.fingerprint == header.policy else {})
        settings = replace(settings, top_speed=header.robot.top_speed * log.dialect.mm_per_second)
        if trained:
            settings = replace(settings, given=tuple({"top_speed", "task.arrival"} & set(settings.given)))
    agent = load_agent(source, settings if trained else replace(settings, period=header.period), log.dialect)
    agent.policy.check_fits(log.dialect, "log")
    return agent, (trained or agent.policy).fingerprint == header.policy


def _controller_for(log: Log, agent: Agent, is_own: bool) -> Controller:
    header = log.header
    if is_own and (header.to or header.command == "navigate"):
        return pilot_for(agent, log.dialect, header.period, header.start)
    agent.start = in_radians(header.start) if header.start and is_own else None
    return AgentController(agent, keep_going=header.keep_going or header.policy is None)


def _decoded(log: Log, robot: Khepera, paced: bool) -> Iterator[tuple[Values, Observation]]:
    """Each step that a controller saw, and what it saw. The logged speeds are sent, whatever a policy would say."""
    pacer, speeds = Pacer(log.header.period), STOP
    for step, gap, moved in zip(read_records(log.path, Values), log.gaps.tolist(), log.pauses.tolist(), strict=False):
        if paced:
            pacer.wait()
        try:
            proximity, light = robot.proximity(), robot.light()
            counters = None if log.counters is None else robot.counters()
            robot.set_speeds(step.left, step.right)
        except (ReplyError, RobotError) as error:
            raise _damaged(log, step, "its raw bytes are no sound reply") from error
        if [*proximity, *light] != [*step.prox, *step.light]:
            raise _damaged(log, step, "its readings are not those in its raw bytes")
        if step.override != "pause":
            yield step, Observation(proximity, light, speeds, counters, gap=gap, moved=moved)
            speeds = step.left, step.right


def _choice(
    controller: Controller, supervisor: Supervisor | None, step: Values, seen: Observation, log: Log
) -> Speeds | None:
    """None where the choice was not the policy's: a user's own controller drove, or an older `--to` left no orders."""
    pilot = controller if isinstance(controller, Pilot) else None
    try:
        if pilot:
            for order in step.orders:
                pilot.obey(order)
    except ValueError as error:
        raise _damaged(log, step, f"its order cannot be obeyed ({error})") from error
    speeds = controller.act(supervisor.check(seen) if supervisor else seen)
    if supervisor and not controller.outcome:
        supervisor.permit(speeds)  # It keeps track of swapped motors.
    return None if pilot and (pilot.is_driven or not pilot.orders) else speeds


def _damaged(log: Log, step: Values, why: str) -> FileError:
    return FileError(
        f"The log {log.path} is damaged at step {step.step}: {why}. Delete that line from a copy of the file."
    )
