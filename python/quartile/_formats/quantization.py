"""`quantize`: checks the arguments, then converts where the arrays are."""

from __future__ import annotations

from typing import Literal

from .. import _arrays
from .._arguments import Format
from .._arrays import HOST, Array, Layout
from .._runtime import backend
from .._tracing import traceable
from ..errors import ArgumentError
from . import host, host_arrays, kernels, recipe_kernels
from .formats import NVFP4, find_format, scales_shape
from .recipes import Recipe, check_rule, check_seed, make_recipe
from .tensor import (
    ScaledTensor,
    brief,
    check_device,
    check_global_scale,
    check_real,
    check_writable,
    empty_scaled,
)


@traceable
def quantize(
    x: Array,
    format: str,
    *,
    global_scale: float | Array | Literal["row"] | None = None,
    scale_layout: str = "blocked",
    scale_rule: str = "floor",
    rounding: str = "nearest",
    seed: int | Array = 0,
    block: tuple[int, int] | None = None,
    hadamard: bool = False,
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
            clip a block's largest values; "rceil" never clips. For NVFP4,
            "four_over_six" takes each block's largest value to 4 where that errs less.
        rounding: "nearest", or "stochastic" with the same bits on every device. "hardware" is
            stochastic by `cvt.rs` on GPUs that have it.
        seed: For those two: an integer, or an array of one int64 beside `x`.
        block: `(16, 16)`, or `(32, 32)` for MX, makes neighbouring rows share their scales.
        hadamard: Whether each block is rotated first. Rotating both factors keeps a product.
        out: Where to put the result. Its scale layout is kept, and its global
            scale is replaced.
    """
    recipe = make_recipe(find_format(format), scale_rule, rounding, block, hadamard)
    layout, out, scale = prepare(x, format, global_scale, scale_layout, scale_rule, out)
    seed, by_row = check_seed(seed, layout.device), asks_for_row_scales(global_scale)
    _check_combination(recipe, out, by_row or _has_rows(scale))
    is_chosen = by_row or (scale is None and out._format == NVFP4)
    # `out` itself changes only once the conversion is under way.
    if is_on_host(layout):
        if is_chosen:
            scale = host_arrays.choose_global_scale(x, out._format, by_row, recipe)
        host_arrays.quantize(x, out._with_global_scale(scale), recipe, seed)
    elif not recipe.is_plain:
        if by_row:
            scale = empty_row_scales(x, layout)
            recipe_kernels.choose_row_scales(x, scale, out._format, recipe)
        elif is_chosen:
            check_allocation(x, layout)
            (scale,) = recipe_kernels.choose_global_scales(x, out._format, (recipe,))
        recipe_kernels.quantize(x, [out._with_global_scale(scale)], (recipe,), seed)
    elif by_row:
        scale = empty_row_scales(x, layout)
        kernels.quantize_rows(x, out._with_global_scale(None), scale, scale_rule)
    else:
        if is_chosen:
            check_allocation(x, layout)
            scale = kernels.default_global_scale(x)
        kernels.quantize(x, out._with_global_scale(scale), scale_rule)
    out._replace_global_scale(scale)
    return out


def is_on_host(layout: Layout) -> bool:
    return layout.device == HOST and not backend.is_rehearsing()


def _has_rows(scale: float | Array | None) -> bool:
    if scale is None or isinstance(scale, float):
        return False
    return _arrays.describe(scale, "global_scale").shape[-2:-1] not in ((), (1,))


def _check_combination(recipe: Recipe, out: ScaledTensor, has_row_scales: bool) -> None:
    if recipe.block_rows > 1 and has_row_scales:
        raise ArgumentError("a square block cannot have a global scale for each of its rows")
    if not recipe.is_plain and out.scale_layout == "row":
        raise ArgumentError("scale_layout 'row' takes no other rounding, block or transform")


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


def check_allocation(x: Array, layout: Layout) -> None:
    if layout.device != HOST and not _arrays.is_torch(x):
        raise ArgumentError(
            f"pass global_scale: the default cannot be allocated beside a {type(x).__name__}"
        )


def empty_row_scales(x: Array, layout: Layout) -> Array:
    check_allocation(x, layout)
    return _arrays.empty((*layout.shape[:-1], 1), "float32", like=x)


def check_source(x: Array, format: Format, scale_rule: str) -> Layout:
    layout = _arrays.describe(x, "x")
    check_real("x", layout.dtype)
    scales_shape(layout.shape, format, "x")
    check_rule(scale_rule, format)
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
