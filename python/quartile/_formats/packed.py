"""The packed layouts: FP4 values and scales in the order that threads decode fastest.

Rows are padded to a multiple of 16, and K to one of 64, with zeros. Values and
scales lie in atoms of 16 rows, as `makePackedLayout` in the compiler orders them.

Except in the wide layout, a scale is stored as the code that `tile.apply_scale`
describes. An NVFP4 code is its scale over 2^7. An MX code is relative to the
row's *top*, the largest scale of a block that is not all zeros; the tops of 16
rows are the first column of one more atom, after those of the rows' scales.
"""

from __future__ import annotations

import math
import re
from collections.abc import Sequence
from typing import NamedTuple

from .. import _arrays
from .._arguments import Format
from .._arrays import Array, Layout
from .._math import cdiv
from ..errors import ArgumentError
from ..language._packed_views import (
    ATOM_COLUMNS,
    ATOM_DEPTH,
    ATOM_ROWS,
    CODED,
    EXPONENTS,
    GREATEST_DROP,
    MISSING_DROPS,
    NARROW,
    TOP_EXPONENT,
    WIDE,
)
from .formats import NVFP4

Shape = tuple[int, ...]

_ATOM_BYTES = ATOM_ROWS * ATOM_COLUMNS
_NAME = re.compile(rf"({CODED}|{NARROW}|{WIDE})(?::([0-9]{{1,10}})x([0-9]{{1,10}}))?")
_GREATEST_DROP = {NARROW: 11, CODED: GREATEST_DROP}
"""How many octaves a scale may lie below its row's top, so that products stay exact."""


class Packed(NamedTuple):
    data: Array
    scales: Array
    name: str


def is_packed(name: object) -> bool:
    return isinstance(name, str) and name.startswith(CODED)


def list_layouts(format: Format) -> tuple[str, ...]:
    """Those that `pack` can give a format."""
    if format.packing == 1:
        return ()
    return (CODED, WIDE) if format == NVFP4 else (CODED, NARROW, WIDE)


def _pad(shape: Shape) -> Shape:
    *batch, rows, depth = shape
    return (*batch, cdiv(rows, ATOM_ROWS) * ATOM_ROWS, cdiv(depth, ATOM_DEPTH) * ATOM_DEPTH)


def _spell(layout: str, shape: Shape) -> str:
    """The arrays cannot tell how much of them is padding, so the name does."""
    return layout if _pad(shape) == shape else f"{layout}:{shape[-2]}x{shape[-1]}"


def _has_tops(layout: str, format: Format) -> bool:
    return layout != WIDE and format != NVFP4


