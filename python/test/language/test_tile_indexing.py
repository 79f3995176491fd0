"""Gathers, flips, histograms and sorting within a tile."""

import numpy as np
import pytest
from launching import AsView, launch, once, poisoned
from ml_dtypes import bfloat16

import quartile as qt
import quartile.language as tl


def random_values(rng, shape, dtype):
    if np.dtype(dtype).kind in "iu":
        return rng.integers(np.iinfo(dtype).min, np.iinfo(dtype).max, shape, dtype, endpoint=True)
    return (rng.standard_normal(shape) * 8).round().astype(dtype)


@qt.jit
def whole(view, SHAPE: tl.constexpr):
    return view.load((0,) * len(SHAPE), SHAPE)


@qt.jit
def gather(x, index, out, SHAPE: tl.constexpr, PICKS: tl.constexpr, AXIS: tl.constexpr):
    out.store((0,) * len(SHAPE), tl.gather(whole(x, SHAPE), whole(index, PICKS), AXIS))


@once
@pytest.mark.parametrize(
    ("shape", "picks", "axis", "dtype"),
    [
        ((4,), (64,), 0, np.int64),
        ((1024,), (16,), 0, np.int8),
        ((16, 32), (16, 32), 1, np.float32),
        ((16, 32), (64, 32), 0, np.float16),
        ((4, 8, 16), (4, 2, 16), -2, np.float64),
        ((48, 8), (56, 8), 0, np.float32),
        ((128, 256), (4, 256), 0, np.float32),
    ],
)
def test_gather(device, rng, shape, picks, axis, dtype):
    x, index = random_values(rng, shape, dtype), rng.integers(0, shape[axis], picks)
    out = poisoned(picks, dtype)
    launch(device, gather, (1,), AsView(x), AsView(index), AsView(out), shape, picks, axis)
    np.testing.assert_array_equal(out, np.take_along_axis(x, index, axis))


@once
def test_gather_between_dots(device, rng):
    @qt.jit
    def kernel(a, index, out):
        x = whole(a, (64, 64))
        picked = tl.dot(x, x).gather(whole(index, (64, 64)), 1)
        out.store((0, 0), tl.dot(picked.to(tl.float16), x))

    a, index = rng.integers(-2, 3, (64, 64)).astype(np.float16), rng.integers(0, 64, (64, 64))
    out, exact = poisoned((64, 64)), a.astype(np.float64)
    launch(device, kernel, (1,), AsView(a), AsView(index), AsView(out))
    np.testing.assert_array_equal(out, np.take_along_axis(exact @ exact, index, 1) @ exact)


@once
@pytest.mark.parametrize(("shape", "dim"), [((512,), None), ((8, 4, 16), 1), ((48, 8), -2)])
def test_flip(device, rng, shape, dim):
    @qt.jit
    def kernel(x, out, SHAPE: tl.constexpr, DIM: tl.constexpr):
        out.store((0,) * len(SHAPE), whole(x, SHAPE).flip(DIM))

    x, out = rng.standard_normal(shape, np.float32), poisoned(shape)
    launch(device, kernel, (1,), AsView(x), AsView(out), shape, dim)
    np.testing.assert_array_equal(out, np.flip(x, -1 if dim is None else dim))


@once
@pytest.mark.parametrize(
    ("size", "bins", "dtype"), [(8, 512, np.int32), (2048, 2, np.int32), (256, 64, np.int64)]
)
def test_histogram(device, rng, size, bins, dtype):
    @qt.jit
    def kernel(x, mask, out, SIZE: tl.constexpr, BINS: tl.constexpr):
        counts = tl.zeros((BINS,), tl.int32)
        for start in range(0, x.shape[0], SIZE):
            counts += tl.histogram(x.load(start, SIZE), BINS, mask.load(start, SIZE))
        out.store(0, counts)

    x, mask = rng.integers(-2, bins + 2, 3 * size).astype(dtype), rng.random(3 * size) < 0.7
    x[0], mask[0] = np.iinfo(dtype).min, True
    out = poisoned(bins, np.int32)
    launch(device, kernel, (1,), AsView(x), AsView(mask), AsView(out), size, bins)
    np.testing.assert_array_equal(out, np.bincount(x[mask & (x >= 0) & (x < bins)], None, bins))


@qt.jit
def sort(x, out, SHAPE: tl.constexpr, K: tl.constexpr, DIM: tl.constexpr, DOWN: tl.constexpr):
    tile = whole(x, SHAPE)
    ordered = tl.sort(tile, DIM, DOWN) if K is None else tl.topk(tile, K, DIM, DOWN)
    out.store((0,) * len(SHAPE), ordered)


@once
@pytest.mark.parametrize(
    ("shape", "k", "dim", "descending", "dtype"),
    [
        ((512,), None, 0, False, np.float32),
        ((8, 32), None, 1, True, bfloat16),
        ((16, 4), None, 0, False, np.uint64),
        ((4, 1), None, 1, False, np.int8),
        ((4, 64), 8, 1, True, np.float16),
        ((256,), 1, 0, True, np.int32),
        ((32, 2), 4, 0, False, np.uint8),
    ],
)
def test_sort_and_topk(device, rng, shape, k, dim, descending, dtype):
    x = random_values(rng, shape, dtype)
    expected = np.sort(x.astype(np.float32) if dtype is bfloat16 else x, dim)
    expected = np.flip(expected, dim) if descending else expected
    expected = expected.take(range(k or shape[dim]), dim)
    out = poisoned(expected.shape, dtype)
    launch(device, sort, (1,), AsView(x), AsView(out), shape, k, dim, descending)
    np.testing.assert_array_equal(out.astype(expected.dtype), expected)


@once
def test_sorting_loses_no_special_value(device, rng):
    ordered = np.array([-np.inf, -1, -0.0, 0, 1e-45, 1, np.inf, np.nan], np.float32)
    out = poisoned(8)
    launch(device, sort, (1,), AsView(rng.permutation(ordered)), AsView(out), (8,), None, 0, False)
    assert out.tobytes() == ordered.tobytes()


@once
def test_bitonic_merge(device, rng):
    @qt.jit
    def kernel(x, out):
        out.store(0, tl.bitonic_merge(whole(x, (64,)), descending=True))

    x, out = rng.standard_normal(64, np.float32), poisoned(64)
    x = np.concatenate([np.sort(x[:20]), np.sort(x[20:])[::-1]])
    launch(device, kernel, (1,), AsView(x), AsView(out))
    np.testing.assert_array_equal(out, np.sort(x)[::-1])
