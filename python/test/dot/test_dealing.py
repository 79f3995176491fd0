"""Stream-K and launch control change which CTA runs what, and never a result."""

import json
from concurrent.futures import ThreadPoolExecutor

import ml_dtypes
import numpy as np
import pytest
from devices import Device
from gemm_kernels import product, wide_gemm
from launching import AsView, launch, poisoned, small_integers
from test_schedules import check

import quartile as qt
import quartile.language as tl

STREAM, CONTROL, PAIR = {"stream_k": True}, {"launch_control": True}, {"num_ctas": 2}
HALVES = (np.float16,) * 2


@pytest.mark.parametrize(
    ("shape", "tile", "options", "kinds"),
    [
        ((261, 203, 608), (128, 128, 128), {}, None),
        ((5, 7, 32), (128, 128, 256), {}, None),
        ((600, 500, 1280), (256, 256, 256), PAIR, None),
        ((600, 400, 512), (256, 192, 128), PAIR, None),
        ((100, 90, 448), (128, 96, 64), {}, HALVES),
        ((300, 260, 448), (128, 128, 64), {"warp_specialize": False}, HALVES),
        ((40, 300, 1024), (16, 64, 256), {}, (ml_dtypes.bfloat16, ("nvfp4", "blocked"))),
        # These have more programs than a GPU has SMs: under two waves, and over two.
        ((1700, 900, 192), (128, 64, 64), {}, HALVES),
        ((2100, 2500, 320), (128, 128, 64), {}, HALVES),
        ((2600, 2300, 256), (256, 256, 64), PAIR, None),
    ],
)
def test_stream_k_keeps_the_result(device, rng, shape, tile, options, kinds):
    compiled = check(device, rng, shape, tile, STREAM | options, *[kinds] * bool(kinds))
    assert "stream-K" in compiled.explain()
    assert json.loads(compiled.manifest)["version"] == 3


@pytest.mark.parametrize("target", ["sm_80", "sm_120a"])
def test_stream_k_needs_no_clusters_or_roles(rng, target):
    a, b, c = small_integers(rng, (200, 320)), small_integers(rng, (130, 320)), poisoned((200, 130))
    with qt.simulate(target):
        compiled = wide_gemm[4, 3](*map(qt.view, (a, b, c)), 64, 64, 32, **STREAM)
    assert "stream-K" in compiled.explain()
    np.testing.assert_array_equal(c, a.astype(float) @ b.T.astype(float))


@pytest.mark.parametrize("options", [STREAM, CONTROL])
def test_a_kernel_that_steps_down_says_that_it_drops_them(rng, options):
    a, b, c = small_integers(rng, (128, 512)), small_integers(rng, (256, 512)), poisoned((128, 256))
    with qt.simulate("sm_80"):
        compiled = wide_gemm[1, 1](*map(qt.view, (a, b, c)), 128, 256, 256, **options)
    assert any("does not apply: the kernel is not persistent" in each for each in compiled.remarks)
    np.testing.assert_array_equal(c, a.astype(float) @ b.T.astype(float))


@qt.jit
def fused(a, b, bias, c, peaks, marks, depths):
    """Each row of tiles has its own depth, and the epilogue is not linear."""
    m, n = tl.program_id(0) * 128, tl.program_id(1) * 128
    tl.store(marks + tl.program_id(0) * tl.num_programs(1) + tl.program_id(1), m + n)
    acc = tl.zeros((128, 128), tl.float32) + bias.load((n,), (128,))[None, :]
    for k in range(0, tl.load(depths + tl.program_id(0)), 64):
        acc = tl.dot(a.load((m, k), (128, 64)), b.load((n, k), (128, 64)).T, acc)
    c.store((m, n), tl.maximum(acc, 0))
    peaks.store((m, tl.program_id(1)), tl.max(acc, 1)[:, None])


def test_only_whole_sums_reach_the_epilogue(device, rng):
    a, b = small_integers(rng, (384, 512)), small_integers(rng, (256, 512))
    bias, depths = small_integers(rng, 256, np.float32), np.array([512, 0, 64], np.int32)
    c, peaks, marks = poisoned((384, 256)), poisoned((384, 2)), poisoned((3, 2), np.int32)
    views = map(AsView, (a, b, bias, c, peaks))
    assert "stream-K" in launch(device, fused, (3, 2), *views, marks, depths, **STREAM).explain()
    sums = (a * (np.arange(512) < depths.repeat(128)[:, None])).astype(float) @ b.T + bias
    np.testing.assert_array_equal(c, np.maximum(sums, 0))
    np.testing.assert_array_equal(peaks, sums.reshape(384, 2, 128).max(2))
    np.testing.assert_array_equal(marks, np.add.outer([0, 128, 256], [0, 128]))


