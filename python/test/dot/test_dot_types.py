"""Every kind of factor, at shapes that need padding, swapping or staging."""

import ml_dtypes
import numpy as np
import pytest
from gemm_kernels import run, wide_gemm
from reference import random_scaled, relative_error

import quartile as qt
import quartile.language as tl

PLAIN = [np.float16, ml_dtypes.bfloat16, np.float32, ml_dtypes.float8_e4m3fn, ml_dtypes.float8_e5m2]
SCALED = [("nvfp4", "nvfp4"), ("mxfp4", "mxfp4"), ("mxfp8", "mxfp8"), ("mxfp8", "mxfp4")]


def small_integers(rng, shape, dtype, order="C"):
    return rng.integers(-4, 5, shape).astype(dtype, order=order)


def exact_product(a, b):
    return a.astype(np.float64) @ b.astype(np.float64).T


@pytest.mark.parametrize("orders", ["CC", "CF", "FC"])
@pytest.mark.parametrize("dtype", PLAIN, ids=lambda dtype: dtype.__name__)
def test_plain_factors_in_either_order(device, rng, dtype, orders):
    a = small_integers(rng, (144, 208), dtype, orders[0])
    b = small_integers(rng, (80, 208), dtype, orders[1])
    found, _ = run(device, wide_gemm, (a, b), (144, 80), (128, 128, 64))
    np.testing.assert_array_equal(found, exact_product(a, b))


@pytest.mark.parametrize(
    "tile", [(16, 16, 16), (16, 128, 64), (1, 64, 32), (64, 32, 8), (64, 512, 32)], ids=str
)
@pytest.mark.parametrize("depth", [72, 75], ids=["aligned", "odd"])
def test_plain_tiles_of_any_shape(device, rng, tile, depth):
    shape = (tile[0] + 3, tile[1] + 5)
    a, b = (small_integers(rng, (rows, depth), np.float16) for rows in shape)
    found, _ = run(device, wide_gemm, (a, b), shape, tile)
    np.testing.assert_array_equal(found, exact_product(a, b))


@pytest.mark.parametrize("layout", ["blocked", "natural"])
@pytest.mark.parametrize("shape", [(128, 256, 1024), (150, 70, 2880)], ids=str)
@pytest.mark.parametrize("formats", SCALED, ids="-".join)
def test_scaled_factors(device, rng, formats, shape, layout):
    M, N, K = shape
    a, x = random_scaled(rng, (M, K), formats[0], layout)
    b, y = random_scaled(rng, (N, K), formats[1], layout)
    found, _ = run(device, wide_gemm, (a, b), (M, N), (128, 128, 128))
    assert relative_error(found, x @ y.T) < 1e-5


@pytest.mark.parametrize("tile", [(16, 32, 32), (16, 128, 64), (64, 8, 128)], ids=str)
@pytest.mark.parametrize("format", ["nvfp4", "mxfp4"])
def test_small_scaled_tiles(device, rng, format, tile):
    shape = (tile[0] * 2 + 3, tile[1] + 5)
    (a, x), (b, y) = (random_scaled(rng, (rows, 160), format, exact=True) for rows in shape)
    found, _ = run(device, wide_gemm, (a, b), shape, tile)
    np.testing.assert_array_equal(found, x @ y.T)


def test_rows_that_tma_cannot_address(device, rng):
    (a, x), (b, y) = (random_scaled(rng, (rows, 464), exact=True) for rows in (5, 464))
    found, _ = run(device, wide_gemm, (a, b), (5, 464))
    np.testing.assert_array_equal(found, x @ y.T)


@pytest.mark.parametrize("format", ["nvfp4", "mxfp4", "mxfp8"])
@pytest.mark.parametrize("dtype", PLAIN[:2], ids=lambda dtype: dtype.__name__)
def test_16_bit_activations_against_scaled_weights(device, rng, dtype, format):
    a = small_integers(rng, (20, 320), dtype)
    b, y = random_scaled(rng, (200, 320), format)
    found, _ = run(device, wide_gemm, (a, b), (20, 200), (32, 128, 128))
    assert relative_error(found, exact_product(a, y)) < 1e-5


