"""Scaled tensors and tiles inside a kernel."""

import numpy as np
import pytest
from launching import AsView, launch, poisoned, product, small_integers
from ml_dtypes import bfloat16
from reference import FORMATS, blocked, decode, random_bytes, random_scaled, relative_error

import quartile as qt
import quartile.language as tl

LAYOUTS = ("natural", "blocked")


@qt.jit
def dequantize(x, out, scales_out, row, column):
    tile = x.load((tl.program_id(0), row, column), (32, 128))
    out.store((tl.program_id(0), 0, 0), tile.T.dequantize(tl.float32).T)
    scales_out.store((tl.program_id(0), 0, 0), tile.scales.to(tl.float32))


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("format", FORMATS)
def test_load_past_the_edge(device, rng, format, layout):
    per_row = np.exp2(rng.integers(-3, 3, (2, 140, 1))).astype(np.float32)
    x, real = random_scaled(rng, (2, 140, 96), format, layout, global_scale=per_row)
    out, scales = poisoned((2, 32, 128)), poisoned((2, 32, 4))
    launch(device, dequantize, (2,), x, AsView(out), AsView(scales), 117, 32)
    np.testing.assert_array_equal(out, np.pad(real[:, 117:, 32:], ((0, 0), (0, 9), (0, 64))))
    np.testing.assert_array_equal(scales[:, 23:], 1)


def test_k_offset_is_checked_at_run_time(target, rng):
    x, _ = random_scaled(rng, (1, 32, 128))
    out = qt.view(poisoned((1, 32, 128)))
    with pytest.raises(qt.SimulationError, match="not a multiple of the block size 16"):
        dequantize[(1,)](x, out, out, 0, 8)


@qt.jit
def from_codes(data, scales, out, FORMAT: tl.constexpr, BYTES: tl.constexpr, J: tl.constexpr):
    tile = tl.scaled(data.load((0, 0), (16, BYTES)), scales.load((0, 0), (16, J)), FORMAT, 0.5)
    out.store((0, 0), tile.dequantize(tl.bfloat16))


@pytest.mark.parametrize("format", FORMATS)
def test_scaled_from_codes(device, rng, format):
    data, scales = random_bytes(rng, (16, 64), format)
    out = poisoned((16, 64))
    arguments = map(AsView, (data, scales, out))
    launch(device, from_codes, (1,), *arguments, format, data.shape[1], scales.shape[1])
    np.testing.assert_array_equal(out, decode(data, scales, format) / 2)


@qt.jit
def quantize(x, out, RULE: tl.constexpr):
    at, shape = (tl.program_id(0) * 16, tl.program_id(1) * 64), (16, 64)
    factor = out.load_global_scale(at, shape)
    out.store(at, tl.quantize(x.load(at, shape), out.format, factor, scale_rule=RULE))


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize(
    ("format", "rule"),
    [("nvfp4", "floor"), ("mxfp4", "floor"), ("mxfp4", "rceil"), ("mxfp8", "rceil")],
)
def test_quantize_matches_the_host(device, rng, format, rule, layout):
    x = (rng.standard_normal((20, 160)) * np.exp2(rng.integers(-12, 12, (20, 1)))).astype(
        np.float32
    )
    x[0], x[1], x[2] = 0, x[3] * 2.0**-130, np.resize([0.25, 0.75, 1.25, 1.75, 2.5, 3.5, 5, 6], 160)
    factor = rng.uniform(0.5, 2, (20, 1)).astype(np.float32) if format == "nvfp4" else None
    options = {"global_scale": factor, "scale_layout": layout}
    expected = qt.quantize(
        x, format, **options, **({} if format == "nvfp4" else {"scale_rule": rule})
    )
    data, scales = (poisoned(each.shape, np.uint8) for each in (expected.data, expected.scales))
    launch(
        device, quantize, (2, 3), AsView(x), qt.ScaledTensor(data, scales, format, **options), rule
    )
    np.testing.assert_array_equal(data, expected.data.view(np.uint8))
    np.testing.assert_array_equal(scales, expected.scales.view(np.uint8))


@qt.jit
def copy_rows(x, out, plain_out, ranges):
    start, count = (
        tl.load(ranges + 2 * tl.program_id(0)),
        tl.load(ranges + 2 * tl.program_id(0) + 1),
    )
    source = x.rows(start, count)
    for row in range(-8, source.shape[0], 32):
        tile = source.load((row, 0), (32, 128))
        out.rows(start, count).store((row, 0), tile)
        plain_out.rows(start, count).store((row, 0), tile.dequantize(tl.float32))


