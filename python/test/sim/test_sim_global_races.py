"""Races between CTAs on global memory, in PTX that is written by hand or at random."""

import itertools

import numpy as np
import pytest
from sim_support import SEEDS, aligned, edit, module, run, wait

import quartile as qt

ROLE = "mov.u32 %r0, %ctaid.x; setp.eq.u32 %p0, %r0, {};"
# One CTA hands word 1 to the other, through the flag in word 0.
HANDOVER = """@!%p0 bra other;
    <produce: st.global.b32 [%out + 4], 7;>
    <release: st.release.gpu.global.b32 [%out], 1;>
    ret;
    other: <poll: ld.acquire.gpu.global.b32 %r1, [%out];>
    setp.eq.u32 %p1, %r1, 0; @%p1 bra other;
    <acquire:>
    <consume: ld.global.b32 %r2, [%out + 4];>
    st.global.b32 [%out + 8], %r2;"""
RELAXED_STORE = "st.relaxed.gpu.global.b32 [%out], 1;"
RELAXED_POLL = "ld.volatile.global.b32 %r1, [%out];"
BULK_STORE = """st.shared.v4.b32 [%s], {{7, 7, 7, 7}}; fence.proxy.async; bar.sync 0;
    @%first cp.async.bulk.global.shared::cta.bulk_group [%out + 16], [%s], 16;
    cp.async.bulk.commit_group; cp.async.bulk.wait_group{} 0;"""
BULK_LOAD = """@%first mbarrier.init.shared::cta.b64 [%s], 1; fence.proxy.async; bar.sync 0;
    @%first mbarrier.arrive.expect_tx.shared::cta.b64 _, [%s], 16;
    @%first cp.async.bulk.shared::cta.global.mbarrier::complete_tx::bytes
        [%s + 16], [%out + 16], 16, [%s];"""
ASYNC_LOAD = "@%first cp.async.ca.shared.global [%s], [%out + 16], 16;"
READ = "ld.global.b32 %r2, [%out + 16];"
OVERWRITE = "mov.b32 %r2, 7; st.global.b32 [%out + 16], %r2;"

ORDERED = {
    "release and acquire": {},
    "atomics": {
        "release": "red.release.gpu.global.add.u32 [%out], 1;",
        "poll": "atom.acquire.gpu.global.or.b32 %r1, [%out], 0;",
    },
    "fences": {
        "release": "fence.acq_rel.gpu;" + RELAXED_STORE,
        "poll": RELAXED_POLL,
        "acquire": "membar.sys;",
    },
    "one-way fences": {
        "release": "fence.release.gpu;" + RELAXED_STORE,
        "poll": RELAXED_POLL,
        "acquire": "fence.acquire.gpu;",
    },
    "a bulk store": {"produce": BULK_STORE.format(""), "consume": READ},
    "a bulk load": {"produce": BULK_LOAD + wait("%s"), "consume": OVERWRITE},
    "cp.async": {"produce": ASYNC_LOAD + "cp.async.wait_all;", "consume": OVERWRITE},
}
UNORDERED = {
    "no release": {"release": RELAXED_STORE},
    "no acquire": {"poll": RELAXED_POLL},
    "a plain flag": {"release": "fence.sc.gpu; st.global.b32 [%out], 1;"},
    "a narrow release": {"release": "st.release.cta.global.b32 [%out], 1;"},
    "a narrow acquire": {"poll": "ld.acquire.cluster.global.b32 %r1, [%out];"},
    "a narrow fence": {"release": "membar.cta;" + RELAXED_STORE},
    "a fence the wrong way": {"release": "fence.acquire.gpu;" + RELAXED_STORE},
    "a late fence": {"release": RELAXED_STORE + "fence.sc.gpu;"},
    "an early fence": {"poll": "fence.sc.gpu;" + RELAXED_POLL},
    "a late store": {"release": "st.release.gpu.b32 [%out], 1; st.b32 [%out + 4], 8;"},
    "a bulk store": {"produce": BULK_STORE.format(".read"), "consume": READ},
    "a bulk load": {
        "produce": BULK_LOAD,
        "release": "st.release.gpu.b32 [%out], 1;" + wait("%s"),
        "consume": OVERWRITE,
    },
    "cp.async": {
        "produce": ASYNC_LOAD,
        "release": "st.release.gpu.b32 [%out], 1; cp.async.wait_all;",
        "consume": OVERWRITE,
    },
}


