"""Kernels as a user would write them, beside those of the library."""

# Kernels are compiled, not run, so Python's types do not describe them.
# mypy: ignore-errors

from ... import language as tl
from ..._runtime.jit import jit


@jit
def gemm(a, b, c, BM: tl.constexpr, BN: tl.constexpr, BK: tl.constexpr):
    """The README's kernel."""
    m, n = tl.program_id(0) * BM, tl.program_id(1) * BN
    acc = tl.zeros((BM, BN), tl.float32)
    for k in range(0, a.shape[1], BK):
        x = a.load((m, k), (BM, BK))
        y = b.load((n, k), (BN, BK))
        acc = tl.dot(x, y.T, acc)
    c.store((m, n), acc.to(tl.float16))


@jit
def product(a, b, c, BM: tl.constexpr, BN: tl.constexpr, BK: tl.constexpr):
    """The same, with a result in float32."""
    m, n = tl.program_id(0) * BM, tl.program_id(1) * BN
    acc = tl.zeros((BM, BN), tl.float32)
    for k in range(0, a.shape[1], BK):
        acc = tl.dot(a.load((m, k), (BM, BK)), b.load((n, k), (BN, BK)).T, acc)
    c.store((m, n), acc)


@jit
def pointer_gemm(a, b, c, M, N, K, BM: tl.constexpr, BN: tl.constexpr, BK: tl.constexpr):
    """`[M, K]` by `[K, N]`, through masked pointers."""
    rows = tl.program_id(0) * BM + tl.arange(0, BM)[:, None]
    columns = tl.program_id(1) * BN + tl.arange(0, BN)[None, :]
    acc = tl.zeros((BM, BN), tl.float32)
    for k in range(0, K, BK):
        ks = k + tl.arange(0, BK)
        x = tl.load(a + rows * K + ks[None, :], (rows < M) & (ks[None, :] < K), 0.0)
        y = tl.load(b + ks[:, None] * N + columns, (ks[:, None] < K) & (columns < N), 0.0)
        acc = tl.dot(x, y, acc)
    tl.store(c + rows * N + columns, acc.to(tl.float16), (rows < M) & (columns < N))


@jit
def attention(
    q, k, v, out, first, factor, SCALES_Q: tl.constexpr, TILE: tl.constexpr, D: tl.constexpr
):
    """`softmax(q @ k.T * factor) @ v`. The queries start at row `first[0]`, if that is given."""
    BM: tl.constexpr = TILE[0]
    BN: tl.constexpr = TILE[1]
    m = tl.program_id(0) * BM
    start = m
    if first is not None:
        start += tl.load(first)
    rows = (start + tl.arange(0, BM))[:, None]
    x = tl.load(q.base + rows * D + tl.arange(0, D)[None, :], rows < q.shape[0], 0.0)
    if SCALES_Q:
        x = (x.to(tl.float32) * factor).to(q.dtype)
    acc = tl.zeros((BM, D), tl.float32)
    peak, total = tl.full((BM,), -1e30, tl.float32), tl.zeros((BM,), tl.float32)
    for n in range(0, k.shape[0], BN):
        scores = tl.dot(x, k.load((n, 0), (BN, D)).T)
        if not SCALES_Q:
            scores *= factor
        scores = tl.where(n + tl.arange(0, BN)[None, :] < k.shape[0], scores, -1e30)
        new_peak = tl.maximum(peak, tl.max(scores, 1))
        weights, decay = tl.exp(scores - new_peak[:, None]), tl.exp(peak - new_peak)
        acc = tl.dot(weights.to(v.dtype), v.load((n, 0), (BN, D)), acc * decay[:, None])
        peak, total = new_peak, total * decay + tl.sum(weights, 1)
    out.store((m, 0), acc / total[:, None])


@jit
def two_products(a, b, c, BM: tl.constexpr, BN: tl.constexpr, BK: tl.constexpr):
    left = tl.zeros((BM, BN), tl.float32)
    right = tl.zeros((BM, BN), tl.float32)
    for k in range(0, a.shape[1], BK):
        x = a.load((0, k), (BM, BK))
        left = tl.dot(x, b.load((0, k), (BN, BK)).T, left)
        right = tl.dot(x, b.load((BN, k), (BN, BK)).T, right)
    c.store((0, 0), left)
    c.store((0, BN), right)
