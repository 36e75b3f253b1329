"""The commands that need no robot."""

import dataclasses
import json

import click

import khepera
from khepera.cli import options
from khepera.cli.comparing import compare
from khepera.reports import text


@click.command()
@click.option(
    "--out", default="khepera-demo", show_default=True, type=options.PATH, metavar="DIR", help="Where the files go."
)
@options.seed
@options.settings
def demo(out: str, seed: int, config: tuple[str, ...], model: str | None) -> None:
    """Explore, train and drive with a simulated robot."""
    khepera.demo(out, seed=seed, settings=khepera.load_settings(*config, model=model), say=click.echo)


@click.command()
@click.argument("logs", type=options.PATH, metavar="LOG...", nargs=-1, required=True)
@click.option("--out", required=True, type=options.PATH, metavar="POLICY", help="The policy file to write.")
@click.option(
    "--method",
    metavar="NAME",
    help="kohonen (the default), paper, hand-written, bug, any method of `learn`, or your own FILE.py:NAME.",
)
@click.option(
    "--reward-from",
    type=click.Choice(["sensors", "marks", "both"], case_sensitive=False),
    help="Marks are the keys pressed while recording.  [default: sensors]",
)
@options.arena(help="A floor plan to take as the map; or the route of cq-l, or the maze of rl-lstm.")
@click.option("--from", "old", type=options.PATH, metavar="POLICY", help="Bring this policy's map up to date.")
@options.seed
@options.settings
@options.as_json
def train(
    logs: tuple[str, ...],
    out: str,
    method: str | None,
    reward_from: str | None,
    arena: str | None,
    old: str | None,
    seed: int,
    config: tuple[str, ...],
    model: str | None,
    as_json: bool,
) -> None:
    """Learn a policy from one log or several."""
    overrides = [{"task": {"reward_from": reward_from}}] if reward_from else []
    settings = khepera.load_settings(*config, *overrides, model=model)
    policy = khepera.train(logs, out, method=method, seed=seed, settings=settings, arena=arena, start=old)
    summary = f"{text.training_summary(policy.metadata.report)}\nThe policy is {out}."
    click.echo(json.dumps(khepera.info(out)) if as_json else summary)


@click.command()
@click.argument("log", type=options.PATH)
@click.option("--policy", type=options.PATH, metavar="POLICY", help="Compare this policy's commands with the log's.")
@click.option("--paced", is_flag=True, help="Take as long as the robot did.")
@options.own_method
@options.config
@options.as_json
@click.pass_context
def replay(
    context: click.Context, log: str, policy: str | None, paced: bool, config: tuple[str, ...], as_json: bool
) -> None:
    """Feed a log back through the real driver.

    Exits with 1 if the policy that drove the log does not reproduce every command.
    """
    result = khepera.replay(log, policy, paced=paced, settings=khepera.load_settings(*config))
    click.echo(json.dumps(dataclasses.asdict(result)) if as_json else text.replay_summary(result))
    context.exit(int(result.failed))


@click.command(short_help="Score a policy in the simulator.")
@click.argument("policy", type=options.PATH)
@options.arena(help="[default: the policy's own, or else corner]")
@click.option("--to", multiple=True, metavar="PLACE", help="Score trips to this place or X,Y. Repeat it for a tour.")
@click.option(
    "--trials", type=options.Within(1, 100_000), default=200, show_default=True, help="How many random starts."
)
@click.option("--unit", type=options.SEED, metavar="SEED", help="Drive another robot, not a twin of the log's.")
@click.option("--picture", type=options.PATH, metavar="FILE.png", help="Draw the first trials.")
@click.option("--animation", type=options.PATH, metavar="FILE.gif", help="Animate the first trials.")
@options.own_method
@options.seed
@options.settings
@options.as_json
def evaluate(
    policy: str,
    arena: str | None,
    to: tuple[str, ...],
    trials: int,
    unit: int | None,
    picture: str | None,
    animation: str | None,
    seed: int,
    config: tuple[str, ...],
    model: str | None,
    as_json: bool,
) -> None:
    """Score a policy in the simulator, beside the controllers that learn nothing.

    POLICY is a file from `train` or `learn`, `hand-written`, `bug`, or FILE.py:NAME for code of your own.
    """
    settings = khepera.load_settings(*config, model=model)
    result = khepera.evaluate(policy, arena, to=to, trials=trials, seed=seed, unit=unit, settings=settings)
    if picture or animation:
        from khepera.reports import figures
    if picture:
        figures.save(figures.trajectory_figure(result.arena, result.trials), picture)
    if animation:
        figures.save_animation(result.arena, result.trials, result.radius, animation)
    facts = {
        "trials": trials,
        "arena": result.arena_name,
        "robot": result.robot,
        "hand_written": dataclasses.asdict(result.hand_written),
        "bug": result.bug and dataclasses.asdict(result.bug),
    } | ({"to": result.to, "null": dataclasses.asdict(result.hand_written)} if to else {})
    click.echo(json.dumps(dataclasses.asdict(result.score) | facts) if as_json else text.score_table(result))


