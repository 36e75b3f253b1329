"""How `khepera stop` reaches another khepera that holds the port: a file that the holder's guard watches for."""

import contextlib
import os
import sys
import time
import zlib


def request_path(port: str) -> str:
    """The same for every name of one device, and for every user and shell."""
    name = port.lower().replace("localhost", "127.0.0.1") if "://" in port else os.path.realpath(port)
    folder = "/tmp"
    if sys.platform == "win32":
        name, folder = port.upper().removeprefix("\\\\.\\"), os.environ.get("PUBLIC", ".")
    return os.path.join(folder, f"khepera-stop-{zlib.crc32(os.fsencode(name)):08x}")


class StopRequest:
    def __init__(self, port: str) -> None:
        self._path = request_path(port)
        self.withdraw()
        try:
            os.close(os.open(self._path, os.O_CREAT | os.O_EXCL))
            self._posted = True
        except OSError:
            self._posted = False

    def served(self, within: float) -> bool:
        deadline = time.monotonic() + within
        while self._posted and os.path.exists(self._path) and time.monotonic() < deadline:
            time.sleep(0.005)
        return self._posted and not os.path.exists(self._path)

    def withdraw(self) -> None:
        with contextlib.suppress(OSError):
            os.remove(self._path)
