"""Tells the product's files apart by their content, and writes new ones without risk to old ones."""

import contextlib
import errno
import io
import json
import os
import re
import stat
import sys
import time
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import IO, Any, Literal, NamedTuple

import msgspec

from khepera.errors import FileError

FilePath = str | os.PathLike[str]

LOG_FORMAT = "khepera-log"
POLICY_FORMAT = "khepera-policy"
PICTURE_CREATOR = "Drawn by khepera"  # goes into each picture's metadata, to tell it from a user's own

_LOG_START = re.compile(rb'"format"\s*:\s*"khepera-log"|\{\s*"step"\s*:')
# A person or a program would take a file with one of these endings for what the ending says.
_WELL_KNOWN = re.compile(
    r"\.(a?png|jpe?g|gif|svg|pdf|eps|bmp|tiff?|webp|p[bgp]m|mp4|avi|html?|xml|md|tex|docx?|od[st]|pptx?|xlsx?|[ct]sv|mat"
    r"|parquet|h5|hdf5|np[yz]|pkl|pickle|onnx|pt|mcap|bag|db3|toml|ya?ml|c|cpp|h|hpp|py|ipynb|zip|gz|xz|bz2|tar|7z|policy)"
)
_SAMPLE_BYTES = 1 << 18  # from each end of a file; a PDF has its metadata before its last table
_REPLACE_TRIES, _REPLACE_WAIT = 5, 0.02  # A virus scanner lets go in moments, and a robot may be driving.
_ADVICE = {
    errno.ENAMETOOLONG: "Choose a shorter name.",
    errno.ENOENT: "Check the path, and create its folder first.",
    errno.ENOTDIR: "Check the path.",
    errno.ENOSPC: "Free some space, or choose another disk.",
}


class FileInUse(FileError):
    """An output could not take its file's place, as when a viewer on Windows has that open. It is saved beside it."""


class Kind(NamedTuple):
    """A kind of output, and how an earlier one is known. Once somebody edits a sealed or stamped file, it is theirs."""

    name: str
    start: str  # a regular expression
    endings: str = ""  # Of the well-known endings, its name may have only these. Without any, it may have all.
    seal: bytes = b""  # the form of the comment, in its first line, that holds the checksum of the rest
    is_stamped: bool = False  # It has no room for that. See `_stamp_of`.

    def sealed(self, body: bytes) -> bytes:
        return self.seal % (b"Written by `khepera export` (checksum %08x)." % zlib.crc32(body)) + b"\n" + body

    def matches(self, content: bytes) -> bool:
        is_intact = not self.seal or content == self.sealed(content.partition(b"\n")[2])
        return is_intact and bool(re.match(self.start.encode("latin-1"), content, re.DOTALL))


NEW_LOG = Kind("log", "(?!)", ".log")  # This matches nothing, since not even another log may replace one.
POLICY = Kind("policy", f"PK.{{0,200}}{POLICY_FORMAT}", ".policy .npz .zip")
REPORT = Kind("report", r"<!doctype html>.{0,1000}<title>Khepera report", ".html .htm")
PICTURE = Kind("picture", rf"(\x89PNG|GIF8|%PDF|<\?xml[^>]*>\s*<!DOCTYPE svg).*{PICTURE_CREATOR}")
C_HEADER = Kind("C header", "", ".h .hpp .c", seal=b"/* %s */")
ARENA = Kind("exported arena", "", ".toml", seal=b"# %s")
TRACE = Kind("trace", r"\d+\.\d{6} ", ".txt")


def open_to_read(path: FilePath) -> io.BufferedReader:
    try:
        return open(path, "rb")
    except OSError as error:
        raise FileError(f"Cannot read {path}: {error.strerror}. Check the path.") from error


def open_to_append(path: FilePath, kind: Kind) -> io.FileIO:
    """Unbuffered, so that what is written outlives the process."""
    check_output(path, kind)
    try:
        return open(path, "ab", buffering=0)
    except OSError as error:
        raise cannot_write(path, error) from error


def kind_of(path: FilePath) -> Literal["log", "policy", "empty", "other"]:
    with open_to_read(path) as file:
        start = file.read(1 << 16)
    if POLICY.matches(start):
        return "policy"
    # A log with a damaged header is still somebody's recording. An MCAP export quotes one, but is none.
    if _LOG_START.search(start) and not start.startswith(b"\x89MCAP"):
        return "log"
    return "other" if start else "empty"


def check_output(path: FilePath, kind: Kind) -> None:
    """Refuse a path that cannot be written, or that holds anything but an earlier output of this kind.

    It is cheap, so it can come before long work.
    """
    mode, ending, own = 0, Path(path).suffix.lower(), kind.endings.split()
    try:
        with contextlib.suppress(FileNotFoundError):
            mode = os.stat(path).st_mode
        if stat.S_ISDIR(mode) or not os.path.basename(path):
            raise FileError(f"'{path}' names a folder. Give the name of a file to write.")
        if stat.S_ISREG(mode):
            _check_replaceable(path, kind)
        elif mode:  # a pipe or a device
            return
        if own and ending not in own and _WELL_KNOWN.fullmatch(ending):
            raise FileError(f"The {kind.name} would not be a {ending} file, as {path} says. End the name in {own[0]}.")
        probe = _draft_beside(path)
        probe.touch(exist_ok=False)
        probe.unlink()
    except OSError as error:
        raise cannot_write(path, error) from error


