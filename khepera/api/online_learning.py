"""`learn`: a policy learned on the moving robot, and saved as it goes."""

import copy
import os
from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from khepera.agents.base import Agent
from khepera.agents.loading import Driver, load_agent, new_agent, obeying, refuse_changes, resolve, trained_policy
from khepera.agents.policy import Policy, TrainingReport, read_policy
from khepera.agents.registry import agent_class
from khepera.agents.runner import AgentController
from khepera.agents.seeding import follows_seed
from khepera.agents.trainer import Trainer
from khepera.api.connecting import check_period, connect, connection_to, settings_for, sim_address
from khepera.api.driving import wanderer
from khepera.api.outputs import claiming, unused_paths
from khepera.api.training import check_arena, listed, note_arena, references, settings_from
from khepera.errors import FileError, MismatchError, SettingsError
from khepera.files import FileInUse, FilePath, kind_of, same_file
from khepera.logs.reader import Log, is_log, load_log
from khepera.perception.calibration import Calibration
from khepera.robot.dialects import Dialect
from khepera.runtime.controller import Controller
from khepera.runtime.session import Connection
from khepera.runtime.summary import Summary
from khepera.runtime.supervisor import Expectations
from khepera.settings import Settings, Source
from khepera.settings.loading import nested, restore_settings, values_of
from khepera.tasks.dataset import dataset_of
from khepera.tasks.rewards import RewardFunction

SAVE_STEPS = 250  # A crash then costs the policy 25 s, which its log still holds.
_ONE_SPELL = ("steps", "frozen")  # Settings by these names hold for one `learn`, and a later one does not inherit them.


@dataclass(frozen=True)
class Learned:
    policy: Policy
    summary: Summary
    log: FilePath | None


@follows_seed
def learn(
    method: str | type[Agent],
    port: str | Connection,
    out: FilePath | None = None,
    *,
    steps: int | None = None,
    seed: int = 0,
    start: Log | Driver | Sequence[Log | Driver] = (),
    log: FilePath | None = None,
    arena: Source | None = None,
    settings: Settings | None = None,
    reward: RewardFunction | None = None,
    on_snapshot: Callable[[int, Policy], None] | None = None,
) -> Learned:
    """Learn on line. The policy so far is saved to `out`, and given to `on_snapshot`, every 250 steps and at the end.

    `start` may hold logs, which are studied first, and one policy. A policy of this method goes on learning; any
    other drives during a passive phase while this method watches. `arena` holds the maze of `rl-lstm` or the route of
    `cq-l`; by default it is the simulated port's, the earlier policy's, or the method's preset.

    Without `log`, the run is recorded beside `out`. Only an unpaced run that has neither goes unrecorded.
    """
    settings = settings or settings_for(port)
    check_arena(kind := agent_class(method or settings.method), arena)
    if not kind.learns_online():
        raise SettingsError(f"{kind.name} learns from logs: use `collect` and `train`. `learn` needs an `update`.")
    if out is not None and log is not None and same_file(out, log):
        raise FileError(f"The policy and the log are both {out}. Give each its own file.")
    with claiming(out):
        prior = _Prior(kind, listed(start))
        if out is not None:
            prior.check_output(out)
        if log is None and (out is not None or not connection_to(port).unpaced):
            log = _default_log(out or kind.name)
        simulated = address.arena if (address := sim_address(port)) else None
        plan = arena or simulated or (prior.own.metadata.plan if prior.own else None)
        with connect(port, prior.settings(settings), log) as session:
            session.settle_period(fixed=bool(prior.logs or prior.policy))
            agent = new_agent(kind, session.settings, session.dialect, arena=plan, reward=reward, seed=seed)
            agent.metadata = replace(agent.metadata, command="learn")
            note_arena(agent, simulated)
            calibration = prior.teach(agent)
            session.expectations = Expectations(calibration, agent.task.seeks_lamp, learning=True)
            with _Saver(agent, out, on_snapshot) as saver:
                trainer = Trainer(
                    agent,
                    wanderer(session.dialect, session.settings, seed),
                    teacher=prior.teacher(session.settings, session.dialect),
                    calibrates=not calibration,
                    after_step=saver.after_step,
                )
                try:
                    steps = agent.default_steps() if steps is None else steps
                    summary = session.run(trainer, steps, command="learn", seed=seed, plan=agent.task.plan)
                finally:
                    trainer.measure_lamp_again()
                    lacks = trainer.shortcomings(from_scratch=not (prior.logs or prior.own))
                    policy = saver.finish(trainer, lacks, worth_saving=bool(trainer.steps or prior.logs))
    return Learned(policy, summary, log)


def _default_log(out: FilePath) -> Path:
    """NAME-learn.log beside the policy, with a number if that is taken."""
    folder = Path() if os.path.exists(out) and not os.path.isfile(out) else Path(out).parent  # not beside a device
    return unused_paths(folder, f"{Path(out).stem}-learn.log")[0]


