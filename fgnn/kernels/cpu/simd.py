"""Fixed-width vectors for Numba, so that a row of the state lives in registers.

Numba's own loops keep an accumulating row in memory and call a scalar exp. Here a row is one LLVM
vector of any length, which LLVM splits to fit the processor. Vectors support + − * / with vectors
and numbers. Nothing checks bounds.
"""

import math
import operator
from collections.abc import Callable, Iterable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import (
    NativeValue,
    intrinsic,
    lower_builtin,
    models,
    register_model,
    type_callable,
    unbox,
)

_INT32 = ir.IntType(32)
_FUSE = ("contract",)  # allows fused multiply-add, and nothing that would hide a NaN


class Lanes(types.Type):
    """A vector length. As an argument it makes Numba compile the kernel for that length."""

    def __init__(self, count: int) -> None:
        self.count = count
        super().__init__(f"Lanes{count}")


class Vector(types.Type):
    def __init__(self, dtype: Any, count: int) -> None:
        self.dtype, self.count = dtype, count
        super().__init__(f"Vector{count}{dtype}")


@register_model(Lanes)
class _LanesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, lanes: Lanes) -> None:
        super().__init__(manager, lanes, _INT32)


@register_model(Vector)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, vector: Vector) -> None:
        element = manager.lookup(vector.dtype).get_value_type()
        super().__init__(manager, vector, ir.VectorType(element, vector.count))


unbox(Lanes)(lambda *_: NativeValue(_INT32(0)))


def _shuffle(builder: Any, value: Any, positions: Iterable[int]) -> Any:
    mask = list(positions)
    return builder.shuffle_vector(value, value, ir.VectorType(_INT32, len(mask))(mask))


def _broadcast(context: Any, builder: Any, value: Any, kind: Any, vector: Vector) -> Any:
    if isinstance(kind, Vector):
        return value
    element = context.cast(builder, value, kind, vector.dtype)
    single = builder.insert_element(ir.VectorType(element.type, 1)(None), element, _INT32(0))
    return _shuffle(builder, single, [0] * vector.count)


def _address(context: Any, builder: Any, signature: Any, args: Any, vector: Vector) -> Any:
    """Of vector `args[1]` from the pointer `args[0]`."""
    index = context.cast(builder, args[1], signature.args[1], types.intp)
    start = builder.gep(args[0], [builder.mul(index, index.type(vector.count))])
    return builder.bitcast(start, context.get_value_type(vector).as_pointer())


@intrinsic
def load(_: Any, array: Any, index: Any, lanes: Lanes) -> Any:
    """Vector number `index` of the array, read as a flat sequence of vectors."""
    vector = Vector(array.dtype, lanes.count)

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.load(_address(context, builder, signature, args, vector), align=4)

    return vector(array, index, lanes), build


@intrinsic
def store(_: Any, array: Any, index: Any, vector: Vector) -> Any:
    """Write `vector` as vector number `index` of the array, read as a flat sequence of vectors."""

    def build(context: Any, builder: Any, signature: Any, args: Any) -> None:
        builder.store(args[2], _address(context, builder, signature, args, vector), align=4)

    return types.void(array, index, vector), build


