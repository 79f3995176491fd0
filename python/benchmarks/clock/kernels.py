"""Kernels in Triton's language that only the clock is held against."""

import triton
import triton.language as tl


@triton.jit
def matmul_pointers(a, b, c, M, N, K, BM: tl.constexpr, BN: tl.constexpr, BK: tl.constexpr):
    m = tl.program_id(0) * BM + tl.arange(0, BM)[:, None]
    n = tl.program_id(1) * BN + tl.arange(0, BN)[:, None]
    acc = tl.zeros((BM, BN), tl.float32)
    for start in range(0, K, BK):
        k = start + tl.arange(0, BK)[None, :]
        acc = tl.dot(tl.load(a + m * K + k, m < M, 0.0), tl.load(b + n * K + k).T, acc)
    tl.store(c + m * N + n.T, acc.to(c.dtype.element_ty), m < M)


@triton.jit
def matmul_descriptors(a, b, c, M, N, K, BM: tl.constexpr, BN: tl.constexpr, BK: tl.constexpr):
    x = tl.make_tensor_descriptor(a, [M, K], [K, 1], [BM, BK])
    y = tl.make_tensor_descriptor(b, [N, K], [K, 1], [BN, BK])
    z = tl.make_tensor_descriptor(c, [M, N], [N, 1], [BM, BN])
    m, n = tl.program_id(0) * BM, tl.program_id(1) * BN
    acc = tl.zeros((BM, BN), tl.float32)
    for k in range(0, K, BK):
        acc = tl.dot(x.load([m, k]), y.load([n, k]).T, acc)
    z.store([m, n], acc.to(c.dtype.element_ty))


@triton.jit
def matmul_in_groups(
    a, b, c, M, N, K, BM: tl.constexpr, BN: tl.constexpr, BK: tl.constexpr, GROUP: tl.constexpr
):
    """Programs go down `GROUP` tiles of M before they step along N."""
    place, in_group = tl.program_id(0), GROUP * (N // BN)
    m = (place // in_group * GROUP + place % GROUP) * BM + tl.arange(0, BM)[:, None]
    n = place % in_group // GROUP * BN + tl.arange(0, BN)[:, None]
    acc = tl.zeros((BM, BN), tl.float32)
    for start in range(0, K, BK):
        k = start + tl.arange(0, BK)[None, :]
        acc = tl.dot(tl.load(a + m * K + k), tl.load(b + n * K + k).T, acc)
    tl.store(c + m * N + n.T, acc.to(c.dtype.element_ty))


@triton.jit
def gate(x, y, out, size, BLOCK: tl.constexpr):
    i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    value = tl.load(x + i, i < size).to(tl.float32)
    tl.store(out + i, value * tl.sigmoid(value) * tl.load(y + i, i < size), i < size)


@triton.jit
def log_sum(x, out, columns, BLOCK: tl.constexpr):
    """The logarithm of the sum of a row's exponentials, in one pass."""
    start, line = tl.program_id(0) * columns, tl.arange(0, BLOCK)
    most, total = -1e30, 0.0
    for i in range(0, columns, BLOCK):
        values = tl.load(x + start + i + line).to(tl.float32)
        new = tl.maximum(most, tl.max(values, 0))
        total = total * tl.exp(most - new) + tl.sum(tl.exp(values - new), 0)
        most = new
    tl.store(out + tl.program_id(0), most + tl.log(total))


@triton.jit
def layer_norm(x, weights, out, columns, BLOCK: tl.constexpr):
    """Three passes over a row."""
    start, line = tl.program_id(0) * columns, tl.arange(0, BLOCK)
    sums, squares = tl.zeros([BLOCK], tl.float32), tl.zeros([BLOCK], tl.float32)
    for i in range(0, columns, BLOCK):
        sums += tl.load(x + start + i + line).to(tl.float32)
    mean = tl.sum(sums, 0) / columns
    for i in range(0, columns, BLOCK):
        centred = tl.load(x + start + i + line).to(tl.float32) - mean
        squares += centred * centred
    factor = tl.rsqrt(tl.sum(squares, 0) / columns + 1e-6)
    for i in range(0, columns, BLOCK):
        centred = tl.load(x + start + i + line).to(tl.float32) - mean
        tl.store(out + start + i + line, centred * factor * tl.load(weights + i + line))


@triton.jit
def transpose(x, out, rows, columns, BM: tl.constexpr, BN: tl.constexpr):
    m = tl.program_id(0) * BM + tl.arange(0, BM)[:, None]
    n = tl.program_id(1) * BN + tl.arange(0, BN)[None, :]
    tl.store(out + n * rows + m, tl.load(x + m * columns + n))


@triton.jit
def row_sums(x, out, columns, BLOCK: tl.constexpr):
    start, line = tl.program_id(0) * columns, tl.arange(0, BLOCK)
    sums = tl.zeros([BLOCK], tl.float32)
    for i in range(0, columns, BLOCK):
        sums += tl.load(x + start + i + line).to(tl.float32)
    tl.store(out + tl.program_id(0), tl.sum(sums, 0))


@triton.jit
def fill(out, BLOCK: tl.constexpr):
    tl.store(out + tl.program_id(0) * BLOCK + tl.arange(0, BLOCK), 1.0)


@triton.jit
def count(out, steps, BLOCK: tl.constexpr):
    """Nothing at all if `steps` is 0."""
    for step in range(steps):
        tl.store(out + tl.arange(0, BLOCK), step)


@triton.jit
def stamp(out):
    """Each SM's count of cycles, and the nanoseconds at which it was read."""
    place, cycles, nanoseconds = tl.inline_asm_elementwise(
        "mov.u32 $0, %smid; mov.u64 $1, %clock64; mov.u64 $2, %globaltimer;",
        "=r,=l,=l,r",
        [tl.arange(0, 1)],
        (tl.int32, tl.int64, tl.int64),
        is_pure=False,
        pack=1,
    )
    tl.store(out + 2 * place, cycles)
    tl.store(out + 2 * place + 1, nanoseconds)
