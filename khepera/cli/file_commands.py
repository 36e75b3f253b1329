"""The commands that need no robot."""

import contextlib
import dataclasses
import hashlib
import json
import shutil
from pathlib import Path
from typing import Any

import click

import khepera
from khepera.cli import options
from khepera.cli.options import argument, choice, flag, number, option
from khepera.cli.terminal import RunCounter
from khepera.errors import FileError
from khepera.reports import text

commands = click.Group()


@commands.command()
@option("--out DIR", "Where the files go.", default="khepera-demo")
@options.seed
@options.model
@options.settings
def demo(**given: Any) -> None:
    """Explore, train and drive with a simulated robot."""
    khepera.demo(say=click.echo, **given)


@commands.command()
@argument("logs", "LOG...")
@option("--out POLICY", "The policy file to write.", required=True)
@option("--method NAME", "kohonen (the default), paper, hand-written, bug, any method of `learn`, or FILE.py:NAME.")
@choice("--reward-from task__reward_from", "sensors marks both", "Marks are the keys pressed.  [default: sensors]")
@options.arena("A floor plan to take as the map; or the route of cq-l, or the maze of rl-lstm.")
@option("--from start POLICY", "Bring this policy's map up to date.")
@options.seed
@options.model
@options.settings
@options.as_json
def train(out: str, as_json: bool, **given: Any) -> None:
    """Learn a policy from one log or several."""
    summary = text.training_summary(khepera.train(out=out, **given).metadata.report)
    click.echo(json.dumps(khepera.info(out)) if as_json else f"{summary}\nThe policy is {out}.")


@commands.command()
@argument("log", "LOG")
@option("--policy POLICY", "Compare this policy's commands with the log's.")
@flag("--paced", "Take as long as the robot did.")
@options.own_method
@options.settings
@options.as_json
def replay(as_json: bool, **given: Any) -> None:
    """Feed a log back through the real driver.

    Exits with 1 if the policy that drove the log does not reproduce every command.
    """
    result = khepera.replay(**given)
    click.echo(json.dumps(dataclasses.asdict(result)) if as_json else result)
    raise click.exceptions.Exit(int(result.failed))


@commands.command(short_help="Score a policy in the simulator.")
@argument("policy", "POLICY")
@options.arena("[default: the policy's own, or else corner]")
@option("--to PLACE", "Score trips to this place or X,Y. Repeat it for a tour.", multiple=True)
@number("--trials N", 1, 100_000, "How many random starts.", default=200)
@number("--unit SEED", 0, options.LARGEST_SEED, "Drive another robot, not a twin of the log's.")
@option("--picture FILE.png", "Draw the first trials.")
@options.own_method
@options.seed
@options.model
@options.settings
@options.as_json
def evaluate(picture: str | None, as_json: bool, **given: Any) -> None:
    """Score a policy in the simulator, beside the controllers that learn nothing.

    POLICY is a file from `train` or `learn`, `hand-written`, `bug`, or FILE.py:NAME for code of your own.
    """
    result = khepera.evaluate(**given)
    if picture:
        from khepera.reports import figures

        figures.save(figures.trajectory_figure(result.arena, result.trials), picture)
    click.echo(json.dumps(result.facts()) if as_json else result)


@commands.command()
@argument("methods", "[METHOD...]")
@option(
    "--vary KEY=A,B",
    "Try each value of this setting, or of steps, arena or config. May be repeated, for all combinations.",
    multiple=True,
    callback=options.varied,
)
@option("--log logs LOG", "Train from this log, not from the simulator's. May be repeated.", multiple=True)
@options.arena("Learn and score there.  [default: learn in corner, score in posts]")
@option("--learn-in NAME|FILE", "Another arena to learn in.")
@number("--seeds N", 1, 1000, "Runs of each method.", default=5)
@options.steps("Steps of each run.  [default: 45000, or the whole logs]")
@number("--trials N", 1, 100_000, "Trials in each score.", default=100)
@option("--out FILE.png", "The picture.", default="comparison.png")
@option("--csv table FILE", "Write a row for each run.")
@number("--processes N", 1, 4096, "[default: one for each core]")
@options.own_method
@options.model
@options.settings
@options.as_json
def compare(out: str, table: str | None, processes: int | None, as_json: bool, **plan: Any) -> None:
    """Compare methods or settings in the simulator.

    Without any METHOD, all of them. A METHOD may also be a policy, or FILE.py:NAME for your own Agent, Controller or
    function. The same command goes on after an interruption.
    """
    import msgspec

    from khepera.files import check_output, same_file
    from khepera.logs.reader import is_log
    from khepera.reports import comparison_figure, csv_tables, figures

    figures.check_picture(out)
    if table is not None:
        check_output(table, csv_tables.RUNS)
        if same_file(table, out):
            raise FileError(f"The table and the picture are both {out}. Give each its own file.")
    plan["logs"] += tuple(filter(is_log, plan["methods"]))
    plan["methods"] = [name for name in plan["methods"] if name not in plan["logs"]]
    # Each command has a folder of its own, so that one which ends does not clear another's work away.
    command = hashlib.sha256(ascii(sorted(plan.items())).encode()).hexdigest()[:8]
    unfinished = Path(out).with_name(f"khepera-compare-{command}.unfinished")
    try:
        comparison = khepera.compare(processes=processes, resume=unfinished, on_progress=RunCounter(), **plan)
    except KeyboardInterrupt:
        click.echo("Give the same command to go on from here.", err=True)
        raise
    finally:
        with contextlib.suppress(OSError):
            unfinished.rmdir()  # if it is empty
    click.echo(msgspec.json.encode(comparison.facts()) if as_json else comparison)
    if table is not None:
        csv_tables.write(comparison.runs, table, csv_tables.RUNS)
    figures.save(comparison_figure.comparison_figure(comparison), out)
    click.echo(f"Wrote {' and '.join(filter(None, (out, table)))}.", err=True)
    shutil.rmtree(unfinished, ignore_errors=True)


