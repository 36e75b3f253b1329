"""Turns what users bring (lists, data frames, masked arrays) into plain arrays, or says which cell is wrong."""

import numpy as np
from numpy.typing import ArrayLike

_KERNEL_TYPES = {np.dtype(name) for name in ("f8", "f4", "i8", "i4", "i2", "u2", "u1")}
_LARGEST = 1e150  # Its square is still a double.


def cell(name: str, index: tuple[int, ...]) -> str:
    if len(index) == 2:
        return f"row {index[0]}, column {index[1]} of the {name}"
    return f"{name}{[int(place) for place in index]}"


def first_cell(wrong: np.ndarray) -> tuple[int, ...]:
    return tuple(map(int, np.unravel_index(wrong.argmax(), wrong.shape)))


def as_numbers(values: ArrayLike, name: str) -> np.ndarray:
    """In a type that the kernels take, and without a copy if they already are."""
    if isinstance(values, list | tuple):
        lengths = [len(row) if hasattr(row, "__len__") else 1 for row in values]
        if uneven := [row for row, length in enumerate(lengths) if length != lengths[0]]:
            raise ValueError(f"row {uneven[0]} of the {name} has {lengths[uneven[0]]} values, not {lengths[0]}")
        if any(isinstance(row, np.ma.MaskedArray) for row in values):
            values = np.ma.array(values)
    if isinstance(values, np.ma.MaskedArray) and np.ma.is_masked(values):
        raise ValueError(f"{cell(name, first_cell(np.ma.getmaskarray(values)))} is masked; fill it or drop its row")
    array = np.asarray(values.toarray() if hasattr(values, "toarray") else values)
    if array.dtype in _KERNEL_TYPES:
        return array
    if array.dtype.kind not in "biufOUS":
        raise ValueError(f"the {name} must be real numbers, not {array.dtype}")
    try:
        return array.astype(float)
    except (TypeError, ValueError, OverflowError):
        index = first_cell(~np.vectorize(_is_number, [bool])(array))
        raise ValueError(f"{cell(name, index)} is not a number: {array[index]!s:.40}") from None


def _is_number(value: str) -> bool:
    try:
        float(value)
    except (TypeError, ValueError, OverflowError):
        return False
    return True


def checked_samples(samples: ArrayLike) -> np.ndarray:
    """As (rows, inputs), all finite."""
    data = as_numbers(samples, "samples")
    if data.ndim != 2 or data.size == 0:
        raise ValueError(f"samples must have the shape (rows, inputs), not {data.shape}")
    if data.dtype.kind == "f" and not -_LARGEST <= float(data.min()) <= float(data.max()) <= _LARGEST:
        index = first_cell(~(np.abs(data, dtype=float) <= _LARGEST))
        raise ValueError(
            f"{cell('samples', index)} is {data[index]:g}, not a finite number within {_LARGEST:g} of 0; "
            "fill it or drop its row"
        )
    return data


def stored_array(
    arrays: dict[str, np.ndarray], name: str, dtype: type, *shape: int | None, finite: bool = True
) -> np.ndarray:
    """One of the arrays from a file, fit for a kernel. None allows any length but 0."""
    if (array := arrays.get(name)) is None:
        raise ValueError(f"it lacks the array '{name}'")
    sized = (got == want or (want is None and got) for want, got in zip(shape, array.shape, strict=False))
    fits = array.ndim == len(shape) and all(sized) and array.dtype.kind in "biuf"
    if not fits or (finite and not np.isfinite(array).all()):
        raise ValueError(f"the array '{name}' does not suit the method")
    return np.require(array, dtype, "C")
