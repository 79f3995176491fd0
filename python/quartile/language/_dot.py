"""Matrix products."""

from __future__ import annotations

import math
import os
from collections.abc import Sequence
from typing import Any, NamedTuple

from ..errors import CompileError
from . import _types
from ._casts import cast, zeros
from ._emitter import array_attribute, choose, current, i32_attribute
from ._operators import multiply_exactly, where
from ._scaled_tiles import FORMATS, Factor, ScaledTile, check_bare_scales, is_bytes
from ._shapes import cat, part, reshape, trans
from ._tensor import emit, tensor, to_tensor
from ._types import (
    bfloat16,
    float4e2m1,
    float8e8m0,
    float16,
    float32,
    float64,
    int8,
    int32,
    require_dtype,
    uint8,
)

# The power of two that centres coded weights in the range of e4m3.
_FP8_GAIN = 5
# Into how many terms these precisions split a float32.
_BFLOAT16_TERMS = {"bf16x3": 2, "bf16x6": 3}
_PRECISIONS = {each: each for each in ("tf32", "tf32x3", "ieee", *_BFLOAT16_TERMS)}
_ELEMENTS = {
    "e2m1": float4e2m1,
    "e4m3": _types.float8e4nv,
    "e5m2": _types.float8e5,
    "bf16": bfloat16,
    "fp16": float16,
}

#: Values, and their scales if they have any.
_Parts = tuple[tensor, ...]


class _Accuracy(NamedTuple):
    """The attributes of `tile.dot` with these names."""

    precision: str = "tf32"
    max_imprecise: int = 0


def _matrix(value: tensor, batch: int) -> tensor:
    shape = value.shape[-2:]
    value = reshape(value, math.prod(value.shape[:-2]), *shape)
    return reshape(part(value, (batch, 0, 0), (1, *shape)), shape)


def _multiply_batches(lhs: _Parts, rhs: _Parts, acc: tensor, accuracy: _Accuracy) -> tensor:
    if any(each.shape[:-2] != acc.shape[:-2] for each in (*lhs, *rhs)):
        raise CompileError(
            f"dot operands disagree on the batch: {lhs[0].type}, {rhs[0].type} and {acc.type}"
        )
    products = []
    for batch in range(math.prod(acc.shape[:-2])):
        left, right = (tuple(_matrix(each, batch) for each in side) for side in (lhs, rhs))
        products.append(_multiply(left, right, _matrix(acc, batch), accuracy))
    while len(products) > 1:
        products = list(map(cat, products[::2], products[1::2]))
    return reshape(products[0], acc.shape)


def _to_signed(value: tensor) -> tensor:
    """Unsigned bytes, less 128."""
    return cast(value ^ 0x80, int8, bitcast=True)


def _multiply_bytes(lhs: tensor, rhs: tensor, acc: tensor) -> tensor:
    """`tile.dot` takes signed bytes. What unsigned ones exceed those by is added to the sum."""
    excess = []
    if lhs.dtype == uint8:
        lhs = _to_signed(lhs)
        excess.append(cast(rhs, int32).sum(0, keep_dims=True))
    if rhs.dtype == uint8:
        rhs = _to_signed(rhs)
        excess.append(cast(lhs, int32).sum(1, keep_dims=True))
    total = emit("tile.dot", [lhs, rhs, acc], int32)
    for each in excess:
        total = total + each * 128
    return total


def _split_into_bfloat16(value: tensor, count: int) -> list[tensor]:
    """Terms that sum to nearly `value`, from the largest down."""
    terms = [cast(value, bfloat16)]
    for _ in range(count - 1):
        value = value - cast(terms[-1], float32)
        terms.append(cast(value, bfloat16))
    return terms


def _multiply_in_terms(lhs: tensor, rhs: tensor, acc: tensor, count: int) -> tensor:
    """Tensor cores truncate as they add, so small products go first and `acc` stays outside."""
    left, right = _split_into_bfloat16(lhs, count), _split_into_bfloat16(rhs, count)
    small = zeros(acc.shape, float32)
    for order in range(count - 1, 0, -1):
        for index in range(order + 1):
            small = emit("tile.dot", [left[index], right[order - index], small], float32)
    # An infinity has no small terms, and only the product of the leading ones should see it.
    small = where(small.abs() < math.inf, small, 0.0)
    return acc + emit("tile.dot", [left[0], right[0], small], float32)


