"""Every check has a name; strict mode adds some, and a caller can waive most."""

import re
from pathlib import Path

import numpy as np
import pytest
import test_sim_clusters as clusters
import test_sim_synchronisation as sync
from own_kernels import prepare
from sim_support import aligned, descriptor, edit, module, registers, wait
from test_mutations import SYNCHRONISES, mutants

import quartile as qt
from quartile._native import simulator

WAIVABLE = [name for name, is_waivable in simulator.checks() if is_waivable]
INIT = "@%first mbarrier.init.shared::cta.b64 [%s], 1; bar.sync 0;"
ARRIVE = "@%first mbarrier.arrive.shared::cta.b64 _, [%s];"
ALLOC = "tcgen05.alloc.cta_group::1.sync.aligned.shared::cta.b32 [%s], 32; ld.shared.b32 %r5, [%s];"
FREE = "tcgen05.dealloc.cta_group::1.sync.aligned.b32 %r5, 32;"
PEER = "mov.u32 %r1, %cluster_ctarank; xor.b32 %r2, %r1, 1; mapa.shared::cluster.u32 %r2, %s, %r2;"
COPY = """@%first cp.async.bulk.shared::cta.global.mbarrier::complete_tx::bytes
    [%s + 128], [%out], 16, [%s];"""
WGMMA = {"target": "sm_90a", "threads": 128}
TCGEN05 = {"threads": 128}
PAIR = {"threads": 128, "ctas": 2}


def store(address, shape="32x32b.x1"):
    return f"""tcgen05.st.sync.aligned.{shape}.b32 [{address}], {{%t}};
        tcgen05.wait::st.sync.aligned;"""


# Each warp stores other scales, where all four should store the same.
SCALES = f"""setp.eq.u32 %p1, %warp, 0; @%first mbarrier.init.shared::cta.b64 [%s + 8], 1;
    @%p1 tcgen05.alloc.cta_group::1.sync.aligned.shared::cta.b32 [%s], 32; bar.sync 0;
    ld.shared.b32 %r5, [%s]; shl.b32 %r6, %warp, 21; add.u32 %r6, %r6, %r5; {store("%r6 + 16")}
    bar.sync 0; {descriptor("%d1", 1024, 1)}
    @%first tcgen05.mma.cta_group::1.kind::mxf4.block_scale
        [%r5], %d1, %d1, 0x08840480, [%r5 + 16], [%r5 + 16], 0;
    {sync.COMMIT} [%s + 8]; {wait("%s + 8")} @%p1 {FREE}"""


def shifted_mma(columns):
    return edit(sync.TCGEN05).replace("kind::f16 [%r5]", f"kind::f16 [%r5 + {columns}]")


