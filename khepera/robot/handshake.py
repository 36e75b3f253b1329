"""Finds a robot's baud rate and dialect. Only the greeting is sent, which is harmless to any robot and any shell."""

import os
import re
import time
from collections.abc import Sequence

from khepera.errors import ForeignRobot, KheperaError, NoServer, PortError, RobotError
from khepera.robot.conversation import FLAT_BATTERY
from khepera.robot.dialects import KHEPERA4, Dialect, identify
from khepera.robot.dialects.base import BANNER, GREETING, answers_greeting
from khepera.robot.link import BAUD_RATES, Link

_TRIES = 2  # The first may be spoilt by a line that another program left half sent.
_TRIES_WHEN_HEARD = 4  # Text means that the rate is right, so it is worth outlasting a banner.
_LAST_CHANCE = 1.0  # seconds; a Bluetooth link or a robot that is starting up takes its time
_KHEPERA4_USB = 0x0403, 0x6015  # FTDI's FT-X chips, of which it has one built in
_WEBOTS = b"b,0,0"  # It has the form of an early Khepera III's answer.
_LOGIN = re.compile(rb"(?i)(login|password): *\r?$|^Login incorrect")
# A prompt, which has no line end, or a shell's complaint about the greeting.
_SHELL = re.compile(rb"\A[ -~\r\x1b\x07]*[#$] (\x1b\[\d*n)?\Z|sh: .*not found")


def handshake(link: Link, baud: int | None, timeout: float, hurry: bool = False) -> tuple[int, Dialect]:
    rates = [baud] if baud else _likely_rates(link)
    heard: list[bytes] = []
    for rate, patience in [*((rate, timeout) for rate in rates), (rates[0], _LAST_CHANCE / _TRIES)]:
        link.set_baud(rate)
        link.drain()
        before, tries = len(heard), 0
        while tries < (_TRIES_WHEN_HEARD if any(map(_is_text, heard[before:])) else _TRIES):
            tries += 1
            link.send(GREETING)
            deadline = time.perf_counter() + patience
            while time.perf_counter() < deadline and (line := link.read_line(deadline)):
                if line.strip() == _WEBOTS:
                    raise _webots(link.name)
                if dialect := identify(line, hurry):
                    if dialect.needs_link_held and link.device:
                        from khepera.robot.bluetooth import hold_if_bluetooth  # Its imports would delay every `stop`.

                        hold_if_bluetooth(link.device)
                    return rate, dialect
                heard.append(line)
            _leave_a_console_alone(link.name, heard[before:])
        if sum(map(answers_greeting, heard[before:])) > 1:
            break  # The rate is right and the robot is wrong.
    raise _diagnosis(link.name, rates, heard)


def _likely_rates(link: Link) -> Sequence[int]:
    """A Khepera IV's USB port is its Linux console, which takes bytes at a lower rate for stray keys and breaks."""
    if link.device:
        from serial.tools.list_ports import comports  # Slow to import, and of no use with an address.

        for port in comports():
            if (port.vid, port.pid) == _KHEPERA4_USB and os.path.realpath(port.device) == os.path.realpath(link.device):
                return sorted(BAUD_RATES, key=lambda rate: rate != KHEPERA4.best_baud)
    return BAUD_RATES


def _is_text(line: bytes) -> bool:
    return line.isascii() and line.endswith(b"\n") and bool(line.strip())


def _leave_a_console_alone(port: str, heard: list[bytes]) -> None:
    if any(map(_LOGIN.search, heard)):
        what, first = "login", "log in as root (a new robot has no password), and"
    elif any(map(_SHELL.search, heard)):
        what, first = "shell", "and"
    else:
        return
    raise NoServer(
        f"The device on {port} does not answer like a Khepera: it is a Linux {what}, so the robot's server is not "
        f"running. Open the port in a terminal (python -m serial.tools.miniterm {port} {KHEPERA4.best_baud}), {first} "
        "start the server: on a Khepera IV over USB `./kh4server /dev/ttyS2`, on a Khepera III with a KoreBot "
        "over a cable `./kh3server /dev/ttyS0`. Then leave the terminal with Ctrl-] and try again."
    )


def _webots(port: str) -> ForeignRobot:
    return ForeignRobot(
        f"The robot on {port} gives its version as 0,0, as Webots' sample Khepera server does. That server takes "
        "250 ms for each command and counts 0.47 mm a pulse, so it cannot stand in for a Khepera, and was not moved. "
        "Use sim:// or `khepera emulate`, or change the server to answer at once, in a Khepera's units and version."
    )


def _diagnosis(port: str, rates: Sequence[int], heard: list[bytes]) -> KheperaError:
    tried = f"at {', '.join(map(str, sorted(rates)))} baud"
    if answers := list(filter(answers_greeting, heard)):
        return ForeignRobot(
            f"The robot on {port} gives its version as {answers[-1].strip()[:60]!r}, so it is not a Khepera I, II, III "
            "or IV. The Koala and e-puck are not supported; it was not moved. Use the maker's software for it."
        )
    if len(BANNER.findall(b"".join(heard))) > 1:
        return RobotError(FLAT_BATTERY)
    if not heard:
        return PortError(
            f"The port {port} is silent {tried}. Check that the robot is on and charged, that its start mode is the "
            "serial protocol (on a Khepera IV, that kh4server runs), and that the cable is a straight one, not "
            "null-modem."
        )
    if all(line.strip() == GREETING.strip() for line in heard):
        return PortError(
            f"The port {port} only echoes what it is sent. Check that the cable leads to the robot and is a "
            "straight one, not null-modem or loopback, and that the robot is on."
        )
    return PortError(
        f"The device on {port} does not answer like a Khepera {tried}; it sent {heard[-1][:60]!r}. Check that this is "
        "the robot's port and that its start mode is the serial protocol; with Linux on board, start its server."
    )
