"""`compare`: several methods, or several settings of one, on the same simulated trials and over several seeds."""

import contextlib
import math
import queue
from collections import defaultdict, deque
from collections.abc import Callable, Iterable, Mapping, Sequence
from concurrent.futures import BrokenExecutor, Executor, Future
from typing import Any

from khepera.agents.loading import Driver
from khepera.api.training import listed
from khepera.errors import KheperaError, SettingsError, TrainingError
from khepera.evaluation.comparison import Comparison, LearningCurve, Run
from khepera.experiments import pool, runs, workers
from khepera.experiments.plan import Setup, setups_of
from khepera.experiments.runs import Order
from khepera.experiments.store import Store, digest_of
from khepera.files import FilePath
from khepera.logs.reader import Log, load_log
from khepera.settings import Arena, Settings, Source, load_settings

MAX_TRIALS = 50_000_000  # of all the runs together; their outcomes are held in memory
_FOREIGN_WORKERS = 256  # An executor does not say how many it has.
_BATCH = 5  # runs at most in one job. They share a log and its cues, and an interruption loses them together.
_WAITING = 64  # jobs; beyond this no more logs are recorded for now, since each waits in memory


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
    `on_progress` is told how many of the logs and runs are done, and how many there are.
    """
    if min(seeds, trials, 1 if steps is None else steps, 1 if processes is None else processes) < 1:
        raise ValueError("seeds, steps, trials and processes must each be at least 1")
    given = [load_log(log) for log in listed(logs)]
    named = methods if isinstance(methods, Sequence) and not isinstance(methods, str) else [methods]
    setups = setups_of(named, vary or {}, settings or load_settings(), given, arena, learn_in, steps)
    if len(setups) * seeds * trials > MAX_TRIALS:
        raise SettingsError(f"That makes over {MAX_TRIALS:,} trials in all. Ask for fewer settings, seeds or trials.")

    # A sweep of a method's own settings changes neither the trials nor the baselines, so those are scored once.
    trial_kinds = [repr((one.score_in.name, one.task, one.conditions)) for one in setups]
    firsts: dict[object, int] = {}
    orders = [
        Order(setup, seed, trials, not vary, nulls, baselines)
        for at, (setup, kind) in enumerate(zip(setups, trial_kinds, strict=True))
        for nulls in [firsts.setdefault((kind, id(setup.method)), at) == at]
        for baselines in [firsts.setdefault(kind, at) == at and not setup.score_in.arena.goal]
        for seed in range(seeds)
    ]
    count = _FOREIGN_WORKERS if executor else min(processes or pool.all_cores(), len(orders))
    with contextlib.nullcontext(executor) if executor else pool.own_executor(count) as chosen:
        done = _Schedule(orders, given, Store(resume, given), chosen, count, on_progress).finish()
    if all(run.note for run in done):
        raise TrainingError(done[0].note)

    curves = [
        LearningCurve(one.label, one.varied, one.score_in.name, one.task, done[at * seeds : (at + 1) * seeds])
        for at, one in enumerate(setups)
    ]
    for curve, setup, kind in zip(curves, setups, trial_kinds, strict=True):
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


class _Schedule:
    """First a job for each log, and then jobs for the runs that train from it."""

    def __init__(
        self,
        orders: list[Order],
        logs: list[Log],
        store: Store,
        executor: Executor,
        width: int,
        on_progress: Callable[[int, int], None] | None,
    ) -> None:
        self._orders, self._given, self._store, self._executor, self._width = orders, logs, store, executor, width
        self._on_progress = on_progress or (lambda done, total: None)
        self._runs = {at: run for at, order in enumerate(orders) if (run := store.run(order))}
        self._files = {path: digest for order in orders for path, digest in order.setup.code.files.items()}
        self._ready: deque[tuple[list[int], list[Log]]] = deque()
        self._running: dict[Future[Any], Callable[[Any], None]] = {}
        self._ended: queue.SimpleQueue[Future[Any]] = queue.SimpleQueue()
        self._by_log: dict[str, list[int]] = defaultdict(list)
        self._exploring: dict[int, Settings] = {}
        for at, order in enumerate(orders):
            if at in self._runs:
                continue
            if order.setup.learns and (logs or not order.setup.learns_online):
                self._by_log[self._log_key(order)].append(at)
            else:
                self._ready.append(([at], []))
        self._unrecorded = deque(self._by_log)
        self._logs_done = 0

    def finish(self) -> list[Run]:
        try:
            while len(self._runs) < len(self._orders):
                self._tell()
                while len(self._running) < self._width and (self._unrecorded or self._ready):
                    self._start_next()
                with contextlib.suppress(queue.Empty):
                    future = self._ended.get(timeout=0.5)  # On Windows, a wait without end is deaf to Ctrl-C.
                    self._running.pop(future)(future.result())
        except BrokenExecutor as error:
            raise KheperaError(
                "A worker process died, perhaps for lack of memory. Try again with fewer processes."
            ) from error
        finally:
            for future in self._running:
                future.cancel()
        self._tell()
        return [self._runs[at] for at in range(len(self._orders))]

    def _tell(self) -> None:
        self._on_progress(len(self._runs) + self._logs_done, len(self._orders) + len(self._by_log))

    def _log_key(self, order: Order) -> str:
        setup = order.setup
        if id(setup) not in self._exploring:
            self._exploring[id(setup)] = setup.exploring_settings()
        return "" if self._given else digest_of(setup.learn_in.arena, self._exploring[id(setup)], order.seed)

    def _start_next(self) -> None:
        if not self._unrecorded or len(self._ready) > _WAITING:
            numbers, logs = self._ready.popleft()
            orders = [self._orders[at] for at in numbers]
            self._start(lambda done: self._keep_runs(numbers, done), runs.carry_out, orders, logs, not self._given)
            return
        numbers = self._by_log[key := self._unrecorded.popleft()]
        setup, seed, *_ = self._orders[numbers[0]]
        steps = max(self._orders[at].setup.steps or 0 for at in numbers)  # A shorter log is the start of a longer.
        if logs := self._given or [log for log in [self._store.log(key)] if log and len(log) >= steps]:
            self._start(lambda logs: self._share(numbers, logs), runs.examined, logs, setup.settings)
        else:
            settings = self._exploring[id(setup)]
            self._start(
                lambda logs: self._share(numbers, logs, key), runs.explored, setup.learn_in, settings, steps, seed
            )

    def _start(self, then: Callable[[Any], None], job: Callable[..., Any], *arguments: Any) -> None:
        future = workers.submit(self._executor, self._files, job, *arguments)
        self._running[future] = then
        future.add_done_callback(self._ended.put)

    def _share(self, numbers: list[int], logs: list[Log], new_key: str = "") -> None:
        if new_key:
            self._store.keep_log(new_key, logs[0])
        self._logs_done += 1
        numbers = sorted(numbers, key=lambda at: self._orders[at].seed)  # Runs of one seed have the most in common.
        size = min(math.ceil(len(self._orders) / self._width / _BATCH), _BATCH)
        self._ready += ((numbers[first : first + size], logs) for first in range(0, len(numbers), size))

    def _keep_runs(self, numbers: list[int], done: list[Run]) -> None:
        for at, run in zip(numbers, done, strict=True):
            self._store.keep_run(self._orders[at], run)
            self._runs[at] = run
