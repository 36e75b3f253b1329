"""What only Windows does to a program. `make test-windows` runs these under Wine."""

import contextlib
import ctypes
import os
import struct
import subprocess
import time

import pytest
import serial
from helpers import COMMAND, WINDOWS, command, on_either, on_pty, on_tcp, python, record, running, unpaced, wait_until

import khepera
from khepera.errors import PortBusy, PortError
from khepera.robot.stopping import guard_process
from khepera.runtime import timing

pytestmark = pytest.mark.skipif(not WINDOWS, reason="needs Windows")

if WINDOWS:
    import _winapi

    kernel = ctypes.windll.kernel32

KILL_ON_CLOSE, BREAKAWAY_OK, SILENT_BREAKAWAY_OK = 0x2000, 0x800, 0x1000
DRIVER = """
import sys, khepera
input()
robot = khepera.Khepera(sys.argv[1])
robot.set_speeds(-5, 5)
print(robot._guard._process.pid, flush=True)
input()
"""


def start_driving(process):
    """Returns a handle of the guard."""
    process.stdin.write("\n")
    return _winapi.OpenProcess(_winapi.PROCESS_ALL_ACCESS, False, int(process.stdout.readline()))


def has_ended(handle, seconds=20):
    return _winapi.WaitForSingleObject(handle, int(seconds * 1000)) == _winapi.WAIT_OBJECT_0


def tree_of(root):
    """As `taskkill /T` finds it, which Wine lacks."""
    snapshot, parents = kernel.CreateToolhelp32Snapshot(2, 0), {}
    entry = (ctypes.c_uint32 * 142)(568)  # PROCESSENTRY32W
    while (kernel.Process32NextW if parents else kernel.Process32FirstW)(snapshot, entry):
        parents[entry[2]] = entry[8]
    tree = [root]
    for parent in tree:
        tree += [pid for pid in parents if parents[pid] == parent and pid not in tree]
    assert parents[root] == os.getpid()
    return tree


@contextlib.contextmanager
def job_around(process, limits):
    """Closing it kills all that is in it, as the stop button of an editor does."""
    job = kernel.CreateJobObjectW(None, None)
    assert kernel.SetInformationJobObject(job, 9, struct.pack("16xI124x", KILL_ON_CLOSE | limits), 144)
    assert kernel.AssignProcessToJobObject(job, int(process._handle))
    yield
    kernel.CloseHandle(job)


@on_either
def test_killing_the_process_tree_stops_the_wheels(serve, tmp_path):
    with serve() as server, running(COMMAND, "collect", "--port", server.port, "--out", tmp_path / "log") as process:
        wait_until(lambda: server.emulator.moving, 60)
        for pid in reversed(tree_of(process.pid)):  # The youngest first, so that a guard among them has no chance.
            with contextlib.suppress(OSError):
                os.kill(pid, 9)
        process.wait(20)
        wait_until(lambda: not server.emulator.moving, 5)


@pytest.mark.parametrize(
    ("serve", "jobs"),
    [(on_tcp, [0]), (on_pty, [0]), (on_tcp, [BREAKAWAY_OK]), (on_tcp, [0, BREAKAWAY_OK | SILENT_BREAKAWAY_OK])],
    ids=["tcp", "serial", "one that may be left", "one that may be left, in one that may not"],
)
def test_closing_a_job_stops_the_wheels(serve, jobs):
    with serve() as server, python(DRIVER, server.port) as process:
        with contextlib.ExitStack() as editor:
            for limits in jobs:
                editor.enter_context(job_around(process, limits))
            guard = start_driving(process)
            assert server.emulator.moving
        process.wait(20)
        assert has_ended(guard) and not server.emulator.moving


def test_the_guard_of_a_suspended_driver_stops_the_wheels():
    with on_pty() as server, python(DRIVER, server.port) as process:
        start_driving(process)
        ctypes.windll.ntdll.NtSuspendProcess(int(process._handle))
        wait_until(lambda: not server.emulator.moving, 5)