@pytest.mark.parametrize("tile", [(8, 1, 1024), (1, 32, 256), (1, 1, 32)], ids=str)
@pytest.mark.parametrize("layout", ["blocked", "natural"])
@pytest.mark.parametrize("format", ["nvfp4", "mxfp4"])
def test_a_dot_with_one_row_stays_off_the_tensor_cores(device, rng, format, layout, tile):
    shape = (tile[0] + 2, tile[1] + 1)
    (a, x), (b, y) = (random_scaled(rng, (n, 1120), format, layout, exact=True) for n in shape)
    found, compiled = run(device, wide_gemm, (a, b), shape, tile)
    np.testing.assert_array_equal(found, x @ y.T)
    ptx = compiled.asm["ptx"]
    assert ("dp4a" if compiled.target == "sm_90a" else "cvt.rn.f16x2.e2m1x2") in ptx
    assert "mma" not in ptx and "L1::no_allocate" in ptx


@qt.jit
def gathering(a, b, order, c, BM: tl.constexpr, BN: tl.constexpr, K: tl.constexpr):
    rows, columns, k = tl.load(order + tl.arange(0, BM)), tl.arange(0, BN) % 48, tl.arange(0, 32)
    acc = tl.zeros((BM, BN), tl.float32)
    for start in range(0, K, 32):
        inside = start + k[None, :] < K
        x = tl.load(a + rows[:, None] * K + start + k[None, :], inside, 0.0)
        y = tl.load(b + columns[:, None] * K + start + k[None, :], inside, 0.0)
        acc = tl.dot(x, y.T, acc)
    c.store((0, 0), acc)


@pytest.mark.parametrize("depth", [400, 36])
def test_gathered_and_wrapped_factors_are_pipelined(device, rng, depth):
    a, b = (small_integers(rng, (rows, depth), np.float16) for rows in (300, 48))
    order = rng.permutation(300)[:128].astype(np.int32)
    c = device.put(np.full((128, 64), np.nan, np.float32))
    compiled = gathering[(1,)](*map(device.put, (a, b, order)), qt.view(c), 128, 64, depth)
    np.testing.assert_array_equal(device.get(c), exact_product(a[order], b[np.arange(64) % 48]))
    assert "cp.async.mbarrier.arrive" in compiled.asm["ptx"]


@pytest.mark.parametrize(
    ("byte", "scales", "expected"), [(0x00, (254, 254), 0), (0x77, (0, 104), 1152 * 2.0**-150)]
)
def test_one_row_with_extreme_mx_scales(device, byte, scales, expected):
    data = np.full((1, 16), byte, np.uint8)
    a, b = (qt.ScaledTensor(data, np.full((1, 1), scale, np.uint8), "mxfp4") for scale in scales)
    found, _ = run(device, wide_gemm, (a, b), (1, 1), (1, 1, 32))
    assert found[0, 0] == expected


@qt.jit
def two_kinds(a, b, x, y, c, BM: tl.constexpr, BN: tl.constexpr):
    acc = tl.dot(a.load((0, 0), (BM, 64)), b.load((0, 0), (BN, 64)).T)
    c.store((0, 0), tl.dot(x.load((0, 0), (BM, 32)), y.load((0, 0), (BN, 32)).T, acc))


def test_dots_of_two_kinds_add_up(device, rng):
    (a, a_values), (b, b_values) = (random_scaled(rng, (128, 64), exact=True) for _ in range(2))
    x, y = (small_integers(rng, (128, 32), np.float16) for _ in range(2))
    found, compiled = run(device, two_kinds, (a, b, x, y), (128, 128), (128, 128))
    np.testing.assert_array_equal(found, a_values @ b_values.T + exact_product(x, y))
    if compiled.target == "sm_100a":
        assert compiled.asm["tilegpu"].count('["accumulator"]') == 2
