"""Schedules that fit a product's shape: narrow MMAs, any number of splits, and teams."""

import json
import re

import ml_dtypes
import numpy as np
import pytest
from gemm_kernels import product, run, wide_gemm
from reference import random_scaled

import quartile as qt
import quartile.language as tl


def operands(rng, M, N, K, dtype=np.float16, format="nvfp4"):
    """16-bit rows and scaled weights whose sums are exact, and their product."""
    x = rng.integers(-4, 5, (M, K)).astype(dtype)
    w, values = random_scaled(rng, (N, K), format, "blocked", exact=True)
    return (x, w), x.astype(np.float64) @ values.T


def check(device, rng, shape, tile, **options):
    inputs, wanted = operands(rng, *shape)
    found, compiled = run(device, wide_gemm, inputs, shape[:2], tile, **options)
    np.testing.assert_array_equal(found, wanted)
    return compiled


def mma_columns(compiled):
    return {int(n) for n in re.findall(r"wgmma\.mma_async\S*\.m64n(\d+)", compiled.asm["ptx"])}


@pytest.mark.parametrize(
    ("tokens", "weights"), [(24, 64), (40, 128), (72, 128), (104, 256), (176, 256), (248, 128)]
)
def test_mmas_and_loads_skip_the_padding(device, rng, tokens, weights):
    shape, tile = (2 * tokens - 3, weights + 20, 320), (tokens, weights, 128)
    compiled = check(device, rng, shape, tile)
    if compiled.target == "sm_90a":
        maps = json.loads(compiled.manifest)["tensor_maps"]
        assert [64, tokens] in [each["box"] for each in maps]
        assert mma_columns(compiled) == {tokens}
        assert not any("spill" in str(remark) for remark in compiled.remarks)


@pytest.mark.parametrize("tokens", [1, 2, 4])
def test_fewer_rows_than_an_mma_has_are_loaded_alone(device, rng, tokens):
    compiled = check(device, rng, (5, 128, 256), (tokens, 128, 128))
    assert [64, tokens] in [each["box"] for each in json.loads(compiled.manifest)["tensor_maps"]]


def test_warpgroups_that_divide_the_columns_keep_the_padding(device, rng):
    check(device, rng, (300, 64, 128), (136, 64, 64), swap_operands=True, num_warps=8)


@pytest.mark.parametrize("options", [{}, {"persistent": True}], ids=["once", "persistent"])
@pytest.mark.parametrize("splits", [3, 5, 6, 7])
@pytest.mark.parametrize("depth", [128, 1184])
def test_any_number_of_splits(device, rng, splits, depth, options):
    compiled = check(device, rng, (30, 200, depth), (24, 128, 128), split_k=splits, **options)
    assert json.loads(compiled.manifest)["cluster"] == [splits, 1, 1]


def test_three_splits_of_two_parts(device, rng):
    compiled = check(device, rng, (70, 300, 640), (64, 256, 128), split_k=3, num_ctas=2)
    assert json.loads(compiled.manifest)["cluster"] == [6, 1, 1]


@qt.jit
def adding_gemm(a, b, c, BM: tl.constexpr, BN: tl.constexpr, BK: tl.constexpr):
    m, n = tl.program_id(0) * BM, tl.program_id(1) * BN
    c.store((m, n), product(a, b, m, n, c.load((m, n), (BM, BN)), BK))


def test_an_update_in_place_takes_a_power_of_two_of_splits(device, rng):
    (x, w), wanted = operands(rng, 16, 128, 1024)
    start = rng.integers(-9, 9, wanted.shape).astype(np.float32)
    c = device.put(start.copy())
    arguments = qt.view(device.put(x)), device.put(w), qt.view(c)
    compiled = adding_gemm[1, 1](*arguments, 16, 128, 128, split_k=6)
    np.testing.assert_array_equal(device.get(c), start + wanted)
    assert json.loads(compiled.manifest)["cluster"] == [4, 1, 1]


@pytest.mark.parametrize(
    "options",
    [{}, {"split_k": 2}, {"persistent": True}, {"split_k": 3, "persistent": True}],
    ids=lambda options: "-".join(options) or "alone",
)
@pytest.mark.parametrize(("weights", "warps", "teams"), [(64, 8, 2), (64, 16, 4), (128, 16, 2)])
def test_spare_warpgroups_share_each_step(device, rng, weights, warps, teams, options):
    compiled = check(device, rng, (21, 300, 1120), (16, weights, 256), num_warps=warps, **options)
    if compiled.target == "sm_90a":
        assert any(f"{teams} teams" in str(remark) for remark in compiled.remarks)


