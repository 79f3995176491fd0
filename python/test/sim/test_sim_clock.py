"""The clock against cases worked by hand, and against what must hold of any prediction."""

import itertools
import json

import numpy as np
import pytest
from sim_support import SEEDS, aligned, descriptor, module, registers, wait

import quartile as qt
import quartile.language as tl
from quartile.sim import _assembly
from quartile.sim._gpus import GPUS, H100

BARRIER = "%s + 16384"
INIT = f"@%first mbarrier.init.shared.b64 [{BARRIER}], 1; bar.sync 0;"


def clock(
    body, threads=32, *, grid=1, target="sm_90a", words=1024, shared=32768, cluster=1, **conditions
):
    out = aligned(np.zeros(words, np.uint32))
    options = {"shared_bytes": shared, "cluster": cluster, "waive": ["poison", "shared-race"]}
    with qt.sim.profile(clock=True, **conditions) as launches:
        qt.sim.launch(module(body, target=target), grid, threads, [out], **options)
    return launches[0]


def loop(trips, body, before="", after="", pragma='.pragma "nounroll";'):
    return f"""{before} mov.u32 %r0, 0;
        trip: {pragma} {body}
        add.u32 %r0, %r0, 1; setp.lt.u32 %p0, %r0, {trips}; @%p0 bra trip; {after}"""


def cycles_per_trip(body, *arguments, before="", after="", **options):
    short, long = (
        clock(loop(trips, body, before, after), *arguments, **options).prediction.cycles
        for trips in (8, 40)
    )
    return (long - short) / 32


def chains(instruction, count=8, length=8):
    """Independent chains of `instruction`, with what makes them vary and keeps them alive."""
    names = [f"%r{10 + i}" for i in range(count)]
    return {
        "body": "".join(instruction.replace("X", name) for name in names * length),
        "before": "".join(f"mov.b32 {name}, %t;" for name in names),
        "after": "".join(f"st.shared.b32 [%s], {name};" for name in names),
    }


@pytest.mark.parametrize(
    ("instruction", "gpu", "lanes"),
    [
        ("fma.rn.f32 X, X, X, X;", "H100", 128),
        ("prmt.b32 X, X, %t, 0x1234;", "H100", 64),
        ("ex2.approx.ftz.f32 X, X;", "H100", 16),
        ("ex2.approx.ftz.f32 X, X;", "B200", 16),
        ("ex2.approx.ftz.f32 X, X;", "B300", 32),
    ],
)
def test_arithmetic_runs_at_the_rate_of_its_unit(instruction, gpu, lanes):
    target = "sm_90a" if gpu == "H100" else "sm_100f"
    taken = cycles_per_trip(**chains(instruction), threads=512, target=target, gpu=gpu)
    assert taken == pytest.approx(64 * 512 / lanes, rel=0.1)


def test_one_chain_runs_at_its_latency():
    chain = chains("fma.rn.f32 X, X, X, X;", count=1, length=64)
    assert cycles_per_trip(**chain) == pytest.approx(64 * 4.5, rel=0.1)


def test_what_ptxas_removes_is_free():
    fused = cycles_per_trip(**chains("fma.rn.f32 X, X, X, X;"), threads=512)
    padded = """{ .reg .b32 copy, product, same, unused;
        mov.b32 copy, X; sin.approx.f32 unused, X; cos.approx.f32 same, %t;
        mul.f32 product, copy, copy; add.f32 X, product, same; }"""
    assert cycles_per_trip(**chains(padded), threads=512) == pytest.approx(fused, rel=0.02)


@pytest.mark.parametrize("ways", [2, 8, 32])
def test_bank_conflicts_cost_a_cycle_each(ways):
    before = f"and.b32 %r1, %t, 31; mad.lo.u32 %r1, %r1, {4 * ways}, %s;"
    taken = cycles_per_trip(8 * "ld.shared.b32 %r2, [%r1];", 256, before=before)
    assert taken == pytest.approx(8 * 8 * ways, rel=0.05)


LOAD = "mad.wide.u32 %d1, %r0, 128, %out; ld.global.b32 %r1, [%d1]; add.u32 %r2, %r2, %r1;"
KEEP = "st.shared.b32 [%s], %r2;"


