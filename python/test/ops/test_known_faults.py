"""Inputs that have broken other FP4 systems.

Operands of ones make a wrong result easy to read, but cannot show a fault of
layout. So most cases run twice: on ones, and on random codes and scales.
"""

import os
import subprocess
import sys

import ml_dtypes
import numpy as np
import pytest
import reference
from ops_support import HALVES, Framed, make
from reference import BLOCK

import quartile as qt
import quartile.language as tl
from quartile import _frontend

ONE = {"nvfp4": 0x38, "mxfp4": 127, "mxfp8": 127}


def uniform(rows, depth, format="nvfp4", *, value=None, scale=None):
    """A tensor with natural scales, in which every byte of each is the same: by default 1."""
    value = value or (0x38 if format == "mxfp8" else 0x22)
    data = np.full((rows, depth if format == "mxfp8" else depth // 2), value, np.uint8)
    scales = np.full((rows, depth // BLOCK[format]), ONE[format] if scale is None else scale, "u1")
    return qt.ScaledTensor(data, scales, format)


def ones_then_random(device, rng, M, N, K, kinds=("nvfp4", "nvfp4"), layout="blocked"):
    """Two pairs of operands, each with its product. Padding is NaN."""

    def ones(rows, kind):
        if kind in HALVES:
            return device.put(np.ones((rows, K), HALVES[kind]))
        tensor = uniform(rows, K, kind)
        scales = reference.blocked(tensor.scales) if layout == "blocked" else tensor.scales
        return device.put(qt.ScaledTensor(tensor.data, scales, kind, scale_layout=layout))

    yield ones(M, kinds[0]), ones(N, kinds[1]), np.full((M, N), K)
    (a, x), (b, y) = (make(device, rng, (n, K), kinds[i], layout) for i, n in enumerate((M, N)))
    yield a, b, x @ y.T


def product(device, a, b):
    c = Framed(device, (a.shape[0], b.shape[0]))
    qt.ops.gemm(a, b, out=c.array)
    return c.read()


def check_gemm(device, *arguments, **options):
    for a, b, expected in ones_then_random(device, *arguments, **options):
        np.testing.assert_array_equal(product(device, a, b), expected)


@pytest.mark.parametrize("N", [8, 128])
@pytest.mark.parametrize("M", [1, 16, 64, 129])
def test_tiles_under_128_rows(device, rng, M, N):
    check_gemm(device, rng, M, N, 128)


def test_depth_shorter_than_one_mma(device, rng):
    check_gemm(device, rng, 16, 32, 32, ("mxfp4", "mxfp4"))


@pytest.mark.parametrize("format", ["mxfp4", "nvfp4"])
def test_16_bit_activations_show_the_nibble_order(device, rng, format):
    check_gemm(device, rng, 64, 64, 64, ("float16", format))


def test_fp4_packed_along_the_rows_is_refused():
    packed_along_n = np.full((64, 64), 0x42, np.uint8).T
    with pytest.raises(qt.LaunchError, match="packed along M or N"):
        qt.ScaledTensor(packed_along_n, np.full((64, 8), 0x38, np.uint8), "nvfp4")


def test_scale_type_and_block_size(device):
    ones = uniform(128, 64, "mxfp4")
    for dtype in (np.uint8, ml_dtypes.float8_e8m0fnu):
        a = device.put(qt.ScaledTensor(ones.data, ones.scales.view(dtype), "mxfp4"))
        assert (product(device, a, a) == 64).all()
    with pytest.raises(qt.LaunchError, match=r"shape \(128, 2\)"):
        qt.ScaledTensor(ones.data, np.full((128, 3), 127, np.uint8), "mxfp4")


@qt.jit
def persistent(a, b, extra, c, BK: tl.constexpr):
    across = tl.cdiv(c.shape[1], 128)
    for tile in range(tl.program_id(0), tl.cdiv(c.shape[0], 128) * across, tl.num_programs(0)):
        m, n = tile // across * 128, tile % across * 128
        acc, total = tl.zeros((128, 128), tl.float32), 0.0
        for k in range(0, a.shape[1], BK):
            acc = tl.dot(a.load((m, k), (128, BK)), b.load((n, k), (128, BK)).T, acc)
            if extra is not None:
                total += tl.load(extra + k // BK)
        c.store((m, n), acc + total)


@pytest.mark.parametrize("num_ctas", [1, 2])
def test_one_program_reuses_its_accumulator(device, num_ctas):
    M, N, K = 1024, 512, 512
    a, b = uniform(M, K), uniform(N, K)
    a.scales[...] += (np.arange(M, dtype=np.uint16)[:, None] // 256 * 8).astype(np.uint8)
    a, b = (device.put(each.with_scale_layout("blocked")) for each in (a, b))
    c = Framed(device, (M, N))
    persistent[(1,)](a, b, None, qt.view(c.array), 256, num_ctas=num_ctas)
    assert (c.read() == 512 * 2 ** (np.arange(M)[:, None] // 256)).all()


@pytest.mark.parametrize("num_ctas", [1, 2])
@pytest.mark.parametrize("seed", range(3))
def test_accumulators_are_reused_under_any_timing(target, rng, seed, num_ctas):
    (a, x), (b, y) = (reference.random_scaled(rng, (n, 512), exact=True) for n in (384, 256))
    c = np.full((384, 256), np.nan, np.float32)
    with qt.simulate(target, seed=seed + 1):
        persistent[(1,)](a, b, None, qt.view(c), 256, num_ctas=num_ctas)
    np.testing.assert_array_equal(c, x @ y.T)


@pytest.mark.parametrize("K", [256, 512, 1024, 1280])
def test_short_and_ragged_loops_end(device, rng, K):
    extra = np.arange(K // 256, dtype=np.float32)
    for M in (250, 252):
        for a, b, expected in ones_then_random(device, rng, M, 256, K):
            c = Framed(device, (M, 256))
            persistent[(2,)](a, b, device.put(extra), qt.view(c.array), 256, num_stages=4)
            np.testing.assert_array_equal(c.read(), expected + extra.sum())


@pytest.mark.parametrize("K", [96, 2880])
def test_a_tail_reads_no_scales_out_of_bounds(device, rng, K):
    for a, b, expected in ones_then_random(
        device, rng, 16, 128, K, ("bfloat16", "mxfp4"), "natural"
    ):
        before_nans = np.full((129, 96), 0xFF, np.uint8)
        before_nans[:128, : K // 32] = device.get(b.scales)
        b = qt.ScaledTensor(b.data, device.put(before_nans)[:128, : K // 32], "mxfp4")
        np.testing.assert_array_equal(product(device, a, b), expected)

        c = Framed(device, (16, 128))
        persistent[(1,)](qt.view(a), b, None, qt.view(c.array), BK=128)
        np.testing.assert_array_equal(c.read(), expected)


def test_padding_rows_of_blocked_scales(device):
    ones = uniform(3, 64)
    scales = reference.blocked(ones.scales, padding=0x7F)
    a = device.put(qt.ScaledTensor(ones.data, scales, "nvfp4", scale_layout="blocked"))
    b = device.put(uniform(128, 64).with_scale_layout("blocked"))
    assert (product(device, a, b) == 64).all()

    qt.quantize(device.put(np.full((3, 64), 6, np.float32)), "nvfp4", global_scale=1.0, out=a)
    np.testing.assert_array_equal(device.get(a.scales), reference.blocked(ones.scales, padding=0))


def test_awkward_shard_sizes(device, rng):
    check_gemm(device, rng, 5, 464, 464, layout="natural")
    with pytest.raises(qt.LaunchError, match="block size 16"):
        uniform(5, 24)


def test_the_ends_of_e8m0(device):
    def result(a, b):
        (value,) = np.unique(product(device, device.put(a), device.put(b)))
        return value

    def halves(value):
        return np.full((16, 128), value, ml_dtypes.bfloat16)

    assert result(halves(2.0**112), uniform(16, 128, "mxfp8", value=0x78, scale=0)) == 1
    assert result(halves(1), uniform(16, 128, "mxfp8", scale=134)) == 128 * 128
    assert np.isnan(result(halves(1), uniform(16, 128, "mxfp8", scale=255)))
    assert result(uniform(16, 32, "mxfp4", scale=0), uniform(16, 32, "mxfp4", scale=254)) == 32


@pytest.mark.parametrize("M", [1, 64])
@pytest.mark.parametrize("kind", ["nvfp4", *HALVES])
def test_every_e4m3_scale_is_exact_in_a_product(device, rng, kind, M):
    """Row n of the weights has scale n, so no sum mixes magnitudes."""
    data = rng.integers(0, 256, (128, 64), np.uint8)
    scales = np.arange(128, dtype=np.uint8)[:, None].repeat(8, 1)
    b = device.put(qt.ScaledTensor(data, scales, "nvfp4").with_scale_layout("blocked"))
    if kind in HALVES:
        x = rng.integers(-2, 3, (M, 128)).astype(np.float64)
        a = x.astype(HALVES[kind])
    else:
        ends = np.resize(np.array([0x01, 0x7E], np.uint8), (M, 1)).repeat(8, 1)
        a = qt.ScaledTensor(rng.integers(0, 256, (M, 64), np.uint8), ends, "nvfp4")
        x = reference.decode(a.data, ends, "nvfp4")
    expected = x @ reference.decode(data, scales, "nvfp4").T
    assert np.isnan(expected[:, 0x7F]).all()
    np.testing.assert_array_equal(product(device, device.put(a), b), expected)


def test_zero_blocks_and_overflowing_scales(device):
    def round_trip(values, **options):
        x = device.put(np.array([values], np.float32))
        tensor = qt.quantize(x, "nvfp4", scale_layout="natural", **options)
        return device.get(tensor.scales)[0], device.get(tensor.dequantize())[0]

    for values in ([0] * 16 + [0.001] * 16, [0] * 32):
        scales, back = round_trip(values)
        assert (scales & 0x7F != 0x7F).all()
        np.testing.assert_allclose(back, values, rtol=1e-6)
    scales, back = round_trip([6000] * 16, global_scale=1.0)
    assert scales == 0x7E and (back == 2688).all()


def test_the_quantiser_breaks_ties_to_even(device):
    x = np.zeros((2, 16), np.float32)
    x[:, :8] = [[6, 0, 0.24, 0.25, 0.75, 0.99, 1.2, 1.3], [0.25, 0.75, 1.25, 1.75, 2.5, 3.5, 5, 6]]
    data = device.get(qt.quantize(device.put(x), "nvfp4", global_scale=1.0).data)
    assert [row[:4].tobytes().hex() for row in data] == ["07002232", "20426476"]


def test_global_scales_of_checkpoints_reach_the_product(device, tmp_path):
    torch = pytest.importorskip("torch")
    save_file = pytest.importorskip("safetensors.torch").save_file
    ones = uniform(128, 64)
    tensors = {}
    for layer, values, name, scale in [
        ("times", "weight", "weight_scale_2", 0.25),
        ("over_2", "weight_packed", "weight_global_scale", [2.0]),
        ("over_4", "weight_packed", "weight_global_scale", [4.0]),
    ]:
        tensors[f"{layer}.{values}"] = torch.tensor(ones.data)
        tensors[f"{layer}.weight_scale"] = torch.tensor(ones.scales).view(torch.float8_e4m3fn)
        tensors[f"{layer}.{name}"] = torch.tensor(scale)
    for name in ("weight_packed", "weight_scale"):
        tensors[f"both.{name}"] = torch.cat([tensors[f"over_4.{name}"].view(torch.uint8)] * 2)
    tensors["both.weight_scale"] = tensors["both.weight_scale"].view(torch.float8_e4m3fn)
    tensors["both.weight_global_scale"] = torch.tensor([4.0])
    save_file(tensors, tmp_path / "model.safetensors")
    layers = qt.load_safetensors(tmp_path)

    x = device.put(np.ones((16, 64), np.float16))
    for name in ("times", "over_4", "both"):
        assert (product(device, x, device.put(layers[name])) == 16).all()

    parts = [layers["over_2"], layers["over_4"]]
    fused = qt.ScaledTensor(
        np.vstack([each.data for each in parts]),
        np.vstack([each.scales for each in parts]),
        "nvfp4",
        global_scale=np.vstack([np.full((128, 1), each.global_scale, "f4") for each in parts]),
    )
    assert (product(device, x, device.put(fused)) == np.repeat([32, 16], 128)).all()


@qt.jit
def two_accumulators(a, b1, b2, c, BN: tl.constexpr):
    first, second = tl.zeros((128, BN), tl.float32), tl.zeros((128, BN), tl.float32)
    n = tl.program_id(0) * BN
    for k in range(0, a.shape[1], 128):
        x = a.load((0, k), (128, 128))
        first = tl.dot(x, b1.load((n, k), (BN, 128)).T, first)
        second = tl.dot(x, b2.load((n, k), (BN, 128)).T, second)
    c.store((0, n), first + second)


def test_tensor_memory_runs_out():
    a, b1, b2 = (uniform(rows, 256).with_scale_layout("blocked") for rows in (128, 256, 256))
    c = np.full((128, 256), np.nan, np.float32)
    configs = [qt.Config({"BN": BN}, num_ctas=1) for BN in (256, 128)]
    tuned = qt.autotune(configs, key=[])(two_accumulators)
    with qt.simulate("sm_100a"):
        with pytest.raises(qt.OutOfResources, match=r"(?s)tensor memory:.* 256 +accumulator"):
            two_accumulators.warmup(a, b1, b2, qt.view(c), 256, num_ctas=1)
        tuned[lambda arguments: (256 // arguments["BN"],)](a, b1, b2, qt.view(c))
        assert (c == 512).all()
        # Left to itself, the compiler makes it fit, on a pair.
        c[...] = np.nan
        assert two_accumulators[(1,)](a, b1, b2, qt.view(c), 256).metadata.num_ctas == 2
        assert (c == 512).all()


@qt.jit
def pointer_matmul(a, b, c, M, N, K, TILE: tl.constexpr, BK: tl.constexpr):
    rows = tl.program_id(0) * TILE + tl.arange(0, TILE)
    columns = tl.program_id(1) * TILE + tl.arange(0, TILE)
    along = tl.arange(0, BK)
    left = a + (rows % M)[:, None] * K + along[None, :]
    right = b + along[:, None] * N + (columns % N)[None, :]
    acc = tl.zeros((TILE, TILE), tl.float32)
    for k in range(0, K, BK):
        x = tl.load(left, mask=along[None, :] < K - k, other=0.0)
        y = tl.load(right, mask=along[:, None] < K - k, other=0.0)
        acc = tl.dot(x, y, acc)
        left, right = left + BK, right + BK * N
    inside = (rows[:, None] < M) & (columns[None, :] < N)
    tl.store(c + rows[:, None] * N + columns[None, :], acc, mask=inside)


@pytest.mark.parametrize("roles", [True, False])
def test_ordinary_pointer_code_is_specialised(device, rng, roles):
    for x, y in (np.ones((2, 512, 512), "f4"), rng.integers(-4, 5, (2, 512, 512)).astype("f4")):
        a, b = (device.put(each.astype(np.float16)) for each in (x, y))
        c = device.put(np.full((512, 512), np.nan, np.float32))
        pointer_matmul[4, 4](a, b, c, 512, 512, 512, 128, 64, warp_specialize=roles)
        np.testing.assert_array_equal(device.get(c), x @ y)


def run_untuned_and_tuned(may_compile):
    """The work of one process."""
    if not may_compile:
        _frontend.compile_ir = None
    a, b = (uniform(rows, 7168).with_scale_layout("blocked") for rows in (256, 1024))
    c = np.full((2, 256, 1024), np.nan, np.float32)

    def time_once(launch, quantiles):
        assert may_compile
        return 1.0

    configs = [qt.Config({"BK": depth}) for depth in (256, 128)]
    tuned = qt.autotune(configs, key=["a", "b"], do_bench=time_once)(persistent)
    with qt.simulate("sm_100a"):
        qt.ops.gemm(a, b, out=c[0])
        tuned[(16,)](a, b, None, qt.view(c[1]))
    assert (c == 7168).all()


def test_a_second_process_neither_compiles_nor_tunes(tmp_path):
    settings = {"PYTHONPATH": os.pathsep.join(sys.path), "QUARTILE_CACHE_DIR": str(tmp_path)}
    for is_first in (True, False):
        script = f"import {__name__} as faults; faults.run_untuned_and_tuned({is_first})"
        subprocess.run([sys.executable, "-c", script], env=os.environ | settings, check=True)
