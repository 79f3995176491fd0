"""What each target has: its instructions, with `ptxas` as the judge, and its capacities."""

import re
import shutil
import subprocess

import pytest
from sim_support import module, registers, run

import quartile as qt

AMPERE_AND_ADA = ["sm_80", "sm_86", "sm_89"]
GEFORCE = ["sm_120a", "sm_121a", "sm_120f"]

FRAGMENTS = f"{registers(0, 4)}, {registers(4, 4)}, {registers(8, 2)}, {registers(10, 4)}"
LOAD = "cp.async.bulk.shared::cta.global.mbarrier::complete_tx::bytes"


def mma(depth, modifiers):
    scales = ", %r14, {0, 0}, %r15, {0, 0}" if "block_scale" in modifiers else ""
    return f"mma.sync.aligned.m16n8k{depth}.row.col.{modifiers} {FRAGMENTS}{scales}"


INSTRUCTIONS = [
    mma(16, "f32.bf16.bf16.f32"),
    mma(8, "f32.tf32.tf32.f32"),
    mma(32, "f32.e4m3.e5m2.f32"),
    mma(32, "kind::f8f6f4.f32.e4m3.e2m1.f32"),
    mma(32, "kind::f8f6f4.f32.e2m3.e3m2.f32"),
    mma(32, "kind::f8f6f4.f32.e4m3.e4m3.f32"),
    mma(32, "kind::mxf8f6f4.block_scale.f32.e4m3.e4m3.f32.ue8m0"),
    mma(64, "kind::mxf4.block_scale.f32.e2m1.e2m1.f32.ue8m0"),
    mma(64, "kind::mxf4nvf4.block_scale.scale_vec::4X.f32.e2m1.e2m1.f32.ue4m3"),
    "ldmatrix.sync.aligned.m8n8.x1.trans.shared.b16 {%r1}, [%s]",
    "ldmatrix.sync.aligned.m8n16.x1.shared.b8x16.b4x16_p64 {%r1}, [%s]",
    "ldmatrix.sync.aligned.m16n16.x1.trans.shared.b8 {%r1, %r2}, [%s]",
    "stmatrix.sync.aligned.m8n8.x1.shared.b16 [%s], {%r1}",
    "movmatrix.sync.aligned.m8n8.trans.b16 %r1, %r2",
    "wgmma.fence.sync.aligned",
    "tcgen05.fence::before_thread_sync",
    "tcgen05.wait::ld.sync.aligned",
    "tcgen05.relinquish_alloc_permit.cta_group::1.sync.aligned",
    "cp.async.cg.shared.global [%s], [%out], 16",
    "cp.async.mbarrier.arrive.noinc.shared.b64 [%s]",
    f"{LOAD} [%s], [%out], 16, [%s]",
    "cp.async.bulk.tensor.1d.global.shared::cta.bulk_group [%out, {%r1}], [%s]",
    "cp.async.bulk.commit_group",
    "prefetch.tensormap [%out]",
    "prefetch.global.L2 [%out]",
    "tensormap.replace.tile.rank.global.b1024.b32 [%out], 1",
    "mbarrier.init.shared.b64 [%s], 1",
    "mbarrier.arrive.shared.b64 %d1, [%s]",
    "mbarrier.arrive.shared.b64 _, [%s]",
    "mbarrier.arrive.release.cta.shared.b64 %d1, [%s]",
    "mbarrier.arrive.relaxed.cta.shared.b64 %d1, [%s]",
    "mbarrier.arrive.shared.b64 %d1, [%s], 2",
    "mbarrier.arrive.noComplete.shared.b64 %d1, [%s], 2",
    "mbarrier.arrive.expect_tx.shared.b64 %d1, [%s], 16",
    "mbarrier.test_wait.parity.shared.b64 %p1, [%s], 0",
    "mbarrier.test_wait.parity.acquire.cluster.shared.b64 %p1, [%s], 0",
    "mbarrier.try_wait.parity.shared.b64 %p1, [%s], 0",
    "fence.acq_rel.gpu",
    "fence.acquire.gpu",
    "fence.release.gpu",
    "fence.acq_rel.cluster",
    "fence.mbarrier_init.release.cluster",
    "fence.proxy.async",
    "barrier.cluster.arrive",
    "mapa.shared::cluster.u32 %r1, %s, 0",
    "ld.shared::cluster.b32 %r1, [%s]",
    "ld.acquire.cluster.global.b32 %r1, [%out]",
    "mov.u32 %r1, %cluster_ctarank",
    "mov.u32 %r1, %clusterid.x",
    "elect.sync _|%p1, -1",
    "griddepcontrol.wait",
    "setmaxnreg.dec.sync.aligned.u32 40",
    "redux.sync.add.s32 %r1, %r2, -1",
    "redux.sync.max.f32 %r1, %r2, -1",
    f"ld.global.v8.b32 {registers(0, 8)}, [%out]",
    "cvt.rn.satfinite.e4m3x2.f32 %h1, %r1, %r2",
    "cvt.rn.f16x2.e5m2x2 %r1, %h1",
    "cvt.rn.satfinite.e2m1x2.f32 %b1, %r1, %r2",
    "cvt.rn.f16x2.e2m1x2 %r1, %b1",
    "cvt.rn.bf16x2.ue8m0x2 %r1, %h1",
    "cvt.rn.bf16x2.f32 %r1, %r2, %r3",
    "cvt.rz.bf16.f32 %h1, %r2",
    "cvt.rm.bf16.f32 %h1, %r2",
    "cvt.f32.bf16 %r1, %h1",
    "cvt.ftz.f32.bf16 %r1, %h1",
    "cvt.rn.bf16.f16 %h1, %h2",
    "cvt.rn.bf16.s32 %h1, %r2",
    "cvt.rna.tf32.f32 %r1, %r2",
    "cvt.rn.tf32.f32 %r1, %r2",
    "add.bf16 %h1, %h2, %h3",
    "mul.bf16x2 %r1, %r2, %r3",
    "fma.rn.bf16x2 %r1, %r2, %r3, %r4",
    "max.bf16x2 %r1, %r2, %r3",
    "neg.bf16x2 %r1, %r2",
    "ex2.approx.ftz.bf16x2 %r1, %r2",
    "ex2.approx.f16x2 %r1, %r2",
    "setp.lt.bf16 %p1, %h1, %h2",
    "set.lt.bf16x2.bf16x2 %r1, %r2, %r3",
    "max.xorsign.abs.f32 %r1, %r2, %r3",
    "max.f32 %r1, %r2, %r3, %r4",
    "fma.rn.f32x2 %d1, %d2, %d3, %d4",
    "max.relu.s32 %r1, %r2, %r3",
    "add.s16x2 %r1, %r2, %r3",
    "red.global.add.noftz.f16x2 [%out], %r1",
    "red.global.add.noftz.bf16x2 [%out], %r1",
    "red.global.add.v2.f32 [%out], {%r1, %r2}",
]


