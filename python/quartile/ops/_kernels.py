"""The library's kernels. Each program computes one BM x BN tile of `a @ b.T`.

EVICT holds the eviction policies of `a` and `b`. The rest of a schedule is launch options.
"""

# Kernels are compiled, not run, so Python's types do not describe them.
# mypy: ignore-errors

from __future__ import annotations

from .. import language as tl
from .._runtime.jit import jit

BAND = 8
"""Tiles are numbered down bands this many high, so that neighbours share operands in L2."""


@jit
def count_tiles(c, BM: tl.constexpr, BN: tl.constexpr):
    count = tl.cdiv(c.shape[-2], BM) * tl.cdiv(c.shape[-1], BN)
    for extent in c.shape[:-2]:
        count *= extent
    return count


@jit
def locate(tile, c, BM: tl.constexpr, BN: tl.constexpr):
    """The batch, first row and first column of the tile of `c` with this number.

    Only a vector has tiles with a side of 1. Its programs are short, so they avoid divisions.
    """
    down = 1 if BM == 1 else tl.cdiv(c.shape[-2], BM)
    across = 1 if BN == 1 else tl.cdiv(c.shape[-1], BN)
    batch = ()
    if len(c.shape) > 2:
        rest, tile = tile // (down * across), tile % (down * across)
        for extent in c.shape[1:-2][::-1]:
            batch, rest = (rest % extent, *batch), rest // extent
        batch = (rest, *batch)
    if BM == 1 or BN == 1:
        i, j = (0, tile) if BM == 1 else (tile, 0)
    else:
        i, j = tl.swizzle2d(0, tile, down, across, BAND)
    return batch, i * BM, j * BN


@jit
def load(x, batch, row, k, ROWS: tl.constexpr, BK: tl.constexpr, policy):
    """A tile of an operand. Batch axes that it lacks, or has one of, broadcast."""
    own = [tl.minimum(batch[axis + 2], x.shape[axis] - 1) for axis in range(-len(x.shape), -2)]
    return x.load((*own, row, k), (ROWS, BK), policy)


@jit
def multiply(a, b, batch, m, n, BM: tl.constexpr, BN: tl.constexpr, BK: tl.constexpr, EVICT):
    acc = tl.zeros((BM, BN), tl.float32)
    for k in range(0, a.shape[-1], BK):
        x = load(a, batch, m, k, BM, BK, EVICT[0])
        acc = tl.dot(x, load(b, batch, n, k, BN, BK, EVICT[1]).T, acc)
    return acc


@jit
def store(c, offsets, tile):
    """Rounds or quantises a float32 tile, as `c` requires."""
    if hasattr(c, "format"):
        c.store(offsets, tl.quantize(tile, c.format, c.load_global_scale(offsets, tile.shape)))
    else:
        c.store(offsets, tile)


@jit
def copy(sums, c, BM: tl.constexpr, BN: tl.constexpr):
    batch, m, n = locate(tl.program_id(0), c, BM, BN)
    store(c, (*batch, m, n), sums.load((*batch, m, n), (BM, BN)))


@jit
def add_bias(acc, bias, n):
    if bias is not None:
        acc += bias.load((n,), (acc.shape[1],)).to(tl.float32)[None, :]
    return acc


@jit
def gemm(a, b, bias, c, BM: tl.constexpr, BN: tl.constexpr, BK: tl.constexpr, EVICT: tl.constexpr):
    batch, m, n = locate(tl.program_id(0), c, BM, BN)
    acc = multiply(a, b, batch, m, n, BM, BN, BK, EVICT)
    store(c, (*batch, m, n), add_bias(acc, bias, n))


@jit
def decoded_gemm(
    a,
    b,
    source,
    SIDE: tl.constexpr,
    bias,
    c,
    BM: tl.constexpr,
    BN: tl.constexpr,
    BK: tl.constexpr,
    EVICT: tl.constexpr,
):
    """The factor on SIDE has the values of `source`, without its global scale. `b` is a matrix."""
    batch, m, n = locate(tl.program_id(0), c, BM, BN)
    acc = multiply(a, b, batch, m, n, BM, BN, BK, EVICT)
    scale = source.load_global_scale(((*batch, m, 0), (n, 0))[SIDE], (acc.shape[SIDE], BK))
    if scale is not None:
        acc *= scale.T if SIDE == 1 and len(scale.shape) > 0 else scale
    store(c, (*batch, m, n), add_bias(acc, bias, n))


@jit
def dual_gemm_silu(
    a, b1, b2, c, BM: tl.constexpr, BN: tl.constexpr, BK: tl.constexpr, EVICT: tl.constexpr
):
    batch, m, n = locate(tl.program_id(0), c, BM, BN)
    gate = tl.zeros((BM, BN), tl.float32)
    up = tl.zeros((BM, BN), tl.float32)
    for k in range(0, a.shape[-1], BK):
        x = load(a, batch, m, k, BM, BK, EVICT[0])
        gate = tl.dot(x, load(b1, batch, n, k, BN, BK, EVICT[1]).T, gate)
        up = tl.dot(x, load(b2, batch, n, k, BN, BK, EVICT[1]).T, up)
    store(c, (*batch, m, n), gate * tl.sigmoid(gate) * up)


@jit
def locate_in_groups(c, BM: tl.constexpr, BN: tl.constexpr):
    """Tiles are numbered through one entry of the list `c` after another."""
    group, first, end = 0, 0, 0
    for earlier in c[:-1]:
        end += count_tiles(earlier, BM, BN)
        if tl.program_id(0) >= end:
            group, first = group + 1, end
    return group, *locate(tl.program_id(0) - first, c[group], BM, BN)


@jit
def grouped_gemm(
    a, b, c, BM: tl.constexpr, BN: tl.constexpr, BK: tl.constexpr, EVICT: tl.constexpr
):
    """`a`, `b` and `c` are lists."""
    group, batch, m, n = locate_in_groups(c, BM, BN)
    store(c[group], (*batch, m, n), multiply(a[group], b[group], batch, m, n, BM, BN, BK, EVICT))


@jit
def shared_gemm(
    a, b, bias, c, BM: tl.constexpr, BN: tl.constexpr, BK: tl.constexpr, EVICT: tl.constexpr
):
    """One `a` meets each entry of the lists `b`, `bias` and `c`."""
    group, batch, m, n = locate_in_groups(c, BM, BN)
    acc = multiply(a, b[group], batch, m, n, BM, BN, BK, EVICT)
    store(c[group], (*batch, m, n), add_bias(acc, None if bias is None else bias[group], n))