# For each check, a kernel that breaks it and no other.
FATAL = {
    "ptx": ("add.s32 %r1, %t;", {}),
    "unsupported": (
        f"""{ALLOC} @%first tcgen05.mma.cta_group::1.kind::f16
            [%r5], 0, 0, 0x08040010, {{1, 0, 0, 0}}, 0;""",
        {},
    ),
    "out-of-bounds": ("st.global.b32 [%out + 4096], 0;", {}),
    "misaligned": ("st.shared.b32 [%s + 2], 0;", {}),
    "operand": ("bar.sync 16;", {}),
    "descriptor": (f"{ALLOC} tcgen05.cp.cta_group::1.128x128b [%r5], 0;", {}),
    "tensor-map": ("cp.async.bulk.prefetch.tensor.1d.L2.global [%out, {0}];", {}),
    "convergence": ("@%first bar.sync 0;", {}),
    "barrier-state": (ARRIVE, {}),
    "tensor-memory-allocation": (ALLOC * 17, {}),
    "trap": ("trap;", {}),
    "deadlock": (INIT + wait("%s"), {}),
    "runaway-loop": ("forever: bra forever;", {}),
}
DEFAULT = {
    "shared-race": ("st.shared.b32 [%s], %warp;", {"threads": 64}),
    "tensor-memory-race": (edit(sync.TCGEN05, loaded=""), TCGEN05),
    "register-race": (edit(sync.WGMMA, early="add.f32 %r31, %r30, %r30;"), WGMMA),
    "proxy-fence": (edit(sync.WGMMA, fence=""), WGMMA),
    "wgmma-fence": (edit(sync.WGMMA, arrive=""), WGMMA),
    "poison": (
        """ld.shared.b32 %r1, [%s]; st.global.b32 [%out], %r1; red.global.add.u32 [%out], %r2;
        @%p1 st.global.b32 [%out], %r3; add.u64 %d1, %d1, %out; st.global.b32 [%d1], 1;""",
        {},
    ),
    "uniform-operand": ("bar.sync %t;", {}),
    "expect-tx": (f"{INIT} @%first mbarrier.complete_tx.shared::cta.b64 [%s], 16; {ARRIVE}", {}),
    "mbarrier-overwritten": (f"{INIT} st.shared.b32 [%s], 0; {ARRIVE}", {}),
    "cta-started": (f"{PEER} ld.shared::cluster.b32 %r3, [%r2]; {clusters.SYNC}", {"ctas": 2}),
    "cta-exited": (
        f"""{PEER} {clusters.SYNC} setp.eq.u32 %p1, %r1, 1; @%p1 ret;
        {clusters.SYNC} ld.shared::cluster.b32 %r3, [%r2];""",
        {"ctas": 2},
    ),
    "copy-at-exit": (f"{INIT} @%first mbarrier.expect_tx.shared::cta.b64 [%s], 16; {COPY}", {}),
    "tensor-memory-leak": (ALLOC, {}),
    "tensor-memory-permit": (
        f"tcgen05.relinquish_alloc_permit.cta_group::1.sync.aligned; {ALLOC} {FREE}",
        {},
    ),
    "tensor-memory-unallocated": (f"{ALLOC} {store('%r5 + 40')} {FREE}", {}),
    "tensor-memory-alignment": (ALLOC + store("%r5 + 1", "32x32b.x1.unpack::16b") + FREE, {}),
    "scale-copies": (SCALES, TCGEN05),
    "collector": (edit(clusters.PAIR, fill=""), PAIR),
    "global-race": (
        "mov.u32 %r1, %ctaid.x; st.global.b32 [%out], %r1;",
        {"ctas": 2, "global_races": True},
    ),
}
STRICT = {
    "tensor-memory-lane": (f"{ALLOC} {store('%r5 + 0x800000')} {FREE}", {}),
    "tensor-memory-base": (f"{ALLOC} mov.b32 %r5, 0; {store('%r5')} {FREE}", {}),
    "tensor-memory-column": (shifted_mma(2).replace("}, [%r6]", "}, [%r6 + 2]"), TCGEN05),
    "tcgen05-fence": (edit(sync.TCGEN05, after=""), TCGEN05),
    "load-before-dealloc": (
        f"{ALLOC} tcgen05.ld.sync.aligned.32x32b.x1.b32 {{%r1}}, [%r5]; {FREE}",
        {},
    ),
    "pair-allocation": (edit(clusters.PAIR, started=""), PAIR),
    "every-proxy-fence": (edit(sync.REFILL, reader=""), {"threads": 64}),
    "lane-order": ("@%first st.shared.b32 [%s], 1; ld.shared.b32 %r1, [%s];", {}),
    "relaxed-order": (edit(sync.REMOTE_ARRIVAL, fence=""), {"ctas": 2}),
    "missed-phase": (
        f"""{INIT} {ARRIVE} {wait("%s")} setp.eq.u32 %p1, %warp, 1; @%p1 red.add.u32 [%out], 1;
        spin: ld.volatile.u32 %r1, [%out]; setp.eq.u32 %p2, %r1, 0; @%p2 bra spin; {ARRIVE}""",
        {"threads": 64},
    ),
    "mbarrier-reuse": (INIT * 2, {}),
    "wgmma-operands": (
        f"""{descriptor("%d1", 0, 0)} wgmma.fence.sync.aligned;
        wgmma.mma_async.sync.aligned.m64n8k16.f32.f16.f16
            {registers(20, 4)}, {registers(10, 4)}, %d1, 0, 1, 1, 0;
        wgmma.commit_group.sync.aligned; add.u32 %r10, %t, 1; wgmma.wait_group.sync.aligned 0;""",
        WGMMA,
    ),
    "quiet-exit": (edit(sync.COPIES, drained="", reuse=""), {"threads": 64}),
    "dependent-launch": ("st.global.b32 [%out], 1; griddepcontrol.wait;", {}),
    "repeated-store": ("st.global.b32 [%out], 1;", {"ctas": 2, "global_races": True}),
}


def launch(body, threads=32, ctas=1, target="sm_100a", **options):
    arrays = [aligned(np.zeros(1024, np.uint32)), aligned(np.ones(2048, np.float16))]
    ptx = module(body, target=target, pointers=("out", "ones"))
    options |= {"cluster": ctas, "shared_bytes": 32768, "max_steps": 20_000}
    qt.sim.launch(ptx, ctas, threads, arrays, **options)
    return arrays[0]


def test_the_manual_and_these_tests_have_every_check():
    manual = (Path(__file__).parents[3] / "docs" / "guides" / "simulator.md").read_text(
        encoding="utf-8"
    )
    tables = manual.split("| Check | What it reports |")[1:]
    listed = [
        re.findall(r"^\| `(\S+)` \|", table.split("\n\n")[0], re.MULTILINE) for table in tables
    ]
    assert listed == [list(DEFAULT), list(FATAL), list(STRICT)]
    assert [*DEFAULT, *STRICT] == WAIVABLE
    assert [*FATAL, *WAIVABLE] == [name for name, _ in simulator.checks()]


