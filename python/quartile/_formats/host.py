"""Quantisation in NumPy. `tl.quantize` follows the same steps, so the bits agree.

All arithmetic is in float32. Every rounding saturates, and unless it is stochastic is to nearest,
ties to even.
"""

from __future__ import annotations

import functools
from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from .. import _arrays
from .._arguments import Format
from ..language._quantization import HADAMARD_SIGNS, NOISE_RUN
from .formats import NVFP4
from .recipes import Recipe

Bytes = NDArray[np.uint8]
Floats = NDArray[np.float32]

NVFP4_MAX = 6.0 * 448.0
LEAST_GLOBAL_SCALE = 2.0**-120
"""Below this, the reciprocal of the global scale times a block scale can overflow."""

_LEAST_NVFP4_SCALE = 2.0**-6
_WORD = 0xFFFFFFFF
_NAN_CODES = {"float4_e2m1fn": 0x07, "float8_e4m3fn": 0x7F, "float8_e8m0fnu": 0xFF}


@functools.cache
def _table(dtype: str) -> Floats:
    """The value of every code."""
    codes = np.arange(16 if dtype == "float4_e2m1fn" else 256, dtype=np.uint8)
    return codes.view(_arrays.numpy_dtype(dtype)).astype(np.float32)


def _largest(dtype: str) -> np.float32:
    return np.float32(np.nanmax(_table(dtype)))


def _encode(values: Floats, dtype: str) -> Bytes:
    clipped = np.clip(values, -_largest(dtype), _largest(dtype))
    codes = clipped.astype(_arrays.numpy_dtype(dtype)).view(np.uint8)
    codes[np.isnan(values)] = _NAN_CODES[dtype]
    return codes


def _mx_scales(amax: Floats, format: Format, rule: str) -> Bytes:
    largest = _largest(format.value_dtype)
    if rule == "floor":
        exponents = (amax.view(np.int32) >> 23) - int(np.log2(largest))
    else:
        exponents = np.searchsorted(_table(format.scale_dtype)[:-1], amax / largest)
    codes = np.clip(exponents, 0, 254).astype(np.uint8)
    codes[np.isnan(amax)] = _NAN_CODES[format.scale_dtype]
    return codes


def full_range(format: Format, rule: str = "floor") -> float:
    """What a global scale that is chosen here turns the largest magnitude into."""
    if rule == "four_over_six":  # A scale for 4 is half as large again, and must fit too.
        return 6.0 * 256.0
    return NVFP4_MAX if format == NVFP4 else float(_largest(format.value_dtype))


def find_row_sizes(x: Floats) -> Floats:
    """The largest finite magnitude of each row, as `[..., rows, 1]`."""
    sizes: Floats = np.max(np.abs(x), -1, keepdims=True, initial=0, where=np.isfinite(x))
    return sizes


def choose_global_scale(x: Floats, format: Format, by_row: bool, rule: str = "floor") -> Floats:
    """A scalar, or `[..., rows, 1]`."""
    sizes = find_row_sizes(x)
    amax = sizes if by_row else sizes.max(initial=0)
    scale = np.maximum(amax / np.float32(full_range(format, rule)), LEAST_GLOBAL_SCALE)
    return np.where(amax == 0, np.float32(1), scale)


