"""`gemm`, `gemv` and `dual_gemm_silu`."""

import ml_dtypes
import numpy as np
import pytest
from ops_support import Framed, assert_product, make
from reference import Foreign

import quartile as qt


@pytest.mark.parametrize(
    "kinds",
    [("mxfp8", "mxfp4"), ("float16", "mxfp4"), ("bfloat16", "bfloat16")],
    ids="-".join,
)
def test_kinds_of_operand(device, rng, kinds):
    (a, x), (b, y) = make(device, rng, (70, 352), kinds[0]), make(device, rng, (150, 352), kinds[1])
    c = Framed(device, (70, 150))
    assert qt.ops.gemm(a, b, out=c.array) is c.array
    assert_product(c.read(), x, y)


def test_bias_and_global_scales_apply_before_rounding(device, rng):
    by_row = (2.0 ** rng.integers(-12, -8, (40, 1))).astype(np.float32)
    a, x = make(device, rng, (33, 256), "bfloat16")
    b, y = make(device, rng, (40, 256), global_scale=by_row)
    bias = rng.integers(-8, 8, 40).astype(np.float16)
    found = device.get(qt.ops.gemm(a, b, device.put(bias)))
    assert found.dtype == ml_dtypes.bfloat16
    np.testing.assert_array_equal(found, (x @ y.T + bias).astype(ml_dtypes.bfloat16))


def test_batch_axes_broadcast(device, rng):
    (a, x), (b, y) = make(device, rng, (2, 1, 20, 64)), make(device, rng, (3, 24, 64))
    found = device.get(qt.ops.gemm(a, b, out_dtype="float32"))
    np.testing.assert_array_equal(found, x @ y.mT)


@pytest.mark.parametrize(
    "shape", [(1, 0, 8, 64), (1, 8, 0, 64), (0, 8, 8, 64), (1, 8, 8, 0)], ids=str
)
def test_empty_extents(device, rng, shape):
    L, M, N, K = shape
    (a, _), (b, _) = make(device, rng, (L, M, K)), make(device, rng, (L, N, K))
    found = device.get(qt.ops.gemm(a, b))
    np.testing.assert_array_equal(found, np.zeros((L, M, N), np.float16), strict=True)


@pytest.mark.parametrize("kind", ["nvfp4", "float16"])
def test_gemv(device, rng, kind):
    a, x = make(device, rng, (2, 150, 464), layout="natural")
    b, y = make(device, rng, (2, 1, 464), kind, "natural")
    c = Framed(device, (2, 150, 1))
    qt.ops.gemv(a, b, out=c.array)
    np.testing.assert_array_equal(c.read(), x @ y.mT)


def test_dual_gemm_silu(device, rng):
    a, x = make(device, rng, (50, 320), global_scale=0.25)
    (b1, y1), (b2, y2) = (make(device, rng, (90, 320), global_scale=each) for each in (0.5, 3.0))
    c = Framed(device, (50, 90))
    qt.ops.dual_gemm_silu(a, b1, b2, out=c.array)
    gate = x @ y1.T
    assert gate.min() < -20 and gate.max() > 20
    np.testing.assert_allclose(c.read(), gate / (1 + np.exp(-gate)) * (x @ y2.T), 1e-4, 1e-6)


def test_a_product_writes_the_operand_of_the_next(device, rng):
    (a, x), (b, y) = make(device, rng, (37, 128)), make(device, rng, (80, 128))
    expected = qt.quantize((x @ y.T).astype(np.float32), "nvfp4")
    out = qt.empty_scaled((37, 80), "nvfp4", like=x, global_scale=expected.global_scale)
    out.data[...], out.scales[...] = 0x7F, 0x7F
    out = device.put(out)
    assert qt.ops.gemm(a, b, out=out) is out
    np.testing.assert_array_equal(device.get(out.data), expected.data)
    np.testing.assert_array_equal(device.get(out.scales), expected.scales)


def test_other_arrays_need_an_output(target, rng):
    x = rng.integers(-4, 5, (16, 64)).astype(np.float16)
    c = np.full((16, 16), np.nan, np.float32)
    with pytest.raises(qt.LaunchError, match="out="):
        qt.ops.gemm(Foreign(x), Foreign(x))
    qt.ops.gemm(Foreign(x), Foreign(x), out=Foreign(c))
    np.testing.assert_array_equal(c, x @ x.T)


def test_the_output_may_interleave_with_an_operand(target, rng):
    both = rng.integers(-4, 5, (16, 80)).astype(np.float16)
    x, c = both[:, :64], both[:, 64:]
    qt.ops.gemm(x, x, out=c)
    np.testing.assert_array_equal(c, x @ x.T)


@pytest.mark.parametrize("scale", [None, 0.5, "row"])
@pytest.mark.parametrize("kinds", [("bfloat16", "mxfp4"), ("float16", "nvfp4")], ids="-".join)
def test_many_rows_decode_the_weights_once(device, rng, monkeypatch, kinds, scale):
    monkeypatch.setattr(qt.ops._dense, "_DECODED_ROWS", 300)
    (a, x), (b, y) = (
        make(device, rng, (3, 101, 96), kinds[0]),
        make(device, rng, (73, 96), kinds[1]),
    )
    factors = 2.0 ** rng.integers(-2, 3, (73, 1)).astype(np.float32) if scale == "row" else scale
    b = qt.ScaledTensor(
        b.data, b.scales, b.format, scale_layout="blocked", global_scale=device.put(factors)
    )
    found = device.get(qt.ops.gemm(a, b, out_dtype="float32"))
    assert qt.ops._dense._plan_gemm(a, b, None, None, "float32").decoding
    assert_product(found, x, y if scale is None else y * factors)


@pytest.mark.parametrize(
    ("kinds", "scale"),
    [(("mxfp8", "mxfp4"), None), (("mxfp4", "mxfp4"), 0.5), (("nvfp4", "nvfp4"), "row")],
    ids=str,
)
def test_many_scaled_rows_are_decoded_once_for_packed_weights(device, rng, kinds, scale):
    factors = 2.0 ** rng.integers(-2, 3, (3, 90, 1)).astype(np.float32) if scale == "row" else scale
    a, x = make(device, rng, (3, 90, 96), kinds[0], global_scale=factors)
    b, y = make(device, rng, (272, 96), kinds[1], global_scale=0.25)
    b = qt.pack(b, target="sm_90a")
    assert qt.ops._dense._plan_gemm(a, b, None, None, "float32").decoding
    assert_product(device.get(qt.ops.gemm(a, b, out_dtype="float32")), x, y)


@pytest.mark.parametrize(("rows", "columns"), [(256, 512), (300, 288)])
def test_no_scratch_for_few_rows_nor_more_than_the_weights(rng, rows, columns):
    a, b = (qt.quantize(rng.standard_normal((n, 64)), "mxfp4") for n in (rows, columns))
    with qt.simulate("sm_90a"), qt.sim.profile() as launches:
        packed = qt.pack(b)
        qt.ops.gemm(a, packed)
    assert [each.name for each in launches] == ["gemm"]


def test_many_rows_allocate_nothing_with_out(device, rng, monkeypatch):
    (a, x), (b, y) = make(device, rng, (1600, 32), "bfloat16"), make(device, rng, (8, 32), "nvfp4")
    out = Framed(device, (1600, 8))
    monkeypatch.setattr(qt._arrays, "empty", lambda *_, **__: pytest.fail("it allocated"))
    qt.ops.gemm(a, b, out=out.array)
    assert_product(out.read(), x, y)
