"""MXFP8 with one scale for each row, and its product with packed MXFP4 on FP8 tensor cores."""

import ml_dtypes
import numpy as np
import pytest
import reference
from launching import AsView, launch, poisoned

import quartile as qt
import quartile.language as tl
from quartile._formats import kernels


def activations(rng, shape, dtype=ml_dtypes.bfloat16):
    return (rng.standard_normal(shape) * 2.0 ** rng.integers(-9, 9, (*shape[:-1], 1))).astype(dtype)


def weights(rng, shape, octaves):
    data = rng.integers(0, 256, (shape[0], shape[1] // 2), np.uint8)
    scales = rng.integers(0, octaves + 1, (shape[0], shape[1] // 32))
    scales[:, :2] = 0, octaves
    scales = (scales + rng.integers(100, 130, (shape[0], 1))).astype(np.uint8)
    w = qt.pack(qt.ScaledTensor(data, scales, "mxfp4"), target="sm_90a")
    return w, reference.decode(data, scales, "mxfp4")


@pytest.mark.parametrize("rule", ["floor", "rceil"])
def test_a_row_is_one_block(rng, rule):
    x = activations(rng, (2, 9, 96), np.float32)
    found = qt.quantize(x, "mxfp8", scale_layout="row", scale_rule=rule)
    amax = abs(x).max(-1, keepdims=True).astype(float)
    powers = np.floor(np.log2(amax)) - 8 if rule == "floor" else np.ceil(np.log2(amax / 448))
    values = np.clip(x / 2**powers, -448, 448).astype(ml_dtypes.float8_e4m3fn)
    np.testing.assert_array_equal(found.scales, powers + 127)
    np.testing.assert_array_equal(found.data, values.view(np.uint8))
    for each in (found, found.with_scale_layout("blocked")):
        np.testing.assert_array_equal(each.dequantize(), values.astype(float) * 2**powers)


@pytest.mark.parametrize("global_scale", [None, 0.37])
@pytest.mark.parametrize("is_transposed", [False, True])
@pytest.mark.parametrize("shape", [(5, 32), (2, 3, 2880)], ids=str)
def test_the_kernels_give_the_bits_of_the_host(device, rng, shape, is_transposed, global_scale):
    x = activations(rng, shape)
    x[..., 0, 3], x[..., 1, 7], x[..., 2, :] = np.nan, np.inf, 0
    x = np.ascontiguousarray(x.mT).mT if is_transposed else x
    expected = qt.quantize(x, "mxfp8", scale_layout="row", global_scale=global_scale)
    parts = poisoned(shape, np.uint8), poisoned(expected.scales.shape, np.uint8), "mxfp8"
    out = device.put(qt.ScaledTensor(*parts, scale_layout="row", global_scale=global_scale))
    kernels.quantize(device.put(x), out, "floor")
    np.testing.assert_array_equal(device.get(out.scales), expected.scales)
    np.testing.assert_array_equal(device.get(out.data), expected.data)
    np.testing.assert_array_equal(device.get(out.dequantize()), expected.dequantize())


def test_a_norm_writes_row_scales(device, rng):
    x, weight = activations(rng, (7, 320)), rng.standard_normal(320).astype(np.float32)
    found = qt.ops.rms_norm_quantize(device.put(x), device.put(weight), "mxfp8", scale_layout="row")
    x = x.astype(float)
    expected = x / np.sqrt((x * x).mean(1, keepdims=True) + 1e-6) * weight
    assert found.scales.shape == (7, 1)
    assert reference.relative_error(device.get(found.dequantize()), expected) < 0.04


@qt.jit
def gemm(a, b, c, TILE: tl.constexpr, IMPRECISE: tl.constexpr):
    m, n = tl.program_id(0) * TILE[0], tl.program_id(1) * TILE[1]
    acc = tl.zeros(TILE[:2], tl.float32)
    for k in range(0, a.shape[1], TILE[2]):
        x, w = a.load((m, k), TILE[::2]), b.load((n, k), TILE[1:])
        acc = tl.dot(x, w.T, acc, max_num_imprecise_acc=IMPRECISE)
    c.store((m, n), acc)


def multiply(device, a, w, shape, tile=(32, 64, 128), imprecise=None, **options):
    c = poisoned(shape)
    grid = (qt.cdiv(shape[0], tile[0]), qt.cdiv(shape[1], tile[1]))
    compiled = launch(device, gemm, grid, a, w, AsView(c), tile, imprecise, **options)
    return c, "gain 5" in compiled.asm["tilegpu"]


@pytest.mark.parametrize("swaps", [True, False])
@pytest.mark.parametrize("octaves", [11, 12, 30])
def test_every_weight_is_exact_and_only_narrow_ones_become_fp8(device, rng, octaves, swaps):
    w, values = weights(rng, (70, 160), octaves)
    eye = qt.quantize(np.eye(160), "mxfp8", scale_layout="row")
    found, is_fp8 = multiply(device, eye, w, (160, 70), swap_operands=swaps)
    np.testing.assert_array_equal(found, values.T)
    assert is_fp8 == (octaves == 11)


@pytest.mark.parametrize("imprecise", [None, 128])
def test_plain_fp8_takes_short_sums_only_if_they_are_allowed(device, rng, imprecise):
    w, values = weights(rng, (70, 256), 11)
    x = rng.standard_normal((40, 256)).astype(ml_dtypes.float8_e4m3fn)
    found, is_fp8 = multiply(device, AsView(x), w, (40, 70), imprecise=imprecise)
    x = x.astype(float)
    assert is_fp8 == bool(imprecise)
    assert (
        abs(found - x @ values.T) <= (1e-3 if is_fp8 else 2e-6) * (abs(x) @ abs(values).T)
    ).all()


@pytest.mark.parametrize("layout", ["packed", "natural"])
@pytest.mark.parametrize("rows", [1, 70])
def test_the_library_multiplies_rows_of_any_size(device, rng, rows, layout):
    w, values = weights(rng, (150, 416), 8)
    w = w if layout == "packed" else w.with_scale_layout(layout)
    a = qt.quantize(activations(rng, (rows, 416)), "mxfp8", scale_layout="row", global_scale=3.0)
    found = device.get(qt.ops.gemm(device.put(a), device.put(w), out_dtype="float32"))
    x = a.dequantize().astype(float)
    assert (abs(found - x @ values.T) <= 1e-3 * (abs(x) @ abs(values).T)).all()


def test_refusals_name_the_cause():
    x = np.ones((32, 64), np.float16)
    with pytest.raises(ValueError, match="needs mxfp8, not mxfp4"):
        qt.quantize(x, "mxfp4", scale_layout="row")
    out = qt.empty_scaled((32, 32), "mxfp8", like=x, scale_layout="row")
    with pytest.raises(ValueError, match="out must not have one scale for each row"):
        qt.ops.gemm(x, x, out=out)
    with pytest.raises(ValueError, match="must be 'natural' or 'blocked'"):
        qt.quantize(x, "mxfp8").with_scale_layout("row")
