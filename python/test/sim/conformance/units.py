"""Cases for TMA, clusters, mbarriers, the matrix instructions and the warp's collectives."""

import itertools
import math

import ml_dtypes
import numpy as np
from sim_support import registers, wait

from conformance.case import Case, Map, noise

TILE_BYTES = 32768
BARRIER = f"%s + {TILE_BYTES}"
CLUSTER_SYNC = "barrier.cluster.arrive; barrier.cluster.wait;"
SET_UP_BARRIER = f"""@%first mbarrier.init.shared::cta.b64 [{BARRIER}], 1;
    fence.proxy.async.shared::cta; bar.sync 0;"""


def _each_word(statement, size):
    """Runs `statement` with each word's shared address in %r151 and its offset in %d15."""
    return f"""{{ shl.b32 %r150, %t, 2; mov.u32 %r152, %ntid.x;
        next: add.u32 %r151, %s, %r150; cvt.u64.u32 %d15, %r150; {statement}
        mad.lo.u32 %r150, %r152, 4, %r150; setp.lt.u32 %p7, %r150, {size}; @%p7 bra next; }}"""


def fill_shared(size=TILE_BYTES):
    copy = "add.u64 %d15, %d15, %in; ld.global.b32 %r153, [%d15]; st.shared.b32 [%r151], %r153;"
    return _each_word(copy, size) + "fence.proxy.async.shared::cta; bar.sync 0;"


def dump_shared(size):
    """Each CTA writes its own part of the output."""
    copy = f"""mov.u32 %r153, %ctaid.x; mad.wide.u32 %d15, %r153, {size}, %d15;
        add.u64 %d15, %d15, %out; ld.shared.b32 %r153, [%r151]; st.global.b32 [%d15], %r153;"""
    return _each_word(copy, size)


def dump_registers(count):
    stores = "".join(f"st.global.b32 [%d15 + {4 * i}], %r{i};" for i in range(count))
    return f"mad.wide.u32 %d15, %t, {4 * count}, %out; {stores}"


def load_registers(first, count):
    loads = "".join(f"ld.global.b32 %r{first + i}, [%d15 + {4 * i}];" for i in range(count))
    return f"mad.wide.u32 %d15, %t, {4 * count}, %in; {loads}"


def small_values(name, dtype):
    count = TILE_BYTES // np.dtype(dtype).itemsize
    return ((noise(name, count) % 9).astype(np.float32) - 4).astype(dtype)


def _coordinates(corner):
    return "{" + ", ".join(map(str, corner[::-1])) + "}"


