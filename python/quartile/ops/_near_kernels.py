"""float16 by unpacked MXFP4, in two launches.

float16 cannot hold every MXFP4 value, so an exact product takes two dots of bfloat16. But the
scales of weights are nearly always near. The first kernel assumes that they are, and the second
looks at them, and computes again the columns for which that was wrong.
"""

# Kernels are compiled, not run, so Python's types do not describe them.
# mypy: ignore-errors

from __future__ import annotations

from typing import NamedTuple

from .. import language as tl
from .._runtime.jit import jit
from ..language._near_views import assume_near, count_drops
from ..language._packed_views import GREATEST_DROP
from ._kernels import add_bias, gemm, load, locate, multiply, store

_SCANNED_DEPTH, _EXAMINED_DEPTH = 8192, 512


class Strip(NamedTuple):
    """The part of the result that one program of the second kernel answers for."""

    rows: int
    columns: int
    height: int
    """Of the tiles in which it is computed again."""
    depth: int
    warps: int
    residents: int


LOW_STRIP, TALL_STRIP = Strip(16, 64, 16, 256, 4, 2), Strip(256, 128, 64, 128, 8, 1)
WARP_STRIP = Strip(256, 64, 16, 128, 8, 1)
"""Where each warp holds its factors in registers, and so both parts of the float16 one."""


@jit
def near_gemm(
    a, b, bias, c, BM: tl.constexpr, BN: tl.constexpr, BK: tl.constexpr, EVICT: tl.constexpr
):
    gemm(a, assume_near(b), bias, c, BM, BN, BK, EVICT)


@jit
def drops(tile):
    return count_drops(tile.scales)


@jit
def harmful_drops(tile):
    """Quantisers give a block of zeros the code 0, which is far but does no harm."""
    sizes = tl.abs(tile.values.to(tl.float16)).reshape(*tile.scales.shape, 32)
    is_blank = (tl.max(sizes, 2) == 0) & (tile.scales.to(tl.uint8, bitcast=True) == 0)
    return tl.where(is_blank, 0, drops(tile))


@jit
def has_far(measure, b, batch, n, COLUMNS: tl.constexpr, DEPTH: tl.constexpr):
    greatest = 0
    for k in range(0, b.shape[-1], DEPTH):
        tile = load(b, batch, n, k, COLUMNS, DEPTH, "")
        greatest = tl.maximum(greatest, tl.max(measure(tile).to(tl.int32)))
    return greatest > GREATEST_DROP


@jit
def redo_far_strips(a, b, bias, c, STRIP: tl.constexpr):
    BM: tl.constexpr = STRIP.height
    BN: tl.constexpr = STRIP.columns
    batch, top, n = locate(tl.program_id(0), c, STRIP.rows, BN)
    # `and` would evaluate both sides, and the second reads the values.
    if has_far(drops, b, batch, n, BN, _SCANNED_DEPTH):  # noqa: SIM102
        if has_far(harmful_drops, b, batch, n, BN, _EXAMINED_DEPTH):
            for m in range(top, top + tl.minimum(c.shape[-2] - top, STRIP.rows), BM):
                acc = multiply(a, b, batch, m, n, BM, BN, STRIP.depth, ("", ""))
                store(c, (*batch, m, n), add_bias(acc, bias, n))
