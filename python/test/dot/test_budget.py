"""Tiles that take turns share memory, and a kernel that is short of room steps down."""

import numpy as np
import pytest
from launching import AsView, launch, poisoned, product
from reference import random_scaled

import quartile as qt
import quartile.language as tl

ROLES = pytest.mark.parametrize("roles", [True, False], ids=["roles", "no roles"])


def integers(rng, *shape):
    return rng.integers(-3, 4, shape).astype(np.float16)


def factors(rng, kind, rows, depth):
    """Two matrices, each as an argument and as its values."""
    if kind == "float16":
        return [(AsView(x), x) for x in (integers(rng, rows, depth) for _ in range(2))]
    return [random_scaled(rng, (rows, depth), kind, "blocked", exact=True) for _ in range(2)]


@qt.jit
def unrolled(a, b, c, TRIPS: tl.constexpr):
    acc = tl.zeros((128, 128), tl.float32)
    for k in tl.static_range(TRIPS):
        acc = tl.dot(a.load((0, k * 128), (128, 128)), b.load((0, k * 128), (128, 128)).T, acc)
    c.store((0, 0), acc)


def check_unrolled(device, rng, kind, trips, **options):
    (a, x), (b, y) = factors(rng, kind, 128, trips * 128)
    c = poisoned((128, 128))
    launch(device, unrolled, (1,), a, b, AsView(c), trips, **options)
    np.testing.assert_array_equal(c, product(x, y.T))


@ROLES
@pytest.mark.parametrize("kind", ["float16", "nvfp4"])
def test_an_unrolled_loop(device, rng, kind, roles):
    check_unrolled(device, rng, kind, 12, warp_specialize=roles)


@pytest.mark.parametrize("device", ["sm_100a"], indirect=True)
def test_more_scales_than_tensor_memory_holds(device, rng):
    check_unrolled(device, rng, "nvfp4", 32)


@qt.jit
def loops_over_different_tiles(a, b, c, SHAPES: tl.constexpr):
    row = tl.program_id(0) * 128
    for i in tl.static_range(len(SHAPES)):
        N: tl.constexpr = SHAPES[i][0]
        K: tl.constexpr = SHAPES[i][1]
        acc = tl.zeros((128, N), tl.float32)
        for k in range(0, a.shape[1], K):
            acc = tl.dot(a.load((row, k), (128, K)), b.load((0, k), (N, K)).T, acc)
        c.store((i, row, 0), acc)


@pytest.mark.parametrize("options", [{}, {"warp_specialize": False}, {"persistent": True}], ids=str)
def test_loops_over_different_tiles_lie_over_each_other(device, rng, options):
    shapes = (128, 128), (64, 256), (32, 256), (64, 128), (128, 128), (16, 64)
    a, b = integers(rng, 256, 768), integers(rng, 128, 768)
    c = poisoned((len(shapes), 256, 128))
    arguments = AsView(a), AsView(b), AsView(c), shapes
    launch(device, loops_over_different_tiles, (2,), *arguments, **options)
    for result, (columns, _) in zip(c, shapes, strict=True):
        np.testing.assert_array_equal(result[:, :columns], product(a, b[:columns].T))


@qt.jit
def chained(x, w, c, TRIPS: tl.constexpr):
    tile, weights = x.load((0, 0), (64, 64)), w.load((0, 0), (64, 64))
    for _ in tl.static_range(TRIPS):
        tile = tl.dot(tile, weights).to(tl.float16)
    c.store((0, 0), tile)


@ROLES
def test_a_long_chain_of_dots(device, rng, roles):
    x, c = integers(rng, 64, 64), poisoned((64, 64))
    w = rng.permutation(np.diag(rng.choice([-1, 1], 64))).astype(np.float16)
    launch(device, chained, (1,), AsView(x), AsView(w), AsView(c), 24, warp_specialize=roles)
    np.testing.assert_array_equal(c, x @ np.linalg.matrix_power(w.astype(np.float64), 24))


