"""The kernels whose tile IR is among the samples."""

import quartile as qt
import quartile.language as tl


@qt.jit
def product(a, b, c):
    acc = tl.zeros((128, 64), tl.float32)
    for k in range(0, a.shape[1], 64):
        acc = tl.dot(a.load((0, k), (128, 64)), b.load((0, k), (64, 64)).T, acc)
    c.store((0, 0), acc)


@qt.jit
def softmax(x, out, n):
    i = tl.arange(0, 128)
    row = tl.load(x + tl.program_id(0) * n + i, i < n, -float("inf"))
    weights = tl.exp(row - tl.max(row))
    tl.store(out + tl.program_id(0) * n + i, weights / tl.sum(weights), i < n)
