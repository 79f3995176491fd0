"""Grouped NVFP4 GEMM. Quartile takes lists; the peers may take each operand stacked."""

import functools
import itertools
from collections.abc import Iterator

import torch

import quartile as qt
from peers import scaled_mm, triton_nvfp4
from problems import operands, shapes
from problems.candidates import Candidate, Role, Row, Setting, close_to, label

TILES = [*triton_nvfp4.ALL_TILES, (64, 128, 128, 4, 1)]

Tensors = list[qt.ScaledTensor]


def candidates(setting: Setting, groups: tuple[int, ...], N: int, K: int) -> list[Candidate]:
    a, b = operands.nvfp4(setting, sum(groups), K), operands.nvfp4(setting, len(groups) * N, K)
    starts = itertools.accumulate(groups[:-1], initial=0)
    natural = [
        [operands.part(a, start, M) for start, M in zip(starts, groups, strict=True)],
        [operands.part(b, i * N, N) for i in range(len(groups))],
    ]
    blocked = [[operands.blocked(setting, each) for each in side] for side in natural]
    stacked, out = [a, b], operands.empty(setting, sum(groups), N)
    outs = list(out.split(groups))

    def expected() -> torch.Tensor:
        return torch.cat([operands.product(setting, x, y) for x, y in zip(*natural, strict=True)])

    def dequantized(a: qt.ScaledTensor, b: qt.ScaledTensor, at_once: bool) -> None:
        if at_once:
            weights = triton_nvfp4.dequantize(b).split(N)
        else:  # Each is then made just before its use, and may still be in the L2.
            parts = (operands.part(b, i * N, N) for i in range(len(groups)))
            weights = map(triton_nvfp4.dequantize, parts)
        weights = iter(weights)
        for x, c in zip(triton_nvfp4.dequantize(a).split(groups), outs, strict=True):
            torch.mm(x, next(weights).T, out=c)

    def native(a_list: Tensors, b_list: Tensors) -> None:
        for each in zip(a_list, b_list, outs, strict=True):
            scaled_mm.multiply(*each)

    def grouped(a_list: Tensors, b_list: Tensors, out: torch.Tensor) -> None:
        qt.ops.grouped_gemm(a_list, b_list, out=list(out.split(groups)))

    check = close_to(out, expected)
    ours = functools.partial(grouped, out=out)
    tuned_triton = functools.partial(triton_nvfp4.gemm, out=out, groups=groups)
    configs, orders = triton_nvfp4.configs(setting, TILES), [{"at_once": True}, {"at_once": False}]
    found = [
        *operands.with_both_results(setting, out.shape, expected, grouped, blocked),
        Candidate("Triton", Role.PEER, tuned_triton, stacked, check, configs),
        Candidate("dequantise + cuBLAS", Role.PEER, dequantized, stacked, check, orders),
        Candidate("Quartile, natural scales", Role.CONTEXT, ours, natural, check),
    ]
    if setting.is_blackwell:
        found.append(scaled_mm.candidate(native, blocked, check))
    return found


def rows(setting: Setting) -> Iterator[Row]:
    for groups, N, K in shapes.GROUPED:
        name = f"Grouped {label(sum(groups), N, K)} in {len(groups)}"
        make = functools.partial(candidates, setting, groups, N, K)
        yield Row(name, "grouped", make, 2 * sum(groups) * N * K)
