"""Sums up all that goes into a kernel's machine code. Numba itself looks only at the kernel's own file.

It reads the loaded functions and constants, as the compiler does, since their files may have changed after the import.
"""

import enum
import hashlib
import sys
import typing
from collections.abc import Iterator
from types import CodeType, FunctionType, ModuleType
from typing import Any

import numpy as np

_LIBRARIES = {"numba", "numpy", *sys.stdlib_module_names}  # Their versions stand for their code.


def fingerprint(function: Any, arguments: tuple[Any, ...]) -> str:
    facts = list(_facts((np.__version__, function, _classes(arguments)), set()))
    return hashlib.sha256(repr(facts).encode()).hexdigest()[:12]


def _classes(value: Any) -> list[type]:
    """Of the named tuples among some arguments. The order of their fields is compiled in."""
    if not isinstance(value, tuple):
        return []
    return [type(value)] * hasattr(value, "_fields") + [kind for part in value for kind in _classes(part)]


def _facts(value: Any, seen: set[Any]) -> Iterator[object]:
    """The value and all that it leads to, in words that are the same in every process."""
    value = getattr(value, "__wrapped__", value)
    parts: Any = ()
    if isinstance(value, FunctionType | type):
        yield value.__module__, value.__qualname__
        if value not in seen and not _is_library(value.__module__):
            seen.add(value)
            parts = _contents(value), getattr(value, "__annotations__", {})
    elif isinstance(value, CodeType):
        yield value.co_code, value.co_names, value.co_varnames, value.co_exceptiontable
        parts = value.co_consts
    elif isinstance(value, np.ndarray):
        yield value.dtype, value.shape, value.strides, hashlib.sha256(value.tobytes()).digest()
    elif isinstance(value, tuple | list | dict):
        yield len(value), getattr(value, "_fields", ())
        parts = value.items() if isinstance(value, dict) else value
    elif isinstance(value, set | frozenset):
        yield sorted(map(repr, value))
    elif not (parts := typing.get_args(value)):
        yield value
    for part in parts:
        yield from _facts(part, seen)


def _contents(value: FunctionType | type) -> object:
    if isinstance(value, enum.EnumType):
        return list(value)
    if isinstance(value, type):
        return getattr(value, "_fields", ()), getattr(value, "_field_defaults", {})
    cells = [cell.cell_contents for cell in value.__closure__ or ()]
    used = _named(value.__globals__, sorted(_names(value.__code__)))
    return value.__code__, value.__defaults__, value.__kwdefaults__, vars(value), cells, used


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
