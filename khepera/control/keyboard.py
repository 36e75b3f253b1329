"""Reads single key presses from a terminal without waiting."""

import contextlib
import os
import sys
from collections.abc import Callable, Iterator

KeySource = Callable[[], str]


def no_keys() -> str:
    return ""


if sys.platform == "win32":
    import msvcrt

    @contextlib.contextmanager
    def _terminal_keys() -> Iterator[KeySource]:
        def pressed() -> str:
            keys = ""
            while msvcrt.kbhit():
                keys += msvcrt.getwch()
            return keys

        yield pressed

else:
    import select
    import termios
    import tty

    @contextlib.contextmanager
    def _terminal_keys() -> Iterator[KeySource]:
        terminal = sys.stdin.fileno()

        def in_background() -> bool:
            # A background job that touches its terminal is suspended, and the wheels would run on.
            try:
                return os.tcgetpgrp(terminal) != os.getpgrp()
            except OSError:  # Not this process's controlling terminal, so no such rule applies.
                return False

        def pressed() -> str:
            if not select.select([terminal], [], [], 0)[0] or in_background():
                return ""
            with contextlib.suppress(OSError):
                return os.read(terminal, 256).decode("latin-1")
            return ""

        if in_background():
            yield no_keys
            return
        saved = termios.tcgetattr(terminal)
        tty.setcbreak(terminal)
        try:
            yield pressed
        finally:
            with contextlib.suppress(termios.error):
                if not in_background():
                    termios.tcsetattr(terminal, termios.TCSAFLUSH, saved)


def keyboard() -> contextlib.AbstractContextManager[KeySource]:
    """A function that returns the keys pressed since its last call. Without a terminal there are none."""
    return _terminal_keys() if sys.stdin and sys.stdin.isatty() else contextlib.nullcontext(no_keys)
