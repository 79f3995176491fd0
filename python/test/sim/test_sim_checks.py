"""Illegal operations, and poison."""

import numpy as np
import pytest
from sim_support import aligned, module, registers, run

import quartile as qt

ALLOC = "tcgen05.alloc.cta_group::1.sync.aligned.shared::cta.b32 [%s], {};"
WITH_TENSOR_MEMORY = ALLOC.format(64) + "ld.shared.b32 %r5, [%s];"
DESCRIPTOR = 0x400800100040


def mma(descriptor=DESCRIPTOR, instruction=0x08040010, d="%r5"):
    return f"""{WITH_TENSOR_MEMORY} mov.b64 %d1, {descriptor};
        @%first tcgen05.mma.cta_group::1.kind::f16 [{d}], %d1, %d1, {instruction}, 0;"""


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("ld.global.b32 %r1, [%out + 4096];", "out-of-bounds read of 4 bytes .* offset 4096"),
        ("st.global.b32 [%out + -4], 0;", "out-of-bounds write of 4 bytes .* offset -4"),
        ("ld.global.b32 %r1, [0];", "far from any of the launch's arrays"),
        ("ld.global.v2.b32 {%r1, %r2}, [%out + 4];", "misaligned address .* multiple of 8"),
        ("st.shared.b32 [%s + 32768], 0;", "out-of-bounds access of 4 bytes at shared"),
        ("st.shared.b32 [%s + -4], 0;", "out-of-bounds access of 4 bytes at shared"),
        ("st.shared.b16 [%s + 1], 0;", "misaligned address"),
        (".local .b32 x[2]; st.local.b32 [x + 8], 0;", "out-of-bounds .* local address"),
        ("st.param.b32 [out_], 0;", "read-only"),
        ("ldmatrix.sync.aligned.m8n8.x1.shared.b16 {%r1}, [%s + 8];", "misaligned"),
        ("mbarrier.init.shared.b64 [%s + 4], 1;", "misaligned"),
        ("mbarrier.init.shared.b64 [%s], 0;", "expects 1 to"),
        ("mbarrier.init.shared.b64 [%s], 1; mbarrier.arrive.shared.b64 _, [%s], 2;", "too many"),
        (
            "mbarrier.init.shared.b64 [%s], 1; st.shared.b32 [%s], 0;"
            "mbarrier.arrive.shared.b64 _, [%s];",
            "overwritten",
        ),
        ("bar.sync 16;", "no barrier 16"),
        ("bar.sync 1, 48;", "multiple of 32"),
        ("@%first bar.sync 0;", "the whole warp must execute"),
        ("shfl.sync.idx.b32 %r1, %t, 0, 31, 1;", "lane 1 is not in its member mask"),
        ("mapa.shared::cluster.u32 %r1, %s, 1; ld.shared::cluster.b32 %r1, [%r1];", "rank 1"),
        ("trap;", "lane 0 traps"),
        ("forever: bra forever;", "runaway loop.* limit of 10000 instructions"),
        (WITH_TENSOR_MEMORY, "64 columns of tensor memory are leaked"),
        (ALLOC.format(48), "not 48"),
        (ALLOC.format(512) + ALLOC.format(32), "over-allocated"),
        (ALLOC.format(32) + ALLOC.format(64), "after a smaller allocation"),
        (
            "tcgen05.relinquish_alloc_permit.cta_group::1.sync.aligned;" + ALLOC.format(32),
            "after relinquish",
        ),
        (WITH_TENSOR_MEMORY + "tcgen05.dealloc.cta_group::1.sync.aligned.b32 64, 64;", "not an"),
        (
            WITH_TENSOR_MEMORY + "tcgen05.ld.sync.aligned.32x32b.x2.b32 {%r1, %r2}, [%r5 + 63];",
            "columns (63 to 64|511 to 512) .* not all allocated",
        ),
        (mma(descriptor=DESCRIPTOR ^ 1 << 46), "illegal descriptor .* bits 46-48 must be 1"),
        (mma(descriptor=DESCRIPTOR | 3 << 61), "no swizzle mode 3"),
        (mma(instruction=0xFFFFFFFF), "illegal instruction descriptor 0xffffffff"),
        (mma(instruction=0x06040010), "M must be 64 or 128"),
        (mma(instruction=0x08000010), "N must be"),
        (mma(instruction=0x08040090), "cannot be mixed"),
        (mma(d="%r5 + 1"), "misaligned tensor memory address"),
    ],
)
@pytest.mark.parametrize("strict", [False, True])
def test_illegal_operation(body, message, strict):
    with pytest.raises(qt.SimulationError, match=message) as error:
        run(body, target="sm_100a", max_steps=10_000, strict=strict)
    assert "warp 0 of CTA (0, 0, 0) at PTX line" in str(error.value)


