"""The commands that move, or play, a robot."""

import contextlib
import dataclasses
import json
import os
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import click

import khepera
from khepera.cli import options
from khepera.errors import KheperaError
from khepera.reports import text
from khepera.tables import for_terminal

if TYPE_CHECKING:
    from khepera.runtime.tally import Tally
    from khepera.settings import Settings


@contextlib.contextmanager
def _session(
    config: tuple[str, ...],
    model: str | None,
    log: str | None,
    piped_keys: bool = False,
    as_json: bool = False,
    **connection: Any,
) -> Iterator[tuple["khepera.Connection", "Settings"]]:
    """Keys and progress for one run, and its summary however it ends."""
    from khepera.api.connecting import settings_for
    from khepera.cli.progress import progress
    from khepera.runtime.keyboard import keyboard

    tallies: list[Tally] = []

    def watcher(tally: "Tally") -> contextlib.AbstractContextManager[object]:
        tallies.append(tally)
        return progress(tally)

    settings = settings_for(connection["port"], *config, model=model)
    try:
        with keyboard(piped_keys) as keys:
            yield khepera.Connection(keys=keys, watcher=watcher, **connection), settings
    finally:
        with contextlib.suppress(OSError):  # The terminal or pipe may be what went away.
            for tally in tallies:
                summary = text.run_summary(tally) + (f"\nThe log is {log}." if log else "")
                click.echo(json.dumps(text.run_facts(tally) | {"log": log}) if as_json else summary)


@click.command()
@options.connection
@click.option("--out", required=True, type=options.PATH, metavar="LOG", help="The log to create.")
@click.option(
    "--steps", type=options.COUNT, metavar="N", help="How long to explore.  [default: until the map is whole]"
)
@click.option("--seed", type=options.SEED, help="Fixes every random choice.  [default: a new one]")
@options.settings
@options.as_json
def collect(out: str, steps: int | None, seed: int | None, as_json: bool, **shared: Any) -> None:
    """Let the robot explore its arena, and record a log.

    In a terminal, + rewards, - punishes, 1 to 9 name the place where the robot is, space pauses so that you can move
    it, and q finishes.
    """
    with _session(log=out, as_json=as_json, **shared) as (connection, settings):
        tally = khepera.collect(connection, out, steps=steps, seed=seed, settings=settings)
    if tally.reason:
        raise click.exceptions.Exit(1) if as_json else KheperaError(tally.reason)


@click.command(short_help="Drive by a policy, to the lamp or to a place.")
@click.argument("policy", type=options.PATH)
@options.connection
@click.option("--steps", type=options.COUNT, metavar="N", help="End after this many steps.  [default: no limit]")
@click.option("--log", type=options.PATH, metavar="LOG", help="Record the run.")
@click.option("--keep-going", is_flag=True, help="Do not stop at the goal.")
@click.option("--to", multiple=True, metavar="X,Y|NAME", help="Go to this place on the map. Repeat it for a tour.")
@click.option("--start", metavar="X,Y,DEGREES", help="Where on the map the robot is.  [default: it finds out]")
@options.own_method
@options.settings
@options.as_json
def run(policy: str, log: str | None, as_json: bool, **given: Any) -> None:
    """Drive by a policy until the robot is at the lamp, or at the place given by --to.

    POLICY is a file from `train` or `learn`, `hand-written`, `bug`, or FILE.py:NAME for code of your own.
    """
    choices = {name: given.pop(name) for name in ("steps", "keep_going", "to", "start")}
    with _session(log=log, as_json=as_json, **given) as (connection, settings):
        tally = khepera.run(policy, connection, log=log, settings=settings, **choices)
    if tally.reason:
        raise click.exceptions.Exit(1) if as_json else KheperaError(tally.reason)


