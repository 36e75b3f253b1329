"""The line between a client and an emulator: how long it takes, and what it does to the replies."""

import random
import time
from collections import Counter, deque

from khepera.settings.robot import Line
from khepera.sim.emulator import Emulator

_BITS_PER_BYTE = 11  # with a start bit and two stop bits
_NOISE = bytes([0, *range(128, 256)])  # none that could pass for part of a reply


class Wire:
    """Replies keep their order, as on a real line: one that is late holds up those behind it."""

    def __init__(self, emulator: Emulator, line: Line, seed: int = 0) -> None:
        self.emulator = emulator
        self.line = line
        self.faults: Counter[str] = Counter()  # those made so far
        self._random = random.Random(seed)
        self._instant = not (line.baud or line.latency or line.fault_rate or line.echo)
        self._started = self._free_at = time.perf_counter()
        self.under_way = deque([(0.0, emulator.firmware.restart())])  # replies, each with when it arrives
        self._old_replies: deque[bytes] = deque(maxlen=6)

    @property
    def unplugged(self) -> bool:
        every = self.line.unplug_every
        return every > 0 and (time.perf_counter() - self._started) % (every + self.line.unplug_for) > every

    def carry(self, data: bytes = b"") -> bytes:
        """Pass on what the client has sent, and return all that has reached the client by now."""
        if self._instant and not self.under_way:
            return self.emulator.receive(data)
        byte_time = _BITS_PER_BYTE / self.line.baud if self.line.baud else 0
        for command in self.emulator.split(data):
            reply, delay = self._damaged(self.emulator.answer(command))
            reply = command + b"\n" + reply if self.line.echo else reply
            arrived = max(self._free_at, time.perf_counter() + (len(command) + 1) * byte_time)
            self._free_at = arrived + len(reply) * byte_time + delay
            self.under_way.append((self._free_at + self.line.latency, reply))
        arrivals = b""
        while self.under_way and self.under_way[0][0] <= time.perf_counter():
            arrivals += self.under_way.popleft()[1]
        return arrivals

    def quiet_for(self, longest: float) -> float:
        """Seconds until more reaches the client."""
        return min(max(self.under_way[0][0] - time.perf_counter(), 0), longest) if self.under_way else longest

    def _damaged(self, reply: bytes) -> tuple[bytes, float]:
        """The bytes to send instead, and how late. No digit becomes another: with no checksum, none could tell."""
        self._old_replies.append(reply)
        if self._random.random() >= self.line.fault_rate or not reply:
            return reply, 0.0
        fault = self._random.choice(self.line.faults)
        self.faults[fault] += 1
        place = self._random.randrange(len(reply) - 1)
        noise = bytes(self._random.choices(_NOISE, k=self._random.randint(1, 4)))
        if fault == "banner":
            return self.emulator.firmware.restart(), 0.0
        damaged = {
            "drop": b"",
            "cut": reply[: place + 1],
            "double": reply * 2,
            "late": reply,
            "garble": reply[:place] + noise[:1] + reply[place + 1 :],
            "noise": noise + reply,
            "backlog": b"".join(self._old_replies),
        }
        return damaged[fault], self.line.lateness if fault == "late" else 0.0
