"""Each kernel here is right as written, and wrong once a marked piece is changed."""

import re

import numpy as np
import pytest
from sim_support import (
    SEEDS,
    aligned,
    descriptor,
    edit,
    expect_under_every_seed,
    module,
    registers,
    run,
    wait,
)

import quartile as qt

FULL, DONE, FREE = "%s + 16384", "%s + 16392", "%s + 16400"
PROXY_FENCE = "fence.proxy.async.shared::cta;"
BEFORE, AFTER = "tcgen05.fence::before_thread_sync;", "tcgen05.fence::after_thread_sync;"


def load(to, size):
    return f"""@%first cp.async.bulk.shared::cta.global.mbarrier::complete_tx::bytes
        [{to}], [%out], {size}, [{FULL}];"""


EXCHANGE = """
    .file 1 "kernel.py"
    mad.lo.u32 %r1, %t, 4, %s; xor.b32 %r2, %r1, 128; mad.wide.u32 %d1, %t, 4, %out;
    .loc 1 11 0
    st.shared.b32 [%r1], %t;
    <written: bar.sync 0;>
    .loc 1 12 0
    ld.shared.b32 %r3, [%r2];
    <read: bar.sync 0;>
    st.shared.b32 [%r1], 99;
    st.global.b32 [%d1], %r3;"""


def test_exchange_between_warps():
    for seed in SEEDS:
        np.testing.assert_array_equal(run(edit(EXCHANGE), 64, seed=seed)[:64], np.arange(64) ^ 32)


@pytest.mark.parametrize("barrier", ["written", "read"])
def test_missing_barrier(barrier):
    def launch(text, seed):
        run(text, 64, seed=seed)

    expect_under_every_seed(launch, EXCHANGE, {barrier: ""}, "race on shared address 0x4")


def test_a_race_names_both_warps_and_their_lines():
    with pytest.raises(qt.SimulationError) as error:
        run(edit(EXCHANGE, written=""), 64)
    sites = re.findall(
        r"warp (\d) of CTA \(0, 0, 0\) at PTX line (\d+) \((.*)\): (\S+)", str(error.value)
    )
    lines = module(edit(EXCHANGE, written="")).splitlines()
    assert {warp for warp, *_ in sites} == {"0", "1"}
    assert {source for _, _, source, _ in sites} == {"kernel.py:11", "kernel.py:12"}
    assert all(opcode in lines[int(line) - 1] for _, line, _, opcode in sites)


def test_lanes_exchange_through_shared_memory():
    text = """mad.lo.u32 %r1, %t, 4, %s; xor.b32 %r2, %r1, 4; st.shared.b32 [%r1], %t;
        <sync: bar.warp.sync -1;> ld.shared.b32 %r3, [%r2];
        mad.wide.u32 %d1, %t, 4, %out; st.global.b32 [%d1], %r3;"""
    np.testing.assert_array_equal(run(edit(text), strict=True)[:32], np.arange(32) ^ 1)
    run(edit(text, sync=""))
    with pytest.raises(qt.SimulationError, match=r"needs bar\.warp\.sync"):
        run(edit(text, sync=""), strict=True)


def test_one_lane_cannot_release_what_the_others_read():
    text = f"""@%first mbarrier.init.shared::cta.b64 [{FULL}], 1; bar.sync 0;
        setp.eq.u32 %p1, %warp, 1; @%p1 bra write;
        mad.lo.u32 %r1, %t, 4, %s; ld.shared.b32 %r2, [%r1]; <sync: bar.warp.sync -1;>
        @%first mbarrier.arrive.shared::cta.b64 _, [{FULL}]; ret;
        write: {wait(FULL)} st.shared.b32 [%s + 20], 0;"""
    run(edit(text), 64, strict=True)
    with pytest.raises(qt.SimulationError, match=r"needs bar\.warp\.sync"):
        run(edit(text, sync=""), 64, strict=True)


def test_neighbouring_bytes_and_equal_values_do_not_race():
    run("add.u32 %r1, %s, %warp; st.shared.u8 [%r1], %warp; st.shared.b32 [%s + 8], 7;", 128)
    with pytest.raises(qt.SimulationError, match="a write is not ordered after a write"):
        run("st.shared.b32 [%s], %warp;", 64)


