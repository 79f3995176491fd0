"""Quantisation on the GPU, by kernels written in the language."""

# Kernels are compiled, not run, so Python's types do not describe them.
# mypy: ignore-errors

from __future__ import annotations

import math

from .. import _arrays
from .. import language as tl
from .._arguments import view
from .._arrays import Array
from .._math import cdiv
from .._runtime.jit import jit
from .host import LEAST_GLOBAL_SCALE, NVFP4_MAX
from .tensor import ScaledTensor

ROWS, COLUMNS = 128, 128
"""The tile of one program: whole atoms of blocked scales, in every format."""
_WARPS = 8


def _grid(shape: tuple[int, ...]) -> tuple[int]:
    return (math.prod(shape[:-2]) * cdiv(shape[-2], ROWS) * cdiv(shape[-1], COLUMNS),)


@jit
def tile_offsets(shape):
    """Where this program's tile starts. Tiles are numbered in row-major order."""
    index = tl.program_id(0)
    across, down = tl.cdiv(shape[-1], COLUMNS), tl.cdiv(shape[-2], ROWS)
    offsets = (index // across % down * ROWS, index % across * COLUMNS)
    index = index // across // down
    for axis in tl.static_range(len(shape) - 3, -1, -1):
        offsets = (index % shape[axis], *offsets)
        index = index // shape[axis]
    return offsets


@jit
def amax_kernel(x, amax):
    sizes = tl.abs(x.load(tile_offsets(x.shape), (ROWS, COLUMNS)).to(tl.float32))
    tl.atomic_max(amax, tl.max(tl.where(sizes < math.inf, sizes, 0.0)), sem="relaxed")


@jit
def amax_to_scale_kernel(value):
    amax = tl.load(value)
    tl.store(value, tl.where(amax == 0, 1.0, tl.maximum(amax / NVFP4_MAX, LEAST_GLOBAL_SCALE)))


@jit
def quantize_kernel(x, out, RULE: tl.constexpr):
    offsets = tile_offsets(x.shape)
    global_scale = out.load_global_scale(offsets, (ROWS, COLUMNS))
    tile = x.load(offsets, (ROWS, COLUMNS))
    out.store(offsets, tl.quantize(tile, out.format, global_scale, scale_rule=RULE))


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


def quantize(x: Array, out: ScaledTensor, rule: str) -> None:
    quantize_kernel[_grid(out.shape)](view(x), out, rule, num_warps=_WARPS)


def dequantize(tensor: ScaledTensor, out: Array) -> None:
    dequantize_kernel[_grid(tensor.shape)](tensor, view(out), num_warps=_WARPS)
