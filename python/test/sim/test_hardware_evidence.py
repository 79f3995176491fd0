"""The page of hardware evidence lists every special instruction form and selector that we emit."""

import contextlib
import fnmatch
import itertools
import re
from pathlib import Path
from unittest import mock

import ml_dtypes
import numpy as np
import pytest
from reference import random_scaled
from warp_targets import DISTINCT, WARP_TARGETS

import quartile as qt
import quartile.language as tl
from quartile._checking.memory import HostMemory
from quartile._cli.selftest import kernels
from quartile._cli.selftest.cases import CASES
from quartile._runtime.backend import Simulator

PAGE = Path(__file__).parents[3] / "docs" / "internals" / "hardware-evidence.md"
FAMILIES = ("tcgen05", "wgmma", "mbarrier", "cp.async", "cp.reduce", "fence.proxy")
FAMILIES += ("fence.mbarrier_init", "tensormap", "prefetch.tensormap", "clusterlaunchcontrol")
FAMILIES += ("fence.release", "fence.acquire")
WARP_FAMILIES = ("mma", "ldmatrix", "stmatrix", "movmatrix", "fence", "prefetch", "setmaxnreg")
WARP_FAMILIES += ("elect", "mapa", "barrier.cluster", "griddepcontrol", "st.async")


def read_table(heading):
    """The rows of the first table under a heading of the page."""
    table = re.search(rf"(?ms)^#+ {heading}$.*?^\| ---[^\n]*\n(.*?)^(?!\|)", PAGE.read_text())[1]
    return [[cell.strip() for cell in row.split("|")[1:-1]] for row in table.splitlines()]


def undocumented_forms(ptx):
    by_warps = re.search(r"\.target (\w+)|$", ptx)[1] in WARP_TARGETS
    rows = read_table("Forms on these targets" if by_warps else "Instruction forms")
    patterns = [form for row in rows for form in re.findall(r"`(.*?)`", row[0])]

    def is_special(opcode):
        is_narrow_or_remote = re.search(r"e\dm\d|::cluster", opcode)
        return opcode.startswith(FAMILIES) or (
            by_warps and (opcode.startswith(WARP_FAMILIES) or is_narrow_or_remote)
        )

    opcodes = re.findall(r"(?m)^[\s{]*(?:@\S+\s+)?([a-z][\w.:]*)", ptx.replace(";", "\n"))
    return {
        opcode
        for opcode in filter(is_special, set(opcodes))
        if not any(fnmatch.fnmatchcase(opcode, pattern) for pattern in patterns)
    }


def documented_selectors():
    return {
        (scales.strip("`"), selector, value)
        for row in read_table("Scale selectors")
        for scales, selector, value in itertools.product(*(cell.split(", ") for cell in row[:3]))
    }


def find_selectors(ptx):
    """Each with its scales and its value. One that is not a constant keeps its register's name."""
    constants = dict(re.findall(r"mov\.b16\s+(%\w+), (\d+);", ptx))
    pair = r"\{(\S+), (\S+)\}"
    found = re.findall(rf"scale_vec::(\w+)[^;]*{pair},[^;]*{pair};", ptx)
    assert len(found) == ptx.count("block_scale")
    names = ("byte", "thread of A", "byte", "thread of B")
    return {
        (scales, name, constants.get(value, value))
        for scales, *values in found
        for name, value in zip(names, values, strict=True)
    }


@qt.jit
def gemm(a, b, c, BM: tl.constexpr, BN: tl.constexpr, LOADS_C: tl.constexpr):
    m, n = tl.program_id(0) * BM, tl.program_id(1) * BN
    acc = c.load((m, n), (BM, BN)) if LOADS_C else tl.zeros((BM, BN), c.dtype)
    for k in range(0, a.shape[1], 128):
        acc = tl.dot(a.load((m, k), (BM, 128)), b.load((n, k), (BN, 128)).T, acc)
    c.store((m, n), acc)


def operand(rng, kind, depth):
    if isinstance(kind, tuple):
        return random_scaled(rng, (256, depth), *kind)[0]
    return qt.view(np.zeros((256, depth), kind))


def sums(kind):
    return qt.view(np.zeros((256, 256), {np.int8: np.int32, np.float64: kind}.get(kind, "f4")))


