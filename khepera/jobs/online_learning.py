"""`learn`: a policy learned on the moving robot, and saved as it goes."""

import os
from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass

import numpy as np
from msgspec.structs import replace

from khepera.control.controller import Observation
from khepera.control.tally import Tally
from khepera.errors import FileError, MismatchError, SettingsError
from khepera.files import FilePath, check_output, kind_of, same_file
from khepera.jobs.session import Connection, Session, connect, settings_for
from khepera.jobs.training import lesson_from, references
from khepera.logs.reader import Log, load_log
from khepera.policies.learners.base import BrainPilot, Pupil
from khepera.policies.learners.online import OnlineLearner
from khepera.policies.methods import (
    ONLINE_METHODS,
    hand_written_for,
    is_hand_written,
    load_policy,
    metadata_for,
    method_named,
    pilot_for,
)
from khepera.policies.pilot import Lesson, PilotController
from khepera.policies.policy import Policy, TrainingReport
from khepera.settings import Settings
from khepera.tasks.calibration import Calibration, calibrate, nominal_calibration
from khepera.tasks.rewards import RewardFunction

SAVE_STEPS = 250


@dataclass(frozen=True)
class Learned:
    policy: Policy
    tally: Tally


def learn(
    method: str,
    port: str | Connection,
    out: FilePath | None = None,
    *,
    steps: int | None = None,
    seed: int = 0,
    start: Sequence[FilePath] = (),
    log: FilePath | None = None,
    settings: Settings | None = None,
    reward: RewardFunction | None = None,
    on_snapshot: Callable[[int, Policy], None] | None = None,
) -> Learned:
    """Learn on line. The policy so far is saved to `out`, and given to `on_snapshot`, every 250 steps and at the end.

    `start` may hold logs, which are studied first, and one policy. A policy of this method goes on learning; any
    other drives during a passive phase while this method watches.
    """
    settings = replace(settings or settings_for(port), method=method.lower())
    kind = method_named(settings.method).pilot
    if not issubclass(kind, BrainPilot):
        raise SettingsError(
            f"{method} learns from logs: use `collect` and `train`. On line, choose from: {', '.join(ONLINE_METHODS)}."
        )
    if out is not None:
        check_output(out, is_policy=True)
        if log is not None and same_file(out, log):
            raise FileError(f"The policy and the log are both {out}. Give each its own file.")
        if os.path.isfile(out) and kind_of(out) == "policy" and not any(same_file(out, one) for one in start):
            raise FileError(f"{out} holds a policy already. Go on from it with `--from {out}`, or choose another name.")
    logs = [load_log(one) for one in start if not is_hand_written(one) and kind_of(one) == "log"]
    sources = [one for one in start if is_hand_written(one) or kind_of(one) != "log"]
    if len(sources) > 1:
        raise MismatchError(f"Learning can start from one policy, not {len(sources)}. Choose one.")
    earlier = load_policy(sources[0]) if sources and not is_hand_written(sources[0]) else None
    lesson = lesson_from(logs, settings, seed, reward)[0] if logs else None
    periods = {one.header.period for one in logs} | ({earlier.metadata.period} if earlier else set())
    if len(periods) > 1:
        raise MismatchError("The logs and the policy have different periods. Start from one or the other.")
    settings = replace(settings, period=next(iter(periods), settings.period))

    with connect(port, settings, log) as session, ThreadPoolExecutor(1) as saver:
        session.settle_period(fixed=bool(periods))
        pilot = kind(_first_policy(session, kind, earlier, lesson, seed))
        about = replace(pilot.policy.metadata, logs=(*pilot.policy.metadata.logs, *references(logs)))
        pupil = Pupil(pilot.brain, session.settings, seed, reward)
        if lesson:
            pupil.study(lesson.steps)
        teacher = None
        if sources and not (earlier and earlier.metadata.method == settings.method):
            teacher = PilotController(pilot_for(earlier or hand_written_for(session.dialect, session.settings)), True)
        saving: list[Future[None]] = []

        def snapshot() -> Policy:
            report = TrainingReport(transitions=about.report.transitions + learner.steps)
            arrays = {name: array.copy() for name, array in pilot.brain.arrays.items()}
            return Policy(replace(about, calibration=learner.calibration, report=report), arrays)

        def after_step(count: int) -> None:
            if count % SAVE_STEPS == 0:
                if on_snapshot:
                    on_snapshot(count, snapshot())
                if out is not None and all(future.done() and not future.result() for future in saving):
                    saving[:] = [saver.submit(snapshot().save, out)]  # Off the loop's thread: a disk may be slow.

        calibrator = None if earlier or lesson else lambda seen: _calibration_from(seen, session)
        learner = OnlineLearner(pupil, about, session.settings, seed, calibrator, teacher, after_step)
        try:
            tally = session.run(learner, settings.learn.steps if steps is None else steps, command="learn", seed=seed)
        finally:
            saver.shutdown()
            policy = snapshot()
            if out is not None and (learner.steps or lesson):
                policy.save(out)
    return Learned(policy, tally)


def _first_policy(
    session: Session, kind: type[BrainPilot], earlier: Policy | None, lesson: Lesson | None, seed: int
) -> Policy:
    dialect, settings = session.dialect, session.settings
    calibration = nominal_calibration(dialect, settings.period, settings.light_polarity)
    if lesson:
        if lesson.dialect is not dialect:
            raise MismatchError(
                f"The logs are of a {lesson.dialect.title}, and this is a {dialect.title}. Use its own logs."
            )
        calibration, session.top_speed = lesson.calibration, lesson.top_speed
    if earlier:
        earlier.check_fits(dialect)
        calibration, session.top_speed = earlier.metadata.calibration, earlier.metadata.top_speed
    session.settings = settings = replace(settings, top_speed=session.top_speed * dialect.mm_per_second)
    about = replace(metadata_for(settings, dialect, calibration), seed=seed)
    if earlier and earlier.metadata.method == settings.method:
        return Policy(replace(about, logs=earlier.metadata.logs, report=earlier.metadata.report), earlier.arrays)
    actions = np.round(np.array(settings.task.actions) * about.top_speed).astype(np.int32)
    return Policy(about, kind.blank_arrays(actions, seed))


def _calibration_from(seen: list[Observation], session: Session) -> Calibration:
    names = ("proximity", "light", "speeds", "mark", "gap")
    proximity, light, last_speeds, marks, gaps = (np.array([getattr(one, name) for one in seen]) for name in names)
    steps, speeds = np.arange(len(seen)), np.roll(last_speeds, -1, axis=0)
    log = Log("", session.header, steps, steps, proximity, light, speeds, None, marks, gaps, gaps)
    return calibrate(log, session.settings.light_polarity)
