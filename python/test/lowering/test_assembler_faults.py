"""Valid PTX that `ptxas` translates wrongly must not be emitted. The simulator cannot tell."""

import contextlib
import itertools
import re

import ml_dtypes
import numpy as np
import pytest
from launching import AsView, disassemble, launch, poisoned, product, small_integers
from machine_code import converted_constants, masked_accesses, stale_operands
from reference import random_scaled

import quartile as qt
import quartile.language as tl
from quartile._frontend import TARGETS
from quartile._fuzz import generator
from quartile._fuzz.places import open_place
from quartile._runtime import ptxas

ONE = 0x38  # As e4m3.


@qt.jit
def chained(q, k, v, out, zero, steps, M: tl.constexpr, D: tl.constexpr, HOW: tl.constexpr):
    """Attention without its softmax. `HOW` says why the left factor is in registers."""
    m, d = tl.arange(0, M)[:, None], tl.arange(0, D)[None, :]
    at = m * D + d
    x = tl.load(q + at + (tl.load(zero) if HOW == "offset" else 0))
    if HOW != "offset":
        x = (x.to(tl.float32) * (1 + tl.load(zero))).to(q.dtype.element_ty)
    acc = tl.zeros((M, D), tl.float32)
    for i in range(steps):
        keys = tl.load(k + i * D * D + d.T * D + d)
        left = tl.where(d < D // 2, x, acc.to(x.dtype) * 0 + x) if HOW == "half fresh" else x
        p = tl.clamp(tl.dot(left, keys.T), -2.0, 2.0).to(x.dtype)
        acc = tl.dot(p, tl.load(v + i * D * D + d.T * D + d), acc)
        if HOW == "carried":
            x = -x
    tl.store(out + at, acc)


CHAINS = [
    *itertools.product([64], [16, 64], ["offset", "scaled", "half fresh", "carried"]),
    (128, 128, "scaled"),
    (16, 64, "scaled"),
]


def run_chain(device, rng, m, d, how, **options):
    q, (k, v) = small_integers(rng, (m, d)), small_integers(rng, (2, 3, d, d))
    out, zero = poisoned((m, d)), np.zeros(1, np.int32)
    compiled = launch(device, chained, (1,), q, k, v, out, zero, 3, m, d, how, **options)
    signs = [1, -1, 1] if how == "carried" else [1, 1, 1]
    expected = sum(
        np.clip(product(s * q, x.T), -2, 2) @ y for s, x, y in zip(signs, k, v, strict=True)
    )
    np.testing.assert_array_equal(out, expected)
    return compiled


@pytest.mark.parametrize("roles", [True, False])
@pytest.mark.parametrize(("m", "d", "how"), CHAINS)
def test_a_left_factor_that_outlives_a_trip(device, rng, tmp_path, m, d, how, roles):
    compiled = run_chain(device, rng, m, d, how, warp_specialize=roles)
    if compiled.target == "sm_90a":
        assert not stale_operands(disassemble(compiled, tmp_path))


@pytest.mark.parametrize("format", ["nvfp4", "mxfp8"])
def test_a_scaled_factor_from_outside_the_loop(device, rng, tmp_path, format):
    @qt.jit
    def kernel(a, b, c, steps):
        x, acc = a.load((0, 0), (64, 64)), tl.zeros((64, 64), tl.float32)
        for i in range(steps):
            y = b.load((i, 0, 0), (64, 64))
            acc = tl.dot(tl.clamp(tl.dot(x, y), -1.0, 1.0).to(tl.bfloat16), y, acc)
        c.store((0, 0), acc)

    a = qt.quantize(rng.choice(np.float32([-6, 0, 6]), (64, 64)), format, global_scale=1.0)
    b, c = small_integers(rng, (3, 64, 64), ml_dtypes.bfloat16), poisoned((64, 64))
    compiled = launch(device, kernel, (1,), a, AsView(b), AsView(c), 3)
    np.testing.assert_array_equal(c, product(np.clip(product(a.dequantize(), b), -1, 1), b).sum(0))
    assert not stale_operands(disassemble(compiled, tmp_path))


def test_an_fp8_factor_from_outside_the_loop(device, rng):
    @qt.jit
    def kernel(a, b, c):
        x, acc = a.load((0, 0), (64, 32)), tl.zeros((64, 16), tl.float32)
        for k in range(0, b.shape[1], 32):
            acc = tl.dot(x, b.load((0, k), (16, 32)).T, acc)
        c.store((0, 0), acc)

    a = small_integers(rng, (32, 75), ml_dtypes.float8_e4m3fn).T
    b, c = small_integers(rng, (16, 96), ml_dtypes.float8_e4m3fn), poisoned((64, 16))
    launch(device, kernel, (1,), AsView(a), AsView(b), AsView(c))
    np.testing.assert_array_equal(c, product(np.tile(a[:64], 3), b.T))


@pytest.mark.parametrize("column", [-64, -(2**20)])
@pytest.mark.parametrize("format", ["nvfp4", "mxfp4", "mxfp8"])
def test_a_tile_wholly_outside_its_tensor(device, rng, tmp_path, format, column):
    @qt.jit
    def kernel(a, b, c, COLUMN: tl.constexpr):
        m, n = tl.program_id(0) * 128, tl.program_id(1) * 128
        outside = b.rows(tl.program_id(0), 21).load((n - 128, COLUMN), (128, 32))
        c.store((m, n), tl.dot(a.load((m, 0), (128, 32)), outside.T))

    a, (b, _) = small_integers(rng, (256, 32)), random_scaled(rng, (256, 128), format)
    c = poisoned((256, 256))
    compiled = launch(device, kernel, (2, 2), AsView(a), b, AsView(c), column)
    np.testing.assert_array_equal(c, 0)
    assert not masked_accesses(compiled.asm["ptx"])
    assert converted_constants(disassemble(compiled, tmp_path)) <= {0, ONE}


def test_codes_that_only_the_assembler_knows_to_be_constant(device, tmp_path):
    @qt.jit
    def kernel(x, out):
        i = tl.arange(0, 512)
        lane = tl.inline_asm_elementwise("and.b32 $0, $1, 7;", "=r,r", [i // 4], tl.int32, True, 1)
        lane = tl.max_constancy(lane, 4)
        tl.store(out + i, tl.load(x + i, lane > 100, 1.0).to(tl.float16))

    x, out = np.zeros(512, ml_dtypes.float8_e4m3fn), poisoned(512, np.float16)
    compiled = launch(device, kernel, (1,), x, out)
    np.testing.assert_array_equal(out, 1)
    assert converted_constants(disassemble(compiled, tmp_path)) <= {ONE}


def test_decoding_fp4_still_takes_high_halves_for_free(rng, tmp_path):
    (a, _), c = random_scaled(rng, (128, 256)), poisoned((128, 128), np.float16)

    @qt.jit
    def kernel(a, c):
        x = a.load((0, 0), (128, 256))
        c.store((0, 0), tl.dot(x, x.T))

    with qt.simulate("sm_90a"):
        ptx = kernel.warmup(a, qt.view(c), grid=(1,)).asm["ptx"]
    assert "cvt.rn.f16x2.e4m3x2" in ptx
    assert "cvt.u16.u32 codes" not in ptx


@pytest.mark.parametrize("persistent", [False, True])
def test_a_left_factor_that_a_skewed_loop_carries(tmp_path, persistent):
    @qt.jit
    def kernel(q, k, v, c):
        acc, x = tl.zeros((128, 128), tl.float32), q.load((tl.program_id(0) * 128, 0), (128, 128))
        for n in range(0, k.shape[0], 64):
            weights = tl.exp2(tl.dot(x, k.load((n, 0), (64, 128)).T)).to(tl.float16)
            acc = tl.dot(weights, v.load((n, 0), (64, 128)), acc * 0.5)
        c.store((tl.program_id(0) * 128, 0), acc)

    views = [qt.view(np.zeros((256, 128), np.float16)) for _ in range(4)]
    with qt.simulate("sm_90a"):
        compiled = kernel.warmup(*views, num_warps=8, persistent=persistent)
    assert any("run a trip ahead" in remark for remark in compiled.remarks)
    assert not stale_operands(disassemble(compiled, tmp_path))


def check_programs(target, seeds, folder):
    memory, checked = open_place(target), 0
    for seed in seeds:
        with contextlib.suppress(qt.OutOfResources), memory.use(seed):
            compiled = generator.generate(seed)[1]._run(memory)
            sass = disassemble(compiled, folder)
            assert not stale_operands(sass), seed
            assert not masked_accesses(compiled.asm["ptx"]), seed
            checked += 1
    assert checked > len(seeds) // 2


@pytest.mark.parametrize("target", TARGETS)
def test_random_programs(target, tmp_path):
    check_programs(target, range(40 if target == "sm_90a" else 6), tmp_path)


@pytest.mark.slow
@pytest.mark.parametrize("target", TARGETS)
def test_more_random_programs(target, tmp_path):
    check_programs(target, range(100, 700 if target == "sm_90a" else 200), tmp_path)


@qt.jit
def least_by_negation(x, out):
    tl.store(out, -tl.max(-tl.load(x + tl.arange(0, 128))))


def test_a_maximum_of_negations_keeps_their_signs(device, rng):
    x, out = rng.integers(1, 10**6, 128).astype(np.int32), np.zeros(1, np.int32)
    compiled = launch(device, least_by_negation, (1,), x, out)
    assert out[0] == x.min()
    negated = re.findall(r"neg\.s32\s+(%r\d+),", compiled.asm["ptx"])
    operands = re.findall(r"m(?:ax|in)\.s32\s+%r\d+, (%r\d+), (%r\d+);", compiled.asm["ptx"])
    assert operands and set(negated).isdisjoint(itertools.chain(*operands))


class Assembled:
    def __init__(self, body):
        ptx = f"""
            .version 8.6
            .target sm_90a
            .address_size 64
            .visible .entry k(.param .b64 P, .param .b32 N) .reqntid 128 {{
              .reg .b32 q<4>, p<4>, s<4>, a<4>, i, n; .reg .b64 at; .reg .b16 high; .reg .pred c;
              .shared .align 8 .b64 bar;
              ld.param.b64 at, [P]; ld.param.b32 n, [N];
              {body}
            }}"""
        self.asm = {"ptx": ptx, "cubin": ptxas.assemble(ptx, "sm_90a", "k").image}


def test_the_checks_see_an_operand_that_lives_through_a_loop(tmp_path):
    def multiply(sums, left):
        return f"""wgmma.fence.sync.aligned;
            wgmma.mma_async.sync.aligned.m64n8k16.f32.f16.f16
              {{{sums}0, {sums}1, {sums}2, {sums}3}},
              {{{left}0, {left}1, {left}2, {left}3}}, at, 1, 1, 1, 0;
            wgmma.commit_group.sync.aligned; wgmma.wait_group.sync.aligned 0;"""

    kernel = Assembled(f"""
        ld.global.v4.b32 {{q0, q1, q2, q3}}, [at]; mov.b32 i, 0;
        {"".join(f"mov.b32 a{j}, 0;" for j in range(4))}
        TRIP: .pragma "nounroll";
        {"".join(f"mov.b32 s{j}, 0;" for j in range(4))} {multiply("s", "q")}
        WAIT: mbarrier.try_wait.parity.shared.b64 c, [bar], i; @!c bra WAIT;
        {"".join(f"cvt.rn.f16x2.f32 p{j}, s{j}, s{j};" for j in range(4))} {multiply("a", "p")}
        add.s32 i, i, 1; setp.lt.s32 c, i, n; @c bra TRIP;
        st.global.v4.b32 [at], {{a0, a1, a2, a3}};""")
    assert len(stale_operands(disassemble(kernel, tmp_path))) == 1


@pytest.mark.parametrize(("guard", "stale"), [("", 0), ("@P2", 1)])
def test_the_checks_know_that_nothing_follows_a_trap(guard, stale):
    """`ptxas` puts traps and the retries of waits side by side, after the kernel's end."""
    sass = f""".L_top:
        /*00*/ @P0 BRA `(.L_trap) ;
        /*10*/ LDSM.16.M88.4 R40, [R2] ;
        /*20*/ @P1 BRA `(.L_retry) ;
.L_ready:
        /*30*/ HGMMA.64x8x16.F32 R24, R40, gdesc[UR4], R24, gsb0 ;
        /*40*/ BRA `(.L_top) ;
.L_trap:
        /*50*/ {guard} BPT.TRAP 0x1 ;
.L_retry:
        /*60*/ BRA `(.L_ready) ;"""
    assert len(stale_operands(sass)) == stale


def test_the_checks_see_constants_and_masked_loads(tmp_path):
    kernel = Assembled("""
        .reg .pred %p<2>; mov.pred %p1, 0; mov.b32 i, 0x40440000; @%p1 ld.global.b32 i, [at];
        shr.u32 i, i, 16; cvt.u16.u32 high, i; cvt.rn.f16x2.e4m3x2 i, high; st.global.b32 [at], i;
        """)
    assert converted_constants(disassemble(kernel, tmp_path)) == {0x40, 0x44}
    assert len(masked_accesses(kernel.asm["ptx"])) == 1
