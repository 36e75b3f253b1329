"""Measures how soon the wheels stop, how well the loop keeps time, and what a bad line costs. POSIX only.

    python tools/benchmark_safety.py [stops] [timing] [faults] [soak] [edges]

Run it on a quiet machine. The robot is the emulator on a pseudo-terminal, in this process.
"""

import contextlib
import json
import os
import random
import resource
import signal
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable
from pathlib import Path

import click
import numpy as np

import khepera
import khepera.robot.stop_command  # now, so that loading it is not timed
from khepera.errors import RobotError
from khepera.ports.protocol_sim import Serial
from khepera.sim.emulator import Emulator
from khepera.sim.wire import Wire

COMMAND = [sys.executable, "-m", "khepera"]
REAL_LINE = {"baud": 38400, "latency": 0.001}
SPINNER = """
import sys, time, khepera
class Spinner(khepera.Controller):
    steps = 0
    def act(self, observation):
        self.steps += 1
        if self.steps == 5:
            print(time.monotonic(), flush=True)
            {}
        return -3, 3
khepera.drive(Spinner(), sys.argv[1], log=sys.argv[2])
"""


def wait_until(condition: Callable[[], bool]) -> float:
    deadline = time.monotonic() + 20
    while not condition():
        if time.monotonic() > deadline:
            raise TimeoutError
        time.sleep(0.001)
    return time.monotonic()


def signalled(*numbers: int) -> Callable[[subprocess.Popen], None]:
    def send(process: subprocess.Popen) -> None:
        for number in numbers:
            os.killpg(process.pid, number)
            time.sleep(0.002)

    return send


def time_to_stop(cause: Callable[[subprocess.Popen], None] | str, folder: Path) -> float:
    """`cause` is done to a `collect`, or is a line of code for a controller to run."""
    (log := folder / "log").unlink(missing_ok=True)
    with khepera.emulate(settings=khepera.load_settings({"line": REAL_LINE})) as server:
        arguments = [*COMMAND, "collect", "--port", server.port, "--out", log]
        if isinstance(cause, str):
            arguments = [sys.executable, "-c", SPINNER.format(cause), server.port, log]
        streams = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
        with subprocess.Popen(arguments, start_new_session=True, **streams) as process:
            try:
                wait_until(lambda: any(server.emulator.speeds))
                if isinstance(cause, str):
                    started = float(process.stdout.readline())
                else:
                    time.sleep(0.1 + 0.1 * random.random())
                    started = time.monotonic()
                    cause(process)
                stopped = wait_until(lambda: not any(server.emulator.speeds))
                wait_until(lambda: all(thread.name != "stop" for thread in threading.enumerate()))
                return stopped - started
            finally:
                process.kill()


def ask_to_stop(process: subprocess.Popen) -> None:
    """In a thread, since the time that counts is until the robot hears, not until it has confirmed."""
    port = process.args[process.args.index("--port") + 1]
    threading.Thread(target=khepera.stop, args=[port], name="stop").start()


def stops(folder: Path) -> None:
    causes = {
        "Ctrl-C": signalled(signal.SIGINT),
        "Ctrl-C twice": signalled(signal.SIGINT, signal.SIGINT),
        "SIGTERM": signalled(signal.SIGTERM),
        "SIGHUP, as from a closed window": signalled(signal.SIGHUP),
        "Ctrl-Z": signalled(signal.SIGTSTP),
        "kill -9 of the process group": signalled(signal.SIGKILL),
        "`stop`, from another process": ask_to_stop,
        "a closed output pipe": lambda process: process.stdout.close(),
        "an exception in the controller": "raise RuntimeError",
        "a full disk": "import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (1, 1))",
        "a controller that hangs": "time.sleep(60)",
        "a frozen process (SIGSTOP)": signalled(signal.SIGSTOP),
    }
    click.echo("\n| cause | slowest stop of 5 |\n| --- | --- |")
    for name, cause in causes.items():
        click.echo(f"| {name} | {max(time_to_stop(cause, folder) for _ in range(5)) * 1000:.0f} ms |")


def collect_on(line: dict, steps: int, log: Path) -> tuple[khepera.Log, int]:
    log.unlink(missing_ok=True)
    with khepera.emulate(settings=khepera.load_settings({"line": line})) as server:
        arguments = ["collect", "--port", server.port, "--out", log, "--steps", str(steps), "--seed", "0"]
        subprocess.run([*COMMAND, *arguments], check=True, capture_output=True)
    return khepera.load_log(log), server.wire.faults.total()


def timing(folder: Path) -> None:
    click.echo("\n| baud | latency | period | mean | 99% of ticks within | missed |\n" + "| --- " * 6 + "|")
    for baud, latency in ((38400, 0.001), (38400, 0.016), (9600, 0.001)):
        log, _ = collect_on({"baud": baud, "latency": latency}, 300, folder / "log")
        period, intervals = log.header.period * 1000, np.diff(log.time) * 1000
        cells = baud, f"{latency * 1000:g} ms", f"{period:g} ms", f"{intervals.mean():.3f} ms"
        spread = np.percentile(np.abs(intervals - period), 99)
        click.echo(f"| {' | '.join(map(str, cells))} | {spread:.2f} ms | {log.gaps.sum()} |")


def faults(folder: Path) -> None:
    log, damaged = collect_on(REAL_LINE | {"fault_rate": 0.02}, 600, folder / "log")
    lost = round(log.time[-1] / log.header.period) + 1 - len(log)
    click.echo(f"\n2% of replies damaged, {len(log)} paced steps: {damaged} faults cost {lost} ticks.")


