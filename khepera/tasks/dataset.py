"""Logs, calibrated and pooled: all that an agent may be fitted to."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from khepera.errors import MismatchError, TrainingError
from khepera.logs.reader import Log
from khepera.perception.calibration import Calibration, calibrate
from khepera.perception.health import examine
from khepera.settings import Settings
from khepera.tasks import adequacy
from khepera.tasks.base import Task
from khepera.tasks.experience import Experience, experience_of, joined, usable_steps

MAX_TRANSITIONS = 100_000  # The maps have long stopped improving by then.
_SELF_CALIBRATING = 1000  # steps that a log needs for a calibration of its own
_SMALL_CHANGE, _AROUND = 0.25, 5  # shares of the top speed, and steps on each side
_MOST_STEERED = 0.75  # If more of a log is steered so, it is another controller's, and is all that there is.


@dataclass(frozen=True)
class Dataset:
    transitions: Experience  # of all the logs; a random sample, if they have more than MAX_TRANSITIONS
    logs: Sequence[Log]  # whole and raw, but for stuck sensors; a spoiled step counts as a gap
    calibrations: list[Calibration]  # one for each log
    calibration: Calibration  # the one that the policy keeps
    top_speed: int  # in the robot's units; the transitions' speeds are shares of it
    findings: list[str]  # what was wrong with the sensors


def dataset_of(logs: Sequence[Log], task: Task, settings: Settings, seed: int, may_be_dark: bool = False) -> Dataset:
    """`may_be_dark` is for an agent that is of use without the light that its task needs."""
    for log in logs:
        if (log.dialect, log.header.period) != (logs[0].dialect, logs[0].header.period):
            described = [f"{one.path} ('{one.dialect.name}', {one.header.period:g} s a step)" for one in (log, logs[0])]
            raise MismatchError(f"{' and '.join(described)} cannot be pooled. Train from logs of one kind.")
        if task.plan and log.header.plan and log.header.plan.goal != task.plan.goal:
            raise MismatchError(
                f"{log.path} is the log of a {log.header.plan.goal}, not a {task.plan.goal}. Leave it out."
            )
        if task.needs_light and not (log.header.has_light or (may_be_dark and len(logs) == 1)):
            raise TrainingError(
                f"{log.path} was imported without light columns, and the task {task.settings.name} needs light. "
                "Leave it out, or train a task such as avoid-obstacles."
            )
    exams = [log.once(examine, polarity=settings.light_polarity, needs_light=task.needs_light) for log in logs]
    logs = [exam.log for exam in exams]
    findings = [f"{exam.log.path}: " * (len(logs) > 1) + finding for exam in exams for finding in exam.findings]
    usable = [usable_steps(log) for log in logs]
    adequacy.check_length(sum(map(len, logs)), sum(map(len, usable)), findings)
    main = max(reversed(logs), key=lambda log: (log.header.has_light, _explores(log), len(log)))  # of equals, the last
    calibration = task.calibration_log(logs, main).once(calibrate, settings.light_polarity)
    calibrations = [
        log.once(calibrate, settings.light_polarity) if log is not main and _explores(log) else calibration
        for log in logs
    ]
    findings += adequacy.dead_in_some(calibrations, [log.path for log in logs])
    top_speed = main.dialect.speed_units(settings.top_speed)
    share, random = MAX_TRANSITIONS / sum(map(len, usable)), np.random.default_rng(seed)
    transitions = joined(
        [
            experience_of(log, rows[random.random(len(rows)) < share], own, settings.task.arrival, top_speed)
            for log, rows, own in zip(logs, usable, calibrations, strict=True)
            if len(rows)
        ]
    )
    if task.needs_light and not may_be_dark:
        adequacy.check_light(calibrations)
    adequacy.check_teachable(task, transitions)
    return Dataset(transitions, logs, calibrations, calibration, top_speed, findings)


def without_wall_following(dataset: Dataset) -> Dataset:
    """Beside a wall that is followed nothing ever comes nearer, which would teach that an echo is harmless.

    Steering by feedback shows as small changes of speed, which random actions never make.
    """
    steps = dataset.transitions
    change = np.abs(steps.speeds - steps.last_speeds).sum(axis=1)
    steered = np.convolve((change > 0) & (change < _SMALL_CHANGE), np.ones(2 * _AROUND + 1))[_AROUND:-_AROUND] > 0
    # A larger robot meets so few walls in a log that it cannot spare these steps.
    if steered.mean() > _MOST_STEERED or dataset.logs[0].dialect.size > 1:
        return dataset
    return replace(dataset, transitions=steps.take(~steered))


def _explores(log: Log) -> bool:
    """A policy's own runs see too little variety to calibrate from."""
    return log.header.policy is None and len(log) >= _SELF_CALIBRATING
