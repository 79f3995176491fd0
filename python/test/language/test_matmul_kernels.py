"""Kernels around a dot, written as people write them for Triton."""

import numpy as np
import pytest
from launching import AsView, disassemble, launch, poisoned, product, small_integers, strides

import quartile as triton
import quartile.language as tl

TILE = {"BM": 128, "BN": 64, "BK": 32}


def uses_tma(compiled):
    return "cp.async.bulk.tensor" in compiled.asm["ptx"]


@triton.jit
def fixed_size(
    a_ptr, b_ptr, c_ptr, M, lda, ldb, BM: tl.constexpr, BN: tl.constexpr, BK: tl.constexpr
):
    """Offsets are recomputed in each step, and only the rows are masked."""
    rows = tl.program_id(0) * BM + tl.arange(0, BM)
    columns = tl.program_id(1) * BN + tl.arange(0, BN)
    acc = tl.zeros((BM, BN), dtype=tl.float32)
    for start in range(0, 160, BK):
        depth = start + tl.arange(0, BK)
        a = tl.load(a_ptr + rows[:, None] * lda + depth[None, :], rows[:, None] < M, other=0.0)
        b = tl.load(b_ptr + depth[:, None] * ldb + columns[None, :])
        acc += tl.dot(a, b)
    tl.store(c_ptr + rows[:, None] * ldb + columns[None, :], acc.to(tl.float16), rows[:, None] < M)


@pytest.mark.parametrize("m", [1, 130])
def test_fixed_size(device, rng, tmp_path, m):
    a, b = small_integers(rng, (m, 160)), small_integers(rng, (160, 128))
    c = poisoned((m + 1, 128), np.float16)
    grid = (triton.cdiv(m, 128), 2)
    compiled = launch(
        device, fixed_size, grid, a, b, c, m, 160, 128, **TILE, num_warps=8, num_stages=4
    )
    np.testing.assert_array_equal(c[:m], product(a, b))
    assert np.isnan(c[m]).all()
    sass = disassemble(compiled, tmp_path)
    assert "UTMALDG" in sass
    assert ("UTCHMMA" if compiled.target == "sm_100a" else "HGMMA") in sass


@triton.jit
def grouped_position(tile, M, N, BM: tl.constexpr, BN: tl.constexpr, GROUP: tl.constexpr = 2):
    per_group = GROUP * tl.cdiv(N, BN)
    first = tile // per_group * GROUP
    height = min(tl.cdiv(M, BM) - first, GROUP)
    return first + tile % per_group % height, tile % per_group // height


@triton.jit
def one_tile(
    pointers,
    sizes,
    steps,
    tile,
    BM: tl.constexpr,
    BN: tl.constexpr,
    BK: tl.constexpr,
    WRAP: tl.constexpr,
):
    """Pointers advance in the loop. Rows and columns are masked, or else wrap around."""
    (a_ptr, b_ptr, c_ptr), (M, N, K), (am, ak, bk, bn) = pointers, sizes, steps
    down, across = grouped_position(tile, M, N, BM, BN)
    rows, columns, depth = (
        down * BM + tl.arange(0, BM),
        across * BN + tl.arange(0, BN),
        tl.arange(0, BK),
    )
    a_ptrs = a_ptr + (rows % M if WRAP else rows)[:, None] * am + depth[None, :] * ak
    b_ptrs = b_ptr + depth[:, None] * bk + (columns % N if WRAP else columns)[None, :] * bn
    acc = tl.zeros((BM, BN), dtype=tl.float32)
    for step in range(tl.cdiv(K, BK)):
        remains = depth < K - step * BK
        a = tl.load(a_ptrs, remains[None, :] & (WRAP or rows[:, None] < M), 0.0)
        b = tl.load(b_ptrs, remains[:, None] & (WRAP or columns[None, :] < N), 0.0)
        acc = tl.dot(a, b, acc)
        a_ptrs += BK * ak
        b_ptrs += BK * bk
    inside = (rows[:, None] < M) & (columns[None, :] < N)
    tl.store(c_ptr + rows[:, None] * N + columns[None, :], acc, inside)


