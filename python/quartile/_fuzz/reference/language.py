"""The functions of `tl` that the generator uses, from their definitions."""

from __future__ import annotations

import builtins
from collections.abc import Sequence
from typing import Any

import ml_dtypes
import numpy as np

from ..._checking import reference
from .memory import Descriptor, Pointer
from .tiles import SUM_BITS, Tile, computed, largest, require_exact_sum, step, unwrap

_FP8_SUM_BITS = 12
"""Hopper's FP8 MMA has a short accumulator."""

make_tensor_descriptor = Descriptor
static_range = builtins.range


def range(*bounds: Any, **hints: object) -> builtins.range:
    return builtins.range(*bounds)


def debug_barrier() -> None:
    """A program's own accesses are always in order here."""


def cdiv(a: Any, b: Any) -> Any:
    return (a + (b - 1)) // b


def arange(start: int, stop: int) -> Tile:
    return Tile(np.arange(start, stop))


def full(shape: Sequence[int], value: Any, dtype: str) -> Tile:
    return Tile(np.full(shape, unwrap(value))).to(dtype)


def zeros(shape: Sequence[int], dtype: str) -> Tile:
    return full(shape, 0, dtype)


def cast(value: Any, dtype: str) -> Tile:
    return Tile(unwrap(value)).to(dtype)


def reshape(tile: Tile, shape: Sequence[int]) -> Tile:
    return Tile(tile.values.reshape(shape), tile.kind)


def permute(tile: Tile, axes: Sequence[int]) -> Tile:
    return Tile(tile.values.transpose(axes), tile.kind)


def split(tile: Tile) -> tuple[Tile, Tile]:
    return tile[..., 0], tile[..., 1]


def join(a: Tile, b: Tile) -> Tile:
    return Tile(np.stack((a.values, b.values), -1), a.kind)


def where(condition: Any, a: Any, b: Any) -> Tile:
    return computed(np.where(unwrap(condition), unwrap(a), unwrap(b)))


def maximum(a: Any, b: Any) -> Tile:
    return computed(np.maximum(unwrap(a), unwrap(b)))


def minimum(a: Any, b: Any) -> Tile:
    return computed(np.minimum(unwrap(a), unwrap(b)))


def clamp(tile: Tile, low: float, high: float) -> Tile:
    return computed(np.clip(tile.values, low, high))


def floor(tile: Tile) -> Tile:
    return computed(np.floor(tile.values))


def abs(tile: Tile) -> Tile:
    return computed(np.abs(tile.values))


def max(tile: Tile, axis: int | None = None) -> Tile:
    return computed(tile.values.max(axis))


def argmax(tile: Tile, axis: int) -> Tile:
    return computed(tile.values.argmax(axis))


def sum(tile: Tile, axis: int | None = None) -> Tile:
    require_exact_sum(largest(np.abs(tile.values).sum(axis)), step(tile.values), SUM_BITS + 2)
    return computed(tile.values.sum(axis))


def cumsum(tile: Tile, axis: int) -> Tile:
    sum(tile, axis)
    return computed(tile.values.cumsum(axis))


def dot(a: Tile, b: Tile, acc: Any = 0.0, **precision: object) -> Tile:
    x, y, start = np.asarray(a.values, np.float64), np.asarray(b.values, np.float64), unwrap(acc)
    is_fp8 = a.kind.startswith("float8") and b.kind.startswith("float8")
    require_exact_sum(
        largest(np.abs(x).sum(-1)) * largest(y) + largest(start),
        min(step(x) * step(y), step(start)),
        _FP8_SUM_BITS if is_fp8 else SUM_BITS,
    )
    return Tile(x @ y + start)


def _to_bytes(codes: Tile) -> reference.Bytes:
    if codes.kind == "float8e4nv":
        return codes.values.astype(ml_dtypes.float8_e4m3fn).view(np.uint8)
    return codes.values.astype(np.uint8)


def scaled(codes: Tile, scales: Tile, format: str) -> Tile:
    return Tile(reference.decode(_to_bytes(codes), _to_bytes(scales), format), format)


def _decode(codes: Tile, scales: Tile, element: str) -> Tile:
    narrow = "nvfp4" if scales.kind == "float8e4nv" else "mxfp4"
    return scaled(codes, scales, narrow if element == "e2m1" else "mxfp8")


def dot_scaled(
    a: Tile, a_scales: Tile, a_element: str, b: Tile, b_scales: Tile, b_element: str, acc: Any = 0.0
) -> Tile:
    return dot(_decode(a, a_scales, a_element), _decode(b.T, b_scales, b_element).T, acc)


def quantize(tile: Tile, format: str, global_scale: float | None = None) -> Tile:
    """Each step is rounded to float32. A global scale is a power of two."""
    require_exact_sum(largest(tile.values), step(tile.values))
    factor = global_scale or 1.0
    blocks = (tile.values / factor).astype(np.float32).reshape(-1, reference.BLOCKS[format])
    peaks = np.abs(blocks).max(-1, keepdims=True)
    element = ml_dtypes.float8_e4m3fn if format == "mxfp8" else ml_dtypes.float4_e2m1fn
    limit = 448.0 if format == "mxfp8" else 6.0
    if format == "nvfp4":
        wanted = np.clip(peaks / np.float32(limit), 2.0**-6, 448.0)
        scales = wanted.astype(ml_dtypes.float8_e4m3fn).astype(np.float32)
    else:
        scales = np.ldexp(np.float32(1), np.frexp(peaks)[1] - np.frexp(limit)[1])
    codes = np.clip(blocks * (np.float32(1) / scales), -limit, limit).astype(element)
    return Tile((codes.astype(np.float64) * scales * factor).reshape(tile.shape), format)


def load(pointer: Pointer, mask: Any = True, other: float = 0) -> Tile:
    return pointer.load(mask, other)


def store(pointer: Pointer, value: Any, mask: Any = True) -> None:
    pointer.cells.write(*pointer.select(mask, value))


def atomic_add(pointer: Pointer, value: Any, mask: Any = True, sem: str = "") -> None:
    pointer.cells.add(*pointer.select(mask, value))


def atomic_max(pointer: Pointer, value: Any, mask: Any = True, sem: str = "") -> None:
    pointer.cells.raise_to(*pointer.select(mask, value))
