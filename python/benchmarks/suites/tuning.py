"""What the library loses by choosing its tile with no tuning run."""

import functools
import itertools
from collections.abc import Iterator

import quartile as qt
from problems import operands
from problems.candidates import Candidate, Role, Row, Setting, close_to, label
from suites.gemm import readme_kernel

SHAPE = (256, 1024, 7168)
SEARCHED = {"BM": (64, 128, 256), "BN": (32, 64, 128), "BK": (256,), "split_k": (1, 2, 4, 8)}


def candidates(setting: Setting, M: int, N: int, K: int) -> list[Candidate]:
    natural = [operands.nvfp4(setting, M, K), operands.nvfp4(setting, N, K)]
    inputs = [operands.blocked(setting, each) for each in natural]
    out = operands.empty(setting, M, N)
    expected = functools.partial(operands.product, setting, *natural)
    check, readme = close_to(out, expected), functools.partial(readme_kernel, out=out)
    choices = itertools.product(*SEARCHED.values())
    configs = [dict(zip(SEARCHED, choice, strict=True)) for choice in choices]
    return [
        *operands.with_both_results(setting, (M, N), expected, qt.ops.gemm, inputs),
        Candidate("README kernel, tuned", Role.PEER, readme, inputs, check, configs),
    ]


def rows(setting: Setting) -> Iterator[Row]:
    make = functools.partial(candidates, setting, *SHAPE)
    yield Row(f"Untuned {label(*SHAPE)}", "tuning", make)