def test_a_flag_in_shared_memory_publishes_data():
    text = """@%first st.shared.b32 [%s], 0; bar.sync 0; setp.eq.u32 %p1, %warp, 1; @%p1 bra read;
        st.shared.b32 [%s + 4], 42; <publish: st.release.cta.shared.b32 [%s], 1;> ret;
        read: ld.acquire.cta.shared.b32 %r1, [%s]; setp.eq.u32 %p2, %r1, 0; @%p2 bra read;
        ld.shared.b32 %r1, [%s + 4]; st.global.b32 [%out], %r1;"""
    assert all(run(edit(text), 64, seed=seed)[0] == 42 for seed in SEEDS)
    with pytest.raises(qt.SimulationError, match="race on shared"):
        run(edit(text, publish="st.relaxed.cta.shared.b32 [%s], 1;"), 64)


COPIES = f"""
    <init: @%first mbarrier.init.shared::cta.b64 [{FULL}], 1;> <started: bar.sync 0;>
    @%first mbarrier.arrive.expect_tx.shared::cta.b64 _, [{FULL}], <bytes: 384>;
    {load("%s", 256)} {load("%s + 256", 128)}
    <landed: {wait(FULL)}>
    mad.lo.u32 %r1, %t, 4, %s; ld.shared.b32 %r2, [%r1 + 128]; add.u32 %r2, %r2, 1;
    st.shared.b32 [%r1 + 1024], %r2; <fence: {PROXY_FENCE}> <staged: bar.sync 0;>
    @%first cp.async.bulk.global.shared::cta.bulk_group [%out + 1024], [%s + 1024], 256;
    <commit: cp.async.bulk.commit_group;> <drained: cp.async.bulk.wait_group.read 0;>
    <reuse: bar.sync 0; st.shared.b32 [%r1 + 1024], 0;>"""


def launch_copies(text, seed):
    return run(text, 64, seed=seed)


def test_bulk_copies():
    for seed in SEEDS:
        assert (run(edit(COPIES), 64, seed=seed, strict=True)[256:320] == 1).all()


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"init": ""}, "is not initialised"),
        ({"started": ""}, "not initialised|race on shared"),
        ({"bytes": "400"}, r"deadlock.*warp 0.*warp 1.*expect_tx counts 16 bytes more"),
        ({"bytes": "368"}, "wrong expect_tx count.*16 bytes more have landed"),
        ({"bytes": "256"}, "expect_tx|race on shared"),
        ({"landed": ""}, "race on shared.*cp.async.bulk"),
        ({"landed": wait(FULL, 1)}, "race on shared|deadlock"),
        ({"fence": ""}, r"race on shared.*needs fence\.proxy\.async"),
        ({"staged": ""}, "race on shared"),
        ({"commit": ""}, "race on shared"),
        ({"drained": "cp.async.bulk.wait_group.read 1;"}, "race on shared"),
    ],
    ids=str,
)
def test_broken_bulk_copies(changes, message):
    expect_under_every_seed(launch_copies, COPIES, changes, message)


def test_only_strict_mode_needs_stores_to_drain_before_exit():
    text = edit(COPIES, drained="", reuse="")
    assert run(text, 64)[256] == 1
    with pytest.raises(qt.SimulationError, match=r"a CTA exits while shared address .* in use"):
        run(text, 64, strict=True)


REFILL = f"""
    @%first mbarrier.init.shared::cta.b64 [{FULL}], 1; bar.sync 0;
    @%first mbarrier.arrive.expect_tx.shared::cta.b64 _, [{FULL}], 256; {load("%s", 256)}
    {wait(FULL)} mad.lo.u32 %r1, %t, 4, %s; ld.shared.b32 %r2, [%r1];
    <reader: {PROXY_FENCE}> bar.sync 0; <writer:>
    @%first mbarrier.arrive.expect_tx.shared::cta.b64 _, [{FULL}], 256; {load("%s", 256)}
    {wait(FULL, 1)}"""


def test_only_strict_mode_needs_a_fence_between_a_read_and_a_copy_over_it():
    run(edit(REFILL), 64, strict=True)
    run(edit(REFILL, reader="", writer=PROXY_FENCE), 64, strict=True)
    run(edit(REFILL, reader=""), 64)
    with pytest.raises(qt.SimulationError, match=r"the read needs fence\.proxy\.async"):
        run(edit(REFILL, reader=""), 64, strict=True)


ONES = "mov.b32 %r1, 0x3C003C00; mad.lo.u32 %r2, %t, 32, %s;" + "".join(
    f"st.shared.v4.b32 [%r2 + {offset}], {{%r1, %r1, %r1, %r1}};" for offset in (0, 16)
)