@pytest.mark.parametrize("layout", LAYOUTS)
def test_rows(device, rng, layout):
    data, scales = random_bytes(rng, (150, 96), "nvfp4")
    lay_out = blocked if layout == "blocked" else lambda scales, padding=None: scales.copy()
    x = qt.ScaledTensor(data, lay_out(scales), "nvfp4", scale_layout=layout)
    out = qt.ScaledTensor(
        poisoned(data.shape, np.uint8), lay_out(scales | 0xFF), "nvfp4", scale_layout=layout
    )
    plain = poisoned((150, 96))
    ranges = np.array([[0, 5], [5, 0], [5, 60], [100, 99]], np.int32)
    launch(device, copy_rows, (4,), x, out, AsView(plain), ranges)

    real = decode(data, scales, "nvfp4")
    real[65:100], data[65:100], scales[65:100] = np.nan, 0xFF, 0xFF
    np.testing.assert_array_equal(plain, real)
    np.testing.assert_array_equal(out.data, data)
    if layout == "blocked":
        scales = np.pad(scales, ((0, 0), (0, 2)))
        scales[65:100] = 0xFF
    np.testing.assert_array_equal(out.scales, lay_out(scales, padding=0))


@qt.jit
def product_of(a, b, c, BK: tl.constexpr = 64):
    acc = c.load((0, 0), (128, 64))
    for k in range(0, a.shape[1], BK):
        acc = tl.dot(a.load((0, k), (128, BK)), b.load((0, k), (64, BK)).T, acc)
    c.store((0, 0), acc)


@qt.jit
def grouped(a_list, b_list, c_list):
    group = tl.program_id(0)
    product_of(a_list[group], b_list[group], c_list[group])


def test_lists_are_indexed_at_run_time(device, rng):
    sizes = [(100, 64, 128), (1, 8, 32), (0, 16, 64), (128, 33, 96)]
    a, a_real = zip(*(random_scaled(rng, (m, k), exact=True) for m, _, k in sizes), strict=True)
    b, b_real = zip(*(random_scaled(rng, (n, k), exact=True) for _, n, k in sizes), strict=True)
    c = [np.zeros((m, n), np.float32) for m, n, _ in sizes]
    launch(device, grouped, (len(sizes),), list(a), list(b), [AsView(each) for each in c])
    for found, left, right in zip(c, a_real, b_real, strict=True):
        np.testing.assert_array_equal(found, left @ right.T)


@pytest.mark.parametrize("dtype", [np.float16, bfloat16])
@pytest.mark.parametrize("format", FORMATS)
def test_plain_times_scaled(device, rng, format, dtype):
    a = small_integers(rng, (20, 96), dtype)
    b, real = random_scaled(rng, (50, 96), format, global_scale=0.3)
    c = small_integers(rng, (20, 50), np.float32)
    expected = c + product(a, real.T)
    launch(device, product_of, (1,), AsView(a), b, AsView(c))
    assert relative_error(c, expected) < 1e-5


def test_mx_scales_beyond_float16(device, rng):
    a = small_integers(rng, (16, 64))
    data, scales = random_bytes(rng, (64, 64), "mxfp4")
    scales[:32] += 40
    scales[32:] -= 40
    c = np.zeros((16, 64), np.float32)
    launch(device, product_of, (1,), AsView(a), qt.ScaledTensor(data, scales, "mxfp4"), AsView(c))
    np.testing.assert_array_equal(c, product(a, decode(data, scales, "mxfp4").T))


@qt.jit
def two_products(a, b1, b2, c):
    acc = c.load((0, 0), (128, 64))
    for k in range(0, a.shape[1], 64):
        x = a.load((0, k), (128, 64))
        acc = tl.dot(x, b1.load((0, k), (64, 64)).T, acc)
        acc += tl.dot(x, b2.load((0, k), (64, 64)).T)
    c.store((0, 0), acc)


def test_global_scales_of_dots_that_share_an_accumulator(device, rng):
    per_row = np.exp2(rng.integers(-2, 2, (100, 1))).astype(np.float32)
    a, a_real = random_scaled(rng, (100, 160), exact=True, global_scale=per_row)
    b1, b1_real = random_scaled(rng, (60, 160), exact=True, global_scale=np.float32([0.25]))
    b2, b2_real = random_scaled(rng, (60, 160), exact=True, global_scale=per_row[:60])
    c = small_integers(rng, (100, 60), np.float32)
    expected = c + a_real @ (b1_real + b2_real).T
    launch(device, two_products, (1,), a, b1, b2, AsView(c))
    np.testing.assert_array_equal(c, expected)
