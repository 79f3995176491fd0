"""A norm whose result goes straight to a scaled tensor."""

# Kernels are compiled, not run, so Python's types do not describe them.
# mypy: disable-error-code="no-untyped-def, no-untyped-call, index"

from __future__ import annotations

import math
import numbers
from typing import Literal

from .. import language as tl
from .._arguments import view
from .._arrays import Array, Layout
from .._formats import kernels, quantization, tiling
from .._formats.formats import NVFP4, find_format
from .._formats.host import full_range
from .._formats.tensor import ScaledTensor
from .._runtime.jit import jit
from .._tracing import traceable
from ..errors import ArgumentError
from . import _operands
from ._invariance import is_batch_invariant
from ._operands import FLOATS, Operand
from ._overlap import check_disjoint

_MOST_HELD = 4
"""Runs of float32 in a thread, which then take 64 registers."""


@jit
def _kernel(
    x,
    weight,
    out,
    factors,
    eps,
    TILE: tl.constexpr,
    HELD: tl.constexpr,
    RANGE: tl.constexpr,
    RULE: tl.constexpr,
):
    """Given `factors`, it chooses a global scale for each row and puts it there."""
    at = tiling.tile_offsets(x.shape, TILE)[:-1]
    tiles = [tile.to(tl.float32) for tile in kernels.load_rows(x, at, TILE, HELD)]
    weights = [weight.load((index * TILE[1],), TILE[1:]) for index in range(HELD)]
    squares = 0.0
    for tile in tiles:
        squares += tile * tile
    factor = tl.rsqrt(tl.sum(squares, 1, keep_dims=True) / x.shape[-1] + eps)
    tiles = [tiles[index] * factor * weights[index] for index in range(HELD)]
    global_scale = kernels.find_global_scale(out, factors, at, tiles, RANGE)
    kernels.store_rows(out, at, tiles, global_scale, RULE)


def check_norm(x: Array, layout: Layout, weight: Array, eps: float) -> list[Operand]:
    """`x` and `weight` as operands, if they suit."""
    source = Operand("x", x, layout.shape, layout.dtype, layout.device)
    if source.kind not in FLOATS:
        raise ArgumentError(f"x must be {' or '.join(FLOATS)}, not {source.kind}")
    if (depth := source.shape[-1]) > tiling.MOST_HELD_DEPTH:
        raise ArgumentError(
            f"a row of x may have at most {tiling.MOST_HELD_DEPTH} elements, but has {depth}"
        )
    if not isinstance(eps, numbers.Real) or not 0 <= eps < math.inf:
        raise ArgumentError(f"eps must be a finite number that is not negative, not {eps!r}")
    return [source, _operands.array("weight", weight, (depth,), FLOATS, source)]


def with_default_scale(
    global_scale: float | Array | None, format: str
) -> float | Array | Literal["row"] | None:
    """A scale for the whole tensor could only be chosen by a second pass."""
    return "row" if global_scale is None and find_format(format) == NVFP4 else global_scale


@traceable
def rms_norm_quantize(
    x: Array,
    weight: Array,
    format: str,
    *,
    eps: float = 1e-6,
    global_scale: float | Array | Literal["row"] | None = None,
    scale_layout: str = "blocked",
    scale_rule: str = "floor",
    out: ScaledTensor | None = None,
) -> ScaledTensor:
    """Quantises `x * rsqrt(mean(x * x) + eps) * weight`, computed in float32, in one pass.

    Args:
        x: `[..., rows, K]` in float16, bfloat16 or float32. The mean is over K.
        weight: `[K]`, in one of those dtypes.
        global_scale: As for `qt.quantize`, but the default for NVFP4 is "row".

    The other arguments are those of `qt.quantize`.
    """
    global_scale = with_default_scale(global_scale, format)
    is_given = out is not None
    layout, out, scale = quantization.prepare(
        x, format, global_scale, scale_layout, scale_rule, out
    )
    inputs = check_norm(x, layout, weight, eps)
    result, factors = out._with_global_scale(scale), None
    if is_given:
        check_disjoint([_operands.factor("out", result)], inputs)
    if quantization.asks_for_row_scales(global_scale):
        scale = quantization.empty_row_scales(x, layout)
        factors = view(scale)

    # The tiles decide in which order the squares are summed.
    spreads = tiling.is_few(layout.shape) and not is_batch_invariant()
    chosen = tiling.by_rows(layout.shape[-1], 1 if spreads else _MOST_HELD)
    _kernel[tiling.grid(layout.shape, chosen.tile, across=1)](
        *(view(x), view(weight), result, factors, float(eps)),
        *(chosen.tile, chosen.held, full_range(out._format, scale_rule), scale_rule),
        num_warps=chosen.warps,
    )
    out._replace_global_scale(scale)
    return out
