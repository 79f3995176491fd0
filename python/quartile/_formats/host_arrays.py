"""Converts arrays that are on the host, as `kernels.py` does those on a GPU."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from .. import _arrays
from .._arguments import Format, ScaledStorage
from .._arrays import Array
from ..errors import ArgumentError
from . import host, layouts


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


def choose_global_scale(x: Array, format: Format, by_row: bool) -> float | Array:
    chosen = host.choose_global_scale(_values(x), format, by_row)
    if not by_row:
        return float(chosen)
    scales = _arrays.empty(chosen.shape, "float32", like=x if _arrays.is_torch(x) else chosen)
    _arrays.to_numpy(scales)[...] = chosen
    return scales


def quantize(x: Array, out: ScaledStorage, rule: str) -> None:
    _prepare_to_write(out._data, out._scales)
    format = out._format
    if out._scale_layout == "row":
        if out._shape[-1] == 0:
            _bytes(out._scales)[...] = 0
            return
        format = replace(format, block=out._shape[-1])
    data, scales = host.quantize(_values(x), format, _floats(out._global_scale), rule)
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
