"""The commands that move, or play, a robot."""

import contextlib
import dataclasses
import json
import os
import sys
import threading
from typing import Any

import click

import khepera
from khepera.cli import options, terminal
from khepera.cli.options import argument, flag, number, option
from khepera.reports.text import as_lines

commands = click.Group()
_limit = options.steps("End after this many steps.  [default: no limit]")


@commands.command()
@option("--out LOG", "The log to create.", required=True)
@options.steps("How long to explore.  [default: until the map is whole]")
@number("--seed N", 0, options.LARGEST_SEED, "Fixes every random choice.  [default: a new one]")
@options.robot
def collect(**given: Any) -> None:
    """Let the robot explore its arena, and record a log.

    In a terminal, + rewards, - punishes, 1 to 9 name the place where the robot is, space pauses so that you can move
    it, and q finishes.
    """
    terminal.attend(khepera.collect, **given)


@commands.command(short_help="Drive by a policy, to the lamp or to a place.")
@argument("policy", "POLICY")
@_limit
@option("--log LOG", "Record the run.")
@flag("--keep-going", "Do not stop at the goal.")
@option("--to X,Y|NAME", "Go to this place on the map. Repeat it for a tour.", multiple=True)
@option("--start X,Y,DEGREES", "Where on the map the robot is.  [default: it finds out]")
@options.own_method
@options.robot
def run(**given: Any) -> None:
    """Drive by a policy until the robot is at the lamp, or at the place given by --to.

    POLICY is a file from `train` or `learn`, `hand-written`, `bug`, or FILE.py:NAME for code of your own.
    """
    terminal.attend(khepera.run, **given)


@commands.command()
@option(
    "--method NAME",
    "q-table, q-net, hedger, mataric, srv, fuzzy, hq-l, w-learning, maes-brooks, rl-lstm, cq-l, or FILE.py:NAME.",
    required=True,
)
@option("--out POLICY", "Saved as it learns.", required=True)
@options.steps("How long to learn.  [default: 45000, or 75 minutes; for rl-lstm and cq-l it depends on the arena]")
@option("--from start FILE", "A log to study first, or an earlier policy. May be repeated.", multiple=True)
@options.arena("For cq-l and rl-lstm: your route or maze.  [default: waypoints, or t-maze]")
@option("--log LOG", "Where to record the run.  [default: beside the policy]")
@options.seed
@options.robot
def learn(out: str, **given: Any) -> None:
    """Learn a policy on the moving robot.

    A policy of the same method given with --from goes on learning. Any other policy, or `hand-written`, drives at
    first while the learner watches.
    """
    try:
        policy = terminal.attend(khepera.learn, out=out, **given).policy
    except KeyboardInterrupt:
        if os.path.isfile(out):
            click.echo(f"The policy is {out}. Go on from it with --from.", err=True)
        raise
    lacks = [f"Lacking: {lack}" for lack in policy.metadata.report.shortcomings]
    click.echo(as_lines(*lacks, f"The policy is {out}."), err=True)


@commands.command()
@option("--log --out log LOG", "Record the drive. The log trains like any other.")
@_limit
@options.robot
def teleop(**given: Any) -> None:
    """Drive by keyboard.

    Hold w, a, s, d or the arrows, or z and c to curve; the wheels stop when no key is held. q finishes.
    Keys from a pipe are taken one to a step.
    """
    terminal.attend(khepera.teleop, piped_keys=True, **given)


@commands.command()
@argument("policies", "POLICY...")
@option("--out DIR", "The folder for the logs and results.", default="khepera-trials")
@number("--starts N", 1, 1000, "How many starts you marked.", default=5)
@number("--rounds N", 1, 1000, "Trials of each policy from each start.", default=2)
@options.steps("Steps before a trial times out.", default=600)
@options.own_method
@options.robot
def trials(port: "khepera.Connection", out: str, as_json: bool, **given: Any) -> None:
    """Compare policies on a real robot, by your verdicts.

    Mark numbered start positions on the table first. During a trial, q ends it. The same command goes on after an
    interruption.
    """
    operator = terminal.TerminalOperator(port)
    standings = khepera.trials(port=operator.port, out=out, operator=operator, **given)
    click.echo(json.dumps({"policies": list(map(dataclasses.asdict, standings))}) if as_json else standings)
    ending = "Give the same command to go on." if operator.left_early else f"The logs and results.csv are in {out}."
    click.echo(ending, err=True)


