"""Block-scaled tensors in global memory, as a kernel sees them."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

from .._math import cdiv, next_power_of_2
from ..errors import CompileError
from . import _gathers
from ._casts import cast
from ._emitter import current
from ._memory import load, write
from ._operators import where
from ._program import device_assert
from ._quantization import with_global_scale
from ._scale_flow import Relation
from ._scaled_tiles import (
    FORMATS,
    ScaledTile,
    require_no_global_scale,
    scale_shape,
)
from ._shapes import arange, indices, reshape
from ._tensor import Shape, Structure, constant, handles, known_integer, tensor, to_shape
from ._types import int64, ir_type, pointer_type, uint8
from ._views import View, clip_rows, eviction_hint, to_offsets

_ATOM_ROWS, _ATOM_COLUMNS = 128, 4


def positions(offsets: list[tensor], shape: Shape) -> list[tensor]:
    """Where each element of a tile lies, along each axis of its view."""
    found = list(offsets)
    for axis in range(-len(shape), 0):
        along = reshape(indices(shape[axis]), shape[axis], *(1,) * (-axis - 1))
        found[axis] = found[axis] + along
    return found


def _locate_blocked(scales: View, places: list[tensor]) -> tensor:
    *batches, row, column = places
    offset = (row & 31) * 16 + (row >> 5 & 3) * 4 + (column & 3)
    steps = [*batches, row >> 7, column >> 2]
    pointers = cast(scales.base, pointer_type(uint8)) + offset
    for step, stride in zip(steps, scales.strides, strict=True):
        pointers = pointers + cast(step, int64) * stride
    return pointers


def _store_blocked(
    scales: View, places: list[tensor], codes: tensor | None, mask: tensor, offset: Any = 0
) -> None:
    """Writes blocked scales, or with no `codes` their padding. `mask` guards the last two axes."""
    for batch, extent in zip(places[:-2], scales.shape, strict=False):
        mask = mask & (batch >= 0) & (batch < extent)
    value, zone = (0, 2) if codes is None else (codes, 1)
    write(_locate_blocked(scales, places) + offset, value, mask, {"tile.zone": f"{zone} : i32"})


def _zero_rows_below(scales: View, batches: list[tensor], left: tensor, count: int) -> None:
    """Zeros the rows of padding in the atoms that start among `count` columns from `left`.

    It walks the bytes in their order, so that a warp writes whole lines.
    """
    height, width = scales.shape[-2:]
    atoms = (left + 3 >> 2) + arange(0, next_power_of_2(cdiv(count, _ATOM_COLUMNS)))[:, None]
    starts = atoms * _ATOM_COLUMNS
    offset = arange(0, _ATOM_ROWS * _ATOM_COLUMNS)[None, :]
    is_padding = (offset >> 4) + (offset >> 2 & 3) * 32 >= (height & _ATOM_ROWS - 1)
    is_owned = (starts >= 0) & (starts < width) & (starts - left < count)
    corners = [*batches, height & -_ATOM_ROWS, starts]
    _store_blocked(scales, corners, None, is_padding & is_owned, offset)


@dataclass(frozen=True, eq=False, repr=False)
class ScaledView(Structure):
    """What a kernel gets for a `qt.ScaledTensor`.

    `global_scale` is None, a float32 scalar, or a view with an entry for each row.
    """

    format: str
    _values: View
    _scales: View
    global_scale: tensor | View | None
    # Blocked scales cannot start at any row, so `rows` leaves them whole and notes its start.
    _first_row: tensor | None = None
    # Whether the array of global scales is also an argument of its own. None means no.
    _is_scale_shared: tensor | None = None

    def __repr__(self) -> str:
        return f"an {self.format} tensor of rank {len(self.shape)}"

    @property
    def shape(self) -> tuple[tensor, ...]:
        """The run-time extents, in logical elements."""
        return self._values.shape

    @property
    def scale_layout(self) -> str:
        """One of "natural", "blocked", "packed" and "row"."""
        return "blocked" if self._scales._blocked else "natural"

    def load(self, offsets: Any, shape: Any, eviction_policy: str = "") -> ScaledTile:
        """The tile of `shape` at `offsets`. Past the edge, values are 0 and scales 1.

        The last offset is a multiple of the block. `eviction_policy` is as for `tl.load`.
        """
        offsets, shape = to_offsets(offsets), to_shape(shape)
        if self._first_row is None:
            pair = self._load_pair(offsets, shape, eviction_policy)
        else:
            per_block = scale_shape(shape, self.format)
            narrow = self._values.load(offsets, shape, eviction_policy)
            pair = narrow, self._load_shifted_scales(offsets, per_block)
        factor = self.load_global_scale(offsets, shape)
        return ScaledTile(*pair, self.format, factor, self._values._name)

    def gather(self, offsets: Any, width: Any) -> ScaledTile:
        """A matrix of `width` columns, from the rows that a tile picks, as for a view.

        Past the edge, values and scales have the code 0. The last offset is as for `load`.
        """
        if self.scale_layout not in ("natural", "blocked"):
            raise CompileError(f"cannot gather rows of a tensor that is {self.scale_layout}")
        values, scales = self._values, self._scales
        at = values._pick_rows(offsets, width)
        blocks = at._replace(
            column=self._scale_offsets([at.column])[0],
            width=scale_shape((at.rows.numel, at.width), self.format)[1],
        )
        narrow = _gathers.gather(values.base, values.shape, values.strides, at)
        if scales._blocked:
            rows = at.rows if self._first_row is None else at.rows + self._first_row
            pointers = _locate_blocked(scales, [*at.batch, rows, blocks.columns])
            codes = load(pointers, blocks.find_inside((*self.shape[:-1], scales.shape[-1])))
            per_block = cast(codes, scales.dtype, bitcast=True)
        else:
            per_block = _gathers.gather(scales.base, scales.shape, scales.strides, blocks)
        factor = self._gather_global_scale(at)
        return ScaledTile(narrow, per_block, self.format, factor, values._name)

    def _gather_global_scale(self, at: _gathers.Rows) -> tensor | None:
        factor = self.global_scale
        if not isinstance(factor, View):
            return factor
        return load(at.find_starts(factor.base, factor.strides), at.find_inside(factor.shape), 1.0)

    def _load_pair(self, offsets: list[tensor], shape: Shape, policy: str) -> tuple[tensor, tensor]:
        element, scale = FORMATS[self.format].element, self._scales.dtype
        per_block = scale_shape(shape, self.format)
        values, scales = current().create(
            "tile.load_scaled",
            [self._values._make(), self._scales._make(), *handles(offsets)],
            [ir_type(element, shape), ir_type(scale, per_block)],
            eviction_hint(policy),
            name=self._values._name,
        )
        return tensor(values, element, shape), tensor(scales, scale, per_block)

    def _load_shifted_scales(self, offsets: list[tensor], shape: Shape) -> tensor:
        *batches, row, column = self._scale_offsets(offsets)
        scales = self._scales._load([*batches, row + self._first_row, column], shape, 1.0)
        rows = positions(offsets, shape)[-2]
        return where((rows >= 0) & (rows < self.shape[-2]), scales, constant(1.0, scales.dtype))

    def _scale_offsets(self, offsets: list[tensor]) -> list[tensor]:
        block = FORMATS[self.format].block
        problem = f"is not a multiple of the block size {block}"
        if (known := known_integer(offsets[-1])) is not None and known % block:
            raise CompileError(f"the K offset {known} {problem}")
        device_assert(offsets[-1] & (block - 1) == 0, f"the K offset {problem}")
        return [*offsets[:-1], offsets[-1] >> block.bit_length() - 1]

    def load_global_scale(self, offsets: Any, shape: Any) -> tensor | None:
        """The global scale of the tile of `shape` at `offsets`, as `tl.quantize` takes it."""
        if not isinstance(self.global_scale, View):
            return self.global_scale
        rows = to_shape(shape)[:-1]
        factors = self.global_scale._load(to_offsets(offsets)[:-1], rows, 1.0)
        return reshape(factors, *rows, 1) if rows else factors

    def store(self, offsets: Any, tile: ScaledTile) -> None:
        """Writes a scaled tile's values and scales, and zeros the padding next to it.

        The tensor keeps its global scale, and a tile that has another is quantised again.
        """
        if not isinstance(tile, ScaledTile) or tile.format != self.format:
            raise CompileError(f"cannot store {tile!r} to {self!r}; use tl.quantize")
        if tile.scales.shape[:-1] != tile.shape[:-1]:
            raise CompileError(
                "cannot store a scaled tile whose blocks are not along its last axis"
            )
        offsets = to_offsets(offsets)
        tile = self._match_global_scale(offsets, tile)
        self._values.store(offsets, tile.values)
        if self._scales._blocked:
            self._store_blocked_scales(self._scale_offsets(offsets), tile.scales)
        else:
            self._scales.store(self._scale_offsets(offsets), tile.scales)

    def _match_global_scale(self, offsets: list[tensor], tile: ScaledTile) -> ScaledTile:
        """A kernel that writes the global scale, or divides by it, has seen to its tiles itself."""
        own = self.global_scale
        if own is None:
            require_no_global_scale(
                tile,
                f"a tile with a global scale is stored to `{self._values._name}`, which has none; "
                "give that tensor a global_scale, or quantise the tile without one",
            )
            return tile
        if own is tile.global_scale:
            return tile
        emitter, name = current(), self._values._name
        if isinstance(own, View) and emitter.foresight.holds(("writes scale", name)):
            return tile
        parts = handles([tile.values, tile.scales])
        if tile.global_scale is None and emitter.scale_flow.is_divided(parts, name):
            return tile
        wanted = self.load_global_scale(offsets, tile.shape)
        assert wanted is not None
        if self._is_scale_shared is not None:
            given = 1.0 if tile.global_scale is None else tile.global_scale
            wanted = where(self._is_scale_shared, given, wanted)
        return with_global_scale(tile, wanted)

    def _store_blocked_scales(self, offsets: list[tensor], scales: tensor) -> None:
        shape = scales.shape if len(scales.shape) > 1 else (1, *scales.shape)
        *batches, rows, columns = positions(offsets, shape)
        row_exists = (rows >= 0) & (rows < self.shape[-2])
        height, width = self._scales.shape[-2:]
        column_exists = (columns >= 0) & (columns < width)
        top, left = offsets[-2:]
        has_rows = self.shape[-2] > 0
        if self._first_row is not None:
            rows, top = rows + self._first_row, top + self._first_row
            has_rows = has_rows & (self._first_row + self.shape[-2] == height)

        codes = cast(scales, uint8, bitcast=True)
        _store_blocked(self._scales, [*batches, rows, columns], codes, row_exists & column_exists)

        # The tile that holds the last column or row owns the padding beyond it.
        owns_beside = (
            (width & _ATOM_COLUMNS - 1 != 0) & (left < width) & (width - left <= shape[-1])
        )
        with current().only_if(owns_beside._handle):
            beside = width + arange(0, _ATOM_COLUMNS)
            exists = row_exists & (beside <= (width | _ATOM_COLUMNS - 1))
            _store_blocked(self._scales, [*batches, rows, beside], None, exists)
        owns_below = (height & _ATOM_ROWS - 1 != 0) & (top < height) & (height - top <= shape[-2])
        with current().only_if((has_rows & owns_below)._handle):
            _zero_rows_below(self._scales, batches, left, shape[-1])

    def rows(self, start: Any, count: Any) -> ScaledView:
        """The tensor of `count` rows from `start`, as far as they exist."""
        axis = len(self.shape) - 2
        start, count = clip_rows(start, count, self.shape[axis])
        narrowed = replace(self, _values=self._values._narrow(axis, start, count))
        if isinstance(self.global_scale, View):
            narrowed = replace(narrowed, global_scale=self.global_scale._narrow(axis, start, count))
        if not self._scales._blocked:
            return replace(narrowed, _scales=self._scales._narrow(axis, start, count))
        first_row = start if self._first_row is None else start + self._first_row
        return replace(narrowed, _first_row=first_row)


def note_attribute(owner: object, name: str) -> None:
    """Hears of each attribute that a kernel names, to learn which global scales it looks after."""
    if isinstance(owner, ScaledView) and name in ("global_scale", "load_global_scale"):
        argument = owner._values._name
    elif isinstance(owner, ScaledTile) and name == "global_scale":
        argument = owner._argument
    else:
        return
    emitter = current()
    emitter.foresight.note(("reads scale", argument))
    if isinstance(owner.global_scale, View):
        emitter.scale_flow.mark(owner.global_scale.base._handle, Relation.ADDRESS, argument)
    elif owner.global_scale is not None:
        emitter.scale_flow.mark(owner.global_scale._handle, Relation.VALUE, argument)
