"""The commands that need no robot."""

import dataclasses
import json

import click

import khepera
from khepera.cli import options
from khepera.reports import text


@click.command()
@click.option("--out", default="khepera-demo", show_default=True, metavar="DIR", help="Where the files go.")
@options.seed
@options.settings
def demo(out: str, seed: int, config: tuple[str, ...], model: str | None) -> None:
    """Do the whole job on a simulated robot."""
    khepera.demo(out, seed=seed, settings=khepera.load_settings(*config, model=model), say=click.echo)


@click.command()
@click.argument("logs", metavar="LOG...", nargs=-1, required=True)
@click.option("--out", required=True, metavar="POLICY", help="The policy file to write.")
@click.option("--method", metavar="NAME", help="kohonen (the default), paper or hand-written.")
@click.option(
    "--reward-from",
    type=click.Choice(["sensors", "marks", "both"], case_sensitive=False),
    help="Marks are the keys pressed while recording.  [default: sensors]",
)
@options.seed
@options.settings
def train(
    logs: tuple[str, ...],
    out: str,
    method: str | None,
    reward_from: str | None,
    seed: int,
    config: tuple[str, ...],
    model: str | None,
) -> None:
    """Learn a policy from one log or several."""
    overrides = [{"task": {"reward_from": reward_from}}] if reward_from else []
    settings = khepera.load_settings(*config, *overrides, model=model)
    click.echo("Training. The first time, this also compiles the kernels, which takes a while.", err=True)
    policy = khepera.train(logs, out, method=method, seed=seed, settings=settings)
    click.echo(f"{text.training_summary(policy.metadata.report)}\nThe policy is {out}.")


@click.command()
@click.argument("log")
@click.option("--policy", metavar="POLICY", help="Compare this policy's commands with the log's.")
@click.option("--paced", is_flag=True, help="Take as long as the robot did.")
@options.config
@click.pass_context
def replay(context: click.Context, log: str, policy: str | None, paced: bool, config: tuple[str, ...]) -> None:
    """Feed a log back through the real driver.

    Exits with 1 if the policy that drove the log does not reproduce every command.
    """
    result = khepera.replay(log, policy, paced=paced, settings=khepera.load_settings(*config))
    click.echo(text.replay_summary(result))
    context.exit(int(result.failed))


@click.command()
@click.argument("policy")
@options.arena
@click.option("--trials", type=click.IntRange(1, 100_000), default=200, show_default=True)
@click.option("--unit", type=options.SEED, metavar="SEED", help="Another robot of the model, not a twin of the log's.")
@click.option("--picture", metavar="FILE.png", help="Draw the first trials.")
@options.seed
@options.settings
@options.as_json
def evaluate(
    policy: str,
    arena: str,
    trials: int,
    unit: int | None,
    picture: str | None,
    seed: int,
    config: tuple[str, ...],
    model: str | None,
    as_json: bool,
) -> None:
    """Score a policy in the simulator, beside the hand-written controller."""
    from khepera.jobs.evaluating import likeliest_model

    loaded = khepera.load_policy(policy, khepera.load_settings(*config, model=model))
    settings = khepera.load_settings({"model": likeliest_model(loaded)}, *config, model=model)
    result = khepera.evaluate(loaded, arena, trials=trials, seed=seed, unit=unit, settings=settings)
    if picture:
        from khepera.reports import figures

        figures.save(figures.trajectory_figure(result.arena, result.trials), picture)
    facts = {
        "trials": trials,
        "arena": arena,
        "robot": result.robot,
        "hand_written": dataclasses.asdict(result.hand_written),
    }
    click.echo(json.dumps(dataclasses.asdict(result.score) | facts) if as_json else text.score_table(result))


@click.command()
@click.argument("log")
@click.option("--out", required=True, metavar="FILE.csv")
def export(log: str, out: str) -> None:
    """Write a log as CSV, one row for each step."""
    click.echo(f"Wrote {khepera.export(log, out)} steps to {out}.", err=True)


@click.command()
@click.argument("file")
@options.as_json
def info(file: str, as_json: bool) -> None:
    """Describe a log or a policy."""
    facts = khepera.info(file)
    click.echo(json.dumps(facts) if as_json else text.description(facts))


COMMANDS = [demo, train, replay, evaluate, export, info]
