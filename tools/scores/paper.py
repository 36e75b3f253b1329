"""The experiment of Genov et al., on many logs."""

from pathlib import Path

import click

import khepera
from tools.cases.robots import MODELS, InPreset, evorobot_option, first_option, model_of
from tools.jobs import gather
from tools.manual import Rows, table
from tools.scores.cells import crossed


def _repeated(robot: InPreset) -> dict:
    log = robot.record(None, "genov")

    def trained(**changes: object) -> khepera.Agent:
        return khepera.load_agent(khepera.train(log, settings=robot.settings("genov", {"paper": changes})))

    agent = trained()
    drivers = {
        "`paper`": agent,
        "With one Kohonen map": trained(maps=1),
        "With spins for turns": trained(actions=[[1, 1], [-1, 1], [1, -1]]),
        "Untrained": agent.untrained(),
        "With noise for its Q values": agent.randomised(robot.number),
    }
    column = "real samples" if robot.evorobot else "simulator"
    return {(label, column): robot.score(driver, 200) for label, driver in drivers.items()}


@table
@click.option("--logs", default=10)
@first_option
@evorobot_option
def paper(logs: int, first: int, evorobot: Path | None) -> Rows:
    """Each log has 45,000 steps of another robot in `corner`, and each policy makes 200 trials there."""
    numbers = range(first, first + logs)
    robots = [InPreset(number, model_of(number)) for number in numbers]
    robots += [InPreset(number, MODELS[0], evorobot=evorobot) for number in numbers if evorobot]
    return crossed("controller", gather(_repeated, robots))
