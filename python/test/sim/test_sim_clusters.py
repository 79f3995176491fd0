"""CTA pairs, multicast, the collector, dependent launch and the Blackwell family's targets."""

import numpy as np
import pytest
from sim_support import SEEDS, aligned, descriptor, edit, expect_under_every_seed, module, run, wait

import quartile as qt

FULL, READY, DONE, LATE, SLOT = (f"%s + {16384 + 8 * i}" for i in range(5))
SYNC = "barrier.cluster.arrive; barrier.cluster.wait;"
BEFORE, AFTER = "tcgen05.fence::before_thread_sync;", "tcgen05.fence::after_thread_sync;"
RANK = """mov.u32 %r1, %cluster_ctarank; setp.eq.u32 %p1, %warp, 0;
    setp.eq.and.u32 %p2, %r1, 0, %first;"""
MULTICAST = f"""@%first mbarrier.arrive.expect_tx.shared::cta.b64 _, [{FULL}], 4096;
    mov.b16 %h1, 3; mov.b64 %d9, 0x12F0000000000000;
    @%p2 cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes.multicast::cluster.L2::cache_hint
        [%s], [%ones], 4096, [{FULL}], %h1, %d9;"""  # noqa: E501
MMA = "@%p2 tcgen05.mma.cta_group::2.kind::f16"
COMMIT = """@%p2
    tcgen05.commit.cta_group::2.mbarrier::arrive::one.shared::cluster.multicast::cluster.b64"""

# Two MMAs of 256 x 32 x 16 on a tile of ones, which the even CTA loads for both.
PAIR = f"""{RANK}
    @%first mbarrier.init.shared::cta.b64 [{FULL}], 1;
    @%first mbarrier.init.shared::cta.b64 [{READY}], 2;
    @%first mbarrier.init.shared::cta.b64 [{DONE}], 1;
    @%first mbarrier.init.shared::cta.b64 [{LATE}], 1;
    <started: {SYNC}>
    @%p1 tcgen05.alloc.cta_group::2.sync.aligned.shared::cta.b32 [{SLOT}], 32;
    {SYNC} ld.shared.b32 %r5, [{SLOT}];
    {MULTICAST} {wait(FULL)} mapa.shared::cluster.u32 %r2, %s, 0;
    @%first mbarrier.arrive.release.cluster.shared::cluster.b64 _, [%r2 + 16392];
    {descriptor("%d1", 0, 1)} {descriptor("%d2", 256, 1)}
    @!%p2 bra issued; <ready: {wait(READY)}> {AFTER}
    {MMA}<fill:.collector::a::fill> [%r5], <a: %d1>, %d1, 0x10080010, 0; <between:>
    {MMA}<use:.collector::a::lastuse> [%r5], %d1, %d2, 0x10080010, 1; <after:>
    <early:> {COMMIT} [{DONE}], %h1; <late:>
    issued: {wait(DONE)} {AFTER}
    shl.b32 %r6, %warp, 21; add.u32 %r6, %r6, %r5;
    tcgen05.ld.sync.aligned.32x32b.x1.b32 {{%r7}}, [%r6]; tcgen05.wait::ld.sync.aligned; {BEFORE}
    <read: {SYNC}> @%p1 tcgen05.dealloc.cta_group::2.sync.aligned.b32 %r5, 32;
    mad.lo.u32 %r8, %r1, 128, %t; mad.wide.u32 %d3, %r8, 4, %out; st.global.b32 [%d3], %r7;"""


def launch(text, seed=0, target="sm_100a", strict=True):
    out, ones = aligned(np.zeros(256, np.float32)), aligned(np.ones(2048, np.float16))
    ptx = module(text, target=target, pointers=("out", "ones"))
    qt.sim.launch(ptx, 2, 128, [out, ones], cluster=2, shared_bytes=32768, seed=seed, strict=strict)
    return out


@pytest.mark.parametrize("target", ["sm_100a", "sm_103a", "sm_100f"])
def test_a_pair(target):
    for seed in SEEDS:
        assert (launch(edit(PAIR), seed, target) == 32).all()


def test_a_later_commit_vouches_for_an_earlier_one():
    assert (launch(edit(PAIR, early=f"{COMMIT} [{LATE}], %h1;")) == 32).all()


def test_the_collector_serves_several_mmas():
    again = f"{MMA}.collector::a::use [%r5], %d1, %d1, 0x10080010, 1;"
    assert (launch(edit(PAIR, between=again)) == 48).all()


OVERWRITE = f"""@%p2 tcgen05.commit.cta_group::2.mbarrier::arrive::one.b64 [{LATE}]; {wait(LATE)}
    st.shared.b32 [%s], 0; fence.proxy.async;"""


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"started": ""}, "may not have started.*tcgen05.alloc"),
        ({"ready": ""}, "race on shared"),
        ({"read": "bar.sync 0;"}, "the pair frees it while warp . of the other CTA"),
        ({"late": f"{COMMIT} [{LATE}], %h1;"}, "exits while a commit may still arrive"),
        ({"fill": ""}, "the collector is empty"),
        ({"between": f"{MMA} [%r5], %d1, %d1, 0x10080010, 1;"}, "the collector is empty"),
        (
            {"after": f"{MMA}.collector::a::use [%r5], %d1, %d1, 0x10080010, 1;"},
            "the collector is empty",
        ),
        ({"a": "%d2"}, "the collector holds a different A.*collector::a::fill"),
        ({"between": OVERWRITE}, "the collector holds a different A"),
    ],
    ids=lambda value: "+".join(value) if isinstance(value, dict) else "",
)
def test_a_broken_pair(changes, message):
    expect_under_every_seed(launch, PAIR, changes, message)


