"""The Khepera IV on the line: its server's quirks, its Linux console and its Bluetooth link."""

import contextlib
import os
import re
import subprocess
import sys
import time
from pathlib import Path

import pytest
from helpers import WatchedEmulator, command, in_memory, on_pty, on_tcp, posix_only, unpaced, wait_until, wired

import khepera
from khepera.errors import NoServer, RobotError
from khepera.robot.dialects import KHEPERA4

FOUR = {"model": "khepera4"}


@pytest.mark.parametrize(
    ("sent", "reply", "speeds"),
    [
        ([b"Banana\r"], b"b,B,5\r\n", (0, 0)),
        ([b"\n"], b"", (0, 0)),
        ([b"B\nD,9,9\n"], b"b,B,5\r\n", (0, 0)),
        ([b"D,l70,l70\n"], b"d\r\n", (0, 0)),
        ([b"D, 2.7,x\n"], b"d\r\n", (2, 0)),
        ([b"D,50000,9\n"], b"d\r\n", (-15536, 9)),
        ([b"D,30,40\n", b"D,0\n"], b"d\r\n", (0, 40)),
        ([b"D,30,40\n", b"D,,8\n"], b"d\r\n", (8, 40)),
        ([b"D,6", b"D,0,0\n"], b"d\r\n", (6, 0)),
        ([b"I,7,7\n", b"R\n"], b"r,0,0\r\n", (0, 0)),
        ([b"D,30,40\n", b"T\n", b"D,0,0\n"], b"", (30, 40)),
        *(([line + b"\n"], b"$\r\n", (0, 0)) for line in (b"Q", b"n", b"V", b"V,9", b"K,0,1", b"A,3")),
    ],
)
def test_the_emulated_server_has_the_real_ones_quirks(sent, reply, speeds):
    emulator = WatchedEmulator(**FOUR)
    assert [emulator.receive(line) for line in sent][-1] == reply
    assert emulator.speeds == pytest.approx(speeds)


def test_a_whole_session_sends_nothing_that_harms_the_server(tmp_path):
    with on_tcp({"line": {"fault_rate": 0.02, "lateness": 0.01}}, **FOUR) as server:
        checkup = khepera.doctor(unpaced(server.port, timeout=0.02), seconds=0.5)
        khepera.collect(unpaced(server.port, timeout=0.02), tmp_path / "log", steps=100, seed=0)
        khepera.stop(server.port)
    assert "Khepera IV, version B/5" in checkup.facts[0] and any("Battery" in fact for fact in checkup.facts)
    assert {line[:1].decode() for line in server.emulator.heard if line != b"A,2"} == set("BDENORV")
    assert khepera.load_log(tmp_path / "log").proximity.shape == (100, 12)


@pytest.mark.parametrize("left_behind", [b"A,0\n", b"D,300"])
def test_stop_is_not_fooled_by_an_acknowledgement(left_behind):
    with on_tcp(clock=time.monotonic, **FOUR) as server:
        server.emulator.receive(b"D,-100,100\n")
        server.emulator.receive(left_behind)
        assert khepera.stop(server.port) == "The robot is stopped."
        assert not server.emulator.moving and max(map(abs, server.emulator.measured_speeds())) <= KHEPERA4.still


def test_the_guard_is_not_fooled_either():
    code = "import sys, khepera; r = khepera.Khepera(sys.argv[1]); r.set_speeds(9, 9); r.set_speeds(0, 0)"
    with on_tcp(**FOUR) as server:
        with subprocess.Popen(
            [sys.executable, "-uc", f"{code}; print(); input()", server.port], stdin=-1, stdout=-1
        ) as process:
            process.stdout.readline()
            server.emulator.receive(b"A,0\n")
            server.emulator.receive(b"D,300")
            process.kill()
        wait_until(lambda: server.emulator.heard[-2:] == [b"E", b"D,0,0"] and not server.emulator.moving)


