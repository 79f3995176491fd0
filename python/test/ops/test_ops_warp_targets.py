"""Every op of the library on every target of `mma.sync`, and its kernels for real layers."""

import ml_dtypes
import numpy as np
import pytest
from devices import Device
from ops_support import HALVES, PAIRS, assert_product, make
from warp_targets import DISTINCT, WARP_TARGETS, checking_launches

import quartile as qt


@pytest.fixture(params=WARP_TARGETS)
def simulated(request):
    with qt.simulate(request.param), checking_launches():
        yield Device(request.param)


def silu(x):
    return x * (0.5 + 0.5 * np.tanh(x / 2))


def test_dense_products(simulated, rng):
    (a, x), (b, y), (c, z) = (make(simulated, rng, (rows, 320)) for rows in (70, 48, 48))
    (v, u), (h, t) = make(simulated, rng, (1, 320)), make(simulated, rng, (9, 320), "bfloat16")
    wide = {"out_dtype": "float32"}
    assert_product(qt.ops.gemm(a, b, **wide), x, y)
    assert_product(qt.ops.gemm(h, qt.pack(b), **wide), t, y)
    assert_product(qt.ops.gemv(a, v, **wide), x, u)
    gated = qt.ops.dual_gemm_silu(a, b, c, **wide)
    np.testing.assert_allclose(gated, silu(x @ y.T) * (x @ z.T), rtol=1e-5, atol=1e-3)
    first, second = qt.ops.grouped_gemm([a, b], [c, a], **wide)
    assert_product(first, x, z)
    assert_product(second, y, x)


def test_experts(simulated, rng):
    (w13, up), (w2, down) = (make(simulated, rng, (3, 128, k), "mxfp4") for k in (128, 64))
    h, x = make(simulated, rng, (20, 128), "bfloat16")
    found = qt.ops.moe_gemm(h, qt.pack(w13), np.array([13, 0, 7], np.int32), out_dtype="float32")
    np.testing.assert_array_equal(found, np.vstack([x[:13] @ up[0].T, x[13:] @ up[2].T]))

    ids, shares = rng.integers(0, 3, (20, 2), np.int32), rng.random((20, 2), np.float32)
    found = qt.ops.moe(h, qt.pack(w13), qt.pack(w2), ids, shares).astype(np.float64)
    gate, linear = np.split(np.einsum("tkoi,ti->tko", up[ids], x), 2, axis=-1)
    expected = np.einsum("tkoi,tki,tk->to", down[ids], silu(gate) * linear, shares)
    assert np.linalg.norm(found - expected) < 1e-2 * np.linalg.norm(expected)


@pytest.mark.parametrize("format", ["nvfp4", "mxfp8"])
def test_norm_and_quantising(simulated, rng, format):
    # A mean square of one leaves the rows as they are.
    x = rng.choice([-1.0, 1.0], (5, 256)).astype(np.float16)
    weight = rng.standard_normal(256).astype(np.float16)
    found = qt.ops.rms_norm_quantize(x, weight, format, eps=0.0)
    expected = qt.quantize(x * weight, format, global_scale=found.global_scale)
    np.testing.assert_array_equal(found.dequantize(), expected.dequantize())


def unwritten(kind, *shape, packs=False):
    if kind in HALVES:
        return np.empty(shape, HALVES[kind])
    tensor = qt.empty_scaled(shape, kind, like=np.empty(0))
    if not packs:
        return tensor
    sample = qt.pack(qt.quantize(np.ones((16, shape[-1]), np.float32), kind))
    if sample.scale_layout == "blocked":
        return tensor
    scales = np.empty((*shape[:-2], shape[-2] // 16, *sample.scales.shape[1:]), np.uint8)
    return qt.ScaledTensor(tensor.data, scales, kind, scale_layout=sample.scale_layout)


@pytest.fixture
def compiling_only():
    """Real layers are too large to simulate."""
    with checking_launches(only_compiles=True):
        yield


def compile_dense(kinds, tokens, packs):
    for columns, depth in [(6144, 4096), (2880, 2880)]:
        x, w = unwritten(kinds[0], tokens, depth), unwritten(kinds[1], columns, depth, packs=packs)
        out = np.empty((tokens, columns), ml_dtypes.bfloat16)
        qt.ops.gemm(x, w, out=out)
        qt.ops.dual_gemm_silu(x, w, w, out=out)
        qt.ops.grouped_gemm([x, x], [w, w])


@pytest.mark.parametrize("target", DISTINCT)
@pytest.mark.parametrize(("kinds", "tokens"), [(("bfloat16", "nvfp4"), 16), (("nvfp4",) * 2, 4096)])
def test_usual_layers_assemble_cleanly(compiling_only, target, kinds, tokens):
    with qt.simulate(target):
        x, w = unwritten(kinds[0], tokens, 4096), unwritten(kinds[1], 6144, 4096, packs=True)
        qt.ops.gemm(x, w)


@pytest.mark.slow
@pytest.mark.parametrize("target", WARP_TARGETS)
@pytest.mark.parametrize("tokens", [1, 40, 4096])
@pytest.mark.parametrize("kinds", PAIRS, ids="-".join)
def test_dense_layers_assemble_cleanly(compiling_only, target, kinds, tokens):
    with qt.simulate(target):
        compile_dense(kinds, tokens, packs=False)
        if kinds[0] in HALVES and kinds[1].endswith("fp4"):
            compile_dense(kinds, tokens, packs=True)


@pytest.mark.slow
@pytest.mark.parametrize("target", WARP_TARGETS)
@pytest.mark.parametrize("tokens", [1, 128, 8192])
@pytest.mark.parametrize("model", [("nvfp4", 128, 2048, 768), ("mxfp4", 32, 2880, 2880)], ids=str)
def test_experts_assemble_cleanly(compiling_only, target, model, tokens):
    kind, experts, size, inner = model
    with qt.simulate(target):
        w13 = unwritten(kind, experts, 2 * inner, size, packs=True)
        w2 = unwritten(kind, experts, size, inner, packs=True)
        x = unwritten("bfloat16", tokens, size)
        ids, shares = np.zeros((tokens, 4), np.int32), np.zeros((tokens, 4), np.float32)
        qt.ops.moe(x, w13, w2, ids, shares)
        for rows in x, unwritten(kind, tokens, size):
            qt.ops.moe_gemm(rows, w13, np.zeros(experts, np.int32))
