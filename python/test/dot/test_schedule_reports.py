"""What a schedule leaves in the PTX, the counters and `explain()`."""

import json
import re

import numpy as np
import pytest
from gemm_kernels import product, run, wide_gemm
from nvfp4_gemm import gemm
from reference import random_scaled

import quartile as qt
import quartile.language as tl


def profile(rng, shape, tile, kernel=wide_gemm, **options):
    """The counters and the compiled kernel of one launch, whose result is checked."""
    (a, x), (b, y) = (random_scaled(rng, (rows, shape[2]), exact=True) for rows in shape[:2])
    c = np.full(shape[:2], np.nan, np.float32)
    grid = qt.cdiv(shape[0], tile[0]), qt.cdiv(shape[1], tile[1])
    with qt.sim.profile() as launches:
        compiled = kernel[grid](a, b, qt.view(c), *tile, **options)
    np.testing.assert_array_equal(c, x @ y.T)
    return launches[0].total, compiled


def test_two_ctas_fetch_a_shared_tile_once(target, rng):
    alone, _ = profile(rng, (256, 128, 1024), (128, 128, 256))
    shared, compiled = profile(rng, (256, 128, 1024), (256, 128, 256), num_ctas=2)
    assert shared.global_read_bytes / alone.global_read_bytes == pytest.approx(3 / 4, abs=0.1)
    assert "multicast::cluster" in compiled.asm["ptx"]


def test_a_tile_of_192_does_no_work_on_its_padding(rng):
    with qt.simulate("sm_100a"):
        counts, compiled = profile(rng, (128, 768, 512), (128, 192, 256))
    assert sum(counts.flops.values()) == 2 * 128 * 768 * 512
    assert "threads" not in "\n".join(compiled.remarks)


@pytest.mark.parametrize("family", ["sm_100f", "sm_103a"])
@pytest.mark.parametrize("options", [{}, {"num_ctas": 2, "persistent": True}], ids=str)
def test_the_other_blackwell_targets(rng, family, options):
    with qt.simulate(family):
        _, compiled = profile(rng, (300, 256, 512), (256, 128, 256), **options)
    assert f".target {family}" in compiled.asm["ptx"] and "block_scale" in compiled.asm["ptx"]
    assert compiled.n_spills == 0


@pytest.mark.parametrize(
    ("option", "form"), [("eviction_hints", "L2::cache_hint"), ("dependent_launch", "griddep")]
)
def test_the_start_is_short_unless_told_otherwise(target, rng, option, form):
    def ptx(**options):
        return profile(rng, (128, 256, 512), (128, 128, 256), **options)[1].asm["ptx"]

    assert form in ptx() and "prefetch.tensormap" in ptx()
    assert form not in ptx(**{option: False})


@pytest.mark.parametrize("tile", [(16, 128, 256), (128, 64, 256), (256, 256, 128)], ids=str)
@pytest.mark.parametrize("swap", [False, True])
def test_operands_are_swapped_on_request(target, rng, tile, swap):
    _, compiled = profile(rng, (300, 264, 512), tile, swap_operands=swap)
    found = re.search(r"(?:wgmma over|tcgen05.mma) \d+x(\d+)x", compiled.explain())
    assert tile[0] == tile[1] or int(found[1]) == tile[0 if swap else 1]


def test_a_vector_may_be_sent_to_the_tensor_cores(target, rng):
    def ptx(**options):
        return profile(rng, (200, 1, 1024), (64, 1, 256), **options)[1].asm["ptx"]

    assert "mma" not in ptx() and "mma" in ptx(vector_dots=False)


@qt.jit
def hinted_gemm(a, b, c, POLICY: tl.constexpr):
    acc = tl.zeros((128, 128), tl.float32)
    for k in range(0, a.shape[1], 128):
        x = a.load((0, k), (128, 128), eviction_policy=POLICY)
        acc = tl.dot(x, b.load((0, k), (128, 128)).T, acc)
    c.store((0, 0), acc)


@pytest.mark.parametrize("is_scaled", [False, True])
def test_a_load_names_its_eviction_policy(target, rng, is_scaled):
    tensor, x = random_scaled(rng, (128, 256), exact=True)
    a = tensor if is_scaled else qt.view(x.astype(np.float16))
    texts = []
    for policy in ("", "evict_first", "evict_last"):
        c = np.full((128, 128), np.nan, np.float32)
        texts.append(hinted_gemm[(1,)](a, a, qt.view(c), policy).asm["ptx"])
        np.testing.assert_array_equal(c, x @ x.T)
    assert ["L2::cache_hint" in text for text in texts] == [False, True, True]
    assert texts[1] != texts[2]