def test_the_guard_lets_go_of_a_com_port_on_which_nothing_answers():
    with on_pty() as server, python(DRIVER, server.port) as process:
        guard = start_driving(process)
        server.emulator.tamper = lambda line, reply: b""
        server.emulator.heard.clear()
        process.kill()
        assert has_ended(guard) and _winapi.GetExitCodeProcess(guard) == 0
        assert server.emulator.heard.count(b"D,0,0") > 2 and not server.emulator.moving


def test_a_write_that_never_completes_is_given_up():
    """A pipe that nobody reads stands in for an adapter that hangs."""
    from asyncio.windows_utils import pipe

    unread, stuck = pipe(bufsize=1)
    stream = guard_process.SharedHandle(os.getpid(), stuck)
    with pytest.raises(BlockingIOError):
        stream.write(bytes(1 << 16))
    _winapi.CloseHandle(unread)


def test_stop_on_a_port_that_another_program_holds_says_to_lift_the_robot(monkeypatch):
    def refuse(port):  # Wine's COM ports are not exclusive.
        raise serial.SerialException(f"could not open port {port.port!r}: {ctypes.WinError(5)!r}")

    monkeypatch.setattr(serial.Serial, "open", refuse)
    with pytest.raises(PortBusy, match=r"Another program holds.*lift it") as refusal:
        khepera.stop("COM199")
    assert "khepera stop" not in str(refusal.value)


def test_a_port_that_cannot_be_configured_gets_advice():
    with pytest.raises(PortError, match=r"cannot set up NUL.*doctor"):
        khepera.Khepera("NUL")


def test_a_line_is_measured_more_finely_than_the_system_clock_ticks(monkeypatch):
    monkeypatch.setattr(time, "monotonic", lambda: 0.0)
    with on_tcp({"line": {"latency": 0.002}}) as server, khepera.Khepera(server.port) as robot:
        assert timing.measure(robot).exchange >= 0.002


def test_emulate_serves_on_tcp_unasked():
    with khepera.emulate() as server, khepera.Khepera(server.port) as robot:
        assert server.port.startswith("socket://") and robot.versions()


def test_a_name_outside_the_code_page_and_a_closed_pipe_give_no_traceback(tmp_path):
    khepera.export(log := record(tmp_path / "log", 4), tmp_path / "table.csv")
    assert "\\u0141" in command("import", tmp_path / "table.csv", "--out", tmp_path / "Łódź.log").stdout
    reading, closed = os.pipe()
    os.close(reading)
    result = subprocess.run([COMMAND, "info", log], stdout=closed, stderr=subprocess.PIPE, timeout=60)
    assert (result.returncode, result.stderr) == (1, b"")


def test_learning_goes_on_while_a_viewer_has_the_policy_open(tmp_path):
    def view(steps, policy):
        if steps == 500:
            wait_until(out.exists)
            viewer.enter_context(out.open("rb"))
        elif steps == 1000:
            viewer.close()

    out, viewer = tmp_path / "lamp.policy", contextlib.ExitStack()
    khepera.learn("q-table", unpaced("sim://corner"), out, steps=1100, on_snapshot=view)
    assert khepera.load_policy(out).metadata.report.transitions == 1100 and list(tmp_path.glob("*.policy")) == [out]


class Generous:
    def place(self, start, trial, trials):
        return True

    def judge(self, summary):
        return "arrived"


def test_trials_go_on_while_a_spreadsheet_has_the_table_open(tmp_path):
    def arrivals(rounds):
        port = unpaced("sim://corner")
        return khepera.trials(["hand-written"], port, tmp_path, Generous(), starts=1, rounds=rounds, steps=3)[0].arrived

    assert arrivals(1) == 1
    with (table := tmp_path / "results.csv").open():
        assert arrivals(3) == 3 and "hand-written,1," in table.read_text()
    assert arrivals(3) == 3 and "hand-written,3," in table.read_text()
