"""How kernels are compiled."""

import logging
from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba
from numba.core import event
from numba.extending import register_jitable

Function = TypeVar("Function", bound=Callable[..., Any])

# Sums may be reordered, so that they vectorise, but infinities keep their meaning.
_OPTIONS = {"fastmath": {"reassoc", "contract", "arcp", "nsz"}, "error_model": "numpy", "no_cfunc_wrapper": True}


class _CompileLog(event.Listener):
    """Logs each kernel that is not on disk yet, so that a program can say what the wait is for."""

    def on_start(self, compiling: Any) -> None:
        function = compiling.data["dispatcher"].py_func
        if function in _KERNELS:
            logging.getLogger(__name__).info("Compiling %s", function.__qualname__)

    def on_end(self, compiling: Any) -> None:
        pass


_KERNELS: set[Callable[..., Any]] = set()
event.register("numba:compile", _CompileLog())


def kernel(function: Function) -> Function:
    """Compile on first use, and keep the machine code on disk wherever Numba may write."""
    _KERNELS.add(function)
    try:
        return cast(Function, numba.njit(cache=True, nogil=True, **_OPTIONS)(function))
    except RuntimeError:  # Neither the install folder nor the user's cache folder is writable.
        return cast(Function, numba.njit(nogil=True, **_OPTIONS)(function))


def inner(function: Function) -> Function:
    """For a part of a kernel that makes no arrays. It needs no entry from Python and counts no references, which
    shortens both the compiling and each call."""
    return cast(Function, register_jitable(_nrt=False, forceinline=True, **_OPTIONS)(function))


def in_order(function: Function) -> Function:
    """Like `inner`, but sums keep their order. Vectorising a sum of a few terms costs more than it saves."""
    options = _OPTIONS | {"fastmath": {"contract"}}
    return cast(Function, register_jitable(_nrt=False, forceinline=True, **options)(function))