@pytest.mark.parametrize("name", FATAL)
def test_a_fatal_check(name):
    body, shape = FATAL[name]
    with pytest.raises(qt.SimulationError, match=rf"\n  check: {name} \(cannot be waived\)$"):
        launch(body, waive=WAIVABLE, **shape)
    with pytest.raises(qt.LaunchError, match=f"cannot go on past the check '{name}'"):
        launch(body, waive=name, **shape)


@pytest.mark.parametrize("name", [*DEFAULT, *STRICT])
def test_a_waiver_drops_its_own_check_and_no_other(name):
    body, shape = (DEFAULT | STRICT)[name]
    # A relaxed arrival is not wrong in itself: it only fails to order something.
    shown = "shared-race" if name == "relaxed-order" else name
    others = set(WAIVABLE) - {name, shown}
    for seed in range(3):
        options = {**shape, "seed": seed, "strict": name in STRICT}
        for waive in ((), others):
            with pytest.raises(qt.SimulationError, match=rf"\n  check: {shown} \(.*can be waived"):
                launch(body, waive=waive, **options)
        launch(body, waive=[name], **options)
        if name in STRICT:
            launch(body, seed=seed, **shape)


@pytest.mark.parametrize(
    "body",
    [
        "st.global.b32 [%d1], 1;",
        "st.shared.b32 [%r1], 1;",
        ALLOC + store("%r5 + 512"),
        ALLOC + store("%r5 + 0xFFFF"),
        f"{ALLOC} {descriptor('%d1', 0, 1)} tcgen05.cp.cta_group::1.128x256b [%r5 + 508], %d1;",
        "mapa.shared::cluster.u32 %r1, %s, 1; st.shared::cluster.b32 [%r1], 1;",
    ],
    ids=range(6),
)
def test_no_waiver_lets_an_access_leave_its_memory(body):
    with pytest.raises(qt.SimulationError, match="check: out-of-bounds"):
        launch(body, waive=WAIVABLE)


@pytest.mark.parametrize(("target", "options"), [("sm_100a", {"num_ctas": 2}), ("sm_90a", {})])
def test_a_broken_gemm_ends_with_every_check_waived(target, options):
    """Without one of its synchronisations it is right, wrong or stopped, but never stuck."""
    problem = prepare(target, columns=256 if options else 64, depth=768, **options)
    lines, outcomes = problem.ptx.splitlines(), set()
    for index, line in enumerate(lines):
        if not SYNCHRONISES.match(line):
            continue
        try:
            mutant = "\n".join([*lines[:index], next(mutants(line)), *lines[index + 1 :]])
            problem.run(mutant, 0, waive=WAIVABLE)
            outcomes.add("right")
        except AssertionError:
            outcomes.add("wrong")
        except qt.SimulationError as error:
            outcomes.add(str(error).rpartition("(")[2])
    assert outcomes - {"wrong"} == {"right", "cannot be waived)"}


def test_waived_poison_reads_as_zero():
    body = (
        "ld.shared.b32 %r1, [%s]; add.u32 %r1, %r1, %r2; add.u32 %r1, %r1, 7; st.b32 [%out], %r1;"
    )
    assert launch(body, waive="poison")[0] == 7


@pytest.mark.parametrize("waive", ["race", ["poison", "race"], [3], None, [["poison"]]], ids=str)
def test_an_unknown_name_is_refused(waive):
    message = "no check named .*; these can be waived: collector, .*shared-race"
    with pytest.raises(qt.LaunchError, match=message):
        launch("", waive=waive)
    with pytest.raises(qt.LaunchError, match=message), qt.simulate(waive=waive):
        pass


def test_simulate_chooses_the_checks(monkeypatch):
    problem = prepare("sm_100a", "float16", depth=128)
    unfenced = re.sub(r"tcgen05\.fence\S*;", "", problem.ptx)

    def is_reported(strict=None, waive=()):
        try:
            problem.run(unfenced, 0, strict, waive=waive)
        except qt.SimulationError as error:
            return "check: tcgen05-fence" in str(error)
        return False

    monkeypatch.delenv("QUARTILE_SIM_STRICT")
    assert is_reported(strict=True) and not is_reported()
    assert not is_reported(strict=True, waive=["tcgen05-fence"])
    monkeypatch.setenv("QUARTILE_SIM_STRICT", "1")
    assert is_reported() and not is_reported(strict=False)
    monkeypatch.setenv("QUARTILE_SIM_STRICT", "very")
    with pytest.raises(qt.LaunchError, match="QUARTILE_SIM_STRICT must be 0 or 1"):
        is_reported()