def _scales_shape(layout: str, format: Format, shape: Shape) -> Shape:
    *batch, rows, depth = shape
    across = cdiv(depth // format.block, ATOM_COLUMNS) + _has_tops(layout, format)
    return (*batch, cdiv(rows, ATOM_ROWS), across, _ATOM_BYTES)


def read_name(name: str, format: Format, data: Layout, stored: Shape) -> tuple[str, Shape]:
    """The layout and the logical shape of a tensor whose `data` holds `stored` values."""
    found = _NAME.fullmatch(name)
    if found is None or found[1] not in list_layouts(format):
        raise ArgumentError(f"qt.pack gives {format.name} no scale_layout {name!r}")
    shape = stored if found[2] is None else (*stored[:-2], int(found[2]), int(found[3]))
    is_whole = _pad(shape) == stored and shape[-1] % format.block == 0
    if not is_whole or not data.has_strides((*data.strides[:-2], data.shape[-1], 1)):
        raise ArgumentError(
            f"data of shape {data.shape} and strides {data.strides} is not what qt.pack gives "
            f"for {name!r}; a packed matrix cannot be sliced"
        )
    return found[1], shape


def scale_strides(scales: Layout, layout: str, format: Format, shape: Shape) -> Shape:
    """The strides of batches and atoms. Raises if `scales` cannot be packed ones."""
    wanted = _scales_shape(layout, format, shape)
    strides = (*scales.strides[:-3], *_arrays.contiguous_strides(wanted[-3:]))
    if scales.shape != wanted or not scales.has_strides(strides):
        raise ArgumentError(
            f"packed scales must have shape {wanted} and be contiguous, as qt.pack gives them, "
            f"but have shape {scales.shape} and strides {scales.strides}"
        )
    return strides[:-1]


def _rearrange(array: Array, shape: Sequence[int], order: Sequence[int], back: bool) -> Array:
    """Permutes the axes of `array`, taken as `shape`, or undoes that."""
    if back:
        shape, order = [shape[axis] for axis in order], list(map(order.index, range(len(order))))
    return _arrays.copy(_arrays.permute(array.reshape(tuple(shape)), order))


def _exchange_nibbles(pairs: Array) -> Array:
    """Transposes, in place, the 2 x 2 nibbles of each two bytes that lie two apart."""
    quads = pairs.reshape(math.prod(pairs.shape) // 4, 2, 2)
    difference = ((quads[:, 0] >> 4) ^ quads[:, 1]) & 0xF
    quads[:, 0] ^= difference << 4
    quads[:, 1] ^= difference
    return pairs


def _order_values(data: Array, back: bool) -> Array:
    # A row is 8 r + g. A byte of an atom's row is 16 h + 8 q + 4 w + t, for the lane (g, t).
    down, across = math.prod(data.shape[:-1]) // ATOM_ROWS, data.shape[-1] * 2 // ATOM_DEPTH
    axes, order = (down, 2, 8, across, 2, 2, 2, 4), (0, 3, 2, 7, 6, 1, 5, 4)
    if back:
        natural = _rearrange(_exchange_nibbles(_arrays.copy(data)), axes, order, back)
        return natural.reshape(data.shape)
    return _exchange_nibbles(_rearrange(data, axes, order, back)).reshape(data.shape)


def _order_scales(scales: Array, atoms: Shape, back: bool) -> Array:
    *batch, down, across, _ = atoms
    axes = (math.prod(batch) * down, 2, 8, across, ATOM_COLUMNS)
    result = _rearrange(scales, axes, (0, 3, 2, 4, 1), back)
    return result.reshape((*batch, down * ATOM_ROWS, across * ATOM_COLUMNS) if back else atoms)


def _padded(matrix: Array, rows: int, columns: int) -> Array:
    result = _arrays.zeros((*matrix.shape[:-2], rows, columns), "uint8", like=matrix)
    result[..., : matrix.shape[-2], : matrix.shape[-1]] = matrix
    return result


_SUBNORMAL_CODES = {1: 104, 2: 112, 3: 116, 4: 120, 5: 122, 6: 124, 7: 126}
_OTHER_CODES = {0: 0, 0x7F: 0xFF, **_SUBNORMAL_CODES}
"""Of the e4m3 scales whose codes are not their bytes plus `_CODE_OFFSET`."""
_CODE_OFFSET = 120


def _code_nvfp4(scales: Array, back: bool) -> Array:
    result = scales - _CODE_OFFSET if back else scales + _CODE_OFFSET
    for byte, code in _OTHER_CODES.items():
        result[scales == (code if back else byte)] = byte if back else code
    return result


def _count_missing(drops: Array) -> Array:
    """How many drops below each have no code."""
    return _arrays.view_as(drops >= MISSING_DROPS.start, "uint8") * len(MISSING_DROPS)


def _code_drops(drops: Array) -> Array:
    """Blocks of zeros may have any scale. Their codes keep it, and are never infinite."""
    drops = drops - _count_missing(drops)
    return (TOP_EXPONENT - drops % EXPONENTS) * 8 + drops // EXPONENTS


def _decode_drops(codes: Array) -> Array:
    drops = TOP_EXPONENT - codes // 8 + codes % 8 * EXPONENTS
    return drops + _count_missing(drops)


def _has_contents(array: Array) -> bool:
    return 0 not in array.shape and _arrays.describe(array, "scales").device != "meta"


def _code_mx(data: Array, scales: Array) -> tuple[str, Array, Array | None]:
    """The layout, and the scales and tops as it stores them."""
    if not _has_contents(scales):
        return NARROW, scales, None
    is_live = _arrays.maximum((data & 0x77).reshape(*scales.shape, -1))[..., 0] != 0
    tops = _arrays.maximum(scales * is_live)
    drops = tops - scales
    has_no_code = (scales == 0xFF) | ((drops >= MISSING_DROPS.start) & (drops < MISSING_DROPS.stop))
    greatest = int((drops * is_live).max())
    layout = next((name for name, most in _GREATEST_DROP.items() if greatest <= most), WIDE)
    if layout == WIDE or has_no_code.any():
        return WIDE, scales, None
    return layout, _code_drops(drops), tops


def pack(data: Array, scales: Array, format: Format) -> Packed:
    """Packs the bytes of natural FP4 values and scales. It waits for the device."""
    shape = (*data.shape[:-1], 2 * data.shape[-1])
    tops = None
    if format != NVFP4:
        layout, scales, tops = _code_mx(data, scales)
    elif _has_contents(scales) and (scales >= 0x80).any():
        layout = WIDE
    else:
        layout, scales = CODED, _code_nvfp4(scales, back=False)

    rows, depth = _pad(shape)[-2:]
    atoms = _scales_shape(layout, format, shape)
    matrix = _padded(scales, rows, atoms[-2] * ATOM_COLUMNS)
    if tops is not None:
        matrix[..., : shape[-2], -ATOM_COLUMNS] = tops[..., 0]
    values = _order_values(_padded(data, rows, depth // 2), back=False)
    return Packed(values, _order_scales(matrix, atoms, back=False), _spell(layout, shape))


def unpack(
    data: Array, scales: Array, format: Format, layout: str, shape: Shape
) -> tuple[Array, Array]:
    """The bytes that `pack` was given."""
    rows, depth = shape[-2:]
    matrix = _order_scales(scales, tuple(scales.shape), back=True)[..., :rows, :]
    natural = matrix[..., : depth // format.block]
    if _has_tops(layout, format):
        natural = matrix[..., -ATOM_COLUMNS, None] - _decode_drops(natural)
    elif layout != WIDE:
        natural = _code_nvfp4(natural, back=True)
    values = _order_values(data, back=True)[..., :rows, : depth // 2]
    return _arrays.copy(values), _arrays.copy(natural)
