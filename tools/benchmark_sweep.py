"""Times a sweep of 20 settings by 5 seeds of the paper's method, and one run of it alone for scale.

python tools/benchmark_sweep.py [PROCESSES]
"""

import os
import subprocess
import sys
import tempfile

SIZES = ["--steps", "45000", "--trials", "200"]
DISCOUNTS = ["--vary", "paper.discount=0.8,0.9,0.95,0.98"]
SWEEPS = {
    "that share their maps": "paper.radial_width=0.3,0.4,0.5,0.6,0.7",
    "with maps of their own": "paper.light_scale=0.3,0.4,0.5,0.6,0.7",
}


def timed(*arguments: str) -> tuple[float, float]:
    """Seconds by the clock, and seconds of processor time in the command and its workers."""
    with tempfile.TemporaryDirectory() as folder:
        before = os.times()
        command = [sys.executable, "-m", "khepera", "compare", "paper", *arguments]
        subprocess.run(command, cwd=folder, check=True, capture_output=True)
        after = os.times()
    used = after.children_user + after.children_system - before.children_user - before.children_system
    return after.elapsed - before.elapsed, used


if __name__ == "__main__":
    processes = sys.argv[1] if len(sys.argv) > 1 else "2"
    one = ["--vary", "paper.discount=0.95", "--seeds", "1"]
    timed(*one, "--steps", "700")  # Compiles the kernels.
    _, alone = timed(*one, *SIZES)
    for kind, varied in SWEEPS.items():
        elapsed, used = timed(*DISCOUNTS, "--vary", varied, *SIZES, "--seeds", "5", "--processes", processes)
        print(f"100 runs {kind}, in {processes} processes: {elapsed:.1f} s by the clock.")
        print(f"  {used:.1f} s of processor time, {used / alone:.1f} times the {alone:.1f} s of one run alone.")
