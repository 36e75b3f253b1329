"""`learn`: a policy learned on the moving robot, and saved as it goes."""

import copy
import functools
import itertools
import os
from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from msgspec.structs import replace

from khepera.agents.base import Agent
from khepera.agents.loading import Driver, new_agent
from khepera.agents.policy import Policy, TrainingReport, read_policy
from khepera.agents.seeding import follows_seed
from khepera.agents.trainer import Trainer
from khepera.api.connecting import connect, settings_for, sim_address
from khepera.api.driving import wanderer
from khepera.api.starting import Start
from khepera.api.training import claiming, listed, method_for, note_arena
from khepera.errors import FileError, SettingsError
from khepera.files import FileInUse, FilePath, kind_of, same_file
from khepera.logs.reader import Log
from khepera.perception.calibration import Calibration, calibrate
from khepera.runtime.controller import Observation
from khepera.runtime.progress import Expectations
from khepera.runtime.session import Connection, Session
from khepera.runtime.tally import Tally
from khepera.settings import Settings, Source
from khepera.tasks.rewards import RewardFunction

SAVE_STEPS = 250  # A crash then costs the policy 25 s, which its log still holds.


@dataclass(frozen=True)
class Learned:
    policy: Policy
    tally: Tally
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
    kind = method_for(method, settings, arena)
    if not kind.learns_online():
        raise SettingsError(f"{kind.name} learns from logs: use `collect` and `train`. `learn` needs an `update`.")
    if out is not None and log is not None and same_file(out, log):
        raise FileError(f"The policy and the log are both {out}. Give each its own file.")
    with claiming(out):
        begun = Start.of(kind, listed(start))
        if out is not None and not begun.goes_on_from(out):
            _check_no_policy(out, kind.name)
        if log is None and (out is not None or not (isinstance(port, Connection) and port.unpaced)):
            log = default_log(out or kind.name)
        simulated = address.arena if (address := sim_address(port)) else None
        plan = arena or simulated or (begun.own.metadata.plan if begun.own else None)
        with connect(port, begun.settings(settings), log) as session:
            session.settle_period(fixed=bool(begun.logs or begun.policy))
            agent = new_agent(kind, session.settings, session.dialect, arena=plan, reward=reward, seed=seed)
            agent.metadata = replace(agent.metadata, command="learn")
            note_arena(agent, simulated)
            calibration = begun.teach(agent)
            session.expectations = Expectations(calibration, agent.task.seeks_lamp, learning=True)
            with _Saver(agent, out, on_snapshot) as saver:
                trainer = Trainer(
                    agent,
                    wanderer(session.dialect, session.settings, seed),
                    teacher=begun.teacher(session.settings, session.dialect),
                    calibrate=None if calibration else functools.partial(_calibration_from, session=session),
                    after_step=saver.after_step,
                )
                try:
                    steps = agent.default_steps() if steps is None else steps
                    tally = session.run(trainer, steps, command="learn", seed=seed, plan=agent.task.plan)
                finally:
                    trainer.measure_lamp_again()
                    lacks = trainer.shortcomings(from_scratch=not (begun.logs or begun.own))
                    policy = saver.finish(trainer, lacks, worth_saving=bool(trainer.steps or begun.logs))
    return Learned(policy, tally, log)


def default_log(out: FilePath) -> Path:
    """NAME-learn.log beside the policy, with a number if that is taken."""
    folder = Path() if os.path.exists(out) and not os.path.isfile(out) else Path(out).parent  # not beside a device
    endings = itertools.chain([""], (f"-{number}" for number in itertools.count(2)))
    names = (folder / f"{Path(out).stem}-learn{ending}.log" for ending in endings)
    return next(name for name in names if not os.path.lexists(name))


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


def _check_no_policy(out: FilePath, method: str) -> None:
    if os.path.isfile(out) and kind_of(out) == "policy":
        held = read_policy(out).metadata.method
        way_on = f"Go on from it with `--from {out}`, or choose" if held == method else "Choose"
        raise FileError(f"{out} holds a policy of {held} already. {way_on} another name.")


def _calibration_from(seen: list[Observation], session: Session) -> Calibration:
    names = ("proximity", "light", "speeds", "mark", "gap")
    proximity, light, last_speeds, marks, gaps = (np.array([getattr(one, name) for one in seen]) for name in names)
    steps, speeds = np.arange(len(seen)), np.roll(last_speeds, -1, axis=0)
    log = Log("", session.header, steps, steps, proximity, light, speeds, None, marks, gaps, gaps)
    return calibrate(log, session.settings.light_polarity)
