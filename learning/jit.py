"""How kernels are compiled. Under NUMBA_DISABLE_JIT=1 they run as plain Python, for a debugger to step through."""

import functools
import logging
from collections.abc import Callable
from types import FunctionType
from typing import Any, TypeVar, cast

import numba
import numpy as np
from numba.core import event
from numba.extending import overload

from learning.fingerprints import fingerprint

Function = TypeVar("Function", bound=Callable[..., Any])

# Sums may be reordered, so that they vectorise, but infinities keep their meaning.
_KERNEL = {"error_model": "numpy", "fastmath": {"reassoc", "contract", "arcp", "nsz"}, "nogil": True}
_INNER = _KERNEL | {"forceinline": True, "_nrt": False}  # the option that `register_jitable` documents for this


def kernel(function: Function) -> Function:
    """Compile on first use, and keep the machine code on disk wherever Numba may write. Arguments go by position."""
    entry = _interpreted(function) if numba.config.DISABLE_JIT else _compiled(function)
    return cast(Function, _for_kernels(functools.wraps(function)(entry), function, _KERNEL))


def inner(function: Function) -> Function:
    """For a part of a kernel that makes no arrays. It needs no entry from Python and counts no references, which
    shortens both the compiling and each call."""
    return _for_kernels(function, function, _INNER)


def in_order(function: Function) -> Function:
    """Like `inner`, but sums keep their order. Vectorising a sum of a few terms costs more than it saves."""
    return _for_kernels(function, function, _INNER | {"fastmath": {"contract"}})


def _for_kernels(entry: Function, function: Callable[..., Any], options: dict[str, Any]) -> Function:
    """Have a kernel that calls `entry` compile `function` into itself."""
    vars(function)["options"] = options  # for the fingerprints
    overload(entry, jit_options=options, strict=False)(lambda *arguments, **keywords: function)
    return entry


def _compiled(function: Any) -> Callable[..., Any]:
    dispatcher: Any = None  # It waits for the first call, when all that the kernel uses has been defined.

    def call(*arguments: Any) -> Any:
        nonlocal dispatcher
        dispatcher = dispatcher or _dispatcher(function, arguments, cached=True)
        try:
            return dispatcher(*arguments)
        except SystemError as error:  # Numba wraps a Ctrl-C that comes while it hands the results back.
            cause: BaseException = error
            while cause.__cause__:
                cause = cause.__cause__
            raise cause from None
        except Exception as error:  # A cache only saves time, so a damaged file or a full disk must not end the run.
            if tuple(map(numba.typeof, arguments)) in dispatcher.signatures and not isinstance(error, OSError):
                raise  # The kernel itself has failed.
        try:
            dispatcher.recompile()  # This empties its cache.
            return dispatcher(*arguments)
        except OSError:
            dispatcher = _dispatcher(function, arguments, cached=False)
            return dispatcher(*arguments)

    return call


def _dispatcher(function: Any, arguments: tuple[Any, ...], cached: bool) -> Any:
    """Numba names its files after the function. With a fingerprint in that name, a stale file is never opened."""
    copy = FunctionType(function.__code__, function.__globals__, None, function.__defaults__, function.__closure__)
    copy.__qualname__ = f"{function.__name__}.{fingerprint(function, arguments)}"
    vars(copy)["cached"] = cached
    try:
        return numba.njit(cache=cached, **_KERNEL)(copy)
    except RuntimeError:  # Neither the install folder nor the user's cache folder is writable.
        return _dispatcher(function, arguments, cached=False)


class _CompileLog(event.Listener):
    """Logs each kernel that is not on disk yet, so that a program can say what the wait is for."""

    def on_start(self, compiling: Any) -> None:
        function = compiling.data["dispatcher"].py_func
        if hasattr(function, "cached"):
            logging.getLogger(__name__).info("Compiling %s", function.__name__, extra={"cached": function.cached})

    def on_end(self, compiling: Any) -> None:
        pass


event.register("numba:compile", _CompileLog())


def _interpreted(function: Callable[..., Any]) -> Callable[..., Any]:
    """As in compiled code, a record's fields are attributes, overflow is silent, and results are Python's numbers."""

    def call(*arguments: Any) -> Any:
        with np.errstate(all="ignore"):
            return _as_python(function(*map(_with_attributes, arguments)))

    return call


def _as_python(value: Any) -> Any:
    if type(value) is tuple:
        return tuple(map(_as_python, value))
    return value.item() if isinstance(value, np.number | np.bool_) else value


def _with_attributes(value: Any) -> Any:
    if isinstance(value, tuple):
        return getattr(value, "_make", tuple)(map(_with_attributes, value))
    if type(value) is np.void:
        return value.view((np.record, value.dtype))
    return value.view(np.recarray) if type(value) is np.ndarray and value.dtype.names else value
