"""`quantize`: checks the arguments, then converts where the arrays are."""

from __future__ import annotations

from typing import Literal

from .. import _arrays
from .._arguments import Format
from .._arrays import HOST, Array, Layout
from .._runtime import backend
from .._tracing import traceable
from ..errors import ArgumentError
from . import host, host_arrays, kernels
from .formats import NVFP4, find_format, scales_shape
from .tensor import (
    ScaledTensor,
    brief,
    check_device,
    check_global_scale,
    check_real,
    check_writable,
    empty_scaled,
)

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
        scale_layout: "blocked", with zero padding, or "natural". For MXFP8,
            "row" makes one block of each row, which FP8 tensor cores can multiply.
        scale_rule: How an MX scale is chosen: "floor" is the OCP rule, and may
            clip a block's largest values; "rceil" never clips.
        out: Where to put the result. Its scale layout is kept, and its global
            scale is replaced.
    """
    layout, out, scale = prepare(x, format, global_scale, scale_layout, scale_rule, out)
    on_host = layout.device == HOST and not backend.is_rehearsing()
    by_row = asks_for_row_scales(global_scale)
    is_chosen = by_row or (scale is None and out._format == NVFP4)
    # `out` itself changes only once the conversion is under way.
    if by_row and not on_host:
        scale = empty_row_scales(x, layout)
        kernels.quantize_rows(x, out._with_global_scale(None), scale, scale_rule)
    else:
        if is_chosen and on_host:
            scale = host_arrays.choose_global_scale(x, out._format, by_row)
        elif is_chosen:
            _check_allocation(x, layout)
            scale = kernels.default_global_scale(x)
        convert = host_arrays.quantize if on_host else kernels.quantize
        convert(x, out._with_global_scale(scale), scale_rule)
    out._replace_global_scale(scale)
    return out


def prepare(
    x: Array,
    format: str,
    global_scale: float | Array | None,
    scale_layout: str,
    scale_rule: str,
    out: ScaledTensor | None,
) -> tuple[Layout, ScaledTensor, float | Array | None]:
    """Checks a quantiser's arguments. Gives the layout of `x`, the result, and a given scale."""
    check_writable("out", out)
    layout = check_source(x, find_format(format), scale_rule)
    given = None if asks_for_row_scales(global_scale) else global_scale
    scale, _ = check_global_scale(given, layout.shape, layout.device)
    if isinstance(scale, float):
        check_scale_range("global_scale", scale)

    if out is None:
        out = empty_scaled(layout.shape, format, like=x, scale_layout=scale_layout)
    elif not isinstance(out, ScaledTensor) or (out.shape, out.format) != (layout.shape, format):
        raise ArgumentError(
            f"out must be a ScaledTensor of shape {layout.shape} in {format}, not {brief(out)}"
        )
    check_device("out", _arrays.describe(out.data, "out"), layout.device)
    return layout, out, scale


def _check_allocation(x: Array, layout: Layout) -> None:
    if layout.device != HOST and not _arrays.is_torch(x):
        raise ArgumentError(
            f"pass global_scale: the default cannot be allocated beside a {type(x).__name__}"
        )


def empty_row_scales(x: Array, layout: Layout) -> Array:
    _check_allocation(x, layout)
    return _arrays.empty((*layout.shape[:-1], 1), "float32", like=x)


def check_source(x: Array, format: Format, scale_rule: str) -> Layout:
    layout = _arrays.describe(x, "x")
    check_real("x", layout.dtype)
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
