"""Tiles whose elements are indices into other tiles."""

from __future__ import annotations

from typing import Any

from ..errors import CompileError
from ._casts import cast
from ._emitter import i32_attribute
from ._memory import to_mask
from ._operators import where
from ._shapes import broadcast_to, positions, to_axis
from ._tensor import emit, method, tensor, to_shape, to_tensor
from ._types import float4e2m1, float16, int32, int64


def _require_integers(value: Any, what: str) -> tensor:
    tile = to_tensor(value)
    if not tile.shape or not tile.dtype.is_int():
        raise CompileError(f"{what} must be a tile of integers, not {tile.type}")
    return tile


@method
def gather(src: tensor, index: tensor, axis: int) -> tensor:
    """Picks elements along `axis`: for axis 1, `src[i, index[i, j]]`.

    An index outside the axis gives an unspecified value.
    """
    src, index = to_tensor(src), _require_integers(index, "the index of a gather")
    if src.dtype == float4e2m1:
        return cast(gather(cast(src, float16), index, axis), src.dtype)
    attributes = {"axis": i32_attribute(to_axis(axis, len(src.shape)))}
    return emit("tile.gather", [src, cast(index, int32)], src.dtype, None, attributes)


@method
def flip(x: tensor, dim: int | None = None) -> tensor:
    """Reverses the order along `dim`, by default the last axis."""
    axis = to_axis(-1 if dim is None else dim, len(x.shape))
    return gather(x, broadcast_to(x.shape[axis] - 1 - positions(x.shape, axis), x.shape), axis)


@method
def histogram(input: tensor, num_bins: int, mask: Any = None) -> tensor:
    """How often each integer from 0 up to `num_bins` occurs in a vector, where `mask` is true."""
    values = _require_integers(input, "the input of a histogram")
    bins = cast(values, int32)
    if values.dtype.primitive_bitwidth > 32:
        bins = where(cast(bins, int64) == cast(values, int64), bins, -1)
    for counts in to_mask(mask):
        bins = where(broadcast_to(counts, bins.shape), bins, -1)
    return emit("tile.histogram", [bins], int32, to_shape(num_bins))
