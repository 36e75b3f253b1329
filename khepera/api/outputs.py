"""Keeps commands from writing over one another's files."""

import contextlib
import itertools
import os
from collections.abc import Iterator
from pathlib import Path

import filelock

from khepera.errors import FileError
from khepera.files import POLICY, FilePath, cannot_write, check_output


def unused_paths(folder: Path, *names: str) -> list[Path]:
    """These names, or else all of them with -2, -3 and so on, since no log is ever overwritten."""
    endings = itertools.chain([""], (f"-{number}" for number in itertools.count(2)))
    choices = ([(folder / name).with_stem(Path(name).stem + ending) for name in names] for ending in endings)
    return next(paths for paths in choices if not any(map(os.path.lexists, paths)))


@contextlib.contextmanager
def claiming(out: FilePath | None) -> Iterator[None]:
    """Keep other commands from writing this policy meanwhile. The system frees the lock if the process dies."""
    if out is not None:
        check_output(out, POLICY)
    if out is None or (os.path.exists(out) and not os.path.isfile(out)):  # A pipe or device holds nothing to lose.
        yield
        return
    target = Path(os.path.realpath(out))
    lock = filelock.FileLock(target.with_name(f".{target.name[:200]}.lock"), timeout=0)
    try:
        lock.acquire()
    except filelock.Timeout as error:
        raise FileError(f"Another khepera is writing {out}. Wait for it, or choose another name.") from error
    except OSError as error:
        raise cannot_write(out, error) from error
    try:
        yield
    finally:
        with contextlib.suppress(OSError):  # While it is still held, so that nobody else's lock is removed.
            os.remove(lock.lock_file)
        lock.release()
