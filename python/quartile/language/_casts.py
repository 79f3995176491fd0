"""Conversions, and the rules that choose the type of a mixed operation."""

from __future__ import annotations

import functools
import math
from typing import Any

from ..errors import CompileError
from . import _e4b15, _types
from ._emitter import choose
from ._settings import current_settings
from ._shapes import broadcast, broadcast_to
from ._tensor import (
    constant,
    emit,
    known_integer,
    method,
    natural_type,
    tensor,
    to_shape,
    to_tensor,
)
from ._types import bfloat16, float16, float32, float64, int64, is_narrow, require_dtype

_NEAREST_EVEN = {"roundingmode": "0 : i32"}


def _convert(op: str, value: tensor, target: _types.dtype) -> tensor:
    return emit(op, [value], target, value.shape)


def _rename(value: tensor, target: _types.dtype) -> tensor:
    """Changes what only Python knows of a type: the IR has no signedness."""
    return tensor(value._handle, target, value.shape)


def _cast_pointer(value: tensor, target: _types.dtype) -> tensor:
    if value.dtype.is_floating() or target.is_floating():
        raise CompileError(f"cannot convert {value.dtype} to {target}")
    if value.dtype.is_ptr():
        value = _convert("tile.ptr_to_int", value, int64)
    if target.is_ptr():
        return _convert("tile.int_to_ptr", cast(value, int64), target)
    return cast(value, target)


def _cast_integer(value: tensor, target: _types.dtype) -> tensor:
    signed = value.dtype.is_int_signed()
    if target.is_floating():
        computed = float32 if is_narrow(target) else target
        return cast(_convert("arith.sitofp" if signed else "arith.uitofp", value, computed), target)
    if (known := known_integer(value)) is not None:
        return constant(known, target)
    growth = target.primitive_bitwidth - value.dtype.primitive_bitwidth
    if growth > 0:
        return _convert("arith.extsi" if signed else "arith.extui", value, target)
    return _convert("arith.trunci", value, target) if growth else _rename(value, target)


def _cast_float(value: tensor, target: _types.dtype) -> tensor:
    source = value.dtype
    if source.is_fp8e4b15():
        return cast(_e4b15.to_float16(value), target)
    if target.is_fp8e4b15():
        # Truncation keeps a value on its side of a tie.
        return to_tensor(_e4b15.from_float16(cast(cast(value, float32), float16, "rtz")))
    if target.is_int():
        if is_narrow(source):
            value = cast(value, float32)
        return _convert("arith.fptosi" if target.is_int_signed() else "arith.fptoui", value, target)
    shrinks = target.primitive_bitwidth < source.primitive_bitwidth
    if shrinks and source.primitive_bitwidth >= 32:
        # Without a mode, MLIR would merge this rounding with one from an integer.
        return emit("arith.truncf", [value], target, value.shape, _NEAREST_EVEN)
    widens_to_half = (
        is_narrow(source) and source != _types.float8e8m0 and target in (float16, bfloat16)
    )
    if float32 not in (source, target) and not widens_to_half:
        return cast(cast(value, float32), target)
    return _convert("arith.extf", value, target)


def _round_toward_zero(value: tensor, target: _types.dtype) -> tensor:
    """Rounds to nearest, then steps back wherever that grew the magnitude."""
    nearest = cast(value, target)
    grew = cast(nearest, value.dtype).abs() > value.abs()
    bits = _types.integer_type(target.primitive_bitwidth, signed=False)
    return _bitcast(_bitcast(nearest, bits) - cast(grew, bits), target)


def _bitcast(value: tensor, target: _types.dtype) -> tensor:
    source = value.dtype
    if source.primitive_bitwidth != target.primitive_bitwidth:
        raise CompileError(
            f"cannot bitcast {source} ({source.primitive_bitwidth} bits) "
            f"to {target} ({target.primitive_bitwidth} bits)"
        )
    if source.is_ptr() or target.is_ptr():
        return _cast_pointer(value, target)
    if source._ir == target._ir:
        return _rename(value, target)
    return _convert("arith.bitcast", value, target)


