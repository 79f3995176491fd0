"""NVFP4 GEMM: `qt.ops.gemm` and the kernel of the README, beside Triton and cuBLAS."""

import functools
from collections.abc import Iterator

import torch
from nvfp4_gemm import gemm

import quartile as qt
from peers import scaled_mm, triton_nvfp4
from problems import operands, shapes
from problems.candidates import Candidate, Role, Row, Setting, close_to, label

SHAPES = [*shapes.GEMM, (4096, 4096, 4096)]
FEW_ROWS = 128
TILES = [(128, 64, 256), (128, 128, 128), (128, 128, 256), (128, 256, 128), (256, 128, 128)]


def readme_kernel(
    a: qt.ScaledTensor,
    b: qt.ScaledTensor,
    out: torch.Tensor,
    BM: int,
    BN: int,
    BK: int,
    **options: int,
) -> None:
    grid = qt.cdiv(out.shape[0], BM), qt.cdiv(out.shape[1], BN)
    gemm[grid](a, b, qt.view(out), BM, BN, BK, **options)


def candidates(setting: Setting, M: int, N: int, K: int) -> list[Candidate]:
    natural = [operands.nvfp4(setting, M, K), operands.nvfp4(setting, N, K)]
    blocked = [operands.blocked(setting, each) for each in natural]
    halves = [operands.halves(setting, each) for each in natural]
    out = operands.empty(setting, M, N)
    expected = functools.partial(operands.product, setting, *halves)
    check = close_to(out, expected)
    ours, readme, tuned_triton, native = (
        functools.partial(function, out=out)
        for function in (qt.ops.gemm, readme_kernel, triton_nvfp4.gemm, scaled_mm.multiply)
    )

    def cublas(a: torch.Tensor, b: torch.Tensor) -> None:
        torch.mm(a, b.T, out=out)

    def dequantized(a: qt.ScaledTensor, b: qt.ScaledTensor) -> None:
        cublas(triton_nvfp4.dequantize(a), triton_nvfp4.dequantize(b))

    if M <= FEW_ROWS:
        tiles, triton_role, cublas_role = triton_nvfp4.TILES_FOR_FEW_ROWS, Role.PEER, Role.CONTEXT
    else:
        tiles, triton_role, cublas_role = triton_nvfp4.TILES_FOR_MANY_ROWS, Role.CONTEXT, Role.PEER
    configs = triton_nvfp4.configs(setting, tiles)
    sides = [{"BM": BM, "BN": BN, "BK": BK} for BM, BN, BK in TILES if BM <= M]
    found = [
        *operands.with_both_results(setting, (M, N), expected, qt.ops.gemm, blocked),
        Candidate("Triton", triton_role, tuned_triton, natural, check, configs),
        Candidate("dequantise + cuBLAS", cublas_role, dequantized, natural, check),
        Candidate("Quartile, natural scales", Role.CONTEXT, ours, natural, check),
        Candidate("README kernel", Role.CONTEXT, readme, blocked, check, sides),
        Candidate("cuBLAS on float16", Role.CONTEXT, cublas, halves, check),
    ]
    if setting.is_blackwell:
        found.append(scaled_mm.candidate(native, blocked, check))
    return found


def rows(setting: Setting) -> Iterator[Row]:
    for M, N, K in SHAPES:
        goal = "gemm" if M <= FEW_ROWS else "square"
        make = functools.partial(candidates, setting, M, N, K)
        yield Row(f"NVFP4 GEMM {label(M, N, K)}", goal, make, 2 * M * N * K)
