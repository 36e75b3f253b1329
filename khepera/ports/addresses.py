"""The sim:// address, apart from the simulator so that reading one loads no kernels."""

from typing import NamedTuple
from urllib.parse import parse_qsl

from khepera.errors import PortError
from khepera.settings import DEFAULT_ARENA


class SimAddress(NamedTuple):
    arena: str
    model: str | None
    seed: int


def is_simulated(port: object) -> bool:
    return isinstance(port, str) and port.lower().startswith("sim://")


def parse_sim_url(url: str) -> SimAddress:
    arena, _, query = url.partition("://")[2].partition("?")
    options = dict(parse_qsl(query, keep_blank_values=True))
    if options.keys() - {"model", "seed"} or not options.get("seed", "0").isdecimal():
        raise PortError(f"Cannot understand {url}. Write it like sim://corner?model=khepera2&seed=3.")
    return SimAddress(arena or DEFAULT_ARENA, options.get("model"), int(options.get("seed", 0)))
