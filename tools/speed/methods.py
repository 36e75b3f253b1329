"""Each method's `train` and `evaluate`, within one process."""

import functools

import click

import khepera
from tools.cases.robots import MODELS, InPreset
from tools.jobs import new_file
from tools.manual import Rows, table
from tools.scores.learners import REACTIVE
from tools.speed.measuring import UNIT, duration, recording, timed

_OWN_ARENAS = {"rl-lstm": "t-maze", "cq-l": "waypoints"}


def _log(method: str, steps: int) -> khepera.Log:
    if method not in _OWN_ARENAS:
        return recording(MODELS[0], steps)
    arena, path = _OWN_ARENAS[method], new_file()
    InPreset(UNIT, MODELS[0], preset=arena).learn(method, steps, arena=arena, log=path)
    return khepera.load_log(path)


@table
@click.option("--steps", default=22_500, help="Of the long log. The short one has a fifth as many.")
def methods(steps: int) -> Rows:
    """A step is the mean over a `replay` of the short log, so it has the driver and the loop as well as the agent."""
    yield "method", f"`train`, {steps // 5:,} steps", f"{steps:,} steps", "`evaluate`, 200 trials", "a step"
    for method in ("kohonen", "paper", *REACTIVE, *_OWN_ARENAS):
        short, long = (_log(method, count) for count in (steps // 5, steps))
        train = functools.partial(khepera.train, method=method)
        policy = train(short)  # This compiles, as the next line does.
        khepera.evaluate(policy, trials=2)
        calls = [(train, short), (train, long), (khepera.evaluate, policy), (khepera.replay, short, policy)]
        *seconds, replayed = (timed(functools.partial(*call))[0] for call in calls)
        yield f"`{method}`", *map(duration, seconds), duration(replayed / len(short))
