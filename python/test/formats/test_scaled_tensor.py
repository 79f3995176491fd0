import copy
import pickle

import ml_dtypes
import numpy as np
import pytest
import reference
import torch
from reference import FORMATS

import quartile as qt


def ones(rows=128, depth=64):
    return np.full((rows, depth // 2), 0x22, np.uint8), np.full((rows, depth // 16), 0x38, np.uint8)


@pytest.mark.parametrize("format", FORMATS)
@pytest.mark.parametrize("layout", ["natural", "blocked"])
@pytest.mark.parametrize("shape", [(1, 32), (130, 160), (2, 3, 5, 96), (0, 64), (4, 0), (0, 3, 32)])
def test_dequantize_and_change_of_layout(rng, format, layout, shape):
    tensor, values = reference.random_scaled(rng, shape, format, layout, global_scale=0.25)
    assert tensor.shape == shape
    for other in (tensor, tensor.with_scale_layout("natural"), tensor.with_scale_layout("blocked")):
        assert other.data is tensor.data
        assert other.dequantize().dtype == np.float32
        np.testing.assert_array_equal(other.dequantize(), values)


@pytest.mark.parametrize("format", FORMATS)
def test_every_code_with_every_scale(format):
    data = np.tile(np.arange(256, dtype=np.uint8), (256, 1))
    count = (256 if format == "mxfp8" else 512) // reference.BLOCK[format]
    scales = np.repeat(np.arange(256, dtype=np.uint8)[:, None], count, 1)
    with np.errstate(over="ignore"):
        expected = reference.decode(data, scales, format).astype(np.float32)
    np.testing.assert_array_equal(qt.ScaledTensor(data, scales, format).dequantize(), expected)


@pytest.mark.parametrize("wrap", [np.asarray, torch.from_numpy])
def test_every_form_of_blocked_scales(rng, wrap):
    data, scales = reference.random_bytes(rng, (3, 130, 160), "nvfp4")
    blocked = reference.blocked(scales)
    six_axis = blocked.transpose(3, 4, 1, 5, 2, 0)
    forms = blocked, blocked.ravel(), blocked.reshape(3, -1), blocked.reshape(3, 256, 12), six_axis
    for form in forms:
        tensor = qt.ScaledTensor(wrap(data), wrap(form), "nvfp4", scale_layout="blocked")
        natural = tensor.with_scale_layout("natural")
        assert type(natural.scales) is type(tensor.dequantize()) is type(wrap(data))
        np.testing.assert_array_equal(natural.scales, scales)
        np.testing.assert_array_equal(tensor.six_axis_scales(), six_axis)
        zero_padded = reference.blocked(scales, padding=0)
        np.testing.assert_array_equal(natural.with_scale_layout("blocked").scales, zero_padded)


def test_narrow_dtypes_are_kept(rng):
    data, scales = reference.random_bytes(rng, (5, 64), "mxfp4")
    pairs = torch.from_numpy(data).view(torch.float4_e2m1fn_x2)
    for narrow in (
        qt.ScaledTensor(pairs, torch.from_numpy(scales).view(torch.float8_e8m0fnu), "mxfp4"),
        qt.ScaledTensor(data, scales.view(ml_dtypes.float8_e8m0fnu), "mxfp4"),
    ):
        blocked = narrow.with_scale_layout("blocked")
        assert blocked.scales.dtype == narrow.scales.dtype
        np.testing.assert_array_equal(blocked.dequantize(), reference.decode(data, scales, "mxfp4"))


@pytest.mark.parametrize("shape", [(), (1,), (5, 1), (3, 1, 1), (3, 5, 1)])
def test_global_scales_broadcast(rng, shape):
    scale = np.asarray(2 ** rng.integers(0, 4, shape), np.float32)
    tensor, values = reference.random_scaled(rng, (3, 5, 32), global_scale=scale)
    np.testing.assert_array_equal(tensor.dequantize(), values)


def test_other_dlpack_arrays_need_out(rng):
    data, scales = reference.random_bytes(rng, (4, 32), "nvfp4")
    tensor = qt.ScaledTensor(reference.Foreign(data), reference.Foreign(scales), "nvfp4")
    with pytest.raises(qt.Error, match="out="):
        tensor.dequantize()
    out = np.full((4, 32), np.nan, np.float16)
    qt.dequantize(tensor, out=reference.Foreign(out))
    np.testing.assert_array_equal(out, reference.decode(data, scales, "nvfp4"))


def test_copying_and_pickling(rng):
    tensor, values = reference.random_scaled(rng, (4, 32))
    for other in (copy.deepcopy(tensor), pickle.loads(pickle.dumps(tensor))):
        np.testing.assert_array_equal(other.dequantize(), values)


DATA, SCALES = ones(256, 128)
SIX_AXIS = reference.blocked(SCALES)[None].transpose(3, 4, 1, 5, 2, 0)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"format": "int4"}, "format must be one of nvfp4"),
        ({"scale_layout": "swizzled"}, "scale_layout must be"),
        ({"data": [1, 2]}, "data must be a NumPy"),
        ({"data": DATA[0]}, r"data must have axes \[..., rows, K\]"),
        ({"data": DATA.view(np.int8)}, "data of nvfp4 must be uint8 or float4_e2m1fn_x2, not int8"),
        ({"data": DATA.view(ml_dtypes.float4_e2m1fn)}, "data: arrays of dtype float4_e2m1fn"),
        ({"data": DATA[:, :12]}, "K = 24.*block size 16"),
        ({"data": DATA.T.copy().T}, "packed along M or N"),
        ({"scales": SCALES[:, :4]}, r"scales must have shape \(256, 8\).*have \(256, 4\)"),
        ({"scales": SCALES.view(ml_dtypes.float8_e8m0fnu)}, "uint8 or float8_e4m3fn"),
        ({"scales": torch.empty(256, 8, dtype=torch.uint8, device="meta")}, "must be on cpu"),
        ({"scales": SIX_AXIS}, "pass scale_layout='blocked'"),
        ({"scales": SIX_AXIS.copy(), "scale_layout": "blocked"}, r"\.contiguous\(\)"),
        ({"scales": SCALES.T.copy(), "scale_layout": "blocked"}, r"shape \(2, 2, 32, 4, 4\)"),
        ({"scales": SCALES.T.copy().T, "scale_layout": "blocked"}, "must be contiguous"),
        ({"global_scale": np.ones(())}, "float32 array, not float64"),
        ({"global_scale": np.ones(256, np.float32)}, r"broadcast to \(256, 1\)"),
        ({"global_scale": np.ones((1, 1, 1), np.float32)}, r"broadcast to \(256, 1\)"),
    ],
)
def test_refusals(changes, message):
    with pytest.raises(qt.Error, match=message):
        qt.ScaledTensor(**{"data": DATA, "scales": SCALES, "format": "nvfp4", **changes})


