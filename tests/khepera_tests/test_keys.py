"""Keys from a real terminal or console, and from a pipe."""

import contextlib
import os
import subprocess

import numpy as np
import pytest
from helpers import COMMAND, WINDOWS, command, in_memory, posix_only, python, running, unpaced, wait_until, wired

import khepera
from khepera.runtime.keyboard import keyboard

# It types into its own console: à, then q, the left arrow, Shift alone, and a space.
TYPIST = """
import ctypes, msvcrt, struct, sys
from khepera.runtime.keyboard import keyboard
sys.stdin = open("CONIN$", "r+b", buffering=0)
def press(code, character):
    for down in (1, 0):
        record = struct.pack("H2xiHHHHI", 1, down, 1, code, 0, ord(character), 0)
        console = ctypes.c_void_p(msvcrt.get_osfhandle(sys.stdin.fileno()))
        assert ctypes.windll.kernel32.WriteConsoleInputW(console, record, 1, ctypes.byref(ctypes.c_uint32()))
with keyboard() as keys:
    before = keys()
    press(0x30, "\\xe0")
    alone = keys()
    for key in (0x51, "q"), (0x25, "\\0"), (0x10, "\\0"), (0x20, " "):
        press(*key)
    print(ascii([before, alone, keys(), keys()]))
"""


@pytest.mark.skipif(not WINDOWS, reason="needs a Windows console")
def test_an_accented_letter_is_no_arrow_and_holds_nothing_up():
    with python(TYPIST) as process:
        assert process.communicate(timeout=60) == (ascii(["", "à", "qa ", ""]) + "\n", "")


@posix_only
def test_a_terminal_gives_arrows_as_letters(monkeypatch):
    person, terminal = os.openpty()
    with open(person, "wb", buffering=0) as typed, open(terminal) as stdin:
        monkeypatch.setattr("sys.stdin", stdin)
        with keyboard() as keys:
            assert keys() == ""
            typed.write(b"q\x1b[D\x1bOA ")
            seen = []
            wait_until(lambda: seen.extend(keys()) or len(seen) >= 4)
    assert seen == list("qaw ")


def test_a_pipe_gives_one_key_a_step_never_waits_and_ends_with_q(monkeypatch):
    reading, writing = os.pipe()
    with open(reading) as stdin:
        monkeypatch.setattr("sys.stdin", stdin)
        with keyboard(from_pipe=True) as keys:
            assert keys() == ""
            os.write(writing, b"wd")
            assert [keys() for _ in range(3)] == ["w", "d", ""]
            os.close(writing)
            assert keys() == "q"


def test_teleop_starts_while_its_pipe_is_still_empty(server):
    with running(COMMAND, "teleop", "--port", server.port, stderr=subprocess.DEVNULL) as process:
        wait_until(lambda: server.emulator.heard.count(b"O") > 8, 60)
        process.stdin.write("d" * 10 + "\n")
        wait_until(lambda: server.emulator.moving)
        process.stdin.write("q\n")
        assert process.wait(20) == 0 and not server.emulator.moving


def test_teleop_ends_when_its_input_is_the_null_device():
    command("teleop", "--port", "sim://corner")


class Standing(khepera.Controller):
    def act(self, observation):
        return 0, 0


SPOTS = {"A": (560, 470, 0.3), "B": (35, 300, 3.1), "C": (300, 35, 0)}


@pytest.mark.parametrize(
    ("doings", "expected"),
    [
        ("_B1C2_", {"1": "B alone", "2": "C"}),
        ("_1q", {"1": "A"}),
        ("_1B_", {"1": "A"}),
        ("_B1_", {"1": "B"}),
        ("_B1q", {"1": "B alone"}),
        ("_B1A2C_", {"1": "B alone", "2": "A alone"}),
        (["1q"], {"1": "A"}),
        (["1_", "B", "_"], {"1": "A"}),
        ("_1!", {"1": "A"}),
    ],
)
def test_a_place_stays_where_its_key_was_pressed(tmp_path, doings, expected):
    """A letter carries the robot to that spot, _ is the space bar, and ! is Ctrl-C."""
    wire, script, spots = wired(), iter(["A", "", "", "", *doings, "", "", "q"]), {}
    world = wire.emulator.world

    def keys():
        if (doing := next(script)) == "!":
            raise KeyboardInterrupt
        if doing in SPOTS:
            world.bodies[["x", "y", "heading"]] = SPOTS[doing]
            world.sense()
            spots[doing] = np.hstack([world.proximity[0], world.light[0]])
        return "" if doing in SPOTS else doing.replace("_", " ")

    with contextlib.suppress(KeyboardInterrupt):
        khepera.drive(Standing(), unpaced(in_memory(wire), keys=keys), log=tmp_path / "log")
    log = khepera.load_log(tmp_path / "log")
    readings, stretches = np.hstack([log.proximity, log.light]), log.pauses.cumsum()

    def where(row):
        together = readings[stretches == stretches[row]]
        (spot,) = {min(spots, key=lambda name: np.abs(spots[name] - one).sum()) for one in together}
        return spot + " alone" * (len(together) == 1)

    assert {name: where(row) for row, name in log.places.items()} == expected
    assert khepera.replay(tmp_path / "log").steps == len(log)
