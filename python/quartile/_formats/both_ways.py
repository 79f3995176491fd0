"""`quantize_both_ways`: a matrix and its transpose, as training's products need them."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from .. import _arrays
from .._arguments import Format
from .._arrays import Array
from .._tracing import traceable
from ..errors import ArgumentError
from . import host_arrays, recipe_kernels
from .formats import NVFP4, find_format
from .quantization import check_allocation, check_scale_range, is_on_host
from .recipes import Recipe, check_seed, make_recipe
from .tensor import ScaledTensor, check_global_scale, check_real, empty_scaled


def find_shapes(x: Array, format: Format) -> list[tuple[int, int]]:
    layout = _arrays.describe(x, "x")
    check_real("x", layout.dtype)
    if len(layout.shape) != 2:
        raise ArgumentError(f"x must be a matrix, not of shape {layout.shape}")
    return [(rows, k + -k % format.block) for rows, k in (layout.shape, layout.shape[::-1])]


def check_global_scales(given: Any, saturate: bool) -> None:
    if not isinstance(saturate, bool):
        raise ArgumentError(f"saturate must be True or False, not {saturate!r}")
    if given is None:
        return
    if not isinstance(given, Sequence) or len(given) != 2 or any(each is None for each in given):
        raise ArgumentError(f"global_scales must be two, one for each result, not {given!r}")
    if not saturate:
        raise ArgumentError("saturate=False chooses the global scales; leave out global_scales")


def _check_scales(given: Any, device: Any) -> list[Any]:
    scales = [check_global_scale(each, (1, 1), device)[0] for each in given]
    for scale in scales:
        if isinstance(scale, float):
            check_scale_range("global_scales", scale)
    return scales


def _is_mirrored(recipe: Recipe, scales: Sequence[Any]) -> bool:
    """Whether the two results are sure to have the same values."""
    first, second = scales
    are_floats = isinstance(first, float) and isinstance(second, float)
    # Four over six adds up a block's errors by rows, so its choice depends on the orientation.
    is_plain = recipe.rounding == "nearest" and recipe.rule != "four_over_six"
    is_symmetric = recipe.block_rows > 1 and is_plain and not recipe.hadamard
    return is_symmetric and (first == second if are_floats else first is second)


@traceable
def quantize_both_ways(
    x: Array,
    format: str,
    *,
    global_scales: Sequence[float | Array] | None = None,
    scale_rule: str = "floor",
    rounding: str = "nearest",
    seed: int | Array = 0,
    block: tuple[int, int] | None = None,
    hadamard: bool = False,
    saturate: bool = True,
) -> tuple[ScaledTensor, ScaledTensor]:
    """Quantises the matrix `x` and its transpose, by one kernel that reads it once.

    Rows are padded with zeros to whole blocks, and scales are blocked. Only the transpose gets the
    `hadamard` transform, and it draws noise of its own. Choosing the `global_scales` of NVFP4
    takes an earlier pass. That pass ignores an infinity, which is then clipped. With
    `saturate=False` it makes the global scales infinite instead, so that no product is finite.
    The other arguments are those of `quantize`.
    """
    spec, layout = find_format(format), _arrays.describe(x, "x")
    recipe = make_recipe(spec, scale_rule, rounding, block, hadamard)
    recipes, seed = (recipe._replace(hadamard=False), recipe), check_seed(seed, layout.device)
    shapes = find_shapes(x, spec)
    check_global_scales(global_scales, saturate)
    scales = [None, None] if global_scales is None else _check_scales(global_scales, layout.device)
    is_chosen = global_scales is None and spec == NVFP4
    check_allocation(x, layout)
    outs = [empty_scaled(shape, format, like=x) for shape in shapes]

    if is_on_host(layout):
        source = _arrays.to_numpy(x)
        for side, matrix in enumerate((source, source.T)):
            padded = np.pad(matrix, [(0, 0), (0, shapes[side][1] - matrix.shape[1])])
            if is_chosen:
                scales[side] = host_arrays.choose_global_scale(
                    padded, spec, False, recipes[side], saturate
                )
            outs[side] = outs[side]._with_global_scale(scales[side])
            host_arrays.quantize(padded, outs[side], recipes[side], seed, side)
    else:
        is_mirrored = _is_mirrored(recipe, scales)
        if is_chosen:
            scales = recipe_kernels.choose_global_scales(x, spec, recipes, saturate)
        outs = [out._with_global_scale(scale) for out, scale in zip(outs, scales, strict=True)]
        if is_mirrored:
            recipe_kernels.mirror(x, outs, recipe)
        else:
            recipe_kernels.quantize(x, outs, recipes, seed)
    return outs[0], outs[1]
