"""`quantize` and `dequantize`: check the arguments, then convert where the arrays are."""

from __future__ import annotations

from typing import Any, Literal

import numpy as np

from .. import _arrays
from .._arguments import Format
from .._arrays import HOST, Array, Layout
from .._tracing import traceable
from ..errors import ArgumentError
from . import host, kernels, layouts
from .formats import NVFP4, find_format, scales_shape
from .tensor import ScaledTensor, check_device, check_global_scale, empty_scaled

_REAL_DTYPES = ("float16", "bfloat16", "float32", "float64")
_SCALE_RULES = ("floor", "rceil")


@traceable
def quantize(
    x: Array,
    format: str,
    *,
    global_scale: float | Array | Literal["row"] | None = None,
    scale_layout: str = "blocked",
    scale_rule: str = "floor",
    out: ScaledTensor | None = None,
) -> ScaledTensor:
    """Quantises `x`, of shape `[..., rows, K]`, on its own device.

    Args:
        format: "nvfp4", "mxfp4" or "mxfp8".
        global_scale: For NVFP4 the default is the largest finite magnitude over
            2688, or 1 if that is zero. For the MX formats it is none. "row" chooses
            one for each row, so that no row's result depends on another row.
        scale_layout: "blocked", with zero padding, or "natural".
        scale_rule: How an MX scale is chosen: "floor" is the OCP rule, and may
            clip a block's largest values; "rceil" never clips.
        out: Where to put the result. Its scale layout is kept, and its global
            scale is replaced.
    """
    spec = find_format(format)
    layout = check_source(x, spec, scale_rule)
    by_row = asks_for_row_scales(global_scale)
    scale, _ = check_global_scale(None if by_row else global_scale, layout.shape, layout.device)
    if isinstance(scale, float):
        check_scale_range("global_scale", scale)

    if out is None:
        out = empty_scaled(layout.shape, format, like=x, scale_layout=scale_layout)
    elif not isinstance(out, ScaledTensor) or (out.shape, out.format) != (layout.shape, format):
        raise ArgumentError(
            f"out must be a ScaledTensor of shape {layout.shape} in {format}, not {_brief(out)}"
        )
    check_device("out", _arrays.describe(out.data, "out"), layout.device)

    on_host = layout.device == HOST
    is_chosen = by_row or (scale is None and spec == NVFP4)
    if is_chosen and not on_host and not _arrays.is_torch(x):
        raise ArgumentError(
            f"pass global_scale: the default cannot be allocated beside a {type(x).__name__}"
        )
    # `out` itself changes only once the conversion is under way.
    if by_row and not on_host:
        scale = kernels.quantize_rows(x, out._with_global_scale(None), scale_rule)
    else:
        if is_chosen:
            scale = _choose_on_host(x, spec, by_row) if on_host else kernels.default_global_scale(x)
        convert = _quantize_on_host if on_host else kernels.quantize
        convert(x, out._with_global_scale(scale), scale_rule)
    out._replace_global_scale(scale)
    return out


def check_source(x: Array, format: Format, scale_rule: str) -> Layout:
    layout = _arrays.describe(x, "x")
    _check_real("x", layout.dtype)
    scales_shape(layout.shape, format, "x")
    if scale_rule not in _SCALE_RULES:
        raise ArgumentError(f"scale_rule must be one of {_SCALE_RULES}, not {scale_rule!r}")
    return layout


def asks_for_row_scales(global_scale: object) -> bool:
    if isinstance(global_scale, str) and global_scale != "row":
        raise ArgumentError(
            f"global_scale must be a float, a float32 array or 'row', not {global_scale!r}"
        )
    return isinstance(global_scale, str)


def check_scale_range(name: str, scale: float) -> None:
    if not host.LEAST_GLOBAL_SCALE <= scale < 2.0**127:
        raise ArgumentError(f"{name} must be in [2^-120, 2^127), not {scale}")


@traceable
def dequantize(tensor: ScaledTensor, dtype: Any = None, *, out: Array | None = None) -> Array:
    """The real values of `tensor`: multiplied in float32, then rounded to `dtype`.

    The default `dtype` is that of `out`, or else float32.
    """
    if not isinstance(tensor, ScaledTensor):
        raise ArgumentError(f"tensor must be a ScaledTensor, not {_brief(tensor)}")
    dtype = None if dtype is None else _check_real("dtype", _arrays.dtype_name(dtype))
    if out is None:
        out = _arrays.empty(tensor.shape, dtype or "float32", like=tensor.data)
    layout = _arrays.describe(out, "out")
    _check_real("out", layout.dtype)
    check_device("out", layout, tensor._device)
    if (layout.shape, layout.dtype) != (tensor.shape, dtype or layout.dtype):
        raise ArgumentError(
            f"out must be {dtype or layout.dtype} of shape {tensor.shape}, "
            f"not {layout.dtype} of shape {layout.shape}"
        )

    (_dequantize_on_host if layout.device == HOST else kernels.dequantize)(tensor, out)
    return out


def _brief(value: object) -> str:
    return repr(value) if isinstance(value, ScaledTensor) else f"a {type(value).__name__}"


def _check_real(name: str, dtype: str) -> str:
    if dtype not in _REAL_DTYPES:
        raise ArgumentError(f"{name} must be one of {', '.join(_REAL_DTYPES)}, not {dtype}")
    return dtype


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


def _choose_on_host(x: Array, format: Format, by_row: bool) -> float | Array:
    chosen = host.choose_global_scale(_values(x), format, by_row)
    if not by_row:
        return float(chosen)
    scales = _arrays.empty(chosen.shape, "float32", like=x if _arrays.is_torch(x) else chosen)
    _arrays.to_numpy(scales)[...] = chosen
    return scales


def _quantize_on_host(x: Array, out: ScaledTensor, rule: str) -> None:
    _prepare_to_write(out.data, out.scales)
    data, scales = host.quantize(_values(x), out._format, _floats(out.global_scale), rule)
    _bytes(out.data)[...] = data
    if out.scale_layout == "blocked":
        layouts.as_blocked(_bytes(out.scales), scales.shape)[...] = layouts.block(scales)
    else:
        _bytes(out.scales)[...] = scales


@np.errstate(over="ignore")
def _dequantize_on_host(tensor: ScaledTensor, out: Array) -> None:
    _prepare_to_write(out)
    scales = _bytes(tensor.scales)
    if tensor.scale_layout == "blocked":
        scales = layouts.unblock(scales, tensor._natural_shape)
    _arrays.to_numpy(out)[...] = host.dequantize(
        _bytes(tensor.data), scales, tensor._format, _floats(tensor.global_scale)
    )