WGMMA = f"""
    {ONES} <fence: {PROXY_FENCE}> bar.sync 0; {descriptor("%d1", 0, 0)}
    <arrive: wgmma.fence.sync.aligned;>
    wgmma.mma_async.sync.aligned.m64n8k16.f32.f16.f16 {registers(20, 4)}, %d1, %d1, 0, 1, 1, 0, 0;
    <commit: wgmma.commit_group.sync.aligned;> mov.b32 %r30, %r20;
    <early:> <done: wgmma.wait_group.sync.aligned 0;>
    <all: bar.sync 0;> st.shared.b32 [%r2], 0; st.global.b32 [%out], %r30;"""


def test_wgmma():
    assert run(edit(WGMMA), 128, strict=True).view(np.float32)[0] == 16


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"fence": ""}, r"needs fence\.proxy\.async"),
        ({"arrive": ""}, r"wgmma\.fence is missing"),
        ({"commit": ""}, r"race on.*wgmma\.commit_group"),
        ({"done": "wgmma.wait_group.sync.aligned 1;"}, r"race on.*wgmma\.commit_group"),
        ({"early": "add.f32 %r31, %r30, %r30;"}, "race on a register"),
        ({"all": ""}, "race on shared"),
    ],
    ids=str,
)
def test_broken_wgmma(changes, message):
    expect_under_every_seed(lambda text, seed: run(text, 128, seed=seed), WGMMA, changes, message)


MMA = "@%first tcgen05.mma.cta_group::1.kind::f16 [%r5], %d1, %d1, 0x08040010, 0;"
COMMIT = "@%first tcgen05.commit.cta_group::1.mbarrier::arrive::one.shared::cluster.b64"
TCGEN05 = f"""
    setp.eq.u32 %p1, %warp, 0; @%first mbarrier.init.shared::cta.b64 [{DONE}], 1;
    @%p1 tcgen05.alloc.cta_group::1.sync.aligned.shared::cta.b32 [{FREE}], 32;
    {ONES} <fence: {PROXY_FENCE}> bar.sync 0; ld.shared.b32 %r5, [{FREE}];
    {descriptor("%d1", 0, 1)} {MMA} <commit: {COMMIT} [{DONE}];>
    <refill:> <done: {wait(DONE)}> <after: {AFTER}>
    shl.b32 %r6, %warp, 21; add.u32 %r6, %r6, %r5;
    tcgen05.ld.sync.aligned.32x32b.x1.b32 {{%r7}}, [%r6]; <loaded: tcgen05.wait::ld.sync.aligned;>
    <before: {BEFORE}> <read: bar.sync 0;> <again: {AFTER}>
    {MMA} {COMMIT} [{DONE}]; <finished: {wait(DONE, 1)}>
    @%p1 tcgen05.dealloc.cta_group::1.sync.aligned.b32 %r5, 32; st.global.b32 [%out], %r7;"""


def launch_tcgen05(text, seed=0, strict=False):
    return run(text, 128, target="sm_100a", seed=seed, strict=strict)


def test_tcgen05():
    for seed in SEEDS:
        assert launch_tcgen05(edit(TCGEN05), seed, strict=True).view(np.float32)[0] == 16


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"fence": ""}, r"needs fence\.proxy\.async"),
        ({"commit": ""}, "deadlock"),
        ({"refill": "@%first st.shared.b32 [%s], 0;"}, r"race on shared.*tcgen05\.mma"),
        ({"done": ""}, r"race on tensor memory.*tcgen05\.mma"),
        ({"loaded": ""}, r"race on tensor memory.*tcgen05\.wait::ld"),
        ({"read": ""}, "race on tensor memory|deadlock|not all allocated"),
        ({"finished": ""}, "race on tensor memory|not all allocated"),
    ],
    ids=str,
)
def test_broken_tcgen05(changes, message):
    expect_under_every_seed(launch_tcgen05, TCGEN05, changes, message)


@pytest.mark.parametrize("fence", ["after", "before", "again"])
def test_only_strict_mode_needs_the_fences_of_tcgen05(fence):
    launch_tcgen05(edit(TCGEN05, **{fence: ""}))
    with pytest.raises(qt.SimulationError, match=r"needs tcgen05\.fence::"):
        launch_tcgen05(edit(TCGEN05, **{fence: ""}), strict=True)


def test_cp_async():
    text = """mad.lo.u32 %r1, %t, 4, %s; cp.async.ca.shared.global [%r1], [%out], 4;
        <commit: cp.async.commit_group;> cp.async.wait_group <keep: 0>;
        ld.shared.b32 %r2, [%r1]; add.u32 %r2, %r2, 5; st.global.b32 [%out + 4], %r2;"""
    assert run(edit(text), strict=True)[1] == 5
    for changes in ({"commit": ""}, {"keep": "1"}):
        expect_under_every_seed(run, text, changes, r"race on shared.*cp\.async")