class _Saver(ThreadPoolExecutor):
    """Saves off the loop's thread, since a disk may be slow."""

    def __init__(self, agent: Agent, out: FilePath | None, on_snapshot: Callable[[int, Policy], None] | None) -> None:
        super().__init__(1)
        self._agent, self._out, self._on_snapshot = agent, out, on_snapshot
        self._saving: Future[None] | None = None

    def after_step(self, steps: int) -> None:
        if steps % SAVE_STEPS:
            return
        if self._on_snapshot:
            self._on_snapshot(steps, self._snapshot(steps))
        if self._out is None or (self._saving and not self._saving.done()):
            return
        # While a viewer has the file open, each version is saved beside it. Any other failure ends the run.
        if self._saving and (error := self._saving.exception()) and not isinstance(error, FileInUse):
            raise error
        self._saving = self.submit(self._snapshot(steps).save, self._out)

    def finish(self, trainer: Trainer, shortcomings: list[str], worth_saving: bool) -> Policy:
        self.shutdown()
        policy = self._snapshot(trainer.steps, shortcomings=tuple(shortcomings), episodes=tuple(trainer.episodes))
        if self._out is not None and worth_saving:
            policy.save(self._out)
        return policy

    def _snapshot(self, steps: int, **findings: Any) -> Policy:
        policy = self._agent.policy
        report = TrainingReport(transitions=policy.metadata.report.transitions + steps, **findings)
        return Policy(replace(policy.metadata, report=report), copy.deepcopy(policy.arrays))


class _Prior:
    """What `learn --from` starts with: logs to study, and a policy to go on from or to watch."""

    def __init__(self, kind: type[Agent], sources: Sequence[Any]) -> None:
        self.kind, self.logs = kind, [load_log(source) for source in sources if is_log(source)]
        self.others = [source for source in sources if not is_log(source)]
        if len(self.others) > 1:
            raise MismatchError(f"Learning can start from one policy, not {len(self.others)}. Choose one.")
        self.driver = resolve(self.others[0]) if self.others else None
        self.policy = trained_policy(self.driver)
        self.own = self.policy if self.policy and self.policy.metadata.method == kind.name else None
        if self.others and kind.own_task and not self.own:
            raise MismatchError(f"{kind.name} has a task of its own, so only its own policy or logs can teach it.")

    def check_output(self, out: FilePath) -> None:
        """Only a policy that goes on learning may be replaced."""
        goes_on = self.own and isinstance(self.others[0], str | os.PathLike) and same_file(out, self.others[0])
        if not goes_on and os.path.isfile(out) and kind_of(out) == "policy":
            held = read_policy(out).metadata.method
            way_on = f"Go on from it with `--from {out}`, or choose" if held == self.kind.name else "Choose"
            raise FileError(f"{out} holds a policy of {held} already. {way_on} another name.")

    def settings(self, given: Settings) -> Settings:
        """Logs and policies fix the period and cap the speed. The method's own policy brings its task and rates."""
        settings = self._inherited(self.own, given) if self.own else given
        if self.logs:
            settings = settings_from(self.logs, settings)
        if policy := self.policy:
            if self.logs and settings.period != policy.metadata.period:
                raise MismatchError("The logs and the policy have different periods. Start from one or the other.")
            refuse_changes(policy, given, "period", "light_polarity")
            driven = obeying(policy, given).metadata.restored_settings()
            settings = replace(settings, period=driven.period, top_speed=driven.top_speed)
        return check_period(settings)

    def teach(self, agent: Agent) -> Calibration | None:
        """Give an untrained agent all that can be had before the robot moves. Returns its calibration, if known."""
        nominal = agent.metadata.calibration
        if policy := self.policy:
            policy.check_fits(agent.dialect)
            agent.metadata = replace(agent.metadata, calibration=policy.metadata.calibration)
        if own := self.own:
            agent.metadata = replace(agent.metadata, logs=own.metadata.logs, report=own.metadata.report)
            try:
                agent.resume(obeying(own, agent.settings))
            except ValueError as error:
                raise MismatchError(f"The earlier policy does not suit the settings given: {error}.") from error
        if self.logs:
            if (recorded := self.logs[0].dialect) is not agent.dialect:
                raise MismatchError(f"The logs are of a {recorded.title}, not this {agent.dialect.title}. Use its own.")
            dataset = dataset_of(self.logs, agent.task, agent.settings, agent.metadata.seed)
            calibration = agent.metadata.calibration if self.policy else dataset.calibration
            logs = (*agent.metadata.logs, *references(self.logs))
            agent.metadata = replace(agent.metadata, calibration=calibration, logs=logs)
            agent.fit(dataset)
        # An earlier run may have been stopped before it had calibrated.
        return None if agent.metadata.calibration == nominal else agent.metadata.calibration

    def teacher(self, settings: Settings, dialect: Dialect) -> Controller | None:
        """A policy teaches with its own task, whatever the learner's is."""
        if self.driver is None or self.own:
            return None
        return AgentController(load_agent(self.driver, replace(settings, given=("top_speed",)), dialect), True)

    def _inherited(self, own: Policy, given: Settings) -> Settings:
        """A task that is named replaces the policy's whole; single keys are laid over it."""
        tables = ["learn", self.kind.options_table(), *["task"] * ("task.name" not in given.given)]
        inherited = {
            key: value
            for key, value in values_of(own.metadata.restored_settings()).items()
            if key.startswith(tuple(f"{table}." for table in tables))
            and key not in given.given
            and key.rpartition(".")[2] not in _ONE_SPELL
        }
        merged = restore_settings(nested(values_of(given) | inherited))
        refuse_changes(own, replace(merged, given=("task.actions",)), "task.actions")
        of_robot = {name: getattr(given, name) for name in ("model", "robot", "line", "period", "top_speed")}
        return replace(merged, **of_robot)
