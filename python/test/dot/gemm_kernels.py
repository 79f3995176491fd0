"""Relatives of the README's GEMM, and a way to run any of them."""

import numpy as np

import quartile as qt
import quartile.language as tl


@qt.jit
def product(a, b, m, n, acc, BK: tl.constexpr):
    for k in range(0, a.shape[1], BK):
        x = a.load((m, k), (acc.shape[0], BK))
        y = b.load((n, k), (acc.shape[1], BK))
        acc = tl.dot(x, y.T, acc)
    return acc


@qt.jit
def wide_gemm(a, b, c, BM: tl.constexpr, BN: tl.constexpr, BK: tl.constexpr):
    m, n = tl.program_id(0) * BM, tl.program_id(1) * BN
    c.store((m, n), product(a, b, m, n, tl.zeros((BM, BN), tl.float32), BK))


def run(device, kernel, inputs, shape, tile=(128, 128, 256), *, dtype=np.float32, **options):
    """Launches `kernel(*inputs, output, *tile)`, and returns the output and the compiled kernel.

    The output starts as NaN, between rows of NaN that must survive.
    """
    grid = options.pop("grid", (qt.cdiv(shape[0], tile[0]), qt.cdiv(shape[1], tile[1])))
    framed = device.put(np.full((shape[0] + 2, shape[1]), np.nan, dtype))
    arguments = [device.put(each) for each in inputs]
    arguments = [each if isinstance(each, qt.ScaledTensor) else qt.view(each) for each in arguments]
    compiled = kernel[grid](*arguments, qt.view(framed[1:-1]), *tile, **options)
    framed = device.get(framed)
    assert np.isnan(framed[[0, -1]]).all()
    return framed[1:-1], compiled