def test_explain(rng, capsys):
    with qt.simulate("sm_100a"):
        _, compiled = profile(rng, (256, 256, 1024), (256, 256, 256), persistent=True)
    text = compiled.explain()
    assert capsys.readouterr().out == text + "\n"
    for part in (
        "a CTA pair",
        "mma         1 warp",
        "[a; a.scales; b; b.scales], depth 4 in shared memory: load (tma) -> mma (mma)",
        "b.scales (256x16xf8E4M3FN), 4 slots",
        "tensor memory: 496 of 512 columns",
        "4 x tcgen05.mma 256x256x64",
        f"{compiled.n_regs} a thread at launch, 0 words spilled",
    ):
        assert part in text


@pytest.mark.parametrize("tile", [(128, 256, 128), (256, 128, 128), (64, 256, 256)], ids=str)
def test_ptxas_leaves_wgmma_in_flight(rng, tile):
    inputs = [random_scaled(rng, (256, 512))[0] for _ in range(2)]
    with qt.simulate("sm_90a"):
        compiled = gemm.warmup(*inputs, qt.view(np.empty((256, 256), np.float16)), *tile)
    assert "Performance Loss" not in compiled.assemble().report


@qt.jit
def own_split(a, b, c, BM: tl.constexpr, BN: tl.constexpr, BK: tl.constexpr, split_k, persistent):
    acc = product(a, b, 0, 0, tl.zeros((BM, BN), tl.float32), BK)
    c.store((0, 0), acc * split_k + persistent)


def test_a_parameter_hides_the_option_of_its_name(device, rng):
    (a, x), (b, y) = (random_scaled(rng, (128, 256), exact=True) for _ in range(2))
    found, compiled = run(device, own_split, (a, b), (128, 128), split_k=3, persistent=5)
    np.testing.assert_array_equal(found, x @ y.T * 3 + 5)
    assert json.loads(compiled.manifest)["cluster"] == [1, 1, 1]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"split_k": 9}, "split_k must be from 1 to 8, not 9"),
        ({"split_k": 8, "num_ctas": 2}, "1 to 4, not 8"),
        ({"persistent": 1}, "persistent must be True or False"),
    ],
)
def test_bad_options_are_named(target, rng, options, message):
    with pytest.raises(qt.Error, match=message):
        profile(rng, (128, 128, 256), (128, 128, 256), **options)


def test_each_launch_of_a_chain_sees_the_one_before(device, rng):
    """With dependent launch, each starts while its predecessor still writes its operand."""
    size, links = 256, 24 if device.name == "gpu" else 3
    order = rng.permutation(size)
    shuffle = device.put(np.eye(size, dtype=np.float16)[order])
    values = rng.integers(-99, 99, (4 * size, size)).astype(np.float16)
    source, result = device.put(values.copy()), device.put(np.full_like(values, np.nan))
    for _ in range(links):
        arguments = map(qt.view, (source, shuffle, result))
        compiled = gemm[(8, 2)](*arguments, 128, 128, 64)
        source, result, values = result, source, values[:, order]
    assert json.loads(compiled.manifest)["dependent_launch"]
    np.testing.assert_array_equal(device.get(source), values)


@pytest.mark.parametrize("dtype", [np.float16, np.float32])
@pytest.mark.parametrize(("tile", "splits"), [((128, 256, 128), 4), ((128, 64, 256), 2)])
def test_split_sums_are_exchanged_without_bank_conflicts(target, rng, dtype, tile, splits):
    (a, x), (b, y) = (random_scaled(rng, (rows, 1024), exact=True) for rows in tile[:2])
    c = np.full(tile[:2], np.nan, dtype)
    kernel = gemm if dtype is np.float16 else wide_gemm
    with qt.sim.profile() as launches:
        kernel[1, 1](a, b, qt.view(c), *tile, split_k=splits)
    np.testing.assert_array_equal(c, (x @ y.T).astype(dtype))
    conflicts = launches[0].conflicts_by_line
    assert not [line for line in conflicts if "shared::cluster" in line or "st.shared" in line]


def test_hopper_pipelines_natural_scales_whose_rows_tma_cannot_reach():
    weights = qt.quantize(np.ones((128, 2880), np.float32), "nvfp4", scale_layout="natural")
    x, out = np.ones((16, 2880), np.float16), np.full((16, 128), np.nan, np.float16)
    with qt.simulate("sm_90a"):
        compiled = gemm[1, 1](qt.view(x), weights, qt.view(out), 16, 128, 256, split_k=1)
    assert any("pipelined with cp.async" in remark for remark in compiled.remarks)
    assert '"b, staged"' not in compiled.asm["tilegpu"]
    assert (out == 2880).all()


@qt.jit
def from_descriptors(left, right, c):
    tiles = [tl.make_tensor_descriptor(p, [64, 64], [64, 1], [64, 64]) for p in (left, right)]
    c.store((0, 0), tl.dot(tiles[0].load([0, 0]), tiles[1].load([0, 0])))


def test_a_descriptor_goes_by_the_name_of_its_pointer(target):
    x, c = np.zeros((64, 64), np.float16), np.zeros((64, 64), np.float32)
    assert "[left; right]" in from_descriptors.warmup(x, x, qt.view(c)).explain()