NVFP4 = ("nvfp4", "blocked")
KINDS = [NVFP4, ("mxfp4", "blocked"), ("mxfp8", "blocked"), ("nvfp4", "natural")]
KINDS += [np.float16, ml_dtypes.bfloat16, np.float32, np.int8]
VARIANTS = [(kind, kind, 512, (128, 64, False), {}) for kind in KINDS]
VARIANTS += [
    (*kinds, 512, (128, 64, False), {})
    for kinds in itertools.product([ml_dtypes.float8_e4m3fn, ml_dtypes.float8_e5m2], repeat=2)
]
VARIANTS += [
    (("mxfp8", "blocked"), ("mxfp4", "blocked"), 512, (128, 128, False), {}),
    (np.float16, NVFP4, 512, (64, 128, False), {}),
    (np.float16, np.float16, 516, (64, 64, True), {}),
    (NVFP4, NVFP4, 96, (128, 128, True), {}),
    (NVFP4, NVFP4, 512, (128, 64, False), {"warp_specialize": False}),
    (NVFP4, NVFP4, 512, (128, 192, False), {"persistent": True}),
    (NVFP4, NVFP4, 512, (128, 64, False), {"async_stores": True}),
    (NVFP4, NVFP4, 512, (128, 128, True), {"num_ctas": 2, "split_k": 2, "eviction_hints": False}),
    (NVFP4, NVFP4, 512, (256, 128, False), {"num_ctas": 2, "eviction_hints": False}),
]
VARIANTS += [(np.float64, np.float64, 512, (16, 16, False), {})]
VARIANTS += [(kind, kind, 512, (256, 32, False), {"num_ctas": 2}) for kind in KINDS]


@pytest.mark.parametrize(("left", "right", "depth", "constants", "options"), VARIANTS)
def test_every_emitted_form_is_in_the_table(target, rng, left, right, depth, constants, options):
    a, b = operand(rng, left, depth), operand(rng, right, depth)
    ptx = gemm.warmup(a, b, sums(left), *constants, grid=(1, 1), **options).asm["ptx"]
    assert ("mma.sync" if left is np.float64 else "mbarrier") in ptx
    assert not undocumented_forms(ptx)


@pytest.mark.parametrize("target", DISTINCT)
def test_every_form_of_a_warp_level_gemm_is_in_the_table(target, rng):
    compiled = 0
    for left, right, depth, constants, options in VARIANTS:
        a, b = operand(rng, left, depth), operand(rng, right, depth)
        with qt.simulate(target), contextlib.suppress(qt.OutOfResources):
            ptx = gemm.warmup(a, b, sums(left), *constants, grid=(1, 1), **options).asm["ptx"]
            assert not undocumented_forms(ptx)
            assert find_selectors(ptx) <= documented_selectors()
            compiled += "mma.sync" in ptx
    # A few of the tiles are too large for these GPUs.
    assert compiled >= len(VARIANTS) - 2


def run_cases(target, cases):
    """The PTX that some cases of the self-test compile."""
    memory = HostMemory(target)
    with mock.patch.object(
        Simulator, "prepare", autospec=True, side_effect=Simulator.prepare
    ) as prepare:
        for case in cases:
            if case.suits(target):
                with memory.use():
                    case.check(memory, **case.settings)
    return {call.args[1].asm["ptx"] for call in prepare.call_args_list}


def test_the_probes_have_just_the_selectors_of_the_table(monkeypatch):
    monkeypatch.setattr(kernels.product, "_variants", {})
    texts = run_cases("sm_120a", [case for case in CASES if "probe" in case.name])
    assert set().union(*map(find_selectors, texts)) == documented_selectors()
    assert not set().union(*map(undocumented_forms, texts))


@pytest.mark.slow
@pytest.mark.parametrize("target", DISTINCT)
def test_every_form_of_the_self_test_is_in_the_table(target):
    texts = run_cases(target, CASES)
    assert len(texts) > 200
    assert not set().union(*map(undocumented_forms, texts))
    assert set().union(*map(find_selectors, texts)) <= documented_selectors()


def test_a_new_form_is_noticed():
    forms = ["tcgen05.shift.cta_group::1.down", "tcgen05.cp.cta_group::1.128x256b"]
    for form, guard in itertools.product(forms, ("", "@%p1 ")):
        assert undocumented_forms(f"\t{guard}{form} [%r1];") == {form}
    forms = ["ldmatrix.sync.aligned.m16n16.x1.trans.shared.b8", "cvt.rn.bf16x2.e2m1x2"]
    for form in forms:
        assert undocumented_forms(f".target sm_120a\n\t{form} %r1;") == {form}
