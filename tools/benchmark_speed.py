"""Times the commands as users call them, each as a ratio to `python -c "import numba"` on the same machine. POSIX only.

    python tools/benchmark_speed.py

Run it on a quiet machine.
"""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import click

KHEPERA = [sys.executable, "-m", "khepera"]


def timed(arguments: list, folder: str, repeats: int = 3) -> tuple[float, int]:
    """The best time in seconds, and the peak memory in MB."""
    environment = os.environ | {"NUMBA_CACHE_DIR": f"{folder}/kernels"}
    results = []
    for _ in range(repeats):
        started = time.perf_counter()
        process = subprocess.Popen(
            list(map(str, arguments)), cwd=folder, env=environment, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
        )
        _, status, usage = os.wait4(process.pid, 0)
        if status:
            raise click.ClickException(f"{arguments} failed")
        results.append(
            (time.perf_counter() - started, usage.ru_maxrss // (1 << (20 if sys.platform == "darwin" else 10)))
        )
    return min(results)


@click.command(help=__doc__)
def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        unit = timed([sys.executable, "-c", "import numba"], folder, 5)[0]
        click.echo(f"import numba: {unit:.2f} s\n\n| command | seconds | ratio | MB |\n| --- | --- | --- | --- |")

        def row(label: str, command: str, repeats: int = 3) -> None:
            seconds, megabytes = timed([*KHEPERA, *command.split()], folder, repeats)
            click.echo(f"| {label} | {seconds:.2f} | {seconds / unit:.1f} | {megabytes} |")

        row("`--help`", "--help")
        row("`demo`, first time", "demo", 1)
        row("`demo`", "demo")
        for steps in (45_000, 450_000):
            repeats = 2 if steps < 100_000 else 1
            row(
                f"`collect --unpaced`, {steps:,} steps",
                f"collect --port sim://corner --out log --steps {steps} --unpaced",
                1,
            )
            row("`train`", "train log --out policy", repeats)
            row("`train --method paper`", "train log --out paper --method paper", 2)
            row("`replay --policy`", "replay log --policy policy", 1)
            row("`export`", "export log --out log.csv", repeats)
            row("`import`", "import log.csv --out imported", 1)
            row("`report`, with the policy", "report log policy --out page.html", 2)
            click.echo(f"| its page is {Path(folder, 'page.html').stat().st_size / 1e6:.1f} MB | | | |")
            row("`info`", "info log", repeats)
            Path(folder, "imported").unlink()
            Path(folder, "log").unlink()
        row("`evaluate`, 200 trials", "evaluate policy --arena posts")
        row("`evaluate`, 20,000 trials", "evaluate policy --arena posts --trials 20000", 1)


if __name__ == "__main__":
    main()
