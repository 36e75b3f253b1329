import itertools
import time
from types import SimpleNamespace

import numpy as np
import pytest
from helpers import WINDOWS, command, in_memory, on_either, on_pty, on_tcp, posix_only, unpaced, wired

import khepera
from khepera.errors import MismatchError, ReplyError, RobotError
from khepera.runtime import robot_io

FAULTS = ["drop", "cut", "double", "late", "garble", "noise", "backlog"]


class Witness(khepera.Controller):
    """Spins, and checks each reading against what the robot's sensors hold at that moment."""

    def __init__(self, world):
        self.world = world

    def act(self, observation):
        assert list(observation.proximity) == self.world.proximity[0].tolist()
        assert list(observation.light) == self.world.light[0].tolist()
        return -3, 3


@pytest.fixture
def virtual_time(monkeypatch):
    """For a line in memory. Time passes only while the driver waits, so a busy computer changes nothing."""
    naps = [0.0]
    clock = SimpleNamespace(perf_counter=lambda: naps[-1], sleep=lambda seconds: naps.append(naps[-1] + seconds))
    for module in (
        "robot.link",
        "robot.conversation",
        "robot.handshake",
        "runtime.robot_io",
        "ports.memory",
        "sim.wire",
    ):
        monkeypatch.setattr(f"khepera.{module}.time", clock)


def witness(port, wire, timeout, log):
    summary = khepera.drive(Witness(wire.emulator.world), unpaced(port, timeout=timeout), steps=150, log=log)
    assert summary.steps == khepera.replay(log).steps == 150
    return khepera.load_log(log).gaps.sum()


@pytest.mark.parametrize("fault", FAULTS)
def test_no_stale_or_malformed_reading_gets_through(tmp_path, fault, virtual_time):
    wire = wired({"line": {"fault_rate": 0.05, "faults": [fault], "lateness": 0.03}}, model="khepera2")
    assert 5 < witness(in_memory(wire), wire, 0.02, tmp_path / "log") <= 2 * wire.faults.total()


@pytest.mark.parametrize(("serve", "model"), [(on_pty, "khepera2"), (on_tcp, "khepera3")])
def test_nor_through_a_real_port_with_every_fault(tmp_path, serve, model):
    with serve({"line": {"fault_rate": 0.05, "faults": FAULTS, "lateness": 0.03}}, model=model) as server:
        assert 5 < witness(server.port, server.wire, 0.02, tmp_path / "log") <= 2 * server.wire.faults.total()


def test_an_echo_costs_nothing():
    with on_tcp({"line": {"echo": True}}) as server:
        assert khepera.drive(Witness(server.emulator.world), unpaced(server.port), steps=50).line_faults == 0


def test_a_run_on_a_bad_line_replays_exactly(policy, tmp_path, virtual_time):
    settings = khepera.load_settings({"line": {"fault_rate": 0.15, "lateness": 0.003}, "tether": False})
    connection = unpaced("sim://posts", timeout=0.001)
    khepera.run(policy, connection, steps=400, keep_going=True, log=tmp_path / "log", settings=settings)
    result = khepera.replay(tmp_path / "log", policy)
    assert result.own_policy and result.agreed == result.compared > 350


def restart_at(server, *steps):
    emulator, count = server.emulator, itertools.count()
    emulator.tamper = lambda line, reply: (
        emulator.firmware.restart() if line == b"O" and next(count) in steps else reply
    )


def test_one_banner_is_a_gap(server, tmp_path):
    restart_at(server, 20)
    khepera.collect(unpaced(server.port), tmp_path / "log", steps=40, seed=0)
    assert (tmp_path / "log").read_text().count('"gap":"restart"') == 1


def test_repeated_banners_are_a_flat_battery(server, tmp_path):
    restart_at(server, 20, 50, 80)
    with pytest.raises(RobotError, match="battery is flat"):
        khepera.collect(unpaced(server.port), tmp_path / "log", steps=200, seed=0)
    assert len(khepera.load_log(tmp_path / "log")) > 60 and not server.emulator.moving


