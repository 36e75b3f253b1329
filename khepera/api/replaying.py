"""Feeds a log back through the real driver, and compares what comes out with what was recorded."""

from dataclasses import dataclass

from msgspec.structs import replace

from khepera.agents.loading import Driver, load_agent, resolve, trained_policy
from khepera.agents.places.pilot import Pilot, pilot_for
from khepera.agents.runner import AgentController
from khepera.errors import FileError, ReplyError, RobotError
from khepera.files import FilePath
from khepera.logs.reader import Log, load_log, read_records
from khepera.logs.records import Values
from khepera.perception.observation import in_radians
from khepera.robot.driver import TIMEOUT, Khepera
from khepera.runtime.controller import STOP, Controller, Observation, Speeds
from khepera.runtime.loop import Loop
from khepera.runtime.robot_io import RobotIO
from khepera.runtime.summary import Summary, Timing
from khepera.runtime.supervisor import Expectations, Supervisor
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
            share = f"{self.agreed} of {self.compared} commands ({percent(self.agreed / self.compared, 1)})"
            lines.append(
                f"The policy reproduces {share}."
                if self.own_policy
                else f"This policy did not drive the log. It agrees on {share}."
            )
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
    recorded = load_log(log)  # The raw bytes are read from its file.
    header, result, period = recorded.header, Replay(), recorded.header.period
    driver: Controller | None = None
    result.other_version = "" if header.program == VERSION else header.program
    top_speed = header.robot.top_speed * recorded.dialect.mm_per_second
    if policy is not None:
        trained = trained_policy(source := resolve(policy))
        if not (settings and settings.given):
            is_own = not trained or trained.fingerprint == header.policy
            settings = replace(restore_settings(header.settings if is_own else {}), top_speed=top_speed)
            if trained:
                settings = replace(settings, given=tuple({"top_speed", "task.arrival"} & set(settings.given)))
        agent = load_agent(source, settings if trained else replace(settings, period=period), recorded.dialect)
        agent.policy.check_fits(recorded.dialect, "log")
        result.own_policy = (trained or agent.policy).fingerprint == header.policy
        if result.own_policy and (header.to or header.command == "navigate"):
            driver = pilot_for(agent, recorded.dialect, period, header.start)
        else:
            agent.start = in_radians(header.start) if header.start and result.own_policy else None
            driver = AgentController(agent, keep_going=header.keep_going or header.policy is None)
    if not len(recorded):
        return result
    try:
        with Khepera(f"replay://{recorded.path}") as robot:
            io, supervisor = _StrictIO(robot, period, TIMEOUT, recorded.counters is not None), None
            # Logs that record `tether` were driven with stand-ins for stuck sensors, so their policy gets them again.
            if driver and result.own_policy and "tether" in header.settings:
                aside = Summary(driver, robot.dialect, period, timing=Timing(period))
                expected = Expectations(agent.metadata.calibration)
                supervisor = Supervisor(io, aside, restore_settings(header.settings), header.robot.top_speed, expected)
            comparison = _Comparison(recorded, driver, supervisor, result)
            summary = Summary(comparison, robot.dialect, period, len(recorded), Timing(period if paced else None))
            with Loop(io, summary) as loop:
                loop.run()
    except (ReplyError, RobotError) as error:
        raise _damaged(recorded, result.steps, "its raw bytes are no sound reply") from error
    return result


class _StrictIO(RobotIO):
    """A recording gives the same reply however often it is asked, so there is no point in waiting."""

    def _go_blind(self, failure: Exception) -> None:
        raise failure


def _damaged(log: Log, row: int, why: str) -> FileError:
    return FileError(
        f"The log {log.path} is damaged at step {log.step[row]}: {why}. Delete that line from a copy of the file."
    )


class _Comparison(Controller):
    """Sends the logged speeds whatever the policy says, so that the policy sees what the robot really did."""

    def __init__(self, log: Log, driver: Controller | None, supervisor: Supervisor | None, result: Replay) -> None:
        self._log, self._driver, self._supervisor, self._result = log, driver, supervisor, result
        self._pauses, self._last_speeds = log.pauses, STOP
        steps = list(read_records(log.path, Values)) if driver else []
        self._looks = {row for row, step in enumerate(steps) if step.override == "pause"}  # No controller saw these.
        self._orders = {row: step.orders for row, step in enumerate(steps) if step.orders}

    def act(self, observation: Observation) -> Speeds:
        log, result = self._log, self._result
        row = result.steps
        readings = [*log.proximity[row].tolist(), *log.light[row].tolist()]
        left, right = log.speeds[row].tolist()
        if readings != [*observation.proximity, *observation.light]:
            raise _damaged(log, row, "its readings are not those in its raw bytes")
        result.steps += 1
        if self._driver is not None and row not in self._looks:
            is_ours = self._pass_on_orders(row)
            observation = observation._replace(
                speeds=self._last_speeds, gap=bool(log.gaps[row]), moved=bool(self._pauses[row])
            )
            self._last_speeds = left, right
            speeds = self._driver.act(self._supervisor.check(observation) if self._supervisor else observation)
            if self._supervisor and not self._driver.outcome:
                self._supervisor.permit(speeds)  # It keeps track of swapped motors.
            if is_ours and not log.overrides[row]:
                result.compared += 1
                result.agreed += speeds == (left, right)
                if speeds != (left, right) and result.first_difference is None:
                    result.first_difference = Difference(int(log.step[row]), (left, right), speeds)
        return left, right

    def _pass_on_orders(self, row: int) -> bool:
        """Whether the policy chose this step. A user's own controller did not, and an older `--to` left no orders."""
        if not isinstance(pilot := self._driver, Pilot):
            return True
        for order in self._orders.get(row, ()):
            try:
                pilot.obey(order)
            except ValueError as error:
                raise _damaged(self._log, row, f"its order cannot be obeyed ({error})") from error
        return bool(self._orders) and not pilot.is_driven
