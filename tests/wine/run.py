"""Runs the demo, and the tests of all that touches the system, in Windows Python under Wine.

`make test-windows` calls this. With arguments, it runs only `python ARGUMENTS` there. The first run sets up 1.3 GB
in .venv/windows.
"""

import asyncio
import contextlib
import ctypes
import os
import select
import shutil
import socket
import subprocess
import sys
import tempfile
import threading
import tomllib
import tty
from pathlib import Path

import rattler

ROOT = Path(__file__).resolve().parents[2]
HOME = ROOT / ".venv" / "windows"
PREFIX, PYTHON = HOME / "prefix", HOME / "python"
VERSION = "3.11"  # the oldest that is supported, and one with Windows' coarse clock
# pip picks dependencies for the system that it runs on, so it would leave out colorama.
TOOLS = ["colorama", "hypothesis", "mcap", "pip", "pytest", "rosbags", "setuptools>=70.1"]
TESTS = ["driver", "bad_line", "stopping", "stop_command", "ctrl_c", "keys", "outputs", "logs", "windows"]
COM_PORT = "COM40"  # beyond those that Wine gives to this computer's own ports
ADDR_NO_RANDOMIZE = 0x40000  # Linux's flag, which only this process's children inherit
SETUP_SECONDS, RUN_SECONDS = 300, 600  # several times what a step takes on two cores

ENVIRONMENT = {name: value for name, value in os.environ.items() if not name.startswith("PYTHON")} | {
    "WINEPREFIX": str(PREFIX),
    "WINEDEBUG": "-all",
    # NumPy needs more of Microsoft's C library than Wine has. The others would offer to download things.
    "WINEDLLOVERRIDES": "ucrtbase=n,b;mscoree,mshtml,winemenubuilder.exe=",
    "DISPLAY": "",
    "OPENBLAS_NUM_THREADS": "1",
    "NUMBA_CACHE_DIR": f"Z:{HOME / 'kernels'}",
    "PYTHONPYCACHEPREFIX": f"Z:{HOME / 'bytecode'}",
}


def wine(*arguments, seconds=SETUP_SECONDS, cwd=ROOT):
    """Windows Python cannot write to a Linux file or terminal, so its output goes through a pipe."""
    reader, writer = os.pipe()

    def relay():
        while output := os.read(reader, 1 << 16):
            os.write(1, output)

    relaying = threading.Thread(target=relay, daemon=True)
    relaying.start()
    streams = {"input": b"", "stdout": writer, "stderr": writer}
    try:
        subprocess.run(["wine", *map(str, arguments)], env=ENVIRONMENT, cwd=cwd, timeout=seconds, check=True, **streams)
    finally:
        os.close(writer)
        relaying.join(0.2)  # Wine's own services may keep the pipe open.


def python(*arguments, **options):
    wine(PYTHON / "python.exe", *arguments, **options)


@contextlib.contextmanager
def windows():
    """Every Windows process ends with this block, whatever a test has left behind."""
    PREFIX.mkdir(parents=True, exist_ok=True)
    quiet = {"env": ENVIRONMENT, "stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL, "timeout": SETUP_SECONDS}
    try:
        subprocess.run(["wineserver", f"--persistent={RUN_SECONDS}"], **quiet)
        subprocess.run(["wine", "winecfg", "-v", "win10"], check=True, **quiet)
        yield
    finally:
        subprocess.run(["wineserver", "--kill"], **quiet)


async def install_python():
    records = await rattler.solve(["conda-forge"], [f"python {VERSION}.*"], platforms=["win-64", "noarch"])
    await rattler.install(records, PYTHON, HOME / "downloads", platform=rattler.Subdir("win-64"), show_progress=False)


def set_up():
    wheels = [*tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["dependencies"], *TOOLS]
    stamp, wanted = PYTHON / "made-for", f"{ROOT} {VERSION} {wheels}"
    if stamp.exists() and stamp.read_text() == wanted:
        return
    print(f"Setting up Windows Python in {HOME}", flush=True)
    shutil.rmtree(PYTHON, ignore_errors=True)
    asyncio.run(asyncio.wait_for(install_python(), SETUP_SECONDS))
    packages = PYTHON / "Lib" / "site-packages"
    target = ["--platform=win_amd64", f"--python-version={VERSION}", "--only-binary=:all:", f"--target={packages}"]
    pip = ["-m", "pip", "install", "--quiet", "--no-compile", "--no-warn-script-location"]
    subprocess.run([sys.executable, *pip, *target, *wheels], check=True, timeout=SETUP_SECONDS)
    python(*pip, "--isolated", "--no-index", "--no-deps", "--no-build-isolation", "--editable", ".")
    (packages / "sitecustomize.py").symlink_to(Path(__file__).resolve().with_name("shims.py"))
    stamp.write_text(wanted)


def plug_in_cable():
    """One end is a COM port. A test's robot takes the other, by connecting to a loopback TCP port."""
    far_end, near_end = os.openpty()
    tty.setraw(near_end)
    (device := PREFIX / "dosdevices" / COM_PORT.lower()).unlink(missing_ok=True)
    device.symlink_to(os.ttyname(near_end))
    listener = socket.create_server(("127.0.0.1", 0))
    ENVIRONMENT["KHEPERA_TEST_CABLE"] = f"{COM_PORT} {listener.getsockname()[1]}"

    def carry(robot):
        robot.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, True)
        while select.select([far_end], [], [], 0)[0]:
            os.read(far_end, 4096)  # What was sent to the last robot.
        robot.send(b"!")  # It is plugged in.
        while True:
            if robot not in select.select([robot, far_end], [], [])[0]:
                robot.sendall(os.read(far_end, 4096))
            elif not os.write(far_end, robot.recv(4096)):
                return

    def serve():
        while True:
            with listener.accept()[0] as robot, contextlib.suppress(ConnectionError):
                carry(robot)

    threading.Thread(target=serve, daemon=True).start()


def main(arguments):
    if not shutil.which("wine"):
        sys.exit("Wine is missing. On Debian or Ubuntu: sudo apt-get install --no-install-recommends wine wine64")
    # Debian's Wine does not reserve the addresses that Windows needs, so a heap at a random one may be in the way.
    ctypes.CDLL(None).personality(ADDR_NO_RANDOMIZE)
    with windows():
        set_up()
        plug_in_cable()
        if arguments:
            python(*arguments, seconds=RUN_SECONDS)
            return
        with tempfile.TemporaryDirectory() as folder:
            wine(PYTHON / "Scripts" / "khepera.exe", "demo", seconds=RUN_SECONDS, cwd=folder)
        files = [f"tests/khepera_tests/test_{name}.py" for name in TESTS]
        pytest = ["-m", "pytest", "-o", f"cache_dir={HOME.relative_to(ROOT) / 'pytest'}", "--tb=short", *files]
        try:
            python(*pytest, "--cache-clear", seconds=RUN_SECONDS)
        except subprocess.CalledProcessError:
            # Every system call goes through Wine's one server, so a busy computer can stall a test past a timeout.
            print("Running the tests that failed once more.", flush=True)
            python(*pytest, "--last-failed", seconds=RUN_SECONDS / 4)


if __name__ == "__main__":
    try:
        main(sys.argv[1:])
    except subprocess.SubprocessError as error:
        sys.exit(str(error))