def test_a_waiter_that_can_fall_two_phases_behind():
    arrive = f"@%first mbarrier.arrive.shared::cta.b64 _, [{FULL}];"
    text = f"""@%first mbarrier.init.shared::cta.b64 [{FULL}], 1; bar.sync 0;
        {arrive} {wait(FULL)} <caught_up: bar.sync 0;> {arrive}"""
    run(edit(text), 64, strict=True)
    expect_under_every_seed(
        lambda text, seed: run(text, 64, seed=seed, strict=True),
        text,
        {"caught_up": ""},
        "miss its phase|deadlock",
    )


def test_try_wait_may_fail():
    text = f"""@%first mbarrier.init.shared::cta.b64 [{FULL}], 1; bar.sync 0;
        mbarrier.try_wait.parity.shared::cta.b64 %p1, [{FULL}], 0;
        mbarrier.try_wait.parity.shared::cta.b64 %p2, [{FULL}], 0;
        or.pred %p1, %p1, %p2; selp.u32 %r1, 1, 2, %p1; st.global.b32 [%out], %r1;"""
    assert run(text)[0] == 2


REMOTE_ARRIVAL = f"""
    @%first mbarrier.init.shared::cta.b64 [{FULL}], 1;
    <fence: fence.mbarrier_init.release.cluster;>
    <started: barrier.cluster.arrive.relaxed; barrier.cluster.wait;>
    mov.u32 %r1, %cluster_ctarank; xor.b32 %r1, %r1, 1; mapa.shared::cluster.u32 %r2, %s, %r1;
    @%first mbarrier.arrive.release.cluster.shared::cluster.b64 _, [%r2 + 16384];
    <stay: {wait(FULL)}>"""


@pytest.mark.parametrize(
    ("piece", "message"),
    [
        ("fence", "race on shared address 0x(100)?4400"),
        ("started", "may not have started"),
        ("stay", "has exited|a CTA exits while"),
    ],
)
def test_arrival_at_another_cta(piece, message):
    def launch(text, seed):
        run(text, grid=2, cluster=2, seed=seed, strict=True)

    for seed in SEEDS:
        launch(edit(REMOTE_ARRIVAL), seed)
    expect_under_every_seed(launch, REMOTE_ARRIVAL, {piece: ""}, message)


def test_a_deadlock_says_what_each_warp_waits_for():
    text = f"""@%first mbarrier.init.shared::cta.b64 [{FULL}], 2; bar.sync 0;
        setp.eq.u32 %p1, %warp, 1; @%p1 bar.sync 3, 64; {wait(FULL)}"""
    with pytest.raises(qt.SimulationError) as error:
        run(text, 64)
    first, second = str(error.value).split("warp 1 of")
    assert "parity 0 of the mbarrier at shared address 0x4400 (phase 0, 2 of 2 arrivals" in first
    assert "barrier 3, where 1 of 2 warps have arrived" in second


def test_more_registers_than_other_warps_release():
    text = """setp.lt.u32 %p1, %warp, 4; @%p1 setmaxnreg.dec.sync.aligned.u32 40;
        @!%p1 setmaxnreg.inc.sync.aligned.u32 <count: 232>;"""
    run(edit(text), 384)
    with pytest.raises(qt.SimulationError, match=r"(?s)deadlock.*release 72 registers"):
        run(edit(text, count="240"), 384)


def test_ctas_that_wait_for_each_other():
    text = """@%first red.release.gpu.global.add.u32 [%out], 1;
        spin: ld.acquire.gpu.global.u32 %r1, [%out]; setp.lt.u32 %p1, %r1, 20; @%p1 bra spin;
        @%first red.global.add.u32 [%out + 4], %r1;"""
    assert list(run(text, grid=20)[:2]) == [20, 400]


def test_lanes_take_turns_with_a_lock():
    text = """retry: atom.acquire.gpu.global.cas.b32 %r1, [%out], 0, 1;
        setp.ne.u32 %p1, %r1, 0; @%p1 bra retry;
        ld.global.u32 %r2, [%out + 4]; add.u32 %r2, %r2, 1; st.global.u32 [%out + 4], %r2;
        st.release.gpu.global.u32 [%out], 0;"""
    assert run(text, 64, grid=3)[1] == 192


def test_the_first_failing_cta_is_reported():
    ptx = module("mov.u32 %r1, %ctaid.x; setp.ge.u32 %p1, %r1, 37; @%p1 trap;")
    for _ in range(5):
        with pytest.raises(qt.SimulationError, match=r"CTA \(37, 0, 0\)"):
            qt.sim.launch(ptx, 500, 32, [aligned(np.zeros(1))])
