"""Stops every open robot when the program is told to end, or just ends."""

import atexit
import contextlib
import signal
import threading
from collections.abc import Callable, Iterator
from types import FrameType

_ENDING = [getattr(signal, name) for name in ("SIGTERM", "SIGHUP", "SIGQUIT", "SIGBREAK") if hasattr(signal, name)]
_closers: list[Callable[[], None]] = []


def _on_main_thread() -> bool:
    return threading.current_thread() is threading.main_thread()


def _unwind(number: int, _frame: FrameType | None) -> None:
    raise SystemExit(128 + number)


def watch(close: Callable[[], None]) -> None:
    """Call `close` at exit. Signals that would end the process on the spot now unwind it instead."""
    _closers.append(close)
    atexit.register(close)
    _swap_handlers(signal.SIG_DFL, _unwind)


def unwatch(close: Callable[[], None]) -> None:
    _closers.remove(close)
    atexit.unregister(close)
    if not _closers:
        _swap_handlers(_unwind, signal.SIG_DFL)


def _swap_handlers(old: "signal._HANDLER", new: "signal._HANDLER") -> None:
    for number in _ENDING if _on_main_thread() else []:
        if signal.getsignal(number) == old:
            signal.signal(number, new)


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