@method
def cast(
    input: Any, dtype: _types.dtype, fp_downcast_rounding: str | None = None, bitcast: bool = False
) -> tensor:
    """Converts `input` to `dtype`, or reinterprets its bits. `x.to(...)` is the same.

    Floats round to nearest even ("rtne") or toward zero ("rtz"). FP8 and FP4 saturate, though
    an infinity or NaN that is a constant, and an e5m2 infinity cast back to e5m2, need not.
    """
    value, target = to_tensor(input), require_dtype(dtype)
    source = value.dtype
    modes = {None: False, "rtne": False, "rtz": True}
    toward_zero = choose("fp_downcast_rounding", fp_downcast_rounding, modes)
    if source == target:
        return value
    if bitcast:
        return _bitcast(value, target)
    if source.is_ptr() or target.is_ptr():
        return _cast_pointer(value, target)
    if target.is_bool():
        return value != 0
    if source.is_int():
        return _cast_integer(value, target)
    narrows = target.is_floating() and target.primitive_bitwidth < source.primitive_bitwidth
    if toward_zero and narrows:
        return _round_toward_zero(value, target)
    return _cast_float(value, target)


@method
def to(input: Any, dtype: _types.dtype, *args: Any, **kwargs: Any) -> tensor:
    return cast(input, dtype, *args, **kwargs)


def _saturate(number: float, target: _types.dtype) -> int | float:
    """As the GPU converts. Kernels for any type pad their loads with an infinity."""
    if target.is_bool():
        return number
    least, most = target.get_int_min_value(), target.get_int_max_value()
    return 0 if math.isnan(number) else min(max(number, least), most)


def convert(value: Any, target: _types.dtype) -> tensor:
    """As `cast`, but a Python number is rounded once, straight to `target`."""
    if isinstance(value, float) and target.is_int() and current_settings().follows_triton:
        value = _saturate(value, target)
    if isinstance(value, int | float) and not target.is_ptr():
        return constant(value, target)
    return cast(value, target)


def full(shape: Any, value: Any, dtype: _types.dtype) -> tensor:
    """A tile with the scalar `value` everywhere."""
    if isinstance(value, tensor) and value.numel != 1:
        raise CompileError(f"the value of `full` must be a scalar, not {value.type}")
    return broadcast_to(convert(value, require_dtype(dtype)), to_shape(shape))


def zeros(shape: Any, dtype: _types.dtype) -> tensor:
    """A tile of zeros."""
    return full(shape, 0, dtype)


def zeros_like(input: tensor) -> tensor:
    """Zeros with the shape and type of `input`."""
    return broadcast_to(convert(0, input.dtype), input.shape)


def promote(a: _types.dtype, b: _types.dtype) -> _types.dtype:
    """The type in which values of two types are combined."""
    if a == b:
        return a
    if a.is_ptr() or b.is_ptr():
        raise CompileError(f"cannot combine {a} and {b}")
    for wide in (float64, float32, float16):
        if wide in (a, b):
            return wide
    if bfloat16 in (a, b):
        return float32
    if a.is_floating() and b.is_floating():
        return float32 if _types.float8e8m0 in (a, b) else float16
    if a.is_floating() or b.is_floating():
        raise CompileError(f"cannot combine {a} and {b}; convert one of them")
    return max(a, b, key=lambda each: (each.primitive_bitwidth, each.is_int_unsigned()))


def common_type(a: Any, b: Any) -> _types.dtype:
    """As `promote`, but a Python number adapts to a tensor of its own kind or a higher one."""
    if isinstance(b, tensor) and not isinstance(a, tensor):
        a, b = b, a
    if not isinstance(a, tensor) or not isinstance(b, int | float):
        return promote(type_of(a), type_of(b))
    own = natural_type(b)
    result = a.dtype if own._kind <= a.dtype._kind else promote(a.dtype, own)
    if result.is_int() and not _types.holds(result, int(b)):
        raise CompileError(f"{b} is out of range for {result}; convert the other operand first")
    return result


def to_operand(value: Any, *others: Any) -> tensor:
    """An operand of a comparison, a minimum or a maximum.

    In Triton 3.9 a number takes the type of the tensors beside it. One that they cannot hold keeps
    its own, as every number did in 3.6.
    """
    types = [each.dtype for each in others if isinstance(each, tensor)]
    if isinstance(value, int | float) and types and current_settings().follows_triton:
        target = functools.reduce(promote, types)
        if target.is_floating() or (isinstance(value, int) and _types.holds(target, value)):
            return constant(value, target)
    return to_tensor(value)


def type_of(value: Any) -> _types.dtype:
    return natural_type(value) if isinstance(value, int | float) else to_tensor(value).dtype


def unify(a: Any, b: Any, target: _types.dtype) -> tuple[tensor, ...]:
    return broadcast(convert(a, target), convert(b, target))
