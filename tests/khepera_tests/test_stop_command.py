"""`khepera stop` against other clients, servers that throw clients off, and whatever lies in the shared folder."""

import contextlib
import os
import select
import signal
import socket
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
import serial
import serial.rfc2217
from helpers import WINDOWS, on_pty, on_tcp, posix_only, python, wait_until, wired

import khepera
from khepera.errors import HungUp, KheperaError, PortBusy, PortError, RobotError, StopRequested
from khepera.robot.stopping import requests
from khepera.robot.stopping.requests import tags_of
from khepera.sim.serving import TcpServer

IDLE_HOLDER = """
import sys, khepera
robot = khepera.Khepera(sys.argv[1])
robot.set_speeds(-5, 5)
print(flush=True)
input()
"""


class Spin(khepera.Controller):
    def act(self, observation):
        return -3, 3


@contextlib.contextmanager
def holder(port):
    with python(IDLE_HOLDER, port) as process:
        process.stdout.readline()
        yield process


@pytest.mark.parametrize(
    ("one", "other"),
    [
        ("socket://127.0.0.1:7000", "socket://localhost:7000/"),
        ("rfc2217://LOCALHOST:7000?ign_set_control", "socket://[::1]:7000?logging=debug"),
        pytest.param("/dev/cu.usbserial-1", "/dev/tty.usbserial-1", marks=posix_only),
        (r"\\.\COM12", "spy://com12?raw") if WINDOWS else ("/dev/ttyUSB7/", "spy:///dev/../dev/ttyUSB7?raw"),
    ],
)
def test_spellings_of_one_port(one, other):
    assert tags_of(one) & tags_of(other)
    assert not tags_of(one) & (tags_of("socket://127.0.0.1:7001") | tags_of("/dev/ttyUSB8") | tags_of("sim://corner"))


def test_another_spelling_ends_an_idle_holder_and_frees_its_port():
    with on_tcp() as server, holder(server.port) as process:
        assert "told to end" in khepera.stop(server.port.replace("127.0.0.1", "localhost") + "/")
        assert not server.emulator.moving
        with khepera.Khepera(server.port):
            assert process.poll() is None


@posix_only
def test_the_guard_of_a_frozen_holder_ends_built_in_driving():
    with on_tcp(model="khepera3") as server, holder(server.port) as process:
        for _ in range(3):
            server.emulator.firmware.answer(b"A,0")
        os.kill(process.pid, signal.SIGSTOP)
        assert "told to end" in khepera.stop(server.port)
        assert not server.emulator.autonomous and not server.emulator.moving


@pytest.mark.parametrize("model", ["khepera3", "khepera4"])
def test_stop_ends_built_in_driving_that_was_started_several_times(model):
    with on_tcp(model=model) as server:
        for line in (b"A,0", b"A,1", b"A,0", b"A,0", b"A,2"):
            server.emulator.firmware.answer(line)
        assert server.emulator.moving and "is stopped" in khepera.stop(server.port)
        assert not server.emulator.autonomous and not server.emulator.moving


def test_a_second_connection_names_this_process_and_stop_frees_the_port():
    with on_tcp() as server:
        khepera.Khepera(server.port).set_speeds(5, 5)
        with pytest.raises(PortBusy, match=rf"this process \(pid {os.getpid()}\).*khepera.stop"):
            khepera.Khepera(server.port + "/")
        assert "free" in khepera.stop(server.port) and not server.emulator.moving
        khepera.Khepera(server.port).close()


def test_requests_left_behind_neither_block_a_stop_nor_end_a_run():
    with on_tcp() as server:
        stale = requests.StopRequest(tags_of(server.port))
        os.mkdir(unremovable := stale._path + "-0")
        try:
            with holder(server.port):
                time.sleep(0.1)
                assert server.emulator.moving and not stale.taken()
                assert "told to end" in khepera.stop(server.port) and not server.emulator.moving
        finally:
            stale.close()
            os.rmdir(unremovable)


def test_a_holder_that_gets_no_confirmation_is_not_reported_as_stopped(monkeypatch):
    monkeypatch.setattr("khepera.robot.stop_command._CONFIRMATION_PATIENCE", 0.2)
    monkeypatch.setattr("khepera.robot.handshake._LAST_CHANCE", 0.1)
    with on_tcp() as server, holder(server.port):
        server.emulator.tamper = lambda line, reply: b""
        with pytest.raises(KheperaError, match="lift it"):
            khepera.stop(server.port, baud=38400)
        server.emulator.tamper = lambda line, reply: reply


