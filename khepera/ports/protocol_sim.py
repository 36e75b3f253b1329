"""sim://ARENA[?model=NAME&seed=N]: an emulated robot in this process."""

import time
from typing import Any

import serial

from khepera.ports.addresses import parse_sim_url
from khepera.ports.memory import MemoryPort
from khepera.settings import Settings, load_arena, load_settings
from khepera.sim.emulator import Emulator
from khepera.sim.wire import Wire


class Serial(MemoryPort):
    # These two may be set before the port is opened.
    settings: Settings | None = None
    unpaced = False
    wire: Wire

    def open(self) -> None:
        if not hasattr(self, "wire"):  # Opening again finds the same robot.
            address = parse_sim_url(str(self.port))
            settings = self.settings or load_settings(model=address.model)
            clock = None if self.unpaced else time.perf_counter
            self.wire = Wire(
                Emulator(load_arena(address.arena), settings, address.seed, clock), settings.line, address.seed
            )
        super().open()
        self.write(b"")

    def write(self, data: Any) -> int:
        if not self.is_open or (self.wire.line.unplug_every and self.wire.unplugged):
            self.close()
            raise serial.SerialException("the simulated adapter is unplugged, or its port is closed")
        self._incoming += self.wire.carry(data)
        return len(data)

    def read_all(self) -> bytes:
        data, self._incoming = self._incoming, b""
        return data + self.wire.carry() if self.wire.under_way else data
