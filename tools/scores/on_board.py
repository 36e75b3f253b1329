"""The C export: its size and instructions on a Khepera II's processor, and its success beside the host's.

It needs a C compiler, and Debian's gcc-m68k-linux-gnu and qemu-user. The instructions are counted. The cycles are an
estimate, from round figures for a 68000, which is slower at each instruction than the robot's 68331.
"""

import ctypes
import re
import subprocess
from pathlib import Path

import click
import numpy as np

import khepera
from tools.cases.boxes import Boxed
from tools.cases.robots import MODELS, NO_MAP, first_option
from tools.jobs import gather, new_file
from tools.manual import Rows, table
from tools.scores.cells import success_and_sct

HERTZ = 25e6
_CYCLES = {"mul": 70, "div": 160, "movem": 90, "as": 24, "ls": 24}  # by the start of the mnemonic
_OTHER_CYCLES = 12  # An operation on registers takes 4 to 8, and one on a long word in memory 12 to 20.
_COUNTED_STEPS = 300

_LIBRARY = """
#include "policy.h"
int state_size(void) { return sizeof(khepera_state); }
void start(khepera_state *state) { khepera_start(state); }
int step(khepera_state *state, int *proximity, int *light, long *speeds) {
    return khepera_step(state, proximity, light, speeds);
}
"""
_REPLAY = """
int step(void *, const int *, const int *, long *);
void start(void *);
static const int rows[][2 + 2 * %(ring)d] = {%(rows)s};
static double state[1000];
void *memcpy(char *to, const char *from, unsigned long size) { while (size--) to[size] = from[size]; return to; }
void _start(void) {
    start(state);
    for (unsigned row = 0; row < sizeof rows / sizeof *rows; row++) {
        long speeds[2] = {rows[row][0], rows[row][1]};
        step(state, rows[row] + 2, rows[row] + 2 + %(ring)d, speeds);
    }
    __asm__ volatile("moveq #1,%%d0; moveq #0,%%d1; trap #0");  /* Linux's exit(0) */
}
"""


class Compiled(khepera.Agent):
    """Drives by the header, compiled for this computer."""

    library: ctypes.CDLL

    def initial_state(self, count: int) -> dict[str, np.ndarray]:
        states = np.zeros((count, self.library.state_size()), np.uint8)
        for state in states:
            self.library.start(state.ctypes)
        return {"c": states}

    def act(self, observations: khepera.Observations, state: dict[str, np.ndarray]) -> np.ndarray:
        speeds = observations.speeds.astype(ctypes.c_long)
        for arrays in zip(state["c"], observations.proximity, observations.light, speeds, strict=True):
            self.library.step(*(array.ctypes for array in arrays))
        return speeds


def costs(folder: Path, log: khepera.Log) -> tuple[int, np.ndarray]:
    """The bytes of code and tables, and each step's (instructions, cycles)."""
    ring = log.dialect.ring
    rows = np.hstack([log.last_speeds, log.proximity[:, :ring], log.light[:, :ring]])[:_COUNTED_STEPS]
    listed = ",".join("{" + ",".join(map(str, row)) + "}" for row in rows.tolist())
    (folder / "replay.c").write_text(_REPLAY % {"ring": ring, "rows": listed})
    compiler = ["m68k-linux-gnu-gcc", "-mcpu=cpu32", "-msoft-float", "-O2", "-ffreestanding", "-fno-pic"]
    subprocess.run([*compiler, "-c", "library.c"], cwd=folder, check=True)
    subprocess.run([*compiler, "-nostdlib", "-static", "replay.c", "library.o"], cwd=folder, check=True)
    size = int(subprocess.check_output(["m68k-linux-gnu-size", folder / "library.o"]).splitlines()[1].split()[3])
    symbols = subprocess.check_output(["m68k-linux-gnu-nm", folder / "a.out"], text=True).splitlines()
    entry = next(int(line.split()[0], 16) for line in symbols if line.endswith(" step"))

    # QEMU lists each block of instructions when it first meets it, and names it each time that it runs.
    blocks: dict[int, tuple[int, int]] = {}
    steps, block = [[0, 0]], None
    command = ["qemu-m68k", "-cpu", "m68020", "-d", "in_asm,exec,nochain", str(folder / "a.out")]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as qemu:
        for line in qemu.stderr or ():
            if line.startswith("Trace"):
                address, block = int(line.split("/")[1], 16), None
                if address == entry:
                    steps.append([0, 0])
                steps[-1][0] += blocks[address][0]
                steps[-1][1] += blocks[address][1]
            elif found := re.match(r"0x(\w+):\s+(\w+)", line):
                if block is None:
                    blocks[block := int(found[1], 16)] = 0, 0
                cycles = next((n for start, n in _CYCLES.items() if found[2].startswith(start)), _OTHER_CYCLES)
                blocks[block] = blocks[block][0] + 1, blocks[block][1] + cycles
    if qemu.returncode or len(steps) != len(rows) + 1:
        raise click.ClickException(f"The replay ended after {len(steps) - 1} steps, with status {qemu.returncode}.")
    return size, np.array(steps[1:])


def _exported(robot: Boxed) -> dict[str, tuple]:
    log, folder = robot.record(4500), new_file()
    folder.mkdir()
    policy = khepera.train(log, settings=robot.settings(NO_MAP))
    khepera.export(policy, folder / "policy.h")
    (folder / "library.c").write_text(_LIBRARY)
    subprocess.run(["cc", "-O2", "-shared", "-fPIC", "library.c", "-o", "policy.so"], cwd=folder, check=True)
    Compiled.library = ctypes.CDLL(str(folder / "policy.so"))
    compiled = khepera.load_agent(Compiled, robot.settings())
    label = f"Khepera {'I' * int(robot.model[-1])}" + ", obeying a step late" * bool(robot.changes)
    return {label: (robot.score(policy, 200), robot.score(compiled, 200), *costs(folder, log))}


@table
@click.option("--logs", default=3, help="For each row.")
@first_option
def on_board(logs: int, first: int) -> Rows:
    """The reflexes in C. It needs a C compiler, and Debian's gcc-m68k-linux-gnu and qemu-user."""
    kinds = [*((model, None) for model in MODELS), (MODELS[1], {"wheels": {"delayed": True}})]
    robots = [Boxed(number, *kind) for kind in kinds for number in range(first, first + logs)]
    yield "robot", "on the host", "in C", "size", "most instructions in a step", "estimated time"
    for label, results in gather(_exported, robots).items():
        host, compiled, sizes, steps = zip(*results, strict=True)
        instructions, cycles = np.vstack(steps).max(axis=0)
        measures = f"{max(sizes) / 1000:.0f} kB", f"{instructions:,}", f"{1000 * cycles / HERTZ:.0f} ms"
        yield label, success_and_sct(host), success_and_sct(compiled), *measures
