"""A simulated robot behind the real protocol: bytes in, bytes out."""

import functools
from typing import Any

from khepera.sim.firmware import firmware_for
from khepera.sim.hardware import Hardware

_MAX_LINE = 256  # bytes; far beyond any command


class Emulator(Hardware):
    """A client asks for stepping with `Dialect.stepping`."""

    def __init__(self, *arguments: Any, **options: Any) -> None:
        super().__init__(*arguments, **options)
        self.firmware = firmware_for(self)
        self.stepping_requests = {self.dialect.stepping(on).line.strip(): on for on in (True, False)}
        self._unread = b""

    def receive(self, data: bytes) -> bytes:
        lines = self.split(data)
        return self.answer(lines[0]) if len(lines) == 1 else b"".join(map(self.answer, lines))

    def split(self, data: bytes) -> tuple[bytes, ...]:
        """The commands that these bytes complete."""
        commands, self._unread = _lines(self._unread + data, self.firmware.loses_queued_commands)
        return commands

    def answer(self, line: bytes) -> bytes:
        if self._clock is not None:
            self.catch_up()
            self._last_heard = self._clock()
        if line in self.stepping_requests:
            self._stepping = self.stepping_requests[line] or self._clock is None
            self._simulated_until = self._last_heard
            self.halt()
            return self.dialect.spell(self.dialect.stop).encode()
        return self.firmware.answer(line)


@functools.lru_cache(maxsize=1024)  # A run repeats a few commands.
def _lines(data: bytes, only_first: bool) -> tuple[tuple[bytes, ...], bytes]:
    """The whole lines, and the rest."""
    *lines, rest = data.replace(b"\r", b"\n").split(b"\n")
    commands = tuple(filter(None, lines))
    return (commands[:1], b"") if commands and only_first else (commands, rest[:_MAX_LINE])
