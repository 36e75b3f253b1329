"""The executors for when the user brings none. NumPy must not load here: a worker limits its threads first."""

import multiprocessing
import os
import signal
import sys
import tempfile
import threading
from collections.abc import Callable
from concurrent.futures import Executor, Future, ProcessPoolExecutor
from multiprocessing.connection import Connection
from types import ModuleType
from typing import Any

_POOL_SIZE = 61  # Windows can wait for no more processes in one pool.


def all_cores() -> int:
    """Those that this process may use, which on a shared cluster are fewer than the computer has."""
    if sys.platform == "linux":
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


def own_executor(processes: int) -> Executor:
    return Processes(processes) if processes > 1 else Here()


class Here(Executor):
    """Does each job at once, in this process."""

    def submit(self, job: Callable[..., Any], /, *arguments: Any, **options: Any) -> Future[Any]:
        future: Future[Any] = Future()
        future.set_result(job(*arguments, **options))
        return future


class Processes(Executor):
    """Any number of processes. They end at once, even in mid-job, when this is shut down or its own process dies."""

    def __init__(self, count: int) -> None:
        context = multiprocessing.get_context("spawn")
        self._watched, self._lifeline = context.Pipe(duplex=False)
        # A worker that is ended in mid-job cannot clear its own files away.
        self._scratch = tempfile.TemporaryDirectory(ignore_cleanup_errors=True)
        start: tuple[Any, Any] = _start_worker, (self._watched, self._scratch.name)
        sizes = [min(count - first, _POOL_SIZE) for first in range(0, count, _POOL_SIZE)]
        self._free = {ProcessPoolExecutor(size, context, *start): size for size in sizes}
        self._lock = threading.Lock()

    def submit(self, job: Callable[..., Any], /, *arguments: Any, **options: Any) -> Future[Any]:
        pool = max(self._free, key=self._free.__getitem__)
        self._count(pool, -1)
        # A new worker would run the main script again. A job brings along all that it needs from there.
        script, sys.modules["__main__"] = sys.modules["__main__"], ModuleType("__main__")
        try:
            future = pool.submit(job, *arguments, **options)
        finally:
            sys.modules["__main__"] = script
        future.add_done_callback(lambda _: self._count(pool, +1))
        return future

    def shutdown(self, wait: bool = True, *, cancel_futures: bool = False) -> None:
        self._lifeline.close()
        for pool in self._free:
            pool.shutdown(wait, cancel_futures=cancel_futures)
        self._watched.close()
        self._scratch.cleanup()

    def _count(self, pool: ProcessPoolExecutor, change: int) -> None:
        with self._lock:
            self._free[pool] += change


def _start_worker(lifeline: Connection, scratch: str) -> None:
    def end_with_parent() -> None:
        try:
            lifeline.recv_bytes()
        finally:
            os._exit(0)

    for library in ("OMP", "OPENBLAS", "MKL"):  # The other cores have workers of their own.
        os.environ.setdefault(f"{library}_NUM_THREADS", "1")
    tempfile.tempdir = scratch
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # A terminal sends Ctrl-C to all, and the parent answers it.
    threading.Thread(target=end_with_parent, daemon=True).start()
