"""Explicit SIMD types for Numba.

A `SimdVector` supports scalar arithmetic on 32 float32 or 8 float64 lanes, so code written for one
small matrix processes one matrix per lane, without depending on LLVM's auto-vectorizer.
A `SimdArray` is a stack-allocated array of such vectors. No operation checks bounds.
"""

import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import (
    intrinsic,
    lower_cast,
    models,
    overload,
    register_jitable,
    register_model,
)

from reidkit._utils.jit import jit_internal

LANES_32 = 32
LANES_64 = 8


@register_jitable
def round_up(count: int, multiple: int) -> int:
    return -(-count // multiple) * multiple


@jit_internal
def allocate_aligned(shape: tuple[int, int, int]) -> np.ndarray:
    """Return a float32 array aligned to 64 bytes, so that no load crosses a cache line."""
    size = shape[0] * shape[1] * shape[2]
    buffer = np.empty(size + 16, np.float32)
    start = -np.int64(buffer.ctypes.data) % 64 // 4
    return buffer[start : start + size].reshape(shape)


class SimdVector(types.Type):
    def __init__(self, dtype: Any) -> None:
        self.dtype = dtype
        self.lane_count = LANES_32 if dtype.bitwidth == 32 else LANES_64
        self.llvm_type = ir.VectorType(
            ir.FloatType() if dtype.bitwidth == 32 else ir.DoubleType(), self.lane_count
        )
        super().__init__(f"SimdVector({dtype})")


class SimdArray(types.Type):
    def __init__(self, vector_type: SimdVector, shape: tuple[int, ...]) -> None:
        self.vector_type, self.shape = vector_type, shape
        super().__init__(f"SimdArray({vector_type}, {shape})")


register_model(SimdVector)(lambda manager, t: models.PrimitiveModel(manager, t, t.llvm_type))
register_model(SimdArray)(
    lambda manager, t: models.PrimitiveModel(manager, t, t.vector_type.llvm_type.as_pointer())
)


@lower_cast(types.Number, SimdVector)
def _broadcast(context: Any, builder: Any, source: Any, vector_type: SimdVector, value: Any) -> Any:
    scalar = context.cast(builder, value, source, vector_type.dtype)
    first = builder.insert_element(vector_type.llvm_type(None), scalar, cgutils.int32_t(0))
    return builder.shuffle_vector(
        first, first, ir.VectorType(cgutils.int32_t, vector_type.lane_count)(None)
    )


def _call_llvm(builder: Any, name: str, return_type: Any, *args: Any, **options: Any) -> Any:
    vector = args[-1].type
    suffix = f"v{vector.count}{vector.element.intrinsic_name}"
    signature = ir.FunctionType(return_type, [arg.type for arg in args])
    function = cgutils.get_or_insert_function(builder.module, signature, f"llvm.{name}.{suffix}")
    return builder.call(function, args, **options)


def _define_unary(function: Any, emit: Callable[..., Any]) -> None:
    @intrinsic
    def apply(_: Any, a: Any) -> Any:
        return a(a), lambda _context, builder, _signature, args: emit(builder, *args)

    overload(function, strict=False)(
        lambda a: (lambda a: apply(a)) if isinstance(a, SimdVector) else None
    )


def _define_binary(functions: list[Any], emit: Callable[..., Any]) -> None:
    @intrinsic
    def apply(_: Any, a: Any, b: Any) -> Any:
        vector_type = a if isinstance(a, SimdVector) else b

        def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            pairs = zip(args, signature.args, strict=True)
            return emit(
                builder, *(context.cast(builder, v, source, vector_type) for v, source in pairs)
            )

        return vector_type(a, b), generate

    def select_implementation(a: Any, b: Any) -> Any:
        return (
            (lambda a, b: apply(a, b))
            if isinstance(a, SimdVector) or isinstance(b, SimdVector)
            else None
        )

    for function in functions:
        overload(function, strict=False)(select_implementation)


_FMA_FLAGS = ["contract"]
_define_unary(operator.neg, lambda b, x: b.fneg(x))
_define_unary(math.sqrt, lambda b, x: _call_llvm(b, "sqrt", x.type, x))
_define_binary([operator.add, operator.iadd], lambda b, x, y: b.fadd(x, y, flags=_FMA_FLAGS))
_define_binary([operator.sub, operator.isub], lambda b, x, y: b.fsub(x, y, flags=_FMA_FLAGS))
_define_binary([operator.mul, operator.imul], lambda b, x, y: b.fmul(x, y, flags=_FMA_FLAGS))
_define_binary([operator.truediv], lambda b, x, y: b.fdiv(x, y))
_define_binary([math.copysign], lambda b, x, y: _call_llvm(b, "copysign", x.type, x, y))
_define_binary([np.maximum], lambda b, x, y: b.select(b.fcmp_ordered(">", x, y), x, y))


@intrinsic
def reduce_sum(_: Any, value: Any) -> Any:
    """Return the sum of the lanes."""

    def generate(_context: Any, builder: Any, _signature: Any, args: Any) -> Any:
        scalar = value.llvm_type.element
        return _call_llvm(
            builder, "vector.reduce.fadd", scalar, scalar(-0.0), *args, fastmath=["reassoc"]
        )

    return value.dtype(value), generate


def _get_vector_pointer(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    """Return a vector pointer to the element of the array `args[0]` at the index `args[1]`."""
    array_type, index_types = signature.args[:2]
    array = context.make_array(array_type)(context, builder, args[0])
    pairs = zip(cgutils.unpack_tuple(builder, args[1]), index_types, strict=True)
    index = [context.cast(builder, i, source, types.intp) for i, source in pairs]
    pointer = cgutils.get_item_pointer(context, builder, array_type, array, index)
    return builder.bitcast(pointer, SimdVector(array_type.dtype).llvm_type.as_pointer())


@intrinsic
def load(_: Any, array: Any, index: Any) -> Any:
    """Load consecutive elements of a contiguous `array`, starting at the tuple `index`."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.load(_get_vector_pointer(context, builder, signature, args), align=1)

    return SimdVector(array.dtype)(array, index), generate


@intrinsic
def store(_: Any, array: Any, index: Any, value: Any) -> Any:
    """Store `value` in a contiguous `array`, starting at the tuple `index`."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
        builder.store(args[2], _get_vector_pointer(context, builder, signature, args), align=1)

    return types.void(array, index, SimdVector(array.dtype)), generate


def _make_allocator(array_type: SimdArray) -> Callable[..., Any]:
    def generate(_context: Any, builder: Any, _signature: Any, _args: Any) -> Any:
        return cgutils.alloca_once(
            builder, array_type.vector_type.llvm_type, size=math.prod(array_type.shape)
        )

    return generate


@intrinsic(prefer_literal=True)
def allocate_simd_array(_: Any, dtype: Any, shape: Any) -> Any:
    """Allocate an uninitialized array in the caller's stack frame. `shape` must be a literal."""
    array_type = SimdArray(SimdVector(dtype.dtype), tuple(size.literal_value for size in shape))
    return array_type(dtype, shape), _make_allocator(array_type)


@intrinsic
def allocate_like(_: Any, other: Any) -> Any:
    return other(other), _make_allocator(other)


@intrinsic
def allocate_row_like(_: Any, other: Any) -> Any:
    array_type = SimdArray(other.vector_type, other.shape[-1:])
    return array_type(other), _make_allocator(array_type)


def _get_element_pointer(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    array_type, index = signature.args[:2]
    if isinstance(index, types.Integer):
        return builder.gep(args[0], [args[1]], inbounds=True)
    row, column = cgutils.unpack_tuple(builder, args[1])
    offset = builder.add(
        builder.mul(row, context.get_constant(types.intp, array_type.shape[1])), column
    )
    return builder.gep(args[0], [offset], inbounds=True)


@intrinsic
def _get_element(_: Any, array: Any, index: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.load(_get_element_pointer(context, builder, signature, args))

    return array.vector_type(array, index), generate


@intrinsic
def _set_element(_: Any, array: Any, index: Any, value: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
        vector = context.cast(builder, args[2], value, array.vector_type)
        builder.store(vector, _get_element_pointer(context, builder, signature, args))

    return types.void(array, index, value), generate


overload(operator.getitem)(
    lambda g, i: (lambda g, i: _get_element(g, i)) if isinstance(g, SimdArray) else None
)
overload(operator.setitem)(
    lambda g, i, v: (lambda g, i, v: _set_element(g, i, v)) if isinstance(g, SimdArray) else None
)
