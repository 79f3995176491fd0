"""Quantisation on the GPU by any recipe, of a tensor or of both orientations of a matrix.

In each kernel, the arguments for the columns are None unless both orientations are wanted.
"""

# Kernels are compiled, not run, so Python's types do not describe them.
# mypy: ignore-errors

from __future__ import annotations

from collections.abc import Sequence

from .. import _arrays
from .. import language as tl
from .._arguments import Format, ScaledStorage, view
from .._arrays import Array
from .._runtime.jit import jit
from ..language._quantization import HADAMARD_SIGNS
from . import tiling
from .host import full_range
from .kernels import finite_sizes, scale_for
from .recipes import Recipe
from .tiling import tile_offsets

_TILE, _WARPS = (64, 64), 4
"""Each thread has two runs of each orientation, and a row of FP4 fills a sector."""
_MIRRORED_TILE = (64, 128)
"""As many runs for each thread, where only one orientation is quantised."""


@jit
def prepare(tile, BLOCK: tl.constexpr, RECIPE: tl.constexpr):
    """Peers transform bfloat16 by a product in that type. float16 would overflow."""
    if not RECIPE.hadamard:
        return tile
    rotated = tl.hadamard(tile, BLOCK, HADAMARD_SIGNS)
    return rotated.to(tl.bfloat16) if tile.dtype == tl.bfloat16 else rotated


@jit
def raise_amax(amax, tile, SATURATE: tl.constexpr):
    sizes = finite_sizes(tile) if SATURATE else tl.abs(tile)
    # Few programs have a new maximum, and atomics on one address would wait for each other.
    largest = tl.maximum(tl.max(sizes).to(tl.float32), 0.0)
    tl.atomic_max(amax, largest, mask=largest > tl.load(amax, volatile=True), sem="relaxed")


@jit
def survey_kernel(
    x,
    rows,
    columns,
    TILE: tl.constexpr,
    BLOCK: tl.constexpr,
    RECIPES: tl.constexpr,
    SATURATE: tl.constexpr,
):
    tile = x.load(tile_offsets(x.shape, TILE), TILE)
    raise_amax(rows, prepare(tile, BLOCK, RECIPES[0]), SATURATE)
    if columns is not None:
        turned = prepare(tile.T, BLOCK, RECIPES[1]) if RECIPES[1].hadamard else tile
        raise_amax(columns, turned, SATURATE)


@jit
def to_scales_kernel(values, RANGE: tl.constexpr):
    for value in values:
        tl.store(value, scale_for(tl.load(value), RANGE))


@jit
def row_scales_kernel(
    x, factors, TILE: tl.constexpr, BLOCK: tl.constexpr, RECIPE: tl.constexpr, RANGE: tl.constexpr
):
    at, sizes = tile_offsets(x.shape, TILE)[:-1], tl.zeros(TILE, tl.float32)
    for k in range(0, x.shape[-1], TILE[1]):
        tile = prepare(x.load((*at, k), TILE), BLOCK, RECIPE)
        sizes = tl.maximum(sizes, finite_sizes(tile))
    factors.store((*at, 0), scale_for(tl.max(sizes, 1), RANGE)[:, None])


@jit
def convert(tile, out, offsets, seed, stream, BLOCK: tl.constexpr, RECIPE: tl.constexpr):
    noise = None
    if RECIPE.rounding != "nearest":
        row = offsets[0].to(tl.int64)
        for axis in tl.static_range(1, len(offsets) - 1):
            row = row * out.shape[axis] + offsets[axis]
        noise = tl.rounding_noise(seed, row, offsets[-1], tile.shape, stream)
    narrow = tl.quantize(
        prepare(tile, BLOCK, RECIPE),
        out.format,
        out.load_global_scale(offsets, tile.shape),
        scale_rule=RECIPE.rule,
        block=(RECIPE.block_rows, BLOCK),
        noise=noise,
        hardware=RECIPE.rounding == "hardware",
    )
    out.store(offsets, narrow)
    return narrow


@jit(do_not_specialize=["seed"])
def quantize_kernel(
    x,
    rows,
    columns,
    seed: tl.int64,
    stored_seed,
    TILE: tl.constexpr,
    BLOCK: tl.constexpr,
    RECIPES: tl.constexpr,
):
    offsets = tile_offsets(x.shape, TILE)
    tile, key = x.load(offsets, TILE), seed if stored_seed is None else tl.load(stored_seed)
    convert(tile, rows, offsets, key, 0, BLOCK, RECIPES[0])
    if columns is not None:
        convert(tile.T, columns, offsets[::-1], key, 1, BLOCK, RECIPES[1])


@jit
def mirror_kernel(x, rows, columns, TILE: tl.constexpr, BLOCK: tl.constexpr, RECIPE: tl.constexpr):
    offsets, height, width = tile_offsets(x.shape, TILE), TILE[0] // BLOCK, TILE[1] // BLOCK
    narrow = convert(x.load(offsets, TILE), rows, offsets, None, 0, BLOCK, RECIPE)
    codes = narrow.scales.to(tl.uint8, bitcast=True).reshape(height, BLOCK, width)
    # The rows of a block have the same scale, so the maximum only picks it out.
    turned = tl.max(codes, 1).to(tl.uint8).T[:, None, :].broadcast_to(width, BLOCK, height)
    factor = columns.load_global_scale(offsets[::-1], TILE[::-1])
    mirrored = tl.scaled(narrow.values.T, turned.reshape(TILE[1], height), columns.format, factor)
    columns.store(offsets[::-1], mirrored)


def choose_global_scales(
    x: Array, format: Format, recipes: tuple[Recipe, ...], saturate: bool = True
) -> list[Array]:
    """One for each orientation. They stay on the device, so nothing waits for them."""
    scales = [_arrays.zeros((), "float32", like=x) for _ in recipes]
    (tile, warps, _), pointers = tiling.SQUARE, (*scales, None)[:2]
    grid = tiling.grid(_arrays.describe(x, "x").shape, tile)
    survey_kernel[grid](view(x), *pointers, tile, format.block, recipes, saturate, num_warps=warps)
    to_scales_kernel[(1,)](scales, full_range(format, recipes[0].rule), num_warps=1)
    return scales


def choose_row_scales(x: Array, factors: Array, format: Format, recipe: Recipe) -> None:
    (tile, warps, _), settings = tiling.TALL, (recipe, full_range(format, recipe.rule))
    grid = tiling.grid(_arrays.describe(x, "x").shape, tile, across=1)
    row_scales_kernel[grid](view(x), view(factors), tile, format.block, *settings, num_warps=warps)


def quantize(
    x: Array, outs: Sequence[ScaledStorage], recipes: tuple[Recipe, ...], seed: int | Array
) -> None:
    seeds = (seed, None) if isinstance(seed, int) else (0, seed)
    settings = _TILE, outs[0]._format.block, recipes
    grid = tiling.grid(_arrays.describe(x, "x").shape, _TILE)
    quantize_kernel[grid](view(x), *(*outs, None)[:2], *seeds, *settings, num_warps=_WARPS)


def mirror(x: Array, outs: Sequence[ScaledStorage], recipe: Recipe) -> None:
    """For results that are each other's transposes. It quantises once, and moves the codes."""
    grid = tiling.grid(_arrays.describe(x, "x").shape, _MIRRORED_TILE)
    settings = _MIRRORED_TILE, outs[0]._format.block, recipe
    mirror_kernel[grid](view(x), *outs, *settings, num_warps=_WARPS)
