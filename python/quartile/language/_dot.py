"""Matrix products."""

from __future__ import annotations

import math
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
from ._types import bfloat16, float4e2m1, float8e8m0, float16, float32, int32, require_dtype

# This many products of bytes still sum exactly in float32.
_EXACT_DEPTH = 256
# The power of two that centres coded weights in the range of e4m3.
_FP8_GAIN = 5
_PRECISIONS = {each: each for each in ("tf32", "tf32x3", "ieee")}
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
    return reshape(part(value, (batch, 0, 0), (1, *value.shape[1:])), value.shape[1:])


def _multiply_batches(lhs: _Parts, rhs: _Parts, acc: tensor, accuracy: _Accuracy) -> tensor:
    if len({(len(each.shape), each.shape[0]) for each in (*lhs, *rhs, acc)}) != 1:
        raise CompileError(
            f"dot operands disagree on the batch: {lhs[0].type}, {rhs[0].type} and {acc.type}"
        )
    products = []
    for batch in range(acc.shape[0]):
        left, right = (tuple(_matrix(each, batch) for each in side) for side in (lhs, rhs))
        products.append(_multiply(left, right, _matrix(acc, batch), accuracy))
    while len(products) > 1:
        products = list(map(cat, products[::2], products[1::2]))
    return reshape(products[0], acc.shape)


def _multiply_bytes(lhs: tensor, rhs: tensor, acc: tensor) -> tensor:
    (height, depth), (rhs_depth, width) = lhs.shape, rhs.shape
    lhs, rhs = cast(lhs, float16), cast(rhs, float16)
    pieces = [(lhs, rhs)]
    if depth == rhs_depth > _EXACT_DEPTH:
        pieces = [
            (part(lhs, (0, k), (height, _EXACT_DEPTH)), part(rhs, (k, 0), (_EXACT_DEPTH, width)))
            for k in range(0, depth, _EXACT_DEPTH)
        ]
    for left, right in pieces:
        product = _multiply((left,), (right,), zeros(acc.shape, float32), _Accuracy())
        acc = acc + cast(product, int32)
    return acc


def _multiply(lhs: _Parts, rhs: _Parts, acc: tensor, accuracy: _Accuracy) -> tensor:
    if len(acc.shape) == 3:
        return _multiply_batches(lhs, rhs, acc, accuracy)
    if acc.dtype == int32:
        return _multiply_bytes(lhs[0], rhs[0], acc)
    operands = [*lhs, *rhs, acc]
    if len(lhs) == len(rhs) == 2:
        return emit("tile.dot_scaled", operands, float32)
    attributes = {"precision": f"#tile.precision<{accuracy.precision}>"}
    if len(lhs) == len(rhs):
        if accuracy.max_imprecise and lhs[0].dtype.is_fp8():
            attributes["max_imprecise"] = i32_attribute(accuracy.max_imprecise)
        return emit("tile.dot", operands, float32, None, attributes)
    sizes = [1, 1, len(lhs) - 1, 1, len(rhs) - 1]
    attributes["operandSegmentSizes"] = array_attribute("i32", sizes)
    return emit("tile.dot_mixed", [acc, *lhs, *rhs], float32, None, attributes)


def _combine(first: tensor, second: tensor) -> list[tensor]:
    """Two global scales as their product and 1, unless that product leaves float32's range."""
    product = first * second
    is_normal = (product.abs() >= 2.0**-126) & (product.abs() < math.inf)
    return [where(is_normal, product, first), where(is_normal, 1.0, second)]


def _product(
    lhs: _Parts,
    rhs: _Parts,
    factors: list[tensor],
    acc: Any,
    out_dtype: _types.dtype,
    accuracy: _Accuracy,
    units: Sequence[tensor] = (),
) -> tensor:
    """`acc + (lhs @ rhs) * units * factors`, summed in 32 bits."""
    a, b = lhs[0], rhs[0]
    if len(a.shape) not in (2, 3) or len(b.shape) != len(a.shape):
        raise CompileError(f"a dot takes two matrices or two batches, not {a.type} and {b.type}")
    summed = int32 if is_bytes(a) and is_bytes(b) else float32
    result = int32 if summed == int32 else require_dtype(out_dtype)
    if acc is not None:
        result = to_tensor(acc).dtype
    if result not in ((int32,) if summed == int32 else (float32, float16, bfloat16)):
        raise CompileError(f"a dot of {a.dtype} and {b.dtype} cannot accumulate in {result}")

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
        is_fp8 = allows_fp8 and plain.parts[0].dtype.is_fp8()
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


def dot(
    input: Any,
    other: Any,
    acc: Any = None,
    input_precision: str | None = None,
    allow_tf32: bool | None = None,
    max_num_imprecise_acc: int | None = None,
    out_dtype: _types.dtype = float32,
) -> tensor:
    """`acc + input @ other`, for matrices or batches of them. Either may be a scaled tile.

    Plain operands are 8-, 16- or 32-bit floats, or bytes. For float32, `input_precision` is
    "tf32" (the default), "tf32x3" or "ieee". The blocks of a scaled tile must lie along the
    contracted axis.

    Hopper sums products of plain FP8 in about 14 bits. With `max_num_imprecise_acc`, at most that
    many are summed so before they are added to `acc` in float32.
    """
    if input_precision is None:
        input_precision = "tf32" if allow_tf32 is None or allow_tf32 else "ieee"
    accuracy = _Accuracy(choose("input_precision", input_precision, _PRECISIONS))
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


def _apply_to_halves(values: tensor, scales: tensor) -> _Parts:
    """Scales 16-bit values, which no scaled format holds."""
    blocks = reshape(cast(values, float32), *scales.shape, values.numel // scales.numel)
    product = blocks * reshape(cast(scales, float32), *scales.shape, 1)
    return (cast(reshape(product, values.shape), values.dtype),)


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
        _apply_to_halves(*side) if len(side) == 2 and side[0].dtype.itemsize == 2 else side
        for side in sides
    ]
    if len(sides[0]) == len(sides[1]) == 1 and not all(side[0].dtype.is_fp8() for side in sides):
        common = float16 if any(side[0].dtype == float16 for side in sides) else bfloat16
        sides = [(cast(side[0], common),) for side in sides]
    accuracy = _Accuracy(max_imprecise=1)  # FP8 without scales is summed as FP8 with them is.
    return _product(sides[0], tuple(map(trans, sides[1])), [], acc, out_dtype, accuracy)
