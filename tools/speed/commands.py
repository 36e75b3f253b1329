"""The commands as users call them, as whole processes. POSIX only."""

import os
import select
import subprocess
import sys
import time
from pathlib import Path
from typing import NamedTuple

import click

from tools.jobs import new_file
from tools.manual import Rows, table

_OURS = (sys.executable, "-m", "khepera")
_SWEEP = "--vary paper.discount=0.8,0.9,0.95,0.98 --vary paper.radial_width=0.3,0.4,0.5,0.6,0.7"


class Cost(NamedTuple):
    seconds: float
    processor: float  # seconds, with those of its workers
    megabytes: int


class Shell:
    """Runs one `khepera` command in a folder of its own."""

    def __init__(self, *program: str) -> None:
        self._program, self._folder = program, new_file()
        self._folder.mkdir()
        # A user's process has every core.
        self.environment = {name: value for name, value in os.environ.items() if not name.endswith("_NUM_THREADS")}

    def start(self, arguments: str) -> subprocess.Popen:
        quiet = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.DEVNULL)
        return subprocess.Popen([*self._program, *arguments.split()], cwd=self._folder, env=self.environment, **quiet)

    def cost(self, arguments: str, repeats: int = 1) -> Cost:
        """Of the fastest run."""
        costs = []
        for _ in range(repeats):
            for path in self._folder.glob("new*"):  # No command replaces a log.
                path.unlink()
            started = time.perf_counter()
            _, status, usage = os.wait4(self.start(arguments).pid, 0)
            if status:
                raise click.ClickException(f"`{' '.join(self._program)} {arguments}` failed.")
            megabytes = usage.ru_maxrss >> (20 if sys.platform == "darwin" else 10)
            costs.append(Cost(time.perf_counter() - started, usage.ru_utime + usage.ru_stime, megabytes))
        return min(costs)


class Job(NamedTuple):
    label: str
    arguments: str
    before: tuple[str, ...] = ()  # These make its input, or compile its code.
    repeats: int = 3


def _collect(out: str, steps: int, arena: str = "corner") -> str:
    return f"collect --port sim://{arena} --unpaced --seed 0 --steps {steps} --out {out}"


_JOBS = {
    "collect": Job("`collect --unpaced`, 45,000 steps", _collect("new.log", 45_000)),
    "learn": Job(
        "`learn --method w-learning`, 15,000 steps",
        "learn --method w-learning --port sim://corner --unpaced --seed 0 --steps 15000 --out new.policy",
    ),
    "report": Job(
        "`report`, 4,500 steps and a policy with a map",
        "report rooms.log rooms.policy --out new.html",
        (_collect("rooms.log", 4500, "rooms"), "train rooms.log --out rooms.policy"),
    ),
    "hedger": Job(
        "`train --method hedger`, 45,000 steps",
        "train long.log --method hedger --out new.policy",
        (_collect("long.log", 45_000),),
    ),
    "compare": Job("`compare`, with no arguments", "compare", ("compare --steps 4500 --seeds 1 --trials 5",), 1),
    "sweep": Job(
        "A sweep of 100 runs of `paper`",
        f"compare paper {_SWEEP} --steps 45000 --trials 200 --seeds 5",
        ("compare paper --vary paper.discount=0.95 --steps 700 --seeds 1",),
        1,
    ),
}


def _unit() -> Cost:
    return Shell(sys.executable, "-c", "import numba").cost("", 5)


@table
@click.option("--only", multiple=True, type=click.Choice(list(_JOBS)), help="May be repeated.")
@click.option(
    "--against",
    type=click.Path(exists=True, dir_okay=False, path_type=Path),
    metavar="OTHER",
    help="The `khepera` command of another checkout, such as ../old/.venv/bin/khepera.",
)
def speed(only: tuple[str, ...], against: Path | None) -> Rows:
    """Six everyday jobs. The short ones are the fastest of three runs."""
    shells = [Shell(*_OURS), *([Shell(str(against.absolute()))] if against else [])]
    yield "job", "by the clock", "processor time", *["the other's, as multiples"] * bool(against)
    yield "`import numba`, for scale", *(f"{seconds:.2f} s" for seconds in _unit()[:2]), *[""] * bool(against)
    for job in (_JOBS[name] for name in only or _JOBS):
        for shell in shells:
            for arguments in job.before:
                shell.cost(arguments)
        ours, *others = (shell.cost(job.arguments, job.repeats) for shell in shells)
        ratios = [f"{other.seconds / ours.seconds:.1f} and {other.processor / ours.processor:.1f}" for other in others]
        yield job.label, f"{ours.seconds:.1f} s", f"{ours.processor:.1f} s", *ratios


def _first_byte_of_stop(shell: Shell) -> float:
    robot, port = os.openpty()
    started = time.perf_counter()
    with shell.start(f"stop --port {os.ttyname(port)}") as process:
        heard, _, _ = select.select([robot], [], [], 10)
        seconds = time.perf_counter() - started
        process.terminate()
    os.close(robot)
    os.close(port)
    if not heard:
        raise click.ClickException("`khepera stop` sent nothing.")
    return seconds


def _cell(cost: Cost) -> str:
    return f"{cost.seconds:.1f} s, {cost.megabytes} MB"


@table
@click.option("--steps", default=200_000, help="Of the long log.")
def commands(steps: int) -> Rows:
    """Each command's time and peak memory in the arena `rooms`, starting with no compiled code."""
    shell = Shell(*_OURS)
    shell.environment["NUMBA_CACHE_DIR"] = str(new_file())
    yield "command", "4,500 steps, or no log", f"{steps:,} steps"
    yield "`--help`", _cell(shell.cost("--help", 5)), ""
    yield "`stop`, up to its first byte", f"{min(_first_byte_of_stop(shell) for _ in range(5)):.2f} s", ""
    yield "`demo`, the first time", _cell(shell.cost("demo")), ""
    yield "`demo`, afterwards", _cell(shell.cost("demo")), ""
    yield "`collect --unpaced`", *(_cell(shell.cost(_collect(f"{n}.log", n, "rooms"))) for n in (4500, steps))
    on_logs = {
        "`train`": "train {0}.log --out {0}.policy",
        "`evaluate`, 200 trials": "evaluate {0}.policy",
        "`replay`": "replay {0}.log",
        "`export`": "export {0}.log --out {0}.csv",
        "`import`": "import {0}.csv --out new.log",
        "`report`, with the policy": "report {0}.log {0}.policy --out new.html",
        "`info`": "info {0}.log",
    }
    for label, arguments in on_logs.items():
        yield label, _cell(shell.cost(arguments.format(4500), 2)), _cell(shell.cost(arguments.format(steps)))
