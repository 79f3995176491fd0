"""A kernel as a user would write it, on packed weights at its best tile, beside the library."""

import functools
from collections.abc import Iterator

import torch

import quartile as qt
from problems import models, operands
from problems.candidates import Candidate, Config, Role, Row, Setting, close_to, in_both_types
from problems.models import Layer
from suites.kernels.user_kernels import linear

PROBLEMS = [
    (models.LLAMA_QKV, 16),
    (models.LLAMA_DOWN, 64),
    (models.SQUARE_MX, 16),
    (models.SQUARE_MX, 256),
    (models.LLAMA_QKV, 4096),
]


def tiles(tokens: int) -> list[Config]:
    """Only the tile is searched. Every schedule is the compiler's own choice."""
    if tokens <= models.MOST_FEW_TOKENS:
        height = max(qt.next_power_of_2(tokens), 16)
        sides = [(height, BN, BK) for BN in (64, 128, 256) for BK in (128, 256)]
    else:
        sides = [(*face, BK) for face in ((128, 128), (128, 256), (256, 128)) for BK in (64, 128)]
    return [dict(zip(("BM", "BN", "BK"), each, strict=True)) for each in sides]


def candidates(setting: Setting, layer: Layer, tokens: int) -> list[Candidate]:
    weights = models.weights(setting, layer)
    inputs, source = [weights.packed], operands.activations(setting, tokens, layer.depth)
    expected = functools.cache(lambda: models.product(source, weights.values, None))

    def make(dtype: torch.dtype) -> list[Candidate]:
        x = operands.convert(setting, source, dtype)
        out = operands.empty(setting, tokens, layer.columns, dtype=dtype)

        def own(w: qt.ScaledTensor, BM: int, BN: int, BK: int) -> None:
            grid = qt.cdiv(tokens, BM), qt.cdiv(layer.columns, BN)
            linear[grid](qt.view(x), w, qt.view(out), BM, BN, BK)

        check, library = close_to(out, expected), functools.partial(qt.ops.gemm, x, out=out)
        return [
            Candidate("The kernel", Role.OURS, own, inputs, check, tiles(tokens)),
            Candidate("The library", Role.PEER, library, inputs, check),
        ]

    return in_both_types(make)


def rows(setting: Setting) -> Iterator[Row]:
    for layer, tokens in PROBLEMS:
        make = functools.partial(candidates, setting, layer, tokens)
        yield Row(f"Own kernel: {layer.title(tokens)}", "user", make, layer.flops(tokens))