@pytest.mark.parametrize("splits", [1, 3])
@pytest.mark.parametrize("dtype", [np.float16, ml_dtypes.bfloat16])
def test_ordered_sums_do_not_depend_on_the_tile(device, rng, dtype, splits):
    x = rng.standard_normal((20, 2080)).astype(dtype)
    w, values = random_scaled(rng, (130, 2080), "nvfp4", "blocked")
    options = {"ordered_sums": True, "split_k": splits}
    first, *others = (
        run(device, wide_gemm, (x, w), (20, 130), tile, num_warps=warps, **options)[0]
        for tile, warps in [((8, 64, 512), 16), ((24, 128, 256), None), ((128, 128, 64), None)]
    )
    wanted = x.astype(np.float64) @ values.T
    assert np.linalg.norm(first - wanted) < 1e-5 * np.linalg.norm(wanted)
    for other in others:
        np.testing.assert_array_equal(other, first)


@qt.jit
def gathering_gemm(a, b, picks, c, BM: tl.constexpr, BN: tl.constexpr, BK: tl.constexpr):
    m, n = tl.program_id(0) * BM, tl.program_id(1) * BN
    rows, acc = picks.load((m,), (BM,)), tl.zeros((BM, BN), tl.float32)
    for k in range(0, a.shape[1], BK):
        acc = tl.dot(a.gather((rows, k), BK), b.load((n, k), (BN, BK)).T, acc)
    c.store((m, n), acc)


def test_gathered_rows_skip_the_padding_too(device, rng):
    inputs, wanted = operands(rng, 50, 128, 256)
    picks = rng.integers(0, 50, 75).astype(np.int32)
    found, compiled = run(device, gathering_gemm, (*inputs, picks), (75, 128), (40, 128, 128))
    np.testing.assert_array_equal(found, wanted[picks])
    assert mma_columns(compiled) <= {40}


def check_packed(device, rng, shape, tile, dtype=np.float32, **options):
    (x, w), wanted = operands(rng, *shape)
    inputs = x, qt.pack(w, target="sm_90a")
    found, compiled = run(device, wide_gemm, inputs, shape[:2], tile, dtype=dtype, **options)
    np.testing.assert_array_equal(found, wanted.astype(dtype))
    return compiled


@pytest.mark.parametrize("dtype", [np.float32, ml_dtypes.bfloat16])
@pytest.mark.parametrize("tokens", [72, 128, 176, 200])
def test_tma_stores_only_the_used_rows(device, rng, tokens, dtype):
    compiled = check_packed(device, rng, (2 * tokens + 5, 272, 128), (tokens, 128, 64), dtype)
    if compiled.target == "sm_90a":
        assert any("'c' is stored by TMA" in remark for remark in compiled.remarks)


def test_small_tiles_of_packed_weights_get_teams(device, rng):
    compiled = check_packed(device, rng, (5, 200, 960), (8, 64, 512))
    if compiled.target == "sm_90a":
        assert any("4 teams" in remark for remark in compiled.remarks)
        assert "prefetch.tensor.3d" not in compiled.asm["ptx"]


@pytest.mark.parametrize(("splits", "residents"), [(1, 4), (3, 2), (2, 3)])
def test_splits_may_share_sms(device, rng, splits, residents):
    check_packed(device, rng, (5, 200, 960), (8, 64, 256), split_k=splits, residents=residents)


@pytest.mark.parametrize("programs", [30, 56, 72, 84, 160, 380])
def test_the_launcher_fills_the_sms_with_small_tiles(programs):
    with qt.simulate("sm_90a"):
        w = qt.pack(qt.quantize(np.ones((64, 8192), np.float32), "nvfp4"))
        x, c = (qt.view(np.empty((16, n), np.float16)) for n in (8192, 64))
        compiled = wide_gemm.warmup(x, w, c, 16, 64, 256, grid=(1, programs))
    ctas = programs * compiled.metadata.num_ctas
    assert ctas / (132 * qt.cdiv(ctas, 132)) > 0.8