@qt.jit
def unsuited(a, b, c, HOW: tl.constexpr):
    m = tl.program_id(0) * 128
    acc = product(a, b, m, 0, tl.zeros((128, 64), tl.float32), 64)
    if HOW == "in place":
        acc += c.load((m, 0), (128, 64))
    if HOW != "branch" or tl.max(acc) > -1e9:
        c.store((m, 0), acc)


@pytest.mark.parametrize(
    ("how", "options", "reason"),
    [
        ("in place", {}, "load what it stores"),
        ("branch", {}, "a branch"),
        ("plain", {"split_k": 2}, "split within a cluster"),
        ("plain", {"ordered_sums": True}, "ordered"),
        ("plain", {"persistent": False}, "not persistent"),
    ],
)
def test_a_remark_says_why_stream_k_does_not_apply(device, rng, how, options, reason):
    a, b = small_integers(rng, (384, 256)), small_integers(rng, (64, 256))
    c = np.zeros((384, 64), np.float32)
    compiled = launch(device, unsuited, (3,), *map(AsView, (a, b, c)), how, **STREAM, **options)
    assert any("stream-K does not apply" in each and reason in each for each in compiled.remarks)
    np.testing.assert_array_equal(c, a.astype(float) @ b.T.astype(float))


def test_relayed_sums_do_not_race(target, rng):
    a, b, c = small_integers(rng, (384, 448)), small_integers(rng, (128, 448)), poisoned((384, 128))
    with qt.simulate(target, global_races=True), qt.sim.sample(1):
        wide_gemm[3, 1](*map(qt.view, (a, b, c)), 128, 128, 64, **STREAM)
    np.testing.assert_array_equal(c, a.astype(float) @ b.T.astype(float))


@pytest.mark.gpu
def test_stream_k_runs_on_many_streams_and_in_graphs():
    torch = pytest.importorskip("torch")
    a = torch.randint(-4, 5, (4, 1500, 2048), device="cuda").half()
    c = torch.empty(4, 1500, 1500, device="cuda")
    expected = (a.double() @ a.double().mT).float()

    def multiply(index):
        operands = map(qt.view, (a[index], a[index], c[index]))
        wide_gemm[12, 12](*operands, 128, 128, 64, **STREAM)

    def multiply_aside():
        with torch.cuda.stream(streams[3]):
            multiply(3)

    graphs, streams = [torch.cuda.CUDAGraph() for _ in "ab"], [torch.cuda.Stream() for _ in c]
    for index, graph in enumerate(graphs):
        with torch.cuda.graph(graph), ThreadPoolExecutor(1) as other_thread:
            multiply(index)
            other_thread.submit(multiply_aside).result()
    for _ in range(20):
        c.fill_(torch.nan)
        torch.cuda.synchronize()
        for index, stream in [*enumerate(streams)] * 3:
            with torch.cuda.stream(stream):
                graphs[index].replay() if index < len(graphs) else multiply(index)
        torch.cuda.synchronize()
        assert torch.equal(c, expected)


@pytest.mark.parametrize(
    ("shape", "tile", "options"),
    [
        ((700, 500, 256), (128, 128, 128), {}),
        ((900, 1100, 256), (128, 256, 128), {}),
        ((900, 1100, 512), (256, 256, 256), PAIR),
        ((1100, 600, 256), (512, 256, 128), {"num_ctas": 4}),
        ((600, 300, 512), (256, 64, 128), PAIR | {"split_k": 2}),
        ((600, 300, 256), (128, 64, 128), {"warp_specialize": False}),
        ((5, 7, 32), (128, 128, 128), {}),
    ],
)
@pytest.mark.parametrize("seed", [0, 1])
def test_launch_control_keeps_the_result(rng, shape, tile, options, seed):
    with qt.simulate("sm_100a", seed=seed):
        compiled = check(Device("sm_100a"), rng, shape, tile, CONTROL | options)
    assert "clusterlaunchcontrol.try_cancel" in compiled.asm["ptx"] and not compiled.n_spills


def test_launch_control_runs_each_program_once(device):
    @qt.jit
    def count(counts):
        place = (tl.program_id(0) * 11 + tl.program_id(1)) * 3 + tl.program_id(2)
        tl.atomic_add(counts + place, tl.num_programs(0))

    counts = np.zeros((19, 11, 3), np.int32)
    compiled = launch(device, count, counts.shape, counts, **CONTROL)
    assert (counts == 19).all()
    has_it = compiled.target.startswith("sm_10")
    assert ("launch control" in compiled.explain()) == has_it
    assert any("the target lacks it" in each for each in compiled.remarks) != has_it
