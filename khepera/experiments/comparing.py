"""`compare`: several methods, or several settings of one, on the same simulated trials and over several seeds."""

import contextlib
import pickle
from collections import defaultdict, deque
from collections.abc import Callable, Generator, Iterable, Mapping, Sequence
from concurrent.futures import FIRST_COMPLETED, BrokenExecutor, Executor, Future, wait
from functools import partial
from pathlib import Path
from typing import Any

import loky
import msgspec
import numpy as np

from khepera.agents.loading import Driver, trained_policy
from khepera.api.training import listed
from khepera.errors import KheperaError, SettingsError, TrainingError
from khepera.evaluation.comparison import Comparison, LearningCurve, Run
from khepera.experiments import runs, workers
from khepera.experiments.digests import digest_of, digest_of_logs, product_digest
from khepera.experiments.plan import Setup, setups_of
from khepera.experiments.runs import RunPlan
from khepera.files import FilePath, Kind, make_folder, replacing
from khepera.logs.reader import Log, load_log
from khepera.settings import Arena, Settings, Source, load_settings

MAX_TRIALS = 50_000_000  # of all the runs together; their outcomes are held in memory
_FOREIGN_WORKERS = 256  # An executor does not say how many it has.
_RUN = Kind("run of a comparison", "")  # Nobody else's file has such a name.


def compare(
    methods: Driver | Callable[..., Driver] | Sequence[Driver | Callable[..., Driver]] = (),
    *,
    vary: Mapping[str, Iterable[Any]] | None = None,
    logs: FilePath | Log | Sequence[FilePath | Log] = (),
    arena: Source | Arena | None = None,
    learn_in: Source | Arena | None = None,
    seeds: int = 5,
    steps: int | None = None,
    trials: int = 100,
    settings: Settings | None = None,
    processes: int | None = 1,
    executor: Executor | None = None,
    resume: FilePath | None = None,
    on_progress: Callable[[int, int], None] | None = None,
) -> Comparison:
    """Run each method with each choice from `vary`, a dict from dotted keys to values. Without `methods`, all of them.

    Methods learn for 45,000 steps in `corner`, or from the `logs`, and are scored among posts that they have not seen.
    A method that is a `function(env, steps, seed)` trains anew in Gymnasium for each seed, and returns what drives.
    With `arena` they learn and are scored there, unless `learn_in` names another place to learn.
    The work goes to `executor`, or else to so many `processes`; None is one for each core.
    The folder `resume` keeps each finished run, and what it already holds is not run again.
    `on_progress` is told how many of the runs are done, and how many there are.
    """
    if min(seeds, trials, 1 if steps is None else steps, 1 if processes is None else processes) < 1:
        raise ValueError("seeds, steps, trials and processes must each be at least 1")
    given = [load_log(log) for log in listed(logs)]
    named = methods if isinstance(methods, Sequence) and not isinstance(methods, str) else [methods]
    setups = setups_of(named, vary or {}, settings or load_settings(), given, arena, learn_in, steps)
    if len(setups) * seeds * trials > MAX_TRIALS:
        raise SettingsError(f"That makes over {MAX_TRIALS:,} trials in all. Ask for fewer settings, seeds or trials.")

    # A sweep of a method's own settings changes neither the trials nor the baselines, so those are scored once.
    kinds = [repr((one.score_in.name, one.task, one.conditions)) for one in setups]
    firsts: dict[object, int] = {}
    plans: list[RunPlan] = []
    for at, (setup, kind) in enumerate(zip(setups, kinds, strict=True)):
        nulls = firsts.setdefault((kind, id(setup.method)), at) == at
        baselines = firsts.setdefault(kind, at) == at and not setup.score_in.arena.goal
        on_twin = bool(given if setup.learns else trained_policy(setup.method))
        plans += (RunPlan(setup, seed, trials, not vary, nulls, baselines, on_twin) for seed in range(seeds))
    files = {} if resume is None else _files(plans, given, resume)
    kept = {at: run for at, file in files.items() if (run := _read(file))}
    tell = on_progress or (lambda done, total: None)
    tell(len(kept), len(plans))
    with contextlib.closing(_carried_out(plans, set(kept), given, executor, processes)) as ending:
        for at, run in ending:
            kept[at] = run
            if at in files:
                with replacing(files[at], kind=_RUN) as file:
                    file.write(msgspec.msgpack.encode(run, enc_hook=np.ndarray.tolist))
            tell(len(kept), len(plans))
    done = [kept[at] for at in range(len(plans))]
    if all(run.note for run in done):
        raise TrainingError(done[0].note)

    curves = [
        LearningCurve(one.label, one.varied, one.score_in.name, one.task, done[at * seeds : (at + 1) * seeds])
        for at, one in enumerate(setups)
    ]
    for curve, setup, kind in zip(curves, setups, kinds, strict=True):
        curve.baselines = curves[firsts[kind]].baselines
        for baseline in curve.baselines.values():
            baseline.varied = setup.conditions
    return Comparison(curves, _source(setups, given), _robot(setups, given))


