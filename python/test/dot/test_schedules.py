"""Pairs, multicast, persistence and split-K change how a GEMM runs, and never its result."""

import json

import ml_dtypes
import numpy as np
import pytest
from devices import Device
from gemm_kernels import run, wide_gemm
from nvfp4_gemm import gemm
from reference import random_scaled

import quartile as qt

PAIR, SPLIT, LOOP = {"num_ctas": 2}, {"split_k": 4}, {"persistent": True}
SCHEDULES = {
    "pair": ((256, 256, 256), PAIR),
    "narrow pair": ((256, 16, 256), PAIR),
    "swapped pair": ((64, 256, 256), PAIR),
    "multicast": ((128, 128, 256), PAIR),
    "persistent": ((128, 128, 128), LOOP),
    "persistent pair": ((256, 256, 256), PAIR | LOOP),
    "persistent multicast": ((128, 128, 128), PAIR | LOOP),
    "split in two": ((128, 256, 256), {"split_k": 2}),
    "split in eight": ((16, 128, 128), {"split_k": 8}),
    "split pair": ((256, 128, 256), PAIR | SPLIT),
    "split multicast": ((128, 128, 128), PAIR | SPLIT),
    "persistent split": ((128, 64, 128), SPLIT | LOOP),
    "all of them": ((256, 64, 128), PAIR | SPLIT | LOOP),
    "pair without roles": ((256, 128, 128), PAIR | {"warp_specialize": False}),
    "split without roles": ((128, 64, 128), SPLIT | {"warp_specialize": False}),
}
SHAPES = {"whole": (512, 256, 1280), "ragged": (261, 203, 608), "one short tile": (5, 7, 32)}


def operand(rng, shape, kind):
    """A factor whose products are exact, and its values."""
    if isinstance(kind, tuple):
        return random_scaled(rng, shape, *kind, exact=True)
    values = rng.integers(-4, 5, shape).astype(kind)
    return values, values.astype(np.float64)


def check(device, rng, shape, tile, options, kinds=(("nvfp4", "blocked"),) * 2):
    (a, a_values), (b, b_values) = (
        operand(rng, (rows, shape[2]), kind) for rows, kind in zip(shape, kinds, strict=False)
    )
    found, compiled = run(device, wide_gemm, (a, b), shape[:2], tile, **options)
    np.testing.assert_array_equal(found, a_values @ b_values.T)
    return compiled


def assert_follows(compiled, options):
    manifest = json.loads(compiled.manifest)
    assert manifest["cluster"] == [options.get("num_ctas", 1) * options.get("split_k", 1), 1, 1]
    assert manifest["persistent"] == options.get("persistent", False)


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("schedule", SCHEDULES)
def test_schedules_keep_the_result(device, rng, schedule, shape):
    tile, options = SCHEDULES[schedule]
    compiled = check(device, rng, SHAPES[shape], tile, options)
    assert_follows(compiled, options)
    if compiled.target != "sm_90a":
        assert ("cta_group::2" in compiled.asm["ptx"]) == ("pair" in schedule or "all" in schedule)


KINDS = {
    "natural scales": (("nvfp4", "natural"),) * 2,
    "mxfp4": (("mxfp4", "blocked"),) * 2,
    "float16": (np.float16,) * 2,
    "float16 by nvfp4": (np.float16, ("nvfp4", "blocked")),
    "mxfp4 by bfloat16": (("mxfp4", "natural"), ml_dtypes.bfloat16),
}


@pytest.mark.parametrize("depth", [512, 464], ids=["aligned", "beyond TMA"])
@pytest.mark.parametrize("kinds", KINDS)
def test_every_kind_of_factor_joins_in(device, rng, kinds, depth):
    depth += 16 * (depth % 32 and "mx" in kinds and 1)
    options = PAIR | LOOP | {"split_k": 2}
    compiled = check(device, rng, (300, 100, depth), (256, 64, 128), options, KINDS[kinds])
    assert_follows(compiled, options)


