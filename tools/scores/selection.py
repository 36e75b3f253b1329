"""`rl-lstm` and `cq-l`, in the arenas that set their tasks."""

import click

import khepera
from tools.cases.robots import InPreset, first_option, model_of
from tools.jobs import gather
from tools.manual import Rows, table
from tools.scores.cells import crossed

_METHODS = {"t-maze": "rl-lstm", "double-t-maze": "rl-lstm", "waypoints": "cq-l", "two-doors": "cq-l"}
_TRIALS, _NULL_TRIALS = 50, 12


def _taught(robot: InPreset) -> dict:
    method = _METHODS[robot.preset]
    agent = khepera.load_agent(robot.learn(method, None, arena=robot.preset))
    scores = {
        "`learn`": robot.score(agent, _TRIALS),
        "untrained": robot.score(agent.untrained(), _NULL_TRIALS),
        "noise": robot.score(agent.randomised(robot.number), _NULL_TRIALS),
    }
    if method == "cq-l":
        scores["`train`"] = robot.score(khepera.train(robot.record(4500), method=method, arena=robot.preset), _TRIALS)
    return {(f"`{method}` in `{robot.preset}`", column): score for column, score in scores.items()}


@table
@click.option("--robots", "count", default=6, help="In each arena.")
@first_option
def memory(count: int, first: int) -> Rows:
    """A method makes 50 trials for each robot, and a null 12."""
    numbers = range(first, first + count)
    robots = [InPreset(number, model_of(number), preset=preset) for preset in _METHODS for number in numbers]
    return crossed("method", gather(_taught, robots))
