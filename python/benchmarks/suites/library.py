"""`qt.ops.gemm` on 16-bit activations and natural scales, beside cuBLAS on 16-bit weights."""

import functools
from collections.abc import Iterator

import torch

import quartile as qt
from problems import operands
from problems.candidates import Candidate, Role, Row, Setting, close_to, in_both_types, label

SCALED_SHAPES = [(M, 8192, 8192) for M in (1, 8, 16, 32)]
HALF_SHAPES = [(M, 4096, 4096) for M in (16, 128, 512, 2048, 8192)]


def candidates(
    setting: Setting, M: int, N: int, K: int, is_scaled: bool, dtype: torch.dtype
) -> list[Candidate]:
    a, out = operands.normal(setting, M, K, dtype=dtype), operands.empty(setting, M, N, dtype=dtype)
    b = operands.nvfp4(setting, N, K) if is_scaled else operands.normal(setting, N, K, dtype=dtype)
    inputs = [a, b]
    halves = [a, operands.halves(setting, b, dtype)] if is_scaled else inputs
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
    for name, goal, is_scaled, shapes in [
        ("16 bits x NVFP4", "activations", True, SCALED_SHAPES),
        ("16-bit GEMM", "float16", False, HALF_SHAPES),
    ]:
        for M, N, K in shapes:
            make = functools.partial(candidates, setting, M, N, K, is_scaled)
            both = functools.partial(in_both_types, make)
            yield Row(f"{name} {label(M, N, K)}", goal, both, 2 * M * N * K)