def _boxes():
    """A name, a map but for its array, the box's corner, and an offset in shared memory."""
    for swizzle in (0, 32, 64, 128):
        width = swizzle or 48
        plain = (1, (40, 251), (256,), (24, width), swizzle)
        yield f"swizzle {swizzle}", plain, (3, 16), 0
        yield f"swizzle {swizzle}, past the edges", plain, (30, 240), 0
        yield f"swizzle {swizzle}, below zero", plain, (-5, -16), 0
        yield f"swizzle {swizzle}, inside a pattern", plain, (3, 16), 384
        if swizzle:
            narrow = (2, (40, 100), (256,), (24, swizzle // 4), swizzle)
            yield f"swizzle {swizzle}, narrow box", narrow, (3, 8), 0
    yield "wholly outside", (1, (40, 256), (256,), (8, 64), 64), (40, 256), 0
    yield "rank 1", (4, (201,), (), (64,), 0), (160,), 0
    yield "rank 3", (8, (5, 7, 15), (1024, 128), (2, 4, 16), 128), (4, 5, 2), 0
    yield (
        "rank 5",
        (2, (2, 3, 2, 5, 20), (2048, 512, 256, 48), (2, 2, 1, 3, 16), 32),
        (1, 2, 1, 3, 8),
        0,
    )


def tensor_copy_cases():
    for name, fields, corner, offset in _boxes():
        itemsize, box, rank = fields[0], fields[3], len(corner)
        operand = f"[%map, {_coordinates(corner)}]"
        load = f"""{fill_shared(8192)} {SET_UP_BARRIER}
            @%first mbarrier.arrive.expect_tx.shared::cta.b64 _, [{BARRIER}],
                {itemsize * math.prod(box)};
            @%first cp.async.bulk.tensor.{rank}d.shared::cta.global.mbarrier::complete_tx::bytes
                [%s + {offset}], {operand}, [{BARRIER}];
            {wait(BARRIER)} {dump_shared(8192)}"""
        yield Case(f"TMA load, {name}", load, noise(name, 16384), 8192, map=Map("in", *fields))
        if min(corner) < 0:
            continue
        copies = {"store": f"cp.async.bulk.tensor.{rank}d.global.shared::cta.bulk_group"}
        if itemsize >= 4:
            copies["add"] = f"cp.reduce.async.bulk.tensor.{rank}d.global.shared::cta.add.bulk_group"
        for kind, opcode in copies.items():
            store = f"""{fill_shared(8192)} @%first {opcode} {operand}, [%s + {offset}];
                cp.async.bulk.commit_group; cp.async.bulk.wait_group 0;"""
            yield Case(
                f"TMA {kind}, {name}", store, noise(name, 8192), 16384, map=Map("out", *fields)
            )


def cluster_cases():
    def case(name, body, **options):
        body = f"""{fill_shared(2048)} {SET_UP_BARRIER} fence.mbarrier_init.release.cluster;
            {CLUSTER_SYNC} mov.u32 %r10, %cluster_ctarank; xor.b32 %r11, %r10, 1;
            mapa.shared::cluster.u32 %r11, %s, %r11; setp.eq.and.u32 %p0, %r10, 2, %first;
            {body} {CLUSTER_SYNC} {dump_shared(2048)}"""
        shape = {"grid": (8, 1, 1), "cluster": (4, 1, 1)}
        return Case(name, body, noise(name, 16384), 8 * 2048, **shape, **options)

    expect = f"@%first mbarrier.arrive.expect_tx.shared::cta.b64 _, [{BARRIER}], %r12;"
    odd_and_rank_2 = "setp.ne.u32 %p1, %r10, 0; selp.u32 %r12, 1024, 0, %p1;"
    copy = "shared::cluster.global.mbarrier::complete_tx::bytes.multicast::cluster"
    yield case(
        "multicast tensor load",
        f"""{odd_and_rank_2} {expect} mov.b16 %h0, 14;
        @%p0 cp.async.bulk.tensor.2d.{copy} [%s + 1024], [%map, {{64, 30}}], [{BARRIER}], %h0;
        {wait(BARRIER)}""",
        map=Map("in", 1, (40, 256), (256,), (16, 64), 64),
    )
    yield case(
        "multicast bulk load",
        f"""{odd_and_rank_2} {expect} mov.b16 %h0, 14;
        @%p0 cp.async.bulk.{copy} [%s + 16], [%in + 4096], 1024, [{BARRIER}], %h0;
        {wait(BARRIER)}""",
    )
    yield case(
        "bulk copy to another CTA",
        f"""mov.u32 %r12, 512; {expect}
        @%first cp.async.bulk.shared::cluster.shared::cta.mbarrier::complete_tx::bytes
            [%r11 + 1024], [%s + 32], 512, [%r11 + {TILE_BYTES}];
        {wait(BARRIER)}""",
    )
    yield case(
        "st.async",
        f"""mov.u32 %r12, 256; {expect} mad.lo.u32 %r13, %t, 8, %r11;
        st.async.weak.shared::cluster.mbarrier::complete_tx::bytes.v2.b32
            [%r13], {{%t, %r10}}, [%r11 + {TILE_BYTES}];
        {wait(BARRIER)}""",
    )
    yield case(
        "remote accesses and arrival",
        f"""mad.lo.u32 %r13, %t, 4, %r11; ld.shared::cluster.b32 %r14, [%r13 + 512];
        add.u32 %r14, %r14, %r10; st.shared::cluster.b32 [%r13], %r14;
        red.shared::cluster.add.u32 [%r11 + 1024], %t; bar.sync 0;
        @%first mbarrier.arrive.release.cluster.shared::cluster.b64 _, [%r11 + {TILE_BYTES}];
        {wait(BARRIER)}""",
    )
    names = ("cluster_ctarank", "cluster_ctaid.x", "cluster_ctaid.y", "clusterid.x", "nclusterid.x")
    body = "".join(f"mov.u32 %r{i}, %{name};" for i, name in enumerate(names))
    body += f"""mov.u32 %r5, %s; mapa.shared::cluster.u32 %r6, %s, 3;
        getctarank.shared::cluster.u32 %r7, %r6; mov.u32 %r8, %ctaid.x; mov.u32 %r9, %ctaid.y;
        mad.lo.u32 %t, %r9, 4, %r8; {dump_registers(8)}"""
    yield Case("ranks and addresses", body, noise("", 16), 256, 1, (4, 2, 1), (2, 2, 1))


def mbarrier_cases():
    steps = [
        "mbarrier.init.shared::cta.b64 [%s], 3;",
        "mbarrier.arrive.shared::cta.b64 _, [%s], 2;",
        "mbarrier.arrive.expect_tx.shared::cta.b64 _, [%s], 32;",
        "mbarrier.complete_tx.relaxed.cta.shared::cta.b64 [%s], 16;",
        "mbarrier.complete_tx.relaxed.cta.shared::cta.b64 [%s], 16;",
        "mbarrier.complete_tx.relaxed.cta.shared::cta.b64 [%s], 64;",
        "mbarrier.arrive.shared::cta.b64 _, [%s], 2;",
        "mbarrier.arrive.expect_tx.shared::cta.b64 _, [%s], 64;",
    ]
    test = "mbarrier.test_wait.parity.shared::cta.b64 %p0, [%s], {}; selp.u32 %r{}, 1, 0, %p0;"
    body = "".join(
        step + test.format(0, 2 * i) + test.format(1, 2 * i + 1) for i, step in enumerate(steps)
    )
    yield Case("mbarrier phases", body + dump_registers(16), noise("", 16), 64, threads=1)


def wgmma_cases():
    types = {
        "f16": np.float16,
        "bf16": ml_dtypes.bfloat16,
        "tf32": np.float32,
        "e4m3": ml_dtypes.float8_e4m3fn,
        "e5m2": ml_dtypes.float8_e5m2,
    }

    def case(kind, swizzle, *, transposed=0, from_registers=False, result="f32", sign=1):
        name = f"wgmma {result}.{kind}, swizzle {swizzle}" + ", MN-major" * transposed
        name += ", A in registers" * from_registers + ", negated" * (sign < 0)
        depth = 32 // np.dtype(types[kind]).itemsize
        count = 48 if result == "f32" else 24
        fields = (2048 >> 4) << 16 | (1024 >> 4) << 32 | (0, 128, 64, 32).index(swizzle) << 62
        a = registers(100, 4) if from_registers else "%d0"
        flags = f", {transposed}" * (2 - from_registers) * (depth == 16)
        multiply = f"""wgmma.mma_async.sync.aligned.m64n96k{depth}.{result}.{kind}.{kind}
            {registers(0, count)}, {a}, %d1, %p0, {sign}, 1{flags};"""
        step = 256 if transposed else 2 * (swizzle != 32)
        body = f"""{fill_shared()} {load_registers(100, 4)}
            shr.u32 %r110, %s, 4; cvt.u64.u32 %d0, %r110; or.b64 %d0, %d0, {fields:#x};
            add.u64 %d1, %d0, 192; setp.ne.u32 %p0, 0, 0; wgmma.fence.sync.aligned; {multiply}
            add.u64 %d0, %d0, {step}; add.u64 %d1, %d1, {step}; setp.eq.u32 %p0, 0, 0; {multiply}
            wgmma.commit_group.sync.aligned; wgmma.wait_group.sync.aligned 0;
            {dump_registers(count)}"""
        return Case(name, body, small_values(name, types[kind]), 128 * 4 * count, threads=128)

    for swizzle in (0, 32, 64, 128):
        yield case("bf16", swizzle, transposed=1)
        yield from (case(kind, swizzle) for kind in ("f16", "tf32", "e4m3"))
    yield from (case(kind, 128, from_registers=True) for kind in types)
    yield case("f16", 64, from_registers=True, transposed=1, sign=-1)
    yield case("f16", 128, result="f16")

    for kind, depth in (
        ("f16", 16),
        ("f16", 8),
        ("bf16", 16),
        ("tf32", 8),
        ("tf32", 4),
        ("e4m3", 32),
    ):
        opcode = f"mma.sync.aligned.m16n8k{depth}.row.col.f32.{kind}.{kind}.f32"
        count = depth * np.dtype(types[kind]).itemsize // 16
        body = f"""{load_registers(10, 6)} cvt.rn.f32.u32 %r20, %t; mov.b32 %r21, 0f3F000000;
            {opcode} {registers(0, 4)}, {registers(10, 2 * count)}, {registers(14, count)},
            {{%r20, %r21, %r21, %r20}}; {dump_registers(4)}"""
        yield Case(opcode, body, small_values(opcode, types[kind]), 512)


def shared_memory_cases():
    row = "mul.lo.u32 %r20, %t, 13; and.b32 %r20, %r20, 63; mad.lo.u32 %r20, %r20, 16, %s;"
    for count, trans in itertools.product((1, 2, 4), ("", ".trans")):
        form = f"sync.aligned.m8n8.x{count}{trans}.shared.b16"
        load = f"ldmatrix.{form} {registers(0, count)}, [%r20]; {dump_registers(count)}"
        yield Case(f"ldmatrix.{form}", fill_shared(1024) + row + load, noise(form, 1024), 512)
        store = f"""{load_registers(0, 4)} stmatrix.{form} [%r20], {registers(0, count)};
            bar.sync 0; {dump_shared(1024)}"""
        yield Case(f"stmatrix.{form}", fill_shared(1024) + row + store, noise(form, 1024), 1024)

    body = f"""{fill_shared(1024)} {row} rem.u32 %r21, %t, 17; mad.wide.u32 %d0, %t, 16, %in;
        cp.async.cg.shared.global [%r20], [%d0], 16, %r21; cp.async.wait_all; bar.sync 0;
        {dump_shared(1024)}"""
    yield Case("cp.async with zero fill", body, noise("cp.async", 1024), 1024)

    forms = (
        "add.u32 min.s32 max.u32 and.b32 or.b32 xor.b32 inc.u32 dec.u32 exch.b32 add.noftz.f16x2"
    )
    for form in forms.split():
        body = f"""{fill_shared(128)} {load_registers(1, 2)} mad.lo.u32 %r20, %t, 4, %s;
            atom.shared.{form} %r0, [%r20], %r1; atom.shared.{form} %r1, [%r20], %r2;
            ld.shared.b32 %r2, [%r20]; {dump_registers(3)}"""
        yield Case(f"atom.shared.{form}", body, noise(form, 256), 384)


def collective_cases():
    statements = {
        f"shfl.{mode}, control {c:#x}": f"shfl.sync.{mode}.b32 %r0|%p0, %r2, %r3, {c}, -1;"
        for mode in ("up", "down", "bfly", "idx")
        for c in (0, 31, 0x1807, 0x1800)
    }
    for mode in ("all", "any", "uni"):
        statements[f"vote.{mode}"] = f"vote.sync.{mode}.pred %p0, %p0, %r5;"
    for form in ("add.s32", "min.s32", "max.u32", "and.b32", "or.b32", "xor.b32"):
        statements[f"redux.{form}"] = f"redux.sync.{form} %r0, %r2, %r5;"
    statements |= {
        "vote.ballot": "vote.sync.ballot.b32 %r0, !%p0, -1;",
        "match.any": "and.b32 %r2, %r2, 3; match.any.sync.b32 %r0, %r2, -1;",
        "elect": "elect.sync %r0|%p0, -1;",
        "movmatrix": "movmatrix.sync.aligned.m8n8.trans.b16 %r0, %r2;",
        "bar.red.popc": "bar.red.popc.u32 %r0, 1, %p0;",
        "bar.red.and": "bar.red.and.pred %p0, 2, 32, !%first;",
        "lane masks": """mov.u32 %r0, %lanemask_le; mov.u32 %r2, %lanemask_gt;
            sub.u32 %r0, %r0, %r2;""",
        "carries": """add.cc.u32 %r4, %r2, %r3; madc.hi.cc.u32 %r4, %r4, %r2, %r3;
            addc.u32 %r0, %r4, 0; sub.cc.u32 %r4, %r2, %r3; subc.u32 %r0, %r0, %r4;""",
    }
    for name, statement in statements.items():
        body = f"""{load_registers(2, 2)} mov.u32 %r0, 0; setp.gt.u32 %p0, %r2, 0x50000000;
            and.b32 %r5, %t, 28; shl.b32 %r5, 15, %r5;
            {statement} selp.u32 %r1, 1, 0, %p0; {dump_registers(2)}"""
        yield Case(name, body, noise(name, 256), 256)


def all_cases():
    for family in (
        tensor_copy_cases,
        cluster_cases,
        mbarrier_cases,
        wgmma_cases,
        shared_memory_cases,
        collective_cases,
    ):
        yield from family()
