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