def _multiply(lhs: _Parts, rhs: _Parts, acc: tensor, accuracy: _Accuracy) -> tensor:
    if len(acc.shape) > 2:
        return _multiply_batches(lhs, rhs, acc, accuracy)
    if acc.dtype == int32:
        return _multiply_bytes(lhs[0], rhs[0], acc)
    if accuracy.precision in _BFLOAT16_TERMS:
        if lhs[0].dtype == rhs[0].dtype == float32:
            return _multiply_in_terms(lhs[0], rhs[0], acc, _BFLOAT16_TERMS[accuracy.precision])
        # Beside a scaled tile, this is about as precise.
        accuracy = accuracy._replace(precision="tf32x3")
    operands = [*lhs, *rhs, acc]
    if len(lhs) == len(rhs) == 2:
        return emit("tile.dot_scaled", operands, float32)
    attributes = {"precision": f"#tile.precision<{accuracy.precision}>"}
    if len(lhs) == len(rhs):
        if accuracy.max_imprecise and lhs[0].dtype.is_fp8():
            attributes["max_imprecise"] = i32_attribute(accuracy.max_imprecise)
        return emit("tile.dot", operands, acc.dtype, None, attributes)
    sizes = [1, 1, len(lhs) - 1, 1, len(rhs) - 1]
    attributes["operandSegmentSizes"] = array_attribute("i32", sizes)
    return emit("tile.dot_mixed", [acc, *lhs, *rhs], float32, None, attributes)


def _combine(first: tensor, second: tensor) -> list[tensor]:
    """Two global scales as their product and 1, unless that product leaves float32's range."""
    product = first * second
    is_normal = (product.abs() >= 2.0**-126) & (product.abs() < math.inf)
    return [where(is_normal, product, first), where(is_normal, 1.0, second)]


def _choose_types(
    a: tensor, b: tensor, acc: Any, out_dtype: _types.dtype | None
) -> tuple[_types.dtype, _types.dtype]:
    """The type in which products are summed, and that of the result."""
    if is_bytes(a) and is_bytes(b):
        results: tuple[_types.dtype, ...] = (int32,)
    else:
        results = (float64,) if a.dtype == b.dtype == float64 else (float32, float16, bfloat16)
    result = results[0]
    if acc is not None:
        result = to_tensor(acc).dtype
    elif out_dtype is not None and len(results) > 1:
        # As in Triton, factors with the range of float32 ignore a request for float16.
        is_ignored = require_dtype(out_dtype) == float16 and a.dtype in (float32, bfloat16)
        result = result if is_ignored else require_dtype(out_dtype)
    if result not in results:
        raise CompileError(f"a dot of {a.dtype} and {b.dtype} cannot accumulate in {result}")
    return results[0], result


def _widen_fp8(side: _Parts) -> _Parts:
    return (cast(side[0], float16),) if len(side) == 1 and side[0].dtype.is_fp8() else side


def _product(
    lhs: _Parts,
    rhs: _Parts,
    factors: list[tensor],
    acc: Any,
    out_dtype: _types.dtype | None,
    accuracy: _Accuracy,
    units: Sequence[tensor] = (),
) -> tensor:
    """`acc + (lhs @ rhs) * units * factors`, summed in at least 32 bits."""
    if any(side[0].dtype.is_fp8e4b15() for side in (lhs, rhs)):
        lhs, rhs = _widen_fp8(lhs), _widen_fp8(rhs)
    a, b = lhs[0], rhs[0]
    if len(a.shape) < 2 or len(b.shape) != len(a.shape):
        raise CompileError(f"a dot takes two matrices or two batches, not {a.type} and {b.type}")
    summed, result = _choose_types(a, b, acc, out_dtype)
    start = zeros((*a.shape[:-1], b.shape[-1]), summed) if acc is None else cast(acc, summed)
    if not factors and not units:
        return cast(_multiply(lhs, rhs, start, accuracy), result)
    product = _multiply(lhs, rhs, zeros(start.shape, summed), accuracy)
    # The scale of a single row is a scalar, and ordered sums must round it like that of many.
    are_scalars = len(factors) == 2 and not factors[0].shape and not factors[1].shape
    if are_scalars and not current().has_ordered_sums:
        factors = _combine(*factors)
    for factor in (*units, *factors):
        product = product * factor
    return cast(product if acc is None else start + product, result)


