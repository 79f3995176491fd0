"""Every kind of factor, at shapes that need padding, swapping or staging."""

import ml_dtypes
import numpy as np
import pytest
from gemm_kernels import run, wide_gemm
from reference import random_scaled, relative_error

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
