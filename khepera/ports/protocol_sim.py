"""sim://ARENA[?model=NAME&seed=N]: an emulated robot in this process."""

import time
from urllib.parse import parse_qsl

from khepera.errors import PortError
from khepera.ports.memory import MemoryPort
from khepera.settings import DEFAULT_ARENA, Settings, load_arena, load_settings
from khepera.sim.emulator import BANNER, Emulator


def parse_url(url: str) -> tuple[str, dict[str, str]]:
    """The arena and the options."""
    arena, _, query = url.partition("://")[2].partition("?")
    options = dict(parse_qsl(query, keep_blank_values=True))
    if options.keys() - {"model", "seed"} or not options.get("seed", "0").isdecimal():
        raise PortError(f"Cannot understand {url}. Write it like sim://corner?model=khepera2&seed=3.")
    return arena or DEFAULT_ARENA, options


class Serial(MemoryPort):
    # These two may be set before the port is opened.
    settings: Settings | None = None
    unpaced = False

    def open(self) -> None:
        arena, options = parse_url(str(self.port))
        self.emulator = Emulator(
            load_arena(arena),
            self.settings or load_settings(model=options.get("model")),
            seed=int(options.get("seed", 0)),
            clock=None if self.unpaced else time.monotonic,
        )
        self._incoming = BANNER
        super().open()

    def _respond(self, data: bytes) -> bytes:
        return self.emulator.receive(data)
