"""What the library loses by choosing its tile with no tuning run."""

import functools
import itertools
from collections.abc import Iterator

import operands
from problems import Candidate, Role, Row, Setting, close_to, label
from suite_gemm import readme_kernel

import quartile as qt

SHAPE = (256, 1024, 7168)
SIDES = (32, 64, 128, 256)


def candidates(setting: Setting, M: int, N: int, K: int) -> list[Candidate]:
    natural = [operands.nvfp4(setting, M, K), operands.nvfp4(setting, N, K)]
    inputs = [operands.blocked(setting, each) for each in natural]
    out = operands.empty(setting, M, N)
    check = close_to(out, lambda: operands.product(setting, *natural))
    ours, readme = (functools.partial(each, out=out) for each in (qt.ops.gemm, readme_kernel))
    tiles = [
        {"BM": BM, "BN": BN, "BK": BK}
        for BM, BN, BK in itertools.product(SIDES[:3], SIDES[:3], (256, 512))
    ]
    return [
        Candidate("Quartile", Role.OURS, ours, inputs, check),
        Candidate("README kernel, tuned", Role.PEER, readme, inputs, check, tiles),
    ]


def rows(setting: Setting) -> Iterator[Row]:
    make = functools.partial(candidates, setting, *SHAPE)
    yield Row(f"Untuned {label(*SHAPE)}", "tuning", make)