def _check_replaceable(path: FilePath, kind: Kind) -> None:
    if not os.access(path, os.W_OK):
        raise FileError(f"{path} is read-only. Choose another name.")
    found = kind_of(path)
    if found == "log":
        raise FileError(f"{path} is a log, and a log is never overwritten. Choose another name.")
    if found == "policy" and kind is not POLICY:
        raise FileError(f"{path} is a policy, and only another policy may replace it. Choose another name.")
    if found == "other" and kind is NEW_LOG:
        raise FileError(f"{path} already exists, and a log replaces no other file. Choose another name.")
    is_edited = kind.is_stamped and os.stat(path).st_mtime_ns % 10**9 != _stamp_of(path)
    if found == "other" and (is_edited or not kind.matches(_both_ends(path))):
        raise FileError(
            f"{path} already exists, and is not an earlier {kind.name} as khepera wrote it, so it is left alone. "
            "Choose another name, or delete it first."
        )


def _stamp_of(path: FilePath) -> int:
    """A checksum that is kept as the nanoseconds of the file's time, which saving it in any other program changes."""
    return zlib.crc32(_both_ends(path)) % 10**6 * 1000


def _both_ends(path: FilePath) -> bytes:
    with open_to_read(path) as file:
        start = file.read(_SAMPLE_BYTES)
        file.seek(max(len(start), os.fstat(file.fileno()).st_size - _SAMPLE_BYTES))
        return start + file.read(_SAMPLE_BYTES)


def _draft_beside(path: FilePath) -> Path:
    return Path(os.path.realpath(path)).with_name(f".khepera-{os.urandom(6).hex()}.part")


def make_folder(path: FilePath) -> Path:
    try:
        Path(path).mkdir(parents=True, exist_ok=True)
    except FileExistsError as error:
        raise FileError(f"{path} is a file. Give the name of a folder.") from error
    except OSError as error:
        raise cannot_write(path, error) from error
    return Path(path)


def same_file(first: FilePath, second: FilePath) -> bool:
    return os.path.normcase(os.path.realpath(first)) == os.path.normcase(os.path.realpath(second))


def cannot_write(path: FilePath, error: OSError) -> FileError:
    advice = _ADVICE.get(error.errno or 0, "Check the folder's permissions and free space.")
    return FileError(f"Cannot write {path}: {error.strerror}. {advice}")


def json_bytes(value: object) -> bytes:
    """JSON for a value that may hold file names. A byte in one that is not UTF-8 becomes a question mark."""
    text = json.dumps(msgspec.to_builtins(value), ensure_ascii=False)
    return msgspec.json.encode(json.loads(text.encode(errors="replace")))


def sync(descriptor: int) -> None:
    """Return once the file's data would outlive a power cut."""
    if sys.platform == "darwin":  # There, fsync leaves the data in the drive's own cache.
        import fcntl

        with contextlib.suppress(OSError):  # Network drives lack it.
            fcntl.fcntl(descriptor, fcntl.F_FULLFSYNC)
            return
    os.fsync(descriptor)


@contextlib.contextmanager
def replacing(path: FilePath, mode: str = "wb", *, kind: Kind, **options: Any) -> Iterator[IO[Any]]:
    """Write a file that appears whole or not at all, in place of nothing but an earlier one of its kind."""
    check_output(path, kind)
    draft = _draft_beside(path)
    is_stream = os.path.exists(path) and not os.path.isfile(path)  # A pipe or device cannot be replaced.
    try:
        with open(path if is_stream else draft, mode, **options) as file:
            yield file
            if is_stream:
                return
            file.flush()
            sync(file.fileno())
        if kind.is_stamped:
            os.utime(draft, ns=(time.time_ns(), int(time.time() - 1) * 10**9 + _stamp_of(draft)))
        check_output(path, kind)  # Somebody may have taken the name in the meantime.
        _move_into_place(draft, Path(os.path.realpath(path)))
    except BrokenPipeError:
        raise  # The reader has seen enough, as `head` does.
    except OSError as error:
        raise cannot_write(path, error) from error
    finally:
        with contextlib.suppress(OSError):
            draft.unlink()


def _move_into_place(draft: Path, target: Path) -> None:
    spare = target.with_stem(f"{target.stem}.unsaved-{os.getpid()}")
    for _ in range(_REPLACE_TRIES):
        try:
            os.replace(draft, target)
        except PermissionError:
            time.sleep(_REPLACE_WAIT)
        else:
            with contextlib.suppress(OSError):
                spare.unlink()  # What an earlier attempt left there is now out of date.
            return
    os.replace(draft, spare)
    raise FileInUse(
        f"Cannot replace {target}: another program may have it open. The new version is saved as {spare.name} "
        "beside it. Close that program, and rename the new file."
    )
