"""What kernels that are right on a B200 do, although PTX does not promise it or barely does."""

import numpy as np
import pytest
from sim_support import SEEDS, descriptor, edit, expect_under_every_seed, run, wait
from test_sim_synchronisation import AFTER, BEFORE, COMMIT, DONE, FREE, MMA, ONES, PROXY_FENCE

import quartile as qt

# Each warp stores its threads' numbers where PTX says, and reads them back through `lane`.
ROUND_TRIP = """setp.eq.u32 %p1, %warp, 0; mov.u32 %r1, %cluster_ctarank;
    @%p1 tcgen05.alloc.cta_group::1.sync.aligned.shared::cta.b32 [%s], 64; bar.sync 0;
    <base: ld.shared.b32 %r5, [%s];> shl.b32 %r2, %warp, 5; mad.lo.u32 %r6, %r2, 65536, %r5;
    tcgen05.st.sync.aligned.32x32b.x1.b32 [%r6 + 9], {%t}; tcgen05.wait::st.sync.aligned;
    <lane:> mad.lo.u32 %r6, %r2, 65536, %r5;
    tcgen05.ld.sync.aligned.<shape:32x32b>.x1.b32 {%r7}, [%r6 + 9]<half:>;
    tcgen05.wait::ld.sync.aligned; bar.sync 0;
    @%p1 tcgen05.dealloc.cta_group::1.sync.aligned.b32 %r5, 64;
    mad.lo.u32 %r8, %r1, 128, %t; mad.wide.u32 %d1, %r8, 4, %out; st.global.b32 [%d1], %r7;"""
THREADS = np.arange(256) % 128


def launch(text, threads=128, **options):
    return run(text, threads, target="sm_100a", grid=2, cluster=2, **options)[:256]


@pytest.mark.parametrize(
    ("changes", "expected", "check"),
    [
        ({"lane": "mov.b32 %r2, 0;"}, THREADS, "lane"),
        ({"lane": "mad.lo.u32 %r2, %r1, 128, %r2;"}, THREADS, "lane"),
        ({"lane": "xor.b32 %r2, %r2, 64;"}, THREADS, "lane"),
        ({"lane": "mov.b32 %r2, 16;", "shape": "16x32bx2", "half": ", 0"}, THREADS | 16, "lane"),
        ({"base": "mov.b32 %r5, 0;"}, THREADS, "base"),
    ],
    ids=range(5),
)
def test_addresses_of_tensor_memory(changes, expected, check):
    np.testing.assert_array_equal(launch(edit(ROUND_TRIP), strict=True), THREADS)
    np.testing.assert_array_equal(launch(edit(ROUND_TRIP, **changes)), expected)
    with pytest.raises(qt.SimulationError, match=f"check: tensor-memory-{check} "):
        launch(edit(ROUND_TRIP, **changes), strict=True)


def test_a_lane_within_the_quarter_still_counts():
    with pytest.raises(qt.SimulationError, match="cannot start in lane 16"):
        launch(edit(ROUND_TRIP, lane="mov.b32 %r2, 16;"))


# Warp 4 learns that the MMA and the loads are over only because the other warps have exited.
EXITS = f"""setp.eq.u32 %p1, %warp, 4; @%first mbarrier.init.shared::cta.b64 [{DONE}], 1;
    @%p1 tcgen05.alloc.cta_group::1.sync.aligned.shared::cta.b32 [{FREE}], 32;
    {ONES} {PROXY_FENCE} bar.sync 0; ld.shared.b32 %r5, [{FREE}]; @%p1 bra free; <early:>
    {descriptor("%d1", 0, 1)} {MMA} {COMMIT} [{DONE}]; {wait(DONE)} {AFTER}
    shl.b32 %r6, %warp, 21; add.u32 %r6, %r6, %r5;
    tcgen05.ld.sync.aligned.32x32b.x1.b32 {{%r7}}, [%r6]; tcgen05.wait::ld.sync.aligned; {BEFORE}
    st.global.b32 [%out], %r7; ret;
    free: <meet: barrier.cluster.arrive; barrier.cluster.wait;> {AFTER}
    tcgen05.dealloc.cta_group::1.sync.aligned.b32 %r5, 32;"""
