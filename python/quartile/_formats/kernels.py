"""Quantisation on the GPU, by kernels written in the language."""

# Kernels are compiled, not run, so Python's types do not describe them.
# mypy: ignore-errors

from __future__ import annotations

from .. import _arrays
from .. import language as tl
from .._arguments import ScaledStorage, view
from .._arrays import Array
from .._runtime.jit import jit
from . import tiling
from .host import LEAST_GLOBAL_SCALE, NVFP4_MAX, full_range
from .tiling import tile_offsets

_MOST_HELD = 8
"""Runs of 16-bit elements in a thread, which then take 64 registers."""


@jit
def finite_sizes(tile):
    """The magnitudes, with NaN for an infinity: a maximum then passes over it."""
    values = tile.to(tl.float32) if tile.dtype == tl.float64 else tile
    return values * 0.0 + tl.abs(values)


@jit
def scale_for(amax, RANGE: tl.constexpr):
    return tl.where(amax == 0, 1.0, tl.maximum(tl.div_rn(amax, RANGE), LEAST_GLOBAL_SCALE))


@jit
def amax_kernel(x, amax, TILE: tl.constexpr):
    sizes = finite_sizes(x.load(tile_offsets(x.shape, TILE), TILE))
    tl.atomic_max(amax, tl.maximum(tl.max(sizes), 0.0), sem="relaxed")


@jit
def amax_to_scale_kernel(value):
    tl.store(value, scale_for(tl.load(value), NVFP4_MAX))


@jit
def quantize_kernel(x, out, TILE: tl.constexpr, RULE: tl.constexpr):
    offsets = tile_offsets(x.shape, TILE)
    tile = x.load(offsets, TILE)
    global_scale = out.load_global_scale(offsets, TILE)
    out.store(offsets, tl.quantize(tile, out.format, global_scale, scale_rule=RULE))


