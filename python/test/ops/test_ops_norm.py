"""`rms_norm_quantize` against the norm in float64."""

import ml_dtypes
import numpy as np
import pytest
import reference

import quartile as qt
from quartile._formats import tiling

SLACK = 4e-6
"""How far float32 and an approximate `rsqrt` may move a value."""


def norm(x, weight, eps):
    x = x.astype(np.float64)
    return x / np.sqrt((x * x).mean(-1, keepdims=True) + eps) * weight.astype(np.float64)


def sizes_of(tensor, get=np.asarray):
    tensor = tensor.with_scale_layout("natural")
    return reference.decode(get(tensor.data), get(tensor.scales), tensor.format)


@pytest.mark.parametrize(
    ("format", "dtype", "weight_dtype", "shape", "layout", "global_scale", "is_few"),
    [
        ("nvfp4", ml_dtypes.bfloat16, ml_dtypes.bfloat16, (5, 2880), "blocked", None, False),
        ("nvfp4", np.float16, np.float32, (2, 19, 48), "natural", 0.01, True),
        ("mxfp4", np.float32, np.float16, (130, 160), "blocked", None, False),
        ("mxfp4", np.float16, np.float16, (1, 5120), "blocked", "row", True),
        ("mxfp8", ml_dtypes.bfloat16, ml_dtypes.bfloat16, (3, 4096), "natural", None, True),
    ],
)
def test_norm(
    device, rng, monkeypatch, format, dtype, weight_dtype, shape, layout, global_scale, is_few
):
    monkeypatch.setattr(tiling, "is_few", lambda _: is_few)
    x = (rng.standard_normal(shape) * 2.0 ** rng.integers(-10, 10, (*shape[:-1], 1))).astype(dtype)
    weight = rng.standard_normal(shape[-1]).astype(weight_dtype)
    out = qt.empty_scaled(shape, format, like=x, scale_layout=layout)
    out.data[...] = out.scales[...] = 0x7F
    out = device.put(out)
    found = qt.ops.rms_norm_quantize(
        device.put(x), device.put(weight), format, eps=1e-3, global_scale=global_scale, out=out
    )
    assert found is out

    exact, factor = norm(x, weight, 1e-3), out.global_scale
    if global_scale == "row" or (global_scale, format) == (None, "nvfp4"):
        factor, top = device.get(factor), 2688 if format == "nvfp4" else 6
        np.testing.assert_allclose(factor, abs(exact).max(-1, keepdims=True) / top, rtol=SLACK)
    else:
        assert factor == global_scale
    # Where a value lies at a tie, either neighbour will do.
    settings = {"global_scale": factor, "scale_layout": layout}
    bounds = [qt.quantize(exact * (1 + side), format, **settings) for side in (-SLACK, SLACK)]
    assert np.any([sizes_of(out, device.get) == sizes_of(each) for each in bounds], 0).all()
    assert np.any([device.get(out.scales) == each.scales for each in bounds], 0).all()


def test_a_row_does_not_depend_on_the_others(target, rng):
    x, weight = rng.standard_normal((6, 96)).astype(np.float16), np.ones(96, np.float16)
    alone = qt.ops.rms_norm_quantize(x, weight, "nvfp4").dequantize()
    x[1], x[2, 3], x[4] = np.nan, np.inf, 0
    found = qt.ops.rms_norm_quantize(x, weight, "nvfp4").dequantize()
    np.testing.assert_array_equal(found[[0, 3, 5]], alone[[0, 3, 5]])
    assert np.isnan(found[1]).all()
    assert (found[4] == 0).all()


def test_batch_invariance(device, rng, monkeypatch):
    monkeypatch.setattr(tiling, "is_few", lambda shape: shape[0] < 4)
    x, weight = (device.put(rng.standard_normal(each, np.float32)) for each in [(16, 2880), 2880])
    with qt.ops.batch_invariant():
        whole = qt.ops.rms_norm_quantize(x, weight, "nvfp4").global_scale
        rows = [qt.ops.rms_norm_quantize(x[i : i + 1], weight, "nvfp4") for i in range(len(x))]
    assert [device.get(each.global_scale).item() for each in rows] == device.get(
        whole
    ).ravel().tolist()


@pytest.mark.parametrize("shape", [(0, 32), (3, 0), (0, 3, 32)])
def test_nothing(target, shape):
    x, weight = np.ones(shape, np.float16), np.ones(shape[-1], np.float16)
    assert qt.ops.rms_norm_quantize(x, weight, "nvfp4").dequantize().shape == shape


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"x": np.ones((4, 64))}, "x must be float16 or"),
        ({"x": np.ones(64, np.float16)}, "x must have"),
        ({"x": np.ones((1, 1 << 17), np.float16)}, "at most 65536"),
        ({"weight": np.ones(32, np.float16)}, r"weight must have shape \(64,\)"),
        ({"weight": np.ones(64, np.int32)}, "weight must be float16 or"),
        ({"eps": -1}, "eps must be"),
        ({"eps": np.nan}, "eps must be"),
        ({"global_scale": "tensor"}, "global_scale must be"),
        ({"out": np.ones((4, 64))}, "out must be a ScaledTensor"),
    ],
)
def test_refusals(changes, message):
    arguments = {"x": np.ones((4, 64), np.float16), "weight": np.ones(64, np.float16)} | changes
    with qt.simulate("sm_90a"), pytest.raises(ValueError, match=message):
        qt.ops.rms_norm_quantize(format="mxfp8", **arguments)


def test_the_result_must_not_overlap_the_input():
    x, scales = np.ones((4, 64), np.float16), np.empty((4, 2), np.uint8)
    out = qt.ScaledTensor(x.view(np.uint8)[:, :64], scales, "mxfp8")
    with qt.simulate("sm_90a"), pytest.raises(ValueError, match="out must not share memory with x"):
        qt.ops.rms_norm_quantize(x, np.ones(64, np.float16), "mxfp8", out=out)