@pytest.mark.parametrize("model", ["khepera1", "khepera3"])
def test_wheels_that_still_turn_are_not_reported_as_stopped(model, monkeypatch):
    monkeypatch.setattr("khepera.robot.stopping.halting._BRAKING", 0.05)
    monkeypatch.setattr("khepera.robot.stop_command._HOLDER_PATIENCE", 0.0)
    with on_tcp(model=model) as server:
        server.emulator.tamper = lambda line, reply: b"e,0,900\r\n" if line == b"E" else reply
        with pytest.raises(RobotError, match=r"still turn. Lift it"):
            khepera.stop(server.port)


@posix_only
def test_a_program_that_holds_the_port_and_drives_on_makes_stop_fail(monkeypatch):
    monkeypatch.setattr("khepera.robot.stop_command._HOLDER_PATIENCE", 0.0)
    looks = iter(range(4))

    def drive_again(line, reply):
        if line == b"E" and next(looks, None) == 3:
            server.emulator.drive(5, -5)
        return reply

    with on_pty() as server, serial.Serial(server.port, exclusive=True):
        server.emulator.tamper = drive_again
        with pytest.raises(RobotError, match=r"goes on driving.*Lift it"):
            khepera.stop(server.port)


def test_a_port_that_cannot_be_opened_says_to_lift_the_robot(tmp_path, monkeypatch):
    monkeypatch.setattr("khepera.robot.stop_command._HOLDER_PATIENCE", 0.0)
    with pytest.raises(PortError, match=r"does not exist.*lift it"):
        khepera.stop("COM199" if WINDOWS else str(tmp_path / "ttyUSB9"))


class Kicker(TcpServer):
    """A new client takes the place of the old one, as with ser2net's `kickolduser`."""

    def _read(self, timeout):
        if self._client and select.select([self._listener], [], [], 0)[0]:
            self._hang_up()
        return super()._read(timeout)


def test_a_run_that_was_thrown_off_stops_the_robot_and_does_not_resume(tmp_path):
    with Kicker(wired()) as server, ThreadPoolExecutor() as pool:
        run = pool.submit(khepera.drive, Spin(), server.port, steps=100, log=tmp_path / "log")
        wait_until(lambda: server.emulator.moving)
        with socket.create_connection(("127.0.0.1", server._number)), pytest.raises(HungUp, match="hung up"):
            run.result()
    assert server.emulator.heard[-1] == b"D,0,0" and 0 < len(khepera.load_log(tmp_path / "log")) < 100


def test_closing_after_a_hang_up_comes_back_to_stop_the_robot():
    with Kicker(wired()) as server:
        with khepera.Khepera(server.port) as robot:
            robot.set_speeds(5, 5)
            socket.create_connection(("127.0.0.1", server._number)).close()
            with pytest.raises(PortError, match="Lost"):
                wait_until(lambda: not robot.proximity())
        assert not server.emulator.moving


def test_a_stop_asked_for_while_the_adapter_is_away_ends_the_run():
    with on_pty({"line": {"unplug_every": 1000}}) as server, khepera.Khepera(server.port) as robot:
        robot._end_guard()  # As a first attempt to reconnect leaves it.
        request = requests.StopRequest(tags_of(server.port))
        robot.reconnect()
        request.close()
        with pytest.raises(StopRequested):
            robot.set_speeds(5, 5)


@posix_only
def test_spy_takes_the_lock(tmp_path):
    with on_pty() as server, serial.Serial(server.port, exclusive=True), pytest.raises(PortBusy):
        khepera.Khepera(f"spy://{server.port}?file={tmp_path / 'spied'}")


class NoModemLines(TcpServer):
    """Speaks RFC 2217 and, like ser2net on a device without modem lines, does not answer for DTR and RTS."""

    def _read(self, timeout):
        new, data = self._client is None, super()._read(timeout)
        if new and self._client:
            self.write = self._write
            self._telnet = serial.rfc2217.PortManager(serial.serial_for_url("loop://"), self)
        for line in (serial.rfc2217.SET_CONTROL_DTR_ON, serial.rfc2217.SET_CONTROL_RTS_ON):
            data = data.replace(b"\xff\xfa,\x05" + line + b"\xff\xf0", b"")
        return b"".join(self._telnet.filter(data)) if data else b""


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_rfc2217_without_modem_lines_gets_a_hint_that_works():
    with NoModemLines(wired()) as server:
        port = server.port.replace("socket", "rfc2217")
        with pytest.raises(PortError, match=r"&ign_set_control"):
            khepera.Khepera(port + "?timeout=0.7")
        with khepera.Khepera(port + "?ign_set_control") as robot:
            assert len(robot.proximity()) == 8


def test_a_doctor_that_is_stopped_blames_no_wheel():
    with on_tcp() as server:

        def keys():
            if server.emulator.moving:
                khepera.stop(server.port)
            return ""

        checkup = khepera.doctor(khepera.Connection(server.port, unpaced=True, keys=keys), wheels=True)
    assert len(checkup.problems) == 1 and "cut short" in checkup.problems[0]
