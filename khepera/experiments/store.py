"""Keeps each finished part of a comparison in a folder, under a digest of all that it depends on."""

import contextlib
import hashlib
import zipfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from khepera.evaluation.comparison import Run
from khepera.experiments.code import product_digests
from khepera.experiments.runs import Order
from khepera.files import FilePath, Kind, json_bytes, make_folder, replacing
from khepera.logs.reader import Log
from khepera.logs.records import Header

_PART = Kind("part of a comparison", lambda _: True)  # Nobody else's file has such a name.


def digest_of(*parts: object) -> str:
    return hashlib.sha256(json_bytes(parts)).hexdigest()[:32]


def digest_of_logs(logs: Sequence[Log]) -> str:
    """Of their values, since a log may have been changed in memory."""
    columns = (column for log in logs for column in log.columns().values() if not column.dtype.hasobject)
    digests = [hashlib.sha256(column.tobytes()).hexdigest() for column in columns]
    return digest_of([(log.header, log.places) for log in logs], digests)


class Store:
    """Without a folder it keeps nothing. A part that cannot be read is worked out again."""

    def __init__(self, folder: FilePath | None, logs: Sequence[Log]) -> None:
        self._folder = None if folder is None else make_folder(folder)
        self._product = digest_of(product_digests(), np.__version__) if self._folder else ""
        self._given = digest_of_logs(logs) if self._folder else ""

    def run(self, order: Order) -> Run | None:
        with contextlib.suppress(OSError, msgspec.DecodeError):
            if path := self._path_of(order):
                return msgspec.msgpack.decode(path.read_bytes(), type=Run)
        return None

    def keep_run(self, order: Order, run: Run) -> None:
        if path := self._path_of(order):
            with replacing(path, kind=_PART) as file:
                file.write(msgspec.msgpack.encode(run))

    def log(self, key: str) -> Log | None:
        with contextlib.suppress(OSError, ValueError, LookupError, TypeError, EOFError, zipfile.BadZipFile):
            if self._folder:
                with np.load(self._folder / f"{digest_of(self._product, key)}.npz") as stored:
                    arrays: Any = {"counters": None, **stored}
                header = msgspec.json.decode(arrays.pop("header").tobytes(), type=Header)
                return Log("explored.log", header, digest=key, **arrays)
        return None

    def keep_log(self, key: str, log: Log) -> None:
        if self._folder:
            arrays: Any = {name: value for name, value in vars(log).items() if isinstance(value, np.ndarray)}
            with replacing(self._folder / f"{digest_of(self._product, key)}.npz", kind=_PART) as file:
                np.savez(file, header=np.frombuffer(json_bytes(log.header), np.uint8), **arrays)

    def _path_of(self, order: Order) -> Path | None:
        setup = order.setup
        if not (self._folder and setup.code.digest):
            return None
        code = self._product, setup.code.digest
        arenas = setup.learn_in.arena, setup.score_in.arena
        return self._folder / f"{digest_of(code, setup.settings, arenas, setup.steps, self._given, order[1:])}.run"