def _decode_to_fp8(factor: Factor) -> Factor:
    values, codes = factor.parts
    assert factor.unit is not None
    gain = {"gain": f"{_FP8_GAIN} : si32"}
    narrow = emit("tile.apply_scale", [values, codes], _types.float8e4nv, values.shape, gain)
    return Factor((narrow,), multiply_exactly(factor.unit, to_tensor(2.0**-_FP8_GAIN)))


def _is_coded(operand: Any) -> bool:
    return isinstance(operand, ScaledTile) and bool(operand._factor and operand._factor.parts[1:])


def _pair_with_coded(coded: ScaledTile, other: Any, allows_fp8: bool) -> list[Factor]:
    """A mixed dot takes the codes, so the other operand must do without scales."""
    assert coded._factor is not None
    if not isinstance(other, ScaledTile):
        plain = Factor((to_tensor(other),))
        is_fp8 = allows_fp8 and plain.parts[0].dtype in (_types.float8e4nv, _types.float8e5)
    elif other._factor and not _is_coded(other):
        plain, is_fp8 = other._factor, True
    else:
        wide = float16 if other.format == "nvfp4" else bfloat16
        decoded = emit("tile.apply_scale", [other.values, other.scales], wide, other.shape)
        plain, is_fp8 = Factor((decoded,)), False
    takes_fp8 = is_fp8 and coded._factor.fits_fp8
    return [_decode_to_fp8(coded._factor) if takes_fp8 else coded._factor, plain]


def _has_blocks_along(operand: Any, axis: int) -> bool:
    if not isinstance(operand, ScaledTile) or len(operand.shape) < 2:
        return True
    return operand.scales.shape[axis] != operand.shape[axis]


def _choose_factors(lhs: Any, rhs: Any, allows_fp8: bool) -> list[Factor]:
    """The operands in the forms that are cheapest to multiply."""
    blocks = {FORMATS[each.format].block for each in (lhs, rhs) if isinstance(each, ScaledTile)}
    # Formats that do not mix, and a forgotten transpose, are left for the verifier to name.
    is_valid = len(blocks) == 1 and _has_blocks_along(lhs, -1) and _has_blocks_along(rhs, -2)
    if is_valid and _is_coded(rhs):
        return _pair_with_coded(rhs, lhs, allows_fp8)[::-1]
    if is_valid and _is_coded(lhs):
        return _pair_with_coded(lhs, rhs, allows_fp8)
    return [
        Factor((each.values, each.scales) if isinstance(each, ScaledTile) else (to_tensor(each),))
        for each in (lhs, rhs)
    ]


def _choose_precision(input_precision: Any, allow_tf32: bool | None) -> str:
    source = "input_precision"
    if input_precision is None and (default := os.environ.get("TRITON_F32_DEFAULT")):
        source, input_precision = "TRITON_F32_DEFAULT", default
    elif input_precision is None:
        input_precision = "tf32" if allow_tf32 is None or allow_tf32 else "ieee"
    if isinstance(input_precision, str):
        input_precision = input_precision.lower()
    return str(choose(source, input_precision, _PRECISIONS))


