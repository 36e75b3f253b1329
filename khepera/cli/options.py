"""Options that several commands share."""

from collections.abc import Callable
from typing import Any

import click

Decorator = Callable[[Callable[..., Any]], Callable[..., Any]]

COUNT = click.IntRange(1, 1_000_000_000)
SEED = click.IntRange(0, 2**63 - 1)


def together(*decorators: Decorator) -> Decorator:
    def decorate(command: Callable[..., Any]) -> Callable[..., Any]:
        for decorator in reversed(decorators):
            command = decorator(command)
        return command

    return decorate


config = click.option(
    "--config",
    "--preset",
    "--task",
    "config",
    multiple=True,
    metavar="FILE|NAME",
    help="Your TOML file, or a preset such as genov or follow-wall, laid over the defaults. May be repeated.",
)
model = click.option("--model", metavar="NAME", help="khepera1, khepera2 or khepera3. Only a simulated robot needs it.")
settings = together(config, model)
seed = click.option("--seed", type=SEED, default=0, show_default=True, help="Fixes every random choice.")
arena = click.option(
    "--arena",
    default="corner",
    show_default=True,
    metavar="NAME|FILE",
    help="corner, posts, pentagon or your TOML file.",
)
as_json = click.option("--json", "as_json", is_flag=True, help="Print one JSON object.")
port = click.option(
    "--port", required=True, metavar="PORT", help="/dev/ttyUSB0, COM3, socket://HOST:PORT, sim://ARENA or replay://LOG."
)
baud = click.option("--baud", type=click.IntRange(50, 4_000_000), metavar="RATE", help="Probed if not given.")
trace = click.option("--trace", metavar="FILE", help="Append every byte on the line, with its time, to this file.")
connection = together(
    port,
    baud,
    trace,
    click.option("--name", help="The robot's name, for the log."),
    click.option("--unpaced", is_flag=True, help="Step as fast as the port answers. For emulators only."),
)
