"""Counters against cases worked by hand, samples of a launch, and the roofline."""

import numpy as np
import pytest
from reference import random_scaled
from sim_support import aligned, descriptor, module, registers, run, wait

import quartile as qt
import quartile.language as tl
from quartile import _roofline

BARRIER = "%s + 16384"


def count(body, *arguments, **options):
    with qt.sim.profile() as launches:
        run(body, *arguments, **options)
    (launch,) = launches
    return launch


@pytest.mark.parametrize(
    ("stride", "offset", "sectors"), [(0, 0, 1), (4, 0, 4), (4, 4, 5), (16, 0, 16), (64, 0, 32)]
)
def test_sectors_of_a_warp(stride, offset, sectors):
    access = f"mad.wide.u32 %d1, %t, {stride}, %out; ld.global.b32 %r1, [%d1 + {offset}];"
    launch = count(f"{access} {access} st.b32 [%d1 + {offset}], 0;", grid=3)
    assert launch.total.global_read_bytes == 3 * 2 * 32 * sectors
    assert launch.total.global_written_bytes == 3 * 32 * sectors
    assert launch.distinct_read_bytes == launch.distinct_written_bytes == 32 * sectors


def test_parameters_and_idle_lanes_are_not_traffic():
    total = count("mad.wide.u32 %d1, %t, 64, %out; @%first red.global.add.u32 [%d1], 1;").total
    assert (total.global_read_bytes, total.global_written_bytes) == (32, 32)
    assert total.instructions == 8


@pytest.mark.parametrize(
    ("access", "size", "stride", "wavefronts", "conflicts"),
    [
        ("ld.shared.b32 %r2, [%r1]", 4, 4, 1, 0),
        ("ld.shared.b32 %r2, [%r1]", 4, 0, 1, 0),
        ("ld.shared.b32 %r2, [%r1]", 4, 8, 2, 1),
        ("ld.shared.b32 %r2, [%r1]", 4, 128, 32, 31),
        ("ld.shared.b32 %r2, [%r1]", 4, 132, 1, 0),
        ("st.shared.u8 [%r1], 0", 1, 1, 1, 0),
        ("st.shared.b64 [%r1], 0", 8, 8, 2, 0),
        ("st.shared.b64 [%r1], 0", 8, 16, 4, 2),
        (f"ld.shared.v4.b32 {registers(2, 4)}, [%r1]", 16, 16, 4, 0),
        (f"ld.shared.v4.b32 {registers(2, 4)}, [%r1]", 16, 64, 16, 12),
        (f"ldmatrix.sync.aligned.m8n8.x2.shared.b16 {registers(2, 2)}, [%r1]", 8, 16, 2, 0),
        (f"ldmatrix.sync.aligned.m8n8.x2.shared.b16 {registers(2, 2)}, [%r1]", 8, 128, 16, 14),
        ("cp.async.cg.shared.global [%r1], [%out], 16", 16, 32, 8, 4),
    ],
)
def test_bank_conflicts(access, size, stride, wavefronts, conflicts):
    total = count(f"mad.lo.u32 %r1, %t, {stride}, %s; {access};").total
    assert (total.shared_wavefronts, total.bank_conflicts) == (wavefronts, conflicts)
    moved = (32 * size, 0) if access.startswith("ld") else (0, 32 * size)
    assert (total.shared_read_bytes, total.shared_written_bytes) == moved


def test_the_worst_line_comes_first():
    launch = count("""
        .file 1 "kernel.py"
        .loc 1 11 0
        mad.lo.u32 %r1, %t, 8, %s; ld.shared.b32 %r2, [%r1]; ld.shared.b32 %r2, [%r1 + 4];
        .loc 1 12 0
        mad.lo.u32 %r1, %t, 16, %s; st.shared.b32 [%r1 + 1024], 0;""")
    worst = [("kernel.py:12: st.shared.b32", 3), ("kernel.py:11: ld.shared.b32", 2)]
    assert list(launch.conflicts_by_line.items()) == worst
    assert "3 at kernel.py:12: st.shared.b32" in str(launch)


