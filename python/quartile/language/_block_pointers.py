"""Triton's block pointers.

One whose axes are all checked is a view. Only a view knows no other bounds and no cache modifiers,
so the rest are tiles of pointers, which the compiler raises to views where they feed a dot.
"""

from __future__ import annotations

import operator
from dataclasses import dataclass, field, replace
from typing import Any

from ..errors import CompileError
from . import _types
from ._casts import cast, convert
from ._extensions import must_use_result
from ._math import clamp
from ._memory import Block, load, pointee, store
from ._shapes import broadcast_to, permute
from ._tensor import Shape, known_integer, tensor, to_shape
from ._types import block_type, int32, int64, pointer_type
from ._views import View, locate_tile, to_fill, to_integer, to_offsets

_UNMOVED = "it gives a new block pointer, and leaves the old one where it is"


def _listed(values: Any) -> tuple[Any, ...]:
    return tuple(values) if isinstance(values, tuple | list) else (values,)


def _to_extent(value: Any) -> tensor:
    """Offsets are int32, so a longer axis has no end that they reach."""
    extent, most = to_integer(value, "an extent"), int32.get_int_max_value()
    if extent.dtype.get_int_max_value() > most:
        extent = clamp(cast(extent, int64), 0, most)
    return cast(extent, int32)


@dataclass(frozen=True, eq=False, repr=False)
class BlockPointer(Block):
    """The place of a tile in a strided array. `tl.load` and `tl.store` take it."""

    base: tensor
    shape: tuple[tensor, ...]
    strides: tuple[tensor, ...]
    offsets: tuple[tensor, ...]
    block_shape: Shape
    # The axes of its view: TMA looks for the contiguous one last. Any order gives the same values.
    _axes: Shape = field(compare=False)

    def __repr__(self) -> str:
        return f"a block pointer to {self.type.element_ty}"

    @property
    def dtype(self) -> _types.dtype:
        return self.base.dtype

    @property
    def type(self) -> pointer_type:
        return pointer_type(block_type(pointee(self.base), self.block_shape))

    @must_use_result(_UNMOVED)  # type: ignore[untyped-decorator]
    def advance(self, offsets: Any) -> BlockPointer:
        steps = to_offsets(offsets)
        if len(steps) != len(self.offsets):
            raise CompileError(f"{self!r} needs {len(self.offsets)} offsets, not {len(steps)}")
        return replace(self, offsets=tuple(map(operator.add, self.offsets, steps)))

    def load(self, *args: Any, **kwargs: Any) -> tensor:
        return load(self, *args, **kwargs)

    def store(self, *args: Any, **kwargs: Any) -> None:
        store(self, *args, **kwargs)

    def _find_checked(self, boundary_check: Any) -> list[int]:
        axes = sorted(map(operator.index, _listed(boundary_check or ())))
        if len(set(axes) & set(self._axes)) != len(axes):
            raise CompileError(f"boundary_check must name distinct axes of {self!r}, not {axes}")
        return axes

    def _reorder(self, values: tuple[Any, ...]) -> tuple[Any, ...]:
        return tuple(values[axis] for axis in self._axes)

    def _to_view(self) -> View:
        return View(self.base, self._reorder(self.shape), self._reorder(self.strides))

    def _locate(self, checked: list[int]) -> tuple[tensor, tensor | None]:
        array = self.base, self.shape, self.strides
        return locate_tile(*array, self.offsets, self.block_shape, checked)

    def _load(self, boundary_check: Any, padding_option: Any, **hints: Any) -> tensor:
        checked = self._find_checked(boundary_check)
        fill = to_fill(padding_option or "zero", pointee(self.base))
        if len(checked) < len(self._axes) or hints["cache_modifier"] or hints["volatile"]:
            return load(*self._locate(checked), other=fill if checked else None, **hints)
        offsets, shape = self._reorder(self.offsets), self._reorder(self.block_shape)
        # The shape of a block pointer may promise more memory than there is.
        policy = hints["eviction_policy"] or ""
        tile = self._to_view()._load(offsets, shape, fill, policy, is_confined=True)
        return permute(tile, [self._axes.index(axis) for axis in checked])

    def _store(self, value: Any, boundary_check: Any, **hints: Any) -> None:
        checked = self._find_checked(boundary_check)
        tile = broadcast_to(convert(value, pointee(self.base)), self.block_shape)
        if len(checked) < len(self._axes) or any(hints.values()):
            pointers, mask = self._locate(checked)
            store(pointers, tile, mask, **hints)
        else:
            self._to_view().store(self._reorder(self.offsets), permute(tile, self._axes))


def make_block_ptr(
    base: tensor, shape: Any, strides: Any, offsets: Any, block_shape: Any, order: Any
) -> BlockPointer:
    """Points to the tile of `block_shape` at `offsets` in a strided array.

    `order` lists the axes from the most contiguous, and changes no result.
    """
    pointee(base)
    if base.shape:
        raise CompileError(f"the base of a block pointer is one pointer, not {base.type}")
    block_shape = to_shape(block_shape)
    axes = list(range(len(block_shape)))
    lists = [_listed(each) for each in (shape, strides, offsets, order)]
    if any(len(each) != len(axes) for each in lists):
        raise CompileError(
            f"a block of {len(axes)} axes needs as many extents, strides, offsets and entries of "
            f"`order`, not {[len(each) for each in lists]}"
        )
    if sorted(map(operator.index, lists[3])) != axes:
        raise CompileError(f"`order` must name each axis once, not {list(lists[3])}")
    steps = tuple(cast(to_integer(stride, "a stride"), int64) for stride in lists[1])
    axes.sort(key=lambda axis: known_integer(steps[axis]) == 1)
    extents = tuple(map(_to_extent, lists[0]))
    return BlockPointer(base, extents, steps, tuple(to_offsets(offsets)), block_shape, tuple(axes))


@must_use_result(_UNMOVED)  # type: ignore[untyped-decorator]
def advance(base: BlockPointer, offsets: Any) -> BlockPointer:
    """A block pointer that lies `offsets` elements further along each axis."""
    if not isinstance(base, BlockPointer):
        raise CompileError(f"only a block pointer can be advanced, not {base!r}")
    moved: BlockPointer = base.advance(offsets)
    return moved
