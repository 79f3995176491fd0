"""Quantisation on the GPU, by kernels written in the language."""

# Kernels are compiled, not run, so Python's types do not describe them.
# mypy: ignore-errors

from __future__ import annotations

import math

from .. import _arrays
from .. import language as tl
from .._arguments import ScaledStorage, view
from .._arrays import Array
from .._math import cdiv, next_power_of_2
from .._runtime.jit import jit
from .host import LEAST_GLOBAL_SCALE, NVFP4_MAX, full_range
from .layouts import ATOM_ROWS

ROWS, COLUMNS = 128, 128
"""The tile of one program: whole atoms of blocked scales, in every format."""
_WARPS = 8
_LEAST_ROW_ELEMENTS, _MOST_ROW_ELEMENTS = 2048, 8192
"""In a tile of rows. It is flat, so that a few tokens still spread over many SMs."""


def _grid(shape: tuple[int, ...]) -> tuple[int]:
    return (math.prod(shape[:-2]) * cdiv(shape[-2], ROWS) * cdiv(shape[-1], COLUMNS),)


@jit
def batch_offsets(index, shape):
    offsets = ()
    for axis in tl.static_range(len(shape) - 3, -1, -1):
        offsets = (index % shape[axis], *offsets)
        index = index // shape[axis]
    return offsets


@jit
def tile_offsets(shape):
    """Where this program's tile starts. Tiles are numbered in row-major order."""
    index = tl.program_id(0)
    across, down = tl.cdiv(shape[-1], COLUMNS), tl.cdiv(shape[-2], ROWS)
    batch = batch_offsets(index // across // down, shape)
    return (*batch, index // across % down * ROWS, index % across * COLUMNS)


@jit
def finite_sizes(tile):
    sizes = tl.abs(tile.to(tl.float32))
    return tl.where(sizes < math.inf, sizes, 0.0)


@jit
def scale_for(amax, RANGE: tl.constexpr):
    return tl.where(amax == 0, 1.0, tl.maximum(tl.div_rn(amax, RANGE), LEAST_GLOBAL_SCALE))


@jit
def amax_kernel(x, amax):
    sizes = finite_sizes(x.load(tile_offsets(x.shape), (ROWS, COLUMNS)))
    tl.atomic_max(amax, tl.max(sizes), sem="relaxed")


@jit
def amax_to_scale_kernel(value):
    tl.store(value, scale_for(tl.load(value), NVFP4_MAX))


@jit
def quantize_kernel(x, out, RULE: tl.constexpr):
    offsets = tile_offsets(x.shape)
    global_scale = out.load_global_scale(offsets, (ROWS, COLUMNS))
    tile = x.load(offsets, (ROWS, COLUMNS))
    out.store(offsets, tl.quantize(tile, out.format, global_scale, scale_rule=RULE))


@jit(do_not_specialize=["down"])
def quantize_rows_kernel(
    x, out, factors, down, TILE: tl.constexpr, RANGE: tl.constexpr, RULE: tl.constexpr
):
    """A program takes whole rows, and reads them twice. `down` programs cover a matrix."""
    at = (*batch_offsets(tl.program_id(0) // down, x.shape), tl.program_id(0) % down * TILE[0])
    sizes = tl.zeros(TILE, tl.float32)
    for k in range(0, x.shape[-1], TILE[1]):
        sizes = tl.maximum(sizes, finite_sizes(x.load((*at, k), TILE)))
    global_scale = scale_for(tl.max(sizes, 1), RANGE)
    for k in range(0, x.shape[-1], TILE[1]):
        tile = tl.quantize(x.load((*at, k), TILE), out.format, global_scale, scale_rule=RULE)
        out._store_with_padding((*at, k), tile)
    factors.store((*at, 0), global_scale[:, None])


@jit
def dequantize_kernel(x, out):
    offsets = tile_offsets(x.shape)
    out.store(offsets, x.load(offsets, (ROWS, COLUMNS)).dequantize(out.dtype))


def default_global_scale(x: Array) -> Array:
    """The scale stays on the device, so nothing waits for it."""
    scale = _arrays.zeros((), "float32", like=x)
    amax_kernel[_grid(x.shape)](view(x), scale, num_warps=_WARPS)
    amax_to_scale_kernel[(1,)](scale, num_warps=1)
    return scale


def quantize(x: Array, out: ScaledStorage, rule: str) -> None:
    quantize_kernel[_grid(out._shape)](view(x), out, rule, num_warps=_WARPS)


def quantize_rows(x: Array, out: ScaledStorage, rule: str) -> Array:
    """Chooses a global scale for each row, in the same launch, and returns those."""
    *batch, rows, depth = out._shape
    factors = _arrays.empty((*batch, rows, 1), "float32", like=x)
    width = min(max(next_power_of_2(depth), COLUMNS), _MOST_ROW_ELEMENTS)
    height = max(_LEAST_ROW_ELEMENTS // width, 1)
    padded = cdiv(rows, ATOM_ROWS) * ATOM_ROWS if out._scale_layout == "blocked" else rows
    down = cdiv(padded, height)
    quantize_rows_kernel[(math.prod(batch) * down,)](
        *(view(x), out, view(factors), down, (height, width), full_range(out._format), rule),
        num_warps=_WARPS if width == _MOST_ROW_ELEMENTS else _WARPS // 2,
    )
    return factors


def dequantize(tensor: ScaledStorage, out: Array) -> None:
    dequantize_kernel[_grid(tensor._shape)](tensor, view(out), num_warps=_WARPS)
