"""The block-scaled GEMM, from Python to results."""

import itertools
import os
import shutil
import subprocess

import numpy as np
import pytest
from gemm_kernels import product, run, wide_gemm
from launching import disassemble
from nvfp4_gemm import gemm
from reference import random_scaled, relative_error

import quartile as qt
import quartile.language as tl

TILES = [
    tile
    for tile in itertools.product((128, 256), (64, 128, 256), (64, 128, 256))
    if tile[:2] != (256, 256)
]
SHAPES = [(1, 1, 32), (129, 8, 96), (200, 333, 320), (256, 128, 1280), (128, 7168, 2048)]


def operands(rng, M, N, K, **settings):
    a, a_values = random_scaled(rng, (M, K), **settings)
    b, b_values = random_scaled(rng, (N, K), **settings)
    return (a, b), a_values @ b_values.T


def compile_gemm(rng, shape, tile, **options):
    inputs, _ = operands(rng, *shape)
    c = qt.view(np.empty(shape[:2], np.float16))
    return gemm.warmup(*inputs, c, *tile, grid=(1,), **options)


@pytest.mark.parametrize("shape", SHAPES, ids=str)
def test_power_of_two_scales_are_exact(device, rng, shape):
    inputs, expected = operands(rng, *shape, exact=True)
    found, _ = run(device, wide_gemm, inputs, shape[:2])
    np.testing.assert_array_equal(found, expected)


@pytest.mark.parametrize("shape", SHAPES, ids=str)
def test_any_scales(device, rng, shape):
    inputs, expected = operands(rng, *shape)
    found, _ = run(device, gemm, inputs, shape[:2], dtype=np.float16)
    assert relative_error(found, expected) < 1e-3


@pytest.mark.gpu
@pytest.mark.parametrize("device", ["gpu"], indirect=True)
@pytest.mark.parametrize("shape", [(128, 7168, 16384), (4096, 4096, 4096)], ids=str)
def test_large(device, rng, shape):
    inputs, expected = operands(rng, *shape)
    found, _ = run(device, gemm, inputs, shape[:2], dtype=np.float16)
    assert relative_error(found, expected) < 1e-3


@pytest.mark.parametrize("shape", [(256, 256, 768), (261, 203, 608)], ids=["whole", "ragged"])
@pytest.mark.parametrize("tile", TILES, ids=str)
def test_every_tile_is_right_and_spills_nothing(device, rng, tile, shape):
    inputs, expected = operands(rng, *shape, exact=True)
    found, compiled = run(device, gemm, inputs, shape[:2], tile, dtype=np.float16)
    np.testing.assert_array_equal(found, expected.astype(np.float16))
    assert compiled.n_spills == 0


def test_a_tile_that_does_not_fit_is_itemised(target, rng):
    with pytest.raises(qt.OutOfResources) as raised:
        compile_gemm(rng, (256, 256, 256), (256, 256, 256), num_ctas=1)
    for part in ("registers:", "shared memory:", "tensor memory:", "accumulator (256x256xf32)"):
        assert part in str(raised.value)
    assert "a (256x256xf4E2M1FN)" in str(raised.value)


def test_padding_stays_out_of_rows_past_the_operands(device, rng):
    inputs, expected = operands(rng, 3, 70, 96, exact=True)
    found, _ = run(device, wide_gemm, inputs, (128, 128))
    np.testing.assert_array_equal(found, np.pad(expected, ((0, 125), (0, 58))))


def test_global_scales(device, rng):
    by_row = rng.uniform(0.5, 2, (130, 1)).astype(np.float32)
    a, a_values = random_scaled(rng, (130, 512), global_scale=by_row)
    b, b_values = random_scaled(rng, (72, 512), global_scale=0.37)
    found, _ = run(device, gemm, (a, b), (130, 72), dtype=np.float16)
    assert relative_error(found, a_values @ b_values.T) < 1e-3


