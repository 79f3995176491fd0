"""float16 by unpacked MXFP4, in two launches.

float16 cannot hold every MXFP4 value, so an exact product takes two dots of bfloat16. But the
scales of weights are nearly always near. The first kernel assumes that they are, and the second
looks at them, and computes again the columns for which that was wrong.
"""

# Kernels are compiled, not run, so Python's types do not describe them.
# mypy: ignore-errors

from __future__ import annotations

from .. import language as tl
from .._runtime.jit import jit
from ..language._near_views import assume_near, is_far
from ._kernels import add_bias, gemm, load, locate, multiply, store

STRIP = 512, 64
"""The part of the result that one program of the second kernel answers for."""
_SCANNED_DEPTH, _EXAMINED_DEPTH, _REDONE_DEPTH = 8192, 512, 128


@jit
def near_gemm(
    a, b, bias, c, BM: tl.constexpr, BN: tl.constexpr, BK: tl.constexpr, EVICT: tl.constexpr
):
    gemm(a, assume_near(b), bias, c, BM, BN, BK, EVICT)


@jit
def find_far_scales(tile):
    return is_far(tile.scales.to(tl.uint8, bitcast=True))


@jit
def find_wrong_blocks(tile):
    """Quantisers give a block of zeros the code 0, which is far but does no harm."""
    sizes = tl.abs(tile.values.to(tl.float16)).reshape(*tile.scales.shape, 32)
    is_blank = (tl.max(sizes, 2) == 0) & (tile.scales.to(tl.uint8, bitcast=True) == 0)
    return find_far_scales(tile) & ~is_blank


@jit
def has_any(find, b, batch, n, DEPTH: tl.constexpr):
    found = 0
    for k in range(0, b.shape[-1], DEPTH):
        found |= tl.max(find(load(b, batch, n, k, STRIP[1], DEPTH, "")).to(tl.int32))
    return found > 0


@jit
def redo_far_strips(a, b, bias, c, BM: tl.constexpr):
    batch, top, n = locate(tl.program_id(0), c, *STRIP)
    # `and` would evaluate both sides, and the second reads the values.
    if has_any(find_far_scales, b, batch, n, _SCANNED_DEPTH):  # noqa: SIM102
        if has_any(find_wrong_blocks, b, batch, n, _EXAMINED_DEPTH):
            for m in range(top, top + tl.minimum(c.shape[-2] - top, STRIP[0]), BM):
                acc = multiply(a, b, batch, m, n, BM, STRIP[1], _REDONE_DEPTH, ("", ""))
                store(c, (*batch, m, n), add_bias(acc, bias, n))
