"""The tiles that the cost model picks, held against what the compiler makes of them."""

import itertools
import re

import numpy as np
import pytest
from ops_support import HALVES, PAIRS

import fit_cost
import quartile as qt
from problems import layers, models, shapes
from quartile._native import cost
from quartile.ops import _dense, _kernels, _plans, _tiles
from quartile.ops._work import Extent, Work


def test_tiles_fill_the_gpu_before_they_grow():
    def tiles(rows, columns):
        tile = _tiles.choose(Work((Extent(1, rows, columns),), 4096, (4, 4)), "sm_90a", 132)
        return tile.rows * tile.columns // tile.parts, tile.copies * tile.parts * tile.splits

    assert tiles(8192, 8192)[0] == 128 * 256
    for rows, columns in [(16, 7168), (128, 4096), (7168, 128), (1000, 1000)]:
        assert 66 < tiles(rows, columns)[1] <= 132


def test_every_kind_of_work_has_a_tile(target):
    sides = (1, 40, 128, 1000, 33000)
    for rows, columns, a, b, weights, block in itertools.product(
        sides, sides, (4, 8, 16), (4, 8, 16), (1, 2), (1, 32)
    ):
        work = Work((Extent(1, rows, columns),), 2880, (a, *[b] * weights), block)
        assert _tiles.candidates(work, target, 132)
        assert _tiles.candidates(work._replace(allows_clusters=False), target, 1)
        if min(a, b) == 4 and target == "sm_90a":
            assert _tiles.candidates(work._replace(is_packed=True), target, 132)
        for splits in 1, 4:
            assert _tiles.candidates(work._replace(ordered_splits=splits), target, 132)
        if (a == 16) != (b == 16):
            assert _tiles.candidates(work._replace(has_partial_sums=True), target, 132)


def unwritten(kind, layout, *shape):
    if kind in HALVES:
        return np.empty(shape, HALVES[kind])
    return qt.empty_scaled(shape, kind, like=np.empty(0), scale_layout=layout, global_scale=1.0)


@pytest.mark.slow
@pytest.mark.parametrize("layout", ["blocked", "natural"])
@pytest.mark.parametrize("weights", [1, 2], ids=["gemm", "dual"])
@pytest.mark.parametrize("kinds", PAIRS, ids="-".join)
def test_the_largest_tiles_fit(target, kinds, weights, layout):
    """Problems that are too large to simulate are only compiled."""
    for M, N in [(8200, 8200), (100, 33000), (33000, 16), (1, 33000)]:
        a, b = unwritten(kinds[0], layout, M, 2880), unwritten(kinds[1], layout, N, 2880)
        c = np.empty((M, N), np.float16)
        if weights == 1:
            kernel, plan, inputs = _kernels.gemm, _dense._plan_gemm, (a, b, None)
        else:
            kernel, plan, inputs = _kernels.dual_gemm_silu, _dense._plan_dual, (a, b, b)
        tile = plan(*inputs, c, None).choose_tile()
        arguments = map(_plans.argument, (*inputs, c))
        assert kernel.warmup(*arguments, *tile.constants, **tile.options).asm["cubin"]


@pytest.mark.parametrize("tokens", [3, 40, 150, 700, 4100])
def test_tiles_of_packed_weights_fit_and_do_not_spill(tokens):
    with qt.simulate("sm_90a"):
        sample = qt.pack(qt.quantize(np.ones((16, 4096), np.float32), "nvfp4"))
        for columns in 1536, 9216, 27648:
            scales = np.empty((columns // 16, *sample.scales.shape[1:]), np.uint8)
            data = np.empty((columns, 2048), np.uint8)
            w = qt.ScaledTensor(data, scales, "nvfp4", scale_layout=sample.scale_layout)
            x, c = (np.empty((tokens, n), np.float16) for n in (4096, columns))
            tile = _dense._plan_gemm(x, w, None, c, None).choose_tile()
            arguments = map(_plans.argument, (x, w, None, c))
            kernel = _kernels.gemm.warmup(*arguments, *tile.constants, **tile.options)
            assert kernel.n_spills == 0 and not any("has room for" in r for r in kernel.remarks)


@pytest.mark.parametrize("tokens", [17, 40, 100, 200, 330])
def test_tiles_fit_the_tokens_on_hopper(tokens):
    tile = _tiles.choose(Work((Extent(1, tokens, 16896),), 4096, (16, 4)), "sm_90a", 132)
    assert -tokens % tile.rows < 16 * -(-tokens // tile.rows)


def test_every_candidate_fills_the_rows_of_an_mma(target):
    least = 16 if cost.TARGETS[target].multiplies_by_warps else 64 if target == "sm_90a" else 128
    sides = (2, 20, 64, 100, 5000)
    for rows, columns, bits in itertools.product(sides, sides, [(4, 4), (16, 4), (16, 16, 16)]):
        for tile in _tiles.candidates(Work((Extent(1, rows, columns),), 4096, bits), target, 132):
            is_full = max(tile.rows, tile.columns) // tile.parts >= least
            assert is_full or tile.rows >= rows or tile.columns >= columns


def test_the_manual_gives_the_error_of_the_built_constants():
    page = (fit_cost.RECORDED[0].parents[3] / "docs" / "reference" / "performance.md").read_text(
        encoding="utf-8"
    )
    found = [
        re.findall(r"[\d.]+%", row)
        for row in re.findall(r"(?m)^.*\| (?:Fitted|Held out) \|.*", page)
    ]
    errors = [
        fit_cost.judge(products, cost.Constants())
        for path in fit_cost.RECORDED
        for products in fit_cost.load(path).values()
    ]
    assert found == [[f"{x:.1%}" for x in (rms, each.mean(), each.max())] for rms, each in errors]


def test_mixed_products_are_fitted_on_shapes_of_their_own():
    fitted, held_out = (
        {weight[1:3] for weights in sets.values() for weight in weights}
        for sets in (layers.MIXED_FITTED, layers.MIXED_HELD_OUT)
    )
    assert not fitted & (held_out | {(each.columns, each.depth) for each in models.DENSE})


def test_long_packed_weights_fill_the_sms_at_any_shape():
    shares = []
    for columns, depth in itertools.product(range(2048, 30000, 1408), (13824, 28672)):
        work = Work((Extent(1, 16, columns),), depth, (16, 4), is_packed=True)
        tile = _tiles.choose(work, "sm_90a", 132)
        ctas = tile.copies * tile.splits
        shares.append(ctas / (132 * qt.cdiv(ctas, 132)))
    assert min(shares) > 0.7 and np.mean(shares) > 0.85


def test_the_model_is_fitted_and_judged_on_shapes_of_their_own():
    fitted, held_out = (
        {weight[1:3] for weights in sets.values() for weight in weights}
        for sets in (layers.FITTED, layers.HELD_OUT)
    )
    benchmark = {each[1:] for each in [*shapes.GEMM, *shapes.DUAL, *shapes.GROUPED]}
    benchmark |= {(4096, 4096), (8192, 8192), (1024, 7168)}
    assert not fitted & held_out and not benchmark & (fitted | held_out)
