"""How soon the wheels stop, and how well the loop keeps time. The robot is the emulator on a pseudo-terminal.

Run these on a quiet computer. POSIX only.
"""

import os
import random
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Callable

import click
import numpy as np

import khepera
from tools.jobs import new_file
from tools.manual import Rows, table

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


def time_to_stop(cause: Callable[[subprocess.Popen], None] | str) -> float:
    """`cause` is done to a `collect`, or is a line of code for a controller to run."""
    log, _ = new_file(), khepera.stop  # It loads on first use, which must not be timed.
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


@table
@click.option("--repeats", default=5)
def stops(repeats: int) -> Rows:
    """The time from each cause to the stop's arrival at the robot, at 38400 baud."""
    signal.signal(signal.SIGINT, signal.default_int_handler)  # A shell's background job hands it on ignored.
    causes = {
        "Ctrl-C": signalled(signal.SIGINT),
        "Ctrl-C twice": signalled(signal.SIGINT, signal.SIGINT),
        "SIGTERM": signalled(signal.SIGTERM),
        "SIGHUP, as from a closed window": signalled(signal.SIGHUP),
        "Ctrl-Z": signalled(signal.SIGTSTP),
        "`kill -9` of the process group": signalled(signal.SIGKILL),
        "`stop`, from another process": ask_to_stop,
        "A closed output pipe": lambda process: process.stdout.close(),
        "An exception in the controller": "raise RuntimeError",
        "A full disk": "import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (1, 1))",
        "A controller that hangs": "time.sleep(60)",
        "A frozen process (SIGSTOP)": signalled(signal.SIGSTOP),
    }
    yield "cause", "slowest stop"
    for name, cause in causes.items():
        yield name, f"{max(time_to_stop(cause) for _ in range(repeats)) * 1000:.0f} ms"


@table
@click.option("--steps", default=300, help="For each row, in real time.")
def timing(steps: int) -> Rows:
    """`collect` on good and bad lines."""
    lines = {
        "38400 baud": REAL_LINE,
        "With an adapter that adds 16 ms": REAL_LINE | {"latency": 0.016},
        "With 2% of the replies damaged": REAL_LINE | {"fault_rate": 0.02},
        "9600 baud": REAL_LINE | {"baud": 9600},
    }
    yield "line", "period", "99% of unbroken steps within", "ticks lost"
    for label, line in lines.items():
        with khepera.emulate(settings=khepera.load_settings({"line": line})) as server:
            arguments = ["collect", "--port", server.port, "--out", (path := new_file()), "--steps", str(steps)]
            subprocess.run([*COMMAND, *arguments], check=True, capture_output=True)
        log = khepera.load_log(path)
        period, intervals = log.header.period, np.diff(log.time)
        spread = np.percentile(np.abs(intervals - period)[~log.gaps[1:]], 99)
        yield (
            label,
            f"{1000 * period:g} ms",
            f"{1000 * spread:.1f} ms",
            round(intervals.sum() / period) - len(intervals),
        )