@triton.jit
def grouped(
    a, b, c, sizes, steps, BM: tl.constexpr, BN: tl.constexpr, BK: tl.constexpr, WRAP: tl.constexpr
):
    one_tile((a, b, c), sizes, steps, tl.program_id(0), BM, BN, BK, WRAP)


@triton.jit
def persistent(a, b, c, sizes, steps, BM: tl.constexpr, BN: tl.constexpr, BK: tl.constexpr):
    tiles = tl.cdiv(sizes[0], BM) * tl.cdiv(sizes[1], BN)
    for tile in tl.range(tl.program_id(0), tiles, tl.num_programs(0), flatten=True):
        one_tile((a, b, c), sizes, steps, tile, BM, BN, BK, WRAP=False)


@pytest.mark.parametrize(
    ("sizes", "wrap", "order", "expects_tma"),
    [
        ((300, 72, 104), False, "CC", True),
        ((136, 70, 72), False, "FF", True),
        ((256, 128, 64), True, "CF", True),
        ((130, 72, 40), True, "CC", False),
        ((33, 35, 37), False, "CC", False),
        ((16, 16, 0), False, "CC", False),
    ],
)
def test_grouped_order(device, rng, sizes, wrap, order, expects_tma):
    m, n, k = sizes
    a = np.array(small_integers(rng, (m, k)), order=order[0])
    b = np.array(small_integers(rng, (k, n)), order=order[1])
    c = poisoned((m, n))
    grid = (triton.cdiv(m, 128) * triton.cdiv(n, 64),)
    compiled = launch(
        device, grouped, grid, a, b, c, sizes, tuple(strides(a, b)), **TILE, WRAP=wrap
    )
    np.testing.assert_array_equal(c, product(a, b))
    if k and all(stride == 1 or stride % 16 == 0 for stride in strides(a, b)):
        assert uses_tma(compiled) == expects_tma


@pytest.mark.parametrize("k", [16, 208])
def test_persistent(device, rng, k):
    a, b = small_integers(rng, (260, k)), small_integers(rng, (k, 80))
    c = poisoned((260, 80))
    compiled = launch(device, persistent, (4,), a, b, c, (260, 80, k), (k, 1, 80, 1), **TILE)
    np.testing.assert_array_equal(c, product(a, b))
    assert uses_tma(compiled)


@triton.jit
def batched(a, b, c, sizes, steps, BM: tl.constexpr, BN: tl.constexpr, BK: tl.constexpr):
    M, N, K = sizes
    batch = tl.program_id(1).to(tl.int64)
    pointers = a + batch * M * K, b + batch * K * N, c + batch * M * N
    one_tile(pointers, sizes, steps, tl.program_id(0), BM, BN, BK, False)


def test_batched(device, rng):
    a, b = small_integers(rng, (3, 50, 48)), small_integers(rng, (3, 48, 80))
    c = poisoned((3, 50, 80))
    compiled = launch(device, batched, (2, 3), a, b, c, (50, 80, 48), (48, 1, 80, 1), **TILE)
    np.testing.assert_array_equal(c, product(a, b))
    assert uses_tma(compiled)


@triton.jit
def split_k(a_ptr, b_ptr, c_ptr, K, SIZE: tl.constexpr, BK: tl.constexpr, SPLITS: tl.constexpr):
    span = tl.arange(0, SIZE)
    acc = tl.zeros((SIZE, SIZE), tl.float32)
    for start in range(tl.program_id(0) * BK, K, BK * SPLITS):
        depth = start + tl.arange(0, BK)
        a = tl.load(a_ptr + span[:, None] * K + depth[None, :], depth[None, :] < K, 0.0)
        b = tl.load(b_ptr + span[:, None] * K + depth[None, :], depth[None, :] < K, 0.0)
        acc += tl.dot(a, b.T)
    tl.atomic_add(c_ptr + span[:, None] * SIZE + span[None, :], acc, sem="relaxed")


