"""`qt.ops.gemm` on float16 activations, beside cuBLAS on float16 weights."""

import functools
from collections.abc import Iterator

import torch

import quartile as qt
from problems import operands
from problems.candidates import Candidate, Role, Row, Setting, close_to, label

SCALED_SHAPES = [(M, 8192, 8192) for M in (1, 8, 16, 32)]
HALF_SHAPES = [(M, 4096, 4096) for M in (16, 128, 512, 2048, 8192)]


def candidates(setting: Setting, M: int, N: int, K: int, is_scaled: bool) -> list[Candidate]:
    a, out = operands.normal(setting, M, K), operands.empty(setting, M, N)
    b = operands.nvfp4(setting, N, K) if is_scaled else operands.normal(setting, N, K)
    inputs = [a, b]
    halves = [a, operands.halves(setting, b)] if is_scaled else inputs
    check = close_to(out, lambda: operands.product(setting, *halves))
    ours = functools.partial(qt.ops.gemm, out=out)
    found = [
        Candidate("Quartile", Role.OURS, ours, inputs, check),
        Candidate("cuBLAS", Role.PEER, lambda a, b: torch.mm(a, b.T, out=out), halves, check),
    ]
    if is_scaled:
        blocked = [a, operands.blocked(setting, b)]
        found.append(Candidate("Quartile, blocked scales", Role.CONTEXT, ours, blocked, check))
    return found


def rows(setting: Setting) -> Iterator[Row]:
    for M, N, K in SCALED_SHAPES:
        make = functools.partial(candidates, setting, M, N, K, is_scaled=True)
        yield Row(f"float16 x NVFP4 {label(M, N, K)}", "activations", make, 2 * M * N * K)
    for M, N, K in HALF_SHAPES:
        make = functools.partial(candidates, setting, M, N, K, is_scaled=False)
        yield Row(f"float16 GEMM {label(M, N, K)}", "float16", make, 2 * M * N * K)
