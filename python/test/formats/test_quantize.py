import numpy as np
import pytest
import reference
import torch
from reference import FORMATS

import quartile as qt


def spread(rng, shape):
    """Values whose size varies widely from block to block."""
    sizes = 2.0 ** rng.integers(-12, 12, (*shape[:-1], shape[-1] // 32)).repeat(32, -1)
    return (rng.standard_normal(shape) * sizes).astype(np.float32)


def one_block(*values):
    return np.array([[*values, *[0] * (16 - len(values))]], np.float32)


@pytest.mark.parametrize(
    ("values", "data"),
    [
        ((6, 0, 0.24, 0.25, 0.75, 0.99, 1.2, 1.3), "07002232"),
        ((0.25, 0.75, 1.25, 1.75, 2.5, 3.5, 5, 6), "20426476"),
    ],
)
def test_ties_go_to_even(values, data):
    tensor = qt.quantize(one_block(*values), "nvfp4", global_scale=1, scale_layout="natural")
    assert tensor.scales[0, 0] == 0x38
    assert tensor.data[0, :4].tobytes().hex() == data


def test_zeros_and_overflow():
    for x in (np.repeat([[0, 0.001]], 16, 1), np.zeros((1, 32)), np.full((1, 32), 1e-44)):
        tensor = qt.quantize(x, "nvfp4", scale_layout="natural")
        assert (tensor.scales < 0x7F).all()
        np.testing.assert_allclose(tensor.dequantize(), x, rtol=1e-6, atol=1e-40)
    assert qt.quantize(np.zeros((1, 16)), "nvfp4").global_scale == 1

    large = qt.quantize(np.full((1, 16), 6000.0), "nvfp4", global_scale=1, scale_layout="natural")
    assert large.scales[0, 0] == 0x7E
    assert (large.dequantize() == 2688).all()


@pytest.mark.parametrize("format", FORMATS)
def test_nan_spoils_only_its_block(rng, format):
    x = rng.standard_normal((2, 64))
    x[0, 3], x[1, 5] = np.nan, -np.inf
    found = qt.quantize(x, format).dequantize()
    expected = np.zeros(x.shape, bool)
    expected[0, : reference.BLOCK[format]] = True
    np.testing.assert_array_equal(np.isnan(found), expected)
    np.testing.assert_allclose(found[:, 32:], x[:, 32:], atol=1)


@pytest.mark.parametrize(
    ("amax", "floor", "rceil"), [(6, 127, 127), (6.5, 127, 128), (8, 128, 128), (0, 0, 0)]
)
def test_mx_scale_rules(amax, floor, rceil):
    x = np.full((1, 32), amax, np.float32)
    for rule, code in (("floor", floor), ("rceil", rceil)):
        assert qt.quantize(x, "mxfp4", scale_rule=rule, scale_layout="natural").scales == code


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
@pytest.mark.parametrize("format", FORMATS)
def test_agrees_with_torchao(rng, format, dtype):
    mx = pytest.importorskip("torchao.prototype.mx_formats.mx_tensor")
    nv = pytest.importorskip("torchao.prototype.mx_formats.nvfp4_tensor")
    x = torch.from_numpy(spread(rng, (200, 512))).to(dtype)
    for rule in ("floor", "rceil"):
        ours = qt.quantize(x, format, scale_layout="natural", scale_rule=rule)
        if format == "nvfp4":
            scales, data = nv.nvfp4_quantize(x, 16, nv.per_tensor_amax_to_scale(x.abs().max()))
        else:
            element = torch.float8_e4m3fn if format == "mxfp8" else torch.float4_e2m1fn_x2
            scales, data = mx.to_mx(x, element, 32, mx.ScaleCalculationMode(rule))
        assert torch.equal(ours.scales, scales.view(torch.uint8))
        assert torch.equal(ours.data, data.view(torch.uint8))


@pytest.mark.parametrize("format", FORMATS)
def test_out_is_filled_and_its_padding_zeroed(rng, format):
    x = spread(rng, (2, 3, 96))
    out = qt.empty_scaled(x.shape, format, like=x, global_scale=7.0)
    out.scales[...] = 0x7F
    assert qt.quantize(reference.Foreign(x), format, out=out) is out
    natural = qt.quantize(x, format, scale_layout="natural")
    np.testing.assert_array_equal(out.scales, reference.blocked(natural.scales, padding=0))
    np.testing.assert_array_equal(out.dequantize(), natural.dequantize())


@pytest.mark.parametrize("format", FORMATS)
def test_a_global_scale_for_each_row(rng, format):
    sizes = np.array([[1e-6], [1], [1e6]], np.float32)
    x = rng.standard_normal((3, 64)) * sizes
    found = qt.quantize(x, format, global_scale=sizes).dequantize()
    assert reference.relative_error(found / sizes, x / sizes) < 0.2


@pytest.mark.parametrize(
    ("shape", "options", "message"),
    [
        ((4, 24), {}, "x has K = 24.*block size 16"),
        ((32,), {}, "x must have axes"),
        ((4, 32), {"global_scale": 0.0}, "global_scale must be in"),
        ((4, 32), {"global_scale": float("nan")}, "global_scale must be in"),
        ((4, 32), {"scale_rule": "even"}, "scale_rule must be one of"),
        ((4, 32), {"out": np.zeros(3)}, r"out must be a ScaledTensor of shape \(4, 32\)"),
    ],
)
def test_refusals(shape, options, message):
    with pytest.raises(qt.Error, match=message):
        qt.quantize(np.ones(shape), "nvfp4", **options)


def test_each_row_is_quantised_as_if_it_were_alone(rng):
    x = (rng.standard_normal((2, 5, 64)) * 10.0 ** rng.integers(-9, 9, (2, 5, 1))).astype("f4")
    x[0, 1], x[0, 2, 3], x[1, 0, 5] = 0, np.inf, np.nan
    found = qt.quantize(x, "nvfp4", global_scale="row", scale_layout="natural")
    assert found.global_scale.shape == (2, 5, 1)
    for index in np.ndindex(2, 5):
        alone = qt.quantize(x[index][None], "nvfp4", scale_layout="natural")
        assert found.global_scale[index] == alone.global_scale
        np.testing.assert_array_equal(found.data[index], alone.data[0])
        np.testing.assert_array_equal(found.scales[index], alone.scales[0])
    with pytest.raises(qt.LaunchError, match="or 'row', not 'rows'"):
        qt.quantize(x, "nvfp4", global_scale="rows")