def test_a_tensor_copy_counts_only_what_lies_inside_the_tensor():
    body = f"""@%first mbarrier.init.shared::cta.b64 [{BARRIER}], 1; bar.sync 0;
        @%first mbarrier.arrive.expect_tx.shared::cta.b64 _, [{BARRIER}], 1024;
        @%first cp.async.bulk.tensor.2d.shared::cta.global.mbarrier::complete_tx::bytes.L2::cache_hint
            [%s], [%map, {{192, 5}}], [{BARRIER}], %map; {wait(BARRIER)}
        @%first cp.async.bulk.tensor.2d.global.shared::cta.bulk_group.L2::cache_hint
            [%map, {{0, 6}}], [%s], %map;
        cp.async.bulk.commit_group; cp.async.bulk.wait_group.read 0;"""  # noqa: E501
    tensor = qt.sim.TensorMap(aligned(np.zeros((8, 256), np.uint8)), (8, 128))
    ptx = module(body, pointers=(), maps=("map",))
    with qt.sim.profile() as launches:
        qt.sim.launch(ptx, 1, 32, [tensor], shared_bytes=32768, strict=True)
    total = launches[0].total
    assert (total.global_read_bytes, total.global_written_bytes) == (3 * 64, 2 * 128)
    assert total.shared_read_bytes == total.shared_written_bytes == 1024
    assert total.shared_wavefronts == 16


def test_mmas_of_a_warp_and_of_a_warpgroup():
    total = count(
        f"""{descriptor("%d1", 0, 0)} wgmma.fence.sync.aligned;
        wgmma.mma_async.sync.aligned.m64n16k32.f32.e4m3.e4m3 {registers(20, 8)}, %d1, %d1, 0, 1, 1;
        wgmma.commit_group.sync.aligned; wgmma.wait_group.sync.aligned 0;
        mma.sync.aligned.m16n8k8.row.col.f32.f16.f16.f32
            {registers(30, 4)}, {registers(40, 2)}, {registers(50, 1)}, {registers(30, 4)};""",
        256,
    ).total
    assert total.mmas == {"f8": 2, "f16": 8}
    assert total.flops == {"f8": 2 * 2 * 64 * 16 * 32, "f16": 8 * 2 * 16 * 8 * 8}
    assert total.shared_read_bytes == 2 * 32 * (64 + 16)


@qt.jit
def gemm(a, b, c):
    m, n = tl.program_id(0) * 128, tl.program_id(1) * 128
    acc = tl.zeros((128, 128), tl.float32)
    for k in range(0, a.shape[1], 256):
        acc = tl.dot(a.load((m, k), (128, 256)), b.load((n, k), (128, 256)).T, acc)
    c.store((m, n), acc)


@qt.jit
def copy(x, y):
    at = tl.program_id(0) * 1024 + tl.arange(0, 1024)
    tl.store(y + at, tl.load(x + at))


def test_where_the_host_puts_an_array_changes_no_figure(target, rng):
    values = rng.standard_normal((128, 256)).astype(np.float16)

    def measure(offset):
        a, b, c = (aligned(each, offset) for each in (values, values, values[:, :128]))
        with qt.sim.profile(clock=True) as launches:
            copy[32,](a, b)
            gemm[1, 1](qt.view(a), qt.view(b), qt.view(c))
        return [
            (
                each.total.global_read_bytes,
                each.total.global_written_bytes,
                each.distinct_read_bytes,
                each.distinct_written_bytes,
                each.predicted_seconds,
            )
            for each in launches
        ]

    expected = measure(0)
    assert expected[0][:4] == (values.nbytes,) * 4
    assert measure(16) == measure(112) == expected


def test_a_slice_keeps_its_misalignment():
    x, y = (aligned(np.zeros(1025, np.float32))[1:] for _ in range(2))
    with qt.simulate("sm_90a"), qt.sim.profile() as launches:
        copy[1,](x, y)
    assert launches[0].distinct_read_bytes == x.nbytes + 32


def test_a_sample_of_a_gemm(target, rng):
    (a, x), (b, y) = (random_scaled(rng, (rows, 512), exact=True) for rows in (256, 384))
    whole, part = (aligned(np.full((256, 384), np.nan, np.float32)) for _ in range(2))
    plain = {"num_ctas": 1}
    with qt.sim.profile() as launches:
        gemm[2, 3](a, b, qt.view(whole), **plain)
        with qt.sim.sample([1, -2]):
            gemm[2, 3](a, b, qt.view(part), **plain)
    expected = np.full_like(whole, np.nan)
    for tile in (np.s_[128:, :128], np.s_[:128, 256:]):
        expected[tile] = (x @ y.T)[tile]
    np.testing.assert_array_equal(part, expected)

    full, sampled = launches
    kind = "f16" if target == "sm_90a" else "f4"
    assert full.total.flops == {kind: 2 * 256 * 384 * 512}
    assert sampled.total.flops == {kind: 2 * 2 * 128 * 128 * 512}
    assert full.distinct_written_bytes == whole.nbytes
    assert full.distinct_read_bytes == (256 + 384) * (256 + 32)
    assert full.busy_sms == pytest.approx(6, rel=0.05)
    assert sampled.estimate.seconds == pytest.approx(full.estimate.seconds, rel=0.05)
    assert "6 CTAs, counted for a sample of 2" in str(sampled)
    assert "a roofline, not measured" in str(full)