@commands.command()
@argument("files", "FILE...")
@option("--out FILE.html", "The page to write.", required=True)
@option("--figures figures_folder DIR", "Also save each figure there.")
@choice("--format figure_format", "png svg pdf", "The format of those figures.  [default: png]", default="png")
@click.option("--note", default="", help="Your own words, for the top of the page.")
@options.arena("[default: the policy's own, or else posts]")
@options.own_method
@options.settings
def report(out: str, **given: Any) -> None:
    """Write one HTML page about logs, policies or both."""
    khepera.report(out=out, **given)
    click.echo(f"Wrote {out}.")


@commands.command(short_help="Write a log or a policy in another format.")
@argument("file", "LOG|POLICY")
@option(
    "--out FILE",
    "For a log, FILE.csv or FILE.mcap. For a policy, FILE.toml (an arena), FILE.yaml (a ROS map) or FILE.h.",
    required=True,
)
@option("--policy POLICY", "Add each step's pose on this policy's map. MCAP is then a ROS 2 bag.")
@choice("--format", "csv mcap c arena ros-map", "Needed only if the file's ending does not say.")
def export(out: str, **given: Any) -> None:
    """Write a log as CSV or MCAP, or a policy's map as an arena or for ROS, or its reflexes as a C header."""
    click.echo(f"Wrote {khepera.export(out=out, **given)} to {out}.", err=True)


@commands.command("import")
@argument("file", "FILE.csv")
@option("--out LOG", "The log to create.", required=True)
@option(
    "--column columns OURS=YOURS",
    "Such as left=speed_l, or prox=IR for IR0, IR1... With nothing after =, ignore the column. May be repeated.",
    multiple=True,
    callback=options.pairs("left=speed_l"),
)
@number("--period SECONDS", 0.02, 1, "The length of a step.  [default: from the file, else 0.1]")
@option("--dialect NAME", "khepera, khepera3, khepera3-early or khepera4, if the file does not tell.")
def import_(out: str, columns: list[tuple[str, str]], **given: Any) -> None:
    """Make a log from a CSV file.

    It needs the columns prox0..., left and right. Without light0... it can teach only tasks that need no light. Speeds
    are in the robot's own units, unless the header gives another, as in "left (mm/s)".
    """
    log = khepera.import_csv(out=out, columns=dict(columns), **given)
    click.echo(f"Imported {len(log)} steps of {log.header.period * 1000:g} ms, with {log.gaps.sum()} gaps, to {out}.")


@commands.command()
@argument("file", "FILE")
@options.own_method
@options.as_json
def info(file: str, as_json: bool) -> None:
    """Describe a log or a policy."""
    from khepera.reports.facts import description

    facts = khepera.info(file)
    click.echo(json.dumps(facts) if as_json else description(facts))


@commands.command(short_help="List or change a policy's places and keep-out zones.")
@argument("policy", "POLICY")
@option("--add NAME=X,Y", "Name a point of the map, in mm.", multiple=True, callback=options.pairs("food=9,20", True))
@option("--remove NAME", "Forget a place.", multiple=True)
@option("--keep-out X1,Y1,X2,Y2", "Keep the robot out of this box.", multiple=True)
@option("--allow X,Y", "Remove the zones at this point, or the one with 4 numbers.", multiple=True)
@options.own_method
@options.as_json
def places(as_json: bool, **given: Any) -> None:
    """List the named places and keep-out zones of a policy's map, after any changes. Each option may be repeated."""
    result = khepera.places(**given)
    click.echo(json.dumps(result.facts()) if as_json else result)
