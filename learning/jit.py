"""How kernels are compiled."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba
from numba.extending import register_jitable

Function = TypeVar("Function", bound=Callable[..., Any])

# Sums may be reordered, so that they vectorise, but infinities keep their meaning.
_OPTIONS = {"fastmath": {"reassoc", "contract", "arcp", "nsz"}, "error_model": "numpy", "no_cfunc_wrapper": True}


def kernel(function: Function) -> Function:
    """Compile on first use, and keep the machine code on disk wherever Numba may write."""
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