MARK = "mov.u32 %r1, %ctaid.x; mad.wide.u32 %d1, %r1, 4, %out; st.global.b32 [%d1], 1;"


@pytest.mark.parametrize(
    ("clusters", "ctas"),
    [(1, [0, 1]), (3, [0, 1, 4, 5, 8, 9]), (99, range(10)), ([3, -2, 0], [0, 1, 6, 7])],
)
def test_which_clusters_a_sample_runs(clusters, ctas):
    with qt.sim.sample(clusters):
        assert list(np.flatnonzero(run(MARK, grid=10, cluster=2))) == list(ctas)
    assert run(MARK, grid=10).sum() == 10


@pytest.mark.parametrize("clusters", [0, -1, [], [0.5], "3", None, [(0, 1)]], ids=repr)
def test_a_bad_sample(clusters):
    with pytest.raises(qt.LaunchError, match="clusters must be"), qt.sim.sample(clusters):
        pass


def test_a_sample_outside_the_grid(target, rng):
    a, _ = random_scaled(rng, (128, 256))
    with qt.sim.sample([5]):
        with pytest.raises(qt.LaunchError, match="names cluster 5, but the launch has 5"):
            run(MARK, grid=5)
        with pytest.raises(qt.LaunchError, match="names cluster 5, but the launch has 1"):
            gemm[1, 1](
                a,
                a,
                qt.view(np.empty((128, 128), np.float32)),
                num_ctas=1,
                persistent=False,
                split_k=1,
            )


def test_profiles_nest_and_leave_out_failed_launches():
    with qt.sim.profile() as outer:
        run(MARK)
        with qt.sim.profile() as inner:
            run(MARK, grid=2, target="sm_90")
            with pytest.raises(qt.SimulationError):
                run("trap;")
    run(MARK)
    assert [launch.launched_ctas for launch in outer] == [1, 2]
    assert inner == outer[1:]
    assert inner[0].estimate is None
    assert "no rates for sm_90" in str(inner[0])


def test_busy_sms_follow_the_work():
    assert count(MARK, grid=133).busy_sms == pytest.approx(66.5)
    one_works = "mov.u32 %r1, %ctaid.x; setp.eq.u32 %p1, %r1, 7; @%p1 st.global.b32 [%out], 1;"
    assert count(one_works, grid=132).busy_sms == 1


@pytest.mark.parametrize(
    ("target", "work", "seconds", "limit"),
    [
        ("sm_100a", {"flops": {"f4": 9e15, "f16": 2.25e15}}, 2, "tensor cores"),
        ("sm_100a", {"flops": {"f8": 4.5e15}, "busy_sms": 37}, 4, "tensor cores"),
        ("sm_100a", {"dram_bytes": 7.67e12, "flops": {"f4": 8e15}}, 1, "DRAM"),
        ("sm_90a", {"dram_bytes": 64 * 1.829e9, "busy_sms": 1}, 1, "DRAM"),
        ("sm_90a", {"shared_bytes": 128 * 1.829e9, "busy_sms": 2}, 0.5, "shared memory"),
        # NVIDIA's ratings: on GeForce 50, FP4 is eight times as fast as 16 bits.
        (
            "sm_120a",
            {"flops": {"f4": 1676e12, "f16": 209.5e12}, "busy_sms": 170},
            2,
            "tensor cores",
        ),
        ("sm_121a", {"dram_bytes": 273e9, "flops": {"f4": 400e12}, "busy_sms": 48}, 1, "DRAM"),
        ("sm_89", {"flops": {"f8": 330e12}, "busy_sms": 128}, 1, "tensor cores"),
        ("sm_80", {"flops": {"tf32": 156e12}, "busy_sms": 108}, 1, "tensor cores"),
    ],
)
def test_roofline(target, work, seconds, limit):
    idle = {"dram_bytes": 0, "shared_bytes": 0, "flops": {}, "busy_sms": 148}
    assert _roofline.estimate(target, **idle | work) == (pytest.approx(seconds, rel=1e-3), limit)
