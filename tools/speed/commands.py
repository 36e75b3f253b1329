"""The commands as users call them, as whole processes, beside `python -c "import numba"`."""

import os
import select
import subprocess
import sys
import time
from pathlib import Path
from typing import NamedTuple

import click

from speed.measuring import heading, row

KHEPERA = (sys.executable, "-m", "khepera")
SHORT, LONG = 45_000, 450_000
_LOAD = """
from time import perf_counter
from khepera import load_log
started = perf_counter()
load_log("log")
print(perf_counter() - started)
"""
_ON_LOGS = {
    "`train`": "train log --out policy",
    "`replay`": "replay log",
    "`export`": "export log --out log.csv",
    "`import`": "import log.csv --out new",
    "`report`, with the policy": "report log policy --out page.html",
    "`info`": "info log",
}
_COLLECT, _LOAD_LOG = "`collect --unpaced`", "`load_log`, the call alone"


class Cost(NamedTuple):
    seconds: float
    megabytes: int = 0

    def __str__(self) -> str:
        return f"{self.seconds:.2f} s" + (f", {self.megabytes} MB" if self.megabytes else "")


class Shell:
    """Runs processes in one folder, with a kernel cache that starts empty."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._options = {"cwd": folder, "env": os.environ | {"NUMBA_CACHE_DIR": str(folder / "kernels")}}

    def start(self, *arguments: str) -> subprocess.Popen:
        return subprocess.Popen(arguments, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL, **self._options)

    def cost(self, *arguments: str, repeats: int) -> Cost:
        """Of the fastest run."""
        costs = []
        for _ in range(repeats):
            (self.folder / "new").unlink(missing_ok=True)  # No command replaces a log.
            started = time.perf_counter()
            _, status, usage = os.wait4(self.start(*arguments).pid, 0)
            if status:
                raise click.ClickException(f"{' '.join(arguments)} failed")
            costs.append(
                Cost(time.perf_counter() - started, usage.ru_maxrss >> (20 if sys.platform == "darwin" else 10))
            )
        return min(costs)

    def khepera(self, command: str, repeats: int = 3) -> Cost:
        return self.cost(*KHEPERA, *command.split(), repeats=repeats)

    def printed(self, code: str) -> float:
        return float(subprocess.check_output([sys.executable, "-c", code], **self._options))


def run(folder: Path) -> None:
    shell = Shell(folder)
    unit = shell.cost(sys.executable, "-c", "import numba", repeats=7).seconds
    click.echo(f"import numba: {unit:.3f} s")
    heading("command", "cost", "ratio to the import")

    def against_import(label: str, cost: Cost) -> None:
        row(label, cost, f"{cost.seconds / unit:.2f}")

    against_import("`--help`", shell.khepera("--help", 7))
    against_import("`stop`, to its first byte", min(_first_byte_of_stop(shell) for _ in range(7)))
    against_import("`demo`, first time", shell.khepera("demo", 1))
    against_import("`demo`", shell.khepera("demo", 1))
    shell.khepera("collect --port sim://rooms --out rooms.log --steps 4500 --seed 0 --unpaced", 1)
    against_import("`train`, 4,500 steps", shell.khepera("train rooms.log --out rooms.policy"))
    against_import("`evaluate`, 200 trials in `rooms`", shell.khepera("evaluate rooms.policy", 1))

    short, long = (_on_a_log(shell, steps) for steps in (SHORT, LONG))
    heading("command", f"{SHORT:,} steps", f"{LONG:,} steps", "ratio")
    for label, cost in long.items():
        row(label, short[label], cost, f"{cost.seconds / short[label].seconds:.1f}")


def _on_a_log(shell: Shell, steps: int) -> dict[str, Cost]:
    costs = {_COLLECT: shell.khepera(f"collect --port sim://rooms --out new --steps {steps} --unpaced", 1)}
    (shell.folder / "new").replace(shell.folder / "log")
    costs[_LOAD_LOG] = Cost(shell.printed(_LOAD))
    return costs | {label: shell.khepera(command, 1) for label, command in _ON_LOGS.items()}


def _first_byte_of_stop(shell: Shell) -> Cost:
    robot, port = os.openpty()
    started = time.perf_counter()
    with shell.start(*KHEPERA, "stop", "--port", os.ttyname(port)) as process:
        heard, _, _ = select.select([robot], [], [], 10)
        seconds = time.perf_counter() - started
        process.terminate()
    os.close(robot)
    os.close(port)
    if not heard:
        raise click.ClickException("`khepera stop` sent nothing.")
    return Cost(seconds)
