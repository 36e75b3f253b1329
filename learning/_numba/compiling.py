"""Compiles kernels and their parts, and keeps the machine code on disk."""

import contextlib
import functools
import logging
import sys
from collections.abc import Callable
from pathlib import Path
from types import FunctionType
from typing import Any

import numba
import numpy as np
from numba.core import caching, codegen, compiler, event
from numba.extending import register_jitable

from learning._numba.fingerprints import digest, fingerprint

_COMMON_OPTIONS = {"error_model": "numpy", "no_cfunc_wrapper": True}
_IS_CACHED: dict[Callable[..., Any], bool] = {}


class _Cache(caching.NullCache):
    """Numba's cache, with a fingerprint of the code in each file's name, so that a stale file is never opened.

    A cache only saves time, so one that a power cut or a full disk has spoiled must not end the program.
    """

    def __init__(self, function: Any) -> None:
        self._function = function

    def load_overload(self, signature: Any, context: Any) -> Any:
        try:
            files = self._files(signature)[0]
        except RuntimeError:  # Neither the install folder nor the user's cache folder is writable.
            _IS_CACHED[self._function] = False
            return None
        _IS_CACHED[self._function] = True
        try:
            return files.load_overload(signature, context)
        except Exception:  # Unpickling a damaged file can raise anything.
            return None

    def save_overload(self, signature: Any, result: Any) -> None:
        with contextlib.suppress(Exception):
            files, stem = self._files(signature)
            for outdated in Path(files.cache_path).glob(f"*.{stem}.*.nb[ic]"):
                outdated.unlink(missing_ok=True)
            files.save_overload(signature, result)

    def _files(self, signature: Any) -> tuple[Any, str]:
        """Also the part of their names that they share with other versions of this kernel."""
        function, argument_types = self._function, tuple(getattr(signature, "args", signature))
        stem = digest((function.__module__, function.__qualname__, argument_types, sys.version_info[:2]))
        renamed = FunctionType(function.__code__, function.__globals__, closure=function.__closure__)
        renamed.__qualname__ = f"{function.__name__}.{stem}.{fingerprint(function, argument_types)}"
        return caching.FunctionCache(renamed), stem


class _CompileLog(event.Listener):
    """Logs each kernel that is not on disk yet, so that a program can say what the wait is for."""

    def on_start(self, compiling: Any) -> None:
        function = compiling.data["dispatcher"].py_func
        if function in _IS_CACHED:
            extra = {"cached": _IS_CACHED[function]}
            logging.getLogger("learning.jit").info("Compiling %s", function.__qualname__, extra=extra)

    def on_end(self, compiling: Any) -> None:
        pass


event.register("numba:compile", _CompileLog())


def compiled(function: Callable[..., Any], fastmath: set[str]) -> Any:
    if numba.config.DISABLE_JIT:
        return _interpreted(function)
    dispatcher = numba.njit(nogil=True, fastmath=fastmath, **_COMMON_OPTIONS)(function)
    vars(function)["fastmath"] = fastmath  # for its fingerprint
    dispatcher._cache = _Cache(function)
    return dispatcher


def _interpreted(function: Callable[..., Any]) -> Callable[..., Any]:
    """As in compiled code, a record's fields are attributes, overflow is silent, and results are Python's numbers."""

    @functools.wraps(function)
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


class _PartLibrary(codegen.JITCodeLibrary):
    """A part only ever runs as a copy within a kernel, which is optimised as a whole. So the part itself is neither
    optimised nor turned into machine code, and that saves a sixth of the compiling."""

    def _optimize_final_module(self) -> None:
        self._shared_module = self._final_module.clone()
        for own, shared in zip(self._final_module.functions, self._shared_module.functions, strict=True):
            if not own.is_declaration:
                if own.linkage.name == "external":
                    shared.linkage = "linkonce_odr"
                own.linkage = "available_externally"  # LLVM emits no code for these.


class _PartCompiler(compiler.Compiler):
    def compile_extra(self, function: Callable[..., Any]) -> Any:
        self.state.library = _PartLibrary(self.state.targetctx.codegen(), function.__qualname__)
        return super().compile_extra(function)


def inlined(function: Callable[..., Any], fastmath: set[str]) -> Any:
    vars(function)["fastmath"] = fastmath  # for the fingerprints of the kernels that call it
    options = {"_nrt": False, "forceinline": True, "fastmath": fastmath, "pipeline_class": _PartCompiler}
    return register_jitable(**options, **_COMMON_OPTIONS)(function)