@pytest.mark.parametrize(
    "options",
    [{"warp_specialize": False}, {"num_warps": 4}, {"num_warps": 16}, {"num_stages": 20}],
    ids=str,
)
def test_options_keep_the_result(device, rng, options):
    inputs, expected = operands(rng, 150, 140, 800, exact=True)
    found, _ = run(device, wide_gemm, inputs, (150, 140), **options)
    np.testing.assert_array_equal(found, expected)


@qt.jit
def shifted_gemm(a, b, c, BM: tl.constexpr, BN: tl.constexpr, BK: tl.constexpr):
    c.store((0, 0), product(a, b, c.shape[0] - 91, -5, tl.zeros((BM, BN), tl.float32), BK))


def test_row_offsets_are_free(device, rng):
    inputs, expected = operands(rng, 200, 100, 320, exact=True)
    found, _ = run(device, shifted_gemm, inputs, (128, 128))
    np.testing.assert_array_equal(found, np.pad(expected[37:165], ((0, 0), (5, 23))))


@qt.jit
def dequantizing_gemm(a, b, c, BM: tl.constexpr, BN: tl.constexpr, BK: tl.constexpr):
    acc = tl.zeros((BM, BN), tl.float32)
    for k in range(0, a.shape[1], BK):
        x, y = a.load((0, k), (BM, BK)), b.load((0, k), (BN, BK))
        acc += tl.dot(x.dequantize(tl.float16), y.dequantize(tl.float16).T)
    c.store((0, 0), acc)


def test_a_dot_of_dequantised_tiles_is_block_scaled(target, rng):
    inputs, expected = operands(rng, 128, 128, 512, exact=True)
    found = np.full((128, 128), np.nan, np.float32)
    compiled = dequantizing_gemm[(1,)](*inputs, qt.view(found), 128, 128, 256)
    np.testing.assert_array_equal(found, expected)
    assert ("kind::mxf4nvf4.block_scale" in compiled.asm["ptx"]) == (target == "sm_100a")


def test_remarks_name_the_instruction_and_what_was_missed(rng):
    def remarks(kernel, rows, depth=256, **settings):
        inputs, _ = operands(rng, rows, 128, depth, **settings)
        output = qt.view(np.empty((rows, 128), np.float32))
        with qt.simulate("sm_100a"):
            return "\n".join(kernel.warmup(*inputs, output, 128, 128, 256, grid=(1,)).remarks)

    assert "tcgen05.mma with block scales" in remarks(wide_gemm, 128)
    assert "threads rearrange" not in remarks(wide_gemm, 100)
    assert "threads rearrange the scales of 'a.scales'" in remarks(wide_gemm, 128, depth=288)
    assert "after threads decode it" in remarks(dequantizing_gemm, 128, global_scale=0.3)


def tool(name):
    path = shutil.which(name)
    assert path, f"{name} is not on PATH"
    return path


def test_sass_uses_the_tensor_core_and_tma(target, rng, tmp_path):
    sass = disassemble(compile_gemm(rng, (128, 128, 256), (128, 128, 256)), tmp_path)
    for opcode in {"sm_100a": ["UTCOMMA", "UTCCP"], "sm_90a": ["HGMMA"]}[target] + ["UTMALDG"]:
        assert opcode in sass


def test_the_tools_give_the_same_ptx_from_a_dump(target, rng, tmp_path, monkeypatch):
    monkeypatch.setenv("QUARTILE_DUMP_DIR", os.fspath(tmp_path))
    inputs, _ = operands(rng, 100, 100, 96, global_scale=0.5)
    output = qt.view(np.empty((100, 100), np.float16))
    compiled = gemm.warmup(*inputs, output, 128, 64, 128, grid=(1,))
    (dump,) = tmp_path.glob("*.tile.mlir")
    nvvm = subprocess.check_output([tool("quartile-opt"), dump, f"--tile-to-nvvm=target={target}"])
    ptx = subprocess.check_output([tool("quartile-translate"), "--to-ptx"], input=nvvm)
    assert ptx.decode() == compiled.asm["ptx"]