class Witness(khepera.Controller):
    """Spins, checks each reading against the simulated sensors, and notes the memory in use now and then."""

    def __init__(self, port: Serial) -> None:
        self.port, self.steps, self.wrong, self.megabytes = port, 0, 0, []

    def act(self, observation: khepera.Observation) -> tuple[int, int]:
        world = self.port.wire.emulator.world
        self.wrong += [*observation.proximity, *observation.light] != [*world.proximity[0], *world.light[0]]
        self.steps += 1
        if self.steps % 100_000 == 0:
            self.megabytes.append(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss // 1024)
        return -3, 3


def soak(folder: Path) -> None:
    port = Serial()
    port.port, port.unpaced = "sim://corner", True
    port.settings = khepera.load_settings({"line": {"fault_rate": 0.02, "lateness": 0.0007}})
    witness = Witness(port)
    port.open()
    connection = khepera.Connection(port, unpaced=True, timeout=0.0003)
    tally = khepera.drive(witness, connection, steps=1_000_000, log=folder / "soak")
    click.echo(
        f"\n{tally.steps} steps, {port.wire.faults.total()} faults, {tally.gaps} gaps, {witness.wrong} wrong readings. "
        f"Peak MB at each 100,000 steps: {witness.megabytes}"
    )


class Reckless(khepera.Controller):
    """Holds random speeds for random times, backwards too, and heeds no sensor."""

    def __init__(self, seed: int) -> None:
        self._random, self._speeds = random.Random(seed), (0, 0)

    def act(self, observation: khepera.Observation) -> tuple[int, int]:
        if self._random.random() < 0.08:
            left, right = self._random.choices([1200, 1200, 1200, 600, 100, 0, -100, -1200], k=2)
            self._speeds = left, self._random.choice([left, left, right, -left])
        return self._speeds


TABLES = {
    "pale": {"size": [900, 700]},
    "dark": {"size": [900, 700], "reflectance": 0.08},
    "with a dark mat": {"size": [900, 700], "patches": [{"x": 250, "y": 350, "size": [500, 700], "reflectance": 0.15}]},
    "L-shaped": {"outline": [[0, 0], [1000, 0], [1000, 450], [500, 450], [500, 900], [0, 900]], "reflectance": 0.4},
    "with posts": {"size": [900, 700], "posts": [{"x": x, "y": y, "radius": 30} for x, y in ((170, 170), (600, 500))]},
}


def on_a_table(log: Path, table: dict, seed: int, steps: int, reckless: bool, **changes: object) -> tuple[bool, list]:
    """Whether a Khepera IV fell, and the override of each step. A run that ends early has fewer."""
    port, settings = Serial(), khepera.load_settings(changes, model="khepera4")
    arena = khepera.load_arena(table | {"walled": False, "lamp": {"x": 60, "y": 60}})
    port.port, port.wire = "sim://", Wire(Emulator(arena, settings, seed, clock=None), settings.line, seed)
    connection = khepera.Connection(port, unpaced=True)
    with contextlib.suppress(RobotError):
        if reckless:
            khepera.drive(Reckless(seed), connection, steps=steps, log=log, settings=settings)
        else:
            khepera.collect(connection, log, steps=steps, seed=seed, settings=settings)
    overrides = [json.loads(line).get("override") for line in log.read_text().splitlines()[1:]]
    log.unlink()
    return bool(port.wire.emulator.world.bodies["fallen"][0]), overrides


def edges(folder: Path) -> None:
    """Two runs on each table, for each row."""
    late = {"robot": {"wheels": {"delayed": True}}}
    rows: dict[str, tuple[int, bool, dict]] = {
        "explorer": (10_000, False, {}),
        "explorer, commands a step late": (10_000, False, late),
        "explorer, without the rule": (300, False, {"edges": False}),
        "reckless": (10_000, True, {}),
        "reckless, 800 mm/s, 20 ms": (4_000, True, {"top_speed": 800, "period": 0.02}),
        "reckless, 800 mm/s, 1 s": (1_500, True, {"top_speed": 800, "period": 1}),
        "reckless, commands a step late": (10_000, True, late),
        "the same, 800 mm/s, 20 ms": (4_000, True, late | {"top_speed": 800, "period": 0.02}),
        "the same, 800 mm/s, 1 s": (1_500, True, late | {"top_speed": 800, "period": 1}),
    }
    for name, (steps, reckless, changes) in rows.items():
        tables = enumerate(2 * list(TABLES.values()))
        runs = [on_a_table(folder / "log", table, seed, steps, reckless, **changes) for seed, table in tables]
        overrides = [override for _, run in runs for override in run]
        click.echo(
            f"{name}: {sum(fell for fell, _ in runs)} falls in {len(runs)} runs and {len(overrides)} steps, "
            f"of which the rule chose {sum(map(overrides.count, ('edge', 'unseen floor'))) / len(overrides):.0%}"
        )


STUDIES = {study.__name__: study for study in (stops, timing, faults, soak, edges)}


@click.command(help=__doc__)
@click.argument("chosen", nargs=-1, type=click.Choice(list(STUDIES)))
def main(chosen: tuple[str, ...]) -> None:
    with tempfile.TemporaryDirectory() as folder:
        for name in chosen or STUDIES:
            STUDIES[name](Path(folder))


if __name__ == "__main__":
    main()
