"""Strided views of global memory, and Triton's tensor descriptors on top of them."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from ..errors import CompileError
from . import _atomics, _gathers, _types
from ._casts import cast
from ._emitter import choose, current
from ._math import maximum, minimum, round_to_tf32
from ._memory import EVICTION_POLICIES, load, pointee, to_stored, writable_pointee
from ._operators import where
from ._settings import current_settings
from ._shapes import broadcast_to, positions, reshape
from ._tensor import Shape, Structure, handles, number_attribute, tensor, to_shape, to_tensor
from ._types import block_type, float4e2m1, int32, int64, ir_type, pointer_type, storage_type, uint8

_FAR_OUTSIDE = -(1 << 30)


def to_integer(value: Any, what: str) -> tensor:
    scalar = to_tensor(value)
    if scalar.shape or not scalar.dtype.is_int():
        raise CompileError(f"{what} must be a scalar integer, not {scalar.type}")
    return scalar


def to_index(value: Any, what: str) -> tensor:
    """An int32 position. One that does not fit stays outside every view, and does not wrap."""
    scalar = to_integer(value, what)
    narrow = cast(scalar, int32)
    if scalar.dtype.get_int_max_value() <= int32.get_int_max_value():
        return narrow
    fits = cast(narrow, int64) == cast(scalar, int64)
    return where(fits, narrow, _FAR_OUTSIDE)


def to_offsets(offsets: Any) -> list[tensor]:
    offsets = offsets if isinstance(offsets, tuple | list) else (offsets,)
    return [to_index(offset, "an offset") for offset in offsets]


def eviction_hint(policy: str) -> dict[str, str]:
    """The attributes of a load from a view."""
    name = choose("eviction_policy", policy, EVICTION_POLICIES)
    return {"evict": f"#tile.evict<{name}>"} if policy else {}


def locate_tile(
    base: tensor,
    extents: Sequence[tensor],
    strides: Sequence[tensor],
    offsets: Sequence[tensor],
    shape: Shape,
    checked: Iterable[int],
) -> tuple[tensor, tensor | None]:
    """Pointers to a tile of a strided array, and a mask for the `checked` axes."""
    at = [offset + positions(shape, axis) for axis, offset in enumerate(offsets)]
    for position, stride in zip(at, strides, strict=True):
        base = base + cast(position, int64) * stride
    mask = None
    for axis in checked:
        is_inside = (at[axis] >= 0) & (at[axis] < extents[axis])
        mask = is_inside if mask is None else mask & is_inside
    return base, mask


def to_fill(padding_option: Any, element: _types.dtype) -> float | None:
    if not choose("padding_option", padding_option, {"zero": False, "nan": True}):
        return None
    if not element.is_floating():
        raise CompileError(f"an array of {element} cannot be padded with NaN")
    return math.nan


def clip_rows(start: Any, count: Any, rows: tensor) -> tuple[tensor, tensor]:
    """The start and length of the part of a range that lies within `rows`."""
    start = cast(to_integer(start, "the first row"), int64)
    end = start + cast(to_integer(count, "the number of rows"), int64)
    first = minimum(maximum(start, 0), rows)
    return cast(first, int32), cast(maximum(minimum(end, rows) - first, 0), int32)


@dataclass(frozen=True, eq=False, repr=False)
class View(Structure):
    """A strided array in global memory: what a kernel gets for `qt.view(array)`.

    `shape` and `strides` are tuples of run-time scalars, and `base` is a pointer.
    """

    base: tensor
    shape: tuple[tensor, ...]
    strides: tuple[tensor, ...]
    _name: str = field(default="", compare=False)
    _layout: str = "strided"

    def __repr__(self) -> str:
        return f"a view of rank {len(self.shape)} of {self.dtype}"

    @property
    def dtype(self) -> _types.dtype:
        """The type of the elements."""
        return pointee(self.base)

    @property
    def _blocked(self) -> bool:
        return self._layout == "blocked"

    def _make(self) -> int:
        """Views are rebuilt at each access, so only scalars pass through control flow."""
        layout = "" if self._layout == "strided" else f", {self._layout}"
        type = f"!tile.view<{len(self.shape)} x {storage_type(self.dtype)._ir}{layout}>"
        operands = handles([self.base, *self.shape, *self.strides])
        return current().create("tile.make_view", operands, [type], name=self._name)[0]

    def _load(
        self,
        offsets: Any,
        shape: Shape,
        fill: float | None,
        policy: str = "",
        is_confined: bool = False,
    ) -> tensor:
        stored = storage_type(self.dtype)
        if not shape:
            return reshape(self._load(offsets, (1,), fill, policy, is_confined), ())
        attributes = eviction_hint(policy)
        if is_confined:
            attributes["confined"] = "unit"
        if fill is not None:
            attributes["fill"] = number_attribute(fill, stored)
        operands = [self._make(), *handles(to_offsets(offsets))]
        (result,) = current().create(
            "tile.view_load", operands, [ir_type(stored, shape)], attributes, name=self._name
        )
        return cast(tensor(result, stored, shape), self.dtype)

    def load(self, offsets: Any, shape: Any, eviction_policy: str = "") -> tensor:
        """The tile of `shape` at `offsets`; zero past the edge.

        There is an offset for each axis. The tile covers the last axes. `eviction_policy` is as
        for `tl.load`.
        """
        return self._load(offsets, to_shape(shape), None, eviction_policy)

    def store(self, offsets: Any, tile: Any) -> None:
        """Converts `tile` to the view's type and writes the part that lies inside the view."""
        value = to_stored(tile, writable_pointee(self.base))
        operands = [*to_offsets(offsets), broadcast_to(value, value.shape or (1,))]
        current().create("tile.view_store", [self._make(), *handles(operands)], [])

    def _pick_rows(self, offsets: Any, width: Any) -> _gathers.Rows:
        rank = len(self.shape)
        if rank < 2 or not isinstance(offsets, tuple | list) or len(offsets) != rank:
            raise CompileError(
                f"picking rows of {self!r} takes two axes or more, and an offset for each"
            )
        rows, (column,) = _gathers.to_row_indices(offsets[-2]), to_offsets(offsets[-1])
        batch = [
            _gathers.to_row_indices(each) if to_tensor(each).shape else to_index(each, "an offset")
            for each in offsets[:-2]
        ]
        for each in batch:
            if each.shape not in ((), rows.shape):
                raise CompileError(
                    f"a tile of offsets must have one for each of the {rows.numel} rows, "
                    f"not {each.numel}"
                )
        return _gathers.Rows(batch, rows, column, to_shape((rows.numel, width))[1])

    def _refuse_fp4(self, action: str) -> None:
        if self.dtype == float4e2m1:
            raise CompileError(f"cannot {action} rows of {self!r}; view the array as bytes")

    def gather(self, offsets: Any, width: Any) -> tensor:
        """A matrix of `width` columns, from the rows that a tile picks; zero past the edge.

        The offsets are as for `load`, but the last but one is a tile with the index of each row.
        Those in front of it may be such tiles too, as the pages of a cache are.
        """
        self._refuse_fp4("gather")
        return _gathers.gather(self.base, self.shape, self.strides, self._pick_rows(offsets, width))

    def scatter(self, offsets: Any, tile: Any) -> None:
        """Stores a matrix where `gather` would read it. Of rows with one index, any may win."""
        self._refuse_fp4("scatter")
        tile = to_tensor(tile)
        at = self._pick_rows(offsets, tile.shape[-1] if tile.shape else 1)
        if tile.shape != (at.rows.numel, at.width):
            raise CompileError(f"cannot scatter {tile.type} to {at.rows.numel} rows")
        _gathers.scatter(self.base, self.shape, self.strides, at, tile)

    def rows(self, start: Any, count: Any) -> View:
        """The view of `count` rows from `start`, as far as they exist."""
        axis = max(len(self.shape) - 2, 0)
        return self._narrow(axis, *clip_rows(start, count, self.shape[axis]))

    def _narrow(self, axis: int, start: tensor, count: tensor) -> View:
        step = self.strides[axis]
        if self.dtype == float4e2m1:
            packed = cast(self.base, pointer_type(uint8)) + cast(start, int64) * (step // 2)
            base = cast(packed, self.base.dtype)
        else:
            base = self.base + cast(start, int64) * step
        return replace(self, base=base, shape=(*self.shape[:axis], count, *self.shape[axis + 1 :]))


@dataclass(frozen=True)
class tensor_descriptor_type:
    """The `type` of a descriptor."""

    block_type: block_type


@dataclass(frozen=True, eq=False, repr=False)
class tensor_descriptor(Structure):
    """A view that is accessed in tiles of `block_shape`."""

    _view: View
    block_shape: tuple[int, ...]
    _pads_with_nan: bool = False
    _rounds_to_tf32: bool = False

    def __repr__(self) -> str:
        return f"a descriptor of {self.block_type}"

    @property
    def dtype(self) -> _types.dtype:
        """The type of the elements."""
        return self._view.dtype

    @property
    def block_type(self) -> block_type:
        """The type of a tile."""
        return _types.block_type(self.dtype, self.block_shape)

    @property
    def type(self) -> tensor_descriptor_type:
        return tensor_descriptor_type(self.block_type)

    @property
    def shape(self) -> tuple[tensor, ...]:
        """The run-time extents."""
        return self._view.shape

    @property
    def strides(self) -> tuple[tensor, ...]:
        """The run-time strides."""
        return self._view.strides

    def _round(self, tile: tensor) -> tensor:
        return round_to_tf32(tile) if self._rounds_to_tf32 else tile

    def load(self, offsets: Any) -> tensor:
        """The tile at `offsets`."""
        fill = math.nan if self._pads_with_nan else None
        return self._round(self._view._load(offsets, self.block_shape, fill))

    def store(self, offsets: Any, value: Any) -> None:
        """Writes the part of a tile that lies inside the array."""
        self._view.store(offsets, broadcast_to(value, self.block_shape))

    def _check_one_row(self) -> None:
        if len(self.block_shape) != 2 or self.block_shape[0] != 1:
            raise CompileError(f"to pick rows, the block must be one row, but this is {self!r}")

    def gather(self, x_offsets: Any, y_offset: Any) -> tensor:
        """The rows that a tile picks, from column `y_offset`. The block must be one row."""
        self._check_one_row()
        view, offsets, width = self._view, (x_offsets, y_offset), self.block_shape[1]
        if not self._pads_with_nan:
            return self._round(view.gather(offsets, width))
        at = view._pick_rows(offsets, width)
        pointers, mask = _gathers.locate(view.base, view.shape, view.strides, at)
        return self._round(load(pointers, mask, math.nan))

    def scatter(self, value: Any, x_offsets: Any, y_offset: Any) -> None:
        """Stores a matrix where `gather` would read it."""
        self._check_one_row()
        self._view.scatter((x_offsets, y_offset), value)

    def _locate(self, offsets: Any) -> tuple[tensor, tensor]:
        view, shape, offsets = self._view, self.block_shape, to_offsets(offsets)
        if len(offsets) != len(shape):
            raise CompileError(f"{self!r} needs {len(shape)} offsets, not {len(offsets)}")
        axes = range(len(shape))
        pointers, mask = locate_tile(view.base, view.shape, view.strides, offsets, shape, axes)
        return pointers, broadcast_to(mask, shape)

    def _update(self, atomic: Callable[..., Any], offsets: Any, value: Any) -> None:
        pointers, mask = self._locate(offsets)
        atomic(pointers, broadcast_to(value, self.block_shape), mask, "relaxed")

    def _limit(self, kind: str, atomic: Callable[..., Any], offsets: Any, value: Any) -> None:
        if self.dtype in (_types.float16, _types.bfloat16):
            pointers, mask = self._locate(offsets)
            _atomics.extremum_by_swaps(kind, pointers, value, mask, self._view.base)
        elif self.dtype.is_floating() and current_settings().follows_triton:
            raise CompileError(
                f"under triton.jit, a descriptor of {self.dtype} has no atomic_{kind}; "
                f"use tl.atomic_{kind}"
            )
        else:
            self._update(atomic, offsets, value)

    def atomic_add(self, offsets: Any, value: Any) -> None:
        """Adds a tile to the array. Each element is a relaxed atomic, here and below."""
        self._update(_atomics.atomic_add, offsets, value)

    def atomic_min(self, offsets: Any, value: Any) -> None:
        """Lowers the array to a tile."""
        self._limit("min", _atomics.atomic_min, offsets, value)

    def atomic_max(self, offsets: Any, value: Any) -> None:
        """Raises the array to a tile."""
        self._limit("max", _atomics.atomic_max, offsets, value)

    def atomic_and(self, offsets: Any, value: Any) -> None:
        """Applies `& value` to the array."""
        self._update(_atomics.atomic_and, offsets, value)

    def atomic_or(self, offsets: Any, value: Any) -> None:
        """Applies `| value` to the array."""
        self._update(_atomics.atomic_or, offsets, value)

    def atomic_xor(self, offsets: Any, value: Any) -> None:
        """Applies `^ value` to the array."""
        self._update(_atomics.atomic_xor, offsets, value)


def make_tensor_descriptor(
    base: tensor, shape: Any, strides: Any, block_shape: Any, padding_option: str = "zero"
) -> tensor_descriptor:
    """Describes an array. Past its edge, loads give "zero" or "nan"."""
    element, block_shape = pointee(base), to_shape(block_shape)
    if base.shape:
        raise CompileError(f"the base of a descriptor is one pointer, not {base.type}")
    if not len(shape) == len(strides) == len(block_shape):
        raise CompileError(
            f"a descriptor has {len(shape)} extents, {len(strides)} strides and a block of "
            f"{len(block_shape)} axes; these must agree"
        )
    pads_with_nan = to_fill(padding_option, element) is not None
    view = View(
        base,
        tuple(cast(to_integer(extent, "an extent"), int32) for extent in shape),
        tuple(cast(to_integer(stride, "a stride"), int64) for stride in strides),
    )
    return tensor_descriptor(view, block_shape, pads_with_nan)


def load_tensor_descriptor(desc: tensor_descriptor, offsets: Any) -> tensor:
    """The same as `desc.load(offsets)`."""
    return desc.load(offsets)


def store_tensor_descriptor(desc: tensor_descriptor, offsets: Any, value: Any) -> None:
    """The same as `desc.store(offsets, value)`."""
    desc.store(offsets, value)
