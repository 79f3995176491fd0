"""Quantising tiles, with the noise and the transform that training needs."""

from __future__ import annotations

from typing import Any

from ..errors import CompileError
from . import _types
from ._casts import cast
from ._emitter import choose, current
from ._math import PropagateNan, abs, clamp, div_rn, maximum, minimum
from ._operators import multiply_exactly, where
from ._reductions import find_extreme, sum
from ._scaled_tiles import FORMATS, ScaledTile, scale_shape, scaled, to_global_scale
from ._shapes import broadcast_to, join, permute, positions, reshape, split, to_axis
from ._tensor import Shape, emit, tensor, to_shape, to_tensor
from ._types import float4e2m1, float8e4nv, float8e8m0, float32, int32, uint8, uint32
from .random import philox

SCALE_RULES = ("floor", "rceil", "four_over_six")
HADAMARD_SIGNS = 0b0010_1000_0001_0111
"""A bit for each of 16 elements, from the lowest, that is set where its sign is kept."""
NOISE_RUN = 16
"""The elements of a row that get their bytes from one call of Philox."""


def _nvfp4_scales(amax: tensor, factor: tensor | None, peak: float = 6.0) -> tuple[tensor, tensor]:
    """The scales that take `amax` to `peak`, and what each block is multiplied by."""
    factor = to_tensor(1.0) if factor is None else factor
    wanted = div_rn(div_rn(amax, peak), factor)
    scales = cast(clamp(wanted, 2.0**-6, 448.0, PropagateNan.ALL), float8e4nv)
    return scales, div_rn(div_rn(1.0, factor), cast(scales, float32))


def mx_scales(amax: tensor, largest: float, rounds_up: bool) -> tuple[tensor, tensor]:
    """The scales, and what each block is multiplied by."""
    if rounds_up:
        bits = cast(div_rn(amax, largest), int32, bitcast=True)
        # 2^-127, the scale with code zero, is a subnormal float32.
        code = where(bits <= 1 << 22, 0, (bits + (1 << 23) - 1) >> 23)
    else:
        code = (cast(amax, int32, bitcast=True) >> 23) - (int(largest).bit_length() - 1)
    code = minimum(maximum(code, 0), 254)
    inverse = cast(where(code == 254, 1 << 22, (254 - code) << 23), float32, bitcast=True)
    is_nan = amax != amax
    scales = cast(cast(where(is_nan, 255, code), uint8), float8e8m0, bitcast=True)
    return scales, where(is_nan, amax, inverse)


def _spread(per_block: tensor, blocks: tensor) -> tensor:
    return broadcast_to(reshape(per_block, *per_block.shape, 1), blocks.shape)


