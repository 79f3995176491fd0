"""float16 by unpacked MXFP4 is exact for every scale, although most take a short cut."""

import numpy as np
import pytest
from ops_support import Framed, assert_product
from reference import blocked, decode

import quartile as qt

NEAR = range(110, 132)
STRIP = 64


def weights(data, scales, layout="natural", global_scale=None):
    stored = blocked(scales) if layout == "blocked" else scales
    tensor = qt.ScaledTensor(data, stored, "mxfp4", scale_layout=layout, global_scale=global_scale)
    return tensor, decode(data, scales, "mxfp4") * (1 if global_scale is None else global_scale)


def near_bytes(rng, *shape):
    data = rng.integers(0, 256, (*shape[:-1], shape[-1] // 2), np.uint8)
    return data, rng.integers(NEAR.start, NEAR.stop, (*shape[:-1], shape[-1] // 32), np.uint8)


@pytest.mark.parametrize("layout", ["natural", "blocked"])
def test_one_block_of_a_strip_decides(device, rng, layout):
    edges = [*range(NEAR.start - 4, NEAR.start + 1), *range(NEAR.stop - 1, NEAR.stop + 2)]
    codes = [0, 1, 76, 100, *edges, 140, 230, 255]
    data, scales = near_bytes(rng, STRIP * len(codes) - 9, 96)
    for strip, code in enumerate(codes):
        scales[STRIP * strip + rng.integers(STRIP - 9), rng.integers(3)] = code
    b, y = weights(data, scales, layout)
    # A row meets one block, so that no larger one hides its error.
    x = (rng.uniform(512, 2048, (3, 96)) * np.eye(3).repeat(32, 1)).astype(np.float16)
    c = Framed(device, (3, len(y)))
    qt.ops.gemm(device.put(x), device.put(b), out=c.array)
    found, is_nan = c.read(), np.isnan(y).any(1)
    assert is_nan.sum() == 1 and np.isnan(found[:, is_nan]).all()
    assert_product(found[:, ~is_nan], x.astype(np.float64), y[~is_nan])


def test_many_rows_batches_and_the_epilogue(device, rng):
    data, scales = near_bytes(rng, 2, 80, 64)
    scales[1, 70], scales[0, 3] = 90, 140
    by_row = (2.0 ** rng.integers(-3, 3, (2, 80, 1))).astype(np.float32)
    b, y = weights(data, scales, global_scale=by_row)
    x = rng.standard_normal((530, 64)).astype(np.float16)
    bias = (rng.standard_normal(80) * abs(y).max(2).min(0)).astype(np.float32)
    c = Framed(device, (2, 530, 80))
    qt.ops.gemm(device.put(x), device.put(b), device.put(bias), out=c.array)
    ones, added = np.ones((530, 1)), np.broadcast_to(bias[:, None], (2, 80, 1))
    assert_product(c.read(), np.hstack([x, ones]), np.concatenate([y, added], 2))


def test_a_far_scale_at_the_end_of_a_long_row(device, rng):
    data, scales = near_bytes(rng, 8, 8192 + 64)
    scales[5, -1] = 150
    (b, y), x = weights(data, scales), rng.standard_normal((2, 8192 + 64)).astype(np.float16)
    found = qt.ops.gemm(device.put(x), device.put(b), out_dtype="float32")
    assert_product(device.get(found), x.astype(np.float64), y)


@pytest.mark.parametrize(("code", "is_redone"), [(0, False), (100, True), (255, True)])
def test_blocks_of_zeros(rng, code, is_redone):
    data, scales = near_bytes(rng, 40, 160)
    data[7], scales[7] = rng.choice([0, 0x08, 0x88], 80), code
    (b, y), x = weights(data, scales), rng.standard_normal((5, 160)).astype(np.float16)
    with qt.simulate("sm_90a"), qt.sim.profile() as launches:
        found = qt.ops.gemm(x, b, out_dtype="float32")
    np.testing.assert_allclose(found, x @ y.T, atol=1e-3)
    assert bool(launches[1].total.mmas) == is_redone


def test_a_row_has_the_same_bits_in_any_batch(device, rng):
    data, scales = near_bytes(rng, 3 * STRIP, 4160)
    scales[3, 9] = NEAR.stop
    b = device.put(weights(data, scales)[0])
    x = device.put(rng.standard_normal((70, 4160)).astype(np.float16))
    with qt.ops.batch_invariant():
        whole, one = (qt.ops.gemm(rows, b, out_dtype="float32") for rows in (x, x[7:8]))
    np.testing.assert_array_equal(device.get(one), device.get(whole)[7:8])


def test_a_quantised_result(device, rng):
    data, scales = near_bytes(rng, 96, 64)
    scales[:], scales[70] = 127, 133
    (b, y), x = weights(data, scales), rng.integers(-4, 5, (20, 64)).astype(np.float16)
    out = qt.empty_scaled((20, 96), "mxfp8", like=x)
    out.data[...], out.scales[...] = 0x7F, 0x7F
    out = qt.ops.gemm(device.put(x), device.put(b), out=device.put(out))
    expected = qt.quantize((x @ y.T).astype(np.float32), "mxfp8")
    np.testing.assert_array_equal(device.get(out.dequantize()), expected.dequantize())
    np.testing.assert_array_equal(device.get(out.scales), expected.scales)
