"""Times khepera beside its peers, on one core, checks the results' quality, and prints Markdown tables. POSIX only.

    python tools/benchmark_speed.py [SECTION...] [--real-log FILE.csv]

Run it on a quiet machine. It installs nothing, and leaves out any peer that it cannot find. To have them all, give it
an environment of its own:

\b
    python -m venv ../peers
    ../peers/bin/pip install . numbasom fastersom minisom quantecon mdpsolver ir-sim
    sudo apt-get install g++ libenki-dev
    ../peers/bin/python tools/benchmark_speed.py
"""

import importlib
import os
import tempfile
from pathlib import Path

import click

# The commands come first, while this process is small: a child's peak memory starts from its parent's.
SECTIONS = ("commands", "maps", "solvers", "simulator", "decision", "methods")


def keep_to_one_core() -> None:
    """Libraries read these as they load."""
    os.environ.update({f"{library}_NUM_THREADS": "1" for library in ("OMP", "OPENBLAS", "MKL", "NUMBA")})
    if hasattr(os, "sched_setaffinity"):
        os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})


@click.command(help=__doc__)
@click.argument("chosen", nargs=-1, type=click.Choice(SECTIONS))
@click.option(
    "--real-log",
    type=click.Path(exists=True, dir_okay=False, path_type=Path),
    help="A CSV file with a header, such as UCI's wall-following log. Its numeric columns also train maps.",
)
def main(chosen: tuple[str, ...], real_log: Path | None) -> None:
    keep_to_one_core()
    with tempfile.TemporaryDirectory() as folder:
        for name in (name for name in SECTIONS if name in (chosen or SECTIONS)):
            click.echo(f"\n## {name.capitalize()}\n")
            options = {"real_log": real_log} if name == "maps" else {}
            importlib.import_module(f"speed.{name}").run(Path(folder), **options)


if __name__ == "__main__":
    main()