@commands.command()
@options.port
@options.baud
@options.trace
@click.option("--model", hidden=True, expose_value=False)
def stop(**given: Any) -> None:
    """Stop the wheels now, even while another khepera holds the port."""
    click.echo(khepera.stop(**given))


@commands.command()
@option("--port PORT", "The port to examine. Without it, the ports are listed.")
@number("--seconds N", 0.5, 600, "How long to watch the sensors.", default=3.0)
@flag("--wheels", "Also move the robot a little, to check its wheels.")
@options.line
@options.as_json
def doctor(port: "khepera.Connection", as_json: bool, **given: Any) -> None:
    """Find a robot, and check its line, sensors, walls and lamp."""
    if not port.port:
        found = khepera.list_ports()
        listing = "\n".join(found) or "No serial ports found. Plug in the adapter; it may need its maker's driver."
        return click.echo(json.dumps({"ports": found}) if as_json else f"{listing}\nNext: khepera doctor --port PORT")
    port = dataclasses.replace(port, watcher=lambda summary: terminal.watching(summary, seconds=1, keys=False))
    checkup = khepera.doctor(port, **given)
    lines = [*checkup.facts, *([f"Check: {problem}" for problem in checkup.problems] or ["No problems found."])]
    click.echo(json.dumps(dataclasses.asdict(checkup)) if as_json else as_lines(*lines))


@commands.command()
@options.arena("", default="corner")
@number("--tcp PORT", 0, 65535, "Serve on 127.0.0.1; 0 picks a port.")
@option("--baud line__baud RATE", "Take as long as a line at this rate, and answer at no other.", type=int)
@option("--latency line__latency SECONDS", "Delay each reply. An FTDI adapter adds 0.016.", type=float)
@flag("--echo line__echo", "Echo each command.", default=None)
@option("--fault-rate line__fault_rate SHARE", "Damage this share of the replies.", type=float)
@option(
    "--fault line__faults KIND",
    "drop, cut, double, late, garble, noise, backlog or banner. May be repeated.  [default: all but banner]",
    multiple=True,
)
@option("--lateness line__lateness SECONDS", "The delay of a late reply.", type=float)
@option("--unplug-every line__unplug_every SECONDS", "Make the adapter vanish this often.", type=float)
@option("--unplug-for line__unplug_for SECONDS", "Make it return after this long.", type=float)
@options.seed
@options.model
@options.settings
def emulate(**given: Any) -> None:
    """Serve a simulated robot to other programs.

    It listens on a new pseudo-terminal, or on a TCP port. The first line printed is the port to open.
    """
    server = khepera.emulate(**given)
    with contextlib.suppress(KeyboardInterrupt):
        click.echo(server.port)
        click.echo("Serving a simulated robot there. Ctrl-C ends it.", err=True)
        server.serve()


@commands.command(short_help="Open a live page: explore, train, and click where to go.")
@argument("policy", "[POLICY]")
@option("--port PORT", "The robot's.  [default: a simulated robot]")
@options.name
@flag("--unpaced", "For an emulator: let the page set its speed.")
@option("--folder DIR", "For the page's logs and policies.", default=".")
@option("--host ADDRESS", "To let a phone in, give this computer's address on your network.", default="127.0.0.1")
@number("--http-port N", 0, 65535, "The page's. With 0, it is any free one.", default=0)
@flag("--no-browser", "Only print the page's address.")
@options.line
def ui(no_browser: bool, **given: Any) -> None:
    """Open a live page in the browser, on which you explore, train, and click where the robot should go.

    The first line printed is the page's address. Whoever has it can drive the robot. Ctrl-C ends it.
    """
    import webbrowser

    # Without a screen, a text browser would take over the terminal.
    has_screen = sys.platform in ("win32", "darwin") or {"DISPLAY", "WAYLAND_DISPLAY", "BROWSER"} & os.environ.keys()

    def ready(address: str) -> None:
        click.echo(address)
        click.echo("Open that address in a browser. Whoever has it can drive the robot. Ctrl-C ends this.", err=True)
        if has_screen and not no_browser:
            threading.Thread(target=webbrowser.open, args=(address,), daemon=True).start()

    khepera.ui(ready=ready, **given)
