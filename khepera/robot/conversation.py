"""Keeps commands and replies in step on a line that may drop, delay, double or garble them."""

import time
from typing import Any

from khepera.errors import ReplyError
from khepera.robot.dialects import Dialect, Request
from khepera.robot.dialects.base import BANNER
from khepera.robot.link import Link

FLAT_BATTERY = "The robot keeps restarting, which means that its battery is flat. Charge it, or use the power supply."
TIMEOUT = 0.25  # seconds; the longest reply at 9600 baud takes a fifth of it
_BACKLOG_TIMEOUTS = 4  # A device that talks for longer than this is not catching up, but babbling.
_BANNER_LENGTH = 16  # bytes; more than the words that give one away


class Conversation:
    def __init__(self, link: Link, dialect: Dialect, timeout: float) -> None:
        self.timeout = timeout
        self.in_step = False
        self.faults = 0  # exchanges that failed
        self.restarts = 0  # start-up banners seen
        self.replies: dict[str, str] = {}  # the last sound reply to each command letter, byte for byte
        self.link = link
        self._marker = dialect.versions
        self._markers_owed = 0
        self._last_key = ""
        self._last_reply = self._discarded = b""

    def ask(self, request: Request, urgent: bool = False) -> tuple[Any, ...]:
        """One attempt. An urgent command goes out at once, before any time is spent on getting back in step."""
        link, was_in_step = self.link, self.in_step
        self.in_step = False  # Stays so if anything, Ctrl-C included, cuts this exchange short.
        try:
            if (unasked := link.drain()) and self._discard(unasked) and was_in_step and not urgent:
                # Either these bytes or the last reply are not what they seemed.
                raise ReplyError("The robot sent something that was not asked for.")
            if not was_in_step:
                if urgent:
                    link.send(request.line)
                    self._skip_to(request)
                self._get_in_step()
            link.send(request.line)
            line = link.read_line(deadline := time.perf_counter() + self.timeout)
            while not (text := line.strip()) or text == request.echo:
                if time.perf_counter() >= deadline:
                    raise ReplyError(f"No reply to {request} within {self.timeout * 1000:.0f} ms.")
                line = link.read_line(deadline)
            # A Khepera III may answer N and O with the same letter, so only its content betrays a doubled reply.
            if text == self._last_reply and request.key != self._last_key:
                raise ReplyError(f"The reply to {request} was the last reply over again.")
            try:
                values = request.parse(line)
            except ReplyError:
                self._discard(line)
                raise
        except ReplyError:
            self.faults += 1
            raise
        self.in_step, self._last_key, self._last_reply = True, request.key, text
        self.replies[request.key] = line.decode("latin-1")
        return values

    def _get_in_step(self) -> None:
        """Replies keep their order, so all that comes before the answer to a new question is stale."""
        self.link.send(self._marker.line)
        self._markers_owed += 1
        self._skip_to(self._marker)
        if self._markers_owed > 1:  # That may have been the answer to an earlier one.
            deadline = time.perf_counter() + self.timeout
            while time.perf_counter() < deadline:
                self._discard(self.link.read_line(deadline))
        self._markers_owed, self._last_reply = 0, b""

    def _skip_to(self, request: Request) -> None:
        """Wait longer while stale lines keep coming, since a backlog takes time on the wire."""
        started = time.perf_counter()
        while not request.reply.fullmatch(line := self.link.read_line(time.perf_counter() + self.timeout)):
            self._discard(line)
            if not line.endswith(b"\n") or time.perf_counter() > started + _BACKLOG_TIMEOUTS * self.timeout:
                raise ReplyError("The robot has stopped answering.")

    def _discard(self, unwanted: bytes) -> bool:
        """Count any banner in these bytes, even one that comes in pieces. True if they were more than line ends."""
        if not unwanted.strip(b"\r\n"):
            return False
        *before_banners, rest = BANNER.split(self._discarded + unwanted)
        self.restarts += len(before_banners)
        self._discarded = rest[-_BANNER_LENGTH:]
        return True