def dot(
    input: Any,
    other: Any,
    acc: Any = None,
    input_precision: str | None = None,
    allow_tf32: bool | None = None,
    max_num_imprecise_acc: int | None = None,
    out_dtype: _types.dtype | None = None,
) -> tensor:
    """`acc + input @ other`, for matrices or batches of them. Either may be a scaled tile.

    Plain operands are floats of 8 to 64 bits, or bytes, whose int32 sums wrap. For float32,
    `input_precision` is "tf32", "tf32x3", "bf16x3", "bf16x6" or "ieee". The default is the
    variable `TRITON_F32_DEFAULT`, or else "tf32". The blocks of a scaled tile must lie along the
    contracted axis.

    Hopper sums products of plain FP8 in about 14 bits. With `max_num_imprecise_acc`, at most that
    many are summed so before they are added to `acc` in float32.
    """
    accuracy = _Accuracy(_choose_precision(input_precision, allow_tf32))
    if max_num_imprecise_acc is not None:
        if not isinstance(max_num_imprecise_acc, int) or max_num_imprecise_acc < 0:
            raise CompileError(
                "max_num_imprecise_acc must be a natural number known at compile time, "
                f"not {max_num_imprecise_acc!r}"
            )
        accuracy = accuracy._replace(max_imprecise=min(max(max_num_imprecise_acc, 1), 2**30))
    tiles = [each for each in (input, other) if isinstance(each, ScaledTile)]
    factors = [each.global_scale for each in tiles if each.global_scale is not None]
    lhs, rhs = _choose_factors(input, other, allows_fp8=max_num_imprecise_acc is not None)
    units = [each.unit for each in (lhs, rhs) if each.unit is not None]
    return _product(lhs.parts, rhs.parts, factors, acc, out_dtype, accuracy, units)


def _decode(name: str, values: Any, scales: Any, format: str, k_pack: bool) -> _Parts:
    """One operand of `dot_scaled`, with K as its last axis."""
    element = choose(f"{name}_format", format, _ELEMENTS)
    if element == float4e2m1 and is_bytes(values):
        packed = values if k_pack else trans(values)
        values = emit("tile.unpack", [packed], element)
        values = values if k_pack else trans(values)
    elif values.dtype.is_int() and values.dtype.primitive_bitwidth == element.primitive_bitwidth:
        values = cast(values, element, bitcast=True)
    elif values.dtype != element:
        raise CompileError(f"{name} is {values.type}, which does not hold {format}")
    if scales is None:
        return (cast(values, bfloat16) if element == float4e2m1 else values,)
    check_bare_scales(scales, "tl.dot_scaled")
    scales = to_tensor(scales)
    return values, cast(scales, float8e8m0, bitcast=True) if is_bytes(scales) else scales


def _has_no_format(values: tensor, scales: tensor) -> bool:
    """Whether Triton takes these, though they are neither NVFP4 nor MX."""
    if values.dtype.primitive_bitwidth == 16:
        return True
    if values.dtype.is_fp8() and scales.dtype == _types.float8e4nv:
        return True
    halves = (*values.shape[:-1], values.shape[-1] // 16)
    return scales.dtype == float8e8m0 and scales.shape == halves


def _apply_scales(values: tensor, scales: tensor) -> _Parts:
    """The scaled values, in 16 bits."""
    wide = float16 if values.dtype == float16 else bfloat16
    blocks = reshape(cast(values, float32), *scales.shape, values.numel // scales.numel)
    product = blocks * reshape(cast(scales, float32), *scales.shape, 1)
    return (cast(reshape(product, values.shape), wide),)


def dot_scaled(
    lhs: tensor,
    lhs_scale: Any,
    lhs_format: str,
    rhs: tensor,
    rhs_scale: Any,
    rhs_format: str,
    acc: Any = None,
    fast_math: bool = False,
    lhs_k_pack: bool = True,
    rhs_k_pack: bool = True,
    out_dtype: _types.dtype = float32,
) -> tensor:
    """A dot of block-scaled operands that are given as codes.

    Formats are "e2m1" (two to a byte), "e4m3", "e5m2", "bf16" and "fp16". Scales are
    [M, K/block] and [N, K/block]: bytes for e8m0, `float8e4nv` for NVFP4, or None.
    """
    sides = [
        _decode("lhs", to_tensor(lhs), lhs_scale, lhs_format, lhs_k_pack),
        _decode("rhs", trans(to_tensor(rhs)), rhs_scale, rhs_format, rhs_k_pack),
    ]
    sides = [
        _apply_scales(*side) if len(side) == 2 and _has_no_format(*side) else side for side in sides
    ]
    if len(sides[0]) == len(sides[1]) == 1 and not all(side[0].dtype.is_fp8() for side in sides):
        common = float16 if any(side[0].dtype == float16 for side in sides) else bfloat16
        sides = [(cast(side[0], common),) for side in sides]
    accuracy = _Accuracy(max_imprecise=1)  # FP8 without scales is summed as FP8 with them is.
    return _product(sides[0], tuple(map(trans, sides[1])), [], acc, out_dtype, accuracy)
