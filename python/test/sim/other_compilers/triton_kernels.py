"""Triton kernels whose PTX is outside evidence for the simulator."""

import triton
import triton.language as tl


@triton.jit
def _unblock(atoms, ROWS: tl.constexpr, COLUMNS: tl.constexpr):
    atoms = atoms.reshape(ROWS // 128, COLUMNS // 4, 32, 4, 4)
    return atoms.trans(0, 3, 2, 1, 4).reshape(ROWS, COLUMNS)


@triton.jit
def scaled_tma(
    a,
    a_scales,
    b,
    b_scales,
    c,
    K,
    ELEMENT: tl.constexpr,
    BLOCK: tl.constexpr,
    BN: tl.constexpr,
    BK: tl.constexpr,
    SPECIALIZE: tl.constexpr,
):
    """Blocked scales, described as [row block, atom, 2, 256] bytes."""
    BYTES: tl.constexpr = BK // 2 if ELEMENT == "e2m1" else BK
    SCALES: tl.constexpr = BK // BLOCK
    m, n = tl.program_id(0), tl.program_id(1)
    acc = tl.zeros((128, BN), tl.float32)
    for k in tl.range(0, tl.cdiv(K, BK), warp_specialize=SPECIALIZE):
        x = a.load([m * 128, k * BYTES])
        y = b.load([n * BN, k * BYTES])
        xs = _unblock(a_scales.load([m, k * (SCALES // 4), 0, 0]), 128, SCALES)
        if BN >= 128:
            ys = _unblock(b_scales.load([n * (BN // 128), k * (SCALES // 4), 0, 0]), BN, SCALES)
        else:
            atom = _unblock(b_scales.load([n // 2, k * (SCALES // 4), 0, 0]), 128, SCALES)
            low, high = atom.reshape(2, 64, SCALES).trans(1, 2, 0).split()
            ys = tl.where(n % 2 == 0, low, high)
        acc = tl.dot_scaled(x, xs, ELEMENT, y.T, ys, ELEMENT, acc)
    c.store([m * 128, n * BN], acc)


@triton.jit
def scaled_pointers(
    a,
    a_scales,
    b,
    b_scales,
    c,
    N,
    K,
    ELEMENT: tl.constexpr,
    BLOCK: tl.constexpr,
    BN: tl.constexpr,
    BK: tl.constexpr,
    SPECIALIZE: tl.constexpr,
):
    """Row-major scales, and everything read through pointers."""
    PER_BYTE: tl.constexpr = 2 if ELEMENT == "e2m1" else 1
    rows = tl.program_id(0) * 128 + tl.arange(0, 128)[:, None]
    columns = tl.program_id(1) * BN + tl.arange(0, BN)[:, None]
    acc = tl.zeros((128, BN), tl.float32)
    for k in tl.range(0, K, BK, warp_specialize=SPECIALIZE):
        data = k // PER_BYTE + tl.arange(0, BK // PER_BYTE)[None, :]
        blocks = k // BLOCK + tl.arange(0, BK // BLOCK)[None, :]
        x = tl.load(a + rows * tl.multiple_of(K // PER_BYTE, 16) + data)
        y = tl.load(b + columns * tl.multiple_of(K // PER_BYTE, 16) + data)
        xs = tl.load(a_scales + rows * (K // BLOCK) + blocks)
        ys = tl.load(b_scales + columns * (K // BLOCK) + blocks)
        acc = tl.dot_scaled(x, xs, ELEMENT, y.T, ys, ELEMENT, acc)
    tl.store(c + rows * N + columns.T, acc)


@triton.jit
def dense_tma(
    a,
    b,
    c,
    K,
    BM: tl.constexpr,
    BN: tl.constexpr,
    BK: tl.constexpr,
    A_K_MAJOR: tl.constexpr,
    B_K_MAJOR: tl.constexpr,
    SPECIALIZE: tl.constexpr,
):
    m, n = tl.program_id(0) * BM, tl.program_id(1) * BN
    acc = tl.zeros((BM, BN), tl.float32)
    for k in tl.range(0, K, BK, warp_specialize=SPECIALIZE):
        x = a.load([m, k]) if A_K_MAJOR else a.load([k, m]).T
        y = b.load([n, k]).T if B_K_MAJOR else b.load([k, n])
        acc = tl.dot(x, y, acc)
    c.store([m, n], acc)


@triton.jit
def dense_pointers(
    a, b, c, M, N, K, BM: tl.constexpr, BN: tl.constexpr, BK: tl.constexpr, DOUBLE_A: tl.constexpr
):
    """c = a @ b.T with masks. DOUBLE_A brings the left operand through registers."""
    rows = tl.program_id(0) * BM + tl.arange(0, BM)[:, None]
    columns = tl.program_id(1) * BN + tl.arange(0, BN)[:, None]
    acc = tl.zeros((BM, BN), c.dtype.element_ty)
    for k in range(0, K, BK):
        ks = k + tl.arange(0, BK)[None, :]
        x = tl.load(a + rows * K + ks, mask=(rows < M) & (ks < K), other=0.0)
        y = tl.load(b + columns * K + ks, mask=(columns < N) & (ks < K), other=0.0)
        if DOUBLE_A:
            x = (x.to(tl.float32) * 2).to(x.dtype)
        acc = tl.dot(x, y.T, acc, out_dtype=acc.dtype)
    tl.store(c + rows * N + columns.T, acc, mask=(rows < M) & (columns.T < N))


@triton.jit
def dense_device_descriptors(a, b, c, M, N, K):
    """Builds its tensor maps on the device."""
    x = tl.make_tensor_descriptor(a, [M, K], [K, 1], [128, 64])
    y = tl.make_tensor_descriptor(b, [N, K], [K, 1], [64, 64])
    z = tl.make_tensor_descriptor(c, [M, N], [N, 1], [128, 64])
    m, n = tl.program_id(0) * 128, tl.program_id(1) * 64
    acc = tl.zeros((128, 64), tl.float32)
    for k in range(0, K, 64):
        acc = tl.dot(x.load([m, k]), y.load([n, k]).T, acc)
    z.store([m, n], acc)


@triton.jit
def softmax_and_totals(x, y, prefix, totals, N, BLOCK: tl.constexpr):
    """Reductions, scans, approximate maths and atomics."""
    columns = tl.arange(0, BLOCK)
    offsets = tl.program_id(0) * N + columns
    row = tl.load(x + offsets, mask=columns < N, other=-float("inf"))
    weights = tl.exp(row - tl.max(row))
    weights /= tl.sum(weights)
    tl.store(y + offsets, weights, mask=columns < N)
    tl.store(prefix + offsets, tl.cumsum(weights), mask=columns < N)
    tl.atomic_add(totals + columns, weights, mask=columns < N)


@triton.jit
def scaled_mixed(a, a_scales, b, b_scales, c, K: tl.constexpr):
    """MXFP8 times MXFP4, which pads the FP4 operand in shared memory."""
    rows = tl.arange(0, 128)[:, None]
    acc = tl.zeros((128, 128), tl.float32)
    for k in range(0, K, 128):
        blocks = rows * (K // 32) + k // 32 + tl.arange(0, 4)[None, :]
        x, y = a.load([0, k]), b.load([0, k // 2])
        xs, ys = tl.load(a_scales + blocks), tl.load(b_scales + blocks)
        acc = tl.dot_scaled(x, xs, "e4m3", y.T, ys, "e2m1", acc)
    tl.store(c + rows * 128 + rows.T, acc)
