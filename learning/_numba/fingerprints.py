"""Sums up all that goes into a kernel's machine code. Numba itself looks only at the kernel's own file.

It reads the loaded functions and constants, as the compiler does, since their files may have changed after the import.
"""

import enum
import hashlib
import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from typing import Any

import llvmlite
import numpy as np
from numba import types
from numba.extending import is_jitted

_LIBRARIES = {"llvmlite", "numba", "numpy", *sys.stdlib_module_names}  # Their versions stand for their code.
# This folder also teaches the compiler new types and operations, which no kernel names.
_COMPILER = (
    np.__version__,
    llvmlite.__version__,
    [file.read_bytes() for file in sorted(Path(__file__).parent.glob("*.py"))],
)


def digest(value: object) -> str:
    return hashlib.sha256(repr(value).encode()).hexdigest()[:12]


def fingerprint(function: Callable[..., Any], argument_types: tuple[Any, ...]) -> str:
    return digest(list(_facts((_COMPILER, function, argument_types), set())))


def _facts(value: Any, seen: set[FunctionType]) -> Iterator[object]:
    """The value and all that it leads to, in words that are the same in every process."""
    value = value.py_func if is_jitted(value) else value
    parts: Any = ()
    if isinstance(value, FunctionType):
        yield value.__module__, value.__qualname__
        if value not in seen and not _is_library(value.__module__):
            seen.add(value)
            cells = [cell.cell_contents for cell in value.__closure__ or ()]
            used = _named(value.__globals__, sorted(_names(value.__code__)))
            parts = value.__code__, value.__defaults__, value.__kwdefaults__, vars(value), cells, used
    elif isinstance(value, CodeType):
        yield value.co_code, value.co_names, value.co_varnames, value.co_exceptiontable
        parts = value.co_consts
    elif isinstance(value, np.ndarray):
        yield value.dtype, value.shape, value.strides, hashlib.sha256(value.tobytes()).digest()
    elif isinstance(value, enum.EnumType):
        yield list(value)
    elif isinstance(value, type):
        yield value.__qualname__, getattr(value, "_fields", ()), getattr(value, "_field_defaults", {})
    elif isinstance(value, tuple | list | dict | types.BaseTuple):
        yield len(value), getattr(value, "_fields", ()), getattr(value, "fields", ())
        parts = value.items() if isinstance(value, dict) else value
    elif isinstance(value, set | frozenset):
        yield sorted(map(repr, value))
    else:
        yield value
    for part in parts:
        yield from _facts(part, seen)


def _names(code: CodeType) -> set[str]:
    return set(code.co_names).union(*(_names(part) for part in code.co_consts if isinstance(part, CodeType)))


def _named(namespace: dict[str, Any], names: list[str], within: tuple[ModuleType, ...] = ()) -> dict[str, Any]:
    """What these names mean here. They are looked up in modules too, as in `geometry.RADIUS`."""
    found = {name: namespace[name] for name in names if name in namespace}
    for name, value in found.items():
        if isinstance(value, ModuleType):
            is_closed = value in within or _is_library(value.__name__)
            found[name] = value.__name__ if is_closed else _named(vars(value), names, (*within, value))
    return found


def _is_library(module: str | None) -> bool:
    return str(module).partition(".")[0] in _LIBRARIES