def test_a_pair_is_counted():
    with qt.sim.profile() as launches:
        launch(edit(PAIR))
    even, odd = launches[0].ctas.values()
    assert (even.global_read_bytes, odd.global_read_bytes) == (4096, 0)
    assert even.shared_written_bytes == odd.shared_written_bytes == 4096
    assert (even.mmas, odd.mmas) == ({"f16": 2}, {})
    assert even.flops == odd.flops == {"f16": 2 * 2 * 128 * 32 * 16}
    # A once, half of B twice, and the address of tensor memory by each thread.
    assert even.shared_read_bytes == odd.shared_read_bytes == 32 * (128 + 2 * 16) + 128 * 4


@pytest.mark.parametrize("strict", [False, True])
def test_a_cta_stays_until_a_multicast_has_landed(strict):
    text = f"""{RANK} @%first mbarrier.init.shared::cta.b64 [{FULL}], 1; {SYNC} {MULTICAST}
        <leave:> {wait(FULL)}"""
    launch(edit(text), strict=strict)
    expect_under_every_seed(
        lambda text, seed: launch(text, seed, strict=strict),
        text,
        {"leave": "setp.eq.u32 %p3, %r1, 1; @%p3 ret;"},
        "a CTA exits while shared address 0x1000400",
    )


EXCHANGE = f"""{RANK} xor.b32 %r2, %r1, 1; mad.lo.u32 %r3, %t, 4, %s;
    mapa.shared::cluster.u32 %r4, %r3, %r2;
    <started: barrier.cluster.arrive.relaxed; barrier.cluster.wait;>
    st.shared::cluster.u32 [%r4], %r2; <written: {SYNC}>
    ld.shared::cluster.u32 %r5, [%r4]; ld.shared.u32 %r6, [%r3]; <read: {SYNC}>
    mad.lo.u32 %r5, %r5, 2, %r6; cvt.rn.f32.u32 %r5, %r5;
    mad.lo.u32 %r8, %r1, 128, %t; mad.wide.u32 %d3, %r8, 4, %out; st.global.b32 [%d3], %r5;"""


def test_loads_and_stores_across_a_cluster():
    for seed in SEEDS:
        np.testing.assert_array_equal(launch(edit(EXCHANGE), seed), np.repeat([2, 1], 128))


@pytest.mark.parametrize(
    ("piece", "message"),
    [
        ("started", "may not have started"),
        ("written", "race on shared"),
        ("read", "has exited|a CTA exits while"),
    ],
)
def test_a_missing_cluster_barrier(piece, message):
    expect_under_every_seed(launch, EXCHANGE, {piece: ""}, message)


@pytest.mark.parametrize(
    "access",
    [
        "ld.global.nc.L1::no_allocate.L2::256B.v4.b32 {%r1, %r2, %r3, %r4}, [%out];",
        "ld.global.L1::evict_last.L2::cache_hint.b32 %r1, [%out], %out;",
        "st.b32 [%out], 1;",
        "red.global.add.u32 [%out], 1;",
        "mad.lo.u32 %r1, %t, 4, %s; cp.async.ca.shared.global [%r1], [%out], 4; cp.async.wait_all;",
        f"""@%first mbarrier.arrive.expect_tx.shared::cta.b64 _, [{FULL}], 16;
        @%first cp.async.bulk.shared::cta.global.mbarrier::complete_tx::bytes
            [%s], [%out], 16, [{FULL}]; {wait(FULL)}""",
    ],
    ids=range(6),
)
def test_a_dependent_grid_waits_before_it_touches_an_array(access):
    text = f"""@%first mbarrier.init.shared::cta.b64 [{FULL}], 1;
        griddepcontrol.launch_dependents; setp.eq.u32 %p1, %warp, 1;
        @%p1 griddepcontrol.wait; bar.sync 0; {access}"""
    run(text.replace("@%p1 grid", "grid"), strict=True)
    run(text)
    with pytest.raises(qt.SimulationError, match=r"not ordered after griddepcontrol\.wait"):
        run(text, strict=True)


def test_one_warp_can_wait_for_earlier_grids_for_the_others():
    text = "@%first griddepcontrol.wait; bar.sync 0; st.global.b32 [%out], 1;"
    assert run(text, 64, strict=True)[0] == 1


@pytest.mark.parametrize("target", ["sm_100a", "sm_103a", "sm_100f", "sm_103f"])
def test_a_family_names_its_scales_by_block(target):
    text = """setp.ne.u32 %p1, %t, %t; @%p1 tcgen05.mma.cta_group::1.kind::mxf4nvf4.block_scale.SIZE
        [%r1], %d1, %d1, %r1, [%r1], [%r1], 0;
        cvt.u8.u32 %b1, 0x72; cvt.rn.f16x2.e2m1x2 %r2, %b1; st.global.b32 [%out], %r2;"""
    assert list(run(text.replace("SIZE", "block16"), target=target).view(np.float16)[:2]) == [1, 6]
    for size in ("scale_vec::2X", "scale_vec::4X"):
        if target.endswith("a"):
            run(text.replace("SIZE", size), target=target)
            continue
        with pytest.raises(qt.SimulationError, match=f"the target {target} lacks .*{size}"):
            run(text.replace("SIZE", size), target=target)


@pytest.mark.parametrize("target", ["sm_103a", "sm_100f"])
def test_the_later_targets_need_a_later_ptx(target):
    ptx = module("", target=target).replace("8.8", "8.7")
    with pytest.raises(qt.SimulationError, match=r"needs PTX version 8\.8"):
        qt.sim.launch(ptx, 1, 32, [None])