@intrinsic
def prefetch(_: Any, array: Any, index: Any, lanes: Lanes) -> Any:
    """Start fetching what `load` will soon read, into L2, which can await more lines than L1."""
    vector = Vector(array.dtype, lanes.count)

    def build(context: Any, builder: Any, signature: Any, args: Any) -> None:
        start = _address(context, builder, signature, args, vector)
        start = builder.bitcast(start, cgutils.voidptr_t)
        kind = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, _INT32, _INT32, _INT32])
        function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        for line in range(0, vector.count * vector.dtype.bitwidth // 8, 64):
            address = builder.gep(start, [_INT32(line)])
            builder.call(function, [address, _INT32(0), _INT32(2), _INT32(1)])

    return types.void(array, index, lanes), build


@intrinsic
def number(_: Any, like: Any, value: Any) -> Any:
    """`value` with the dtype of the array `like`. Numba would widen a float to a double."""

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return context.cast(builder, args[1], value, like.dtype)

    return like.dtype(like, value), build


@intrinsic
def full(_: Any, like: Any, value: Any, lanes: Lanes) -> Any:
    """`value` in every lane, with the dtype of the array `like`."""
    vector = Vector(like.dtype, lanes.count)

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return _broadcast(context, builder, args[1], value, vector)

    return vector(like, value, lanes), build


def _sum_runs(builder: Any, value: Any, runs: int) -> Any:
    """Sum each of `runs` equal runs of consecutive lanes, pairwise."""
    length = value.type.count // runs
    if length == 1:
        return value
    half = length // 2

    def part(first: int, count: int) -> Any:
        lanes = (run * length + first + i for run in range(runs) for i in range(count))
        return _shuffle(builder, value, lanes)

    sums = _sum_runs(builder, builder.fadd(part(0, half), part(half, half)), runs)
    return builder.fadd(sums, part(length - 1, 1)) if length % 2 else sums


@intrinsic
def total(_: Any, vector: Vector) -> Any:
    """The sum of the lanes."""

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.extract_element(_sum_runs(builder, args[0], 1), _INT32(0))

    return vector.dtype(vector), build


@intrinsic
def fold(_: Any, vector: Vector, lanes: Lanes) -> Any:
    """Sum consecutive lanes until `lanes` remain: (a, b, c, d) → (a + b, c + d)."""

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return _sum_runs(builder, args[0], lanes.count)

    return Vector(vector.dtype, lanes.count)(vector, lanes), build


@intrinsic
def spread(_: Any, vector: Vector, lanes: Lanes) -> Any:
    """The transpose of `fold`: (a, b) → (a, a, b, b)."""

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        repeats = lanes.count // vector.count
        return _shuffle(builder, args[0], (lane // repeats for lane in range(lanes.count)))

    return Vector(vector.dtype, lanes.count)(vector, lanes), build


def _lanewise(emit: Callable[[Any, Any, Any], Any]) -> Any:
    """An intrinsic of two vectors, or of a vector and a number."""

    def typed(_: Any, a: Any, b: Any) -> Any:
        vector = a if isinstance(a, Vector) else b

        def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            left = _broadcast(context, builder, args[0], a, vector)
            return emit(builder, left, _broadcast(context, builder, args[1], b, vector))

        return vector(a, b), build

    return intrinsic(typed)


def _define(instruction: str, *operators: Any) -> None:
    """Give vectors the `operators`. An `overload` would compile a function for each length."""

    def result_type(a: Any, b: Any) -> Vector | None:
        return next((kind for kind in (a, b) if isinstance(kind, Vector)), None)

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        left, right = (
            _broadcast(context, builder, value, kind, signature.return_type)
            for value, kind in zip(args, signature.args, strict=True)
        )
        return getattr(builder, instruction)(left, right, flags=_FUSE)

    for each in operators:
        type_callable(each)(lambda _: result_type)
        for kinds in [(Vector, Vector), (Vector, types.Number), (types.Number, Vector)]:
            lower_builtin(each, *kinds)(build)


_define("fadd", operator.add, operator.iadd)
_define("fsub", operator.sub, operator.isub)
_define("fmul", operator.mul, operator.imul)
_define("fdiv", operator.truediv)

# Both return `a` where it is NaN.
maximum = _lanewise(lambda builder, a, b: builder.select(builder.fcmp_ordered("<", a, b), b, a))
minimum = _lanewise(lambda builder, a, b: builder.select(builder.fcmp_ordered(">", a, b), b, a))
# 1 where a ≥ b, else 0.
at_least = _lanewise(lambda builder, a, b: builder.uitofp(builder.fcmp_ordered(">=", a, b), a.type))


@intrinsic
def choose(_: Any, a: Vector, b: Vector, then: Vector, otherwise: Vector) -> Any:
    """The lanes of `then` where a ≥ b, and elsewhere those of `otherwise`."""

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.select(builder.fcmp_ordered(">=", *args[:2]), *args[2:])

    return then(a, b, then, otherwise), build


@intrinsic
def exp(_: Any, vector: Vector) -> Any:
    """e^x for x up to 88. In single precision it is 0 below −87, where floats turn subnormal."""

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        (x,) = args
        if vector.dtype == types.float32:
            return _exp_float(builder, x)
        kind = ir.FunctionType(x.type, [x.type])
        name = f"llvm.exp.v{vector.count}f64"
        return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), [x])

    return vector(vector), build


def _exp_float(builder: Any, x: Any) -> Any:
    """2^n · e^r with n = round(x / ln 2), and e^r from its Taylor series (error below 10⁻⁸)."""
    integers = ir.VectorType(_INT32, x.type.count)

    def constant(value: float) -> Any:
        return x.type([value] * x.type.count)

    def multiply_add(a: Any, b: Any, c: Any) -> Any:
        return builder.fadd(builder.fmul(a, b, flags=_FUSE), c, flags=_FUSE)

    # Adding 1.5·2²³ rounds to a whole number, and leaves n + 127 in the lowest bits.
    shift = constant(1.5 * 2**23 + 127)
    shifted = multiply_add(x, constant(1 / math.log(2)), shift)
    n = builder.fsub(shifted, shift)
    ln2_high = 355 / 512  # few bits, so that n times it is exact
    r = multiply_add(n, constant(-ln2_high), x)
    r = multiply_add(n, constant(ln2_high - math.log(2)), r)
    series = constant(1 / math.factorial(7))
    for degree in reversed(range(7)):
        series = multiply_add(series, r, constant(1 / math.factorial(degree)))
    exponent = builder.shl(builder.bitcast(shifted, integers), integers([23] * x.type.count))
    result = builder.fmul(series, builder.bitcast(exponent, x.type))
    return builder.select(builder.fcmp_ordered("<", x, constant(-87)), constant(0), result)
