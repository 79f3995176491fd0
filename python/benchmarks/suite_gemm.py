"""NVFP4 GEMM: the kernel of the README beside Triton and cuBLAS."""

import operands
import torch
import triton
import triton_nvfp4
from harness import Candidate, Problem, measure
from nvfp4_gemm import gemm

import quartile as qt

SHAPES = [(128, 7168, 16384), (128, 4096, 7168), (128, 7168, 2048), (4096, 4096, 4096)]
TILES = [(128, 64, 256), (128, 128, 128), (128, 128, 256), (128, 256, 128), (256, 128, 128)]


def candidates(a, a_values, b, b_values, out):
    M, N = out.shape

    def ours(a, a_scales, b, b_scales, BM, BN, BK):
        a = qt.ScaledTensor(a, a_scales, "nvfp4", scale_layout="blocked")
        b = qt.ScaledTensor(b, b_scales, "nvfp4", scale_layout="blocked")
        gemm[qt.cdiv(M, BM), qt.cdiv(N, BN)](a, b, qt.view(out), BM, BN, BK)

    def tuned_triton(*inputs, **config):
        triton_nvfp4.gemm(*inputs, out, **config)

    def cublas(a, b):
        torch.mm(a, b.T, out=out)

    def dequantized_cublas(a, a_scales, b, b_scales):
        cublas(triton_nvfp4.dequantize(a, a_scales), triton_nvfp4.dequantize(b, b_scales))

    def scaled_mm(a, a_scales, b, b_scales):
        a, b = (data.view(torch.float4_e2m1fn_x2) for data in (a, b))
        scales = (array.view(torch.float8_e4m3fn).flatten() for array in (a_scales, b_scales))
        torch._scaled_mm(a, b.T, *scales, out_dtype=out.dtype, out=out)

    natural = [a.data, a.scales, b.data, b.scales]
    a, b = a.with_scale_layout("blocked"), b.with_scale_layout("blocked")
    blocked = [a.data, a.scales, b.data, b.scales]
    tiles = [{"BM": BM, "BN": BN, "BK": BK} for BM, BN, BK in TILES if BM <= M]
    yield Candidate("Quartile, README kernel", ours, blocked, tiles)
    yield Candidate("Triton, hand-tuned", tuned_triton, natural, triton_nvfp4.configs(M))
    yield Candidate("dequantise, then cuBLAS", dequantized_cublas, natural)
    yield Candidate("cuBLAS on float16 operands", cublas, [a_values.half(), b_values.half()])
    if torch.cuda.get_device_capability() >= (10, 0):
        yield Candidate("torch._scaled_mm", scaled_mm, blocked)


def run():
    for M, N, K in SHAPES:
        (a, a_values), (b, b_values) = operands.nvfp4(M, K), operands.nvfp4(N, K)
        out = torch.empty(M, N, dtype=torch.float16, device="cuda")
        problem = Problem(f"NVFP4 GEMM {M}x{N}x{K}", out, a_values @ b_values.T, 2 * M * N * K)
        for candidate in candidates(a, a_values, b, b_values, out):
            yield measure(problem, candidate, (qt.OutOfResources, triton.OutOfResources))