@pytest.mark.parametrize("k", [48, 400])
def test_split_k(device, rng, k):
    a, b = small_integers(rng, (2, 64, k))
    c = np.zeros((64, 64), np.float32)
    compiled = launch(device, split_k, (4,), a, b, c, k, SIZE=64, BK=32, SPLITS=4)
    np.testing.assert_array_equal(c, product(a, b.T))
    assert uses_tma(compiled)


@triton.jit
def with_descriptors(a, b_ptr, c, N, K, BM: tl.constexpr, BN: tl.constexpr, BK: tl.constexpr):
    b = tl.make_tensor_descriptor(b_ptr, shape=[N, K], strides=[K, 1], block_shape=[BN, BK])
    m, n = tl.program_id(0) * BM, tl.program_id(1) * BN
    acc = tl.zeros((BM, BN), tl.float32)
    for k in range(0, K, BK):
        acc = tl.dot(a.load([m, k]), b.load([n, k]).T, acc)
    c.store([m, n], acc.to(c.dtype))


def test_descriptors(device, rng):
    a, b = small_integers(rng, (140, 80)), small_integers(rng, (72, 80))
    c = poisoned((140, 72), np.float16)
    arguments = AsView(a, (128, 32)), b, AsView(c, (128, 64)), 72, 80
    compiled = launch(device, with_descriptors, (2, 2), *arguments, **TILE)
    np.testing.assert_array_equal(c, product(a, b.T))
    assert uses_tma(compiled)


@triton.jit
def attention(
    q_ptr,
    k_ptr,
    v_ptr,
    out_ptr,
    length,
    scale,
    D: tl.constexpr,
    BLOCK: tl.constexpr,
    CAUSAL: tl.constexpr,
):
    head = tl.program_id(1) * length * D
    rows, features = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK), tl.arange(0, D)
    tile = head + rows[:, None] * D + features[None, :]
    q = tl.load(q_ptr + tile, rows[:, None] < length, 0.0)
    peak = tl.full([BLOCK], float("-inf"), tl.float32)
    total = tl.zeros([BLOCK], tl.float32)
    acc = tl.zeros([BLOCK, D], tl.float32)
    for start in range(0, (tl.program_id(0) + 1) * BLOCK if CAUSAL else length, BLOCK):
        keys = tl.multiple_of(start, BLOCK) + tl.arange(0, BLOCK)
        k = tl.load(
            k_ptr + head + keys[None, :] * D + features[:, None], keys[None, :] < length, 0.0
        )
        visible = keys[None, :] < length
        if CAUSAL:
            visible &= keys[None, :] <= rows[:, None]
        scores = tl.where(visible, tl.dot(q, k) * (scale * 1.44269504), -1e6)
        new_peak = tl.maximum(peak, tl.max(scores, 1))
        weights, decay = tl.math.exp2(scores - new_peak[:, None]), tl.math.exp2(peak - new_peak)
        v = tl.load(
            v_ptr + head + keys[:, None] * D + features[None, :], keys[:, None] < length, 0.0
        )
        acc = tl.dot(weights.to(v.dtype), v, acc * decay[:, None])
        peak, total = new_peak, total * decay + tl.sum(weights, 1)
    tl.store(out_ptr + tile, acc / total[:, None], rows[:, None] < length)


@pytest.mark.parametrize(("block", "causal"), [(64, False), (128, True)])
def test_attention(device, rng, block, causal):
    q, k, v = rng.standard_normal((3, 2, 150, 64)).astype(np.float16)
    out = poisoned(q.shape)
    grid = (triton.cdiv(150, block), 2)
    launch(device, attention, grid, q, k, v, out, 150, 0.125, D=64, BLOCK=block, CAUSAL=causal)
    weights = np.exp(product(q, k.mT) * 0.125)
    weights = np.tril(weights) if causal else weights
    np.testing.assert_allclose(out, weights @ v / weights.sum(-1, keepdims=True), atol=3e-3)
