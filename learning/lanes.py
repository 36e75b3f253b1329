"""Short vectors of floats for use inside kernels, with + - * / lane by lane. A plain number counts in every lane.

Numba vectorises simple loops by itself, but it keeps their running results in memory. These stay in registers.
Each function says in NumPy what it means, and runs as it stands under NUMBA_DISABLE_JIT=1. Its decorator gives it to
`numba.extending` as LLVM's generic vectors, which are split to fit whatever registers the processor has.
"""

import math
import operator
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import lower_builtin, models, register_model, type_callable

from learning.jit import inner

LANES = 16  # singles in the widest registers, those of AVX-512
Lanes = Any  # for annotations; the type exists only in compiled code

_CACHE_LINE = 64  # bytes
_FRACTION_BITS, _EXPONENT_BIAS = 23, 127  # of an IEEE 754 single
_FURTHEST = 100.0  # binary orders of magnitude, well inside single precision
_LN2, _ROOT2 = math.log(2), math.sqrt(2)
_WORDS = ir.VectorType(ir.IntType(32), LANES)
_SOURCE = Path(__file__).read_bytes()  # for the fingerprints, which cannot see the code that is written here


class _Vector(types.Type):
    def __init__(self, number: Any) -> None:
        self.number = number
        super().__init__(f"Lanes({number})")


@register_model(_Vector)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, vector: _Vector) -> None:
        number = ir.FloatType() if vector.number == types.float32 else ir.DoubleType()
        super().__init__(manager, vector, ir.VectorType(number, LANES))


def _common(*kinds: Any) -> _Vector | None:
    """The one vector type among these, if the rest are numbers."""
    others = {kind for kind in kinds if not isinstance(kind, types.Number)}
    vector = others.pop() if len(others) == 1 else None
    return vector if isinstance(vector, _Vector) else None


def _lanewise(emit: Callable[..., Any]) -> Callable[..., Any]:
    """`emit` gets the builder, and each argument as a vector of the result's type."""

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        vector, lanes = signature.return_type, []
        for value, kind in zip(values, signature.args, strict=True):
            if kind != vector:
                empty = ir.Constant(context.get_value_type(vector), ir.Undefined)
                number = context.cast(builder, value, kind, vector.number)
                value = builder.shuffle_vector(
                    builder.insert_element(empty, number, _WORDS.element(0)), empty, _WORDS(0)
                )
            lanes.append(value)
        return emit(builder, *lanes)

    return lower


def _compiled_as(typer: Callable[..., Any], lower: Callable[..., Any]) -> Callable[[Callable[..., Any]], Any]:
    """`typer` gives the result's type from those of the arguments, and `lower` writes the code."""

    def register(function: Callable[..., Any]) -> Any:
        type_callable(function)(lambda _: typer)
        lower_builtin(function, types.VarArg(types.Any))(lower)
        vars(function)["source"] = _SOURCE
        return function

    return register


def _arithmetic(operation: Callable[..., Any], instruction: str) -> None:
    type_callable(operation)(lambda _: lambda left, right: _common(left, right))
    lower = _lanewise(lambda builder, left, right: getattr(builder, instruction)(left, right, flags=["contract"]))
    for kinds in ((_Vector, _Vector), (_Vector, types.Number), (types.Number, _Vector)):
        lower_builtin(operation, *kinds)(lower)


_arithmetic(operator.add, "fadd")
_arithmetic(operator.sub, "fsub")
_arithmetic(operator.mul, "fmul")
_arithmetic(operator.truediv, "fdiv")


