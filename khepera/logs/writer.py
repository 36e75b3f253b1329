"""Appends steps to a new log: one write for each, and a sync every second from another thread."""

import contextlib
import os
import threading

import msgspec

from khepera.errors import FileError
from khepera.files import NEW_LOG, FilePath, cannot_write, json_bytes, open_to_append, sync
from khepera.logs.records import Header, Step

_SYNC_SECONDS = 1.0


class LogWriter(contextlib.AbstractContextManager["LogWriter"]):
    def __init__(self, path: FilePath, header: Header) -> None:
        self._path = path
        self._encode = msgspec.json.Encoder().encode
        self._sync_error: OSError | None = None
        self._closing = threading.Event()
        self._file = open_to_append(path, NEW_LOG)
        self._syncer = threading.Thread(target=self._keep_syncing, daemon=True)
        self._syncer.start()
        try:
            self.write(header)
        except BaseException:
            self.close()
            raise

    def __exit__(self, *_: object) -> None:
        self.close()

    def write(self, record: Header | Step) -> None:
        """Once this returns, the record outlives the process."""
        line = (json_bytes(record) if isinstance(record, Header) else self._encode(record)) + b"\n"
        try:
            if self._sync_error:
                raise self._sync_error
            while line:
                line = line[self._file.write(line) :]
        except OSError as error:
            raise FileError(f"{cannot_write(self._path, error)} The steps so far are saved.") from error

    def close(self) -> None:
        self._closing.set()
        self._syncer.join()
        self._file.close()

    def _keep_syncing(self) -> None:
        closing = not os.path.isfile(self._path)  # A pipe or device has nothing to sync.
        while not closing:
            closing = self._closing.wait(_SYNC_SECONDS)
            try:
                sync(self._file.fileno())
            except OSError as error:
                self._sync_error = error