@jit
def choose_row_scales(factors, at, tiles, RANGE: tl.constexpr):
    """The global scales of whole rows, which `tiles` hold side by side. They go to `factors`."""
    sizes = 0.0
    for tile in tiles:  # Each thread first reduces its own runs, so that the warps meet once.
        runs = finite_sizes(tile).reshape(tile.shape[0], tile.shape[1] // tiling.RUN, tiling.RUN)
        sizes = tl.maximum(sizes, tl.max(runs, 2))
    global_scale = scale_for(tl.max(sizes, 1), RANGE)
    factors.store((*at, 0), global_scale[:, None])
    return global_scale


@jit
def find_global_scale(out, factors, at, tiles, RANGE: tl.constexpr):
    """That of `out`, or with `factors` one that is chosen for each row."""
    if factors is None:
        return out.load_global_scale((*at, 0), tiles[0].shape)
    return choose_row_scales(factors, at, tiles, RANGE)


@jit
def load_rows(x, at, TILE: tl.constexpr, HELD: tl.constexpr):
    return [x.load((*at, index * TILE[1]), TILE) for index in range(HELD)]


@jit
def store_tile(out, offsets, tile, global_scale, RULE: tl.constexpr):
    narrow = tl.quantize(tile, out.format, global_scale, scale_rule=RULE)
    if out.global_scale is None:  # It gets the chosen ones after the launch.
        narrow = tl.scaled(narrow.values, narrow.scales, out.format)
    out.store(offsets, narrow)


@jit
def divide(tile, global_scale):
    if global_scale is None:
        return tile
    by_row = global_scale[:, None] if len(global_scale.shape) == 1 else global_scale
    return tl.div_rn(tile.to(tl.float32), by_row)


@jit
def larger(sizes, tile):
    return tl.maximum(sizes, tl.abs(tile), tl.PropagateNan.ALL)


@jit
def store_row_scales(out, at, sizes, RULE: tl.constexpr):
    """For the "row" layout. Gives what each row is multiplied by."""
    amax = tl.reduce(sizes, 1, larger, keep_dims=True)
    return out._store_row_scales(at, amax.to(tl.float32), RULE)


@jit
def store_rows(out, at, tiles, global_scale, RULE: tl.constexpr):
    if out.scale_layout == "row":
        tiles, sizes = [divide(tile, global_scale) for tile in tiles], 0.0
        for tile in tiles:
            sizes = larger(sizes, tile)
        inverse = store_row_scales(out, at, sizes, RULE)
    for index in tl.static_range(len(tiles)):
        offsets = (*at, index * tiles[0].shape[1])
        if out.scale_layout == "row":
            out._values.store(offsets, tiles[index].to(tl.float32) * inverse)
        else:
            store_tile(out, offsets, tiles[index], global_scale, RULE)


@jit
def held_rows_kernel(
    x, out, factors, TILE: tl.constexpr, HELD: tl.constexpr, RANGE: tl.constexpr, RULE: tl.constexpr
):
    at = tile_offsets(x.shape, TILE)[:-1]
    tiles = load_rows(x, at, TILE, HELD)
    store_rows(out, at, tiles, find_global_scale(out, factors, at, tiles, RANGE), RULE)


@jit
def reread_rows_kernel(
    x, out, factors, TILE: tl.constexpr, RANGE: tl.constexpr, RULE: tl.constexpr
):
    """For what registers cannot hold: very long rows, or the many rows of a transposed tile."""
    at = tile_offsets(x.shape, TILE)[:-1]
    sizes = tl.zeros(TILE, tl.float32)
    if factors is None:
        global_scale = out.load_global_scale((*at, 0), TILE)
    else:
        for k in range(0, x.shape[-1], TILE[1]):
            sizes = tl.maximum(sizes, finite_sizes(x.load((*at, k), TILE)))
        global_scale = scale_for(tl.max(sizes, 1), RANGE)
        factors.store((*at, 0), global_scale[:, None])
    if out.scale_layout == "row":
        sizes = tl.zeros(TILE, tl.float32)
        for k in range(0, x.shape[-1], TILE[1]):
            sizes = larger(sizes, divide(x.load((*at, k), TILE).to(tl.float32), global_scale))
        inverse = store_row_scales(out, at, sizes, RULE)
    for k in range(0, x.shape[-1], TILE[1]):
        tile = x.load((*at, k), TILE)
        if out.scale_layout == "row":
            out._values.store((*at, k), divide(tile.to(tl.float32), global_scale) * inverse)
        else:
            store_tile(out, (*at, k), tile, global_scale, RULE)


@jit
def dequantize_kernel(x, out, TILE: tl.constexpr):
    offsets = tile_offsets(x.shape, TILE)
    out.store(offsets, x.load(offsets, TILE).dequantize(out.dtype))


def default_global_scale(x: Array) -> Array:
    """The scale stays on the device, so nothing waits for it."""
    scale, (tile, warps, _) = _arrays.zeros((), "float32", like=x), tiling.SQUARE
    grid = tiling.grid(x.shape, tile)
    amax_kernel[grid](view(x), scale, tile, num_warps=warps, dependent_launch=True)
    amax_to_scale_kernel[(1,)](scale, num_warps=1, dependent_launch=True)
    return scale


def quantize(x: Array, out: ScaledStorage, rule: str) -> None:
    if out._scale_layout == "row":
        return quantize_rows(x, out, None, rule)
    chosen = tiling.by_tiles(out._shape, _arrays.describe(x, "x").strides)
    grid = tiling.grid(out._shape, chosen.tile)
    quantize_kernel[grid](view(x), out, chosen.tile, rule, num_warps=chosen.warps)


def quantize_rows(x: Array, out: ScaledStorage, factors: Array | None, rule: str) -> None:
    """Takes whole rows. Given `factors`, it puts a global scale for each there; `out` has none."""
    shape, settings = out._shape, (full_range(out._format), rule)
    if tiling.is_transposed(_arrays.describe(x, "x").strides):
        kernel, chosen = reread_rows_kernel, tiling.TALL
    elif shape[-1] > tiling.MOST_HELD_DEPTH:
        kernel, chosen = reread_rows_kernel, tiling.LONG
    else:
        kernel, chosen = (
            held_rows_kernel,
            tiling.by_rows(shape[-1], 1 if tiling.is_few(shape) else _MOST_HELD),
        )
        settings = (chosen.held, *settings)
    grid = tiling.grid(shape, chosen.tile, across=1)
    chosen_scales = None if factors is None else view(factors)
    kernel[grid](view(x), out, chosen_scales, chosen.tile, *settings, num_warps=chosen.warps)


def dequantize(tensor: ScaledStorage, out: Array) -> None:
    tile, warps, _ = tiling.SQUARE
    dequantize_kernel[tiling.grid(tensor._shape, tile)](tensor, view(out), tile, num_warps=warps)