def test_shapes_are_checked_under_tracing():
    def depth(data, scales):
        return data + qt.ScaledTensor(data, scales, "mxfp4").shape[-1] // 2

    data = torch.zeros(128, 128, dtype=torch.uint8)
    traced = torch.compile(depth, backend="eager", fullgraph=True)
    assert traced(data, torch.zeros(128, 8, dtype=torch.uint8))[0, 0] == 128
    with pytest.raises(qt.Error, match=r"\(128, 8\)"):
        depth(data.to("meta"), torch.zeros(128, 4, dtype=torch.uint8, device="meta"))


@pytest.mark.parametrize(
    "clone", [copy.copy, copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x))]
)
def test_a_copy_finds_its_scales_wherever_they_land(target, rng, clone):
    per_row = np.exp2(rng.integers(-3, 3, (130, 2))).astype(np.float32)[::-1, :1]
    tensor, values = reference.random_scaled(rng, (130, 128), exact=True, global_scale=per_row)
    six_axis = qt.ScaledTensor(
        tensor.data, tensor.six_axis_scales(), "nvfp4", scale_layout="blocked", global_scale=per_row
    )
    found = qt.ops.gemm(np.eye(128, dtype=np.float16), clone(six_axis), out_dtype="float32")
    np.testing.assert_array_equal(found.T, values)