def skipped(instruction):
    """The simulator decodes this, but does not run it."""
    return f"@!%first ret; @%first ret; {instruction};"


def refused_by_ptxas(target, folder):
    ptx = module("".join(f"\n{text};" for text in INSTRUCTIONS), target=target)
    (folder / "k.ptx").write_text(ptx)
    command = ["ptxas", f"-arch={target}", "k.ptx"]
    log = subprocess.run(command, cwd=folder, capture_output=True, text=True).stderr
    assert "syntax error" not in log
    lines = ptx.splitlines()
    return {lines[int(n) - 1].rstrip(";") for n in re.findall(r"line (\d+); error", log)}


@pytest.mark.skipif(shutil.which("ptxas") is None, reason="needs ptxas")
@pytest.mark.parametrize("target", [*AMPERE_AND_ADA, "sm_90a", "sm_100a", "sm_120", *GEFORCE])
def test_a_target_lacks_what_ptxas_refuses(target, tmp_path):
    refusals = {}
    for instruction in INSTRUCTIONS:
        try:
            run(skipped(instruction), target=target)
        except qt.SimulationError as error:
            refusals[instruction] = str(error)
    assert set(refusals) == refused_by_ptxas(target, tmp_path)
    for message in refusals.values():
        assert f"the target {target} lacks '" in message


@pytest.mark.parametrize(
    ("target", "kib"), [("sm_80", 163), *((name, 99) for name in ["sm_86", "sm_89", *GEFORCE])]
)
def test_shared_memory(target, kib):
    size = kib * 1024
    body = f"""st.shared.b32 [%s + {size - 4}], 7; ld.shared.b32 %r1, [%s + {size - 4}];
        st.global.b32 [%out], %r1;"""
    assert run(body, 1, target=target, shared_bytes=size)[0] == 7
    with pytest.raises(qt.LaunchError, match=f"exceed the limit of {size} on {target}"):
        run(body, 1, target=target, shared_bytes=size + 1)


@pytest.mark.parametrize("target", AMPERE_AND_ADA)
def test_no_clusters_before_hopper(target):
    with pytest.raises(qt.LaunchError, match=f"the target {target} lacks clusters"):
        run("", grid=2, cluster=2, target=target)
    ptx = module("", target=target).replace(") {", ") .reqnctapercluster 2 {", 1)
    with pytest.raises(qt.SimulationError, match=f"the target {target} lacks clusters"):
        qt.sim.launch(ptx, 2, 32, [None])


def test_clusters_on_geforce():
    body = "mov.u32 %r1, %cluster_nctarank; st.global.b32 [%out], %r1;"
    assert run(body, grid=8, cluster=8, target="sm_120a")[0] == 8
    with pytest.raises(qt.LaunchError, match="does not have 1 to 8 CTAs"):
        run(body, grid=16, cluster=16, target="sm_120a")


@pytest.mark.parametrize("target", [*AMPERE_AND_ADA, *GEFORCE])
def test_the_estimate_is_for_the_gpu_that_is_simulated(target):
    with qt.sim.profile() as launches:
        out = run("mov.u32 %r1, %nsmid; st.global.b32 [%out], %r1;", threads=1, target=target)
    assert f"1 of {out[0]} SMs busy" in str(launches[0])
