"""Rows of a view that a tile of indices picks. They are reached through pointers."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

from ..errors import CompileError
from ._casts import cast
from ._math import maximum
from ._memory import load, pointee, store
from ._operators import where
from ._shapes import indices, reshape
from ._tensor import emit, tensor, to_tensor
from ._types import float4e2m1, int32, int64, pointer_type, uint8, uint32


class Rows(NamedTuple):
    """Where the elements of a gathered matrix lie in their view."""

    batch: Sequence[tensor]
    """Scalars, or like `rows`. Those count last in masks and addresses, as a loop changes them."""
    rows: tensor
    """int32, with one column."""
    column: tensor
    width: int

    @property
    def columns(self) -> tensor:
        return self.column + reshape(indices(self.width), 1, self.width)

    def find_inside(self, shape: Sequence[tensor]) -> tensor:
        """Which elements lie within these extents. The last is left out for a shorter `shape`."""
        mask = _is_below(self.rows, shape[len(self.batch)])
        leading = list(zip(self.batch, shape, strict=False))
        terms = [term for term in leading if not term[0].shape]
        if len(shape) > len(self.batch) + 1:
            terms.append((self.columns, shape[-1]))
        for offset, extent in terms + [term for term in leading if term[0].shape]:
            mask = mask & _is_below(offset, extent)
        return mask

    def find_starts(self, base: tensor, strides: Sequence[tensor], steps: Any = None) -> tensor:
        """The address of each row, plus any `steps` along it."""
        *leading, rows = zip((*self.batch, self.rows), strides, strict=False)
        for offset, stride in (*(term for term in leading if not term[0].shape), rows):
            base = base + cast(offset, int64) * stride
        base = base if steps is None else base + steps
        # A negative offset is masked off, and one without a sign is cheaper to multiply.
        for offset, stride in (term for term in leading if term[0].shape):
            base = base + cast(cast(offset, uint32), int64) * stride
        return base


def _is_below(index: tensor, extent: tensor) -> tensor:
    """A negative index, read as unsigned, is beyond every extent."""
    return to_tensor(cast(index, uint32) < cast(maximum(extent, 0), uint32))


def to_row_indices(value: Any) -> tensor:
    """An int32 column. An index that does not fit stays outside every view, and does not wrap."""
    rows = to_tensor(value)
    if len(rows.shape) != 1 or not rows.dtype.is_int():
        raise CompileError(f"the rows must be a tile of integers with one axis, not {rows.type}")
    narrow = cast(rows, int32)
    if rows.dtype.get_int_max_value() > int32.get_int_max_value():
        narrow = where(cast(narrow, int64) == cast(rows, int64), narrow, -1)
    return reshape(narrow, *rows.shape, 1)


def locate(
    base: tensor, shape: Sequence[tensor], strides: Sequence[tensor], at: Rows
) -> tuple[tensor, tensor]:
    """The pointers and the mask. The column comes last, as it is what a loop changes."""
    steps = cast(reshape(indices(at.width), 1, at.width), int64) * strides[-1]
    pointers = at.find_starts(base, strides, steps) + cast(at.column, int64) * strides[-1]
    return pointers, at.find_inside(shape)


def gather(base: tensor, shape: Sequence[tensor], strides: Sequence[tensor], at: Rows) -> tensor:
    """Zero bits past the edge."""
    if pointee(base) != float4e2m1:
        return load(*locate(base, shape, strides, at))
    pairs = gather(
        cast(base, pointer_type(uint8)),
        (*shape[:-1], shape[-1] >> 1),
        (*(stride >> 1 for stride in strides[:-1]), strides[-1]),
        at._replace(column=at.column >> 1, width=at.width // 2),
    )
    return emit("tile.unpack", [pairs], float4e2m1)


def scatter(
    base: tensor, shape: Sequence[tensor], strides: Sequence[tensor], at: Rows, tile: tensor
) -> None:
    pointers, mask = locate(base, shape, strides, at)
    store(pointers, tile, mask)