EARLY = {"early": "barrier.cluster.arrive;"}


@pytest.mark.parametrize("strict", [False, True])
@pytest.mark.parametrize(
    "changes",
    [
        {},
        {"meet": "barrier.cluster.arrive.relaxed; barrier.cluster.wait;"},
        {"meet": "bar.sync 0;"},
        EARLY | {"meet": "barrier.cluster.arrive; barrier.cluster.wait;" * 2},
    ],
    ids=["cluster", "relaxed", "cta", "next phase"],
)
def test_an_exit_counts_as_an_arrival(changes, strict):
    for seed in SEEDS:
        out = launch(edit(EXITS, **changes), 160, seed=seed, strict=strict)
        assert out.view(np.float32)[0] == 16


@pytest.mark.parametrize(
    "changes", [EARLY, {"meet": "bar.sync 1, 32;"}], ids=["arrived", "counted"]
)
def test_a_barrier_that_need_not_wait_for_the_exit_orders_nothing(changes):
    expect_under_every_seed(
        lambda text, seed: launch(text, 160, seed=seed),
        EXITS,
        changes,
        "race on tensor memory|not all allocated",
    )


# Warp 0 frees the columns without waiting for its copy.
UNUSED_COPY = f"""setp.eq.u32 %p1, %warp, 0; @%first mbarrier.init.shared::cta.b64 [{DONE}], 1;
    @%p1 tcgen05.alloc.cta_group::1.sync.aligned.shared::cta.b32 [{FREE}], 32;
    {ONES} {PROXY_FENCE} bar.sync 0; ld.shared.b32 %r5, [{FREE}]; {descriptor("%d1", 0, 1)}
    @%first tcgen05.cp.cta_group::1.32x128b.warpx4 [%r5 + 16], %d1; <then:>
    <free: @%p1> tcgen05.dealloc.cta_group::1.sync.aligned.b32 %r5, 32;"""
READ_BY_WARP_1 = f"""{COMMIT} [{DONE}]; @!%p1 bra read; bra free; read: {wait(DONE)}
    tcgen05.ld.sync.aligned.32x32b.x1.b32 {{%r7}}, [%r5 + 0x200010];
    tcgen05.wait::ld.sync.aligned; st.volatile.global.b32 [%out], 1;
    free: ld.volatile.global.b32 %r8, [%out]; setp.eq.u32 %p2, %r8, 0; @%p2 bra free;"""


def test_a_copy_that_nothing_uses_needs_no_wait():
    """The pipelined kernel of Gluon's tutorial on block scales ends in this way."""
    for seed in SEEDS:
        launch(edit(UNUSED_COPY), seed=seed)
    with pytest.raises(qt.SimulationError, match=r"(?s)tcgen05\.cp.*check: load-before-dealloc "):
        launch(edit(UNUSED_COPY), strict=True)


@pytest.mark.parametrize(
    ("changes", "earlier"),
    [
        ({"then": MMA}, "mma"),
        ({"then": READ_BY_WARP_1}, "ld"),
        ({"free": "@!%p1"}, "cp"),
    ],
    ids=["multiplied", "read", "freed by another warp"],
)
def test_an_unused_copy_hides_no_other_race(changes, earlier):
    expect_under_every_seed(
        lambda text, seed: run(text, 64, target="sm_100a", seed=seed),
        UNUSED_COPY,
        changes,
        rf"tcgen05\.{earlier}.*check: tensor-memory-(race|unallocated) ",
    )


def test_a_parameter_whose_address_is_kept_in_32_bits():
    """Triton 3.9 reaches its tensor maps in this way."""
    body = """mov.b32 %r1, out_; cvt.u64.u32 %d1, %r1; cvta.param.u64 %d1, %d1;
        ld.u64 %d2, [%d1]; st.global.b32 [%d2], 7;"""
    assert run(body, 1, target="sm_120a")[0] == 7
