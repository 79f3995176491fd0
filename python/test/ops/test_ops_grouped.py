"""`grouped_gemm` and `moe_gemm`."""

import json
import re

import numpy as np
import pytest
from ops_support import Framed, make
from reference import random_scaled

import quartile as qt
import quartile.language as tl
from quartile._runtime.compiled import CompiledKernel


def test_groups_of_differing_and_empty_extents(device, rng):
    shapes = [(0, 40, 64), (70, 33, 464), (5, 0, 32), (9, 17, 0), (1, 140, 96), (130, 8, 320)]
    a = [make(device, rng, (M, K), global_scale=2.0**-M if M < 9 else None) for M, _, K in shapes]
    by_row = (2.0 ** rng.integers(-2, 2, (140, 1))).astype(np.float32)
    b = [
        make(device, rng, (N, K), layout="natural", global_scale=by_row[: N if N % 2 else 1])
        for _, N, K in shapes
    ]
    c = [Framed(device, shape[:2]) for shape in shapes]
    qt.ops.grouped_gemm([t for t, _ in a], [t for t, _ in b], out=[each.array for each in c])
    for (_, x), (_, y), each in zip(a, b, c, strict=True):
        np.testing.assert_array_equal(each.read(), x @ y.T)


def test_groups_may_share_an_operand(device, rng):
    a, x = make(device, rng, (20, 64), "bfloat16")
    b, y = zip(*(make(device, rng, (N, 64), "mxfp4") for N in (24, 72)), strict=True)
    for found, each in zip(qt.ops.grouped_gemm([a, a], b, out_dtype="float32"), y, strict=True):
        np.testing.assert_array_equal(device.get(found), x @ each.T)


def test_no_groups():
    assert qt.ops.grouped_gemm([], []) == []


def by_expert(x, y, counts):
    expected, start = np.zeros((len(x), y.shape[1])), 0
    for weights, count in zip(y, np.maximum(counts, 0).tolist(), strict=True):
        expected[start : start + count] = x[start : start + count] @ weights.T
        start += count
    return expected


@pytest.mark.parametrize(
    ("kinds", "dtype"), [(("nvfp4", "nvfp4"), np.int32), (("bfloat16", "mxfp4"), np.int64)], ids=str
)
def test_experts(device, rng, kinds, dtype):
    by_expert_scale = np.array([1, 2, 0.5, 4, 0.25], np.float32).reshape(5, 1, 1)
    a, x = make(device, rng, (150, 96), kinds[0])
    b, y = make(device, rng, (5, 40, 96), kinds[1], global_scale=by_expert_scale)
    most = np.iinfo(dtype).max
    for counts in [
        (30, 30, 30, 30, 30),
        (0, 131, 0, 1, 18),
        (1, 1, 1, 1, 1),
        (0, 0, 0, 0, 0),
        (64, -7, most, most, 3),
    ]:
        c = Framed(device, (150, 40))
        qt.ops.moe_gemm(a, b, device.put(np.array(counts, dtype)), out=c.array)
        np.testing.assert_array_equal(c.read(), by_expert(x, y, counts))


@pytest.mark.parametrize("experts", [100, 128, 300])
def test_many_experts_with_packed_weights(device, rng, experts):
    a, x = make(device, rng, (90, 64), "bfloat16")
    b, y = make(device, rng, (experts, 32, 64), "nvfp4", "natural")
    counts = np.bincount([*rng.integers(0, experts, 45), *[77] * 41], minlength=experts)
    c = Framed(device, (90, 32))
    qt.ops.moe_gemm(a, qt.pack(b, target="sm_90a"), device.put(counts), out=c.array)
    np.testing.assert_array_equal(c.read(), by_expert(x, y, counts))


@pytest.mark.parametrize(("experts", "rows"), [(130, 4400), (600, 300)])
@pytest.mark.parametrize("share", [0.8, 1.3])
def test_counts_are_listed_some_experts_at_a_time(device, rng, experts, rows, share):
    """One list has no rows at all, and the counts end before or after the rows do."""
    a, x = make(device, rng, (rows, 64), "bfloat16")
    b, y = make(device, rng, (experts, 16, 64), "nvfp4", "natural")
    busy = [3, 17, 63, experts - 2, experts - 1]
    counts = np.bincount(rng.choice(busy, int(share * rows)), minlength=experts)
    c = Framed(device, (rows, 16))
    qt.ops.moe_gemm(a, qt.pack(b, target="sm_90a"), device.put(counts), out=c.array)
    np.testing.assert_array_equal(c.read(), by_expert(x, y, counts))


@pytest.mark.parametrize(("experts", "mean"), [(128, 8), (256, 128), (512, 1), (512, 80)])
def test_many_experts_cause_no_spills(rng, monkeypatch, experts, mean):
    compiled = []

    def compile_only(kernel, grid):
        return lambda *arguments, **options: compiled.append(kernel.warmup(*arguments, **options))

    monkeypatch.setattr(qt.JITFunction, "__getitem__", compile_only)
    b, _ = random_scaled(rng, (experts, 16, 64))
    with qt.simulate("sm_90a"):
        x, counts = np.empty((experts * mean, 64), np.float16), np.full(experts, mean)
        qt.ops.moe_gemm(x, qt.pack(b), counts)
    assert [each.n_spills for each in compiled] == [0]


