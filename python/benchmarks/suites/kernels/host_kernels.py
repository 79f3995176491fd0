"""Kernels whose launch and compilation are timed. The suite gives them to both compilers."""

import triton
import triton.language as tl


@triton.jit
def nothing(a, b, c, m, n, k, stride_a, stride_b, stride_c, BLOCK: tl.constexpr):
    pass


@triton.jit
def matmul(a, b, c, M, N, K, BM: tl.constexpr, BN: tl.constexpr, BK: tl.constexpr):
    m = tl.program_id(0) * BM + tl.arange(0, BM)[:, None]
    n = tl.program_id(1) * BN + tl.arange(0, BN)[None, :]
    acc = tl.zeros((BM, BN), tl.float32)
    for start in range(0, K, BK):
        k = start + tl.arange(0, BK)
        x = tl.load(a + m * K + k[None, :], m < M, 0.0)
        acc = tl.dot(x, tl.load(b + k[:, None] * N + n), acc)
    tl.store(c + m * N + n, acc.to(c.dtype.element_ty), m < M)
