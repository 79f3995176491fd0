"""Converts arrays that are on the host, as `kernels.py` does those on a GPU."""

from __future__ import annotations

import math
from dataclasses import replace
from typing import Any

import numpy as np

from .. import _arrays
from .._arguments import Format, ScaledStorage
from .._arrays import Array
from ..errors import ArgumentError
from . import host, layouts
from .recipes import Recipe

_STRIP_ELEMENTS = 1 << 17


def _bytes(array: Array) -> host.Bytes:
    return _arrays.to_numpy(array).view(np.uint8)


def _floats(scale: float | Array | None) -> host.Floats:
    if scale is None or isinstance(scale, float):
        return np.array(1.0 if scale is None else scale, np.float32)
    return _arrays.to_numpy(scale)


def _prepare_to_write(*arrays: Array) -> None:
    if not all(_arrays.to_numpy(array).flags.writeable for array in arrays):
        raise ArgumentError("out must be writable")
    for array in arrays:
        _arrays.mark_written(array)


@np.errstate(over="ignore")
def _values(x: Array) -> host.Floats:
    return _arrays.to_numpy(x).astype(np.float32, copy=False)


def _list_strips(shape: tuple[int, ...], block_rows: int = 1) -> list[tuple[Any, ...]]:
    """Indices of some rows at a time, since a conversion has several temporaries in float32."""
    rows = max(_STRIP_ELEMENTS * shape[-2] // max(math.prod(shape), 1), 1)
    rows += -rows % block_rows
    return [(..., slice(i, i + rows), slice(None)) for i in range(0, max(shape[-2], 1), rows)]


def _prepare(source: Any, format: Format, recipe: Recipe) -> host.Floats:
    if not recipe.hadamard:
        return _values(source)
    rotated = host.transform(_values(source), format.block)
    return _values(rotated.astype(source.dtype)) if source.dtype.name == "bfloat16" else rotated


def choose_global_scale(
    x: Array, format: Format, by_row: bool, recipe: Recipe, saturate: bool = True
) -> float | Array:
    source, parts = _arrays.to_numpy(x), []
    for each in _list_strips(source.shape):
        strip = _prepare(source[each], format, recipe)
        if not saturate and np.isinf(strip).any():
            return math.inf
        parts.append(host.find_row_sizes(strip))
    sizes = np.concatenate(parts, -2)
    chosen = host.choose_global_scale(sizes, format, by_row, recipe.rule)
    if not by_row:
        return float(chosen)
    scales = _arrays.empty(chosen.shape, "float32", like=x if _arrays.is_torch(x) else chosen)
    _arrays.to_numpy(scales)[...] = chosen
    return scales


def quantize(
    x: Array, out: ScaledStorage, recipe: Recipe, seed: int | Array = 0, stream: int = 0
) -> None:
    _prepare_to_write(out._data, out._scales)
    format = out._format
    if out._scale_layout == "row":
        if out._shape[-1] == 0:
            _bytes(out._scales)[...] = 0
            return
        format = replace(format, block=out._shape[-1])
    source = _arrays.to_numpy(x)
    factors = np.broadcast_to(_floats(out._global_scale), (*source.shape[:-1], 1))
    numbers = np.arange(factors.size).reshape(factors.shape)
    key = seed if isinstance(seed, int) else int(_arrays.to_numpy(seed).item())

    def convert(strip: tuple[Any, ...]) -> tuple[host.Bytes, host.Bytes]:
        values, noise = _prepare(source[strip], format, recipe), None
        if recipe.rounding != "nearest":
            noise = host.draw_noise(key, numbers[strip][..., 0], source.shape[-1], stream)
        return host.quantize(values, format, factors[strip], recipe, noise)

    # `out` may lie over `x`, so it is written last.
    strips = list(map(convert, _list_strips(source.shape, recipe.block_rows)))
    data, scales = (np.concatenate(each, -2) for each in zip(*strips, strict=True))
    _bytes(out._data)[...] = data
    if out._scale_layout == "blocked":
        layouts.as_blocked(_bytes(out._scales), scales.shape)[...] = layouts.block(scales)
    else:
        _bytes(out._scales)[...] = scales


@np.errstate(over="ignore")
def dequantize(tensor: ScaledStorage, out: Array) -> None:
    """`tensor` has natural scales."""
    _prepare_to_write(out)
    _arrays.to_numpy(out)[...] = host.dequantize(
        _bytes(tensor._data), _bytes(tensor._scales), tensor._format, _floats(tensor._global_scale)
    )
