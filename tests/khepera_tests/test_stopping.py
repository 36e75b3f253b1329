"""Every way out stops the wheels. How soon is measured by `python -m tools stops`."""

import contextlib
import os
import select
import shutil
import signal
import sys
import time
from pathlib import Path

import pytest
from helpers import (
    COMMAND,
    command,
    in_memory,
    on_either,
    on_pty,
    on_tcp,
    posix_only,
    press_ctrl_c,
    running,
    unpaced,
    wait_until,
    wired,
)

import khepera
from khepera.errors import RobotError, StopRequested

LIBRARY_USER = """
import sys, khepera
robot = khepera.Khepera(sys.argv[1])
robot.set_speeds(-5, 5)
print("answered", flush=True)
sys.stdin.read()
"""


@contextlib.contextmanager
def moving(server, *arguments, **options):
    with running(*arguments, **options) as process:
        wait_until(lambda: server.emulator.moving)
        yield process


def collecting(server, log, **options):
    return moving(server, COMMAND, "collect", "--port", server.port, "--out", log, **options)


def children(process):
    return [
        int(pid) for path in Path(f"/proc/{process.pid}/task").glob("*/children") for pid in path.read_text().split()
    ]


def is_running(pid):
    with contextlib.suppress(FileNotFoundError, ProcessLookupError):
        return Path(f"/proc/{pid}/stat").read_text().split()[2] != "Z"
    return False


def assert_stays_stopped(server):
    wait_until(lambda: not server.emulator.moving, 5)
    time.sleep(0.3)
    assert not server.emulator.moving


def send(process, name):
    if name == "INT":
        press_ctrl_c(process)
    elif name == "KILL" and sys.platform == "win32":
        process.kill()
    else:
        os.killpg(process.pid, getattr(signal, f"SIG{name}"))


@pytest.mark.parametrize(
    "signals", ["INT", "KILL", *(pytest.param(name, marks=posix_only) for name in ("INT INT", "TERM", "HUP", "QUIT"))]
)
def test_a_signal_stops_the_robot_and_leaves_a_whole_log(server, tmp_path, signals):
    with collecting(server, tmp_path / "log") as process:
        wait_until(lambda: len(server.emulator.poses) > 4)
        guards = children(process) if sys.platform == "linux" else []
        for name in signals.split():
            send(process, name)
        wait_until(lambda: not server.emulator.moving, 5)
        assert process.wait(20) != 0 and "Traceback" not in process.stderr.read()
    wait_until(lambda: not any(map(is_running, guards)))
    assert not server.emulator.moving
    commands = sum(line.startswith(b"D") and line != b"D,0,0" for line in server.emulator.heard)
    assert len(khepera.load_log(shutil.copy(tmp_path / "log", tmp_path / "copy"))) >= commands - 1


@posix_only
@pytest.mark.parametrize("name", ["SIGTSTP", "SIGSTOP"])
def test_a_suspended_run_stops_then_goes_on_with_a_gap(server, tmp_path, name):
    with collecting(server, tmp_path / "log") as process:
        os.killpg(process.pid, getattr(signal, name))
        assert_stays_stopped(server)
        server.emulator.heard.clear()
        os.killpg(process.pid, signal.SIGCONT)
        wait_until(lambda: server.emulator.moving)
        first_move = next(at for at, line in enumerate(server.emulator.heard) if line[:1] == b"D" and line != b"D,0,0")
        assert b"N" in server.emulator.heard[:first_move]
        wait_until(lambda: khepera.load_log(tmp_path / "log").gaps.any())


@pytest.mark.parametrize(("serve", "model"), [(on_pty, "khepera1"), (on_tcp, "khepera1"), (on_pty, "khepera3")])
def test_the_guard_ends_a_half_sent_line_and_repeats_until_answered(serve, model):
    with serve(model=model) as server:
        with moving(server, sys.executable, "-c", LIBRARY_USER, server.port) as process:
            process.stdout.readline()  # Left unread, the driver's own answer would count as one of the guard's two.
            silences = iter([b""] * 4)
            server.emulator.tamper = lambda line, reply: next(silences, reply)
            server.emulator.split(b"D,9")
            server.emulator.heard.clear()
            send(process, "KILL")
            assert_stays_stopped(server)
        stop = server.emulator.dialect.stop.line.strip()
        wait_until(lambda: len(server.emulator.heard) >= 6 and server.emulator.heard[-1] == stop)
        assert set(server.emulator.heard[1:]) == {stop, *([b"A,2", b"E"] if model == "khepera3" else [])}


def test_a_library_user_may_sleep_while_driving_and_forget_to_close(server):
    with moving(server, sys.executable, "-c", LIBRARY_USER, server.port) as process:
        time.sleep(0.7)
        assert server.emulator.moving
        process.stdin.close()
        assert process.wait(20) == 0
    assert not server.emulator.moving


class Hanging(khepera.Controller):
    def __init__(self, server):
        self.server, self.steps = server, 0

    def act(self, observation):
        self.steps += 1
        if self.steps == 3:
            wait_until(lambda: not self.server.emulator.moving, 5)
            return 7, 7
        return -3, 3


@on_either
def test_a_hung_controller_is_overruled_and_its_late_command_dropped(serve, tmp_path):
    with serve() as server:
        khepera.drive(Hanging(server), unpaced(server.port), steps=5, log=tmp_path / "log")
    log = khepera.load_log(tmp_path / "log")
    assert b"D,7,7" not in server.emulator.heard
    assert log.overrides.tolist() == [False, False, True, False, False] and log.gaps[3]


