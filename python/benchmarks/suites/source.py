"""A float16 GEMM from the user's Triton program: its source and settings, under each compiler."""

import functools
from collections.abc import Iterator

import torch

from peers import same_source
from problems import operands
from problems.candidates import Candidate, Row, Setting, close_to, label
from suites.library import HALF_SHAPES


def candidates(setting: Setting, M: int, N: int, K: int) -> list[Candidate]:
    path, function = setting.gemm_source
    inputs = a, b = operands.normal(setting, M, K), operands.normal(setting, K, N)
    out = operands.empty(setting, M, N)
    check = close_to(out, lambda: operands.product(setting, a, b.T))

    def launch(compiler: str, a: torch.Tensor, b: torch.Tensor) -> None:
        getattr(same_source.load(path, compiler), function)(a, b, out)

    return [
        Candidate(compiler, role, functools.partial(launch, compiler), inputs, check)
        for compiler, role in same_source.ROLES.items()
    ]


def rows(setting: Setting) -> Iterator[Row]:
    for M, N, K in HALF_SHAPES if setting.gemm_source else ():
        make = functools.partial(candidates, setting, M, N, K)
        yield Row(f"Triton source {label(M, N, K)}", "source", make, 2 * M * N * K)
