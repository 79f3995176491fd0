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
def gemm(a, b, bias, c, BM: tl.constexpr, BN: tl.constexpr, BK: tl.constexpr, EVICT: tl.constexpr):
    batch, m, n = locate(tl.program_id(0), c, BM, BN)
    acc = multiply(a, b, batch, m, n, BM, BN, BK, EVICT)
    if bias is not None:
        acc += bias.load((n,), (BN,)).to(tl.float32)[None, :]
    store(c, (*batch, m, n), acc)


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
def grouped_gemm(
    a, b, c, BM: tl.constexpr, BN: tl.constexpr, BK: tl.constexpr, EVICT: tl.constexpr
):
    """`a`, `b` and `c` are lists. Tiles are numbered through one group after another."""
    group, first, end = 0, 0, 0
    for earlier in c[:-1]:
        end += count_tiles(earlier, BM, BN)
        if tl.program_id(0) >= end:
            group, first = group + 1, end
    batch, m, n = locate(tl.program_id(0) - first, c[group], BM, BN)
    store(c[group], (*batch, m, n), multiply(a[group], b[group], batch, m, n, BM, BN, BK, EVICT))


@jit
def find_visit(visit, counts, rows, EXPERTS: tl.constexpr, BM: tl.constexpr):
    """Each expert in turn visits the tiles of BM rows that hold some of its own.

    Returns the expert of this visit, the range of its rows, and the tile's first row.
    The rows that are left over belong to one more expert, past the last.
    EXPERTS is a power of two that has room for it.
    """
    experts = tl.arange(0, EXPERTS)
    count = tl.where(experts < counts.shape[0], counts.load((0,), (EXPERTS,)), rows)
    count = tl.minimum(tl.maximum(count, 0), rows).to(tl.int64)
    total = tl.cumsum(count)
    start, stop = tl.minimum(total - count, rows).to(tl.int32), tl.minimum(total, rows).to(tl.int32)
    visits = tl.where(stop > start, tl.cdiv(stop, BM) - start // BM, 0)
    own = visit - (tl.cumsum(visits) - visits)
    # A visit that nobody makes gets no rows.
    is_owner = (own >= 0) & (own < visits)
    expert, start, stop, tile = [
        tl.sum(tl.where(is_owner, each, 0)) for each in (experts, start, stop, start // BM + own)
    ]
    return expert, start, stop, tile * BM


@jit
def moe_gemm(
    a,
    b,
    counts,
    c,
    EXPERTS: tl.constexpr,
    BM: tl.constexpr,
    BN: tl.constexpr,
    BK: tl.constexpr,
    EVICT: tl.constexpr,
):
    """Tiles start at multiples of BM whatever the counts, which keeps scale atoms whole."""
    across = tl.cdiv(c.shape[1], BN)
    expert, start, stop, m = find_visit(tl.program_id(0) // across, counts, c.shape[0], EXPERTS, BM)
    n = tl.program_id(0) % across * BN
    acc = tl.zeros((BM, BN), tl.float32)
    has_weights = (expert < b.shape[0]) & (stop > start)
    for k in range(0, tl.where(has_weights, a.shape[1], 0), BK):
        x = a.load((m, k), (BM, BK), EVICT[0])
        acc = tl.dot(x, b.load((expert, n, k), (BN, BK), EVICT[1]).T, acc)
    store(c.rows(start, stop - start), (m - start, n), acc)
