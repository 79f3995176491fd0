"""Block pointers, and what descriptors do besides loading and storing."""

import numpy as np
import pytest
from launching import AsView, launch, once, poisoned, product, small_integers, strides
from ml_dtypes import bfloat16

import quartile as qt
import quartile.language as tl


@qt.jit
def matmul(a, b, c, M, N, K, am, ak, bk, bn, CHECKED: tl.constexpr):
    m, n = tl.program_id(0) * 128, tl.program_id(1) * 64
    left = tl.make_block_ptr(a, (M, K), (am, ak), (m, 0), (128, 64), (1, 0))
    right = tl.make_block_ptr(b, (K, N), (bk, bn), (0, n), (64, 64), (0, 1))
    acc = tl.zeros((128, 64), tl.float32)
    for _ in range(0, K, 64):
        x = tl.load(left, boundary_check=CHECKED, padding_option="zero")
        acc += tl.dot(x, tl.load(right, boundary_check=CHECKED))
        left, right = tl.advance(left, (0, 64)), right.advance([64, 0])
    out = tl.make_block_ptr(c, (M, N), (N, 1), (m, n), (128, 64), (1, 0))
    tl.store(out, acc.to(out.dtype.element_ty), boundary_check=CHECKED)


@pytest.mark.parametrize(
    ("checked", "m", "n", "k"), [((0, 1), 150, 72, 144), ((1,), 128, 72, 128), ((), 128, 64, 128)]
)
def test_factors_get_tma(device, rng, checked, m, n, k):
    a, b = small_integers(rng, (m, k)), small_integers(rng, (n, k)).T
    c, grid = poisoned((m, n)), (qt.cdiv(m, 128), qt.cdiv(n, 64))
    compiled = launch(device, matmul, grid, a, b, c, m, n, k, *strides(a, b), checked)
    np.testing.assert_array_equal(c, product(a, b))
    if device.target not in ("sm_80", "sm_86", "sm_89"):
        assert compiled.asm["ptx"].count("cp.async.bulk.tensor.2d.shared") >= 2


@qt.jit
def move(x, out, row, column, CHECKED: tl.constexpr, PAD: tl.constexpr, CACHE: tl.constexpr):
    # The array that is described lies in the middle of a larger one.
    source = tl.make_block_ptr(x + 8 * 32 + 8, (10, 12), (32, 1), (0, 0), (16, 16), (1, 0))
    if row != 0:
        source = source.advance((row, column))
    tile = tl.load(source, boundary_check=CHECKED, padding_option=PAD, cache_modifier=CACHE)
    target = tl.make_block_ptr(out, (14, 15), (1, 16), (0, 0), (16, 16), (0, 1))
    tl.store(target, tile, boundary_check=CHECKED)


@once
@pytest.mark.parametrize(
    ("checked", "pad", "cache"),
    [
        ((0, 1), "nan", None),
        ((1, 0), "", ".cg"),
        ((0,), "nan", ""),
        ((1,), "zero", ""),
        (None, "", ""),
    ],
)
def test_only_checked_axes_have_edges(device, rng, checked, pad, cache):
    x, out = rng.standard_normal((32, 32), np.float32), np.full((16, 16), 7, np.float32)
    launch(device, move, (1,), x, out, -3, 2, checked, pad, cache)
    expected, fill = x[5:21, 10:26].copy(), np.nan if pad == "nan" else 0
    if 0 in (checked or ()):
        expected[:3] = expected[13:] = fill
    if 1 in (checked or ()):
        expected[:, 10:], expected[:, 15:] = fill, 7
    if 0 in (checked or ()):
        expected[14:] = 7
    np.testing.assert_array_equal(out.T, expected)


@once
def test_sequences_of_loaded_lengths(device, rng):
    @qt.jit
    def kernel(x, starts, out):
        start, end = tl.load(starts + tl.program_id(0)), tl.load(starts + tl.program_id(0) + 1)
        rows = tl.make_block_ptr(
            x + start * 32, (end - start, 32), (32, 1), (0, 0), (64, 32), (1, 0)
        )
        tile = tl.load(rows, boundary_check=(0, 1))
        sums = tl.make_block_ptr(out + start, (end - start,), (1,), (0,), (64,), (0,))
        tl.store(sums, tl.sum(tl.dot(tile, tile.T), 1), boundary_check=(0,))

    x, starts, out = small_integers(rng, (70, 32)), np.array([0, 9, 9, 70]), poisoned(70)
    launch(device, kernel, (3,), x, starts, out)
    expected = [product(each, each.T).sum(1) for each in (x[:9], x[9:])]
    np.testing.assert_array_equal(out, np.concatenate(expected))


@once
def test_descriptors_gather_and_scatter(device, rng):
    @qt.jit
    def kernel(x, sources, targets, out):
        i = tl.arange(0, 16)
        out.scatter(x.gather(tl.load(sources + i), 16), tl.load(targets + i), 8)

    x, out = rng.standard_normal((20, 40), np.float32), np.full((24, 36), 7, np.float32)
    sources, targets = np.int32(rng.permutation(26)[:16] - 2), np.int32(rng.permutation(26)[:16])
    launch(device, kernel, (1,), AsView(x, (1, 32)), sources, targets, AsView(out, (1, 32)))
    expected = np.full((26, 40), 7, np.float32)
    expected[targets, 8:] = np.pad(x, ((2, 4), (0, 8)))[sources + 2, 16:]
    np.testing.assert_array_equal(out, expected[:24, :36])


@once
@pytest.mark.parametrize(
    ("name", "combine", "dtype"),
    [
        ("atomic_add", np.add, np.float16),
        ("atomic_min", np.minimum, bfloat16),
        ("atomic_max", np.maximum, np.float16),
        ("atomic_max", np.maximum, np.int64),
        ("atomic_and", np.bitwise_and, np.int32),
        ("atomic_or", np.bitwise_or, np.int32),
        ("atomic_xor", np.bitwise_xor, np.int64),
    ],
)
def test_descriptor_atomics(device, rng, name, combine, dtype):
    @qt.jit
    def kernel(x, out, NAME: tl.constexpr):
        getattr(out, NAME)([2, 8], x.load((tl.program_id(0), 0, 0), (8, 16)))

    x, out = small_integers(rng, (3, 8, 16), dtype), small_integers(rng, (7, 16), dtype)
    expected = out.copy()
    for tile in x:
        expected[2:, 8:] = combine(expected[2:, 8:], tile[:5, :8])
    launch(device, kernel, (3,), AsView(x), AsView(out, (8, 16)), name)
    np.testing.assert_array_equal(np.float64(out), np.float64(expected))