@pytest.mark.parametrize("mean", [1, 3, 12, 30, 70, 130, 200])
def test_each_height_of_tile_for_packed_weights(device, rng, mean):
    counts = np.array([mean // 3, 0, 3 * mean - mean // 3 - mean // 2, mean // 2 + mean])
    a, x = make(device, rng, (4 * mean, 128), "bfloat16")
    b, y = make(device, rng, (4, 48, 128), "mxfp4", "natural")
    c = Framed(device, (4 * mean, 48))
    qt.ops.moe_gemm(a, qt.pack(b, target="sm_90a"), device.put(counts), out=c.array)
    np.testing.assert_array_equal(c.read(), by_expert(x, y, counts))


def test_the_tallest_tiles(device, rng):
    a, x = make(device, rng, (2150, 2048), "bfloat16")
    b, y = make(device, rng, (2, 16, 2048), "nvfp4", "natural")
    counts, c = np.array([150, 256 + 100]), Framed(device, (2150, 16))
    qt.ops.moe_gemm(a, qt.pack(b, target="sm_90a"), device.put(counts), out=c.array)
    np.testing.assert_array_equal(c.read(), by_expert(x, y, counts))


@pytest.mark.parametrize("is_short", [False, True])
def test_one_height_is_taken_where_ptxas_is_short_of_registers(rng, monkeypatch, is_short):
    launched = []
    kernel = qt.ops._expert_kernels.moe_gemm

    class Watched:
        warmup = kernel.warmup

        def __getitem__(self, grid):
            return lambda *arguments, **options: launched.append(
                kernel[grid](*arguments, **options)
            )

    monkeypatch.setattr(qt.ops._expert_kernels, "moe_gemm", Watched())
    monkeypatch.setattr(CompiledKernel, "_serializes_products", is_short)
    x = rng.integers(-4, 5, (60, 64)).astype(np.float16)
    (b, y), counts = random_scaled(rng, (2, 32, 64), exact=True), np.array([55, 5])
    with qt.simulate("sm_90a"):
        found = qt.ops.moe_gemm(x, qt.pack(b), counts, out_dtype="float32")
    np.testing.assert_array_equal(found, by_expert(x, y, counts))
    heights = set(re.findall(r"m64n(\d+)k16", launched[0].asm["ptx"]))
    assert len(heights) == (1 if is_short else 2)
    # Nor may the search for a program's tile make `ptxas` wait after each `wgmma`.
    assert "serialized" not in launched[0].assemble().report


def test_a_nan_stays_with_its_expert_and_its_row(device, rng):
    x, y = (rng.integers(-4, 5, shape).astype(np.float16) for shape in [(12, 64), (3, 16, 64)])
    x[[4, 11]], y[2] = np.nan, np.nan
    counts = np.array([5, 3, 2], np.int32)
    found = qt.ops.moe_gemm(*map(device.put, (x, y, counts)))
    np.testing.assert_array_equal(device.get(found), by_expert(x, y, counts))


@qt.jit(do_not_specialize=["index"])
def picking(a_list, b, c, index):
    product = tl.dot(a_list[index].load((0, 0), (64, 64)), b.load((0, 0), (64, 64)).T)
    c.store((0, 0), product)


@pytest.mark.parametrize(("length", "by_tma"), [(32, True), (33, False)])
def test_an_entry_of_a_list_is_loaded_by_tma_while_the_maps_fit(device, rng, length, by_tma):
    a, x = zip(*(make(device, rng, (30 + i, 64), "float16") for i in range(length)), strict=True)
    b, y = make(device, rng, (64, 64), "float16")
    for index in (0, 17, length - 1):
        c = Framed(device, (64, 64))
        views = list(map(qt.view, a)), qt.view(b), qt.view(c.array)
        compiled = picking[(1,)](*views, index, async_stores=False)
        np.testing.assert_array_equal(c.read(), np.pad(x[index] @ y.T, ((0, 34 - index), (0, 0))))
    if device.target.startswith("sm_8"):
        return  # It has no TMA.
    assert any("too many views" in remark for remark in compiled.remarks) != by_tma
    assert len(json.loads(compiled.manifest)["tensor_maps"]) == 1 + by_tma * length


def test_experts_write_one_scaled_tensor_between_them(device, rng):
    (a, x), (b, y) = make(device, rng, (150, 64)), make(device, rng, (3, 48, 64))
    counts = np.array([70, 0, 75], np.int32)
    expected = qt.quantize(by_expert(x, y, counts), "nvfp4", global_scale=1.0)
    out = qt.empty_scaled((150, 48), "nvfp4", like=x)
    out.data[...], out.scales[...] = 0x7F, 0x7F
    out = qt.ops.moe_gemm(a, b, device.put(counts), out=device.put(out))
    np.testing.assert_array_equal(device.get(out.dequantize()), expected.dequantize())
    np.testing.assert_array_equal(device.get(out.scales), expected.scales)
