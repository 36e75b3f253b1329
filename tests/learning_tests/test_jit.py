import os
import runpy
import signal
import subprocess
import sys

import numpy as np
import pytest

from learning.fingerprints import fingerprint
from learning.jit import kernel

PROJECT = {
    "constants.py": "GAIN = 2\nSTART = 1\n",
    "parts.py": "import constants, learning.jit\n@learning.jit.inner\ndef scale(x):\n    return constants.GAIN * x",
    "script.py": """
import logging, pathlib, sys
import constants
from learning.jit import kernel
from parts import scale

for text in sys.argv[1:]:
    pathlib.Path(constants.__file__).write_text(text)

@kernel
def scaled(number):
    return scale(number)

@kernel
def start():
    return constants.START

logging.basicConfig(format="%(message)s")
logging.getLogger("learning.jit").setLevel(logging.INFO)
print(scaled(5), start())
""",
}
PARTS = """
import collections, enum, typing, numpy as np
from learning.jit import in_order, inner, kernel

TABLE = np.zeros(2000)
Span, Wheels = collections.namedtuple("Span", "low high"), collections.namedtuple("Wheels", "left right")

class Limits(typing.NamedTuple):
    least: float
    most: float

class Gear(enum.IntEnum):
    SLOW = 1

@inner
def part(number, shift=0):
    return Span(number + 1, TABLE[shift]).low * Gear.SLOW

@kernel
def whole(given, limits: Limits | None = None):
    return sum([part(number) for number in range(given[1].left)])
"""
KERNEL = """
import logging
from learning.jit import kernel

@kernel
def double(number):
    return 2 * number

logging.basicConfig(format="%(message)s, cached: %(cached)s")
logging.getLogger("learning.jit").setLevel(logging.INFO)
print(double(21))
"""
LIBRARY = """
import numpy as np, learning
from learning.states.blending import blend_rows
from learning.jit import kernel


def count(one, many):
    one.visits += 1
    many[1].visits += 2


records = np.zeros(2, [("visits", "i8")])
kernel(count)(records[0], records)
print(*records["visits"])

random = np.random.default_rng(0)
samples = random.random((60, 2))
trained = learning.train_map(samples, 2, 2)
print(*trained.units.ravel(), *trained.winners(samples), *blend_rows(samples, trained.units)[1][:, 0])
for chances in (random.dirichlet(np.full(12, 0.05), (12, 2)), np.eye(12)[random.integers(12, size=(12, 2))]):
    print(*learning.value_iteration(chances, random.normal(size=(12, 2)), 0.99).values)
"""


def run(*arguments, **environment):
    result = subprocess.run([sys.executable, *arguments], env=os.environ | environment, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    return result


def test_a_spoiled_cache_is_built_again(tmp_path):
    (script := tmp_path / "script.py").write_text(KERNEL)
    cache = {"NUMBA_CACHE_DIR": str(tmp_path / "cache")}
    assert run(script, **cache).stderr == "Compiling double, cached: True\n"
    for pattern in ("*.nbi", "*.nbc"):
        next(tmp_path.rglob(pattern)).write_bytes(b"")
        assert run(script, **cache).stdout == "42\n"
    assert run(script, **cache).stderr == ""


def test_a_cache_that_can_be_neither_read_nor_replaced_is_done_without(tmp_path):
    (script := tmp_path / "script.py").write_text(KERNEL)
    run(script, NUMBA_CACHE_DIR=str(tmp_path / "cache"))
    (index := next(tmp_path.rglob("*.nbi"))).unlink()
    index.mkdir()
    assert run(script, NUMBA_CACHE_DIR=str(tmp_path / "cache")).stdout == "42\n"


def test_a_kernel_that_fails_is_not_run_again():
    @kernel
    def count(tries):
        tries[0] += 1
        raise ValueError("its own")

    with pytest.raises(ValueError, match="its own"):
        count(tries := np.zeros(1))
    assert tries[0] == 1


def test_an_edit_in_any_file_renews_just_the_kernels_that_use_it(tmp_path):
    for name, text in PROJECT.items():
        (tmp_path / name).write_text(text)

    def outcome(*edit):
        result = run("-B", tmp_path / "script.py", *edit, NUMBA_CACHE_DIR=str(tmp_path / "cache"))
        return result.stdout.split(), result.stderr.split()[1::2]

    # The file changes after it has been imported, so this run must not store its old code as the new.
    assert outcome("GAIN = 3\nSTART = 1\n") == (["10", "1"], ["scaled", "start"])
    assert outcome() == (["15", "1"], ["scaled"])
    assert outcome() == (["15", "1"], [])


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("number + 1", "number + 2"),
        ("number + 1", "number - 1"),
        ("@inner", "@in_order"),
        ("shift=0", "shift=1"),
        ("zeros(2000)", "eye(2000, 1, -1000)[:, 0]"),
        ('"low high"', '"high low"'),
        ('"left right"', '"right left"'),
        ("least: float\n    most", "most: float\n    least"),
        ("SLOW = 1", "SLOW = 2"),
    ],
)
def test_the_fingerprint_follows_all_that_is_compiled_in(old, new):
    def fingerprint_of(source):
        exec(source, names := {"__name__": "parts"})
        return fingerprint(names["whole"], ((1, names["Wheels"](1, 2)),))

    assert fingerprint_of(PARTS) == fingerprint_of(f"UNUSED = 1\n{PARTS}") != fingerprint_of(PARTS.replace(old, new))


def test_kernels_give_the_same_as_plain_python(tmp_path, capsys):
    (script := tmp_path / "script.py").write_text(LIBRARY)
    runpy.run_path(script)
    compiled, plain = capsys.readouterr().out.split(), run(script, NUMBA_DISABLE_JIT="1").stdout.split()
    assert max(abs(float(one) - float(other)) for one, other in zip(compiled, plain, strict=True)) < 1e-4


@kernel
def _slow_pair(count):
    values = np.ones(2)
    for _ in range(count):
        values[0] = np.sin(values[0])
    return values, values


@pytest.mark.skipif(sys.platform == "win32", reason="needs a timer's signal")
def test_ctrl_c_inside_a_kernel_is_still_an_interrupt():
    _slow_pair(1)
    usual = signal.signal(signal.SIGVTALRM, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            signal.setitimer(signal.ITIMER_VIRTUAL, 0.005)
            while True:
                _slow_pair(3_000_000)
    finally:
        signal.signal(signal.SIGVTALRM, usual)
