"""Stops every open robot when the program ends, is interrupted, is told to end, or is suspended."""

import atexit
import contextlib
import faulthandler
import functools
import os
import signal
import sys
import threading
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from types import FrameType
from typing import Any, NamedTuple

_ENDING = [getattr(signal, name) for name in ("SIGTERM", "SIGHUP", "SIGQUIT", "SIGBREAK") if hasattr(signal, name)]


class Watched(NamedTuple):
    tags: set[str]  # of its port
    close: Callable[[], object]  # raises nothing
    halt: Callable[[], None]  # must be safe in a signal handler
    dismiss: Callable[[], None]  # closes it for `khepera stop`


_watched: list[Watched] = []
interrupted_threads: set[threading.Thread] = set()


def holders(tags: set[str]) -> list[Watched]:
    """This process's own connections to a port."""
    return [robot for robot in _watched[:] if robot.tags & tags]


def interrupted() -> bool:
    """Whether Ctrl-C came during this thread's life. Python tells only the main thread.

    It holds for good, or a pool would start its next job, and the robot with it.
    """
    return bool(interrupted_threads) and threading.current_thread() in interrupted_threads


def _on_main_thread() -> bool:
    return threading.current_thread() is threading.main_thread()


def _halt_all() -> None:
    for robot in _watched[:]:
        robot.halt()


def _interrupt_all() -> None:
    if _watched:
        interrupted_threads.update(set(threading.enumerate()) - {threading.main_thread()})
        _halt_all()


def _unwind(number: int, _frame: FrameType | None) -> None:
    _interrupt_all()
    raise SystemExit(128 + number)


@dataclass
class _OnCtrlC:
    """Stops the wheels, since the program may well go on; then does what Ctrl-C did before."""

    previous: Callable[[int, FrameType | None], Any]

    def __call__(self, number: int, frame: FrameType | None) -> None:
        _interrupt_all()
        self.previous(number, frame)


_HANDLERS: dict[int, Any] = dict.fromkeys(_ENDING, _unwind)

if sys.platform == "win32":
    import ctypes

    @ctypes.WINFUNCTYPE(ctypes.c_int, ctypes.c_uint32)
    def _on_console_event(event: int) -> bool:
        if event == signal.CTRL_C_EVENT and callable(signal.getsignal(signal.SIGINT)):
            _interrupt_all()
        return False  # Python's own handler comes next.

    @functools.cache
    def _overhear_ctrl_c(wanted: bool) -> None:
        """Windows calls the handler from a thread of its own. It stays, and does nothing while no robot is open."""
        if wanted:
            ctypes.windll.kernel32.SetConsoleCtrlHandler(_on_console_event, True)
            atexit.register(ctypes.windll.kernel32.SetConsoleCtrlHandler, _on_console_event, False)

else:

    @functools.cache
    def _ctrl_c_pipe() -> int:
        def listen() -> None:
            while os.read(reader, 1 << 16):
                _interrupt_all()

        reader, writer = os.pipe()
        os.set_blocking(writer, False)
        threading.Thread(target=listen, daemon=True).start()
        return writer

    def _overhear_ctrl_c(wanted: bool) -> None:
        """Only the main thread may set a handler. Any thread may have a signal written to a pipe, and passed on."""
        if wanted:
            faulthandler.register(signal.SIGINT, _ctrl_c_pipe(), all_threads=False, chain=True)
        elif _ctrl_c_pipe.cache_info().currsize:
            faulthandler.unregister(signal.SIGINT)

    def _suspend(_number: int, _frame: FrameType | None) -> None:
        _halt_all()
        os.kill(os.getpid(), signal.SIGSTOP)

    _HANDLERS[signal.SIGTSTP] = _suspend

    def _forget() -> None:
        """A forked child does not own its parent's robots."""
        for robot in _watched[:]:
            unwatch(robot)
        _ctrl_c_pipe.cache_clear()

    os.register_at_fork(after_in_child=_forget)


def watch(robot: Watched) -> None:
    """Signals that would interrupt, end or suspend the process now stop the robot first."""
    _watched.append(robot)
    atexit.register(robot.close)
    _set_handlers()
    # A notebook sets its own handler for Ctrl-C before each cell.
    if (ipython := sys.modules.get("IPython")) and (shell := ipython.get_ipython()):
        shell.events.register("pre_execute", _set_handlers)


def unwatch(robot: Watched) -> None:
    with contextlib.suppress(ValueError):
        _watched.remove(robot)
    atexit.unregister(robot.close)
    _set_handlers()


def _set_handlers() -> None:
    """They are there while any robot is open. A signal that the program ignores, or handles itself, stays so."""
    wanted, on_ctrl_c = bool(_watched), signal.getsignal(signal.SIGINT)
    # On Windows no signal wakes a main thread that waits for another, so a handler is not enough.
    handled = sys.platform != "win32" and (_on_main_thread() or isinstance(on_ctrl_c, _OnCtrlC))
    _overhear_ctrl_c(wanted and callable(on_ctrl_c) and not handled)
    if not _on_main_thread():
        return
    if isinstance(on_ctrl_c, _OnCtrlC):
        signal.signal(signal.SIGINT, on_ctrl_c if wanted else on_ctrl_c.previous)
    elif wanted and callable(on_ctrl_c):
        signal.signal(signal.SIGINT, _OnCtrlC(on_ctrl_c))
    for number, handler in _HANDLERS.items():
        if signal.getsignal(number) == (signal.SIG_DFL if wanted else handler):
            signal.signal(number, handler if wanted else signal.SIG_DFL)


@contextlib.contextmanager
def undisturbed() -> Iterator[None]:
    """Hold signals back until the block ends, so that a second Ctrl-C cannot cut a stop short."""
    held: list[int] = []
    previous: dict[int, Any] = {}

    def hold(number: int, _frame: FrameType | None) -> None:
        held.append(number)
        _halt_all()  # The other robots need not wait for this one.

    try:
        for number in [signal.SIGINT, *_ENDING] if _on_main_thread() else []:
            if signal.getsignal(number) not in (None, signal.SIG_IGN):
                previous[number] = signal.signal(number, hold)
        yield
    finally:
        for number, handler in previous.items():
            signal.signal(number, handler)
        _set_handlers()
        if held:
            signal.raise_signal(held[0])