def test_a_load_waits_for_dram_or_for_l2():
    cold, warm = (cycles_per_trip(LOAD, after=KEEP, words=2048, warm=w) for w in (False, True))
    assert H100.l2_latency < warm < H100.l2_latency + 60
    assert cold - warm == pytest.approx(H100.dram_seconds * H100.hertz, rel=0.05)


def test_a_small_loop_of_loads_is_unrolled():
    unrolled, rolled = (
        clock(loop(64, LOAD, after=KEEP, pragma=pragma), words=2048).prediction.cycles
        for pragma in ("", '.pragma "nounroll";')
    )
    assert 3 < rolled / unrolled < 4


def test_a_load_for_the_next_trip_is_hidden():
    work = 150 * "fma.rn.f32 %r2, %r2, %r2, %r2;"
    load = "mad.wide.u32 %d1, %r0, 128, %out; ld.global.b32 %r3, [%d1];"
    use = "add.f32 %r2, %r2, %r1;"
    now = cycles_per_trip(f"{load} mov.b32 %r1, %r3; {use} {work}", after=KEEP, words=2048)
    ahead = cycles_per_trip(f"{use} {load} {work} mov.b32 %r1, %r3;", after=KEEP, words=2048)
    assert ahead < 0.6 * now


STREAM = """mov.u32 %r1, %ctaid.x; mad.lo.u32 %r1, %r1, 1024, %t; mad.wide.u32 %d1, %r1, 16, %out;
    ld.global.v4.b32 {%r2, %r3, %r4, %r5}, [%d1]; setp.eq.u32 %p1, %r2, 7; @%p1 trap;"""


@pytest.mark.parametrize("gpu", GPUS)
def test_a_stream_takes_drams_time_at_any_clock_rate(gpu):
    ctas = 2**14
    target = f"sm_{GPUS[gpu].architectures[0]}a"
    wide = STREAM + "".join(
        f"ld.global.v4.b32 {registers(8, 4)}, [%d1 + {4096 * i}];" for i in (1, 2, 3)
    )
    with qt.sim.sample(2):
        launch = clock(wide, 256, grid=ctas, words=ctas * 4096, shared=0, target=target, gpu=gpu)
    least = ctas * 16384 / GPUS[gpu].dram_bytes_per_second
    for rate in (1.6e9, 2.4e9):
        assert least < launch.predict(clock_rate=rate).cycles / rate < 1.1 * least
    assert launch.prediction.limit.startswith("The limit is DRAM")


def read_row(passes, trips, stride):
    """Each CTA of 256 threads reads `trips` times 4 KiB, `stride` bytes after the one before."""
    start = f"mov.u32 %r1, %ctaid.x; mul.lo.u32 %r1, %r1, {stride};"
    start += "mad.lo.u32 %r1, %t, 16, %r1; cvt.u64.u32 %d1, %r1; add.u64 %d1, %d1, %out;"
    load = f"ld.global.v4.b32 {registers(4, 4)}, [%d1 + OFFSET]; add.u32 %r2, %r2, %r4;"
    row = "".join(load.replace("OFFSET", str(4096 * i)) for i in range(trips))
    return start + loop(passes, row, after=KEEP)


