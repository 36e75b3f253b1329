"""Finds a robot's baud rate and dialect. Only `B` is sent, since no other letter is harmless on every robot."""

import time
from collections.abc import Sequence

from khepera.errors import KheperaError, PortError, RobotError
from khepera.robot.conversation import BANNER, FLAT_BATTERY
from khepera.robot.dialects import Dialect, identify
from khepera.robot.link import Link

BAUD_RATES = (38400, 9600, 115200, 19200, 57600)
_QUESTION = b"B\n"
_TRIES = 2  # The first may be spoilt by a line that another program left half sent.
_TRIES_WHEN_HEARD = 4
_LAST_CHANCE = 1.0  # seconds; a Bluetooth link or a robot that is starting up takes its time


def handshake(link: Link, rates: Sequence[int], timeout: float) -> tuple[int, Dialect]:
    heard: list[bytes] = []
    for baud, patience in [*((rate, timeout) for rate in rates), (rates[0], _LAST_CHANCE / _TRIES)]:
        link.set_baud(baud)
        link.drain()
        before, tries = len(heard), 0
        while tries < (_TRIES_WHEN_HEARD if any(map(_is_text, heard[before:])) else _TRIES):
            tries += 1
            link.send(_QUESTION)
            deadline = time.monotonic() + patience
            while time.monotonic() < deadline and (line := link.read_line(deadline)):
                if dialect := identify(line):
                    return baud, dialect
                heard.append(line)
        if sum(map(_is_versions, heard[before:])) > 1:
            break  # The rate is right and the robot is wrong.
    raise _diagnosis(link.name, rates, heard)


def _is_text(line: bytes) -> bool:
    return line.isascii() and line.endswith(b"\n") and bool(line.strip())


def _is_versions(line: bytes) -> bool:
    return line.strip() == b"b" or line.strip().startswith((b"b,", b"z,"))


def _diagnosis(port: str, rates: Sequence[int], heard: list[bytes]) -> KheperaError:
    tried = f"at {', '.join(map(str, sorted(rates)))} baud"
    if answers := list(filter(_is_versions, heard)):
        return RobotError(
            f"The robot on {port} answers B with {answers[-1].strip()[:60]!r}, so it is not a Khepera I, II or III. "
            "The Khepera IV, Koala and e-puck are not supported; it was not moved. Use the maker's software for it."
        )
    if len(BANNER.findall(b"".join(heard))) > 1:
        return RobotError(FLAT_BATTERY)
    if not heard:
        return PortError(
            f"The port {port} is silent {tried}. Check that the robot is on and charged, that its start mode is the "
            "serial protocol, and that the cable is a straight one, not null-modem."
        )
    if all(line.strip() == _QUESTION.strip() for line in heard):
        return PortError(
            f"The port {port} only echoes what it is sent. Check that the cable leads to the robot and is a "
            "straight one, not null-modem or loopback, and that the robot is on."
        )
    return PortError(
        f"The device on {port} does not answer like a Khepera {tried}; it sent {heard[-1][:60]!r}. Check that this is "
        "the robot's port and that its start mode is the serial protocol; with a KoreBot, start kh3server."
    )