@qt.jit
def loops_in_a_row(a, b, c, depth, LOOPS: tl.constexpr):
    for i in tl.static_range(LOOPS):
        acc = tl.zeros((128, 128), tl.float32)
        # The loops end in different slots, and the first makes no trip.
        for k in range(0, depth * (i % 3) + 128 * (i // 3), 128):
            left, right = a.load((i * 128, k), (128, 128)), b.load((i * 128, k), (128, 128))
            acc = tl.dot(left, right.T, acc)
        c.store((i * 128, 0), acc)


@ROLES
@pytest.mark.parametrize("kind", ["float16", "nvfp4"])
def test_six_loops_in_a_row(device, rng, kind, roles):
    (a, x), (b, y) = factors(rng, kind, 768, 640)
    c = poisoned((768, 128))
    compiled = launch(device, loops_in_a_row, (1,), a, b, AsView(c), 256, 6, warp_specialize=roles)
    for i, depth in enumerate([0, 256, 512, 128, 384, 640]):
        rows = slice(i * 128, (i + 1) * 128)
        np.testing.assert_array_equal(c[rows], product(x[rows, :depth], y[rows, :depth].T))
    assert compiled.n_spills == 0


@qt.jit
def gathered_twice(a, b, rows, c, K: tl.constexpr):
    line, along = tl.arange(0, 128), tl.arange(0, 64)[None, :]
    acc = tl.zeros((128, 128), tl.float32)
    for half in tl.static_range(2):
        starts = tl.load(rows + half * 128 + line)[:, None] * K
        for k in range(0, K, 64):
            acc = tl.dot(tl.load(a + starts + k + along), b.load((0, k), (128, 64)).T, acc)
    c.store((0, 0), acc)


def test_gathers_that_share_a_ring_are_pipelined(device, rng):
    a, b, c = integers(rng, 300, 576), integers(rng, 128, 576), poisoned((128, 128))
    rows = rng.integers(0, 300, 256, np.int32)
    compiled = launch(device, gathered_twice, (1,), a, AsView(b), rows, AsView(c), 576)
    np.testing.assert_array_equal(c, product(a[rows[:128]] + a[rows[128:]], b.T))
    assert "pipelined with cp.async" in str(compiled.remarks)


@qt.jit
def deep_tiles(a, b, c):
    acc = tl.zeros((128, 128), tl.float32)
    for k in range(0, a.shape[1], 256):
        acc = tl.dot(a.load((0, k), (128, 256)), b.load((0, k), (128, 256)).T, acc)
    c.store((0, 0), acc)


@ROLES
def test_room_for_one_slot_only(device, rng, roles):
    (a, x), (b, y) = factors(rng, "float16", 128, 1024)
    c = poisoned((128, 128))
    launch(device, deep_tiles, (1,), a, b, AsView(c), warp_specialize=roles)
    np.testing.assert_array_equal(c, product(x, y.T))


@qt.jit
def two_sums(a, b, c):
    sums = [tl.zeros((128, 256), tl.float32) for _ in range(2)]
    for k in range(0, a.shape[1], 16):
        right = b.load((0, k), (256, 16)).T
        sums = [sums[i] * -1 + tl.dot(a.load((i * 128, k), (128, 16)), right) for i in range(2)]
    for i in tl.static_range(2):
        c.store((i * 128, 0), sums[i])


def test_accumulators_spill_with_a_remark(device, rng):
    a, b, c = integers(rng, 256, 32), integers(rng, 256, 32), poisoned((256, 256))
    compiled = launch(device, two_sums, (1,), AsView(a), AsView(b), AsView(c), num_ctas=1)
    expected = product(a[:, 16:], b[:, 16:].T) - product(a[:, :16], b[:, :16].T)
    np.testing.assert_array_equal(c, expected)
    # Tensor memory holds both sums, and threads rescale one at a time.
    has_tensor_memory = "tcgen05" in compiled.asm["ptx"]
    assert ("accumulators spill" in str(compiled.remarks)) != has_tensor_memory
