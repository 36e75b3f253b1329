"""A kernel's memory between steps: a NumPy record, whose fields it reads and writes as attributes."""

import functools
from typing import Any

import numpy as np

_ROOM = 16  # sensors; all rings up to this size share one type of record, and so one compiled kernel
_c_type = functools.cache(np.ctypeslib.as_ctypes_type)


@functools.cache
def _record_type(*fields: Any) -> np.dtype:
    """One object for equal types. Numba would otherwise compare them field by field, at every call."""
    return np.dtype(list(fields), align=True)


def state_of(fields: dict[str, Any], count: int = 1) -> np.ndarray:
    """`count` records with these first values, which also give the types. A dictionary is a record within."""
    values = {name: state_of(one)[0] if isinstance(one, dict) else np.asarray(one) for name, one in fields.items()}
    states = np.zeros(count, _record_type(*((name, one.dtype, one.shape) for name, one in values.items())))
    for name, value in values.items():
        states[name] = value
    return states


def attributes_of(states: np.ndarray) -> Any:
    """The first record, for Python to read and write as a kernel does. Its numbers are Python's own."""
    return _c_type(states.dtype).from_buffer(states.data)


def for_any_ring(fields: dict[str, Any]) -> dict[str, Any]:
    """With spare room along each axis of the arrays."""

    def padded(value: np.ndarray) -> np.ndarray:
        kind = np.int8 if value.dtype == bool and value.ndim else value.dtype  # Numba has no bool arrays in records.
        roomy = np.zeros([size + -size % _ROOM for size in value.shape], kind)
        roomy[tuple(map(slice, value.shape))] = value
        return roomy

    return {name: for_any_ring(v) if isinstance(v, dict) else padded(np.asarray(v)) for name, v in fields.items()}
