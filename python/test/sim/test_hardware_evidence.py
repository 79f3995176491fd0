"""docs/hardware-evidence.md lists every tcgen05, TMA and mbarrier form that we emit."""

import fnmatch
import itertools
import re
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest
from reference import random_scaled

import quartile as qt
import quartile.language as tl

PAGE = Path(__file__).parents[3] / "docs" / "hardware-evidence.md"
FAMILIES = ("tcgen05", "wgmma", "mbarrier", "cp.async", "cp.reduce", "fence.proxy")
FAMILIES += ("fence.mbarrier_init", "tensormap", "prefetch.tensormap", "clusterlaunchcontrol")
FAMILIES += ("fence.release", "fence.acquire")


def documented_forms():
    """The patterns in the first column of the page's last table."""
    table = PAGE.read_text().split("## Instruction forms")[1]
    cells = re.findall(r"^\|(.*?)\|", table, re.MULTILINE)
    return [form for cell in cells for form in re.findall(r"`(.*?)`", cell)]


def undocumented_forms(ptx):
    opcodes = re.findall(r"^\s*(?:@\S+\s+)?([a-z][\w.:]*)", ptx.replace(";", "\n"), re.MULTILINE)
    patterns = documented_forms()
    return {
        opcode
        for opcode in set(opcodes)
        if opcode.startswith(FAMILIES)
        and not any(fnmatch.fnmatchcase(opcode, pattern) for pattern in patterns)
    }


@qt.jit
def gemm(a, b, c, BM: tl.constexpr, BN: tl.constexpr, LOADS_C: tl.constexpr):
    m, n = tl.program_id(0) * BM, tl.program_id(1) * BN
    acc = c.load((m, n), (BM, BN)) if LOADS_C else tl.zeros((BM, BN), tl.float32)
    for k in range(0, a.shape[1], 128):
        acc = tl.dot(a.load((m, k), (BM, 128)), b.load((n, k), (BN, 128)).T, acc)
    c.store((m, n), acc)


def operand(rng, kind, depth):
    if isinstance(kind, tuple):
        return random_scaled(rng, (256, depth), *kind)[0]
    return qt.view(np.zeros((256, depth), kind))


NVFP4 = ("nvfp4", "blocked")
KINDS = [NVFP4, ("mxfp4", "blocked"), ("mxfp8", "blocked"), ("nvfp4", "natural")]
KINDS += [np.float16, ml_dtypes.bfloat16, np.float32]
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
VARIANTS += [(kind, kind, 512, (256, 32, False), {"num_ctas": 2}) for kind in KINDS]


@pytest.mark.parametrize(("left", "right", "depth", "constants", "options"), VARIANTS)
def test_every_emitted_form_is_in_the_table(target, rng, left, right, depth, constants, options):
    a, b = operand(rng, left, depth), operand(rng, right, depth)
    c = qt.view(np.zeros((256, 256), np.float32))
    ptx = gemm.warmup(a, b, c, *constants, grid=(1, 1), **options).asm["ptx"]
    assert "mbarrier" in ptx
    assert not undocumented_forms(ptx)


def test_a_new_form_is_noticed():
    forms = ["tcgen05.shift.cta_group::1.down", "tcgen05.cp.cta_group::1.128x256b"]
    for form, guard in itertools.product(forms, ("", "@%p1 ")):
        assert undocumented_forms(f"\t{guard}{form} [%r1];") == {form}
