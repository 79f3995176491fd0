"""Pointers, views and descriptors over NumPy arrays."""

from __future__ import annotations

import copy
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..data import DTYPES
from .tiles import Ambiguous, Tile, convert, largest, require_exact_sum, step, unwrap

_NOBODY, _ADDING, _RAISING = -1, -2, -3

Offsets = NDArray[np.int64]


class Cells:
    """Flat memory. Each element of an output belongs to one program, or to one kind of atomic."""

    def __init__(self, values: NDArray[Any], kind: str, is_output: bool) -> None:
        self.values, self.kind, self.is_output = values, kind, is_output
        self.program = 0
        self._owners = np.full(values.size * is_output, _NOBODY, np.int32)

    def _claim(self, at: Offsets, owner: int) -> None:
        if at.size and not 0 <= at.min() <= at.max() < self.values.size:
            raise Ambiguous("an access is out of bounds")
        if self.is_output:
            owners = self._owners[at]
            if ((owners != _NOBODY) & (owners != owner)).any():
                raise Ambiguous("two programs race")
            self._owners[at] = owner

    def read(self, at: Offsets) -> NDArray[Any]:
        self._claim(at, self.program)
        return self.values[at]

    def write(self, at: Offsets, values: NDArray[Any]) -> None:
        self._claim(at, self.program)
        if self.kind in DTYPES:
            require_exact_sum(largest(values), step(values))
            values = convert(values, self.kind)
        self.values[at] = values
        if (self.values[at] != values).any():
            raise Ambiguous("two elements of a store race")

    def add(self, at: Offsets, values: NDArray[Any]) -> None:
        self._claim(at, _ADDING)
        before = self.values[at]
        require_exact_sum(largest(before) + largest(values), min(step(before), step(values)))
        np.add.at(self.values, at, values.astype(self.values.dtype))

    def raise_to(self, at: Offsets, values: NDArray[Any]) -> None:
        self._claim(at, _RAISING)
        require_exact_sum(largest(values), step(values))
        np.maximum.at(self.values, at, values)


class Pointer:
    def __init__(self, cells: Cells, offsets: Any) -> None:
        self.cells, self.offsets = cells, offsets

    def __add__(self, steps: Any) -> Pointer:
        return Pointer(self.cells, self.offsets + unwrap(steps))

    def select(self, mask: Any, values: Any) -> tuple[Offsets, NDArray[Any]]:
        """The offsets and the values where the mask is true."""
        offsets, chosen, spread = np.broadcast_arrays(self.offsets, unwrap(mask), unwrap(values))
        return offsets[chosen], spread[chosen]

    def load(self, mask: Any, other: float) -> Tile:
        offsets, chosen = np.broadcast_arrays(self.offsets, unwrap(mask))
        values = np.full(offsets.shape, other, self.cells.values.dtype)
        values[chosen] = self.cells.read(offsets[chosen])
        return Tile(values, self.cells.kind)


class View:
    def __init__(self, base: Pointer, shape: Sequence[int], strides: Sequence[int]) -> None:
        self.base, self.shape, self.strides = base, tuple(shape), tuple(strides)

    def _overlap(
        self, corner: Sequence[Any], extents: Sequence[int]
    ) -> tuple[Offsets, tuple[slice, ...]]:
        """The offsets of a box's part that lies in the view, and where that is in the box."""
        offsets, inside = np.asarray(self.base.offsets), []
        axes = zip(map(int, corner), extents, self.shape, self.strides, strict=True)
        for start, extent, size, stride in axes:
            first = max(start, 0)
            stop = max(min(start + extent, size), first)
            offsets = np.add.outer(offsets, np.arange(first, stop) * stride)
            inside.append(slice(first - start, stop - start))
        return offsets, tuple(inside)

    def _extents(self, shape: Sequence[int]) -> tuple[int, ...]:
        return (1,) * (len(self.shape) - len(shape)) + tuple(shape)

    def load(self, corner: Sequence[Any], shape: Sequence[int], eviction_policy: str = "") -> Tile:
        cells = self.base.cells
        values = np.zeros(self._extents(shape), cells.values.dtype)
        offsets, inside = self._overlap(corner, values.shape)
        values[inside] = cells.read(offsets)
        return Tile(values.reshape(shape), cells.kind)

    def gather(self, corner: Sequence[Any], width: int) -> Tile:
        *batch, rows, column = corner
        picked = [self.load((*batch, row, column), (width,)).values for row in rows.values]
        return Tile(np.stack(picked), self.base.cells.kind)

    def store(self, corner: Sequence[Any], tile: Tile) -> None:
        values = tile.values.reshape(self._extents(tile.shape))
        offsets, inside = self._overlap(corner, values.shape)
        self.base.cells.write(offsets, values[inside])

    def rows(self, start: Any, count: Any) -> View:
        axis = max(len(self.shape) - 2, 0)
        first = min(max(int(start), 0), self.shape[axis])
        kept = max(min(int(start) + int(count), self.shape[axis]) - first, 0)
        narrowed = copy.copy(self)
        narrowed.base = self.base + first * self.strides[axis]
        narrowed.shape = (*self.shape[:axis], kept, *self.shape[axis + 1 :])
        return narrowed


class ScaledView(View):
    """Its cells hold the real values, with every scale applied."""

    def __init__(
        self, base: Pointer, shape: Sequence[int], strides: Sequence[int], factor: float | None
    ) -> None:
        super().__init__(base, shape, strides)
        self.global_scale = factor


class Descriptor:
    def __init__(
        self, base: Pointer, shape: Sequence[int], strides: Sequence[int], block: Sequence[int]
    ) -> None:
        self._view, self._block = View(base, shape, strides), block

    def load(self, corner: Sequence[Any]) -> Tile:
        return self._view.load(corner, self._block)

    def store(self, corner: Sequence[Any], tile: Tile) -> None:
        self._view.store(corner, tile)
