"""The schedules that the compiler derives from attention's plain loop."""

import re

import numpy as np
import pytest
from attention import attention
from launching import AsView, disassemble, innermost_loops, launch, poisoned, small_integers
from reference import random_scaled

import quartile as qt
import quartile.language as tl


def explain_example(target, size):
    arrays = [qt.view(np.zeros((2, 256, size), np.float16)) for _ in range(4)]
    with qt.simulate(target):
        compiled = attention.warmup(*arrays, 0.125, CAUSAL=True, D=size, grid=(2, 2))
    assert not compiled.n_spills and not compiled._serializes_products
    return compiled.explain() + compiled.asm["ptx"]


@pytest.mark.parametrize(
    ("target", "size", "phrases"),
    [
        ("sm_90a", 128, ["take turns", "128x128x128 of f16, 1 trip ahead", "if a factor is not 1"]),
        ("sm_90a", 80, ["128x128x16 of f16, 1 trip ahead", "m64n80k16"]),
        ("sm_90a", 64, ["256 threads a CTA", "2 CTAs share an SM"]),
        ("sm_100a", 128, ["of f16, 1 trip ahead", "updated in place", "if a factor is not 1"]),
    ],
)
def test_the_example_gets_its_schedule(target, size, phrases):
    report = explain_example(target, size)
    assert [each for each in phrases if each not in report] == []


@pytest.mark.parametrize("causal", [False, True])
def test_the_example_follows_a_peak_that_keeps_rising(device, rng, causal):
    """Some warps rescale on each trip, and others only on the first."""
    q, k, v = rng.standard_normal((3, 1, 400, 128)).astype(np.float16)
    q[0, :, 0], k[0, :, 0] = 8 * (np.arange(400) % 64 < 3), np.arange(400) / 8
    out = poisoned(q.shape)
    launch(device, attention, (4, 1), *map(AsView, (q, k, v, out)), 0.125, causal, 128)
    weights = np.exp(q.astype(float) @ k.astype(float).mT * 0.125)
    weights = np.tril(weights) if causal else weights
    np.testing.assert_allclose(out, weights / weights.sum(2, keepdims=True) @ v, atol=2e-3)


@qt.jit
def eager_attention(q, k, v, out, lse, BM: tl.constexpr, BN: tl.constexpr, D: tl.constexpr):
    """The peak follows every score, so the sums are rescaled often."""
    m = tl.program_id(0) * BM
    queries, sums = q.load((m, 0), (BM, D)), tl.zeros((BM, D), tl.float32)
    peak, total = tl.full((BM,), -1e30, tl.float32), tl.zeros((BM,), tl.float32)
    for n in range(0, k.shape[0], BN):
        scores = tl.dot(queries, k.load((n, 0), (BN, D)).T) * 0.25
        new_peak = tl.maximum(peak, tl.max(scores, 1))
        weights, decay = tl.exp2(scores - new_peak[:, None]), tl.exp2(peak - new_peak)
        total, peak = total * decay + tl.sum(weights, 1), new_peak
        sums = tl.dot(weights.to(q.dtype), v.load((n, 0), (BN, D)), sums * decay[:, None])
    out.store((m, 0), sums / total[:, None])
    lse.store((m,), peak + tl.log2(total))


@pytest.mark.parametrize(
    ("tile", "options"),
    [
        ((128, 128, 128), {}),
        ((256, 64, 128), {}),
        ((256, 64, 64), {}),
        ((128, 64, 128), {"persistent": True}),
        ((128, 64, 64), {"num_warps": 4, "async_stores": False, "launch_control": True}),
    ],
)
def test_blackwell_rescales_in_a_role_of_its_own(rng, tile, options):
    q, k, v = rng.standard_normal((3, 512, tile[2])).astype(np.float16)
    q[:, 0], k[:, 0] = 4 * (np.arange(512) % 64 < 3), np.arange(512) / 16
    out, lse = poisoned(q.shape, np.float16), poisoned(512)
    with qt.simulate("sm_100a"):
        arrays = map(qt.view, (q, k, v, out, lse))
        compiled = eager_attention[512 // tile[0],](*arrays, *tile, **options)
    assert re.search(r"rescale +4 warps", compiled.explain()) and not compiled.n_spills
    weights = np.exp2(q.astype(float) @ k.astype(float).T * 0.25)
    np.testing.assert_allclose(out, weights / weights.sum(1, keepdims=True) @ v, atol=4e-3)
    np.testing.assert_allclose(lse, np.log2(weights.sum(1)), atol=1e-4)


@qt.jit
def across_blocks(p, v, out, M: tl.constexpr, D: tl.constexpr):
    sums = tl.full((M, D), 1, tl.float32)
    for n in range(0, v.shape[0], 64):
        sums = tl.dot(p.load((0, n), (M, 64)), v.load((n, 0), (64, D)).dequantize(p.dtype), sums)
    out.store((0, 0), sums)


@pytest.mark.parametrize(
    ("format", "rows", "size"), [("nvfp4", 8, 128), ("mxfp4", 16, 64), ("nvfp4", 128, 128)]
)
def test_a_factor_that_is_dequantised_across_its_blocks(device, rng, format, rows, size):
    p, out = small_integers(rng, (rows, 150)), poisoned((rows, size))
    v, values = random_scaled(rng, (150, size), format, "natural", exact=True)
    launch(device, across_blocks, (1,), AsView(p), v, AsView(out), rows, size)
    np.testing.assert_array_equal(out, 1 + p @ values)


def test_such_a_factor_is_read_by_transposing_loads(rng, tmp_path):
    p, (v, _) = small_integers(rng, (8, 128)), random_scaled(rng, (128, 128))
    with qt.simulate("sm_90a"):
        compiled = across_blocks.warmup(
            qt.view(p), v, qt.view(p.copy()), 8, 128, num_warps=4, grid=(1,)
        )
    (loop,) = innermost_loops(disassemble(compiled, tmp_path), "HGMMA")
    assert any("LDSM.16.MT88" in each for each in loop) and len(loop) < 5 * 64


@pytest.mark.parametrize("gain", [-1, -7, -15])
def test_a_constant_global_scale_rounds_once(device, rng, gain):
    @qt.jit
    def kernel(x, out, FACTOR: tl.constexpr):
        tile = x.load((0, 0), (32, 128))
        out.store(
            (0, 0), tl.scaled(tile.values, tile.scales, "nvfp4", FACTOR).dequantize(out.dtype)
        )

    scales = np.arange(256, dtype=np.uint8).reshape(32, 8)
    x = qt.ScaledTensor(rng.integers(0, 256, (32, 64), np.uint8), scales, "nvfp4")
    out = poisoned((32, 128), np.float16)
    launch(device, kernel, (1,), x, AsView(out), 2.0**gain)
    np.testing.assert_array_equal(out, (x.dequantize() * 2.0**gain).astype(np.float16))
