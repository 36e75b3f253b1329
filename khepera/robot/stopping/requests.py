"""How `khepera stop` reaches another khepera that holds the port: a file that the holder's guard watches for.

Each request has a file of its own, so that none that was left behind, by any user, is in the way. The file's name
holds the port's tags, and the guard answers by writing into it.
"""

import contextlib
import ipaddress
import os
import socket
import sys
import time
import zlib
from urllib.parse import urlsplit

from khepera.robot.link import NETWORK_SCHEMES
from khepera.robot.stopping.guard_process import CONFIRMED, REQUEST_PREFIX, TAKEN, requests_in

# One folder for all users and shells, which the usual temporary folder is not.
FOLDER = os.environ.get("PUBLIC", ".") if sys.platform == "win32" else "/tmp"
_WRAPPERS = ("spy", "alt")  # pySerial's addresses that hold a device's name
_POLL = 0.005  # seconds; small beside the guard's own


def tags_of(port: str) -> set[str]:
    """Two spellings of one port have a tag in common. A robot that lives in this process has none."""
    return {f"{zlib.crc32(os.fsencode(name)):08x}" for name in _names(port.strip())}


def posted(tags: set[str]) -> set[str]:
    return requests_in(FOLDER, tags)


def _names(port: str) -> set[str]:
    scheme, is_url, rest = port.partition("://")
    if not is_url:
        return _device_names(port)
    if scheme.lower() in _WRAPPERS:
        return _device_names(rest.partition("?")[0])
    if scheme.lower() in NETWORK_SCHEMES:
        with contextlib.suppress(ValueError):  # Opening it will say what is wrong.
            address = urlsplit(port)
            return {f"{host}:{address.port}" for host in _host_names(address.hostname or "")}
    return set() if scheme.lower() in ("sim", "replay", "loop") else {port.lower()}


def _device_names(device: str) -> set[str]:
    if sys.platform == "win32":
        return {device.upper().removeprefix("\\\\.\\").rstrip(":")}
    # A link's own name counts too, since it leads nowhere while its adapter is away. macOS names each port twice.
    return {path.replace("/cu.", "/tty.") for path in (os.path.abspath(device), os.path.realpath(device))}


def _host_names(host: str) -> set[str]:
    names = {host}
    with contextlib.suppress(OSError):
        for *_, (number, *_) in socket.getaddrinfo(host, None):
            address = ipaddress.ip_address(number)
            names.add("localhost" if address.is_loopback or address.is_unspecified else str(address))
    return names


class StopRequest:
    def __init__(self, tags: set[str]) -> None:
        self._path = os.path.join(FOLDER, "-".join([REQUEST_PREFIX + os.urandom(6).hex(), *sorted(tags)]))
        with contextlib.suppress(OSError):  # Then nobody answers, and the robot is stopped directly.
            os.close(os.open(self._path, os.O_CREAT | os.O_EXCL))
            os.chmod(self._path, 0o666)  # The holder may be another user.

    def taken(self, within: float = 0.0) -> bool:
        """Whether a khepera holds the port, and is ending its run."""
        return self._answered(TAKEN, within)

    def confirmed(self, within: float = 0.0) -> bool:
        """Whether the robot has confirmed the stop to it."""
        return self._answered(CONFIRMED, within)

    def close(self) -> None:
        with contextlib.suppress(OSError):
            os.remove(self._path)

    def _answered(self, answer: bytes, within: float) -> bool:
        deadline = time.perf_counter() + within
        with contextlib.suppress(OSError), open(self._path, "rb", buffering=0) as file:
            while answer not in file.read():
                if time.perf_counter() >= deadline:
                    return False
                time.sleep(_POLL)
            return True
        return False