@posix_only
def test_a_stalled_disk_does_not_leave_the_wheels_running(server, tmp_path):
    os.mkfifo(tmp_path / "log")
    unread = os.open(tmp_path / "log", os.O_RDONLY | os.O_NONBLOCK)
    full = os.open(tmp_path / "log", os.O_WRONLY | os.O_NONBLOCK)
    with moving(server, COMMAND, "collect", "--port", server.port, "--out", tmp_path / "log", "--unpaced"):
        wait_until(lambda: not select.select([], [full], [], 0)[1])  # The explorer may also stand of its own accord.
        assert_stays_stopped(server)
    os.close(unread)
    os.close(full)


@posix_only
def test_a_full_disk_stops_the_robot_and_keeps_the_steps(server, tmp_path):
    import resource

    def small_disk():
        resource.setrlimit(resource.RLIMIT_FSIZE, (5000, 5000))

    with collecting(server, tmp_path / "log", preexec_fn=small_disk) as process:
        assert process.wait(20) == 1 and "steps so far are saved" in process.stderr.read()
    assert not server.emulator.moving and len(khepera.load_log(tmp_path / "log")) > 3


@posix_only
@pytest.mark.parametrize("output", ["stdout", "stderr"])
def test_a_closed_pipe_ends_the_run(server, tmp_path, output):
    with collecting(server, tmp_path / "log") as process:
        getattr(process, output).close()
        process.wait(10)
    assert not server.emulator.moving


@pytest.mark.skipif(sys.platform != "linux", reason="finds the guard through /proc")
def test_a_run_does_not_go_on_without_its_guard(server, tmp_path):
    with collecting(server, tmp_path / "log") as process:
        os.kill(*children(process), signal.SIGKILL)
        assert process.wait(10) == 1 and "guard" in process.stderr.read()
    assert not server.emulator.moving


def test_the_guard_says_nothing_over_a_healthy_slow_loop(server, tmp_path):
    settings = khepera.load_settings({"period": 0.6})
    khepera.collect(
        khepera.Connection(server.port, trace=tmp_path / "trace"), tmp_path / "log", steps=3, settings=settings
    )
    assert "guard" not in (tmp_path / "trace").read_text()


def test_stop_on_its_own(server):
    server.emulator.receive(b"D,9,9\n")
    command("stop", "--port", server.port)
    assert not server.emulator.moving


@on_either
def test_stop_ends_another_khepera(tmp_path, serve):
    with serve() as server, collecting(server, tmp_path / "log") as process:
        assert "told to end" in command("stop", "--port", server.port).stdout
        assert process.wait(10) == 0 and "khepera stop" in process.stdout.read()
        assert not server.emulator.moving


class Ram(khepera.Controller):
    def act(self, observation):
        return 10, 10


@pytest.mark.parametrize("model", ["khepera1", "khepera2"])
def test_a_robot_that_pushes_backs_off_and_the_log_says_so(tmp_path, model):
    wire = wired(model=model)
    summary = khepera.drive(Ram(), unpaced(in_memory(wire)), steps=1000, log=tmp_path / "log")
    assert summary.outcome == "finished" and summary.escapes >= 5
    assert "1" * 30 not in "".join(str(int(touched)) for touched in wire.emulator.touches)
    assert '"override":"stuck"' in (tmp_path / "log").read_text()


@pytest.mark.parametrize("letter", [b"N", b"H"])
def test_only_repeated_failure_to_get_free_ends_the_run(server, tmp_path, letter):
    pinned = {b"N": b"n,0,900,1023,1023,900,0,0,0\r\n", b"H": b"h,5,5\r\n"}[letter]
    server.emulator.tamper = lambda line, reply: pinned if line == letter else reply
    with pytest.raises(RobotError, match="stuck"):
        khepera.collect(unpaced(server.port), tmp_path / "log", steps=1000, seed=0)
    assert khepera.load_log(tmp_path / "log").overrides.sum() == 4 * 11 and not server.emulator.moving


# Only a turn tells it from a wall. With seed 1 the robot turns to and fro at first, and so backs off once.
@pytest.mark.parametrize(("seed", "most_escapes"), [(0, 0), (1, 1)])
def test_one_sensor_stuck_high_is_no_wall(server, tmp_path, seed, most_escapes):
    def stuck(line, reply):
        return b",".join([*reply.split(b",")[:3], b"1023", *reply.split(b",")[4:]]) if line == b"N" else reply

    server.emulator.tamper = stuck
    summary = khepera.collect(unpaced(server.port), tmp_path / "log", steps=500, seed=seed)
    assert summary.escapes <= most_escapes and not khepera.load_log(tmp_path / "log").overrides[60:].any()
    assert "sensor 2" in summary.faults[0]


def test_stop_ends_a_paused_run(server):
    def keys():
        yield " "
        khepera.stop(server.port)
        yield from [""] * 100

    assert "khepera stop" in khepera.drive(Ram(), unpaced(server.port, keys=keys().__next__)).outcome


def test_a_stop_request_outlasts_a_reconnection(server):
    with khepera.Khepera(server.port) as robot:
        khepera.stop(server.port)
        robot.reconnect()
        with pytest.raises(StopRequested):
            robot.set_speeds(5, 5)
