"""`silu(a @ b1.T) * (a @ b2.T)` in NVFP4. The peers may take both weights as one matrix."""

import functools
from collections.abc import Iterator

import torch

import quartile as qt
from peers import scaled_mm, triton_nvfp4
from problems import operands, shapes
from problems.candidates import Candidate, Role, Row, Setting, close_to, label


def candidates(setting: Setting, M: int, N: int, K: int) -> list[Candidate]:
    a, b = (operands.nvfp4(setting, n, K, scales=operands.SMALL_SCALES) for n in (M, 2 * N))
    joined, natural = [a, b], [a, operands.part(b, 0, N), operands.part(b, N, N)]
    blocked = [operands.blocked(setting, each) for each in natural]
    out, both = operands.empty(setting, M, N), operands.empty(setting, 1, M, 2 * N)

    def expected() -> torch.Tensor:
        gate, up = operands.product(setting, a, b).chunk(2, dim=1)
        return gate * gate.sigmoid() * up

    def dequantized(a: qt.ScaledTensor, b: qt.ScaledTensor, products: int) -> None:
        x, width = triton_nvfp4.dequantize(a), 2 * N // products
        for n in range(0, 2 * N, width):
            weights = triton_nvfp4.dequantize(operands.part(b, n, width))
            torch.mm(x, weights.T, out=both[0, :, n : n + width])
        triton_nvfp4.finish(both, out)

    def native(a: qt.ScaledTensor, b: qt.ScaledTensor) -> None:
        scaled_mm.multiply(a, b, both[0])
        triton_nvfp4.finish(both, out)

    check = close_to(out, expected)
    ours = functools.partial(qt.ops.dual_gemm_silu, out=out)
    tuned_triton = functools.partial(triton_nvfp4.gemm, out=out, dual=True)
    configs = triton_nvfp4.configs(setting, [t for t in triton_nvfp4.ALL_TILES if M % t[0] == 0])
    counts = [{"products": 1}, {"products": 2}]
    found = [
        *operands.with_both_results(setting, (M, N), expected, qt.ops.dual_gemm_silu, blocked),
        Candidate("Triton", Role.PEER, tuned_triton, joined, check, configs),
        Candidate("dequantise + cuBLAS", Role.PEER, dequantized, joined, check, counts),
        Candidate("Quartile, natural scales", Role.CONTEXT, ours, natural, check),
    ]
    if setting.is_blackwell:
        found.append(scaled_mm.candidate(native, [blocked[0], operands.blocked(setting, b)], check))
    return found


def rows(setting: Setting) -> Iterator[Row]:
    for M, N, K in shapes.DUAL:
        make = functools.partial(candidates, setting, M, N, K)
        yield Row(f"Dual {label(M, N, K)}", "dual", make, 4 * M * N * K)
