"""What `learn --from` starts with: logs to study, and a policy to go on from or to watch."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

from msgspec.structs import replace

from khepera.agents.base import Agent
from khepera.agents.loading import Driver, load_agent, obeying, refuse_changes, resolve, trained_policy
from khepera.agents.options import table_of
from khepera.agents.policy import Policy
from khepera.agents.runner import AgentController
from khepera.api.connecting import check_period
from khepera.api.training import references, settings_from
from khepera.errors import MismatchError
from khepera.files import FilePath, kind_of, same_file
from khepera.logs.reader import Log, load_log
from khepera.perception.calibration import Calibration
from khepera.robot.dialects import Dialect
from khepera.runtime.controller import Controller
from khepera.settings import Settings
from khepera.settings.loading import nested, restore_settings, values_of
from khepera.tasks.dataset import dataset_of

_ONE_SPELL = ("steps", "frozen")  # Settings by these names hold for one `learn`, and a later one does not inherit them.


@dataclass(frozen=True)
class Start:
    kind: type[Agent]  # the method that is to learn
    logs: list[Log]
    named: Driver | None  # the one source that is no log, as it was given
    driver: Any  # and resolved

    @classmethod
    def of(cls, kind: type[Agent], sources: Sequence[Driver]) -> Self:
        logs, others = [], []
        for source in sources:
            if isinstance(source, Log):
                logs.append(source)
            elif isinstance(source, str | os.PathLike) and os.path.isfile(source) and kind_of(source) == "log":
                logs.append(load_log(source))
            else:
                others.append((source, resolve(source)))
        if len(others) > 1:
            raise MismatchError(f"Learning can start from one policy, not {len(others)}. Choose one.")
        named, driver = others[0] if others else (None, None)
        start = cls(kind, logs, named, driver)
        if others and kind.own_task and not start.own:
            raise MismatchError(f"{kind.name} has a task of its own, so only its own policy or logs can teach it.")
        return start

    @property
    def policy(self) -> Policy | None:
        return trained_policy(self.driver)

    @property
    def own(self) -> Policy | None:
        """The policy, if it is of the method that is to learn."""
        return self.policy if self.policy and self.policy.metadata.method == self.kind.name else None

    def goes_on_from(self, path: FilePath) -> bool:
        return bool(self.own) and isinstance(self.named, str | os.PathLike) and same_file(path, self.named)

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
            self._study(agent)
        # An earlier run may have been stopped before it had calibrated.
        return None if agent.metadata.calibration == nominal else agent.metadata.calibration

    def teacher(self, settings: Settings, dialect: Dialect) -> Controller | None:
        """A policy teaches with its own task, whatever the learner's is."""
        if self.driver is None or self.own:
            return None
        return AgentController(load_agent(self.driver, replace(settings, given=("top_speed",)), dialect), True)

    def _study(self, agent: Agent) -> None:
        if (recorded := self.logs[0].dialect) is not agent.dialect:
            raise MismatchError(
                f"The logs are of a {recorded.title}, and this is a {agent.dialect.title}. Use its own logs."
            )
        dataset = dataset_of(self.logs, agent.task, agent.settings, agent.metadata.seed)
        calibration = agent.metadata.calibration if self.policy else dataset.calibration
        logs = (*agent.metadata.logs, *references(self.logs))
        agent.metadata = replace(agent.metadata, calibration=calibration, logs=logs)
        agent.fit(dataset)

    def _inherited(self, own: Policy, given: Settings) -> Settings:
        """A task that is named replaces the policy's whole; single keys are laid over it."""
        tables = ["learn", table_of(self.kind.name, self.kind.Options), *["task"] * ("task.name" not in given.given)]
        inherited = {
            key: value
            for key, value in values_of(own.metadata.restored_settings()).items()
            if key.startswith(tuple(f"{table}." for table in tables))
            and key not in given.given
            and key.rpartition(".")[2] not in _ONE_SPELL
        }
        merged = restore_settings(nested(values_of(given) | inherited))
        refuse_changes(own, replace(merged, given=("task.actions",)), "task.actions")
        return replace(
            merged, **{name: getattr(given, name) for name in ("model", "robot", "line", "period", "top_speed")}
        )