def is_reported(body, threads=32, grid=2, check="global-race", **options):
    """Whichever of the first two CTAs has `%p0` set, and under every seed."""
    verdicts = set()
    for cta, seed in itertools.product((0, 1), SEEDS):
        try:
            run(
                ROLE.format(cta) + body, threads, grid=grid, seed=seed, global_races=True, **options
            )
            verdicts.add(False)
        except qt.SimulationError as error:
            assert f"check: {check} " in str(error)
            verdicts.add(True)
    (verdict,) = verdicts
    return verdict


@pytest.mark.parametrize("name", ORDERED)
def test_a_handover(name):
    body = edit(HANDOVER, **ORDERED[name])
    assert not is_reported(body)
    assert run(ROLE.format(1) + body, grid=2, global_races=True)[2] == 7


@pytest.mark.parametrize("name", UNORDERED)
def test_a_broken_handover(name):
    body = edit(HANDOVER, **UNORDERED[name])
    assert is_reported(body)
    run(ROLE.format(0) + body, grid=2)


def test_a_release_covers_other_warps_only_after_a_barrier():
    def handover(between, release="st.release.gpu.global.b32 [%out], 1;"):
        produce = f"setp.eq.u32 %p2, %warp, 1; @%p2 st.global.b32 [%out + 4], 7; {between}"
        return edit(HANDOVER, produce=produce, release="@%first " + release)

    assert is_reported(handover(""), 64)
    assert not is_reported(handover("bar.sync 0;"), 64)
    habit = handover("membar.gl; bar.sync 0;", RELAXED_STORE)
    assert not is_reported(habit, 64)
    assert is_reported(habit, 64, strict=True, waive="repeated-store")


def test_the_scope_of_a_cluster_serves_within_one():
    body = edit(HANDOVER).replace(".gpu", ".cluster")
    assert is_reported(body) and not is_reported(body, cluster=2)
    assert is_reported(edit(HANDOVER).replace(".gpu", ".cta"), cluster=2)


ADD = "red.global.add.u32 [%out], 1;"
STORE = "st.global.b32 [%out], 1;"


@pytest.mark.parametrize(
    ("one", "other", "races"),
    [
        (ADD, "atom.global.max.u32 %r1, [%out], 5;", False),
        (ADD, RELAXED_POLL, False),
        (ADD, "ld.global.b32 %r1, [%out];", True),
        (ADD, STORE, True),
        (ADD, "red.cta.global.add.u32 [%out], 1;", True),
        (ADD, "red.global.add.u64 [%out], 1;", True),
        (ADD, ADD + "ld.global.b32 %r1, [%out];", True),
        (
            "mov.b32 %r1, 0; red.global.add.noftz.f16x2 [%out], %r1;",
            "mov.b16 %h1, 0; red.global.add.noftz.f16 [%out + 2], %h1;",
            False,
        ),
        (STORE, STORE, False),
        (STORE, "st.global.b32 [%out], 0;", True),
        (STORE, "st.global.b32 [%out], 2;" + STORE, True),
        ("st.global.b32 [%out], 0;", "ld.global.b32 %r1, [%out];", True),
        ("st.global.b8 [%out], 1;", "st.global.b8 [%out + 1], 2;", False),
        ("st.global.b8 [%out + 15], 1;", "ld.global.v2.b64 {%d1, %d2}, [%out];", True),
    ],
    ids=range(14),
)
def test_a_pair_of_accesses(one, other, races):
    assert is_reported(f"@%p0 bra one; {other} ret; one: {one}") == races


def test_a_flag_that_nobody_waits_for_orders_nothing():
    count = "atom.acq_rel.gpu.global.add.u32 %r1, [%out], 1;"
    assert is_reported(f"@%p0 st.b32 [%out + 4], 1; {count} @!%p0 ld.b32 %r2, [%out + 4];")
    assert is_reported(f"{count} st.b32 [%out + 4], %r0; {count}")


def test_a_cluster_takes_no_work_from_the_others():
    body = f"""mbarrier.init.shared::cta.b64 [%s], 1;
        mbarrier.arrive.expect_tx.shared::cta.b64 _, [%s], 16; st.global.b32 [%out], %r0;
        clusterlaunchcontrol.try_cancel.async.shared::cta.mbarrier::complete_tx::bytes.b128
            [%s + 16], [%s]; {wait("%s")}"""
    assert is_reported(body, 1, target="sm_100a")


