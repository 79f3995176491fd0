"""The kernels behind `quantize` and `dequantize` on a GPU give the host's bits."""

import ml_dtypes
import numpy as np
import pytest
import reference

import quartile as qt
from quartile._formats import kernels


def awkward(rng, shape):
    """Blocks of widely varying size, with ties, zeros, subnormals, infinities and a NaN."""
    sizes = 2.0 ** rng.integers(-20, 20, (*shape[:-1], shape[-1] // 32)).repeat(32, -1)
    x = (rng.standard_normal(shape) * sizes).astype(np.float32)
    x[..., 0, :32] = np.arange(-16, 16) * 0.375
    x[..., 1, :32] = 0
    x[..., 2, :32] = 1e-39
    x[..., 3, 0], x[..., 4, 0], x[..., 5, 0] = np.inf, -np.inf, np.nan
    return x


@pytest.mark.parametrize(
    ("format", "layout", "rule", "dtype", "shape", "global_scale"),
    [
        ("nvfp4", "blocked", "floor", ml_dtypes.bfloat16, (130, 160), 300.0),
        ("nvfp4", "natural", "floor", np.float32, (2, 2, 7, 96), 0.7),
        ("mxfp4", "blocked", "floor", np.float32, (2, 9, 160), None),
        ("mxfp4", "natural", "rceil", np.float32, (40, 64), 3.0),
        ("mxfp8", "blocked", "rceil", np.float32, (40, 96), None),
    ],
)
def test_quantize(device, rng, format, layout, rule, dtype, shape, global_scale):
    x = awkward(rng, shape).astype(dtype)
    settings = {"scale_layout": layout, "global_scale": global_scale}
    expected = qt.quantize(x, format, scale_rule=rule, **settings)
    out = qt.empty_scaled(shape, format, like=x, **settings)
    out.data[...] = out.scales[...] = 0x7F
    out = device.put(out)
    kernels.quantize(device.put(x), out, rule)
    np.testing.assert_array_equal(device.get(out.scales), expected.scales)
    np.testing.assert_array_equal(device.get(out.data), expected.data)


@pytest.mark.parametrize(
    ("format", "layout", "dtype", "shape"),
    [
        ("nvfp4", "blocked", ml_dtypes.bfloat16, (130, 160)),
        ("nvfp4", "natural", np.float32, (6, 8192 + 32)),
        ("nvfp4", "blocked", np.float32, (2, 2, 7, 32)),
        ("mxfp4", "blocked", np.float32, (9, 608)),
        ("mxfp8", "natural", np.float32, (40, 96)),
    ],
)
def test_a_scale_for_each_row(device, rng, format, layout, dtype, shape):
    x = awkward(rng, shape).astype(dtype)
    expected = qt.quantize(x, format, global_scale="row", scale_layout=layout)
    out = qt.empty_scaled(shape, format, like=x, scale_layout=layout)
    out.data[...] = out.scales[...] = 0x7F
    out = device.put(out)
    factors = kernels.quantize_rows(device.put(x), out, "floor")
    np.testing.assert_array_equal(device.get(factors), expected.global_scale)
    np.testing.assert_array_equal(device.get(out.scales), expected.scales)
    np.testing.assert_array_equal(device.get(out.data), expected.data)


@pytest.mark.parametrize("shape", [(0, 32), (3, 0), (0, 3, 32)])
def test_row_scales_of_nothing(device, shape):
    x = np.ones(shape, np.float32)
    out = device.put(qt.empty_scaled(shape, "nvfp4", like=x))
    factors = device.get(kernels.quantize_rows(device.put(x), out, "floor"))
    np.testing.assert_array_equal(factors, np.ones((*shape[:-1], 1), np.float32), strict=True)


def test_default_global_scale(device, rng):
    for x in (
        awkward(rng, (130, 160)),
        np.zeros((3, 32)),
        np.full((3, 32), 1e-40),
        np.ones((0, 32)),
    ):
        x = x.astype(np.float32)
        found = device.get(kernels.default_global_scale(device.put(x)))
        assert found == qt.quantize(x, "nvfp4").global_scale


@pytest.mark.parametrize("format", reference.FORMATS)
def test_dequantize(device, rng, format):
    tensor, _ = reference.random_scaled(rng, (2, 130, 160), format, global_scale=0.3)
    out = device.put(np.full(tensor.shape, np.nan, np.float16))
    kernels.dequantize(device.put(tensor), out)
    np.testing.assert_array_equal(device.get(out), tensor.dequantize("float16"))
