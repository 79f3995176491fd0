"""Moving a factor or an addition must not change infinities, NaN or the precision of a sum."""

import ml_dtypes
import numpy as np
import pytest
from launching import AsView, launch, poisoned, product, small_integers
from reference import decode, random_scaled

import quartile as qt
import quartile.language as tl

S = tl.constexpr(64)


@qt.jit
def scale_each_product(a, b, c, depth, factor):
    acc = tl.zeros((S, S), tl.float32)
    for k in range(0, depth, S):
        acc += tl.dot(a.load((0, k), (S, S)), b.load((0, k), (S, S)).T) * factor
    c.store((0, 0), acc)


def in_program_order(a, b, depth, factor):
    acc = np.zeros((64, 64), np.float32)
    with np.errstate(all="ignore"):
        for k in range(0, depth, 64):
            term = product(a[:, k : k + 64], b[:, k : k + 64].T).astype(np.float32)
            acc += term * np.float32(factor)
    return acc


@pytest.mark.parametrize("depth", [0, -64, 64, 192])
@pytest.mark.parametrize("factor", [np.inf, -np.inf, np.nan, 2.0**127, 2.0**-149])
def test_an_extreme_factor_of_plain_products(device, rng, depth, factor):
    a, b, c = small_integers(rng, (64, 192)), small_integers(rng, (64, 192)), poisoned((64, 64))
    a[np.abs(a) > 1] = 0
    launch(device, scale_each_product, (1,), AsView(a), AsView(b), AsView(c), depth, factor)
    expected = in_program_order(a, b, depth, factor)
    if np.isfinite(factor):  # A fused multiply-add may bring an overflowing term back.
        c, expected = c[np.isfinite(expected)], expected[np.isfinite(expected)]
    np.testing.assert_array_equal(c, expected)


def test_products_whose_unscaled_sum_overflows(device):
    a, c = np.full((64, 512), 2.0**60, ml_dtypes.bfloat16), poisoned((64, 64))
    launch(device, scale_each_product, (1,), AsView(a), AsView(a), AsView(c), 512, 2.0**-100)
    np.testing.assert_array_equal(c, 2.0**29)


@pytest.mark.parametrize("split_k", [1, 2])
@pytest.mark.parametrize("factor", [np.inf, np.nan])
def test_no_trips_over_scaled_tiles(device, rng, factor, split_k):
    (a, _), c = random_scaled(rng, (64, 128), global_scale=factor), poisoned((64, 64))
    launch(device, scale_each_product, (1,), a, a, AsView(c), 0, factor, split_k=split_k)
    np.testing.assert_array_equal(c, 0)


@pytest.mark.parametrize(
    ("scale_code", "exponents"), [(0x7E, (-75, -75)), (0x7E, (110, -100)), (1, (70, 60))]
)
def test_global_scales_whose_product_is_out_of_range(device, scale_code, exponents):
    data, scales = np.full((64, 64), 0x22, np.uint8), np.full((64, 8), scale_code, np.uint8)
    a, b = (qt.ScaledTensor(data, scales, "nvfp4", global_scale=2.0**each) for each in exponents)
    c = poisoned((64, 64))
    launch(device, scale_each_product, (1,), a, b, AsView(c), 128, 1.0)
    values = decode(data, scales, "nvfp4")
    expected = product(values, values.T) * 2.0 ** sum(exponents)
    assert 2.0**-126 < expected[0, 0] < 2.0**127
    np.testing.assert_array_equal(c, expected)


@qt.jit
def fp8_sum(a, b, c, HOW: tl.constexpr):
    acc = tl.zeros((S, S), tl.float32)
    for k in range(0, a.shape[1], 128):
        x, y = a.load((0, k), (S, 128)), b.load((0, k), (S, 128)).T
        if HOW == "added":
            acc += tl.dot(x, y)
        elif HOW == "codes":
            acc = tl.dot_scaled(x, None, "e4m3", y, None, "e4m3", acc)
        else:
            acc = tl.dot(x, y, acc, max_num_imprecise_acc=HOW)
    c.store((0, 0), acc)


@pytest.mark.parametrize(
    ("how", "error"),
    [("added", 1e-3), (4096, 1e-3), (100, 6e-4), (32, 3e-4), (0, 3e-5), ("codes", 3e-5)],
)
def test_fp8_sums_are_added_in_float32(device, rng, how, error):
    a, b = rng.random((2, 64, 4096)).astype(ml_dtypes.float8_e4m3fn)
    c = poisoned((64, 64))
    launch(device, fp8_sum, (1,), AsView(a), AsView(b), AsView(c), how)
    expected = product(a, b.T)
    assert np.linalg.norm(c - expected) < error * np.linalg.norm(expected)


@pytest.mark.parametrize(("how", "longest"), [("added", 128), (100, 64), (32, 32), (None, 128)])
def test_how_many_fp8_products_hopper_sums_at_once(how, longest):
    """The simulator sums in full, so this looks at the code."""
    a = qt.view(np.zeros((64, 256), ml_dtypes.float8_e4m3fn))
    with qt.simulate("sm_90a"):
        compiled = fp8_sum.warmup(a, a, qt.view(poisoned((64, 64))), how, grid=(1,))
    dots = [line for line in compiled.asm["tilegpu"].splitlines() if "tilegpu.wgmma " in line]
    assert len(dots) == 128 // longest
    assert all(("%cst" in line) == (how is not None) for line in dots)


def test_blackwell_keeps_fp8_sums_in_tensor_memory():
    a = qt.view(np.zeros((64, 256), ml_dtypes.float8_e4m3fn))
    with qt.simulate("sm_100a"):
        compiled = fp8_sum.warmup(a, a, qt.view(poisoned((64, 64))), "added", grid=(1,))
    assert "arith.addf" not in compiled.asm["tilegpu"]


def test_a_large_initial_value_keeps_small_fp8_products(device, rng):
    @qt.jit
    def kernel(a, c):
        acc = tl.full((S, S), 2.0**20, tl.float32)
        for k in range(0, a.shape[1], S):
            x = a.load((0, k), (S, S))
            acc = tl.dot(x, x.T, acc)
        c.store((0, 0), acc)

    a, c = small_integers(rng, (64, 256), ml_dtypes.float8_e4m3fn), poisoned((64, 64))
    launch(device, kernel, (1,), AsView(a), AsView(c))
    np.testing.assert_array_equal(c, 2.0**20 + product(a, a.T))
