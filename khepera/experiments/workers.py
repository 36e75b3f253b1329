"""Hands jobs to any executor: the user's, a pool of processes, or this process itself."""

import contextlib
import functools
import gc
import inspect
import io
import os
import pickle
import signal
import sys
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import Executor, Future
from multiprocessing.connection import Connection
from operator import attrgetter
from typing import Any

import cloudpickle
import loky
import msgspec

from khepera.agents import registry
from khepera.agents.policy import Policy
from khepera.agents.seeding import seeded
from khepera.errors import FileError, SettingsError
from khepera.experiments.digests import file_digest

Job = Callable[[], Any]
_first_digest = functools.cache(file_digest)  # A worker keeps the code that it has imported.


@contextlib.contextmanager
def submitting(executor: Executor | None, processes: int, files: dict[str, str]) -> Iterator[Callable[[Job], Future]]:
    """A function that starts a job. `files` has the digests of the user's modules, which a worker imports itself."""
    if not executor and processes <= 1:
        yield _do_here
        return
    with contextlib.nullcontext(executor) if executor else _pool(processes) as chosen:
        yield lambda job: chosen.submit(_unpack_and_do, _packed(job), files, os.getpid())


def _do_here(job: Job) -> Future:
    future: Future = Future()
    future.set_result(job())
    return future


@contextlib.contextmanager
def _pool(processes: int) -> Iterator[Executor]:
    """Its workers end at once, even in mid-job, if this process fails or dies."""
    watched, lifeline = loky.backend.get_context().Pipe(duplex=False)
    one_thread = {f"{library}_NUM_THREADS": "1" for library in ("OMP", "OPENBLAS", "MKL")}
    executor = loky.ProcessPoolExecutor(processes, initializer=_start_worker, initargs=(watched,), env=one_thread)
    with watched, lifeline:
        try:
            yield executor
        finally:
            executor.shutdown(kill_workers=sys.exception() is not None)


def _start_worker(lifeline: Connection) -> None:
    def end_with_parent() -> None:
        try:
            lifeline.recv_bytes()
        finally:
            os._exit(0)

    signal.signal(signal.SIGINT, signal.SIG_IGN)  # A terminal sends Ctrl-C to all, and the parent answers it.
    threading.Thread(target=end_with_parent, daemon=True).start()
    gc.freeze()  # What has been imported lasts, and need not be swept again.
    gc.set_threshold(50_000)


def _packed(job: Job) -> bytes:
    """A user's classes and functions go along, even from a notebook, whose code no worker could import."""
    parcel = io.BytesIO()
    try:
        _Pickler(parcel).dump(job)
    except (TypeError, pickle.PicklingError) as error:
        raise SettingsError(
            f"A method cannot be sent to another process ({error}). Give its class or FILE.py:NAME, or use one process."
        ) from error
    return parcel.getvalue()


def _unpack_and_do(parcel: bytes, files: dict[str, str], sender: int) -> Any:
    for path, digest in files.items():
        if os.getpid() != sender and _first_digest(path) not in ("", digest):
            raise FileError(f"{path} has changed, so a worker would run other code. Start again, with new workers.")
    with seeded(0):  # as when the sender imported the user's files
        job = pickle.loads(parcel)
    return job()


class _Pickler(cloudpickle.Pickler):
    def reducer_override(self, thing: Any) -> Any:
        if isinstance(thing, Policy):  # Its method's class must be known over there before it can drive.
            return _policy_of, (registry.registered(thing.metadata.method), thing.metadata, thing.arrays, thing.stored)
        if inspect.isclass(thing) or inspect.isfunction(thing):
            module, name = str(thing.__module__), thing.__qualname__
            if module.startswith("khepera_user_") and "<" not in name:
                return _from_file, (module, sys.modules[module].__file__, name)
            if inspect.isclass(thing) and issubclass(thing, msgspec.Struct) and (module == "__main__" or "<" in name):
                return _options_class, (thing.__name__, thing.__bases__, msgspec.structs.fields(thing))
        return super().reducer_override(thing)


def _from_file(module: str, file: str, name: str) -> Any:
    """A worker that has run the file keeps that version, whatever becomes of the file."""
    return registry.find(attrgetter(name)(sys.modules[module]) if module in sys.modules else f"{file}:{name}")


def _policy_of(kind: Any, *fields: Any) -> Policy:
    registry.find(kind)
    return Policy(*fields)


def _options_class(name: str, bases: tuple[type, ...], fields: tuple[Any, ...]) -> type:
    """cloudpickle cannot copy a class of msgspec's, so an agent's `Options` is made anew."""
    field: Any = msgspec.field  # One of the two defaults is always absent.
    rebuilt = [(one.name, one.type, field(default=one.default, default_factory=one.default_factory)) for one in fields]
    return msgspec.defstruct(name, rebuilt, bases=bases, kw_only=True)
