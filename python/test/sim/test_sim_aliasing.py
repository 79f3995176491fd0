"""An instruction reads all of its operands before it writes a result."""

import numpy as np
import pytest
from sim_support import aligned, module

import quartile as qt
import quartile.language as tl

# Every thread has random words in %r1 to %r4, and %d1 points at 16 bytes of its own.
SETUP = """mad.wide.u32 %d1, %t, 16, %memory; ld.global.v4.b32 {%r1, %r2, %r3, %r4}, [%d1 + 512];
    mad.lo.u32 %r5, %t, 16, %s; st.shared.v4.b32 [%r5], {%r4, %r3, %r2, %r1}; bar.sync 0;
    mov.b64 %d2, {%r1, %r2}; mov.b32 %r6, -1; setp.lt.u32 %p1, %r1, %r2; mov.pred %p2, 0;"""
DUMP = """mad.wide.u32 %d9, %t, 64, %memory; selp.b32 %r7, 1, 0, %p1; selp.b32 %r8, 1, 0, %p2;
    st.global.v4.b32 [%d9 + 1024], {%r1, %r2, %r3, %r4};
    st.global.v4.b32 [%d9 + 1040], {%r5, %r6, %r7, %r8}; st.global.b64 [%d9 + 1056], %d2;"""
COPY = """.reg .b32 %cr<7>; .reg .b64 %cd<3>; .reg .pred %cp1;
    mov.b64 %cd1, %d1; mov.b64 %cd2, %d2; mov.pred %cp1, %p1;"""
COPY += "".join(f"mov.b32 %cr{i}, %r{i};" for i in range(1, 7))


@pytest.mark.parametrize(
    "instruction",
    [
        "atom.global.add.v4.f32 {%r1, %r2, %r3, %r4}, [$d1], {$r1, $r1, $r1, $r1};",
        "atom.global.add.v4.f32 {%r1, %r2, %r3, %r4}, [$d1], {$r4, $r3, $r2, $r1};",
        "atom.global.add.noftz.v2.f16x2 {%r1, %r2}, [$d1], {$r2, $r1};",
        "atom.shared.exch.b32 %r5, [$r5], $r5;",
        "atom.global.cas.b32 %r1, [$d1], $r1, $r1;",
        "ld.shared.v4.b32 {%r5, %r1, %r2, %r3}, [$r5];",
        "ld.volatile.global.v2.b64 {%d1, %d2}, [$d1];",
        "ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%r5, %r1, %r2, %r3}, [$r5];",
        "movmatrix.sync.aligned.m8n8.trans.b16 %r1, $r1;",
        "mma.sync.aligned.m16n8k8.row.col.f16.f16.f16.f16 {%r1, %r2},"
        "{$r2, $r1}, {$r1}, {$r2, $r1};",
        "shfl.sync.bfly.b32 %r1|%p1, $r1, $r1, 31, -1;",
        "shfl.sync.down.b32 %r6, $r1, 1, 31, $r6;",
        "match.all.sync.b32 %r6|%p2, $r6, $r6;",
        "redux.sync.add.u32 %r6, $r1, $r6;",
        "elect.sync %r6|%p1, $r6;",
        "vote.sync.any.pred %p1, $p1, -1;",
        "bar.red.or.pred %p1, 0, $p1;",
        "setp.gt.xor.u32 %p1|%p2, $r3, $r4, $p1;",
        "@%p1 setp.gt.and.u32 %p1|%p2, $r3, $r4, $p1;",
        "fma.rn.f32x2 %d2, $d2, $d2, $d2;",
        "mad.lo.cc.u32 %r1, $r1, $r1, $r1; addc.u32 %r2, $r2, $r2;",
        "cvt.rn.f16x2.f32 %r1, $r2, $r1;",
        "cvt.s64.s32 %d2, $d2;",
    ],
    ids=lambda text: text.split(" {")[0].split(" %")[0],
)
def test_a_result_that_is_also_a_source(rng, instruction):
    """`$` marks the sources: once they are the results themselves, and once copies."""
    start = rng.standard_normal(768, np.float32)
    outcomes = []
    for prefix in ("%", "%c"):
        memory = aligned(start)
        body = SETUP + COPY + instruction.replace("$", prefix) + DUMP
        ptx = module(body, target="sm_100a", pointers=("memory",))
        qt.sim.launch(ptx, 1, 32, [memory], shared_bytes=512)
        outcomes.append(memory.view(np.uint32))
    np.testing.assert_array_equal(*outcomes)


@qt.jit
def add_constant(out, n, VALUE: tl.constexpr):
    i = tl.arange(0, 512)
    tl.atomic_add(out + i, tl.full((512,), VALUE, out.dtype.element_ty), i < n)


@pytest.mark.parametrize("dtype", [np.float32, np.float16])
@pytest.mark.parametrize("value", [0, 3])
def test_an_atomic_add_of_a_constant_tile(target, rng, dtype, value):
    start = rng.integers(-99, 99, 512).astype(dtype)
    out = aligned(start)
    add_constant[(1,)](out, 496, value)
    np.testing.assert_array_equal(out, start + value * (np.arange(512) < 496))
