"""On Windows, starts the guard where killing the driver's process tree does not reach it.

`taskkill /T` follows parents to their children, so the guard is started by a launcher that then ends. Editors put a
program in a job, and end the job. The launcher leaves the job if that is allowed. If it is not, the guard is made the
child of an ancestor outside the job, since a process joins its parent's jobs.

It runs as a script on the bare standard library: without arguments as the launcher, and with them as the guard.
"""

import contextlib
import ctypes
import os
import runpy
import subprocess
import sys
from collections.abc import Iterator
from ctypes import byref, c_size_t, c_uint32, c_void_p, sizeof
from typing import TYPE_CHECKING

assert sys.platform == "win32" or not TYPE_CHECKING  # This tells mypy to check the rest only for Windows.
if sys.platform == "win32":
    import _winapi
    import msvcrt
    from ctypes import windll

# A virtual environment's python.exe only starts this one, in a job of its own.
_COMMAND = [getattr(sys, "_base_executable", sys.executable), "-I", "-S", __file__]
_MOST_ANCESTORS = 32  # Process numbers are used again, so a line of parents can be a circle.
_ENDING_MILLISECONDS = 2000  # Only a stuck device driver makes it take more than a few.
# Windows' own names.
_PROCESS_CREATE_PROCESS, _PROCESS_QUERY_INFORMATION = 0x80, 0x400
_EXTENDED_STARTUPINFO_PRESENT, _PROC_THREAD_ATTRIBUTE_PARENT_PROCESS = 0x80000, 0x20000
_TOKEN_QUERY, _TOKEN_STATISTICS = 8, 10


class GuardProcess:
    """The driver's hold on a guard that is not its child."""

    def __init__(self, _port: int) -> None:
        def launch(flags: int) -> subprocess.Popen[bytes]:
            pipe, flags = subprocess.PIPE, flags | subprocess.DETACHED_PROCESS
            return subprocess.Popen(
                _COMMAND, 0, stdin=pipe, stdout=pipe, stderr=subprocess.DEVNULL, creationflags=flags
            )

        try:
            launcher = launch(subprocess.CREATE_BREAKAWAY_FROM_JOB)
        except PermissionError:
            launcher = launch(0)
        assert launcher.stdin and launcher.stdout
        self.stdin, self.stdout = launcher.stdin, launcher.stdout
        self.pid = int(self.stdout.readline())
        self._handle = _winapi.OpenProcess(_winapi.PROCESS_ALL_ACCESS, False, self.pid)
        launcher.wait()

    def end(self) -> None:
        """Returns once the port is free."""
        with contextlib.suppress(PermissionError):  # It has ended by itself.
            _winapi.TerminateProcess(self._handle, 1)
        _winapi.WaitForSingleObject(self._handle, _ENDING_MILLISECONDS)
        _winapi.CloseHandle(self._handle)


class _StartupInfoEx(ctypes.Structure):
    _fields_ = (
        ("size", c_uint32),
        ("names", c_void_p * 3),
        ("window", c_uint32 * 9),
        ("streams", c_void_p * 4),
        ("attributes", c_void_p),
    )


def _in_a_job(process: int) -> bool:
    answer = ctypes.c_int()
    return not windll.kernel32.IsProcessInJob(c_void_p(process), None, byref(answer)) or bool(answer.value)


def _logon_of(process: int) -> int | None:
    """It differs between users, and between a user's ordinary and administrator's processes."""
    token, statistics, size = c_void_p(), (ctypes.c_uint64 * 7)(), c_uint32()
    if not windll.advapi32.OpenProcessToken(c_void_p(process), _TOKEN_QUERY, byref(token)):
        return None
    known = windll.advapi32.GetTokenInformation(token, _TOKEN_STATISTICS, statistics, sizeof(statistics), byref(size))
    return statistics[1] if known else None


def _ancestors() -> Iterator[int]:
    """As far up as they live and may be opened."""
    process = _winapi.GetCurrentProcess()
    with contextlib.suppress(OSError):
        for _ in range(_MOST_ANCESTORS):
            facts = (c_size_t * 6)()  # PROCESS_BASIC_INFORMATION ends with the parent's number.
            windll.ntdll.NtQueryInformationProcess(c_void_p(process), 0, facts, sizeof(facts), None)
            process = _winapi.OpenProcess(_PROCESS_CREATE_PROCESS | _PROCESS_QUERY_INFORMATION, False, facts[-1])
            yield process


def _run_under(parent: int, command: list[str]) -> None:
    """`subprocess` cannot name a parent."""
    kernel, size, handle = windll.kernel32, c_size_t(), c_void_p(parent)
    kernel.InitializeProcThreadAttributeList(None, 1, 0, byref(size))
    attributes = ctypes.create_string_buffer(size.value)
    kernel.InitializeProcThreadAttributeList(attributes, 1, 0, byref(size))
    name = c_size_t(_PROC_THREAD_ATTRIBUTE_PARENT_PROCESS)
    kernel.UpdateProcThreadAttribute(attributes, 0, name, byref(handle), c_size_t(sizeof(handle)), None, None)
    startup = _StartupInfoEx(size=sizeof(_StartupInfoEx), attributes=ctypes.addressof(attributes))
    line, started = ctypes.create_unicode_buffer(subprocess.list2cmdline(command)), (c_size_t * 4)()
    flags = subprocess.DETACHED_PROCESS | _EXTENDED_STARTUPINFO_PRESENT
    if kernel.CreateProcessW(None, line, None, None, False, flags, None, None, byref(startup), started):
        _winapi.WaitForSingleObject(started[0], _winapi.INFINITE)


def _launch() -> None:
    """A guard that has started ends this process, so it goes on only after one that failed."""
    here = _winapi.GetCurrentProcess()
    command = [*_COMMAND, *map(str, (os.getpid(), msvcrt.get_osfhandle(0), msvcrt.get_osfhandle(1)))]
    logon = _logon_of(here)
    # A child has its parent's rights, so only a parent with this process's own will do.
    outsiders = (one for one in _ancestors() if not _in_a_job(one) and _logon_of(one) == logon)
    if _in_a_job(here) and logon is not None and (parent := next(outsiders, None)):
        _run_under(parent, command)
    subprocess.run(command, creationflags=subprocess.DETACHED_PROCESS)


def _become_guard(launcher: int, *pipes: int) -> None:
    """A child inherits handles only from the parent that was named, so it fetches the driver's pipes itself."""
    owner, here = _winapi.OpenProcess(_winapi.PROCESS_ALL_ACCESS, False, launcher), _winapi.GetCurrentProcess()
    for number, pipe in enumerate(pipes):
        handle = _winapi.DuplicateHandle(owner, pipe, here, 0, False, _winapi.DUPLICATE_SAME_ACCESS)
        os.dup2(msvcrt.open_osfhandle(handle, 0), number)
    _winapi.TerminateProcess(owner, 0)
    runpy.run_path(os.path.join(os.path.dirname(__file__), "guard_process.py"), run_name="__main__")


if __name__ == "__main__":
    if sys.argv[1:]:
        _become_guard(*map(int, sys.argv[1:]))
    else:
        _launch()