def _robot(setups: list[Setup], logs: list[Log]) -> str:
    """Empty unless all the runs are sure to have had the same model. A trained policy brings its own."""
    models = {"" if logs or not setup.learns else setup.settings.robot.name for setup in setups}
    return models.pop() if len(models) == 1 else ""


def _source(setups: list[Setup], logs: list[Log]) -> str:
    if logs:
        return f"from {logs[0].path}" if len(logs) == 1 else f"from {len(logs)} logs"
    places = {setup.learn_in.name for setup in setups if setup.learns and setup.learn_in != setup.score_in}
    return f"in {places.pop()}" if places else "there"


def _files(plans: list[RunPlan], logs: list[Log], resume: FilePath) -> dict[int, Path]:
    """Where each run is kept, by its number. The name is a digest of all that it depends on."""
    folder, common = make_folder(resume), (product_digest(), digest_of_logs(logs))
    return {
        at: folder / f"{digest_of(common, one.code.digest, one.settings, arenas, one.steps, rest)}.run"
        for at, (one, *rest) in enumerate(plans)
        for arenas in [(one.learn_in.arena, one.score_in.arena)]
        if one.code.digest
    }


def _read(file: Path) -> Run | None:
    with contextlib.suppress(OSError, msgspec.DecodeError):
        return msgspec.msgpack.decode(file.read_bytes(), type=Run, dec_hook=lambda _, values: np.array(values))
    return None


def _carried_out(
    plans: list[RunPlan], finished: set[int], given: list[Log], executor: Executor | None, processes: int | None
) -> Generator[tuple[int, Run], None, None]:
    """Each run as it ends, with its number. A log is made only when it is soon needed, so that few are held at once."""
    ready: deque[tuple[int, bytes]] = deque()  # runs, each with its pickled logs
    sharers, pickled = defaultdict(list), pickle.dumps(given) if given else b""
    for at, (setup, seed, *_) in enumerate(plans):
        if setup.learns and not (given or setup.learns_online):
            sharers[digest_of(setup.learn_in.arena, setup.exploring_settings, seed)].append(at)
        elif at not in finished:
            # A maze or a route takes longest, and at the end it would leave the other workers idle.
            (ready.appendleft if setup.score_in.arena.goal else ready.append)((at, pickled if setup.learns else b""))
    unexplored = [numbers for numbers in sharers.values() if not finished.issuperset(numbers)]
    width = _FOREIGN_WORKERS if executor else min(processes or loky.cpu_count(), len(plans) - len(finished))
    modules = {path: digest for plan in plans for path, digest in plan.setup.code.files.items()}
    running: dict[Future[Any], int | list[int]] = {}  # each job's run, or the runs that share the log which it makes
    with workers.submitting(executor, width, modules) as submit:
        try:
            while ready or unexplored or running:
                while (ready or unexplored) and len(running) < width:
                    if unexplored and len(ready) <= (width - 1) * len(unexplored[-1]):
                        first, numbers = plans[unexplored[-1][0]], unexplored.pop()
                        steps = max(plans[at].setup.steps or 0 for at in numbers)  # A shorter log starts a longer.
                        running[submit(partial(runs.explored, first.setup, steps, first.seed))] = numbers
                    else:
                        at, pickled = ready.popleft()
                        running[submit(partial(runs.carry_out, plans[at], pickled))] = at
                for future in wait(running, 0.5, FIRST_COMPLETED).done:  # On Windows, an endless wait ignores Ctrl-C.
                    if isinstance(subject := running.pop(future), int):
                        yield subject, future.result()
                    else:
                        pickled = pickle.dumps([future.result()])
                        ready += ((at, pickled) for at in subject if at not in finished)
        except BrokenExecutor as error:
            raise KheperaError("A worker died, perhaps for lack of memory. Try again with fewer processes.") from error
        finally:
            runs.shared_logs.cache_clear()
            for future in running:
                future.cancel()
