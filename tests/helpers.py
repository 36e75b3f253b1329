"""Things that many tests need: the installed command, and robots on real ports."""

import contextlib
import json
import os
import signal
import socket
import subprocess
import sys
import sysconfig
import time
from pathlib import Path
from types import SimpleNamespace

import pytest
from click.testing import CliRunner
from serial.urlhandler import protocol_socket

import khepera
from khepera.cli import main
from khepera.ports.protocol_sim import Serial
from khepera.sim.emulator import Emulator
from khepera.sim.serving import PtyServer, Server, TcpServer
from khepera.sim.wire import Wire

WINDOWS = sys.platform == "win32"
posix_only = pytest.mark.skipif(WINDOWS, reason="needs what only POSIX has")
NO_MAP = {"places": {"learn": False}}  # The reflexes alone train several times faster.
COMMAND = str(Path(sysconfig.get_path("scripts"), "khepera.exe" if WINDOWS else "khepera"))
# pySerial pauses for 0.3 s after closing a socket, which these servers do not need.
protocol_socket.time = SimpleNamespace(sleep=lambda seconds: None)


def command(*arguments, expect=0, **options):
    """Run the installed command with standard input closed."""
    result = subprocess.run(
        [COMMAND, *map(str, arguments)],
        capture_output=True,
        text=True,
        stdin=subprocess.DEVNULL,
        timeout=120,
        **options,
    )
    assert "Traceback" not in result.stderr, result.stderr
    assert result.returncode == expect, result.stdout + result.stderr
    return result


def in_process(*arguments, expect=0):
    """As `command`, without the second that a process takes to load the kernels. Not for one that moves a robot."""
    result = CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)
    assert result.exit_code == expect, result.output
    return result


def default_signals():
    """For `preexec_fn`. Under `nohup ... &` a child would inherit signals that are ignored."""
    for name in ("SIGINT", "SIGQUIT", "SIGHUP", "SIGTERM", "SIGTSTP"):
        signal.signal(getattr(signal, name), signal.SIG_DFL)


@contextlib.contextmanager
def running(*arguments, **options):
    """A process with three pipes, apart from the tests' own signals and console. It is killed at the end."""
    apart = {"start_new_session": True, "preexec_fn": default_signals}
    if WINDOWS:
        apart = {"creationflags": subprocess.CREATE_NO_WINDOW}
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    with subprocess.Popen(list(map(str, arguments)), text=True, bufsize=1, **apart | pipes | options) as process:
        try:
            yield process
        finally:
            process.kill()


def python(code, *arguments, **options):
    return running(sys.executable, "-c", code, *arguments, **options)


_CTRL_C = """
import ctypes, sys
kernel = ctypes.windll.kernel32
kernel.SetConsoleCtrlHandler(None, True)
assert kernel.AttachConsole(int(sys.argv[1])) and kernel.GenerateConsoleCtrlEvent(0, 0)
"""


def press_ctrl_c(process):
    if WINDOWS:  # Only a process on the same console can send it.
        arguments = [sys.executable, "-S", "-c", _CTRL_C, str(process.pid)]
        subprocess.run(arguments, creationflags=subprocess.DETACHED_PROCESS, check=True, timeout=60)
    else:
        os.killpg(process.pid, signal.SIGINT)


def wait_until(condition, seconds=30):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(0.005)


def unpaced(port, **options):
    return khepera.Connection(port, unpaced=True, **options)


def record(path, steps, *settings, arena="corner", model="khepera1", seed=0):
    settings = khepera.load_settings(*settings, model=model)
    khepera.collect(unpaced(f"sim://{arena}?seed={seed}"), path, steps=steps, seed=seed, settings=settings)
    return path


def edited(log, out, edit):
    """A copy of a log with `edit` applied to its list of records, the header first."""
    records = [json.loads(line) for line in Path(log).read_text().splitlines()]
    edit(records)
    out.write_text("".join(json.dumps(record) + "\n" for record in records))
    return out


class WatchedEmulator(Emulator):
    """Notes each command, and lets a test change replies."""

    def __init__(self, *settings, arena="corner", model="khepera1", seed=0, clock=None):
        self.heard = []
        self.poses = []
        self.touches = []
        self.tamper = lambda line, reply: reply
        super().__init__(khepera.load_arena(arena), khepera.load_settings(*settings, model=model), seed, clock)

    def answer(self, line):
        reply = super().answer(line)
        self.heard.append(self.dialect.stop.line.strip() if line in self.stepping_requests else line)
        if line.startswith(b"D") and line not in self.stepping_requests:
            body = self.world.bodies[0]
            self.poses.append((body["x"], body["y"], body["heading"]))
            self.touches.append(bool(body["touched"]))
        return self.tamper(line, reply)

    @property
    def moving(self):
        return any(self.speeds)


def wired(*settings, **options):
    return Wire(WatchedEmulator(*settings, **options), khepera.load_settings(*settings).line)


def in_memory(wire):
    """A port into this wire that is several times quicker than a real one, and has no guard."""
    port = Serial()
    port.port, port.wire = "sim://", wire
    return port


def on_tcp(*settings, **options):
    return TcpServer(wired(*settings, **options))


class CableServer(TcpServer):
    """At the far end of the COM port that tests/wine/run.py provides."""

    def __init__(self, wire):
        if "KHEPERA_TEST_CABLE" not in os.environ:
            pytest.skip("needs a serial device")
        Server.__init__(self, wire)
        self.port, number = os.environ["KHEPERA_TEST_CABLE"].split()
        self._listener = self._client = socket.create_connection(("127.0.0.1", int(number)), timeout=30)
        self._client.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, True)
        self._client.recv(1)


def on_pty(*settings, **options):
    """On a serial device: a pseudo-terminal, which Wine shows as a COM port."""
    return (CableServer if WINDOWS else PtyServer)(wired(*settings, **options))


on_either = pytest.mark.parametrize("serve", [on_tcp, on_pty], ids=["tcp", "serial"])