@pytest.mark.parametrize(
    ("target", "body", "message"),
    [
        ("sm_90a", ALLOC.format(32), "the target sm_90a lacks 'tcgen05.alloc"),
        ("sm_90a", "cvt.rn.f16x2.e2m1x2 %r1, %b1;", "the target sm_90a lacks"),
        ("sm_100", "cvt.rn.bf16x2.ue8m0x2 %r1, %h1;", "the target sm_100 lacks"),
        ("sm_100a", "wgmma.fence.sync.aligned;", "the target sm_100a lacks 'wgmma.fence"),
        ("sm_80", "elect.sync _|%p1, -1;", "the target sm_80 lacks"),
        (
            "sm_90a",
            "ret; suld.b.1d.b32.trap %r1, [%d1];",
            "'suld.b.1d.b32.trap' is not implemented",
        ),
        ("sm_90a", "add.s32.odd %r1, %t, %t;", "'.odd' in 'add.s32.odd' is not implemented"),
        ("sm_90a", "call.uni malloc, ();", "'malloc' has no body"),
        ("sm_90a", "add.s32 %r1, %t;", "too few operands"),
        ("sm_90a", "add.s32 %r1, %t, %t, %t;", "too many operands"),
        ("sm_90a", "add.s32 %r1, %t, %d1;", "'%d1' has 64 bits, but the instruction needs 32"),
        ("sm_90a", "add.s32 %r160, %t, %t;", "'%r160' is not declared"),
        ("sm_90a", "mov.u32 %tid.x, 1;", "not a register that can be written"),
        ("sm_90a", "{ inner: } bra inner;", "the label 'inner' is not declared"),
        ("sm_90a", "add.s32 %r1, %t %t;", "expected ';', found '%t'"),
        ("sm_90a", "mov.u32 %r1, 0x1FFFFFFFFFFFFFFFF;", "at most 64 bits"),
        ("sm_90a", "{" * 100, "nested more than"),
        ("sm_90a", "/* open", "never ends"),
        (
            "sm_100a",
            ALLOC.format(32) + "tcgen05.relinquish_alloc_permit.cta_group::2.sync.aligned;",
            "the same cta_group",
        ),
    ],
)
def test_refused_text(target, body, message):
    line = module("HERE").splitlines().index("        HERE") + 1
    with pytest.raises(qt.SimulationError, match=f"PTX line {line}: .*{message}"):
        run(body, target=target)


HALF_POISON = "st.shared.b16 [%s], 0x1234; ld.shared.b32 %r1, [%s];"


@pytest.mark.parametrize(
    ("body", "value"),
    [
        ("and.b32 %r2, %r1, 0xFFF0;", 0x1230),
        ("or.b32 %r2, %r1, 0xFFFF0000;", 0xFFFF1234),
        ("lop3.b32 %r2, %r1, 0xFFFF, 0x10000, 0xEA;", 0x11234),
        ("prmt.b32 %r2, %r1, 0, 0x4401;", 0x3412),
        ("shl.b32 %r2, %r1, 16;", 0x12340000),
        ("bfe.u32 %r2, %r1, 4, 12;", 0x123),
        ("selp.b32 %r2, 7, %r1, %first;", 7),
        ("add.u32 %r2, %r1, 1; cvt.u32.u16 %r2, %r2;", 0x1235),
        ("add.f16x2 %r2, %r1, %r1; mov.b32 {%h1, _}, %r2; mov.b32 %r2, {%h1, %h1};", 0x16341634),
        ("setp.eq.u32 %p1, %r1, 0; and.pred %p1, %p1, 0; selp.b32 %r2, 1, 2, %p1;", 2),
        ("st.shared.b32 [%s + 4], %r1; ld.shared.u8 %r2, [%s + 5];", 0x12),
    ],
)
def test_poison_that_is_masked_off(body, value):
    assert run(f"{HALF_POISON} {body} st.global.b32 [%out], %r2;", 1)[0] == value