@click.command()
@click.option(
    "--method",
    required=True,
    metavar="NAME",
    help="q-table, q-net, hedger, mataric, srv, fuzzy, hq-l, w-learning, maes-brooks, rl-lstm, cq-l, or FILE.py:NAME.",
)
@options.connection
@click.option("--out", required=True, type=options.PATH, metavar="POLICY", help="Saved as it learns.")
@click.option(
    "--steps",
    type=options.COUNT,
    metavar="N",
    help="How long to learn.  [default: 45000, or 75 minutes; for rl-lstm and cq-l it depends on the arena]",
)
@click.option(
    "--from",
    "start",
    multiple=True,
    type=options.PATH,
    metavar="FILE",
    help="A log to study first, or an earlier policy. May be repeated.",
)
@options.plan
@click.option("--log", type=options.PATH, metavar="LOG", help="Where to record the run.  [default: beside the policy]")
@options.seed
@options.settings
@options.as_json
def learn(
    method: str,
    out: str,
    steps: int | None,
    start: tuple[str, ...],
    arena: str | None,
    log: str | None,
    seed: int,
    **shared: Any,
) -> None:
    """Learn a policy on the moving robot.

    A policy of the same method given with --from goes on learning. Any other policy, or `hand-written`, drives at
    first while the learner watches.
    """
    from khepera.api.online_learning import default_log

    log = log or str(default_log(out))
    choices: dict[str, Any] = {"steps": steps, "seed": seed, "start": start, "log": log, "arena": arena}
    try:
        with _session(log=log, **shared) as (connection, settings):
            policy = khepera.learn(method, connection, out, settings=settings, **choices).policy
    except KeyboardInterrupt:
        if os.path.isfile(out):
            click.echo(f"The policy is {out}. Go on from it with --from.", err=True)
        raise
    lacks = [f"Lacking: {lack}" for lack in policy.metadata.report.shortcomings]
    click.echo(for_terminal("\n".join([*lacks, f"The policy is {out}."]), "  "), err=True)


@click.command()
@options.connection
@click.option(
    "--log", "--out", "log", type=options.PATH, metavar="LOG", help="Record the drive. The log trains like any other."
)
@click.option("--steps", type=options.COUNT, metavar="N", help="End after this many steps.  [default: no limit]")
@options.settings
@options.as_json
def teleop(log: str | None, steps: int | None, **shared: Any) -> None:
    """Drive by keyboard.

    Hold w, a, s, d or the arrows, or z and c to curve; the wheels stop when no key is held. q finishes.
    Keys from a pipe are taken one to a step.
    """
    with _session(log=log, piped_keys=True, **shared) as (connection, settings):
        khepera.teleop(connection, steps=steps, log=log, settings=settings)


@click.command()
@click.argument("policies", metavar="POLICY...", nargs=-1, required=True, type=options.PATH)
@options.connection
@click.option(
    "--out",
    default="khepera-trials",
    show_default=True,
    type=options.PATH,
    metavar="DIR",
    help="The folder for the logs and results.",
)
@click.option(
    "--starts", type=options.Within(1, 1000), default=5, show_default=True, help="How many starts you marked."
)
@click.option(
    "--rounds",
    type=options.Within(1, 1000),
    default=2,
    show_default=True,
    help="Trials of each policy from each start.",
)
@click.option(
    "--steps", type=options.COUNT, default=600, show_default=True, metavar="N", help="Steps before a trial times out."
)
@options.own_method
@options.settings
@options.as_json
def trials(
    policies: tuple[str, ...],
    out: str,
    starts: int,
    rounds: int,
    steps: int,
    config: tuple[str, ...],
    model: str | None,
    as_json: bool,
    **line: Any,
) -> None:
    """Compare policies on a real robot, by your verdicts.

    Mark numbered start positions on the table first. During a trial, q ends it. The same command goes on after an
    interruption.
    """
    from khepera.api.connecting import settings_for
    from khepera.cli.operator import TerminalOperator
    from khepera.cli.progress import progress
    from khepera.runtime.keyboard import keyboard, no_keys

    sources = [no_keys]

    @contextlib.contextmanager
    def watcher(tally: "Tally") -> Iterator[None]:
        with keyboard() as sources[0], progress(tally):  # Between trials the terminal takes whole lines again.
            yield

    connection = khepera.Connection(keys=lambda: sources[0](), watcher=watcher, **line)
    operator, settings = TerminalOperator(), settings_for(connection, *config, model=model)
    standings = khepera.trials(
        policies, connection, out, operator, starts=starts, rounds=rounds, steps=steps, settings=settings
    )
    click.echo(
        json.dumps({"policies": list(map(dataclasses.asdict, standings))})
        if as_json
        else text.standings_table(standings)
    )
    click.echo(
        "Give the same command to go on." if operator.left_early else f"The logs and results.csv are in {out}.",
        err=True,
    )


