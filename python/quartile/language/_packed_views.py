"""What a kernel gets for the result of `qt.pack`. `_formats/packed.py` describes the layouts."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

from ..errors import CompileError
from ._casts import cast
from ._operators import multiply_exactly, where
from ._scaled_tiles import FORMATS, Factor, ScaledTile, scale_shape
from ._scaled_views import ScaledView, positions
from ._tensor import Shape, constant, tensor, to_shape, to_tensor
from ._types import float8e4nv, float8e8m0, float16, float32, int16, int32, uint8
from ._views import View, clip_rows, to_offsets

CODED, NARROW, WIDE = "packed", "packed_narrow", "packed_wide"
"""Scales are coded; coded, and close enough for FP8 to hold the products; or left as they are."""

ATOM_ROWS, ATOM_DEPTH, ATOM_COLUMNS = 16, 64, 4

TOP_EXPONENT = 30
"""That of the code of an MX row's top, which means 2."""
GREATEST_DROP = 21
"""How many octaves a coded scale may lie below the top, so that products stay exact."""
EXPONENTS = TOP_EXPONENT + 1
MISSING_DROPS = range(160, 168)
"""The drops below a top, modulo 256, that the 248 finite codes leave out."""
_NVFP4_UNIT = 2.0**7


@dataclass(frozen=True, eq=False, repr=False)
class PackedView(ScaledView):
    """Atoms cannot start at any row, so `rows` leaves the views whole and notes its range."""

    _layout: str = CODED
    _height: tensor | None = None

    def __repr__(self) -> str:
        return f"a packed {self.format} tensor of rank {len(self.shape)}"

    @property
    def shape(self) -> tuple[tensor, ...]:
        *batch, rows, depth = self._values.shape
        return (*batch, rows if self._height is None else self._height, depth)

    @property
    def scale_layout(self) -> str:
        return CODED

    def load(self, offsets: Any, shape: Any, eviction_policy: str = "") -> ScaledTile:
        offsets, shape = to_offsets(offsets), to_shape(shape)
        per_block = scale_shape(shape, self.format)
        stored = list(offsets)
        if self._first_row is not None:
            stored[-2] = stored[-2] + self._first_row
        values, scales = self._load_pair(stored, shape, eviction_policy)
        inside = self._is_inside(offsets, per_block)
        if self._first_row is not None:
            row = positions(offsets, shape)[-2]
            values = where((row >= 0) & (row < self._height), values, constant(0.0, values.dtype))

        factor = None
        if self._layout != WIDE:
            codes = scales
            scales, unit = self._decode(codes, stored, per_block)
            if self._first_row is not None:
                codes = where(inside, codes, constant(0, uint8))
            factor = Factor((values, codes), unit, fits_fp8=self._layout == NARROW)
        if self._layout != WIDE or self._first_row is not None:
            scales = where(inside, scales, constant(1.0, scales.dtype))
        global_scale = self.load_global_scale(offsets, shape)
        tile = ScaledTile(values, scales, self.format, global_scale, self._values._name)
        return tile._with_factor(factor)

    def _is_inside(self, offsets: list[tensor], shape: Shape) -> tensor:
        """Which scales, of `shape`, exist for the values at `offsets`."""
        offsets = [*offsets[:-1], offsets[-1] // FORMATS[self.format].block]
        extents = (*self.shape[:-1], self._scales.shape[-1])
        inside = to_tensor(True)
        for position, extent in zip(positions(offsets, shape), extents, strict=True):
            inside = inside & (position >= 0) & (position < extent)
        return inside

    def _decode(self, codes: tensor, offsets: list[tensor], shape: Shape) -> tuple[tensor, tensor]:
        """The scales, and the unit that the codes count in."""
        if self.format == "nvfp4":
            halves = cast(cast(codes, int16) << 7, float16, bitcast=True)
            return cast(cast(halves, float32) / _NVFP4_UNIT, float8e4nv), to_tensor(_NVFP4_UNIT)
        tops = self._load_tops(offsets, shape)
        code = cast(codes, int32)
        drops = TOP_EXPONENT - (code >> 3) + (code & 7) * EXPONENTS
        drops = where(drops >= MISSING_DROPS.start, drops + len(MISSING_DROPS), drops)
        scales = cast(cast(cast(tops, int32) - drops, uint8), float8e8m0, bitcast=True)
        return scales, multiply_exactly(
            cast(cast(tops, float8e8m0, bitcast=True), float32), to_tensor(0.5)
        )

    def _load_tops(self, offsets: list[tensor], shape: Shape) -> tensor:
        *rows, blocks = self._scales.shape
        column = (blocks + (ATOM_COLUMNS - 1)) // ATOM_COLUMNS * ATOM_COLUMNS
        view = replace(self._scales, shape=(*rows, column + 1))
        return view._load([*offsets[:-1], column], (*shape[:-1], 1), None)

    def store(self, offsets: Any, tile: ScaledTile) -> None:
        raise CompileError(
            f"cannot store to `{self._values._name}`, which is packed; store to a tensor with "
            "natural or blocked scales, and pack that"
        )

    def rows(self, start: Any, count: Any) -> ScaledView:
        start, count = clip_rows(start, count, self.shape[-2])
        factor = self.global_scale
        if isinstance(factor, View):
            factor = factor._narrow(len(self.shape) - 2, start, count)
        first = start if self._first_row is None else start + self._first_row
        return replace(self, global_scale=factor, _first_row=first, _height=count)
