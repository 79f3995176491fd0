"""Kernels as a user would write them, to be timed beside the library's."""

import quartile as qt
import quartile.language as tl


@qt.jit
def linear(x, w, y, BM: tl.constexpr, BN: tl.constexpr, BK: tl.constexpr):
    m, n = tl.program_id(0) * BM, tl.program_id(1) * BN
    acc = tl.zeros((BM, BN), tl.float32)
    for k in range(0, x.shape[1], BK):
        acc = tl.dot(x.load((m, k), (BM, BK)), w.load((n, k), (BN, BK)).T, acc)
    y.store((m, n), acc)


@qt.jit
def quantize_transpose(x, out, ROWS: tl.constexpr, COLUMNS: tl.constexpr):
    m, n = tl.program_id(0) * ROWS, tl.program_id(1) * COLUMNS
    out.store((n, m), tl.quantize(x.load((m, n), (ROWS, COLUMNS)).T, out.format))


@qt.jit
def rms_norm_quantize(x, weight, out, eps, WIDTH: tl.constexpr):
    row = x.load((tl.program_id(0), 0), (WIDTH,)).to(tl.float32)
    factor = tl.rsqrt(tl.sum(row * row) / x.shape[1] + eps)
    normed = row * factor * weight.load((0,), (WIDTH,))
    out.store((tl.program_id(0), 0), tl.quantize(normed, out.format))