@click.command()
@options.port
@options.baud
@options.trace
@click.option("--model", hidden=True, expose_value=False)
def stop(port: str, baud: int | None, trace: str | None) -> None:
    """Stop the wheels now, even while another khepera holds the port."""
    click.echo(khepera.stop(port, baud, trace))


@click.command()
@click.option("--port", metavar="PORT", help="The port to examine. Without it, the ports are listed.")
@options.baud
@options.trace
@click.option(
    "--seconds", type=options.Within(0.5, 600), default=3.0, show_default=True, help="How long to watch the sensors."
)
@click.option("--wheels", is_flag=True, help="Also move the robot a little, to check its wheels.")
@options.settings
@options.as_json
def doctor(
    port: str | None,
    seconds: float,
    wheels: bool,
    config: tuple[str, ...],
    model: str | None,
    as_json: bool,
    **line: Any,
) -> None:
    """Find a robot, and check its line, sensors, walls and lamp."""
    from khepera.api.connecting import settings_for
    from khepera.cli.progress import progress

    if port is None:
        found = khepera.list_ports()
        if as_json:
            return click.echo(json.dumps({"ports": found}))
        click.echo("\n".join(found) or "No serial ports found. Plug in the adapter; it may need its maker's driver.")
        click.echo("Next: khepera doctor --port PORT")
        return
    connection = khepera.Connection(port, watcher=lambda tally: progress(tally, plain_seconds=1, keys=False), **line)
    settings = settings_for(port, *config, model=model)
    checkup = khepera.doctor(connection, seconds=seconds, wheels=wheels, settings=settings)
    lines = [*checkup.facts, *([f"Check: {problem}" for problem in checkup.problems] or ["No problems found."])]
    click.echo(json.dumps(dataclasses.asdict(checkup)) if as_json else for_terminal("\n".join(lines), "  "))


@click.command()
@options.arena("corner")
@click.option("--tcp", type=options.Within(0, 65535), metavar="PORT", help="Serve on 127.0.0.1; 0 picks a port.")
@click.option("--baud", type=int, metavar="RATE", help="Take as long as a line at this rate, and answer at no other.")
@click.option("--latency", type=float, metavar="SECONDS", help="Delay each reply. An FTDI adapter adds 0.016.")
@click.option("--echo", is_flag=True, default=None, help="Echo each command.")
@click.option("--fault-rate", type=float, metavar="SHARE", help="Damage this share of the replies.")
@click.option(
    "--fault",
    "faults",
    multiple=True,
    metavar="KIND",
    help="drop, cut, double, late, garble, noise, backlog or banner. May be repeated.  [default: all but banner]",
)
@click.option("--lateness", type=float, metavar="SECONDS", help="The delay of a late reply.")
@click.option("--unplug-every", type=float, metavar="SECONDS", help="Make the adapter vanish this often.")
@click.option("--unplug-for", type=float, metavar="SECONDS", help="Make it return after this long.")
@options.seed
@options.settings
def emulate(arena: str, tcp: int | None, seed: int, config: tuple[str, ...], model: str | None, **line: Any) -> None:
    """Serve a simulated robot to other programs.

    It listens on a new pseudo-terminal, or on a TCP port. The first line printed is the port to open.
    """
    given = {name: value for name, value in line.items() if value not in (None, ())}
    settings = khepera.load_settings(*config, {"line": given}, model=model)
    server = khepera.emulate(arena, tcp=tcp, seed=seed, settings=settings)
    with contextlib.suppress(KeyboardInterrupt):
        click.echo(server.port)
        click.echo("Serving a simulated robot there. Ctrl-C ends it.", err=True)
        server.serve()


COMMANDS = [collect, run, learn, teleop, trials, stop, doctor, emulate]
