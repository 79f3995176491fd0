"""`qt.ops` with the tiles that it chooses itself, beside cuBLAS on float16 operands."""

import operands
import torch
from harness import Candidate, Problem, measure

import quartile as qt

GEMV_SHAPES = [(7168, 16384, 1), (4096, 7168, 8), (7168, 2048, 4)]
HALF_ROWS = [16, 128, 512, 2048, 8192]
ACTIVATION_ROWS = [1, 8, 16, 32]


def half(*shape):
    array = torch.randn(shape, dtype=torch.float16, device="cuda")
    return array, array.double()


def arrays_of(operand):
    return [operand.data, operand.scales] if isinstance(operand, qt.ScaledTensor) else [operand]


def operand_of(arrays):
    return qt.ScaledTensor(*arrays, "nvfp4") if len(arrays) == 2 else arrays[0]


def compare(name, left, right):
    """Times `a @ b.T`. Each side is an operand and its float64 values."""
    (a, a_values), (b, b_values) = left, right
    expected = a_values @ b_values.mT
    out = torch.empty_like(expected, dtype=torch.float16)
    problem = Problem(name, out, expected, 2 * expected.numel() * a_values.shape[-1])
    split = len(arrays_of(a))

    def ours(*arrays):
        qt.ops.gemm(operand_of(arrays[:split]), operand_of(arrays[split:]), out=out)

    def cublas(a, b):
        torch.matmul(a, b.mT, out=out)

    yield measure(problem, Candidate("Quartile, qt.ops", ours, arrays_of(a) + arrays_of(b)))
    halves = [a_values.half(), b_values.half()]
    yield measure(problem, Candidate("cuBLAS on float16 operands", cublas, halves))


def run():
    for M, K, L in GEMV_SHAPES:
        name = f"NVFP4 GEMV {M}x{K}x{L}"
        yield from compare(name, operands.nvfp4(L, M, K), operands.nvfp4(L, 1, K))
    for M in ACTIVATION_ROWS:
        name = f"float16 x NVFP4 {M}x8192x8192"
        yield from compare(name, half(M, 8192), operands.nvfp4(8192, 8192))
    for M in HALF_ROWS:
        yield from compare(f"float16 GEMM {M}x4096x4096", half(M, 4096), half(4096, 4096))