def _address(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    array, index = signature.args[:2]
    data = context.make_array(array)(context, builder, values[0]).data
    first = builder.gep(data, [context.cast(builder, values[1], index, types.intp)])
    return builder.bitcast(first, context.get_value_type(_Vector(array.dtype)).as_pointer())


@_compiled_as(
    lambda array, index: _Vector(array.dtype) if array.layout == "C" else None,
    lambda context, builder, *call: builder.load(_address(context, builder, *call), align=1),
)
def load(array: np.ndarray, index: int) -> Lanes:
    """The index counts elements from the start of a contiguous array, whatever its shape. Nothing checks bounds."""
    return array.reshape(-1)[index : index + LANES].copy()


def _store(context: Any, builder: Any, signature: Any, values: Any) -> None:
    builder.store(values[2], _address(context, builder, signature, values), align=1)


@_compiled_as(
    lambda array, index, lanes: types.void if array.layout == "C" and lanes == _Vector(array.dtype) else None, _store
)
def store(array: np.ndarray, index: int, lanes: Lanes) -> None:
    array.reshape(-1)[index : index + LANES] = lanes


@_compiled_as(lambda number: _Vector(number), _lanewise(lambda _, lanes: lanes))
def spread(number: Any) -> Lanes:
    """One number in every lane, in its own precision."""
    return np.full(LANES, number)


@_compiled_as(
    lambda left, right, then, otherwise: _common(left, right, then, otherwise),
    _lanewise(lambda builder, left, right, *choices: builder.select(builder.fcmp_ordered("<", left, right), *choices)),
)
def if_less(left: Lanes, right: Lanes, then: Lanes, otherwise: Lanes) -> Lanes:
    return np.where(left < right, then, otherwise)


def _of_singles(emit: Callable[[Any, Any], Any]) -> Callable[[Callable[..., Any]], Any]:
    return _compiled_as(lambda lanes: lanes if lanes == _Vector(types.float32) else None, _lanewise(emit))


def _intrinsic(builder: Any, name: str, lanes: Any) -> Any:
    kind = ir.FunctionType(lanes.type, [lanes.type])
    return builder.call(builder.module.declare_intrinsic(f"llvm.{name}.v{LANES}f32", fnty=kind), [lanes])


@_of_singles(lambda builder, lanes: _intrinsic(builder, "sqrt", lanes))
def sqrt(lanes: Lanes) -> Lanes:
    return np.sqrt(lanes)


@_of_singles(lambda builder, lanes: _intrinsic(builder, "floor", lanes))
def _floor(lanes: Lanes) -> Lanes:
    return np.floor(lanes)


def _read_exponent(builder: Any, lanes: Any) -> Any:
    biased = builder.lshr(builder.bitcast(lanes, _WORDS), _WORDS(_FRACTION_BITS))
    return builder.sitofp(builder.sub(biased, _WORDS(_EXPONENT_BIAS)), lanes.type)


@_of_singles(_read_exponent)
def _binary_exponent(lanes: Lanes) -> Lanes:
    """log2 of a positive number, rounded down."""
    return np.frexp(lanes)[1] - np.float32(1)


def _write_exponent(builder: Any, lanes: Any) -> Any:
    biased = builder.add(builder.fptosi(lanes, _WORDS), _WORDS(_EXPONENT_BIAS))
    return builder.bitcast(builder.shl(biased, _WORDS(_FRACTION_BITS)), lanes.type)


@_of_singles(_write_exponent)
def _two_to_whole(lanes: Lanes) -> Lanes:
    """For a whole number from -126 to 127."""
    return np.exp2(lanes)


@inner
def log2(number: Lanes) -> Lanes:
    """Of positive singles, by a series, to a few parts in a million. The C library has no lanes."""
    whole = _binary_exponent(number * _ROOT2)
    rest = number * _two_to_whole(0.0 - whole)  # within a factor of √2 from 1
    ratio = (rest - 1.0) / (rest + 1.0)
    square = ratio * ratio
    return whole + 2 / _LN2 * ratio * (1.0 + square * (1 / 3 + square * (1 / 5 + square * (1 / 7))))


@inner
def exp2(exponent: Lanes) -> Lanes:
    exponent = if_less(-_FURTHEST, exponent, if_less(exponent, _FURTHEST, exponent, _FURTHEST), -_FURTHEST)
    whole = _floor(exponent + 0.5)
    rest = (exponent - whole) * _LN2
    tail = 1 / 6 + rest * (1 / 24 + rest * (1 / 120 + rest * (1 / 720)))
    return _two_to_whole(whole) * (1.0 + rest * (1.0 + rest * (1 / 2 + rest * tail)))


def aligned_zeros(count: int) -> np.ndarray:
    """Single-precision zeros that start on a cache line. Loads that straddle two lines run at half speed."""
    padded = np.zeros(count + LANES, np.float32)
    skipped = -padded.__array_interface__["data"][0] % _CACHE_LINE // padded.itemsize
    return padded[skipped : skipped + count]
