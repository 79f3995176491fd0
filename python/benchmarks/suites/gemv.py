"""NVFP4 GEMV with natural scales, beside hand-written CUDA and a bare read of as many bytes."""

import functools
import itertools
from collections.abc import Iterator

import torch

import quartile as qt
from peers import cuda
from problems import operands, shapes
from problems.candidates import Candidate, Check, Role, Row, Setting, close_to, label

UNROLLINGS = (2, 4, 8)
"""Those that `cuda.cu` instantiates."""
WARP_DEPTH = 1024


def streaming_read(setting: Setting, size: int) -> Candidate:
    words, vectors = operands.random_bytes(setting, size).view(torch.int32), size // 16
    most_warps = vectors // 64 + 16 * 8 * setting.multiprocessors
    sums = operands.empty(setting, most_warps, dtype=torch.int32)

    def run(words: torch.Tensor, loads: int, threads: int, per_sm: int | None) -> None:
        ctas = per_sm * setting.multiprocessors if per_sm else qt.cdiv(vectors, loads * threads)
        cuda.launch(setting, f"read_{loads}", (ctas, 1), threads, words, vectors, sums)

    check = Check([sums], lambda: float((sums.sum() - words.sum()).item() % 2**32), poison=0)
    configs = [
        {"loads": loads, "threads": threads, "per_sm": per_sm}
        for loads, threads, per_sm in itertools.product(UNROLLINGS, (256, 512), (None, 2, 4, 8))
    ]
    name = "streaming read"
    return Candidate(name, Role.CONTEXT, run, [words], check, configs, compiles_ahead=False)


def candidates(setting: Setting, M: int, K: int, L: int) -> list[Candidate]:
    inputs = [operands.nvfp4(setting, L, M, K), operands.nvfp4(setting, L, 1, K)]
    out = operands.empty(setting, L, M, 1)
    expected = functools.partial(operands.product, setting, *inputs)
    check = close_to(out, expected)

    def by_hand(a: qt.ScaledTensor, b: qt.ScaledTensor, rows: int, warps: int) -> None:
        arguments = a.data, a.scales, b.data, b.scales, out, M, K // 32
        cuda.launch(setting, f"gemv_{rows}", (M // rows, L), 32 * warps, *arguments)

    configs = [
        {"rows": rows, "warps": warps}
        for rows, warps in itertools.product(UNROLLINGS, range(1, 17))
        if K % (warps * WARP_DEPTH) == 0
    ]
    return [
        *operands.with_both_results(setting, out.shape, expected, qt.ops.gemv, inputs),
        Candidate("CUDA", Role.PEER, by_hand, inputs, check, configs, compiles_ahead=False),
        streaming_read(setting, L * (M + 1) * K * 9 // 16),
    ]


def rows(setting: Setting) -> Iterator[Row]:
    for shape in shapes.GEMV:
        yield Row(f"GEMV {label(*shape)}", "gemv", functools.partial(candidates, setting, *shape))