def draw_noise(seed: int, rows: NDArray[np.int64], width: int, stream: int) -> Bytes:
    """The bytes of `tl.rounding_noise` for whole rows with these numbers."""
    counters = np.arange(width // NOISE_RUN), rows[..., None], rows[..., None] >> 32, stream
    words = [each.astype(np.uint64) & _WORD for each in np.broadcast_arrays(*counters)]
    keys = [seed & _WORD, seed >> 32 & _WORD]
    for _ in range(10):
        first, second = words[0] * 0xD2511F53, words[2] * 0xCD9E8D57
        words[:3:2] = second >> 32 ^ words[1] ^ keys[0], first >> 32 ^ words[3] ^ keys[1]
        words[1::2] = second & _WORD, first & _WORD
        keys = [keys[0] + 0x9E3779B9 & _WORD, keys[1] + 0xBB67AE85 & _WORD]
    return np.stack(words, -1).astype("<u4").view(np.uint8).reshape(*rows.shape, width)


@np.errstate(all="ignore")
def transform(x: Floats, size: int) -> Floats:
    """`tl.hadamard`, with the recipe's signs."""
    is_kept = HADAMARD_SIGNS >> np.arange(x.shape[-1]) % 16 & 1
    runs = np.where(is_kept, x, -x).reshape(-1, size)
    for _ in range(size.bit_length() - 1):
        even, odd = runs[:, ::2], runs[:, 1::2]
        runs = np.concatenate((even + odd, even - odd), 1)
    return (runs * np.float32(size**-0.5)).reshape(x.shape)


def _encode_randomly(values: Floats, dtype: str, noise: Bytes) -> Bytes:
    table = _table(dtype).astype(np.float64)
    steps = table[: int(np.nanargmax(table)) + 1]
    places = np.interp(np.abs(values), steps, np.arange(len(steps)))
    codes = np.nan_to_num(places + (noise + 0.5) / 256).astype(np.uint8)
    codes |= np.signbit(values) * np.uint8(len(table) // 2)
    codes[np.isnan(values)] = _NAN_CODES[dtype]
    return codes


def _share_down_rows(per_block: Floats, rows: int, reduce: Callable[[Floats], Floats]) -> Floats:
    if rows == 1:
        return per_block
    *batch, height, width = per_block.shape
    padded = np.pad(per_block, [*[(0, 0)] * len(batch), (0, -height % rows), (0, 0)])
    runs = padded.reshape(*batch, padded.shape[-2] // rows, rows, width)
    return reduce(runs.swapaxes(-1, -2)).repeat(rows, -2)[..., :height, :]


def _sum_by_pairs(terms: Floats) -> Floats:
    while terms.shape[-1] > 1:
        terms = terms[..., ::2] + terms[..., 1::2]
    return terms[..., 0]


def _scale_nvfp4(
    blocks: Floats, amax: Floats, global_scale: Floats, peak: float
) -> tuple[Bytes, Floats]:
    """The scales that take `amax` to `peak`, and the elements before they are rounded."""
    wanted = amax / np.float32(peak) / global_scale
    scales = _encode(np.maximum(wanted, _LEAST_NVFP4_SCALE), NVFP4.scale_dtype)
    inverse = np.float32(1) / global_scale / _table(NVFP4.scale_dtype)[scales]
    return scales, blocks * inverse[..., None]


def _measure_error(scales: Bytes, scaled: Floats, rows: int) -> Floats:
    missed = scaled - _table(NVFP4.value_dtype)[_encode(scaled, NVFP4.value_dtype)]
    missed *= _table(NVFP4.scale_dtype)[scales][..., None]
    return _share_down_rows(_sum_by_pairs(missed * missed), rows, _sum_by_pairs)


@np.errstate(all="ignore")
def quantize(
    x: Floats, format: Format, global_scale: Floats, recipe: Recipe, noise: Bytes | None = None
) -> tuple[Bytes, Bytes]:
    """The data and the natural scales. `global_scale` broadcasts to `[..., rows, 1]`."""
    blocked_shape = (*x.shape[:-1], x.shape[-1] // format.block, format.block)
    if format != NVFP4:
        x = x / global_scale
    blocks, rows = x.reshape(blocked_shape), recipe.block_rows
    amax = _share_down_rows(np.abs(blocks).max(axis=-1), rows, lambda runs: runs.max(-1))

    if format == NVFP4:
        scales, scaled = _scale_nvfp4(blocks, amax, global_scale, 6)
    else:
        scales = _mx_scales(amax, format, recipe.rule)
        scaled = blocks / _table(format.scale_dtype)[scales][..., None]
    if recipe.rule == "four_over_six":
        four = _scale_nvfp4(blocks, amax, global_scale, 4)
        takes_four = _measure_error(*four, rows) < _measure_error(scales, scaled, rows)
        scales = np.where(takes_four, four[0], scales)
        scaled = np.where(takes_four[..., None], four[1], scaled)

    if noise is None:
        codes = _encode(scaled, format.value_dtype).reshape(x.shape)
    else:
        codes = _encode_randomly(scaled.reshape(x.shape), format.value_dtype, noise)
    if format.packing == 2:
        codes = codes[..., 0::2] | codes[..., 1::2] << np.uint8(4)
    return codes, scales


@np.errstate(all="ignore")
def dequantize(data: Bytes, scales: Bytes, format: Format, global_scale: Floats) -> Floats:
    if format.packing == 2:
        data = np.stack((data & 0xF, data >> 4), axis=-1)
    values = _table(format.value_dtype)[data].reshape(*scales.shape, format.block)
    values *= _table(format.scale_dtype)[scales][..., None]
    values = values.reshape(*scales.shape[:-1], scales.shape[-1] * format.block)
    values *= global_scale
    return values
