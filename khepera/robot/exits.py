"""Stops every open robot when the program ends, is told to end, or is suspended."""

import atexit
import contextlib
import os
import signal
import sys
import threading
from collections.abc import Callable, Iterator
from types import FrameType
from typing import Any, NamedTuple

_ENDING = [getattr(signal, name) for name in ("SIGTERM", "SIGHUP", "SIGQUIT", "SIGBREAK") if hasattr(signal, name)]


class Watched(NamedTuple):
    close: Callable[[], None]
    halt: Callable[[], None]  # must be safe in a signal handler


_watched: list[Watched] = []


def _on_main_thread() -> bool:
    return threading.current_thread() is threading.main_thread()


def _halt_all() -> None:
    for robot in _watched:
        robot.halt()


def _unwind(number: int, _frame: FrameType | None) -> None:
    _halt_all()
    raise SystemExit(128 + number)


_HANDLERS: dict[int, Any] = dict.fromkeys(_ENDING, _unwind)

if sys.platform != "win32":

    def _suspend(_number: int, _frame: FrameType | None) -> None:
        _halt_all()
        os.kill(os.getpid(), signal.SIGSTOP)

    _HANDLERS[signal.SIGTSTP] = _suspend

    def _forget() -> None:
        """A forked child does not own its parent's robots."""
        for robot in _watched[:]:
            unwatch(robot)

    os.register_at_fork(after_in_child=_forget)


def watch(robot: Watched) -> None:
    """Signals that would end or suspend the process on the spot now stop the robot first."""
    _watched.append(robot)
    atexit.register(robot.close)
    for number, handler in _HANDLERS.items():
        if _on_main_thread() and signal.getsignal(number) == signal.SIG_DFL:
            signal.signal(number, handler)


def unwatch(robot: Watched) -> None:
    if robot in _watched:
        _watched.remove(robot)
    atexit.unregister(robot.close)
    for number, handler in _HANDLERS.items():
        if _on_main_thread() and not _watched and signal.getsignal(number) == handler:
            signal.signal(number, signal.SIG_DFL)


@contextlib.contextmanager
def undisturbed() -> Iterator[None]:
    """Hold signals back until the block ends, so that a second Ctrl-C cannot cut a stop short."""
    held: list[int] = []
    numbers = [signal.SIGINT, *_ENDING] if _on_main_thread() else []
    previous = {
        number: signal.signal(number, lambda caught, _frame: held.append(caught))
        for number in numbers
        if signal.getsignal(number) is not None
    }
    try:
        yield
    finally:
        for number, handler in previous.items():
            signal.signal(number, handler)
    if held:
        signal.raise_signal(held[0])