def test_a_blind_robot_stands_still_and_gives_up_with_its_log(tmp_path, virtual_time):
    wire = wired()
    emulator, blind_speeds = wire.emulator, []

    def go_silent(line, reply):
        if len(emulator.poses) < 20:
            return reply
        blind_speeds.append(emulator.moving)
        return b""

    emulator.tamper = go_silent
    with pytest.raises(ReplyError, match="Gave up after 10 s"):
        khepera.collect(unpaced(in_memory(wire)), tmp_path / "log", seed=0)
    assert not any(blind_speeds[3:]) and len(khepera.load_log(tmp_path / "log")) >= 15


def test_a_robot_that_never_confirms_its_speeds_is_given_up(server, tmp_path, monkeypatch):
    monkeypatch.setattr(robot_io, "BLIND_SECONDS", 0.3)
    server.emulator.tamper = lambda line, reply: b"z\r\n" if line[:1] == b"D" and line != b"D,0,0" else reply
    with pytest.raises(ReplyError, match="Gave up"):
        khepera.collect(unpaced(server.port), tmp_path / "log", steps=10**6, seed=0)
    assert not server.emulator.moving


@on_either
def test_an_adapter_that_vanishes_and_returns(tmp_path, serve):
    if WINDOWS and serve is on_pty:
        pytest.skip("Wine's COM port cannot be unplugged")

    class UntilBack(khepera.Controller):
        unplugged = False

        def act(self, observation):
            self.outcome = "back" if self.unplugged and observation.gap and not server.wire.unplugged else ""
            if server.emulator.moving and not self.unplugged:  # Not by the clock, since starting may take any time.
                server.wire._started, self.unplugged = time.perf_counter() - 1000, True
            return -3, 3

    with serve({"line": {"unplug_every": 1000, "unplug_for": 0.6}}) as server:
        assert khepera.drive(UntilBack(), server.port, steps=100, log=tmp_path / "log").outcome == "back"
    gap = "port" if serve is on_pty else "line"  # A server that has lost its adapter falls silent.
    assert f'"gap":"{gap}"' in (tmp_path / "log").read_text() and not server.emulator.moving


@posix_only
def test_9600_baud_gets_a_period_that_holds_and_no_policy_of_another(policy, tmp_path):
    with on_pty({"line": {"baud": 9600}}) as server:
        with pytest.raises(MismatchError, match=r"needs a period of 100 ms.*38400"):
            khepera.run(policy, server.port)
        assert all(line == b"D,0,0" for line in server.emulator.heard if line.startswith(b"D"))
        result = command("collect", "--port", server.port, "--out", tmp_path / "log", "--steps", 5)
    log = khepera.load_log(tmp_path / "log")
    assert log.header.period > 0.1 and log.header.robot.baud == 9600 and log.counters is None
    assert "so the period is" in result.stderr and "Timing: mean period" in result.stdout


def test_a_policy_runs_at_the_period_of_its_log(tmp_path):
    slow = khepera.load_settings({"period": 0.125})
    khepera.collect(unpaced("sim://corner"), tmp_path / "log", seed=0, settings=slow)
    policy = khepera.train(tmp_path / "log")
    assert khepera.run(policy, "sim://corner", steps=2).timing.period == 0.125
    assert khepera.evaluate(policy, "posts").success > 0.95


def test_the_trace_has_every_byte_of_a_failed_handshake(server, tmp_path):
    server.emulator.tamper = lambda line, reply: b"\xfe?\r\n"
    command("doctor", "--port", server.port, "--baud", 9600, "--trace", tmp_path / "trace", expect=1)
    events = [line.split(" ", 2) for line in (tmp_path / "trace").read_text().splitlines()]
    assert (np.diff([float(event[0]) for event in events]) >= 0).all()
    assert sum(event[1:] == ["sent", r"b'B\n'"] for event in events) == len(server.emulator.heard)
    assert sum(event[2].count(r"\xfe") for event in events if event[1] == "got") == len(server.emulator.heard)