def test_a_low_battery_ends_the_run(tmp_path):
    wire = wired({"robot": {"volts": 6.55, "volts_per_hour": 20}}, **FOUR)
    with pytest.raises(RobotError, match="battery is low"):
        khepera.collect(unpaced(in_memory(wire)), tmp_path / "log", seed=0)
    assert not wire.emulator.moving and len(khepera.load_log(tmp_path / "log")) > 50


def test_a_console_may_double_the_carriage_return():
    wire = wired(**FOUR)
    wire.emulator.tamper = lambda line, reply: reply.replace(b"\n", b"\r\n")
    with khepera.Khepera(in_memory(wire)) as robot:
        assert len(robot.light()) == 12 and robot.line.faults == 0


def test_counters_can_only_be_zeroed():
    with pytest.raises(ValueError, match="only to 0"):
        KHEPERA4.set_counters(5, 0)


@pytest.mark.parametrize(
    ("console", "what"),
    [
        (b"B\r\nPassword: ", "login"),
        (b"\r\n\r\nLogin incorrect\r\nkhepera4_12 login: ", "login"),
        (b"B\r\n-sh: B: not found\r\nroot@khepera4_12:~# ", "shell"),
        (b"B\r\n\x1b[01;32muser@robot\x1b[00m:~$ ", "shell"),
    ],
)
def test_a_linux_console_is_named_and_hears_one_letter(console, what):
    with on_tcp(**FOUR) as server:
        server.emulator.tamper = lambda line, reply: console
        with pytest.raises(NoServer, match=f"Linux {what}.*kh4server"):
            khepera.doctor(server.port)
    assert server.emulator.heard == [b"B"]


@posix_only
def test_its_usb_port_is_tried_at_its_own_rate_first(monkeypatch, tmp_path):
    with on_pty({"line": {"baud": 115200}}, **FOUR) as server:
        adapter = type("Adapter", (), {"vid": 0x0403, "pid": 0x6015, "device": server.port})
        monkeypatch.setattr("serial.tools.list_ports.comports", lambda: [adapter])
        khepera.Khepera(server.port, trace=tmp_path / "trace").close()
    assert "baud 115200" in (trace := (tmp_path / "trace").read_text()) and trace.count("baud") == 1


def link_holders(device):
    found = []
    for path in Path("/proc").glob("[0-9]*/cmdline"):
        with contextlib.suppress(OSError):
            if path.read_bytes().endswith(b"bluetooth.py\0" + device.encode() + b"\0"):
                found += [fd for fd in (path.parent / "fd").iterdir() if os.readlink(fd).startswith(device)]
    return found


@pytest.mark.skipif(sys.platform != "linux", reason="finds the holder through /proc")
@pytest.mark.parametrize(
    ("name", "model", "holders"), [("rfcomm0", "khepera4", 1), ("ttyUSB0", "khepera4", 0), ("rfcomm0", "khepera3", 0)]
)
def test_a_bluetooth_link_is_held_open_until_the_robot_ends_it(tmp_path, name, model, holders):
    with on_pty(model=model) as server:
        (port := tmp_path / name).symlink_to(server.port)
        command("stop", "--port", port)
        khepera.Khepera(str(port)).close()
        assert len(link_holders(server.port)) == holders
    wait_until(lambda: not link_holders(server.port))


def test_a_reading_of_1024_counts_as_full_scale(tmp_path):
    wire = wired(model="khepera4")
    wire.emulator.tamper = lambda line, reply: re.sub(rb"^([no]),\d+", rb"\1,1024", reply)
    khepera.collect(unpaced(in_memory(wire)), log := tmp_path / "log", steps=5)
    assert khepera.load_log(log).proximity[:, 0].tolist() == [1023] * 5 and khepera.replay(log).steps == 5
    khepera.export(log, table := tmp_path / "log.csv")
    table.write_text(table.read_text().replace(",1023,", ",1024,"))
    assert khepera.import_csv(table, tmp_path / "again").light[:, 0].tolist() == [1023] * 5
