"""What an index of a scaled tensor's elements means for its arrays."""

from __future__ import annotations

import operator
from typing import Any, NamedTuple

import numpy as np

from .. import _arrays
from .._arguments import Format
from .._arrays import Array
from ..errors import ArgumentError

Shape = tuple[int, ...]

_ALL = slice(None)


class Index(NamedTuple):
    outer: tuple[Any, ...]
    """Covers every axis but K."""
    start: int
    stop: int
    """The range of K, in elements."""

    def along_k(self, step: int) -> tuple[Any, ...]:
        """For an array that has an item for each `step` elements."""
        return (*self.outer, slice(self.start // step, self.stop // step))

    def keeps_matrices(self, depth: int) -> bool:
        rows = self.outer[-1]
        is_whole = isinstance(rows, slice) and rows == _ALL
        return is_whole and (self.start, self.stop) == (0, depth)


def _count_axes(item: Any) -> int:
    if item is None or item is Ellipsis:
        return 0
    return int(item.ndim) if "bool" in str(getattr(item, "dtype", "")) else 1


def parse(index: Any, shape: Shape, format: Format) -> Index:
    items = list(index) if isinstance(index, tuple) else [index]
    if not any(each is Ellipsis for each in items):
        items.append(Ellipsis)
    gaps = [place for place, each in enumerate(items) if each is Ellipsis]
    missing = len(shape) - sum(map(_count_axes, items))
    if missing < 0 or len(gaps) > 1:
        raise IndexError(f"too many indices for a ScaledTensor of shape {shape}")
    items[gaps[0] : gaps[0] + 1] = [_ALL] * missing

    last = items.pop()
    if not isinstance(last, slice) or last.step not in (None, 1):
        raise ArgumentError(
            f"K, the last axis, can only be sliced with a step of 1, not by {last!r}"
        )
    start, stop, _ = last.indices(shape[-1])
    if start % format.block or stop % format.block:
        raise ArgumentError(
            f"the slice {start}:{stop} of K would cut a block: {format.name} has blocks of "
            f"{format.block}"
        )
    return Index(tuple(items), start, max(start, stop))


def normalize_axis(axis: int, rank: int) -> int:
    if not -rank <= operator.index(axis) < rank:
        raise ArgumentError(f"the axis must be in [{-rank}, {rank}), not {axis}")
    return axis % rank


def spread(scale: float | Array | None, shape: Shape, like: Array) -> Array:
    """A global scale as an array of `shape`."""
    if scale is None or isinstance(scale, float):
        value = 1.0 if scale is None else scale
        scale = _arrays.empty((), "float32", like)
        scale[...] = value
    return scale.expand(shape) if _arrays.is_torch(scale) else np.broadcast_to(scale, shape)


def shrink(scale: Array) -> Array:
    """Without the repeats that broadcasting made."""
    strides = _arrays.describe(scale, "global_scale").strides
    return scale[tuple(_ALL if stride else slice(1) for stride in strides)]
