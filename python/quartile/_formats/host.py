"""Quantisation in NumPy. `tl.quantize` follows the same steps, so the bits agree.

All arithmetic is in float32. Every rounding is to nearest, ties to even, and
saturates.
"""

from __future__ import annotations

import functools

import numpy as np
from numpy.typing import NDArray

from .. import _arrays
from .._arguments import Format
from .formats import NVFP4

Bytes = NDArray[np.uint8]
Floats = NDArray[np.float32]

NVFP4_MAX = 6.0 * 448.0
LEAST_GLOBAL_SCALE = 2.0**-120
"""Below this, the reciprocal of the global scale times a block scale can overflow."""

_LEAST_NVFP4_SCALE = 2.0**-6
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


def full_range(format: Format) -> float:
    """What a global scale that is chosen here turns the largest magnitude into."""
    return NVFP4_MAX if format == NVFP4 else float(_largest(format.value_dtype))


def find_row_sizes(x: Floats) -> Floats:
    """The largest finite magnitude of each row, as `[..., rows, 1]`."""
    sizes: Floats = np.max(np.abs(x), -1, keepdims=True, initial=0, where=np.isfinite(x))
    return sizes


def choose_global_scale(x: Floats, format: Format, by_row: bool) -> Floats:
    """A scalar, or `[..., rows, 1]`."""
    sizes = find_row_sizes(x)
    amax = sizes if by_row else sizes.max(initial=0)
    scale = np.maximum(amax / np.float32(full_range(format)), LEAST_GLOBAL_SCALE)
    return np.where(amax == 0, np.float32(1), scale)


@np.errstate(all="ignore")
def quantize(x: Floats, format: Format, global_scale: Floats, rule: str) -> tuple[Bytes, Bytes]:
    """The data and the natural scales. `global_scale` broadcasts to `[..., rows, 1]`."""
    blocked_shape = (*x.shape[:-1], x.shape[-1] // format.block, format.block)
    if format != NVFP4:
        x = x / global_scale
    blocks = x.reshape(blocked_shape)
    amax = np.abs(blocks).max(axis=-1)

    if format == NVFP4:
        wanted = amax / _largest(format.value_dtype) / global_scale
        scales = _encode(np.maximum(wanted, _LEAST_NVFP4_SCALE), format.scale_dtype)
        inverse = np.float32(1) / global_scale / _table(format.scale_dtype)[scales]
        scaled = blocks * inverse[..., None]
    else:
        scales = _mx_scales(amax, format, rule)
        scaled = blocks / _table(format.scale_dtype)[scales][..., None]

    codes = _encode(scaled, format.value_dtype).reshape(x.shape)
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