def test_the_second_run_leaves_no_trace():
    body = ROLE.format(0) + "atom.add.u32 %r1, [%out], 1; mad.wide.u32 %d1, %r1, 4, %out;"
    with qt.sim.profile() as launches:
        out = run(body + "st.b32 [%d1 + 4], %r0;", 1, grid=300, global_races=True)
    assert out[0] == 300 and list(out[1:301]) == list(range(300)) and len(launches) == 1


def test_the_report_names_the_argument_and_both_ctas():
    ptx = module(ROLE.format(0) + "@%p0 st.b16 [%out + 10], 1;\n@!%p0 ld.b64 %d1, [%out + 8];")
    with pytest.raises(qt.SimulationError) as caught:
        qt.sim.launch(ptx, 2, 1, [aligned(np.zeros(8, np.int16))], global_races=True)
    assert str(caught.value).startswith(
        "test: race on element 5 of argument 0 (out_): "
        "a read by CTA (1, 0, 0) is not ordered after a write by CTA (0, 0, 0)\n"
    )


def test_memory_follows_what_is_touched_up_to_a_limit(monkeypatch):
    huge = np.zeros(2**32, np.uint8)
    ptx = module(
        """mov.u32 %r0, %ctaid.x; mad.lo.u32 %r0, %r0, 32, %t; mad.wide.u32 %d1, %r0, 65536, %out;
        ld.global.b8 %r1, [%d1];"""
    )
    monkeypatch.setenv("QUARTILE_SIM_RACE_BYTES", "1000000")
    qt.sim.launch(ptx, 8, 32, [huge], global_races=True)
    qt.sim.launch(ptx, 2048, 32, [huge])
    with pytest.raises(qt.SimulationError, match=r"limit of 1000000 bytes.*SIM_RACE_BYTES"):
        qt.sim.launch(ptx, 2048, 32, [huge], global_races=True)
    with qt.sim.sample(8):
        qt.sim.launch(ptx, 2048, 32, [huge], global_races=True)
    monkeypatch.setenv("QUARTILE_SIM_RACE_BYTES", "much")
    with pytest.raises(qt.LaunchError, match="QUARTILE_SIM_RACE_BYTES must be a positive"):
        qt.sim.launch(ptx, 8, 32, [huge], global_races=True)


def draw_program(rng, ctas):
    """Accesses, and messages that each have a flag. Says whether happens-before finds a race."""
    code = [[] for _ in range(ctas)]
    known = [set() for _ in range(ctas)]
    accesses, races = [], False
    cta = 0
    for step in range(rng.integers(4, 40)):
        other = rng.integers(ctas)
        flag = f"[%out + {64 + 4 * step}]"
        if other != cta and rng.random() < 0.85:
            stores = f"st.release.gpu.b32 {flag}, 1;", f"membar.gl; st.relaxed.gpu.b32 {flag}, 1;"
            order, fence = [("acquire", ""), ("relaxed", "membar.gl;")][rng.integers(2)]
            code[cta].append(stores[rng.integers(2)])
            code[other].append(
                f"""poll{step}: ld.{order}.gpu.b32 %r1, {flag}; setp.eq.u32 %p1, %r1, 0;
                @%p1 bra poll{step}; {fence}"""
            )
            known[other] |= known[cta]
        cta = other
        size = int(rng.choice([1, 2, 4, 8]))
        start = size * rng.integers(32 // size)
        touched, writes = set(range(start, start + size)), rng.random() < 0.4
        value = int.from_bytes(bytes([step + 1] * size), "little")
        place = f"b{8 * size} [%out + {start}]"
        load = f"ld.b{8 * size} %d1, [%out + {start}];"
        code[cta].append(f"st.{place}, {value};" if writes else load)
        races |= any(
            touched & earlier and (writes or wrote) and index not in known[cta]
            for index, (earlier, wrote) in enumerate(accesses)
        )
        known[cta].add(len(accesses))
        accesses.append((touched, writes))
    return code, races


def test_random_programs_against_happens_before(rng):
    verdicts = []
    for _ in range(200):
        code, races = draw_program(rng, rng.integers(2, 6))
        for _ in range(2):
            body = "".join(
                f"{ROLE.format(cta)} @!%p0 bra skip{cta}; {' '.join(lines)} ret; skip{cta}:"
                for cta, lines in zip(rng.permutation(len(code)), code, strict=True)
            )
            if races:
                with pytest.raises(qt.SimulationError, match="check: global-race"):
                    run(body, 1, grid=len(code), global_races=True)
            else:
                run(body, 1, grid=len(code), global_races=True)
        verdicts.append(races)
    assert 40 < sum(verdicts) < 160
