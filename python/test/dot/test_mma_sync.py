"""Dots on the targets of `mma.sync`: results, schedules and machine code."""

import re

import ml_dtypes
import numpy as np
import pytest
from devices import Device
from gemm_kernels import run, wide_gemm
from launching import AsView, disassemble, innermost_loops, launch, poisoned, small_integers
from nvfp4_gemm import gemm
from reference import random_scaled
from warp_targets import DISTINCT, WARP_TARGETS, assert_assembles_cleanly

import quartile as qt
import quartile.language as tl


@pytest.fixture(params=DISTINCT)
def simulated(request):
    with qt.simulate(request.param):
        yield Device(request.param)


def operand(rng, shape, kind, layout="blocked"):
    """Its products and their sums are exact."""
    if not isinstance(kind, str):
        values = small_integers(rng, shape, kind)
        return values, values.astype(np.float64)
    stored = "natural" if layout == "packed" else layout
    tensor, values = random_scaled(rng, shape, kind, stored, exact=True)
    return (qt.pack(tensor, target="sm_80") if layout == "packed" else tensor), values


def multiply(device, rng, kinds, shape, tile, layout="blocked", **options):
    M, N, K = shape
    (a, x), (b, y) = operand(rng, (M, K), kinds[0], layout), operand(rng, (N, K), kinds[1], layout)
    found, compiled = run(device, wide_gemm, (a, b), shape, tile, **options)
    slack = 2e-6 * (abs(x) @ abs(y).T) if "mxfp8" in kinds else 0
    assert (abs(found - x @ y.T) <= slack).all()
    return compiled


@pytest.mark.parametrize("target", WARP_TARGETS)
def test_the_readme_kernel(target, rng):
    shape = M, N, K = 200, 256, 512
    (a, x), (b, y) = (operand(rng, (rows, K), "nvfp4") for rows in (M, N))
    with qt.simulate(target):
        found, compiled = run(Device(target), gemm, (a, b), shape, dtype=np.float16)
    np.testing.assert_array_equal(found, (x @ y.T).astype(np.float16))
    assert ("block_scale" in compiled.asm["ptx"]) == target.startswith("sm_12")
    assert_assembles_cleanly(compiled)


@pytest.mark.parametrize(
    "kinds",
    [
        (np.float16, np.float16),
        (ml_dtypes.bfloat16, ml_dtypes.bfloat16),
        (np.float32, np.float32),
        (ml_dtypes.float8_e4m3fn, ml_dtypes.float8_e5m2),
    ],
    ids=lambda kinds: np.dtype(kinds[1]).name,
)
def test_plain_factors(simulated, rng, kinds):
    compiled = multiply(simulated, rng, kinds, (70, 90, 208), (64, 64, 64))
    is_scaled = simulated.name == "sm_120a" and np.dtype(kinds[0]).itemsize == 1
    assert ("block_scale" in compiled.asm["ptx"]) == is_scaled


@pytest.mark.parametrize("layout", ["blocked", "natural"])
@pytest.mark.parametrize(
    ("kinds", "form"),
    [
        (("nvfp4", "nvfp4"), "scale_vec::4X.f32.e2m1.e2m1"),
        (("mxfp4", "mxfp4"), "scale_vec::2X.f32.e2m1.e2m1"),
        (("mxfp8", "mxfp8"), "scale_vec::1X.f32.e4m3.e4m3"),
        (("mxfp8", "mxfp4"), "scale_vec::1X.f32.e4m3.e2m1"),
        (("mxfp4", "mxfp8"), "scale_vec::1X.f32.e2m1.e4m3"),
    ],
    ids=str,
)
def test_scaled_factors_are_native_on_sm_120(rng, kinds, form, layout):
    with qt.simulate("sm_120a"):
        compiled = multiply(Device("sm_120a"), rng, kinds, (150, 140, 544), (128, 128, 128), layout)
    assert form in compiled.asm["ptx"]
    assert_assembles_cleanly(compiled)


@pytest.mark.parametrize("layout", ["blocked", "natural", "packed"])
@pytest.mark.parametrize(
    "kinds", [(np.float16, "nvfp4"), (ml_dtypes.bfloat16, "mxfp4")], ids=lambda kinds: kinds[1]
)
@pytest.mark.parametrize("tile", [(8, 16, 256), (64, 128, 128)], ids=str)
def test_weights_are_decoded_in_registers(simulated, rng, kinds, layout, tile):
    compiled = multiply(simulated, rng, kinds, (tile[0] + 3, tile[1] + 16, 640), tile, layout)
    assert any("4 warps share each step" in each for each in compiled.remarks) == (tile[0] == 8)


@pytest.mark.parametrize("depth", [0, 32, 64, 96, 400])
@pytest.mark.parametrize("stages", [1, 2, 4])
def test_copies_run_ahead_of_loops_of_any_length(rng, depth, stages):
    """Each CTA enters the loop again for its next program."""
    halves = np.float16, np.float16
    with qt.simulate("sm_86"):
        compiled = multiply(
            *(Device("sm_86"), rng, halves, (16 * 90, 64, depth), (16, 64, 32)),
            num_stages=stages,
            persistent=True,
        )
    assert "cp.async.wait_group" in compiled.asm["ptx"] and "mbarrier" not in compiled.asm["ptx"]