@pytest.mark.parametrize(
    ("body", "use"),
    [
        ("mov.b32 %r2, %r1;", "global memory"),
        ("mov.b32 %r2, %r9;", "global memory"),
        ("and.b32 %r2, %r1, 0x10000;", "global memory"),
        ("shr.s32 %r2, %r1, 31; and.b32 %r2, %r2, 1;", "global memory"),
        ("mul.f32 %r2, %r1, 0f00000000;", "global memory"),
        ("st.shared.b32 [%s + 4], %r1; ld.shared.u8 %r2, [%s + 6];", "global memory"),
        (".local .b32 x; ld.local.b32 %r2, [x];", "global memory"),
        ("shfl.sync.idx.b32 %r2, %t, 5, 31, 1;", "global memory"),
        ("setp.eq.u32 %p1, %r1, 0; @%p1 ret;", "a condition"),
        ("ld.shared.b32 %r2, [%r1];", "an address"),
        ("red.global.add.u32 [%out], %r1;", "an atomic operation"),
        (
            "fence.proxy.async; cp.async.bulk.global.shared::cta.bulk_group [%out], [%s], 16;"
            "cp.async.bulk.commit_group; cp.async.bulk.wait_group 0;",
            "global memory",
        ),
    ],
)
def test_poison_that_matters(body, use):
    with pytest.raises(qt.SimulationError, match=f"poison reaches {use}"):
        run(f"{HALF_POISON} {body} st.global.b32 [%out], %r2;", 1)


def test_only_strict_mode_needs_the_lanes_of_the_warp():
    body = WITH_TENSOR_MEMORY + "tcgen05.ld.sync.aligned.32x32b.x1.b32 {%r1}, [%r5 + 0x200000];"
    with pytest.raises(qt.SimulationError, match=r"wrong warp: .* names lane 32, but warp 0"):
        run(body, target="sm_100a", strict=True)
    run(body, target="sm_100a", waive="tensor-memory-leak")


def test_poison_in_an_operand_spoils_only_its_rows():
    body = f"""mov.b32 %r1, 0x3C003C00;
        mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32 {registers(10, 4)},
            {{%r1, %r1, %r1, %r2}}, {{%r1, %r1}}, {{0, 0, 0, 0}};"""
    assert run(body + "st.global.b32 [%out], %r10;").view(np.float32)[0] == 16
    with pytest.raises(qt.SimulationError, match="poison reaches"):
        run(body + "st.global.b32 [%out], %r12;")


@pytest.mark.parametrize(
    ("make", "box", "swizzle", "message"),
    [
        (lambda x: x, (8, 8), 0, "8 bytes wide, not a multiple of 16"),
        (lambda x: x, (257, 16), 0, "257, outside 1..256"),
        (lambda x: x, (0, 16), 0, "outside 1..256"),
        (lambda x: x, (8, 64), 32, "more than its swizzle"),
        (lambda x: x, (8, 16), 16, "not 0, 32, 64 or 128"),
        (lambda x: x[:, 4:], (8, 16), 0, "address .* not a multiple of 16"),
        (lambda x: x.reshape(-1, 8), (8, 16), 0, "a stride is 8 bytes"),
        (lambda x: x[::-1], (8, 16), 0, "a stride is -64 bytes"),
        (lambda x: x[:, ::2], (8, 16), 0, "not contiguous"),
        (lambda x: x[:0], (8, 16), 0, "an extent is 0"),
        (lambda x: x.reshape(1, 1, 1, 1, 64, 64), (1,) * 5 + (16,), 0, "rank is 6"),
    ],
)
def test_tensor_map_that_the_driver_would_refuse(make, box, swizzle, message):
    with pytest.raises(qt.SimulationError, match=f"the driver would refuse .*{message}"):
        qt.sim.TensorMap(make(aligned(np.zeros((64, 64), np.uint8))), box, swizzle)


@pytest.mark.parametrize(
    ("operands", "rank", "valid", "message"),
    [
        ("[%map, {8, 0}], [%s]", 2, True, "innermost coordinate 8"),
        ("[%map, {0, 0}], [%s + 64]", 2, True, "multiple of 128"),
        ("[%map, {0, -1}], [%s]", 2, True, "negative coordinate"),
        ("[%map, {0}], [%s]", 1, True, "has rank 2, the instruction 1"),
        ("[%map, {0, 0}], [%s]", 2, False, "the driver would refuse"),
    ],
)
def test_illegal_tensor_copy(operands, rank, valid, message):
    tensor_map = qt.sim.TensorMap(aligned(np.zeros((64, 64), np.uint8)), (8, 16))
    body = f"cp.async.bulk.tensor.{rank}d.global.shared::cta.bulk_group {operands};"
    ptx = module(body, pointers=(), maps=("map",))
    with pytest.raises(qt.SimulationError, match=message):
        qt.sim.launch(ptx, 1, 1, [tensor_map if valid else bytes(128)], shared_bytes=1024)