@pytest.mark.parametrize(("trips", "least", "most"), [(4, 1, 1.1), (24, 1.7, 2)])
def test_a_second_pass_is_free_only_while_the_caches_hold_the_rows(trips, least, most):
    ctas, size = 132 * 8 * 4, 4096 * trips
    options = {"grid": ctas, "words": ctas * size // 4, "shared": 16}
    with qt.sim.sample(2):
        once, twice = (clock(read_row(n, trips, size), 256, **options) for n in (1, 2))
    assert once.prediction.residents >= 6
    assert least <= twice.prediction.cycles / once.prediction.cycles < most


def test_a_small_array_stays_in_l1_from_one_cta_to_the_next():
    with qt.sim.sample(2):
        launch = clock(read_row(1, 4, 0), 256, grid=132 * 5, words=4096, shared=150_000)
    prediction = launch.prediction
    rate = H100.at(prediction.clock_rate).read_bytes_per_cycle
    assert prediction.busy["port to L2"] * prediction.cycles == pytest.approx(16384 / rate)


def test_another_ctas_memory_is_slow():
    def taken(rank):
        before = f"""mov.u32 %r1, %cluster_ctarank; xor.b32 %r1, %r1, {rank};
            mad.lo.u32 %r3, %t, 16, %s; mapa.shared::cluster.u32 %r3, %r3, %r1; {sync}"""
        load = f"ld.shared::cluster.v4.b32 {registers(4, 4)}, [%r3];"
        return cycles_per_trip(4 * load, 256, before=before, after=sync, grid=2, cluster=2)

    sync = "barrier.cluster.arrive; barrier.cluster.wait;"
    assert taken(0) == pytest.approx(16384 / 128, rel=0.1)
    assert taken(1) == pytest.approx(16384 / H100.remote_bytes_per_cycle, rel=0.1)


def tensor_loop(columns, target):
    """The keywords of `cycles_per_trip` for eight MMAs of float16."""
    if target == "sm_90a":
        sums = registers(10, columns // 2)
        mma = f"wgmma.mma_async.sync.aligned.m64n{columns}k16.f32.f16.f16"
        mma += f" {sums}, %d1, %d1, 1, 1, 1, 0, 0;"
        return {
            "before": descriptor("%d1", 0, 0) + "wgmma.fence.sync.aligned;",
            "body": 8 * mma + "wgmma.commit_group.sync.aligned; wgmma.wait_group.sync.aligned 1;",
            "after": "wgmma.wait_group.sync.aligned 0;",
            "threads": 128,
        }
    shape = 1 << 4 | columns >> 3 << 17 | 128 >> 4 << 24
    return {
        "before": f"""{INIT} {descriptor("%d1", 0, 1)}
            tcgen05.alloc.cta_group::1.sync.aligned.shared::cta.b32 [%s + 16400], 256;
            ld.shared.b32 %r1, [%s + 16400];""",
        "body": 8 * f"@%first tcgen05.mma.cta_group::1.kind::f16 [%r1], %d1, %d1, {shape}, 0;",
        "after": f"""@%first tcgen05.commit.cta_group::1.mbarrier::arrive::one.b64 [{BARRIER}];
            {wait(BARRIER)} tcgen05.dealloc.cta_group::1.sync.aligned.b32 %r1, 256;""",
    }


@pytest.mark.parametrize(
    ("target", "columns", "published"),
    [
        *(("sm_100a", *row) for row in [(16, 39), (64, 48), (128, 64), (256, 128)]),
        *(("sm_90a", *row) for row in [(64, 32), (256, 128)]),
    ],
)
def test_mmas_take_their_published_cycles(target, columns, published, monkeypatch):
    monkeypatch.setattr(_assembly, "ask", lambda *_: _assembly.Assembly())
    parts = tensor_loop(columns, target)
    assert cycles_per_trip(**parts, target=target) == pytest.approx(8 * published, rel=0.02)
    body = loop(1, parts["body"], parts["before"], parts["after"])
    launch = clock(body, parts.get("threads", 32), target=target)
    assert launch.total.mma_cycles == 8 * published
    if published == 39:
        assert launch.estimate.limit == "tensor cores"


def test_the_collector_and_tensor_memory_save_the_reading_of_a():
    parts = tensor_loop(64, "sm_100a")
    mma = parts["body"][: len(parts["body"]) // 8]
    kept = "".join(mma.replace("f16", f"f16.collector::a::{use}") for use in ("fill", "lastuse"))
    held = mma.replace("%d1, %d1", "[%r1 + 128], %d1")
    for body, cycles in ((kept, 48 + 32), (2 * held, 32 + 32)):
        taken = cycles_per_trip(**{**parts, "body": 4 * body}, target="sm_100a")
        assert taken == pytest.approx(4 * cycles, rel=0.02)


@pytest.mark.parametrize(
    ("body", "nanoseconds"),
    [
        ("bar.sync 0;", 14),
        ("barrier.cluster.arrive.relaxed; barrier.cluster.wait;", 50),
        ("barrier.cluster.arrive; barrier.cluster.wait;", 175),
        ("fence.acq_rel.gpu;", 385),
        ("atom.global.add.u32 %r1, [%out], %r1;", 164),
    ],
)
def test_synchronisation_takes_its_published_time(body, nanoseconds):
    taken = cycles_per_trip(
        8 * body, 32, before="mov.u32 %r1, 0;", grid=2, cluster=2, target="sm_103a", gpu="B300"
    )
    assert taken / 8 / GPUS["B300"].hertz * 1e9 == pytest.approx(nanoseconds, rel=0.2)


def test_a_prefetch_hides_the_fetch_of_a_tensor_map():
    def cycles(prefetch):
        body = f"""{prefetch} {INIT} {WORK}
            @%first mbarrier.arrive.expect_tx.shared.b64 _, [{BARRIER}], 1024;
            @%first cp.async.bulk.tensor.1d.shared::cta.global.mbarrier::complete_tx::bytes
                [%s + 1024], [%map, {{0}}], [{BARRIER}]; {wait(BARRIER)}"""
        ptx = module(body, target="sm_100a", pointers=(), maps=("map",))
        tensor_map = qt.sim.TensorMap(aligned(np.zeros(256, np.float32)), (256,))
        with qt.sim.profile(clock=True) as launches:
            qt.sim.launch(ptx, 1, 32, [tensor_map], shared_bytes=32768, waive=["shared-race"])
        return launches[0].prediction.cycles

    saved = cycles("") - cycles("prefetch.tensormap [%map];")
    assert saved == pytest.approx(GPUS["B200"].map_fetch_latency, rel=0.1)


def test_geforce_halves_the_rate_of_float_sums():
    def taken(kind, sums):
        mma = f"mma.sync.aligned.m16n8k16.row.col.{kind}.f16.f16.{kind} "
        factors = f"{registers(1, 4)}, {registers(5, 2)}"
        body = "".join(
            f"{mma} {registers(i, sums)}, {factors}, {registers(i, sums)};"
            for i in range(12, 44, 4)
        )
        after = "".join(f"st.shared.b32 [%s], %r{i};" for i in range(12, 44, 4))
        return cycles_per_trip(body, 256, after=after, target="sm_120a")

    flops = 8 * 8 * 2 * 16 * 8 * 16
    assert flops / taken("f32", 4) == pytest.approx(512, rel=0.05)
    assert flops / taken("f16", 2) == pytest.approx(1024, rel=0.05)


def test_a_bulk_store_that_all_lanes_ask_for_is_made_once():
    store = "cp.async.bulk.global.shared::cta.bulk_group [%out], [%s], 4096;"
    done = "cp.async.bulk.commit_group; cp.async.bulk.wait_group 0;"
    one, every = (clock(f"{guard} {store} {done}") for guard in ("@%first", ""))
    assert every.total.global_written_bytes == 4096
    assert every.prediction.cycles == pytest.approx(one.prediction.cycles, rel=0.05)


WORK = loop(200, "fma.rn.f32 %r2, %r2, %r2, %t;", after=KEEP)


@pytest.mark.parametrize(
    ("grid", "waves"), [(132, 1), (133, 2), (132 * 9, 9), (132 * 900 + 1, 901)]
)
def test_waves(grid, waves):
    with qt.sim.sample(2):
        one, many = (clock(WORK, grid=each, shared=200_000).prediction for each in (1, grid))
    assert many.residents == 1
    expected = waves * (one.cycles + H100.cta_latency) - H100.cta_latency
    assert many.cycles == pytest.approx(expected, rel=0.01)


def test_the_longest_cta_ends_the_launch():
    uneven = "mov.u32 %r1, %ctaid.x; setp.ne.u32 %p1, %r1, 77; @%p1 ret;" + WORK
    alone = clock(WORK).prediction.cycles
    assert clock(uneven, grid=132).prediction.cycles == pytest.approx(alone, rel=0.02)


@pytest.mark.parametrize(("cluster", "sms"), [(2, 148), (4, 132), (8, 120)])
def test_large_clusters_leave_sms_idle(cluster, sms):
    with qt.sim.sample(1):
        launch = clock(WORK, grid=1600, cluster=cluster, target="sm_100a", shared=200_000)
    assert launch.prediction.busy_sms == sms


def test_a_sampled_cluster_takes_over_its_share():
    body = f"""{INIT} mov.u32 %r5, %ctaid.x; mov.u32 %r6, 0; .reg .b128 %answer;
        tile: {WORK} mad.wide.u32 %d1, %r5, 4, %out; @%first red.global.add.u32 [%d1], 1;
        bar.sync 0; @%first mbarrier.arrive.expect_tx.shared.b64 _, [{BARRIER}], 16;
        @%first clusterlaunchcontrol.try_cancel.async.shared::cta.mbarrier::complete_tx::bytes.b128
            [%s + 64], [{BARRIER}];
        {wait(BARRIER, "%r6")} xor.b32 %r6, %r6, 1; ld.shared.b128 %answer, [%s + 64];
        clusterlaunchcontrol.query_cancel.is_canceled.pred.b128 %p3, %answer; @!%p3 ret;
        clusterlaunchcontrol.query_cancel.get_first_ctaid::x.b32.b128 %r5, %answer; bra tile;"""
    options = {"grid": 148 * 5, "target": "sm_100a", "shared": 200_000}
    whole = clock(body, **options)
    with qt.sim.sample(2):
        part = clock(body, **options)
    assert part.total.global_written_bytes * 74 == whole.total.global_written_bytes
    assert part.predicted_seconds == pytest.approx(whole.predicted_seconds, rel=0.03)


def test_a_wait_ends_after_its_signal_and_names_it():
    body = f"""{INIT} setp.eq.u32 %p1, %warp, 1; @%p1 bra late;
        {wait(BARRIER)} st.global.b32 [%out], 1; ret;
        late: {WORK} setp.eq.u32 %p2, %t, 32;
        @%p2 mbarrier.arrive.shared.b64 _, [{BARRIER}];"""
    prediction, alone = clock(body, 64).prediction, clock(WORK).prediction.cycles
    stall = prediction.stalls[0]
    assert (stall.state, stall.ring) == ("other warps", "the mbarrier at 0x4400")
    assert stall.cycles == pytest.approx(alone, rel=0.05)
    lines = module(body).splitlines()
    assert "mbarrier.arrive" in lines[int(stall.cause.split()[-1]) - 1]
    assert prediction.limit.startswith("Latency is the limit")
    assert clock("").prediction.limit.startswith("The launch is the limit")


@qt.jit
def gemm(a, b, c, BM: tl.constexpr = 128, BN: tl.constexpr = 128):
    m, n = tl.program_id(0) * BM, tl.program_id(1) * BN
    acc = tl.zeros((BM, BN), tl.float32)
    for k in range(0, a.shape[1], 64):
        acc = tl.dot(a.load((m, k), (BM, 64)), b.load((n, k), (BN, 64)).T, acc)
    c.store((m, n), acc)


def time_gemm(size=(256, 256, 1024), **options):
    m, n, k = size
    a, b, c = np.ones((m, k), np.float16), np.ones((n, k), np.float16), np.zeros((m, n), np.float32)
    with qt.sim.profile(clock=True) as launches:
        gemm[m // 128, n // 128](*map(qt.view, (a, b, c)), **options)
    return launches[0], c


@pytest.mark.parametrize("options", [{}, {"num_ctas": 2}, {"split_k": 2}], ids=repr)
def test_the_seed_changes_neither_the_result_nor_the_time(target, options):
    times = []
    for seed in SEEDS:
        with qt.simulate(target, seed):
            launch, c = time_gemm(**options)
        assert (c == 1024).all()
        times.append(launch.predicted_seconds)
    assert max(times) == pytest.approx(min(times), rel=0.005)
    assert min(times) > launch.estimate.seconds


def test_a_sample_predicts_the_whole(target):
    whole, _ = time_gemm((1536, 1664, 128), persistent=False)
    with qt.sim.sample(2):
        part, _ = time_gemm((1536, 1664, 128), persistent=False)
    assert part.predicted_seconds == pytest.approx(whole.predicted_seconds, rel=0.02)


def test_the_timeline(target, tmp_path):
    launch, _ = time_gemm(split_k=1)
    prediction = launch.prediction
    stall = next(each for each in prediction.stalls if each.state == "a copy")
    assert stall.role == ("compute" if target == "sm_90a" else "MMA")
    assert stall.ring.startswith("the ring of")
    with open(__file__) as source:
        assert ".load(" in source.readlines()[int(stall.cause.rpartition(":")[2]) - 1]
    report = " ".join(str(launch).split())
    assert prediction.limit in report and "not measured" in report

    launch.save_trace(tmp_path / "trace.json")
    events = json.loads((tmp_path / "trace.json").read_text())["traceEvents"]
    tracks = {each["args"]["name"]: each["tid"] for each in events if each["name"] == "thread_name"}
    assert {"load", stall.role} <= {name.split(",")[0] for name in tracks}
    assert {"tensor cores", "TMA", "DRAM"} <= {each["name"] for each in events if each["ph"] == "C"}
    for track in tracks.values():
        spans = [each for each in events if each["ph"] == "X" and each["tid"] == track]
        for before, after in itertools.pairwise(spans):
            assert before["ts"] + before["dur"] == pytest.approx(after["ts"], abs=2e-3)
        assert all(each["dur"] > 0 for each in spans)
        assert spans[-1]["ts"] < prediction.seconds * 1e6
    tensor_cycles = prediction.busy["tensor cores"] * prediction.cycles
    assert tensor_cycles == pytest.approx(launch.total.mma_cycles / launch.launched_ctas, rel=0.05)


def test_without_ptxas_registers_are_estimated(monkeypatch):
    with qt.simulate("sm_90a"), qt.sim.sample(1):
        launch, _ = time_gemm((2048, 2048, 128), persistent=False)
    reported = launch.predict().registers
    monkeypatch.setattr(_assembly, "ask", lambda *_: _assembly.Assembly())
    assert launch.predict().registers == pytest.approx(reported, rel=0.25)


def test_the_report_of_ptxas_is_read_by_entry():
    report = """ptxas info : (C7515) wgmma.mma_async instructions are serialized due to x in 'b'
        Compiling entry function 'ab' for 'sm_90a'\n Used 40 registers
        Compiling entry function 'b' for 'sm_90a'\n Function properties for b
        96 bytes stack frame, 64 bytes spill stores, 80 bytes spill loads\n Used 154 registers"""
    found = [_assembly.read(report, entry) for entry in ("ab", "b", "c")]
    none = (0, 0, 0)
    assert found == [(40, False, none), (154, True, (64, 64, 80)), (None, False, none)]


def test_spills_in_a_loop_cost_their_stores(monkeypatch):
    parts = chains("fma.rn.f32 X, X, X, X;", count=100, length=1)

    def taken(*spills):
        assembly = _assembly.Assembly(64, spills=_assembly.Spills(*spills))
        monkeypatch.setattr(_assembly, "ask", lambda *_: assembly)
        return cycles_per_trip(**parts, threads=1024, gpu="H200")

    rate = GPUS["H200"].at(GPUS["H200"].hertz).write_bytes_per_cycle
    assert taken(160, 320, 320) == pytest.approx(160 * 1024 / rate, rel=0.05)
    # A slot with one store is only loaded in the loop.
    assert taken() < taken(160, 160, 160) < 0.25 * taken(160, 320, 320)


def test_ptxas_is_asked_about_spills():
    parts = chains("fma.rn.f32 X, X, X, X;", count=100, length=1)
    loads = "mad.lo.u32 %r1, %t, 4, %s;"
    loads += "".join(f"ld.volatile.shared.b32 %r{10 + i}, [%r1 + {4 * i}];" for i in range(100))
    stores = parts["after"].replace("st.shared", "st.volatile.shared")
    ptx = module(loop(8, parts["body"], loads, stores)).replace(") {", ") .maxntid 1024 {", 1)
    with qt.sim.profile(clock=True) as launches:
        qt.sim.launch(ptx, 1, 1024, [None], shared_bytes=8192, waive=["poison", "shared-race"])
    prediction = launches[0].prediction
    assert prediction.spilled_bytes >= 4 * (100 - 64)
    assert prediction.stalls[0].state == "its spills"
    assert "spills" in str(launches[0])


def test_without_the_clock_there_is_no_prediction():
    with qt.sim.profile() as outer:
        timed = clock(WORK)
    assert outer[0].predicted_seconds is None and timed.predicted_seconds > 0
    with pytest.raises(qt.LaunchError, match=r"clock=True"):
        outer[0].save_trace("unwritten.json")
    assert clock(WORK, target="sm_80").predicted_seconds is None


@pytest.mark.parametrize(
    ("conditions", "message"),
    [
        ({"gpu": "A100"}, "gpu must be one of H100, H200"),
        ({"gpu": "B200"}, "cannot time PTX for sm_90a on the B200"),
        ({"clock_rate": 1.9}, "clock_rate is in hertz"),
        ({"clock_rate": float("nan")}, "clock_rate is in hertz"),
    ],
)
def test_bad_conditions(conditions, message):
    with pytest.raises(qt.LaunchError, match=message):
        clock("", **conditions)
    with pytest.raises(qt.LaunchError, match="need clock=True"), qt.sim.profile(gpu="H100"):
        pass
