"""Benchmarks and other tools for developers. Run them from the repository's root.

Most print one table of docs/results.md, and with --write put it there. `python -m tools NAME --help` has the options.
"""

import importlib
import os
import tempfile

import click

from tools import jobs, manual

# Each tool's module, and what it is for. Its function has the tool's name. Only the tool that runs is imported.
INDEX = {
    "How well the methods drive": {
        "lamp": ("scores.lamp", "Finding the lamp among walls, beside the baselines"),
        "logs": ("scores.lamp", "The same from short, broken or sparsely rewarded logs"),
        "trips": ("scores.trips", "Trips in arenas that have changed since training"),
        "other-robots": ("scores.trips", "Trips of the Khepera III and IV, and on Enki"),
        "weeks": ("scores.weeks", "Keeping a map up to date through ten weeks of changes"),
        "posts": ("scores.reflexes", "Finding the lamp among unseen posts, beside the nulls"),
        "variations": ("scores.reflexes", "The same with other sensors, wheels and light"),
        "tasks": ("scores.reflexes", "The tasks that seek no lamp"),
        "arrival": ("scores.reflexes", "Where arrival is announced in changed light"),
        "ingredients": ("scores.reflexes", "What each setting of the reflexes adds"),
        "learners": ("scores.learners", "The nine reactive learners"),
        "learner-parts": ("scores.learners", "What two of their special parts add"),
        "paper": ("scores.paper", "The experiment of Genov et al."),
        "memory": ("scores.selection", "rl-lstm and cq-l"),
        "on-board": ("scores.on_board", "The C export"),
        "sensors": ("scores.sensors", "The simulator's fit to real sensors"),
    },
    "Safety": {
        "stops": ("safety.stops", "How soon the wheels stop"),
        "timing": ("safety.stops", "How well the loop keeps time, on good and bad lines"),
        "page": ("safety.page", "How promptly the live page works"),
        "edges": ("safety.edges", "Falls of a Khepera IV from a table"),
        "health": ("safety.health", "False alarms, and the tether's winding"),
    },
    "Speed": {
        "speed": ("speed.commands", "Six everyday jobs, optionally against another checkout"),
        "commands": ("speed.commands", "The other commands, on a short and a long log"),
        "methods": ("speed.methods", "Each method's training, scoring and decisions"),
        "solver": ("speed.solver", "value_iteration beside QuantEcon"),
        "kohonen": ("speed.kohonen", "train_map beside other libraries"),
        "simulator": ("speed.simulator", "The simulator beside Enki"),
    },
    "Other tools, which make no table": {
        "tables": ("manual", "List the manual's tables, or measure again those that are out of date"),
        "pictures": ("pictures", "Draw the tutorial's pictures"),
        "floors": ("scores.floors", "Fail if a method has got worse (make scores)"),
        "lowest-versions": ("lowest_versions", "Print constraints for pip (make test-lowest)"),
        "arenas": ("cases.arenas", "Draw some of the generated arenas"),
        "enki": ("cases.enki", "Serve Enki's Khepera on a pseudo-terminal"),
        "tune": ("tuning.settings", "Search each method's settings with one budget"),
        "tune-bug": ("tuning.bug", "Search the numbers of the baseline bug"),
    },
}
TOOLS = {name: module for section in INDEX.values() for name, (module, _) in section.items()}


class Tools(click.Group):
    def get_command(self, context: click.Context, name: str) -> click.Command | None:
        if name not in TOOLS:
            return None
        return getattr(importlib.import_module(f"tools.{TOOLS[name]}"), name.replace("-", "_"))

    def format_commands(self, context: click.Context, formatter: click.HelpFormatter) -> None:
        for title, section in INDEX.items():
            with formatter.section(title):
                formatter.write_dl([(name, purpose) for name, (_, purpose) in section.items()])


@click.command(cls=Tools, help=__doc__)
@click.option("--processes", type=click.IntRange(1), help="For the scores. By default there is one for each core.")
@click.pass_context
def main(context: click.Context, processes: int | None) -> None:
    # The libraries read these as they load. The cases are spread over the cores instead, and peers get one core each.
    os.environ.update({f"{library}_NUM_THREADS": "1" for library in ("OMP", "OPENBLAS", "MKL", "NUMBA")})
    os.environ[jobs.SCRATCH] = context.with_resource(tempfile.TemporaryDirectory())
    jobs.processes = processes


if __name__ == "__main__":
    main(prog_name=manual.PROGRAM)