@click.command()
@click.argument("files", metavar="FILE...", nargs=-1, required=True, type=options.PATH)
@click.option("--out", required=True, type=options.PATH, metavar="FILE.html", help="The page to write.")
@click.option("--figures", type=options.PATH, metavar="DIR", help="Also save each figure there.")
@click.option(
    "--format",
    "kind",
    type=click.Choice(["png", "svg", "pdf"], case_sensitive=False),
    default="png",
    help="The format of those figures.  [default: png]",
)
@click.option("--note", default="", help="Your own words, for the top of the page.")
@options.arena(help="[default: the policy's own, or else posts]")
@options.own_method
@options.config
def report(
    files: tuple[str, ...],
    out: str,
    figures: str | None,
    kind: str,
    note: str,
    arena: str | None,
    config: tuple[str, ...],
) -> None:
    """Write one HTML page about logs, policies or both."""
    settings = khepera.load_settings(*config)
    khepera.report(files, out, figures_folder=figures, figure_format=kind, note=note, arena=arena, settings=settings)
    click.echo(f"Wrote {out}.")


@click.command(short_help="Write a log or a policy in another format.")
@click.argument("file", metavar="LOG|POLICY", type=options.PATH)
@click.option(
    "--out",
    required=True,
    type=options.PATH,
    metavar="FILE",
    help="For a log, FILE.csv or FILE.mcap. For a policy, FILE.toml (an arena), FILE.yaml (a ROS map) or FILE.h.",
)
@click.option(
    "--policy",
    type=options.PATH,
    metavar="POLICY",
    help="Add each step's pose on this policy's map. MCAP is then a ROS 2 bag.",
)
@click.option(
    "--format",
    "kind",
    type=click.Choice(["csv", "mcap", "c", "arena", "ros-map"], case_sensitive=False),
    help="Needed only if the file's ending does not say.",
)
def export(file: str, out: str, policy: str | None, kind: str | None) -> None:
    """Write a log as CSV or MCAP, or a policy's map as an arena or for ROS, or its reflexes as a C header."""
    click.echo(f"Wrote {khepera.export(file, out, kind, policy=policy)} to {out}.", err=True)


@click.command("import")
@click.argument("file", metavar="FILE.csv", type=options.PATH)
@click.option("--out", required=True, type=options.PATH, metavar="LOG", help="The log to create.")
@click.option(
    "--column",
    "columns",
    multiple=True,
    metavar="OURS=YOURS",
    help="Such as left=speed_l, or prox=IR for IR0, IR1... With nothing after =, ignore the column. May be repeated.",
)
@click.option(
    "--period",
    type=options.Within(0.02, 1),
    metavar="SECONDS",
    help="The length of a step.  [default: from the file, else 0.1]",
)
@click.option(
    "--dialect", metavar="NAME", help="khepera, khepera3, khepera3-early or khepera4, if the file does not tell."
)
def import_(file: str, out: str, columns: tuple[str, ...], period: float | None, dialect: str | None) -> None:
    """Make a log from a CSV file.

    It needs the columns prox0..., left and right. Without light0... it can teach only tasks that need no light. Speeds
    are in the robot's own units, unless the header gives another, as in "left (mm/s)".
    """
    if any("=" not in column for column in columns):
        raise click.BadParameter("write it as OURS=YOURS, such as left=speed_l", param_hint="--column")
    mapped = dict(column.split("=", 1) for column in columns)
    log = khepera.import_csv(file, out, columns=mapped, period=period, dialect=dialect)
    click.echo(f"Imported {len(log)} steps of {log.header.period * 1000:g} ms, with {log.gaps.sum()} gaps, to {out}.")


@click.command()
@click.argument("file", type=options.PATH)
@options.own_method
@options.as_json
def info(file: str, as_json: bool) -> None:
    """Describe a log or a policy."""
    facts = khepera.info(file)
    click.echo(json.dumps(facts) if as_json else text.description(facts))


@click.command(short_help="List or change a policy's places and keep-out zones.")
@click.argument("policy", type=options.PATH)
@click.option("--add", multiple=True, metavar="NAME=X,Y", help="Name a point of the map, in mm.")
@click.option("--remove", multiple=True, metavar="NAME", help="Forget a place.")
@click.option("--keep-out", multiple=True, metavar="X1,Y1,X2,Y2", help="Keep the robot out of this box.")
@click.option(
    "--allow", multiple=True, metavar="X,Y", help="Remove the zones at this point, or the one with 4 numbers."
)
@options.own_method
@options.as_json
def places(
    policy: str,
    add: tuple[str, ...],
    remove: tuple[str, ...],
    keep_out: tuple[str, ...],
    allow: tuple[str, ...],
    as_json: bool,
) -> None:
    """List the named places and keep-out zones of a policy's map, after any changes. Each option may be repeated."""
    if any("=" not in place for place in add):
        raise click.BadParameter("write it as NAME=X,Y, such as food=350,200", param_hint="--add")
    named = [place.rpartition("=")[::2] for place in add]
    result = khepera.places(policy, add=named, remove=remove, keep_out=keep_out, allow=allow)
    click.echo(json.dumps(result.facts()) if as_json else result)


COMMANDS = [demo, train, places, replay, evaluate, compare, report, export, import_, info]
