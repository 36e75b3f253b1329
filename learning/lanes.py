"""Short vectors of floats for use inside kernels, with + - * / lane by lane. A plain number counts in every lane.

Numba vectorises simple loops by itself, but it keeps their running results in memory. These stay in registers. They are
LLVM's generic vectors, which it splits to fit whatever registers the processor has.
"""

import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir  # type: ignore[import-untyped]
from numba import types
from numba.core.cgutils import get_or_insert_function
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

LANES = 16
Lanes = Any  # for annotations; the type exists only in compiled code

_CACHE_LINE = 64  # bytes
_ARITHMETIC = {operator.add: "fadd", operator.sub: "fsub", operator.mul: "fmul", operator.truediv: "fdiv"}
_WORDS = ir.VectorType(ir.IntType(32), LANES)


class _Vector(types.Type):
    def __init__(self, number: Any) -> None:
        self.number = number
        super().__init__(f"Lanes({number})")


@register_model(_Vector)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, vector: _Vector) -> None:
        super().__init__(manager, vector, ir.VectorType(manager.lookup(vector.number).get_value_type(), LANES))


def _common(*kinds: Any) -> _Vector | None:
    """The one vector type among these, if the rest are numbers."""
    others = {kind for kind in kinds if not isinstance(kind, types.Number)}
    vector = others.pop() if len(others) == 1 else None
    return vector if isinstance(vector, _Vector) else None


def _as_vector(context: Any, builder: Any, value: Any, kind: Any, vector: _Vector) -> Any:
    if kind == vector:
        return value
    empty = ir.Constant(context.get_value_type(vector), ir.Undefined)
    first = builder.insert_element(empty, context.cast(builder, value, kind, vector.number), ir.IntType(32)(0))
    return builder.shuffle_vector(first, empty, _WORDS(None))


def _lowering(emit: Callable[..., Any]) -> Callable[..., Any]:
    """`emit` gets the builder, and each argument as a vector of the result's type."""

    def build(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        pairs = zip(values, signature.args, strict=True)
        return emit(builder, *(_as_vector(context, builder, *pair, signature.return_type) for pair in pairs))

    return build


def _address(context: Any, builder: Any, kind: Any, array: Any, index: Any) -> Any:
    first = builder.gep(context.make_array(kind)(context, builder, array).data, [index])
    return builder.bitcast(first, context.get_value_type(_Vector(kind.dtype)).as_pointer())


def _define(operation: Callable[..., Any], instruction: str) -> None:
    type_callable(operation)(lambda _: lambda left, right: _common(left, right))
    build = _lowering(lambda builder, left, right: getattr(builder, instruction)(left, right, flags=["contract"]))
    for kinds in ((_Vector, _Vector), (_Vector, types.Number), (types.Number, _Vector)):
        lower_builtin(operation, *kinds)(build)


for _operation, _instruction in _ARITHMETIC.items():
    _define(_operation, _instruction)


@intrinsic
def load(_: Any, array: Any, index: Any) -> Any:
    """The index counts elements from the start of a contiguous array, whatever its shape. Nothing checks bounds."""

    def build(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.load(_address(context, builder, array, *values), align=1)

    return (_Vector(array.dtype)(array, types.intp), build) if array.layout == "C" else None


@intrinsic
def store(_: Any, array: Any, index: Any, lanes: Any) -> Any:
    def build(context: Any, builder: Any, signature: Any, values: Any) -> None:
        builder.store(values[2], _address(context, builder, array, *values[:2]), align=1)

    return (types.void(array, types.intp, _Vector(array.dtype)), build) if array.layout == "C" else None


@intrinsic
def spread(_: Any, number: Any) -> Any:
    """One number in every lane, in its own precision."""
    return _Vector(number)(number), _lowering(lambda _, lanes: lanes)


@intrinsic
def if_less(_: Any, left: Any, right: Any, then: Any, otherwise: Any) -> Any:
    def emit(builder: Any, *lanes: Any) -> Any:
        return builder.select(builder.fcmp_ordered("<", *lanes[:2]), *lanes[2:])

    vector = _common(left, right, then, otherwise)
    return vector and (vector(left, right, then, otherwise), _lowering(emit))


def _of_singles(emit: Callable[[Any, Any], Any]) -> Any:
    single = _Vector(types.float32)
    return intrinsic(lambda _, lanes: (single(single), _lowering(emit)))


def _built_in(name: str) -> Any:
    def emit(builder: Any, lanes: Any) -> Any:
        kind = ir.FunctionType(lanes.type, [lanes.type])
        return builder.call(get_or_insert_function(builder.module, kind, f"llvm.{name}.v{LANES}f32"), [lanes])

    return _of_singles(emit)


def _exponent(builder: Any, lanes: Any) -> Any:
    biased = builder.lshr(builder.bitcast(lanes, _WORDS), _WORDS(23))
    return builder.sitofp(builder.sub(biased, _WORDS(127)), lanes.type)


def _two_to(builder: Any, lanes: Any) -> Any:
    biased = builder.add(builder.fptosi(lanes, _WORDS), _WORDS(127))
    return builder.bitcast(builder.shl(biased, _WORDS(23)), lanes.type)


# These take single precision only.
sqrt, floor = _built_in("sqrt"), _built_in("floor")
binary_exponent = _of_singles(_exponent)  # log2 of a positive number, rounded down
two_to_whole = _of_singles(_two_to)  # for a whole number from -126 to 127


def aligned_zeros(count: int) -> np.ndarray:
    """Single-precision zeros that start on a cache line. Loads that straddle two lines run at half speed."""
    padded = np.zeros(count + LANES, np.float32)
    skipped = -padded.__array_interface__["data"][0] % _CACHE_LINE // padded.itemsize
    return padded[skipped : skipped + count]
