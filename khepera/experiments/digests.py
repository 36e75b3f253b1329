"""Digests of all that a run depends on. A file may change after it is imported, so loaded code is read as well."""

import contextlib
import dis
import functools
import hashlib
import importlib.util
import io
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from typing import Any, NamedTuple

import cloudpickle
import msgspec
import numpy as np

import learning
from khepera import version
from khepera.agents import registry
from khepera.agents.policy import Policy
from khepera.files import json_bytes
from khepera.logs.reader import Log

_PRODUCT = Path(version.__file__).parent, Path(learning.__file__).parent


class Code(NamedTuple):
    digest: str  # empty if the method holds something that cannot be told from another, such as an open file
    files: dict[str, str]  # the digests of the user's modules that it reaches, by path


def file_digest(path: str | Path) -> str:
    """Empty for a file that is not there."""
    with contextlib.suppress(OSError):
        return hashlib.sha256(Path(path).read_bytes()).hexdigest()
    return ""


def digest_of(*parts: object) -> str:
    return hashlib.sha256(json_bytes(parts)).hexdigest()[:32]


def digest_of_logs(logs: Sequence[Log]) -> str:
    """Of their values, since a log may have been changed in memory."""
    columns = (column for log in logs for column in log.columns().values() if not column.dtype.hasobject)
    digests = [hashlib.sha256(column.tobytes()).hexdigest() for column in columns]
    return digest_of([(log.header, log.places) for log in logs], digests)


@functools.cache
def product_digest() -> str:
    return digest_of(np.__version__, [file_digest(path) for part in _PRODUCT for path in sorted(part.rglob("*.py"))])


def code_of(method: Any) -> Code:
    is_policy = isinstance(method, Policy)
    kind = registry.registered(method.metadata.method) if is_policy else method
    describer = _Describer(words := io.BytesIO(), str(getattr(kind, "__module__", "")).partition(".")[0])
    try:
        describer.dump((kind, is_policy and method.fingerprint))
    except Exception:  # A user's object can raise anything.
        return Code("", describer.files)
    words.write(repr(sorted(describer.files.values())).encode())
    return Code(hashlib.sha256(words.getvalue()).hexdigest(), describer.files)


class _Describer(cloudpickle.Pickler):
    """Writes a user's code out in full, with the values that it names, and a library's by name and version."""

    def __init__(self, file: io.BytesIO, own_package: str) -> None:
        super().__init__(file)
        self.files: dict[str, str] = {}
        self._own_package = own_package  # It counts as the user's even if it is installed.
        self._seen: set[object] = set()

    def persistent_id(self, thing: Any) -> Any:
        """What stands for a thing whose pickle would lack its code, or differ from one process to the next."""
        if isinstance(thing, str):  # Pickle would note which equal strings are one object.
            return ascii(thing).encode()
        if isinstance(thing, set | frozenset):
            return sorted(thing, key=repr)
        if isinstance(thing, CodeType):
            return [thing.co_code, *thing.co_names, *thing.co_varnames, *thing.co_consts]
        if isinstance(thing, functools.cached_property):
            return [thing.func]
        if isinstance(thing, ModuleType | FunctionType | type):
            return self._described(thing)
        return [thing.__wrapped__] if callable(thing) and hasattr(thing, "__wrapped__") else None

    def _described(self, thing: Any) -> list[Any]:
        home = thing.__name__ if isinstance(thing, ModuleType) else str(thing.__module__)
        name = getattr(thing, "__qualname__", home)
        if self._is_library(package := home.partition(".")[0]):
            return [home, name, str(getattr(sys.modules.get(package), "__version__", ""))]
        if thing in self._seen:
            return [name]
        self._seen.add(thing)
        if home != "__main__" and (file := getattr(sys.modules.get(home), "__file__", None)):
            self.files[file] = self.files.get(file) or file_digest(file)
        if isinstance(thing, FunctionType):
            cells = [cell.cell_contents for cell in thing.__closure__ or ()]
            code = thing.__code__
            return [code, thing.__defaults__, thing.__kwdefaults__, cells, [*self._used(thing, code)]]
        members = {key: one for key, one in vars(thing).items() if callable(one) or not key.startswith(("__", "_abc_"))}
        fields = msgspec.structs.fields(thing) if hasattr(thing, "__struct_fields__") else ()
        return [name, *getattr(thing, "__bases__", ()), members, [one.default for one in fields]]

    def _used(self, function: FunctionType, code: CodeType) -> Iterator[Any]:
        """The globals that this code names, and the user's modules that it would import as it runs."""
        yield from (function.__globals__[name] for name in code.co_names if name in function.__globals__)
        steps = [step for step in dis.get_instructions(code) if step.opname != "EXTENDED_ARG"]
        for level, names, step in zip(steps, steps[1:], steps[2:], strict=False):
            if step.opname == "IMPORT_NAME" and (level.argval or not self._is_library(step.argval.partition(".")[0])):
                with contextlib.suppress(ImportError):
                    yield __import__(step.argval, function.__globals__, None, names.argval, level.argval)
        for part in code.co_consts:
            if isinstance(part, CodeType):
                yield from self._used(function, part)

    def _is_library(self, package: str) -> bool:
        if package in ("khepera", "learning", *sys.stdlib_module_names):
            return True
        if package in sys.modules:
            origin = getattr(sys.modules[package], "__file__", None)
        else:
            origin = getattr(importlib.util.find_spec(package), "origin", None)
        is_installed = bool(origin and {"site-packages", "dist-packages"} & set(Path(origin).parts))
        return is_installed and package != self._own_package