MANY_TILES = {
    "plain": ((128, 64, 64), LOOP, (1700, 1700)),
    "overlapped": ((128, 256, 64), LOOP, (2900, 3400)),
    "overlapped pair": ((256, 256, 64), PAIR | LOOP, (2900, 3400)),
    "multicast": ((128, 64, 64), PAIR | LOOP, (1300, 1100)),
    "split": ((128, 64, 64), SPLIT | LOOP, (1000, 700)),
}


@pytest.mark.parametrize("name", MANY_TILES)
def test_each_cta_takes_several_tiles(device, rng, name):
    tile, options, shape = MANY_TILES[name]
    assert_follows(check(device, rng, (*shape, 128), tile, options), options)


@pytest.mark.parametrize("seed", range(1, 4))
@pytest.mark.parametrize("schedule", ["persistent pair", "split pair", "persistent multicast"])
def test_any_order_of_warps_will_do(device, rng, schedule, seed):
    if device.name == "gpu":
        pytest.skip("only the simulator has seeds")
    with qt.simulate(device.name, seed=seed):
        check(device, rng, (512, 256, 1536), *SCHEDULES[schedule])


def test_a_split_sum_is_the_same_in_every_run(device, rng):
    inputs = [random_scaled(rng, (128, 4096))[0] for _ in range(2)]

    def launch():
        return run(device, wide_gemm, inputs, (128, 128), split_k=8)[0]

    first = launch()
    if device.name == "gpu":
        np.testing.assert_array_equal(launch(), first)
    else:
        with qt.simulate(device.name, seed=1):
            np.testing.assert_array_equal(launch(), first)


@pytest.mark.parametrize("options", [{}, PAIR, SPLIT, LOOP], ids=str)
@pytest.mark.parametrize("shape", [(256, 768, 512), (200, 500, 352)], ids=["whole", "ragged"])
@pytest.mark.parametrize("tile", [(128, 192, 256), (192, 64, 128), (96, 160, 128)], ids=str)
def test_tiles_need_not_be_powers_of_two(device, rng, tile, shape, options):
    check(device, rng, shape, tile, options)


def compile_for(rng, shape, tile, **options):
    a, b = (random_scaled(rng, (rows, shape[2]))[0] for rows in shape[:2])
    grid = (qt.cdiv(shape[0], tile[0]), qt.cdiv(shape[1], tile[1]))
    c = qt.view(np.empty(shape[:2], np.float16))
    return gemm.warmup(a, b, c, *tile, grid=grid, **options)


@pytest.mark.parametrize(
    ("shape", "tile", "expected"),
    [
        ((1024, 1024, 512), (128, 128, 256), {}),
        ((2048, 2048, 512), (128, 128, 256), LOOP),
        ((128, 7168, 2048), (128, 128, 256), {"split_k": 2}),
        ((128, 1024, 8192), (128, 128, 256), {"split_k": 8}),
        ((512, 512, 512), (256, 256, 256), PAIR),
        ((4096, 4096, 512), (256, 256, 256), PAIR | LOOP),
    ],
    ids=str,
)
def test_the_grid_chooses_the_schedule(target, rng, shape, tile, expected):
    assert_follows(compile_for(rng, shape, tile), expected)
    fixed = compile_for(rng, shape, tile, persistent=False, split_k=1)
    assert_follows(fixed, {"num_ctas": expected.get("num_ctas", 1)})


@pytest.mark.gpu
@pytest.mark.parametrize("options", [LOOP, PAIR | LOOP], ids=["alone", "multicast"])
def test_tma_never_overtakes_reads_that_queue_behind_an_epilogue(rng, options):
    import torch

    (a, a_values), (b, b_values) = (operand(rng, (4096, 4096), ("nvfp4", "blocked")) for _ in "ab")
    inputs = [Device("gpu").put(each) for each in (a, b)]
    left, right = (torch.from_numpy(each).cuda() for each in (a_values, b_values))
    expected = (left @ right.T).half()
    tile = (128 * options.get("num_ctas", 1), 128, 128)
    for _ in range(200):
        found = torch.full_like(expected, torch.nan)
        gemm[4096 // tile[0], 32](*inputs, qt.view(found), *tile, **options)
        assert torch.equal(found, expected)
