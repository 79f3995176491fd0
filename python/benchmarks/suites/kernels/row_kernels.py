"""Kernels that memory bounds, in Triton's language. The suite gives them to both compilers."""

import triton
import triton.language as tl


@triton.jit
def add(x, y, out, size, BLOCK: tl.constexpr):
    i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    inside = i < size
    tl.store(out + i, tl.load(x + i, inside) + tl.load(y + i, inside), inside)


@triton.jit
def softmax(x, out, columns, BLOCK: tl.constexpr):
    start, i = tl.program_id(0) * columns, tl.arange(0, BLOCK)
    row = tl.load(x + start + i, i < columns, -float("inf")).to(tl.float32)
    weights = tl.exp(row - tl.max(row, 0))
    tl.store(out + start + i, weights / tl.sum(weights, 0), i < columns)


@triton.jit
def rms_norm(x, weights, out, columns, BLOCK: tl.constexpr):
    start, i = tl.program_id(0) * columns, tl.arange(0, BLOCK)
    row = tl.load(x + start + i, i < columns, 0.0).to(tl.float32)
    factor = tl.rsqrt(tl.sum(row * row, 0) / columns + 1e-6)
    tl.store(out + start + i, row * factor * tl.load(weights + i, i < columns), i < columns)
