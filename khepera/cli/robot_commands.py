"""The commands that move, or play, a robot."""

import contextlib
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import click

import khepera
from khepera.cli import options
from khepera.reports import text

if TYPE_CHECKING:
    from khepera.control.loop import Tally
    from khepera.settings import Settings


@contextlib.contextmanager
def _session(
    config: tuple[str, ...], model: str | None, log: str | None, **connection: Any
) -> Iterator[tuple["khepera.Connection", "Settings"]]:
    """Keys and progress for one run, and its summary however it ends."""
    from khepera.cli.progress import progress
    from khepera.control.keyboard import keyboard
    from khepera.jobs.driving import model_in

    tallies: list[Tally] = []

    def watcher(tally: "Tally") -> contextlib.AbstractContextManager[object]:
        tallies.append(tally)
        return progress(tally)

    settings = khepera.load_settings(*config, model=model or model_in(connection["port"]))
    try:
        with keyboard() as keys:
            yield khepera.Connection(keys=keys, watcher=watcher, **connection), settings
    finally:
        with contextlib.suppress(OSError):  # The terminal or pipe may be what went away.
            for tally in tallies:
                click.echo(text.run_summary(tally) + (f"\nThe log is {log}." if log else ""))


@click.command()
@options.connection
@click.option("--out", required=True, metavar="LOG", help="The log to create.")
@click.option("--steps", type=options.COUNT, metavar="N", help="[default: 4500, which takes 7.5 minutes]")
@click.option("--seed", type=options.SEED, help="Fixes the random actions.  [default: a new one]")
@options.settings
def collect(out: str, steps: int | None, seed: int | None, **shared: Any) -> None:
    """Let the robot explore at random, and record a log.

    In a terminal, + rewards, - punishes, space pauses so that you can move the robot, and q finishes.
    """
    with _session(log=out, **shared) as (connection, settings):
        khepera.collect(connection, out, steps=steps, seed=seed, settings=settings)


@click.command()
@click.argument("policy")
@options.connection
@click.option("--steps", type=options.COUNT, metavar="N", help="[default: no limit]")
@click.option("--log", metavar="LOG", help="Record the run.")
@click.option("--keep-going", is_flag=True, help="Do not stop at the lamp.")
@options.settings
def run(policy: str, steps: int | None, log: str | None, keep_going: bool, **shared: Any) -> None:
    """Drive by a policy until the robot is at the lamp.

    POLICY is a file from `train`, or `hand-written`.
    """
    with _session(log=log, **shared) as (connection, settings):
        khepera.run(policy, connection, steps=steps, log=log, keep_going=keep_going, settings=settings)


@click.command()
@options.arena
@click.option("--tcp", type=click.IntRange(0, 65535), metavar="PORT", help="Serve on 127.0.0.1; 0 picks a port.")
@options.seed
@options.settings
def emulate(arena: str, tcp: int | None, seed: int, config: tuple[str, ...], model: str | None) -> None:
    """Serve a simulated robot to other programs.

    It listens on a new pseudo-terminal, or on a TCP port. The first line printed is the port to open.
    """
    server = khepera.emulate(arena, tcp=tcp, seed=seed, settings=khepera.load_settings(*config, model=model))
    with contextlib.suppress(KeyboardInterrupt):
        click.echo(server.port)
        click.echo("Serving a simulated robot there. Ctrl-C ends it.", err=True)
        server.serve()


COMMANDS = [collect, run, emulate]