def _share_down_rows(per_block: tensor, rows: int, reduce: Any) -> tensor:
    """What `reduce` makes of each run of `rows` along the last axis but one, in each of them."""
    if rows == 1:
        return per_block
    *batch, height, width = per_block.shape
    runs = reshape(per_block, *batch, height // rows, rows, width)
    swapped = permute(runs, (*range(len(batch) + 1), len(batch) + 2, len(batch) + 1))
    shared = reshape(reduce(swapped), *batch, height // rows, 1, width)
    return reshape(broadcast_to(shared, runs.shape), per_block.shape)


def _find_largest(sizes: tensor) -> tensor:
    return find_extreme("max", sizes, -1, propagate_nan=PropagateNan.ALL)


def _sum_by_pairs(terms: tensor) -> tensor:
    """Along the last axis, in an order that no layout changes."""
    while (count := terms.shape[-1]) > 2:
        terms = sum(reshape(terms, *terms.shape[:-1], count // 2, 2), -1)
    return sum(terms, -1)


def _four_over_six(
    blocks: tensor, amax: tensor, factor: tensor | None, rows: int
) -> tuple[tensor, tensor]:
    """The scales that take `amax` to 6 or to 4, whichever leaves less squared error."""
    choices, errors = [_nvfp4_scales(amax, factor, peak) for peak in (6.0, 4.0)], []
    for scales, inverse in choices:
        exact = multiply_exactly(blocks, _spread(inverse, blocks))
        missed = exact - cast(cast(exact, float4e2m1), float32)
        missed = multiply_exactly(missed, _spread(cast(scales, float32), blocks))
        total = _sum_by_pairs(multiply_exactly(missed, missed))
        errors.append(_share_down_rows(total, rows, _sum_by_pairs))
    (six, by_six), (four, by_four) = choices
    takes_four = errors[1] < errors[0]
    return where(takes_four, four, six), where(takes_four, by_four, by_six)


def _count_block_rows(block: Any, shape: Shape, format: str) -> int:
    width = FORMATS[format].block
    if block is None or tuple(block) == (1, width):
        return 1
    if tuple(block) != (width, width):
        raise CompileError(
            f"a block of {format} is (1, {width}) or ({width}, {width}), not {block}"
        )
    if len(shape) < 2 or shape[-2] % width:
        raise CompileError(f"blocks of {width} rows do not fill a tile of shape {list(shape)}")
    return width


def _round(values: tensor, element: _types.dtype, noise: Any, hardware: bool) -> tensor:
    if noise is None:
        if hardware:
            raise CompileError("`hardware` chooses how to round by `noise`, and there is none")
        return cast(values, element)
    if not isinstance(noise, tensor) or (noise.dtype, noise.shape) != (uint8, values.shape):
        raise CompileError(f"the noise must be uint8 of shape {list(values.shape)}, not {noise!r}")
    attributes = {"hardware": "unit"} if hardware else {}
    return emit("tile.round_random", [values, noise], element, values.shape, attributes)


def quantize(
    tile: tensor,
    format: str,
    global_scale: Any = None,
    *,
    scale_rule: str = "floor",
    axis: int = -1,
    block: Any = None,
    noise: Any = None,
    hardware: bool = False,
) -> ScaledTile:
    """Quantises blocks along `axis`, bit for bit as `qt.quantize` does.

    `global_scale` is a scalar or has one entry per row; None means 1. `scale_rule` is "floor" or
    "rceil" for MX, and may be "four_over_six" for NVFP4. With a square `block`, neighbouring rows
    share their scales. `noise`, a uint8 for each element, makes the rounding stochastic, and
    `hardware` leaves that to `cvt.rs` where there is one.
    """
    layout = choose("format", format, FORMATS)
    choose("scale_rule", scale_rule, dict.fromkeys(SCALE_RULES))
    if scale_rule == "four_over_six" and format != "nvfp4":
        raise CompileError(f"four_over_six is a rule for nvfp4, not for {format}")
    options = {"scale_rule": scale_rule, "block": block, "noise": noise, "hardware": hardware}
    tile = to_tensor(tile)
    if tile.shape and (axis := to_axis(axis, len(tile.shape))) != len(tile.shape) - 1:
        return _quantize_along(tile, axis, format, global_scale, options)
    real = source = cast(tile, float32)
    # The blocks' sizes are exact in the tile's own type, where they take half the instructions.
    sized = tile if tile.dtype in (_types.float16, _types.bfloat16) else real
    per_block, rows = scale_shape(real.shape, format), _count_block_rows(block, real.shape, format)
    factor = to_global_scale(global_scale, real.shape)
    if factor is not None and format != "nvfp4":
        real = sized = div_rn(real, factor)
    blocks = reshape(real, *per_block, layout.block)
    amax = _share_down_rows(_find_largest(abs(reshape(sized, blocks.shape))), rows, _find_largest)
    if scale_rule == "four_over_six":
        scales, inverse = _four_over_six(blocks, amax, factor, rows)
    elif format == "nvfp4":
        scales, inverse = _nvfp4_scales(amax, factor)
    else:
        scales, inverse = mx_scales(amax, layout.largest, scale_rule == "rceil")
    values = reshape(blocks * _spread(inverse, blocks), real.shape)
    result = ScaledTile(_round(values, layout.element, noise, hardware), scales, format, factor)
    if factor is None:  # To divide by a block's scale is not to divide by a global one.
        current().scale_flow.equate([result.values._handle, scales._handle], source._handle)
    object.__setattr__(result, "_source", (source, options))
    return result


def _quantize_along(
    tile: tensor, axis: int, format: str, factor: Any, options: dict[str, Any]
) -> ScaledTile:
    rank = len(tile.shape)
    there = (*range(axis), *range(axis + 1, rank), axis)
    back = (*range(axis), rank - 1, *range(axis, rank - 1))

    def move(value: Any) -> Any:
        is_tile = isinstance(value, tensor) and len(value.shape) == rank
        return permute(value, there) if is_tile else value

    moved = quantize(
        move(tile), format, move(factor), **options | {"noise": move(options["noise"])}
    )
    factor = moved.global_scale
    factor = permute(factor, back) if factor is not None and factor.shape else factor
    return ScaledTile(permute(moved.values, back), permute(moved.scales, back), format, factor)


def rounding_noise(seed: Any, row: Any, column: Any, shape: Any, stream: Any = 0) -> tensor:
    """Random uint8 for the tile of `shape` at that place in a matrix, as `qt.quantize` draws them.

    They depend only on the seed, the `stream` and each element's place. `column` and the tile's
    width are multiples of 16.
    """
    shape = to_shape(shape)
    if len(shape) != 2 or shape[1] % NOISE_RUN:
        raise CompileError(f"noise fills a matrix with runs of {NOISE_RUN}, not {list(shape)}")
    runs = shape[0], shape[1] // NOISE_RUN
    rows = cast(row, _types.int64) + positions(runs, 0)
    across = cast(column, uint32) // NOISE_RUN + positions(runs, 1)
    counters: list[Any] = [
        broadcast_to(cast(each, uint32), runs) for each in (across, rows, rows >> 32, stream)
    ]
    first, second, third, fourth = philox(seed, *counters)
    words = reshape(join(join(first, third), join(second, fourth)), *runs, 4)
    halves = join(words, words >> 16)
    return reshape(cast(join(halves, halves >> 8), uint8), shape)


def hadamard(tile: tensor, size: int = 16, signs: int | None = None) -> tensor:
    """Multiplies each run of `size` along the last axis by Sylvester's orthonormal matrix.

    An element first changes its sign unless `signs` has its bit set, counting modulo 16. The
    result is float32, with the same bits on every target.
    """
    values = cast(tile, float32)
    shape = values.shape
    if size < 2 or size & (size - 1) or not shape or shape[-1] % size:
        raise CompileError(
            f"the size of a transform is a power of two that divides the last axis of "
            f"{list(shape)}, not {size}"
        )
    if signs is not None:
        is_kept = (to_tensor(signs) >> positions(shape, len(shape) - 1) % 16) & 1
        values = where(is_kept != 0, values, -values)
    runs = values.numel // size
    # Each stage takes the lowest bit of the index, and puts it back as the highest.
    for _ in range(size.bit_length() - 1):
        even, odd = split(reshape(values, runs, size // 2, 2))
        values = permute(join(even + odd, even - odd), (0, 2, 1))
    return multiply_exactly(reshape(values, shape), size**-0.5)


def with_global_scale(tile: ScaledTile, wanted: tensor) -> ScaledTile:
    """The real values of `tile` under another global scale. Rows that have it keep their bits."""
    if tile._source is not None:  # Starting again from there saves a rounding.
        source, options = tile._source
        return quantize(source, tile.format, wanted, **options)
    fresh = quantize(tile.dequantize(), tile.format, wanted, scale_rule="rceil")
    is_kept = fresh.global_scale == (1.0 if tile.global_scale is None else tile.global_scale)
    values = where(is_kept, cast(tile.values, float32), cast(fresh.values, float32))
    codes = where(is_kept, *(cast(each.scales, uint8, bitcast=True) for each in (tile, fresh)))
    return scaled(values, codes, tile.format, wanted)
