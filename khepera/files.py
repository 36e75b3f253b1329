"""Tells the product's files apart by their content, and writes new ones without risk to old ones."""

import contextlib
import io
import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import IO, Any, Literal

from khepera.errors import FileError

FilePath = str | os.PathLike[str]

LOG_FORMAT = "khepera-log"
POLICY_FORMAT = "khepera-policy"
_LOG_START = re.compile(rb'"format"\s*:\s*"khepera-log"|\{\s*"step"\s*:')


def open_to_read(path: FilePath) -> io.BufferedReader:
    try:
        return open(path, "rb")
    except OSError as error:
        raise FileError(f"Cannot read {path}: {error.strerror}. Check the path.") from error


def kind_of(path: FilePath) -> Literal["log", "policy", "empty", "other"]:
    with open_to_read(path) as file:
        start = file.read(1 << 16)
    if start.startswith(b"PK") and POLICY_FORMAT.encode() in start[:200]:
        return "policy"
    # A log with a damaged header is still somebody's recording. An MCAP export quotes one, but is none.
    if _LOG_START.search(start) and not start.startswith(b"\x89MCAP"):
        return "log"
    return "other" if start else "empty"


def check_output(path: FilePath, *, is_policy: bool = False) -> None:
    """Refuse a path that cannot, or must not, be written. Cheap, so it can come before long work."""
    target = Path(path)
    if target.is_dir():
        raise FileError(f"{path} is a folder. Give the name of a file to write.")
    if not target.parent.is_dir():
        raise FileError(f"Cannot write {path}: the folder {target.parent} does not exist. Create it first.")
    kind = kind_of(path) if target.is_file() else None
    if kind == "log":
        raise FileError(f"{path} is a log, and a log is never overwritten. Choose another name.")
    if kind == "policy" and not is_policy:
        raise FileError(f"{path} is a policy, and only another policy may replace it. Choose another name.")


def make_folder(path: FilePath) -> Path:
    try:
        Path(path).mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise cannot_write(path, error) from error
    return Path(path)


def same_file(first: FilePath, second: FilePath) -> bool:
    return os.path.realpath(first) == os.path.realpath(second)


def cannot_write(path: FilePath, error: OSError) -> FileError:
    return FileError(f"Cannot write {path}: {error.strerror}. Check the folder's permissions and free space.")


@contextlib.contextmanager
def replacing(path: FilePath, mode: str = "wb", *, is_policy: bool = False, **options: Any) -> Iterator[IO[Any]]:
    """Write a file that appears whole or not at all."""
    check_output(path, is_policy=is_policy)
    if os.path.exists(path) and not os.path.isfile(path):  # A pipe or device cannot be replaced.
        with open(path, mode, **options) as file:
            yield file
        return
    target = Path(path).resolve()
    draft = target.with_name(f".{target.name}.{os.getpid()}.part")
    try:
        with open(draft, mode, **options) as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        os.replace(draft, target)
    except OSError as error:
        raise cannot_write(path, error) from error
    finally:
        with contextlib.suppress(OSError):
            draft.unlink()
