"""The table of methods, and policies by file or by name."""

import os
from collections.abc import Callable
from typing import NamedTuple

import msgspec
import numpy as np

from khepera.errors import FileError, SettingsError
from khepera.files import POLICY_FORMAT, FilePath
from khepera.policies import hand_written, kohonen, paper
from khepera.policies.kohonen_pilot import KohonenPilot
from khepera.policies.learners import behaviours, q_learners, steering, teams
from khepera.policies.learners.base import BrainPilot
from khepera.policies.pilot import Lesson, Pilot
from khepera.policies.policy import VERSION as FORMAT_VERSION, Metadata, Policy, TrainingReport, damaged, read_policy
from khepera.robot.dialects import Dialect, dialect_named
from khepera.settings import Settings, load_settings
from khepera.tasks.calibration import Calibration, nominal_calibration
from khepera.version import VERSION

HAND_WRITTEN = "hand-written"


class Method(NamedTuple):
    train: Callable[[Lesson], tuple[dict[str, np.ndarray], TrainingReport]]
    pilot: type[Pilot]


ONLINE_METHODS: dict[str, type[BrainPilot]] = {
    "q-table": BrainPilot.of(q_learners.QTable),
    "q-net": BrainPilot.of(q_learners.QNet),
    "hedger": BrainPilot.of(q_learners.Hedger),
    "mataric": BrainPilot.of(behaviours.Mataric),
    "srv": BrainPilot.of(steering.Srv),
    "fuzzy": BrainPilot.of(steering.Fuzzy),
    "hq-l": BrainPilot.of(teams.Hierarchical),
    "w-learning": BrainPilot.of(teams.WLearning),
    "maes-brooks": BrainPilot.of(behaviours.MaesBrooks),
}
METHODS = {
    "kohonen": Method(kohonen.train, KohonenPilot),
    "paper": Method(paper.train, paper.PaperPilot),
    HAND_WRITTEN: Method(hand_written.train, hand_written.HandWrittenPilot),
    **{name: Method(pilot.train, pilot) for name, pilot in ONLINE_METHODS.items()},
}


def method_named(name: str) -> Method:
    if name not in METHODS:
        raise SettingsError(f"Unknown method '{name}'. Choose from: {', '.join(METHODS)}.")
    return METHODS[name]


def pilot_for(policy: Policy, count: int = 1) -> Pilot:
    return method_named(policy.metadata.method).pilot(policy, count)


def metadata_for(settings: Settings, dialect: Dialect, calibration: Calibration) -> Metadata:
    return Metadata(
        format=POLICY_FORMAT,
        version=FORMAT_VERSION,
        program=VERSION,
        method=settings.method,
        task=settings.task.name,
        goal=settings.task.goal,
        arrival=settings.task.arrival,
        dialect=dialect.name,
        sensors=dialect.sensors,
        period=settings.period,
        top_speed=dialect.speed_units(settings.top_speed),
        calibration=calibration,
        settings=msgspec.to_builtins(settings),
    )


def hand_written_beside(policy: Policy) -> Policy:
    """The hand-written controller with this policy's task, speed and calibration."""
    return Policy(msgspec.structs.replace(policy.metadata, method=HAND_WRITTEN, report=TrainingReport()), {})


def is_hand_written(source: FilePath | Policy) -> bool:
    return isinstance(source, str) and source == HAND_WRITTEN and not os.path.isfile(source)


def hand_written_for(dialect: Dialect, settings: Settings) -> Policy:
    calibration = nominal_calibration(dialect, settings.period, settings.light_polarity)
    return hand_written_beside(Policy(metadata_for(settings, dialect, calibration), {}))


def load_policy(source: FilePath | Policy, settings: Settings | None = None) -> Policy:
    """Read a policy file. The name `hand-written` gives that controller, for the task and model in `settings`."""
    if isinstance(source, Policy):
        return source
    if is_hand_written(source):
        settings = settings or load_settings()
        return hand_written_for(dialect_named(settings.robot.dialect), settings)
    policy = read_policy(source)
    about = policy.metadata
    if about.method not in METHODS:
        raise FileError(f"{source} uses the method '{about.method}', which this version lacks. Upgrade khepera.")
    policy.check_fits(policy.dialect, "kind of robot")
    lists = [value for value in msgspec.structs.astuple(about.calibration) if isinstance(value, list)]
    try:
        if any(len(values) != policy.dialect.ring for values in lists) or about.top_speed > policy.dialect.max_speed:
            raise ValueError("its calibration or top speed does not suit the robot")
        pilot_for(policy).map_views()  # Between them, these check every array that is used.
    except (ValueError, KeyError) as error:
        raise damaged(source, error) from error
    return policy