@pytest.mark.parametrize(
    "options",
    [
        {"persistent": True},
        {"async_stores": False, "num_stages": 2},
        {"split_k": 3},
        {"num_ctas": 2},
        {"swap_operands": True},
        {"warp_specialize": False},
        {"num_warps": 4},
        {"num_warps": 16},
    ],
    ids=str,
)
def test_schedules(simulated, rng, options):
    compiled = multiply(simulated, rng, ("nvfp4",) * 2, (130, 264, 384), (128, 128, 64), **options)
    ptx, has_roles = compiled.asm["ptx"], simulated.name == "sm_120a"
    assert "multicast" not in ptx and "cp.async.bulk.tensor.2d.shared::cluster" not in ptx
    assert ("barrier.cluster" in ptx) == (has_roles and bool({"split_k", "num_ctas"} & {*options}))
    assert ("global.shared::cta" in ptx) == (has_roles and "persistent" in options)
    assert b"__cuda_syscall" not in compiled.asm["cubin"]


@qt.jit
def gathered(x, rows, w, out, K: tl.constexpr):
    acc, along = tl.zeros((64, 32), tl.float32), tl.arange(0, 32)
    for k in range(0, K, 32):
        chosen = tl.load(rows + k * 2 + tl.arange(0, 64))
        acc = tl.dot(tl.load(x + chosen[:, None] * 32 + along), w.load((0, k), (32, 32)).T, acc)
    out.store((0, 0), acc)


def test_a_gather_runs_ahead_with_its_indices(simulated, rng):
    x, w = small_integers(rng, (50, 32), np.float16), small_integers(rng, (32, 320), np.float16)
    rows, out = rng.integers(0, 50, (10, 64), np.int32), poisoned((64, 32))
    compiled = launch(simulated, gathered, (1,), x, rows, AsView(w), AsView(out), 320)
    np.testing.assert_array_equal(out, np.hstack(x[rows]).astype(np.float64) @ w.T)
    assert ('stage "fill"' in compiled.asm["tilegpu"]) == (simulated.name != "sm_120a")


@qt.jit
def before_the_array(x, out):
    rows, along = tl.program_id(0) * 32 + tl.arange(0, 32)[:, None] - 4096, tl.arange(0, 32)
    tile = tl.load(x + rows * 32 + along, rows >= 0, 2.0)
    out.store((0, 0), tl.dot(tile, tile))


def test_a_view_of_negative_extent_is_all_fill(simulated):
    out = poisoned((32, 32))
    launch(simulated, before_the_array, (1,), np.ones((32, 32), np.float16), AsView(out))
    np.testing.assert_array_equal(out, 2 * 2 * 32)


@qt.jit
def to_bfloat16(x, out):
    where = tl.arange(0, 256)
    tl.store(out + where, tl.load(x + where).to(tl.bfloat16))


@pytest.mark.parametrize("dtype", [np.int32, np.uint32, np.int64, np.uint64])
def test_integers_round_once_to_bfloat16(simulated, rng, dtype):
    """Each lies one away from a tie, which rounding to float32 would hide."""
    shifts = rng.integers(18, np.iinfo(dtype).bits - 8, 256).astype(dtype)
    kept, up = rng.integers(128, 255, 256).astype(dtype), rng.integers(0, 2, 256).astype(dtype)
    x = ((2 * kept + 1) << (shifts - 1)) + 2 * up - 1
    signs = rng.choice([-1, 1], 256) if np.iinfo(dtype).min else np.ones(256)
    out = poisoned(256, ml_dtypes.bfloat16)
    launch(simulated, to_bfloat16, (1,), x * signs.astype(dtype), out)
    np.testing.assert_array_equal(out.astype(np.float64), signs * (kept + up) * 2.0**shifts)


def main_loop(target, a, b, tile, folder, **options):
    """How often each opcode occurs."""
    with qt.simulate(target):
        compiled = gemm.warmup(a, b, qt.view(np.empty((256, 256), np.float16)), *tile, **options)
    assert_assembles_cleanly(compiled)
    loop = min(innermost_loops(disassemble(compiled, folder), "MMA"), key=len)
    opcodes = [re.sub(r"^@\S+ ", "", each).split()[0].split(".")[0] for each in loop]
    return compiled, {each: opcodes.count(each) for each in opcodes}


def test_a_trip_without_roles_has_one_barrier_and_one_branch(tmp_path):
    x = qt.view(np.empty((256, 4096), np.float16))
    compiled, counts = main_loop("sm_80", x, x, (128, 256, 64), tmp_path)
    assert any("read a trip ahead" in remark for remark in compiled.remarks)
    assert [counts[each] for each in ("HMMA", "LDSM", "LDGSTS", "BAR", "BRA")] == [
        128,
        32,
        12,
        1,
        1,
    ]


def test_blocked_scales_are_read_by_ldmatrix(rng, tmp_path):
    w, _ = random_scaled(rng, (256, 1024))
    compiled, counts = main_loop("sm_120a", w, w, (128, 256, 128), tmp_path)
    assert "setmaxnreg" in compiled.asm["ptx"]
    assert (counts["OMMA"], counts["LDSM"]) == (64, 20) and "LDS" not in counts
